//! Partitions the rows into buckets, and makes each bucket's histogram for the [`Walk`].

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use fearless_simd::Level;

use super::areas;
use super::bucket_scratch::{Binning, BucketScratch, ScoreHistogram};
use super::buckets::Buckets;
use super::pairs::{ByClass, Pairs};
use super::steps::{self, Steps};
use super::walk::{BucketRanking, MANY_CLICKS, Ranking, Walk, Wanted};
use crate::error::Result;
use crate::key::Key;
use crate::rows::Rows;
use crate::workers::Workers;

/// A histogram takes more cache than an index does, so buckets are smaller than for counting alone.
const FINENESS: f64 = 0.08;

struct Sweep<'a, K> {
    level: Level,
    walk: Walk<'a>,
    wants_placements: bool,
    has_many_clicks: bool,
    buckets: Buckets<K>,
    weights: Vec<ByClass<f64>>,
    /// The bits of the rows' weights, which their placements replace. Empty without either.
    payload: Vec<AtomicU64>,
}

/// Unless `placements` is empty, each row's placement goes there.
pub fn rank<K: Key>(
    workers: &Workers,
    rows: &Rows,
    wanted: Wanted,
    placements: &mut [u64],
) -> Result<Ranking> {
    let wants_placements = !placements.is_empty();
    let mut buckets = Buckets::<K>::new(workers, rows, FINENESS, wants_placements)?;
    let weights = workers.map(0..buckets.count(), |bucket| Ok(buckets.total(bucket)))?;
    let clicks: usize = (0..buckets.count()).map(|bucket| buckets.sizes(bucket)[1]).sum();
    let sweep = Sweep {
        level: workers.level,
        walk: Walk::new(rows, wanted, &weights),
        wants_placements,
        has_many_clicks: clicks >= MANY_CLICKS,
        payload: buckets.take_payload().into_iter().map(AtomicU64::new).collect(),
        buckets,
        weights,
    };

    let capacities: Vec<_> =
        (0..sweep.buckets.count()).map(|bucket| sweep.most_steps(bucket)).collect();
    let mut all_steps = steps::columns(capacities.iter().sum())?;
    let tasks = steps::by_bucket(&mut all_steps, &capacities).enumerate();
    let parts = workers.map_with(tasks, |(bucket_scratch, spare), (bucket, mut steps)| {
        sweep.rank_bucket(bucket, &mut steps, bucket_scratch, spare)
    })?;

    let mut ranking = sweep.walk.join(&parts)?;
    if wanted.resolution == Some(f64::INFINITY) {
        let distinct: Vec<usize> = parts.iter().map(|part| part.distinct_scores).collect();
        steps::pack(workers, &mut all_steps, &capacities, &distinct)?;
        ranking.steps = all_steps;
    }
    if wants_placements {
        let payload: Vec<u64> = sweep.payload.into_iter().map(AtomicU64::into_inner).collect();
        sweep.buckets.into_layout().restore(workers, &payload, placements)?;
    }
    Ok(ranking)
}

impl<K: Key> Sweep<'_, K> {
    /// How many steps a bucket may write in place.
    fn most_steps(&self, bucket: usize) -> usize {
        match (self.walk.wanted.resolution, self.buckets.sole_key(bucket)) {
            (Some(f64::INFINITY), Some(_)) => 1,
            (Some(f64::INFINITY), None) => self.buckets.sizes(bucket).iter().sum(),
            _ => 0,
        }
    }

    /// How finely a bucket must be ordered, if at all.
    fn binning_for(&self, bucket: usize) -> Option<Binning> {
        let Walk { rows, wanted, above, shares, bins } = &self.walk;
        let Wanted { pairs, precision, max_fpr, resolution, is_plot, isotonic, .. } = *wanted;
        let in_area = max_fpr.is_some_and(|max| shares.scale(above[bucket])[0] < max);
        let of_non_clicks = self.wants_placements || resolution.is_some();
        let is_needed = pairs || precision || isotonic || of_non_clicks || in_area;
        let has_edge = bins.as_ref().is_some_and(|bins| bins.may_start_in(bucket));
        // Weights would add up in another order, which would move the last bit of results.
        let may_merge = self.has_many_clicks && rows.weights.is_none();
        if (self.wants_placements && !self.has_many_clicks)
            || (resolution.is_some() && !(is_plot && may_merge))
            || (has_edge && !(is_needed && may_merge))
            || (is_needed && self.buckets.sole_key(bucket).is_some())
        {
            Some(Binning::EveryScore)
        } else {
            is_needed.then_some(Binning::AroundClicks)
        }
    }

    fn rank_bucket(
        &self,
        bucket: usize,
        all_steps: &mut Steps<&mut [f64]>,
        bucket_scratch: &mut BucketScratch<K>,
        spare: &mut Vec<f64>,
    ) -> Result<BucketRanking> {
        let Walk { rows, wanted, above, shares, bins } = &self.walk;
        let sizes = self.buckets.sizes(bucket);
        let all_tied = Pairs::tied(sizes.map(|size| size as u128));
        let Some(binning) = self.binning_for(bucket) else {
            return Ok(BucketRanking::of(all_tied));
        };

        let sole_key = self.buckets.sole_key(bucket);
        let mut whole = [self.weights[bucket]];
        let histogram = if sole_key.is_some() {
            ScoreHistogram::without_rows(&mut whole, sole_key.as_slice())
        } else {
            self.buckets.load(bucket, &self.payload, bucket_scratch)?;
            let with_keys = wanted.resolution.is_some() || wanted.isotonic;
            bucket_scratch.histogram(self.level, binning, with_keys)?
        };

        let mut part = self.walk.down(bucket, &histogram, binning, all_steps, spare)?;
        let has_pairs_to_count = wanted.pairs && rows.weights.is_none() && sole_key.is_none();
        part.counted = if has_pairs_to_count { histogram.count_pairs(binning) } else { all_tied };
        if let Some(bins) = bins {
            part.bin_starts = match binning {
                Binning::AroundClicks => bins.starts_around_clicks(bucket, &histogram, rows.scores),
                Binning::EveryScore => bins.starts(bucket, &histogram, rows.scores),
            }?;
        }
        if self.wants_placements {
            areas::into_placements(self.level, histogram.weights, above[bucket], *shares);
            self.write_placements(bucket, &histogram);
        }
        Ok(part)
    }

    /// Gives each row its bin's placement. A histogram without rows has one bin.
    fn write_placements(&self, bucket: usize, histogram: &ScoreHistogram<K>) {
        let by_bin = &*histogram.weights;
        for (class, mut row_bins) in histogram.row_bins.into_iter().enumerate() {
            let write = |out: &AtomicU64, bin: u32| {
                out.store(by_bin[bin as usize][class].to_bits(), Relaxed);
            };
            for page in self.buckets.pages(&self.payload, bucket, class) {
                match row_bins.split_off(..page.len()) {
                    Some(bins) => page.iter().zip(bins).for_each(|(out, &bin)| write(out, bin)),
                    None => page.iter().for_each(|out| write(out, 0)),
                }
            }
        }
    }
}
