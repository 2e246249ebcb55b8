//! Small integers in place of ids: numbering a column's values, and sorting rows by those numbers.

use std::collections::HashMap;
use std::hash::Hash;
use std::ops::Range;
use std::sync::atomic::{AtomicU8, AtomicU16, AtomicU32, AtomicU64, Ordering::Relaxed};

use bytemuck::{Pod, Zeroable};
use foldhash::fast::FixedState;

use super::Text;
use crate::buffer::{collect, prefetch, zeroed, zeroed_column};
use crate::column::Column;
use crate::error::{Error, Result};
use crate::rows::{BLOCK, CHUNK, sample_rows};
use crate::segments::Segments;
use crate::workers::{Workers, ranges};

/// Each task has its own table of the values, which this many rows pay for.
const NUMBERING_ROWS: usize = 16 * CHUNK;
const SAMPLED_VALUES: usize = 256;
/// The rows for each of a task's cursors, and for each of its guesses at a code.
const ROWS_PER_CURSOR: usize = 8;
const ROWS_PER_SLOT: usize = 32;
/// The columns take turns, each with so many rows that its lines in the cache are used again.
const POSITIONS_AT_ONCE: usize = 8 * BLOCK;
/// How many rows ahead the memory of a write is asked for.
const LOOKAHEAD: usize = 128;
const PAGE_BYTES: usize = 4096;

/// Each row's code, and each code's first row. Codes count from 0, in the order of those rows.
pub struct Numbering {
    pub codes: Vec<u32>,
    pub first_rows: Vec<u32>,
}

/// The distinct values so far, each with its first row.
struct Dictionary<T> {
    code_of: HashMap<T, u32, FixedState>,
    entries: Vec<(T, u32)>,
}

impl<T: Copy + Eq + Hash> Dictionary<T> {
    fn new() -> Self {
        Self { code_of: HashMap::default(), entries: Vec::new() }
    }

    #[inline(always)]
    fn code(&mut self, value: T, row: u32) -> Result<u32> {
        self.code_of.get(&value).copied().map_or_else(|| self.insert(value, row), Ok)
    }

    #[cold]
    fn insert(&mut self, value: T, row: u32) -> Result<u32> {
        self.code_of.try_reserve(1)?;
        self.entries.try_reserve(1)?;
        self.code_of.insert(value, self.entries.len() as u32);
        self.entries.push((value, row));
        Ok(self.entries.len() as u32 - 1)
    }
}

pub fn number_integers(workers: &Workers, ids: Column) -> Result<Numbering> {
    let level = workers.level;
    let read = |rows: Range<usize>, out: &mut [i64]| _ = ids.read_keys(level, rows.start, out);
    // Hours, campaigns and the codes of categories differ in their last bits.
    number(workers, ids.len(), read, |id| Some(id as usize))
}

pub fn number_text(workers: &Workers, text: &Text) -> Result<Numbering> {
    let read = |rows, out: &mut [_]| text.for_each(rows, |index, bytes| out[index] = bytes);
    number(workers, text.rows(), read, |_| None)
}

/// The rows of one task of [`number`]. The codes do not depend on it.
///
/// One thread merges the tasks' dictionaries, so tasks are short only where a sample shows few
/// values.
fn task_rows<T: Copy + Default + Eq + Hash>(
    rows: usize,
    read: impl Fn(Range<usize>, &mut [T]),
) -> Result<usize> {
    let long = NUMBERING_ROWS.min(rows / 4).max(CHUNK);
    if long == CHUNK {
        return Ok(long);
    }
    let (mut sample, mut value) = (Dictionary::new(), [T::default()]);
    for row in sample_rows(rows, SAMPLED_VALUES) {
        read(row..row + 1, &mut value);
        sample.code(value[0], 0)?;
    }
    Ok(if 2 * sample.entries.len() <= SAMPLED_VALUES { CHUNK } else { long })
}

