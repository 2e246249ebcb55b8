//! Sums over the clusters of one block of rows, and their squares.

use fearless_simd::prelude::*;
use fearless_simd::{Level, dispatch, f64x8};

use super::Weighted;
use crate::probability::{LANES, ROWS};
use crate::ranking::ByClass;

/// The room for one class's sums. Its odd size keeps the two classes apart in the cache.
const STRIDE: usize = ROWS + LANES;

/// The weight that a sum of values is divided by.
#[derive(Clone, Copy)]
pub enum Divisor {
    /// That of the row's own class, as for the AUC.
    Class,
    Rows,
    Clicks,
}

/// Turns a cluster's sums into the change that leaving it out would make.
#[derive(Clone, Copy)]
pub struct Factors {
    /// For each class's sum, with the jackknife's `sqrt((G - 1) / G)`.
    scales: ByClass<f64>,
    /// For each class's sum, how much of its divisor a whole class is.
    leverages: ByClass<ByClass<f64>>,
}

impl Factors {
    pub fn new(divisor: Divisor, [others, clicks]: ByClass<f64>, clusters: [f64; 3]) -> Self {
        let [of_others, of_clicks, of_all] = clusters.map(|count| (1.0 - 1.0 / count).sqrt());
        let rates = [others, clicks].map(|total| total / (others + clicks));
        let (scales, leverages) = match divisor {
            Divisor::Class => ([of_others, of_clicks], [[1.0, 0.0], [0.0, 1.0]]),
            Divisor::Rows => (rates.map(|rate| of_all * rate), [rates; 2]),
            Divisor::Clicks => ([of_all * others / clicks, of_all], [[0.0, 1.0]; 2]),
        };
        Self { scales, leverages }
    }
}

/// Column 0 holds each cluster's shares of the two classes, and the others its influence on a term.
pub struct ClusterSums {
    level: Level,
    columns: Vec<[f64; 2 * STRIDE]>,
    /// Where each row's value goes, unless each row is a cluster.
    slots: Option<[u16; ROWS]>,
    /// How many like clusters each one stands for.
    repeats: [f64; STRIDE],
    last: usize,
}

impl ClusterSums {
    pub fn new(level: Level, columns: usize) -> Self {
        let columns = vec![[0.0; 2 * STRIDE]; columns];
        Self { level, columns, slots: None, repeats: [1.0; STRIDE], last: 0 }
    }

    /// Numbers a block's clusters. The first adds to whatever cluster 0 holds.
    pub fn begin(&mut self, block: &Weighted, groups: Option<&[u32]>) {
        let Some(groups) = groups else {
            self.last = block.len - 1;
            return self.repeats[..block.len].copy_from_slice(&block.counts[..block.len]);
        };
        let slots = self.slots.get_or_insert([0; ROWS]);
        let (mut cluster, mut previous) = (0, groups[0]);
        for ((slot, &group), &click) in slots.iter_mut().zip(groups).zip(&block.clicks) {
            cluster += u16::from(group != std::mem::replace(&mut previous, group));
            *slot = cluster + STRIDE as u16 * u16::from(click);
        }
        self.last = cluster.into();
    }

    pub fn add(&mut self, column: usize, block: &Weighted, values: &[f64; ROWS]) {
        let (sums, values) = (&mut self.columns[column], &values[..block.len]);
        if let Some(slots) = &self.slots {
            return slots
                .iter()
                .zip(values)
                .for_each(|(&slot, value)| sums[usize::from(slot)] += value);
        }
        let (others, clicks) = sums.split_at_mut(STRIDE);
        let rows = values.iter().zip(&block.labels);
        dispatch!(self.level, _ => for ((other, click), (value, label)) in others.iter_mut().zip(clicks).zip(rows) {
            *click = value * label;
            *other = value - *click;
        });
    }

    pub fn add_to_first(&mut self, column: usize, [other, click]: ByClass<f64>) {
        self.columns[column][0] += other;
        self.columns[column][STRIDE] += click;
    }

    /// Takes out the sums of the last cluster, which goes on in the next block.
    pub fn take_last(&mut self) -> Vec<ByClass<f64>> {
        let slots = [self.last, STRIDE + self.last];
        self.columns
            .iter_mut()
            .map(|sums| slots.map(|slot| std::mem::take(&mut sums[slot])))
            .collect()
    }

    pub fn clear(&mut self) {
        let len = std::mem::take(&mut self.last) + 1;
        for sums in &mut self.columns {
            sums[..len].fill(0.0);
            sums[STRIDE..][..len].fill(0.0);
        }
    }

    #[inline(always)]
    fn load<S: Simd>(&self, simd: S, column: usize, first: usize) -> ByClass<f64x8<S>> {
        let sums = &self.columns[column];
        [
            f64x8::from_slice(simd, &sums[first..][..LANES]),
            f64x8::from_slice(simd, &sums[STRIDE + first..][..LANES]),
        ]
    }

    /// A term's sum over each class, and its jackknife variance.
    pub fn variance(&self, column: usize, factors: Factors) -> [f64; 3] {
        let Factors { scales, leverages: [of_others, of_clicks] } = factors;
        dispatch!(self.level, simd => {
            let mut sums = [f64x8::splat(simd, 0.0); 3];
            for first in (0..=self.last).step_by(LANES) {
                let (shares, parts) = (self.load(simd, 0, first), self.load(simd, column, first));
                let repeats = f64x8::from_slice(simd, &self.repeats[first..][..LANES]);
                let others_left = 1.0 - (shares[0] * of_others[0] + shares[1] * of_others[1]);
                let clicks_left = 1.0 - (shares[0] * of_clicks[0] + shares[1] * of_clicks[1]);
                let change = (parts[0] * scales[0] * clicks_left + parts[1] * scales[1] * others_left)
                    / (others_left * clicks_left);
                sums[0] += repeats * parts[0];
                sums[1] += repeats * parts[1];
                sums[2] += repeats * change * change;
            }
            sums.map(|sum| sum.reduce_sum())
        })
    }

    /// The sum of each class's shares. Then, for non-clicks, clicks and rows: the clusters that
    /// have any, and the sum of their squared shares.
    pub fn sizes(&self, [others, clicks]: ByClass<f64>) -> [f64; 8] {
        let rates = [others, clicks].map(|total| total / (others + clicks));
        dispatch!(self.level, simd => {
            let nothing = f64x8::splat(simd, 0.0);
            let mut sums = [nothing; 8];
            for first in (0..=self.last).step_by(LANES) {
                let [other, click] = self.load(simd, 0, first);
                let repeats = f64x8::from_slice(simd, &self.repeats[first..][..LANES]);
                sums[0] += repeats * other;
                sums[1] += repeats * click;
                for (kind, share) in [other, click, other * rates[0] + click * rates[1]].into_iter().enumerate() {
                    sums[2 + kind] += share.simd_gt(0.0).select(repeats, nothing);
                    sums[5 + kind] += repeats * share * share;
                }
            }
            sums.map(|sum| sum.reduce_sum())
        })
    }
}
