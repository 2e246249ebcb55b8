//! Splits the value of each ranked list among its rows, for clusters that cut across the lists.
//!
//! The numpy reference explains the method.

use std::ops::Range;

use fearless_simd::{Level, dispatch};

use crate::buffer::{scratch, zeroed_column};
use crate::column::Column;
use crate::error::{Error, Result};
use crate::rows::{BLOCK, sum};
use crate::segments::Segments;
use crate::workers::Workers;

/// The rows of short lists that make one task. Their columns fit the second-level cache.
const BATCH_ROWS: usize = 8 * BLOCK;
const DISPLACEMENT_FACTOR: f64 = 1.25;
const LEAST_MOVEMENT: f64 = 1e-6;

/// The reference's `ListRows`.
#[derive(Clone, Copy)]
pub struct ListRows<'a> {
    pub gains: Column<'a>,
    pub positions: &'a [f32],
    pub base_positions: Option<&'a [f32]>,
    pub weights: Option<Column<'a>>,
    pub counts: Option<Column<'a>>,
    pub clusters: Column<'a>,
}

/// The decoded rows of some lists, and room for one more column.
#[derive(Default)]
struct Decoded([Vec<f64>; 6]);

/// Each row's value. `terms` holds each list's slope, deviation and scale.
pub fn split_lists(
    workers: &Workers,
    lists: Segments,
    terms: &[[f64; 3]],
    rows: ListRows,
) -> Result<Vec<f64>> {
    let columns =
        [Some(rows.gains), rows.base_positions.map(Column::from), rows.weights, rows.counts];
    let mut columns = columns.into_iter().flatten().chain([rows.clusters]);
    if terms.len() != lists.count() || columns.any(|column| column.len() != rows.positions.len()) {
        return Err(Error::Misuse("the columns differ in length"));
    }
    let (level, batches) = (workers.level, lists.batches(BATCH_ROWS));
    let mut values = zeroed_column(workers, rows.positions.len())?;
    let tasks = batches.iter().zip(lists.spans_of(&batches, &mut values));
    workers.map_with(tasks, |decoded: &mut Decoded, (members, values)| {
        let span = lists.span(members);
        decoded.read(level, &rows, span.clone())?;
        dispatch!(level, _ => {
            for list in members.clone() {
                let run = lists.get(list).start - span.start..lists.get(list).end - span.start;
                if !run.is_empty() {
                    decoded.split(
                        run.clone(),
                        terms[list],
                        rows.counts.is_some(),
                        &mut values[run],
                    );
                }
            }
        });
        Ok(())
    })?;
    Ok(values)
}

impl Decoded {
    fn read(&mut self, level: Level, rows: &ListRows, span: Range<usize>) -> Result<()> {
        let [gains, positions, weights, counts, clusters, spare] = &mut self.0;
        let columns = [(Some(rows.gains), gains), (rows.weights, weights), (rows.counts, counts)];
        for (column, out) in columns.into_iter().chain([(Some(rows.clusters), clusters)]) {
            let out = scratch(out, span.len())?;
            match column {
                Some(column) => column.read_floats(level, span.start, out),
                None => out.fill(1.0),
            }
        }
        scratch(spare, span.len())?;
        let positions =
            scratch(positions, span.len())?.iter_mut().zip(&rows.positions[span.clone()]);
        dispatch!(level, _ => match rows.base_positions {
            Some(base) => {
                positions.zip(&base[span]).for_each(|((out, new), old)| *out = f64::from(new - old))
            }
            None => positions.for_each(|(out, &position)| *out = f64::from(position)),
        });
        Ok(())
    }

    #[inline(always)]
    fn split(
        &mut self,
        run: Range<usize>,
        [slope, deviation, scale]: [f64; 3],
        has_counts: bool,
        out: &mut [f64],
    ) {
        let [gains, positions, weights, counts, clusters, moves] = &mut self.0;
        let (gains, weights, clusters) =
            (&gains[run.clone()], &weights[run.clone()], &clusters[run.clone()]);
        let (positions, moves) = (&mut positions[run.clone()], &mut moves[run.clone()]);
        let (to_share, first) = (1.0 / sum(weights), positions[0]);
        let mean = first
            + dot(weights, positions, |weight, position| weight * to_share * (position - first));
        for ((moved, position), weight) in moves.iter_mut().zip(&mut *positions).zip(weights) {
            *position -= mean;
            *moved = weight * to_share * *position;
        }
        let total_moves = dot(moves, moves, |moved, _| moved.abs());
        let to_move_share = if total_moves > 0.0 { 1.0 / total_moves } else { 0.0 };
        let mean_gain = to_move_share * dot(moves, gains, |moved, gain| moved.abs() * gain);
        let remainder =
            deviation - slope * dot(moves, gains, |moved, gain| moved * (gain - mean_gain));

        let squares = match has_counts {
            true => {
                dot(moves, &counts[run], |moved, count| (moved * to_move_share).powi(2) / count)
            }
            false => dot(moves, moves, |moved, _| (moved * to_move_share).powi(2)),
        };
        let is_crossed = clusters.iter().any(|&cluster| cluster != clusters[0]);
        let displaces = is_crossed && total_moves > LEAST_MOVEMENT;
        let displaced = if displaces { (DISPLACEMENT_FACTOR * squares).min(0.5) } else { 0.0 };
        let factor = scale * to_share / (1.0 - displaced);
        for ((out, position), gain) in out.iter_mut().zip(&*positions).zip(gains) {
            *out = factor * (slope * position * (gain - mean_gain) + remainder);
        }
    }
}

/// The sum of a function of two columns, in four interleaved parts so that it vectorises.
#[inline(always)]
fn dot(first: &[f64], second: &[f64], term: impl Fn(f64, f64) -> f64) -> f64 {
    let ((first, first_rest), (second, second_rest)) =
        (first.as_chunks::<4>(), second.as_chunks::<4>());
    let mut parts = [0.0; 4];
    for (first, second) in first.iter().zip(second) {
        (0..4).for_each(|lane| parts[lane] += term(first[lane], second[lane]));
    }
    let whole = (parts[0] + parts[2]) + (parts[1] + parts[3]);
    first_rest.iter().zip(second_rest).fold(whole, |sum, (&a, &b)| sum + term(a, b))
}
