//! Counts scores whose keys are evenly spaced, in a table that the key indexes directly.
//!
//! Half-precision scores are the usual case, in their own type or widened: the low bits of all
//! their keys are zero. Small integers are another.

use fearless_simd::{Level, dispatch};

use super::score_table::Entry;
use crate::buffer::{scratch, zeroed};
use crate::error::Result;
use crate::key::Key;
use crate::rows::for_each_position;

/// Enough for every 16-bit score, with the margins.
const MAX_POINTS: usize = 1 << 17;
/// With fewer rows for each point, reading the table takes longer than it saves.
const ROWS_PER_POINT: usize = 4;

/// The keys `first + (point << shift)`, for the points from 0 up to `len`.
#[derive(Clone, Copy)]
pub struct Lattice<K> {
    first: K,
    shift: u32,
    len: u32,
}

impl<K: Key> Lattice<K> {
    /// The coarsest lattice through a sample of some `rows`, unless it has too many points. It
    /// reaches beyond the sample by half the sample's span at each end.
    pub fn through(sample: &[K], rows: usize) -> Option<Self> {
        // The key of 0.0 lies far from the keys of ordinary floats.
        let keys = || sample.iter().copied().filter(|&key| key != K::default());
        let (least, greatest) = (keys().min()?, keys().max()?);
        let distances = keys().fold(0, |bits, key| bits | key.after(least));
        let shift = if distances == 0 { 0 } else { distances.trailing_zeros() };
        let span = greatest.after(least) >> shift;
        let len = span.saturating_mul(2).saturating_add(1);
        let first = K::truncate(least.into().wrapping_sub(((span / 2) << shift) as i64));
        let is_repaid = len <= MAX_POINTS.min(rows / ROWS_PER_POINT) as u64;
        is_repaid.then_some(Self { first, shift, len: len as u32 })
    }

    pub fn len(self) -> usize {
        self.len as usize
    }
}

/// One thread's counts, of fewer than 2^32 rows.
#[derive(Default)]
pub struct LatticeCounts {
    /// For the non-clicks and then for the clicks: the rows at each point, and the rows at none.
    /// Empty before the first block.
    counts: Vec<u32>,
    /// Each row's place in `counts`, for the last block.
    slots: Vec<u32>,
    strays: Vec<usize>,
}

impl LatticeCounts {
    /// Counts a block of rows. Returns the positions of the strays, which are not on the lattice.
    pub fn add<K: Key>(
        &mut self,
        level: Level,
        lattice: Lattice<K>,
        keys: &[K],
        clicks: &[u8],
    ) -> Result<&[usize]> {
        let stray_slots = [lattice.len, 2 * lattice.len + 1];
        if self.counts.is_empty() {
            self.counts = zeroed(2 * (lattice.len() + 1))?;
        }
        let slots = scratch(&mut self.slots, keys.len())?;
        dispatch!(level, _ => {
            let Lattice { first, shift, len } = lattice;
            for ((slot, key), &click) in slots.iter_mut().zip(keys).zip(clicks) {
                *slot = key.steps_after(first, shift, len) + u32::from(click) * (len + 1);
            }
        });
        increment(&mut self.counts, slots);

        self.strays.clear();
        if stray_slots.map(|slot| std::mem::take(&mut self.counts[slot as usize])) != [0, 0] {
            self.strays.resize(slots.len(), 0);
            let mut count = 0;
            for (row, slot) in slots.iter().enumerate() {
                self.strays[count] = row;
                count += usize::from((*slot == stray_slots[0]) | (*slot == stray_slots[1]));
            }
            self.strays.truncate(count);
        }
        Ok(&self.strays)
    }

    pub fn merge(mut self, other: Self) -> Self {
        if self.counts.is_empty() {
            return other;
        }
        self.counts.iter_mut().zip(other.counts).for_each(|(count, more)| *count += more);
        self
    }

    /// Each point that has a row.
    pub fn scores<K: Key>(&self, lattice: Lattice<K>) -> Vec<Entry<K>> {
        let (non_clicks, clicks) = self.counts.split_at(self.counts.len() / 2);
        let key =
            |point: i64| K::truncate(lattice.first.into().wrapping_add(point << lattice.shift));
        let counts = non_clicks.iter().zip(clicks).map(|(&a, &b)| [a, b]);
        let points = (0..).zip(counts).filter(|(_, counts)| *counts != [0, 0]);
        points.map(|(point, counts)| Entry { key: key(point), counts }).collect()
    }
}

#[inline(never)]
fn increment(counts: &mut [u32], slots: &[u32]) {
    for_each_position(slots, |slot| counts[slot] += 1);
}

#[cfg(test)]
mod tests {
    use half::f16;

    use super::*;
    use crate::column::Number;

    #[test]
    fn widened_half_precision_scores_lie_on_a_lattice_if_the_rows_pay_for_it() {
        let key = |score: f32| f16::from_f32(score).to_f32().key() as i32;
        let sample: Vec<_> = (0..500).map(|step| key(step as f32 / 1000.0)).collect();
        let lattice = Lattice::through(&sample, 1_000_000).unwrap();
        assert!(Lattice::through(&sample, ROWS_PER_POINT * lattice.len() - 1).is_none());

        let keys = [key(0.3), key(0.0), key(0.9), 0.3_f32.key() as i32, key(0.3), key(-0.3)];
        let mut counts = LatticeCounts::default();
        let strays = counts.add(Level::new(), lattice, &keys, &[1, 1, 0, 0, 0, 0]).unwrap();
        assert_eq!(strays, [1, 3, 5]);
        let entry = |score, counts| Entry { key: key(score), counts };
        assert_eq!(counts.scores(lattice), [entry(0.9, [1, 0]), entry(0.3, [1, 1])]);
    }
}
