//! Pages of counters, for rows and for weights.
//!
//! Only `reserve` allocates, so that nothing can fail halfway through a batch.

use std::ops::AddAssign;

use bytemuck::Pod;
use fearless_simd::{Level, dispatch};

use crate::error::Result;

pub const PAGE_BITS: u32 = 8;
/// The buckets, or scores, of a page. Each has a cell for non-clicks and one for clicks.
pub const PAGE: usize = 1 << PAGE_BITS;
pub const CELLS: usize = 2 * PAGE;

pub type Page<C> = [<C as Counters>::Amount; CELLS];

/// The cell for the non-clicks of a bucket. That for its clicks lies `PAGE` further on.
#[inline(always)]
pub fn cell_of(slot: usize, bucket: usize) -> usize {
    slot * CELLS + bucket % PAGE
}

pub trait Counters: Default + Send + Sync {
    type Amount: Pod + Default + PartialEq + AddAssign + Send;
    const WEIGHTED: bool;

    /// What a row adds. Counts ignore the weights, here and in `adder`.
    fn amount(weights: &[f64], row: usize) -> Self::Amount;
    fn reserve(&mut self, pages: usize) -> Result<()>;
    /// Appends an empty page and returns its slot.
    fn push(&mut self) -> usize;
    fn get(&self, cell: usize) -> Self::Amount;
    fn add(&mut self, cell: usize, amount: Self::Amount);
    /// A function that adds a row to a cell, or returns false if there is no such cell.
    fn adder(&mut self, weights: &[f64]) -> impl FnMut(usize, usize) -> bool;
    fn read(&self, level: Level, slot: usize, page: &mut Page<Self>);
    fn write(&mut self, level: Level, slot: usize, page: &Page<Self>);
}

/// 64-bit counts, with each of their eight bytes in an array of its own.
///
/// Counting a row touches only the lowest bytes, which fit the second-level cache where whole
/// counts would not. A higher array grows only when something is carried into it.
#[derive(Default)]
pub struct Counts([Vec<u8>; 8]);

fn carry(digits: &mut [Vec<u8>], cell: usize, mut amount: u64) {
    for digits in digits {
        if amount == 0 {
            break;
        }
        let digit = &mut page_in(digits, cell / CELLS)[cell % CELLS];
        let carried;
        (*digit, carried) = digit.overflowing_add(amount as u8);
        amount = (amount >> 8) + u64::from(carried);
    }
}

#[cold]
#[inline(never)]
fn carry_one(digits: &mut [Vec<u8>], cell: usize) {
    carry(digits, cell, 1);
}

#[inline(always)]
fn page_in(digits: &mut Vec<u8>, slot: usize) -> &mut [u8; CELLS] {
    if digits.len() <= slot * CELLS {
        digits.resize((slot + 1) * CELLS, 0);
    }
    &mut digits.as_chunks_mut().0[slot]
}

impl Counters for Counts {
    type Amount = u64;
    const WEIGHTED: bool = false;

    fn amount(_: &[f64], _: usize) -> u64 {
        1
    }

    fn reserve(&mut self, pages: usize) -> Result<()> {
        self.0.iter_mut().try_for_each(|digits| make_room(digits, pages * CELLS))
    }

    fn push(&mut self) -> usize {
        let slot = self.0[0].len() / CELLS;
        page_in(&mut self.0[0], slot);
        slot
    }

    fn get(&self, cell: usize) -> u64 {
        u64::from_le_bytes(self.0.each_ref().map(|digits| digits.get(cell).map_or(0, |&d| d)))
    }

    fn add(&mut self, cell: usize, amount: u64) {
        carry(&mut self.0, cell, amount);
    }

    #[inline(always)]
    fn adder(&mut self, _: &[f64]) -> impl FnMut(usize, usize) -> bool {
        let [lowest, higher @ ..] = &mut self.0;
        let lowest = lowest.as_mut_slice();
        #[inline(always)]
        move |_, cell| {
            let Some(digit) = lowest.get_mut(cell) else { return false };
            *digit = digit.wrapping_add(1);
            if *digit == 0 {
                carry_one(higher, cell);
            }
            true
        }
    }

