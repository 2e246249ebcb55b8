//! Sums over predicted probabilities, in one pass and in float64.

use fearless_simd::{Level, dispatch};

use crate::buffer::zeroed;
use crate::column::Column;
use crate::elementary::{ln_with_rest, sigmoids, softplus, split_exponent};
use crate::error::{Error, Result};
use crate::rows::{BLOCK, CHUNK, Domain, Reader, Rows, sum};
use crate::workers::{Workers, ranges};

/// Independent running sums: enough to hide the latency of an addition.
const LANES: usize = 16;
/// This many probabilities of at least [`PRODUCT_FLOOR`] multiply without underflow.
const PRODUCT_DEPTH: usize = 16;
const PRODUCT_FLOOR: f64 = 1e-18;
/// A product loses about 2e-16 of loss a row, which is too much when the mean is below this.
const PRODUCT_MIN_LOSS: f64 = 5e-4;
/// Up to this many bins, a masked sum for each beats searching for each row's.
const FEW_BINS: usize = 16;

/// How to read the scores, and how a row's loss is clipped.
#[derive(Clone, Copy)]
pub struct Loss {
    pub logits: bool,
    pub eps: f64,
}

/// One block of decoded rows.
struct Block {
    len: usize,
    clicks: [u8; BLOCK],
    scores: [f64; BLOCK],
    weights: [f64; BLOCK],
    spare: [f64; BLOCK],
}

impl Block {
    fn new() -> Self {
        Self {
            len: 0,
            clicks: [0; BLOCK],
            scores: [0.0; BLOCK],
            weights: [1.0; BLOCK],
            spare: [0.0; BLOCK],
        }
    }

    fn read(
        &mut self,
        reader: &mut Reader,
        rows: &Rows,
        block: std::ops::Range<usize>,
        logits: bool,
    ) {
        self.len = block.len();
        reader.clicks(block.start, &mut self.clicks[..self.len]);
        reader.scores(block.start, Domain::of_predictions(logits), &mut self.scores[..self.len]);
        if rows.weights.is_some() {
            reader.weights(block.start, &mut self.weights[..self.len]);
        }
    }

    /// Sums `term(is_click, score, weight)` over the rows.
    #[inline(always)]
    fn sum(&self, term: impl Fn(bool, f64, f64) -> f64) -> f64 {
        let term_at = |row: usize| term(self.clicks[row] != 0, self.scores[row], self.weights[row]);
        let whole = self.len.min(BLOCK) / LANES;
        let mut parts = [0.0; LANES];
        for index in 0..whole {
            for (lane, part) in parts.iter_mut().enumerate() {
                *part += term_at(index * LANES + lane);
            }
        }
        (whole * LANES..self.len).fold(sum(&parts), |sum, row| sum + term_at(row))
    }

    /// Writes each row's loss to `spare`.
    fn find_losses(&mut self, level: Level, Loss { logits, eps }: Loss) {
        let rows = self.spare.iter_mut().zip(self.clicks.iter().zip(&self.scores[..self.len]));
        if logits {
            dispatch!(level, _ => for (loss, (&click, &logit)) in rows {
                *loss = softplus(if click != 0 { -logit } else { logit });
            });
        } else {
            let most = -eps.ln();
            dispatch!(level, _ => for (loss, (&click, &p)) in rows {
                let missed = 1.0 - p;
                let (likelihood, rest) = if click != 0 { (p, 0.0) } else { (missed, 1.0 - missed - p) };
                let unclipped = 0.0 - ln_with_rest(likelihood, rest);
                *loss = if unclipped > most { most } else { unclipped };
            });
        }
    }

    /// The unweighted loss of a whole block from one logarithm, if that is accurate enough.
    fn loss_from_product(&self, level: Level, eps: f64) -> Option<f64> {
        if self.len < BLOCK || eps < PRODUCT_FLOOR {
            return None;
        }
        let (mut products, mut exponents) = ([1.0; LANES], [0.0; LANES]);
        dispatch!(level, _ => for stretch in 0..BLOCK / LANES / PRODUCT_DEPTH {
            for index in stretch * PRODUCT_DEPTH..(stretch + 1) * PRODUCT_DEPTH {
                for (lane, product) in products.iter_mut().enumerate() {
                    let (row, p) = (index * LANES + lane, self.scores[index * LANES + lane]);
                    let likelihood = if self.clicks[row] != 0 { p } else { 1.0 - p };
                    *product *= if likelihood > eps { likelihood } else { eps };
                }
            }
            for (product, exponent) in products.iter_mut().zip(&mut exponents) {
                let (mantissa, more) = split_exponent(*product);
                (*product, *exponent) = (mantissa, *exponent + more);
            }
        });
        let loss =
            -(products.iter().product::<f64>().ln() + sum(&exponents) * std::f64::consts::LN_2);
        (loss >= PRODUCT_MIN_LOSS * BLOCK as f64).then_some(loss)
    }

