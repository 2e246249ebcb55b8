//! One block of decoded predictions, and the sums over it.

use std::f64::consts::LN_2;
use std::ops::Range;

use fearless_simd::{Level, Simd, SimdBase, dispatch, f64x8};

use crate::elementary::{
    begin_ln, begin_ln_1p, exp_of_negative, finish_ln, sigmoids_from_odds, split_exponent,
};
use crate::rows::{Domain, Reader, sum};
use crate::workers::ranges;

/// A block of this many rows fits the first-level cache.
pub const ROWS: usize = 512;
pub const LANES: usize = 8;
/// This many probabilities of at least [`PRODUCT_FLOOR`] multiply without underflow.
const PRODUCT_DEPTH: usize = 16;
const PRODUCT_FLOOR: f64 = 1e-18;
/// A product loses about 2e-16 of loss a row, which is too much when the mean is below this.
const PRODUCT_MIN_LOSS: f64 = 5e-4;

/// How to read the scores, and how a row's loss is clipped.
#[derive(Clone, Copy)]
pub struct Loss {
    pub logits: bool,
    pub eps: f64,
}

/// What to prepare a block for, beyond its totals.
#[derive(Clone, Copy)]
pub struct Needs {
    /// A loss or an error.
    pub classes: bool,
    /// Of logits, a loss or their probabilities.
    pub odds: bool,
}

/// Columns are padded to whole vectors with rows that add nothing: weightless, certain non-clicks.
#[repr(C, align(64))]
pub struct ProbabilityBlock {
    /// 1 for a non-click and 0 for a click, so that its distance from `p` is the row's likelihood.
    negatives: [f64; ROWS],
    pub scores: [f64; ROWS],
    /// Ones, without weights.
    pub weights: [f64; ROWS],
    /// For logits, the odds of the less likely class.
    odds: [f64; ROWS],
    exponents: [f64; ROWS],
    pub spare: [f64; ROWS],
    pub clicks: [u8; ROWS],
    pub len: usize,
    level: Level,
    is_weighted: bool,
}

impl ProbabilityBlock {
    #[inline(always)]
    pub fn new(level: Level, is_weighted: bool) -> Self {
        let (zeros, weights) = ([0.0; ROWS], [1.0; ROWS]);
        Self {
            negatives: zeros,
            scores: zeros,
            weights,
            odds: zeros,
            exponents: zeros,
            spare: zeros,
            clicks: [0; ROWS],
            len: 0,
            level,
            is_weighted,
        }
    }

    pub fn read(&mut self, reader: &mut Reader, rows: Range<usize>, logits: bool, needs: Needs) {
        let (start, len) = (rows.start, rows.len());
        // The last block's padding may be rows of this one.
        let padding = self.len..self.padded();
        self.weights[padding].fill(1.0);
        self.len = len;
        reader.clicks(start, &mut self.clicks[..len]);
        reader.scores(start, Domain::of_predictions(logits), &mut self.scores[..len]);
        if self.is_weighted {
            reader.weights(start, &mut self.weights[..len]);
        }
        let padding = len..self.padded();
        if !padding.is_empty() {
            self.clicks[padding.clone()].fill(0);
            self.scores[padding.clone()].fill(if logits { f64::NEG_INFINITY } else { 0.0 });
            self.weights[padding].fill(0.0);
        }
        if logits && needs.odds {
            self.find_odds();
        }
        if needs.classes || self.is_weighted {
            let clicks = &self.clicks[..self.padded()];
            dispatch!(self.level, _ => for (negative, &click) in
                self.negatives.iter_mut().zip(clicks)
            {
                *negative = f64::from(1 - i32::from(click));
            });
        }
    }

    /// The first step for logits, which the loss and the probabilities share.
    fn find_odds(&mut self) {
        let len = self.padded();
        let rows = self.odds[..len].iter_mut().zip(&self.scores);
        dispatch!(self.level, simd => for (odds, logit) in rows {
            *odds = exp_of_negative(simd, -logit.abs());
        });
    }

    pub fn padded(&self) -> usize {
        self.len.next_multiple_of(LANES)
    }

    /// Vectors of `negatives`, `scores` and `weights`.
    #[inline(always)]
    fn vectors<S: Simd>(&self, simd: S, rows: Range<usize>) -> impl Iterator<Item = [f64x8<S>; 3]> {
        let [negatives, scores, weights] = [&self.negatives, &self.scores, &self.weights]
            .map(|column| column[rows.clone()].as_chunks::<LANES>().0);
        negatives.iter().zip(scores).zip(weights).map(
            #[inline(always)]
            move |((negatives, scores), weights)| {
                [
                    f64x8::load_array_ref(simd, negatives),
                    f64x8::load_array_ref(simd, scores),
                    f64x8::load_array_ref(simd, weights),
                ]
            },
        )
    }

    /// The clicks and the non-clicks.
    pub fn totals(&self) -> (f64, f64) {
        dispatch!(self.level, simd => if self.is_weighted {
            let [mut clicks, mut negatives] = [f64x8::splat(simd, 0.0); 2];
            for [negative, _, weight] in self.vectors(simd, 0..self.padded()) {
                clicks += weight - weight * negative;
                negatives += weight * negative;
            }
            (clicks.reduce_sum(), negatives.reduce_sum())
        } else {
            let clicks: u16 = self.clicks[..self.len].iter().map(|&click| u16::from(click)).sum();
            (f64::from(clicks), self.len as f64 - f64::from(clicks))
        })
    }

    /// The predicted clicks, from probabilities.
    pub fn predicted(&self) -> f64 {
        dispatch!(self.level, simd => {
            let mut predicted = f64x8::splat(simd, 0.0);
            for [_, p, weight] in self.vectors(simd, 0..self.padded()) {
                predicted += if self.is_weighted { weight * p } else { p };
            }
            predicted.reduce_sum()
        })
    }

