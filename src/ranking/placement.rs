//! Where a row stands in the order of scores, as two fixed-point shares in one 64-bit word.
//!
//! Both then travel back to the order of the rows in the time and memory of one.

/// The low bits of a word, which hold the share that only bounds a variance.
const BELOW_BITS: u32 = 24;
const BELOW_ONE: f64 = (1_u64 << (BELOW_BITS - 1)) as f64;
const PLACEMENT_ONE: f64 = (1_u64 << (u64::BITS - BELOW_BITS - 1)) as f64;
/// Adding this rounds to an integer, which is then in the sum's low bits. Casts do not vectorise.
const ROUNDER: f64 = (1_u64 << 52) as f64;

/// `placement` is DeLong's: the share of the other class that the row is rightly ordered with.
/// `below` is the share of the non-clicks below it. Ties count half in both.
#[inline(always)]
pub fn pack(placement: f64, below: f64) -> u64 {
    let fixed = |share: f64, one: f64| {
        ((if share > 0.0 { share } else { 0.0 }) * one + ROUNDER).to_bits() - ROUNDER.to_bits()
    };
    fixed(placement, PLACEMENT_ONE) << BELOW_BITS | fixed(below, BELOW_ONE)
}

#[inline(always)]
pub fn unpack(word: u64) -> (f64, f64) {
    // The last place of `ROUNDER / one` is one step of the fixed point.
    let share =
        |fixed: u64, one: f64| f64::from_bits(fixed | (ROUNDER / one).to_bits()) - ROUNDER / one;
    (share(word >> BELOW_BITS, PLACEMENT_ONE), share(word & ((1 << BELOW_BITS) - 1), BELOW_ONE))
}
