//! Makes the histograms for the [`Walk`] without a radix pass, when clicks are rare.
//!
//! The index of the clicks gives each row its doubled rank, which is its bin, and the threads count
//! the rows in each bin. The rows stay in place, so a placement is one look-up by bin.
//!
//! Counts add up in any order, but weights do not. Weighted rows take the [`sweep`], as do the
//! curves that need the order of the non-clicks between two clicks.

use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use fearless_simd::dispatch;

use super::bitmap_index::BitmapIndex;
use super::bucket_scratch::{Binning, ScoreHistogram};
use super::pairs::{ByClass, Pairs};
use super::quantile_bins::{self, QuantileBins};
use super::rare_class::{self, Needed, RARE_SHARE};
use super::steps::Steps;
use super::walk::{MANY_CLICKS, Ranking, Walk, Wanted};
use super::{areas, sweep};
use crate::buffer::{pieces, scratch, zeroed};
use crate::error::{Error, Result};
use crate::key::Key;
use crate::marks::Marks;
use crate::recycled::Recycled;
use crate::rows::{BLOCK, CHUNK, Domain, Rows, Seen, for_each_position};
use crate::workers::{Workers, ranges};

/// One thread sorts the rows near the edges of the quantile bins. If those are more than one row in
/// this many, a radix pass finds the edges sooner.
const NEAR_EDGE_SHARE: usize = 64;
/// The radix pass has to put placements back in the order of the rows, so for placements the index
/// is quicker up to a larger share of clicks.
const PLACED_RARE_SHARE: usize = 16;

/// `None` if the rows or the `wanted` results need a radix pass. Unless `placements` is empty, each
/// row's placement goes there.
pub fn rank<K: Key>(
    workers: &Workers,
    rows: &Rows,
    wanted: Wanted,
    placements: &mut [u64],
) -> Result<Option<Ranking>> {
    let Some(needed) = clicks_needed(rows, wanted, !placements.is_empty()) else { return Ok(None) };
    let share = if placements.is_empty() { RARE_SHARE } else { PLACED_RARE_SHARE };
    let indexed = rare_class::index_rare_class::<K>(workers, rows, needed, share)?;
    let Some((clicks, index)) = indexed else { return Ok(None) };

    let reads_rows_again = !placements.is_empty() || wanted.bins.is_some();
    let mut row_bins = Recycled::new(if reads_rows_again { rows.len() } else { 0 })?;
    let counts = BinCounts::new(workers, rows, &index, wanted, &mut row_bins)?;
    let buckets = counts.buckets(workers, &index)?;
    let totals: Vec<_> = buckets.iter().map(|bucket| bucket.totals).collect();
    let walk = Walk::new(rows, wanted, &totals);

    let placed_bins = if placements.is_empty() { 0 } else { counts.bin_count() };
    let mut bin_placements: ByClass<Vec<u64>> = [zeroed(placed_bins)?, zeroed(placed_bins)?];
    let lengths = || buckets.iter().map(|bucket| bucket.counts.len().min(placed_bins));
    let [of_non_clicks, of_clicks] = bin_placements.each_mut().map(|all| pieces(all, lengths()));
    let (level, tasks) = (workers.level, buckets.iter().zip(of_non_clicks.zip(of_clicks)));
    let walked =
        workers.map_with(tasks.enumerate(), |(bins, spare), (number, (bucket, out))| {
            let histogram = bucket.histogram(bins, counts.lowest_key)?;
            let no_steps = &mut Steps::default();
            let mut part = walk.down(number, &histogram, Binning::AroundClicks, no_steps, spare)?;
            part.counted = Pairs::of_counts(histogram.weights);
            let near = walk.bins.as_ref().map(|bins| bucket.near_edges(bins, number, &histogram));
            if placed_bins > 0 {
                areas::into_placements(level, histogram.weights, walk.above[number], walk.shares);
                for ((non_click, click), bin) in
                    out.0.iter_mut().zip(out.1).zip(&*histogram.weights)
                {
                    [*non_click, *click] = bin.map(f64::to_bits);
                }
            }
            Ok((part, near.transpose()?.unwrap_or_default()))
        })?;
    let (parts, near): (Vec<_>, Vec<_>) = walked.into_iter().unzip();

    let mut ranking = walk.join(&parts)?;
    if !placements.is_empty() {
        write_placements(workers, &clicks.marks, &row_bins, &bin_placements, placements)?;
    }
    if let Some(bins) = &walk.bins {
        let near: Vec<_> = near.into_iter().rev().flatten().collect();
        let unsorted: f64 = near.iter().filter(|bin| bin.key.is_none()).map(|bin| bin.rows).sum();
        ranking.edges = if unsorted as usize <= rows.len() / NEAR_EDGE_SHARE {
            find_edges(workers, rows, bins, &near, &row_bins, counts.bin_count())?
        } else {
            drop(row_bins);
            let edges_alone = Wanted { bins: wanted.bins, ..Wanted::default() };
            sweep::rank::<K>(workers, rows, edges_alone, &mut [])?.edges
        };
    }
    Ok(Some(ranking))
}

