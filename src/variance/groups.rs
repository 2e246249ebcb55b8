//! For a mean over groups: which enter it, and how much their values could vary.

use std::ops::Range;

use bytemuck::Zeroable;
use fearless_simd::prelude::*;
use fearless_simd::{Level, dispatch, f64x4};

use super::Predictions;
use super::cluster_block::{ClickedCluster, ClusterBlock};
use super::clusters::{Clustered, ROWS, Scratch, Stretch};
use crate::buffer::{collect, pieces, prefetch, zeroed_column};
use crate::column::Column;
use crate::error::{Error, Result};
use crate::probability::read_probabilities;
use crate::rows::{CHUNK, Rows};
use crate::segments::{Segments, add_to, gallop};
use crate::workers::{Workers, ranges};

/// The rows that [`effect_variances`] decodes at a time, and the rows in one vector.
const BLOCK: usize = 512;
const QUAD: usize = 4;
/// A step takes two vectors. Most groups in a slice take one step, which is then predicted.
const STEP: usize = 2 * QUAD;
/// A longer gap between two groups takes longer to decode than a new block takes to start.
const LONGEST_GAP: usize = 96;

/// The groups of each slice that have both classes, in the order of their rows.
#[derive(Default)]
pub struct MixedGroups {
    pub starts: Vec<i64>,
    pub ends: Vec<i64>,
    /// The variance of its AUC over that of one click's midrank, if its `c` clicks were drawn
    /// without replacement from its `m` impressions: `(m - c) / (m - 1) / c`, over the square of
    /// the non-clicks' share of its weight.
    pub sampling: Vec<f64>,
}

pub fn mixed_groups(workers: &Workers, rows: Clustered) -> Result<MixedGroups> {
    let Clustered { clicks: labels, weights, counts, slices, .. } = rows;
    let groups = rows.groups.ok_or(Error::Misuse("each row has a group"))?;
    rows.check()?;
    let mut tasks = Vec::new();
    for slice in 0..slices.count() {
        let Range { mut start, end } = slices.get(slice);
        while start < end {
            let last = end.min(start + CHUNK) - 1;
            let cut = last + gallop(&groups[last..end], |&id| id <= groups[last]).max(1);
            tasks.try_reserve(1)?;
            tasks.push(Stretch { slice, rows: start..cut, is_whole: true });
            start = cut;
        }
    }
    let level = workers.level;
    let parts = workers
        .map_with(tasks.iter(), |scratch, stretch| find_mixed(level, &rows, stretch, scratch))?;

    let total = parts.iter().map(Vec::len).sum();
    let mut mixed = MixedGroups {
        starts: zeroed_column(workers, total)?,
        ends: zeroed_column(workers, total)?,
        sampling: zeroed_column(workers, total)?,
    };
    let lengths = || parts.iter().map(Vec::len);
    let bounds = pieces(&mut mixed.starts, lengths()).zip(pieces(&mut mixed.ends, lengths()));
    let tasks = parts.iter().zip(bounds.zip(pieces(&mut mixed.sampling, lengths())));
    workers.map(tasks, |(part, ((starts, ends), sampling))| {
        for (index, &[start, end, clicks]) in part.iter().enumerate() {
            (starts[index], ends[index]) = (start as i64, end as i64);
            let by_class = |column: Option<Column>| {
                let mut sums = [end - start - clicks, clicks].map(|count| count as i64 as f64);
                if let Some(column) = column {
                    sums = [0.0; 2];
                    (start..end)
                        .for_each(|row| sums[usize::from(labels[row] != 0)] += column.value(row));
                }
                sums
            };
            let ([negatives, clicks], weights) = (by_class(counts), by_class(weights));
            sampling[index] = negatives / ((negatives + clicks - 1.0) * clicks)
                * (1.0 + weights[1] / weights[0]).powi(2);
        }
        Ok(())
    })?;
    Ok(mixed)
}

