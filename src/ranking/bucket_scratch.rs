//! Rows that fit in cache, split by class, and the two ways to rank them.

use fearless_simd::{Level, dispatch};

use super::pairs::{ByClass, Pairs, add};
use super::rank_index::{RankIndex, rank_sum_among_few};
use crate::buffer::scratch;
use crate::error::Result;
use crate::key::Key;

/// Up to this many windows of pivots, comparing all pairs beats building an index.
const FEW_WINDOWS: usize = 4;

/// One thread's working space, reused from bucket to bucket. A small group or slice is one too.
#[derive(Default)]
pub struct BucketScratch<K> {
    /// The non-clicks, then the clicks, then one window of anything.
    keys: Vec<K>,
    /// Beside `keys`, or unused without weights.
    weights: Vec<f64>,
    sizes: ByClass<usize>,
    is_weighted: bool,
    rank_index: RankIndex<K>,
    row_bins: Vec<u32>,
    histogram: Vec<ByClass<f64>>,
    bin_keys: Vec<K>,
}

/// The weight in each bin in the order of scores, from the highest down. Some bins are empty.
pub struct ScoreHistogram<'a, K> {
    pub weights: &'a mut [ByClass<f64>],
    /// The key of each bin that has a row. Around clicks, only if asked for: that of each bin
    /// with a click, and for the last bin that of the lowest score.
    pub keys: &'a [K],
    /// The bins of the non-clicks and of the clicks.
    pub row_bins: ByClass<&'a [u32]>,
    /// Beside those bins, end to end. There are no weights for rows that count 1.
    pub rows: (&'a [K], &'a [f64]),
}

impl<'a, K: Key> ScoreHistogram<'a, K> {
    pub fn without_rows(weights: &'a mut [ByClass<f64>], keys: &'a [K]) -> Self {
        Self { weights, keys, row_bins: [&[], &[]], rows: (&[], &[]) }
    }

    /// The pairs among rows without weights, from the bins of the rows.
    pub fn count_pairs(&self, binning: Binning) -> Pairs<u128> {
        let ([negatives, clicks], sizes) = (self.row_bins, self.row_bins.map(<[u32]>::len));
        match binning {
            // These bins are the doubled ranks among the clicks.
            Binning::AroundClicks => {
                let sum: u64 = negatives.iter().map(|&rank| u64::from(rank)).sum();
                Pairs::from_rank_sum(sum.into(), 1, sizes)
            }
            // These bins are half the doubled ranks among all the rows, rounded down.
            Binning::EveryScore => {
                let doubled_rank = |&bin: &u32| {
                    let [negatives, clicks] = self.weights[bin as usize];
                    2 * bin as usize + (negatives + clicks) as u32 as usize % 2
                };
                Pairs::from_ranks_among_all(clicks.iter().map(doubled_rank).sum(), sizes)
            }
        }
    }

