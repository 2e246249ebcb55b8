//! One number for each row of a block, and the vector operations on that.
//!
//! Vectors are four wide on every instruction set, so that all of them add in one order.

use std::ops::{Deref, DerefMut};

use fearless_simd::{f64x4, prelude::*};

/// Rows in a block: few enough that some tens of columns stay in the L1 cache, and no power of two,
/// which would put the same row of each column in the same cache set.
pub const BLOCK: usize = 144;
pub const QUADS: usize = BLOCK / 4;
/// This many independent sums hide the latency of an addition.
pub const CHAINS: usize = 4;

/// Aligned, so that no vector straddles two cache lines.
#[derive(Clone, Copy)]
#[repr(align(64))]
pub struct ColumnBlock(pub [f64; BLOCK]);

impl ColumnBlock {
    pub const ZEROS: Self = Self([0.0; BLOCK]);
    pub const ONES: Self = Self([1.0; BLOCK]);

    #[inline(always)]
    pub fn quad<S: Simd>(&self, simd: S, at: usize) -> f64x4<S> {
        f64x4::from_slice(simd, &self[4 * at..][..4])
    }

    #[inline(always)]
    pub fn set_quad<S: Simd>(&mut self, at: usize, values: f64x4<S>) {
        values.store_slice(&mut self[4 * at..][..4]);
    }

    #[inline(always)]
    pub fn dot<S: Simd>(&self, simd: S, other: &Self) -> f64 {
        let mut sums = [f64x4::splat(simd, 0.0); CHAINS];
        for first in (0..QUADS).step_by(CHAINS) {
            for (at, sum) in (first..).zip(&mut sums) {
                *sum += self.quad(simd, at) * other.quad(simd, at);
            }
        }
        total((sums[0] + sums[1]) + (sums[2] + sums[3]))
    }

    /// Multiplies row by row.
    #[inline(always)]
    pub fn scale(&mut self, factors: &[f64]) {
        for (number, factor) in self.iter_mut().zip(factors) {
            *number *= factor;
        }
    }
}

impl Deref for ColumnBlock {
    type Target = [f64; BLOCK];

    #[inline(always)]
    fn deref(&self) -> &Self::Target {
        &self.0
    }
}

impl DerefMut for ColumnBlock {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut Self::Target {
        &mut self.0
    }
}

#[inline(always)]
pub fn total<S: Simd>(sums: f64x4<S>) -> f64 {
    let [a, b, c, d] = sums.to_array();
    (a + c) + (b + d)
}