/// The start, the end and the number of clicks of each group that has both classes.
fn find_mixed(
    level: Level,
    rows: &Clustered,
    stretch: &Stretch,
    (block, mixed): &mut (Scratch<ClusterBlock>, Vec<[usize; 3]>),
) -> Result<Vec<[usize; 3]>> {
    let (block, mut kept) = (block.get(), 0);
    let (mut open_start, mut clicks_before_group, mut clicks_before_block) =
        (stretch.rows.start, 0, 0);
    for range in ranges(stretch.rows.clone(), ROWS) {
        block.read(level, rows, stretch, range);
        let (bounds, room) = (block.bounds(), kept + block.clicked().len());
        mixed.try_reserve(room.saturating_sub(mixed.len()))?;
        mixed.resize(mixed.len().max(room), [0; 3]);
        for &ClickedCluster { number, clicks_through } in block.clicked() {
            let [start, end] =
                [number, number + 1].map(|at| block.start + usize::from(bounds[usize::from(at)]));
            let start = if number == 0 { open_start } else { start };
            let through = clicks_before_block + usize::from(clicks_through);
            let clicks = through - std::mem::replace(&mut clicks_before_group, through);
            // Every group is written, and only a mixed one is kept, which takes no branch.
            mixed[kept] = [start, end, clicks];
            kept += usize::from((clicks > 0) & (clicks < end - start));
        }
        if let [_, .., end] = bounds {
            open_start = block.start + usize::from(*end);
        }
        clicks_before_block += block.click_count();
    }
    collect(mixed[..kept].iter().copied())
}

/// Two figures for each group, of the difference between two models' effects.
///
/// The first is its variance on a row that is drawn as the clicks are expected: by weight, times
/// the mean of the `predictions` that there are. The second is its mean square over the clicks.
pub fn effect_variances(
    workers: &Workers,
    groups: Segments,
    clicks: &[u8],
    weights: Option<Column>,
    predictions: &[Predictions],
    [model, base]: [&[f32]; 2],
) -> Result<[Vec<f64>; 2]> {
    let lengths = predictions.iter().map(|run| run.scores).chain(weights).map(Column::len);
    if lengths.chain([base.len(), clicks.len()]).any(|len| len != model.len()) {
        return Err(Error::Misuse("the columns differ in length"));
    }
    let (level, batches) = (workers.level, groups.batches(CHUNK));
    let mut variances =
        [zeroed_column(workers, groups.count())?, zeroed_column(workers, groups.count())?];
    let [expected, observed] =
        variances.each_mut().map(|column| pieces(column, batches.iter().map(Range::len)));
    let columns = EffectColumns { level, clicks, weights, predictions, model, base };
    let tasks = batches.iter().zip(expected.zip(observed));
    workers.map_with(
        tasks,
        |block: &mut Scratch<EffectBlock>, (members, (expected, observed))| {
            let (block, mut loaded) = (block.get(), 0..0);
            dispatch!(level, simd => {
                for (at, group) in members.clone().enumerate() {
                    let mut sums = [0.0; 5];
                    for rows in ranges(groups.get(group), BLOCK) {
                        if rows.end > loaded.end {
                            loaded = rows_to_load(groups, group + 1..members.end, rows.clone());
                            block.read(&columns, loaded.clone());
                        }
                        add_to(&mut sums, &block.sums(simd, rows.start - loaded.start, rows.len()));
                    }
                    let [total, sum, squares, click_weight, click_squares] = sums;
                    // `max` also turns the NaN of a group that expects no click into 0.
                    expected[at] = (squares / total - (sum / total) * (sum / total)).max(0.0);
                    observed[at] = (click_squares / click_weight).max(0.0);
                }
            });
            Ok(())
        },
    )?;
    Ok(variances)
}

