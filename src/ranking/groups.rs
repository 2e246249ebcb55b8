//! The AUC of short runs of rows, each of which is one bucket: small inputs, and groups.

use std::hint::select_unpredictable;
use std::ops::Range;

use fearless_simd::prelude::*;
use fearless_simd::{Level, dispatch, f32x8, i32x8};

use super::bucket_scratch::{Binning, BucketScratch};
use super::few_clicks::{self, FEW_CLICKS, STRIDE};
use super::pairs::{Outcome, Pairs};
use super::rank_index::{RankIndex, compare, ranks_among_few};
use super::{Wanted, placement};
use crate::buffer::{pieces, scratch, zeroed, zeroed_column};
use crate::error::Result;
use crate::key::Key;
use crate::rows::{Domain, Rows, Seen};
use crate::segments::Segments;
use crate::workers::Workers;

/// The rows of small groups that make one task.
pub const BATCH_ROWS: usize = 1 << 14;
/// Up to this many rows, groups do better with one thread each than by taking turns with all.
const LARGE_GROUP: usize = 1 << 16;
/// Up to this many windows of rows, comparing all pairs beats building an index.
const FEW_WINDOWS: usize = 8;
/// The same for a run whose midranks are wanted, which is compared in steps of so many rows.
const SHORT_WINDOWS: usize = 16;
const STEP: usize = 8;

/// The most rows that are faster as one bucket on one thread.
pub fn max_rows(rows: &Rows) -> usize {
    if rows.weights.is_some() { 2 * BATCH_ROWS } else { BATCH_ROWS }
}

/// Decoded rows, and the space to rank any run of them.
#[derive(Default)]
pub struct Batch<K> {
    /// Both are followed by one [`STRIDE`] of anything.
    pub keys: Vec<K>,
    pub clicks: Vec<u8>,
    weights: Option<Vec<f64>>,
    pub bucket: BucketScratch<K>,
    rank_index: RankIndex<K>,
    short_keys: [[K; STEP]; SHORT_WINDOWS],
    ranks: Vec<u32>,
    weight_by_rank: Vec<f64>,
}

impl<K: Key> Batch<K> {
    pub fn read(&mut self, level: Level, rows: &Rows) -> Result<Seen> {
        let mut reader = rows.reader(level);
        reader.clicks(0, &mut scratch(&mut self.clicks, rows.len() + STRIDE)?[..rows.len()]);
        reader.keys(0, &mut scratch(&mut self.keys, rows.len() + STRIDE)?[..rows.len()]);
        if rows.weights.is_some() {
            reader.weights(0, scratch(self.weights.get_or_insert_default(), rows.len())?);
        }
        Ok(reader.seen)
    }

    #[inline]
    pub fn load(&mut self, run: Range<usize>) -> Result<()> {
        let weights = self.weights.as_ref().map(|weights| &weights[run.clone()]);
        self.bucket.load(&self.keys[run.clone()], &self.clicks[run], weights)
    }

    #[inline]
    pub fn outcome(&mut self, level: Level, run: Range<usize>) -> Result<Outcome> {
        self.load(run)?;
        Ok(match self.weights {
            Some(_) => Outcome::of_weights(
                self.bucket.histogram(level, Binning::AroundClicks, false)?.weights.iter().copied(),
            ),
            None => Outcome::Counted(self.bucket.count_pairs(level)?),
        })
    }

    /// The outcome of a run without weights, if it has few clicks.
    #[inline(always)]
    fn outcome_of_few<S: Simd>(&self, simd: S, run: Range<usize>) -> Option<Outcome> {
        let (keys, flags, len) = (&self.keys[run.start..], &self.clicks[run.start..], run.len());
        if self.weights.is_some()
            || (len > FEW_CLICKS && few_clicks::count(simd, flags, len) > FEW_CLICKS)
        {
            return None;
        }
        let (mut clicks, mut sum) = (0, 0);
        few_clicks::for_each(
            simd,
            flags,
            len,
            #[inline(always)]
            |row| {
                let (above, tied) = few_clicks::rank(simd, keys, len, keys[row]);
                (clicks, sum) = (clicks + 1, sum + 2 * above + tied);
            },
        );
        Some(outcome_of_ranks(sum, clicks, len))
    }

