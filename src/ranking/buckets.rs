//! The rows, partitioned by score into buckets that fit in cache. Every metric starts here.

use super::leaf::Leaf;
use super::pairs::{ByClass, add};
use super::splitter::Splitter;
use crate::error::Result;
use crate::key::Key;
use crate::partition::{Layout, Partition, Plan};
use crate::rows::{BLOCK, Domain, Rows, sum};
use crate::workers::{Workers, ranges};

/// Buckets run from the highest scores to the lowest.
pub struct Buckets<K> {
    partition: Partition<K, f64>,
    sole_keys: Vec<Option<K>>,
    is_weighted: bool,
}

impl<K: Key> Buckets<K> {
    pub fn new(
        workers: &Workers,
        rows: &Rows,
        rows_per_bucket: usize,
        restorable: bool,
    ) -> Result<Self> {
        let (level, is_weighted) = (workers.level, rows.weights.is_some());
        let splitter = Splitter::new(rows.scores, rows_per_bucket);
        let lanes = 2 * splitter.sole_keys.len();
        let plan = Plan { rows: rows.len(), lanes, with_payload: is_weighted, restorable };
        let (partition, seen) = Partition::new(workers, &plan, |block| {
            let mut reader = rows.reader(level);
            let clicks = &mut [0; BLOCK][..block.keys.len()];
            reader.clicks(block.start, clicks);
            reader.keys(block.start, block.keys);
            reader.weights(block.start, block.payload);
            splitter.route(level, block.keys, clicks, block.lanes);
            reader.seen
        })?;
        rows.verify(workers, Domain::Real, seen)?;
        Ok(Self { partition, sole_keys: splitter.sole_keys, is_weighted })
    }

    pub fn count(&self) -> usize {
        self.sole_keys.len()
    }

    pub fn sizes(&self, bucket: usize) -> ByClass<usize> {
        [0, 1].map(|class| self.partition.layout.sizes[2 * bucket + class])
    }

    /// The key of all of a bucket's rows, if they are known to tie. They need no ranking then.
    pub fn sole_key(&self, bucket: usize) -> Option<K> {
        self.sole_keys[bucket]
    }

    /// Each bucket's weights, or its counts.
    pub fn weights(&self, workers: &Workers) -> Result<Vec<ByClass<f64>>> {
        let buckets = 0..self.count();
        if !self.is_weighted {
            return Ok(buckets.map(|bucket| self.sizes(bucket).map(|size| size as f64)).collect());
        }
        let Partition { payload, layout, .. } = &self.partition;
        let by_task = workers.map(ranges(layout.chunks(), 4), |chunks| {
            let mut totals = vec![[0.0; 2]; buckets.len()];
            for chunk in chunks {
                for (lane, total) in totals.as_flattened_mut().iter_mut().enumerate() {
                    *total += sum(&payload[layout.run(chunk, lane)]);
                }
            }
            Ok(totals)
        })?;
        Ok(buckets
            .map(|bucket| by_task.iter().map(|totals| totals[bucket]).fold([0.0; 2], add))
            .collect())
    }

    pub fn load(&self, bucket: usize, leaf: &mut Leaf<K>) -> Result<()> {
        let Partition { keys, payload, layout } = &self.partition;
        let sizes = self.sizes(bucket);
        let (keys_out, weights_out) = leaf.reset(sizes, self.is_weighted)?;
        for (class, start) in [0, sizes[0]].into_iter().enumerate() {
            layout.gather(keys, 2 * bucket + class, &mut keys_out[start..]);
            if self.is_weighted {
                layout.gather(payload, 2 * bucket + class, &mut weights_out[start..]);
            }
        }
        Ok(())
    }

    /// Frees the rows, and keeps where they came from.
    pub fn into_layout(self) -> Layout {
        self.partition.layout
    }
}
