//! Counters by score until there are too many scores, and by bucket from then on.

use std::ops::Range;

use fearless_simd::{Level, dispatch};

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
pub enum Places {
    Scores(Vec<f64>),
    Buckets { buckets: Vec<i64>, shift: u32 },
}

/// What a table holds. The reference's `Histogram` describes the fields.
#[derive(Debug, PartialEq)]
pub struct Histogram<A> {
    pub places: Places,
    pub clicks: Vec<A>,
    pub others: Vec<A>,
    pub precision: u32,
    pub size: u64,
}

impl Histogram<u64> {
    pub fn into_weights(self) -> Histogram<f64> {
        let Self { places, clicks, others, precision, size } = self;
        let weights = |counts: Vec<u64>| counts.into_iter().map(|count| count as f64).collect();
        Histogram { places, clicks: weights(clicks), others: weights(others), precision, size }
    }
}

/// A method that changes a table reserves memory first, so that it does all of its work or none.
#[derive(Default)]
pub struct Table<C> {
    scores: Scores<C>,
    /// Set aside while the scores could run over, and in use once `is_bucketed`.
    pages: Option<Pages<C>>,
    /// Room to sort the scores' pages in when they do.
    sorting: Vec<u64>,
    is_bucketed: bool,
    /// The union of the scores' bits.
    bits: u64,
    size: u64,
}

impl<C: Counters> Table<C> {
    /// An empty table that starts with buckets, if given their shift.
    pub fn new(level: Level, shift: Option<u32>) -> Result<Self> {
        let mut table = Self::default();
        if let Some(shift) = shift {
            table.reserve_pages()?;
            table.bucketed(level).coarsen(level, shift);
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
            pages.coarsen(level, bits_to_drop(sorted.iter().copied()));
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

    /// Counts some of the rows. It fails midway only on a NaN score, with `InputChanged`: a caller
    /// has either checked the rows before, or can throw the table away.
    pub fn count(&mut self, rows: &Rows, reader: &mut Reader, range: Range<usize>) -> Result<()> {
        self.reserve(range.len())?;
        let level = reader.level;
        let (mut clicks, mut codes, mut missed) = ([0; BLOCK], [0; BLOCK], [0; BLOCK]);
        let (mut scores, mut weights) = ([0.0; BLOCK], [0.0; BLOCK]);
        for block in ranges(range, BLOCK) {
            let (mut len, mut misses) = (block.len(), 0);
            let miss = |row: usize| {
                missed[misses] = row as u16;
                misses += 1;
            };
            reader.clicks(block.start, &mut clicks[..len]);
            let mut pages = self.pages.as_mut().filter(|_| self.is_bucketed);
            let window = pages.as_mut().map(|pages| pages.window());
            let singles = match rows.scores {
                Column::F32(all) if !C::WEIGHTED && window.is_some_and(|w| w.suits_singles()) => {
                    Some(&all[block.clone()])
                }
                _ => None,
            };
            if singles.is_none() {
                reader.scores(block.start, Domain::Real, &mut scores[..len]);
            }
            if C::WEIGHTED {
                reader.weights(block.start, &mut weights[..len]);
                len = drop_weightless(level, &mut clicks, &mut scores, &mut weights[..len]);
            }
            if let Some((pages, window)) = pages.zip(window) {
                self.bits |= match singles {
                    Some(singles) => window.encode_singles(level, singles, &clicks, &mut codes),
                    None => window.encode(level, &scores[..len], &clicks, &mut codes[..len]),
                };
                pages.scatter(&codes[..len], &weights, miss);
            } else {
                self.scores.scatter(&scores[..len], &clicks, &weights, miss);
            }
            for row in missed[..misses].iter().map(|&row| usize::from(row)) {
                let score = singles.map_or(scores[row], |singles| singles[row].into());
                if score.is_nan() {
                    return Err(Error::InputChanged);
                }
                let mut amounts = [C::Amount::default(); 2];
                amounts[usize::from(clicks[row])] = C::amount(weights[row]);
                self.add(level, score, amounts);
            }
            self.size += len as u64;
        }
        Ok(())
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
        let amounts = histogram.others.iter().zip(&histogram.clicks).map(|(&o, &c)| [o, c]);
        match histogram.places {
            _ if histogram.precision > FRACTION_BITS => Err(Error::Misuse("no such precision"))?,
            Places::Buckets { shift, .. } if shift > MAX_SHIFT => {
                Err(Error::Misuse("no such shift"))?;
            }
            Places::Scores(ref scores) => {
                self.reserve(scores.len())?;
                scores.iter().zip(amounts).for_each(|(&s, amounts)| self.add(level, s, amounts));
            }
            Places::Buckets { ref buckets, shift } => {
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
        let (mut clicks, mut others) = (zeroed(most)?, zeroed(most)?);
        let places = if let Some(pages) = self.pages() {
            let (mut buckets, mut len, shift) = (zeroed(most)?, 0, pages.shift());
            pages.visit(level, |first_bucket, page| {
                let first = first_bucket.wrapping_sub(BIAS >> shift) as i64;
                for place in 0..PAGE {
                    let amounts = [page[place], page[PAGE + place]];
                    (buckets[len], [others[len], clicks[len]]) = (first + place as i64, amounts);
                    len += usize::from(amounts != [C::Amount::default(); 2]);
                }
            });
            buckets.truncate(len);
            clicks.truncate(len);
            others.truncate(len);
            Places::Buckets { buckets, shift }
        } else {
            let (mut entries, mut scores) = (Vec::new(), zeroed(most)?);
            make_room(&mut entries, most)?;
            entries.extend(self.scores.entries());
            entries.sort_unstable_by(|(a, _), (b, _)| a.total_cmp(b));
            for (place, entry) in entries.into_iter().enumerate() {
                (scores[place], [others[place], clicks[place]]) = entry;
            }
            Places::Scores(scores)
        };
        let precision = FRACTION_BITS.saturating_sub(self.bits.trailing_zeros());
        Ok(Histogram { places, clicks, others, precision, size: self.size })
    }
}

/// Moves the rows that have weight to the front, and counts them. The others must take no place.
fn drop_weightless(
    level: Level,
    clicks: &mut [u8],
    scores: &mut [f64],
    weights: &mut [f64],
) -> usize {
    if dispatch!(level, _ => weights.iter().fold(true, |all, &weight| all & (weight > 0.0))) {
        return weights.len();
    }
    let mut kept = 0;
    for row in 0..weights.len() {
        (clicks[kept], scores[kept], weights[kept]) = (clicks[row], scores[row], weights[row]);
        kept += usize::from(weights[kept] > 0.0);
    }
    kept
}
