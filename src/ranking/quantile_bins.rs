//! The edges of equal-count bins. A distinct score goes, whole, to the bin that holds its middle.

use super::bucket_scratch::ScoreHistogram;
use super::pairs::ByClass;
use crate::buffer::zeroed;
use crate::column::Column;
use crate::error::Result;
use crate::key::Key;

/// Keeps a score that lies exactly on an edge in one bin, however its weights were rounded.
const EDGE_SLACK: f64 = 1e-9;
/// The share of a bin after which the next bin may start. The rest exceeds the slack and any rounding.
const NEAR_END: f64 = 1.0 - 1e-5;

pub struct QuantileBins {
    count: f64,
    total: f64,
    /// The weight below each bucket, if a bin may start in it. Other buckets need no order.
    below: Vec<Option<f64>>,
}

/// A bin, and the lowest score that one bucket has in it.
pub type Start = (usize, f64);

impl QuantileBins {
    pub fn new(count: usize, buckets: &[ByClass<f64>]) -> Self {
        let total = buckets.iter().rev().map(|[negatives, clicks]| negatives + clicks).sum();
        let mut bins = Self { count: count as f64, total, below: vec![None; buckets.len()] };
        let (mut below, mut previous) = (0.0, None);
        for (bucket, [negatives, clicks]) in buckets.iter().enumerate().rev() {
            let through = below + (negatives + clicks);
            if negatives + clicks > 0.0 {
                if previous.replace(bins.bin_at(below)) != Some(bins.bin_at(through)) {
                    bins.below[bucket] = Some(below);
                }
                below = through;
            }
        }
        bins
    }

    fn bin_at(&self, weight_below: f64) -> usize {
        (weight_below / self.total * self.count + EDGE_SLACK).min(self.count - 1.0) as usize
    }

    pub fn may_start_in(&self, bucket: usize) -> bool {
        self.below[bucket].is_some()
    }

    /// A little short of the end of a bin, so that most scores need no division.
    fn near_end_of(&self, bin: usize) -> f64 {
        (bin as f64 + NEAR_END) / self.count * self.total
    }

    /// The bins of one bucket's distinct scores. `scores` tells what type they have.
    pub fn starts<K: Key>(
        &self,
        bucket: usize,
        histogram: &ScoreHistogram<K>,
        scores: Column,
    ) -> Result<Vec<Start>> {
        let mut starts = Vec::new();
        if let Some(below) = self.below[bucket] {
            let weights = histogram.weights.iter().map(|[negatives, clicks]| negatives + clicks);
            self.add_starts(
                below,
                histogram.keys.iter().copied().zip(weights),
                scores,
                &mut starts,
            )?;
        }
        Ok(starts)
    }

    /// Whether so much weight, from the lowest score up, all lies in the first bin.
    pub fn first_bin_holds(&self, weight: f64) -> bool {
        self.bin_at(weight) == 0
    }

    /// Visits the entries of a bucket's `histogram` in which a bin may start, from the lowest
    /// scores up. `visit` gets an entry's position and the weight below it.
    pub fn for_each_near_edge(
        &self,
        bucket: usize,
        histogram: &[ByClass<f64>],
        mut visit: impl FnMut(usize, f64) -> Result<()>,
    ) -> Result<()> {
        let Some(mut below) = self.below[bucket] else { return Ok(()) };
        let mut near_end = f64::NEG_INFINITY;
        for (position, [negatives, clicks]) in histogram.iter().enumerate().rev() {
            let through = below + (negatives + clicks);
            if through >= near_end && negatives + clicks > 0.0 {
                visit(position, below)?;
                near_end = self.near_end_of(self.bin_at(below));
            }
            below = through;
        }
        Ok(())
    }