    /// The keys of clicks that lie more than a `gap` of weight apart, and then the last key, each
    /// with the weights since the one before.
    pub fn at_clicks(&self, gap: f64) -> impl Iterator<Item = (K, ByClass<f64>)> {
        let (mut since, last) = ([0.0; 2], self.keys.len() - 1);
        self.keys.iter().zip(&*self.weights).enumerate().filter_map(
            move |(bin, (&key, &weights))| {
                since = add(since, weights);
                ((since[0] + since[1] > gap && weights[1] > 0.0) || bin == last)
                    .then(|| (key, std::mem::take(&mut since)))
            },
        )
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Binning {
    /// Non-clicks share a bin unless a click's score parts them. That is all that areas need.
    AroundClicks,
    EveryScore,
}

impl<K: Key> BucketScratch<K> {
    /// Makes room for rows. The caller writes their keys and weights, the non-clicks first.
    pub fn reset(
        &mut self,
        sizes: ByClass<usize>,
        is_weighted: bool,
    ) -> Result<(&mut [K], &mut [f64])> {
        (self.sizes, self.is_weighted) = (sizes, is_weighted);
        let len = sizes[0] + sizes[1];
        let keys = &mut scratch(&mut self.keys, len + K::WINDOW)?[..len];
        Ok((keys, scratch(&mut self.weights, if is_weighted { len } else { 0 })?))
    }

    pub fn is_weighted(&self) -> bool {
        self.is_weighted
    }

    /// Takes decoded rows.
    #[inline]
    pub fn load(&mut self, keys: &[K], clicks: &[u8], weights: Option<&[f64]>) -> Result<()> {
        let (keys_out, weights_out) = self.reset([keys.len(), 0], weights.is_some())?;
        let negatives = split(keys, clicks, keys_out);
        if let Some(weights) = weights {
            split(weights, clicks, weights_out);
        }
        self.sizes = [negatives, keys.len() - negatives];
        Ok(())
    }

    /// Counts the pairs of unweighted rows, by ranking the larger class among the smaller.
    #[inline]
    pub fn count_pairs(&mut self, level: Level) -> Result<Pairs<u128>> {
        let (sizes, starts) = (self.sizes, [0, self.sizes[0]]);
        let few = usize::from(sizes[1] <= sizes[0]);
        let pivots = &self.keys[starts[few]..];
        let keys = &self.keys[starts[1 - few]..][..sizes[1 - few]];
        let sum = if sizes[few] <= FEW_WINDOWS * K::WINDOW {
            dispatch!(level, simd => rank_sum_among_few(simd, pivots, sizes[few], keys))
        } else {
            self.rank_index.build(level, &pivots[..sizes[few]], keys.len())?;
            self.rank_index.rank_sum(level, keys)
        };
        Ok(Pairs::from_rank_sum(sum.into(), few, sizes))
    }

    pub fn histogram(
        &mut self,
        level: Level,
        binning: Binning,
        with_keys: bool,
    ) -> Result<ScoreHistogram<'_, K>> {
        let (negatives, len) = (self.sizes[0], self.sizes[0] + self.sizes[1]);
        let keys = &self.keys[..len];
        let pivots = if binning == Binning::EveryScore { keys } else { &keys[negatives..] };
        self.rank_index.build(level, pivots, len)?;
        let row_bins = scratch(&mut self.row_bins, len)?;
        self.rank_index.ranks(level, keys, row_bins);

        // No key falls between all the pivots, so half as many bins then keep the scores apart.
        let count = if binning == Binning::EveryScore { len } else { 2 * pivots.len() + 1 };
        let has_keys = with_keys || binning == Binning::EveryScore;
        let bin_keys = scratch(&mut self.bin_keys, if has_keys { count } else { 0 })?;
        if binning == Binning::EveryScore {
            for (bin, &key) in row_bins.iter_mut().zip(keys) {
                *bin /= 2;
                bin_keys[*bin as usize] = key;
            }
        } else if with_keys {
            row_bins[negatives..]
                .iter()
                .zip(pivots)
                .for_each(|(&bin, &key)| bin_keys[bin as usize] = key);
            bin_keys[count - 1] =
                dispatch!(level, _ => keys.iter().copied().fold(K::FIRST, Ord::max));
        }
        let weights = scratch(&mut self.histogram, count)?;
        weights.fill([0.0; 2]);
        for (class, rows) in [0..negatives, negatives..len].into_iter().enumerate() {
            let row_bins = &row_bins[rows.clone()];
            if self.is_weighted {
                for (&bin, &weight) in row_bins.iter().zip(&self.weights[rows]) {
                    weights[bin as usize][class] += weight;
                }
            } else {
                row_bins.iter().for_each(|&bin| weights[bin as usize][class] += 1.0);
            }
        }
        let rows = (keys, &self.weights[..if self.is_weighted { len } else { 0 }]);
        Ok(ScoreHistogram {
            weights,
            keys: bin_keys,
            row_bins: row_bins.split_at(negatives).into(),
            rows,
        })
    }
}

/// Fills `out` with non-clicks from the front and clicks from the back, and counts the non-clicks.
///
/// Writing each value to both ends avoids a branch that no predictor could learn.
#[inline]
fn split<T: Copy>(values: &[T], clicks: &[u8], out: &mut [T]) -> usize {
    let mut negatives = 0;
    for (left, (&value, &click)) in (0..out.len()).rev().zip(values.iter().zip(clicks)) {
        out[negatives] = value;
        out[negatives + left] = value;
        negatives += usize::from(click ^ 1);
    }
    negatives
}
