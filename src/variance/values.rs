//! Decodes each row's value and effect for all the terms of a call, a block at a time.

use std::ops::Range;

use bytemuck::Zeroable;
use fearless_simd::{Level, dispatch};

use super::clusters::{Floats, ROWS, ZEROS};
use super::terms::{Models, Predictions, Side, Term, Values};
use crate::buffer::prefetch;
use crate::column::Column;
use crate::elementary::{begin_ln_ratio, finish_ln};
use crate::probability::{Loss, Needs, ProbabilityBlock, read_probabilities};
use crate::ranking::placement;
use crate::rows::Rows;

/// With a smaller clip, the ratio of two likelihoods could leave the range of a float.
const LEAST_EPS_OF_A_RATIO: f64 = 1e-150;

/// Where the values of one or more terms come from.
#[derive(Clone, Copy)]
enum Source<'a> {
    Side(&'a Side<'a>),
    /// The log loss of this model minus that of the other, which takes half the logarithms.
    LossDifference {
        model: usize,
        eps: f64,
    },
}

impl Source<'_> {
    /// The model whose probabilities are themselves the values, if there is one.
    #[inline(always)]
    fn probabilities_of(self) -> Option<usize> {
        match self {
            Self::Side(side) if matches!(side.runs[0], Values::Probability) => Some(side.model),
            _ => None,
        }
    }
}

/// The distinct sources of a call's terms, so that each is decoded once.
pub struct Sources<'a> {
    clicks: Column<'a>,
    models: Models<'a>,
    sources: Vec<Source<'a>>,
    /// For each term, the source that it adds and any that it subtracts.
    of_terms: Vec<(usize, Option<usize>)>,
}

impl<'a> Sources<'a> {
    pub fn new(clicks: &'a [u8], models: Models<'a>, terms: &'a [Term<'a>]) -> Self {
        let clicks = Column::Bool(bytemuck::cast_slice(clicks));
        let mut all = Self { clicks, models, sources: Vec::new(), of_terms: Vec::new() };
        for term in terms {
            let positions = match all.loss_difference(term) {
                Some(source) => (all.position(source), None),
                None => (
                    all.position(Source::Side(&term.plus)),
                    term.minus.as_ref().map(|side| all.position(Source::Side(side))),
                ),
            };
            all.of_terms.push(positions);
        }
        all
    }

    fn loss_difference(&self, term: &Term) -> Option<Source<'a>> {
        let ([[first], [second]], Some(minus)) = (self.models, &term.minus) else { return None };
        let is_plain = |run: &Predictions| !run.logits && run.eps == first.eps;
        let applies = term.is_difference_of_log_losses()
            && term.plus.model != minus.model
            && [first, second].into_iter().all(is_plain)
            && first.eps >= LEAST_EPS_OF_A_RATIO;
        applies.then_some(Source::LossDifference { model: term.plus.model, eps: first.eps })
    }

    fn position(&mut self, source: Source<'a>) -> usize {
        let is_same = |&other: &Source<'a>| match (source, other) {
            (Source::Side(a), Source::Side(b)) => a.is(b),
            (Source::LossDifference { model: a, .. }, Source::LossDifference { model: b, .. }) => {
                a == b
            }
            _ => false,
        };
        self.sources.iter().position(is_same).unwrap_or_else(|| {
            self.sources.push(source);
            self.sources.len() - 1
        })
    }
}

/// The values and the effects of a block's rows. Both are 0 in the padding.
#[derive(Clone, Copy, Zeroable)]
struct Outcomes {
    values: Floats,
    effects: Floats,
}

/// A term's values or its effects, as one column minus another.
pub type Difference<'a> = [&'a Floats; 2];

/// One thread's decoded block.
pub struct Decoder {
    level: Level,
    /// Each model's mean over its runs.
    pub probabilities: [Floats; 2],
    /// Those of each model that has any.
    pub chances: [Option<Floats>; 2],
    /// By source.
    outcomes: Vec<Outcomes>,
    /// Working space for one run at a time.
    block: ProbabilityBlock,
    spare: [Floats; 2],
}