    /// Like [`starts`](Self::starts), from a histogram with many scores to a bin. Only rows near
    /// an edge are sorted.
    pub fn starts_around_clicks<K: Key>(
        &self,
        bucket: usize,
        histogram: &ScoreHistogram<K>,
        scores: Column,
    ) -> Result<Vec<Start>> {
        let mut starts = Vec::new();
        if !self.may_start_in(bucket) {
            return Ok(starts);
        }
        let (mut is_near, mut weights_below) =
            (zeroed::<bool>(histogram.weights.len())?, Vec::new());
        self.for_each_near_edge(bucket, histogram.weights, |score_bin, below| {
            is_near[score_bin] = true;
            weights_below.try_reserve(1)?;
            weights_below.push(below);
            Ok(())
        })?;

        let ((keys, weights), mut near) = (histogram.rows, Vec::new());
        for (first, row_bins) in
            [0, histogram.row_bins[0].len()].into_iter().zip(histogram.row_bins)
        {
            for_each_in_bins(row_bins, &is_near, |row| {
                near.try_reserve(1)?;
                near.push((keys[first + row], first + row, row_bins[row]));
                Ok(())
            })?;
        }
        near.sort_unstable();
        for (same_bin, below) in near.chunk_by(|a, b| a.2 == b.2).rev().zip(weights_below) {
            let weight_of = |&(_, row, _): &(K, usize, u32)| weights.get(row).unwrap_or(&1.0);
            let ties = same_bin.chunk_by(|a, b| a.0 == b.0);
            let ties = ties.map(|tied| (tied[0].0, tied.iter().map(weight_of).sum()));
            self.add_starts(below, ties, scores, &mut starts)?;
        }
        Ok(starts)
    }

    /// For the keys and weights of a run of distinct scores, from the highest down.
    pub fn add_starts<K: Key>(
        &self,
        mut below: f64,
        distinct: impl DoubleEndedIterator<Item = (K, f64)>,
        scores: Column,
        starts: &mut Vec<Start>,
    ) -> Result<()> {
        let mut near_end = f64::NEG_INFINITY;
        let mut rising = distinct.rev();
        while let Some((key, middle)) = next_beyond(&mut rising, &mut below, near_end) {
            let bin = self.bin_at(middle);
            if starts.last().is_none_or(|&(last, _)| last < bin) {
                starts.try_reserve(1)?;
                starts.push((bin, scores.score_of(key.into())));
                near_end = self.near_end_of(bin);
            }
        }
        Ok(())
    }
}

/// The next score with weight whose middle reaches the `limit`, and that middle. `below` takes in
/// the weight of the scores up to and including that one.
///
/// On its own, this loop keeps its running sum in a register.
#[inline(never)]
fn next_beyond<K>(
    rising: &mut impl Iterator<Item = (K, f64)>,
    below: &mut f64,
    limit: f64,
) -> Option<(K, f64)> {
    let mut sum = *below;
    let found = rising.find_map(|(key, weight)| {
        let middle = sum + weight / 2.0;
        sum += weight;
        (middle >= limit && weight > 0.0).then_some((key, middle))
    });
    *below = sum;
    found
}

/// Visits the position of each row whose bin `is_wanted`, which few are.
pub fn for_each_in_bins(
    row_bins: &[u32],
    is_wanted: &[bool],
    mut visit: impl FnMut(usize) -> Result<()>,
) -> Result<()> {
    let mut start = 0;
    while let Some(skipped) = first_in_bins(&row_bins[start..], is_wanted) {
        visit(start + skipped)?;
        start += skipped + 1;
    }
    Ok(())
}

/// On its own, this loop keeps all that it needs in registers.
#[inline(never)]
fn first_in_bins(row_bins: &[u32], is_wanted: &[bool]) -> Option<usize> {
    const STEP: usize = 16;
    let has_none =
        |bins: &&[u32; STEP]| !bins.iter().fold(false, |any, &bin| any | is_wanted[bin as usize]);
    let skipped = STEP * row_bins.as_chunks().0.iter().take_while(has_none).count();
    row_bins[skipped..].iter().position(|&bin| is_wanted[bin as usize]).map(|row| skipped + row)
}

/// Each bin's lowest score, from the starts of all buckets, the lowest first.
pub fn edges(rising: impl Iterator<Item = Start>) -> Result<Vec<f64>> {
    let (mut edges, mut next_bin) = (Vec::new(), 0);
    for (bin, score) in rising {
        if bin >= next_bin {
            edges.try_reserve(1)?;
            edges.push(score);
            next_bin = bin + 1;
        }
    }
    Ok(edges)
}
