//! The sums that give a term's variance if clicks fall where the models expect them.
//!
//! Let `q` be a row's share of the weight times its chance `p` of a click, and `f` its effect. The
//! sums are of `q`, of `q f`, and of `q (1 - p)` times 1, `f`, `f²` and one impression's share.

use fearless_simd::prelude::*;
use fearless_simd::{Level, dispatch, f64x4};

use super::clusters::{Floats, ROWS};
use super::values::Difference;
use crate::segments::add_to;

/// The rows in one vector. Six wider sums would not fit the registers of AVX2.
const QUAD: usize = 4;

/// The rows of a block, of both classes.
pub struct PooledRows<'a> {
    pub len: usize,
    pub labels: &'a Floats,
    /// Of the slice's weight. They are 0 in the padding.
    pub shares: &'a Floats,
    /// One over each row's impressions, if the rows have counts.
    pub fractions: Option<&'a Floats>,
}

/// Where a term's two sides expect the clicks. A row's chance is the mean of theirs.
#[derive(Clone, Copy)]
pub struct Chances<'a> {
    pub sides: [&'a Floats; 2],
    /// A difference of log losses instead takes the chance at which the two losses break even,
    /// which is its null hypothesis. The mean would let a model that predicts far too many clicks
    /// inflate its own variance.
    pub losses: Option<Difference<'a>>,
}

impl PooledRows<'_> {
    /// Adds to the six `sums`.
    pub fn add_null_sums(
        &self,
        level: Level,
        chances: Chances,
        effects: Option<Difference>,
        sums: &mut [f64],
    ) {
        // Each arm is compiled without the work that it does not need.
        let totals = dispatch!(level, simd => match (chances.losses, effects) {
            (Some(losses), Some(effects)) => {
                self.sums(simd, chances.sides, Some(losses), Some(effects))
            }
            (None, Some(effects)) => self.sums(simd, chances.sides, None, Some(effects)),
            (_, None) => self.sums(simd, chances.sides, None, None),
        });
        add_to(sums, &totals);
    }

    #[inline(always)]
    fn sums<S: Simd>(
        &self,
        simd: S,
        [first, second]: [&Floats; 2],
        losses: Option<Difference>,
        effects: Option<Difference>,
    ) -> [f64; 6] {
        let Self { len, labels, shares, fractions } = *self;
        let mut sums = [f64x4::splat(simd, 0.0); 6];
        for at in 0..len.div_ceil(QUAD).min(ROWS / QUAD) {
            let (first, second, share) =
                (quad(simd, first, at), quad(simd, second, at), quad(simd, shares, at));
            let effect = match effects {
                Some([plus, minus]) => quad(simd, plus, at) - quad(simd, minus, at),
                None => f64x4::splat(simd, 0.0),
            };
            let chance = match losses {
                Some([plus, minus]) => {
                    let loss = quad(simd, plus, at) - quad(simd, minus, at);
                    let even = (quad(simd, labels, at) * effect - loss) / effect;
                    // Equal predictions give NaN, and near ones give rounding noise.
                    let (low, high) = (first.min(second), first.max(second));
                    even.simd_gt(low).select(even, low).min(high)
                }
                None => (first + second) * 0.5,
            };
            let expected = share * chance;
            let spread = expected * (1.0 - chance);
            sums[0] += expected;
            sums[2] += spread;
            sums[5] += match fractions {
                Some(fractions) => spread * share * quad(simd, fractions, at),
                None => spread * share,
            };
            if effects.is_some() {
                sums[1] = expected.mul_add(effect, sums[1]);
                sums[3] += spread * effect;
                sums[4] = (spread * effect).mul_add(effect, sums[4]);
            }
        }
        let mut totals = [0.0; 6];
        for (total, sum) in totals.iter_mut().zip(sums) {
            *total = sum.reduce_sum();
        }
        totals
    }
}

#[inline(always)]
fn quad<S: Simd>(simd: S, column: &Floats, index: usize) -> f64x4<S> {
    f64x4::load_array_ref(simd, &column.as_chunks().0[index])
}
