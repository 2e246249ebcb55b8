//! Rows that fit in cache, split by class, and the two ways to rank them.

use fearless_simd::{Level, dispatch};

use super::ladder::{Ladder, rank_sum_among_few};
use super::pairs::{ByClass, Pairs, add};
use crate::buffer::scratch;
use crate::error::Result;
use crate::key::Key;

/// Up to this many windows of pivots, comparing all pairs beats building a ladder.
const FEW_WINDOWS: usize = 4;

/// One thread's working space, reused from leaf to leaf.
#[derive(Default)]
pub struct Leaf<K> {
    /// The non-clicks, then the clicks, then one window of anything.
    keys: Vec<K>,
    /// Beside `keys`, or unused without weights.
    weights: Vec<f64>,
    sizes: ByClass<usize>,
    is_weighted: bool,
    ladder: Ladder<K>,
    slots: Vec<u32>,
    tally: Vec<ByClass<f64>>,
    slot_keys: Vec<K>,
}

/// The weight at each place in the order of scores, from the highest down. Some places are empty.
pub struct Tally<'a, K> {
    pub weights: &'a mut [ByClass<f64>],
    /// The key of each place that has a row. Around clicks, only if asked for: that of each place
    /// with a click, and for the last place that of the lowest score.
    pub keys: &'a [K],
    /// The places of the non-clicks and of the clicks.
    pub slots: ByClass<&'a [u32]>,
    /// Beside those slots, end to end. There are no weights for rows that count 1.
    pub rows: (&'a [K], &'a [f64]),
}

impl<K: Key> Tally<'_, K> {
    /// The keys of clicks that lie more than a `gap` of weight apart, and then the last key, each
    /// with the weights since the one before.
    pub fn at_clicks(&self, gap: f64) -> impl Iterator<Item = (K, ByClass<f64>)> {
        let (mut since, last) = ([0.0; 2], self.keys.len() - 1);
        self.keys.iter().zip(&*self.weights).enumerate().filter_map(
            move |(place, (&key, &weights))| {
                since = add(since, weights);
                ((since[0] + since[1] > gap && weights[1] > 0.0) || place == last)
                    .then(|| (key, std::mem::take(&mut since)))
            },
        )
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Places {
    /// Non-clicks share a place unless a click's score parts them. That is all that areas need.
    AroundClicks,
    EveryScore,
}

impl<K: Key> Leaf<K> {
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
        let others = split(keys, clicks, keys_out);
        if let Some(weights) = weights {
            split(weights, clicks, weights_out);
        }
        self.sizes = [others, keys.len() - others];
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
            self.ladder.build(level, &pivots[..sizes[few]], keys.len())?;
            self.ladder.rank_sum(level, keys)
        };
        Ok(Pairs::from_rank_sum(sum.into(), few, sizes))
    }

    pub fn tally(&mut self, level: Level, places: Places, with_keys: bool) -> Result<Tally<'_, K>> {
        let (others, len) = (self.sizes[0], self.sizes[0] + self.sizes[1]);
        let keys = &self.keys[..len];
        let pivots = if places == Places::EveryScore { keys } else { &keys[others..] };
        self.ladder.build(level, pivots, len)?;
        let slots = scratch(&mut self.slots, len)?;
        self.ladder.ranks(level, keys, slots);

        // No key falls between all the pivots, so half as many places then keep the scores apart.
        let count = if places == Places::EveryScore { len } else { 2 * pivots.len() + 1 };
        let has_keys = with_keys || places == Places::EveryScore;
        let slot_keys = scratch(&mut self.slot_keys, if has_keys { count } else { 0 })?;
        if places == Places::EveryScore {
            for (slot, &key) in slots.iter_mut().zip(keys) {
                *slot /= 2;
                slot_keys[*slot as usize] = key;
            }
        } else if with_keys {
            slots[others..]
                .iter()
                .zip(pivots)
                .for_each(|(&slot, &key)| slot_keys[slot as usize] = key);
            slot_keys[count - 1] =
                dispatch!(level, _ => keys.iter().copied().fold(K::FIRST, Ord::max));
        }
        let weights = scratch(&mut self.tally, count)?;
        weights.fill([0.0; 2]);
        for (class, rows) in [0..others, others..len].into_iter().enumerate() {
            let slots = &slots[rows.clone()];
            if self.is_weighted {
                for (&slot, &weight) in slots.iter().zip(&self.weights[rows]) {
                    weights[slot as usize][class] += weight;
                }
            } else {
                slots.iter().for_each(|&slot| weights[slot as usize][class] += 1.0);
            }
        }
        let rows = (keys, &self.weights[..if self.is_weighted { len } else { 0 }]);
        Ok(Tally { weights, keys: slot_keys, slots: slots.split_at(others).into(), rows })
    }
}

/// Fills `out` with non-clicks from the front and clicks from the back, and counts the non-clicks.
///
/// Writing each value to both ends avoids a branch that no predictor could learn.
#[inline]
fn split<T: Copy>(values: &[T], clicks: &[u8], out: &mut [T]) -> usize {
    let mut others = 0;
    for (left, (&value, &click)) in (0..out.len()).rev().zip(values.iter().zip(clicks)) {
        out[others] = value;
        out[others + left] = value;
        others += usize::from(click ^ 1);
    }
    others
}
