//! The weighted AUC of many rows: for each row of one class, the other's weight on either side.

use bytemuck::{Pod, Zeroable};
use fearless_simd::{Level, SimdBase, dispatch, f64x8};

use super::few_sweep;
use super::pairs::{ByClass, Outcome, Pairs, Shares, add};
use super::rank_index::RankIndex;
use super::rare_class::{self, Needed, RARE_SHARE};
use super::splitter::Splitter;
use crate::buffer::{scratch, zeroed};
use crate::column::{Column, Number};
use crate::error::Result;
use crate::key::Key;
use crate::partition::{PartitionPlan, Partitioned, in_blocks};
use crate::rows::{BLOCK, Domain, Rows, sum};
use crate::with_values;
use crate::workers::{Workers, ranges};

/// Buckets, as a share of the square root of the rows.
const FINENESS: f64 = 0.1;
/// Up to this many rows, the radix pass stays in cache, and beats two passes over few scores.
const CACHED_ROWS: usize = 1 << 18;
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
    let of_rare_class = among_rare_class::<K>(workers, rows)?;
    if of_rare_class.is_none()
        && rows.len() > CACHED_ROWS
        && let Some(outcome) = few_sweep::count_pairs::<K>(workers, rows)?
    {
        return Ok(outcome);
    }
    let parts = match (of_rare_class, rows.weights) {
        (Some(whole), _) => vec![whole],
        (_, Some(weights)) if weights.width() > 2 && !matches!(weights, Column::F32(_)) => {
            weigh_buckets::<K, f64>(workers, rows, |weight| weight)?
        }
        _ => weigh_buckets::<K, f32>(workers, rows, |weight| weight as f32)?,
    };
    let totals = parts.iter().map(|part| part.totals).fold([0.0; 2], add);
    let shares = Shares::of(totals);
    let pairs = parts.iter().map(|part| {
        let totals = shares.scale(part.totals);
        let doubled = 2.0 * totals[0] * totals[1];
        Pairs { won: doubled * part.won, lost: doubled * part.lost, totals }
    });
    Ok(Outcome::weighed(Pairs::chain(pairs), totals))
}

/// All the rows as one bucket. `None` unless one class is rare, and its index is quick.
fn among_rare_class<K: Key>(workers: &Workers, rows: &Rows) -> Result<Option<Weighed>> {
    let indexed =
        rare_class::index_rare_class::<K>(workers, rows, Needed::EitherClass, RARE_SHARE)?;
    let Some((rare, index)) = indexed else { return Ok(None) };
    let (level, count) = (workers.level, rare.keys.len());
    let (mut ranks, mut weights) = (zeroed::<u32>(count)?, zeroed::<f64>(count)?);
    let tasks = rare.keys.chunks(8 * BLOCK).zip(ranks.chunks_mut(8 * BLOCK));
    workers.map(tasks, |(keys, ranks)| {
        let mut ranker = index.ranker(level, rows.scores);
        for (keys, ranks) in keys.chunks(BLOCK).zip(ranks.chunks_mut(BLOCK)) {
            ranks.copy_from_slice(ranker.rank_keys(keys));
        }
        Ok(())
    })?;
    rare.marks.read(workers, &mut weights, |marked, out| {
        let column = rows.weights.expect("the rows have weights");
        with_values!(column, values => for (out, &row) in out.iter_mut().zip(marked) {
            *out = Number::to_f64(values[row]);
        });
    })?;
    let mut by_rank = zeroed(2 * count + 1)?;
    add_by_rank(&ranks, &weights, &mut by_rank);
    drop((ranks, weights));
    let rare_weight = into_shares_above(level, &mut by_rank);

    let (parts, _) =
        rows.read(workers, Domain::Real, rare_class::tasks(rows), |reader, task| {
            let (mut ranker, mut sums) = (index.ranker(level, rows.scores), RankSums::default());
            let mut weights = [0.0; BLOCK];
            for block in ranges(task, BLOCK) {
                let weights = &mut weights[..block.len()];
                reader.weights(block.start, weights);
                rare.marks.for_each(block.clone(), |row| weights[row] = 0.0);
                sums.add(level, ranker.rank_rows(reader, block), weights, &by_rank);
            }
            Ok(sums)
        })?;
    let sums = parts.into_iter().fold(RankSums::default(), RankSums::plus);
    Ok(Some(sums.finish(rare.class, rare_weight)))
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
            let mut totals = [0.0; 2];
            for (class, total) in totals.iter_mut().enumerate() {
                in_columns(level, pages(class), |_, weights| *total += sum(weights));
            }
            return Ok(Weighed { totals, won: 0.5, lost: 0.5 });
        }
        weigher.weigh(level, sizes, pages)
    })
}

