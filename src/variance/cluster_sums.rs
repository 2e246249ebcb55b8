//! Squares the change in each term that leaving out a cluster would make.

use fearless_simd::prelude::*;

use super::cluster_block::{ClickedCluster, ClusterBlock};
use super::clusters::{OpenCluster, ROWS};
use super::influences::{ByLane, RunningSums, Terms};
use super::terms::Divisor;
use crate::ranking::ByClass;

/// Below this, `1 / (1 - x)` is `1 + x + x²` to twelve digits, which saves a slow division.
const SMALL_SHARE: f64 = 1e-4;

/// Turns a cluster's sums into the change that leaving it out would make. Each term has a lane.
#[derive(Clone, Copy, Default)]
pub struct Factors {
    /// For each class's sum, with the jackknife's `sqrt((G - 1) / G)`.
    pub scales: ByClass<ByLane>,
    /// For each class's sum, how much of its divisor a whole class is.
    pub leverages: ByClass<ByClass<ByLane>>,
}

impl Factors {
    /// The terms take the lanes from 1 on. `clusters` counts those with a non-click, with a click,
    /// and with either.
    pub fn new(
        divisors: impl Iterator<Item = Divisor>,
        [negatives, clicks]: ByClass<f64>,
        clusters: [f64; 3],
    ) -> Self {
        let [of_negatives, of_clicks, of_all] = clusters.map(|count| (1.0 - 1.0 / count).sqrt());
        let rates = [negatives, clicks].map(|total| total / (negatives + clicks));
        let mut factors = Self::default();
        for (lane, divisor) in (1..).zip(divisors) {
            let (scales, leverages) = match divisor {
                Divisor::Class => ([of_negatives, of_clicks], [[1.0, 0.0], [0.0, 1.0]]),
                Divisor::Rows => (rates.map(|rate| of_all * rate), [rates; 2]),
                Divisor::Clicks => ([of_all * negatives / clicks, of_all], [[0.0, 1.0]; 2]),
            };
            for class in 0..2 {
                factors.scales[class].0[lane] = scales[class];
                [factors.leverages[class][0].0[lane], factors.leverages[class][1].0[lane]] =
                    leverages[class];
            }
        }
        factors
    }

    /// For a cluster with these sums of each class.
    #[inline(always)]
    pub fn change<S: Simd, V: Terms<S>>(&self, simd: S, sums: ByClass<V>) -> V {
        let shares = [V::splat(simd, sums[0].as_slice()[0]), V::splat(simd, sums[1].as_slice()[0])];
        let (mut left, mut parts) = (sums, sums);
        for class in 0..2 {
            let [of_negatives, of_clicks] = &self.leverages[class];
            let kept = (-shares[0]).mul_add(V::load(simd, of_negatives), V::splat(simd, 1.0));
            left[class] = (-shares[1]).mul_add(V::load(simd, of_clicks), kept);
            parts[class] *= V::load(simd, &self.scales[class]);
        }
        parts[0].mul_add(left[1], parts[1] * left[0]) / (left[0] * left[1])
    }

    /// The part of the block's ended clusters in each term's variance. `running` holds the sums of
    /// the block's first so many rows, and of its first so many clicks.
    #[inline(always)]
    pub fn variances<S: Simd, V: Terms<S>>(
        &self,
        simd: S,
        block: &ClusterBlock,
        [negatives, clicks]: &ByClass<RunningSums>,
        open: &mut OpenCluster,
    ) -> V {
        let (bounds, mut variances) = (block.bounds(), V::splat(simd, 0.0));
        let mut carried = [V::load(simd, &ByLane(open[0])), V::load(simd, &ByLane(open[1]))];
        let (mut starts, mut clicks_before) = ([0; ROWS], 0);
        starts[..block.clusters()].copy_from_slice(&bounds[..block.clusters()]);
        for &ClickedCluster { number, clicks_through } in block.clicked() {
            let (number, end) = (usize::from(number), bounds[usize::from(number) + 1]);
            // The loop over all the clusters then finds this one empty.
            let start = std::mem::replace(&mut starts[number], end);
            let sums = [
                carried[0] + between::<S, V>(simd, negatives, start, end),
                carried[1] + between::<S, V>(simd, clicks, clicks_before, clicks_through),
            ];
            let change = self.change(simd, sums);
            variances = change.mul_add(change, variances);
            (carried, clicks_before) = ([V::splat(simd, 0.0); 2], clicks_through);
        }
        let rest: ByClass<V> = [
            between(simd, negatives, bounds[block.clusters()], block.len as u16),
            between(simd, clicks, clicks_before, block.click_count() as u16),
        ];
        for class in 0..2 {
            (carried[class] + rest[class]).store_slice(&mut open[class][..V::LEN]);
        }

        let (leverages, one) = (V::load(simd, &self.leverages[0][0]), V::splat(simd, 1.0));
        let mut squares = V::splat(simd, 0.0);
        for (&start, &end) in starts.iter().zip(&bounds[1..]) {
            let sums: V = between(simd, negatives, start, end);
            let share = negatives[usize::from(end)].0[0] - negatives[usize::from(start)].0[0];
            let removed = leverages * share;
            let change = match share < SMALL_SHARE {
                true => sums.mul_add(removed.mul_add(removed, removed), sums),
                false => sums / (one - removed),
            };
            squares = change.mul_add(change, squares);
        }
        let scales = V::load(simd, &self.scales[0]);
        (scales * scales).mul_add(squares, variances)
    }
}

#[inline(always)]
fn between<S: Simd, V: Terms<S>>(simd: S, running: &RunningSums, start: u16, end: u16) -> V {
    V::load(simd, &running[usize::from(end)]) - V::load(simd, &running[usize::from(start)])
}
