//! The quantities whose variance is wanted.

use std::mem::discriminant;

use crate::column::Column;
use crate::ranking::ByClass;
use crate::segments::Segments;

/// One training run's probabilities, or their log odds.
#[derive(Clone, Copy)]
pub struct Predictions<'a> {
    pub scores: Column<'a>,
    pub logits: bool,
    /// The clip of the log loss.
    pub eps: f64,
    /// The chances of a click that the lower bound of a difference takes, if not those
    /// probabilities. All the runs of a model have the same ones.
    pub chances: Option<Column<'a>>,
}

/// The two models of a call, each with its training runs. A model without probabilities has none.
pub type Models<'a> = [&'a [Predictions<'a>]; 2];

/// One run's value for each row, and its *effect*: how much more it would be for a click.
#[derive(Clone, Copy)]
pub enum Values<'a> {
    Given { values: &'a [f64], effects: Option<&'a [f64]> },
    Placements(&'a [u64]),
    LogLoss,
    SquaredError,
    Probability,
}

impl Values<'_> {
    /// Whether both are the very same arrays, or the same function of a model's predictions.
    fn is(self, other: Self) -> bool {
        match (self, other) {
            (Self::Given { values: a, effects: x }, Self::Given { values: b, effects: y }) => {
                a.as_ptr() == b.as_ptr() && x.map(<[f64]>::as_ptr) == y.map(<[f64]>::as_ptr)
            }
            (Self::Placements(a), Self::Placements(b)) => a.as_ptr() == b.as_ptr(),
            _ => discriminant(&self) == discriminant(&other),
        }
    }
}

/// The mean values of the runs of the first or the second model of a call.
pub struct Side<'a> {
    pub model: usize,
    /// They are all of one kind.
    pub runs: Vec<Values<'a>>,
}

impl Side<'_> {
    pub fn is(&self, other: &Self) -> bool {
        (self.model, self.runs.len()) == (other.model, other.runs.len())
            && self.runs.iter().zip(&other.runs).all(|(&ours, &theirs)| ours.is(theirs))
    }

    fn fits(&self, rows: usize, models: Models) -> bool {
        let fits = |values: &Values| match *values {
            _ if discriminant(values) != discriminant(&self.runs[0]) => false,
            Values::Given { values, effects } => {
                values.len() == rows && effects.is_none_or(|effects| effects.len() == rows)
            }
            Values::Placements(words) => words.len() == rows,
            _ => models[self.model].len() == self.runs.len(),
        };
        self.model < models.len() && !self.runs.is_empty() && self.runs.iter().all(fits)
    }
}

/// The weight that a sum of values is divided by.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Divisor {
    /// That of the row's own class, as for the AUC.
    Class,
    Rows,
    Clicks,
}

/// A metric of one model, or its difference from another's.
pub struct Term<'a> {
    pub plus: Side<'a>,
    pub minus: Option<Side<'a>>,
    /// For each slice, what a non-click's value and a click's are measured from.
    pub centres: &'a [ByClass<f64>],
    pub divisor: Divisor,
}

impl Term<'_> {
    pub fn fits(&self, rows: usize, slices: Segments, models: Models) -> bool {
        self.centres.len() == slices.count() && self.sides().all(|side| side.fits(rows, models))
    }

    pub fn is_difference_of_log_losses(&self) -> bool {
        self.minus.is_some() && self.sides().all(|side| matches!(side.runs[0], Values::LogLoss))
    }

    fn sides(&self) -> impl Iterator<Item = &Side<'_>> {
        std::iter::once(&self.plus).chain(&self.minus)
    }
}
