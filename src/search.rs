//! The slice search: recalibrates a model, and adds up each row's terms in every slice of many
//! slicings at once.

use bytemuck::Zeroable;
use fearless_simd::prelude::*;
use fearless_simd::{dispatch, f64x4};

use crate::buffer::{scratch, zeroed, zeroed_column};
use crate::cells::{Cell, grow, whole_groups};
use crate::elementary::exp_of_negative;
use crate::error::{Error, Result};
use crate::rows::{BLOCK, CHUNK};
use crate::segments::add_to;
use crate::variance::Predictions;
use crate::workers::{Workers, ranges};

/// A row's impressions, harm, the variance of that harm, and expected clicks.
pub type RowHarm = [f32; 4];

/// The rows that go through every slicing in turn. Their terms stay in the second-level cache.
const ROWS_AT_ONCE: usize = 8 * BLOCK;
/// Each task has its own sums, which this many rows a slice pay for.
const ROWS_PER_SLICE: usize = 8;
/// With so many tasks for each thread, the last one keeps few threads waiting.
const TASKS_PER_THREAD: usize = 3;

/// Two columns of codes, each with how many slices it makes. Higher codes fall into its last one.
#[derive(Clone, Copy)]
pub struct Crossing<'a>(pub [(&'a [u16], u16); 2]);

impl Crossing<'_> {
    pub fn slices(self) -> usize {
        usize::from(self.0[0].1) * usize::from(self.0[1].1)
    }

    fn check(self, rows: usize) -> Result<()> {
        let fits = self.0.iter().all(|&(codes, count)| codes.len() == rows && count > 0);
        let is_good = fits && self.slices() <= 1 << u16::BITS;
        if is_good { Ok(()) } else { Err(Error::Misuse("a crossing does not fit the rows")) }
    }

    #[inline(always)]
    fn read(self, start: usize, out: &mut [u16]) {
        let [(first, rows), (second, columns)] = self.0;
        for (out, (&a, &b)) in out.iter_mut().zip(first[start..].iter().zip(&second[start..])) {
            *out = a.min(rows - 1).wrapping_mul(columns).wrapping_add(b.min(columns - 1));
        }
    }
}

/// The click rate of each row's cell, moved as little as keeps it near the `given` prediction.
///
/// The rates come as `odds`. The `fences` are the least and the most that may be added to the given
/// log odds.
pub fn fenced_rates<T: Copy + Into<f64> + Zeroable + Send + Sync>(
    workers: &Workers,
    cells: &[u32],
    odds: &[T],
    given: Predictions,
    fences: (f64, f64),
    convert: impl Fn(f64) -> T + Sync,
) -> Result<Vec<T>> {
    if given.scores.len() != cells.len() || odds.is_empty() {
        return Err(Error::Misuse("the arguments differ in length"));
    }
    let (level, factors) = (workers.level, (fences.0.exp(), fences.1.exp()));
    let mut rates = zeroed_column::<T>(workers, cells.len())?;
    workers.map(rates.chunks_mut(CHUNK).zip(ranges(0..cells.len(), CHUNK)), |(rates, chunk)| {
        let (mut given_odds, mut fitted_odds) = ([0.0; BLOCK], [0.0; BLOCK]);
        for (rates, block) in rates.chunks_mut(BLOCK).zip(ranges(chunk, BLOCK)) {
            let given_odds = &mut given_odds[..block.len()];
            given.scores.read_floats(level, block.start, given_odds);
            dispatch!(level, simd => {
                let (eps, (least, most), last) = (given.eps, factors, odds.len() - 1);
                if given.logits {
                    for logit in given_odds.iter_mut() {
                        let rarer = within(exp_of_negative(simd, -logit.abs()), eps, 1.0);
                        *logit = if *logit < 0.0 { rarer } else { 1.0 / rarer };
                    }
                } else {
                    for p in given_odds.iter_mut() {
                        *p = within(*p, eps, 1.0) / within(1.0 - *p, eps, 1.0);
                    }
                }
                for (fitted, &cell) in fitted_odds.iter_mut().zip(&cells[block]) {
                    *fitted = odds[last.min(cell as usize)].into();
                }
                for ((rate, &fitted), &given) in
                    rates.iter_mut().zip(&fitted_odds).zip(&*given_odds)
                {
                    let fenced = within(fitted, given * least, given * most);
                    *rate = convert(fenced / (1.0 + fenced));
                }
            });
        }
        Ok(())
    })?;
    Ok(rates)
}

/// Like `clamp`, but in two instructions.
#[inline(always)]
fn within(value: f64, low: f64, high: f64) -> f64 {
    let value = if value > low { value } else { low };
    if value < high { value } else { high }
}

