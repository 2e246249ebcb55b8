//! The delete-one-cluster jackknife of several terms, in one pass over the rows.

use std::ops::Range;

use bytemuck::Zeroable;
use fearless_simd::prelude::*;
use fearless_simd::{Level, dispatch, f64x8};

use super::classes::ClassRows;
use super::cluster_sums::{Factors, RunningSums};
use super::clusters::{
    ClusterBlock, Clustered, Floats, OpenCluster, ROWS, Stretch, ZEROS, vectors,
};
use super::null::{Chances, PooledRows};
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
    /// Of the weight of both classes.
    shares: Floats,
    /// Where the clicks are in the block.
    click_rows: [u8; ROWS],
    classes: ByClass<ClassRows>,
    running_sums: RunningSums,
    spare: Floats,
}

impl Jackknife<'_> {
    fn factors(&self, slice: usize) -> Factors {
        let divisors = self.terms.iter().map(|term| term.divisor);
        Factors::new(divisors, self.totals.weights[slice], self.totals.clusters[slice])
    }

    fn scan(
        &self,
        decoder: &mut Decoder,
        columns: &mut Columns,
        stretch: &Stretch,
        sums: &mut [f64],
    ) -> OpenCluster {
        let (factors, mut open) = (self.factors(stretch.slice), OpenCluster::default());
        for rows in ranges(stretch.rows.clone(), ROWS) {
            self.read_rows(columns, stretch, rows.clone());
            decoder.read(&self.sources, rows, &columns.labels);
            self.add_influences(decoder, columns, stretch.slice, &factors, sums);
            self.add_null_sums(decoder, columns, stretch.slice, sums);
            if self.rows.groups.is_some() {
                let Columns { block, classes, running_sums, .. } = columns;
                let variances = dispatch!(self.level, simd => {
                    running_sums.variances(simd, block, classes, &factors, &mut open)
                });
                add_variances(variances, sums);
            }
        }
        open
    }

    /// Reads the labels, and turns the weights into shares.
    fn read_rows(&self, columns: &mut Columns, stretch: &Stretch, rows: Range<usize>) {
        let Columns { block, labels, shares, click_rows, classes, .. } = columns;
        let (Clustered { weights, counts, .. }, level) = (self.rows, self.level);
        block.read(level, &self.rows, stretch, rows.clone());
        shares.read(level, weights, rows.clone());
        for class in &mut *classes {
            (class.has_counts, class.is_weighted) =
                (counts.is_some(), weights.or(counts).is_some());
        }
        let [negatives, clicks] = classes;
        if counts.is_some() {
            negatives.fractions.read(level, counts, rows);
        }
        let totals = self.totals.weights[stretch.slice];
        let (by_class, pooled) = (Shares::of(totals), Shares::of([totals[0] + totals[1]; 2]));
        dispatch!(level, simd => {
            block.write_labels(labels);
            (negatives.len, clicks.len) = (block.len, block.list_clicks(click_rows));
            let click_rows = &click_rows[..clicks.len];
            gather(click_rows, &mut clicks.columns[0], |row| by_class.of_class(shares[row], 1));
            if counts.is_some() {
                negatives.fractions[..block.len].iter_mut().for_each(|count| *count = 1.0 / *count);
                gather(click_rows, &mut clicks.fractions, |row| negatives.fractions[row]);
            }
            for at in vectors(block.len) {
                let weight = shares.vector(simd, at);
                let of_negative = weight * (1.0 - labels.vector(simd, at));
                negatives.columns[0].set_vector(at, by_class.of_class(of_negative, 0));
                shares.set_vector(at, pooled.of_class(weight, 0));
            }
        });
    }

    fn add_influences(
        &self,
        decoder: &Decoder,
        Columns { click_rows, classes, spare, .. }: &mut Columns,
        slice: usize,
        factors: &Factors,
        sums: &mut [f64],
    ) {
        let (click_rows, has_groups) = (&click_rows[..classes[1].len], self.rows.groups.is_some());
        let has_rows = [classes[0].len > click_rows.len(), !click_rows.is_empty()];
        dispatch!(self.level, simd => {
            for ((number, term), sums) in self.terms.iter().enumerate().zip(sums.chunks_mut(SUMS)) {
                let (lane, [plus, minus]) = (number + 1, decoder.values(&self.sources, number));
                gather(click_rows, spare, |row| plus[row] - minus[row]);
                for (class, rows) in classes.iter_mut().enumerate() {
                    // The centre and the scale of a class that the slice lacks may be NaN.
                    if !has_rows[class] {
                        rows.columns[lane][..rows.len].fill(0.0);
                        continue;
                    }
                    let values = [[plus, minus], [&*spare, &ZEROS]][class];
                    let leverage = (!has_groups).then_some(factors.leverages[class][class][lane]);
                    let added =
                        rows.influences(simd, lane, values, term.centres[slice][class], leverage);
                    sums[CLASS_MEANS + class] += added.influences;
                    sums[SQUARED_INFLUENCES + class] += added.squares;
                    sums[INFLUENCE_SHARES + class] += added.products;
                    if !has_groups {
                        sums[VARIANCE] +=
                            factors.scales[class][lane].powi(2) * added.inflated_squares;
                    }
                }
            }
        });
    }

    fn add_null_sums(
        &self,
        decoder: &Decoder,
        columns: &mut Columns,
        slice: usize,
        sums: &mut [f64],
    ) {
        let Columns { block, labels, shares, classes, spare, .. } = columns;
        let fractions = self.rows.counts.map(|_| &classes[0].fractions);
        let rows = PooledRows { len: block.len, labels, shares, fractions };
        if self.models.iter().any(|runs| runs.is_empty()) {
            let [negatives, clicks] = self.totals.weights[slice];
            spare[..block.padded()].fill(clicks / (negatives + clicks));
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

/// Writes the values of some of a block's rows, and pads them.
#[inline(always)]
fn gather(rows: &[u8], out: &mut Floats, value_of: impl Fn(usize) -> f64) {
    out.iter_mut().zip(rows).for_each(|(out, &row)| *out = value_of(row.into()));
    out.pad(rows.len());
}
