//! A score's key: the reference's plus [`BIAS`], which makes it unsigned.

pub const BIAS: u64 = 1 << 62;
/// With this many bits dropped, all keys together fill no more pages than there are.
pub const MAX_SHIFT: u32 = 46;
/// The keys from one power of two to the next, and those from 0 to 0.5.
pub const OCTAVE: u64 = 1 << 51;
const HALF: u64 = 1022 * OCTAVE;

// Where each stretch of keys counts from. Those of negative and mirrored scores count down.
pub const ZERO: u64 = BIAS;
pub const LOW: u64 = BIAS + OCTAVE;
pub const MIRRORED: u64 = LOW + 2 * HALF;
pub const HIGH: u64 = BIAS + HALF;

pub fn key_of(score: f64) -> u64 {
    let size = |float: f64| float.abs().to_bits() >> 1;
    match score {
        0.0 => ZERO,
        ..0.0 => ZERO - 1 - size(score),
        ..=0.5 => LOW + size(score),
        ..=1.0 => MIRRORED - 1 - size(1.0 - score),
        _ => HIGH + size(score),
    }
}
