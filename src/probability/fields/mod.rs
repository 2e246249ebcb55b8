//! Calibration across the values of a field, from pairs of different clusters within each value.
//!
//! A cell is one cluster's rows with one value.

mod groups;
mod jackknife;
mod sums;

use std::ops::Range;

pub use groups::GroupedField;

use super::read_probabilities;
use crate::column::Column;
use crate::error::{Error, Result};
use crate::rows::{CHUNK, Domain, Reader, Rows};
use crate::workers::{Workers, ranges};

/// For each value: its weight, clicks, predicted clicks and their variance, and then the sums over
/// its cells of the squared residual and of the squared predicted clicks.
pub type FieldSums = [f64; 6];

/// Each task has its own table of the values, which this many rows a value pay for.
const ROWS_PER_VALUE: usize = 64;
/// Rows in a block: few enough for all its columns to stay in the first-level cache, and no power
/// of two, which would put a row of each in one cache set.
const BLOCK: usize = 264;
const BAD_CODE: Error = Error::Misuse("a code is out of range");

/// Rows in any order, each with the code of its value. Each impression is a cluster.
#[derive(Clone, Copy)]
pub struct FieldRows<'a> {
    pub rows: Rows<'a>,
    pub logits: bool,
    pub counts: Option<Column<'a>>,
    pub codes: Column<'a>,
    pub values: usize,
    /// Multiplies each weight, so that no square overflows.
    pub scale: f64,
}

struct Decoded {
    weights: [f64; BLOCK],
    clicks: [u8; BLOCK],
    probabilities: [f64; BLOCK],
    counts: [f64; BLOCK],
    /// An impression's share of its row.
    shares: [f64; BLOCK],
    codes: [u32; BLOCK],
}

impl Decoded {
    /// A row's weight, clicks and predicted clicks. Past the last row, they mean nothing.
    #[inline(always)]
    fn row(&self, row: usize) -> [f64; 3] {
        let weight = self.weights[row];
        [weight, weight * f64::from(i32::from(self.clicks[row])), weight * self.probabilities[row]]
    }
}

impl FieldRows<'_> {
    /// Runs `work` on each task.
    fn map<R: Send>(
        &self,
        workers: &Workers,
        work: impl Fn(&mut Reader, Range<usize>) -> Result<R> + Sync,
    ) -> Result<Vec<R>> {
        let rows = self.rows.len();
        if self.counts.into_iter().chain([self.codes]).any(|column| column.len() != rows) {
            return Err(Error::Misuse("the columns differ in length"));
        }
        let tasks = ranges(0..rows, CHUNK.max(ROWS_PER_VALUE * self.values));
        Ok(self.rows.read(workers, Domain::of_predictions(self.logits), tasks, work)?.0)
    }

    fn for_each_block(
        &self,
        reader: &mut Reader,
        task: Range<usize>,
        mut visit: impl FnMut(usize, &Decoded) -> Option<()>,
    ) -> Result<()> {
        let [probabilities, counts, shares] = [[1.0; BLOCK]; 3];
        let (weights, clicks, codes) = ([self.scale; BLOCK], [0; BLOCK], [0; BLOCK]);
        let mut block = Decoded { weights, clicks, probabilities, counts, shares, codes };
        for rows in ranges(task, BLOCK) {
            let (start, len, level, scale) = (rows.start, rows.len(), reader.level, self.scale);
            reader.clicks(start, &mut block.clicks[..len]);
            read_probabilities(reader, start, self.logits, &mut block.probabilities[..len]);
            if self.rows.weights.is_some() {
                reader.weights(start, &mut block.weights[..len]);
                block.weights.iter_mut().for_each(|weight| *weight *= scale);
            }
            if let Some(counts) = self.counts {
                counts.read_floats(level, start, &mut block.counts[..len]);
                block.shares = block.counts.map(f64::recip);
            }
            self.codes.read_codes(level, start, &mut block.codes[..len]);
            visit(len, &block).ok_or(BAD_CODE)?;
        }
        Ok(())
    }
}
