//! Brings each group's rows together.
//!
//! One radix pass spreads the ids over buckets by a hash, and a table that fits in cache then
//! groups each bucket. An id that fills much of a sample gets a lane to itself, which is a group
//! as it stands, so one huge user is still spread over every thread.

mod codes;
mod fingerprints;
pub mod join;
mod text;

use std::collections::HashMap;

use bytemuck::Pod;
pub use codes::{
    Moving, Scatter, Scattered, number_integers, number_text, segment_codes, sort_by_code,
};
pub use fingerprints::fingerprints;
use foldhash::fast::FixedState;
pub use text::{Text, group_text};

use crate::buffer::{pieces, prefetch, scratch, zeroed};
use crate::column::Column;
use crate::error::{Error, Result};
use crate::partition::{Partition, Plan, gather};
use crate::ranking::sample_rows;
use crate::rows::{CHUNK, Seen};
use crate::workers::Workers;

const ROWS_PER_BUCKET: usize = 1 << 16;
/// With fewer rows, one table holds every group in cache.
const MIN_ROWS: usize = 1 << 15;
/// Enough that a few large slices seldom share one.
const MIN_BUCKETS: usize = 128;
const ROWS_PER_SMALL_BUCKET: usize = 1 << 13;
const MAX_BUCKETS: usize = 2048;
/// How many rows ahead a random read is asked for.
const LOOKAHEAD: usize = 64;
const SAMPLE: usize = 1024;

/// Group `g` is the rows `order[offsets[g]..offsets[g + 1]]`, which rise.
pub struct Grouping {
    pub order: Vec<u32>,
    pub offsets: Vec<i64>,
}

#[derive(Default)]
struct Table {
    group_of: HashMap<u64, u32, FixedState>,
    ids: Vec<u64>,
    rows: Vec<u32>,
    groups: Vec<u32>,
}

pub fn group_numbers(workers: &Workers, ids: Column) -> Result<Grouping> {
    let level = workers.level;
    group(workers, ids.len(), &|start, out| {
        ids.read_keys::<i64>(level, start, bytemuck::cast_slice_mut(out));
    })
}

/// Groups rows by the ids that `read` writes for the rows from a start on.
fn group(
    workers: &Workers,
    rows: usize,
    read: &(dyn Fn(usize, &mut [u64]) + Sync),
) -> Result<Grouping> {
    u32::try_from(rows).map_err(|_| Error::Misuse("too many rows to group"))?;
    let buckets = if rows < MIN_ROWS {
        1
    } else {
        (rows / ROWS_PER_BUCKET).clamp(MIN_BUCKETS.min(rows / ROWS_PER_SMALL_BUCKET), MAX_BUCKETS)
    };
    let bucket_of = |id: u64| {
        (((id.wrapping_mul(0x9E37_79B9_7F4A_7C15) >> 32) * buckets as u64) >> 32) as usize
    };

    let mut sample = vec![0; SAMPLE.min(rows / 64)];
    let count = sample.len();
    sample.chunks_mut(1).zip(sample_rows(rows, count)).for_each(|(id, row)| read(row, id));
    sample.sort_unstable();
    let mut runs: Vec<&[u64]> = sample.chunk_by(|a, b| a == b).collect();
    runs.sort_by_key(|run| run.len());
    let mut commonest = vec![0; buckets];
    runs.iter().for_each(|run| commonest[bucket_of(run[0])] = run[0]);

    let plan = Plan { rows, lanes: 2 * buckets, with_payload: true, restorable: false };
    let (partition, _) = Partition::<u64, u32>::new(workers, &plan, |block| {
        read(block.start, block.keys);
        block
            .payload
            .iter_mut()
            .zip(block.start as u32..=u32::MAX)
            .for_each(|(out, row)| *out = row);
        for (lane, &id) in block.lanes.iter_mut().zip(&*block.keys) {
            let bucket = bucket_of(id);
            *lane = 2 * bucket as u16 + u16::from(id == commonest[bucket]);
        }
        Seen::default()
    })?;

    let mut order = zeroed(rows)?;
    let Partition { keys, payload, layout } = &partition;
    let lanes = pieces(&mut order, layout.sizes.iter().copied()).enumerate();
    let ends = workers.map_with(lanes, |table: &mut Table, (lane, out)| {
        if lane % 2 == 1 {
            gather(layout.read(payload, lane), out);
            return Ok(if out.is_empty() { vec![] } else { vec![out.len() as u32] });
        }
        gather(layout.read(keys, lane), scratch(&mut table.ids, out.len())?);
        gather(layout.read(payload, lane), scratch(&mut table.rows, out.len())?);
        table.group(out)
    })?;

    let mut offsets = Vec::new();
    offsets.try_reserve_exact(1 + ends.iter().map(Vec::len).sum::<usize>())?;
    offsets.push(0);
    for ends in ends {
        let start = offsets[offsets.len() - 1];
        offsets.extend(ends.into_iter().map(|end| start + i64::from(end)));
    }
    Ok(Grouping { order, offsets })
}

