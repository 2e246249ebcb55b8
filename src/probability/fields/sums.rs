//! The first pass: the sums of each value.

use std::ops::Range;

use bytemuck::Zeroable;
use fearless_simd::{Simd, SimdBase, dispatch, f64x2, f64x4};

use super::{BLOCK, Decoded, FieldRows, FieldSums};
use crate::buffer::{collect, zeroed};
use crate::cells::{Cell, grow};
use crate::error::Result;
use crate::rows::Reader;
use crate::segments::add_to;
use crate::workers::Workers;

/// Two counts below this are exact in one float.
const PACKED_ROWS: usize = 1 << 26;

/// Each row's part in its value's [`FieldSums`], in the shape of two vectors.
struct RowSums {
    firsts: [[f64; 4]; BLOCK],
    squares: [[f64; 2]; BLOCK],
}

impl RowSums {
    /// The squares are those of rows whose impressions are clusters.
    #[inline(always)]
    fn fill(&mut self, block: &Decoded) {
        for row in 0..BLOCK {
            let [weight, click, predicted] = block.row(row);
            let (residual, share) = (click - predicted, block.shares[row]);
            self.firsts[row] = [weight, click, predicted, predicted * (weight - predicted) * share];
            self.squares[row] = [residual * residual * share, predicted * predicted * share];
        }
    }

    #[inline(always)]
    fn add_to<S: Simd>(&self, simd: S, codes: &[u32], sums: &mut [FieldSums]) -> Option<()> {
        for ((&code, first), square) in codes.iter().zip(&self.firsts).zip(&self.squares) {
            let (firsts, squares) = sums.get_mut(code as usize)?.split_at_mut(4);
            (f64x4::from_slice(simd, firsts) + f64x4::load_array_ref(simd, first))
                .store_slice(firsts);
            (f64x2::from_slice(simd, squares) + f64x2::load_array_ref(simd, square))
                .store_slice(squares);
        }
        Some(())
    }
}

/// Where each row is one impression and one cluster, a value's sums fit one vector: its rows plus
/// [`PACKED_ROWS`] times its clicks, its predicted clicks, and the two sums of squares.
fn plain_sums(field: FieldRows, reader: &mut Reader, task: Range<usize>) -> Result<Vec<FieldSums>> {
    let (mut sums, level) = (zeroed::<PlainSums>(field.values)?, reader.level);
    let mut parts = [PlainSums::zeroed(); BLOCK];
    field.for_each_block(reader, task, |rows, block| {
        dispatch!(level, simd => {
            for (row, PlainSums(part)) in parts.iter_mut().enumerate() {
                let (click, p) =
                    (f64::from(i32::from(block.clicks[row])), block.probabilities[row]);
                *part = [1.0 + click * PACKED_ROWS as f64, p, (click - p) * (click - p), p * p];
            }
            for (&code, PlainSums(part)) in block.codes[..rows.len()].iter().zip(&parts) {
                let PlainSums(sum) = sums.get_mut(code as usize)?;
                (f64x4::load_array_ref(simd, sum) + f64x4::load_array_ref(simd, part))
                    .store_slice(sum);
            }
            Some(())
        })
    })?;
    collect(sums.iter().map(|&PlainSums([packed, predicted, residuals, squares])| {
        let [rows, clicks] = [packed as usize % PACKED_ROWS, packed as usize / PACKED_ROWS];
        let (scale, variance) = (field.scale, predicted - squares);
        let [rows, clicks, predicted] =
            [rows as f64, clicks as f64, predicted].map(|sum| sum * scale);
        let [variance, residuals, squares] =
            [variance, residuals, squares].map(|sum| sum * scale * scale);
        [rows, clicks, predicted, variance, residuals, squares]
    }))
}

#[derive(Clone, Copy, Zeroable)]
#[repr(C, align(32))]
struct PlainSums([f64; 4]);

pub fn field_sums(workers: &Workers, field: FieldRows) -> Result<Vec<f64>> {
    let is_plain = field.rows.weights.is_none() && field.counts.is_none() && field.groups.is_none();
    let parts = field.map(workers, |reader, task| {
        if is_plain && task.len() < PACKED_ROWS {
            return plain_sums(field, reader, task);
        }
        let (mut sums, level) = (zeroed::<FieldSums>(field.values)?, reader.level);
        let mut cells = zeroed::<Cell<2>>(field.groups.map_or(0, |_| field.values))?;
        let mut own = RowSums { firsts: [[0.0; 4]; BLOCK], squares: [[0.0; 2]; BLOCK] };
        field.for_each_block(reader, task, |rows, block| {
            dispatch!(level, _ => own.fill(block));
            for (row, &group) in
                (0..BLOCK).zip(field.groups.map_or(&[][..], |all| &all[rows.clone()]))
            {
                let [_, click, predicted] = block.row(row);
                let parts = [click - predicted, predicted];
                own.squares[row] = grow(cells.get_mut(block.codes[row] as usize)?, group, parts);
            }
            dispatch!(level, simd => own.add_to(simd, &block.codes[..rows.len()], &mut sums))
        })?;
        Ok(sums)
    })?;
    let mut totals = zeroed(6 * field.values)?;
    parts.iter().for_each(|part| add_to(&mut totals, part.as_flattened()));
    Ok(totals)
}