    fn loss(&mut self, level: Level, loss: Loss, is_weighted: bool) -> f64 {
        if let Some(sum) = (!loss.logits && !is_weighted)
            .then(|| self.loss_from_product(level, loss.eps))
            .flatten()
        {
            return sum;
        }
        self.find_losses(level, loss);
        dispatch!(level, _ => {
            for (loss, &weight) in self.spare.iter_mut().zip(&self.weights[..self.len]) {
                // A row without weight is absent, even if its loss is infinite.
                *loss = if weight > 0.0 { weight * *loss } else { 0.0 };
            }
            sum(&self.spare[..self.len])
        })
    }

    /// Turns logits into probabilities, and returns the squared error, whose digits that can lose.
    fn apply_sigmoid(&mut self, level: Level) -> f64 {
        let Self { len, clicks, scores, weights, spare } = self;
        dispatch!(level, _ => {
            for ((score, error), (&click, &weight)) in
                scores[..*len].iter_mut().zip(spare.iter_mut()).zip(clicks.iter().zip(weights.iter()))
            {
                let (p, missed) = sigmoids(*score);
                let gap = if click != 0 { missed } else { p };
                (*score, *error) = (p, weight * gap * gap);
            }
            sum(&spare[..*len])
        })
    }

    /// The clicks and the non-clicks.
    fn totals(&self, level: Level, is_weighted: bool) -> (f64, f64) {
        dispatch!(level, _ => if is_weighted {
            (
                self.sum(#[inline(always)] |click, _, weight| if click { weight } else { 0.0 }),
                self.sum(#[inline(always)] |click, _, weight| if click { 0.0 } else { weight }),
            )
        } else {
            let clicks: u16 = self.clicks[..self.len].iter().map(|&click| u16::from(click)).sum();
            (f64::from(clicks), self.len as f64 - f64::from(clicks))
        })
    }
}

fn add_to(totals: &mut [f64], more: &[f64]) {
    totals.iter_mut().zip(more).for_each(|(total, more)| *total += more);
}

/// Runs `add` on each block with its chunk's `count` sums, and adds those up.
fn sum_blocks(
    workers: &Workers,
    rows: &Rows,
    logits: bool,
    count: usize,
    add: impl Fn(Level, &mut Block, &mut [f64]) + Sync,
) -> Result<Vec<f64>> {
    // A chunk's sums must stay small beside its rows.
    let chunks = ranges(0..rows.len(), CHUNK.max(16 * count));
    let (by_chunk, _) =
        rows.read(workers, Domain::of_predictions(logits), chunks, |reader, chunk| {
            let (mut block, mut sums) = (Block::new(), zeroed(count)?);
            for range in ranges(chunk, BLOCK) {
                block.read(reader, rows, range, logits);
                add(reader.level, &mut block, &mut sums);
            }
            Ok(sums)
        })?;
    let mut totals = zeroed(count)?;
    by_chunk.iter().for_each(|sums| add_to(&mut totals, sums));
    Ok(totals)
}

/// Checks every value. Returns the clicks, the non-clicks, and whether all scores lie in [0, 1].
pub fn survey(workers: &Workers, rows: &Rows) -> Result<(f64, f64, bool)> {
    let sums = sum_blocks(workers, rows, true, 3, |level, block, sums| {
        let (clicks, others) = block.totals(level, rows.weights.is_some());
        let outside = dispatch!(level, _ => {
            block.sum(#[inline(always)] |_, score, _| if (score >= 0.0) & (score <= 1.0) { 0.0 } else { 1.0 })
        });
        add_to(sums, &[clicks, others, outside]);
    })?;
    Ok((sums[0], sums[1], sums[2] == 0.0))
}

/// The clicks, non-clicks, predicted clicks, squared error and, given `eps`, log loss.
pub fn probability_sums(
    workers: &Workers,
    rows: &Rows,
    logits: bool,
    eps: Option<f64>,
) -> Result<[f64; 5]> {
    let is_weighted = rows.weights.is_some();
    let sums = sum_blocks(workers, rows, logits, 5, |level, block, sums| {
        let (clicks, others) = block.totals(level, is_weighted);
        let loss = eps.map_or(0.0, |eps| block.loss(level, Loss { logits, eps }, is_weighted));
        let squared_error = if logits {
            block.apply_sigmoid(level)
        } else {
            dispatch!(level, _ => block.sum(#[inline(always)] |click, p, weight| {
                let gap = if click { 1.0 - p } else { p };
                weight * gap * gap
            }))
        };
        let predicted =
            dispatch!(level, _ => block.sum(#[inline(always)] |_, p, weight| weight * p));
        add_to(sums, &[clicks, others, predicted, squared_error, loss]);
    })?;
    Ok(std::array::from_fn(|index| sums[index]))
}

/// The rows, clicks and predicted clicks of the bins that start at the rising `edges`.
pub fn bin_sums(
    workers: &Workers,
    rows: &Rows,
    logits: bool,
    edges: &[f64],
) -> Result<[Vec<f64>; 3]> {
    let inner = edges.get(1..).unwrap_or_default();
    let sums = sum_blocks(workers, rows, logits, 4 * (inner.len() + 1), |level, block, sums| {
        let mut bins = [0_u64; BLOCK];
        let scores = &block.scores[..block.len];
        if inner.len() < FEW_BINS {
            dispatch!(level, _ => for &edge in inner {
                bins.iter_mut().zip(scores).for_each(|(bin, &score)| *bin += u64::from(score >= edge));
            });
        } else {
            for (bin, &score) in bins.iter_mut().zip(scores) {
                *bin = inner.partition_point(|&edge| edge <= score) as u64;
            }
        }
        if logits {
            block.apply_sigmoid(level);
        }
        // For each bin and class: the weight, and the predicted clicks.
        let (sums, _) = sums.as_chunks_mut::<2>();
        for row in 0..block.len.min(BLOCK) {
            let (sum, weight) = (
                &mut sums[2 * bins[row] as usize + usize::from(block.clicks[row])],
                block.weights[row],
            );
            *sum = [sum[0] + weight, sum[1] + weight * block.scores[row]];
        }
    })?;
    let column = |value: fn(&[f64]) -> f64| sums.chunks(4).take(edges.len()).map(value).collect();
    Ok([column(|bin| bin[0] + bin[2]), column(|bin| bin[2]), column(|bin| bin[1] + bin[3])])
}

pub fn row_losses(workers: &Workers, rows: &Rows, loss: Loss) -> Result<Vec<f64>> {
    let mut losses = zeroed(rows.len())?;
    let tasks = losses.chunks_mut(CHUNK).zip(ranges(0..rows.len(), CHUNK));
    rows.read(workers, Domain::of_predictions(loss.logits), tasks, |reader, (out, chunk)| {
        let mut block = Block::new();
        for (out, range) in out.chunks_mut(BLOCK).zip(ranges(chunk, BLOCK)) {
            block.read(reader, rows, range, loss.logits);
            block.find_losses(reader.level, loss);
            out.copy_from_slice(&block.spare[..out.len()]);
        }
        Ok(())
    })?;
    Ok(losses)
}

/// Turns scores into probabilities, and undoes downsampling at one rate, or one for each row.
pub fn probabilities(
    workers: &Workers,
    scores: Column,
    logits: bool,
    keep_rates: Option<&[f64]>,
) -> Result<Vec<f64>> {
    if keep_rates.is_some_and(|rates| rates.len() != 1 && rates.len() != scores.len()) {
        return Err(Error::Misuse("there is one keep rate, or one for each row"));
    }
    // The labels are never read.
    let (rows, domain) = (Rows::new(scores, scores, None)?, Domain::of_predictions(logits));
    let mut found = zeroed(rows.len())?;
    let tasks = found.chunks_mut(CHUNK).zip(ranges(0..rows.len(), CHUNK));
    rows.read(workers, domain, tasks, |reader, (out, chunk)| {
        let one_rate = [keep_rates.and_then(<[f64]>::first).copied().unwrap_or(1.0); BLOCK];
        for (out, range) in out.chunks_mut(BLOCK).zip(ranges(chunk, BLOCK)) {
            reader.scores(range.start, domain, out);
            let rates = keep_rates.and_then(|rates| rates.get(range)).unwrap_or(&one_rate);
            let corrected =
                |(click, other): (f64, f64), rate: f64| click * rate / (click * rate + other);
            let rows = out.iter_mut().zip(rates);
            dispatch!(reader.level, _ => if logits {
                for (score, &rate) in rows {
                    *score = corrected(sigmoids(*score), rate);
                }
            } else if keep_rates.is_some() {
                rows.for_each(|(p, &rate)| *p = corrected((*p, 1.0 - *p), rate));
            });
        }
        Ok(())
    })?;
    Ok(found)
}