/// Extends some `rows` over as many of the `later` groups as lie close by, and fit in a block.
fn rows_to_load(groups: Segments, later: Range<usize>, mut rows: Range<usize>) -> Range<usize> {
    for next in later.map(|group| groups.get(group)) {
        if next.start > rows.end + LONGEST_GAP || next.end > rows.start + BLOCK {
            break;
        }
        rows.end = next.end;
    }
    rows
}

struct EffectColumns<'a> {
    level: Level,
    clicks: &'a [u8],
    weights: Option<Column<'a>>,
    predictions: &'a [Predictions<'a>],
    model: &'a [f32],
    base: &'a [f32],
}

/// Decoded rows. A vector may start at any of them, so the columns run on for one step.
#[derive(Zeroable)]
struct EffectBlock {
    effects: [f64; BLOCK + STEP],
    /// A row's weight times its chance of a click, and times its label.
    chances: [f64; BLOCK + STEP],
    click_weights: [f64; BLOCK + STEP],
}

impl EffectBlock {
    fn read(&mut self, columns: &EffectColumns, rows: Range<usize>) {
        let &EffectColumns { level, clicks, weights, predictions, model, base } = columns;
        let (chances, spare) =
            (&mut self.chances[..rows.len()], &mut self.click_weights[..rows.len()]);
        for (number, &Predictions { scores, logits, .. }) in predictions.iter().enumerate() {
            let mut reader = Rows { labels: scores, scores, weights }.reader(level);
            if number == 0 {
                read_probabilities(&mut reader, rows.start, logits, chances);
            } else {
                read_probabilities(&mut reader, rows.start, logits, spare);
                dispatch!(level, _ => add_to(chances, spare));
            }
        }
        if predictions.is_empty() {
            chances.fill(1.0);
        }
        match weights {
            Some(weights) => weights.read_floats(level, rows.start, spare),
            None => spare.fill(1.0),
        }
        dispatch!(level, _ => {
            for ((chance, weight), &click) in
                chances.iter_mut().zip(spare).zip(&clicks[rows.clone()])
            {
                *chance *= *weight;
                *weight *= f64::from(i32::from(click.min(1)));
            }
            let sides = model[rows.clone()].iter().zip(&base[rows.clone()]);
            for (effect, (new, old)) in self.effects.iter_mut().zip(sides) {
                *effect = f64::from(new - old);
            }
        });
        [model, base]
            .iter()
            .for_each(|side| prefetch(side.as_ptr().wrapping_add(rows.end), rows.len()));
    }

    /// Over `len` rows: the sums of the chances times 1, the effect and its square, and the sums of
    /// the clicks' weights times 1 and the squared effect.
    #[inline(always)]
    fn sums<S: Simd>(&self, simd: S, first: usize, len: usize) -> [f64; 5] {
        let zero = f64x4::splat(simd, 0.0);
        let (mut sums, mut rows_left) =
            ([zero; 5], len as f64 - f64x4::load_array(simd, [0.0, 1.0, 2.0, 3.0]));
        for step in (first..first + len).step_by(STEP) {
            for start in [step, step + QUAD] {
                let is_row = rows_left.simd_gt(0.0);
                let mut columns = [zero; 3];
                for (vector, column) in
                    columns.iter_mut().zip([&self.effects, &self.chances, &self.click_weights])
                {
                    *vector =
                        is_row.select(f64x4::from_slice(simd, &column[start..][..QUAD]), zero);
                }
                let [effect, chance, click_weight] = columns;
                let terms = [
                    chance,
                    chance * effect,
                    chance * effect * effect,
                    click_weight,
                    click_weight * effect * effect,
                ];
                for (sum, term) in sums.iter_mut().zip(terms) {
                    *sum += term;
                }
                rows_left -= QUAD as f64;
            }
        }
        let mut totals = [0.0; 5];
        for (total, sum) in totals.iter_mut().zip(sums) {
            *total = sum.reduce_sum();
        }
        totals
    }
}
