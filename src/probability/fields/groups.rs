//! Both passes where each group is a cluster. The rows are sorted by value, so each cell is a run.

use std::ops::{Mul, Sub};

use bytemuck::Zeroable;
use fearless_simd::prelude::*;
use fearless_simd::{Level, dispatch, f64x8};

use super::jackknife::{FieldValue, Moves, difference};
use super::{FieldSums, ROWS_PER_VALUE};
use crate::buffer::scratch;
use crate::column::Column;
use crate::error::{Error, Result};
use crate::probability::read_probabilities;
use crate::ranking::add;
use crate::rows::{CHUNK, Rows};
use crate::segments::add_to;
use crate::variance::cluster_block::ClusterBlock;
use crate::variance::clusters::{
    Clustered, Floats, OpenCluster, ROWS, Scratch, Stretch, add_lanes, vectors,
};
use crate::workers::{Workers, ranges};

/// Checked rows, whose slices are the values of the field.
#[derive(Clone, Copy)]
pub struct GroupedField<'a> {
    pub rows: Clustered<'a>,
    pub scores: Column<'a>,
    pub logits: bool,
    /// Multiplies each weight, so that no square overflows.
    pub scale: f64,
}

/// One block of rows, and the cells that end in it.
#[derive(Zeroable)]
struct Cells {
    block: ClusterBlock,
    /// For each row, and for each cell: the clicks and the predicted clicks. Without weights, the
    /// rows' clicks are only counted.
    by_row: [Floats; 2],
    by_cell: [Floats; 2],
    weights: Floats,
    spare: [Floats; 2],
}

impl Cells {
    /// Reads a stretch's rows from `start` on.
    fn read_rows(&mut self, level: Level, field: &GroupedField, stretch: &Stretch, start: usize) {
        let Self { block, by_row: [clicks, predicted], weights, .. } = self;
        let (rows, scores) = (start..stretch.rows.end.min(start + ROWS), field.scores);
        block.read(level, &field.rows, stretch, rows.clone());
        let mut reader = Rows { labels: scores, scores, weights: None }.reader(level);
        read_probabilities(&mut reader, start, field.logits, &mut predicted[..rows.len()]);
        predicted.pad(rows.len());
        if field.rows.weights.is_some() {
            weights.read(level, field.rows.weights, rows);
            dispatch!(level, simd => {
                block.write_labels(clicks);
                for at in vectors(block.len) {
                    let weight = weights.vector(simd, at);
                    clicks.set_vector(at, weight * clicks.vector(simd, at));
                    predicted.set_vector(at, weight * predicted.vector(simd, at));
                }
            });
        }
    }

    /// Adds the rows to the first four of their value's [`FieldSums`].
    fn add_rows(&mut self, level: Level, field: &GroupedField, sums: &mut [f64]) {
        let Self { block, by_row: [clicks, predicted], weights, spare: [counts, _], .. } = self;
        let (Clustered { counts: given_counts, weights: given_weights, .. }, scale) =
            (field.rows, field.scale);
        if given_counts.is_some() {
            counts.read(level, given_counts, block.rows());
        }
        dispatch!(level, simd => {
            let mut totals = [f64x8::splat(simd, 0.0); 4];
            for at in vectors(block.len) {
                let (mut weight, predicted) =
                    (f64x8::splat(simd, scale), predicted.vector(simd, at) * scale);
                if given_weights.is_some() {
                    weight *= weights.vector(simd, at);
                    totals[0] += weight;
                    totals[1] += clicks.vector(simd, at) * scale;
                }
                let variance = predicted * (weight - predicted);
                totals[2] += predicted;
                totals[3] += match given_counts {
                    Some(_) => variance / counts.vector(simd, at).max(1.0),
                    None => variance,
                };
            }
            add_lanes(sums, totals);
            if given_weights.is_none() {
                add_to(sums, &[block.len, block.click_count()].map(|count| count as f64 * scale));
            }
        });
    }

    /// Adds up the rows of each cell, which overwrites them. `open` holds the sums of the cell that
    /// goes on from one block to the next.
    fn sum_cells(&mut self, level: Level, field: &GroupedField, open: &mut [f64; 2]) {
        let Self { block, by_row, by_cell, .. } = self;
        dispatch!(level, _ => {
            match field.rows.weights {
                Some(_) => block.sum_by_cluster(&mut by_row[0], &mut open[0], &mut by_cell[0]),
                None => block.count_clicks(&mut open[0], &mut by_cell[0]),
            }
            block.sum_by_cluster(&mut by_row[1], &mut open[1], &mut by_cell[1]);
        });
    }

    /// Adds the cells to the two `squares` of their value's [`FieldSums`].
    fn add_cells(&self, level: Level, scale: f64, squares: &mut [f64]) {
        dispatch!(level, simd => {
            let mut totals = [f64x8::splat(simd, 0.0); 2];
            for at in vectors(self.block.clusters()) {
                let cell = [self.by_cell[0].vector(simd, at), self.by_cell[1].vector(simd, at)];
                let [residual, predicted] = residual_and_predicted(cell, scale);
                totals = [totals[0] + residual * residual, totals[1] + predicted * predicted];
            }
            add_lanes(squares, totals);
        });
    }

