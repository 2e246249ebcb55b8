//! Finds the clicks in a block of rows, and where its clusters end.
//!
//! A loop that branched on each cluster's end would be mispredicted all the time. So the kernels
//! take running sums over a block's rows, and a cluster's sum is the difference of two of those.
//! Most clusters have no click, so the others are listed apart.

use std::ops::Range;

use bytemuck::{Pod, Zeroable};
use fearless_simd::prelude::*;
use fearless_simd::{Level, dispatch, u8x64, u16x8, u32x16};

use super::clusters::{Clustered, Floats, ROWS, Stretch};
use crate::buffer::prefetch;
use crate::probability::LANES;

const WORD_ROWS: usize = u64::BITS as usize;
const WORDS: usize = ROWS / WORD_ROWS;
const BYTE_ROWS: usize = u8::BITS as usize;

/// For each byte: one more than the position of each set bit, from the lowest on.
static ENDS_OF_BITS: [[u16; BYTE_ROWS]; 256] = {
    let (mut ends, mut entry) = ([[0; BYTE_ROWS]; 256], 0);
    while entry < 256 * BYTE_ROWS {
        let (byte, bit) = (entry / BYTE_ROWS, entry % BYTE_ROWS);
        if byte >> bit & 1 == 1 {
            ends[byte][(byte & ((1 << bit) - 1)).count_ones() as usize] = bit as u16 + 1;
        }
        entry += 1;
    }
    ends
};

/// Some of a block's rows.
#[derive(Zeroable)]
struct RowSet {
    bits: [u64; WORDS],
    /// The members in the earlier words.
    before: [usize; WORDS],
    /// 0, and then the position after each member. It is written a byte of rows at a time, and so
    /// has room to spare.
    ends: [u16; 1 + ROWS + BYTE_ROWS],
    count: usize,
}

impl RowSet {
    /// Takes the `bits` of the first `len` rows. No branch depends on the bits.
    #[inline(always)]
    fn list<S: Simd>(&mut self, simd: S, bits: [u64; WORDS], len: usize) {
        let mut count = 0;
        for (word, first) in (0..len.min(ROWS)).step_by(WORD_ROWS).enumerate() {
            let bits = bits[word] & (u64::MAX >> (first + WORD_ROWS).saturating_sub(len));
            (self.bits[word], self.before[word]) = (bits, count);
            let mut offset = u16x8::splat(simd, first as u16);
            for byte in bits.to_le_bytes() {
                let ends = u16x8::load_array_ref(simd, &ENDS_OF_BITS[usize::from(byte)]);
                (ends + offset).store_slice(&mut self.ends[1 + count % ROWS..][..BYTE_ROWS]);
                (count, offset) = (count + byte.count_ones() as usize, offset + BYTE_ROWS as u16);
            }
        }
        self.count = count;
    }

    #[inline(always)]
    fn rows(&self) -> impl Iterator<Item = usize> {
        self.ends[1..=self.count].iter().map(|&end| usize::from(end.wrapping_sub(1)) % ROWS)
    }

    #[inline(always)]
    fn count_before(&self, row: usize) -> usize {
        let (word, bit) = (row / WORD_ROWS, row % WORD_ROWS);
        self.before[word] + (self.bits[word] & ((1 << bit) - 1)).count_ones() as usize
    }
}

/// A cluster that ends in the block, and may have clicks.
#[derive(Clone, Copy, Zeroable)]
pub struct ClickedCluster {
    pub number: u16,
    /// The block's clicks up to its end.
    pub clicks_through: u16,
}

/// The clicks of one block of rows, and the clusters that end in it.
#[derive(Zeroable)]
pub struct ClusterBlock {
    pub start: usize,
    pub len: usize,
    /// The clicks, and the last row of each cluster.
    clicks: RowSet,
    last_rows: RowSet,
    clicked: [ClickedCluster; ROWS + 1],
    clicked_count: usize,
}

impl ClusterBlock {
    /// Reads up to [`ROWS`] of a stretch's rows. Without groups, it lists no clusters.
    pub fn read(&mut self, level: Level, all: &Clustered, stretch: &Stretch, rows: Range<usize>) {
        (self.start, self.len) = (rows.start, rows.len());
        dispatch!(level, simd => {
            let (mut spare, mut bits) = (None, [0; WORDS]);
            let labels = leading::<_, ROWS>(&all.clicks[rows.start..], &mut spare);
            for (word, labels) in bits.iter_mut().zip(labels.as_chunks().0) {
                *word = !u8x64::load_array_ref(simd, labels).simd_eq(0).to_bitmask();
            }
            self.clicks.list(simd, bits, self.len);
            if let Some(groups) = all.groups {
                let mut spare = None;
                let mut bits = changes(simd, leading(&groups[rows.start..], &mut spare));
                if rows.end == stretch.rows.end {
                    let (word, bit) = ((self.len - 1) / WORD_ROWS, (self.len - 1) % WORD_ROWS);
                    bits[word] = bits[word] & !(1 << bit) | u64::from(stretch.is_whole) << bit;
                }
                self.last_rows.list(simd, bits, self.len);
                self.list_clicked();
            }
        });
    }

