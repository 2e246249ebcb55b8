//! Samples the pivots of rows that are never all in memory, and adds up the cells between them.

use std::ops::Range;

use fearless_simd::dispatch;

use super::pairs::ByClass;
use crate::buffer::{prefetch, zeroed};
use crate::column::Column;
use crate::error::{Error, Result};
use crate::marks::Marks;
use crate::rows::{BLOCK, CHUNK, Seen, for_each_position};
use crate::workers::{Workers, ranges};

/// How many rows ahead a cell's total is asked for.
const LOOKAHEAD: usize = 32;

/// Adds each row's weight to the total of its cell, in the order of the rows.
///
/// Each thread takes a range of the cells, and reads only the blocks of rows that reach into it.
pub fn add_to_cells(
    workers: &Workers,
    totals: &mut [f64],
    cells: &[u32],
    weights: Option<Column>,
) -> Result<()> {
    if weights.is_some_and(|weights| weights.len() != cells.len()) {
        return Err(Error::Misuse("the columns differ in length"));
    }
    let level = workers.level;
    let reach = |cells: &[u32]| {
        let (low, high) = dispatch!(level, _ => {
            cells.iter().fold((u32::MAX, 0), |(low, high), &cell| (low.min(cell), high.max(cell)))
        });
        low as usize..high as usize + 1
    };
    let reaches: Vec<Vec<Range<usize>>> =
        workers.map(cells.chunks(CHUNK), |chunk| Ok(chunk.chunks(BLOCK).map(reach).collect()))?;
    if reaches.iter().flatten().any(|reach| reach.end > totals.len()) {
        return Err(Error::Misuse("a cell is out of range"));
    }
    let size = totals.len().div_ceil(workers.threads()).max(1);
    workers.map(ranges(0..totals.len(), size).zip(totals.chunks_mut(size)), |(own, totals)| {
        let (mut block_weights, mut members) = ([1.0; BLOCK], [(0, 0); BLOCK + LOOKAHEAD]);
        for (block, reach) in ranges(0..cells.len(), BLOCK).zip(reaches.iter().flatten()) {
            if own.start < reach.end && reach.start < own.end {
                if let Some(weights) = weights {
                    weights.read_floats(level, block.start, &mut block_weights[..block.len()]);
                }
                let count = list_members(&cells[block], &own, &mut members);
                add_members(totals, &members[..count + LOOKAHEAD], &block_weights);
            }
        }
        Ok(())
    })?;
    Ok(())
}

/// A row whose cell lies in a range: the cell's position there, and the row's in its block.
type Member = (u32, u32);

#[inline(never)]
fn list_members(
    cells: &[u32],
    range: &Range<usize>,
    members: &mut [Member; BLOCK + LOOKAHEAD],
) -> usize {
    let (start, len, mut count) = (range.start as u32, range.len(), 0);
    // Eight cells are read before any is written, for the reason that `for_each_position` gives.
    let mut row = 0;
    for_each_position(cells, |cell| {
        let position = (cell as u32).wrapping_sub(start);
        members[count % BLOCK] = (position, row);
        (count, row) = (count + usize::from((position as usize) < len), row + 1);
    });
    count
}

/// The last [`LOOKAHEAD`] of the `members` are padding.
#[inline(never)]
fn add_members(totals: &mut [f64], members: &[Member], weights: &[f64; BLOCK]) {
    // The totals are far larger than the second-level cache.
    let ask_for = |totals: &[f64], (position, _): &Member| {
        prefetch(totals.as_ptr().wrapping_add(*position as usize), 1);
    };
    members[..LOOKAHEAD].iter().for_each(|member| ask_for(totals, member));
    for (&(position, row), ahead) in members.iter().zip(&members[LOOKAHEAD..]) {
        ask_for(totals, ahead);
        totals[position as usize] += weights[row as usize % BLOCK];
    }
}

/// For one slice and class: a row's chance of being sampled is the larger of the first number, and
/// of its weight's share of the second number times the third.
pub type Quota = [f64; 3];

/// The sampled rows. Without `slices`, all rows are in one slice.
pub fn sample_by_quota(
    workers: &Workers,
    clicks: &[u8],
    slices: Option<Column>,
    weights: Option<Column>,
    quotas: &[ByClass<Quota>],
) -> Result<Vec<u32>> {
    let seed = u32::try_from(clicks.len()).map_err(|_| Error::Misuse("too many rows to sample"))?;
    if slices.into_iter().chain(weights).any(|column| column.len() != clicks.len()) {
        return Err(Error::Misuse("the columns differ in length"));
    }
    let level = workers.level;
    let quotas = quotas.as_flattened();
    let (marks, _) = Marks::new(workers, clicks.len(), 1, |block, is_sampled| {
        let (mut cells, mut chances) = ([0; BLOCK], [0.0; BLOCK]);
        let (cells, chances) = (&mut cells[..block.len()], &mut chances[..block.len()]);
        slices.inspect(|codes| codes.read_codes(level, block.start, cells));
        weights.inspect(|weights| weights.read_floats(level, block.start, chances));
        dispatch!(level, _ => {
            for (cell, &click) in cells.iter_mut().zip(&clicks[block.clone()]) {
                *cell = cell.wrapping_mul(2) + u32::from(click != 0);
            }
            let rows = chances.iter_mut().zip(&*cells);
            let quota_of = |&cell: &u32| quotas.get(cell as usize).unwrap_or(&[0.0; 3]);
            match weights {
                None => rows.for_each(|(chance, cell)| *chance = quota_of(cell)[0]),
                Some(_) => rows.for_each(|(weight, cell)| {
                    let [even, total, by_weight] = *quota_of(cell);
                    *weight = even.max(*weight / total * by_weight);
                }),
            }
            let (first, seed) = (block.start as u32, seed);
            for (at, (is_sampled, &chance)) in is_sampled.iter_mut().zip(&*chances).enumerate() {
                *is_sampled = u8::from(draw(first.wrapping_add(at as u32), seed) < chance);
            }
        });
        Seen::default()
    })?;
    let mut sampled = zeroed(marks.count())?;
    marks.read(workers, &mut sampled, |rows, out| {
        out.iter_mut().zip(rows).for_each(|(out, &row)| *out = row as u32);
    })?;
    Ok(sampled)
}

/// A number in [0, 1) that looks random, by the finalizer of MurmurHash3.
#[inline(always)]
fn draw(row: u32, seed: u32) -> f64 {
    let mut hash = row.wrapping_add(seed.wrapping_mul(0x9E37_79B9));
    hash = (hash ^ hash >> 16).wrapping_mul(0x85EB_CA6B);
    hash = (hash ^ hash >> 13).wrapping_mul(0xC2B2_AE35);
    f64::from(((hash ^ hash >> 16) >> 1) as i32) / f64::from(1_u32 << 31)
}
