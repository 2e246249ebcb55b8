//! The pairs of a click and a non-click that a table shows to be won, lost and tied.
//!
//! They are summed straight from the pages: a copy for the ranking engine would take as long as
//! counting a million rows.

use fearless_simd::Level;

use super::counters::{Counters, Counts, PAGE, Weights};
use super::table::Table;
use crate::error::Result;

/// As the reference's `Sketch.pairs` returns them: won, lost, tied, clicks and non-clicks.
pub type Pairs<P, A> = (P, P, P, A, A);

/// Visits the non-clicks and clicks of each place, from the lowest score up.
fn visit<C: Counters>(
    table: &Table<C>,
    level: Level,
    mut visit: impl FnMut(&[C::Amount], &[C::Amount]),
) -> Result<()> {
    if let Some(pages) = table.pages() {
        pages.visit(level, |_, page| visit(&page[..PAGE], &page[PAGE..]));
    } else {
        let histogram = table.histogram(level)?;
        visit(&histogram.others, &histogram.clicks);
    }
    Ok(())
}

pub fn of_counts(table: &Table<Counts>, level: Level) -> Result<Pairs<u128, u64>> {
    let mut sums = (0, 0, 0);
    visit(table, level, |others, clicks| {
        let (mut above, mut tied, mut negatives) = sums;
        for (&others, &clicks) in others.iter().zip(clicks) {
            above += u128::from(clicks) * u128::from(negatives);
            tied += u128::from(clicks) * u128::from(others);
            negatives += others;
        }
        sums = (above, tied, negatives);
    })?;
    let (above, tied, negatives) = sums;
    let (won, positives) = (2 * above + tied, table.size() - negatives);
    let all = 2 * u128::from(positives) * u128::from(negatives);
    Ok((won, all - won, tied, positives, negatives))
}

pub fn of_weights(table: &Table<Weights>, level: Level) -> Result<Pairs<f64, f64>> {
    let (mut positives, mut negatives) = (0.0, 0.0);
    visit(table, level, |others, clicks| {
        negatives += others.iter().fold(0.0, |sum, weight| sum + weight);
        positives += clicks.iter().fold(0.0, |sum, weight| sum + weight);
    })?;
    let [mut above, mut below, mut tied, mut clicks_so_far, mut others_so_far] = [0.0; 5];
    if positives > 0.0 && negatives > 0.0 {
        // Shares cannot overflow or underflow when multiplied, as weights can.
        visit(table, level, |others, clicks| {
            for (others, clicks) in others.iter().zip(clicks) {
                let (others, clicks) = (others / negatives, clicks / positives);
                above += clicks * others_so_far;
                below += others * clicks_so_far;
                tied += clicks * others / 2.0;
                others_so_far += others;
                clicks_so_far += clicks;
            }
        })?;
    }
    Ok((above + tied, below + tied, tied, positives, negatives))
}
