//! Tells where a key stands among a set of pivots, without sorting them.
//!
//! A counting sort drops the pivots into even cells, about one to a cell. The pivots before a key
//! are then those of earlier cells, plus those that one vector comparison finds in its own: what
//! the vector takes in from later cells is after the key anyway. A cell that is too full for one
//! vector becomes an index of its own.
//!
//! A key's rank is doubled, to keep ties whole: twice the pivots before it, plus those equal to it.

use fearless_simd::{Level, Simd, SimdBase, SimdMask, dispatch};

use super::splitter::bits;
use crate::buffer::{prefetch, scratch};
use crate::error::{Error, Result};
use crate::key::Key;
use crate::rows::BLOCK;

/// Marks a cell that holds the index of a node, and not the start of its pivots.
const NESTED: u32 = 1 << 31;
/// Keys are ranked this many at a time. The hard ones wait, which keeps the common loop small.
const BATCH: usize = 256;
/// With their pivots, more cells than this overflow the second-level cache.
const CACHED_CELL_BYTES: usize = 1 << 18;
/// When there are at most this many possible keys for each row, a table of ranks is cheaper.
const TABLE_KEYS_PER_ROW: u64 = 2;

#[derive(Default)]
pub struct RankIndex<K> {
    /// Ordered by cell, and followed by one window of padding.
    pivots: Vec<K>,
    cells: Vec<u32>,
    nodes: Vec<Node<K>>,
    /// Whether `cells` holds the rank of every key in the root's span.
    is_table: bool,
    spare: Vec<K>,
    places: Vec<u32>,
}

#[derive(Clone, Copy, Default)]
struct Node<K> {
    first: K,
    /// The last pivot is this far after the first. Keys from there on need no cell, which keeps
    /// them from meeting the padding, and lets a node of equal pivots do without cells.
    span: u64,
    shift: u32,
    cells: usize,
    start: u32,
    /// Where the pivots that equal the last one would start.
    last_start: u32,
    end: u32,
}

impl<K: Key> Node<K> {
    #[inline(always)]
    fn rank_outside(&self, key: K) -> u32 {
        let is_last = key.after(self.first) == self.span;
        let beyond = if key < self.first { 2 * self.start } else { 2 * self.end };
        std::hint::select_unpredictable(is_last, self.last_start + self.end, beyond)
    }
}

impl<K: Key> RankIndex<K> {
    /// Prepares for about `queries` keys to be ranked among `pivots`.
    pub fn build(&mut self, level: Level, pivots: &[K], queries: usize) -> Result<()> {
        if pivots.len() >= NESTED as usize {
            return Err(Error::OutOfMemory);
        }
        self.cells.clear();
        self.nodes.clear();
        let root = enclose(level, pivots, 0);
        self.nodes.push(root);
        self.is_table = suits_a_table(root.span, pivots.len() + queries);
        if self.is_table {
            return self.tabulate(pivots);
        }
        scratch(&mut self.pivots, pivots.len() + K::WINDOW)?[pivots.len()..].fill(K::LAST);
        self.spread(0, pivots)?;

        let mut spare = std::mem::take(&mut self.spare);
        let mut index = 1;
        while let Some(&Node { start, end, .. }) = self.nodes.get(index) {
            let crowd = &self.pivots[start as usize..end as usize];
            self.nodes[index] = enclose(level, crowd, start);
            if self.nodes[index].span > 0 {
                let copy = scratch(&mut spare, crowd.len())?;
                copy.copy_from_slice(crowd);
                self.spread(index, copy)?;
            }
            index += 1;
        }
        self.spare = spare;
        Ok(())
    }

    fn tabulate(&mut self, pivots: &[K]) -> Result<()> {
        let root = &mut self.nodes[0];
        if root.span == 0 {
            return Ok(());
        }
        let ranks = count_cells(&mut self.cells, root, pivots)?;
        root.last_start = root.end - ranks[root.span as usize];
        let mut before = 0;
        for rank in ranks {
            (*rank, before) = (2 * before + *rank, before + *rank);
        }
        Ok(())
    }

    /// Gives a node its cells, and puts its pivots in their order.
    fn spread(&mut self, index: usize, pivots: &[K]) -> Result<()> {
        let mut node = self.nodes[index];
        // Enough cells that few of them overflow a window.
        let wanted = pivots.len() * 8 / K::WINDOW;
        node.shift = bits(node.span).saturating_sub(bits(wanted as u64));
        node.cells = self.cells.len();
        let cells = count_cells(&mut self.cells, &node, pivots)?;
        let in_last_cell = cells[cells.len() - 1];

        let first_child = self.nodes.len();
        let mut end = node.start;
        for (index, cell) in cells.iter_mut().enumerate() {
            if *cell as usize > K::WINDOW {
                self.nodes.try_reserve(1)?;
                self.nodes.push(Node { start: end, end: end + *cell, cells: index, ..node });
            }
            end += *cell;
            *cell = end;
        }
        let (ordered, places) =
            (&mut self.pivots[..], scratch(&mut self.places, BLOCK.min(pivots.len()))?);
        // In two loops, so that no read of a cell waits on the address of a write.
        for pivots in pivots.chunks(BLOCK) {
            for (place, &pivot) in places.iter_mut().zip(pivots) {
                let cell = &mut cells[pivot.cell(node.first, node.shift) as usize];
                *cell -= 1;
                *place = *cell;
            }
            pivots
                .iter()
                .zip(&*places)
                .for_each(|(&pivot, &place)| ordered[place as usize] = pivot);
        }
        for child in first_child..self.nodes.len() {
            cells[self.nodes[child].cells] = NESTED | child as u32;
        }
        let last_cell = &ordered[(end - in_last_cell) as usize..end as usize];
        let lasts = last_cell.iter().filter(|pivot| pivot.after(node.first) == node.span).count();
        node.last_start = end - lasts as u32;
        self.nodes[index] = node;
        Ok(())
    }

