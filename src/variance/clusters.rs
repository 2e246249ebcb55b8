//! Reads clustered rows a block at a time, and finds where the clusters end.
//!
//! A loop that branched on each cluster's end would be mispredicted all the time. So the kernels
//! take running sums over a block's rows, and a cluster's sum is the difference of two of those.

use std::ops::{Deref, DerefMut, Range};

use bytemuck::Zeroable;
use fearless_simd::prelude::*;
use fearless_simd::{Level, dispatch, f64x8, u8x64, u16x8};

use crate::buffer::prefetch;
use crate::column::Column;
use crate::error::{Error, Result};
use crate::probability::LANES;
use crate::ranking::ByClass;
use crate::rows::CHUNK;
use crate::segments::{Piece, PieceSums, Segments, add_to};
use crate::workers::Workers;

/// The rows of a block. Some twenty columns of this length fit the first-level cache.
pub const ROWS: usize = 256;
const WORD_ROWS: usize = u64::BITS as usize;
const WORDS: usize = ROWS / WORD_ROWS;

/// For each byte: one more than the position of each set bit, from the lowest on.
static ENDS_OF_BITS: [[u16; 8]; 256] = byte_tables().0;
/// For each byte and position: the set bits up to and including that position.
static BITS_THROUGH: [[u16; 8]; 256] = byte_tables().1;

const fn byte_tables() -> ([[u16; 8]; 256], [[u16; 8]; 256]) {
    let (mut ends, mut through, mut entry) = ([[0; 8]; 256], [[0; 8]; 256], 0);
    while entry < 256 * 8 {
        let (byte, bit) = (entry / 8, entry % 8);
        let count = (byte & ((2 << bit) - 1) as usize).count_ones() as usize;
        through[byte][bit] = count as u16;
        if byte >> bit & 1 == 1 {
            ends[byte][count - 1] = bit as u16 + 1;
        }
        entry += 1;
    }
    (ends, through)
}

/// Rows in the order of their slices, and within a slice in that of their rising `groups`.
#[derive(Clone, Copy)]
pub struct Clustered<'a> {
    /// Any byte but 0 is a click.
    pub clicks: &'a [u8],
    pub weights: Option<Column<'a>>,
    /// The impressions that a row stands for, which share its weight.
    pub counts: Option<Column<'a>>,
    pub groups: Option<&'a [u32]>,
    pub slices: Segments<'a>,
}

/// The sums of a cluster whose last row is still to come. Each kernel gives them its own meaning.
pub type OpenCluster = ByClass<[f64; LANES]>;

/// Some rows of one slice, which are either whole clusters or a part of one cluster.
pub struct Stretch {
    pub slice: usize,
    pub rows: Range<usize>,
    /// Whether the last row ends its cluster here.
    pub is_whole: bool,
}

