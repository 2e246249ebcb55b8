//! What a walk down one bucket's histogram gives, knowing the weight `above` the bucket.

use fearless_simd::{Level, dispatch};

use super::pairs::{ByClass, Shares, add};
use super::placement::pack;

/// Precision summed over shares of the clicks, and those shares, which round the same way.
pub type Precision = [f64; 2];

pub fn precision(histogram: &[ByClass<f64>], above: ByClass<f64>, shares: Shares) -> Precision {
    let (mut within, mut sums) = ([0.0; 2], [0.0; 2]);
    for &weights in histogram {
        within = add(within, weights);
        if weights[1] > 0.0 {
            let ([negatives, clicks], [_, share]) = (add(above, within), shares.scale(weights));
            sums = add(sums, [share * (clicks / (clicks + negatives)), share]);
        }
    }
    sums
}

pub fn average_precision(parts: impl Iterator<Item = Precision>) -> f64 {
    let [sum, shares] = parts.fold([0.0; 2], add);
    if shares > 0.0 { sum / shares } else { 0.0 }
}

/// The bucket's part of the area under the ROC curve, up to `max_fpr`.
pub fn partial_area(
    histogram: &[ByClass<f64>],
    above: ByClass<f64>,
    shares: Shares,
    max_fpr: f64,
) -> f64 {
    let (mut within, mut area) = ([0.0; 2], 0.0);
    for &weights in histogram {
        let ([fpr, tpr], [run, rise]) = (shares.scale(add(above, within)), shares.scale(weights));
        if fpr + run > max_fpr {
            let width = (max_fpr - fpr).max(0.0);
            return area
                + if width > 0.0 { width * (tpr + rise * (width / run) / 2.0) } else { 0.0 };
        }
        area += run * (tpr + rise / 2.0);
        within = add(within, weights);
    }
    area
}

/// Replaces each bin's weights with the bits of a non-click's placement there, and a click's.
pub fn into_placements(
    level: Level,
    histogram: &mut [ByClass<f64>],
    above: ByClass<f64>,
    shares: Shares,
) {
    let mut within = [0.0; 2];
    for bin in &mut *histogram {
        let middle = add(above, add(within, bin.map(|weight| weight / 2.0)));
        within = add(within, std::mem::replace(bin, middle));
    }
    // Apart from the running sum, so that it vectorises.
    dispatch!(level, _ => for bin in histogram {
        let [fpr, tpr] = shares.scale(*bin);
        *bin = [f64::from_bits(pack(tpr, 1.0 - fpr)), f64::from_bits(pack(1.0 - fpr, 1.0 - fpr))];
    });
}
