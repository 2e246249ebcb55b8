//! The sums that give a term's variance if clicks fall where the models expect them.
//!
//! Let `q` be a row's share of the weight times its chance `p` of a click, and `f` its effect. The
//! sums are of `q`, of `q f`, and of `q (1 - p)` times 1, `f`, `f²` and one impression's share.

use fearless_simd::prelude::*;
use fearless_simd::{Level, dispatch, f64x8};

use super::clusters::{Floats, vectors};
use super::values::Difference;
use crate::segments::add_to;

/// The rows of a block, of both classes.
pub struct PooledRows<'a> {
    pub len: usize,
    pub labels: &'a Floats,
    pub shares: RowShares<'a>,
}

/// Each row's share of the slice's weight.
#[derive(Clone, Copy)]
pub enum RowShares<'a> {
    Even(f64),
    /// With one over each row's impressions.
    Given {
        shares: &'a Floats,
        fractions: &'a Floats,
    },
}

/// Where a term's two sides expect the clicks. A row's chance is the mean of theirs, which is 0
/// in the padding.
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
        let totals = match self.shares {
            RowShares::Even(share) => {
                let mut totals =
                    dispatch!(level, simd => self.by_kind(simd, None, chances, effects));
                totals[5] = totals[2] * share;
                totals.map(|total| total * share)
            }
            RowShares::Given { shares, fractions } => {
                dispatch!(level, simd => self.by_kind(simd, Some([shares, fractions]), chances, effects))
            }
        };
        add_to(sums, &totals);
    }

    #[inline(always)]
    fn by_kind<S: Simd>(
        &self,
        simd: S,
        given: Option<[&Floats; 2]>,
        Chances { sides, losses }: Chances,
        effects: Option<Difference>,
    ) -> [f64; 6] {
        match (losses, effects) {
            (Some(losses), Some(effects)) => {
                self.sums(simd, given, sides, Some(losses), Some(effects))
            }
            (None, Some(effects)) => self.sums(simd, given, sides, None, Some(effects)),
            (_, None) => self.sums(simd, given, sides, None, None),
        }
    }

    /// Without the `given` shares and fractions, each share is taken as 1, and the last sum is 0.
    #[inline(always)]
    fn sums<S: Simd>(
        &self,
        simd: S,
        given: Option<[&Floats; 2]>,
        [first, second]: [&Floats; 2],
        losses: Option<Difference>,
        effects: Option<Difference>,
    ) -> [f64; 6] {
        let Self { len, labels, .. } = *self;
        let mut sums = [f64x8::splat(simd, 0.0); 6];
        for at in vectors(len) {
            let (first, second) = (first.vector(simd, at), second.vector(simd, at));
            let effect = match effects {
                Some([plus, minus]) => plus.vector(simd, at) - minus.vector(simd, at),
                None => f64x8::splat(simd, 0.0),
            };
            let chance = match losses {
                Some([plus, minus]) => {
                    let loss = plus.vector(simd, at) - minus.vector(simd, at);
                    let even = (labels.vector(simd, at) * effect - loss) / effect;
                    // Equal predictions give NaN, and near ones give rounding noise.
                    let (low, high) = (first.min(second), first.max(second));
                    even.simd_gt(low).select(even, low).min(high)
                }
                None => (first + second) * 0.5,
            };
            let expected = match given {
                Some([shares, _]) => shares.vector(simd, at) * chance,
                None => chance,
            };
            let spread = expected * (1.0 - chance);
            sums[0] += expected;
            sums[2] += spread;
            if let Some([shares, fractions]) = given {
                sums[5] += spread * shares.vector(simd, at) * fractions.vector(simd, at);
            }
            if effects.is_some() {
                sums[1] = expected.mul_add(effect, sums[1]);
                sums[3] = spread.mul_add(effect, sums[3]);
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
