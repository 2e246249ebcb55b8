//! Brings each group's rows together.
//!
//! Rows that are grouped already stay where they are. Otherwise one radix pass spreads them over
//! buckets by a hash of their ids, and a table that fits in cache then groups each bucket. An id
//! that fills much of a sample gets a partition to itself, which is a group as it stands, so one
//! huge user is still spread over every thread.

mod codes;
mod fingerprints;
mod group_table;
mod hours;
pub mod join;
mod records;
mod runs;
mod text;

use bytemuck::Pod;
pub use codes::{
    Moving, Scatter, Scattered, number_integers, number_text, segment_codes, sort_by_code,
};
use fearless_simd::dispatch;
pub use fingerprints::fingerprints;
use group_table::GroupTable;
pub use hours::number_hours;
pub use records::Field;
pub use text::{Text, group_text};

use crate::buffer::{collect, pieces, prefetch, scratch, zeroed_column};
use crate::column::{Column, Number};
use crate::error::{Error, Result};
use crate::partition::{PartitionPlan, Partitioned};
use crate::rows::{BLOCK, CHUNK, Seen, sample_rows};
use crate::segments::Segments;
use crate::with_values;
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
/// From this many rows on, the look-up for a common id shows. It is then left out unless some id
/// is in the sample so many times.
const MANY_ROWS: usize = 1 << 22;
const COMMON: usize = 4;

/// 2^64 over the golden ratio, and over the plastic number. The rows of one of [`hash_buckets`] are
/// grouped later. With the same multiplier, they would then all fall into the same few buckets.
const OVER_GOLDEN_RATIO: u64 = 0x9E37_79B9_7F4A_7C15;
const OVER_PLASTIC_NUMBER: u64 = 0xC13F_A9A9_02A6_328F;

/// Group `g` is the rows from `offsets[g]` up to `offsets[g + 1]`, in the order that they came.
pub struct Grouping {
    pub offsets: Vec<i64>,
    /// The [`Key`](crate::key::Key) of each group's number, or the hash of its text.
    pub keys: Vec<i64>,
    /// The bytes of each field, filled up to a whole word. `None` if the rows were grouped already.
    pub moved: Option<Vec<Vec<u64>>>,
}

pub fn group_numbers(workers: &Workers, ids: Column, fields: &[Field]) -> Result<Grouping> {
    let level = workers.level;
    let mark = |rows, flags: &mut [u8]| {
        with_values!(ids, values => dispatch!(level, _ => {
            runs::mark_changes(values, rows, flags, |a, b| a.key() != b.key());
        }));
    };
    let read_keys = |rows: &[usize], keys: &mut [i64]| ids.keys_at(rows, keys);
    if let Some(grouping) = runs::as_groups(workers, ids.len(), mark, read_keys)? {
        return Ok(grouping);
    }
    group(workers, ids.len(), fields, &|start, out| {
        ids.read_keys::<i64>(level, start, bytemuck::cast_slice_mut(out));
    })
}

/// Where each run of equal `codes` within a slice starts, and then the number of rows.
pub fn code_runs(workers: &Workers, codes: &[u32], slices: Segments) -> Result<Vec<i64>> {
    let level = workers.level;
    let mark = |rows: std::ops::Range<usize>, flags: &mut [u8]| {
        dispatch!(level, _ => runs::mark_changes(codes, rows.clone(), flags, |a, b| a != b));
        slices.starts_within(&rows).for_each(|start| flags[start - rows.start] = 1);
    };
    runs::find_runs(workers, codes.len(), mark)
}

/// Writes the ids of the rows from a start on.
type ReadIds<'a> = dyn Fn(usize, &mut [u64]) + Sync + 'a;

fn group(workers: &Workers, rows: usize, fields: &[Field], read: &ReadIds) -> Result<Grouping> {
    u32::try_from(rows).map_err(|_| Error::Misuse("too many rows to group"))?;
    if fields.iter().any(|field| matches!(field, Field::Value(column) if column.len() != rows)) {
        return Err(Error::Misuse("the columns differ in length"));
    }
    let by_records = match fields.iter().map(|field| field.width()).sum::<usize>() {
        0..=4 => group_records::<[u32; 1]>,
        5 => group_records::<[u8; 5]>,
        6..=8 => group_records::<[u32; 2]>,
        9 => group_records::<[u8; 9]>,
        10..=12 => group_records::<[u32; 3]>,
        13..=16 => group_records::<[u32; 4]>,
        17..=24 => group_records::<[u32; 6]>,
        _ => return Err(Error::Misuse("at most 24 bytes of a row move with it")),
    };
    by_records(workers, rows, fields, read)
}

