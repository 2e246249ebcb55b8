//! Runs of equal ids. If no id comes back in a later run, they are the groups as they stand.

use std::ops::Range;

use bytemuck::Pod;

use super::{Grouping, Text, join};
use crate::buffer::{pieces, zeroed};
use crate::error::Result;
use crate::rows::{BLOCK, CHUNK, bitmask};
use crate::workers::{Workers, ranges};

/// So many first rows show most shuffled ids for what they are.
const GLANCE: usize = 256;
/// Up to this many keys, sorting them is the quickest way to find a repeat.
const FEW_KEYS: usize = 1 << 12;

/// Where each run starts and then the number of rows, and what `read_heads` gives for those rows.
///
/// For rows after the first, `mark` writes 1 where one starts a run, and otherwise 0.
pub fn find_runs<T: Pod + Send + Sync>(
    workers: &Workers,
    rows: usize,
    mark: impl Fn(Range<usize>, &mut [u8]) + Sync,
    read_heads: impl Fn(&[i64], &mut [T]) + Sync,
) -> Result<(Vec<i64>, Vec<T>)> {
    let chunks = ranges(rows.min(1)..rows, CHUNK);
    let mut marks = zeroed::<u64>(rows.saturating_sub(1).div_ceil(64))?;
    let counts =
        workers.map(chunks.clone().zip(marks.chunks_mut(CHUNK / 64)), |(chunk, marks)| {
            let mut flags = [0; BLOCK];
            for (block, marks) in ranges(chunk, BLOCK).zip(marks.chunks_mut(BLOCK / 64)) {
                flags[block.len()..].fill(0);
                mark(block.clone(), &mut flags[..block.len()]);
                marks
                    .iter_mut()
                    .zip(flags.as_chunks().0)
                    .for_each(|(out, flags)| *out = bitmask(flags));
            }
            Ok(marks.iter().map(|bits| bits.count_ones() as usize).sum::<usize>())
        })?;
    let count = rows.min(1) + counts.iter().sum::<usize>();
    let (mut offsets, mut heads) = (zeroed(count + 1)?, zeroed(count)?);
    offsets[count] = rows as i64;
    if let Some((first, later)) = heads.split_first_mut() {
        read_heads(&[0], std::slice::from_mut(first));
        let lengths = || counts.iter().copied();
        let outputs = pieces(&mut offsets[1..], lengths()).zip(pieces(later, lengths()));
        let tasks = chunks.zip(marks.chunks(CHUNK / 64)).zip(outputs);
        workers.map(tasks, |((chunk, marks), (starts, heads))| {
            let mut run = 0;
            for (first, mut bits) in chunk.step_by(64).zip(marks.iter().copied()) {
                while bits != 0 {
                    starts[run] = (first + bits.trailing_zeros() as usize) as i64;
                    (run, bits) = (run + 1, bits & (bits - 1));
                }
            }
            read_heads(starts, heads);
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

/// The runs, if they are known to be groups. Equal ids have equal keys.
pub fn as_groups(
    workers: &Workers,
    rows: usize,
    mark: impl Fn(Range<usize>, &mut [u8]) + Sync,
    read_keys: impl Fn(&[i64], &mut [i64]) + Sync,
) -> Result<Option<Grouping>> {
    let glance = rows.min(GLANCE);
    let (_, keys) = find_runs(workers, glance, &mark, &read_keys)?;
    if 4 * keys.len() > 3 * glance || !are_distinct(workers, &keys)? {
        return Ok(None);
    }
    let (offsets, keys) = find_runs(workers, rows, mark, read_keys)?;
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
