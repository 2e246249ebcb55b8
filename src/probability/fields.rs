//! Calibration across the values of a field, from pairs of different clusters within each value.

use std::hint::select_unpredictable;
use std::ops::Range;

use fearless_simd::dispatch;

use super::read_probabilities;
use crate::buffer::{collect, zeroed};
use crate::cells::{Cell, claim, grow, whole_groups};
use crate::column::Column;
use crate::error::{Error, Result};
use crate::rows::{BLOCK, CHUNK, Domain, Reader, Rows};
use crate::segments::add_to;
use crate::workers::{Workers, ranges};

/// For each value: its weight, clicks, predicted clicks and their variance, and then the sums over
/// its cells of the squared residual and of the squared predicted clicks.
pub type FieldSums = [f64; 6];

/// Each task has its own table of the values, which this many rows a value pay for.
const ROWS_PER_VALUE: usize = 32;
/// With a smaller share of its squared predicted clicks in pairs, a value has only one cluster.
const LEAST_PAIRS: f64 = 1e-9;
const LANES: usize = 8;
const BAD_CODE: Error = Error::Misuse("a code is out of range");

#[derive(Clone, Copy)]
pub struct FieldRows<'a> {
    pub rows: Rows<'a>,
    pub logits: bool,
    pub counts: Option<Column<'a>>,
    /// They rise. Without them, each impression is a cluster.
    pub groups: Option<&'a [u32]>,
    pub codes: Column<'a>,
    pub values: usize,
    /// Multiplies each weight, so that no square overflows.
    pub scale: f64,
}

struct Decoded {
    weights: [f64; BLOCK],
    clicks: [f64; BLOCK],
    predicted: [f64; BLOCK],
    /// An impression's share of its row.
    shares: [f64; BLOCK],
    codes: [u32; BLOCK],
}

impl FieldRows<'_> {
    /// Runs `work` on tasks of whole clusters.
    fn map<R: Send>(
        &self,
        workers: &Workers,
        work: impl Fn(&mut Reader, Range<usize>) -> Result<R> + Sync,
    ) -> Result<Vec<R>> {
        let rows = self.rows.len();
        let lengths =
            [Some(self.codes.len()), self.counts.map(Column::len), self.groups.map(<[_]>::len)];
        if lengths.into_iter().flatten().any(|len| len != rows) {
            return Err(Error::Misuse("the columns differ in length"));
        }
        let tasks = whole_groups(rows, self.groups, CHUNK.max(ROWS_PER_VALUE * self.values));
        Ok(self.rows.read(workers, Domain::of_predictions(self.logits), tasks.into_iter(), work)?.0)
    }

    fn for_each_block(
        &self,
        reader: &mut Reader,
        task: Range<usize>,
        mut visit: impl FnMut(Range<usize>, &Decoded) -> Option<()>,
    ) -> Result<()> {
        let ([weights, clicks, predicted], mut flags) = ([[0.0; BLOCK]; 3], [0; BLOCK]);
        let mut block =
            Decoded { weights, clicks, predicted, shares: [1.0; BLOCK], codes: [0; BLOCK] };
        for rows in ranges(task, BLOCK) {
            let (start, len, level, scale) = (rows.start, rows.len(), reader.level, self.scale);
            reader.clicks(start, &mut flags[..len]);
            read_probabilities(reader, start, self.logits, &mut block.predicted[..len]);
            reader.weights(start, &mut block.weights[..len]);
            if let Some(counts) = self.counts {
                counts.read_floats(level, start, &mut block.shares[..len]);
                block.shares[..len].iter_mut().for_each(|share| *share = share.recip());
            }
            dispatch!(level, _ => {
                for (row, &flag) in flags[..len].iter().enumerate() {
                    block.weights[row] *= scale;
                    block.clicks[row] = block.weights[row] * f64::from(flag);
                }
                match self.codes.slice(rows.clone()) {
                    Column::U8(codes) => widen(codes, &mut block.codes),
                    Column::U16(codes) => widen(codes, &mut block.codes),
                    Column::U32(codes) => widen(codes, &mut block.codes),
                    _ => block.codes.fill(u32::MAX),
                }
            });
            visit(rows, &block).ok_or(BAD_CODE)?;
        }
        Ok(())
    }
}

#[inline(always)]
fn widen<T: Copy + Into<u32>>(codes: &[T], out: &mut [u32]) {
    out.iter_mut().zip(codes).for_each(|(out, &code)| *out = code.into());
}

pub fn field_sums(workers: &Workers, field: FieldRows) -> Result<Vec<f64>> {
    let parts = field.map(workers, |reader, task| {
        let mut sums = zeroed::<FieldSums>(field.values)?;
        let mut cells = zeroed::<Cell<2>>(field.groups.map_or(0, |_| field.values))?;
        field.for_each_block(reader, task, |rows, block| {
            let groups = field.groups.map(|groups| &groups[rows.clone()]);
            for row in 0..rows.len().min(BLOCK) {
                let (weight, p, code) =
                    (block.weights[row], block.predicted[row], block.codes[row] as usize);
                let (click, predicted, share) = (block.clicks[row], weight * p, block.shares[row]);
                let own = [click - predicted, predicted];
                let mut squares = own.map(|part| part * part * share);
                if let Some(groups) = groups {
                    squares = grow(cells.get_mut(code)?, groups[row], own);
                }
                let variance = predicted * (weight - predicted) * share;
                add_to(
                    sums.get_mut(code)?,
                    &[weight, click, predicted, variance, squares[0], squares[1]],
                );
            }
            Some(())
        })?;
        Ok(sums)
    })?;
    let mut totals = zeroed(6 * field.values)?;
    parts.iter().for_each(|part| add_to(&mut totals, part.as_flattened()));
    Ok(totals)
}

