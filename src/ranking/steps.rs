//! The points of the curves: each distinct score, with the weight of each class from there up.

use super::pairs::{ByClass, Shares, add};
use crate::buffer::{pieces, zeroed};
use crate::error::Result;
use crate::workers::Workers;

/// Three columns: thresholds, clicks and non-clicks.
pub type Steps<T> = [T; 3];

/// Writes the steps of one bucket, which lies between the weights `above` and `through`.
/// Returns how many there are.
pub fn write(
    histogram: impl Iterator<Item = (f64, ByClass<f64>)>,
    above: ByClass<f64>,
    through: ByClass<f64>,
    [thresholds, clicks, negatives]: &mut Steps<&mut [f64]>,
) -> usize {
    let (mut len, mut within) = (0, [0.0; 2]);
    for (score, weights) in histogram {
        if len == thresholds.len() {
            break;
        }
        within = add(within, weights);
        thresholds[len] = score;
        // The bucket's total was summed in another order, and a curve must never turn back.
        negatives[len] = (above[0] + within[0]).min(through[0]);
        clicks[len] = (above[1] + within[1]).min(through[1]);
        len += usize::from(weights[0] + weights[1] > 0.0);
    }
    len
}

/// Keeps the first and last step of each level, a short stretch of both curves, and counts them.
///
/// Thinning parts of a curve first does not change what thinning the whole leaves.
pub fn thin(steps: &mut Steps<&mut [f64]>, len: usize, shares: Shares, resolution: f64) -> usize {
    let level_at = |steps: &Steps<&mut [f64]>, index: usize| {
        let (clicks, negatives) = (steps[1][index], steps[2][index]);
        let [fpr, tpr] = shares.scale([negatives, clicks]);
        let log_rows = (clicks + negatives).to_bits() as i64 as f64 / (1_u64 << 52) as f64;
        (resolution * (tpr + fpr + log_rows)) as i64
    };
    let (mut kept, mut previous, mut level) = (0, -1, -1);
    for next_index in 0..=len {
        let next = if next_index < len { level_at(steps, next_index) } else { -1 };
        if next_index > 0 && (level != previous || level != next) {
            steps.iter_mut().for_each(|column| column[kept] = column[next_index - 1]);
            kept += 1;
        }
        (previous, level) = (level, next);
    }
    kept
}

pub fn columns(len: usize) -> Result<Steps<Vec<f64>>> {
    Ok([zeroed(len)?, zeroed(len)?, zeroed(len)?])
}

/// Cuts the columns into one piece for each bucket.
pub fn by_bucket<'a>(
    steps: &'a mut Steps<Vec<f64>>,
    lengths: &'a [usize],
) -> impl ExactSizeIterator<Item = Steps<&'a mut [f64]>> {
    let [a, b, c] = steps.each_mut().map(|column| pieces(column, lengths.iter().copied()));
    a.zip(b).zip(c).map(|((a, b), c)| [a, b, c])
}

/// Closes the gaps that ties left at the end of each bucket's piece.
pub fn pack(
    workers: &Workers,
    steps: &mut Steps<Vec<f64>>,
    capacities: &[usize],
    used: &[usize],
) -> Result<()> {
    workers.map(steps.iter_mut(), |column| {
        let (mut start, mut len) = (0, 0);
        for (capacity, used) in capacities.iter().zip(used) {
            if start > len {
                column.copy_within(start..start + used, len);
            }
            (start, len) = (start + capacity, len + used);
        }
        column.truncate(len);
        column.shrink_to_fit();
        Ok(())
    })?;
    Ok(())
}
