//! From scores to their buckets: [`key_of`] in vectors, for keys near each other.

use fearless_simd::prelude::*;
use fearless_simd::{f32x8, f64x4, i32x8, u32x8, u64x4};

use super::block::RUN;
use super::counters::{PAGE, PAGE_BITS};
use super::keys::{HIGH, LOW, MIRRORED, OCTAVE, ZERO, key_of};

/// The bits of a key below those that a float32 has.
const SINGLE_BITS: u32 = 28;
const LAST_BUCKET: u32 = (PageWindow::PAGES * PAGE) as u32 - 1;

/// A stretch of consecutive pages, short enough for a table with an entry for each.
///
/// A row's *code* is the cell that it would have if all those pages were in memory, with
/// [`PageWindow::CODE`] set. Rows outside get a code in the last page, which is never in use.
#[derive(Clone, Copy)]
pub struct PageWindow {
    pub shift: u32,
    /// It may have wrapped around below zero.
    pub first_bucket: u64,
}

impl PageWindow {
    /// Spans logits of both signs, or 32 octaves at the resolution of a barely trained model.
    pub const PAGES: usize = 1 << 18;
    pub const CODE: u32 = 1 << 31;

    pub fn page_of(self, key: u64) -> Option<usize> {
        let page = self.bucket_of(key) >> PAGE_BITS;
        (page < Self::PAGES as u64 - 1).then_some(page as usize)
    }

    fn bucket_of(self, key: u64) -> u64 {
        (key >> self.shift).wrapping_sub(self.first_bucket)
    }

    /// Whether buckets are wide enough for [`Singles`].
    pub fn suits_singles(self) -> bool {
        self.shift > SINGLE_BITS
    }
}

/// Encodes float64 scores. NaN counts as outside.
pub struct Doubles<S: Simd> {
    shift: u32,
    starts: [u64; 4],
    bits: u64x4<S>,
}

impl<S: Simd> Doubles<S> {
    #[inline(always)]
    pub fn new(simd: S, window: PageWindow) -> Self {
        let starts = [ZERO, LOW, MIRRORED, HIGH].map(|key| window.bucket_of(key));
        Self { shift: window.shift + 1, starts, bits: u64x4::splat(simd, 0) }
    }

    #[inline(always)]
    pub fn codes(&mut self, scores: &[f64; RUN], clicks: &[u8; RUN]) -> [u32; RUN] {
        let (first, second) = scores.split_at(RUN / 2);
        codes_of(self.buckets(first).narrow(self.buckets(second)), clicks)
    }

    #[inline(always)]
    fn buckets(&mut self, scores: &[f64]) -> u64x4<S> {
        let simd = self.bits.simd;
        let (none, all) = (u64x4::splat(simd, 0), u64x4::splat(simd, u64::MAX));
        let [zero, low, mirror, high] = self.starts;
        let score = f64x4::from_slice(simd, scores);
        self.bits |= score.bitcast::<u64x4<S>>();
        let size = score.min(1.0 - score);
        // Probabilities need half the steps.
        let bucket = if size.simd_gt(0.0).all_true() {
            let is_mirrored = size.simd_lt(score);
            let steps = (size.bitcast::<u64x4<S>>() >> self.shift) ^ is_mirrored.select(all, none);
            is_mirrored.select(none + mirror, none + low) + steps
        } else {
            let is_high = score.simd_gt(1.0);
            let is_mirrored = score.simd_gt(0.5) ^ is_high;
            let size: u64x4<S> = is_mirrored.select(1.0 - score, score).abs().bitcast();
            let start = score.simd_gt(0.0).select(none + low, none + zero);
            let start = is_mirrored.select(none + mirror, is_high.select(none + high, start));
            let down = (is_mirrored | score.simd_lt(0.0)).select(all, none);
            score.simd_eq(score).select(start + ((size >> self.shift) ^ down), all)
        };
        (bucket >> u32::BITS).simd_eq(0).select(bucket, all)
    }

    /// The union of the scores' bits.
    pub fn bits(&self) -> u64 {
        self.bits.iter().fold(0, |union, bits| union | bits)
    }
}

/// Encodes float32 scores, in lanes half as wide. One that is subnormal, infinite or NaN counts as
/// outside, and adds no bits.
pub struct Singles<S: Simd> {
    shift: u32,
    starts: [i32; 6],
    bits: i32x8<S>,
}

impl<S: Simd> Singles<S> {
    #[inline(always)]
    pub fn new(simd: S, window: PageWindow) -> Self {
        // A float64's exponent is biased by this much more.
        const REBIAS: u64 = (1023 - 127) * OCTAVE;
        // A size is below 2^30, so from this far away it neither gets inside nor wraps around.
        const FAR: i64 = (1 << 30) + 2 * LAST_BUCKET as i64;
        let starts =
            [ZERO - REBIAS, LOW + REBIAS, MIRRORED - REBIAS, HIGH + REBIAS, ZERO, key_of(1.0)]
                .map(|key| (window.bucket_of(key) as i64).clamp(-FAR, FAR) as i32);
        Self { shift: window.shift - SINGLE_BITS, starts, bits: i32x8::splat(simd, 0) }
    }

