//! Finds each row's bin among its slice's pivots, for rows that are never all in memory.

use std::sync::OnceLock;

use fearless_simd::dispatch;

use super::bitmap_index::BitmapIndex;
use super::rank_index::RankIndex;
use super::rare_class::index_of_pivots;
use crate::buffer::{collect, pieces, scratch, zeroed_column};
use crate::column::Column;
use crate::error::{Error, Result};
use crate::key::Key;
use crate::rows::{BLOCK, CHUNK, Rows};
use crate::segments::Segments;
use crate::workers::{Workers, ranges};

/// A slice with fewer rows in a batch does not repay a bitmap index.
const BITMAP_ROWS: usize = 1 << 13;
/// A bitmap index takes about 20 bytes for each pivot, so more pivots than this get none.
const MOST_INDEXED_PIVOTS: usize = 1 << 20;
/// With more pivots than this for each row, binary searches take less time than building an index.
const PIVOTS_PER_ROW: usize = 1;
/// Up to this many rows, slices do better with one thread each than by taking turns with all.
const LARGE_SLICE: usize = 4 * CHUNK;
const TASK_ROWS: usize = 16 * BLOCK;

/// The bitmap index of each slice's pivots, from the first batch that has enough rows of the slice.
/// It is `None` if those rows showed that it would be slow.
pub struct KeptIndexes<K>(Vec<OnceLock<Option<Box<BitmapIndex<K>>>>>);

/// The rising and distinct pivots of each slice. They have the type of the scores.
#[derive(Clone, Copy)]
pub struct Pivots<'a> {
    pub scores: Column<'a>,
    pub slices: Segments<'a>,
}

#[derive(Default)]
struct SliceScratch<K> {
    rank_index: RankIndex<K>,
    keys: Vec<K>,
}

/// The way to rank one slice's rows in one batch.
#[derive(Clone, Copy)]
enum Lookup<'a, K> {
    Bitmap(&'a BitmapIndex<K>),
    Index(&'a RankIndex<K>),
    Search(Column<'a>),
}

impl<K: Key> KeptIndexes<K> {
    pub fn new(pivots: Pivots) -> Result<Self> {
        if u32::try_from(4 * pivots.scores.len() + 2 * pivots.slices.count()).is_err() {
            return Err(Error::Misuse("every cell has a 32-bit number"));
        }
        let has_room = pivots.scores.len() <= MOST_INDEXED_PIVOTS;
        let count = if has_room { pivots.slices.count() } else { 0 };
        Ok(Self(collect((0..count).map(|_| OnceLock::new()))?))
    }

    /// Each row's cell: twice its bin, plus one for a click. Every call takes the same `pivots`.
    ///
    /// A slice's `n` pivots make `2 n + 1` bins, from the lowest scores up: below the first pivot,
    /// equal to it, between it and the second, and so on. One slice's bins follow another's.
    pub fn find_cells(
        &self,
        workers: &Workers,
        pivots: Pivots,
        rows: &Rows,
        slices: Segments,
    ) -> Result<Vec<u32>> {
        if pivots.slices.count() != slices.count() {
            return Err(Error::Misuse("each slice has its pivots"));
        }
        let find_in_slice =
            |workers: &Workers, room: &mut SliceScratch<K>, (slice, cells): (usize, &mut [u32])| {
                let (own, rows) = (pivots.slices.get(slice), rows.slice(slices.get(slice)));
                let top = (2 * own.end + slice) as u32;
                let lookup = self.lookup(workers, slice, pivots.scores.slice(own), &rows, room)?;
                lookup.write_cells(workers, &rows, top, cells)
            };
        let (level, mut cells) = (workers.level, zeroed_column(workers, rows.len())?);
        let outputs = pieces(&mut cells, (0..slices.count()).map(|slice| slices.get(slice).len()));
        let with_rows = outputs.enumerate().filter(|(_, cells)| !cells.is_empty());
        let (large, small): (Vec<_>, Vec<_>) =
            with_rows.partition(|(_, cells)| cells.len() > LARGE_SLICE);
        workers.map_with(small.into_iter(), |room, task| {
            find_in_slice(&Workers::serial(level), room, task)
        })?;
        large
            .into_iter()
            .try_for_each(|task| find_in_slice(workers, &mut SliceScratch::default(), task))?;
        Ok(cells)
    }

    fn lookup<'a>(
        &'a self,
        workers: &Workers,
        slice: usize,
        pivots: Column<'a>,
        rows: &Rows,
        SliceScratch { rank_index, keys }: &'a mut SliceScratch<K>,
    ) -> Result<Lookup<'a, K>> {
        if let Some(kept) = self.0.get(slice) {
            if kept.get().is_none() && rows.len() >= BITMAP_ROWS {
                let index = index_of_pivots(workers, rows, keys_of(workers, pivots, keys)?)?;
                kept.get_or_init(|| index.map(Box::new));
            }
            if let Some(Some(bitmap)) = kept.get() {
                return Ok(Lookup::Bitmap(bitmap));
            }
        }
        if pivots.len() > PIVOTS_PER_ROW * rows.len() {
            return Ok(Lookup::Search(pivots));
        }
        rank_index.build(workers.level, keys_of(workers, pivots, keys)?, rows.len())?;
        Ok(Lookup::Index(rank_index))
    }
}