impl Clustered<'_> {
    pub fn check(&self) -> Result<()> {
        let columns = [self.weights, self.counts, self.groups.map(Column::from)];
        let fits = columns.iter().flatten().all(|column| column.len() == self.clicks.len());
        if fits { Ok(()) } else { Err(Error::Misuse("the columns differ in length")) }
    }

    /// For each slice, `width` sums over its clusters.
    ///
    /// `scan` adds the clusters that end in a stretch to the sums, and returns the open cluster.
    /// `close` adds a cluster that filled several stretches, once all its parts are in.
    pub fn sum_clusters<S: Default + Send>(
        &self,
        workers: &Workers,
        width: usize,
        scan: impl Fn(&mut S, &Stretch, &mut [f64]) -> OpenCluster + Sync,
        close: impl Fn(usize, OpenCluster, &mut [f64]),
    ) -> Result<Vec<f64>> {
        self.check()?;
        let mut sums = PieceSums::new(self.pieces()?, width)?;
        let parts = workers.map_with(sums.tasks(), |scratch, pieces| {
            let mut parts = Vec::new();
            for (Piece { segment: slice, rows }, sums) in pieces {
                let goes_on = self.continues(*slice, rows.end);
                let is_whole = !goes_on && !self.continues(*slice, rows.start);
                let open =
                    scan(scratch, &Stretch { slice: *slice, rows: rows.clone(), is_whole }, sums);
                parts.extend((!is_whole).then_some((*slice, open, goes_on)));
            }
            Ok(parts)
        })?;

        let (mut totals, mut open) =
            (sums.by_segment(self.slices.count())?, OpenCluster::default());
        for (slice, part, goes_on) in parts.into_iter().flatten() {
            add_to(open.as_flattened_mut(), part.as_flattened());
            if !goes_on {
                close(slice, std::mem::take(&mut open), &mut totals[slice * width..][..width]);
            }
        }
        Ok(totals)
    }

    /// Each piece holds whole clusters, or a part of one.
    fn pieces(&self) -> Result<Vec<Piece>> {
        let mut pieces = Vec::new();
        for segment in 0..self.slices.count() {
            let Range { mut start, end } = self.slices.get(segment);
            while start < end {
                let mut cut = end.min(start + CHUNK);
                if let Some(groups) = self.groups {
                    let ahead = &groups[start..cut];
                    if self.continues(segment, start) {
                        cut = start + ahead.partition_point(|&group| group <= ahead[0]).max(1);
                    } else if self.continues(segment, cut) && ahead[0] != groups[cut] {
                        cut = start + ahead.partition_point(|&group| group < groups[cut]).max(1);
                    }
                }
                pieces.try_reserve(1)?;
                pieces.push(Piece { segment, rows: start..cut });
                start = cut;
            }
        }
        Ok(pieces)
    }

    /// Whether a row of this slice is in the cluster of the row before it.
    fn continues(&self, slice: usize, row: usize) -> bool {
        let rows = self.slices.get(slice);
        let is_inside = rows.start < row && row < rows.end;
        is_inside && self.groups.is_some_and(|groups| groups[row - 1] == groups[row])
    }
}

/// The clicks of one block of rows, and the clusters that end in it.
#[derive(Zeroable)]
pub struct ClusterBlock {
    pub start: usize,
    pub len: usize,
    /// 1 for a click. It is 0 otherwise, and after the last row.
    clicks: [u8; ROWS],
    click_bits: [u64; WORDS],
    /// For each cluster that ends: the block's rows up to its end, and the clicks among those.
    /// The first is written eight at a time, and so has room to spare.
    row_ends: [u16; ROWS + 8],
    click_ends: [u16; ROWS],
    /// For each row, the clicks up to and including it.
    clicks_through: [u16; ROWS],
    pub clusters: usize,
}

impl ClusterBlock {
    /// Reads up to [`ROWS`] of a stretch's rows. Without groups, it lists no clusters.
    pub fn read(&mut self, level: Level, all: &Clustered, stretch: &Stretch, rows: Range<usize>) {
        (self.start, self.len, self.clusters) = (rows.start, rows.len(), 0);
        prefetch(all.clicks.as_ptr().wrapping_add(rows.end), ROWS);
        dispatch!(level, simd => {
            self.clicks = [0; ROWS];
            for (click, &label) in self.clicks.iter_mut().zip(&all.clicks[rows.clone()]) {
                *click = label.min(1);
            }
            self.click_bits = bits_of(simd, &self.clicks);
            if let Some(groups) = all.groups {
                prefetch(groups.as_ptr().wrapping_add(rows.end), ROWS);
                let (groups, mut is_last) = (&groups[rows.start..stretch.rows.end], [0; ROWS]);
                let neighbours = groups.iter().zip(&groups[1..]);
                for (is_last, (group, next)) in is_last.iter_mut().zip(neighbours) {
                    *is_last = u8::from(group != next);
                }
                let (mut last_rows, last) = (bits_of(simd, &is_last), rows.len() - 1);
                let ends_cluster = stretch.is_whole && rows.end == stretch.rows.end;
                last_rows[last / WORD_ROWS] |= u64::from(ends_cluster) << (last % WORD_ROWS);
                self.list_clusters(simd, last_rows);
            }
        });
    }

