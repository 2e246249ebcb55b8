//! The sums behind every standard error: the cluster jackknife, and the floor under its variance.
//!
//! A cluster is a run of one group's rows within a slice or, without groups, one impression. The
//! values were checked before, and every row has weight.

mod clusters;
mod groups;
mod terms;

use std::ops::Range;

pub use clusters::Divisor;
use clusters::{ClusterSums, Factors};
use fearless_simd::{Level, dispatch};
pub use groups::{MixedGroups, effect_variances, mixed_groups};
use terms::Outcomes;
pub use terms::{Predictions, Term, Values};

use crate::column::Column;
use crate::error::{Error, Result};
use crate::probability::{LANES, ROWS};
use crate::ranking::{ByClass, Shares};
use crate::rows::{CHUNK, Rows};
use crate::segments::{Piece, PieceSums, Segments, add_to};
use crate::workers::{Workers, ranges};

/// The sums for the clusters' sizes, and for each term. The first two are sums over each class.
pub const SUMS: usize = 9;

/// Rows in the order of their slices, and within a slice in that of their rising `groups`.
#[derive(Clone, Copy)]
pub struct Clustered<'a> {
    pub clicks: Column<'a>,
    pub weights: Option<Column<'a>>,
    /// The impressions that a row stands for, which share its weight.
    pub counts: Option<Column<'a>>,
    pub groups: Option<&'a [u32]>,
    pub slices: Segments<'a>,
}

/// What is known of each slice as a whole, of which the rows may be a part.
#[derive(Clone, Copy)]
pub struct Totals<'a> {
    pub weights: &'a [ByClass<f64>],
    /// The clusters with a non-click, with a click, and with either. Only terms need them.
    pub clusters: &'a [[f64; 3]],
}

/// For each slice, [`SUMS`] sums for the clusters' sizes and then as many for each term.
pub fn jackknife(
    workers: &Workers,
    rows: Clustered,
    totals: Totals,
    predictions: [Option<Predictions>; 2],
    terms: &[Term],
) -> Result<Vec<f64>> {
    let job = Job { level: workers.level, rows, totals, predictions, terms };
    job.check()?;
    let mut sums = PieceSums::new(job.pieces()?, SUMS * (1 + terms.len()))?;
    workers.map_with(sums.tasks(), |scratch: &mut Option<Box<Scratch>>, pieces| {
        let scratch = scratch.get_or_insert_with(|| Box::new(Scratch::new(&job)));
        pieces.for_each(|(piece, sums)| job.scan(scratch, piece, sums));
        Ok(())
    })?;

    // A cluster that fills several pieces is squared once all its parts are in.
    let mut clusters = ClusterSums::new(job.level, 1 + terms.len());
    for (piece, sums) in sums.iter_mut().filter(|(piece, _)| job.is_part(piece)) {
        for (column, sums) in sums.chunks_mut(SUMS).enumerate() {
            clusters.add_to_first(column, [0, 1].map(|class| std::mem::take(&mut sums[class])));
        }
        if !job.continues(piece.segment, piece.rows.end) {
            job.close(&mut clusters, piece.segment, sums);
        }
    }
    sums.by_segment(rows.slices.count())
}

struct Job<'a> {
    level: Level,
    rows: Clustered<'a>,
    totals: Totals<'a>,
    predictions: [Option<Predictions<'a>>; 2],
    terms: &'a [Term<'a>],
}

/// One block of rows, padded to whole vectors with rows that have no weight.
pub struct Weighted {
    start: usize,
    len: usize,
    clicks: [u8; ROWS],
    /// 1 for a click and 0 otherwise.
    labels: [f64; ROWS],
    /// Of the weight of the slice, and of the row's class in it.
    shares: [f64; ROWS],
    class_shares: [f64; ROWS],
    /// The impressions of a row, and one over them.
    counts: [f64; ROWS],
    fractions: [f64; ROWS],
}

impl Weighted {
    fn padded(&self) -> usize {
        self.len.next_multiple_of(LANES)
    }
}

struct Scratch {
    block: Weighted,
    outcomes: Outcomes,
    clusters: ClusterSums,
}

impl Scratch {
    fn new(job: &Job) -> Self {
        let zeros = [0.0; ROWS];
        Self {
            block: Weighted {
                start: 0,
                len: 0,
                clicks: [0; ROWS],
                labels: zeros,
                shares: zeros,
                class_shares: zeros,
                counts: [1.0; ROWS],
                fractions: [1.0; ROWS],
            },
            outcomes: Outcomes::new(job.level),
            clusters: ClusterSums::new(job.level, 1 + job.terms.len()),
        }
    }
}

