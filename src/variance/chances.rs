//! Each row's chance of a click, as the variance lower bound takes it.

use fearless_simd::prelude::*;
use fearless_simd::{Level, dispatch, f64x8};

use crate::buffer::zeroed_column;
use crate::column::Column;
use crate::error::{Error, Result};
use crate::probability::{LANES, ROWS, read_probabilities};
use crate::rows::{CHUNK, Rows};
use crate::segments::add_to;
use crate::workers::{Workers, ranges};

/// The click rates of a few bins of scores, from the lowest scores up.
#[derive(Clone, Copy)]
pub struct ClickRates<'a> {
    /// The lowest score of each bin but the first.
    pub edges: &'a [f64],
    pub rates: &'a [f64],
}

impl ClickRates<'_> {
    /// Replaces each score with the rate of its bin.
    fn look_up(self, level: Level, scores: &mut [f64; ROWS]) {
        dispatch!(level, simd => for first in (0..ROWS).step_by(2 * LANES) {
            // Two vectors share the loads of each edge and rate.
            let low = f64x8::from_slice(simd, &scores[first..][..LANES]);
            let high = f64x8::from_slice(simd, &scores[first + LANES..][..LANES]);
            let [mut of_low, mut of_high] = [f64x8::splat(simd, self.rates[0]); 2];
            for (&edge, &rate) in self.edges.iter().zip(&self.rates[1..]) {
                of_low = low.simd_ge(edge).select(f64x8::splat(simd, rate), of_low);
                of_high = high.simd_ge(edge).select(f64x8::splat(simd, rate), of_high);
            }
            of_low.store_slice(&mut scores[first..][..LANES]);
            of_high.store_slice(&mut scores[first + LANES..][..LANES]);
        });
    }
}

/// One training run's checked scores. Without `click_rates`, they are probabilities or logits.
pub struct RunChances<'a> {
    pub scores: Column<'a>,
    pub logits: bool,
    pub click_rates: Option<ClickRates<'a>>,
}

/// Each row's mean chance over the `runs`.
pub fn click_chances(workers: &Workers, runs: &[RunChances]) -> Result<Vec<f32>> {
    let (level, rows) = (workers.level, runs.first().map_or(0, |run| run.scores.len()));
    let fits = |run: &RunChances| {
        run.scores.len() == rows
            && run.click_rates.is_none_or(|bins| bins.rates.len() == bins.edges.len() + 1)
    };
    if !runs.iter().all(fits) {
        return Err(Error::Misuse("the arguments differ in length"));
    }
    let mut means = zeroed_column(workers, rows)?;
    workers.map(means.chunks_mut(CHUNK).zip(ranges(0..rows, CHUNK)), |(means, chunk)| {
        let mut chances = [0.0; ROWS];
        for (means, block) in means.chunks_mut(ROWS).zip(ranges(chunk, ROWS)) {
            let mut sums = [0.0; ROWS];
            for &RunChances { scores, logits, click_rates } in runs {
                if let Some(click_rates) = click_rates {
                    scores.read_floats(level, block.start, &mut chances[..block.len()]);
                    click_rates.look_up(level, &mut chances);
                } else {
                    let mut reader = Rows { labels: scores, scores, weights: None }.reader(level);
                    read_probabilities(
                        &mut reader,
                        block.start,
                        logits,
                        &mut chances[..block.len()],
                    );
                }
                dispatch!(level, _ => add_to(&mut sums, &chances));
            }
            dispatch!(level, _ => {
                let share = 1.0 / runs.len() as f64;
                means.iter_mut().zip(&sums).for_each(|(mean, sum)| *mean = (sum * share) as f32);
            });
        }
        Ok(())
    })?;
    Ok(means)
}
