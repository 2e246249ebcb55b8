//! The unweighted AUC of many rows: the sum of one class's ranks among the other's.

use std::ops::Range;

use super::buckets::Buckets;
use super::cell_index::CellIndex;
use super::pairs::{ByClass, Pairs};
use super::rank_index::RankIndex;
use super::splitter::Splitter;
use crate::column::Number;
use crate::error::{Error, Result};
use crate::key::Key;
use crate::rows::{BLOCK, Domain, Reader, Rows, bitmask, sample_rows};
use crate::with_values;
use crate::workers::{Workers, ranges};

/// Up to this many evenly spread rows, one index of either class beats a partition.
const FEW_ROWS: usize = 1 << 17;
/// An index of this many keys stays in the second-level cache, and one of this many in the third.
const CACHED_PIVOTS: (usize, usize) = (40_000, 400_000);
/// The rows of one task of a pass past one index.
const TASK_ROWS: usize = 16 * BLOCK;
/// Buckets for each byte of a key, as a share of the square root of the rows.
const FINENESS: f64 = 0.0125;

pub fn count_pairs<K: Key>(workers: &Workers, rows: &Rows) -> Result<Pairs<u128>> {
    let sampled = (rows.len() / 2048).clamp(64, 1 << 15);
    let clicks =
        sample_rows(rows.len(), sampled).filter(|&row| rows.labels.value(row) == 1.0).count();
    let rarer = usize::from(2 * clicks <= sampled);
    let pivots = clicks.min(sampled - clicks) * (rows.len() / sampled);
    // One thread builds the index, so it has to be a small part of the work.
    let most = (rows.len() / 16).min(CACHED_PIVOTS.0).max((rows.len() / 128).min(CACHED_PIVOTS.1));
    let is_even = || Splitter::<K>::new(rows.scores, FINENESS).is_even();
    if pivots <= most || (rows.len() <= FEW_ROWS && is_even()) {
        past_one_index::<K>(workers, rows, rarer)
    } else {
        by_bucket::<K>(workers, rows)
    }
}

pub fn by_bucket<K: Key>(workers: &Workers, rows: &Rows) -> Result<Pairs<u128>> {
    let level = workers.level;
    let buckets = Buckets::<K>::new(workers, rows, FINENESS * size_of::<K>() as f64, false)?;
    let parts = workers.map_with(0..buckets.count(), |index: &mut CellIndex<K>, bucket| {
        let sizes = buckets.sizes(bucket);
        if sizes.contains(&0) || buckets.sole_key(bucket).is_some() {
            return Ok(Pairs::tied(sizes.map(|size| size as u128)));
        }
        let (rarer, mut sum) = (usize::from(sizes[1] <= sizes[0]), 0);
        let fill = |out: &mut Vec<K>| buckets.keys(bucket, rarer).for_each(|page| out.extend(page));
        index.build(level, fill, sizes[rarer], sizes[1 - rarer])?;
        for page in buckets.keys(bucket, 1 - rarer) {
            sum += u128::from(index.rank_sum(level, page)?);
        }
        Ok(Pairs::from_rank_sum(sum, rarer, sizes))
    })?;
    Ok(Pairs::chain(parts))
}

/// Takes out the rows of the class `rarer`, and then ranks every row among them.
fn past_one_index<K: Key>(workers: &Workers, rows: &Rows, rarer: usize) -> Result<Pairs<u128>> {
    let tasks = ranges(0..rows.len(), TASK_ROWS.max(rows.len() / 256).next_multiple_of(BLOCK));
    let (found, _) = rows.read(workers, Domain::Real, tasks.clone(), |reader, task| {
        let mut pivots = Vec::new();
        ranges(task, BLOCK)
            .try_for_each(|block| take_class::<K>(reader, rows, block, rarer, &mut pivots))?;
        Ok(pivots)
    })?;
    let mut pivots = Vec::new();
    pivots.try_reserve_exact(found.iter().map(Vec::len).sum())?;
    found.into_iter().for_each(|part| pivots.extend(part));
    let mut index = RankIndex::default();
    index.build(workers.level, &pivots, pivots.len())?;

    let (sums, _) = rows.read(workers, Domain::Real, tasks, |reader, task| {
        let (level, mut keys) = (reader.level, [K::FIRST; BLOCK]);
        let sums = ranges(task, BLOCK).map(|block| {
            reader.keys(block.start, &mut keys[..block.len()]);
            u128::from(index.rank_sum(level, &keys[..block.len()]))
        });
        Ok(sums.sum::<u128>())
    })?;

    let mut sizes: ByClass<usize> = [rows.len() - pivots.len(); 2];
    sizes[rarer] = pivots.len();
    // The doubled ranks of the pivots among themselves add up to their number squared.
    let sum = sums.iter().sum::<u128>().checked_sub((pivots.len() as u128).pow(2));
    let sum = sum.filter(|&sum| sum <= 2 * sizes[0] as u128 * sizes[1] as u128);
    Ok(Pairs::from_rank_sum(sum.ok_or(Error::InputChanged)?, rarer, sizes))
}

/// Appends the keys of a block's rows of one class. Their scores are checked in the next pass.
fn take_class<K: Key>(
    reader: &mut Reader,
    rows: &Rows,
    block: Range<usize>,
    class: usize,
    out: &mut Vec<K>,
) -> Result<()> {
    let mut clicks = [class as u8 ^ 1; BLOCK];
    reader.clicks(block.start, &mut clicks[..block.len()]);
    out.try_reserve(block.len())?;
    with_values!(rows.scores.slice(block), scores => {
        for (index, flags) in clicks.as_chunks::<64>().0.iter().enumerate() {
            let mut wanted = bitmask(flags) ^ (class as u64).wrapping_sub(1);
            while wanted != 0 {
                let row = 64 * index + wanted.trailing_zeros() as usize;
                out.push(K::truncate(scores[row].key()));
                wanted &= wanted - 1;
            }
        }
    });
    Ok(())
}
