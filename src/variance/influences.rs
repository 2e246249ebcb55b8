//! Each row's influences on the terms of a call, and their sums over the rows of one class.
//!
//! One vector holds a row's share of its class, and then its influence on each term. A row or a
//! cluster therefore costs the same for any number of terms that fit in the vector.

use bytemuck::Zeroable;
use fearless_simd::prelude::*;
use fearless_simd::{f64x2, f64x4, f64x8};

use super::clusters::{Floats, ROWS};
use crate::probability::LANES;

/// A number for each lane of the widest [`Terms`].
#[derive(Clone, Copy, Default, Zeroable)]
#[repr(C, align(64))]
pub struct ByLane(pub [f64; LANES]);

/// A vector of four or eight lanes.
pub trait Terms<S: Simd>: SimdFloat<S, Element = f64> {
    /// The influences of two neighbouring rows, on the lanes from `first` on.
    fn of_pair(simd: S, rows: &ClassRows, pair: usize, first: usize) -> [Self; 2];

    #[inline(always)]
    fn load(simd: S, lanes: &ByLane) -> Self {
        Self::from_slice(simd, &lanes.0[..Self::LEN])
    }

    #[inline(always)]
    fn store(self, lanes: &mut ByLane) {
        self.store_slice(&mut lanes.0[..Self::LEN]);
    }

    #[inline(always)]
    fn add_to(self, simd: S, totals: &mut ByLane) {
        (Self::load(simd, totals) + self).store(totals);
    }
}

impl<S: Simd> Terms<S> for f64x4<S> {
    /// Loads fill the halves of a vector, so that no shuffle has to cross them, which is slow.
    #[inline(always)]
    fn of_pair(simd: S, rows: &ClassRows, pair: usize, first: usize) -> [Self; 2] {
        let shares = f64x2::load_array_ref(simd, &rows.shares.as_chunks().0[pair]);
        let mut halves = [Self::splat(simd, 0.0); 2];
        for (influences, lane) in halves.iter_mut().zip(first..) {
            let low = f64x2::load_array_ref(simd, &rows.columns[lane].as_chunks().0[pair]);
            let high = f64x2::load_array_ref(simd, &rows.columns[lane + 2].as_chunks().0[pair]);
            let (of_low, of_high) = (rows.centres.0[lane], rows.centres.0[lane + 2]);
            let centres = Self::load_array(simd, [of_low, of_low, of_high, of_high]);
            *influences = (low.combine(high) - centres) * shares.combine(shares);
        }
        let [a, b] = halves;
        [
            Self::load_array(simd, [a[0], b[0], a[2], b[2]]),
            Self::load_array(simd, [a[1], b[1], a[3], b[3]]),
        ]
    }
}

impl<S: Simd> Terms<S> for f64x8<S> {
    #[inline(always)]
    fn of_pair(simd: S, rows: &ClassRows, pair: usize, first: usize) -> [Self; 2] {
        let low = f64x4::of_pair(simd, rows, pair, first);
        let high = f64x4::of_pair(simd, rows, pair, first + LANES / 2);
        [low[0].combine(high[0]), low[1].combine(high[1])]
    }
}

/// The sums over the rows of one class.
#[derive(Clone, Copy, Default)]
pub struct ClassSums {
    pub influences: ByLane,
    /// Over impressions: of the squared influences, and of each influence times its share.
    pub squares: ByLane,
    pub products: ByLane,
    /// Of the squared influences, each over the squared share of the divisor that it leaves.
    pub inflated_squares: ByLane,
}

/// The sums of the first so many rows of one class in a block.
pub type RunningSums = [ByLane; ROWS + 1];

/// What the rows of one class in a block are like.
#[derive(Clone, Copy)]
pub struct ClassRows<'a> {
    /// A column of ones, and then each term's values.
    pub columns: [&'a Floats; LANES],
    pub centres: ByLane,
    /// Each row's share of its class.
    pub shares: &'a Floats,
    /// One over each row's impressions. Without it, the rows have neither weights nor counts.
    pub fractions: Option<&'a Floats>,
    /// How much of each term's divisor the whole class is, if each impression is a cluster and the
    /// rows have weights.
    pub leverages: Option<&'a ByLane>,
}

/// [`ClassSums`] in vectors.
#[derive(Clone, Copy)]
struct Tally<V> {
    influences: V,
    /// Neighbouring rows take turns with them, so that a row need not wait for the one before it.
    squares: [V; 2],
    products: V,
    inflated_squares: V,
}

impl ClassRows<'_> {
    /// Adds the first `len` rows. Those of the other class have a share of 0, like the padding.
    #[inline(always)]
    pub fn add_all<S: Simd, V: Terms<S>>(
        self,
        simd: S,
        len: usize,
        running: &mut RunningSums,
        sums: &mut ClassSums,
    ) {
        let (mut tally, pairs) = (Tally::new(simd), running[1..].as_chunks_mut::<2>().0);
        for (pair, running) in pairs[..len.div_ceil(2).min(ROWS / 2)].iter_mut().enumerate() {
            let influences = V::of_pair(simd, &self, pair, 0);
            for turn in 0..2 {
                self.add_row(simd, 2 * pair + turn, turn, influences[turn], &mut tally);
                tally.influences.store(&mut running[turn]);
            }
        }
        tally.add_to(simd, sums);
    }

    /// Adds the rows at some positions.
    #[inline(always)]
    pub fn add_some<S: Simd, V: Terms<S>>(
        self,
        simd: S,
        rows: impl Iterator<Item = usize>,
        running: &mut RunningSums,
        sums: &mut ClassSums,
    ) {
        let (mut tally, centres) = (Tally::new(simd), V::load(simd, &self.centres));
        for (row, running) in rows.zip(&mut running[1..]) {
            let values = V::from_fn(
                simd,
                #[inline(always)]
                |lane| self.columns[lane][row],
            );
            self.add_row(simd, row, 0, (values - centres) * self.shares[row], &mut tally);
            tally.influences.store(running);
        }
        tally.add_to(simd, sums);
    }

    #[inline(always)]
    fn add_row<S: Simd, V: Terms<S>>(
        &self,
        simd: S,
        row: usize,
        turn: usize,
        influences: V,
        tally: &mut Tally<V>,
    ) {
        let (share, squares) = (self.shares[row], &mut tally.squares[turn]);
        tally.influences += influences;
        let Some(fractions) = self.fractions else {
            return *squares = influences.mul_add(influences, *squares);
        };
        let of_impression = influences * fractions[row];
        *squares = of_impression.mul_add(influences, *squares);
        tally.products = of_impression.mul_add(V::splat(simd, share), tally.products);
        if let Some(leverages) = self.leverages {
            let left = V::splat(simd, 1.0) - V::load(simd, leverages) * (share * fractions[row]);
            let inflated = of_impression * influences / (left * left);
            tally.inflated_squares += inflated;
        }
    }
}

impl<V> Tally<V> {
    #[inline(always)]
    fn new<S: Simd>(simd: S) -> Self
    where
        V: Terms<S>,
    {
        let zero = V::splat(simd, 0.0);
        Self { influences: zero, squares: [zero; 2], products: zero, inflated_squares: zero }
    }

    #[inline(always)]
    fn add_to<S: Simd>(self, simd: S, sums: &mut ClassSums)
    where
        V: Terms<S>,
    {
        self.influences.add_to(simd, &mut sums.influences);
        (self.squares[0] + self.squares[1]).add_to(simd, &mut sums.squares);
        self.products.add_to(simd, &mut sums.products);
        self.inflated_squares.add_to(simd, &mut sums.inflated_squares);
    }
}