    /// The window of a key in one of the root's plain cells, which is the common case.
    ///
    /// The bounds checks do double duty: other keys lie past `inner_cells`, and a nested cell
    /// points past `pivots`.
    #[inline(always)]
    fn plain_window<'a>(
        root: &Node<K>,
        inner_cells: &[u32],
        pivots: &'a [K],
        key: K,
    ) -> Option<(u32, &'a [K])> {
        let start = *inner_cells.get((key.after(root.first) >> root.shift) as usize)?;
        Some((start, pivots.get(start as usize..start as usize + K::WINDOW)?))
    }

    /// The root, its cells but the last, and the pivots with their padding.
    #[inline(always)]
    fn top(&self) -> (Node<K>, &[u32], &[K]) {
        let root = self.nodes[0];
        let cells = &self.cells[..(root.span >> root.shift) as usize];
        (root, cells, &self.pivots[..root.end as usize + K::WINDOW])
    }

    /// Where the index is out of cache, lets the misses of a whole batch overlap.
    #[inline(always)]
    fn warm(&self, root: &Node<K>, inner_cells: &[u32], keys: &[K]) {
        if size_of_val(inner_cells) > CACHED_CELL_BYTES {
            for key in keys {
                let start = inner_cells.get((key.after(root.first) >> root.shift) as usize);
                prefetch(
                    self.pivots
                        .as_ptr()
                        .wrapping_add(*start.unwrap_or(&0) as usize + K::WINDOW / 4),
                    1,
                );
            }
        }
    }

    #[inline(always)]
    fn rank_of_any<S: Simd>(&self, simd: S, key: K) -> u32 {
        let mut node = &self.nodes[0];
        while key.after(node.first) < node.span {
            let cell = self.cells[node.cells + key.cell(node.first, node.shift) as usize];
            if cell & NESTED == 0 {
                return rank_in_window(simd, cell, &self.pivots[cell as usize..], key);
            }
            node = &self.nodes[(cell ^ NESTED) as usize];
        }
        node.rank_outside(key)
    }

    #[inline(always)]
    fn look_up(root: &Node<K>, table: &[u32], key: K) -> u32 {
        let rank = table.get(key.after(root.first) as usize);
        rank.copied().unwrap_or_else(|| root.rank_outside(key))
    }

    #[inline(always)]
    pub fn rank<S: Simd>(&self, simd: S, key: K) -> u32 {
        match self.is_table {
            true => Self::look_up(&self.nodes[0], &self.cells, key),
            false => self.rank_of_any(simd, key),
        }
    }

    /// Writes the doubled rank of each key.
    pub fn ranks(&self, level: Level, keys: &[K], out: &mut [u32]) {
        if self.is_table {
            let (root, table) = (self.nodes[0], &self.cells[..]);
            return out
                .iter_mut()
                .zip(keys)
                .for_each(|(out, &key)| *out = Self::look_up(&root, table, key));
        }
        dispatch!(level, simd => {
            let (root, cells, pivots) = self.top();
            let mut hard = [0; BATCH];
            for (out, keys) in out.chunks_mut(BATCH).zip(keys.chunks(BATCH)) {
                self.warm(&root, cells, keys);
                let mut count = 0;
                for (index, (out, &key)) in out.iter_mut().zip(keys).enumerate() {
                    match Self::plain_window(&root, cells, pivots, key) {
                        Some((start, window)) => *out = rank_in_window(simd, start, window, key),
                        None => (hard[count % BATCH], count) = (index as u8, count + 1),
                    }
                }
                for &index in &hard[..count] {
                    out[usize::from(index)] = self.rank_of_any(simd, keys[usize::from(index)]);
                }
            }
        });
    }

    /// Adds up the doubled ranks of fewer than 2^28 keys.
    pub fn rank_sum(&self, level: Level, keys: &[K]) -> u64 {
        if self.is_table {
            let (root, table) = (self.nodes[0], &self.cells[..]);
            return keys.iter().map(|&key| u64::from(Self::look_up(&root, table, key))).sum();
        }
        dispatch!(level, simd => {
            let (root, cells, pivots) = self.top();
            let (mut hard, mut sum) = ([0; BATCH], 0);
            let mut balance = K::Window::splat(simd, K::truncate(0));
            for keys in keys.chunks(BATCH) {
                self.warm(&root, cells, keys);
                let (mut count, mut starts) = (0, 0);
                for (index, &key) in keys.iter().enumerate() {
                    match Self::plain_window(&root, cells, pivots, key) {
                        Some((start, window)) => {
                            let (before, after) = compare(simd, window, key);
                            starts += u64::from(start);
                            balance += after.to_vector() - before.to_vector();
                        }
                        None => (hard[count % BATCH], count) = (index as u8, count + 1),
                    }
                }
                sum += 2 * starts + (K::WINDOW * (keys.len() - count)) as u64;
                for &index in &hard[..count] {
                    sum += u64::from(self.rank_of_any(simd, keys[usize::from(index)]));
                }
            }
            sum.wrapping_add_signed(balance.reduce_sum().into())
        })
    }
}

