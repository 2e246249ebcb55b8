//! Ranks many rows among few pivots, most of them with one load and a population count.
//!
//! A [`Scale`] divides the scores into some tens of cells for each pivot, and a bitmap has one bit
//! for each cell. Each pivot sets the bit of its cell, or else the next clear bit in the same word.
//! A word also holds the number of pivots in all earlier words.
//!
//! - If a row's bit is clear, its cell has no pivot. The pivots before the row are then those of
//!   the earlier words, and one for each earlier bit of its own word.
//! - A row whose bit is set is a *hit*. One vector comparison ranks it among its word's pivots.
//! - A word with too many pivots for that comparison is *crowded*, mostly because of ties. All its
//!   rows are hits, and a binary search of its distinct pivots ranks them.
//!
//! Ranks are doubled, as in [`RankIndex`](super::rank_index::RankIndex).

use std::hint::select_unpredictable;
use std::ops::Range;

use bytemuck::{Pod, Zeroable};
use fearless_simd::prelude::*;
use fearless_simd::{Level, dispatch, i32x16, u32x16};

use super::rank_index::compare;
use super::scale::{LANES, Scale};
use crate::buffer::{pieces, prefetch, scratch, zeroed};
use crate::column::{Column, Number};
use crate::error::Result;
use crate::key::Key;
use crate::marks::list_bits;
use crate::partition::{PartitionPlan, Partitioned, gather};
use crate::rows::{BLOCK, Reader, Seen, for_each_position};
use crate::workers::Workers;

pub const CELLS_PER_WORD: usize = u32::BITS as usize;
/// The words that one task builds. They stay in the first-level cache meanwhile.
const PART_WORDS: usize = 1 << 11;
const PART_CELLS: u32 = (PART_WORDS * CELLS_PER_WORD) as u32;
/// A word with more pivots than this is crowded.
const WINDOW: usize = 8;
const CROWDED: u32 = 1 << 31;
/// The rows whose hits make one mask.
const MASK_ROWS: usize = u64::BITS as usize;
/// Each stage of a look-up runs this many vectors of rows ahead of the next.
const AHEAD: usize = 3;
/// Few masks have more hits than this.
const HITS_AT_ONCE: usize = 8;

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C, align(8))]
struct Word {
    /// The number of pivots in earlier words, plus [`CROWDED`] if this word is crowded.
    start: u32,
    /// A bit for each cell. A crowded word has its number among its part's crowded words here.
    bits: u32,
}

/// A distinct pivot, with the number of pivots before it and the number up to its last copy.
struct Tie<K> {
    key: K,
    before: u32,
    through: u32,
}

/// What belongs to one run of [`PART_WORDS`] words.
struct Part<K> {
    /// Where its pivots lie in the index.
    pivots: Range<usize>,
    /// The sorted ties of its crowded words, and each of those words' range among them.
    ties: Vec<Tie<K>>,
    crowds: Vec<Range<usize>>,
}

pub struct BitmapIndex<K> {
    scale: Scale,
    words: Vec<Word>,
    /// In the order of their words, and followed by one [`WINDOW`] of padding.
    pivots: Vec<K>,
    parts: Vec<Part<K>>,
}

