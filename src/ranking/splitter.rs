//! Cuts the range of keys into buckets of about equal size, judging by a sample.
//!
//! A key falls in one of some even cells. These skip the sample's tails and its widest gap, so
//! outliers and a change of sign waste none. If the cells fill evenly, they are the buckets; if
//! not, a table joins finer cells into buckets. Where one cell still holds a large share of the
//! rows, fences divide it, and a very common key gets a bucket to itself.
//! The sample decides speed only: any key maps to some bucket, in order.

use fearless_simd::{Level, dispatch};

use crate::column::Column;
use crate::key::Key;
use crate::rows::sample_rows;

/// With fewer buckets, neighbouring rows wait on each other's counters.
const MIN_BUCKETS: usize = 32;
/// Keeps every cell within 16 bits.
const MAX_BUCKETS: usize = 2047;
const SAMPLES_PER_BUCKET: usize = 8;
const CELLS_PER_BUCKET: usize = 8;
/// Each fence costs every row a comparison, so they part only shares above one in this many.
const FENCED_SHARE: usize = 40;
/// From a span of this many bits on, the keys' high halves are fine enough, and twice as quick.
const HIGH_HALF_SPAN: u32 = 52;
/// Below this many rows, sampling takes longer than it saves.
const MIN_ROWS: usize = 1 << 12;

pub struct Splitter<K> {
    grid: Grid<K>,
    /// Each fence at or before a key moves it on by one cell.
    fences: Vec<K>,
    /// Twice the bucket: a bucket has one partition for non-clicks and the next for clicks.
    /// Empty when each cell is a bucket.
    partition_of_cell: Vec<u16>,
    /// For each bucket, the key of all its rows, where only one key can land.
    pub sole_keys: Vec<Option<K>>,
}

#[derive(Clone, Copy)]
struct Grid<K> {
    first: K,
    last: K,
    /// Brings the span of keys into 32 bits.
    narrowing: u32,
    gap: (u32, u32),
    shift: u32,
}

impl<K: Key> Grid<K> {
    fn over(sorted: &[K], cells: usize) -> Self {
        let (first, last) = (sorted[0], sorted[sorted.len() - 1]);
        let narrowing = match bits(last.after(first)) {
            HIGH_HALF_SPAN.. => u32::BITS,
            bits => bits.saturating_sub(u32::BITS),
        };
        let mut grid = Self { first, last, narrowing, gap: (0, 0), shift: 0 };
        let narrow = move |key: K| grid.narrow(key);
        let gaps = sorted.windows(2).map(|pair| (narrow(pair[0]), narrow(pair[1])));
        let (from, to) = gaps.max_by_key(|(from, to)| to - from).unwrap_or_default();
        let gap = (from, to.saturating_sub(1).max(from));
        let span = narrow(last) - (gap.1 - gap.0);
        (grid.gap, grid.shift) = (gap, bits(span.into()).saturating_sub(bits(cells as u64)));
        grid
    }

    /// A grid whose cells are even enough to be the buckets, which saves every row a look-up.
    fn of_buckets(sorted: &[K], buckets: usize) -> Option<Self> {
        let grids = [buckets / 2, buckets, 2 * buckets].map(|cells| Self::over(sorted, cells));
        grids.into_iter().find(|grid| {
            let sizes = sorted.chunk_by(|&a, &b| grid.cell(a) == grid.cell(b)).map(<[K]>::len);
            let (squares, largest) =
                sizes.fold((0, 0), |(sum, largest), size| (sum + size * size, size.max(largest)));
            let is_fine = squares <= sorted.len() * SAMPLES_PER_BUCKET * 3 / 2;
            is_fine
                && largest <= 4 * SAMPLES_PER_BUCKET
                && grid.cell(K::LAST) as usize <= 3 * buckets
        })
    }

    /// How far a key lies into the span, in 32 bits.
    #[inline(always)]
    fn narrow(&self, key: K) -> u32 {
        if size_of::<K>() > 4 && self.narrowing == u32::BITS {
            let high = |key: K| (key.into() >> u32::BITS) as i32;
            return high(key).max(high(self.first)).min(high(self.last)).cell(high(self.first), 0);
        }
        Ord::min(Ord::max(key, self.first), self.last).cell(self.first, self.narrowing)
    }

