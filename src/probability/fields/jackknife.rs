//! The second pass: how leaving out each cluster would move the mean square.

use std::hint::select_unpredictable;

use fearless_simd::dispatch;

use super::{BLOCK, FieldRows, FieldSums};
use crate::buffer::collect;
use crate::error::Result;
use crate::ranking::add;
use crate::rows::sum;
use crate::segments::add_to;
use crate::workers::Workers;

/// With a smaller share of its squared predicted clicks in pairs, a value has only one cluster.
const LEAST_PAIRS: f64 = 1e-9;

/// One value, in the form that makes leaving out a cell cheap. It is one vector to read.
#[derive(Clone, Copy, Default)]
#[repr(C, align(32))]
pub struct FieldValue {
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
    pub fn whole(&self, mean: f64) -> [f64; 2] {
        self.part(self.predicted, self.pairs, self.square, mean)
    }

    /// That part without one cell.
    #[inline(always)]
    pub fn without(&self, [residual, predicted]: [f64; 2], mean: f64) -> [f64; 2] {
        let weight = self.predicted - predicted;
        let pairs = self.pairs - 2.0 * predicted * weight;
        let products = self.square * self.pairs - 2.0 * residual * (self.residual - residual);
        self.part(weight, pairs, products / pairs, mean)
    }
}

#[inline(always)]
pub fn difference(after: [f64; 2], before: [f64; 2]) -> [f64; 2] {
    [after[0] - before[0], after[1] - before[1]]
}

/// All the values, and their total weight in the mean square.
pub struct Moves {
    pub values: Vec<FieldValue>,
    total: f64,
}

impl Moves {
    pub fn new(sums: &[FieldSums], mean: f64) -> Result<Self> {
        let values = collect(sums.iter().map(FieldValue::new))?;
        let total = values.iter().map(|value| value.whole(mean)[0]).sum();
        Ok(Self { values, total })
    }

    /// The square of how far leaving out a cluster moves the mean square, given how that changes
    /// the weight and the sum.
    #[inline(always)]
    pub fn square(&self, [weight, sum]: [f64; 2]) -> f64 {
        // What is left without a cluster that is nearly everything is only rounding.
        let left = self.total + weight;
        (sum / select_unpredictable(left > LEAST_PAIRS * self.total, left, f64::NAN)).powi(2)
    }
}

impl FieldRows<'_> {
    /// The sums of the squares and the fourth powers of how leaving out an impression moves the
    /// `mean`.
    pub fn jackknife(&self, workers: &Workers, sums: &[FieldSums], mean: f64) -> Result<[f64; 2]> {
        let moves = Moves::new(sums, mean)?;
        let parts = self.map(workers, |reader, task| {
            let (level, mut powers) = (reader.level, [0.0; 2]);
            let (mut values, mut squares, mut fourths) =
                ([FieldValue::default(); BLOCK], [0.0; BLOCK], [0.0; BLOCK]);
            self.for_each_block(reader, task, |len, block| {
                dispatch!(level, _ => {
                    // Apart from the arithmetic, so that many reads are under way at once.
                    for (value, &code) in values.iter_mut().zip(&block.codes[..len]) {
                        *value = *moves.values.get(code as usize)?;
                    }
                    for (row, value) in values.iter().enumerate() {
                        let ([_, click, predicted], share) = (block.row(row), block.shares[row]);
                        let without =
                            value.without([(click - predicted) * share, predicted * share], mean);
                        let square = moves.square(difference(without, value.whole(mean)));
                        squares[row] = square * block.counts[row];
                        fourths[row] = squares[row] * square;
                    }
                    add_to(&mut powers, &[sum(&squares[..len]), sum(&fourths[..len])]);
                    Some(())
                })
            })?;
            Ok(powers)
        })?;
        Ok(parts.into_iter().fold([0.0; 2], add))
    }
}
