//! Counters by score until there are too many scores, and by bucket from then on.

use std::ops::Range;

use fearless_simd::Level;

use super::block::{FloatScores, SketchBlock};
use super::counters::{Counters, PAGE, PAGE_BITS, make_room};
use super::keys::{BIAS, MAX_SHIFT, key_of};
use super::pages::{Pages, bits_to_drop};
use super::scores::{MAX_SCORES, Scores};
use crate::buffer::zeroed;
use crate::column::Column;
use crate::error::{Error, Result};
use crate::rows::{BLOCK, Domain, Reader, Rows};
use crate::workers::ranges;

const FRACTION_BITS: u32 = f64::MANTISSA_DIGITS - 1;

/// Rising scores, or rising buckets of the reference's keys. None is empty.
#[derive(Debug, PartialEq)]
pub enum BinKeys {
    Scores(Vec<f64>),
    Buckets { buckets: Vec<i64>, shift: u32 },
}

/// What a table holds. The reference's `Histogram` describes the fields.
#[derive(Debug, PartialEq)]
pub struct Histogram<A> {
    pub bin_keys: BinKeys,
    pub clicks: Vec<A>,
    pub negatives: Vec<A>,
    pub precision: u32,
    pub size: u64,
}

impl Histogram<u64> {
    pub fn into_weights(self) -> Histogram<f64> {
        let Self { bin_keys, clicks, negatives, precision, size } = self;
        let weights = |counts: Vec<u64>| counts.into_iter().map(|count| count as f64).collect();
        Histogram {
            bin_keys,
            clicks: weights(clicks),
            negatives: weights(negatives),
            precision,
            size,
        }
    }
}

/// A method that changes a table reserves memory first, so that it does all of its work or none.
#[derive(Default)]
pub struct SketchTable<C> {
    scores: Scores<C>,
    /// Set aside while the scores could run over, and in use once `is_bucketed`.
    pages: Option<Pages<C>>,
    /// Room to sort the scores' pages in when they do.
    sorting: Vec<u64>,
    is_bucketed: bool,
    /// A shift that buckets are known to need, if it comes to buckets.
    least_shift: u32,
    /// The union of the scores' bits.
    bits: u64,
    size: u64,
}

impl<C: Counters> SketchTable<C> {
    /// An empty table for a part of a stream, which skips steps that the whole takes anyway.
    pub fn part(level: Level, is_bucketed: bool, least_shift: u32) -> Result<Self> {
        let mut table = Self { least_shift, ..Self::default() };
        if is_bucketed {
            table.reserve_pages()?;
            table.bucketed(level);
        }
        Ok(table)
    }

    pub fn size(&self) -> u64 {
        self.size
    }

    pub fn pages(&self) -> Option<&Pages<C>> {
        self.pages.as_ref().filter(|_| self.is_bucketed)
    }

    pub fn shift(&self) -> Option<u32> {
        self.pages().map(Pages::shift)
    }

    fn reserve(&mut self, more_scores: usize) -> Result<()> {
        if !self.is_bucketed {
            self.scores.reserve(more_scores)?;
            if self.scores.len() + more_scores > MAX_SCORES {
                self.reserve_pages()?;
            }
        }
        Ok(())
    }

    fn reserve_pages(&mut self) -> Result<()> {
        if self.pages.is_none() {
            make_room(&mut self.sorting, MAX_SCORES)?;
            self.pages = Some(Pages::new()?);
        }
        Ok(())
    }

    /// The pages, after moving any scores into them.
    fn bucketed(&mut self, level: Level) -> &mut Pages<C> {
        let pages = self.pages.as_mut().expect("the pages are reserved");
        if !std::mem::replace(&mut self.is_bucketed, true) {
            let (scores, mut sorted) =
                (std::mem::take(&mut self.scores), std::mem::take(&mut self.sorting));
            sorted.extend(scores.values().map(|score| key_of(score) >> PAGE_BITS));
            sorted.sort_unstable();
            pages.coarsen(level, bits_to_drop(sorted.iter().copied()).max(self.least_shift));
            for (score, amounts) in scores.entries() {
                pages.add(level, key_of(score), amounts);
            }
        }
        pages
    }

    fn add(&mut self, level: Level, score: f64, amounts: [C::Amount; 2]) {
        self.bits |= score.to_bits();
        if self.is_bucketed || !self.scores.add(score, amounts) {
            self.bucketed(level).add(level, key_of(score), amounts);
        }
    }