    fn read(&self, level: Level, slot: usize, page: &mut Page<Self>) {
        dispatch!(level, _ => {
            for (count, &digit) in page.iter_mut().zip(&self.0[0].as_chunks::<CELLS>().0[slot]) {
                *count = digit.into();
            }
            for (position, digits) in self.0.iter().enumerate().skip(1) {
                let Some(digits) = digits.as_chunks::<CELLS>().0.get(slot) else { continue };
                for (count, &digit) in page.iter_mut().zip(digits) {
                    *count |= u64::from(digit) << (8 * position);
                }
            }
        });
    }

    fn write(&mut self, level: Level, slot: usize, page: &Page<Self>) {
        dispatch!(level, _ => {
            let union = page.iter().fold(0, |union, count| union | count);
            for (position, digits) in self.0.iter_mut().enumerate() {
                if union >> (8 * position) != 0 || digits.len() > slot * CELLS {
                    for (digit, count) in page_in(digits, slot).iter_mut().zip(page) {
                        *digit = (count >> (8 * position)) as u8;
                    }
                }
            }
        });
    }
}

/// Sums of weights, compensated as Kahan's are.
///
/// Plain sums drift by 1e-10 where a default score takes millions of equal weights. A remainder for
/// each cell would double the memory, so cells of one class share them: a remainder may go to
/// another bin, but it is below the last bit of that class's total.
#[derive(Default)]
pub struct Weights {
    sums: Vec<f64>,
    remainders: Vec<f64>,
}

/// A multiple of `CELLS`, so that clicks and non-clicks never share one.
const REMAINDERS: usize = 8 * CELLS;

impl Counters for Weights {
    type Amount = f64;
    const WEIGHTED: bool = true;

    fn amount(weights: &[f64], row: usize) -> f64 {
        weights[row]
    }

    fn reserve(&mut self, pages: usize) -> Result<()> {
        make_room(&mut self.sums, pages * CELLS)?;
        make_room(&mut self.remainders, REMAINDERS.min(pages * CELLS))
    }

    fn push(&mut self) -> usize {
        let slot = self.sums.len() / CELLS;
        self.sums.resize((slot + 1) * CELLS, 0.0);
        self.remainders.resize(REMAINDERS.min(self.sums.len()), 0.0);
        slot
    }

    fn get(&self, cell: usize) -> f64 {
        self.sums[cell]
    }

    fn add(&mut self, cell: usize, amount: f64) {
        self.sums[cell] += amount;
    }

    #[inline(always)]
    fn adder(&mut self, weights: &[f64]) -> impl FnMut(usize, usize) -> bool {
        let (sums, remainders) = (self.sums.as_mut_slice(), self.remainders.as_mut_slice());
        #[inline(always)]
        move |row, cell| {
            let Some(sum) = sums.get_mut(cell) else { return false };
            let (weight, remainder) = (weights[row], &mut remainders[cell % REMAINDERS]);
            let (before, owed) = (*sum, weight + *remainder);
            *sum += if owed > 0.0 { owed } else { weight };
            *remainder = owed - (*sum - before);
            true
        }
    }

    fn read(&self, _: Level, slot: usize, page: &mut Page<Self>) {
        *page = self.sums.as_chunks().0[slot];
    }

    fn write(&mut self, _: Level, slot: usize, page: &Page<Self>) {
        self.sums.as_chunks_mut().0[slot] = *page;
    }
}

/// Lets `values` grow to `len` without allocating. Memory that stays unused is never touched.
pub fn make_room<T>(values: &mut Vec<T>, len: usize) -> Result<()> {
    Ok(values.try_reserve_exact(len.saturating_sub(values.len()))?)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn counts_carry_through_every_byte() {
        let (level, mut counts, mut page) = (Level::new(), Counts::default(), [0; CELLS]);
        let [_, slot] = [counts.push(), counts.push()];
        let cell = cell_of(slot, 7);
        counts.add(cell, (1 << 56) - 300);
        assert!((0..1000).all(|row| counts.adder(&[])(row, cell)));
        counts.read(level, slot, &mut page);
        assert_eq!([counts.get(cell), page[7], page.iter().sum()], [(1 << 56) + 700; 3]);
        page[7] = 5;
        counts.write(level, slot, &page);
        assert_eq!(counts.get(cell), 5);
    }

    #[test]
    fn equal_weights_do_not_drift() {
        let mut weights = Weights::default();
        weights.push();
        assert!((0..1 << 20).all(|_| weights.adder(&[0.1])(0, 3)));
        assert!((weights.get(3) / f64::from(1 << 20) - 0.1).abs() < 1e-16);
    }
}