#[inline(always)]
fn rank_in_window<K: Key, S: Simd>(simd: S, start: u32, window: &[K], key: K) -> u32 {
    let (before, after) = compare(simd, window, key);
    2 * start + before.to_bitmask().count_ones() + K::WINDOW as u32
        - after.to_bitmask().count_ones()
}

/// Adds up the doubled ranks of `keys` by comparing each with every pivot, a window at a time.
/// `padded` holds the pivots and then anything, up to a whole window.
#[inline(always)]
pub fn rank_sum_among_few<K: Key, S: Simd>(
    simd: S,
    padded: &[K],
    pivots: usize,
    keys: &[K],
) -> u64 {
    let mut sum = (pivots * keys.len()) as i64;
    for start in (0..pivots).step_by(K::WINDOW) {
        let mut balance = K::Window::splat(simd, K::truncate(0));
        for &key in keys {
            let (before, after) = compare(simd, &padded[start..], key);
            balance += after.to_vector() - before.to_vector();
        }
        let lanes = K::Window::from_fn(simd, |lane| K::truncate(lane as i64));
        let real = lanes.simd_lt(K::Window::splat(simd, K::truncate((pivots - start) as i64)));
        sum += (balance & real.to_vector()).reduce_sum().into();
    }
    sum as u64
}

/// Writes the doubled rank of each of `len` keys among them all, a window of them at a time.
/// `padded` and `out` run on to a whole window.
#[inline(always)]
pub fn ranks_among_few<K: Key, S: Simd>(simd: S, padded: &[K], len: usize, out: &mut [u32]) {
    for start in (0..len).step_by(K::WINDOW) {
        let mut ranks = K::Window::splat(simd, K::truncate(len as i64));
        for &key in &padded[..len] {
            let (before, after) = compare(simd, &padded[start..], key);
            ranks += before.to_vector() - after.to_vector();
        }
        for (out, &rank) in out[start..][..K::WINDOW].iter_mut().zip(ranks.as_slice()) {
            *out = rank.into() as u32;
        }
    }
}

/// Which of the first window of `pivots` are before `key`, and which after. As vectors, true is -1.
#[inline(always)]
pub fn compare<K: Key, S: Simd>(
    simd: S,
    pivots: &[K],
    key: K,
) -> (K::WindowMask<S>, K::WindowMask<S>) {
    let window = K::Window::from_slice(simd, &pivots[..K::WINDOW]);
    let key = K::Window::splat(simd, key);
    (window.simd_lt(key), window.simd_gt(key))
}

pub fn suits_a_table(span: u64, rows: usize) -> bool {
    span <= TABLE_KEYS_PER_ROW * rows as u64
}

/// The first pivot, and how far the last lies after it.
pub fn bounds<K: Key>(level: Level, pivots: &[K]) -> (K, u64) {
    let (first, last) = dispatch!(level, _ => {
        pivots.iter().fold((K::LAST, K::FIRST), |(first, last), &key| {
            (Ord::min(first, key), Ord::max(last, key))
        })
    });
    (first, if pivots.is_empty() { 0 } else { last.after(first) })
}

/// A node without cells, around pivots that lie from `start` on.
fn enclose<K: Key>(level: Level, pivots: &[K], start: u32) -> Node<K> {
    let (first, span) = bounds(level, pivots);
    Node {
        first,
        span,
        shift: 0,
        cells: 0,
        start,
        last_start: start,
        end: start + pivots.len() as u32,
    }
}

/// Appends the node's cells, each holding its number of pivots.
fn count_cells<'a, K: Key>(
    cells: &'a mut Vec<u32>,
    node: &Node<K>,
    pivots: &[K],
) -> Result<&'a mut [u32]> {
    let (start, len) = (cells.len(), (node.span >> node.shift) as usize + 1);
    cells.try_reserve(len)?;
    cells.resize(start + len, 0);
    let cells = &mut cells[start..];
    for &pivot in pivots {
        cells[pivot.cell(node.first, node.shift) as usize] += 1;
    }
    Ok(cells)
}
