//! Finds each row's bin among its slice's pivots, for rows that are never all in memory.

use super::rank_index::RankIndex;
use crate::buffer::{pieces, scratch, zeroed};
use crate::column::Column;
use crate::error::{Error, Result};
use crate::key::Key;
use crate::rows::{BLOCK, CHUNK, Rows};
use crate::segments::{Piece, Segments};
use crate::workers::{Workers, ranges};

/// Each thread builds its own index, which these many rows for each pivot pay for.
const ROWS_PER_PIVOT: usize = 4;

#[derive(Default)]
struct SliceIndex<K> {
    rank_index: RankIndex<K>,
    pivots: Vec<K>,
    /// The slice that the index was built for.
    slice: Option<usize>,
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
    let mut tasks = Vec::new();
    for segment in 0..slices.count() {
        let size = CHUNK.max(ROWS_PER_PIVOT * pivots_by_slice.get(segment).len());
        let cuts = ranges(slices.get(segment), size);
        tasks.try_reserve(cuts.len())?;
        tasks.extend(cuts.map(|rows| Piece { segment, rows }));
    }
    let (level, mut cells) = (workers.level, zeroed(rows.len())?);
    let outputs = pieces(&mut cells, tasks.iter().map(|piece| piece.rows.len()));
    workers.map_with(tasks.iter().zip(outputs), |own: &mut SliceIndex<K>, (piece, cells)| {
        let range = pivots_by_slice.get(piece.segment);
        if own.slice.replace(piece.segment) != Some(piece.segment) {
            let keys = scratch(&mut own.pivots, range.len())?;
            pivots.read_keys(level, range.start, keys);
            own.rank_index.build(level, keys, piece.rows.len())?;
        }
        // Keys fall as scores rise.
        let top = (2 * range.end + piece.segment) as u32;
        let (mut reader, mut keys, mut clicks) =
            (rows.reader(level), [K::FIRST; BLOCK], [0; BLOCK]);
        for (cells, block) in cells.chunks_mut(BLOCK).zip(ranges(piece.rows.clone(), BLOCK)) {
            reader.keys(block.start, &mut keys[..block.len()]);
            reader.clicks(block.start, &mut clicks[..block.len()]);
            own.rank_index.ranks(level, &keys[..block.len()], cells);
            for (cell, &click) in cells.iter_mut().zip(&clicks) {
                *cell = 2 * (top - *cell) + u32::from(click);
            }
        }
        Ok(())
    })?;
    Ok(cells)
}
