//! Sums the ranks of keys among evenly spread pivots, by reading one vector for each.
//!
//! Each even cell holds how many pivots lie before it, and its own few as offsets from its start.
//! The pivots that a full cell has no slot for are the *overflow*, which a [`RankIndex`] holds.

use bytemuck::{Pod, Zeroable};
use fearless_simd::{Level, Simd, SimdBase, SimdMask, dispatch, i32x8};

use super::rank_index::{RankIndex, bounds, suits_a_table};
use crate::buffer::scratch;
use crate::error::Result;
use crate::key::Key;

/// The pivots in a cell. One more slot, the last, holds the count.
const CAPACITY: usize = 7;
const SLOTS: usize = CAPACITY + 1;
/// The most pivots in a cell on average, at which one cell in a hundred is too full.
const MEAN_PIVOTS: f64 = 3.0;
/// With more than one pivot in this many in the overflow, the cells are no help.
const OVERFLOW_SHARE: usize = 8;
/// Keys go through each step this many at a time.
const BATCH: usize = 256;
/// The counts of this many keys are added up as a vector, and checked once.
const GROUP: usize = 8;

const OFFSET_BITS: u32 = 30;
/// After any offset. It fills the empty slots, and is added to each count.
const AFTER: i32 = 1 << OFFSET_BITS;
/// Added to the count of a full cell, which leaves out the overflow.
const FULL: i32 = 1 << 24;
const MAX_PIVOTS: usize = FULL as usize / GROUP;

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C, align(32))]
struct Cell([i32; SLOTS]);

#[derive(Clone, Copy, Default)]
struct Grid<K> {
    first: K,
    shift: u32,
    /// The cell of every key outside the others. It is marked as full, and counts nothing.
    outside: u32,
}

/// Where a batch of keys lies.
struct Located {
    cells: [u32; BATCH],
    offsets: [i32; BATCH],
}

impl<K: Key> Grid<K> {
    /// Returns whether an offset lost a bit, in a cell too wide for [`OFFSET_BITS`].
    #[inline(always)]
    fn locate(self, keys: &[K], out: &mut Located) -> bool {
        // Fewer than 32 bits are dropped, since there are many cells.
        let dropped = self.shift.saturating_sub(OFFSET_BITS);
        let (within, mut any_bits) = ((1 << (self.shift - dropped)) - 1, 0);
        for ((cell, offset), key) in out.cells.iter_mut().zip(&mut out.offsets).zip(keys) {
            // A key before the first wraps around, which may be into the last cell.
            let is_far =
                (*key < self.first) | (key.after(self.first) >> self.shift >> u32::BITS != 0);
            *cell = if is_far { self.outside } else { key.cell(self.first, self.shift) };
            *cell = self.outside.min(*cell);
            *offset = (key.cell(self.first, dropped) & within) as i32;
            any_bits |= key.cell(self.first, 0);
        }
        any_bits & ((1 << dropped) - 1) != 0
    }
}

#[derive(Default)]
pub struct CellIndex<K> {
    grid: Grid<K>,
    cells: Vec<Cell>,
    sizes: Vec<u32>,
    located: Box<Located>,
    pivots: Vec<K>,
    are_rounded: bool,
    queries: usize,
    /// Without cells, `overflow` ranks among all the pivots.
    has_cells: bool,
    overflowing: Vec<K>,
    overflow: RankIndex<K>,
}

impl<K: Key> CellIndex<K> {
    /// Prepares for about `queries` keys to be ranked among the `count` pivots of `fill`.
    pub fn build(
        &mut self,
        level: Level,
        fill: impl FnOnce(&mut Vec<K>),
        count: usize,
        queries: usize,
    ) -> Result<()> {
        self.pivots.clear();
        self.pivots.try_reserve(count)?;
        fill(&mut self.pivots);
        let (first, span) = bounds(level, &self.pivots);
        (self.queries, self.has_cells) = (queries, false);
        if !suits_a_table(span, count + queries) && (2 * BATCH..MAX_PIVOTS).contains(&count) {
            let shift = ((span as f64 * MEAN_PIVOTS / count as f64) as u64).max(1).ilog2();
            self.grid = Grid { first, shift, outside: (span >> shift) as u32 + 1 };
            self.fill_cells(level)?;
            self.has_cells = self.overflowing.len() * OVERFLOW_SHARE <= count;
        }
        match self.has_cells {
            true => self.overflow.build(level, &self.overflowing, 0),
            false => self.drop_cells(level),
        }
    }

