//! The design matrix, which is never built: a block of its rows at a time is unpacked into a tile.

use std::ops::Range;

use fearless_simd::{f64x4, prelude::*};

use super::column_block::{BLOCK, CHAINS, ColumnBlock, QUADS};
use crate::error::{Error, Result};

/// A tile is padded with zeros to a multiple of this many columns, for the Hessian's inner loop.
pub const COLUMN_GROUP: usize = 3;

/// The column of ones and the numeric columns of a block. A thread reuses it between blocks.
pub type Tile = Vec<ColumnBlock>;

#[derive(Clone, Copy)]
pub enum PanelValues<'a> {
    F32(&'a [f32]),
    F64(&'a [f64]),
}

/// Some numeric columns, stored row by row.
#[derive(Clone, Copy)]
pub struct Panel<'a> {
    pub values: PanelValues<'a>,
    pub width: usize,
}

/// Columns of ones, of `(x - centre) * scale` for each number, and an indicator for each value.
pub struct Design<'a> {
    rows: usize,
    panels: Vec<Panel<'a>>,
    centres: &'a [f64],
    scales: &'a [f64],
    /// Row by row, the value in each field. One without a coefficient adds nothing.
    codes: &'a [u32],
    fields: usize,
}

impl<'a> Design<'a> {
    pub fn new(
        rows: usize,
        panels: Vec<Panel<'a>>,
        centres: &'a [f64],
        scales: &'a [f64],
        codes: &'a [u32],
    ) -> Result<Self> {
        let fits = |panel: &Panel| match panel.values {
            PanelValues::F32(values) => values.len() == rows * panel.width,
            PanelValues::F64(values) => values.len() == rows * panel.width,
        };
        let numbers: usize = panels.iter().map(|panel| panel.width).sum();
        let fields = codes.len().checked_div(rows).unwrap_or(0);
        let is_whole = panels.iter().all(fits) && codes.len() == rows * fields;
        if !is_whole || centres.len() != numbers || scales.len() != numbers {
            return Err(Error::Misuse("the parts of the design differ in shape"));
        }
        Ok(Self { rows, panels, centres, scales, codes, fields })
    }

    pub fn rows(&self) -> usize {
        self.rows
    }

    pub fn fields(&self) -> usize {
        self.fields
    }

    /// How many coefficients come before those of the values.
    pub fn dense_width(&self) -> usize {
        1 + self.centres.len()
    }

    pub fn entries_per_row(&self) -> usize {
        self.dense_width() + self.fields
    }

    pub(super) fn value_count(&self, coefficients: &[f64]) -> Result<usize> {
        let values = coefficients.len().checked_sub(self.dense_width());
        values.ok_or(Error::Misuse("the design has more columns than there are coefficients"))
    }

    pub(super) fn check_rows<T>(&self, column: &[T]) -> Result<()> {
        let misuse = Error::Misuse("a column's length is not the design's");
        (column.len() == self.rows).then_some(()).ok_or(misuse)
    }

    /// Room for [`load`](Self::load). Its columns of padding start as zeros, and stay so.
    pub(super) fn columns<'b>(&self, tile: &'b mut Tile) -> Result<&'b mut [ColumnBlock]> {
        let columns = self.dense_width().next_multiple_of(COLUMN_GROUP);
        tile.try_reserve_exact(columns - tile.len())?;
        tile.resize(columns, ColumnBlock::ZEROS);
        Ok(tile)
    }

    /// Unpacks at most [`BLOCK`] rows. The tile is zero past the last of them.
    #[inline(always)]
    pub(super) fn load<'b, S: Simd>(
        &'b self,
        simd: S,
        rows: Range<usize>,
        tile: &'b mut [ColumnBlock],
    ) -> DesignBlock<'b> {
        if rows.len() < BLOCK {
            tile.fill(ColumnBlock::ZEROS);
        }
        tile[0][..rows.len()].fill(1.0);
        let mut first = 0;
        for panel in &self.panels {
            let cells = rows.start * panel.width..rows.end * panel.width;
            let columns = &mut tile[1 + first..][..panel.width];
            match panel.values {
                PanelValues::F32(values) => self.unpack(simd, &values[cells], first, columns),
                PanelValues::F64(values) => self.unpack(simd, &values[cells], first, columns),
            }
            first += panel.width;
        }
        let codes = &self.codes[rows.start * self.fields..rows.end * self.fields];
        DesignBlock { rows, tile, width: self.dense_width(), codes, fields: self.fields }
    }

    /// Turns rows of the numeric columns from `first` on into one column for each.
    #[inline(always)]
    fn unpack<S: Simd, T: Copy + Into<f64>>(
        &self,
        simd: S,
        cells: &[T],
        first: usize,
        columns: &mut [ColumnBlock],
    ) {
        let width = columns.len();
        let (centres, scales) = (&self.centres[first..][..width], &self.scales[first..][..width]);
        if let [column_block] = columns {
            for (out, &cell) in column_block.iter_mut().zip(cells) {
                *out = (cell.into() - centres[0]) * scales[0];
            }
            return;
        }
        // Four rows at a time, which reads memory in order and writes whole vectors.
        let mut quads = cells.chunks_exact(4 * width.max(1));
        for (at, quad) in (0..QUADS).zip(&mut quads) {
            let row = |row: usize| &quad[row * width..][..width];
            let (a, b, c, d) = (row(0), row(1), row(2), row(3));
            for column in 0..width {
                let cells =
                    [a[column].into(), b[column].into(), c[column].into(), d[column].into()];
                let scaled = (f64x4::load_array(simd, cells) - centres[column]) * scales[column];
                columns[column].set_quad(at, scaled);
            }
        }
        let row = cells.len() / width.max(1) / 4 * 4;
        for (at, &cell) in quads.remainder().iter().enumerate() {
            let column = at % width;
            columns[column][row + at / width] = (cell.into() - centres[column]) * scales[column];
        }
    }
}

