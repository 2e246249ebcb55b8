//! Orders the rows once, and walks each bucket for everything that is wanted.

use fearless_simd::Level;

use super::areas;
use super::bucket_scratch::{Binning, BucketScratch, ScoreHistogram};
use super::buckets::Buckets;
use super::isotonic;
use super::pairs::{ByClass, Outcome, Pairs, Shares, add};
use super::quantile_bins::{self, QuantileBins};
use super::steps::{self, Steps};
use crate::buffer::{collect, scratch};
use crate::error::Result;
use crate::key::Key;
use crate::partition::rewrite;
use crate::rows::Rows;
use crate::workers::Workers;

/// A histogram takes more cache than an index does, so buckets are smaller than for counting alone.
const FINENESS: f64 = 0.08;
/// From this many clicks on, the bins around them are fine enough for a plot and for the floor
/// under a variance, to which they add a standard error of at most 2e-6. They take half the time.
const MANY_CLICKS: usize = 1 << 12;

#[derive(Clone, Copy, Default)]
pub struct Wanted {
    pub pairs: bool,
    pub precision: bool,
    pub max_fpr: Option<f64>,
    /// Infinity keeps every step.
    pub resolution: Option<f64>,
    /// With many clicks, the steps may then be those of the clicks' scores alone.
    pub is_plot: bool,
    pub bins: Option<usize>,
    pub isotonic: bool,
}

/// What was not wanted is zero or empty.
pub struct Ranking {
    pub outcome: Outcome,
    pub average_precision: f64,
    pub partial_area: f64,
    pub steps: Steps<Vec<f64>>,
    pub edges: Vec<f64>,
    /// The levels of the isotonic fit, from the highest down.
    pub pools: Vec<ByClass<f64>>,
}

impl Ranking {
    pub fn of(outcome: Outcome) -> Self {
        let (steps, edges, pools) = Default::default();
        Self { outcome, average_precision: 0.0, partial_area: 0.0, steps, edges, pools }
    }
}

/// One bucket's part of a [`Ranking`].
#[derive(Default)]
struct BucketRanking {
    counted: Pairs<u128>,
    weighed: Pairs<f64>,
    precision: areas::Precision,
    partial_area: f64,
    distinct_scores: usize,
    thinned: Steps<Vec<f64>>,
    bin_starts: Vec<quantile_bins::Start>,
    pools: Vec<ByClass<f64>>,
}

struct Sweep<'a, K> {
    level: Level,
    rows: &'a Rows<'a>,
    wanted: Wanted,
    wants_placements: bool,
    has_many_clicks: bool,
    buckets: Buckets<K>,
    weights: Vec<ByClass<f64>>,
    /// The weight above each bucket, and then the total.
    above: Vec<ByClass<f64>>,
    shares: Shares,
    bins: Option<QuantileBins>,
}

/// What one bucket may write to. Each part is empty unless it is needed.
struct BucketOutput<'a> {
    /// Pages of the rows' weights, which their placements replace.
    payload: ByClass<Vec<&'a mut [f64]>>,
    steps: Steps<&'a mut [f64]>,
}