impl<K: Key> BitmapIndex<K> {
    /// `scores` tells the type of the scores that the `pivots` are the keys of.
    pub fn new(workers: &Workers, scale: Scale, scores: Column, pivots: &[K]) -> Result<Self> {
        let level = workers.level;
        let word_count = scale.cell_count().div_ceil(CELLS_PER_WORD);
        // The radix pass takes partitions in pairs.
        let partitions = word_count.div_ceil(PART_WORDS).next_multiple_of(2);
        let plan =
            PartitionPlan { rows: pivots.len(), partitions, with_payload: true, restorable: false };
        let (by_part, _) = Partitioned::<K, u32>::new(workers, &plan, |block| {
            block.keys.copy_from_slice(&pivots[block.start..][..block.keys.len()]);
            scale.cells_of_keys(level, scores, block.keys, block.payload);
            for (partition, cell) in block.partitions.iter_mut().zip(&mut *block.payload) {
                (*partition, *cell) = ((*cell / PART_CELLS) as u16, *cell % PART_CELLS);
            }
            Seen::default()
        })?;

        let Partitioned { keys, payload, layout } = &by_part;
        let (mut words, mut ordered) = (zeroed(word_count)?, zeroed(pivots.len() + WINDOW)?);
        ordered[pivots.len()..].fill(K::LAST);
        let mut end = 0;
        let outputs = pieces(&mut ordered, layout.sizes.iter().copied()).map(|ordered| {
            end += ordered.len();
            (end - ordered.len(), ordered)
        });
        let tasks = words.chunks_mut(PART_WORDS).zip(outputs).enumerate();
        let parts = workers.map_with(tasks, |cells, (part, (words, (start, ordered)))| {
            let cells = scratch(cells, ordered.len())?;
            gather(layout.read(payload, part), cells);
            Part::build(layout.read(keys, part), cells, start, words, ordered)
        })?;
        Ok(Self { scale, words, pivots: ordered, parts })
    }

    pub fn pivot_count(&self) -> usize {
        self.pivots.len() - WINDOW
    }

    /// Runs of pivots, each with the number of pivots before it. The runs are in the order of their
    /// keys, and none is empty. Within a run, only the words are in order.
    pub fn runs(&self) -> impl Iterator<Item = (usize, &[K])> {
        let ranges = self.parts.iter().map(|part| part.pivots.clone());
        ranges.filter(|run| !run.is_empty()).map(|run| (run.start, &self.pivots[run]))
    }

    /// A thread's working space for ranking the rows of `scores`.
    pub fn ranker<'a>(&'a self, level: Level, scores: Column<'a>) -> Ranker<'a, K> {
        Ranker {
            index: self,
            level,
            scores,
            cells: [0; BLOCK],
            words: [Word::zeroed(); BLOCK],
            ranks: [0; BLOCK],
            hits: [0; BLOCK + HITS_AT_ONCE],
            hit_keys: [K::zeroed(); BLOCK],
            hit_count: 0,
        }
    }

    #[inline(always)]
    fn rank_in_window<S: Simd>(&self, simd: S, word: Word, key: K) -> u32 {
        let window = &self.pivots[word.start as usize..][..WINDOW];
        let (mut before, mut through) = (word.start, word.start + WINDOW as u32);
        // What the window takes in from later words lies after the key.
        for pivots in window.chunks_exact(K::WINDOW) {
            let (are_before, are_after) = compare(simd, pivots, key);
            before += are_before.to_bitmask().count_ones();
            through -= are_after.to_bitmask().count_ones();
        }
        // The last key of all ties with the padding.
        before + through.min(self.pivot_count() as u32)
    }

    #[inline(always)]
    fn rank_in_crowd(&self, cell: u32, word: Word, key: K) -> u32 {
        let part = &self.parts[(cell / PART_CELLS) as usize];
        let ties = &part.ties[part.crowds[word.bits as usize].clone()];
        let tie = &ties[ties[..ties.len() - 1].partition_point(|tie| tie.key < key)];
        select_unpredictable(key <= tie.key, tie.before, tie.through)
            + select_unpredictable(key < tie.key, tie.before, tie.through)
    }
}

