//! The hot loop: counts the rows of a block whose cells are within easy reach.

use fearless_simd::{Level, dispatch};

use super::counters::Counters;
use crate::rows::BLOCK;

/// The rows that are encoded together.
pub const RUN: usize = 8;
/// Runs are encoded this far ahead, so that vector work and loads of input go on while the
/// counters are waited for.
const LEAD: usize = 4;

/// A block's scores, in the caller's memory where possible.
#[derive(Clone, Copy)]
pub enum FloatScores<'a> {
    Single(&'a [f32]),
    Double(&'a [f64]),
}

impl FloatScores<'_> {
    pub fn len(self) -> usize {
        match self {
            Self::Single(scores) => scores.len(),
            Self::Double(scores) => scores.len(),
        }
    }

    pub fn at(self, row: usize) -> f64 {
        match self {
            Self::Single(scores) => scores[row].into(),
            Self::Double(scores) => scores[row],
        }
    }
}

/// What goes with a block's scores.
pub struct SketchBlock {
    pub clicks: [u8; BLOCK],
    /// Empty for counts.
    pub weights: Vec<f64>,
    /// The rows that [`scatter`](Self::scatter) left for the caller to count.
    pub missed: Vec<u16>,
}

impl SketchBlock {
    pub fn new() -> Self {
        Self { clicks: [0; BLOCK], weights: Vec::new(), missed: Vec::with_capacity(BLOCK) }
    }

    /// Removes the rows of weight 0, which must take no place in a table.
    pub fn drop_weightless(&mut self, level: Level, scores: &mut Vec<f64>) {
        let Self { clicks, weights, .. } = self;
        if dispatch!(level, _ => weights.iter().fold(true, |all, &weight| all & (weight > 0.0))) {
            return;
        }
        let mut kept = 0;
        for row in 0..scores.len() {
            (clicks[kept], scores[kept], weights[kept]) = (clicks[row], scores[row], weights[row]);
            kept += usize::from(weights[kept] > 0.0);
        }
        scores.truncate(kept);
    }

    /// `encode` gives codes to a run of scores and clicks, and `cell` turns a code into a cell,
    /// which need not exist.
    #[inline(always)]
    pub fn scatter<T>(
        &mut self,
        scores: &[T],
        mut encode: impl FnMut(&[T; RUN], &[u8; RUN]) -> [u32; RUN],
        cell: impl Fn(u32) -> u32,
        counters: &mut impl Counters,
    ) {
        let (runs, clicks) = (scores.as_chunks().0, self.clicks.as_chunks().0);
        let mut add = counters.adder(&self.weights);
        let mut waiting = [[0; RUN]; LEAD];
        for turn in 0..runs.len() + LEAD {
            let codes = &mut waiting[turn % LEAD];
            if let Some(run) = turn.checked_sub(LEAD) {
                for (lane, &code) in codes.iter().enumerate() {
                    if !add(run * RUN + lane, cell(code) as usize) {
                        miss(&mut self.missed, run * RUN + lane);
                    }
                }
            }
            if let Some(scores) = runs.get(turn) {
                *codes = encode(scores, &clicks[turn % clicks.len()]);
            }
        }
        self.missed.extend((runs.len() * RUN..scores.len()).map(|row| row as u16));
    }
}

#[cold]
#[inline(never)]
fn miss(missed: &mut Vec<u16>, row: usize) {
    missed.push(row as u16);
}
