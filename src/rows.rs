//! Labels, scores and weights side by side, checked while they are read.
//!
//! A pass only notes that it saw something bad. Finding the row is left to a second pass, which
//! good input never pays for.

mod numeric;

use std::ops::{BitOr, Range, RangeInclusive};

use fearless_simd::{Level, dispatch};
pub use numeric::NumericLabels;

use crate::buffer::prefetch;
use crate::column::{Column, Number};
use crate::error::{Error, Result};
use crate::key::Key;
use crate::with_values;
use crate::workers::{Workers, ranges};

/// The rows decoded at a time: few enough to stay in the first-level cache.
pub const BLOCK: usize = 1024;
/// The rows of one task of a plain pass: enough work to be worth waking a thread for.
pub const CHUNK: usize = 64 * BLOCK;
/// Leaves room for the sum of any number of rows, each times its loss.
const MAX_WEIGHT: f64 = 1e280;
/// Rounding in float32 can put a probability just outside [0, 1]. Up to this distance, the
/// probability counts as 0 or 1.
const PROBABILITY_TOLERANCE: f64 = 1e-6;

#[derive(Clone, Copy)]
pub struct Rows<'a> {
    pub labels: Column<'a>,
    pub scores: Column<'a>,
    pub weights: Option<Column<'a>>,
}

/// Which scores are allowed.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Domain {
    Real,
    Probability,
}

impl Domain {
    pub fn of_predictions(logits: bool) -> Self {
        if logits { Self::Real } else { Self::Probability }
    }

    /// The range of the scores that a [`Reader`] returns.
    fn bounds(self) -> (f64, f64) {
        match self {
            Self::Real => (f64::NEG_INFINITY, f64::INFINITY),
            Self::Probability => (0.0, 1.0),
        }
    }

    /// The range of the scores that are not errors.
    #[inline(always)]
    pub fn accepted(self) -> RangeInclusive<f64> {
        let (low, high) = self.bounds();
        low - PROBABILITY_TOLERANCE..=high + PROBABILITY_TOLERANCE
    }
}

/// What a pass came across.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct Seen(u8);

impl Seen {
    pub const CLICK: Self = Self(1);
    pub const ZERO: Self = Self(2);
    pub const MINUS_ONE: Self = Self(4);
    const BAD_LABEL: Self = Self(8);
    pub const BAD_SCORE: Self = Self(16);
    const BAD_WEIGHT: Self = Self(32);

    pub fn has(self, all: Self) -> bool {
        self.0 & all.0 == all.0
    }

    pub fn note(&mut self, what: Self, happened: bool) {
        self.0 |= what.0 * u8::from(happened);
    }

    fn has_bad_labels(self) -> bool {
        self.has(Self::BAD_LABEL) || self.has(Self::ZERO | Self::MINUS_ONE)
    }
}

impl BitOr for Seen {
    type Output = Self;

    fn bitor(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }
}

impl FromIterator<Self> for Seen {
    fn from_iter<I: IntoIterator<Item = Self>>(parts: I) -> Self {
        parts.into_iter().fold(Self::default(), Self::bitor)
    }
}

/// Decodes the rows from `start` on into a block, as many as it holds.
pub struct Reader<'a> {
    rows: Rows<'a>,
    pub level: Level,
    pub seen: Seen,
}

