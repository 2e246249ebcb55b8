//! Weighted means over the groups of each slice.

use std::ops::Range;

use fearless_simd::dispatch;

use crate::buffer::{scratch, zeroed};
use crate::error::{Error, Result};
use crate::ranking::Shares;
use crate::rows::{BLOCK, CHUNK, sum};
use crate::segments::{Piece, PieceSums, Segments};
use crate::workers::{Workers, ranges};

/// For each slice: the weighted mean of `values` in [0, 1], the weight, and its squared shares.
///
/// A NaN is left out. The mean is taken so closely that the order of the groups does not show.
pub fn group_means(
    workers: &Workers,
    values: &[f64],
    weights: Option<&[f64]>,
    slices: Segments,
) -> Result<Vec<f64>> {
    if weights.is_some_and(|weights| weights.len() != values.len()) {
        return Err(Error::Misuse("the columns differ in length"));
    }
    let level = workers.level;
    let counted = |groups: &Range<usize>| {
        let weights = weights.map_or(&[1.0; BLOCK][..], |weights| &weights[groups.clone()]);
        let both = values[groups.clone()].iter().zip(weights);
        both.map(|(&value, &weight)| if value.is_nan() { (0.0, 0.0) } else { (value, weight) })
    };
    // The product with a tiny weight would lose digits, so weights are shares of the largest.
    let (mut pieces, mut largest) = (PieceSums::even(slices, CHUNK, 5)?, zeroed(slices.count())?);
    workers.map(pieces.tasks(), |task| {
        // Weights are not negative, so their bits are in their order.
        dispatch!(level, _ => {
            for (piece, out) in task {
                let mut bits = if weights.is_none() { 1.0_f64.to_bits() as i64 } else { 0 };
                for groups in ranges(piece.rows.clone(), BLOCK).filter(|_| weights.is_some()) {
                    bits = counted(&groups)
                        .fold(bits, |most, (_, each)| most.max(each.to_bits() as i64));
                }
                out[0] = f64::from_bits(bits as u64);
            }
        });
        Ok(())
    })?;
    for (piece, out) in pieces.iter_mut() {
        largest[piece.segment] = out[0].max(largest[piece.segment]);
    }
    workers.map_with(pieces.tasks(), |terms: &mut Vec<f64>, task| {
        let terms = scratch(terms, 5 * BLOCK)?;
        dispatch!(level, _ => {
            for (piece, sums) in task {
                // The leading digits of each term lie on a grid so coarse that they add up exactly.
                let pivot = (slices.get(piece.segment).len() + 1).next_power_of_two() as f64;
                let split = |term: f64| [(term + pivot) - pivot, term - ((term + pivot) - pivot)];
                let largest: f64 = largest[piece.segment];
                sums.fill(0.0);
                for groups in ranges(piece.rows.clone(), BLOCK) {
                    let [sums_high, sums_low, weights_high, weights_low, squares] =
                        terms.as_chunks_mut::<BLOCK>().0
                    else {
                        unreachable!()
                    };
                    for (at, (value, weight)) in (0..BLOCK).zip(counted(&groups)) {
                        let weight = weight / largest;
                        [sums_high[at], sums_low[at]] = split(value * weight);
                        [weights_high[at], weights_low[at]] = split(weight);
                        squares[at] = weight * weight;
                    }
                    for (total, terms) in sums.iter_mut().zip(terms.chunks(BLOCK)) {
                        *total += sum(&terms[..groups.len()]);
                    }
                }
            }
        });
        Ok(())
    })?;
    let (sums, mut means) = (pieces.by_segment(slices.count())?, zeroed(3 * slices.count())?);
    for ((out, sums), largest) in means.chunks_mut(3).zip(sums.chunks(5)).zip(largest) {
        let (sum, weight) = (sums[0] + sums[1], sums[2] + sums[3]);
        if weight > 0.0 {
            out.copy_from_slice(&[sum / weight, weight * largest, sums[4] / (weight * weight)]);
        }
    }
    Ok(means)
}

/// A column whose values are multiplied by a `scale`, and then limited to a `cap`.
#[derive(Clone, Copy)]
pub struct Factor<'a> {
    pub values: &'a [f64],
    pub scale: f64,
    pub cap: f64,
}

/// For each slice and term, the variance of a mean of independent values, whose weight is in
/// `totals`. A term gives each value's variance as a product of columns.
pub fn variance_of_means(
    workers: &Workers,
    terms: &[Vec<Factor>],
    weights: &[f64],
    slices: Segments,
    totals: &[f64],
) -> Result<Vec<f64>> {
    let fits = terms.iter().flatten().all(|factor| factor.values.len() == weights.len());
    if !fits || terms.is_empty() || totals.len() != slices.count() {
        return Err(Error::Misuse("the columns differ in length"));
    }
    let (level, mut sums) = (workers.level, PieceSums::even(slices, 8 * BLOCK, terms.len())?);
    workers.map(sums.tasks_of(8 * BLOCK), |task| {
        let (mut squared_shares, mut products) = ([0.0; BLOCK], [0.0; BLOCK]);
        dispatch!(level, _ => {
            for (Piece { segment, rows }, sums) in task {
                let shares = Shares::of([totals[*segment]; 2]);
                for block in ranges(rows.clone(), BLOCK) {
                    let products = &mut products[..block.len()];
                    for (square, &weight) in squared_shares.iter_mut().zip(&weights[block.clone()])
                    {
                        *square = shares.of_class::<f64>(weight, 0).powi(2);
                    }
                    for (total, factors) in sums.iter_mut().zip(terms) {
                        products.copy_from_slice(&squared_shares[..block.len()]);
                        for &Factor { values, scale, cap } in factors {
                            for (product, value) in products.iter_mut().zip(&values[block.clone()]) {
                                *product *= if value * scale > cap { cap } else { value * scale };
                            }
                        }
                        *total += sum(products);
                    }
                }
            }
        });
        Ok(())
    })?;
    sums.by_segment(slices.count())
}
