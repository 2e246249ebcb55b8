//! The sums behind every standard error: the cluster jackknife, and its variance lower bound.
//!
//! A cluster is a run of one group's rows within a slice or, without groups, one impression. The
//! values were checked before, and every row has weight.

mod chances;
pub mod cluster_block;
mod cluster_sums;
pub mod clusters;
mod groups;
mod harms;
mod influences;
mod jackknife;
mod lists;
mod means;
mod null;
mod queries;
mod runs;
mod sizes;
mod terms;
mod values;

pub use chances::{ClickRates, RunChances, click_chances};
pub use clusters::Clustered;
pub use groups::{MixedGroups, effect_variances, mixed_groups};
pub use harms::{HarmScales, row_harms};
pub use jackknife::{MAX_TERMS, SUMS, Totals, jackknife};
pub use lists::{ListRows, split_lists};
pub use means::{Factor, group_means, variance_of_means};
pub use queries::query_variances;
pub use runs::{RunValue, update_means};
pub use sizes::{SIZES, cluster_sizes};
pub use terms::{Divisor, Models, Predictions, Side, Term, Values};
