//! One radix pass: a stable sort of each chunk of rows into lanes.
//!
//! Sorting within a chunk needs no counts from the other chunks, so the caller's memory is read
//! once and every write stays in cache. A lane is then one run of rows in each chunk.

use std::ops::Range;

use bytemuck::Pod;

use crate::buffer::{scratch, zeroed};
use crate::error::Result;
use crate::rows::{BLOCK, Seen};
use crate::workers::{Workers, ranges};

pub const MAX_LANES: usize = 1 << 13;
/// Shorter runs make a lane slow to read back; longer ones push a chunk out of cache.
const ROWS_PER_RUN: usize = 96;
const CHUNK_ROWS: (usize, usize) = (1 << 14, 1 << 18);

pub struct Plan {
    pub rows: usize,
    pub lanes: usize,
    pub with_payload: bool,
    /// Remember each row's lane, for [`Layout::restore`].
    pub restorable: bool,
}

/// Up to [`BLOCK`] rows, for the caller to fill. `payload` is empty unless it was planned.
pub struct Block<'a, K, P> {
    pub start: usize,
    pub keys: &'a mut [K],
    pub payload: &'a mut [P],
    pub lanes: &'a mut [u16],
}

pub struct Partition<K, P> {
    pub keys: Vec<K>,
    pub payload: Vec<P>,
    pub layout: Layout,
}

/// Where each lane's runs lie.
pub struct Layout {
    lanes: usize,
    chunk_rows: usize,
    /// For each chunk, the start of each lane and then the end of the last.
    offsets: Vec<u32>,
    row_lanes: Vec<u16>,
    /// The rows in each lane.
    pub sizes: Vec<usize>,
}

#[derive(Default)]
struct Unsorted<K, P> {
    keys: Vec<K>,
    payload: Vec<P>,
    lanes: Vec<u16>,
    cursors: Vec<u32>,
}

impl<K: Pod + Default + Send, P: Pod + Default + Send> Partition<K, P> {
    pub fn new(
        workers: &Workers,
        plan: &Plan,
        fill: impl Fn(Block<K, P>) -> Seen + Sync,
    ) -> Result<(Self, Seen)> {
        let &Plan { rows, lanes, with_payload, restorable } = plan;
        assert!(lanes <= MAX_LANES);
        let chunk_rows =
            (lanes * ROWS_PER_RUN).clamp(CHUNK_ROWS.0, CHUNK_ROWS.1).next_multiple_of(BLOCK);
        let mut keys = zeroed(rows)?;
        let mut payload = zeroed(if with_payload { rows } else { 0 })?;
        let mut row_lanes = zeroed(if restorable { rows } else { 0 })?;
        let mut offsets = zeroed(rows.div_ceil(chunk_rows) * (lanes + 1))?;

        let (mut payloads, mut remembered) =
            (payload.chunks_mut(chunk_rows), row_lanes.chunks_mut(chunk_rows));
        let tasks = keys.chunks_mut(chunk_rows).zip(offsets.chunks_mut(lanes + 1)).enumerate();
        let tasks = tasks.map(|task| (task, payloads.next(), remembered.next()));
        let seen = workers.map_with(tasks, |unsorted: &mut Unsorted<K, P>, task| {
            let ((chunk, (keys_out, offsets)), payload_out, remembered) = task;
            let len = keys_out.len();
            let keys = scratch(&mut unsorted.keys, len)?;
            let payload = scratch(&mut unsorted.payload, if with_payload { len } else { 0 })?;
            let row_lanes = remembered.map_or_else(|| scratch(&mut unsorted.lanes, len), Ok)?;
            let cursors = scratch(&mut unsorted.cursors, lanes)?;

            let mut seen = Seen::default();
            cursors.fill(0);
            for block in ranges(0..len, BLOCK) {
                seen = seen
                    | fill(Block {
                        start: chunk * chunk_rows + block.start,
                        keys: &mut keys[block.clone()],
                        payload: payload.get_mut(block.clone()).unwrap_or_default(),
                        lanes: &mut row_lanes[block.clone()],
                    });
                count(&row_lanes[block], cursors);
            }
            for (lane, cursor) in cursors.iter_mut().enumerate() {
                offsets[lane + 1] = offsets[lane] + *cursor;
                *cursor = offsets[lane];
            }
            scatter(row_lanes, cursors, keys, keys_out);
            if let Some(payload_out) = payload_out {
                cursors.copy_from_slice(&offsets[..lanes]);
                scatter(row_lanes, cursors, payload, payload_out);
            }
            Ok(seen)
        })?;

        let mut sizes = vec![0; lanes];
        for chunk in offsets.chunks(lanes + 1) {
            for (size, run) in sizes.iter_mut().zip(chunk.windows(2)) {
                *size += (run[1] - run[0]) as usize;
            }
        }
        let layout = Layout { lanes, chunk_rows, offsets, row_lanes, sizes };
        Ok((Self { keys, payload, layout }, seen.into_iter().fold(Seen::default(), |a, b| a | b)))
    }
}