fn group_records<R: Pod + Send + Sync>(
    workers: &Workers,
    rows: usize,
    fields: &[Field],
    read: &ReadIds,
) -> Result<Grouping> {
    let buckets = if rows < MIN_ROWS {
        1
    } else {
        (rows / ROWS_PER_BUCKET).clamp(MIN_BUCKETS.min(rows / ROWS_PER_SMALL_BUCKET), MAX_BUCKETS)
    };
    let bucket_of = move |id: u64| spread(id, OVER_GOLDEN_RATIO, buckets as u32) as usize;

    let mut sample = vec![0; SAMPLE.min(rows / 64)];
    let count = sample.len();
    sample.chunks_mut(1).zip(sample_rows(rows, count)).for_each(|(id, row)| read(row, id));
    sample.sort_unstable();
    let mut runs: Vec<&[u64]> = sample.chunk_by(|a, b| a == b).collect();
    runs.sort_by_key(|run| run.len());
    let has_common_id = rows < MANY_ROWS || runs.last().is_some_and(|run| run.len() >= COMMON);
    let mut commonest = vec![0; buckets];
    runs.iter().for_each(|run| commonest[bucket_of(run[0])] = run[0]);

    let level = workers.level;
    let plan =
        PartitionPlan { rows, partitions: 2 * buckets, with_payload: true, restorable: false };
    let (partitioned, _) = Partitioned::<u64, R>::new(workers, &plan, |block| {
        read(block.start, block.keys);
        records::pack(fields, block.start, block.payload);
        let rows = block.partitions.iter_mut().zip(&*block.keys);
        if has_common_id {
            for (partition, &id) in rows {
                let bucket = bucket_of(id);
                *partition = 2 * bucket as u16 + u16::from(id == commonest[bucket]);
            }
        } else {
            dispatch!(level, _ => rows.for_each(
                #[inline(always)]
                |(partition, &id)| *partition = 2 * bucket_of(id) as u16
            ));
        }
        Seen::default()
    })?;

    let Partitioned { keys, payload, layout } = &partitioned;
    let columns =
        fields.iter().map(|field| zeroed_column(workers, (rows * field.width()).div_ceil(8)));
    let mut moved = columns.collect::<Result<Vec<Vec<u64>>>>()?;
    let mut outputs: Vec<Vec<&mut [u8]>> = layout.sizes.iter().map(|_| Vec::new()).collect();
    for (column, field) in moved.iter_mut().zip(fields) {
        let lengths = layout.sizes.iter().map(|size| size * field.width());
        let by_partition = pieces(bytemuck::cast_slice_mut(column), lengths);
        outputs.iter_mut().zip(by_partition).for_each(|(partition, piece)| partition.push(piece));
    }
    let partitions = outputs.into_iter().enumerate();
    let ends = workers.map_with(
        partitions,
        |(table, buffer): &mut (GroupTable, Vec<R>), (partition, mut out)| {
            let (size, pages) = (layout.sizes[partition], layout.read(payload, partition));
            if partition % 2 == 1 || size == 0 {
                pages.for_each(|page| records::unpack(fields, page, &mut out));
                return Ok(if size == 0 {
                    vec![]
                } else {
                    vec![(commonest[partition / 2], size as u32)]
                });
            }
            let ends = table.locate(layout.read(keys, partition), size)?;
            // This buffer is in cache, where the columns are not.
            let (ordered, mut positions) = (scratch(buffer, size)?, &table.positions[..]);
            for page in pages {
                let positions = positions.split_off(..page.len()).expect("the partition fits");
                positions
                    .iter()
                    .zip(page)
                    .for_each(|(&position, &record)| ordered[position as usize] = record);
            }
            ordered.chunks(BLOCK).for_each(|block| records::unpack(fields, block, &mut out));
            collect(table.groups.ids.iter().copied().zip(ends))
        },
    )?;

    let count = ends.iter().map(Vec::len).sum();
    let (mut offsets, mut keys) =
        (zeroed_column::<i64>(workers, count + 1)?, zeroed_column(workers, count)?);
    let lengths = || ends.iter().map(Vec::len);
    let outputs = pieces(&mut offsets[1..], lengths()).zip(pieces(&mut keys, lengths()));
    let mut next = 0;
    let starts = layout.sizes.iter().map(|&size| {
        next += size as i64;
        next - size as i64
    });
    workers.map(ends.iter().zip(starts).zip(outputs), |((groups, start), (offsets, keys))| {
        for (at, &(id, end)) in groups.iter().enumerate() {
            (keys[at], offsets[at]) = (id as i64, start + i64::from(end));
        }
        Ok(())
    })?;
    Ok(Grouping { offsets, keys, moved: Some(moved) })
}

