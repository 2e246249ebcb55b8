//! Walks the histogram of each bucket for everything that is wanted, and joins the results.

use super::areas;
use super::bucket_scratch::{Binning, ScoreHistogram};
use super::isotonic::{self, Pool};
use super::pairs::{ByClass, Outcome, Pairs, Shares, add};
use super::quantile_bins::{self, QuantileBins};
use super::steps::{self, Steps};
use crate::buffer::{collect, scratch};
use crate::error::Result;
use crate::key::Key;
use crate::rows::Rows;

/// From this many clicks on, the bins around them are fine enough for a plot and for the lower
/// bound of a variance, to which they add a standard error of at most 2e-6. They take half the
/// time.
pub const MANY_CLICKS: usize = 1 << 12;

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
    pub pools: Vec<Pool<f64>>,
}

impl Ranking {
    pub fn of(outcome: Outcome) -> Self {
        let (steps, edges, pools) = Default::default();
        Self { outcome, average_precision: 0.0, partial_area: 0.0, steps, edges, pools }
    }
}

/// One bucket's part of a [`Ranking`].
#[derive(Default)]
pub struct BucketRanking {
    pub counted: Pairs<u128>,
    weighed: Pairs<f64>,
    precision: areas::Precision,
    partial_area: f64,
    pub distinct_scores: usize,
    thinned: Steps<Vec<f64>>,
    pub bin_starts: Vec<quantile_bins::Start>,
    pools: Vec<Pool<f64>>,
}

impl BucketRanking {
    pub fn of(counted: Pairs<u128>) -> Self {
        Self { counted, ..Self::default() }
    }
}

/// What each bucket needs to know of the others. Buckets run from the highest scores to the lowest.
pub struct Walk<'a> {
    pub rows: &'a Rows<'a>,
    pub wanted: Wanted,
    /// The weight above each bucket, and then the total.
    pub above: Vec<ByClass<f64>>,
    pub shares: Shares,
    pub bins: Option<QuantileBins>,
}

impl<'a> Walk<'a> {
    /// `weights` holds the total of each bucket.
    pub fn new(rows: &'a Rows<'a>, wanted: Wanted, weights: &[ByClass<f64>]) -> Self {
        let mut above = vec![[0.0; 2]];
        weights.iter().for_each(|&bucket| above.push(add(above[above.len() - 1], bucket)));
        let shares = Shares::of(above[weights.len()]);
        let bins = wanted.bins.map(|count| QuantileBins::new(count, weights));
        Self { rows, wanted, above, shares, bins }
    }

    /// One bucket's part, except for its counted pairs and its bin starts, which need its rows.
    ///
    /// If every step is wanted, the steps go to `all_steps`. `spare` is working space.
    pub fn down<K: Key>(
        &self,
        bucket: usize,
        histogram: &ScoreHistogram<K>,
        binning: Binning,
        all_steps: &mut Steps<&mut [f64]>,
        spare: &mut Vec<f64>,
    ) -> Result<BucketRanking> {
        let Self { wanted, shares, .. } = *self;
        let (above, through) = (self.above[bucket], self.above[bucket + 1]);
        let mut part = BucketRanking::default();
        if wanted.pairs && self.rows.weights.is_some() {
            part.weighed =
                Pairs::chain(histogram.weights.iter().map(|&bin| Pairs::tied(shares.scale(bin))));
        }
        if wanted.precision {
            part.precision = areas::precision(histogram.weights, above, shares);
        }
        let score_of = |&key: &K| self.rows.scores.score_of(key.into());
        if wanted.isotonic {
            let bins = histogram.weights.iter().copied().zip(histogram.keys.iter().copied());
            let pools = isotonic::pool(bins, shares)?;
            part.pools = collect(pools.iter().map(|(weights, key)| (*weights, score_of(key))))?;
        }
        if let Some(max_fpr) = wanted.max_fpr {
            part.partial_area = areas::partial_area(histogram.weights, above, shares, max_fpr);
        }

        let scored = histogram.keys.iter().map(score_of).zip(histogram.weights.iter().copied());
        if wanted.resolution == Some(f64::INFINITY) {
            part.distinct_scores = steps::write(scored, above, through, all_steps);
        } else if let Some(resolution) = wanted.resolution {
            let len = histogram.weights.len();
            let (thresholds, rest) = scratch(spare, 3 * len)?.split_at_mut(len);
            let (clicks, negatives) = rest.split_at_mut(len);
            let mut all = [thresholds, clicks, negatives];
            let distinct = if binning == Binning::AroundClicks {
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
        Ok(part)
    }

    /// The ranking of all the buckets. If every step is wanted, the caller adds the steps.
    pub fn join(&self, parts: &[BucketRanking]) -> Result<Ranking> {
        let totals = self.above[parts.len()];
        let pools = parts.iter().flat_map(|part| part.pools.iter().copied());
        Ok(Ranking {
            outcome: match self.rows.weights {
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
            pools: isotonic::pool(pools, self.shares)?,
            steps: match self.wanted.resolution {
                None | Some(f64::INFINITY) => Steps::default(),
                Some(resolution) => join_thinned(parts, resolution)?,
            },
        })
    }
}

fn join_thinned(parts: &[BucketRanking], resolution: f64) -> Result<Steps<Vec<f64>>> {
    let mut joined = Steps::<Vec<f64>>::default();
    for (index, column) in joined.iter_mut().enumerate() {
        column.try_reserve_exact(parts.iter().map(|part| part.thinned[index].len()).sum())?;
        parts.iter().for_each(|part| column.extend(&part.thinned[index]));
    }
    if parts.iter().map(|part| part.distinct_scores).sum::<usize>() as f64 > resolution {
        let len = joined[0].len();
        let shares = Shares::of([joined[2][len - 1], joined[1][len - 1]]);
        let kept =
            steps::thin(&mut joined.each_mut().map(Vec::as_mut_slice), len, shares, resolution);
        joined.iter_mut().for_each(|column| column.truncate(kept));
    }
    Ok(joined)
}
