//! The weighted AUC of many rows: for each row of one class, the other's weight on either side.

use fearless_simd::{Level, dispatch};

use super::buckets::Buckets;
use super::cell_index::CellIndex;
use super::pairs::{ByClass, Outcome, Pairs, Shares, add};
use crate::buffer::scratch;
use crate::error::Result;
use crate::key::Key;
use crate::partition::gather;
use crate::rows::{BLOCK, Rows, sum};
use crate::workers::Workers;

/// Buckets, as a share of the square root of the rows.
const FINENESS: f64 = 0.06;
/// Stands for the share 1. The least weight times it keeps its digits, and no sum overflows.
const WHOLE: f64 = (1_u64 << 50) as f64;

/// One bucket's weights, and the shares of its own pairs that are won and lost.
struct Weighed {
    totals: ByClass<f64>,
    won: f64,
    lost: f64,
}

pub fn weigh_pairs<K: Key>(workers: &Workers, rows: &Rows) -> Result<Outcome> {
    let (level, buckets) = (workers.level, Buckets::<K>::new(workers, rows, FINENESS, false)?);
    let parts = workers.map_with(0..buckets.count(), |scale: &mut BucketWeigher<K>, bucket| {
        if buckets.sizes(bucket).contains(&0) || buckets.sole_key(bucket).is_some() {
            return Ok(Weighed { totals: buckets.total(bucket), won: 0.5, lost: 0.5 });
        }
        scale.weigh(level, &buckets, bucket)
    })?;
    let totals = parts.iter().map(|part| part.totals).fold([0.0; 2], add);
    let shares = Shares::of(totals);
    let pairs = parts.iter().map(|part| {
        let totals = shares.scale(part.totals);
        let doubled = 2.0 * totals[0] * totals[1];
        Pairs { won: doubled * part.won, lost: doubled * part.lost, totals }
    });
    Ok(Outcome::weighed(Pairs::chain(pairs), totals))
}

#[derive(Default)]
struct BucketWeigher<K> {
    index: CellIndex<K>,
    pivots: Vec<K>,
    /// By doubled rank: the pivots' weight there, and then their share that is above.
    by_rank: Vec<f64>,
}

impl<K: Key> BucketWeigher<K> {
    fn weigh(&mut self, level: Level, buckets: &Buckets<K>, bucket: usize) -> Result<Weighed> {
        let sizes = buckets.sizes(bucket);
        let rarer = usize::from(sizes[1] <= sizes[0]);
        let pages = |class| buckets.keys(bucket, class).zip(buckets.row_weights(bucket, class));
        let pivots = scratch(&mut self.pivots, sizes[rarer])?;
        gather(buckets.keys(bucket, rarer), pivots);
        self.index.build(level, pivots, sizes[0] + sizes[1])?;

        let (by_rank, mut ranks) = (scratch(&mut self.by_rank, 2 * sizes[rarer] + 1)?, [0; BLOCK]);
        by_rank.fill(0.0);
        for (keys, weights) in pages(rarer) {
            self.index.ranks(level, keys, &mut ranks[..keys.len()]);
            ranks.iter().zip(weights).for_each(|(&rank, weight)| by_rank[rank as usize] += weight);
        }
        let mut totals = [0.0; 2];
        totals[rarer] = by_rank.iter_mut().fold(0.0, |above, weight| {
            let through = above + *weight;
            *weight = above + through;
            through
        });
        let doubled = 2.0 * totals[rarer];
        dispatch!(level, _ => by_rank.iter_mut().for_each(|above| *above = *above / doubled * WHOLE));

        let (mut behind, mut ahead, mut shares) = (0.0, 0.0, [0.0; BLOCK]);
        for (keys, weights) in pages(1 - rarer) {
            self.index.ranks(level, keys, &mut ranks[..keys.len()]);
            let shares = &mut shares[..keys.len()];
            shares.iter_mut().zip(&ranks).for_each(|(out, &rank)| *out = by_rank[rank as usize]);
            dispatch!(level, _ => {
                totals[1 - rarer] += sum(weights);
                behind += dot(weights, shares, |above| above);
                ahead += dot(weights, shares, |above| WHOLE - above);
            });
        }
        let (won, lost) = if rarer == 1 { (behind, ahead) } else { (ahead, behind) };
        // A class with no weight leaves no pairs, and a NaN.
        let [won, lost] = [won, lost].map(|part| (part / (won + lost)).max(0.0));
        Ok(Weighed { totals, won, lost })
    }
}

/// In eight interleaved parts, like [`sum`].
#[inline(always)]
fn dot(weights: &[f64], values: &[f64], term: impl Fn(f64) -> f64) -> f64 {
    let ((weights, last_weights), (values, last_values)) =
        (weights.as_chunks::<8>(), values.as_chunks::<8>());
    let mut parts = [0.0; 8];
    for (weights, values) in weights.iter().zip(values) {
        (0..8).for_each(|lane| parts[lane] += weights[lane] * term(values[lane]));
    }
    let rest = last_weights.iter().zip(last_values).map(|(weight, &value)| weight * term(value));
    sum(&parts) + rest.sum::<f64>()
}