/// A value with a `slot` is looked for there first, which saves hashing it.
pub(super) fn number<T: Copy + Default + Eq + Hash + Send>(
    workers: &Workers,
    rows: usize,
    read: impl Fn(Range<usize>, &mut [T]) + Sync,
    slot: impl Fn(T) -> Option<usize> + Sync,
) -> Result<Numbering> {
    u32::try_from(rows).map_err(|_| Error::Misuse("too many rows to group"))?;
    let (mut codes, size) = (zeroed_column::<u32>(workers, rows)?, task_rows(rows, &read)?);
    let found =
        workers.map(codes.chunks_mut(size).zip(ranges(0..rows, size)), |(codes, task)| {
            let (mut own, mut values) = (Dictionary::new(), [T::default(); BLOCK]);
            let slots =
                slot(T::default()).map_or(0, |_| task.len() / ROWS_PER_SLOT).next_power_of_two();
            let mut recent = collect((0..slots).map(|_| (T::default(), u32::MAX)))?;
            let mut missed = [0; BLOCK];
            for (codes, block) in codes.chunks_mut(BLOCK).zip(ranges(task, BLOCK)) {
                read(block.clone(), &mut values[..block.len()]);
                let mut count = 0;
                for (at, (code, &value)) in codes.iter_mut().zip(&values).enumerate() {
                    let held = slot(value).map(|slot| recent[slot & (slots - 1)]);
                    *code = held.filter(|held| held.0 == value).map_or(u32::MAX, |held| held.1);
                    if *code == u32::MAX {
                        (missed[count % BLOCK], count) = (at, count + 1);
                    }
                }
                for &at in &missed[..count] {
                    codes[at] = own.code(values[at], (block.start + at) as u32)?;
                    if let Some(slot) = slot(values[at]) {
                        recent[slot & (slots - 1)] = (values[at], codes[at]);
                    }
                }
            }
            Ok(own.entries)
        })?;

    let (mut all, mut tables) = (Dictionary::new(), Vec::new());
    for entries in found {
        let mut table = zeroed(entries.len())?;
        for (code, (value, row)) in table.iter_mut().zip(entries) {
            *code = all.code(value, row)?;
        }
        tables.push(table);
    }
    workers.map(codes.chunks_mut(size).zip(tables).skip(1), |(codes, table)| {
        codes.iter_mut().for_each(|code| *code = table[*code as usize]);
        Ok(())
    })?;
    Ok(Numbering { codes, first_rows: collect(all.entries.iter().map(|&(_, row)| row))? })
}

/// Each row's segment.
pub fn segment_codes(workers: &Workers, segments: Segments, rows: usize) -> Result<Vec<u32>> {
    let (mut codes, batches) = (zeroed_column(workers, rows)?, segments.batches(CHUNK));
    workers.map(
        batches.iter().zip(segments.spans_of(&batches, &mut codes)),
        |(members, codes)| {
            let origin = segments.span(members).start;
            for segment in members.clone() {
                let rows = segments.get(segment);
                codes[rows.start - origin..rows.end - origin].fill(segment as u32);
            }
            Ok(())
        },
    )?;
    Ok(codes)
}

/// A value that threads can store all over one vector, as cheaply as one thread can.
pub trait Scattered: Pod + Send + Sync {
    type Atomic: Zeroable + Send + Sync;
    fn store(self, atomic: &Self::Atomic);
    fn from_atomic(atomic: Self::Atomic) -> Self;
}

macro_rules! scattered {
    ($($value:ty, $atomic:ty;)*) => {$(
        impl Scattered for $value {
            type Atomic = $atomic;
            #[inline(always)]
            fn store(self, atomic: &$atomic) {
                atomic.store(self, Relaxed);
            }
            #[inline(always)]
            fn from_atomic(atomic: $atomic) -> Self {
                atomic.into_inner()
            }
        }
    )*};
}

scattered! { u8, AtomicU8; u16, AtomicU16; u32, AtomicU32; u64, AtomicU64; }

/// A column, and the room for it in another order.
pub struct Moving<'a, T: Scattered> {
    values: &'a [T],
    moved: Vec<T::Atomic>,
}

impl<'a, T: Scattered> Moving<'a, T> {
    pub fn new(workers: &Workers, values: &'a [T]) -> Result<Self> {
        Ok(Self { values, moved: zeroed_column(workers, values.len())? })
    }

    pub fn finish(self) -> Vec<T> {
        self.moved.into_iter().map(T::from_atomic).collect()
    }
}

/// A [`Moving`] column of any type.
pub trait Scatter: Sync {
    /// Moves the rows from `start` on to these positions, unless one is out of range.
    fn scatter(&self, start: usize, positions: &[u32]) -> Option<()>;