impl Decoder {
    pub fn new(level: Level, sources: &Sources) -> Self {
        let zeros = Floats::zeroed();
        Self {
            level,
            probabilities: [zeros; 2],
            chances: sources.models.map(|runs| runs.first()?.chances.map(|_| zeros)),
            outcomes: vec![Outcomes::zeroed(); sources.sources.len()],
            block: ProbabilityBlock::new(level, false),
            spare: [zeros; 2],
        }
    }

    /// The values of one of the call's terms.
    #[inline(always)]
    pub fn values(&self, sources: &Sources, term: usize) -> Difference<'_> {
        let of_source = |position: usize| match sources.sources[position].probabilities_of() {
            Some(model) => &self.probabilities[model],
            None => &self.outcomes[position].values,
        };
        let (plus, minus) = sources.of_terms[term];
        [of_source(plus), minus.map_or(&ZEROS, of_source)]
    }

    /// Its effects, unless a click would change none of its values.
    #[inline(always)]
    pub fn effects(&self, sources: &Sources, term: usize) -> Option<Difference<'_>> {
        let (plus, minus) = sources.of_terms[term];
        let has_effects = minus.is_some() || sources.sources[plus].probabilities_of().is_none();
        let of_source = |position: usize| &self.outcomes[position].effects;
        has_effects.then(|| [of_source(plus), minus.map_or(&ZEROS, of_source)])
    }

    pub fn read(&mut self, sources: &Sources, rows: Range<usize>, labels: &Floats) {
        let (level, len) = (self.level, rows.len());
        for (model, runs) in sources.models.into_iter().enumerate() {
            let (mean, spare) = (&mut self.probabilities[model], &mut self.spare[0]);
            for (run, predictions) in Run::all(level, runs) {
                if runs.len() == 1 {
                    read_run(level, predictions, rows.clone(), mean);
                } else {
                    read_run(level, predictions, rows.clone(), spare);
                    run.add_slice(mean, &spare[..len]);
                }
            }
            mean.pad(len);
            if let Some(chances) = &mut self.chances[model] {
                chances.read(level, runs[0].chances, rows.clone());
            }
        }
        for (position, &source) in sources.sources.iter().enumerate() {
            match source {
                Source::Side(side) => self.decode(sources, side, rows.clone(), labels, position),
                Source::LossDifference { model, eps } => {
                    let models = [&self.probabilities[model], &self.probabilities[1 - model]];
                    let out = &mut self.outcomes[position];
                    loss_difference(level, models, eps, &labels[..len], &mut self.spare, out);
                }
            }
            self.outcomes[position].values.pad(len);
            self.outcomes[position].effects.pad(len);
        }
    }

    fn decode(
        &mut self,
        sources: &Sources,
        side: &Side,
        rows: Range<usize>,
        labels: &Floats,
        position: usize,
    ) {
        let Self { level, outcomes, block, spare: [spare, _], .. } = self;
        let (Outcomes { values, effects }, len) = (&mut outcomes[position], rows.len());
        for (run, &kind) in Run::all(*level, &side.runs) {
            match kind {
                Values::Given { values: given, effects: given_effects } => {
                    run.add_slice(values, &given[rows.clone()]);
                    let none = &ZEROS[..len];
                    run.add_slice(effects, given_effects.map_or(none, |all| &all[rows.clone()]));
                }
                Values::Placements(words) => {
                    prefetch(words.as_ptr().wrapping_add(rows.end), ROWS);
                    let words = words[rows.clone()].iter();
                    run.add_pairs(values, effects, words.map(|&word| placement::unpack(word)));
                }
                Values::Probability => {}
                Values::SquaredError => {
                    read_run(*level, &sources.models[side.model][run.number], rows.clone(), spare);
                    let inputs = spare[..len].iter().zip(labels.iter());
                    let outcomes = inputs.map(|(p, y)| ((p - y) * (p - y), 1.0 - 2.0 * p));
                    run.add_pairs(values, effects, outcomes);
                }
                Values::LogLoss => {
                    let Predictions { scores, logits, eps, .. } =
                        sources.models[side.model][run.number];
                    let mut reader =
                        Rows { labels: sources.clicks, scores, weights: None }.reader(*level);
                    block.read(
                        &mut reader,
                        rows.clone(),
                        logits,
                        Needs { classes: true, odds: true },
                    );
                    block.find_losses(Loss { logits, eps });
                    run.add_slice(values, &block.spare[..len]);
                    block.find_loss_effects(Loss { logits, eps }, &mut spare[..]);
                    run.add_slice(effects, &spare[..len]);
                }
            }
        }
    }
}