/// Adds each row's terms to its cell's sums.
///
/// It reads eight cells before it writes any, for the reason that `for_each_position` gives.
#[inline(always)]
fn add_to_cells<S: Simd>(simd: S, sums: &mut [[f64; 4]], cells: &[u16], terms: &[[f64; 4]]) {
    let ((cells, last_cells), (terms, last_terms)) =
        (cells.as_chunks::<8>(), terms.as_chunks::<8>());
    for (&cells, terms) in cells.iter().zip(terms) {
        for (cell, terms) in cells.into_iter().zip(terms) {
            let sum = &mut sums[usize::from(cell)];
            (f64x4::from_slice(simd, sum) + f64x4::from_slice(simd, terms)).store_slice(sum);
        }
    }
    for (&cell, terms) in last_cells.iter().zip(last_terms) {
        add_to(&mut sums[usize::from(cell)], terms);
    }
}

/// For each crossing, the sums of the terms in each of its slices.
pub fn crossed_sums(
    workers: &Workers,
    terms: &[RowHarm],
    crossings: &[Crossing],
) -> Result<Vec<Vec<f64>>> {
    crossings.iter().try_for_each(|each| each.check(terms.len()))?;
    let slices_of = |some: &[Crossing]| some.iter().map(|each| each.slices()).sum::<usize>();
    let chunks = ranges(0..terms.len(), (4 * CHUNK).max(ROWS_PER_SLICE * slices_of(crossings)));
    // Where the rows make too few tasks, the threads also share out the crossings.
    let shares = (TASKS_PER_THREAD * (workers.threads() - 1) + 1).div_ceil(chunks.len().max(1));
    let shares = || crossings.chunks(crossings.len().div_ceil(shares).max(1));
    let tasks: Vec<_> =
        shares().flat_map(|some| chunks.clone().map(move |chunk| (some, chunk))).collect();
    let level = workers.level;
    let parts = workers.map_with(
        tasks.into_iter(),
        |(wide, cells): &mut (Vec<[f64; 4]>, Vec<u16>), (some, chunk)| {
            let mut all = zeroed::<[f64; 4]>(slices_of(some))?;
            for rows in ranges(chunk, ROWS_AT_ONCE) {
                let (wide, cells) = (scratch(wide, rows.len())?, scratch(cells, rows.len())?);
                let mut rest = &mut all[..];
                dispatch!(level, simd => {
                    wide.iter_mut()
                        .zip(&terms[rows.clone()])
                        .for_each(|(wide, own)| *wide = own.map(f64::from));
                    for crossing in some {
                        let sums =
                            rest.split_off_mut(..crossing.slices()).expect("the slices add up");
                        crossing.read(rows.start, cells);
                        add_to_cells(simd, sums, cells, wide);
                    }
                });
            }
            Ok(all)
        },
    )?;
    let mut totals = Vec::new();
    for (share, some) in shares().enumerate() {
        let (parts, mut start) = (&parts[share * chunks.len()..][..chunks.len()], 0);
        for crossing in some {
            let mut sums = zeroed(4 * crossing.slices())?;
            parts.iter().for_each(|part| add_to(&mut sums, part[start..].as_flattened()));
            start += crossing.slices();
            totals.push(sums);
        }
    }
    Ok(totals)
}

/// For each slice, the sums over its clusters of the squared harm and the squared expected clicks.
///
/// The `groups` rise. Without them, each impression is a cluster.
pub fn crossed_squares(
    workers: &Workers,
    terms: &[RowHarm],
    groups: Option<&[u32]>,
    crossing: Crossing,
) -> Result<Vec<f64>> {
    crossing.check(terms.len())?;
    if groups.is_some_and(|groups| groups.len() != terms.len()) {
        return Err(Error::Misuse("the columns differ in length"));
    }
    let size = (4 * CHUNK).max(ROWS_PER_SLICE * crossing.slices());
    let level = workers.level;
    let parts = workers.map(whole_groups(terms.len(), groups, size).into_iter(), |task| {
        // Each slice's squares so far, and the cluster that it last saw with that cluster's sums.
        let mut slices = zeroed::<([f64; 2], Cell<2>)>(crossing.slices())?;
        let mut cells = [0; BLOCK];
        for rows in ranges(task, BLOCK) {
            dispatch!(level, _ => crossing.read(rows.start, &mut cells[..rows.len()]));
            for (row, &cell) in rows.zip(&cells) {
                let ([count, harm, _, clicks], (squares, last)) =
                    (terms[row].map(f64::from), &mut slices[usize::from(cell)]);
                let own = [harm, clicks];
                match groups {
                    Some(groups) => add_to(squares, &grow(last, groups[row], own)),
                    None => add_to(squares, &own.map(|part| part * part / count.max(1.0))),
                }
            }
        }
        Ok(slices)
    })?;
    let mut totals = zeroed(2 * crossing.slices())?;
    for part in &parts {
        totals.chunks_mut(2).zip(part).for_each(|(total, (squares, _))| add_to(total, squares));
    }
    Ok(totals)
}
