//! The edges of equal-count bins. A distinct score goes, whole, to the bin that holds its middle.

use super::leaf::Tally;
use super::pairs::ByClass;
use crate::column::Column;
use crate::error::Result;
use crate::key::Key;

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

    /// The bins of one bucket's distinct scores. `scores` tells what type they have.
    pub fn starts<K: Key>(
        &self,
        bucket: usize,
        tally: &Tally<K>,
        scores: Column,
    ) -> Result<Vec<Start>> {
        let mut starts: Vec<Start> = Vec::new();
        let Some(mut below) = self.below[bucket] else { return Ok(starts) };
        // A little short of the next bin, so that most places need no division.
        let mut near_next = f64::NEG_INFINITY;
        for (&key, [others, clicks]) in tally.keys.iter().zip(&*tally.weights).rev() {
            let weight = others + clicks;
            let middle = below + weight / 2.0;
            if middle >= near_next && weight > 0.0 {
                let bin = self.bin_at(middle);
                if starts.last().is_none_or(|&(last, _)| last < bin) {
                    starts.try_reserve(1)?;
                    starts.push((bin, scores.score_of(key.into())));
                    near_next = (bin as f64 + 0.999) / self.count * self.total;
                }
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
