//! Groups the ids of one bucket, by a counting sort of their numbers.

use crate::buffer::{scratch, zeroed};
use crate::error::Result;
use crate::id_table::IdTable;

#[derive(Default)]
pub struct GroupTable {
    /// Each group's id, in the order of their first rows.
    pub groups: IdTable,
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
        self.groups.clear();
        let groups = scratch(&mut self.positions, rows)?;
        let mut rest = &mut *groups;
        for page in pages {
            self.groups.number(page, rest.split_off_mut(..page.len()).expect("the rows fit"))?;
        }
        let mut cursors = zeroed::<u32>(self.groups.ids.len())?;
        groups.iter().for_each(|&group| cursors[group as usize] += 1);
        cursors.iter_mut().fold(0, |start, cursor| start + std::mem::replace(cursor, start));
        // Apart from the writing, so that no read of a cursor waits on the address of a write.
        for position in groups.iter_mut() {
            let cursor = &mut cursors[*position as usize];
            (*position, *cursor) = (*cursor, *cursor + 1);
        }
        Ok(cursors)
    }
}