    /// Adds how leaving out each cell changes the weight and the sum to the `changes` of its group.
    /// Those start with the group `first`. `None` if the groups do not rise.
    fn add_changes(
        &mut self,
        level: Level,
        (value, mean, scale): (&FieldValue, f64, f64),
        (groups, first): (&[u32], u32),
        changes: &mut [[f64; 2]],
    ) -> Option<()> {
        let Self { block, by_cell: [clicks, predicted], spare: [weights, sums], .. } = self;
        let groups = &groups[block.rows()];
        dispatch!(level, _ => {
            let (value, mean, scale, whole) = (*value, mean, scale, value.whole(mean));
            for cell in 0..block.clusters().next_multiple_of(8).min(ROWS) {
                let without = value
                    .without(residual_and_predicted([clicks[cell], predicted[cell]], scale), mean);
                [weights[cell], sums[cell]] = difference(without, whole);
            }
        });
        for (cell, row) in block.last_rows().enumerate() {
            let change = changes.get_mut(groups[row].wrapping_sub(first) as usize)?;
            *change = add(*change, [weights[cell % ROWS], sums[cell % ROWS]]);
        }
        Some(())
    }
}

/// From a cell's clicks and predicted clicks.
#[inline(always)]
fn residual_and_predicted<T>([clicks, predicted]: [T; 2], scale: f64) -> [T; 2]
where
    T: Copy + Sub<Output = T> + Mul<f64, Output = T>,
{
    [(clicks - predicted) * scale, predicted * scale]
}

impl GroupedField<'_> {
    fn groups(&self) -> Result<&[u32]> {
        self.rows.check()?;
        let groups = self.rows.groups.filter(|groups| groups.len() == self.scores.len());
        groups.ok_or(Error::Misuse("each row has a score and a group"))
    }

    /// The [`FieldSums`] of each value.
    pub fn sums(&self, workers: &Workers) -> Result<Vec<f64>> {
        self.groups()?;
        let level = workers.level;
        let scan = |cells: &mut Scratch<Cells>, stretch: &Stretch, sums: &mut [f64]| {
            let (cells, mut open) = (cells.get(), [0.0; 2]);
            for start in stretch.rows.clone().step_by(ROWS) {
                cells.read_rows(level, self, stretch, start);
                cells.add_rows(level, self, sums);
                cells.sum_cells(level, self, &mut open);
                cells.add_cells(level, self.scale, &mut sums[4..]);
            }
            open.map(|sum| [sum; _])
        };
        let close = |_, open: OpenCluster, sums: &mut [f64]| {
            let [residual, predicted] =
                residual_and_predicted(open.map(|sums| sums[0]), self.scale);
            add_to(&mut sums[4..], &[residual * residual, predicted * predicted]);
        };
        self.rows.sum_clusters(workers, size_of::<FieldSums>() / size_of::<f64>(), scan, close)
    }

    /// The sums of the squares and the fourth powers of how leaving out a group moves the `mean`.
    ///
    /// Each task takes a range of groups, and finds their cells in every value.
    pub fn jackknife(&self, workers: &Workers, sums: &[FieldSums], mean: f64) -> Result<[f64; 2]> {
        let (level, groups, slices) = (workers.level, self.groups()?, self.rows.slices);
        if sums.len() != slices.count() {
            return Err(Error::Misuse("each value has its sums"));
        }
        let moves = Moves::new(sums, mean)?;
        let last_groups = (0..slices.count()).filter_map(|slice| groups[slices.get(slice)].last());
        let group_count = last_groups.max().map_or(0, |&last| last as usize + 1);
        let tasks = groups.len().div_ceil(CHUNK.max(ROWS_PER_VALUE * slices.count())).max(1);
        let tasks = ranges(0..group_count, group_count.div_ceil(tasks).max(1));
        let parts = workers.map_with(
            tasks,
            |(cells, changes): &mut (Scratch<Cells>, Vec<_>), members| {
                let (cells, changes) = (cells.get(), scratch(changes, members.len())?);
                changes.fill([0.0; 2]);
                for (slice, value) in moves.values.iter().enumerate() {
                    let rows = slices.get(slice);
                    let [start, end] = [members.start, members.end].map(|bound| {
                        rows.start
                            + groups[rows.clone()]
                                .partition_point(|&group| (group as usize) < bound)
                    });
                    let (stretch, mut open) =
                        (Stretch { slice, rows: start..end, is_whole: true }, [0.0; 2]);
                    for start in stretch.rows.clone().step_by(ROWS) {
                        cells.read_rows(level, self, &stretch, start);
                        cells.sum_cells(level, self, &mut open);
                        let added = cells.add_changes(
                            level,
                            (value, mean, self.scale),
                            (groups, members.start as u32),
                            changes,
                        );
                        added.ok_or(Error::Misuse("the groups must rise within each value"))?;
                    }
                }
                let squares = changes.iter().map(|&change| moves.square(change));
                Ok(squares.map(|square| [square, square * square]).fold([0.0; 2], add))
            },
        )?;
        Ok(parts.into_iter().fold([0.0; 2], add))
    }
}