impl<K: Key> Part<K> {
    /// Fills the part's `words`, and writes its pivots to `ordered` by a counting sort. `cells`
    /// holds each pivot's cell within the part, and `start` pivots lie in earlier parts.
    fn build<'a>(
        pages: impl Iterator<Item = &'a [K]>,
        cells: &mut [u32],
        start: usize,
        words: &mut [Word],
        ordered: &mut [K],
    ) -> Result<Self> {
        for_each_position(cells, |cell| {
            let word = &mut words[cell / CELLS_PER_WORD];
            word.start += 1;
            // The addition carries to the next clear bit. A carry out of the word is lost, but
            // every later row of the word is then a hit.
            word.bits |= word.bits.wrapping_add(1 << (cell % CELLS_PER_WORD));
        });
        let (mut crowded, mut end) = (Vec::new(), start as u32);
        for (index, word) in words.iter_mut().enumerate() {
            if word.start as usize > WINDOW {
                crowded.push((index, word.start as usize));
            }
            end += word.start;
            word.start = end;
        }
        // In two loops, so that no read of a word waits on the address of a write.
        for cell in &mut *cells {
            let word = &mut words[*cell as usize / CELLS_PER_WORD];
            word.start -= 1;
            *cell = word.start - start as u32;
        }
        let mut positions = cells.iter();
        for page in pages {
            page.iter().zip(&mut positions).for_each(|(&key, &at)| ordered[at as usize] = key);
        }

        let mut part = Self { pivots: start..end as usize, ties: Vec::new(), crowds: Vec::new() };
        for (index, len) in crowded {
            let word = &mut words[index];
            let number =
                part.add_crowd(&mut ordered[word.start as usize - start..][..len], word.start)?;
            *word = Word { start: word.start | CROWDED, bits: number };
        }
        Ok(part)
    }

    /// Lists the ties of a crowded word that has `before` pivots before it, and returns its number.
    fn add_crowd(&mut self, pivots: &mut [K], mut before: u32) -> Result<u32> {
        pivots.sort_unstable();
        let first = self.ties.len();
        for tied in pivots.chunk_by(|a, b| a == b) {
            let through = before + tied.len() as u32;
            self.ties.try_reserve(1)?;
            self.ties.push(Tie { key: tied[0], before, through });
            before = through;
        }
        self.crowds.push(first..self.ties.len());
        Ok(self.crowds.len() as u32 - 1)
    }
}

/// Ranks up to a [`BLOCK`] of rows at a time. The steps are separate loops over the block, so
/// that many loads that miss the cache are under way at once.
pub struct Ranker<'a, K> {
    index: &'a BitmapIndex<K>,
    level: Level,
    scores: Column<'a>,
    cells: [u32; BLOCK],
    words: [Word; BLOCK],
    ranks: [u32; BLOCK],
    /// The positions of the hits in the block, and their keys.
    hits: [usize; BLOCK + HITS_AT_ONCE],
    hit_keys: [K; BLOCK],
    hit_count: usize,
}

