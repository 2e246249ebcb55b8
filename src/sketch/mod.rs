//! Clicks and non-clicks by score, in fixed memory: the state of the streaming metrics.
//!
//! The reference's `sketch.py` defines which scores share a bucket. This is the same, made quick:
//! a row costs a few vector steps, one look-up and the increment of one byte.

mod batch;
mod block;
mod counters;
mod keys;
mod pages;
mod pairs;
mod scores;
mod table;
mod window;

use counters::{Counts, Weights};
use fearless_simd::Level;
pub use pairs::SketchPairs;
use table::SketchTable;
pub use table::{BinKeys, Histogram};

use crate::error::Result;
use crate::rows::Rows;
use crate::workers::Workers;

/// Something of counts, or its like once there has been a weight.
#[derive(Debug, PartialEq)]
pub enum Amounts<C, W> {
    Counts(C),
    Weights(W),
}

pub type AnyHistogram = Amounts<Histogram<u64>, Histogram<f64>>;

/// Each change is made whole or not at all.
pub struct Sketch {
    table: Amounts<SketchTable<Counts>, SketchTable<Weights>>,
    non_click: Option<i8>,
}

impl Default for Sketch {
    fn default() -> Self {
        Self { table: Amounts::Counts(SketchTable::default()), non_click: None }
    }
}

impl Sketch {
    /// The rows that went in, leaving out those of weight 0.
    pub fn size(&self) -> u64 {
        match &self.table {
            Amounts::Counts(table) => table.size(),
            Amounts::Weights(table) => table.size(),
        }
    }

    pub fn is_weighted(&self) -> bool {
        matches!(self.table, Amounts::Weights(_))
    }

    /// The label of a non-click, 0 or -1, once there has been one.
    pub fn non_click(&self) -> Option<i8> {
        self.non_click
    }

    pub fn add(&mut self, workers: &Workers, rows: &Rows) -> Result<()> {
        if rows.is_empty() {
            return Ok(());
        }
        let non_click = batch::non_click(rows, self.non_click)?;
        match &mut self.table {
            Amounts::Counts(table) if rows.weights.is_none() => batch::add(table, workers, rows)?,
            _ => self.change_weights(workers.level, |table| batch::add(table, workers, rows))?,
        }
        self.non_click = non_click;
        Ok(())
    }

    /// Adds what another sketch holds. The caller has checked that their labels agree.
    pub fn absorb(
        &mut self,
        level: Level,
        other: AnyHistogram,
        non_click: Option<i8>,
    ) -> Result<()> {
        match (&mut self.table, other) {
            (Amounts::Counts(table), Amounts::Counts(other)) => table.absorb(level, &other)?,
            (Amounts::Weights(table), Amounts::Counts(other)) => {
                table.absorb(level, &other.into_weights())?;
            }
            (_, Amounts::Weights(other)) => {
                self.change_weights(level, |table| table.absorb(level, &other))?;
            }
        }
        self.non_click = self.non_click.or(non_click);
        Ok(())
    }

    pub fn histogram(&self, level: Level) -> Result<AnyHistogram> {
        Ok(match &self.table {
            Amounts::Counts(table) => Amounts::Counts(table.histogram(level)?),
            Amounts::Weights(table) => Amounts::Weights(table.histogram(level)?),
        })
    }

    pub fn pairs(
        &self,
        level: Level,
    ) -> Result<Amounts<SketchPairs<u128, u64>, SketchPairs<f64, f64>>> {
        Ok(match &self.table {
            Amounts::Counts(table) => Amounts::Counts(pairs::of_counts(table, level)?),
            Amounts::Weights(table) => Amounts::Weights(pairs::of_weights(table, level)?),
        })
    }

    /// Counts become weights only if the change succeeds.
    fn change_weights(
        &mut self,
        level: Level,
        change: impl FnOnce(&mut SketchTable<Weights>) -> Result<()>,
    ) -> Result<()> {
        match &mut self.table {
            Amounts::Weights(table) => change(table),
            Amounts::Counts(counts) => {
                let mut table = SketchTable::default();
                table.absorb(level, &counts.histogram(level)?.into_weights())?;
                change(&mut table)?;
                self.table = Amounts::Weights(table);
                Ok(())
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::error::Error;
    use crate::workers::on_all_workers;

    /// Enough rows to be counted apart, with scores of both signs and around 1.
    fn sample() -> (Vec<u8>, Vec<f32>) {
        let mut random = fastrand::Rng::with_seed(1);
        (0..1_200_000).map(|_| (random.u8(..2), 3.0 * random.f32() - 1.0)).unzip()
    }

    fn rows<'a>(labels: &'a [u8], scores: &'a [f32]) -> Rows<'a> {
        Rows::new(labels.into(), scores.into(), None).unwrap()
    }

    #[test]
    fn one_large_batch_equals_many_small_ones() {
        let (labels, scores) = sample();
        on_all_workers(|workers| {
            let (mut whole, mut pieces) = (Sketch::default(), Sketch::default());
            whole.add(workers, &rows(&labels, &scores)).unwrap();
            for (labels, scores) in labels.chunks(5000).zip(scores.chunks(5000)).rev() {
                pieces.add(workers, &rows(labels, scores)).unwrap();
            }
            assert_eq!(whole.size(), labels.len() as u64);
            assert!(whole.histogram(workers.level) == pieces.histogram(workers.level));
        });
    }

    #[test]
    fn an_interrupted_batch_adds_nothing() {
        let ((labels, scores), level) = (sample(), Level::new());
        let mut sketch = Sketch::default();
        sketch.add(&Workers::serial(level), &rows(&labels[..99], &scores[..99])).unwrap();
        let before = sketch.histogram(level);
        for patience in 0..5 {
            let asked = std::cell::Cell::new(0);
            let interrupted = || asked.replace(asked.get() + 1) >= patience;
            let added =
                sketch.add(&Workers::new(level, None, &interrupted), &rows(&labels, &scores));
            assert_eq!(added, Err(Error::Interrupted));
            assert_eq!(sketch.histogram(level), before);
        }
    }
}