/// How many clicks it takes for the bins around them to give the `wanted` results. `None` if no
/// number of clicks is enough.
fn clicks_needed(rows: &Rows, wanted: Wanted, wants_placements: bool) -> Option<Needed> {
    let Wanted { pairs, precision, max_fpr, resolution, is_plot, bins, isotonic } = wanted;
    let of_non_clicks = wants_placements || resolution.is_some();
    let needs_every_score = resolution.is_some_and(|points| !is_plot || points.is_infinite());
    // For the edges alone, the radix pass orders only a few buckets.
    let ranks_all_rows = pairs || precision || isotonic || max_fpr.is_some() || of_non_clicks;
    let fits_counters = u32::try_from(rows.len()).is_ok();
    (rows.weights.is_none() && fits_counters && ranks_all_rows && !needs_every_score)
        .then_some(Needed::Clicks(if of_non_clicks || bins.is_some() { MANY_CLICKS } else { 1 }))
}

/// The number of rows, of both classes, in each bin.
struct BinCounts<K> {
    /// Each thread's counts, modulo 256. Single bytes keep a thread's table in its cache.
    by_thread: Vec<Vec<u8>>,
    /// How often a thread's count has wrapped around.
    wraps: Vec<AtomicU32>,
    /// The key of the lowest score, if steps or edges are wanted.
    lowest_key: K,
}

impl<K: Key> BinCounts<K> {
    /// Also writes each row's bin, unless `row_bins` is empty.
    fn new(
        workers: &Workers,
        rows: &Rows,
        index: &BitmapIndex<K>,
        wanted: Wanted,
        row_bins: &mut [u32],
    ) -> Result<Self> {
        #[derive(Default)]
        struct Counter<K> {
            counts: Vec<u8>,
            last_bin: u32,
            lowest_key: Option<K>,
            seen: Seen,
        }
        let (level, wraps) = (workers.level, zeroed::<AtomicU32>(2 * index.pivot_count() + 1)?);
        let wants_lowest = wanted.resolution.is_some() || wanted.bins.is_some();
        let (tasks, stored) = (rare_class::tasks(rows), row_bins.len());
        let outputs = pieces(row_bins, tasks.clone().map(|task| task.len().min(stored)));
        let counters =
            workers.fold(tasks.zip(outputs), |counter: &mut Counter<K>, (task, out)| {
                if counter.counts.is_empty() {
                    counter.counts = zeroed(wraps.len())?;
                }
                let (mut reader, mut ranker) =
                    (rows.reader(level), index.ranker(level, rows.scores));
                let (mut outputs, mut keys) = (out.chunks_mut(BLOCK), [K::FIRST; BLOCK]);
                for block in ranges(task, BLOCK) {
                    let bins = ranker.rank_rows(&mut reader, block.clone());
                    count(bins, &mut counter.counts, &wraps);
                    outputs.next().into_iter().for_each(|out| out.copy_from_slice(bins));
                    // The lowest score is in the highest bin that has a row.
                    let last_bin = dispatch!(level, _ => bins.iter().copied().fold(0, u32::max));
                    if wants_lowest && last_bin >= counter.last_bin {
                        counter.last_bin = last_bin;
                        let keys = &mut keys[..block.len()];
                        reader.keys(block.start, keys);
                        let lowest =
                            dispatch!(level, _ => keys.iter().copied().fold(K::FIRST, Ord::max));
                        counter.lowest_key = counter.lowest_key.max(Some(lowest));
                    }
                }
                counter.seen = counter.seen | reader.seen;
                Ok(())
            })?;
        rows.verify(workers, Domain::Real, counters.iter().map(|counter| counter.seen).collect())?;
        let lowest_key = counters.iter().filter_map(|counter| counter.lowest_key).max();
        let by_thread = counters.into_iter().map(|counter| counter.counts);
        let by_thread = by_thread.filter(|counts| !counts.is_empty()).collect();
        Ok(Self { by_thread, wraps, lowest_key: lowest_key.unwrap_or_default() })
    }

