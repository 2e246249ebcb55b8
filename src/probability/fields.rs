//! Calibration across the values of a field, from pairs of different clusters within each value.

use std::hint::select_unpredictable;
use std::ops::Range;

use bytemuck::Zeroable;
use fearless_simd::{Simd, SimdBase, dispatch, f64x2, f64x4};

use super::read_probabilities;
use crate::buffer::{collect, prefetch, zeroed};
use crate::cells::{Cell, claim, grow, whole_groups};
use crate::column::Column;
use crate::error::{Error, Result};
use crate::rows::{CHUNK, Domain, Reader, Rows, sum};
use crate::segments::add_to;
use crate::workers::{Workers, ranges};

/// For each value: its weight, clicks, predicted clicks and their variance, and then the sums over
/// its cells of the squared residual and of the squared predicted clicks.
pub type FieldSums = [f64; 6];

/// Each task has its own table of the values, which this many rows a value pay for.
const ROWS_PER_VALUE: usize = 64;
/// With a smaller share of its squared predicted clicks in pairs, a value has only one cluster.
const LEAST_PAIRS: f64 = 1e-9;
/// Rows in a block: few enough for all its columns to stay in the first-level cache, and no power
/// of two, which would put a row of each in one cache set.
const BLOCK: usize = 264;
/// Two counts below this are exact in one float.
const PACKED_ROWS: usize = 1 << 26;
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
            dispatch!(level, _ => {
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
    prefetch(codes.as_ptr().wrapping_add(2 * BLOCK), BLOCK);
}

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
                let (click, p) = (f64::from(i32::from(block.clicks[row])), block.probabilities[row]);
                *part = [1.0 + click * PACKED_ROWS as f64, p, (click - p) * (click - p), p * p];
            }
            for (&code, PlainSums(part)) in block.codes[..rows.len()].iter().zip(&parts) {
                let PlainSums(sum) = sums.get_mut(code as usize)?;
                (f64x4::load_array_ref(simd, sum) + f64x4::load_array_ref(simd, part)).store_slice(sum);
            }
            Some(())
        })
    })?;
    collect(sums.iter().map(|&PlainSums([packed, predicted, residuals, squares])| {
        let [rows, clicks] = [packed as usize % PACKED_ROWS, packed as usize / PACKED_ROWS];
        let [a, b, c] = [rows as f64, clicks as f64, predicted].map(|sum| sum * field.scale);
        let [d, e, f] =
            [predicted - squares, residuals, squares].map(|sum| sum * field.scale.powi(2));
        [a, b, c, d, e, f]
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

/// One value, in the form that makes leaving out a cell cheap. It is one vector to read.
#[derive(Clone, Copy, Default)]
#[repr(C, align(32))]
struct FieldValue {
    residual: f64,
    predicted: f64,
    /// The sum over pairs of different cells of the products of their predicted clicks.
    pairs: f64,
    /// That of their residuals, over `pairs`.
    square: f64,
}

impl FieldValue {
    fn new(&[_, clicks, predicted, _, residual_squares, squares]: &FieldSums) -> Self {
        let (residual, pairs) = (clicks - predicted, predicted * predicted - squares);
        let square = (residual * residual - residual_squares) / pairs;
        Self { residual, predicted, pairs, square }
    }

    /// Its weight in the mean square, and that times its distance from the `mean`, if it has pairs.
    #[inline(always)]
    fn part(&self, weight: f64, pairs: f64, square: f64, mean: f64) -> [f64; 2] {
        let has_pairs = pairs > LEAST_PAIRS * self.predicted * self.predicted;
        let kept = |part: f64| f64::from_bits(select_unpredictable(has_pairs, part.to_bits(), 0));
        [kept(weight), kept(weight * (square - mean))]
    }

    #[inline(always)]
    fn whole(&self, mean: f64) -> [f64; 2] {
        self.part(self.predicted, self.pairs, self.square, mean)
    }

    /// How leaving out a cell changes that part.
    #[inline(always)]
    fn change(&self, [residual, predicted]: [f64; 2], mean: f64) -> [f64; 2] {
        let weight = self.predicted - predicted;
        let pairs = self.pairs - 2.0 * predicted * weight;
        let products = self.square * self.pairs - 2.0 * residual * (self.residual - residual);
        let (left, whole) = (self.part(weight, pairs, products / pairs, mean), self.whole(mean));
        [left[0] - whole[0], left[1] - whole[1]]
    }
}

/// For each cluster of a block: how leaving it out changes the weight and the sum, and how many
/// like it its row holds.
struct Changes {
    weights: [f64; BLOCK],
    sums: [f64; BLOCK],
    repeats: [f64; BLOCK],
    /// Each row's.
    values: [FieldValue; BLOCK],
}

impl Changes {
    /// Where each impression is a cluster. No row depends on another, so this is vectorised.
    #[inline(always)]
    fn of_rows(
        &mut self,
        block: &Decoded,
        len: usize,
        values: &[FieldValue],
        mean: f64,
    ) -> Option<()> {
        // Apart from the arithmetic, so that many reads are under way at once.
        for (out, &code) in self.values.iter_mut().zip(&block.codes[..len]) {
            *out = *values.get(code as usize)?;
        }
        for row in 0..BLOCK {
            let ([_, click, predicted], share) = (block.row(row), block.shares[row]);
            let cell = [(click - predicted) * share, predicted * share];
            [self.weights[row], self.sums[row]] = self.values[row].change(cell, mean);
            self.repeats[row] = block.counts[row];
        }
        Some(())
    }

    /// The sums of the squares and the fourth powers of the first `count` clusters' moves.
    #[inline(always)]
    fn powers(&mut self, count: usize, total: f64) -> [f64; 2] {
        let count = count.min(BLOCK);
        for at in 0..count {
            let square = (self.sums[at] / (total + self.weights[at])).powi(2);
            self.sums[at] = square * self.repeats[at];
            self.weights[at] = self.sums[at] * square;
        }
        [sum(&self.sums[..count]), sum(&self.weights[..count])]
    }
}

/// The sums of the squares and the fourth powers of how leaving out a cluster moves the `mean`.
pub fn field_jackknife(
    workers: &Workers,
    field: FieldRows,
    sums: &[FieldSums],
    mean: f64,
) -> Result<[f64; 2]> {
    let values = collect(sums.iter().map(FieldValue::new))?;
    let total: f64 = values.iter().map(|value| value.whole(mean)[0]).sum();
    let parts = field.map(workers, |reader, task| {
        let mut cells = zeroed::<Cell<4>>(field.groups.map_or(0, |_| field.values))?;
        let (mut powers, mut so_far) = ([0.0; 2], Cell::<2>::default());
        let [weights, sums, repeats] = [[1.0; BLOCK]; 3];
        let (mut changes, level) = (
            Changes { weights, sums, repeats, values: [FieldValue::default(); BLOCK] },
            reader.level,
        );
        field.for_each_block(reader, task, |rows, block| {
            let mut count = 0;
            if let Some(groups) = field.groups {
                for (row, at) in (0..BLOCK).zip(rows) {
                    let (code, [_, click, predicted]) = (block.codes[row] as usize, block.row(row));
                    let (value, cell) = (values.get(code)?, cells.get_mut(code)?);
                    let (before, earlier) =
                        (claim(cell, groups[at]), claim(&mut so_far, groups[at]));
                    let sums = [before[0] + (click - predicted), before[1] + predicted];
                    let moved = value.change(sums, mean);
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
