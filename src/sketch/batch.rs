//! Adds a batch to a table, wholly or not at all.
//!
//! A small batch is checked first and then counted straight in. A large one is counted into tables
//! of its own, in one pass on all threads, and joins only once it has proved good.

use std::sync::{Mutex, PoisonError};

use super::counters::{Counters, PAGE_BITS};
use super::keys::key_of;
use super::pages::{MAX_PAGES, bits_to_drop};
use super::table::SketchTable;
use crate::column::{Column, Number};
use crate::error::{Error, Result};
use crate::rows::{BLOCK, CHUNK, Domain, Rows};
use crate::workers::{Workers, ranges};
use crate::{with_key, with_values};

/// From here on, threads save more than it costs to set up and merge their tables.
const LARGE_BATCH: usize = 1 << 20;
/// Counts add up in any order, so a thread keeps one table for all the tasks that it takes.
const COUNT_TASK: usize = 1 << 17;
/// Sums of weights depend on their order, so each task has a table, and rows enough to pay for it.
const WEIGHT_TASK: usize = 1 << 21;
/// The rows whose tables of weights exist at one time.
const WEIGHT_WAVE: usize = 16 * WEIGHT_TASK;
/// Spares sorted scores, whose range keeps growing, a long series of coarsenings.
const SAMPLE: usize = 4 * MAX_PAGES;

/// The label of the first non-click that has weight, which must be the `known` one, if any.
pub fn non_click(rows: &Rows, known: Option<i8>) -> Result<Option<i8>> {
    let (labels, is_present) =
        (rows.labels, |row| rows.weights.is_none_or(|w| w.value(row) != 0.0));
    let Some(row) = with_values!(labels, labels => (0..labels.len())
        .find(|&row| !labels[row].is(1) && is_present(row)))
    else {
        return Ok(known);
    };
    match [0, -1].into_iter().find(|&label| labels.value(row) == f64::from(label)) {
        Some(label) if known.is_some_and(|known| known != label) => {
            Err(Error::Fault { column: "labels", kind: "mixed_labels", row })
        }
        found => Ok(found.or(known)),
    }
}

pub fn add<C: Counters>(table: &mut SketchTable<C>, workers: &Workers, rows: &Rows) -> Result<()> {
    if let Some(row) = first_inexact(workers, rows.scores)? {
        check(workers, &Rows { weights: None, ..*rows })?;
        return Err(Error::Fault { column: "scores", kind: "inexact", row });
    }
    if rows.len() < LARGE_BATCH {
        check(workers, rows)?;
        return table.count(rows, &mut rows.reader(workers.level), 0..rows.len());
    }
    let counted = count_apart(workers, rows, table.shift())?;
    table.merge(workers.level, counted)
}

/// The first row whose score is an integer that a float64 cannot hold.
fn first_inexact(workers: &Workers, scores: Column) -> Result<Option<usize>> {
    if !matches!(scores, Column::I64(_) | Column::U64(_)) {
        return Ok(None);
    }
    let is_inexact =
        |size: u64| size.leading_zeros() + size.trailing_zeros() + f64::MANTISSA_DIGITS < u64::BITS;
    let found = workers.map(ranges(0..scores.len(), CHUNK), |mut chunk| {
        Ok(match scores {
            Column::I64(all) => chunk.find(|&row| is_inexact(all[row].unsigned_abs())),
            Column::U64(all) => chunk.find(|&row| is_inexact(all[row])),
            _ => None,
        })
    })?;
    Ok(found.into_iter().flatten().next())
}

fn check(workers: &Workers, rows: &Rows) -> Result<()> {
    let mut reader = rows.reader(workers.level);
    with_key!(rows.scores, K => {
        let (mut clicks, mut keys, mut weights) = ([0; BLOCK], [0 as K; BLOCK], Vec::new());
        for block in ranges(0..rows.len(), BLOCK) {
            reader.clicks(block.start, &mut clicks[..block.len()]);
            reader.keys(block.start, &mut keys[..block.len()]);
            if rows.weights.is_some() {
                weights.resize(block.len(), 0.0);
                reader.weights(block.start, &mut weights);
            }
        }
    });
    rows.verify(workers, Domain::Real, reader.seen)
}

/// The shift that an even sample of the rows needs. All of them cannot do with less.
fn shift_of_sample(rows: &Rows) -> u32 {
    let mut pages: Vec<u64> = (0..rows.len())
        .step_by(rows.len().div_ceil(SAMPLE))
        .filter(|&row| rows.weights.is_none_or(|weights| weights.value(row) > 0.0))
        .map(|row| key_of(rows.scores.value(row)) >> PAGE_BITS)
        .collect();
    pages.sort_unstable();
    bits_to_drop(pages.iter().copied())
}

/// Counts the rows into a new table. One that they will join lends its `shift`, as a start.
fn count_apart<C: Counters>(
    workers: &Workers,
    rows: &Rows,
    shift: Option<u32>,
) -> Result<SketchTable<C>> {
    let level = workers.level;
    let (wave, task) =
        if C::WEIGHTED { (WEIGHT_WAVE, WEIGHT_TASK) } else { (rows.len(), COUNT_TASK) };
    let least_shift = shift.unwrap_or(0).max(shift_of_sample(rows));
    let mut total = SketchTable::default();
    let mut all_seen = rows.reader(level).seen;
    for wave in ranges(0..rows.len(), wave) {
        let is_bucketed = total.shift().or(shift).is_some();
        let idle = Mutex::new(Vec::new());
        let lock = || idle.lock().unwrap_or_else(PoisonError::into_inner);
        let done = workers.map(ranges(wave, task), |range| {
            let (reused, mut reader) = (lock().pop(), rows.reader(level));
            let mut table =
                reused.map_or_else(|| SketchTable::part(level, is_bucketed, least_shift), Ok)?;
            table.count(rows, &mut reader, range)?;
            if C::WEIGHTED {
                return Ok((Some(table), reader.seen));
            }
            lock().push(table);
            Ok((None, reader.seen))
        })?;
        let mut tables = std::mem::take(&mut *lock());
        for (table, seen) in done {
            tables.extend(table);
            all_seen = all_seen | seen;
        }
        total.merge(level, merged(workers, tables)?)?;
    }
    rows.verify(workers, Domain::Real, all_seen)?;
    Ok(total)
}

/// Merges in rounds of pairs.
fn merged<C: Counters>(
    workers: &Workers,
    mut tables: Vec<SketchTable<C>>,
) -> Result<SketchTable<C>> {
    let level = workers.level;
    while tables.len() > 1 {
        let leaving = tables.split_off(tables.len().div_ceil(2));
        workers.map(tables.iter_mut().zip(leaving), |(table, other)| table.merge(level, other))?;
    }
    Ok(tables.pop().unwrap_or_default())
}
