//! Sums over predicted probabilities, in one pass and in float64.

mod bins;
mod block;
mod fields;
mod survey;

pub use bins::bin_sums;
pub use block::{LANES, Loss, Needs, ProbabilityBlock, ROWS};
use fearless_simd::dispatch;
pub use fields::{FieldRows, GroupedField};
pub use survey::{SURVEY_SUMS, survey};

use crate::buffer::zeroed_column;
use crate::column::Column;
use crate::elementary::{exp_of_negative, sigmoids_from_odds};
use crate::error::{Error, Result};
use crate::rows::{CHUNK, Domain, Reader, Rows};
use crate::segments::{PieceSums, Segments, add_to};
use crate::workers::{Workers, ranges};

/// Runs `add` on each block with its slice and `count` sums, and adds those up for each slice.
fn sum_blocks(
    workers: &Workers,
    rows: &Rows,
    slices: Segments,
    logits: bool,
    needs: Needs,
    count: usize,
    add: impl Fn(&mut ProbabilityBlock, usize, &mut [f64]) + Sync,
) -> Result<Vec<f64>> {
    // A piece's sums must stay small beside its rows.
    let mut sums = PieceSums::even(slices, CHUNK.max(16 * count), count)?;
    rows.read(workers, Domain::of_predictions(logits), sums.tasks(), |reader, pieces| {
        let mut block = ProbabilityBlock::new(reader.level, rows.weights.is_some());
        for (piece, sums) in pieces {
            for range in ranges(piece.rows.clone(), ROWS) {
                block.read(reader, range, logits, needs);
                add(&mut block, piece.segment, sums);
            }
        }
        Ok(())
    })?;
    sums.by_segment(slices.count())
}

/// Which sums to take.
#[derive(Clone, Copy)]
pub struct WantedSums {
    pub predicted: bool,
    pub squared_error: bool,
    /// The log loss, at this clip.
    pub eps: Option<f64>,
}

/// Each slice's clicks, non-clicks, predicted clicks, squared error and log loss, or 0 if unwanted.
pub fn probability_sums(
    workers: &Workers,
    rows: &Rows,
    slices: Segments,
    logits: bool,
    terms: WantedSums,
) -> Result<Vec<f64>> {
    let needs = Needs { classes: terms.squared_error || terms.eps.is_some(), odds: true };
    sum_blocks(workers, rows, slices, logits, needs, 5, |block, _, sums| {
        let (clicks, negatives) = block.totals();
        let loss = terms.eps.map(|eps| block.loss(Loss { logits, eps }));
        let of_logits =
            (logits && (terms.predicted || terms.squared_error)).then(|| block.apply_sigmoid());
        let error = terms.squared_error.then(|| of_logits.unwrap_or_else(|| block.squared_error()));
        let predicted = terms.predicted.then(|| block.predicted());
        let [predicted, error, loss] = [predicted, error, loss].map(Option::unwrap_or_default);
        add_to(sums, &[clicks, negatives, predicted, error, loss]);
    })
}

/// Fills `out` with the probabilities from row `start` on, whatever form the scores have.
pub fn read_probabilities(reader: &mut Reader, start: usize, logits: bool, out: &mut [f64]) {
    reader.scores(start, Domain::of_predictions(logits), out);
    if logits {
        dispatch!(reader.level, simd => for score in out {
            *score = sigmoids_from_odds(*score, exp_of_negative(simd, -score.abs())).0;
        });
    }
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
    let mut found = zeroed_column(workers, rows.len())?;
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
                    *score = corrected(
                        sigmoids_from_odds(*score, exp_of_negative(simd, -score.abs())),
                        rate,
                    );
                }
            } else if keep_rates.is_some() {
                rows.for_each(|(p, &rate)| *p = corrected((*p, 1.0 - *p), rate));
            });
        }
        Ok(())
    })?;
    Ok(found)
}
