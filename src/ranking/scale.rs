//! Maps scores to the cells of a bitmap, on a scale that spreads them evenly.
//!
//! A score's position is `log(high - score) - log(score - low)`, for two *poles*. The bits of a
//! float stand for its logarithm, so this takes a few vector instructions. The poles set the scale:
//!
//! | low | high | scale | suits |
//! | --- | --- | --- | --- |
//! | 0 | 1 | log odds | probabilities, even saturated ones |
//! | 0 | 0 | logarithm, on both sides of zero | prices and bids |
//! | far below | far above | nearly linear | logits and ranks |
//!
//! Every scale keeps the order of the scores. The samples that choose one decide only the speed.

use fearless_simd::prelude::*;
use fearless_simd::{Level, dispatch, f32x16, i32x16, u32x16};

use crate::column::{Column, Number};
use crate::key::Key;
use crate::rows::BLOCK;
use crate::with_values;

/// The scores in one vector.
pub const LANES: usize = 16;
/// Shorter distances from a pole count as this one. A thread may be set to treat subnormal numbers
/// as zero, and with this floor it still finds the same cells as the other threads.
const MIN_DISTANCE: f32 = 1e-29;
/// One sampled score in this many, at each end, may be an outlier that the cells leave out.
const OUTLIER_SHARE: usize = 256;
/// At each end, the cells reach beyond the sample by one part in this many.
const MARGIN_SHARE: i64 = 6;
/// So few bits keep the product with a density within 32 bits, where vectors multiply quickly.
const DENSITY_BITS: u32 = 5;
/// That product is then at most `u32::MAX` for so many cells.
const MAX_CELLS: usize = 1 << (u32::BITS - DENSITY_BITS);

#[derive(Clone, Copy)]
struct Poles {
    low: f64,
    high: f64,
}

impl Poles {
    /// The positions rise as the scores fall, like keys.
    #[inline(always)]
    fn positions<S: Simd, T: Number>(self, simd: S, scores: &[T; LANES]) -> i32x16<S> {
        let mut distances = [[0.0; LANES]; 2];
        for (lane, score) in scores.iter().enumerate() {
            let score = score.to_f64();
            [distances[0][lane], distances[1][lane]] = match size_of::<T>() {
                // Single precision fits twice as many scores into a vector.
                ..=4 => [self.high as f32 - score as f32, score as f32 - self.low as f32],
                _ => [(self.high - score) as f32, (score - self.low) as f32],
            };
        }
        let to_high: i32x16<S> = f32x16::load_array(simd, distances[0]).max(MIN_DISTANCE).bitcast();
        let to_low: i32x16<S> = f32x16::load_array(simd, distances[1]).max(MIN_DISTANCE).bitcast();
        to_high - to_low
    }
}

/// Cells run from the highest scores to the lowest. Scores beyond either end get the cell there.
#[derive(Clone, Copy)]
pub struct Scale {
    poles: Poles,
    /// The range of positions that the cells divide.
    first: i32,
    last: i32,
    /// A position's offset loses `shift` bits. Each step then makes `density` 32nds of a cell.
    shift: u32,
    density: u32,
}

/// Sorted keys of some pivots and of some rows.
pub struct Samples<K> {
    pub pivots: Vec<K>,
    pub rows: Vec<K>,
}

impl Scale {
    /// The scale of at most `cells` cells on which the fewest rows share a cell with one of the
    /// `pivots`, and an estimate of that share of the rows. `scores` tells the type of the scores.
    pub fn fit<K: Key>(
        level: Level,
        scores: Column,
        samples: &Samples<K>,
        pivots: usize,
        cells: usize,
    ) -> Option<(Self, f64)> {
        let mut keys = [&samples.pivots[..], &samples.rows[..]].concat();
        keys.sort();
        keys.retain(|&key| scores.score_of(key.into()).is_finite());
        let (&highest, &lowest) = without_outliers(keys.iter())?;
        let [highest, lowest] = [highest, lowest].map(|key| scores.score_of(key.into()));
        let reach = (highest - lowest) / 2.0;
        let candidates = [(0.0, 1.0), (0.0, 0.0), (lowest - reach, highest + reach)];
        let scales = candidates
            .into_iter()
            .filter_map(|(low, high)| Self::over(level, Poles { low, high }, scores, &keys, cells));
        let shares =
            scales.map(|scale| (scale, scale.collision_share(level, scores, samples, pivots)));
        shares.min_by(|a, b| a.1.total_cmp(&b.1))
    }

