//! Makes the histogram for the [`Walk`] without a radix pass, when there are few distinct scores.
//!
//! The counts of [`few_scores`] are that histogram, and any weights take one more pass. The rows
//! stay in place, so a placement is one look-up by score.

use std::ops::Range;

use super::bucket_scratch::{Binning, ScoreHistogram};
use super::pairs::{ByClass, Outcome, Pairs, add};
use super::rank_index::RankIndex;
use super::walk::{Ranking, Walk, Wanted};
use super::{areas, few_scores, steps};
use crate::buffer::{collect, zeroed};
use crate::error::{Error, Result};
use crate::key::Key;
use crate::rows::{BLOCK, CHUNK, Domain, Reader, Rows};
use crate::segments::add_to;
use crate::workers::{Workers, ranges};

const TASK_ROWS: usize = 16 * BLOCK;
/// Each task adds weights to a histogram of its own. A task has at least this many rows for each
/// score, so all those histograms take at most one byte for each row.
const ROWS_PER_SCORE: usize = size_of::<ByClass<f64>>();

/// `None` if there are many distinct scores.
pub fn count_pairs<K: Key>(workers: &Workers, rows: &Rows) -> Result<Option<Outcome>> {
    Ok(histogram::<K>(workers, rows)?.map(|(_, weights)| match rows.weights {
        Some(_) => Outcome::of_weights(weights.iter().copied()),
        None => Outcome::Counted(Pairs::of_counts(&weights)),
    }))
}

/// `None` likewise. Unless `placements` is empty, each row's placement goes there.
pub fn rank<K: Key>(
    workers: &Workers,
    rows: &Rows,
    wanted: Wanted,
    placements: &mut [u64],
) -> Result<Option<Ranking>> {
    let Some((keys, mut weights)) = histogram::<K>(workers, rows)? else { return Ok(None) };
    let walk = Walk::new(rows, wanted, &[weights.iter().copied().fold([0.0; 2], add)]);
    let histogram = ScoreHistogram::without_rows(&mut weights, &keys);

    let keeps_every_step = wanted.resolution == Some(f64::INFINITY);
    let mut all_steps = steps::columns(if keeps_every_step { keys.len() } else { 0 })?;
    let columns = &mut all_steps.each_mut().map(Vec::as_mut_slice);
    let mut part = walk.down(0, &histogram, Binning::EveryScore, columns, &mut Vec::new())?;
    all_steps.iter_mut().for_each(|column| column.truncate(part.distinct_scores));
    if rows.weights.is_none() {
        part.counted = Pairs::of_counts(histogram.weights);
    }
    if let Some(bins) = &walk.bins {
        part.bin_starts = bins.starts(0, &histogram, rows.scores)?;
    }
    let mut ranking = walk.join(&[part])?;
    if keeps_every_step {
        ranking.steps = all_steps;
    }
    if !placements.is_empty() {
        areas::into_placements(workers.level, &mut weights, walk.above[0], walk.shares);
        write_placements(workers, rows, &keys, weights.as_flattened(), placements)?;
    }
    Ok(Some(ranking))
}

/// The distinct keys in order, and each one's weight in each class.
type Histogram<K> = (Vec<K>, Vec<ByClass<f64>>);

fn histogram<K: Key>(workers: &Workers, rows: &Rows) -> Result<Option<Histogram<K>>> {
    let Some(scores) = few_scores::count::<K>(workers, rows)? else { return Ok(None) };
    let keys = collect(scores.iter().map(|score| score.key))?;
    let weights = match rows.weights {
        Some(_) => weigh_scores(workers, rows, &keys)?,
        None => collect(scores.iter().map(|score| score.counts.map(f64::from)))?,
    };
    Ok(Some((keys, weights)))
}

/// The tasks depend on the rows alone, and so the weights always add up in the same order.
fn weigh_scores<K: Key>(workers: &Workers, rows: &Rows, keys: &[K]) -> Result<Vec<ByClass<f64>>> {
    let index = CellFinder::new(workers, keys)?;
    let tasks = ranges(0..rows.len(), TASK_ROWS.max(ROWS_PER_SCORE * keys.len()));
    let (parts, _) = rows.read(workers, Domain::Real, tasks, |reader, task| {
        let (mut totals, mut weights) = (zeroed::<f64>(2 * keys.len())?, [0.0; BLOCK]);
        for block in ranges(task, BLOCK) {
            let weights = &mut weights[..block.len()];
            reader.weights(block.start, weights);
            for (&cell, weight) in index.cells(reader, block).iter().zip(weights) {
                *totals.get_mut(cell as usize).ok_or(Error::InputChanged)? += *weight;
            }
        }
        Ok(totals)
    })?;
    let mut totals = zeroed::<ByClass<f64>>(keys.len())?;
    parts.iter().for_each(|part| add_to(totals.as_flattened_mut(), part));
    Ok(totals)
}

/// `by_cell` holds the bits of each cell's placement.
fn write_placements<K: Key>(
    workers: &Workers,
    rows: &Rows,
    keys: &[K],
    by_cell: &[f64],
    placements: &mut [u64],
) -> Result<()> {
    let index = CellFinder::new(workers, keys)?;
    let tasks = ranges(0..rows.len(), TASK_ROWS).zip(placements.chunks_mut(TASK_ROWS));
    rows.read(workers, Domain::Real, tasks, |reader, (task, placements)| {
        for (block, placements) in ranges(task, BLOCK).zip(placements.chunks_mut(BLOCK)) {
            for (placement, &cell) in placements.iter_mut().zip(&index.cells(reader, block)) {
                *placement = by_cell.get(cell as usize).ok_or(Error::InputChanged)?.to_bits();
            }
        }
        Ok(())
    })?;
    Ok(())
}

/// A row's cell is twice the position of its score among the distinct ones, plus one for a click.
struct CellFinder<K>(RankIndex<K>);

impl<K: Key> CellFinder<K> {
    fn new(workers: &Workers, keys: &[K]) -> Result<Self> {
        let mut index = RankIndex::default();
        // More queries would allow a table of ranks that is too large for the cache.
        index.build(workers.level, keys, CHUNK)?;
        Ok(Self(index))
    }

    /// The cells of up to a [`BLOCK`] of rows, and then zeros.
    fn cells(&self, reader: &mut Reader, block: Range<usize>) -> [u32; BLOCK] {
        let (mut keys, mut clicks, mut cells) = ([K::FIRST; BLOCK], [0; BLOCK], [0; BLOCK]);
        reader.clicks(block.start, &mut clicks[..block.len()]);
        reader.keys(block.start, &mut keys[..block.len()]);
        self.0.ranks(reader.level, &keys[..block.len()], &mut cells[..block.len()]);
        cells
            .iter_mut()
            .zip(clicks)
            .for_each(|(cell, click)| *cell = *cell & !1 | u32::from(click));
        cells
    }
}