    #[inline(always)]
    fn list_clicked(&mut self) {
        self.clicked[0] = ClickedCluster::zeroed();
        let (mut last, mut previous) = (0, 0);
        for (row, clicks_through) in self.clicks.rows().zip(1..) {
            let number = self.last_rows.count_before(row);
            last += usize::from(number != std::mem::replace(&mut previous, number));
            self.clicked[last] = ClickedCluster { number: number as u16, clicks_through };
        }
        self.clicked_count = last + usize::from(previous < self.clusters());
    }

    pub fn rows(&self) -> Range<usize> {
        self.start..self.start + self.len
    }

    /// The rows, rounded up to whole vectors.
    #[inline(always)]
    pub fn padded(&self) -> usize {
        self.len.next_multiple_of(LANES).min(ROWS)
    }

    /// The number of clusters that end in the block.
    #[inline(always)]
    pub fn clusters(&self) -> usize {
        self.last_rows.count
    }

    #[inline(always)]
    pub fn click_count(&self) -> usize {
        self.clicks.count
    }

    /// The position of each click in the block.
    #[inline(always)]
    pub fn click_rows(&self) -> impl Iterator<Item = usize> {
        self.clicks.rows()
    }

    /// The position of each cluster's last row.
    #[inline(always)]
    pub fn last_rows(&self) -> impl Iterator<Item = usize> {
        self.last_rows.rows()
    }

    /// Cluster `c` has the block's rows from entry `c` up to the next entry.
    #[inline(always)]
    pub fn bounds(&self) -> &[u16] {
        &self.last_rows.ends[..=self.clusters()]
    }

    /// The clusters that end in the block and have a click. The list also has the first cluster,
    /// which may have had clicks in an earlier block.
    #[inline(always)]
    pub fn clicked(&self) -> &[ClickedCluster] {
        &self.clicked[..self.clicked_count]
    }

    /// Writes 1 for each click, and 0 for any other row and for the padding.
    #[inline(always)]
    pub fn write_labels(&self, labels: &mut Floats) {
        labels.fill_vectors(self.len, 0.0);
        self.click_rows().for_each(|row| labels[row] = 1.0);
    }

    /// Writes each ended cluster's sum of the rows' `values`, and pads those sums with zeros. The
    /// `values` are overwritten. `open` is the sum of the cluster that goes on in the next block.
    #[inline(always)]
    pub fn sum_by_cluster(&self, values: &mut Floats, open: &mut f64, sums: &mut Floats) {
        let mut total = 0.0;
        // Only one addition in each four rows waits for the one before it.
        for quad in values[..self.padded()].as_chunks_mut::<4>().0 {
            let [a, b, c, d] = *quad;
            *quad = [a, a + b, a + b + c, a + b + c + d].map(|sum| total + sum);
            total = quad[3];
        }
        let mut before = -*open;
        for (sum, row) in sums.iter_mut().zip(self.last_rows()) {
            *sum = values[row] - std::mem::replace(&mut before, values[row]);
        }
        sums.pad(self.clusters());
        *open = values[(self.len - 1) % ROWS] - before;
    }

    /// The same for a value of 1 on every row.
    #[inline(always)]
    pub fn count_rows(&self, open: &mut f64, counts: &mut Floats) {
        let bounds = self.bounds();
        for (count, (start, end)) in counts.iter_mut().zip(bounds.iter().zip(&bounds[1..])) {
            *count = f64::from(i32::from(end - start));
        }
        counts.pad(self.clusters());
        self.carry(open, counts, self.len - usize::from(bounds[self.clusters()]));
    }

    /// The same for a value of 1 on every click.
    #[inline(always)]
    pub fn count_clicks(&self, open: &mut f64, counts: &mut Floats) {
        counts.fill_vectors(self.clusters(), 0.0);
        let mut before = 0;
        for &ClickedCluster { number, clicks_through } in self.clicked() {
            counts[usize::from(number) % ROWS] = f64::from(clicks_through - before);
            before = clicks_through;
        }
        self.carry(open, counts, self.click_count() - usize::from(before));
    }

    /// Adds the `open` count to the first cluster, and starts the next one with the `rest`.
    #[inline(always)]
    fn carry(&self, open: &mut f64, counts: &mut Floats, rest: usize) {
        if self.clusters() > 0 {
            counts[0] += std::mem::take(open);
        }
        *open += f64::from(rest as u16);
    }
}

/// The first `N` values, which are padded in the `spare` room if there are fewer.
#[inline(always)]
fn leading<'a, T: Pod, const N: usize>(
    values: &'a [T],
    spare: &'a mut Option<[T; N]>,
) -> &'a [T; N] {
    prefetch(values.as_ptr().wrapping_add(2 * ROWS), ROWS);
    values.first_chunk().unwrap_or_else(|| {
        let padded = spare.insert([T::zeroed(); N]);
        padded[..values.len()].copy_from_slice(values);
        padded
    })
}

/// A bit for each row whose group is not that of the next row.
#[inline(always)]
fn changes<S: Simd>(simd: S, groups: &[u32; ROWS + 1]) -> [u64; WORDS] {
    const STEP: usize = 16;
    let mut words = [0; WORDS];
    for (word, first) in words.iter_mut().zip((0..).step_by(WORD_ROWS)) {
        for bit in (0..WORD_ROWS).step_by(STEP) {
            let ours = u32x16::from_slice(simd, &groups[first + bit..][..STEP]);
            let next = u32x16::from_slice(simd, &groups[first + bit + 1..][..STEP]);
            *word |= ours.simd_eq(next).to_bitmask() << bit;
        }
        *word = !*word;
    }
    words
}
