//! Sums over the calibration bins of each slice.

use fearless_simd::prelude::*;
use fearless_simd::{Level, dispatch, f64x2, f64x8, i64x8, u32x16};

use super::{LANES, Needs, ProbabilityBlock, ROWS, sum_blocks};
use crate::buffer::collect;
use crate::error::{Error, Result};
use crate::rows::Rows;
use crate::segments::Segments;
use crate::workers::Workers;

/// Below this many edges, comparing each row with all of them beats a search.
const FEW_EDGES: usize = 32;
/// With few bins, neighbouring rows often add to the same sums, and then wait for one another. So
/// the rows of large slices take turns with this many copies of the sums.
const COPIES: usize = 4;
const LARGE_SLICE: usize = 4 * ROWS;

/// The rows, clicks and predicted clicks of each slice's bins, which start at its row of `edges`.
pub fn bin_sums(
    workers: &Workers,
    rows: &Rows,
    slices: Segments,
    logits: bool,
    edges: &[f64],
) -> Result<[Vec<f64>; 3]> {
    let (level, count) = (workers.level, edges.len() / slices.count().max(1));
    if count * slices.count() != edges.len() {
        return Err(Error::Misuse("each slice has a row of edges"));
    }
    let has_copies = count <= FEW_EDGES && rows.len() >= LARGE_SLICE * slices.count();
    let copies = if has_copies { COPIES } else { 1 };
    // For each bin, class and copy: the weight, and the predicted clicks.
    let (needs, bin_width) = (Needs { classes: false, odds: true }, 4 * copies);
    let width = bin_width * count.max(1);
    let sums = sum_blocks(workers, rows, slices, logits, needs, width, |block, slice, sums| {
        let inner_edges = edges[slice * count..][..count].get(1..).unwrap_or_default();
        let cells = find_cells(level, block, inner_edges, copies as u32);
        if logits {
            block.apply_sigmoid();
        }
        let sums = sums.as_chunks_mut::<2>().0;
        dispatch!(level, simd => {
            let (sums, len) = (sums, block.padded());
            // The padding has no weight.
            for ((&cell, &weight), &score) in
                cells[..len].iter().zip(&block.weights).zip(&block.scores)
            {
                let sum = &mut sums[cell as usize];
                let part = f64x2::load_array(simd, [weight, weight * score]);
                *sum = (f64x2::load_array_ref(simd, sum) + part).into();
            }
        });
    })?;
    let column = |first_cell: usize, field: usize| {
        let total =
            move |bin: &[f64]| bin[2 * first_cell..].chunks(2).map(|cell| cell[field]).sum();
        collect(sums.chunks(bin_width).take(edges.len()).map(total))
    };
    Ok([column(0, 0)?, column(copies, 0)?, column(0, 1)?])
}

/// Each row's position among the sums. Its bin is the number of `edges` that it reaches.
#[inline(always)]
fn find_cells(level: Level, block: &ProbabilityBlock, edges: &[f64], copies: u32) -> [u32; ROWS] {
    let (len, mut cells) = (block.padded(), [0; ROWS]);
    dispatch!(level, simd => {
        if edges.len() < FEW_EDGES {
            // Two vectors share the load of each edge.
            let steps = cells.as_chunks_mut::<{ 2 * LANES }>().0.iter_mut();
            for (cells, scores) in
                steps.zip(block.scores.chunks_exact(2 * LANES)).take(len.div_ceil(2 * LANES))
            {
                let (low, high) = (
                    f64x8::from_slice(simd, &scores[..LANES]),
                    f64x8::from_slice(simd, &scores[LANES..]),
                );
                let mut bins = [i64x8::splat(simd, 0); 2];
                for &edge in edges {
                    bins = [
                        bins[0] - low.simd_ge(edge).to_vector(),
                        bins[1] - high.simd_ge(edge).to_vector(),
                    ];
                }
                // One half of each count is 0, whatever the order of its bytes.
                let halves =
                    bins[0].bitcast::<u32x16<_>>().deinterleave(bins[1].bitcast::<u32x16<_>>());
                (halves.0 | halves.1).store_array(cells);
            }
        } else {
            for (cell, &score) in cells[..len].iter_mut().zip(&block.scores) {
                *cell = edges.partition_point(|&edge| edge <= score) as u32;
            }
        }
        for ((cell, &click), row) in cells[..len].iter_mut().zip(&block.clicks).zip(0_u32..) {
            *cell = (2 * *cell + u32::from(click)) * copies + (row & (copies - 1));
        }
    });
    cells
}
