//! The values whose variance is wanted, and what a click on each row would do to them.

use fearless_simd::prelude::*;
use fearless_simd::{Level, dispatch, f64x8};

use super::{Divisor, Weighted};
use crate::column::Column;
use crate::probability::{Block, LANES, Loss, Needs, ROWS};
use crate::ranking::{ByClass, placement};
use crate::rows::Rows;
use crate::segments::{Segments, add_to};

/// One model's probabilities, or their log odds.
#[derive(Clone, Copy)]
pub struct Predictions<'a> {
    pub scores: Column<'a>,
    pub logits: bool,
    /// The clip of the log loss.
    pub eps: f64,
}

/// One model's value for each row, and its *effect*: how much more it would be for a click.
#[derive(Clone, Copy)]
pub enum Values<'a> {
    Given { values: &'a [f64], effects: Option<&'a [f64]> },
    Placements(&'a [u64]),
    LogLoss,
    SquaredError,
    Probability,
}

/// A metric of one model, or its difference from the base's.
pub struct Term<'a> {
    pub model: Values<'a>,
    pub base: Option<Values<'a>>,
    /// For each slice, what a non-click's value and a click's are measured from.
    pub centres: &'a [ByClass<f64>],
    pub divisor: Divisor,
}

impl Term<'_> {
    pub fn fits(
        &self,
        rows: usize,
        slices: Segments,
        predictions: [Option<Predictions>; 2],
    ) -> bool {
        let fits = |(values, predictions): (Option<Values>, Option<Predictions>)| match values {
            None => true,
            Some(Values::Given { values, effects }) => {
                values.len() == rows && effects.is_none_or(|effects| effects.len() == rows)
            }
            Some(Values::Placements(words)) => words.len() == rows,
            Some(_) => predictions.is_some(),
        };
        self.centres.len() == slices.count()
            && [Some(self.model), self.base].into_iter().zip(predictions).all(fits)
    }
}

/// What one model predicts for a block of rows.
struct Predicted {
    /// Its scores end up as probabilities.
    block: Block,
    is_known: bool,
    losses: [f64; ROWS],
    logits: [f64; ROWS],
}

/// One block's values, term by term.
pub struct Outcomes {
    level: Level,
    /// The model, and the base.
    predicted: [Predicted; 2],
    values: [f64; ROWS],
    effects: [f64; ROWS],
}

impl Outcomes {
    pub fn new(level: Level) -> Self {
        let zeros = [0.0; ROWS];
        let predicted = |_| Predicted {
            block: Block::new(level, false),
            is_known: false,
            losses: zeros,
            logits: zeros,
        };
        Self { level, predicted: std::array::from_fn(predicted), values: zeros, effects: zeros }
    }

    pub fn read(
        &mut self,
        rows: &Weighted,
        labels: Column,
        predictions: [Option<Predictions>; 2],
        terms: &[Term],
    ) {
        let has_losses = terms.iter().any(|term| matches!(term.model, Values::LogLoss));
        for (own, predictions) in self.predicted.iter_mut().zip(predictions) {
            let Some(Predictions { scores, logits, eps }) = predictions else { continue };
            let (block, len) = (&mut own.block, rows.padded());
            let mut reader = Rows { labels, scores, weights: None }.reader(self.level);
            let needs = Needs { classes: has_losses || logits, odds: true };
            block.read(&mut reader, rows.start..rows.start + rows.len, logits, needs);
            if has_losses {
                block.find_losses(Loss { logits, eps });
                own.losses[..len].copy_from_slice(&block.spare[..len]);
                block.find_logits(Loss { logits, eps });
                own.logits[..len].copy_from_slice(&block.spare[..len]);
            }
            if logits {
                block.apply_sigmoid();
            }
            own.is_known = true;
        }
    }

