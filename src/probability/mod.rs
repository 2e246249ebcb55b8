//! Sums over predicted probabilities, in one pass and in float64.

mod block;

pub use block::Loss;
use block::{Block, Needs, ROWS};
use fearless_simd::dispatch;

use crate::buffer::{collect, zeroed};
use crate::column::Column;
use crate::elementary::{exp_of_negative, sigmoids_from_odds};
use crate::error::{Error, Result};
use crate::rows::{CHUNK, Domain, Rows};
use crate::workers::{Workers, ranges};

/// Below this many edges, comparing each row with all of them beats a search.
const FEW_EDGES: usize = 32;

fn add_to(totals: &mut [f64], more: &[f64]) {
    totals.iter_mut().zip(more).for_each(|(total, more)| *total += more);
}

/// Runs `add` on each block with its chunk's `count` sums, and adds those up.
fn sum_blocks(
    workers: &Workers,
    rows: &Rows,
    logits: bool,
    needs: Needs,
    count: usize,
    add: impl Fn(&mut Block, &mut [f64]) + Sync,
) -> Result<Vec<f64>> {
    // A chunk's sums must stay small beside its rows.
    let chunks = ranges(0..rows.len(), CHUNK.max(16 * count));
    let (by_chunk, _) =
        rows.read(workers, Domain::of_predictions(logits), chunks, |reader, chunk| {
            let (mut block, mut sums) =
                (Block::new(reader.level, rows.weights.is_some()), zeroed(count)?);
            for range in ranges(chunk, ROWS) {
                block.read(reader, range, logits, needs);
                add(&mut block, &mut sums);
            }
            Ok(sums)
        })?;
    let mut totals = zeroed(count)?;
    by_chunk.iter().for_each(|sums| add_to(&mut totals, sums));
    Ok(totals)
}

/// Checks every value. Returns the clicks, the non-clicks, and whether all scores lie in [0, 1].
pub fn survey(workers: &Workers, rows: &Rows) -> Result<(f64, f64, bool)> {
    let sums = sum_blocks(
        workers,
        rows,
        true,
        Needs { classes: false, odds: false },
        3,
        |block, sums| {
            let (clicks, others) = block.totals();
            add_to(sums, &[clicks, others, block.count_outside_unit_range() as f64]);
        },
    )?;
    Ok((sums[0], sums[1], sums[2] == 0.0))
}

/// Which sums to take.
#[derive(Clone, Copy)]
pub struct Terms {
    pub predicted: bool,
    pub squared_error: bool,
    /// The log loss, at this clip.
    pub eps: Option<f64>,
}

/// The clicks, non-clicks, predicted clicks, squared error and log loss. Those not wanted are 0.
pub fn probability_sums(
    workers: &Workers,
    rows: &Rows,
    logits: bool,
    terms: Terms,
) -> Result<[f64; 5]> {
    let needs = Needs { classes: terms.squared_error || terms.eps.is_some(), odds: true };
    let sums = sum_blocks(workers, rows, logits, needs, 5, |block, sums| {
        let (clicks, others) = block.totals();
        let loss = terms.eps.map(|eps| block.loss(Loss { logits, eps }));
        let of_logits =
            (logits && (terms.predicted || terms.squared_error)).then(|| block.apply_sigmoid());
        let error = terms.squared_error.then(|| of_logits.unwrap_or_else(|| block.squared_error()));
        let predicted = terms.predicted.then(|| block.predicted());
        let [predicted, error, loss] = [predicted, error, loss].map(Option::unwrap_or_default);
        add_to(sums, &[clicks, others, predicted, error, loss]);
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
    let (level, inner) = (workers.level, edges.get(1..).unwrap_or_default());
    let sums = sum_blocks(
        workers,
        rows,
        logits,
        Needs { classes: false, odds: true },
        4 * (inner.len() + 1),
        |block, sums| {
            let mut bins = [0_u64; ROWS];
            let scores = &block.scores[..block.len];
            if inner.len() < FEW_EDGES {
                dispatch!(level, _ => for &edge in inner {
                    bins.iter_mut().zip(scores).for_each(|(bin, &score)| *bin += u64::from(score >= edge));
                });
            } else {
                for (bin, &score) in bins.iter_mut().zip(scores) {
                    *bin = inner.partition_point(|&edge| edge <= score) as u64;
                }
            }
            if logits {
                block.apply_sigmoid();
            }
            // For each bin and class: the weight, and the predicted clicks.
            let (sums, _) = sums.as_chunks_mut::<2>();
            for (row, &bin) in bins.iter().enumerate().take(block.len) {
                let (sum, weight) = (
                    &mut sums[2 * bin as usize + usize::from(block.clicks[row])],
                    block.weights[row],
                );
                *sum = [sum[0] + weight, sum[1] + weight * block.scores[row]];
            }
        },
    )?;
    let column = |value: fn(&[f64]) -> f64| collect(sums.chunks(4).take(edges.len()).map(value));
    Ok([column(|bin| bin[0] + bin[2])?, column(|bin| bin[2])?, column(|bin| bin[1] + bin[3])?])
}

pub fn row_losses(workers: &Workers, rows: &Rows, loss: Loss) -> Result<Vec<f64>> {
    let mut losses = zeroed(rows.len())?;
    let tasks = losses.chunks_mut(CHUNK).zip(ranges(0..rows.len(), CHUNK));
    rows.read(workers, Domain::of_predictions(loss.logits), tasks, |reader, (out, chunk)| {
        let mut block = Block::new(reader.level, false);
        for (out, range) in out.chunks_mut(ROWS).zip(ranges(chunk, ROWS)) {
            block.read(reader, range, loss.logits, Needs { classes: true, odds: true });
            block.find_losses(loss);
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
        let one_rate = [keep_rates.and_then(<[f64]>::first).copied().unwrap_or(1.0); ROWS];
        for (out, range) in out.chunks_mut(ROWS).zip(ranges(chunk, ROWS)) {
            reader.scores(range.start, domain, out);
            let rates = keep_rates.and_then(|rates| rates.get(range)).unwrap_or(&one_rate);
            let corrected =
                |(click, other): (f64, f64), rate: f64| click * rate / (click * rate + other);
            let rows = out.iter_mut().zip(rates);
            dispatch!(reader.level, simd => if logits {
                for (score, &rate) in rows {
                    *score = corrected(sigmoids_from_odds(*score, exp_of_negative(simd, -score.abs())), rate);
                }
            } else if keep_rates.is_some() {
                rows.for_each(|(p, &rate)| *p = corrected((*p, 1.0 - *p), rate));
            });
        }
        Ok(())
    })?;
    Ok(found)
}
