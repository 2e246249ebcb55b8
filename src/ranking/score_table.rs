//! Counts the rows of each distinct score, in a hash table whose entries hold the counts.
//!
//! Vector instructions find the first slots of a whole block. Most rows then read one entry.

use std::iter::repeat_n;

use fearless_simd::{Level, dispatch};

use super::pairs::ByClass;
use crate::buffer::collect;
use crate::error::Result;
use crate::key::Key;
use crate::rows::BLOCK;

/// With fewer, a score is often not in its first slot.
const SLOTS_PER_SCORE: usize = 6;
/// A table of more slots than this leaves the second-level cache, so it is filled further.
const CACHED_SLOTS: usize = 1 << 16;
/// Neighbouring rows with one score would wait for one another's counts. So the rows of the
/// commonest score take turns with this many entries, which follow the slots.
const COPIES: usize = 4;
/// The rows whose misses make one mask.
const MASK_ROWS: usize = u64::BITS as usize;

/// A score's key, and its rows.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Entry<K> {
    pub key: K,
    pub counts: ByClass<u32>,
}

/// It holds fewer than 2^32 rows.
pub struct ScoreTable<K> {
    /// A power of two of slots, and then the copies.
    entries: Vec<Entry<K>>,
    /// The slots that hold a score.
    taken: Vec<u32>,
    /// It never takes a slot, so it also marks the empty ones.
    commonest: K,
}

impl<K: Key> ScoreTable<K> {
    /// The `commonest` key and the `expected` number of scores decide only the speed.
    pub fn new(commonest: K, expected: usize) -> Result<Self> {
        let (empty, slots) = (Entry { key: commonest, counts: [0; 2] }, slots_for(expected));
        Ok(Self { entries: collect(repeat_n(empty, slots + COPIES))?, taken: vec![], commonest })
    }

    /// The number of scores besides the commonest.
    pub fn taken(&self) -> usize {
        self.taken.len()
    }

    /// Counts up to a [`BLOCK`] of rows.
    pub fn add_rows(&mut self, level: Level, keys: &[K], clicks: &[u8]) -> Result<()> {
        self.reserve(keys.len())?;
        let (mut first_slots, slots, commonest) = ([0; BLOCK], self.slots(), self.commonest);
        dispatch!(level, _ => {
            for ((slot, &key), row) in first_slots.iter_mut().zip(keys).zip(0_u32..) {
                *slot = first_slot(key, row, slots, commonest);
            }
        });
        let masks = keys.chunks(MASK_ROWS).zip(clicks.chunks(MASK_ROWS));
        for ((keys, clicks), first_slots) in masks.zip(first_slots.chunks(MASK_ROWS)) {
            let mut missed = count_hits(&mut self.entries, first_slots, keys, clicks);
            while missed != 0 {
                let row = keys.len() - 1 - missed.trailing_zeros() as usize;
                missed &= missed - 1;
                self.find(first_slots[row], keys[row])[usize::from(clicks[row] & 1)] += 1;
            }
        }
        Ok(())
    }

    /// The counts of a key, from its first slot on. A new key takes the first empty slot.
    #[inline(always)]
    fn find(&mut self, mut slot: u32, key: K) -> &mut ByClass<u32> {
        while ![key, self.commonest].contains(&self.entries[slot as usize].key) {
            slot = (slot + 1) & (self.slots() - 1);
        }
        let entry = &mut self.entries[slot as usize];
        if std::mem::replace(&mut entry.key, key) != key {
            self.taken.push(slot);
        }
        &mut entry.counts
    }

    pub fn add_table(&mut self, other: &Self) -> Result<()> {
        self.reserve(other.taken())?;
        for Entry { key, counts: more } in other.scores() {
            let counts = self.find(first_slot(key, 0, self.slots(), self.commonest), key);
            *counts = [counts[0] + more[0], counts[1] + more[1]];
        }
        Ok(())
    }

    /// Each score that has a row, in no order.
    pub fn scores(&self) -> impl Iterator<Item = Entry<K>> {
        let copies = &self.entries[self.slots() as usize..];
        let counts = [0, 1].map(|class| copies.iter().map(|copy| copy.counts[class]).sum());
        let commonest = (counts != [0, 0]).then_some(Entry { key: self.commonest, counts });
        self.taken.iter().map(|&slot| self.entries[slot as usize]).chain(commonest)
    }

    /// Chao's estimate of the distinct scores in `scale` times as many rows. It is good from a small
    /// sample, but too low if there is a long tail of rare scores.
    pub fn estimate_distinct(&self, scale: usize) -> usize {
        let [once, twice] = self.seen_once_and_twice();
        let unseen = (once * once).checked_div(2 * twice).unwrap_or(usize::MAX);
        self.taken() + unseen.min(once * scale)
    }

    /// The same if new scores keep coming by Heaps' law, as a power of the rows. It follows a long
    /// tail, but it is too high until most rows repeat a score.
    pub fn extrapolate_distinct(&self, scale: f64) -> usize {
        let [once, twice] = self.seen_once_and_twice().map(|count| count as f64);
        let power = (once / self.taken() as f64).min(1.0 - 2.0 * twice / once);
        let growth = if power == 0.0 { scale.ln() } else { (scale.powf(power) - 1.0) / power };
        // Without a score that was seen once, this may be NaN, which becomes 0.
        self.taken() + (once * growth) as usize
    }

