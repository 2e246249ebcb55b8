//! Clustered rows, how they are shared out as tasks, and the columns of one block of them.

use std::ops::{Deref, DerefMut, Range};

use bytemuck::Zeroable;
use fearless_simd::prelude::*;
use fearless_simd::{Level, dispatch, f64x8};

use crate::column::Column;
use crate::error::{Error, Result};
use crate::probability::LANES;
use crate::ranking::ByClass;
use crate::rows::CHUNK;
use crate::segments::{Piece, PieceSums, Segments, add_to};
use crate::workers::Workers;

/// The rows of a block. Some twenty columns of this length fit the first-level cache.
pub const ROWS: usize = 256;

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

/// One number for each row of a block.
#[derive(Clone, Copy, Zeroable)]
#[repr(C, align(64))]
pub struct Floats {
    values: [f64; ROWS],
    /// Without this gap, one row of many columns would compete for one set of the cache.
    gap: [f64; LANES],
}

pub static ZEROS: Floats = Floats { values: [0.0; ROWS], gap: [0.0; LANES] };
pub static ONES: Floats = Floats { values: [1.0; ROWS], gap: [0.0; LANES] };

impl Floats {
    /// Writes zeros from `len` up to the end of that vector.
    #[inline(always)]
    pub fn pad(&mut self, len: usize) {
        if !len.is_multiple_of(LANES) {
            self.values[len..len.next_multiple_of(LANES)].fill(0.0);
        }
    }

    /// Fills the vectors that hold `len` rows.
    #[inline(always)]
    pub fn fill_vectors(&mut self, len: usize, value: f64) {
        self.values.as_chunks_mut().0[vectors(len)].fill([value; LANES]);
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
