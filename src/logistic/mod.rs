//! The passes over the rows that logistic regression needs.
//!
//! Each takes a block of rows at a time, and does all its work on that block while it is in cache.

mod column_block;
mod design;
mod hessian;
mod shards;
#[cfg(test)]
mod tests;

use fearless_simd::{Simd, dispatch};

use crate::buffer::{pieces, zeroed};
use crate::elementary::{begin_ln_1p, exp_of_negative, finish_ln};
use crate::error::{Error, Result};
use crate::workers::{Workers, ranges};
use column_block::{BLOCK, ColumnBlock};
pub use design::{Design, Panel, PanelValues};
use design::{DesignBlock, Tile};
use hessian::HeadHessian;
use shards::{Pass, task_rows};

/// What happened in each row, and what the row counts for.
#[derive(Clone, Copy)]
pub struct Labels<'a> {
    pub clicks: &'a [u8],
    pub weights: Option<&'a [f64]>,
}

#[derive(Debug, PartialEq)]
pub struct Derivatives {
    pub loss: f64,
    pub gradient: Vec<f64>,
    /// The Hessian's diagonal, for the fields' values.
    pub value_curvatures: Vec<f64>,
    /// The side of a square matrix, and its entries.
    pub hessian: Option<(usize, Vec<f64>)>,
}

/// Each row's logit.
pub fn margins(workers: &Workers, design: &Design, coefficients: &[f64]) -> Result<Vec<f64>> {
    design.value_count(coefficients)?;
    let mut margins = zeroed(design.rows())?;
    let spans = ranges(0..design.rows(), task_rows(design.entries_per_row()));
    let outputs = pieces(&mut margins, spans.clone().map(|span| span.len()));
    let level = workers.level;
    workers.map_with(spans.zip(outputs), |tile: &mut Tile, (span, output)| {
        let tile = design.columns(tile)?;
        for (rows, output) in ranges(span, BLOCK).zip(output.chunks_mut(BLOCK)) {
            let margins =
                dispatch!(level, simd => design.load(simd, rows, tile).margins(simd, coefficients));
            output.copy_from_slice(&margins[..output.len()]);
        }
        Ok(())
    })?;
    Ok(margins)
}

/// The summed log loss and its derivatives. See [`HeadHessian`] for `head`.
///
/// `curvatures` receives each row's second derivative, for [`hessian_product`].
pub fn derivatives(
    workers: &Workers,
    design: &Design,
    labels: Labels,
    coefficients: &[f64],
    head: Option<usize>,
    curvatures: Option<&mut [f64]>,
) -> Result<Derivatives> {
    let values = design.value_count(coefficients)?;
    design.check_rows(labels.clicks)?;
    labels.weights.map(|weights| design.check_rows(weights)).transpose()?;
    curvatures.as_deref().map(|curvatures| design.check_rows(curvatures)).transpose()?;
    if head.is_some_and(|head| head > values) {
        return Err(Error::Misuse("the head is longer than the list of values"));
    }
    let hessian = head.map(|head| HeadHessian::new(design, head));

    // A value's slope and curvature lie side by side, so that they share one cache miss.
    let lengths = [1, design.dense_width(), 2 * values, hessian.map_or(0, |each| each.entries())];
    let pass = Pass {
        rows: design.rows(),
        sums: lengths.iter().sum(),
        work_per_row: design.entries_per_row() + hessian.map_or(0, |each| each.work_per_row()),
    };
    let level = workers.level;
    let mut sums = pass.sum(workers, curvatures, |tile, rows, curvatures, sums| {
        let [loss, slopes, pairs, matrix] = split(sums, lengths);
        let tile = design.columns(tile)?;
        dispatch!(level, simd => {
            let block = design.load(simd, rows, tile);
            let terms = RowTerms::new(simd, &block, labels, &block.margins(simd, coefficients));
            loss[0] += terms.losses.dot(simd, &ColumnBlock::ONES);
            add_slopes(simd, &block, &terms, slopes, pairs.as_chunks_mut().0);
            curvatures.copy_from_slice(&terms.curvatures[..curvatures.len()]);
            if let Some(hessian) = hessian {
                hessian.add(simd, block, &terms.curvatures, matrix);
            }
        });
        Ok(())
    })?;

    let [loss, slopes, pairs, matrix] = split(&mut sums, lengths);
    let (mut gradient, mut value_curvatures) = (zeroed(coefficients.len())?, zeroed(values)?);
    let (of_numbers, of_values) = gradient.split_at_mut(slopes.len());
    of_numbers.copy_from_slice(slopes);
    for (value, &[slope, curvature]) in pairs.as_chunks().0.iter().enumerate() {
        (of_values[value], value_curvatures[value]) = (slope, curvature);
    }
    let hessian = hessian.map(|each| each.finish(matrix)).transpose()?;
    Ok(Derivatives { loss: loss[0], gradient, value_curvatures, hessian })
}

