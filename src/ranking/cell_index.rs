//! Ranks keys among evenly spread pivots, such as a bucket's, by reading one cache line each.
//!
//! Each even cell holds its own few pivots, and the number of those before it. The pivots of the
//! cells that are too full, and the keys that land there, go to a [`RankIndex`].

use bytemuck::{Pod, Zeroable};
use fearless_simd::{Level, Simd, SimdBase, SimdMask, dispatch};

use super::rank_index::{RankIndex, bounds, compare, suits_a_table};
use crate::buffer::scratch;
use crate::error::Result;
use crate::key::Key;

/// The pivots in a cell. One more slot, the last, holds the count.
const CAPACITY: usize = 7;
const SLOTS: usize = CAPACITY + 1;
/// The most pivots in a cell on average, at which one cell in a hundred is too full.
const MEAN_PIVOTS: f64 = 3.0;
/// With more than one pivot in this many in full cells, the cells are no help.
const CROWDED_SHARE: usize = 8;
/// Keys go through each step this many at a time.
const BATCH: usize = 256;

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C, align(64))]
struct CacheLine([u64; 8]);

#[derive(Default)]
pub struct CellIndex<K> {
    first: K,
    shift: u32,
    /// None are in use if every pivot is in the crowd.
    cell_count: usize,
    /// The count of a cell is that of all earlier pivots. A full cell, and the last, have the
    /// complement of the count of those that are not in the crowd.
    lines: Vec<CacheLine>,
    sizes: Vec<u32>,
    crowd: Vec<K>,
    crowd_index: RankIndex<K>,
}

impl<K: Key> CellIndex<K> {
    /// Prepares for about `queries` keys to be ranked among `pivots`.
    pub fn build(&mut self, level: Level, pivots: &[K], queries: usize) -> Result<()> {
        let (first, span) = bounds(level, pivots);
        self.cell_count = 0;
        if !suits_a_table(span, pivots.len() + queries) && pivots.len() < i32::MAX as usize {
            let width = span as f64 * MEAN_PIVOTS / pivots.len() as f64;
            (self.first, self.shift) = (first, (width as u64).max(1).ilog2());
            self.fill(pivots, (span >> self.shift) as usize + 1)?;
            if self.crowd.len() * CROWDED_SHARE <= pivots.len() {
                self.cell_count = (span >> self.shift) as usize + 1;
                return self.crowd_index.build(level, &self.crowd, 0);
            }
        }
        self.crowd_index.build(level, pivots, queries)
    }

    fn fill(&mut self, pivots: &[K], count: usize) -> Result<()> {
        let lines = (count * SLOTS * size_of::<K>()).div_ceil(size_of::<CacheLine>());
        let slots: &mut [K] = bytemuck::cast_slice_mut(scratch(&mut self.lines, lines)?);
        let (sizes, crowd) = (scratch(&mut self.sizes, count)?, &mut self.crowd);
        slots.fill(K::LAST);
        sizes.fill(0);
        crowd.clear();
        crowd.try_reserve(pivots.len())?;
        let (first, shift, mut positions) = (self.first, self.shift, [0; BATCH]);
        // In two loops, so that no read of a size waits on the address of a write.
        for pivots in pivots.chunks(BATCH) {
            for (position, &pivot) in positions.iter_mut().zip(pivots) {
                let cell = pivot.cell(first, shift) as usize;
                let size = sizes[cell];
                sizes[cell] += 1;
                *position = cell * SLOTS + CAPACITY.min(size as usize);
                if size as usize >= CAPACITY {
                    crowd.push(pivot);
                }
            }
            pivots.iter().zip(&positions).for_each(|(&pivot, &position)| slots[position] = pivot);
        }
        let (mut earlier, mut in_crowd) = (0, 0);
        for (at, (cell, &size)) in
            slots.as_chunks_mut::<SLOTS>().0.iter_mut().zip(&*sizes).enumerate()
        {
            cell[CAPACITY] = K::truncate(earlier);
            // The last cell would take the padding for a pivot that equals the last key.
            if size as usize > CAPACITY || at + 1 == count {
                crowd.extend_from_slice(&cell[..CAPACITY.min(size as usize)]);
                cell[CAPACITY] = K::truncate(!(earlier - in_crowd));
                in_crowd += i64::from(size);
            }
            earlier += i64::from(size);
        }
        Ok(())
    }