impl Reader<'_> {
    /// 1 for a click and 0 otherwise.
    pub fn clicks(&mut self, start: usize, out: &mut [u8]) {
        if let Column::Bool(flags) = self.rows.labels {
            // Booleans are never bad labels, so one pass does.
            let (any, all) = dispatch!(self.level, _ => {
                let (mut any, mut all) = (0, 1);
                for (out, flag) in out.iter_mut().zip(&flags[start..]) {
                    *out = flag.0.min(1);
                    (any, all) = (any | *out, all & *out);
                }
                (any, all)
            });
            prefetch(flags.as_ptr().wrapping_add(start + out.len()), out.len().min(BLOCK));
            self.seen.note(Seen::CLICK, any == 1);
            self.seen.note(Seen::ZERO, all == 0);
        } else if let Column::I64(labels) = self.rows.labels {
            // Comparing in eight bytes takes three times as long as narrowing first.
            let narrow = &mut [0_i8; BLOCK];
            for (out, labels) in out.chunks_mut(BLOCK).zip(labels[start..].chunks(BLOCK)) {
                let narrow = &mut narrow[..out.len()];
                let excess = dispatch!(self.level, _ => {
                    let mut excess = 0;
                    for (narrow, &label) in narrow.iter_mut().zip(labels) {
                        *narrow = label as i8;
                        excess |= label.wrapping_add(1);
                    }
                    excess
                });
                prefetch(labels.as_ptr().wrapping_add(2 * out.len()), out.len());
                self.seen.note(Seen::BAD_LABEL, excess >> 2 != 0);
                self.decode_labels(Column::I8(narrow), 0, out);
            }
        } else {
            self.decode_labels(self.rows.labels, start, out);
        }
    }

    fn decode_labels(&mut self, labels: Column, start: usize, out: &mut [u8]) {
        with_values!(labels, labels => dispatch!(self.level, _ => {
            for (out, &label) in out.iter_mut().zip(&labels[start..]) {
                *out = (Seen::CLICK.0 * u8::from(label.is(1)))
                    | (Seen::ZERO.0 * u8::from(label.is(0)))
                    | (Seen::MINUS_ONE.0 * u8::from(label.is(-1)));
            }
            prefetch(labels.as_ptr().wrapping_add(start + out.len()), out.len().min(BLOCK));
        }));
        let (any, least) = dispatch!(self.level, _ => {
            let (mut any, mut least) = (0, u8::MAX);
            for code in out.iter_mut() {
                any |= *code;
                least = least.min(*code);
                *code &= Seen::CLICK.0;
            }
            (any, least)
        });
        self.seen.0 |= any;
        self.seen.note(Seen::BAD_LABEL, least == 0);
    }

    pub fn keys<K: Key>(&mut self, start: usize, out: &mut [K]) {
        let any_nan = self.rows.scores.read_keys(self.level, start, out);
        self.seen.note(Seen::BAD_SCORE, any_nan);
    }

    pub fn scores(&mut self, start: usize, domain: Domain, out: &mut [f64]) {
        let (low, high) = domain.bounds();
        if !read_within(self.level, self.rows.scores, start, (low, high), out) {
            let accepted = domain.accepted();
            self.seen.note(Seen::BAD_SCORE, !out.iter().all(|score| accepted.contains(score)));
            out.iter_mut().for_each(|score| *score = score.clamp(low, high));
        }
    }

    /// All ones when the rows have no weights.
    pub fn weights(&mut self, start: usize, out: &mut [f64]) {
        let Some(weights) = self.rows.weights else { return out.fill(1.0) };
        let within = read_within(self.level, weights, start, (0.0, MAX_WEIGHT), out);
        self.seen.note(Seen::BAD_WEIGHT, !within);
    }
}

fn read_within(
    level: Level,
    column: Column,
    start: usize,
    bounds: (f64, f64),
    out: &mut [f64],
) -> bool {
    with_values!(column, values => dispatch!(level, _ => {
        // Copied here, or they would be read again after every write.
        let (low, high) = bounds;
        let mut within = 0;
        for (out, &value) in out.iter_mut().zip(&values[start..]) {
            *out = Number::to_f64(value);
            within += usize::from((*out >= low) & (*out <= high));
        }
        prefetch(values.as_ptr().wrapping_add(start + 2 * out.len()), out.len().min(BLOCK));
        within == out.len()
    }))
}

impl<'a> Rows<'a> {
    pub fn new(
        labels: Column<'a>,
        scores: Column<'a>,
        weights: Option<Column<'a>>,
    ) -> Result<Self> {
        if [Some(scores), weights].iter().flatten().any(|column| column.len() != labels.len()) {
            return Err(Error::Misuse("the columns differ in length"));
        }
        Ok(Self { labels, scores, weights })
    }

    pub fn len(&self) -> usize {
        self.labels.len()
    }

    pub fn is_empty(&self) -> bool {
        self.labels.is_empty()
    }

    pub fn slice(&self, range: Range<usize>) -> Self {
        Self {
            labels: self.labels.slice(range.clone()),
            scores: self.scores.slice(range.clone()),
            weights: self.weights.map(|weights| weights.slice(range)),
        }
    }

    /// Whoever reads with it passes its `seen` to [`verify`](Self::verify).
    pub fn reader(&self, level: Level) -> Reader<'a> {
        Reader { rows: *self, level, seen: Seen::default() }
    }

    /// Runs `work` on each task with a reader, and fails if any of them read a bad value.
    pub fn read<T, R: Send>(
        &self,
        workers: &Workers,
        domain: Domain,
        tasks: impl ExactSizeIterator<Item = T> + Send,
        work: impl Fn(&mut Reader, T) -> Result<R> + Sync,
    ) -> Result<(Vec<R>, Seen)> {
        let level = workers.level;
        let done = workers.map(tasks, |task| {
            let mut reader = self.reader(level);
            Ok((work(&mut reader, task)?, reader.seen))
        })?;
        let seen = done.iter().map(|&(_, seen)| seen).collect();
        self.verify(workers, domain, seen)?;
        Ok((done.into_iter().map(|(result, _)| result).collect(), seen))
    }

    /// Fails with the first bad label, or else score, or else weight, if a pass has `seen` one.
    pub fn verify(&self, workers: &Workers, domain: Domain, seen: Seen) -> Result<()> {
        Err(if seen.has_bad_labels() {
            self.first_bad_label(workers)?
        } else if seen.has(Seen::BAD_SCORE) {
            first_outside(workers, self.scores, domain.accepted(), "scores", "probability")?
        } else if let Some(weights) = self.weights.filter(|_| seen.has(Seen::BAD_WEIGHT)) {
            first_outside(workers, weights, 0.0..=MAX_WEIGHT, "weights", "weight")?
        } else {
            return Ok(());
        })
    }

    fn first_bad_label(&self, workers: &Workers) -> Result<Error> {
        let first = |wanted: fn(f64) -> bool| first_row(workers, self.labels, wanted);
        let unknown = first(|label| label != 1.0 && label != 0.0 && label != -1.0)?;
        let both = first(|label| label == 0.0)?.zip(first(|label| label == -1.0)?);
        let mixed = both.map(|(zero, minus_one)| zero.max(minus_one));
        Ok(match (unknown, mixed) {
            (_, Some(row)) if unknown.is_none_or(|unknown| row < unknown) => {
                fault(self.labels, "labels", "mixed_labels", row)
            }
            (Some(row), _) => fault(self.labels, "labels", "label", row),
            (None, _) => Error::InputChanged,
        })
    }
}

