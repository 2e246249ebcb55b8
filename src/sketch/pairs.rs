//! The pairs of a click and a non-click that a table shows to be won, lost and tied.
//!
//! They are summed straight from the pages: a copy for the ranking engine would take as long as
//! counting a million rows.

use fearless_simd::Level;

use super::counters::{Counters, Counts, PAGE, Weights};
use super::table::SketchTable;
use crate::error::Result;

/// As the reference's `Sketch.pairs` returns them: won, lost, tied, clicks and non-clicks.
pub type SketchPairs<P, A> = (P, P, P, A, A);

/// Visits the non-clicks and clicks of each bin, from the lowest score up.
fn visit<C: Counters>(
    table: &SketchTable<C>,
    level: Level,
    mut visit: impl FnMut(&[C::Amount], &[C::Amount]),
) -> Result<()> {
    if let Some(pages) = table.pages() {
        pages.visit(level, |_, page| visit(&page[..PAGE], &page[PAGE..]));
    } else {
        let histogram = table.histogram(level)?;
        visit(&histogram.negatives, &histogram.clicks);
    }
    Ok(())
}

pub fn of_counts(table: &SketchTable<Counts>, level: Level) -> Result<SketchPairs<u128, u64>> {
    let mut sums = (0, 0, 0);
    visit(table, level, |negatives, clicks| {
        let (mut above, mut tied, mut negative_total) = sums;
        for (&negatives, &clicks) in negatives.iter().zip(clicks) {
            above += u128::from(clicks) * u128::from(negative_total);
            tied += u128::from(clicks) * u128::from(negatives);
            negative_total += negatives;
        }
        sums = (above, tied, negative_total);
    })?;
    let (above, tied, negative_total) = sums;
    let (won, click_total) = (2 * above + tied, table.size() - negative_total);
    let all = 2 * u128::from(click_total) * u128::from(negative_total);
    Ok((won, all - won, tied, click_total, negative_total))
}

pub fn of_weights(table: &SketchTable<Weights>, level: Level) -> Result<SketchPairs<f64, f64>> {
    let (mut click_total, mut negative_total) = (0.0, 0.0);
    visit(table, level, |negatives, clicks| {
        negative_total += negatives.iter().fold(0.0, |sum, weight| sum + weight);
        click_total += clicks.iter().fold(0.0, |sum, weight| sum + weight);
    })?;
    let [mut above, mut below, mut tied, mut clicks_so_far, mut negatives_so_far] = [0.0; 5];
    if click_total > 0.0 && negative_total > 0.0 {
        // Shares cannot overflow or underflow when multiplied, as weights can.
        visit(table, level, |negatives, clicks| {
            for (negatives, clicks) in negatives.iter().zip(clicks) {
                let (negatives, clicks) = (negatives / negative_total, clicks / click_total);
                above += clicks * negatives_so_far;
                below += negatives * clicks_so_far;
                tied += clicks * negatives / 2.0;
                negatives_so_far += negatives;
                clicks_so_far += clicks;
            }
        })?;
    }
    Ok((above + tied, below + tied, tied, click_total, negative_total))
}
