//! The influences of one class's rows in a block, and their sums over single impressions.
//!
//! The non-clicks stay where they are, and the clicks among them get a share of 0. The clicks are
//! gathered into short columns of their own. The same code then serves both classes.

use bytemuck::Zeroable;
use fearless_simd::f64x8;
use fearless_simd::prelude::*;

use super::clusters::{Floats, vectors};
use crate::probability::LANES;

/// The sums of one term over one class.
pub struct ClassSums {
    pub influences: f64,
    /// Over impressions: of the squared influences, and of each influence times its share.
    pub squares: f64,
    pub products: f64,
    /// Of the squared influences, each over the squared share of the divisor that it leaves.
    pub inflated_squares: f64,
}

#[derive(Zeroable)]
pub struct ClassRows {
    pub len: usize,
    /// Each row's share of the class, and then its influence on each term.
    pub columns: [Floats; LANES],
    /// One over each row's impressions, if the rows have counts.
    pub fractions: Floats,
    pub has_counts: bool,
    /// Whether the rows of the class may differ in their shares.
    pub is_weighted: bool,
}

impl ClassRows {
    /// Writes each row's influence on the term in this `lane`, and adds those up.
    ///
    /// The values are `plus - minus`. They are subtracted row by row, since var + var - 2 cov would
    /// lose every digit on close models. `leverage` is how much of the term's divisor the whole
    /// class is. It is given if each impression is a cluster.
    #[inline(always)]
    pub fn influences<S: Simd>(
        &mut self,
        simd: S,
        lane: usize,
        [plus, minus]: [&Floats; 2],
        centre: f64,
        leverage: Option<f64>,
    ) -> ClassSums {
        let (shares, terms) = self.columns.split_first_mut().expect("there are lanes");
        let (out, zero) = (&mut terms[lane - 1], f64x8::splat(simd, 0.0));
        let (mut sum, mut squares, mut products) = (zero, zero, zero);
        for at in vectors(self.len) {
            let share = shares.vector(simd, at);
            let influence = share * (plus.vector(simd, at) - minus.vector(simd, at) - centre);
            out.set_vector(at, influence);
            let of_impression = match self.has_counts {
                true => influence * self.fractions.vector(simd, at),
                false => influence,
            };
            sum += influence;
            squares = of_impression.mul_add(influence, squares);
            products = of_impression.mul_add(share, products);
        }
        let (sum, squares, products) =
            (sum.reduce_sum(), squares.reduce_sum(), products.reduce_sum());
        let inflated_squares = match leverage {
            None => 0.0,
            Some(leverage) if self.is_weighted => self.inflated_squares(simd, lane, leverage),
            Some(leverage) => squares / (1.0 - leverage * self.even_share()).powi(2),
        };
        ClassSums { influences: sum, squares, products, inflated_squares }
    }

    /// The share of every row of the class, where the rows have no weights.
    #[inline(always)]
    fn even_share(&self) -> f64 {
        self.columns[0][..self.len].iter().copied().find(|&share| share > 0.0).unwrap_or(0.0)
    }

    #[inline(always)]
    fn inflated_squares<S: Simd>(&self, simd: S, lane: usize, leverage: f64) -> f64 {
        let (one, mut sum) = (f64x8::splat(simd, 1.0), f64x8::splat(simd, 0.0));
        for at in vectors(self.len) {
            let fraction = if self.has_counts { self.fractions.vector(simd, at) } else { one };
            let left = 1.0 - self.columns[0].vector(simd, at) * fraction * leverage;
            let change = self.columns[lane].vector(simd, at) / left;
            sum = (change * fraction).mul_add(change, sum);
        }
        sum.reduce_sum()
    }
}