    fn drop_cells(&mut self, level: Level) -> Result<()> {
        self.has_cells = false;
        self.overflow.build(level, &self.pivots, self.queries)
    }

    fn fill_cells(&mut self, level: Level) -> Result<()> {
        let (grid, count) = (self.grid, self.grid.outside as usize + 1);
        let (cells, sizes) = (scratch(&mut self.cells, count)?, scratch(&mut self.sizes, count)?);
        self.overflowing.clear();
        self.overflowing.try_reserve(self.pivots.len())?;
        self.are_rounded = false;
        dispatch!(level, _ => {
            cells.fill(Cell([AFTER; SLOTS]));
            sizes.fill(0);
            let (located, mut positions) = (&mut *self.located, [0; BATCH]);
            for pivots in self.pivots.chunks(BATCH) {
                self.are_rounded |= grid.locate(pivots, located);
                // In two loops, so that no read of a size waits on the address of a write.
                for ((position, &cell), &pivot) in
                    positions.iter_mut().zip(&located.cells).zip(pivots)
                {
                    let size = &mut sizes[cell as usize];
                    (*position, *size) = (cell * SLOTS as u32 + *size, *size + 1);
                    if *size as usize > CAPACITY {
                        *position = cell * SLOTS as u32 + CAPACITY as u32;
                        self.overflowing.push(pivot);
                    }
                }
                let slots: &mut [i32] = bytemuck::cast_slice_mut(cells);
                for (&position, &offset) in positions[..pivots.len()].iter().zip(&located.offsets) {
                    slots[position as usize] = offset;
                }
            }
            let (mut earlier, mut overflowed) = (0, 0);
            for (Cell(slots), &size) in cells.iter_mut().zip(&*sizes) {
                slots[CAPACITY] = AFTER + earlier;
                if size as usize > CAPACITY {
                    slots[CAPACITY] += FULL - overflowed;
                    overflowed += size as i32 - CAPACITY as i32;
                }
                earlier += size as i32;
            }
            cells[count - 1].0[CAPACITY] = AFTER + FULL;
        });
        Ok(())
    }

    /// What the cells leave out of the doubled rank of a key in a full cell.
    #[inline(always)]
    fn rest_of_rank<S: Simd>(&self, simd: S, key: K, cell: u32) -> u32 {
        let is_beyond = cell == self.grid.outside && key > self.grid.first;
        let in_cells = (self.pivots.len() - self.overflowing.len()) as u32;
        self.overflow.rank(simd, key) + if is_beyond { 2 * in_cells } else { 0 }
    }

    /// Adds up the doubled ranks of fewer than 2^28 keys.
    pub fn rank_sum(&mut self, level: Level, keys: &[K]) -> Result<u64> {
        if self.has_cells {
            match dispatch!(level, simd => self.sum_by_cells(simd, keys)) {
                Some(sum) => return Ok(sum),
                None => self.drop_cells(level)?,
            }
        }
        Ok(self.overflow.rank_sum(level, keys))
    }

