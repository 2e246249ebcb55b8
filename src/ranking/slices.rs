//! Ranks the rows of each slice apart, and all slices in one call.

use std::ops::Range;

use fearless_simd::Level;

use super::areas;
use super::bucket_scratch::Binning;
use super::groups::{BATCH_ROWS, Batch};
use super::pairs::{Outcome, Shares, add};
use super::quantile_bins::{self, QuantileBins};
use super::steps::Steps;
use super::walk::{Ranking, Wanted};
use crate::buffer::{pieces, zeroed};
use crate::column::Column;
use crate::error::Result;
use crate::key::Key;
use crate::rows::{Domain, Rows};
use crate::segments::Segments;
use crate::workers::Workers;

/// Below this many rows, a slice is one bucket as it stands.
const SMALL_SLICE: usize = 1 << 12;
/// Up to this many rows, slices do better with one thread each than by taking turns with all.
const LARGE_SLICE: usize = 1 << 20;
/// So do larger ones, if each thread gets this many. Past the size, Ctrl-C would wait too long.
const SLICES_PER_THREAD: usize = 8;
const MAX_SERIAL_ROWS: usize = 1 << 23;
/// The AUC and the average precision.
const AREAS: usize = 2;

pub struct SliceRanking {
    /// A row for each slice: its AUC, its average precision, and the lowest score of each bin.
    /// A slice with fewer bins repeats its last.
    pub summaries: Vec<f64>,
    /// Those of the only slice.
    pub steps: Steps<Vec<f64>>,
}

/// Unless `placements` is empty, each row's goes there.
pub fn rank_slices<K: Key>(
    workers: &Workers,
    rows: &Rows,
    slices: Segments,
    wanted: Wanted,
    placements: &mut [u64],
) -> Result<SliceRanking> {
    let (level, width) = (workers.level, AREAS + wanted.bins.unwrap_or(0));
    let mut summaries = zeroed(slices.count() * width)?;
    if slices.count() == 1 {
        let ranking = super::rank(workers, rows, wanted, placements)?;
        summarise(&ranking, &mut summaries);
        return Ok(SliceRanking { summaries, steps: ranking.steps });
    }

    let wanted = Wanted { resolution: None, ..wanted };
    let rank_batch = |workers: &Workers, batch: &mut Batch<K>, task: Task| {
        let (members, (summaries, placements)) = task;
        let span = slices.span(members);
        if span.len() <= BATCH_ROWS {
            let own = rows.slice(span.clone());
            own.verify(workers, Domain::Real, batch.read(level, &own)?)?;
        }
        for (slice, summary) in members.clone().zip(summaries.chunks_mut(width)) {
            let own = slices.get(slice);
            let run = own.start - span.start..own.end - span.start;
            let placements = placements.get_mut(run.clone()).unwrap_or_default();
            let ranking = match run.len() < SMALL_SLICE {
                true => rank_in_cache(level, batch, rows.scores, run, wanted, placements)?,
                false => super::rank(workers, &rows.slice(own), wanted, placements)?,
            };
            summarise(&ranking, summary);
        }
        Ok(())
    };
    let batches = slices.batches(BATCH_ROWS);
    let outputs = pieces(&mut summaries, batches.iter().map(|members| members.len() * width));
    let tasks = batches.iter().zip(outputs.zip(slices.spans_of(&batches, placements)));
    let most =
        (rows.len() / (SLICES_PER_THREAD * workers.threads())).clamp(LARGE_SLICE, MAX_SERIAL_ROWS);
    let (large, small): (Vec<_>, Vec<_>) =
        tasks.partition(|(members, _)| slices.span(members).len() > most);
    workers.map_with(small.into_iter(), |batch, task| {
        rank_batch(&Workers::serial(level), batch, task)
    })?;
    large.into_iter().try_for_each(|task| rank_batch(workers, &mut Batch::default(), task))?;
    Ok(SliceRanking { summaries, steps: Steps::default() })
}

/// Some slices, with their summaries and their rows' placements to fill.
type Task<'a> = (&'a Range<usize>, (&'a mut [f64], &'a mut [u64]));

fn summarise(ranking: &Ranking, summary: &mut [f64]) {
    let (areas, edges) = summary.split_at_mut(AREAS);
    areas.copy_from_slice(&[ranking.outcome.to_floats().0, ranking.average_precision]);
    edges.fill(ranking.edges.last().copied().unwrap_or(0.0));
    edges[..ranking.edges.len()].copy_from_slice(&ranking.edges);
}

/// What a sweep would find in a `run` of the batch's rows.
fn rank_in_cache<K: Key>(
    level: Level,
    batch: &mut Batch<K>,
    scores: Column,
    run: Range<usize>,
    wanted: Wanted,
    placements: &mut [u64],
) -> Result<Ranking> {
    batch.load(run.clone())?;
    let is_weighted = batch.bucket.is_weighted();
    let histogram = batch.bucket.histogram(level, Binning::EveryScore, true)?;
    let totals = match is_weighted {
        true => histogram.weights.iter().copied().fold([0.0; 2], add),
        false => histogram.row_bins.map(|rows| rows.len() as f64),
    };
    let (shares, nothing) = (Shares::of(totals), [0.0; 2]);
    let mut ranking = Ranking::of(match is_weighted {
        true => Outcome::of_weights(histogram.weights.iter().copied()),
        false => Outcome::Counted(histogram.count_pairs(Binning::EveryScore)),
    });
    if wanted.precision {
        let precision = areas::precision(histogram.weights, nothing, shares);
        ranking.average_precision = areas::average_precision([precision].into_iter());
    }
    if let Some(count) = wanted.bins {
        let starts = QuantileBins::new(count, &[totals]).starts(0, &histogram, scores)?;
        ranking.edges = quantile_bins::edges(starts.into_iter())?;
    }
    if !placements.is_empty() {
        areas::into_placements(level, histogram.weights, nothing, shares);
        // The bucket took the non-clicks from the front, and the clicks from the back.
        let (row_bins, last) = (histogram.row_bins, histogram.row_bins[1].len().wrapping_sub(1));
        let mut next = [0, last];
        for (word, &click) in placements.iter_mut().zip(&batch.clicks[run]) {
            let class = usize::from(click & 1);
            let bin = row_bins[class][if click == 1 { next[1] } else { next[0] }];
            *word = histogram.weights[bin as usize][class].to_bits();
            next = [next[0] + (1 - class), next[1].wrapping_sub(class)];
        }
    }
    Ok(ranking)
}