    #[inline(always)]
    fn cell(&self, key: K) -> u32 {
        let narrow = self.narrow(key);
        (narrow.min(self.gap.0) + (narrow.max(self.gap.1) - self.gap.1)) >> self.shift
    }
}

pub fn bits(value: u64) -> u32 {
    u64::BITS - value.leading_zeros()
}

impl<K: Key> Splitter<K> {
    pub fn new(scores: Column, fineness: f64) -> Self {
        if scores.len() < MIN_ROWS {
            return Self::without_table(Grid::over(&[K::FIRST], 1));
        }
        let buckets =
            ((fineness * (scores.len() as f64).sqrt()) as usize).clamp(MIN_BUCKETS, MAX_BUCKETS);
        let mut sample: Vec<K> = sample_rows(scores.len(), buckets * SAMPLES_PER_BUCKET)
            .map(|row| scores.key(row))
            .collect();
        sample.sort_unstable();
        let tail = SAMPLES_PER_BUCKET / 2;
        let body = &sample[tail..sample.len() - tail];
        if let Some(grid) = Grid::of_buckets(body, buckets) {
            return Self::without_table(grid);
        }
        let grid = Grid::over(body, buckets * CELLS_PER_BUCKET);

        let (mut fences, mut common) = (Vec::new(), Vec::new());
        let stride = sample.len() / FENCED_SHARE;
        for stretch in sample.windows(stride + 1).step_by(stride) {
            let key = stretch[stride];
            if grid.cell(stretch[0]) == grid.cell(key) {
                fences.push(key);
                if stretch[stride / 2] == key {
                    common.push(key);
                    fences.extend((key < K::LAST).then(|| K::truncate(key.into() + 1)));
                }
            }
        }
        fences.sort_unstable();
        fences.dedup();

        let cell = |key: K| grid.cell(key) as usize + fences.partition_point(|&fence| fence <= key);
        let mut starts: Vec<usize> =
            sample.iter().step_by(SAMPLES_PER_BUCKET).map(|&key| cell(key)).collect();
        starts[0] = 0;
        starts.extend(common.iter().flat_map(|&key| [cell(key), cell(key) + 1]));
        starts.sort_unstable();
        starts.dedup();

        let mut bucket_of_cell = Vec::new();
        for (bucket, &end) in starts[1..].iter().chain([&(cell(K::LAST) + 1)]).enumerate() {
            bucket_of_cell.resize(end, bucket as u16);
        }
        let mut sole_keys = vec![None; starts.len()];
        for key in common {
            sole_keys[usize::from(bucket_of_cell[cell(key)])] = Some(key);
        }
        let partition_of_cell = bucket_of_cell.iter().map(|bucket| 2 * bucket).collect();
        Self { grid, fences, partition_of_cell, sole_keys }
    }

    fn without_table(grid: Grid<K>) -> Self {
        let sole_keys = vec![None; grid.cell(K::LAST) as usize + 1];
        Self { grid, fences: vec![], partition_of_cell: vec![], sole_keys }
    }

    /// Whether the keys fill their span evenly: they need no table, and leave no wide gap.
    pub fn is_even(&self) -> bool {
        let Grid { gap: (from, to), last, .. } = self.grid;
        self.partition_of_cell.is_empty() && to - from <= self.grid.narrow(last) / 2
    }

    /// Finds the partitions of one block of rows.
    pub fn route(&self, level: Level, keys: &[K], clicks: &[u8], partitions: &mut [u16]) {
        dispatch!(level, _ => {
            let (grid, partition_of_cell, cells) =
                (self.grid, &self.partition_of_cell[..], &mut *partitions);
            if partition_of_cell.is_empty() {
                for ((partition, &key), &click) in cells.iter_mut().zip(keys).zip(clicks) {
                    *partition = 2 * grid.cell(key) as u16 + u16::from(click);
                }
                return;
            }
            for (cell, &key) in cells.iter_mut().zip(keys) {
                *cell = grid.cell(key) as u16;
            }
            for &fence in &self.fences {
                for (cell, &key) in cells.iter_mut().zip(keys) {
                    *cell += u16::from(key >= fence);
                }
            }
            for cell in cells {
                *cell = partition_of_cell[usize::from(*cell)];
            }
            for (partition, &click) in partitions.iter_mut().zip(clicks) {
                *partition += u16::from(click);
            }
        });
    }
}
