//! Finds where a query's clicks rank, down to some depth.

use std::ops::Range;

use fearless_simd::{Level, Simd};

use crate::buffer::scratch;
use crate::error::Result;
use crate::key::Key;
use crate::ranking::bucket_scratch::Binning;
use crate::ranking::few_clicks::{self, FEW_CLICKS};
use crate::ranking::groups::Batch;

/// The fewest columns that a long query is folded into, in search of a bound.
const MIN_COLUMNS: usize = 64;

/// The rows that have one score, of which at least one is a click.
#[derive(Clone, Copy)]
pub struct Tie {
    pub above: usize,
    pub rows: usize,
    pub clicks: usize,
}

#[derive(Default)]
pub struct TieFinder<K> {
    ties: Vec<Tie>,
    /// For each click, the rows above it and those that tie with it.
    click_ranks: Vec<(usize, usize)>,
    best: Vec<K>,
}

impl<K: Key> TieFinder<K> {
    /// Lists from the top at least the ties within `depth`, for a run with so many `clicks`.
    #[inline(always)]
    pub fn find<S: Simd>(
        &mut self,
        simd: S,
        level: Level,
        batch: &mut Batch<K>,
        run: Range<usize>,
        clicks: usize,
        depth: usize,
    ) -> Result<&[Tie]> {
        let (keys, flags, len) = (&batch.keys[run.start..], &batch.clicks[run.start..], run.len());
        let (mut bound, mut candidates) = (K::LAST, clicks);
        if clicks > FEW_CLICKS && depth < len / 2 {
            (bound, candidates) = (self.bound(&keys[..len], depth)?, 0);
            for (&key, &click) in keys[..len].iter().zip(flags) {
                candidates += usize::from(click & u8::from(key <= bound));
            }
        }
        self.ties.clear();
        if candidates > FEW_CLICKS {
            self.histogram(level, batch, run, depth)?;
            return Ok(&self.ties);
        }

        let click_ranks = scratch(&mut self.click_ranks, FEW_CLICKS)?;
        let (mut count, mut ranks, mut most_tied) = (0, 0_u64, 1);
        few_clicks::for_each(
            simd,
            flags,
            len,
            #[inline(always)]
            |row| {
                if keys[row] <= bound {
                    let (above, tied) = few_clicks::rank(simd, keys, len, keys[row]);
                    (click_ranks[count], count) = ((above, tied), count + 1);
                    (ranks, most_tied) = (ranks | 1 << above.min(63), most_tied.max(tied));
                }
            },
        );
        if most_tied == 1 && depth < 64 {
            // A bit for each rank puts them in order for nothing.
            ranks &= (1 << depth) - 1;
            while ranks != 0 {
                self.ties.push(Tie { above: ranks.trailing_zeros() as usize, rows: 1, clicks: 1 });
                ranks &= ranks - 1;
            }
        } else {
            click_ranks[..count].sort_unstable_by_key(|&(above, _)| above);
            for tie in click_ranks[..count].chunk_by(|a, b| a.0 == b.0) {
                self.ties.push(Tie { above: tie[0].0, rows: tie[0].1, clicks: tie.len() });
            }
        }
        Ok(&self.ties)
    }

    /// A key that at least `depth` rows reach, and seldom many more: it is so far down the best
    /// keys of the columns that the run is folded into.
    #[inline(always)]
    fn bound(&mut self, keys: &[K], depth: usize) -> Result<K> {
        let best = scratch(&mut self.best, (2 * depth).max(MIN_COLUMNS))?;
        best.fill(K::LAST);
        for line in keys.chunks(best.len()) {
            best.iter_mut().zip(line).for_each(|(best, &key)| *best = Ord::min(*best, key));
        }
        Ok(*best.select_nth_unstable(depth - 1).1)
    }

    fn histogram(
        &mut self,
        level: Level,
        batch: &mut Batch<K>,
        run: Range<usize>,
        depth: usize,
    ) -> Result<()> {
        batch.load(run)?;
        let mut above = 0;
        for bin in batch.bucket.histogram(level, Binning::AroundClicks, false)?.weights {
            let [negatives, clicks] = bin.map(|count| count as i64 as usize);
            if above >= depth {
                break;
            } else if clicks > 0 {
                self.ties.try_reserve(1)?;
                self.ties.push(Tie { above, rows: negatives + clicks, clicks });
            }
            above += negatives + clicks;
        }
        Ok(())
    }
}
