//! Numbers distinct 64-bit ids in the order of their arrival, in a hash table that fits in cache.

use std::hash::BuildHasher;

use foldhash::fast::FixedState;

use crate::buffer::zeroed;
use crate::error::Result;

/// With fewer, probes often take a second step, which is mispredicted.
const SLOTS_PER_ID: usize = 4;
/// A table of more slots than this leaves the second-level cache, so it is filled further.
const CACHED_SLOTS: usize = 1 << 16;
const BATCH: usize = 256;

#[derive(Default)]
pub struct IdTable {
    /// A power of two. Each holds a number counted from 1, or 0.
    slots: Vec<u32>,
    /// By their numbers.
    pub ids: Vec<u64>,
}

impl IdTable {
    pub fn clear(&mut self) {
        self.slots.fill(0);
        self.ids.clear();
    }

    /// Writes the number of each id, and gives a new one the next.
    pub fn number(&mut self, ids: &[u64], numbers: &mut [u32]) -> Result<()> {
        self.reserve(ids.len().max(1))?;
        number(&mut self.slots, &mut self.ids, ids, numbers);
        Ok(())
    }

    fn reserve(&mut self, more: usize) -> Result<()> {
        self.ids.try_reserve(more)?;
        let most = self.ids.len() + more;
        let wanted = (SLOTS_PER_ID * most).min(CACHED_SLOTS).max(2 * most);
        if self.slots.len() < wanted {
            self.slots = zeroed((2 * wanted).next_power_of_two())?;
            for (number, &id) in self.ids.iter().enumerate() {
                let slot = find(&self.slots, &self.ids, id).expect_err("the ids differ");
                self.slots[slot] = number as u32 + 1;
            }
        }
        Ok(())
    }
}

#[inline(always)]
fn first_slot(id: u64) -> usize {
    FixedState::default().hash_one(id) as usize
}

/// The number of this id, or else the empty slot where it goes.
#[inline(always)]
fn find(slots: &[u32], known: &[u64], id: u64) -> std::result::Result<u32, usize> {
    let mut slot = first_slot(id);
    loop {
        slot &= slots.len() - 1;
        let number = slots[slot].wrapping_sub(1);
        match known.get(number as usize) {
            Some(&held) if held == id => return Ok(number),
            Some(_) => slot += 1,
            None => return Err(slot),
        }
    }
}

#[inline(never)]
fn number(slots: &mut [u32], known: &mut Vec<u64>, ids: &[u64], numbers: &mut [u32]) {
    assert!(!slots.is_empty(), "which spares each row a bounds check");
    let mut missed = [0; BATCH];
    for (numbers, ids) in numbers.chunks_mut(BATCH).zip(ids.chunks(BATCH)) {
        // Most ids are in their first slot. Without branches, the reads of many overlap.
        let (held, mut count) = (if known.is_empty() { &[0][..] } else { &known[..] }, 0);
        for (at, (number, &id)) in numbers.iter_mut().zip(ids).enumerate() {
            *number = slots[first_slot(id) & (slots.len() - 1)].wrapping_sub(1);
            let is_hit =
                (*number != u32::MAX) & (held[(held.len() - 1).min(*number as usize)] == id);
            (missed[count % BATCH], count) = (at as u8, count + usize::from(!is_hit));
        }
        for at in missed[..count].iter().map(|&at| usize::from(at)) {
            numbers[at] = find(slots, known, ids[at]).unwrap_or_else(|slot| {
                known.push(ids[at]);
                slots[slot] = known.len() as u32;
                slots[slot] - 1
            });
        }
    }
}