    /// Takes eight rows at a time through the tables, so that no branch depends on the rows.
    #[inline(always)]
    fn list_clusters<S: Simd>(&mut self, simd: S, last_rows: [u64; WORDS]) {
        let (mut count, mut clicks_before) = (0, 0);
        for byte in 0..self.len.div_ceil(8).min(ROWS / 8) {
            let of_byte = |words: &[u64; WORDS]| (words[byte / 8] >> (8 * (byte % 8))) as u8;
            let (last_rows, clicks) = (of_byte(&last_rows), of_byte(&self.click_bits));
            let ends = u16x8::load_array_ref(simd, &ENDS_OF_BITS[usize::from(last_rows)]);
            (ends + 8 * byte as u16).store_slice(&mut self.row_ends[count % ROWS..][..8]);
            let through = u16x8::load_array_ref(simd, &BITS_THROUGH[usize::from(clicks)]);
            (through + clicks_before).store_slice(&mut self.clicks_through[8 * byte..][..8]);
            count += last_rows.count_ones() as usize;
            clicks_before += clicks.count_ones() as u16;
        }
        self.clusters = count;
        for (clicks, &end) in self.click_ends.iter_mut().zip(&self.row_ends[..count]) {
            *clicks = self.clicks_through[usize::from(end.wrapping_sub(1)) % ROWS];
        }
    }

    pub fn rows(&self) -> Range<usize> {
        self.start..self.start + self.len
    }

    /// The rows, rounded up to whole vectors.
    #[inline(always)]
    pub fn padded(&self) -> usize {
        self.len.next_multiple_of(LANES).min(ROWS)
    }

    #[inline(always)]
    pub fn click_count(&self) -> usize {
        self.click_bits.iter().map(|bits| bits.count_ones() as usize).sum()
    }

    /// Writes 1 for each click, and 0 for any other row and for the padding.
    #[inline(always)]
    pub fn write_labels(&self, labels: &mut Floats) {
        for (label, &click) in labels[..self.padded()].iter_mut().zip(&self.clicks) {
            *label = f64::from(i32::from(click));
        }
    }

    /// Writes the position of each click in the block, and returns their number.
    #[inline(always)]
    pub fn list_clicks(&self, positions: &mut [u8; ROWS]) -> usize {
        let mut count = 0;
        for (word, mut bits) in self.click_bits.into_iter().enumerate() {
            while bits != 0 {
                positions[count % ROWS] = (WORD_ROWS * word) as u8 + bits.trailing_zeros() as u8;
                (bits, count) = (bits & (bits - 1), count + 1);
            }
        }
        count
    }

    /// For each cluster that ends in the block, the block's rows up to that end.
    #[inline(always)]
    pub fn row_ends(&self) -> &[u16] {
        &self.row_ends[..self.clusters]
    }

    /// The same for the clicks.
    #[inline(always)]
    pub fn click_ends(&self) -> &[u16] {
        &self.click_ends[..self.clusters]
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
        for (sum, &end) in sums.iter_mut().zip(self.row_ends()) {
            let through = values[usize::from(end.wrapping_sub(1)) % ROWS];
            *sum = through - std::mem::replace(&mut before, through);
        }
        sums.pad(self.clusters);
        *open = values[(self.len - 1) % ROWS] - before;
    }

    /// The same for a value of 1 on every row.
    #[inline(always)]
    pub fn count_rows(&self, open: &mut f64, counts: &mut Floats) {
        write_steps(self.row_ends(), self.len, open, counts);
    }

