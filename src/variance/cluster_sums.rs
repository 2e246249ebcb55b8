//! Adds up the influences of each cluster's rows, and squares the change that leaving it out makes.
//!
//! One vector holds a row's share of its class and its influence on every term. A cluster then
//! costs the same for any number of terms.

use bytemuck::Zeroable;
use fearless_simd::prelude::*;
use fearless_simd::{f64x2, f64x4, f64x8};

use super::classes::ClassRows;
use super::clusters::{ClusterBlock, Floats, OpenCluster, ROWS};
use super::terms::Divisor;
use crate::probability::LANES;
use crate::ranking::ByClass;

const HALF: usize = LANES / 2;

/// Turns a cluster's sums into the change that leaving it out would make. Each term has a lane.
#[derive(Clone, Copy, Default)]
pub struct Factors {
    /// For each class's sum, with the jackknife's `sqrt((G - 1) / G)`.
    pub scales: ByClass<[f64; LANES]>,
    /// For each class's sum, how much of its divisor a whole class is.
    pub leverages: ByClass<ByClass<[f64; LANES]>>,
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
                factors.scales[class][lane] = scales[class];
                [factors.leverages[class][0][lane], factors.leverages[class][1][lane]] =
                    leverages[class];
            }
        }
        factors
    }

    /// For a cluster with these sums of each class.
    #[inline(always)]
    pub fn change<S: Simd>(&self, simd: S, sums: ByClass<f64x8<S>>) -> f64x8<S> {
        let shares = [f64x8::splat(simd, sums[0][0]), f64x8::splat(simd, sums[1][0])];
        let (mut left, mut parts) = (sums, sums);
        for class in 0..2 {
            let [of_negatives, of_clicks] = &self.leverages[class];
            let kept = (-shares[0]).mul_add(f64x8::load_array_ref(simd, of_negatives), 1.0);
            left[class] = (-shares[1]).mul_add(f64x8::load_array_ref(simd, of_clicks), kept);
            parts[class] *= f64x8::load_array_ref(simd, &self.scales[class]);
        }
        parts[0].mul_add(left[1], parts[1] * left[0]) / (left[0] * left[1])
    }
}

/// For each class, the sums of its first so many rows in a block.
#[derive(Zeroable)]
#[repr(C, align(64))]
pub struct RunningSums(ByClass<[[f64; LANES]; ROWS + 1]>);

impl RunningSums {
    /// The part of the block's ended clusters in each term's variance, from lane 1 on.
    #[inline(always)]
    pub fn variances<S: Simd>(
        &mut self,
        simd: S,
        block: &ClusterBlock,
        classes: &ByClass<ClassRows>,
        factors: &Factors,
        open: &mut OpenCluster,
    ) -> [f64; LANES] {
        for (running, rows) in self.0.iter_mut().zip(classes) {
            accumulate(simd, rows, running);
        }
        let mut before = [-f64x8::load_array(simd, open[0]), -f64x8::load_array(simd, open[1])];
        let mut variances = f64x8::splat(simd, 0.0);
        for (&rows, &clicks) in block.row_ends().iter().zip(block.click_ends()) {
            let through = self.at(simd, [rows.into(), clicks.into()]);
            let change = factors.change(simd, [through[0] - before[0], through[1] - before[1]]);
            (variances, before) = (change.mul_add(change, variances), through);
        }
        let all = self.at(simd, [classes[0].len, classes[1].len]);
        *open = [(all[0] - before[0]).into(), (all[1] - before[1]).into()];
        variances.into()
    }

    #[inline(always)]
    fn at<S: Simd>(&self, simd: S, rows: ByClass<usize>) -> ByClass<f64x8<S>> {
        let [negatives, clicks] = &self.0;
        [
            f64x8::load_array_ref(simd, &negatives[rows[0]]),
            f64x8::load_array_ref(simd, &clicks[rows[1]]),
        ]
    }
}

#[inline(always)]
fn accumulate<S: Simd>(simd: S, rows: &ClassRows, running: &mut [[f64; LANES]; ROWS + 1]) {
    let (steps, mut sums) = (rows.len.div_ceil(HALF).min(ROWS / HALF), f64x8::splat(simd, 0.0));
    let (low_columns, high_columns) = rows.columns.split_at(HALF);
    for (step, running) in running[1..].as_chunks_mut::<HALF>().0[..steps].iter_mut().enumerate() {
        let (low, high) = (by_row(simd, low_columns, step), by_row(simd, high_columns, step));
        for row in 0..HALF {
            sums += low[row].combine(high[row]);
            running[row] = sums.into();
        }
    }
}

/// Four rows of four columns.
#[inline(always)]
fn by_row<S: Simd>(simd: S, columns: &[Floats], step: usize) -> [f64x4<S>; HALF] {
    let mut rows = [f64x4::splat(simd, 0.0); HALF];
    for (pair, rows) in rows.as_chunks_mut::<2>().0.iter_mut().enumerate() {
        // Loads fill the halves of a vector, so that no shuffle has to cross them, which is slow.
        let mut halves = [f64x2::splat(simd, 0.0); HALF];
        for (half, column) in halves.iter_mut().zip(columns) {
            *half = f64x2::load_array_ref(simd, &column.as_chunks().0[2 * step + pair]);
        }
        let (a, b) = (halves[0].combine(halves[2]), halves[1].combine(halves[3]));
        *rows = [0, 1].map(
            #[inline(always)]
            |row| f64x4::load_array(simd, [a[row], b[row], a[2 + row], b[2 + row]]),
        );
    }
    rows
}