    /// Each row's influence on the term, in shares of its class. The floor's sums go to `floor`.
    pub fn influences(
        &mut self,
        rows: &Weighted,
        term: &Term,
        slice: usize,
        click_rate: f64,
        floor: &mut [f64],
    ) -> &[f64; ROWS] {
        let len = rows.padded();
        self.values[..len].fill(0.0);
        self.effects[..len].fill(0.0);
        self.add(rows, 0, term.model, 1.0);
        if let Some(base) = term.base {
            self.add(rows, 1, base, -1.0);
        }
        add_to(floor, &self.floor_sums(rows, usize::from(term.base.is_some()), click_rate));

        let [of_others, of_clicks] = term.centres[slice];
        let inputs = rows.labels.iter().zip(&rows.class_shares);
        dispatch!(self.level, _ => for (value, (&label, share)) in self.values[..len].iter_mut().zip(inputs) {
            *value = share * (*value - if label == 0.0 { of_others } else { of_clicks });
        });
        &self.values
    }

    /// Differences are taken row by row: var + var - 2 cov would lose every digit on close models.
    fn add(&mut self, rows: &Weighted, side: usize, values: Values, sign: f64) {
        let Predicted { block, losses, logits, .. } = &self.predicted[side];
        let (start, outputs) =
            (rows.start, self.values[..rows.len].iter_mut().zip(&mut self.effects));
        macro_rules! add_all {
            ($pairs:expr) => {
                dispatch!(self.level, _ => for ((value, effect), pair) in outputs.zip($pairs) {
                    let (more_value, more_effect): (f64, f64) = pair;
                    *value += sign * more_value;
                    *effect += sign * more_effect;
                })
            };
        }
        match values {
            Values::Given { values, effects: None } => {
                add_all!(values[start..].iter().map(|&value| (value, 0.0)))
            }
            Values::Given { values, effects: Some(effects) } => {
                add_all!(values[start..].iter().copied().zip(effects[start..].iter().copied()));
            }
            Values::Placements(words) => {
                add_all!(words[start..].iter().map(|&word| placement::unpack(word)))
            }
            Values::LogLoss => {
                add_all!(losses.iter().zip(logits).map(|(&loss, logit)| (loss, -logit)))
            }
            Values::SquaredError => {
                let rows = block.scores.iter().zip(&rows.labels);
                add_all!(rows.map(|(p, label)| ((p - label) * (p - label), 1.0 - 2.0 * p)));
            }
            Values::Probability => add_all!(block.scores.iter().map(|&p| (p, 0.0))),
        }
    }

    /// With `q` a row's share of the weight times its chance `p` of a click, and `f` its effect:
    /// the sums of `q` and `q f`, of `q (1 - p)` times 1, `f` and `f²`, and of `q (1 - p)` times
    /// one impression's share. `p` is the mean of the model's and that of the side `other`.
    fn floor_sums(&self, rows: &Weighted, other: usize, click_rate: f64) -> [f64; 6] {
        let (model, base) = (&self.predicted[0], &self.predicted[other]);
        dispatch!(self.level, simd => {
            let mut sums = [f64x8::splat(simd, 0.0); 6];
            for first in (0..rows.len).step_by(LANES) {
                                let p = match model.is_known && base.is_known {
                    true => (load(simd, &model.block.scores, first) + load(simd, &base.block.scores, first)) * 0.5,
                    false => f64x8::splat(simd, click_rate),
                };
                let (share, effect) = (load(simd, &rows.shares, first), load(simd, &self.effects, first));
                let expected = share * p;
                let spread = expected * (1.0 - p);
                sums[0] += expected;
                sums[1] += expected * effect;
                sums[2] += spread;
                sums[3] += spread * effect;
                sums[4] += spread * effect * effect;
                sums[5] += spread * share * load(simd, &rows.fractions, first);
            }
            sums.map(|sum| sum.reduce_sum())
        })
    }
}

#[inline(always)]
fn load<S: Simd>(simd: S, column: &[f64; ROWS], first: usize) -> f64x8<S> {
    f64x8::from_slice(simd, &column[first..][..LANES])
}