    /// The same for a value of 1 on every click.
    #[inline(always)]
    pub fn count_clicks(&self, open: &mut f64, counts: &mut Floats) {
        write_steps(self.click_ends(), self.click_count(), open, counts);
    }
}

/// Writes the steps between some rising `ends`, and pads them. `open` is what the first step lacks,
/// and becomes the step from the last end to the `total`.
#[inline(always)]
fn write_steps(ends: &[u16], total: usize, open: &mut f64, steps: &mut Floats) {
    let (Some(&first), Some(&last)) = (ends.first(), ends.last()) else {
        return *open += total as f64;
    };
    for (step, (before, end)) in steps[1..].iter_mut().zip(ends.iter().zip(&ends[1..])) {
        *step = f64::from(i32::from(end - before));
    }
    steps[0] = f64::from(first) + std::mem::replace(open, total as f64 - f64::from(last));
    steps.pad(ends.len());
}

#[inline(always)]
fn bits_of<S: Simd>(simd: S, flags: &[u8; ROWS]) -> [u64; WORDS] {
    let mut words = [0; WORDS];
    for (word, flags) in words.iter_mut().zip(flags.as_chunks().0) {
        *word = u8x64::load_array_ref(simd, flags).simd_eq(1).to_bitmask();
    }
    words
}

/// One number for each row of a block.
#[derive(Clone, Copy, Zeroable)]
#[repr(C, align(64))]
pub struct Floats {
    values: [f64; ROWS],
    /// Without this gap, one row of many columns would compete for one set of the cache.
    gap: [f64; LANES],
}

pub static ZEROS: Floats = Floats { values: [0.0; ROWS], gap: [0.0; LANES] };

impl Floats {
    /// Writes zeros from `len` up to the end of that vector.
    #[inline(always)]
    pub fn pad(&mut self, len: usize) {
        if !len.is_multiple_of(LANES) {
            self.values[len..len.next_multiple_of(LANES)].fill(0.0);
        }
    }

    /// Reads an optional column's rows, which are all 1 without the column, and pads them.
    pub fn read(&mut self, level: Level, column: Option<Column>, rows: Range<usize>) {
        match column {
            Some(column) => column.read_floats(level, rows.start, &mut self.values[..rows.len()]),
            None => dispatch!(level, _ => self.values[..rows.len()].fill(1.0)),
        }
        self.pad(rows.len());
    }

    #[inline(always)]
    pub fn vector<S: Simd>(&self, simd: S, index: usize) -> f64x8<S> {
        f64x8::load_array_ref(simd, &self.values.as_chunks().0[index])
    }

    #[inline(always)]
    pub fn set_vector<S: Simd>(&mut self, index: usize, vector: f64x8<S>) {
        self.values.as_chunks_mut().0[index] = vector.into();
    }
}

impl Deref for Floats {
    type Target = [f64; ROWS];

    #[inline(always)]
    fn deref(&self) -> &Self::Target {
        &self.values
    }
}

impl DerefMut for Floats {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut Self::Target {
        &mut self.values
    }
}

/// The positions of the vectors that hold `len` rows. The limit spares loops their bounds checks.
#[inline(always)]
pub fn vectors(len: usize) -> Range<usize> {
    0..len.div_ceil(LANES).min(ROWS / LANES)
}

/// Adds each vector's lanes to one of the `totals`.
#[inline(always)]
pub fn add_lanes<S: Simd, const N: usize>(totals: &mut [f64], vectors: [f64x8<S>; N]) {
    for (total, vector) in totals[..N].iter_mut().zip(vectors) {
        *total += vector.reduce_sum();
    }
}

/// One thread's working space, which is too large for its stack.
pub struct Scratch<T>(Box<T>);

impl<T: Zeroable> Default for Scratch<T> {
    fn default() -> Self {
        Self(bytemuck::zeroed_box())
    }
}

impl<T> Scratch<T> {
    pub fn get(&mut self) -> &mut T {
        &mut self.0
    }
}
