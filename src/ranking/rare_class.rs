//! The rows of the rarer class, usually the clicks, and the choice of whether to index them.
//!
//! When one class is rare, the other needs no radix pass: a [`BitmapIndex`] of the rare class ranks
//! every row where it stands.

use std::ops::Range;

use super::bitmap_index::{BitmapIndex, CELLS_PER_WORD};
use super::scale::{Samples, Scale};
use crate::buffer::zeroed;
use crate::error::Result;
use crate::key::Key;
use crate::marks::Marks;
use crate::rows::{BLOCK, Domain, Rows, sample_rows};
use crate::workers::{Workers, ranges};

/// A class is rare up to one row in this many. Beyond that, the radix pass is quicker.
pub const RARE_SHARE: usize = 24;
/// The index of a larger class leaves the third-level cache.
const MAX_PIVOTS: usize = 1 << 20;
/// With fewer rows, sampling takes longer than the index saves.
const MIN_ROWS: usize = 1 << 15;
/// The bitmap has a word for each pivot. While it fits in the second-level cache, which these many
/// words do, it has up to so many words for each pivot, and fewer rows are hits.
const CACHED_WORDS: usize = 1 << 15;
const MAX_WORDS_PER_PIVOT: usize = 4;
/// With this many pivots, the bitmap has left that cache anyway. A larger one is then no slower to
/// read, so each pivot gets two words.
const LARGE_INDEX: usize = 1 << 16;
/// The index is given up if, by the samples, a larger share of the rows would share a cell with a
/// pivot, or the rows would take more comparisons each. Ties and tight clusters cause that.
const MAX_COLLISION_SHARE: f64 = 0.5;
const MAX_COMPARISONS: f64 = 0.75;
/// If each row ties with one pivot, the first sample for ties has about this many tied rows.
const FIRST_TIES: usize = 8;
/// The least rows of one task of a pass past an index, and the most tasks.
const TASK_ROWS: usize = 16 * BLOCK;
const MAX_TASKS: usize = 1024;

/// The rows of one class.
pub struct ClassRows<K> {
    pub class: usize,
    pub marks: Marks,
    /// In the order of the rows. A missing score is left for the pass over all rows to find.
    pub keys: Vec<K>,
}

/// The rarer class by a sample, and an estimate of its number of rows.
pub fn estimate_rarer_class(rows: &Rows) -> (usize, usize) {
    let sampled = (rows.len() / 512).clamp(128, 1024);
    let is_click = |&row: &usize| rows.labels.value(row) == 1.0;
    let clicks = sample_rows(rows.len(), sampled).filter(is_click).count();
    (usize::from(2 * clicks <= sampled), clicks.min(sampled - clicks) * rows.len() / sampled)
}

/// The tasks of a pass over all rows. They depend on the rows alone.
pub fn tasks(rows: &Rows) -> impl ExactSizeIterator<Item = Range<usize>> + Clone + use<> {
    ranges(0..rows.len(), TASK_ROWS.max(rows.len() / MAX_TASKS).next_multiple_of(BLOCK))
}

/// Checks every label, and marks the rows of one class.
pub fn mark_class(workers: &Workers, rows: &Rows, class: usize) -> Result<Marks> {
    let level = workers.level;
    let (marks, seen) = Marks::new(workers, rows.len(), class as u8, |block, clicks| {
        let mut reader = rows.reader(level);
        reader.clicks(block.start, clicks);
        reader.seen
    })?;
    rows.verify(workers, Domain::Real, seen)?;
    Ok(marks)
}

impl<K: Key> ClassRows<K> {
    pub fn read(workers: &Workers, rows: &Rows, class: usize, marks: Marks) -> Result<Self> {
        let mut keys = zeroed(marks.count())?;
        marks.read(workers, &mut keys, |marked, keys| rows.scores.keys_at(marked, keys))?;
        Ok(Self { class, marks, keys })
    }
}