    /// Each row's doubled rank within the run: twice the rows above it, plus those that tie.
    #[inline]
    pub fn rank_all(&mut self, level: Level, run: Range<usize>) -> Result<&[u32]> {
        let (len, keys) = (run.len(), &self.keys[run.start..]);
        let ranks = scratch(&mut self.ranks, len + K::WINDOW)?;
        if len <= FEW_WINDOWS * K::WINDOW {
            dispatch!(level, simd => ranks_among_few(simd, keys, len, ranks));
        } else {
            self.rank_index.build(level, &keys[..len], len)?;
            self.rank_index.ranks(level, &keys[..len], &mut ranks[..len]);
        }
        Ok(&ranks[..len])
    }

    /// [`outcome_with_midranks`](Self::outcome_with_midranks) for a short run without weights, by
    /// comparing all its pairs. `midranks` starts with the run, and some after the run become 0.
    ///
    /// Every loop takes whole steps of rows, since a mispredicted end costs more than the padding.
    #[inline(always)]
    fn outcome_of_short<S: Simd>(
        &mut self,
        simd: S,
        run: Range<usize>,
        midranks: &mut [f32],
    ) -> Outcome {
        let (len, steps, zero) = (run.len(), run.len().div_ceil(STEP), i32x8::splat(simd, 0));
        let keys = &mut self.short_keys[..steps];
        let given = self.keys[run.start..][..steps * STEP].as_chunks::<STEP>().0;
        for ((keys, given), first) in keys.iter_mut().zip(given).zip((0..).step_by(STEP)) {
            *keys = std::array::from_fn(
                #[inline(always)]
                |row| select_unpredictable(first + row < len, given[row], K::LAST),
            );
        }
        let flags = self.clicks[run.start..][..steps * STEP].as_chunks::<STEP>().0;
        let (mut rows, mut clicks, mut rank_sum) =
            (i32x8::from_fn(simd, |row| row as i32), zero, zero);
        for ((ranked, flags), out) in keys.iter().zip(flags).zip(midranks.chunks_mut(STEP)) {
            let (mut before, mut after) = ([0; STEP], [0; STEP]);
            for first in (0..STEP).step_by(K::WINDOW) {
                let mut counts = [K::Window::splat(simd, K::truncate(0)); 2];
                for others in &*keys {
                    for &other in others {
                        let (is_after, is_before) = compare(simd, &ranked[first..], other);
                        counts =
                            [counts[0] - is_before.to_vector(), counts[1] - is_after.to_vector()];
                    }
                }
                for lane in 0..K::WINDOW {
                    before[first + lane] = counts[0].as_slice()[lane].into() as i32;
                    after[first + lane] = counts[1].as_slice()[lane].into() as i32;
                }
            }
            // The last key of all ties with the padding.
            let through = ((steps * STEP) as i32 - i32x8::load_array(simd, after)).min(len as i32);
            let in_run = rows.simd_lt(len as i32);
            let ranks = in_run.select(i32x8::load_array(simd, before) + through, zero);
            let is_click = in_run.select(i32x8::from_fn(simd, |row| flags[row].into()), zero);
            let shares = ranks.to_float::<f32x8<S>>() / (2 * len) as f32;
            match <&mut [f32; STEP]>::try_from(&mut *out) {
                Ok(out) => shares.store_array(out),
                Err(_) => out.copy_from_slice(&shares.as_slice()[..out.len()]),
            }
            (rows, clicks, rank_sum) =
                (rows + STEP as i32, clicks + is_click, rank_sum + ranks * is_click);
        }
        outcome_of_ranks(rank_sum.reduce_sum() as usize, clicks.reduce_sum() as usize, len)
    }

    /// Also writes each row's midrank: the share of the run's weight above it, ties counting half.
    #[inline(always)]
    fn outcome_with_midranks(
        &mut self,
        level: Level,
        run: Range<usize>,
        midranks: &mut [f32],
    ) -> Result<Outcome> {
        let len = self.rank_all(level, run.clone())?.len();
        let ranks = &self.ranks[..len];
        let Some(weights) = &self.weights else {
            let (mut clicks, mut sum, whole) = (0, 0, 2.0 * len as f32);
            for ((midrank, &rank), &click) in midranks.iter_mut().zip(ranks).zip(&self.clicks[run])
            {
                *midrank = rank as i32 as f32 / whole;
                clicks += usize::from(click);
                sum += (rank * u32::from(click)) as usize;
            }
            return Ok(outcome_of_ranks(sum, clicks, len));
        };
        let by_rank = scratch(&mut self.weight_by_rank, len)?;
        by_rank.fill(0.0);
        for (&rank, weight) in ranks.iter().zip(&weights[run.clone()]) {
            by_rank[rank as usize / 2] += weight;
        }
        let mut total = 0.0;
        for weight in by_rank.iter_mut() {
            (*weight, total) = (total + *weight / 2.0, total + *weight);
        }
        for (midrank, &rank) in midranks.iter_mut().zip(ranks) {
            *midrank = (by_rank[rank as usize / 2] / total) as f32;
        }
        self.outcome(level, run)
    }
}