impl<K: Key> Ranker<'_, K> {
    /// The doubled ranks of a block of rows. The reader notes a missing score.
    pub fn rank_rows(&mut self, reader: &mut Reader, block: Range<usize>) -> &[u32] {
        let scores = self.scores.slice(block.clone());
        let any_nan = match scores {
            Column::F32(scores) => self.look_up_floats(scores),
            Column::F64(scores) => self.look_up_floats(scores),
            _ => {
                let keys = &mut [K::FIRST; BLOCK][..block.len()];
                reader.keys(block.start, keys);
                return self.rank_keys(keys);
            }
        };
        reader.seen.note(Seen::BAD_SCORE, any_nan);
        scores.keys_at(&self.hits[..self.hit_count], &mut self.hit_keys);
        self.rank_hits();
        &self.ranks[..block.len()]
    }

    /// Returns whether a score was NaN.
    fn look_up_floats<T: Number>(&mut self, scores: &[T]) -> bool {
        let (vectors, rest) = scores.as_chunks::<LANES>();
        if !rest.is_empty() {
            self.index.scale.cells_of_scores(
                self.level,
                rest,
                &mut self.cells[LANES * vectors.len()..],
            );
        }
        self.look_up(scores.len(), vectors);
        dispatch!(self.level, _ => {
            // A count of the keys' width vectorises best.
            let count =
                |nans: K, &score: &T| K::truncate(nans.into() + i64::from(Number::is_nan(score)));
            scores.iter().fold(K::default(), count) != K::default()
        })
    }

    /// The doubled ranks of a block of keys.
    pub fn rank_keys(&mut self, keys: &[K]) -> &[u32] {
        self.index.scale.cells_of_keys(self.level, self.scores, keys, &mut self.cells);
        self.look_up::<f32>(keys.len(), &[]);
        for (key, &hit) in self.hit_keys.iter_mut().zip(&self.hits[..self.hit_count]) {
            *key = keys[hit];
        }
        self.rank_hits();
        &self.ranks[..keys.len()]
    }

    /// The work that the last block's hits took, where a search counts as two comparisons.
    pub fn comparisons(&self) -> usize {
        let hits = &self.hits[..self.hit_count];
        hits.len() + hits.iter().filter(|&&hit| self.words[hit].start >= CROWDED).count()
    }

    /// Ranks the first `len` rows as if none were a hit, and lists the hits.
    ///
    /// It finds the cells of the first rows from their `scores`. Those of any others must be there.
    fn look_up<T: Number>(&mut self, len: usize, scores: &[[T; LANES]]) {
        let Self { index, cells, words, ranks, hits, .. } = self;
        let mut masks = [0_u64; BLOCK / MASK_ROWS];
        let count = dispatch!(self.level, simd => {
            let (bitmap, cells) = (&index.words[..], cells.as_chunks_mut::<LANES>().0);
            let (words, ranks) = (words.as_chunks_mut::<LANES>().0, ranks.as_chunks_mut().0);
            let lane_masks: &mut [u16] = bytemuck::cast_slice_mut(&mut masks);
            // The cells after `len` are left from an earlier block, so they too are in range.
            let (steps, scale) = (len.div_ceil(LANES).min(BLOCK / LANES), index.scale);
            let scores = &scores[..scores.len().min(steps)];
            // One loop does all three, so that the arithmetic goes on while the loads wait.
            for step in 0..steps + 2 * AHEAD {
                if let Some(scores) = scores.get(step) {
                    prefetch(scores.as_ptr().wrapping_add(BLOCK), LANES);
                    scale.cells(simd, scores).store_array(&mut cells[step]);
                }
                if let Some(step) = step.checked_sub(AHEAD).filter(|&step| step < steps) {
                    for (word, &cell) in words[step].iter_mut().zip(&cells[step]) {
                        *word = bitmap[cell as usize / CELLS_PER_WORD];
                    }
                }
                if let Some(step) = step.checked_sub(2 * AHEAD) {
                    let hits = rank_by_bits(simd, &cells[step], &words[step], &mut ranks[step]);
                    lane_masks[step] = hits.to_le();
                }
            }
            list_bits::<HITS_AT_ONCE>(&masks.map(u64::from_le), 0, hits)
        });
        self.hit_count = hits[..count].partition_point(|&hit| hit < len);
    }

    fn rank_hits(&mut self) {
        let Self { index, cells, words, ranks, hits, hit_keys, hit_count, .. } = self;
        let index = *index;
        let hits = hits[..*hit_count].iter().zip(&*hit_keys);
        dispatch!(self.level, simd => {
            for (&hit, &key) in hits {
                let (hit, word) = (hit % BLOCK, words[hit % BLOCK]);
                ranks[hit] = match word.start < CROWDED {
                    true => index.rank_in_window(simd, word, key),
                    false => index.rank_in_crowd(cells[hit], word, key),
                };
            }
        });
    }
}

/// Writes the doubled ranks of one vector of rows, and returns a bit for each row that is a hit.
/// The ranks of the hits are wrong.
#[inline(always)]
fn rank_by_bits<S: Simd>(
    simd: S,
    cells: &[u32; LANES],
    words: &[Word; LANES],
    ranks: &mut [u32; LANES],
) -> u16 {
    let [low, high]: &[[u32; LANES]; 2] = bytemuck::cast_ref(words);
    let (starts, bits) =
        u32x16::load_array_ref(simd, low).deinterleave(u32x16::load_array_ref(simd, high));
    // Shifts out the later cells' bits, which puts the row's own bit at the top.
    let earlier = bits << (!u32x16::load_array_ref(simd, cells) & (u32::BITS - 1));
    let before = starts + earlier.count_ones();
    (before + before).store_array(ranks);
    let tops: i32x16<S> = (earlier | starts).bitcast();
    tops.simd_lt(0).to_bitmask() as u16
}