    /// Counts some of the rows, even if the reader sees a bad one: the caller has either checked
    /// them before, or can throw the table away.
    pub fn count(&mut self, rows: &Rows, reader: &mut Reader, range: Range<usize>) -> Result<()> {
        self.reserve(range.len())?;
        let (level, mut block, mut decoded) = (reader.level, SketchBlock::new(), Vec::new());
        for range in ranges(range, BLOCK) {
            let (start, len) = (range.start, range.len());
            reader.clicks(start, &mut block.clicks[..len]);
            let takes_singles = self.pages().is_none_or(Pages::suits_singles);
            let scores = match rows.scores.slice(range) {
                Column::F64(scores) if !C::WEIGHTED => FloatScores::Double(scores),
                Column::F32(scores) if !C::WEIGHTED && takes_singles => FloatScores::Single(scores),
                _ => {
                    decoded.resize(len, 0.0);
                    reader.scores(start, Domain::Real, &mut decoded);
                    if C::WEIGHTED {
                        block.weights.resize(len, 0.0);
                        reader.weights(start, &mut block.weights);
                        block.drop_weightless(level, &mut decoded);
                    }
                    FloatScores::Double(&decoded)
                }
            };
            if self.count_block(level, scores, &mut block) < scores.len() {
                // Shows the NaN to the reader, which scores read in place have bypassed.
                reader.scores(start, Domain::Real, &mut [0.0; BLOCK][..len]);
            }
        }
        Ok(())
    }

    /// Counts what the hot loop can, and the other rows one by one. Returns how many were not NaN.
    fn count_block(&mut self, level: Level, scores: FloatScores, block: &mut SketchBlock) -> usize {
        match self.pages.as_mut().filter(|_| self.is_bucketed) {
            Some(pages) => self.bits |= pages.scatter(level, scores, block),
            None => self.scores.scatter(scores, block),
        }
        let mut counted = scores.len();
        for row in block.missed.drain(..).map(usize::from) {
            let mut amounts = [C::Amount::default(); 2];
            amounts[usize::from(block.clicks[row])] = C::amount(&block.weights, row);
            match scores.at(row) {
                score if score.is_nan() => counted -= 1,
                score => self.add(level, score, amounts),
            }
        }
        self.size += counted as u64;
        counted
    }

    pub fn merge(&mut self, level: Level, other: Self) -> Result<()> {
        if self.size == 0 {
            *self = other;
            return Ok(());
        }
        if let Some(pages) = other.pages() {
            self.reserve_pages()?;
            self.bucketed(level).merge(level, pages);
        } else {
            self.reserve(other.scores.len())?;
            other.scores.entries().for_each(|(score, amounts)| self.add(level, score, amounts));
        }
        self.bits |= other.bits;
        self.size += other.size;
        Ok(())
    }

    pub fn absorb(&mut self, level: Level, histogram: &Histogram<C::Amount>) -> Result<()> {
        let amounts = histogram.negatives.iter().zip(&histogram.clicks).map(|(&o, &c)| [o, c]);
        match histogram.bin_keys {
            _ if histogram.precision > FRACTION_BITS => Err(Error::Misuse("no such precision"))?,
            BinKeys::Buckets { shift, .. } if shift > MAX_SHIFT => {
                Err(Error::Misuse("no such shift"))?;
            }
            BinKeys::Scores(ref scores) => {
                self.reserve(scores.len())?;
                scores.iter().zip(amounts).for_each(|(&s, amounts)| self.add(level, s, amounts));
            }
            BinKeys::Buckets { ref buckets, shift } => {
                self.reserve_pages()?;
                let pages = self.bucketed(level);
                pages.coarsen(level, shift);
                for (&bucket, amounts) in buckets.iter().zip(amounts) {
                    pages.add(level, BIAS.wrapping_add_signed(bucket << shift), amounts);
                }
            }
        }
        self.bits |= 1 << (FRACTION_BITS - histogram.precision);
        self.size += histogram.size;
        Ok(())
    }

    pub fn histogram(&self, level: Level) -> Result<Histogram<C::Amount>> {
        let most = self.pages().map_or(self.scores.len(), |pages| pages.len() * PAGE);
        let (mut clicks, mut negatives) = (zeroed(most)?, zeroed(most)?);
        let bin_keys = if let Some(pages) = self.pages() {
            let (mut buckets, mut len, shift) = (zeroed(most)?, 0, pages.shift());
            pages.visit(level, |first_bucket, page| {
                let first = first_bucket.wrapping_sub(BIAS >> shift) as i64;
                for bin in 0..PAGE {
                    let amounts = [page[bin], page[PAGE + bin]];
                    (buckets[len], [negatives[len], clicks[len]]) = (first + bin as i64, amounts);
                    len += usize::from(amounts != [C::Amount::default(); 2]);
                }
            });
            buckets.truncate(len);
            clicks.truncate(len);
            negatives.truncate(len);
            BinKeys::Buckets { buckets, shift }
        } else {
            let (mut entries, mut scores) = (Vec::new(), zeroed(most)?);
            make_room(&mut entries, most)?;
            entries.extend(self.scores.entries());
            entries.sort_unstable_by(|(a, _), (b, _)| a.total_cmp(b));
            for (bin, entry) in entries.into_iter().enumerate() {
                (scores[bin], [negatives[bin], clicks[bin]]) = entry;
            }
            BinKeys::Scores(scores)
        };
        let precision = FRACTION_BITS.saturating_sub(self.bits.trailing_zeros());
        Ok(Histogram { bin_keys, clicks, negatives, precision, size: self.size })
    }
}
