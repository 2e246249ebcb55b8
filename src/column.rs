//! A borrowed array of any of numpy's number types, read a block at a time.
//!
//! Kernels see only decoded blocks, so none is compiled once for each combination of types.

use std::convert::identity;
use std::ops::Range;

use bytemuck::{Pod, Zeroable};
use fearless_simd::{Level, dispatch};
use half::f16;

use crate::buffer::{collect, prefetch, zeroed};
use crate::error::Result;
use crate::key::Key;
use crate::rows::{BLOCK, sample_rows};

/// A numpy bool, which may hold any byte.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(transparent)]
pub struct Flag(pub u8);

pub trait Number: Pod + Send + Sync {
    fn to_f64(self) -> f64;
    fn is_nan(self) -> bool;
    /// Whether this is the label -1, 0 or 1.
    fn is(self, label: i8) -> bool;
    /// The [`Key`], widened.
    fn key(self) -> i64;
    fn from_key(key: i64) -> Self;
}

macro_rules! integers {
    ($($integer:ty, $signed:ty;)*) => {$(
        impl Number for $integer {
            #[inline(always)]
            fn to_f64(self) -> f64 {
                self as f64
            }
            #[inline(always)]
            fn is_nan(self) -> bool {
                false
            }
            #[inline(always)]
            fn is(self, label: i8) -> bool {
                Self::try_from(label) == Ok(self)
            }
            #[inline(always)]
            fn key(self) -> i64 {
                // Moves an unsigned range onto the signed one, and leaves a signed one as it is.
                i64::from(!(self as $signed ^ <$signed>::MIN ^ Self::MIN as $signed))
            }
            #[inline(always)]
            fn from_key(key: i64) -> Self {
                (!(key as $signed) ^ <$signed>::MIN ^ Self::MIN as $signed) as Self
            }
        }
    )*};
}

macro_rules! floats {
    ($($float:ty, $signed:ty, $widen:expr;)*) => {$(
        impl Number for $float {
            #[inline(always)]
            fn to_f64(self) -> f64 {
                f64::from($widen(self))
            }
            #[inline(always)]
            fn is_nan(self) -> bool {
                <$float>::is_nan(self)
            }
            #[inline(always)]
            fn is(self, label: i8) -> bool {
                self == Self::from(label)
            }
            #[inline(always)]
            fn key(self) -> i64 {
                let bits = self.to_bits() as $signed;
                i64::from(if bits < 0 { bits & <$signed>::MAX } else { -bits })
            }
            #[inline(always)]
            fn from_key(key: i64) -> Self {
                let key = key as $signed;
                Self::from_bits(if key > 0 { key | <$signed>::MIN } else { key.wrapping_neg() } as _)
            }
        }
    )*};
}

integers! { u8, i8; i8, i8; u16, i16; i16, i16; u32, i32; i32, i32; u64, i64; i64, i64; }
floats! { f16, i16, to_single; f32, i32, identity; f64, i64, identity; }

/// The conversions of `half` take a branch or a call for each value, so no loop of them vectorises.
#[inline(always)]
fn to_single(value: f16) -> f32 {
    const MORE_DIGITS: u32 = f32::MANTISSA_DIGITS - f16::MANTISSA_DIGITS;
    const MORE_BIAS: u32 = ((f32::MAX_EXP - f16::MAX_EXP) as u32) << (f32::MANTISSA_DIGITS - 1);
    const SMALLEST: f32 = f16::MIN_POSITIVE_SUBNORMAL.to_f32_const();
    let (sign, magnitude) = (value.to_bits() & 0x8000, value.to_bits() & 0x7FFF);
    let shifted = u32::from(magnitude) << MORE_DIGITS;
    let bits = if magnitude < f16::MIN_POSITIVE.to_bits() {
        (f32::from(magnitude) * SMALLEST).to_bits()
    } else if magnitude < f16::INFINITY.to_bits() {
        shifted + MORE_BIAS
    } else {
        shifted | f32::INFINITY.to_bits()
    };
    f32::from_bits(bits | u32::from(sign) << u16::BITS)
}

impl Number for Flag {
    #[inline(always)]
    fn to_f64(self) -> f64 {
        f64::from(self.0.min(1))
    }
    #[inline(always)]
    fn is_nan(self) -> bool {
        false
    }
    #[inline(always)]
    fn is(self, label: i8) -> bool {
        self.0.min(1).is(label)
    }
    #[inline(always)]
    fn key(self) -> i64 {
        self.0.min(1).key()
    }
    #[inline(always)]
    fn from_key(key: i64) -> Self {
        Self(u8::from_key(key))
    }
}

macro_rules! columns {
    ($($variant:ident($number:ty)),*) => {
        #[derive(Clone, Copy)]
        pub enum Column<'a> {
            $($variant(&'a [$number])),*
        }
        $(impl<'a> From<&'a [$number]> for Column<'a> {
            fn from(values: &'a [$number]) -> Self {
                Self::$variant(values)
            }
        })*
    };
}

columns!(
    Bool(Flag),
    U8(u8),
    I8(i8),
    U16(u16),
    I16(i16),
    U32(u32),
    I32(i32),
    U64(u64),
    I64(i64),
    F16(f16),
    F32(f32),
    F64(f64)
);

