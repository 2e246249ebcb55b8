//! Sums of squares over clusters of rows, from which every standard error follows.
//!
//! Each row gives two numbers. They are summed by cluster and class, and the products of those sums
//! are totalled, a block at a time and with no branch that depends on the data.

use std::array::from_fn;
use std::ops::Range;

use fearless_simd::dispatch;

use crate::column::{Column, Flag};
use crate::error::{Error, Result};
use crate::rows::{BLOCK, CHUNK};
use crate::workers::{Workers, ranges};

/// Rows whose values were checked before.
#[derive(Clone, Copy)]
pub struct Clusters<'a> {
    pub clicks: &'a [Flag],
    pub weights: Option<Column<'a>>,
    /// Where each cluster starts and the last one ends. Without them, each row is a cluster.
    pub offsets: Option<&'a [i64]>,
    /// The weight of all clicks and of all non-clicks.
    pub totals: [f64; 2],
}

/// How some of the rows are spread over the clusters.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Spread {
    pub clusters: u64,
    pub squared_shares: f64,
    pub largest_share: f64,
}

/// A cluster's sums of both numbers over its clicks, then of both over its non-clicks.
type Sums = [f64; 4];

/// The spread of the clicks, of the non-clicks and of all rows.
pub fn census(workers: &Workers, clusters: Clusters) -> Result<[Spread; 3]> {
    let all = nonzero(clusters.totals[0] + clusters.totals[1]);
    let tasks: Vec<Census> = clusters.visit(
        workers,
        #[inline(always)]
        |_, block| {
            for (second, weight) in block.second.iter_mut().zip(block.weights) {
                *second = weight / all;
            }
        },
    )?;
    Ok(from_fn(|class| Spread {
        clusters: tasks.iter().map(|task| task.counts[class]).sum(),
        squared_shares: tasks.iter().map(|task| task.squares[class]).sum(),
        largest_share: tasks.iter().map(|task| task.largest[class]).fold(0.0, f64::max),
    }))
}

/// The products of the clusters' parts in each class's means of `values - base` and of `base`.
///
/// `centres` is taken from the clicks' gap, the non-clicks' gap and the base. The result is for
/// clicks with clicks, non-clicks with non-clicks, and clicks with non-clicks. Each holds gap with
/// gap, gap with base, and base with base.
pub fn moments(
    workers: &Workers,
    clusters: Clusters,
    values: &[f64],
    base: Option<&[f64]>,
    centres: [f64; 3],
) -> Result<[[f64; 3]; 3]> {
    if values.len() != clusters.clicks.len() || base.is_some_and(|base| base.len() != values.len())
    {
        return Err(Error::Misuse("the columns differ in length"));
    }
    let [click_centre, other_centre, base_centre] = centres;
    let tasks: Vec<Products> = clusters.visit(
        workers,
        #[inline(always)]
        |rows, block| {
            let base = base.map_or(&[0.0; BLOCK][..], |base| &base[rows.clone()]);
            let inputs = block.clicks.iter().zip(&values[rows]).zip(base);
            let outputs = block.first.iter_mut().zip(block.second);
            for (((click, value), base), (first, second)) in inputs.zip(outputs) {
                let share = *first;
                let gap = value - base - if click.0 != 0 { click_centre } else { other_centre };
                // A row without weight is absent, even if it holds NaN.
                *first = kept(share * gap, share > 0.0);
                *second = kept(share * (base - base_centre), share > 0.0);
            }
        },
    )?;
    let total = |i: usize, j: usize| tasks.iter().map(|task| task.0[i ^ j][i]).sum::<f64>();
    let between =
        |i, j| [total(i, j), (total(i, j + 1) + total(i + 1, j)) / 2.0, total(i + 1, j + 1)];
    Ok([between(0, 0), between(2, 2), between(0, 2)])
}

trait Tally: Default + Send {
    fn add(&mut self, sums: Sums);
}

/// Lanes for the clicks, the non-clicks and all rows. A fourth fills the vector.
#[derive(Default)]
struct Census {
    counts: [u64; 4],
    squares: [f64; 4],
    largest: [f64; 4],
}

impl Tally for Census {
    #[inline(always)]
    fn add(&mut self, sums: Sums) {
        let shares = [sums[0], sums[2], sums[1] + sums[3], 0.0];
        self.counts = from_fn(|i| self.counts[i] + u64::from(shares[i] > 0.0));
        self.squares = from_fn(|i| self.squares[i] + shares[i] * shares[i]);
        self.largest =
            from_fn(|i| if shares[i] > self.largest[i] { shares[i] } else { self.largest[i] });
    }
}

/// Entry `[i ^ j][i]` totals `sums[i] * sums[j]`, which makes each line one shuffle and one product.
#[derive(Default)]
struct Products([[f64; 4]; 4]);

