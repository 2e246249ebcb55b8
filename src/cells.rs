//! Sums by group and slice, over rows that are only in the order of their groups.
//!
//! A cell is one group's rows in one slice. Its sums wait in that slice's slot until another group
//! takes the slot over.

use std::hint::select_unpredictable;
use std::ops::Range;

use crate::segments::gallop;

/// A slot's group, counted from 1, and its sums so far.
pub type Cell<const N: usize> = (u64, [f64; N]);

/// The group's sums so far, which are 0 if the slot was another's. It now owns the slot.
#[inline(always)]
pub fn claim<const N: usize>((owner, sums): &mut Cell<N>, group: u32) -> [f64; N] {
    let is_own = std::mem::replace(owner, u64::from(group) + 1) == u64::from(group) + 1;
    sums.map(|sum| f64::from_bits(select_unpredictable(is_own, sum.to_bits(), 0)))
}

/// Adds a row to its cell, and returns how much that adds to the squares of the cell's sums.
#[inline(always)]
pub fn grow(cell: &mut Cell<2>, group: u32, row: [f64; 2]) -> [f64; 2] {
    let before = claim(cell, group);
    cell.1 = [before[0] + row[0], before[1] + row[1]];
    [row[0] * (before[0] + cell.1[0]), row[1] * (before[1] + cell.1[1])]
}

/// Cuts the rows into tasks of about `size` that part none of the rising `groups`.
pub fn whole_groups(rows: usize, groups: Option<&[u32]>, size: usize) -> Vec<Range<usize>> {
    let (mut tasks, mut start) = (Vec::new(), 0);
    while start < rows {
        let mut end = rows.min(start + size);
        if let Some(groups) = groups {
            end += gallop(&groups[end..], |&group| group <= groups[end - 1]);
        }
        tasks.push(std::mem::replace(&mut start, end)..end);
    }
    tasks
}