/// Evaluates `$body` with `$values` as a column's slice of some [`Number`].
#[macro_export]
macro_rules! with_values {
    ($column:expr, $values:ident => $body:expr) => {
        $crate::with_values!($column, $values, $body, Bool U8 I8 U16 I16 U32 I32 U64 I64 F16 F32 F64)
    };
    ($column:expr, $values:ident, $body:expr, $($variant:ident)*) => {
        match $column {
            $($crate::column::Column::$variant($values) => $body),*
        }
    };
}

impl<'a> Column<'a> {
    pub fn len(self) -> usize {
        with_values!(self, values => values.len())
    }

    pub fn is_empty(self) -> bool {
        self.len() == 0
    }

    /// The size of one value, in bytes.
    pub fn width(self) -> usize {
        fn width<T>(_: &[T]) -> usize {
            size_of::<T>()
        }
        with_values!(self, values => width(values))
    }

    pub fn bytes(self) -> &'a [u8] {
        with_values!(self, values => bytemuck::cast_slice(values))
    }

    pub fn slice(self, range: Range<usize>) -> Self {
        with_values!(self, values => values[range].into())
    }

    pub fn value(self, row: usize) -> f64 {
        with_values!(self, values => Number::to_f64(values[row]))
    }

    #[inline]
    pub fn key<K: Key>(self, row: usize) -> K {
        K::truncate(with_values!(self, values => values[row].key()))
    }

    /// Writes the keys of some rows.
    pub fn keys_at<K: Key>(self, rows: &[usize], out: &mut [K]) {
        with_values!(self, values => for (out, &row) in out.iter_mut().zip(rows) {
            *out = K::truncate(values[row].key());
        });
    }

    /// The keys of so many [`sample_rows`]. All their cache misses overlap.
    pub fn sample_keys<K: Key>(self, count: usize) -> Result<Vec<K>> {
        let mut keys = zeroed(count)?;
        self.keys_at(&collect(sample_rows(self.len(), count))?, &mut keys);
        Ok(keys)
    }

    /// The score that has this key.
    #[inline]
    pub fn score_of(self, key: i64) -> f64 {
        fn score<T: Number>(_: &[T], key: i64) -> f64 {
            T::from_key(key).to_f64()
        }
        with_values!(self, values => score(values, key))
    }

    /// Fills `out` with the values from row `start` on.
    pub fn read_floats(self, level: Level, start: usize, out: &mut [f64]) {
        with_values!(self, values => dispatch!(level, _ => {
            for (out, &value) in out.iter_mut().zip(&values[start..]) {
                *out = Number::to_f64(value);
            }
        }));
    }

    /// Fills `out` with the codes from row `start` on. Any type but an unsigned one of up to 32 bits
    /// gives a code that is out of every range.
    pub fn read_codes(self, level: Level, start: usize, out: &mut [u32]) {
        #[inline(always)]
        fn widen<T: Copy + Into<u32>>(codes: &[T], out: &mut [u32]) {
            out.iter_mut().zip(codes).for_each(|(out, &code)| *out = code.into());
            prefetch(codes.as_ptr().wrapping_add(2 * out.len()), out.len());
        }
        dispatch!(level, _ => match self {
            Self::U8(codes) => widen(&codes[start..], out),
            Self::U16(codes) => widen(&codes[start..], out),
            Self::U32(codes) => widen(&codes[start..], out),
            _ => out.fill(u32::MAX),
        });
    }

    /// Fills `out` with the keys from row `start` on, and tells whether one was NaN.
    pub fn read_keys<K: Key>(self, level: Level, start: usize, out: &mut [K]) -> bool {
        with_values!(self, values => dispatch!(level, _ => {
            let mut nans = K::truncate(0);
            for (out, &value) in out.iter_mut().zip(&values[start..]) {
                *out = K::truncate(value.key());
                nans = K::truncate(nans.into() + i64::from(Number::is_nan(value)));
            }
            prefetch(values.as_ptr().wrapping_add(start + out.len()), out.len().min(BLOCK));
            nans.into() != 0
        }))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn assert_keys_fall<T: Number>(rising: &[T]) {
        assert!(rising.windows(2).all(|pair| pair[0].key() > pair[1].key()));
        assert!(rising.iter().all(|&value| T::from_key(value.key()).to_f64() == value.to_f64()));
    }

    #[test]
    fn keys_reverse_the_order_and_give_the_score_back() {
        let floats = [f32::NEG_INFINITY, -1.5, -1e-7, 0.0, 1e-7, 0.25, 6e4, f32::INFINITY];
        assert_keys_fall(&floats);
        assert_keys_fall(&floats.map(f64::from));
        assert_keys_fall(&floats.map(f16::from_f32));
        assert_keys_fall(&[i64::MIN, -1, 0, i64::MAX - 1, i64::MAX]);
        assert_keys_fall(&[0, 1, 1 << 63, u64::MAX]);
        assert_keys_fall(&[0, 127, 128, u8::MAX]);
    }

    #[test]
    fn every_half_precision_number_widens_as_the_library_widens_it() {
        for value in (0..=u16::MAX).map(f16::from_bits) {
            let (ours, theirs) = (to_single(value), value.to_f32());
            assert!(ours.to_bits() == theirs.to_bits() || (ours.is_nan() && theirs.is_nan()));
        }
    }

    #[test]
    fn both_zeros_share_a_key() {
        assert_eq!((-0.0_f64).key(), 0.0_f64.key());
        assert_eq!((-0.0_f32).key(), 0.0_f32.key());
    }
}