/// Some consecutive rows of a [`Design`].
pub struct DesignBlock<'a> {
    rows: Range<usize>,
    pub tile: &'a mut [ColumnBlock],
    pub width: usize,
    codes: &'a [u32],
    fields: usize,
}

impl<'a> DesignBlock<'a> {
    /// One for each row, and zero past the last.
    #[inline(always)]
    pub fn ones(&self) -> &ColumnBlock {
        &self.tile[0]
    }

    /// This block's part of a column, and zero past it.
    #[inline(always)]
    pub fn part<T: Copy + Default>(&self, column: &[T]) -> [T; BLOCK] {
        let mut part = [T::default(); BLOCK];
        part[..self.rows.len()].copy_from_slice(&column[self.rows.clone()]);
        part
    }

    /// Each row's codes. A design without fields has none to visit.
    #[inline(always)]
    pub fn codes(&self) -> impl Iterator<Item = (usize, &'a [u32])> + use<'a> {
        (0..BLOCK).zip(self.codes.chunks_exact(self.fields.max(1)))
    }

    /// The block times a vector.
    #[inline(always)]
    pub fn margins<S: Simd>(&self, simd: S, coefficients: &[f64]) -> ColumnBlock {
        let (of_numbers, of_values) = coefficients.split_at(self.width);
        let mut margins = ColumnBlock::ZEROS;
        for (row, codes) in self.codes() {
            let effect = |code: u32| of_values.get(code as usize).copied().unwrap_or(0.0);
            // Two sums halve the chain of additions that waits on each cache miss.
            let (pairs, odd) = codes.as_chunks();
            let start = (odd.first().map_or(0.0, |&code| effect(code)), 0.0);
            let sums = pairs.iter().fold(start, |sums, &[left, right]| {
                (sums.0 + effect(left), sums.1 + effect(right))
            });
            margins[row] = sums.0 + sums.1;
        }
        for first in (0..QUADS).step_by(CHAINS) {
            let mut sums = [f64x4::splat(simd, 0.0); CHAINS];
            for (column_block, &coefficient) in self.tile.iter().zip(of_numbers) {
                for (at, sum) in (first..).zip(&mut sums) {
                    *sum += column_block.quad(simd, at) * coefficient;
                }
            }
            for (at, sum) in (first..).zip(sums) {
                margins.set_quad(at, margins.quad(simd, at) + sum);
            }
        }
        margins
    }

    /// Adds each dense column's product with `amounts` to its sum.
    #[inline(always)]
    pub fn add_to_numbers<S: Simd>(&self, simd: S, amounts: &ColumnBlock, sums: &mut [f64]) {
        for (sum, column_block) in sums.iter_mut().zip(self.tile.iter()) {
            *sum += column_block.dot(simd, amounts);
        }
    }

    /// Adds each row's amount to the sums of its values.
    #[inline(always)]
    pub fn add_to_values<T: Copy>(
        &self,
        sums: &mut [T],
        amount: impl Fn(usize) -> T,
        add: impl Fn(&mut T, T),
    ) {
        for (row, codes) in self.codes() {
            let amount = amount(row);
            for &code in codes {
                if let Some(sum) = sums.get_mut(code as usize) {
                    add(sum, amount);
                }
            }
        }
    }
}