/// An index of some `keys`, unless the scores of the `rows` are such that it would be slow.
pub fn index_of_pivots<K: Key>(
    workers: &Workers,
    rows: &Rows,
    keys: &[K],
) -> Result<Option<BitmapIndex<K>>> {
    let (pivots, sampled) = (keys.len(), (rows.len() / 4096).clamp(48, 256));
    let mut samples = Samples {
        pivots: sample_rows(pivots, sampled.min(pivots)).map(|at| keys[at]).collect(),
        rows: rows.scores.sample_keys(sampled)?,
    };
    samples.pivots.sort_unstable();
    samples.rows.sort_unstable();
    let words = match pivots < LARGE_INDEX {
        true => {
            CACHED_WORDS.min(rows.len() / RARE_SHARE).clamp(pivots, MAX_WORDS_PER_PIVOT * pivots)
        }
        false => (2 * pivots).min(MAX_PIVOTS.max(pivots)),
    };
    let fit =
        Scale::fit(workers.level, rows.scores, &samples, pivots, words.max(1) * CELLS_PER_WORD);
    let Some((scale, _)) = fit.filter(|&(_, share)| share <= MAX_COLLISION_SHARE) else {
        return Ok(None);
    };
    let index = BitmapIndex::new(workers, scale, rows.scores, keys)?;

    // Two small samples miss most ties, so the rows' sample is tried on the index itself.
    let mut ranker = index.ranker(workers.level, rows.scores);
    ranker.rank_keys(&samples.rows);
    let is_quick = ranker.comparisons() as f64 <= MAX_COMPARISONS * sampled as f64;
    Ok(is_quick.then_some(index))
}

/// Whether so many rows would tie with one of the `pivots` that their index would be given up.
///
/// The sample grows only while its ties suggest that a row ties with more than one pivot. Scores
/// without ties therefore cost one small sample.
pub fn has_many_ties<K: Key>(rows: &Rows, pivots: usize) -> Result<bool> {
    let mut sampled = (FIRST_TIES * pivots).isqrt();
    while (1..=pivots / 2).contains(&sampled) {
        let mut keys = rows.scores.sample_keys::<K>(sampled)?;
        keys.sort_unstable();
        let tied: usize = keys.chunk_by(K::eq).map(<[K]>::len).filter(|&len| len > 1).sum();
        let tied_share = tied as f64 / sampled as f64;
        // A tied row needs a search, which counts as two comparisons.
        if 2.0 * tied_share > MAX_COMPARISONS {
            return Ok(true);
        }
        if tied_share < sampled as f64 / pivots as f64 {
            break;
        }
        sampled *= 3;
    }
    Ok(false)
}

/// Which rare class a metric can use.
#[derive(Clone, Copy)]
pub enum Needed {
    EitherClass,
    /// The clicks, if there are at least so many.
    Clicks(usize),
}

/// The rare class and its index, if a class has at most one row in `share` and its index will be
/// quick.
pub fn index_rare_class<K: Key>(
    workers: &Workers,
    rows: &Rows,
    needed: Needed,
    share: usize,
) -> Result<Option<(ClassRows<K>, BitmapIndex<K>)>> {
    // Scores of 16 bits or fewer are mostly ties.
    if rows.len() < MIN_ROWS || rows.scores.width() <= 2 {
        return Ok(None);
    }
    let (class, estimate) = estimate_rarer_class(rows);
    let least = match needed {
        Needed::EitherClass => 0,
        Needed::Clicks(least) if class == 1 => least,
        Needed::Clicks(_) => return Ok(None),
    };
    let most = MAX_PIVOTS.min(rows.len() / share);
    // The estimate is rough. Counting the class takes little time, so a near miss is counted.
    if least > most || estimate > most + most / 2 || has_many_ties::<K>(rows, estimate)? {
        return Ok(None);
    }
    let marks = mark_class(workers, rows, class)?;
    if !(least..=most).contains(&marks.count()) {
        return Ok(None);
    }
    let rare = ClassRows::read(workers, rows, class, marks)?;
    Ok(index_of_pivots(workers, rows, &rare.keys)?.map(|index| (rare, index)))
}
