//! Each row's harm, which the slice search adds up.

use std::ops::Range;

use bytemuck::Zeroable;
use fearless_simd::{Level, dispatch};

use super::clusters::{Floats, ROWS, ZEROS};
use super::values::{Decoder, Sources};
use super::{Clustered, Models, Term};
use crate::buffer::zeroed_column;
use crate::column::Column;
use crate::error::{Error, Result};
use crate::rows::{CHUNK, sum};
use crate::search::RowHarm;
use crate::workers::{Workers, ranges};

/// A larger value, or an infinite one, counts as this. Squared harms must stay finite in float32.
const LARGEST_VALUE: f64 = 1e6;

/// What a row's harm needs to know of all the rows. The fields are those of Python's `HarmScales`.
#[derive(Clone, Copy)]
pub struct HarmScales {
    pub click_rate: f64,
    pub click_share: f64,
    pub mean_weight: f64,
    pub negative_factor: f64,
    pub has_numeric_labels: bool,
}

/// One block of rows.
#[derive(Zeroable)]
struct HarmBlock {
    /// 1 for a click and 0 otherwise.
    labels: Floats,
    counts: Floats,
    /// Scaled so that an impression's mean weight is 1.
    weights: Floats,
    /// The row's weight, times the weight that one of its impressions would have as a click.
    squared_weights: Floats,
    /// 1 for a row that counts, and otherwise 0.
    kept: Floats,
    /// The mean of the models' chances of a click.
    chances: Floats,
    harms: Floats,
}

/// Each row's terms, and the total harm. The terms of a row that is not kept are 0.
pub fn row_harms(
    workers: &Workers,
    rows: Clustered,
    is_kept: Option<Column>,
    models: Models,
    term: &Term,
    scales: HarmScales,
) -> Result<(Vec<RowHarm>, f64)> {
    let (level, len) = (workers.level, rows.clicks.len());
    let scores = models.into_iter().flatten().flat_map(|run| [Some(run.scores), run.chances]);
    let mut columns = [rows.weights, rows.counts, is_kept].into_iter().chain(scores).flatten();
    let fits = columns.all(|column| column.len() == len) && term.fits(len, rows.slices, models);
    if !fits || rows.slices.count() != 1 {
        return Err(Error::Misuse("the arguments differ in length"));
    }
    let sources = Sources::new(rows.clicks, models, std::slice::from_ref(term));
    let job = Harms { level, rows, is_kept, models, term, sources, scales };
    let mut terms = zeroed_column::<RowHarm>(workers, len)?;
    let tasks = terms.chunks_mut(CHUNK).zip(ranges(0..len, CHUNK));
    let totals = workers.map(tasks, |(terms, chunk)| {
        let (mut block, mut decoder) = (HarmBlock::zeroed(), Decoder::new(level, &job.sources));
        let mut total = 0.0;
        for (terms, range) in terms.chunks_mut(ROWS).zip(ranges(chunk, ROWS)) {
            job.read(range, &mut block, &mut decoder);
            total += job.write(&mut block, &decoder, terms);
        }
        Ok(total)
    })?;
    Ok((terms, totals.iter().sum()))
}

struct Harms<'a> {
    level: Level,
    rows: Clustered<'a>,
    is_kept: Option<Column<'a>>,
    models: Models<'a>,
    term: &'a Term<'a>,
    sources: Sources<'a>,
    scales: HarmScales,
}

impl Harms<'_> {
    fn read(&self, range: Range<usize>, block: &mut HarmBlock, decoder: &mut Decoder) {
        let (level, len) = (self.level, range.len());
        block.labels.read(level, Some(self.rows.clicks.into()), range.clone());
        block.counts.read(level, self.rows.counts, range.clone());
        block.weights.read(level, self.rows.weights, range.clone());
        block.kept.read(level, self.is_kept, range.clone());
        decoder.read(&self.sources, range, &block.labels);
        let sides = [&self.term.plus, self.term.minus.as_ref().unwrap_or(&self.term.plus)];
        dispatch!(level, _ => {
            let HarmScales { click_rate, mean_weight, negative_factor, .. } = self.scales;
            let len = len.min(ROWS);
            if self.rows.weights.is_some() {
                for row in 0..len {
                    let weight = block.weights[row] / mean_weight;
                    let factor = if block.labels[row] > 0.0 { 1.0 } else { negative_factor };
                    block.squared_weights[row] = weight * weight / block.counts[row] * factor;
                    block.weights[row] = weight;
                }
            } else {
                block.squared_weights[..len].fill(1.0);
            }
            // The probabilities of a model that has none are 0.
            let unknown = sides.iter().filter(|side| self.models[side.model].is_empty()).count();
            let constant = unknown as f64 * click_rate;
            let [first, second] = sides.map(|side| &decoder.probabilities[side.model]);
            for row in 0..len {
                block.chances[row] = 0.5 * (first[row] + second[row] + constant);
            }
        });
    }

    /// Returns the block's total harm.
    fn write(&self, block: &mut HarmBlock, decoder: &Decoder, terms: &mut [RowHarm]) -> f64 {
        let [values, base_values] = decoder.values(&self.sources, 0);
        let [effects, base_effects] = decoder.effects(&self.sources, 0).unwrap_or([&ZEROS; 2]);
        dispatch!(self.level, _ => {
            let HarmScales { click_share, has_numeric_labels, .. } = self.scales;
            let ([if_negative, if_positive], len) = (self.term.centres[0], terms.len().min(ROWS));
            let capped = |value: f64| if value > LARGEST_VALUE { LARGEST_VALUE } else { value };
            for (row, terms) in terms[..len].iter_mut().enumerate() {
                let centre = if block.labels[row] > 0.0 { if_positive } else { if_negative };
                let harm = capped(values[row]) - capped(base_values[row]) - centre;
                let effect = effects[row] - base_effects[row] - (if_positive - if_negative);
                let (chance, count) = (block.chances[row], block.counts[row]);
                let of_clicks = effect * effect * chance * (1.0 - chance);
                let variance = if has_numeric_labels { harm * harm } else { of_clicks };
                // A slice in which the models wrongly expect no clicks must still be tested.
                let expected = if chance > click_share { chance } else { click_share };
                let is_kept = block.kept[row] > 0.0;
                let if_kept = |value: f64| if is_kept { value } else { 0.0 };
                let weighted_harm = if_kept(harm * block.weights[row]);
                *terms = [
                    if_kept(count) as f32,
                    weighted_harm as f32,
                    if_kept(variance * block.squared_weights[row]) as f32,
                    if_kept(expected * count) as f32,
                ];
                block.harms[row] = weighted_harm;
            }
            sum(&block.harms[..len])
        })
    }
}