    fn seen_once_and_twice(&self) -> [usize; 2] {
        let rows = || self.scores().map(|Entry { counts, .. }| counts[0] + counts[1]);
        [1, 2].map(|times| rows().filter(|&rows| rows == times).count())
    }

    fn slots(&self) -> u32 {
        (self.entries.len() - COPIES) as u32
    }

    /// Makes room for so many more scores. Moving is slow, so a table may get twice as full first.
    fn reserve(&mut self, more: usize) -> Result<()> {
        let most = self.taken() + more + 1;
        if slots_for(self.taken() / 2).max(most + most / 2) > self.slots() as usize {
            let old = std::mem::replace(self, Self::new(self.commonest, most)?);
            self.add_table(&old)?;
        }
        Ok(self.taken.try_reserve(more + 1)?)
    }
}

fn slots_for(scores: usize) -> usize {
    (SLOTS_PER_SCORE * scores).clamp(2 * BLOCK, CACHED_SLOTS).max(2 * scores).next_power_of_two()
}

/// Counts the rows whose score is in its first slot, and returns a bit for each other row. The last
/// row has the lowest bit. Without branches, the reads of many rows overlap.
#[inline(never)]
fn count_hits<K: Key>(entries: &mut [Entry<K>], slots: &[u32], keys: &[K], clicks: &[u8]) -> u64 {
    let mut missed = 0;
    for ((&slot, &key), &click) in slots.iter().zip(keys).zip(clicks) {
        let entry = &mut entries[slot as usize];
        entry.counts[usize::from(click & 1)] += u32::from(entry.key == key);
        missed = 2 * missed + u64::from(entry.key != key);
    }
    missed
}

/// Only 32-bit multiplications vectorise well, so a wide key is folded first.
#[inline(always)]
fn first_slot<K: Key>(key: K, row: u32, slots: u32, commonest: K) -> u32 {
    let wide: i64 = key.into();
    let high = if size_of::<K>() > size_of::<u32>() { (wide >> u32::BITS) as u32 } else { 0 };
    let hash = (wide as u32 ^ high.wrapping_mul(0xC2B2_AE35)).wrapping_mul(0x9E37_79B9);
    let hash = (hash ^ hash >> 15).wrapping_mul(0x85EB_CA6B);
    let slot = hash >> (slots.leading_zeros() + 1);
    if key == commonest { slots + row % COPIES as u32 } else { slot }
}

#[cfg(test)]
mod tests {
    use std::collections::{BTreeMap, BTreeSet};

    use super::*;
    use crate::workers::simd_levels;

    #[test]
    fn merged_tables_count_each_score_once_whichever_is_taken_for_the_commonest() {
        let mut random = fastrand::Rng::with_seed(5);
        let mut key = || if random.bool() { 7 } else { random.i64(-3000..3000) << 29 };
        let keys: Vec<i64> = (0..40 * BLOCK + 3).map(|_| key()).collect();
        let clicks: Vec<u8> = keys.iter().map(|_| random.u8(0..2)).collect();
        let mut expected = BTreeMap::<i64, ByClass<u32>>::new();
        for (&key, &click) in keys.iter().zip(&clicks) {
            expected.entry(key).or_default()[usize::from(click)] += 1;
        }
        assert!(expected.contains_key(&0));
        for (_, level) in simd_levels() {
            for commonest in [[7, 7], [0, 0], [1, 1], [7, 0], [0, 7]] {
                let mut tables = commonest.map(|key| ScoreTable::new(key, 0).unwrap());
                for (block, rows) in keys.chunks(BLOCK).zip(clicks.chunks(BLOCK)).enumerate() {
                    tables[block % 2].add_rows(level, rows.0, rows.1).unwrap();
                }
                let [mut merged, second] = tables;
                merged.add_table(&second).unwrap();
                let mut found: Vec<_> = merged.scores().map(|e| (e.key, e.counts)).collect();
                found.sort_unstable();
                assert!(found.into_iter().eq(expected.clone()));
            }
        }
    }

    #[test]
    fn the_first_rows_foretell_the_distinct_scores_with_or_without_a_long_tail() {
        let mut random = fastrand::Rng::with_seed(6);
        let shapes: [fn(f64) -> f64; 3] = [|_| 1.0, |even| 3000.0 * even, |even| 1000.0 / even];
        for shape in shapes {
            let keys: Vec<i32> = (0..1 << 20).map(|_| shape(random.f64()) as i32).collect();
            let mut table = ScoreTable::new(-1, 0).unwrap();
            for keys in keys[..1 << 14].chunks(BLOCK) {
                table.add_rows(Level::new(), keys, &[0; BLOCK]).unwrap();
            }
            let distinct = keys.iter().collect::<BTreeSet<_>>().len();
            let ratio = table.extrapolate_distinct(64.0) as f64 / distinct as f64;
            assert!((0.75..1.33).contains(&ratio), "{ratio} of {distinct}");
        }
    }
}
