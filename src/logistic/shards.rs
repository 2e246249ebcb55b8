//! Sums over the rows into a long vector, with the same bits on any number of threads.
//!
//! Spans of rows are given to a number of shards that only the input decides. Each shard adds its
//! spans, in order, to a vector of its own, and the vectors are added in order at the end.

use std::ops::Range;

use super::column_block::BLOCK;
use super::design::Tile;
use crate::buffer::zeroed;
use crate::error::Result;
use crate::workers::{Workers, ranges};

/// Work is counted in additions to a sum. A task of this much ends soon enough for Ctrl-C.
const MAX_TASK_WORK: usize = 1 << 24;
/// Less than this is not worth waking a thread for.
const MIN_TASK_WORK: usize = 1 << 16;
/// A shard has to repay the clearing and the adding of its vector many times over.
const WORK_PER_SUM: usize = 8;
const MAX_SHARDS: usize = 64;
const SUMS_PER_MERGE: usize = 1 << 14;

/// The rows in a task whose output is not a sum.
pub fn task_rows(work_per_row: usize) -> usize {
    (4 * MIN_TASK_WORK).div_ceil(work_per_row).next_multiple_of(BLOCK)
}

pub struct Pass {
    pub rows: usize,
    pub sums: usize,
    pub work_per_row: usize,
}

impl Pass {
    /// A power of two, which divides evenly among the usual numbers of threads.
    fn shards(&self) -> usize {
        let work = self.rows * self.work_per_row;
        let repaid = (work / (WORK_PER_SUM * self.sums)).max(2);
        1 << repaid.min(work / MIN_TASK_WORK).clamp(1, MAX_SHARDS).ilog2()
    }

    /// Calls `add(tile, rows, output, sums)` for each block of rows, and returns the sums.
    ///
    /// `output` is the block's part of `by_row`, and empty without one.
    pub fn sum(
        &self,
        workers: &Workers,
        by_row: Option<&mut [f64]>,
        add: impl Fn(&mut Tile, Range<usize>, &mut [f64], &mut [f64]) -> Result<()> + Sync,
    ) -> Result<Vec<f64>> {
        let count = self.shards();
        let mut shards = (0..count).map(|_| zeroed(self.sums)).collect::<Result<Vec<_>>>()?;
        let rounds = (self.rows * self.work_per_row).div_ceil(count * MAX_TASK_WORK).max(1);
        let span_rows = self.rows.div_ceil(count * rounds).max(1).next_multiple_of(BLOCK);
        let mut outputs = by_row.unwrap_or_default().chunks_mut(span_rows);

        for round in ranges(0..self.rows, count * span_rows) {
            let spans = ranges(round, span_rows).map(|span| (span, outputs.next()));
            workers.map_with(spans.zip(&mut shards), |tile, ((span, output), sums)| {
                let mut outputs = output.unwrap_or_default().chunks_mut(BLOCK);
                ranges(span, BLOCK)
                    .try_for_each(|rows| add(tile, rows, outputs.next().unwrap_or_default(), sums))
            })?;
        }

        let mut totals = shards.remove(0);
        workers.map(totals.chunks_mut(SUMS_PER_MERGE).enumerate(), |(part, totals)| {
            for shard in &shards {
                for (total, sum) in totals.iter_mut().zip(&shard[part * SUMS_PER_MERGE..]) {
                    *total += sum;
                }
            }
            Ok(())
        })?;
        Ok(totals)
    }
}
