//! Counters for each distinct score, while there are few.

use super::counters::{Counters, PAGE, cell_of, make_room};
use crate::buffer::zeroed;
use crate::error::Result;

pub const MAX_SCORES: usize = 16_384;
/// Leaves the hash table so empty that the first probe nearly always ends a search.
const SLOTS_PER_SCORE: usize = 4;

#[derive(Default)]
pub struct Scores<C> {
    index: Index,
    counters: C,
}

/// Numbers scores in the order of their arrival. A general hash map takes twice as long a row.
#[derive(Default)]
struct Index {
    /// The scores' bits.
    scores: Vec<u64>,
    /// Open addressing: a score's number plus one, or zero.
    slots: Vec<u16>,
}

impl Index {
    /// The score's number, or else the slot that it would take.
    #[inline(always)]
    fn find(&self, bits: u64) -> std::result::Result<usize, usize> {
        const GOLDEN_RATIO: u64 = 0x9E37_79B9_7F4A_7C15;
        let hash = (bits ^ bits >> 29).wrapping_mul(GOLDEN_RATIO);
        let mut slot = (hash >> (u64::BITS - u16::BITS)) as usize;
        loop {
            slot &= self.slots.len() - 1;
            let number = usize::from(self.slots[slot]).wrapping_sub(1);
            match self.scores.get(number) {
                None => return Err(slot),
                Some(&held) if held == bits => return Ok(number),
                Some(_) => slot += 1,
            }
        }
    }
}

/// Adding zero turns `-0.0` into `0.0`.
#[inline(always)]
fn bits_of(score: f64) -> u64 {
    (score + 0.0).to_bits()
}

impl<C: Counters> Scores<C> {
    pub fn len(&self) -> usize {
        self.index.scores.len()
    }

    /// Makes room for `more` scores, or for as many as are allowed.
    pub fn reserve(&mut self, more: usize) -> Result<()> {
        let capacity = (self.len() + more).clamp(PAGE, MAX_SCORES).next_power_of_two();
        if self.index.slots.len() >= capacity * SLOTS_PER_SCORE {
            return Ok(());
        }
        self.counters.reserve(capacity / PAGE)?;
        make_room(&mut self.index.scores, capacity)?;
        self.index.slots = zeroed(capacity * SLOTS_PER_SCORE)?;
        for number in 0..self.len() {
            let slot = self.index.find(self.index.scores[number]).expect_err("scores differ");
            self.index.slots[slot] = number as u16 + 1;
        }
        Ok(())
    }

    /// Adds non-clicks and clicks, unless the score is one too many.
    pub fn add(&mut self, score: f64, amounts: [C::Amount; 2]) -> bool {
        let number = match self.index.find(bits_of(score)) {
            Ok(number) => number,
            Err(_) if self.len() == MAX_SCORES => return false,
            Err(slot) => {
                if self.len().is_multiple_of(PAGE) {
                    self.counters.push();
                }
                self.index.scores.push(bits_of(score));
                self.index.slots[slot] = self.len() as u16;
                self.len() - 1
            }
        };
        let cell = cell_of(number / PAGE, number);
        self.counters.add(cell, amounts[0]);
        self.counters.add(cell + PAGE, amounts[1]);
        true
    }

    /// Counts the rows whose score is known, and reports the others.
    #[inline(never)]
    pub fn scatter(
        &mut self,
        scores: &[f64],
        clicks: &[u8],
        weights: &[f64],
        missed: impl FnMut(usize),
    ) {
        let cells = scores.iter().zip(clicks).map(|(&score, &click)| {
            let found = self.index.find(bits_of(score));
            found.map_or(usize::MAX, |n| cell_of(n / PAGE, n) + usize::from(click) * PAGE)
        });
        self.counters.scatter(cells, weights, missed);
    }

    pub fn values(&self) -> impl ExactSizeIterator<Item = f64> {
        self.index.scores.iter().map(|&bits| f64::from_bits(bits))
    }

    /// Each score with its non-clicks and clicks, in the order of their arrival.
    pub fn entries(&self) -> impl ExactSizeIterator<Item = (f64, [C::Amount; 2])> {
        self.values().enumerate().map(|(number, score)| {
            let cell = cell_of(number / PAGE, number);
            (score, [cell, cell + PAGE].map(|cell| self.counters.get(cell)))
        })
    }
}
