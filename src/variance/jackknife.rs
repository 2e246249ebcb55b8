//! The delete-one-cluster jackknife of several terms, in one pass over the rows.

use std::ops::Range;

use bytemuck::Zeroable;
use fearless_simd::prelude::*;
use fearless_simd::{Level, dispatch, f64x4, f64x8};

use super::cluster_block::ClusterBlock;
use super::cluster_sums::Factors;
use super::clusters::{Clustered, Floats, ONES, OpenCluster, ROWS, Stretch, ZEROS, vectors};
use super::influences::{ByLane, ClassRows, ClassSums, RunningSums, Terms};
use super::null::{Chances, PooledRows, RowShares};
use super::terms::{Divisor, Models, Term};
use super::values::{Decoder, Sources};
use crate::error::{Error, Result};
use crate::probability::LANES;
use crate::ranking::{ByClass, Shares};
use crate::workers::{Workers, ranges};

/// A term's sums, in the order of the fields of Python's `JackknifeSums`.
pub const SUMS: usize = 13;
/// Where those fields start. The first, and the two after the variance, have a sum for each class.
const CLASS_MEANS: usize = 0;
const VARIANCE: usize = 2;
const SQUARED_INFLUENCES: usize = 3;
const INFLUENCE_SHARES: usize = 5;
const UNDER_NULL: usize = 7;
/// The terms of one call, which share a vector with the clusters' shares.
pub const MAX_TERMS: usize = LANES - 1;

/// What is known of each slice as a whole, of which the rows may be a part.
#[derive(Clone, Copy)]
pub struct Totals<'a> {
    pub weights: &'a [ByClass<f64>],
    /// The clusters with a non-click, with a click, and with either.
    pub clusters: &'a [[f64; 3]],
}

/// For each slice, [`SUMS`] sums for each term.
pub fn jackknife<'a>(
    workers: &Workers,
    rows: Clustered<'a>,
    totals: Totals<'a>,
    models: Models<'a>,
    terms: &'a [Term<'a>],
) -> Result<Vec<f64>> {
    let (len, slices) = (rows.clicks.len(), rows.slices);
    let mut scores = models.into_iter().flatten().flat_map(|run| [Some(run.scores), run.chances]);
    let fits = scores.all(|column| column.is_none_or(|column| column.len() == len))
        && (1..=MAX_TERMS).contains(&terms.len())
        && [totals.weights.len(), totals.clusters.len()] == [slices.count(); 2]
        && terms.iter().all(|term| term.fits(len, slices, models));
    if !fits {
        return Err(Error::Misuse("the arguments differ in length"));
    }

    let sources = Sources::new(rows.clicks, models, terms);
    let job = Jackknife { level: workers.level, rows, totals, models, terms, sources };
    let scan = |scratch: &mut Option<_>, stretch: &Stretch, sums: &mut [f64]| {
        let (decoder, columns): &mut (Box<Decoder>, Box<Columns>) =
            scratch.get_or_insert_with(|| {
                (Box::new(Decoder::new(job.level, &job.sources)), bytemuck::zeroed_box())
            });
        job.scan(decoder, columns, stretch, sums)
    };
    let close = |slice: usize, [negatives, clicks]: OpenCluster, sums: &mut [f64]| {
        let variances = dispatch!(job.level, simd => {
            let cluster = [f64x8::load_array(simd, negatives), f64x8::load_array(simd, clicks)];
            let change = job.factors(slice).change(simd, cluster);
            (change * change).into()
        });
        add_variances(variances, sums);
    };
    rows.sum_clusters(workers, SUMS * terms.len(), scan, close)
}

fn add_variances(by_lane: [f64; LANES], sums: &mut [f64]) {
    sums.chunks_mut(SUMS)
        .zip(&by_lane[1..])
        .for_each(|(sums, variance)| sums[VARIANCE] += variance);
}

struct Jackknife<'a> {
    level: Level,
    rows: Clustered<'a>,
    totals: Totals<'a>,
    models: Models<'a>,
    terms: &'a [Term<'a>],
    sources: Sources<'a>,
}

/// One thread's block of rows.
#[derive(Zeroable)]
struct Columns {
    block: ClusterBlock,
    labels: Floats,
    /// Each row's share of the non-clicks and of the clicks. A click's share of the former is 0.
    class_shares: ByClass<Floats>,
    /// If the rows have weights: their shares of both classes, and one over their impressions.
    shares: Floats,
    fractions: Floats,
    /// For each term that has two sides.
    differences: [Floats; MAX_TERMS],
    running_sums: ByClass<RunningSums>,
    spare: Floats,
}