    fn over<K: Key>(
        level: Level,
        poles: Poles,
        scores: Column,
        sorted: &[K],
        cells: usize,
    ) -> Option<Self> {
        // A score at a pole lies far from all the others. It belongs in the cell at that end.
        let is_inner =
            |key: &&K| ![poles.low, poles.high].contains(&scores.score_of((**key).into()));
        let (&first, &last) = without_outliers(sorted.iter().filter(is_inner))?;
        let ends = std::array::from_fn(|lane| scores.score_of([first, last][lane % 2].into()));
        let positions: [i32; LANES] = dispatch!(level, simd => poles.positions(simd, &ends).into());
        let (first, last) = (i64::from(positions[0]), i64::from(positions[1]));
        let margin = (last - first).max(0) / MARGIN_SHARE + 1;
        let [first, last] = [first - margin, last.max(first) + margin]
            .map(|position| position.clamp(i32::MIN.into(), i32::MAX.into()));
        let (span, room) = (last - first, (cells.min(MAX_CELLS) as i64 - 1) << DENSITY_BITS);
        // The least shift that leaves a density of at least a half, which is then known to 6%.
        let shift = (0..u32::BITS).find(|shift| (span >> shift) << (DENSITY_BITS - 1) <= room)?;
        let density = (room / (span >> shift).max(1)).min(1 << DENSITY_BITS) as u32;
        Some(Self { poles, first: first as i32, last: last as i32, shift, density })
    }

    /// Judges how dense the pivots are around each sampled row by the two sampled pivots beside it.
    fn collision_share<K: Key>(
        self,
        level: Level,
        scores: Column,
        samples: &Samples<K>,
        pivots: usize,
    ) -> f64 {
        let mut cells = vec![0; samples.pivots.len()];
        self.cells_of_keys(level, scores, &samples.pivots, &mut cells);
        let pivots_per_gap = pivots as f64 / samples.pivots.len() as f64;
        let (mut rows, mut collisions) = (samples.rows.iter().peekable(), 0.0);
        for (gap, cells) in samples.pivots.windows(2).zip(cells.windows(2)) {
            let mut within = 0;
            // A row that ties with a pivot shares its cell on every scale.
            while let Some(&row) = rows.next_if(|&&row| row < gap[1]) {
                within += u32::from(row > gap[0]);
            }
            let cells = f64::from(cells[1].abs_diff(cells[0])) + 1.0;
            collisions += f64::from(within) * (pivots_per_gap / cells).min(1.0);
        }
        collisions / samples.rows.len() as f64
    }

    pub fn cell_count(self) -> usize {
        (((self.last.abs_diff(self.first) >> self.shift) * self.density) >> DENSITY_BITS) as usize
            + 1
    }

    /// `T` is `f32` if the column of scores is, and otherwise `f64`. Even a NaN gets a cell.
    #[inline(always)]
    pub fn cells<S: Simd, T: Number>(self, simd: S, scores: &[T; LANES]) -> u32x16<S> {
        let positions = self.poles.positions(simd, scores).max(self.first).min(self.last);
        let offsets: u32x16<S> = (positions - self.first).bitcast();
        ((offsets >> self.shift) * self.density) >> DENSITY_BITS
    }

    /// Writes the cell of each score.
    pub fn cells_of_scores<T: Number>(self, level: Level, scores: &[T], cells: &mut [u32]) {
        dispatch!(level, simd => {
            let ((vectors, rest), mut last) = (scores.as_chunks(), [T::zeroed(); LANES]);
            let (whole, last_cells) = cells[..scores.len()].as_chunks_mut();
            for (cells, scores) in whole.iter_mut().zip(vectors) {
                self.cells(simd, scores).store_array(cells);
            }
            last[..rest.len()].copy_from_slice(rest);
            last_cells.copy_from_slice(&self.cells(simd, &last).as_slice()[..rest.len()]);
        });
    }

    /// Writes the cell of each of up to a [`BLOCK`] of keys. `scores` tells the type of the scores.
    pub fn cells_of_keys<K: Key>(
        self,
        level: Level,
        scores: Column,
        keys: &[K],
        cells: &mut [u32],
    ) {
        fn decoded<T: Number, K: Key, F: Number>(
            level: Level,
            _: &[T],
            keys: &[K],
            convert: impl Fn(T) -> F,
        ) -> [F; BLOCK] {
            let mut scores = [F::zeroed(); BLOCK];
            dispatch!(level, _ => {
                for (score, &key) in scores.iter_mut().zip(keys) {
                    *score = convert(T::from_key(key.into()));
                }
            });
            scores
        }
        if let Column::F32(values) = scores {
            let scores = decoded(level, values, keys, |score| score);
            self.cells_of_scores(level, &scores[..keys.len()], cells);
        } else {
            let scores =
                with_values!(scores, values => decoded(level, values, keys, Number::to_f64));
            self.cells_of_scores(level, &scores[..keys.len()], cells);
        }
    }
}

/// The first and the last of some sorted values, after the outliers at each end.
fn without_outliers<T>(mut sorted: impl DoubleEndedIterator<Item = T> + Clone) -> Option<(T, T)> {
    let outliers = sorted.clone().count() / OUTLIER_SHARE;
    sorted.clone().nth(outliers).zip(sorted.nth_back(outliers))
}
