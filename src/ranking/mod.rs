//! The ranking engine: everything that comes from ordering rows by score.
//!
//! One radix pass cuts the rows into [`buckets`] that fit in cache. In each, a [`ladder`] of one
//! class gives every row its rank. The AUC is the sum of those ranks; the other metrics [`sweep`]
//! a tally of them.

mod areas;
mod bins;
mod buckets;
mod counting;
mod ladder;
mod leaf;
mod pairs;
mod segments;
mod splitter;
mod steps;
mod sweep;
#[cfg(test)]
mod tests;

pub use pairs::{Outcome, Pairs};
pub use splitter::sample_rows;
pub use sweep::{Ranking, Wanted};

use crate::error::Result;
use crate::rows::{Domain, Rows};
use crate::with_key;
use crate::workers::Workers;
use segments::Batch;

pub fn count_pairs(workers: &Workers, rows: &Rows) -> Result<Outcome> {
    with_key!(rows.scores, K => {
        if rows.len() <= segments::max_rows(rows) {
            let mut batch = Batch::<K>::default();
            rows.verify(workers, Domain::Real, batch.read(workers.level, rows)?)?;
            batch.outcome(workers.level, 0..rows.len())
        } else if rows.weights.is_some() {
            Ok(rank(workers, rows, Wanted { pairs: true, ..Wanted::default() })?.outcome)
        } else {
            counting::count_pairs::<K>(workers, rows).map(Outcome::Counted)
        }
    })
}

pub fn rank(workers: &Workers, rows: &Rows, wanted: Wanted) -> Result<Ranking> {
    with_key!(rows.scores, K => sweep::rank::<K>(workers, rows, wanted))
}

/// The AUC, clicks and non-clicks of each run of rows between `offsets`.
pub fn segment_auc(workers: &Workers, rows: &Rows, offsets: &[usize]) -> Result<[Vec<f64>; 3]> {
    with_key!(rows.scores, K => segments::segment_auc::<K>(workers, rows, offsets))
}