#[inline(always)]
fn spread(id: u64, multiplier: u64, buckets: u32) -> u32 {
    (((id.wrapping_mul(multiplier) >> 32) * u64::from(buckets)) >> 32) as u32
}

/// The bucket of each id, for rows that are too many to be grouped at once.
pub fn hash_buckets(workers: &Workers, ids: &[u64], count: u32) -> Result<Vec<u32>> {
    let (level, mut buckets) = (workers.level, zeroed_column(workers, ids.len())?);
    workers.map(buckets.chunks_mut(CHUNK).zip(ids.chunks(CHUNK)), |(buckets, ids)| {
        dispatch!(level, _ => for (bucket, &id) in buckets.iter_mut().zip(ids) {
            *bucket = spread(id, OVER_PLASTIC_NUMBER, count);
        });
        Ok(())
    })?;
    Ok(buckets)
}

/// The values at the positions in `order`.
pub fn take<T: Pod + Send + Sync>(
    workers: &Workers,
    values: &[T],
    order: &[u32],
) -> Result<Vec<T>> {
    let mut taken = zeroed_column(workers, order.len())?;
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

    /// For a grouping whose first field is the row's number.
    pub fn sorted_groups(grouping: &Grouping) -> Vec<Vec<u32>> {
        let row = |position: i64| match &grouping.moved {
            Some(moved) => bytemuck::cast_slice(&moved[0])[position as usize],
            None => position as u32,
        };
        let rows = |ends: &[i64]| (ends[0]..ends[1]).map(row).collect();
        let mut groups: Vec<Vec<u32>> = grouping.offsets.windows(2).map(rows).collect();
        groups.sort();
        groups
    }

    fn assert_grouped(ids: &[i64], are_moved: bool) {
        let mut groups = BTreeMap::<i64, Vec<u32>>::new();
        ids.iter().zip(0..).for_each(|(&id, row)| groups.entry(id).or_default().push(row));
        let mut expected: Vec<_> = groups.into_values().collect();
        expected.sort();
        let bytes: Vec<u8> = (0..ids.len()).map(|row| row as u8).collect();
        let fields = [Field::RowNumber, Field::Value(bytes[..].into()), Field::Value(ids.into())];
        on_all_workers(|workers| {
            let grouping = group_numbers(workers, ids.into(), &fields).unwrap();
            assert_eq!(sorted_groups(&grouping), expected);
            assert_eq!(grouping.moved.is_some(), are_moved);
            let Some([order, low, wide]) = grouping.moved.as_deref() else { return };
            for (position, &row) in
                bytemuck::cast_slice::<_, u32>(order)[..ids.len()].iter().enumerate()
            {
                assert_eq!(bytemuck::cast_slice::<_, u8>(low)[position], row as u8);
                assert_eq!(wide[position] as i64, ids[row as usize]);
            }
        });
    }

    #[test]
    fn groups_hold_their_rows_in_order() {
        let mut random = fastrand::Rng::with_seed(3);
        for rows in [0, 1, 500, 3 * ROWS_PER_BUCKET] {
            let ids: Vec<i64> = (0..rows).map(|_| random.i64(..) >> random.u32(44..64)).collect();
            assert_grouped(&ids, rows > 0);
        }
    }

    #[test]
    fn runs_are_groups_unless_an_id_comes_back() {
        for rows in [9, 2000, 3 * CHUNK] {
            for scramble in [1, -1, 0x1E37_79B9_7F4A_7C15_i64] {
                let mut ids: Vec<_> =
                    (0..rows as i64).map(|row| (row / 3).wrapping_mul(scramble)).collect();
                assert_grouped(&ids, false);
                ids.push(ids[3]);
                assert_grouped(&ids, true);
            }
        }
    }
}