impl Job<'_> {
    fn check(&self) -> Result<()> {
        let Clustered { clicks, weights, counts, groups, slices } = self.rows;
        let scores = self.predictions.map(|each| each.map(|each| each.scores));
        let columns = [weights, counts, groups.map(Column::from)].into_iter().chain(scores);
        let fits = columns.flatten().all(|column| column.len() == clicks.len())
            && self.totals.weights.len() == slices.count()
            && (self.terms.is_empty() || self.totals.clusters.len() == slices.count())
            && self.terms.iter().all(|term| term.fits(clicks.len(), slices, self.predictions));
        if fits { Ok(()) } else { Err(Error::Misuse("the arguments differ in length")) }
    }

    /// Each piece holds whole clusters, or a part of one.
    fn pieces(&self) -> Result<Vec<Piece>> {
        let mut pieces = Vec::new();
        for segment in 0..self.rows.slices.count() {
            let Range { mut start, end } = self.rows.slices.get(segment);
            while start < end {
                let mut cut = end.min(start + CHUNK);
                if let Some(groups) = self.rows.groups {
                    let own = &groups[start..cut];
                    if self.continues(segment, start) {
                        cut = start + own.partition_point(|&group| group <= own[0]).max(1);
                    } else if self.continues(segment, cut) && own[0] != groups[cut] {
                        cut = start + own.partition_point(|&group| group < groups[cut]).max(1);
                    }
                }
                pieces.try_reserve(1)?;
                pieces.push(Piece { segment, rows: start..cut });
                start = cut;
            }
        }
        Ok(pieces)
    }

    /// Whether a row of this slice is in the cluster of the row before it.
    fn continues(&self, slice: usize, row: usize) -> bool {
        let rows = self.rows.slices.get(slice);
        let is_inside = rows.start < row && row < rows.end;
        is_inside && self.rows.groups.is_some_and(|groups| groups[row - 1] == groups[row])
    }

    fn is_part(&self, Piece { segment, rows }: &Piece) -> bool {
        self.continues(*segment, rows.start) || self.continues(*segment, rows.end)
    }

    fn scan(&self, scratch: &mut Scratch, piece: &Piece, sums: &mut [f64]) {
        let Scratch { block, outcomes, clusters } = scratch;
        let (slice, is_part) = (piece.segment, self.is_part(piece));
        let totals = self.totals.weights[slice];
        for rows in ranges(piece.rows.clone(), ROWS) {
            self.read(block, rows.clone(), totals);
            clusters.begin(block, self.rows.groups.map(|groups| &groups[rows.clone()]));
            clusters.add(0, block, &block.class_shares);
            outcomes.read(block, self.rows.clicks, self.predictions, self.terms);
            for (index, term) in self.terms.iter().enumerate() {
                let floor = &mut sums[SUMS * (1 + index) + 3..];
                let click_rate = totals[1] / (totals[0] + totals[1]);
                let influences = outcomes.influences(block, term, slice, click_rate, floor);
                clusters.add(1 + index, block, influences);
            }
            if !is_part {
                let open = self.continues(slice, rows.end).then(|| clusters.take_last());
                self.close(clusters, slice, sums);
                for (column, sums) in open.into_iter().flatten().enumerate() {
                    clusters.add_to_first(column, sums);
                }
            }
        }
        if is_part {
            sums.chunks_mut(SUMS)
                .zip(clusters.take_last())
                .for_each(|(sums, part)| add_to(sums, &part));
        }
    }

    fn read(&self, block: &mut Weighted, rows: Range<usize>, totals: ByClass<f64>) {
        (block.start, block.len) = (rows.start, rows.len());
        let (Clustered { clicks, weights, counts, groups, .. }, len) = (self.rows, rows.len());
        let mut reader = Rows { labels: clicks, scores: clicks, weights }.reader(self.level);
        let padded = block.padded();
        reader.clicks(rows.start, &mut block.clicks[..len]);
        reader.weights(rows.start, &mut block.shares[..len]);
        block.shares[len..padded].fill(0.0);
        if let Some(counts) = counts {
            counts.read_floats(self.level, rows.start, &mut block.counts[..len]);
            let rows = block.fractions.iter_mut().zip(&block.counts[..len]);
            dispatch!(self.level, _ => rows.for_each(|(fraction, count)| *fraction = 1.0 / count));
        }
        let (by_class, pooled) = (Shares::of(totals), Shares::of([totals[0] + totals[1]; 2]));
        let is_by_impression = counts.is_some() && groups.is_none();
        dispatch!(self.level, _ => for row in 0..padded.min(ROWS) {
            let (weight, is_click) = (block.shares[row], block.clicks[row] == 1);
            let own = if is_by_impression { weight * block.fractions[row] } else { weight };
            let [other, click] = by_class.scale([own; 2]);
            block.labels[row] = if is_click { 1.0 } else { 0.0 };
            block.class_shares[row] = if is_click { click } else { other };
            block.shares[row] = pooled.scale([weight; 2])[0];
        });
    }

    /// Squares the clusters' sums into `sums`, and clears them.
    fn close(&self, clusters: &mut ClusterSums, slice: usize, sums: &mut [f64]) {
        let totals = self.totals.weights[slice];
        for (index, term) in self.terms.iter().enumerate() {
            let factors = Factors::new(term.divisor, totals, self.totals.clusters[slice]);
            add_to(&mut sums[SUMS * (1 + index)..], &clusters.variance(1 + index, factors));
        }
        if self.terms.is_empty() {
            add_to(sums, &clusters.sizes(totals));
        }
        clusters.clear();
    }
}