    fn bin_count(&self) -> usize {
        self.wraps.len()
    }

    /// Adds up the threads' counts, in one bucket for each of the index's runs of clicks.
    fn buckets<'a>(
        &self,
        workers: &Workers,
        index: &'a BitmapIndex<K>,
    ) -> Result<Vec<Bucket<'a, K>>> {
        let (level, runs) = (workers.level, index.runs().collect::<Vec<_>>());
        workers.map(runs.into_iter(), |(before, clicks)| {
            let is_last = before + clicks.len() == index.pivot_count();
            let bins = 2 * before..2 * (before + clicks.len()) + usize::from(is_last);
            let mut counts = zeroed::<u32>(bins.len())?;
            for (count, wraps) in counts.iter_mut().zip(&self.wraps[bins.clone()]) {
                *count = wraps.load(Relaxed) << u8::BITS;
            }
            let rows = dispatch!(level, _ => {
                for of_thread in &self.by_thread {
                    for (count, &more) in counts.iter_mut().zip(&of_thread[bins.clone()]) {
                        *count += u32::from(more);
                    }
                }
                counts.iter().sum::<u32>() as usize
            });
            let non_clicks = rows.checked_sub(clicks.len()).ok_or(Error::InputChanged)?;
            let totals = [non_clicks as f64, clicks.len() as f64];
            Ok(Bucket { first_bin: bins.start, is_last, clicks, counts, totals })
        })
    }
}

#[inline(never)]
fn count(bins: &[u32], counts: &mut [u8], wraps: &[AtomicU32]) {
    for_each_position(bins, |bin| {
        counts[bin] = counts[bin].wrapping_add(1);
        if counts[bin] == 0 {
            wraps[bin].fetch_add(1, Relaxed);
        }
    });
}

/// A run of clicks, with the non-clicks above each of them. The last bucket also has the non-clicks
/// below all clicks.
struct Bucket<'a, K> {
    first_bin: usize,
    is_last: bool,
    clicks: &'a [K],
    /// The rows in each bin.
    counts: Vec<u32>,
    totals: ByClass<f64>,
}

/// One thread's room for a bucket's histogram.
#[derive(Default)]
struct HistogramScratch<K> {
    clicks: Vec<K>,
    weights: Vec<ByClass<f64>>,
    keys: Vec<K>,
}

/// A bin around the clicks, in which a quantile bin may start.
struct NearBin<K> {
    bin: u32,
    /// The number of rows below the bin, and in it.
    below: f64,
    rows: f64,
    /// The only key that can start a quantile bin here. Without it, the bin's rows must be sorted.
    key: Option<K>,
}

