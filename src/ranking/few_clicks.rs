//! Where a run has few clicks, comparing each with every row is quicker than any ordering.
//!
//! The slices here start with a run of `len` rows, and go on for one [`STRIDE`] after it.

use fearless_simd::{Simd, SimdBase, SimdMask, u8x32};

use super::rank_index::compare;
use crate::key::Key;

/// With more clicks than this, an index is quicker.
pub const FEW_CLICKS: usize = 40;
/// The rows of one step. Most groups take one, so the loop's end is seldom mispredicted.
pub const STRIDE: usize = 32;

/// A bit for each of a step's rows that lies within the run.
#[inline(always)]
fn within(left: usize) -> u64 {
    (1 << left.min(STRIDE)) - 1
}

#[inline(always)]
fn click_bits<S: Simd>(simd: S, clicks: &[u8], start: usize, len: usize) -> u64 {
    let flags = u8x32::from_slice(simd, &clicks[start..start + STRIDE]);
    flags.simd_eq(u8x32::splat(simd, 1)).to_bitmask() & within(len - start)
}

#[inline(always)]
pub fn count<S: Simd>(simd: S, clicks: &[u8], len: usize) -> usize {
    let (mut count, mut start) = (click_bits(simd, clicks, 0, len).count_ones() as usize, STRIDE);
    while start < len {
        count += click_bits(simd, clicks, start, len).count_ones() as usize;
        start += STRIDE;
    }
    count
}

/// Visits the row of each click.
#[inline(always)]
pub fn for_each<S: Simd>(simd: S, clicks: &[u8], len: usize, mut visit: impl FnMut(usize)) {
    for start in (0..len).step_by(STRIDE) {
        let mut bits = click_bits(simd, clicks, start, len);
        while bits != 0 {
            visit(start + bits.trailing_zeros() as usize);
            bits &= bits - 1;
        }
    }
}

/// How many of the run's keys are before `key`, and how many equal it.
#[inline(always)]
pub fn rank<K: Key, S: Simd>(simd: S, keys: &[K], len: usize, key: K) -> (usize, usize) {
    let (mut above, mut below) = (0, 0);
    for start in (0..len).step_by(STRIDE) {
        let (step, mut befores, mut afters) = (&keys[start..start + STRIDE], 0, 0);
        for first in (0..STRIDE).step_by(K::WINDOW) {
            let (before, after) = compare(simd, &step[first..], key);
            befores |= before.to_bitmask() << first;
            afters |= after.to_bitmask() << first;
        }
        above += (befores & within(len - start)).count_ones() as usize;
        below += (afters & within(len - start)).count_ones() as usize;
    }
    (above, len - above - below)
}
