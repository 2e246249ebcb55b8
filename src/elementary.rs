//! `exp` and `ln` without branches or calls, so that loops over them vectorise.
//!
//! Both are good to a few units in the last place.

use std::f64::consts::{FRAC_1_SQRT_2, LN_2, LOG2_E, SQRT_2};

use fearless_simd::Simd;

/// ln 2 in two parts, the first short enough that its product with an exponent is exact.
const LN_2_HIGH: f64 = f64::from_bits(LN_2.to_bits() >> 21 << 21);
const LN_2_LOW: f64 = 1.908_214_929_270_587_7e-10;
/// Adding this rounds a small number to an integer, which is then in the sum's low bits.
const ROUNDER: f64 = (3_u64 << 51) as f64;
const MANTISSA_BITS: u32 = f64::MANTISSA_DIGITS - 1;
const TWO_TO_64: f64 = (1_u128 << 64) as f64;

/// `a * b + c`, in one instruction where there is one.
#[inline(always)]
fn mul_add<S: Simd>(simd: S, a: f64, b: f64, c: f64) -> f64 {
    #[cfg(target_arch = "x86_64")]
    if simd.level().as_avx2().is_none() {
        return a * b + c;
    }
    let _ = simd;
    a.mul_add(b, c)
}

/// Even and odd terms are summed apart, which halves the chain of dependent operations.
#[inline(always)]
fn polynomial<S: Simd, const N: usize>(simd: S, x: f64, coefficients: [f64; N]) -> f64 {
    let square = x * x;
    let (mut even, mut odd) = (coefficients[N - 2], coefficients[N - 1]);
    for pair in (0..N / 2 - 1).rev() {
        even = mul_add(simd, even, square, coefficients[2 * pair]);
        odd = mul_add(simd, odd, square, coefficients[2 * pair + 1]);
    }
    mul_add(simd, odd, x, even)
}

/// `exp(x)` for `x <= 0`.
#[inline(always)]
pub fn exp_of_negative<S: Simd>(simd: S, x: f64) -> f64 {
    const TAYLOR: [f64; 14] = {
        let (mut terms, mut n) = ([1.0; 14], 1);
        while n < terms.len() {
            terms[n] = terms[n - 1] / n as f64;
            n += 1;
        }
        terms
    };
    // Past this the result is 0, and the exponent below would wrap.
    let x = if x < -750.0 { -750.0 } else { x };
    let rounded = mul_add(simd, x, LOG2_E, ROUNDER);
    let halvings = rounded - ROUNDER;
    let rest = mul_add(simd, halvings, -LN_2_LOW, mul_add(simd, halvings, -LN_2_HIGH, x));
    // Scaling in two steps lets the result be subnormal.
    let scale =
        f64::from_bits(TWO_TO_64.to_bits().wrapping_add(rounded.to_bits() << MANTISSA_BITS));
    polynomial(simd, rest, TAYLOR) * scale * (1.0 / TWO_TO_64)
}

/// Splits a positive normal `x` into `m` near 1 and an integer `e`, with `x = m * 2^e`.
#[inline(always)]
pub fn split_exponent(x: f64) -> (f64, f64) {
    const ONE: u64 = 1_f64.to_bits();
    let biased = x.to_bits().wrapping_add(ONE - FRAC_1_SQRT_2.to_bits()) >> MANTISSA_BITS;
    let mantissa = x.to_bits().wrapping_sub(biased << MANTISSA_BITS).wrapping_add(ONE);
    let exponent = f64::from_bits(ROUNDER.to_bits() | biased) - (ROUNDER + 1023.0);
    (f64::from_bits(mantissa), exponent)
}

/// The first half of `ln(x + rest)`, for a positive normal `x` and what rounding to it lost.
///
/// The halves are apart because a loop over each runs faster than one over both.
#[inline(always)]
pub fn begin_ln(x: f64, rest: f64) -> (f64, f64) {
    let (mantissa, exponent) = split_exponent(x);
    // The rest matters only while x is near 1.
    ((mantissa - 1.0 + if exponent == 0.0 { rest } else { 0.0 }) / (mantissa + 1.0), exponent)
}

