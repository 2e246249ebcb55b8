//! The AUC of short runs of rows, each of which is one leaf: small inputs, and groups.

use std::ops::Range;

use fearless_simd::Level;

use super::leaf::{Leaf, Places};
use super::pairs::Outcome;
use crate::buffer::{pieces, scratch, zeroed};
use crate::error::{Error, Result};
use crate::key::Key;
use crate::rows::{Domain, Rows, Seen};
use crate::workers::Workers;

/// The rows of small groups that make one task.
const BATCH_ROWS: usize = 1 << 14;
/// Up to this many rows, groups do better with one thread each than by taking turns with all.
const LARGE_GROUP: usize = 1 << 16;

/// The most rows that are faster as one leaf on one thread.
pub fn max_rows(rows: &Rows) -> usize {
    if rows.weights.is_some() { 2 * BATCH_ROWS } else { BATCH_ROWS }
}

/// Decoded rows, and the space to rank any run of them.
#[derive(Default)]
pub struct Batch<K> {
    keys: Vec<K>,
    clicks: Vec<u8>,
    weights: Option<Vec<f64>>,
    leaf: Leaf<K>,
}

impl<K: Key> Batch<K> {
    pub fn read(&mut self, level: Level, rows: &Rows) -> Result<Seen> {
        let mut reader = rows.reader(level);
        reader.clicks(0, scratch(&mut self.clicks, rows.len())?);
        reader.keys(0, scratch(&mut self.keys, rows.len())?);
        if rows.weights.is_some() {
            reader.weights(0, scratch(self.weights.get_or_insert_default(), rows.len())?);
        }
        Ok(reader.seen)
    }

    #[inline]
    pub fn outcome(&mut self, level: Level, run: Range<usize>) -> Result<Outcome> {
        let weights = self.weights.as_ref().map(|weights| &weights[run.clone()]);
        self.leaf.load(&self.keys[run.clone()], &self.clicks[run], weights)?;
        Ok(match weights {
            Some(_) => Outcome::of_weights(
                self.leaf.tally(level, Places::AroundClicks)?.weights.iter().copied(),
            ),
            None => Outcome::Counted(self.leaf.count_pairs(level)?),
        })
    }
}

/// Each run's AUC, clicks and non-clicks.
pub fn segment_auc<K: Key>(
    workers: &Workers,
    rows: &Rows,
    offsets: &[usize],
) -> Result<[Vec<f64>; 3]> {
    if offsets.first() != Some(&0) || offsets.last() != Some(&rows.len()) || !offsets.is_sorted() {
        return Err(Error::Misuse("the offsets must rise from 0 to the number of rows"));
    }
    let (level, count) = (workers.level, offsets.len() - 1);
    let rows_of = |segments: &Range<usize>| offsets[segments.start]..offsets[segments.end];
    let mut batches = Vec::new();
    let mut start = 0;
    while start < count {
        let fitting =
            offsets[start + 1..].partition_point(|&end| end <= offsets[start] + BATCH_ROWS);
        batches.push(start..start + fitting.max(1));
        start += fitting.max(1);
    }

    let mut found = [zeroed(count)?, zeroed(count)?, zeroed(count)?];
    let [aucs, clicks, others] =
        found.each_mut().map(|column| pieces(column, batches.iter().map(Range::len)));
    let tasks = batches.iter().zip(aucs.zip(clicks).zip(others));
    let seen =
        workers.map_with(tasks, |batch: &mut Batch<K>, (segments, ((aucs, clicks), others))| {
            let span = rows_of(segments);
            if span.len() > LARGE_GROUP {
                return Ok(Seen::default());
            }
            let seen = batch.read(level, &rows.slice(span.clone()))?;
            for (index, ends) in offsets[segments.start..=segments.end].windows(2).enumerate() {
                let outcome = batch.outcome(level, ends[0] - span.start..ends[1] - span.start)?;
                (aucs[index], [others[index], clicks[index]]) = outcome.to_floats();
            }
            Ok(seen)
        })?;
    rows.verify(workers, Domain::Real, seen.into_iter().fold(Seen::default(), |a, b| a | b))?;

    // A large group gets every thread to itself.
    let [aucs, clicks, others] = &mut found;
    for large in batches.iter().filter(|segments| rows_of(segments).len() > LARGE_GROUP) {
        let (outcome, index) =
            (super::count_pairs(workers, &rows.slice(rows_of(large)))?, large.start);
        (aucs[index], [others[index], clicks[index]]) = outcome.to_floats();
    }
    Ok(found)
}