impl Tally for Products {
    #[inline(always)]
    fn add(&mut self, sums: Sums) {
        for (flip, line) in self.0.iter_mut().enumerate() {
            *line = from_fn(|i| line[i] + sums[i] * sums[i ^ flip]);
        }
    }
}

/// Some rows, and the two numbers of each that are to be filled in.
struct Block<'a> {
    clicks: &'a [Flag],
    weights: &'a [f64],
    /// Starts as the row's share of its class's weight.
    first: &'a mut [f64],
    second: &'a mut [f64],
}

struct Scratch {
    weights: [f64; BLOCK],
    first: [f64; BLOCK],
    second: [f64; BLOCK],
    ends_cluster: [bool; BLOCK],
    finished: [Sums; BLOCK],
}

impl Default for Scratch {
    fn default() -> Self {
        Self {
            weights: [1.0; BLOCK],
            first: [0.0; BLOCK],
            second: [0.0; BLOCK],
            ends_cluster: [false; BLOCK],
            finished: [[0.0; 4]; BLOCK],
        }
    }
}

impl<'a> Clusters<'a> {
    /// Tallies every cluster of the numbers that `fill` gives, and returns each task's tally.
    fn visit<T: Tally>(
        &self,
        workers: &Workers,
        fill: impl Fn(Range<usize>, Block) + Sync,
    ) -> Result<Vec<T>> {
        self.check()?;
        let level = workers.level;
        let [positives, negatives] = self.totals.map(nonzero);
        workers.map_with(ranges(0..self.clicks.len(), CHUNK), |scratch: &mut Scratch, chunk| {
            let (rows, mut ends) = self.starting_in(chunk);
            let (mut tally, mut open) = (T::default(), [0.0; 4]);
            for rows in ranges(rows, BLOCK) {
                let clicks = &self.clicks[rows.clone()];
                let Scratch { weights, first, second, .. } = scratch;
                let [weights, first, second] =
                    [weights, first, second].map(|all| &mut all[..rows.len()]);
                if let Some(column) = self.weights {
                    column.read_floats(level, rows.start, weights);
                }
                dispatch!(level, _ => {
                    for ((share, weight), click) in first.iter_mut().zip(&*weights).zip(clicks) {
                        *share = weight / if click.0 != 0 { positives } else { negatives };
                    }
                    fill(rows.clone(), Block { clicks, weights, first, second });
                });
                dispatch!(level, _ => {
                    let finished = match &mut ends {
                        Some(ends) => {
                            scratch.mark_ends(&rows, ends);
                            scratch.sum_clusters(clicks, &mut open)
                        }
                        None => scratch.single_rows(clicks),
                    };
                    finished.iter().for_each(|&sums| tally.add(sums));
                });
            }
            Ok(tally)
        })
    }

    fn check(&self) -> Result<()> {
        let rows = self.clicks.len();
        if self.weights.is_some_and(|weights| weights.len() != rows) {
            return Err(Error::Misuse("the columns differ in length"));
        }
        let spans_rows =
            |offsets: &[i64]| offsets.first() == Some(&0) && offsets.last() == Some(&(rows as i64));
        if self.offsets.is_some_and(|offsets| !(spans_rows(offsets) && offsets.is_sorted())) {
            return Err(Error::Misuse("the offsets must rise from 0 to the number of rows"));
        }
        Ok(())
    }

    /// The rows of the clusters that start in `chunk`, and where each of them ends.
    fn starting_in(&self, chunk: Range<usize>) -> (Range<usize>, Option<&'a [i64]>) {
        let Some(offsets) = self.offsets else { return (chunk, None) };
        let [first, last] = [chunk.start, chunk.end]
            .map(|row| offsets.partition_point(|&offset| offset < row as i64));
        (offsets[first] as usize..offsets[last] as usize, Some(&offsets[first + 1..=last]))
    }
}

impl Scratch {
    /// Marks the last row of each cluster that ends among `rows`, and takes it from `ends`.
    #[inline(always)]
    fn mark_ends(&mut self, rows: &Range<usize>, ends: &mut &[i64]) {
        self.ends_cluster.fill(false);
        while let Some(&end) = ends.first().filter(|&&end| end as usize <= rows.end) {
            // An empty cluster has no last row.
            if let Some(last) = (end as usize).checked_sub(rows.start + 1) {
                self.ends_cluster[last] = true;
            }
            *ends = &ends[1..];
        }
    }