fn keys_of<'a, K: Key>(workers: &Workers, pivots: Column, room: &'a mut Vec<K>) -> Result<&'a [K]> {
    let keys = scratch(room, pivots.len())?;
    pivots.read_keys(workers.level, 0, keys);
    Ok(keys)
}

impl<K: Key> Lookup<'_, K> {
    /// The cells of one slice, whose highest bin is `top`.
    fn write_cells(
        self,
        workers: &Workers,
        rows: &Rows,
        top: u32,
        cells: &mut [u32],
    ) -> Result<()> {
        let (level, tasks) = (workers.level, ranges(0..rows.len(), TASK_ROWS));
        workers.map(cells.chunks_mut(TASK_ROWS).zip(tasks), |(cells, task)| {
            let (mut reader, mut ranker) = (rows.reader(level), None);
            let (mut keys, mut clicks) = ([K::FIRST; BLOCK], [0; BLOCK]);
            for (cells, block) in cells.chunks_mut(BLOCK).zip(ranges(task, BLOCK)) {
                let keys = &mut keys[..block.len()];
                reader.clicks(block.start, &mut clicks[..block.len()]);
                match self {
                    Self::Bitmap(index) => {
                        let ranker = ranker.get_or_insert_with(|| index.ranker(level, rows.scores));
                        cells.copy_from_slice(ranker.rank_rows(&mut reader, block));
                    }
                    Self::Index(index) => {
                        reader.keys(block.start, keys);
                        index.ranks(level, keys, cells);
                    }
                    Self::Search(pivots) => {
                        reader.keys(block.start, keys);
                        search(pivots, keys, cells);
                    }
                }
                // Keys fall as scores rise, so the ranks count down from the top.
                dispatch!(level, _ => {
                    for (cell, &click) in cells.iter_mut().zip(&clicks) {
                        *cell = 2 * (top - *cell) + u32::from(click);
                    }
                });
            }
            Ok(())
        })?;
        Ok(())
    }
}

/// Writes the doubled rank of each key among at least one pivot.
///
/// Several keys take each step of a binary search together, so that their loads overlap.
fn search<K: Key>(pivots: Column, keys: &[K], ranks: &mut [u32]) {
    const TOGETHER: usize = 64;
    for (keys, ranks) in keys.chunks(TOGETHER).zip(ranks.chunks_mut(TOGETHER)) {
        // Each position ends at the last pivot that is not above the score, or else at the first.
        let (positions, mut found) = (&mut [0; TOGETHER][..keys.len()], [K::FIRST; TOGETHER]);
        let mut left = pivots.len();
        while left > 1 {
            let half = left / 2;
            pivots.slice(half..pivots.len()).keys_at(positions, &mut found);
            for ((position, pivot), key) in positions.iter_mut().zip(&found).zip(keys) {
                *position += std::hint::select_unpredictable(pivot >= key, half, 0);
            }
            left -= half;
        }
        pivots.keys_at(positions, &mut found);
        for (at, (rank, &key)) in ranks.iter_mut().zip(keys).enumerate() {
            let above = (pivots.len() - 1 - positions[at]) as u32;
            *rank = 2 * above + u32::from(found[at] < key) + u32::from(found[at] <= key);
        }
    }
}