#[inline(never)]
fn count(lanes: &[u16], counts: &mut [u32]) {
    for &lane in lanes {
        counts[usize::from(lane)] += 1;
    }
}

#[inline(never)]
fn scatter<T: Copy>(lanes: &[u16], cursors: &mut [u32], values: &[T], out: &mut [T]) {
    for (&lane, &value) in lanes.iter().zip(values) {
        let cursor = &mut cursors[usize::from(lane)];
        out[*cursor as usize] = value;
        *cursor += 1;
    }
}

impl Layout {
    pub fn chunks(&self) -> Range<usize> {
        0..self.offsets.len() / (self.lanes + 1)
    }

    #[inline]
    pub fn run(&self, chunk: usize, lane: usize) -> Range<usize> {
        let offsets = &self.offsets[chunk * (self.lanes + 1) + lane..];
        let start = chunk * self.chunk_rows;
        start + offsets[0] as usize..start + offsets[1] as usize
    }

    /// Copies one lane of the partition's keys or payload to `out`, in the order of the rows.
    pub fn gather<T: Copy>(&self, values: &[T], lane: usize, mut out: &mut [T]) {
        for chunk in self.chunks() {
            let run = &values[self.run(chunk, lane)];
            out.split_off_mut(..run.len()).expect("the lane fits").copy_from_slice(run);
        }
    }

    /// Puts values that lie lane after lane back in the order of the rows.
    pub fn restore<T: Pod + Send + Sync>(
        &self,
        workers: &Workers,
        by_lane: &[T],
    ) -> Result<Vec<T>> {
        let mut by_row = zeroed(self.row_lanes.len())?;
        let mut next: Vec<usize> = self
            .sizes
            .iter()
            .scan(0, |end, size| Some(std::mem::replace(end, *end + size)))
            .collect();
        let tasks = by_row.chunks_mut(self.chunk_rows).enumerate().map(|(chunk, out)| {
            let starts = next.clone();
            next.iter_mut()
                .enumerate()
                .for_each(|(lane, next)| *next += self.run(chunk, lane).len());
            (chunk, starts, out)
        });
        workers.map_with(tasks, |sorted: &mut Vec<T>, (chunk, mut cursors, out)| {
            // Whole runs come in from memory far faster than single values do.
            let sorted = scratch(sorted, out.len())?;
            let first_row = chunk * self.chunk_rows;
            for (lane, cursor) in cursors.iter_mut().enumerate() {
                let run = self.run(chunk, lane);
                let start = std::mem::replace(cursor, run.start - first_row);
                sorted[*cursor..][..run.len()].copy_from_slice(&by_lane[start..][..run.len()]);
            }
            for (out, &lane) in out.iter_mut().zip(&self.row_lanes[first_row..]) {
                let cursor = &mut cursors[usize::from(lane)];
                *out = sorted[*cursor];
                *cursor += 1;
            }
            Ok(())
        })?;
        Ok(by_row)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::workers::on_all_workers;

    #[test]
    fn lanes_keep_the_order_of_rows_and_can_be_undone() {
        let plan = Plan { rows: 50_001, lanes: 7, with_payload: false, restorable: true };
        let lane_of = |row: usize| row * row % plan.lanes;
        on_all_workers(|workers| {
            let (partition, _) = Partition::<usize, u8>::new(workers, &plan, |block| {
                for (row, (key, lane)) in
                    (block.start..).zip(block.keys.iter_mut().zip(block.lanes))
                {
                    (*key, *lane) = (row, lane_of(row) as u16);
                }
                Seen::default()
            })
            .unwrap();
            let mut by_lane = Vec::new();
            for (lane, &size) in partition.layout.sizes.iter().enumerate() {
                let mut rows = vec![0; size];
                partition.layout.gather(&partition.keys, lane, &mut rows);
                assert!(
                    rows.iter().copied().eq((0..plan.rows).filter(|&row| lane_of(row) == lane))
                );
                by_lane.extend(rows);
            }
            assert!(
                partition.layout.restore(workers, &by_lane).unwrap().into_iter().eq(0..plan.rows)
            );
        });
    }
}