/// From the sum of the clicks' doubled ranks among all the `rows`.
#[inline(always)]
fn outcome_of_ranks(sum: usize, clicks: usize, rows: usize) -> Outcome {
    Outcome::Counted(Pairs::from_ranks_among_all(sum, [rows - clicks, clicks]))
}

/// Each group's AUC, clicks and rows. Unless `midranks` is empty, each row's goes there.
pub fn rank_groups<K: Key>(
    workers: &Workers,
    rows: &Rows,
    groups: Segments,
    midranks: &mut [f32],
) -> Result<[Vec<f64>; 3]> {
    let (level, count, batches) = (workers.level, groups.count(), groups.batches(BATCH_ROWS));
    let mut found = [
        zeroed_column(workers, count)?,
        zeroed_column(workers, count)?,
        zeroed_column(workers, count)?,
    ];
    let [aucs, clicks, sizes] =
        found.each_mut().map(|column| pieces(column, batches.iter().map(Range::len)));
    let outputs = aucs.zip(clicks).zip(sizes).zip(groups.spans_of(&batches, midranks));
    let seen = workers.map_with(batches.iter().zip(outputs), |batch: &mut Batch<K>, task| {
        let (members, (((aucs, clicks), sizes), midranks)) = task;
        let span = groups.span(members);
        if span.len() > LARGE_GROUP {
            return Ok(Seen::default());
        }
        let seen = batch.read(level, &rows.slice(span.clone()))?;
        dispatch!(level, simd => {
            for (index, group) in members.clone().map(|group| groups.get(group)).enumerate() {
                let run = group.start - span.start..group.end - span.start;
                let is_short = run.len() <= SHORT_WINDOWS * K::WINDOW && batch.weights.is_none();
                let outcome = if is_short && !midranks.is_empty() {
                    batch.outcome_of_short(simd, run.clone(), &mut midranks[run.start..])
                } else if !midranks.is_empty() {
                    batch.outcome_with_midranks(level, run.clone(), &mut midranks[run])?
                } else if let Some(outcome) = batch.outcome_of_few(simd, run.clone()) {
                    outcome
                } else {
                    batch.outcome(level, run)?
                };
                [aucs[index], clicks[index], sizes[index]] = summary(outcome);
            }
            Ok(seen)
        })
    })?;
    rows.verify(workers, Domain::Real, seen.into_iter().collect())?;

    // A large group gets every thread to itself.
    let [aucs, clicks, sizes] = &mut found;
    for large in batches.iter().filter(|members| groups.span(members).len() > LARGE_GROUP) {
        let (own, index) = (rows.slice(groups.span(large)), large.start);
        [aucs[index], clicks[index], sizes[index]] = summary(super::count_pairs(workers, &own)?);
        if let Some(midranks) = midranks.get_mut(groups.span(large)) {
            midranks_of_many(workers, &own, midranks)?;
        }
    }
    Ok(found)
}

#[inline(always)]
fn summary(outcome: Outcome) -> [f64; 3] {
    let (auc, [negatives, clicks]) = outcome.to_floats();
    [auc, clicks, clicks + negatives]
}

/// If no row is a click, the non-clicks below a row are all the rows below it.
fn midranks_of_many(workers: &Workers, rows: &Rows, midranks: &mut [f32]) -> Result<()> {
    let (no_clicks, mut words) = (zeroed::<u8>(rows.len())?, zeroed(rows.len())?);
    let rows = Rows { labels: no_clicks[..].into(), ..*rows };
    super::rank(workers, &rows, Wanted::default(), &mut words)?;
    for (midrank, word) in midranks.iter_mut().zip(words) {
        *midrank = (1.0 - placement::unpack(word).1) as f32;
    }
    Ok(())
}