fn first_outside(
    workers: &Workers,
    values: Column,
    accepted: RangeInclusive<f64>,
    column: &'static str,
    kind: &'static str,
) -> Result<Error> {
    let row = first_row(workers, values, |value| !accepted.contains(&value))?;
    Ok(row.map_or(Error::InputChanged, |row| fault(values, column, kind, row)))
}

fn fault(values: Column, column: &'static str, kind: &'static str, row: usize) -> Error {
    let kind = if values.value(row).is_nan() { "missing" } else { kind };
    Error::Fault { column, kind, row }
}

fn first_row(
    workers: &Workers,
    values: Column,
    wanted: impl Fn(f64) -> bool + Sync,
) -> Result<Option<usize>> {
    let chunks = ranges(0..values.len(), CHUNK);
    let found =
        workers.map(chunks, |mut chunk| Ok(chunk.find(|&row| wanted(values.value(row)))))?;
    Ok(found.into_iter().flatten().next())
}

/// Rows spread by the golden ratio, which falls in step with no period in the data.
pub fn sample_rows(rows: usize, count: usize) -> impl ExactSizeIterator<Item = usize> {
    const GOLDEN: u64 = 0x9E37_79B9_7F4A_7C15;
    (0..count)
        .map(move |i| ((u128::from((i as u64).wrapping_mul(GOLDEN)) * rows as u128) >> 64) as usize)
}

/// Visits positions in a table that `visit` writes to.
///
/// It reads eight positions before it visits any of them. One by one is several times as slow where
/// each read waits to learn the address of the write before it.
#[inline(always)]
pub fn for_each_position(positions: &[u32], mut visit: impl FnMut(usize)) {
    let (groups, rest) = positions.as_chunks::<8>();
    for &group in groups {
        group.into_iter().for_each(|position| visit(position as usize));
    }
    rest.iter().for_each(|&position| visit(position as usize));
}

/// Adds in eight interleaved parts, which vectorises and loses less to rounding.
#[inline(always)]
pub fn sum(values: &[f64]) -> f64 {
    let (whole, rest) = values.as_chunks::<8>();
    let mut parts = [0.0; 8];
    for values in whole {
        parts.iter_mut().zip(values).for_each(|(part, value)| *part += value);
    }
    parts.iter().chain(rest).fold(0.0, |sum, value| sum + value)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::workers::on_all_workers;

    fn assert_fault(labels: &[f32], scores: &[f64], expected: (&'static str, &'static str, usize)) {
        let rows = Rows::new(labels.into(), scores.into(), None).unwrap();
        on_all_workers(|workers| {
            let read = rows.read(
                workers,
                Domain::Probability,
                ranges(0..rows.len(), 2),
                |reader, block| {
                    reader.clicks(block.start, &mut [0; 2]);
                    reader.scores(block.start, Domain::Probability, &mut [0.0; 2]);
                    Ok(())
                },
            );
            let (column, kind, row) = expected;
            assert_eq!(read.err(), Some(Error::Fault { column, kind, row }));
        });
    }

    #[test]
    fn the_first_bad_value_is_named() {
        let (labels, scores) = ([0.0, 1.0, 0.0, 1.0], [0.5; 4]);
        assert_fault(&[0.0, 1.0, 2.0, -1.0], &scores, ("labels", "label", 2));
        assert_fault(&[0.0, 1.0, -1.0, 2.0], &scores, ("labels", "mixed_labels", 2));
        assert_fault(&[0.0, 1.0, 1.0, f32::NAN], &[2.0; 4], ("labels", "missing", 3));
        assert_fault(&labels, &[0.5, 1.5, f64::NAN, 0.5], ("scores", "probability", 1));
        assert_fault(&labels, &[0.5, 0.5, f64::NAN, -1.0], ("scores", "missing", 2));
        assert_fault(&labels, &[1.0000001, -1e-7, 1.00001, 0.5], ("scores", "probability", 2));
    }
}
