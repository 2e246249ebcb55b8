//! Groups the ids of one bucket, in a hash table that fits in cache.

use std::hash::BuildHasher;

use foldhash::fast::FixedState;

use crate::buffer::{scratch, zeroed};
use crate::error::Result;

/// With fewer, probes often take a second step, which is mispredicted.
const SLOTS_PER_ID: usize = 4;
/// A table of more slots than this leaves the second-level cache, so it is filled further.
const CACHED_SLOTS: usize = 1 << 16;

#[derive(Default)]
pub struct GroupTable {
    /// A power of two. Each holds a group counted from 1, or 0.
    slots: Vec<u32>,
    /// Each group's, in the order of their first rows.
    pub ids: Vec<u64>,
    /// Where each row goes.
    pub positions: Vec<u32>,
}

impl GroupTable {
    /// Finds the position of each of a bucket's `rows`, and returns where each group ends.
    pub fn locate<'a>(
        &mut self,
        pages: impl Iterator<Item = &'a [u64]>,
        rows: usize,
    ) -> Result<Vec<u32>> {
        self.slots.fill(0);
        self.ids.clear();
        let mut positions = std::mem::take(&mut self.positions);
        let mut rest = scratch(&mut positions, rows)?;
        for page in pages {
            self.reserve(page.len())?;
            let groups = rest.split_off_mut(..page.len()).expect("the partition fits");
            number(&mut self.slots, &mut self.ids, page, groups);
        }
        let (groups, mut cursors) = (&mut positions[..rows], zeroed::<u32>(self.ids.len())?);
        groups.iter().for_each(|&group| cursors[group as usize] += 1);
        cursors.iter_mut().fold(0, |start, cursor| start + std::mem::replace(cursor, start));
        // Apart from the writing, so that no read of a cursor waits on the address of a write.
        for position in groups.iter_mut() {
            let cursor = &mut cursors[*position as usize];
            (*position, *cursor) = (*cursor, *cursor + 1);
        }
        self.positions = positions;
        Ok(cursors)
    }

    fn reserve(&mut self, more: usize) -> Result<()> {
        self.ids.try_reserve(more)?;
        let most = self.ids.len() + more;
        let wanted = (SLOTS_PER_ID * most).min(CACHED_SLOTS).max(2 * most);
        if self.slots.len() < wanted {
            self.slots = zeroed((2 * wanted).next_power_of_two())?;
            for (group, &id) in self.ids.iter().enumerate() {
                let slot = find(&self.slots, &self.ids, id).expect_err("the ids differ");
                self.slots[slot] = group as u32 + 1;
            }
        }
        Ok(())
    }
}

/// The group that has this id, or else the empty slot where it goes.
#[inline(always)]
fn find(slots: &[u32], ids: &[u64], id: u64) -> std::result::Result<u32, usize> {
    let mut slot = FixedState::default().hash_one(id) as usize;
    loop {
        slot &= slots.len() - 1;
        let group = slots[slot].wrapping_sub(1);
        match ids.get(group as usize) {
            Some(&known) if known == id => return Ok(group),
            Some(_) => slot += 1,
            None => return Err(slot),
        }
    }
}

#[inline(never)]
fn number(slots: &mut [u32], ids: &mut Vec<u64>, page: &[u64], groups: &mut [u32]) {
    assert!(!slots.is_empty(), "which spares each row a bounds check");
    for (group, &id) in groups.iter_mut().zip(page) {
        *group = find(slots, ids, id).unwrap_or_else(|slot| {
            ids.push(id);
            slots[slot] = ids.len() as u32;
            slots[slot] - 1
        });
    }
}
