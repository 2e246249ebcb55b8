//! Counts the rows of each score, where the scores have few distinct values, such as a tree's leaves
//! or half-precision outputs. Only the values are then put in order.
//!
//! Scores on a [`Lattice`] index a table directly. All other scores go to a [`ScoreTable`].

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use fearless_simd::Level;

use super::groups::BATCH_ROWS;
use super::lattice::{Lattice, LatticeCounts};
use super::order::order;
use super::score_table::{Entry, ScoreTable};
use crate::buffer::collect;
use crate::error::Result;
use crate::key::Key;
use crate::rows::{BLOCK, CHUNK, Domain, Rows, Seen};
use crate::workers::{Workers, ranges};

/// A table of more distinct scores than this outgrows the second-level cache.
pub const MAX_SCORES: usize = 1 << 15;
/// With fewer rows for each distinct score, filling the table takes longer than it saves.
const ROWS_PER_SCORE: usize = 12;
/// A small sample hides a long tail of rare scores. So the number of distinct scores is estimated
/// again from the rows of the first task.
const TASK_ROWS: usize = CHUNK / 4;

/// One thread's counts. They are whole numbers, so it does not matter which rows it got.
struct ScoreCounts<K> {
    hashed: ScoreTable<K>,
    on_lattice: LatticeCounts,
    seen: Seen,
}

impl<K: Key> ScoreCounts<K> {
    fn new(commonest: K, expected: usize) -> Result<Self> {
        let hashed = ScoreTable::new(commonest, expected)?;
        Ok(Self { hashed, on_lattice: LatticeCounts::default(), seen: Seen::default() })
    }

    /// Counts a block of rows on the lattice, and hashes those that do not fit it.
    fn add(
        &mut self,
        level: Level,
        lattice: Option<Lattice<K>>,
        keys: &[K],
        clicks: &[u8],
    ) -> Result<()> {
        let Some(lattice) = lattice else { return self.hashed.add_rows(level, keys, clicks) };
        let strays = self.on_lattice.add(level, lattice, keys, clicks)?;
        if strays.is_empty() {
            return Ok(());
        }
        let keys = collect(strays.iter().map(|&row| keys[row]))?;
        let clicks = collect(strays.iter().map(|&row| clicks[row]))?;
        self.hashed.add_rows(level, &keys, &clicks)
    }

    fn merge(mut self, other: Self) -> Result<Self> {
        self.hashed.add_table(&other.hashed)?;
        let (on_lattice, seen) = (self.on_lattice.merge(other.on_lattice), self.seen | other.seen);
        Ok(Self { on_lattice, seen, ..self })
    }
}

/// Each score's rows, from the highest score down. Any weights are left unread.
///
/// It is `None` for many distinct scores, for a single batch of rows, and for more rows than 32 bits
/// can count. That depends on the rows alone, and never on which thread got which.
pub fn count<K: Key>(workers: &Workers, rows: &Rows) -> Result<Option<Vec<Entry<K>>>> {
    if rows.len() <= BATCH_ROWS || u32::try_from(rows.len()).is_err() {
        return Ok(None);
    }
    let most = MAX_SCORES.min(rows.len() / ROWS_PER_SCORE);
    let (level, is_full) = (workers.level, AtomicBool::new(false));
    let sampled: Vec<K> = rows.scores.sample_keys(4 * most.isqrt())?;
    let lattice = Lattice::through(&sampled, rows.len());
    // Off a lattice, the commonest score is mostly 0.0.
    let (mut commonest, mut expected) = (K::default(), 0);
    if lattice.is_none() {
        let mut sample = ScoreTable::new(commonest, 0)?;
        sampled.chunks(BLOCK).try_for_each(|keys| sample.add_rows(level, keys, &[0; BLOCK]))?;
        expected = sample.estimate_distinct(rows.len() / sampled.len().max(1));
        if expected > most {
            return Ok(None);
        }
        commonest = sample.scores().max_by_key(|score| score.counts).unwrap_or_default().key;
    }
    // A thread that takes a task also takes a table, which one thread then has to add up.
    let task_rows = TASK_ROWS.max(rows.len() / 4096).max(lattice.map_or(0, Lattice::len));
    let tasks = ranges(0..rows.len(), task_rows.next_multiple_of(BLOCK));
    let by_thread = workers.fold(tasks, |counts: &mut Option<ScoreCounts<K>>, task| {
        let counts = match counts {
            Some(counts) => counts,
            None => counts.insert(ScoreCounts::new(commonest, expected)?),
        };
        let (mut reader, mut keys, mut clicks) =
            (rows.reader(level), [K::FIRST; BLOCK], [0; BLOCK]);
        for block in ranges(task, BLOCK).take_while(|_| !is_full.load(Relaxed)) {
            let (keys, clicks) = (&mut keys[..block.len()], &mut clicks[..block.len()]);
            reader.clicks(block.start, clicks);
            reader.keys(block.start, keys);
            counts.add(level, lattice, keys, clicks)?;
            // At this row, the table holds the first rows and no others.
            let scale = (block.end == TASK_ROWS).then(|| rows.len() as f64 / TASK_ROWS as f64);
            let hashed = &counts.hashed;
            if scale.map_or(hashed.taken(), |scale| hashed.extrapolate_distinct(scale)) > most {
                is_full.store(true, Relaxed);
            }
        }
        counts.seen = counts.seen | reader.seen;
        Ok(())
    })?;
    if is_full.into_inner() {
        return Ok(None);
    }
    let mut by_thread = by_thread.into_iter().flatten();
    let Some(first) = by_thread.next() else { return Ok(None) };
    let ScoreCounts { hashed, on_lattice, seen, .. } =
        by_thread.try_fold(first, ScoreCounts::merge)?;
    if hashed.taken() > most {
        return Ok(None);
    }
    rows.verify(workers, Domain::Real, seen)?;
    let hashed: Vec<_> = hashed.scores().collect();
    let keys: Vec<i64> = collect(hashed.iter().map(|score| score.key.into()))?;
    let mut scores = lattice.map(|lattice| on_lattice.scores(lattice)).unwrap_or_default();
    scores.extend(order(workers, keys[..].into())?.iter().map(|&at| hashed[at as usize]));
    // Both lists are in order already, so the stable sort only merges them.
    scores.sort_by_key(|score| score.key);
    Ok(Some(scores))
}
