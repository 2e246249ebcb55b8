//! How many clusters each slice has, and how concentrated its weight is in a few of them.

use bytemuck::Zeroable;
use fearless_simd::prelude::*;
use fearless_simd::{Level, dispatch, f64x8};

use super::cluster_block::ClusterBlock;
use super::clusters::{Clustered, Floats, OpenCluster, ROWS, Scratch, Stretch, add_lanes, vectors};
use crate::error::{Error, Result};
use crate::ranking::{ByClass, Shares};
use crate::workers::{Workers, ranges};

/// For non-clicks, clicks and rows: the clusters that have any, and then the sums of their squared
/// shares of the weight.
pub const SIZES: usize = 6;
/// What an [`OpenCluster`] holds of each class.
const ROW_COUNT: usize = 0;
const WEIGHT: usize = 1;

/// For each slice, the [`SIZES`]. `totals` holds the weight of each class in the whole slice.
pub fn cluster_sizes(
    workers: &Workers,
    rows: Clustered,
    totals: &[ByClass<f64>],
) -> Result<Vec<f64>> {
    if totals.len() != rows.slices.count() {
        return Err(Error::Misuse("each slice has its totals"));
    }
    let level = workers.level;
    let scan = |scratch: &mut Scratch<SizesScratch>, stretch: &Stretch, sums: &mut [f64]| {
        let (scratch, mut open) = (scratch.get(), OpenCluster::default());
        for block in ranges(stretch.rows.clone(), ROWS) {
            scratch.block.read(level, &rows, stretch, block);
            match rows.groups {
                Some(_) => scratch.measure_groups(level, &rows, &mut open),
                None => scratch.measure_impressions(level, &rows),
            }
            scratch.sizes.add_to(level, totals[stretch.slice], sums);
        }
        open
    };
    let close = |slice: usize, open: OpenCluster, sums: &mut [f64]| {
        let mut sizes = Sizes { count: 1, ..Sizes::zeroed() };
        for (class, open) in open.iter().enumerate() {
            (sizes.rows[class][0], sizes.weights[class][0]) = (open[ROW_COUNT], open[WEIGHT]);
        }
        sizes.add_to(level, totals[slice], sums);
    };
    rows.sum_clusters(workers, SIZES, scan, close)
}

/// Some clusters, padded to whole vectors with clusters that have no rows.
#[derive(Zeroable)]
struct Sizes {
    count: usize,
    rows: ByClass<Floats>,
    weights: ByClass<Floats>,
    /// How many like clusters each one stands for, if `is_repeated`.
    repeats: Floats,
    is_repeated: bool,
}

impl Sizes {
    fn add_to(&self, level: Level, totals: ByClass<f64>, sums: &mut [f64]) {
        let (by_class, pooled) = (Shares::of(totals), Shares::of([totals[0] + totals[1]; 2]));
        dispatch!(level, simd => {
            let (zero, one) = (f64x8::splat(simd, 0.0), f64x8::splat(simd, 1.0));
            let mut sizes = [zero; SIZES];
            for at in vectors(self.count) {
                let repeats = if self.is_repeated { self.repeats.vector(simd, at) } else { one };
                let rows = [self.rows[0].vector(simd, at), self.rows[1].vector(simd, at)];
                let weights = [self.weights[0].vector(simd, at), self.weights[1].vector(simd, at)];
                let kinds = [
                    (rows[0], by_class.of_class(weights[0], 0)),
                    (rows[1], by_class.of_class(weights[1], 1)),
                    (rows[0] + rows[1], pooled.of_class(weights[0] + weights[1], 0)),
                ];
                for (kind, (rows, share)) in kinds.into_iter().enumerate() {
                    sizes[kind] += rows.simd_gt(0.0).select(repeats, zero);
                    sizes[3 + kind] += repeats * share * share;
                }
            }
            add_lanes(sums, sizes);
        });
    }
}

#[derive(Zeroable)]
struct SizesScratch {
    block: ClusterBlock,
    labels: Floats,
    /// Each row's weight, in the column of its class.
    row_weights: ByClass<Floats>,
    sizes: Sizes,
}

impl SizesScratch {
    fn measure_groups(&mut self, level: Level, rows: &Clustered, open: &mut OpenCluster) {
        if rows.weights.is_some() {
            self.read_weights(level, rows);
        }
        let Self { block, row_weights, sizes, .. } = self;
        sizes.count = block.clusters();
        dispatch!(level, _ => {
            let ([negatives, clicks], [open_negatives, open_clicks]) =
                (&mut sizes.rows, &mut *open);
            let mut open_rows = open_negatives[ROW_COUNT] + open_clicks[ROW_COUNT];
            block.count_rows(&mut open_rows, negatives);
            block.count_clicks(&mut open_clicks[ROW_COUNT], clicks);
            open_negatives[ROW_COUNT] = open_rows - open_clicks[ROW_COUNT];
            for (rows, clicks) in negatives[..block.clusters()].iter_mut().zip(clicks.iter()) {
                *rows -= clicks;
            }
            for (class, open) in open.iter_mut().enumerate() {
                let weights = &mut sizes.weights[class];
                if rows.weights.is_some() {
                    block.sum_by_cluster(&mut row_weights[class], &mut open[WEIGHT], weights);
                } else {
                    let padded = block.clusters().next_multiple_of(8);
                    weights[..padded].copy_from_slice(&sizes.rows[class][..padded]);
                    open[WEIGHT] = open[ROW_COUNT];
                }
            }
        });
    }

    fn measure_impressions(&mut self, level: Level, rows: &Clustered) {
        self.read_weights(level, rows);
        let Self { block, labels, row_weights, sizes } = self;
        (sizes.count, sizes.is_repeated) = (block.len, true);
        // The padding gets no repeats, and so it does not count.
        sizes.repeats.read(level, rows.counts, block.rows());
        dispatch!(level, simd => {
            for at in vectors(block.len) {
                let (label, repeats) = (labels.vector(simd, at), sizes.repeats.vector(simd, at));
                sizes.rows[0].set_vector(at, 1.0 - label);
                sizes.rows[1].set_vector(at, label);
                for (weights, row_weights) in sizes.weights.iter_mut().zip(&*row_weights) {
                    let weight = row_weights.vector(simd, at);
                    weights.set_vector(
                        at,
                        if rows.counts.is_some() { weight / repeats.max(1.0) } else { weight },
                    );
                }
            }
        });
    }

    fn read_weights(&mut self, level: Level, rows: &Clustered) {
        let Self { block, labels, row_weights: [of_negatives, of_clicks], .. } = self;
        of_negatives.read(level, rows.weights, block.rows());
        dispatch!(level, simd => {
            block.write_labels(labels);
            for at in vectors(block.len) {
                let weight = of_negatives.vector(simd, at);
                let of_click = weight * labels.vector(simd, at);
                of_clicks.set_vector(at, of_click);
                of_negatives.set_vector(at, weight - of_click);
            }
        });
    }
}
