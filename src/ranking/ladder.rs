//! Tells where a key stands among a set of pivots, without sorting them.
//!
//! A counting sort drops the pivots into even cells, about one to a cell. The pivots before a key
//! are then those of earlier cells, plus those that one vector comparison finds in its own: what
//! the vector takes in from later cells is after the key anyway. A cell that is too full for one
//! vector becomes a ladder of its own.
//!
//! A key's rank is doubled, to keep ties whole: twice the pivots before it, plus those equal to it.

use fearless_simd::{Level, Simd, SimdBase, SimdMask, dispatch};

use super::splitter::bits;
use crate::buffer::scratch;
use crate::error::{Error, Result};
use crate::key::Key;

/// Marks a cell that holds the index of a node, and not the start of its pivots.
const NESTED: u32 = 1 << 31;
/// When there are at most this many possible keys for each row, a table of ranks is cheaper.
const TABLE_KEYS_PER_ROW: u64 = 2;

#[derive(Default)]
pub struct Ladder<K> {
    /// Ordered by cell, and followed by one window of padding.
    pivots: Vec<K>,
    cells: Vec<u32>,
    nodes: Vec<Node<K>>,
    /// Whether `cells` holds the rank of every key in the root's span.
    is_table: bool,
    spare: Vec<K>,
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

enum Place {
    Rank(u32),
    /// The key's cell starts at this pivot.
    Window(u32),
}

impl<K: Key> Ladder<K> {
    /// Prepares for about `queries` keys to be ranked among `pivots`.
    pub fn build(&mut self, level: Level, pivots: &[K], queries: usize) -> Result<()> {
        if pivots.len() >= NESTED as usize {
            return Err(Error::OutOfMemory);
        }
        self.cells.clear();
        self.nodes.clear();
        let root = enclose(level, pivots, 0);
        self.nodes.push(root);
        self.is_table = root.span <= TABLE_KEYS_PER_ROW * (pivots.len() + queries) as u64;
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
        let ordered = &mut self.pivots[..];
        for &pivot in pivots {
            let cell = &mut cells[pivot.cell(node.first, node.shift) as usize];
            *cell -= 1;
            ordered[*cell as usize] = pivot;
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

    #[inline(always)]
    fn locate(&self, root: &Node<K>, root_cells: &[u32], key: K) -> Place {
        if key.after(root.first) >= root.span {
            return Place::Rank(root.rank_outside(key));
        }
        let mut cell = root_cells[key.cell(root.first, root.shift) as usize];
        while cell & NESTED != 0 {
            let node = &self.nodes[(cell ^ NESTED) as usize];
            if key.after(node.first) >= node.span {
                return Place::Rank(node.rank_outside(key));
            }
            cell = self.cells[node.cells + key.cell(node.first, node.shift) as usize];
        }
        Place::Window(cell)
    }

    #[inline(always)]
    fn look_up(root: &Node<K>, table: &[u32], key: K) -> u32 {
        let rank = usize::try_from(key.after(root.first)).ok().and_then(|index| table.get(index));
        rank.copied().unwrap_or_else(|| root.rank_outside(key))
    }

    /// Writes the doubled rank of each key.
    pub fn ranks(&self, level: Level, keys: &[K], out: &mut [u32]) {
        let (root, cells, pivots) = (self.nodes[0], &self.cells[..], &self.pivots[..]);
        if self.is_table {
            return out
                .iter_mut()
                .zip(keys)
                .for_each(|(out, &key)| *out = Self::look_up(&root, cells, key));
        }
        dispatch!(level, simd => for (out, &key) in out.iter_mut().zip(keys) {
            *out = match self.locate(&root, cells, key) {
                Place::Rank(rank) => rank,
                Place::Window(start) => {
                    let (before, after) = compare(simd, &pivots[start as usize..], key);
                    2 * start + before.to_bitmask().count_ones() + K::WINDOW as u32
                        - after.to_bitmask().count_ones()
                }
            };
        });
    }

    /// Adds up the doubled ranks of fewer than 2^31 keys.
    pub fn rank_sum(&self, level: Level, keys: &[K]) -> u64 {
        let (root, cells, pivots) = (self.nodes[0], &self.cells[..], &self.pivots[..]);
        if self.is_table {
            return keys.iter().map(|&key| u64::from(Self::look_up(&root, cells, key))).sum();
        }
        dispatch!(level, simd => {
            let mut sum = 0;
            let mut balance = K::Window::splat(simd, K::truncate(0));
            for &key in keys {
                match self.locate(&root, cells, key) {
                    Place::Rank(rank) => sum += u64::from(rank),
                    Place::Window(start) => {
                        let (before, after) = compare(simd, &pivots[start as usize..], key);
                        sum += 2 * u64::from(start) + K::WINDOW as u64;
                        balance += after.to_vector() - before.to_vector();
                    }
                }
            }
            sum.wrapping_add_signed(balance.as_slice().iter().map(|&lane| lane.into()).sum())
        })
    }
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

/// Which of the first window of `pivots` are before `key`, and which after. As vectors, true is -1.
#[inline(always)]
fn compare<K: Key, S: Simd>(simd: S, pivots: &[K], key: K) -> (K::WindowMask<S>, K::WindowMask<S>) {
    let window = K::Window::from_slice(simd, &pivots[..K::WINDOW]);
    let key = K::Window::splat(simd, key);
    (window.simd_lt(key), window.simd_gt(key))
}

/// A node without cells, around pivots that lie from `start` on.
fn enclose<K: Key>(level: Level, pivots: &[K], start: u32) -> Node<K> {
    let (first, last) = dispatch!(level, _ => {
        pivots.iter().fold((K::LAST, K::FIRST), |(first, last), &key| (Ord::min(first, key), Ord::max(last, key)))
    });
    let span = if pivots.is_empty() { 0 } else { last.after(first) };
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