/// What the rows of a stretch are measured by, and their sums so far.
struct Progress {
    factors: Factors,
    centres: ByClass<ByLane>,
    classes: ByClass<ClassSums>,
    variances: ByLane,
    open: OpenCluster,
}

impl Jackknife<'_> {
    fn factors(&self, slice: usize) -> Factors {
        let divisors = self.terms.iter().map(|term| term.divisor);
        Factors::new(divisors, self.totals.weights[slice], self.totals.clusters[slice])
    }

    fn is_weighted(&self) -> bool {
        self.rows.weights.or(self.rows.counts).is_some()
    }

    fn scan(
        &self,
        decoder: &mut Decoder,
        columns: &mut Columns,
        stretch: &Stretch,
        sums: &mut [f64],
    ) -> OpenCluster {
        let mut progress = Progress {
            factors: self.factors(stretch.slice),
            centres: Default::default(),
            classes: Default::default(),
            variances: ByLane::default(),
            open: OpenCluster::default(),
        };
        for (lane, term) in (1..).zip(self.terms) {
            let [of_negatives, of_clicks] = &mut progress.centres;
            [of_negatives.0[lane], of_clicks.0[lane]] = term.centres[stretch.slice];
        }
        for rows in ranges(stretch.rows.clone(), ROWS) {
            self.read_rows(columns, stretch, rows.clone());
            decoder.read(&self.sources, rows, &columns.labels);
            self.add_null_sums(decoder, columns, stretch.slice, sums);
            if self.terms.len() < LANES / 2 {
                dispatch!(self.level, simd => {
                    self.add_influences::<_, f64x4<_>>(simd, decoder, columns, &mut progress);
                });
            } else {
                dispatch!(self.level, simd => {
                    self.add_influences::<_, f64x8<_>>(simd, decoder, columns, &mut progress);
                });
            }
        }
        self.finish(&progress, stretch.slice, sums);
        progress.open
    }

    /// Reads the labels, and turns the weights into shares.
    fn read_rows(&self, columns: &mut Columns, stretch: &Stretch, rows: Range<usize>) {
        let Columns { block, labels, class_shares, shares, fractions, .. } = columns;
        let (Clustered { weights, counts, .. }, level) = (self.rows, self.level);
        block.read(level, &self.rows, stretch, rows.clone());
        if self.is_weighted() {
            shares.read(level, weights, rows.clone());
            fractions.read(level, counts, rows);
        }
        let totals = self.totals.weights[stretch.slice];
        let (by_class, pooled) = (Shares::of(totals), Shares::of([totals[0] + totals[1]; 2]));
        dispatch!(level, simd => {
            let [of_negatives, of_clicks] = class_shares;
            if counts.is_some() {
                fractions[..block.len].iter_mut().for_each(|count| *count = 1.0 / *count);
            }
            let weights = if self.is_weighted() { &*shares } else { &ONES };
            for at in vectors(block.len) {
                of_negatives.set_vector(at, by_class.of_class(weights.vector(simd, at), 0));
            }
            of_negatives.pad(block.len);
            labels.fill_vectors(block.len, 0.0);
            for row in block.click_rows() {
                (labels[row], of_negatives[row]) = (1.0, 0.0);
                of_clicks[row] = by_class.of_class(weights[row], 1);
            }
            if self.is_weighted() {
                for at in vectors(block.len) {
                    shares.set_vector(at, pooled.of_class(shares.vector(simd, at), 0));
                }
            }
        });
    }

    #[inline(always)]
    fn add_influences<S: Simd, V: Terms<S>>(
        &self,
        simd: S,
        decoder: &Decoder,
        Columns { block, class_shares, fractions, differences, running_sums, .. }: &mut Columns,
        Progress { factors, centres, classes, variances, open }: &mut Progress,
    ) {
        let mut columns = [&ONES; LANES];
        for (number, out) in differences[..self.terms.len()].iter_mut().enumerate() {
            // The sides are subtracted row by row, since var + var - 2 cov would lose every digit
            // on close models.
            let [plus, minus] = decoder.values(&self.sources, number);
            columns[number + 1] = if std::ptr::eq(minus, &ZEROS) {
                plus
            } else {
                for at in vectors(block.len) {
                    out.set_vector(at, plus.vector(simd, at) - minus.vector(simd, at));
                }
                out
            };
        }
        let (fractions, has_groups) = (&*fractions, self.rows.groups.is_some());
        let [negatives, clicks] = [0, 1].map(|class| ClassRows {
            columns,
            centres: centres[class],
            shares: &class_shares[class],
            fractions: self.is_weighted().then_some(fractions),
            leverages: (!has_groups).then_some(&factors.leverages[class][class]),
        });
        let ([of_negatives, of_clicks], len) = (&mut *running_sums, block.len);
        // The centre of a class that the slice lacks may be NaN.
        if block.click_count() == len {
            of_negatives[..=len].fill(ByLane::default());
        } else if self.is_weighted() {
            negatives.add_all::<S, V>(simd, len, of_negatives, &mut classes[0]);
        } else {
            // This copy of the loop is compiled without the work on weights.
            let negatives = ClassRows { fractions: None, ..negatives };
            negatives.add_all::<S, V>(simd, len, of_negatives, &mut classes[0]);
        }
        clicks.add_some::<S, V>(simd, block.click_rows(), of_clicks, &mut classes[1]);
        if has_groups {
            factors.variances::<S, V>(simd, block, running_sums, open).add_to(simd, variances);
        }
    }

    /// Adds a stretch's sums to those of each term.
    fn finish(&self, progress: &Progress, slice: usize, sums: &mut [f64]) {
        let Progress { factors, classes, variances, .. } = progress;
        let even_shares = Shares::of(self.totals.weights[slice]).scale([1.0; 2]);
        add_variances(variances.0, sums);
        // The scale of a class that the slice lacks may be NaN.
        for (class, added) in classes.iter().enumerate().filter(|(_, c)| c.influences.0[0] > 0.0) {
            for (lane, sums) in (1..).zip(sums.chunks_mut(SUMS)) {
                let (influences, squares) = (added.influences.0[lane], added.squares.0[lane]);
                let (share, leverage) =
                    (even_shares[class], factors.leverages[class][class].0[lane]);
                let (products, inflated_squares) = match self.is_weighted() {
                    true => (added.products.0[lane], added.inflated_squares.0[lane]),
                    false => (influences * share, squares / (1.0 - leverage * share).powi(2)),
                };
                sums[CLASS_MEANS + class] += influences;
                sums[SQUARED_INFLUENCES + class] += squares;
                sums[INFLUENCE_SHARES + class] += products;
                if self.rows.groups.is_none() {
                    sums[VARIANCE] += factors.scales[class].0[lane].powi(2) * inflated_squares;
                }
            }
        }
    }

    fn add_null_sums(
        &self,
        decoder: &Decoder,
        columns: &mut Columns,
        slice: usize,
        sums: &mut [f64],
    ) {
        let Columns { block, labels, shares, fractions, spare, .. } = columns;
        let [negatives, clicks] = self.totals.weights[slice];
        let shares = match self.is_weighted() {
            true => RowShares::Given { shares, fractions },
            false => RowShares::Even(1.0 / (negatives + clicks)),
        };
        let rows = PooledRows { len: block.len, labels, shares };
        if self.models.iter().any(|runs| runs.is_empty()) {
            spare[..block.len].fill(clicks / (negatives + clicks));
            spare.pad(block.len);
        }
        for ((number, term), sums) in self.terms.iter().enumerate().zip(sums.chunks_mut(SUMS)) {
            // One model's own term by class has no lower bound.
            if term.minus.is_some() || term.divisor != Divisor::Class {
                let chances = self.chances(decoder, number, spare);
                let effects = decoder.effects(&self.sources, number);
                rows.add_null_sums(self.level, chances, effects, &mut sums[UNDER_NULL..]);
            }
        }
    }

    /// The chances of a click for one term. If a side has no probabilities, each row takes the
    /// `click_rates`.
    fn chances<'a>(
        &self,
        decoder: &'a Decoder,
        number: usize,
        click_rates: &'a Floats,
    ) -> Chances<'a> {
        let term = &self.terms[number];
        let models = [term.plus.model, term.minus.as_ref().unwrap_or(&term.plus).model];
        if models.iter().any(|&model| self.models[model].is_empty()) {
            return Chances { sides: [click_rates; 2], losses: None };
        }
        let given =
            models.map(|model| decoder.chances[model].as_ref().filter(|_| term.minus.is_some()));
        let breaks_even = term.is_difference_of_log_losses() && given.iter().all(Option::is_none);
        Chances {
            sides: [0, 1].map(|side| given[side].unwrap_or(&decoder.probabilities[models[side]])),
            losses: breaks_even.then(|| decoder.values(&self.sources, number)),
        }
    }
}
