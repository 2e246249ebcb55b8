//! From scores to buckets, one at a time and a block at a time.
//!
//! A key here is the reference's plus [`BIAS`], which makes it unsigned.

use fearless_simd::{Level, dispatch};

use super::counters::{PAGE, PAGE_BITS};

pub const BIAS: u64 = 1 << 62;
/// With this many bits dropped, all keys together fill no more pages than there are.
pub const MAX_SHIFT: u32 = 46;
/// The keys from one power of two to the next, and those from 0 to 0.5.
const OCTAVE: u64 = 1 << 51;
const HALF: u64 = 1022 * OCTAVE;

/// Where each stretch of keys counts from. Those of negative and mirrored scores count down.
const NEGATIVE: u64 = BIAS;
const ZERO: u64 = BIAS;
const LOW: u64 = BIAS + OCTAVE;
const MIRRORED: u64 = LOW + 2 * HALF;
const HIGH: u64 = BIAS + HALF;

#[inline(always)]
pub fn key_of(score: f64) -> u64 {
    let mirrored = (score > 0.5) & (score <= 1.0);
    let size = (if mirrored { 1.0 - score } else { score }).abs().to_bits() >> 1;
    let start = if score > 0.0 { LOW } else { ZERO };
    let start = if score > 1.0 { HIGH } else { start };
    let start = if mirrored { MIRRORED } else { start };
    start.wrapping_add(size ^ u64::from(mirrored | (score < 0.0)).wrapping_neg())
}

/// A run of consecutive pages, short enough for a table with an entry for each.
///
/// A row's *code* is the cell that it would have if all those pages were in memory, with
/// [`Window::CODE`] set. Rows outside get a code in the first page, which is never in use.
#[derive(Clone, Copy)]
pub struct Window {
    pub shift: u32,
    /// It may have wrapped around below zero.
    pub first_bucket: u64,
}

impl Window {
    /// Spans logits of both signs, or 32 octaves at the resolution of a barely trained model.
    pub const PAGES: usize = 1 << 18;
    pub const CODE: u32 = 1 << 31;
    const BUCKET_BITS: u32 = Self::PAGES.ilog2() + PAGE_BITS;
    /// The bits of a key below those that a float32 has.
    const SINGLE_BITS: u32 = 28;

    pub fn page_of(self, key: u64) -> Option<usize> {
        let page = (key >> self.shift).wrapping_sub(self.first_bucket) >> PAGE_BITS;
        (1..Self::PAGES as u64).contains(&page).then_some(page as usize)
    }

    /// Fills `codes`, and returns the union of the scores' bits.
    pub fn encode(self, level: Level, scores: &[f64], clicks: &[u8], codes: &mut [u32]) -> u64 {
        dispatch!(level, _ => {
            let mut bits = 0;
            for (code, &score) in codes.iter_mut().zip(scores) {
                let bucket = (key_of(score) >> self.shift).wrapping_sub(self.first_bucket);
                *code = (if bucket >> Self::BUCKET_BITS == 0 { bucket } else { 0 }) as u32;
                bits |= score.to_bits();
            }
            for (code, &click) in codes.iter_mut().zip(clicks) {
                *code = code_of(*code, click);
            }
            bits
        })
    }

    /// Whether buckets are wide enough for [`encode_singles`](Self::encode_singles).
    pub fn suits_singles(self) -> bool {
        self.shift > Self::SINGLE_BITS
    }