    /// The sums of the clusters that end in this block. `open` carries one over to the next.
    #[inline(always)]
    fn sum_clusters(&mut self, clicks: &[Flag], open: &mut Sums) -> &[Sums] {
        let (mut count, mut sums) = (0, *open);
        let numbers = clicks.iter().zip(&self.first).zip(&self.second);
        for (((&click, &first), &second), &ends) in numbers.zip(&self.ends_cluster) {
            let row = by_class(click, first, second);
            sums = from_fn(|i| sums[i] + row[i]);
            self.finished[count] = sums;
            count += usize::from(ends);
            sums = masked(sums, [[u64::MAX; 4], [0; 4]][usize::from(ends)]);
        }
        *open = sums;
        &self.finished[..count]
    }

    #[inline(always)]
    fn single_rows(&mut self, clicks: &[Flag]) -> &[Sums] {
        let numbers = clicks.iter().zip(&self.first).zip(&self.second);
        for (((&click, &first), &second), sums) in numbers.zip(&mut self.finished) {
            *sums = by_class(click, first, second);
        }
        &self.finished[..clicks.len()]
    }
}

#[inline(always)]
fn by_class(click: Flag, first: f64, second: f64) -> Sums {
    static LANES: [[u64; 4]; 2] = [[0, 0, u64::MAX, u64::MAX], [u64::MAX, u64::MAX, 0, 0]];
    masked([first, second, first, second], LANES[usize::from(click.0 != 0)])
}

#[inline(always)]
fn masked(sums: Sums, mask: [u64; 4]) -> Sums {
    from_fn(|i| f64::from_bits(sums[i].to_bits() & mask[i]))
}

#[inline(always)]
fn kept(value: f64, keep: bool) -> f64 {
    if keep { value } else { 0.0 }
}

/// A class without weight has shares of 0, whatever they are divided by.
fn nonzero(total: f64) -> f64 {
    if total > 0.0 { total } else { 1.0 }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::workers::on_all_workers;

    fn assert_close(found: f64, expected: f64) {
        assert!((found - expected).abs() <= 1e-9 * expected.abs(), "{found} is not {expected}");
    }

    #[test]
    fn clusters_of_any_size_match_plain_sums() {
        let mut rng = fastrand::Rng::with_seed(1);
        let mut offsets = vec![0, 0, BLOCK as i64, 2 * CHUNK as i64 + 5];
        for _ in 0..20_000 {
            offsets.push(offsets[offsets.len() - 1] + rng.i64(0..9));
        }
        let rows = offsets[offsets.len() - 1] as usize;
        let clicks: Vec<_> = (0..rows).map(|_| Flag(rng.u8(0..3))).collect();
        let [weights, values, base] = from_fn(|_| Vec::from_iter((0..rows).map(|_| rng.f64())));
        let (totals, centres) = ([300.0, 700.0], [0.1, 0.2, 0.3]);
        let single: Vec<_> = (0..=rows as i64).collect();

        for (given, offsets) in [(Some(&offsets[..]), &offsets), (None, &single)] {
            let (mut gap_with_base, mut across, mut squared_shares, mut held) = (0.0, 0.0, 0.0, 0);
            for ends in offsets.windows(2) {
                let (mut gaps, mut bases, mut shares) = ([0.0; 2], [0.0; 2], [0.0; 2]);
                for row in ends[0] as usize..ends[1] as usize {
                    let class = usize::from(clicks[row].0 == 0);
                    let share = weights[row] / totals[class];
                    gaps[class] += share * (values[row] - base[row] - centres[class]);
                    bases[class] += share * (base[row] - centres[2]);
                    shares[class] += share;
                }
                gap_with_base += gaps[1] * bases[1];
                across += gaps[0] * gaps[1];
                squared_shares += shares[0] * shares[0];
                held += u64::from(ends[1] > ends[0]);
            }
            let weights = Some(weights[..].into());
            let clusters = Clusters { clicks: &clicks, weights, offsets: given, totals };
            let mut first = None;
            on_all_workers(|workers| {
                let sums = moments(workers, clusters, &values, Some(&base), centres).unwrap();
                let spreads = census(workers, clusters).unwrap();
                assert_close(sums[1][1], gap_with_base);
                assert_close(sums[2][0], across);
                assert_close(spreads[0].squared_shares, squared_shares);
                assert_eq!(spreads[2].clusters, held);
                assert_eq!(*first.get_or_insert((sums, spreads)), (sums, spreads));
            });
        }
    }

    #[test]
    fn offsets_that_do_not_span_the_rows_are_refused() {
        for offsets in [&[][..], &[1, 3], &[0, 4], &[0, 2, 1, 3]] {
            let (clicks, offsets) = (&[Flag(1); 3], Some(offsets));
            let clusters = Clusters { clicks, weights: None, offsets, totals: [3.0, 0.0] };
            on_all_workers(|workers| assert!(census(workers, clusters).is_err()));
        }
    }
}
