//! Runs of equal ids. If no id comes back in a later run, they are the groups as they stand.

use std::ops::Range;

use bytemuck::Pod;

use super::{Grouping, Text, join};
use crate::buffer::{pieces, zeroed};
use crate::error::Result;
use crate::rows::{BLOCK, CHUNK};
use crate::workers::{Workers, ranges};

/// So many first rows show most shuffled ids for what they are.
const GLANCE: usize = 256;
/// Up to this many keys, sorting them is the quickest way to find a repeat.
const FEW_KEYS: usize = 1 << 12;

/// Where each run starts and then the number of rows, and the `head` of each run's first row.
///
/// For rows after the first, `mark` writes 1 where one starts a run, and otherwise 0.
pub fn find_runs<T: Pod + Send + Sync>(
    workers: &Workers,
    rows: usize,
    mark: impl Fn(Range<usize>, &mut [u8]) + Sync,
    head: impl Fn(usize) -> T + Sync,
) -> Result<(Vec<i64>, Vec<T>)> {
    let parts = workers.map(ranges(rows.min(1)..rows, CHUNK), |chunk| {
        let (mut starts, mut heads, mut flags) = (Vec::new(), Vec::new(), [0; BLOCK]);
        for block in ranges(chunk, BLOCK) {
            flags[block.len()..].fill(0);
            mark(block.clone(), &mut flags[..block.len()]);
            starts.try_reserve(block.len())?;
            heads.try_reserve(block.len())?;
            for (first, flags) in block.step_by(64).zip(flags.as_chunks().0) {
                let mut bits = bitmask(flags);
                while bits != 0 {
                    let row = first + bits.trailing_zeros() as usize;
                    starts.push(row as i64);
                    heads.push(head(row));
                    bits &= bits - 1;
                }
            }
        }
        Ok((starts, heads))
    })?;
    let lengths = || parts.iter().map(|(starts, _)| starts.len());
    let count = rows.min(1) + lengths().sum::<usize>();
    let (mut offsets, mut heads) = (zeroed(count + 1)?, zeroed(count)?);
    offsets[count] = rows as i64;
    if let Some((first, others)) = heads.split_first_mut() {
        *first = head(0);
        let outputs = pieces(&mut offsets[1..], lengths()).zip(pieces(others, lengths()));
        workers.map(parts.iter().zip(outputs), |(part, (starts, heads))| {
            starts.copy_from_slice(&part.0);
            heads.copy_from_slice(&part.1);
            Ok(())
        })?;
    }
    Ok((offsets, heads))
}

/// Sets the flag of each of these rows whose value is not that of the row before.
#[inline(always)]
pub fn mark_changes<T: Copy>(
    values: &[T],
    rows: Range<usize>,
    flags: &mut [u8],
    differ: impl Fn(T, T) -> bool,
) {
    let pairs = values[rows.start - 1..].iter().zip(&values[rows]);
    flags.iter_mut().zip(pairs).for_each(|(flag, (&a, &b))| *flag = u8::from(differ(a, b)));
}

/// One multiplication gathers the low bits of eight bytes.
#[inline(always)]
fn bitmask(flags: &[u8; 64]) -> u64 {
    flags.as_chunks().0.iter().rev().fold(0, |bits, &eight| {
        bits << 8 | u64::from_le_bytes(eight).wrapping_mul(0x0102_0408_1020_4080) >> 56
    })
}

/// The runs, if they are known to be groups. Equal ids have an equal `key`.
pub fn as_groups(
    workers: &Workers,
    rows: usize,
    mark: impl Fn(Range<usize>, &mut [u8]) + Sync,
    key: impl Fn(usize) -> i64 + Sync,
) -> Result<Option<Grouping>> {
    let glance = rows.min(GLANCE);
    let (_, keys) = find_runs(workers, glance, &mark, &key)?;
    if 4 * keys.len() > 3 * glance || !are_distinct(workers, &keys)? {
        return Ok(None);
    }
    let (offsets, keys) = find_runs(workers, rows, mark, key)?;
    Ok(are_distinct(workers, &keys)?.then_some(Grouping { offsets, keys, moved: None }))
}

fn are_distinct(workers: &Workers, keys: &[i64]) -> Result<bool> {
    if keys.len() <= FEW_KEYS {
        let mut keys = keys.to_vec();
        keys.sort_unstable();
        return Ok(keys.is_sorted_by(|a, b| a < b));
    }
    Ok(keys.is_sorted_by(|a, b| a < b)
        || keys.is_sorted_by(|a, b| a > b)
        || join::are_distinct(workers, &[Text::fixed(bytemuck::cast_slice(keys), keys.len())])?)
}