    /// The same for float32, in lanes half as wide. A score that is subnormal, infinite or NaN
    /// counts as outside, and adds no bits.
    pub fn encode_singles(
        self,
        level: Level,
        scores: &[f32],
        clicks: &[u8],
        codes: &mut [u32],
    ) -> u64 {
        // A float64's exponent is biased by this much more.
        const REBIAS: u64 = (1023 - 127) * OCTAVE;
        // A size is below 2^30, so from this far away it neither gets inside nor wraps around.
        const FAR: i64 = (1 << 30) + (2 << Window::BUCKET_BITS);
        let near = |key: u64| {
            ((key >> self.shift).wrapping_sub(self.first_bucket) as i64).clamp(-FAR, FAR) as u32
        };
        let [negative, low, mirror, high, zero, one] =
            [NEGATIVE - REBIAS, LOW + REBIAS, MIRRORED - REBIAS, HIGH + REBIAS, ZERO, key_of(1.0)]
                .map(near);
        let shift = self.shift - Self::SINGLE_BITS;
        let bits = dispatch!(level, _ => {
            let mut bits = 0;
            for ((code, &score), &click) in codes.iter_mut().zip(scores).zip(clicks) {
                let mirrored = (score > 0.5) & (score <= 1.0);
                let size = (if mirrored { 1.0 - score } else { score }).abs();
                let start = if score > 1.0 { high } else { low };
                let start = if score < 0.0 { negative } else { start };
                let start = if mirrored { mirror } else { start };
                let down = u32::from(mirrored | (score < 0.0)).wrapping_neg();
                let bucket = start.wrapping_add((size.to_bits() >> shift) ^ down);
                let normal = u32::from(size.is_normal()).wrapping_neg();
                let end = if mirrored { one } else { zero };
                let bucket = if size == 0.0 { end } else { bucket & normal };
                *code = code_of(if bucket >> Self::BUCKET_BITS == 0 { bucket } else { 0 }, click);
                bits |= score.to_bits() & normal;
            }
            bits
        });
        u64::from(bits) << (f64::MANTISSA_DIGITS - f32::MANTISSA_DIGITS)
    }
}

#[inline(always)]
fn code_of(bucket: u32, click: u8) -> u32 {
    let page_start = bucket & !(PAGE as u32 - 1);
    (bucket + page_start) | u32::from(click) << PAGE_BITS | Window::CODE
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::workers::simd_levels;

    /// The edges of each stretch of keys with their neighbours, and floats of every size.
    fn singles() -> Vec<f32> {
        let mut random = fastrand::Rng::with_seed(0);
        let edges = [0.0, f32::MIN_POSITIVE, 0.25, 0.5, 0.75, 1.0, 2.0, f32::MAX];
        let mut scores: Vec<f32> = (edges.iter())
            .flat_map(|edge| [edge.next_down(), *edge, edge.next_up()])
            .chain((0..300).map(|_| f32::from_bits(random.u32(..f32::MAX.to_bits()))))
            .flat_map(|score| [score, -score])
            .collect();
        scores.sort_by(f32::total_cmp);
        scores
    }

    #[test]
    fn keys_rise_with_scores() {
        for pair in singles().windows(2) {
            let [low, high] = [pair[0], pair[1]].map(f64::from);
            assert_eq!(Some(key_of(low).cmp(&key_of(high))), low.partial_cmp(&high));
        }
    }

    #[test]
    fn singles_get_the_codes_of_doubles() {
        let singles = singles();
        let doubles: Vec<f64> = singles.iter().map(|&score| score.into()).collect();
        let clicks: Vec<u8> = (0..singles.len()).map(|row| u8::from(row % 3 == 0)).collect();
        let (mut found, mut expected) = (vec![0; clicks.len()], vec![0; clicks.len()]);
        for (_, level) in simd_levels() {
            for shift in [Window::SINGLE_BITS + 1, 33, 38, MAX_SHIFT] {
                for &centre in &doubles {
                    let page = (key_of(centre) >> shift >> PAGE_BITS).wrapping_sub(1000);
                    let window = Window { shift, first_bucket: page << PAGE_BITS };
                    window.encode_singles(level, &singles, &clicks, &mut found);
                    window.encode(level, &doubles, &clicks, &mut expected);
                    for (row, score) in singles.iter().enumerate() {
                        let is_left_out = score.is_subnormal() || score.is_infinite();
                        let code =
                            if is_left_out { code_of(0, clicks[row]) } else { expected[row] };
                        assert_eq!(found[row], code, "{score} at {shift} around {centre}");
                    }
                }
            }
        }
    }
}