fn read_run(level: Level, run: &Predictions, rows: Range<usize>, out: &mut Floats) {
    let mut reader = Rows { labels: run.scores, scores: run.scores, weights: None }.reader(level);
    read_probabilities(&mut reader, rows.start, run.logits, &mut out[..rows.len()]);
}

/// The first model's log loss minus the second's is the logarithm of their likelihoods' ratio.
fn loss_difference(
    level: Level,
    [first, second]: [&Floats; 2],
    eps: f64,
    labels: &[f64],
    [negative_exponents, click_exponents]: &mut [Floats; 2],
    Outcomes { values, effects }: &mut Outcomes,
) {
    dispatch!(level, simd => {
        let (floor, len) = (eps, labels.len().min(ROWS));
        let clipped = |likelihood: f64| if likelihood > floor { likelihood } else { floor };
        for row in 0..len {
            let (p, q) = (first[row], second[row]);
            let (above, below) = (clipped(1.0 - q), clipped(1.0 - p));
            // Small probabilities lose their digits when they are taken from 1.
            let gap = if p + q < 0.5 { p - q } else { above - below };
            (values[row], negative_exponents[row]) = begin_ln_ratio(above, below, gap);
            let (above, below) = (clipped(q), clipped(p));
            (effects[row], click_exponents[row]) = begin_ln_ratio(above, below, above - below);
        }
        for row in 0..len {
            let of_negative = finish_ln(simd, (values[row], negative_exponents[row]));
            let of_click = finish_ln(simd, (effects[row], click_exponents[row]));
            values[row] = if labels[row] > 0.0 { of_click } else { of_negative };
            effects[row] = of_click - of_negative;
        }
    });
}

/// One of the runs whose mean is being taken.
#[derive(Clone, Copy)]
struct Run {
    level: Level,
    number: usize,
    share: f64,
}

impl Run {
    /// Pairs each of a model's runs with its part in their mean.
    fn all<T>(level: Level, runs: &[T]) -> impl Iterator<Item = (Self, &T)> {
        let share = 1.0 / runs.len() as f64;
        (0..).map(move |number| Self { level, number, share }).zip(runs)
    }

    /// Adds this run's `values` to the `means`. The first run replaces what they held.
    fn add_slice(self, means: &mut Floats, values: &[f64]) {
        dispatch!(self.level, _ => {
            let (rows, share) = (means.iter_mut().zip(values), self.share);
            match self.number {
                0 => rows.for_each(|(mean, value)| *mean = share * value),
                _ => rows.for_each(|(mean, value)| *mean += share * value),
            }
        });
    }

    /// The same for two columns, in one pass.
    #[inline(always)]
    fn add_pairs(
        self,
        firsts: &mut Floats,
        seconds: &mut Floats,
        pairs: impl Iterator<Item = (f64, f64)>,
    ) {
        dispatch!(self.level, _ => {
            let (rows, share) = (firsts.iter_mut().zip(seconds.iter_mut()).zip(pairs), self.share);
            match self.number {
                0 => rows.for_each(|((a, b), (x, y))| (*a, *b) = (share * x, share * y)),
                _ => rows.for_each(|((a, b), (x, y))| (*a, *b) = (*a + share * x, *b + share * y)),
            }
        });
    }
}
