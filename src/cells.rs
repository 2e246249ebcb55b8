//! Sums by group and slice, over rows that are only in the order of their groups.
//!
//! A cell is one group's rows in one slice. Its sums wait in that slice's slot until another group
//! takes the slot over.

use std::ops::Range;

use crate::segments::gallop;

/// A slot's group, and its sums so far.
pub type Cell<const N: usize> = (u64, [f64; N]);

/// The factor on a running sum when a row is in the same group, and when it is in a new one. No
/// predictor could learn a branch on that.
static KEPT: [f64; 2] = [1.0, 0.0];

/// Adds a row of finite numbers to its cell, and returns how much that adds to the squares of the
/// cell's sums.
#[inline(always)]
pub fn grow((owner, sums): &mut Cell<2>, group: u32, row: [f64; 2]) -> [f64; 2] {
    let is_new = std::mem::replace(owner, group.into()) != u64::from(group);
    let before = sums.map(|sum| sum * KEPT[usize::from(is_new)]);
    *sums = [before[0] + row[0], before[1] + row[1]];
    [row[0] * (before[0] + sums[0]), row[1] * (before[1] + sums[1])]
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
