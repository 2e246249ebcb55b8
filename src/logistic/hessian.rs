//! The dense part of the Hessian.

use fearless_simd::{f64x4, prelude::*};

use super::column_block::{ColumnBlock, QUADS, total};
use super::design::{COLUMN_GROUP, Design, DesignBlock};
use crate::buffer::zeroed;
use crate::error::Result;

/// The Hessian of the dense columns, the first `head` values, and one indicator for all the other
/// codes of each field.
///
/// A pair of columns is summed on one side of the diagonal only, whichever is nearer to hand, and
/// [`finish`](Self::finish) adds the two sides.
#[derive(Clone, Copy)]
pub struct HeadHessian {
    width: usize,
    head: usize,
    fields: usize,
}

impl HeadHessian {
    pub fn new(design: &Design, head: usize) -> Self {
        Self { width: design.dense_width(), head, fields: design.fields() }
    }

    fn side(&self) -> usize {
        self.width + self.head + self.fields
    }

    pub fn entries(&self) -> usize {
        self.side().pow(2)
    }

    pub fn work_per_row(&self) -> usize {
        // Products of numbers are vectorised, and cost a fraction of a scattered addition.
        self.width.pow(2) / 8 + self.fields * (self.width + self.fields / 2)
    }

    /// Uses up the block, because it scales the tile in place.
    #[inline(always)]
    pub fn add<S: Simd>(
        &self,
        simd: S,
        block: DesignBlock,
        curvatures: &ColumnBlock,
        matrix: &mut [f64],
    ) {
        self.add_values(&block, curvatures, matrix);
        let mut roots = *curvatures;
        for root in roots.iter_mut() {
            *root = root.sqrt();
        }
        for column_block in &mut block.tile[..block.width] {
            column_block.scale(&roots[..]);
        }
        self.add_numbers(simd, block.tile, matrix);
    }

    /// Each value against the dense columns, and against the values of the fields before its own.
    #[inline(always)]
    fn add_values(&self, block: &DesignBlock, curvatures: &ColumnBlock, matrix: &mut [f64]) {
        let side = self.side();
        let (mut positions, mut weighted) = (Vec::new(), Vec::new());
        for (row, codes) in block.codes() {
            let curvature = curvatures[row];
            weighted.clear();
            weighted.extend(
                block.tile[..self.width].iter().map(|column_block| curvature * column_block[row]),
            );
            positions.clear();
            positions.extend(codes.iter().enumerate().map(|(field, &code)| {
                let code = code as usize;
                self.width + if code < self.head { code } else { self.head + field }
            }));
            for (field, &position) in positions.iter().enumerate() {
                let sums = &mut matrix[position * side..][..side];
                for (sum, amount) in sums.iter_mut().zip(&weighted) {
                    *sum += amount;
                }
                for &other in &positions[..field] {
                    sums[other] += curvature;
                }
            }
        }
    }

    /// The lower triangle of the tile's Gram matrix.
    #[inline(always)]
    fn add_numbers<S: Simd>(&self, simd: S, tile: &[ColumnBlock], matrix: &mut [f64]) {
        let (side, groups) = (self.side(), tile.as_chunks().0);
        for (down, left) in groups.iter().enumerate() {
            for (across, right) in groups[..=down].iter().enumerate() {
                let products = products(simd, left, right);
                for (row, products) in (down * COLUMN_GROUP..self.width).zip(products) {
                    for (column, product) in (across * COLUMN_GROUP..row + 1).zip(products) {
                        matrix[row * side + column] += product;
                    }
                }
            }
        }
    }

    /// The side of the symmetric matrix, and its entries.
    pub fn finish(&self, sums: &[f64]) -> Result<(usize, Vec<f64>)> {
        let side = self.side();
        let mut matrix = zeroed(self.entries())?;
        for (row, entries) in matrix.chunks_exact_mut(side).enumerate() {
            for (column, entry) in entries.iter_mut().enumerate() {
                *entry = sums[row * side + column] + sums[column * side + row];
            }
            // An indicator times itself is the indicator times the column of ones.
            entries[row] = sums[row * side + if row < self.width { row } else { 0 }];
        }
        Ok((side, matrix))
    }
}

/// Three columns by three: nine sums and their operands just fill sixteen vector registers.
#[inline(always)]
fn products<S: Simd>(
    simd: S,
    left: &[ColumnBlock; COLUMN_GROUP],
    right: &[ColumnBlock; COLUMN_GROUP],
) -> [[f64; COLUMN_GROUP]; COLUMN_GROUP] {
    let mut sums = [[f64x4::splat(simd, 0.0); COLUMN_GROUP]; COLUMN_GROUP];
    for at in 0..QUADS {
        for (sums, left) in sums.iter_mut().zip(left) {
            for (sum, right) in sums.iter_mut().zip(right) {
                *sum += left.quad(simd, at) * right.quad(simd, at);
            }
        }
    }
    let mut totals = [[0.0; COLUMN_GROUP]; COLUMN_GROUP];
    for (out, &sums) in totals.as_flattened_mut().iter_mut().zip(sums.as_flattened()) {
        *out = total(sums);
    }
    totals
}
