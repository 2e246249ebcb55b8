//! The first pass: the sums of each value.

use std::ops::Range;

use bytemuck::Zeroable;
use fearless_simd::{SimdBase, dispatch, f64x4};

use super::{BLOCK, FieldRows, FieldSums};
use crate::buffer::{collect, zeroed};
use crate::error::Result;
use crate::rows::Reader;
use crate::segments::add_to;
use crate::workers::Workers;

/// Two counts below this are exact in one float.
const PACKED_ROWS: usize = 1 << 26;

/// Where each row is one impression, a value's sums fit one vector: its rows plus
/// [`PACKED_ROWS`] times its clicks, its predicted clicks, and the two sums of squares.
fn plain_sums(field: FieldRows, reader: &mut Reader, task: Range<usize>) -> Result<Vec<FieldSums>> {
    let (mut sums, level) = (zeroed::<PlainSums>(field.values)?, reader.level);
    let mut parts = [PlainSums::zeroed(); BLOCK];
    field.for_each_block(reader, task, |len, block| {
        dispatch!(level, simd => {
            for (row, PlainSums(part)) in parts.iter_mut().enumerate() {
                let (click, p) =
                    (f64::from(i32::from(block.clicks[row])), block.probabilities[row]);
                *part = [1.0 + click * PACKED_ROWS as f64, p, (click - p) * (click - p), p * p];
            }
            for (&code, PlainSums(part)) in block.codes[..len].iter().zip(&parts) {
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

fn weighted_sums(
    field: FieldRows,
    reader: &mut Reader,
    task: Range<usize>,
) -> Result<Vec<FieldSums>> {
    let (mut sums, level) = (zeroed::<FieldSums>(field.values)?, reader.level);
    let mut parts = [[0.0; 6]; BLOCK];
    field.for_each_block(reader, task, |len, block| {
        dispatch!(level, _ => {
            for (row, part) in parts.iter_mut().enumerate() {
                let ([weight, click, predicted], share) = (block.row(row), block.shares[row]);
                let variance = predicted * (weight - predicted) * share;
                let [residuals, squares] =
                    [click - predicted, predicted].map(|sum| sum * sum * share);
                *part = [weight, click, predicted, variance, residuals, squares];
            }
            for (&code, part) in block.codes[..len].iter().zip(&parts) {
                add_to(sums.get_mut(code as usize)?, part);
            }
            Some(())
        })
    })?;
    Ok(sums)
}

impl FieldRows<'_> {
    /// The [`FieldSums`] of each value.
    pub fn sums(&self, workers: &Workers) -> Result<Vec<f64>> {
        let is_plain = self.rows.weights.is_none() && self.counts.is_none();
        let parts =
            self.map(workers, |reader, task| match is_plain && task.len() < PACKED_ROWS {
                true => plain_sums(*self, reader, task),
                false => weighted_sums(*self, reader, task),
            })?;
        let mut totals = zeroed(6 * self.values)?;
        parts.iter().for_each(|part| add_to(&mut totals, part.as_flattened()));
        Ok(totals)
    }
}