/// The first half of `ln(above / below)`, with one division. `gap` is their difference.
#[inline(always)]
pub fn begin_ln_ratio(above: f64, below: f64, gap: f64) -> (f64, f64) {
    const ONE: u64 = 1_f64.to_bits();
    // The bits of a float stand for its logarithm, so this is near the ratio's biased exponent.
    let bits = above.to_bits().wrapping_sub(below.to_bits());
    let biased = bits.wrapping_add(1.5_f64.to_bits()) >> MANTISSA_BITS;
    let scaled =
        f64::from_bits(below.to_bits().wrapping_add(biased << MANTISSA_BITS).wrapping_sub(ONE));
    let exponent = f64::from_bits(ROUNDER.to_bits() | biased) - (ROUNDER + 1023.0);
    ((if exponent == 0.0 { gap } else { above - scaled }) / (above + scaled), exponent)
}

/// The first half of `ln(1 + x)`, for `x` in [0, 1].
#[inline(always)]
pub fn begin_ln_1p(x: f64) -> (f64, f64) {
    let halved = x > SQRT_2 - 1.0;
    let (above, below) = if halved { (x - 1.0, x + 3.0) } else { (x, x + 2.0) };
    (above / below, if halved { 1.0 } else { 0.0 })
}

#[inline(always)]
pub fn finish_ln<S: Simd>(simd: S, (ratio, exponent): (f64, f64)) -> f64 {
    const ATANH: [f64; 10] = {
        let (mut terms, mut n) = ([0.0; 10], 0);
        while n < terms.len() {
            terms[n] = 2.0 / (2 * n + 1) as f64;
            n += 1;
        }
        terms
    };
    mul_add(simd, ratio, polynomial(simd, ratio * ratio, ATANH), exponent * LN_2)
}

/// The probabilities of a click and of none, given `odds = exp(-|logit|)`.
///
/// Each keeps its digits when it is tiny.
#[inline(always)]
pub fn sigmoids_from_odds(logit: f64, odds: f64) -> (f64, f64) {
    let likelier = 1.0 / (1.0 + odds);
    let rarer = odds * likelier;
    if logit < 0.0 { (rarer, likelier) } else { (likelier, rarer) }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn assert_close(found: f64, expected: f64) {
        let slack = 1e-15 * expected.abs() + 5e-324;
        assert!(
            found == expected || (found - expected).abs() <= slack,
            "{found} is not {expected}"
        );
    }

    #[test]
    fn they_agree_with_the_standard_library() {
        let mut random = fastrand::Rng::with_seed(1);
        for (_, level) in crate::workers::simd_levels() {
            fearless_simd::dispatch!(level, simd => for _ in 0..50_000 {
                let x = -760.0 * random.f64().powi(6);
                let p = x.exp().clamp(f64::MIN_POSITIVE, 1_f64.next_down());
                assert_close(exp_of_negative(simd, x), x.exp());
                assert_close(finish_ln(simd, begin_ln(p, 0.0)), p.ln());
                assert_close(finish_ln(simd, begin_ln(1.0 - p, 1.0 - (1.0 - p) - p)), (-p).ln_1p());
                assert_close(finish_ln(simd, begin_ln_1p(p)), p.ln_1p());
                let (above, below) = (p.max(1e-150), 0.5 + random.f64() / 2.0);
                let ln_ratio = finish_ln(simd, begin_ln_ratio(above, below, above - below));
                assert!((ln_ratio - (above / below).ln()).abs() <= 1e-15 * (1.0 + ln_ratio.abs()));
                assert_eq!(exp_of_negative(simd, f64::NEG_INFINITY), 0.0);
            });
        }
    }
}