    #[inline(always)]
    fn cells(&self) -> &[[K; SLOTS]] {
        &bytemuck::cast_slice::<_, K>(&self.lines).as_chunks().0[..self.cell_count]
    }

    /// A key's cell and the count in it, unless the key must be ranked in the crowd.
    #[inline(always)]
    fn find(cells: &[[K; SLOTS]], first: K, shift: u32, key: K) -> Option<(&[K; SLOTS], u32)> {
        let cell = cells.get((key.after(first) >> shift) as usize)?;
        let earlier: i64 = cell[CAPACITY].into();
        (earlier >= 0).then_some((cell, earlier as u32))
    }

    /// The doubled rank of such a key.
    #[inline(always)]
    fn rank_in_crowd<S: Simd>(&self, simd: S, key: K) -> u32 {
        let cells = self.cells();
        let cell = ((key.after(self.first) >> self.shift) as usize).min(cells.len() - 1);
        let earlier: i64 = if key < self.first { 0 } else { !cells[cell][CAPACITY].into() };
        2 * earlier as u32 + self.crowd_index.rank(simd, key)
    }

    /// Writes the doubled rank of each key.
    pub fn ranks(&self, level: Level, keys: &[K], out: &mut [u32]) {
        if self.cell_count == 0 {
            return self.crowd_index.ranks(level, keys, out);
        }
        dispatch!(level, simd => {
            let (cells, first, shift, mut hard) = (self.cells(), self.first, self.shift, [0; BATCH]);
            for (out, keys) in out.chunks_mut(BATCH).zip(keys.chunks(BATCH)) {
                let mut count = 0;
                for (at, (out, &key)) in out.iter_mut().zip(keys).enumerate() {
                    let Some((cell, earlier)) = Self::find(cells, first, shift, key) else {
                        (hard[count % BATCH], count) = (at as u8, count + 1);
                        continue;
                    };
                    let (mut befores, mut afters) = (0, 0);
                    for start in (0..SLOTS).step_by(K::WINDOW) {
                        let (before, after) = compare(simd, &cell[start..], key);
                        befores |= before.to_bitmask() << start;
                        afters |= after.to_bitmask() << start;
                    }
                    let within = (1 << CAPACITY) - 1;
                    *out = 2 * earlier + (befores & within).count_ones() + (!afters & within).count_ones();
                }
                for &at in &hard[..count] {
                    out[usize::from(at)] = self.rank_in_crowd(simd, keys[usize::from(at)]);
                }
            }
        });
    }

    /// Adds up the doubled ranks of fewer than 2^28 keys.
    pub fn rank_sum(&self, level: Level, keys: &[K]) -> u64 {
        if self.cell_count == 0 {
            return self.crowd_index.rank_sum(level, keys);
        }
        dispatch!(level, simd => {
            let (cells, first, shift) = (self.cells(), self.first, self.shift);
            let (mut hard, mut sum) = ([K::FIRST; BATCH], 0);
            let mut balances = [K::Window::splat(simd, K::truncate(0)); 2];
            for keys in keys.chunks(BATCH) {
                let (mut count, mut earliers) = (0, 0);
                for &key in keys {
                    let Some((cell, earlier)) = Self::find(cells, first, shift, key) else {
                        (hard[count % BATCH], count) = (key, count + 1);
                        continue;
                    };
                    earliers += u64::from(earlier);
                    for (balance, window) in balances.iter_mut().zip(cell.chunks(K::WINDOW)) {
                        let (before, after) = compare(simd, window, key);
                        *balance += after.to_vector() - before.to_vector();
                    }
                }
                sum += 2 * earliers + (CAPACITY * (keys.len() - count)) as u64;
                for &key in &hard[..count] {
                    sum += u64::from(self.rank_in_crowd(simd, key));
                }
            }
            let lanes = balances.iter().flat_map(|balance| balance.as_slice()).take(CAPACITY);
            sum.wrapping_add_signed(lanes.map(|&lane| lane.into()).sum::<i64>())
        })
    }
}