/// Visits the rows of pages a block at a time, as a column of keys and a column of weights.
fn in_columns<'a, K: Key, W: Pod + Into<f64>>(
    level: Level,
    pages: impl Iterator<Item = &'a [WeightedKey<K, W>]>,
    mut visit: impl FnMut(&[K], &[f64]),
) {
    let (mut keys, mut weights) = ([K::zeroed(); BLOCK], [0.0; BLOCK]);
    in_blocks(pages, |rows| {
        let outputs = keys.iter_mut().zip(&mut weights);
        dispatch!(level, _ => for ((key, weight), &row) in outputs.zip(rows) {
            (*key, *weight) = (row.0, row.1.into());
        });
        visit(&keys[..rows.len()], &weights[..rows.len()]);
    });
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

        let (by_rank, mut ranks) = (scratch(&mut self.by_rank, 2 * sizes[rarer] + 1)?, [0; BLOCK]);
        by_rank.fill(0.0);
        in_columns(level, pages(rarer), |keys, weights| {
            self.rank_index.ranks(level, keys, &mut ranks[..keys.len()]);
            add_by_rank(&ranks, weights, by_rank);
        });
        let rarer_weight = into_shares_above(level, by_rank);

        let mut sums = RankSums::default();
        in_columns(level, pages(1 - rarer), |keys, weights| {
            self.rank_index.ranks(level, keys, &mut ranks[..keys.len()]);
            sums.add(level, &ranks, weights, by_rank);
        });
        Ok(sums.finish(rarer, rarer_weight))
    }
}

fn add_by_rank(ranks: &[u32], weights: &[f64], by_rank: &mut [f64]) {
    ranks.iter().zip(weights).for_each(|(&rank, weight)| by_rank[rank as usize] += weight);
}

/// Turns the pivots' weight at each doubled rank into their share above that rank, in units of
/// [`WHOLE`] and with ties counting half. Returns their total weight.
fn into_shares_above(level: Level, by_rank: &mut [f64]) -> f64 {
    let total = by_rank.iter_mut().fold(0.0, |above, weight| {
        let through = above + *weight;
        *weight = above + through;
        through
    });
    let doubled = 2.0 * total;
    dispatch!(level, _ => by_rank.iter_mut().for_each(|above| *above = *above / doubled * WHOLE));
    total
}

/// Sums over the rows that are not pivots: their weight, and their weight times the share of the
/// pivots that they are behind and ahead of.
#[derive(Clone, Copy, Default)]
struct RankSums {
    weight: f64,
    behind: f64,
    ahead: f64,
}

impl RankSums {
    /// Adds a block of rows, in eight interleaved parts like [`sum`].
    fn add(&mut self, level: Level, ranks: &[u32], weights: &[f64], shares_above: &[f64]) {
        let (ranks, last_ranks) = ranks[..weights.len()].as_chunks::<8>();
        let (weights, last_weights) = weights.as_chunks::<8>();
        let [weight, behind, ahead] = dispatch!(level, simd => {
            let [mut total, mut behind, mut ahead] = [f64x8::splat(simd, 0.0); 3];
            for (ranks, weights) in ranks.iter().zip(weights) {
                let above = f64x8::from_fn(simd, |lane| shares_above[ranks[lane] as usize]);
                let weights = f64x8::load_array_ref(simd, weights);
                total += weights;
                behind += weights * above;
                ahead += weights * (f64x8::splat(simd, WHOLE) - above);
            }
            [sum(total.as_slice()), sum(behind.as_slice()), sum(ahead.as_slice())]
        });
        *self = self.plus(Self { weight, behind, ahead });
        for (&rank, &weight) in last_ranks.iter().zip(last_weights) {
            let above = shares_above[rank as usize];
            *self =
                self.plus(Self { weight, behind: weight * above, ahead: weight * (WHOLE - above) });
        }
    }

    fn plus(self, other: Self) -> Self {
        Self {
            weight: self.weight + other.weight,
            behind: self.behind + other.behind,
            ahead: self.ahead + other.ahead,
        }
    }

    fn finish(self, pivot_class: usize, pivot_weight: f64) -> Weighed {
        let (totals, won, lost) = match pivot_class {
            1 => ([self.weight, pivot_weight], self.behind, self.ahead),
            _ => ([pivot_weight, self.weight], self.ahead, self.behind),
        };
        // A class with no weight leaves no pairs, and a NaN.
        let [won, lost] = [won, lost].map(|part| (part / (won + lost)).max(0.0));
        Weighed { totals, won, lost }
    }
}
