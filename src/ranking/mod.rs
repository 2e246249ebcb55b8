//! The ranking engine: everything that comes from ordering rows by score.
//!
//! An index of one class gives every row its rank. If that class is rare ([`rare_class`]), one
//! [`bitmap_index`] ranks the rows where they stand. Otherwise a radix pass cuts the rows into
//! [`buckets`] that fit in cache, each with an index of its own ([`cell_index`], [`rank_index`]).
//!
//! The AUC is the sum of the ranks ([`counting`], [`weighing`]). The other metrics [`walk`] down a
//! histogram of the ranks, which [`rare_sweep`] or [`sweep`] makes. If the scores have few distinct
//! values, their counts are that histogram ([`few_scores`], [`few_sweep`]).

mod areas;
mod bitmap_index;
mod bucket_scratch;
mod buckets;
mod cell_index;
mod cell_totals;
mod concordance;
mod counting;
mod few_clicks;
mod few_scores;
mod few_sweep;
mod groups;
mod isotonic;
mod lattice;
mod order;
mod pairs;
mod pivots;
pub mod placement;
mod quantile_bins;
mod rank_index;
mod rare_class;
mod rare_sweep;
mod scale;
mod score_table;
mod slices;
mod sorter;
mod splitter;
mod steps;
mod sweep;
#[cfg(test)]
mod tests;
mod top_k;
mod walk;
mod weighing;

pub use cell_totals::{add_to_cells, sample_by_quota};
pub use concordance::{Concordance, concordance};
pub use order::order;
pub use pairs::{ByClass, Outcome, Pairs, Shares, add};
pub use pivots::{KeptIndexes, Pivots};
pub use slices::SliceRanking;
pub use top_k::{Kind, Measure, TopK};
pub use walk::{Ranking, Wanted};

use crate::error::Result;
use crate::rows::{Domain, Rows};
use crate::segments::Segments;
use crate::with_key;
use crate::workers::Workers;
use groups::Batch;

pub fn count_pairs(workers: &Workers, rows: &Rows) -> Result<Outcome> {
    with_key!(rows.scores, K => {
        if rows.len() <= groups::max_rows(rows) {
            let mut batch = Batch::<K>::default();
            rows.verify(workers, Domain::Real, batch.read(workers.level, rows)?)?;
            batch.outcome(workers.level, 0..rows.len())
        } else if rows.weights.is_some() {
            weighing::weigh_pairs::<K>(workers, rows)
        } else if let Some(outcome) = few_sweep::count_pairs::<K>(workers, rows)? {
            Ok(outcome)
        } else {
            counting::count_pairs::<K>(workers, rows).map(Outcome::Counted)
        }
    })
}

/// Unless `placements` is empty, each row's [`placement`] goes there.
pub fn rank(
    workers: &Workers,
    rows: &Rows,
    wanted: Wanted,
    placements: &mut [u64],
) -> Result<Ranking> {
    with_key!(rows.scores, K => {
        if let Some(ranking) = few_sweep::rank::<K>(workers, rows, wanted, placements)? {
            Ok(ranking)
        } else if let Some(ranking) = rare_sweep::rank::<K>(workers, rows, wanted, placements)? {
            Ok(ranking)
        } else {
            sweep::rank::<K>(workers, rows, wanted, placements)
        }
    })
}

pub fn rank_slices(
    workers: &Workers,
    rows: &Rows,
    slices: Segments,
    wanted: Wanted,
    placements: &mut [u64],
) -> Result<SliceRanking> {
    with_key!(rows.scores, K => slices::rank_slices::<K>(workers, rows, slices, wanted, placements))
}

pub fn rank_groups(
    workers: &Workers,
    rows: &Rows,
    groups: Segments,
    midranks: &mut [f32],
) -> Result<[Vec<f64>; 3]> {
    with_key!(rows.scores, K => groups::rank_groups::<K>(workers, rows, groups, midranks))
}

/// The rows have no weights. Without `effects`, those of the result are empty.
pub fn top_k(
    workers: &Workers,
    rows: &Rows,
    queries: Segments,
    measures: &[Measure],
    effects: bool,
    no_click: f64,
) -> Result<TopK> {
    with_key!(rows.scores, K => top_k::top_k::<K>(
        workers, rows, queries, measures, effects, no_click
    ))
}
