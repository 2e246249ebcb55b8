//! Sums of squares over clusters of rows, from which every standard error follows.
//!
//! Each row gives two numbers. They are summed by cluster and class, and the products of those sums
//! are totalled, a block at a time and with no branch that depends on the data.

use std::array::from_fn;
use std::hint::select_unpredictable;
use std::ops::Range;

use fearless_simd::prelude::*;
use fearless_simd::{dispatch, f64x4, u64x4};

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
    let tasks: Vec<Census> = clusters.visit(
        workers,
        #[inline(always)]
        |_, block| {
            let all = nonzero(clusters.totals[0] + clusters.totals[1]);
            for (second, weight) in block.second.iter_mut().zip(block.weights) {
                *second = weight / all;
            }
        },
    )?;
    Ok(from_fn(|class| Spread {
        clusters: tasks.iter().map(|task| task.counts[class] as u64).sum(),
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
    let tasks: Vec<Products> = clusters.visit(
        workers,
        #[inline(always)]
        |rows, block| {
            // Copies, which the compiler can keep in registers while the loop writes.
            let [click_centre, other_centre, base_centre] = centres;
            let base = base.map_or(&[0.0; BLOCK][..], |base| &base[rows.clone()]);
            // A row without weight is absent, even if it holds NaN.
            for ((second, &share), base) in block.second.iter_mut().zip(&*block.first).zip(base) {
                *second = kept(share * (base - base_centre), share > 0.0);
            }
            let inputs = block.clicks.iter().zip(&values[rows]).zip(base);
            for (first, ((click, value), base)) in block.first.iter_mut().zip(inputs) {
                let centre = f64::from_bits(
                    kept(click_centre, click.0 != 0).to_bits()
                        | kept(other_centre, click.0 == 0).to_bits(),
                );
                *first = kept(*first * (value - base - centre), *first > 0.0);
            }
        },
    )?;
    let total = |i: usize, j: usize| {
        let (lane, turn) = if (j + 4 - i) % 4 < 3 { (i, (j + 4 - i) % 4) } else { (j, 1) };
        tasks.iter().map(|task| task.0[turn][lane]).sum::<f64>()
    };
    let between =
        |i, j| [total(i, j), (total(i, j + 1) + total(i + 1, j)) / 2.0, total(i + 1, j + 1)];
    Ok([between(0, 0), between(2, 2), between(0, 2)])
}

trait Tally: Default + Send {
    fn add<S: Simd>(&mut self, simd: S, clusters: &[Sums]);
}

/// Lanes for the clicks, the non-clicks and all rows. A fourth fills the vector.
#[derive(Default)]
struct Census {
    counts: [f64; 4],
    squares: [f64; 4],
    largest: [f64; 4],
}

impl Tally for Census {
    #[inline(always)]
    fn add<S: Simd>(&mut self, simd: S, clusters: &[Sums]) {
        let (zero, one) = (f64x4::splat(simd, 0.0), f64x4::splat(simd, 1.0));
        let mut counts = f64x4::load_array(simd, self.counts);
        let mut squares = f64x4::load_array(simd, self.squares);
        let mut largest = f64x4::load_array(simd, self.largest);
        for sums in clusters {
            let shares = f64x4::load_array(simd, [sums[0], sums[2], sums[1] + sums[3], 0.0]);
            counts += shares.simd_gt(zero).select(one, zero);
            squares += shares * shares;
            largest = largest.max(shares);
        }
        self.counts = counts.to_array();
        self.squares = squares.to_array();
        self.largest = largest.to_array();
    }
}

/// Entry `[turn][i]` totals `sums[i] * sums[(i + turn) % 4]`. Three turns meet every pair.
#[derive(Default)]
struct Products([[f64; 4]; 3]);

impl Tally for Products {
    #[inline(always)]
    fn add<S: Simd>(&mut self, simd: S, clusters: &[Sums]) {
        let mut same = f64x4::load_array(simd, self.0[0]);
        let mut next = f64x4::load_array(simd, self.0[1]);
        let mut opposite = f64x4::load_array(simd, self.0[2]);
        for sums in clusters {
            let sums = f64x4::load_array_ref(simd, sums);
            same += sums * sums;
            next += sums * sums.rotate_elements_left::<1>();
            opposite += sums * sums.rotate_elements_left::<2>();
        }
        self.0 = [same.to_array(), next.to_array(), opposite.to_array()];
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
        let totals = self.totals.map(nonzero);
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
                    let [positives, negatives] = totals;
                    for ((share, weight), click) in first.iter_mut().zip(&*weights).zip(clicks) {
                        *share = weight / select_unpredictable(click.0 != 0, positives, negatives);
                    }
                    fill(rows.clone(), Block { clicks, weights, first, second });
                });
                dispatch!(level, simd => {
                    let finished = match &mut ends {
                        Some(ends) => {
                            scratch.mark_ends(&rows, ends);
                            scratch.sum_clusters(simd, clicks, &mut open)
                        }
                        None => scratch.single_rows(simd, clicks),
                    };
                    tally.add(simd, finished);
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
    fn sum_clusters<S: Simd>(&mut self, simd: S, clicks: &[Flag], open: &mut Sums) -> &[Sums] {
        let (mut count, mut sums) = (0, f64x4::load_array(simd, *open));
        let numbers = clicks.iter().zip(&self.first).zip(&self.second);
        for (((&click, &first), &second), &ends) in numbers.zip(&self.ends_cluster) {
            sums += by_class(simd, click, first, second);
            self.finished[count] = sums.to_array();
            count += usize::from(ends);
            sums = masked(simd, sums, &CARRIED_LANES[usize::from(ends)]);
        }
        *open = sums.to_array();
        &self.finished[..count]
    }

    #[inline(always)]
    fn single_rows<S: Simd>(&mut self, simd: S, clicks: &[Flag]) -> &[Sums] {
        let numbers = clicks.iter().zip(&self.first).zip(&self.second);
        for (((&click, &first), &second), sums) in numbers.zip(&mut self.finished) {
            *sums = by_class(simd, click, first, second).to_array();
        }
        &self.finished[..clicks.len()]
    }
}

const ON: u64 = u64::MAX;
/// The lanes of a non-click and of a click.
static CLASS_LANES: [[u64; 4]; 2] = [[0, 0, ON, ON], [ON, ON, 0, 0]];
/// The lanes that go on to the next row: within a cluster, and at its end.
static CARRIED_LANES: [[u64; 4]; 2] = [[ON; 4], [0; 4]];

#[inline(always)]
fn by_class<S: Simd>(simd: S, click: Flag, first: f64, second: f64) -> f64x4<S> {
    let both = f64x4::load_array(simd, [first, second, first, second]);
    masked(simd, both, &CLASS_LANES[usize::from(click.0 != 0)])
}

#[inline(always)]
fn masked<S: Simd>(simd: S, sums: f64x4<S>, lanes: &[u64; 4]) -> f64x4<S> {
    f64x4::from_bits(sums.to_bits() & u64x4::load_array_ref(simd, lanes))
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