    /// Makes the system provide the memory for these positions.
    fn touch(&self, positions: Range<usize>);
}

impl<T: Scattered> Scatter for Moving<'_, T> {
    fn scatter(&self, start: usize, positions: &[u32]) -> Option<()> {
        let values = self.values.get(start..start + positions.len())?;
        let write = |position: u32, value: &T| {
            self.moved.get(position as usize).map(|target| value.store(target))
        };
        let (early, last) = positions.split_at(positions.len().saturating_sub(LOOKAHEAD));
        let ahead = &positions[last.len()..];
        for ((&position, value), &ahead) in early.iter().zip(values).zip(ahead) {
            // A write that misses the cache holds up all the writes behind it.
            prefetch(self.moved.as_ptr().wrapping_add(ahead as usize), 1);
            write(position, value)?;
        }
        last.iter().zip(&values[early.len()..]).try_for_each(|(&at, value)| write(at, value))?;
        Some(())
    }

    fn touch(&self, positions: Range<usize>) {
        let on_each_page = self.moved[positions].iter().step_by(PAGE_BYTES / size_of::<T>());
        on_each_page.for_each(|atomic| T::zeroed().store(atomic));
    }
}

/// A stable counting sort of any columns. Returns where each code starts, and then the end.
pub fn sort_by_code<C: Copy + Into<u32> + Sync>(
    workers: &Workers,
    codes: &[C],
    count: usize,
    columns: &[&dyn Scatter],
) -> Result<Vec<i64>> {
    u32::try_from(codes.len()).map_err(|_| Error::Misuse("too many rows to group"))?;
    let task_rows = (2 * CHUNK).max(ROWS_PER_CURSOR * count);
    let mut cursors = workers.map(ranges(0..codes.len(), task_rows), |task| {
        // The first tasks write all over the columns, and would otherwise take most page faults.
        columns.iter().for_each(|column| column.touch(task.clone()));
        let mut sizes = zeroed::<u32>(count)?;
        for &code in &codes[task] {
            let size = sizes.get_mut(code.into() as usize);
            *size.ok_or(Error::Misuse("a code is out of range"))? += 1;
        }
        Ok(sizes)
    })?;
    let (mut offsets, mut start) = (zeroed(count + 1)?, 0);
    for (code, end) in offsets[1..].iter_mut().enumerate() {
        for own in &mut cursors {
            start += std::mem::replace(&mut own[code], start);
        }
        *end = start.into();
    }

    workers.map(ranges(0..codes.len(), task_rows).zip(cursors), |(task, mut cursors)| {
        let mut positions = [0; POSITIONS_AT_ONCE];
        for rows in ranges(task, POSITIONS_AT_ONCE) {
            for (position, &code) in positions.iter_mut().zip(&codes[rows.clone()]) {
                let cursor = cursors.get_mut(code.into() as usize).ok_or(Error::InputChanged)?;
                (*position, *cursor) = (*cursor, cursor.wrapping_add(1));
            }
            let scatter =
                |column: &&dyn Scatter| column.scatter(rows.start, &positions[..rows.len()]);
            columns.iter().try_for_each(scatter).ok_or(Error::InputChanged)?;
        }
        Ok(())
    })?;
    Ok(offsets)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::workers::on_all_workers;

    #[test]
    fn rows_sort_stably_by_the_first_appearance_of_their_ids() {
        let mut random = fastrand::Rng::with_seed(4);
        let ids: Vec<i64> =
            (0..5 * CHUNK).map(|row| random.i64(0..=row as i64 / 999) << 40).collect();
        let first_row = |id| ids.iter().position(|&other| other == id);
        let firsts: HashMap<_, _> = (0..400).map(|id| (id << 40, first_row(id << 40))).collect();
        let rows: Vec<u32> = (0..ids.len() as u32).collect();
        let mut expected = rows.clone();
        expected.sort_by_key(|&row| firsts[&ids[row as usize]]);
        on_all_workers(|workers| {
            let Numbering { codes, first_rows } = number_integers(workers, ids[..].into()).unwrap();
            let column = Moving::new(workers, &rows).unwrap();
            sort_by_code(workers, &codes, first_rows.len(), &[&column]).unwrap();
            assert_eq!(column.finish(), expected);
        });
    }
}
