//! The weighted AUC of many rows: for each row of one class, the other's weight on either side.

use bytemuck::{Pod, Zeroable};
use fearless_simd::{Level, dispatch};

use super::pairs::{ByClass, Outcome, Pairs, Shares, add};
use super::rank_index::RankIndex;
use super::splitter::Splitter;
use crate::buffer::scratch;
use crate::column::Column;
use crate::error::Result;
use crate::key::Key;
use crate::partition::{PartitionPlan, Partitioned};
use crate::rows::{BLOCK, Domain, Rows, sum};
use crate::workers::Workers;

/// Buckets, as a share of the square root of the rows.
const FINENESS: f64 = 0.1;
/// Stands for the share 1. The least weight times it keeps its digits, and no sum overflows.
const WHOLE: f64 = (1_u64 << 50) as f64;

/// One bucket's weights, and the shares of its own pairs that are won and lost.
struct Weighed {
    totals: ByClass<f64>,
    won: f64,
    lost: f64,
}

/// A row's key and weight side by side, so that one write scatters both.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C, packed)]
struct WeightedKey<K, W>(K, W);

pub fn weigh_pairs<K: Key>(workers: &Workers, rows: &Rows) -> Result<Outcome> {
    let parts = match rows.weights {
        Some(weights) if weights.width() > 2 && !matches!(weights, Column::F32(_)) => {
            weigh_buckets::<K, f64>(workers, rows, |weight| weight)
        }
        _ => weigh_buckets::<K, f32>(workers, rows, |weight| weight as f32),
    }?;
    let totals = parts.iter().map(|part| part.totals).fold([0.0; 2], add);
    let shares = Shares::of(totals);
    let pairs = parts.iter().map(|part| {
        let totals = shares.scale(part.totals);
        let doubled = 2.0 * totals[0] * totals[1];
        Pairs { won: doubled * part.won, lost: doubled * part.lost, totals }
    });
    Ok(Outcome::weighed(Pairs::chain(pairs), totals))
}

/// `narrow` loses nothing of these rows' weights.
fn weigh_buckets<K: Key, W: Pod + Into<f64> + Send + Sync>(
    workers: &Workers,
    rows: &Rows,
    narrow: impl Fn(f64) -> W + Sync,
) -> Result<Vec<Weighed>> {
    let (level, splitter) = (workers.level, Splitter::<K>::new(rows.scores, FINENESS));
    let partitions = 2 * splitter.sole_keys.len();
    let plan =
        PartitionPlan { rows: rows.len(), partitions, with_payload: false, restorable: false };
    let (partitioned, seen) = Partitioned::<WeightedKey<K, W>, ()>::new(workers, &plan, |block| {
        let (mut reader, len) = (rows.reader(level), block.keys.len());
        let (mut clicks, mut keys, mut weights) = ([0; BLOCK], [K::zeroed(); BLOCK], [0.0; BLOCK]);
        reader.clicks(block.start, &mut clicks[..len]);
        reader.keys(block.start, &mut keys[..len]);
        reader.weights(block.start, &mut weights[..len]);
        splitter.route(level, &keys[..len], &clicks, block.partitions);
        dispatch!(level, _ => for (out, (&key, &weight)) in
            block.keys.iter_mut().zip(keys.iter().zip(&weights))
        {
            *out = WeightedKey(key, narrow(weight));
        });
        reader.seen
    })?;
    rows.verify(workers, Domain::Real, seen)?;

    let Partitioned { keys, layout, .. } = &partitioned;
    workers.map_with(0..partitions / 2, |weigher: &mut BucketWeigher<K>, bucket| {
        let sizes = [0, 1].map(|class| layout.sizes[2 * bucket + class]);
        let pages = |class| layout.read(keys, 2 * bucket + class);
        if sizes.contains(&0) || splitter.sole_keys[bucket].is_some() {
            let mut page = Page::new();
            let totals =
                [0, 1].map(|class| pages(class).map(|rows| sum(page.read(level, rows).1)).sum());
            return Ok(Weighed { totals, won: 0.5, lost: 0.5 });
        }
        weigher.weigh(level, sizes, pages)
    })
}

/// One page's rows, as two columns.
struct Page<K>([K; BLOCK], [f64; BLOCK]);

impl<K: Key> Page<K> {
    fn new() -> Self {
        Self([K::FIRST; BLOCK], [0.0; BLOCK])
    }

    fn read<W: Pod + Into<f64>>(
        &mut self,
        level: Level,
        rows: &[WeightedKey<K, W>],
    ) -> (&[K], &[f64]) {
        let (keys, weights) = (&mut self.0[..rows.len()], &mut self.1[..rows.len()]);
        dispatch!(level, _ => for ((key, weight), &row) in
            keys.iter_mut().zip(&mut *weights).zip(rows)
        {
            (*key, *weight) = (row.0, row.1.into());
        });
        (keys, weights)
    }
}

#[derive(Default)]
struct BucketWeigher<K> {
    pivots: Vec<K>,
    rank_index: RankIndex<K>,
    /// By doubled rank: the pivots' weight there, and then their share that is above.
    by_rank: Vec<f64>,
}

impl<K: Key> BucketWeigher<K> {
    fn weigh<'a, W: Pod + Into<f64>, Pages: Iterator<Item = &'a [WeightedKey<K, W>]>>(
        &mut self,
        level: Level,
        sizes: ByClass<usize>,
        pages: impl Fn(usize) -> Pages,
    ) -> Result<Weighed> {
        let rarer = usize::from(sizes[1] <= sizes[0]);
        self.pivots.clear();
        self.pivots.try_reserve(sizes[rarer])?;
        pages(rarer).for_each(|rows| self.pivots.extend(rows.iter().map(|row| row.0)));
        self.rank_index.build(level, &self.pivots, sizes[0] + sizes[1])?;

        let (mut page, mut ranks) = (Page::new(), [0; BLOCK]);
        let by_rank = scratch(&mut self.by_rank, 2 * sizes[rarer] + 1)?;
        by_rank.fill(0.0);
        for rows in pages(rarer) {
            let (keys, weights) = page.read(level, rows);
            self.rank_index.ranks(level, keys, &mut ranks[..keys.len()]);
            ranks.iter().zip(weights).for_each(|(&rank, weight)| by_rank[rank as usize] += weight);
        }
        let mut totals = [0.0; 2];
        totals[rarer] = by_rank.iter_mut().fold(0.0, |above, weight| {
            let through = above + *weight;
            *weight = above + through;
            through
        });
        let doubled = 2.0 * totals[rarer];
        dispatch!(level, _ => by_rank
            .iter_mut()
            .for_each(|above| *above = *above / doubled * WHOLE));

        let (mut behind, mut ahead, mut shares) = (0.0, 0.0, [0.0; BLOCK]);
        for rows in pages(1 - rarer) {
            let (keys, weights) = page.read(level, rows);
            self.rank_index.ranks(level, keys, &mut ranks[..keys.len()]);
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
