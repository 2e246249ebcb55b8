//! The edges of equal-count bins. A distinct score goes, whole, to the bin that holds its middle.

use super::pairs::ByClass;
use crate::error::Result;

/// Keeps a score that lies exactly on an edge in one bin, however its weights were rounded.
const EDGE_SLACK: f64 = 1e-9;

pub struct Bins {
    count: f64,
    total: f64,
    /// The weight below each bucket, if a bin may start in it. Other buckets need no order.
    below: Vec<Option<f64>>,
}

/// A bin, and the lowest score that one bucket has in it.
pub type Start = (usize, f64);

impl Bins {
    pub fn new(count: usize, buckets: &[ByClass<f64>]) -> Self {
        let total = buckets.iter().rev().map(|[others, clicks]| others + clicks).sum();
        let mut bins = Self { count: count as f64, total, below: vec![None; buckets.len()] };
        let (mut below, mut previous) = (0.0, None);
        for (bucket, [others, clicks]) in buckets.iter().enumerate().rev() {
            let through = below + (others + clicks);
            if others + clicks > 0.0 {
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

    /// The bins of one bucket's distinct scores, which come from the highest down.
    pub fn starts(
        &self,
        bucket: usize,
        tally: impl DoubleEndedIterator<Item = (f64, ByClass<f64>)>,
    ) -> Result<Vec<Start>> {
        let mut starts: Vec<Start> = Vec::new();
        let Some(mut below) = self.below[bucket] else { return Ok(starts) };
        for (score, [others, clicks]) in tally.rev() {
            let weight = others + clicks;
            let bin = self.bin_at(below + weight / 2.0);
            if starts.last().is_none_or(|&(last, _)| last < bin) && weight > 0.0 {
                starts.try_reserve(1)?;
                starts.push((bin, score));
            }
            below += weight;
        }
        Ok(starts)
    }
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