    pub fn squared_error(&self) -> f64 {
        dispatch!(self.level, simd => {
            let mut error = f64x8::splat(simd, 0.0);
            for [negative, p, weight] in self.vectors(simd, 0..self.padded()) {
                let gap = negative - 1.0 + p;
                error += if self.is_weighted { weight * gap * gap } else { gap * gap };
            }
            error.reduce_sum()
        })
    }

    /// Turns logits into probabilities, and returns the squared error, whose digits that can lose.
    pub fn apply_sigmoid(&mut self) -> f64 {
        let len = self.padded();
        let outputs = self.scores[..len].iter_mut().zip(&mut self.spare);
        dispatch!(self.level, _ => {
            let inputs = self.odds.iter().zip(&self.negatives).zip(&self.weights);
            for ((score, error), ((&odds, &negative), &weight)) in outputs.zip(inputs) {
                let (p, missed) = sigmoids_from_odds(*score, odds);
                let gap = if negative == 0.0 { missed } else { p };
                (*score, *error) = (p, weight * gap * gap);
            }
        });
        sum(&self.spare[..len])
    }

    /// Writes each row's loss to `spare`.
    pub fn find_losses(&mut self, Loss { logits, eps }: Loss) {
        let len = self.padded();
        let (losses, exponents) = (&mut self.spare[..len], &mut self.exponents[..len]);
        let rows = self.negatives.iter().zip(&self.scores);
        if logits {
            dispatch!(self.level, simd => {
                for ((ratio, exponent), &odds) in
                    losses.iter_mut().zip(&mut *exponents).zip(&self.odds)
                {
                    (*ratio, *exponent) = begin_ln_1p(odds);
                }
                for ((loss, &exponent), (&negative, &logit)) in
                    losses.iter_mut().zip(&*exponents).zip(rows)
                {
                    let against = if negative == 0.0 { -logit } else { logit };
                    *loss = (if against > 0.0 { against } else { 0.0 })
                        + finish_ln(simd, (*loss, exponent));
                }
            });
        } else if eps >= f64::MIN_POSITIVE {
            dispatch!(self.level, simd => {
                let floor = eps;
                for ((ratio, exponent), (&negative, &p)) in
                    losses.iter_mut().zip(&mut *exponents).zip(rows)
                {
                    let signed = negative - p;
                    let likelihood = if signed.abs() > floor { signed.abs() } else { floor };
                    (*ratio, *exponent) = begin_ln(likelihood, negative - signed - p);
                }
                for (loss, &exponent) in losses.iter_mut().zip(&*exponents) {
                    *loss = 0.0 - finish_ln(simd, (*loss, exponent));
                }
            });
        } else {
            // Without a floor, a likelihood may be subnormal or 0.
            for (loss, (&negative, &p)) in losses.iter_mut().zip(rows) {
                *loss = (-if negative == 0.0 { p.ln() } else { (-p).ln_1p() }).min(-eps.ln());
            }
        }
    }

    /// Writes how much more each row's loss is for a click: minus its log odds, clipped likewise.
    pub fn find_loss_effects(&mut self, Loss { logits, eps }: Loss, out: &mut [f64]) {
        let len = self.padded();
        let (out, exponents) = (&mut out[..len], &mut self.exponents[..len]);
        dispatch!(self.level, simd => if logits {
            let limit = -eps.ln();
            for (out, &logit) in out.iter_mut().zip(&self.scores) {
                *out = -if logit.abs() < limit { logit } else { limit.copysign(logit) };
            }
        } else {
            let floor = eps;
            let clipped = |p: f64| if p > floor { p } else { floor };
            for ((ratio, exponent), &p) in out.iter_mut().zip(&mut *exponents).zip(&self.scores) {
                (*ratio, *exponent) = begin_ln(clipped(1.0 - p) / clipped(p), 0.0);
            }
            for (effect, &exponent) in out.iter_mut().zip(&*exponents) {
                *effect = finish_ln(simd, (*effect, exponent));
            }
        });
    }

    /// The unweighted loss from a single logarithm, if that is accurate enough.
    fn loss_from_product(&self, eps: f64) -> Option<f64> {
        let (mut products, mut exponents) = ([1.0; LANES], [0.0; LANES]);
        let stretches = ranges(0..self.padded(), LANES * PRODUCT_DEPTH);
        dispatch!(self.level, simd => for stretch in stretches {
            let mut product = f64x8::load_array(simd, products);
            for [negative, p, _] in self.vectors(simd, stretch) {
                product *= (negative - p).abs().max(eps);
            }
            for lane in 0..LANES {
                let (mantissa, exponent) = split_exponent(product[lane]);
                (products[lane], exponents[lane]) = (mantissa, exponents[lane] + exponent);
            }
        });
        let loss = -(products.iter().product::<f64>().ln() + sum(&exponents) * LN_2);
        (loss >= PRODUCT_MIN_LOSS * self.len as f64).then_some(loss)
    }

    pub fn loss(&mut self, loss: Loss) -> f64 {
        let can_multiply = !loss.logits && !self.is_weighted && loss.eps >= PRODUCT_FLOOR;
        if can_multiply && let Some(sum) = self.loss_from_product(loss.eps) {
            return sum;
        }
        self.find_losses(loss);
        let len = self.padded();
        dispatch!(self.level, _ => {
            for (loss, &weight) in self.spare[..len].iter_mut().zip(&self.weights) {
                // A row without weight is absent, even if its loss is infinite.
                *loss = if weight > 0.0 { weight * *loss } else { 0.0 };
            }
            sum(&self.spare[..len])
        })
    }
}