pub fn rank<K: Key>(
    workers: &Workers,
    rows: &Rows,
    wanted: Wanted,
    placements: &mut [u64],
) -> Result<Ranking> {
    let wants_placements = !placements.is_empty();
    let mut buckets = Buckets::<K>::new(workers, rows, FINENESS, wants_placements)?;
    let weights = workers.map(0..buckets.count(), |bucket| Ok(buckets.total(bucket)))?;
    let mut payload = buckets.take_payload();
    let mut above = vec![[0.0; 2]];
    weights.iter().for_each(|&bucket| above.push(add(above[above.len() - 1], bucket)));
    let totals = above[weights.len()];
    let bins = wanted.bins.map(|count| QuantileBins::new(count, &weights));
    let shares = Shares::of(totals);
    let clicks: usize = (0..buckets.count()).map(|bucket| buckets.sizes(bucket)[1]).sum();
    let has_many_clicks = clicks >= MANY_CLICKS;
    let sweep = Sweep {
        level: workers.level,
        rows,
        wanted,
        wants_placements,
        has_many_clicks,
        buckets,
        weights,
        above,
        shares,
        bins,
    };

    let capacities: Vec<_> =
        (0..sweep.buckets.count()).map(|bucket| sweep.most_steps(bucket)).collect();
    let mut steps = steps::columns(capacities.iter().sum())?;
    let partitions = if payload.is_empty() {
        vec![]
    } else {
        sweep.buckets.layout().partitions_mut(&mut payload)?
    };
    let mut partitions = partitions.into_iter();
    let outputs = steps::by_bucket(&mut steps, &capacities).map(|steps| BucketOutput {
        payload: std::array::from_fn(|_| partitions.next().unwrap_or_default()),
        steps,
    });
    let parts =
        workers.map_with(outputs.enumerate(), |(bucket_scratch, spare), (bucket, output)| {
            sweep.walk(bucket, output, bucket_scratch, spare)
        })?;

    let distinct: Vec<usize> = parts.iter().map(|part| part.distinct_scores).collect();
    match wanted.resolution {
        Some(f64::INFINITY) => steps::pack(workers, &mut steps, &capacities, &distinct)?,
        Some(resolution) => steps = join_thinned(&parts, distinct.iter().sum(), resolution)?,
        None => {}
    }
    if wants_placements {
        sweep.buckets.into_layout().restore(workers, bytemuck::cast_slice(&payload), placements)?;
    }
    Ok(Ranking {
        outcome: match rows.weights {
            Some(_) => {
                Outcome::weighed(Pairs::chain(parts.iter().map(|part| part.weighed)), totals)
            }
            None => Outcome::Counted(Pairs::chain(parts.iter().map(|part| part.counted))),
        },
        average_precision: areas::average_precision(parts.iter().map(|part| part.precision)),
        partial_area: parts.iter().map(|part| part.partial_area).sum(),
        edges: quantile_bins::edges(
            parts.iter().rev().flat_map(|part| part.bin_starts.iter().copied()),
        )?,
        pools: isotonic::pool(parts.iter().flat_map(|part| part.pools.iter().copied()), shares)?,
        steps,
    })
}

fn join_thinned(
    parts: &[BucketRanking],
    distinct: usize,
    resolution: f64,
) -> Result<Steps<Vec<f64>>> {
    let mut joined = Steps::<Vec<f64>>::default();
    for (index, column) in joined.iter_mut().enumerate() {
        column.try_reserve_exact(parts.iter().map(|part| part.thinned[index].len()).sum())?;
        parts.iter().for_each(|part| column.extend(&part.thinned[index]));
    }
    if distinct as f64 > resolution {
        let len = joined[0].len();
        let shares = Shares::of([joined[2][len - 1], joined[1][len - 1]]);
        let kept =
            steps::thin(&mut joined.each_mut().map(Vec::as_mut_slice), len, shares, resolution);
        joined.iter_mut().for_each(|column| column.truncate(kept));
    }
    Ok(joined)
}

