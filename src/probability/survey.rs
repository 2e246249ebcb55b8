//! Checks every value, and counts what decides how the rows can be used.

use fearless_simd::{Level, dispatch};

use super::{Needs, ProbabilityBlock, ROWS};
use crate::buffer::prefetch;
use crate::column::Column;
use crate::error::Result;
use crate::rows::{CHUNK, Domain, Rows};
use crate::segments::{PieceSums, Segments, add_to};
use crate::workers::{Workers, ranges};

/// For each slice: the weight of its non-clicks and of its clicks, the number of its scores that
/// are not probabilities, and the number that are not strictly between 0 and 1.
pub const SURVEY_SUMS: usize = 4;

pub fn survey(workers: &Workers, rows: &Rows, slices: Segments) -> Result<Vec<f64>> {
    let mut sums = PieceSums::even(slices, CHUNK, SURVEY_SUMS)?;
    rows.read(workers, Domain::Real, sums.tasks(), |reader, pieces| {
        let (level, is_weighted) = (reader.level, rows.weights.is_some());
        let mut block = ProbabilityBlock::new(level, is_weighted);
        for (piece, sums) in pieces {
            for range in ranges(piece.rows.clone(), ROWS) {
                let (len, scores) = (range.len(), rows.scores.slice(range.clone()));
                // Most blocks need no more than a count of their clicks.
                if let Some(at_bounds) = plain_probabilities(level, scores).filter(|_| !is_weighted)
                {
                    reader.clicks(range.start, &mut block.clicks[..len]);
                    block.len = len;
                    let (clicks, negatives) = block.totals();
                    add_to(sums, &[negatives, clicks, 0.0, at_bounds as f64]);
                } else {
                    block.read(reader, range, true, Needs { classes: false, odds: false });
                    let (clicks, negatives) = block.totals();
                    add_to(sums, &[negatives, clicks]);
                    add_to(&mut sums[2..], &count_outside(level, &block.scores[..len]));
                }
            }
        }
        Ok(())
    })?;
    sums.by_segment(slices.count())
}

/// How many of the scores are 0 or 1, if a quick look shows that all of them are probabilities.
fn plain_probabilities(level: Level, scores: Column) -> Option<usize> {
    let bytes = scores.bytes();
    prefetch(bytes.as_ptr_range().end.wrapping_add(bytes.len()), bytes.len());
    let inside = dispatch!(level, _ => match scores {
        Column::F32(scores) => {
            scores.iter().map(|&p| u32::from((p > 0.0) & (p < 1.0))).sum::<u32>() as usize
        }
        Column::F64(scores) => scores.iter().map(|&p| usize::from((p > 0.0) & (p < 1.0))).sum(),
        _ => 0,
    });
    match scores {
        Column::Bool(flags) => Some(flags.len()),
        _ => (inside == scores.len()).then_some(0),
    }
}

/// The last two of the [`SURVEY_SUMS`].
fn count_outside(level: Level, scores: &[f64]) -> [f64; 2] {
    dispatch!(level, _ => {
        let (mut others, mut not_inside) = (0, 0);
        for score in scores {
            others += usize::from(!Domain::Probability.accepted().contains(score));
            not_inside += usize::from((*score <= 0.0) | (*score >= 1.0));
        }
        [others as f64, not_inside as f64]
    })
}