    #[inline(always)]
    pub fn codes(&mut self, scores: &[f32; RUN], clicks: &[u8; RUN]) -> [u32; RUN] {
        let simd = self.bits.simd;
        let (none, all) = (i32x8::splat(simd, 0), i32x8::splat(simd, -1));
        let [negative, low, mirror, high, zero, one] = self.starts;
        let score = f32x8::from_slice(simd, scores);
        let size = score.min(1.0 - score);
        // Probabilities need half the steps.
        if size.simd_ge(f32::MIN_POSITIVE).all_true() {
            let is_mirrored = size.simd_lt(score);
            let steps = (size.bitcast::<i32x8<S>>() >> self.shift) ^ is_mirrored.select(all, none);
            let bucket = is_mirrored.select(none + mirror, none + low) + steps;
            self.bits |= score.bitcast::<i32x8<S>>();
            return codes_of::<S>(bucket.bitcast(), clicks);
        }
        let (is_negative, is_high) = (score.simd_lt(0.0), score.simd_gt(1.0));
        let is_mirrored = score.simd_gt(0.5) ^ is_high;
        let size = is_mirrored.select(1.0 - score, score).abs();
        let start = is_negative.select(none + negative, none + low);
        let start = is_mirrored.select(none + mirror, is_high.select(none + high, start));
        let down = (is_mirrored | is_negative).select(all, none);
        let bucket = start + ((size.bitcast::<i32x8<S>>() >> self.shift) ^ down);
        let is_normal = size.simd_ge(f32::MIN_POSITIVE) & size.simd_le(f32::MAX);
        self.bits |= is_normal.select(score.bitcast::<i32x8<S>>(), none);
        let end = size.simd_eq(0.0).select(is_mirrored.select(none + one, none + zero), all);
        codes_of::<S>(is_normal.select(bucket, end).bitcast(), clicks)
    }

    /// The union of the scores' bits, with the fraction where a float64 has it.
    pub fn bits(&self) -> u64 {
        let bits = self.bits.iter().fold(0, |union, &bits| union | bits as u32);
        u64::from(bits) << (f64::MANTISSA_DIGITS - f32::MANTISSA_DIGITS)
    }
}

#[inline(always)]
fn codes_of<S: Simd>(buckets: u32x8<S>, clicks: &[u8; RUN]) -> [u32; RUN] {
    let bucket = buckets.min(LAST_BUCKET);
    let clicks = u32x8::from_fn(
        bucket.simd,
        #[inline(always)]
        |lane| clicks[lane].into(),
    );
    let page_start = bucket & !(PAGE as u32 - 1);
    ((bucket + page_start) | clicks << PAGE_BITS | PageWindow::CODE).to_array()
}

#[cfg(test)]
mod tests {
    use fearless_simd::dispatch;

    use super::super::counters::cell_of;
    use super::super::keys::MAX_SHIFT;
    use super::*;
    use crate::workers::simd_levels;

    /// The edges of each stretch of keys with their neighbours, and floats of every size.
    fn singles() -> Vec<f32> {
        let mut random = fastrand::Rng::with_seed(0);
        [0.0, f32::MIN_POSITIVE, 0.25, 0.5, 0.75, 1.0, 2.0, f32::MAX, f32::NAN]
            .iter()
            .flat_map(|edge| [edge.next_down(), *edge, edge.next_up()])
            .chain((0..150).map(|_| f32::from_bits(random.u32(..f32::MAX.to_bits()))))
            .flat_map(|score| [score, -score])
            .chain([0.5, 0.5_f32.next_up(), 1.0_f32.next_down(), f32::MIN_POSITIVE].repeat(RUN))
            .chain((0..40).map(|step| (step as f32 + 0.3) / 40.0))
            .collect()
    }

    const CLICKS: [u8; RUN] = [0, 1, 1, 0, 1, 0, 0, 0];

    /// The codes by [`key_of`], with the scores that are not `is_encoded` outside.
    fn expected(window: PageWindow, scores: [f64; RUN], is_encoded: fn(f64) -> bool) -> [u32; RUN] {
        std::array::from_fn(|lane| {
            let score = scores[lane];
            let bucket = if is_encoded(score) { window.bucket_of(key_of(score)) } else { u64::MAX };
            let bucket = bucket.min(LAST_BUCKET.into()) as usize;
            let cell = cell_of(bucket / PAGE, bucket) + usize::from(CLICKS[lane]) * PAGE;
            cell as u32 | PageWindow::CODE
        })
    }

    fn assert_codes<S: Simd>(simd: S, window: PageWindow, singles: &[f32; RUN]) {
        let doubles = singles.map(f64::from);
        let codes = Doubles::new(simd, window).codes(&doubles, &CLICKS);
        assert_eq!(codes, expected(window, doubles, |score| !score.is_nan()));
        if window.suits_singles() {
            let codes = Singles::new(simd, window).codes(singles, &CLICKS);
            assert_eq!(codes, expected(window, doubles, |s| s == 0.0 || (s as f32).is_normal()));
        }
    }

    #[test]
    fn vectors_agree_with_the_scalar_key() {
        let singles = singles();
        for (_, level) in simd_levels() {
            for shift in [0, 20, SINGLE_BITS + 1, 38, MAX_SHIFT] {
                for &centre in &singles {
                    let page = (key_of(centre.into()) >> shift >> PAGE_BITS).wrapping_sub(1000);
                    let window = PageWindow { shift, first_bucket: page << PAGE_BITS };
                    for run in singles.as_chunks().0 {
                        dispatch!(level, simd => assert_codes(simd, window, run));
                    }
                }
            }
        }
    }
}