    /// `None` after a tie of rounded offsets.
    #[inline(always)]
    fn sum_by_cells<S: Simd>(&mut self, simd: S, keys: &[K]) -> Option<u64> {
        let cells = &self.cells[..];
        let (zero, mut are_rounded, mut sum) = (i32x8::splat(simd, 0), self.are_rounded, 0);
        let (mut befores, mut afters) = (zero, zero);
        for keys in keys.chunks(BATCH) {
            let located = &mut *self.located;
            are_rounded |= self.grid.locate(keys, located);
            // The padding lands outside, before every slot.
            let padded = keys.len().next_multiple_of(GROUP);
            located.cells[keys.len()..padded].fill(self.grid.outside);
            located.offsets[keys.len()..padded].fill(0);
            let located = &*self.located;
            let groups = located.cells[..padded].as_chunks::<GROUP>().0.iter();
            let mut hard = 0_u32;
            for (at, (group, offsets)) in
                groups.zip(located.offsets.as_chunks::<GROUP>().0).enumerate()
            {
                let mut counts = zero;
                for (&cell, &key) in group.iter().zip(offsets) {
                    let pivots = i32x8::load_array_ref(simd, &cells[cell as usize].0);
                    befores -= pivots.simd_lt(key).to_vector();
                    afters -= pivots.simd_gt(key).to_vector();
                    counts += pivots;
                }
                // Eight times `AFTER` wraps around to 0.
                sum += 2 * (counts[CAPACITY] & (FULL - 1)) as u64;
                hard |= u32::from(counts[CAPACITY] >= FULL) << at;
            }
            while hard != 0 {
                let first = GROUP * hard.trailing_zeros() as usize;
                for (&key, &cell) in keys[first..].iter().zip(&located.cells[first..][..GROUP]) {
                    if cells[cell as usize].0[CAPACITY] >= AFTER + FULL {
                        sum += u64::from(self.rest_of_rank(simd, key, cell));
                    }
                }
                hard &= hard - 1;
            }
        }
        let [before, after] = [befores, afters]
            .map(|lanes| lanes.as_slice().iter().map(|&lane| lane as u64).sum::<u64>());
        let tied = SLOTS as u64 * keys.len().next_multiple_of(GROUP) as u64 - before - after;
        (tied == 0 || !are_rounded).then_some(sum + 2 * before + tied)
    }
}

impl Default for Located {
    fn default() -> Self {
        Self { cells: [0; BATCH], offsets: [0; BATCH] }
    }
}

#[cfg(test)]
mod tests {
    use fastrand::Rng;

    use super::*;
    use crate::workers::simd_levels;

    /// Returns whether the cells were still in use at the end.
    fn assert_ranks<K: Key>(pivots: &[i64], keys: &[i64]) -> bool {
        let narrow = |all: &[i64]| all.iter().map(|&key| K::truncate(key)).collect::<Vec<_>>();
        let (mut sorted, pivots, keys) = (narrow(pivots), narrow(pivots), narrow(keys));
        sorted.sort();
        let rank = |key| sorted.partition_point(|p| p < key) + sorted.partition_point(|p| p <= key);
        let mut index = CellIndex::default();
        for (_, level) in simd_levels() {
            index.build(level, |out| out.extend(&pivots), pivots.len(), 0).unwrap();
            for keys in keys.chunks(1).take(50).chain(keys.chunks(BATCH + 3)) {
                assert_eq!(
                    index.rank_sum(level, keys),
                    Ok(keys.iter().map(rank).sum::<usize>() as u64)
                );
            }
        }
        index.has_cells
    }

    #[test]
    fn a_key_before_pivots_that_span_all_keys_is_first() {
        for (first, step) in [(i32::MIN.into(), 1 << 20), (i64::MIN, 1 << 52)] {
            let pivots: Vec<_> =
                (0..4096_i64).map(|at| (first + 9).wrapping_add(at.wrapping_mul(step))).collect();
            let check = if first == i64::MIN { assert_ranks::<i64> } else { assert_ranks::<i32> };
            assert!(check(&pivots, &[first, first + 8, !first]));
        }
    }

    #[test]
    fn cells_rank_as_a_search_does() {
        let mut random = Rng::with_seed(6);
        for bits in [14, 24, 30, 45, 62] {
            let mut draw = |count, bits: u32| -> Vec<i64> {
                (0..count).map(|_| random.i64(-(1 << bits)..1 << bits)).collect()
            };
            let (mut pivots, mut keys) = (draw(3000, bits - 1), draw(2001, bits));
            // One cell is full, and some keys lie as far off as can be.
            pivots.extend([pivots[0]; 20]);
            keys.extend([i64::MIN, i64::MAX, i32::MIN.into(), i32::MAX.into()]);
            assert!(assert_ranks::<i64>(&pivots, &keys));
            assert!(bits > 30 || assert_ranks::<i32>(&pivots, &keys));

            // In a wide cell, these have the offsets of pivots, whether they tie or not.
            keys.extend(pivots.iter().flat_map(|&pivot| [pivot - 1, pivot, pivot + 1]));
            assert_eq!(assert_ranks::<i64>(&pivots, &keys), bits <= 30);
            assert!(bits > 30 || assert_ranks::<i32>(&pivots, &keys));
        }
    }
}