impl Table {
    /// Writes the gathered rows to `out` group by group, and returns where each group ends.
    fn group(&mut self, out: &mut [u32]) -> Result<Vec<u32>> {
        self.group_of.clear();
        let groups = scratch(&mut self.groups, out.len())?;
        let mut cursors: Vec<u32> = Vec::new();
        for (group, id) in groups.iter_mut().zip(&self.ids) {
            *group = if let Some(&known) = self.group_of.get(id) {
                known
            } else {
                self.group_of.try_reserve(1)?;
                cursors.try_reserve(1)?;
                self.group_of.insert(*id, cursors.len() as u32);
                cursors.push(0);
                cursors.len() as u32 - 1
            };
        }
        groups.iter().for_each(|&group| cursors[group as usize] += 1);
        cursors.iter_mut().fold(0, |start, cursor| start + std::mem::replace(cursor, start));
        // In two loops, so that no read of a cursor waits on the address of a write.
        for place in groups.iter_mut() {
            let cursor = &mut cursors[*place as usize];
            (*place, *cursor) = (*cursor, *cursor + 1);
        }
        // The ids are done with, and their room is in cache where `out` is not.
        let ordered = &mut bytemuck::cast_slice_mut(&mut self.ids)[..out.len()];
        groups.iter().zip(&self.rows).for_each(|(&place, &row)| ordered[place as usize] = row);
        out.copy_from_slice(ordered);
        Ok(cursors)
    }
}

/// The values at the positions in `order`.
pub fn take<T: Pod + Send + Sync>(
    workers: &Workers,
    values: &[T],
    order: &[u32],
) -> Result<Vec<T>> {
    let mut taken = zeroed(order.len())?;
    workers.map(taken.chunks_mut(CHUNK).zip(order.chunks(CHUNK)), |(out, order)| {
        for (index, (out, &row)) in out.iter_mut().zip(order).enumerate() {
            let ahead = order.get(index + LOOKAHEAD).unwrap_or(&row);
            prefetch(values.as_ptr().wrapping_add(*ahead as usize), 1);
            *out = *values.get(row as usize).ok_or(Error::Misuse("a position is out of range"))?;
        }
        Ok(())
    })?;
    Ok(taken)
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use super::*;
    use crate::workers::on_all_workers;

    pub fn sorted_groups(grouping: &Grouping) -> Vec<Vec<u32>> {
        let rows = |ends: &[i64]| grouping.order[ends[0] as usize..ends[1] as usize].to_vec();
        let mut groups: Vec<_> = grouping.offsets.windows(2).map(rows).collect();
        groups.sort();
        groups
    }

    #[test]
    fn groups_hold_their_rows_in_order() {
        let mut random = fastrand::Rng::with_seed(3);
        for rows in [0, 1, 500, 3 * ROWS_PER_BUCKET] {
            let ids: Vec<i64> = (0..rows).map(|_| random.i64(..) >> random.u32(44..64)).collect();
            let mut groups = BTreeMap::<i64, Vec<u32>>::new();
            ids.iter().zip(0..).for_each(|(&id, row)| groups.entry(id).or_default().push(row));
            let mut expected: Vec<_> = groups.into_values().collect();
            expected.sort();
            on_all_workers(|workers| {
                assert_eq!(
                    sorted_groups(&group_numbers(workers, ids[..].into()).unwrap()),
                    expected
                );
            });
        }
    }
}
