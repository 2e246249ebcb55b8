//! The second pass: how leaving out each cluster would move the mean square.

use std::hint::select_unpredictable;

use fearless_simd::dispatch;

use super::{BLOCK, Decoded, FieldRows, FieldSums};
use crate::buffer::{collect, zeroed};
use crate::cells::{Cell, claim};
use crate::error::Result;
use crate::rows::sum;
use crate::segments::add_to;
use crate::workers::Workers;

/// With a smaller share of its squared predicted clicks in pairs, a value has only one cluster.
const LEAST_PAIRS: f64 = 1e-9;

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
            // What is left without a cluster that is nearly everything is only rounding.
            let left = total + self.weights[at];
            let left = select_unpredictable(left > LEAST_PAIRS * total, left, f64::NAN);
            let square = (self.sums[at] / left).powi(2);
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
