//! The design matrix, which is never built: a block of its rows at a time is unpacked into a tile.

use std::ops::Range;

use fearless_simd::{f64x4, prelude::*};

use crate::buffer::scratch;
use crate::error::{Error, Result};

/// Rows in a block: few enough that a tile of some tens of columns stays in the L1 cache.
pub const BLOCK: usize = 128;
/// A tile is padded with zeros to a multiple of this many columns, for the Hessian's inner loop.
pub const COLUMN_GROUP: usize = 3;

/// One number for each row of a block.
pub type Lane = [f64; BLOCK];
/// The column of ones and the numeric columns of a block. A thread reuses it between blocks.
pub type Tile = Vec<Lane>;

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
    pub(super) fn lanes<'b>(&self, tile: &'b mut Tile) -> Result<&'b mut [Lane]> {
        scratch(tile, self.dense_width().next_multiple_of(COLUMN_GROUP))
    }

    /// Unpacks at most [`BLOCK`] rows. The tile is zero past the last of them.
    #[inline(always)]
    pub(super) fn load<'b>(&'b self, rows: Range<usize>, tile: &'b mut [Lane]) -> Block<'b> {
        if rows.len() < BLOCK {
            tile.as_flattened_mut().fill(0.0);
        }
        tile[0][..rows.len()].fill(1.0);
        let mut first = 0;
        for panel in &self.panels {
            let cells = rows.start * panel.width..rows.end * panel.width;
            let lanes = &mut tile[1 + first..][..panel.width];
            match panel.values {
                PanelValues::F32(values) => self.unpack(&values[cells], first, lanes),
                PanelValues::F64(values) => self.unpack(&values[cells], first, lanes),
            }
            first += panel.width;
        }
        let codes = &self.codes[rows.start * self.fields..rows.end * self.fields];
        Block { rows, tile, width: self.dense_width(), codes, fields: self.fields }
    }

    /// Turns rows of the numeric columns from `first` on into one lane for each.
    #[inline(always)]
    fn unpack<T: Copy + Into<f64>>(&self, cells: &[T], first: usize, lanes: &mut [Lane]) {
        let (centres, scales) = (&self.centres[first..], &self.scales[first..]);
        let width = lanes.len();
        if let [lane] = lanes {
            for (out, &cell) in lane.iter_mut().zip(cells) {
                *out = (cell.into() - centres[0]) * scales[0];
            }
            return;
        }
        // Four rows at a time, which reads memory in order and writes whole vectors.
        let mut quads = cells.chunks_exact(4 * width.max(1));
        let mut row = 0;
        for quad in &mut quads {
            let rows: [&[T]; 4] = std::array::from_fn(|at| &quad[at * width..][..width]);
            for column in 0..width {
                let (centre, scale) = (centres[column], scales[column]);
                let scaled = rows.map(|row| (row[column].into() - centre) * scale);
                lanes[column][row..row + 4].copy_from_slice(&scaled);
            }
            row += 4;
        }
        for (at, &cell) in quads.remainder().iter().enumerate() {
            let column = at % width;
            lanes[column][row + at / width] = (cell.into() - centres[column]) * scales[column];
        }
    }
}

/// Some consecutive rows of a [`Design`].
pub struct Block<'a> {
    rows: Range<usize>,
    pub tile: &'a mut [Lane],
    pub width: usize,
    codes: &'a [u32],
    fields: usize,
}

impl<'a> Block<'a> {
    /// One for each row, and zero past the last.
    #[inline(always)]
    pub fn ones(&self) -> &Lane {
        &self.tile[0]
    }

    /// This block's part of a column, and zero past it.
    #[inline(always)]
    pub fn lane<T: Copy + Default>(&self, column: &[T]) -> [T; BLOCK] {
        let mut lane = [T::default(); BLOCK];
        lane[..self.rows.len()].copy_from_slice(&column[self.rows.clone()]);
        lane
    }

    /// Each row's codes. A design without fields has none to visit.
    #[inline(always)]
    pub fn codes(&self) -> impl Iterator<Item = (usize, &'a [u32])> + use<'a> {
        (0..BLOCK).zip(self.codes.chunks_exact(self.fields.max(1)))
    }

    /// The block times a vector.
    #[inline(always)]
    pub fn margins(&self, coefficients: &[f64]) -> Lane {
        let (of_numbers, of_values) = coefficients.split_at(self.width);
        let mut margins = [0.0; BLOCK];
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
        for (lane, coefficient) in self.tile.iter().zip(of_numbers) {
            for (margin, number) in margins.iter_mut().zip(lane) {
                *margin += coefficient * number;
            }
        }
        margins
    }

    /// Adds each dense column's product with `amounts` to its sum.
    #[inline(always)]
    pub fn add_to_numbers<S: Simd>(&self, simd: S, amounts: &Lane, sums: &mut [f64]) {
        for (sum, lane) in sums.iter_mut().zip(self.tile.iter()) {
            *sum += dot(simd, lane, amounts);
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

/// The vectors are four wide on every instruction set, so that all of them round alike.
#[inline(always)]
pub fn quad<S: Simd>(simd: S, lane: &Lane, at: usize) -> f64x4<S> {
    f64x4::from_slice(simd, &lane[4 * at..][..4])
}

#[inline(always)]
pub fn total<S: Simd>(sums: f64x4<S>) -> f64 {
    let [a, b, c, d] = sums.to_array();
    (a + c) + (b + d)
}

#[inline(always)]
pub fn dot<S: Simd>(simd: S, left: &Lane, right: &Lane) -> f64 {
    let mut sums = [f64x4::splat(simd, 0.0); 4];
    for at in 0..BLOCK / 16 {
        for (part, sum) in sums.iter_mut().enumerate() {
            *sum += quad(simd, left, 4 * at + part) * quad(simd, right, 4 * at + part);
        }
    }
    total((sums[0] + sums[1]) + (sums[2] + sums[3]))
}
