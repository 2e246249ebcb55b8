//! The pairs of a click and a non-click that are won and lost, in a form that adds up over ranges
//! of scores.

use std::ops::{Add, Mul};

/// An amount of non-clicks and of clicks, indexed by the label.
pub type ByClass<T> = [T; 2];

/// `won` and `lost` are doubled, and a tie adds one to each.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Pairs<T> {
    pub won: T,
    pub lost: T,
    pub totals: ByClass<T>,
}

impl<T: Copy + Default + Add<Output = T> + Mul<Output = T>> Pairs<T> {
    /// Rows that all have one score.
    #[inline]
    pub fn tied(totals: ByClass<T>) -> Self {
        let ties = totals[0] * totals[1];
        Self { won: ties, lost: ties, totals }
    }

    /// Joins ranges of scores, given from the highest down.
    #[inline]
    pub fn chain(ranges: impl IntoIterator<Item = Self>) -> Self {
        ranges.into_iter().fold(Self::default(), |high, low| {
            let ([high_negatives, high_clicks], [negatives, clicks]) = (high.totals, low.totals);
            Self {
                won: high.won + (low.won + high_clicks * (negatives + negatives)),
                lost: high.lost + (low.lost + high_negatives * (clicks + clicks)),
                totals: [high_negatives + negatives, high_clicks + clicks],
            }
        })
    }
}

impl Pairs<u128> {
    /// From the counts in each bin of one bucket, the highest first.
    pub fn of_counts(bins: &[ByClass<f64>]) -> Self {
        let (mut sizes, mut sum) = ([0; 2], 0);
        for bin in bins {
            let [negatives, clicks] = bin.map(|count| count as i64 as usize);
            sum += negatives * (2 * sizes[1] + clicks);
            sizes = [sizes[0] + negatives, sizes[1] + clicks];
        }
        Self::from_rank_sum(sum as u128, 1, sizes)
    }

    /// From the sum of the clicks' doubled ranks among the rows of both classes.
    #[inline]
    pub fn from_ranks_among_all(sum: usize, sizes: ByClass<usize>) -> Self {
        // The doubled ranks of the clicks among themselves add up to their number squared.
        Self::from_rank_sum((sum - sizes[1] * sizes[1]) as u128, 0, sizes)
    }

    /// From the doubled ranks of one class's rows among those of the class `pivots`.
    #[inline]
    pub fn from_rank_sum(sum: u128, pivots: usize, sizes: ByClass<usize>) -> Self {
        let totals = sizes.map(|size| size as u128);
        let (behind, ahead) = (sum, 2 * totals[0] * totals[1] - sum);
        let (won, lost) = if pivots == 1 { (behind, ahead) } else { (ahead, behind) };
        Self { won, lost, totals }
    }
}

/// Turns weights into shares of their class, whose products can neither overflow nor vanish.
#[derive(Clone, Copy)]
pub struct Shares {
    /// Lifts a total that is too small to have a reciprocal.
    lifts: ByClass<f64>,
    reciprocals: ByClass<f64>,
}

impl Shares {
    #[inline]
    pub fn of(totals: ByClass<f64>) -> Self {
        let lifts = totals
            .map(|total| if total < f64::MIN_POSITIVE { 1.0 / f64::MIN_POSITIVE } else { 1.0 });
        let reciprocal = |class: usize| {
            if totals[class] > 0.0 { 1.0 / (totals[class] * lifts[class]) } else { 0.0 }
        };
        Self { lifts, reciprocals: [reciprocal(0), reciprocal(1)] }
    }

    #[inline]
    pub fn scale(self, weights: ByClass<f64>) -> ByClass<f64> {
        [self.of_class(weights[0], 0), self.of_class(weights[1], 1)]
    }

    #[inline(always)]
    pub fn of_class<T: Mul<f64, Output = T>>(self, weights: T, class: usize) -> T {
        weights * self.lifts[class] * self.reciprocals[class]
    }
}

/// Unweighted pairs are counted exactly.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Outcome {
    Counted(Pairs<u128>),
    /// `won` and `lost` are shares of all pairs.
    Weighed(Pairs<f64>),
}

impl Outcome {
    /// From the pairs of [`Shares`], and the weights that they are shares of.
    pub fn weighed(shares: Pairs<f64>, totals: ByClass<f64>) -> Self {
        Self::Weighed(Pairs { won: shares.won / 2.0, lost: shares.lost / 2.0, totals })
    }

    /// From the weights of each distinct score, the highest first.
    pub fn of_weights(steps: impl Iterator<Item = ByClass<f64>> + Clone) -> Self {
        let totals = steps.clone().fold([0.0; 2], add);
        let shares = Shares::of(totals);
        Self::weighed(Pairs::chain(steps.map(|step| Pairs::tied(shares.scale(step)))), totals)
    }

    /// The AUC, which is NaN with one class, and the totals.
    #[inline(always)]
    pub fn to_floats(self) -> (f64, ByClass<f64>) {
        match self {
            Self::Counted(Pairs { won, lost, totals }) => {
                // Converting 128 bits is a slow library call, and only huge groups need it.
                let float =
                    |count| i64::try_from(count).map_or_else(|_| wide(count), |count| count as f64);
                (float(won) / float(won + lost), totals.map(|total| total as i64 as f64))
            }
            Self::Weighed(Pairs { won, lost, totals }) => (won / (won + lost), totals),
        }
    }
}

#[cold]
#[inline(never)]
fn wide(count: u128) -> f64 {
    count as f64
}

#[inline]
pub fn add(a: ByClass<f64>, b: ByClass<f64>) -> ByClass<f64> {
    [a[0] + b[0], a[1] + b[1]]
}