/// One value, in the form that makes leaving out a cell cheap.
#[derive(Clone, Copy)]
struct Value {
    residual: f64,
    predicted: f64,
    /// The sums over pairs of different cells, of the products of those two.
    residual_pairs: f64,
    predicted_pairs: f64,
}

impl Value {
    /// Without a cell: its weight in the mean square, and that times its distance from the `mean`.
    #[inline(always)]
    fn without(&self, [residual, predicted]: [f64; 2], mean: f64) -> [f64; 2] {
        let weight = self.predicted - predicted;
        let pairs = self.predicted_pairs - 2.0 * predicted * weight;
        let square = (self.residual_pairs - 2.0 * residual * (self.residual - residual)) / pairs;
        let has_pairs = pairs > LEAST_PAIRS * self.predicted * self.predicted;
        let kept = |part: f64| f64::from_bits(select_unpredictable(has_pairs, part.to_bits(), 0));
        [kept(weight), kept(weight * (square - mean))]
    }
}

/// For each cluster of a block: how leaving it out changes the weight and the sum, and the share
/// of its row that it is.
struct Changes {
    weights: [f64; BLOCK + LANES],
    sums: [f64; BLOCK + LANES],
    shares: [f64; BLOCK + LANES],
}

impl Changes {
    /// Where each impression is a cluster. No row depends on another, so this is vectorised.
    #[inline(always)]
    fn of_rows(
        &mut self,
        block: &Decoded,
        len: usize,
        values: &[(Value, [f64; 2])],
        mean: f64,
    ) -> Option<()> {
        let last = values.len().checked_sub(1)?;
        let len = len.min(BLOCK);
        for row in 0..len {
            let (value, whole) = values[last.min(block.codes[row] as usize)];
            let (predicted, share) = (block.weights[row] * block.predicted[row], block.shares[row]);
            let left =
                value.without([(block.clicks[row] - predicted) * share, predicted * share], mean);
            (self.weights[row], self.sums[row]) = (left[0] - whole[0], left[1] - whole[1]);
            self.shares[row] = share;
        }
        (block.codes[..len].iter().fold(0, |a, &b| b.max(a)) as usize <= last).then_some(())
    }

    /// The sums of the squares and the fourth powers of the first `count` clusters' moves.
    #[inline(always)]
    fn powers(&mut self, count: usize, total: f64) -> [f64; 2] {
        let count = count.min(BLOCK);
        for at in 0..count {
            let square = (self.sums[at] / (total + self.weights[at])).powi(2);
            self.sums[at] = square / self.shares[at];
            self.weights[at] = self.sums[at] * square;
        }
        [&self.sums[..count], &self.weights[..count]].map(|powers| {
            let ((chunks, rest), mut lanes) = (powers.as_chunks::<LANES>(), [0.0; LANES]);
            chunks.iter().for_each(|chunk| add_to(&mut lanes, chunk));
            lanes.iter().chain(rest).sum()
        })
    }
}

/// The sums of the squares and the fourth powers of how leaving out a cluster moves the `mean`.
pub fn field_jackknife(
    workers: &Workers,
    field: FieldRows,
    sums: &[FieldSums],
    mean: f64,
) -> Result<[f64; 2]> {
    let values = collect(sums.iter().map(|&[_, clicks, predicted, _, residuals, squares]| {
        let residual = clicks - predicted;
        let (residual_pairs, predicted_pairs) =
            (residual * residual - residuals, predicted * predicted - squares);
        let value = Value { residual, predicted, residual_pairs, predicted_pairs };
        (value, value.without([0.0; 2], mean))
    }))?;
    let total: f64 = values.iter().map(|(_, whole)| whole[0]).sum();
    let parts = field.map(workers, |reader, task| {
        let mut cells = zeroed::<Cell<4>>(field.groups.map_or(0, |_| field.values))?;
        let (mut powers, mut so_far) = ([0.0; 2], Cell::<2>::default());
        let [weights, sums, shares] = [[1.0; BLOCK + LANES]; 3];
        let (mut changes, level) = (Changes { weights, sums, shares }, reader.level);
        field.for_each_block(reader, task, |rows, block| {
            let mut count = 0;
            if let Some(groups) = field.groups {
                for (row, at) in (0..BLOCK).zip(rows) {
                    let (code, predicted) =
                        (block.codes[row] as usize, block.weights[row] * block.predicted[row]);
                    let ((value, whole), cell) = (values.get(code)?, cells.get_mut(code)?);
                    let (before, earlier) =
                        (claim(cell, groups[at]), claim(&mut so_far, groups[at]));
                    let sums = [before[0] + (block.clicks[row] - predicted), before[1] + predicted];
                    let left = value.without(sums, mean);
                    let moved = [left[0] - whole[0], left[1] - whole[1]];
                    cell.1 = [sums[0], sums[1], moved[0], moved[1]];
                    so_far.1 = [0, 1].map(|at| earlier[at] + (moved[at] - before[2 + at]));
                    [changes.weights[count], changes.sums[count]] = so_far.1;
                    count += usize::from(groups.get(at + 1) != Some(&groups[at]));
                }
            } else {
                count = rows.len();
                dispatch!(level, _ => changes.of_rows(block, count, &values, mean))?;
            }
            add_to(&mut powers, &dispatch!(level, _ => changes.powers(count, total)));
            Some(())
        })?;
        Ok(powers)
    })?;
    Ok(parts.into_iter().fold([0.0; 2], |a, b| [a[0] + b[0], a[1] + b[1]]))
}