impl<K: Key> Sweep<'_, K> {
    /// How many steps a bucket may write in place.
    fn most_steps(&self, bucket: usize) -> usize {
        match (self.wanted.resolution, self.buckets.sole_key(bucket)) {
            (Some(f64::INFINITY), Some(_)) => 1,
            (Some(f64::INFINITY), None) => self.buckets.sizes(bucket).iter().sum(),
            _ => 0,
        }
    }

    /// How finely a bucket must be ordered, if at all.
    fn binning_for(&self, bucket: usize) -> Option<Binning> {
        let Wanted { pairs, precision, max_fpr, resolution, is_plot, isotonic, .. } = self.wanted;
        let in_area = max_fpr.is_some_and(|max| self.shares.scale(self.above[bucket])[0] < max);
        let of_non_clicks = self.wants_placements || resolution.is_some();
        let is_needed = pairs || precision || isotonic || of_non_clicks || in_area;
        let has_edge = self.bins.as_ref().is_some_and(|bins| bins.may_start_in(bucket));
        // Weights would add up in another order, which would move the last bit of results.
        let may_merge = self.has_many_clicks && self.rows.weights.is_none();
        if (self.wants_placements && !self.has_many_clicks)
            || (resolution.is_some() && !(is_plot && may_merge))
            || (has_edge && !(is_needed && may_merge))
        {
            Some(Binning::EveryScore)
        } else {
            is_needed.then_some(Binning::AroundClicks)
        }
    }

    fn walk(
        &self,
        bucket: usize,
        mut output: BucketOutput,
        bucket_scratch: &mut BucketScratch<K>,
        spare: &mut Vec<f64>,
    ) -> Result<BucketRanking> {
        let Self { wanted, shares, .. } = *self;
        let (above, sizes) = (self.above[bucket], self.buckets.sizes(bucket));
        let mut part = BucketRanking {
            counted: Pairs::tied(sizes.map(|size| size as u128)),
            ..BucketRanking::default()
        };
        let Some(binning) = self.binning_for(bucket) else { return Ok(part) };

        let sole_key = self.buckets.sole_key(bucket);
        let is_around_clicks = binning == Binning::AroundClicks && sole_key.is_none();
        let mut whole = [self.weights[bucket]];
        let histogram = if sole_key.is_some() {
            ScoreHistogram {
                weights: &mut whole,
                keys: sole_key.as_slice(),
                row_bins: [&[], &[]],
                rows: (&[], &[]),
            }
        } else {
            self.buckets.load(bucket, &output.payload, bucket_scratch)?;
            bucket_scratch.histogram(self.level, binning, wanted.resolution.is_some())?
        };

        if wanted.pairs && self.rows.weights.is_some() {
            part.weighed =
                Pairs::chain(histogram.weights.iter().map(|&bin| Pairs::tied(shares.scale(bin))));
        } else if wanted.pairs && sole_key.is_none() {
            part.counted = count_pairs(&histogram, binning, sizes);
        }
        if wanted.precision {
            part.precision = areas::precision(histogram.weights, above, shares);
        }
        if wanted.isotonic {
            part.pools = isotonic::pool(histogram.weights.iter().copied(), shares)?;
        }
        if let Some(max_fpr) = wanted.max_fpr {
            part.partial_area = areas::partial_area(histogram.weights, above, shares, max_fpr);
        }

        let score_of = |&key: &K| self.rows.scores.score_of(key.into());
        let scores = histogram.keys.iter().map(score_of);
        let scored = scores.zip(histogram.weights.iter().copied());
        if let Some(bins) = &self.bins {
            part.bin_starts = match is_around_clicks {
                true => bins.starts_around_clicks(bucket, &histogram, self.rows.scores)?,
                false => bins.starts(bucket, &histogram, self.rows.scores)?,
            };
        }
        let through = self.above[bucket + 1];
        if wanted.resolution == Some(f64::INFINITY) {
            part.distinct_scores = steps::write(scored, above, through, &mut output.steps);
        } else if let Some(resolution) = wanted.resolution {
            let len = histogram.weights.len();
            let (thresholds, rest) = scratch(spare, 3 * len)?.split_at_mut(len);
            let (clicks, negatives) = rest.split_at_mut(len);
            let mut all = [thresholds, clicks, negatives];
            let distinct = if is_around_clicks {
                // Less than thinning would leave between two steps.
                let spaced = histogram.at_clicks((above[0] + above[1]) / (4.0 * resolution));
                let scored = spaced.map(|(key, sums)| (score_of(&key), sums));
                steps::write(scored, above, through, &mut all)
            } else {
                steps::write(scored, above, through, &mut all)
            };
            let is_long = distinct as f64 > resolution;
            let kept = if is_long {
                steps::thin(&mut all, distinct, shares, resolution)
            } else {
                distinct
            };
            part.distinct_scores = distinct;
            for (thinned, column) in part.thinned.iter_mut().zip(all) {
                *thinned = collect(column[..kept].iter().copied())?;
            }
        }

        if self.wants_placements {
            areas::into_placements(self.level, histogram.weights, above, shares);
            for (class, pages) in output.payload.iter_mut().enumerate() {
                let mut row_bins = histogram.row_bins[class];
                rewrite(pages, |page| match row_bins.split_off(..page.len()) {
                    Some(row_bins) => {
                        for (out, &bin) in page.iter_mut().zip(row_bins) {
                            *out = histogram.weights[bin as usize][class];
                        }
                    }
                    None => page.fill(histogram.weights[0][class]),
                });
            }
        }
        Ok(part)
    }
}

fn count_pairs<K>(
    histogram: &ScoreHistogram<K>,
    binning: Binning,
    sizes: ByClass<usize>,
) -> Pairs<u128> {
    match binning {
        // These bins are the doubled ranks among the clicks.
        Binning::AroundClicks => Pairs::from_rank_sum(
            histogram.row_bins[0].iter().map(|&rank| u64::from(rank)).sum::<u64>().into(),
            1,
            sizes,
        ),
        Binning::EveryScore => Pairs::of_counts(histogram.weights),
    }
}
