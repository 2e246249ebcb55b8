//! Counters for each distinct score, while there are few.

use std::convert::identity;

use super::block::{FloatScores, RUN, SketchBlock};
use super::counters::{Counters, PAGE, make_room};
use crate::buffer::zeroed;
use crate::error::Result;

pub const MAX_SCORES: usize = 16_384;
/// Leaves the hash table so empty that the first probe nearly always ends a search.
const SLOTS_PER_SCORE: usize = 4;

#[derive(Default)]
pub struct Scores<C> {
    /// The scores' bits.
    scores: Vec<u64>,
    /// Open addressing: a score's number plus one, or zero.
    slots: Vec<u16>,
    /// The non-clicks and the clicks of each score in turn.
    counters: C,
}

/// Numbers scores in the order of their arrival. A general hash map takes twice as long a row.
#[derive(Clone, Copy)]
struct ScoreNumbering<'a> {
    scores: &'a [u64],
    slots: &'a [u16],
}

impl ScoreNumbering<'_> {
    /// The score's number, or else the slot that it would take.
    #[inline(always)]
    fn find(self, bits: u64) -> std::result::Result<usize, usize> {
        const GOLDEN_RATIO: u64 = 0x9E37_79B9_7F4A_7C15;
        let hash = bits.wrapping_mul(GOLDEN_RATIO);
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

    /// The cells of a run of rows. That of a new score, or of `-0.0`, does not exist.
    #[inline(always)]
    fn cells(self, scores: &[impl Copy + Into<f64>; RUN], clicks: &[u8; RUN]) -> [u32; RUN] {
        let mut cells = [u32::MAX; RUN];
        for lane in 0..RUN {
            if let Ok(number) = self.find(scores[lane].into().to_bits()) {
                cells[lane] = 2 * number as u32 + u32::from(clicks[lane]);
            }
        }
        cells
    }
}

/// Adding zero turns `-0.0` into `0.0`.
fn bits_of(score: f64) -> u64 {
    (score + 0.0).to_bits()
}

impl<C: Counters> Scores<C> {
    fn index(&self) -> ScoreNumbering<'_> {
        ScoreNumbering { scores: &self.scores, slots: &self.slots }
    }

    pub fn len(&self) -> usize {
        self.scores.len()
    }

    /// Makes room for `more` scores, or for as many as are allowed.
    pub fn reserve(&mut self, more: usize) -> Result<()> {
        let capacity = (self.len() + more).clamp(PAGE, MAX_SCORES).next_power_of_two();
        if self.slots.len() >= capacity * SLOTS_PER_SCORE {
            return Ok(());
        }
        self.counters.reserve(capacity / PAGE)?;
        make_room(&mut self.scores, capacity)?;
        self.slots = zeroed(capacity * SLOTS_PER_SCORE)?;
        for number in 0..self.len() {
            let slot = self.index().find(self.scores[number]).expect_err("scores differ");
            self.slots[slot] = number as u16 + 1;
        }
        Ok(())
    }

    /// Adds non-clicks and clicks, unless the score is one too many.
    pub fn add(&mut self, score: f64, amounts: [C::Amount; 2]) -> bool {
        let number = match self.index().find(bits_of(score)) {
            Ok(number) => number,
            Err(_) if self.len() == MAX_SCORES => return false,
            Err(slot) => {
                if self.len().is_multiple_of(PAGE) {
                    self.counters.push();
                }
                self.scores.push(bits_of(score));
                self.slots[slot] = self.len() as u16;
                self.len() - 1
            }
        };
        self.counters.add(2 * number, amounts[0]);
        self.counters.add(2 * number + 1, amounts[1]);
        true
    }

    /// Counts the rows whose score is known.
    pub fn scatter(&mut self, scores: FloatScores, block: &mut SketchBlock) {
        let (index, counters) =
            (ScoreNumbering { scores: &self.scores, slots: &self.slots }, &mut self.counters);
        match scores {
            FloatScores::Single(all) => {
                block.scatter(all, move |s, c| index.cells(s, c), identity, counters)
            }
            FloatScores::Double(all) => {
                block.scatter(all, move |s, c| index.cells(s, c), identity, counters)
            }
        }
    }

    pub fn values(&self) -> impl ExactSizeIterator<Item = f64> {
        self.scores.iter().map(|&bits| f64::from_bits(bits))
    }

    /// Each score with its non-clicks and clicks, in the order of their arrival.
    pub fn entries(&self) -> impl ExactSizeIterator<Item = (f64, [C::Amount; 2])> {
        self.values().enumerate().map(|(number, score)| {
            (score, [0, 1].map(|click| self.counters.get(2 * number + click)))
        })
    }
}