impl<K: Key> Bucket<'_, K> {
    /// It ends with a bin whose key is known: the last click's, or the bin of the `lowest_key`.
    fn histogram<'s>(
        &self,
        room: &'s mut HistogramScratch<K>,
        lowest_key: K,
    ) -> Result<ScoreHistogram<'s, K>> {
        let clicks = scratch(&mut room.clicks, self.clicks.len())?;
        clicks.copy_from_slice(self.clicks);
        sort_nearly_sorted(clicks);
        let weights = scratch(&mut room.weights, self.counts.len())?;
        let keys = scratch(&mut room.keys, self.counts.len())?;
        for (bin, &count) in weights.iter_mut().zip(&self.counts) {
            *bin = [f64::from(count), 0.0];
        }
        let (mut before, mut last) = (0, 0);
        for tied in clicks.chunk_by(|a, b| a == b) {
            last = 2 * before + tied.len();
            let non_clicks = self.counts[last].checked_sub(tied.len() as u32);
            weights[last] =
                [non_clicks.ok_or(Error::InputChanged)?, tied.len() as u32].map(f64::from);
            (keys[last], before) = (tied[0], before + tied.len());
        }
        if self.is_last {
            last = self.counts.len() - 1;
            keys[last] = lowest_key;
        }
        Ok(ScoreHistogram::without_rows(&mut weights[..=last], &keys[..=last]))
    }

    /// From the lowest scores up.
    fn near_edges(
        &self,
        bins: &QuantileBins,
        bucket: usize,
        histogram: &ScoreHistogram<K>,
    ) -> Result<Vec<NearBin<K>>> {
        let mut near = Vec::new();
        bins.for_each_near_edge(bucket, histogram.weights, |bin, below| {
            let [non_clicks, clicks] = histogram.weights[bin];
            let rows = non_clicks + clicks;
            // Many non-clicks may lie below all clicks. If they all fall in the first quantile bin,
            // only the lowest of them matters.
            let has_key = clicks > 0.0 || (below == 0.0 && bins.first_bin_holds(rows));
            let key = has_key.then_some(histogram.keys[bin]);
            near.try_reserve(1)?;
            near.push(NearBin { bin: (self.first_bin + bin) as u32, below, rows, key });
            Ok(())
        })?;
        Ok(near)
    }
}

/// An insertion sort. The index leaves no click more than a few places from its own.
fn sort_nearly_sorted<K: Key>(keys: &mut [K]) {
    for next in 1..keys.len() {
        let (key, mut place) = (keys[next], next);
        while place > 0 && keys[place - 1] > key {
            keys[place] = keys[place - 1];
            place -= 1;
        }
        keys[place] = key;
    }
}

fn write_placements(
    workers: &Workers,
    clicks: &Marks,
    row_bins: &[u32],
    [of_non_clicks, of_clicks]: &ByClass<Vec<u64>>,
    placements: &mut [u64],
) -> Result<()> {
    let tasks = ranges(0..row_bins.len(), CHUNK).zip(placements.chunks_mut(CHUNK));
    workers.map(tasks, |(chunk, placements)| {
        let (bins, of_non_clicks) = (&row_bins[chunk.clone()], &of_non_clicks[..]);
        for (placement, &bin) in placements.iter_mut().zip(bins) {
            *placement = of_non_clicks[bin as usize];
        }
        clicks.for_each(chunk, |row| placements[row] = of_clicks[bins[row] as usize]);
        Ok(())
    })?;
    Ok(())
}

/// The edges of the quantile bins, from the bins that are `near` them, the lowest first.
fn find_edges<K: Key>(
    workers: &Workers,
    rows: &Rows,
    bins: &QuantileBins,
    near: &[NearBin<K>],
    row_bins: &[u32],
    bin_count: usize,
) -> Result<Vec<f64>> {
    let mut is_wanted = zeroed::<bool>(bin_count)?;
    near.iter().for_each(|near| is_wanted[near.bin as usize] = near.key.is_none());
    let by_chunk = workers.map(ranges(0..rows.len(), CHUNK), |chunk| {
        let (bins, mut near_rows) = (&row_bins[chunk.clone()], Vec::new());
        quantile_bins::for_each_in_bins(bins, &is_wanted, |row| {
            near_rows.try_reserve(1)?;
            near_rows.push((bins[row], rows.scores.key::<K>(chunk.start + row)));
            Ok(())
        })?;
        Ok(near_rows)
    })?;
    let mut near_rows = Vec::new();
    near_rows.try_reserve_exact(by_chunk.iter().map(Vec::len).sum())?;
    by_chunk.into_iter().for_each(|part| near_rows.extend(part));
    near_rows.sort_unstable();

    let (mut starts, mut by_bin) = (Vec::new(), near_rows.chunk_by(|a, b| a.0 == b.0));
    for &NearBin { below, rows: count, key, .. } in near {
        if let Some(key) = key {
            bins.add_starts(below, [(key, count)].into_iter(), rows.scores, &mut starts)?;
        } else {
            let ties = by_bin.next_back().unwrap_or_default().chunk_by(|a, b| a == b);
            let distinct = ties.map(|tied| (tied[0].1, tied.len() as f64));
            bins.add_starts(below, distinct, rows.scores, &mut starts)?;
        }
    }
    quantile_bins::edges(starts.into_iter())
}