/// The loss's Hessian times `vector`, from each row's curvature.
pub fn hessian_product(
    workers: &Workers,
    design: &Design,
    curvatures: &[f64],
    vector: &[f64],
) -> Result<Vec<f64>> {
    design.value_count(vector)?;
    design.check_rows(curvatures)?;
    let pass =
        Pass { rows: design.rows(), sums: vector.len(), work_per_row: design.entries_per_row() };
    let level = workers.level;
    pass.sum(workers, None, |tile, rows, _, sums| {
        let (of_numbers, of_values) = sums.split_at_mut(design.dense_width());
        let tile = design.columns(tile)?;
        dispatch!(level, simd => {
            let block = design.load(simd, rows, tile);
            let mut amounts = block.margins(simd, vector);
            amounts.scale(&block.part(curvatures));
            block.add_to_numbers(simd, &amounts, of_numbers);
            block.add_to_values(of_values, |row| amounts[row], |sum, amount| *sum += amount);
        });
        Ok(())
    })
}

/// Each row's weighted loss, and its first two derivatives by the logit. Zero past the last row.
struct RowTerms {
    losses: ColumnBlock,
    slopes: ColumnBlock,
    curvatures: ColumnBlock,
}

impl RowTerms {
    #[inline(always)]
    fn new<S: Simd>(simd: S, block: &DesignBlock, labels: Labels, margins: &ColumnBlock) -> Self {
        let clicks = block.part(labels.clicks);
        let weights = labels.weights.map_or(block.ones().0, |weights| block.part(weights));
        let [losses, slopes, curvatures] = [ColumnBlock::ZEROS; 3];
        let mut terms = Self { losses, slopes, curvatures };
        for row in 0..BLOCK {
            let sign = if clicks[row] == 0 { 1.0 } else { -1.0 };
            // The log odds of what did not happen. A NaN in the input has to reach the sums.
            let against = sign * margins[row];
            let odds = exp_of_negative(simd, -against.abs());
            let likelier = 1.0 / (1.0 + odds);
            let rarer = odds * likelier;
            let (excess, missed) = if against < 0.0 { (0.0, rarer) } else { (against, likelier) };
            terms.losses[row] = weights[row] * (excess + finish_ln(simd, begin_ln_1p(odds)));
            terms.slopes[row] = weights[row] * sign * missed;
            terms.curvatures[row] = weights[row] * rarer * likelier;
        }
        terms
    }
}

#[inline(always)]
fn add_slopes<S: Simd>(
    simd: S,
    block: &DesignBlock,
    terms: &RowTerms,
    of_numbers: &mut [f64],
    of_values: &mut [[f64; 2]],
) {
    block.add_to_numbers(simd, &terms.slopes, of_numbers);
    block.add_to_values(
        of_values,
        |row| [terms.slopes[row], terms.curvatures[row]],
        |sums, amounts| *sums = [sums[0] + amounts[0], sums[1] + amounts[1]],
    );
}

fn split<const N: usize>(mut sums: &mut [f64], lengths: [usize; N]) -> [&mut [f64]; N] {
    lengths.map(|length| sums.split_off_mut(..length).expect("the lengths add up"))
}
