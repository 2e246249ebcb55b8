//! Finds each row's bin among its slice's pivots, for rows that are never all in memory.

use fearless_simd::{Level, dispatch};

use super::bitmap_index::BitmapIndex;
use super::rank_index::RankIndex;
use super::rare_class::index_of_pivots;
use crate::buffer::{pieces, prefetch, scratch, zeroed};
use crate::column::Column;
use crate::error::{Error, Result};
use crate::key::Key;
use crate::rows::{BLOCK, CHUNK, Rows};
use crate::segments::Segments;
use crate::workers::{Workers, ranges};

/// A slice with fewer rows, or with fewer rows for each pivot, does not repay a bitmap index.
const BITMAP_ROWS: usize = 1 << 13;
const BITMAP_ROWS_PER_PIVOT: usize = 2;
/// Up to this many rows, slices do better with one thread each than by taking turns with all.
const LARGE_SLICE: usize = 4 * CHUNK;
const TASK_ROWS: usize = 16 * BLOCK;
/// How many rows ahead a cell's total is asked for.
const LOOKAHEAD: usize = 48;

#[derive(Default)]
struct SliceScratch<K> {
    rank_index: RankIndex<K>,
    pivots: Vec<K>,
}

/// Each row's cell: twice its bin, plus one for a click.
///
/// A slice's `n` distinct pivots make `2 n + 1` bins, from the lowest scores up: below the first
/// pivot, equal to it, between it and the second, and so on. One slice's bins follow another's.
pub fn find_cells<K: Key>(
    workers: &Workers,
    rows: &Rows,
    slices: Segments,
    pivots: Column,
    pivots_by_slice: Segments,
) -> Result<Vec<u32>> {
    if pivots_by_slice.count() != slices.count()
        || u32::try_from(4 * pivots.len() + 2 * slices.count()).is_err()
    {
        return Err(Error::Misuse("each slice has its pivots, and every cell a 32-bit number"));
    }
    let find_in_slice = |workers: &Workers,
                         room: &mut SliceScratch<K>,
                         (slice, cells): (usize, &mut [u32])| {
        if cells.is_empty() {
            return Ok(());
        }
        let range = pivots_by_slice.get(slice);
        let keys = scratch(&mut room.pivots, range.len())?;
        pivots.read_keys(workers.level, range.start, keys);
        // Keys fall as scores rise.
        let top = (2 * range.end + slice) as u32;
        write_cells(workers, &rows.slice(slices.get(slice)), keys, &mut room.rank_index, top, cells)
    };
    let (level, mut cells) = (workers.level, zeroed(rows.len())?);
    let outputs = pieces(&mut cells, (0..slices.count()).map(|slice| slices.get(slice).len()));
    let (large, small): (Vec<_>, Vec<_>) =
        outputs.enumerate().partition(|(_, cells)| cells.len() > LARGE_SLICE);
    workers.map_with(small.into_iter(), |room, task| {
        find_in_slice(&Workers::serial(level), room, task)
    })?;
    large
        .into_iter()
        .try_for_each(|task| find_in_slice(workers, &mut SliceScratch::default(), task))?;
    Ok(cells)
}

/// The cells of one slice, whose highest bin is `top`.
fn write_cells<K: Key>(
    workers: &Workers,
    rows: &Rows,
    pivots: &[K],
    rank_index: &mut RankIndex<K>,
    top: u32,
    cells: &mut [u32],
) -> Result<()> {
    let level = workers.level;
    let mut bitmap: Option<BitmapIndex<K>> = None;
    if rows.len() >= BITMAP_ROWS.max(BITMAP_ROWS_PER_PIVOT * pivots.len()) {
        bitmap = index_of_pivots(workers, rows, pivots)?;
    }
    if bitmap.is_none() {
        rank_index.build(level, pivots, rows.len())?;
    }
    let rank_index = &*rank_index;
    workers.map(
        cells.chunks_mut(TASK_ROWS).zip(ranges(0..rows.len(), TASK_ROWS)),
        |(cells, task)| {
            let mut ranker = bitmap.as_ref().map(|index| index.ranker(level, rows.scores));
            let (mut reader, mut keys, mut clicks) =
                (rows.reader(level), [K::FIRST; BLOCK], [0; BLOCK]);
            for (cells, block) in cells.chunks_mut(BLOCK).zip(ranges(task, BLOCK)) {
                reader.clicks(block.start, &mut clicks[..block.len()]);
                if let Some(ranker) = &mut ranker {
                    cells.copy_from_slice(ranker.rank_rows(&mut reader, block));
                } else {
                    reader.keys(block.start, &mut keys[..block.len()]);
                    rank_index.ranks(level, &keys[..block.len()], cells);
                }
                dispatch!(level, _ => {
                    for (cell, &click) in cells.iter_mut().zip(&clicks) {
                        *cell = 2 * (top - *cell) + u32::from(click);
                    }
                });
            }
            Ok(())
        },
    )?;
    Ok(())
}

/// Adds each row's weight to the total of its cell, in the order of the rows.
pub fn add_to_cells(
    level: Level,
    totals: &mut [f64],
    cells: &[u32],
    weights: Option<Column>,
) -> Result<()> {
    if weights.is_some_and(|weights| weights.len() != cells.len()) {
        return Err(Error::Misuse("the columns differ in length"));
    }
    let mut block_weights = [1.0; BLOCK];
    for block in ranges(0..cells.len(), BLOCK) {
        if let Some(weights) = weights {
            weights.read_floats(level, block.start, &mut block_weights[..block.len()]);
        }
        for (row, &weight) in block.zip(&block_weights) {
            // The totals are far larger than the second-level cache.
            let ahead = cells.get(row + LOOKAHEAD).unwrap_or(&0);
            prefetch(totals.as_ptr().wrapping_add(*ahead as usize), 1);
            *totals
                .get_mut(cells[row] as usize)
                .ok_or(Error::Misuse("a cell is out of range"))? += weight;
        }
    }
    Ok(())
}
