//! The unweighted AUC of scores with few distinct values, such as a tree's leaves or half-precision
//! outputs. Each value's rows are counted in a hash table, and only the values are put in order.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use super::order::order;
use super::pairs::{ByClass, Pairs};
use crate::error::Result;
use crate::id_table::IdTable;
use crate::rows::{BLOCK, CHUNK, Domain, Rows, Seen, sample_rows};
use crate::workers::{Workers, ranges};

/// A table of more distinct scores than this outgrows the second-level cache.
const MAX_SCORES: usize = 1 << 15;
/// With fewer rows for each distinct score, filling the table takes longer than it saves.
const ROWS_PER_SCORE: usize = 12;
/// A thread estimates anew after this many rows, and after each doubling of them. Only then does a
/// long tail of rare scores show.
const FIRST_CHECK: usize = 4 * BLOCK;
const TASK_ROWS: usize = CHUNK / 4;

/// One thread's counts. They are whole numbers, so it does not matter which rows it got.
#[derive(Default)]
struct ScoreCounts {
    keys: IdTable,
    counts: Vec<ByClass<u64>>,
    rows: usize,
    seen: Seen,
}

impl ScoreCounts {
    fn number(&mut self, keys: &[u64], numbers: &mut [u32]) -> Result<()> {
        self.keys.number(keys, numbers)?;
        self.counts.try_reserve(self.keys.ids.len() - self.counts.len())?;
        self.counts.resize(self.keys.ids.len(), [0; 2]);
        Ok(())
    }

    fn add(&mut self, keys: &[i64], clicks: &[u8]) -> Result<()> {
        let numbers = &mut [0; BLOCK][..keys.len()];
        self.number(bytemuck::cast_slice(keys), numbers)?;
        let counts = self.counts.as_flattened_mut();
        for (&number, &click) in numbers.iter().zip(clicks) {
            counts[2 * number as usize + usize::from(click)] += 1;
        }
        self.rows += keys.len();
        Ok(())
    }

    /// Chao's estimate for so many `rows`, from how many scores were seen once and how many twice.
    fn estimate_distinct(&self, rows: usize) -> usize {
        let seen = |times| self.counts.iter().filter(|[a, b]| a + b == times).count();
        let (once, twice) = (seen(1), seen(2));
        let unseen = (once * once).checked_div(2 * twice).unwrap_or(usize::MAX);
        self.counts.len() + unseen.min(once * (rows / self.rows))
    }

    fn merge(mut self, other: Self) -> Result<Self> {
        let mut numbers = [0; BLOCK];
        for (keys, counts) in other.keys.ids.chunks(BLOCK).zip(other.counts.chunks(BLOCK)) {
            self.number(keys, &mut numbers)?;
            for (&number, more) in numbers.iter().zip(counts) {
                let counts = &mut self.counts[number as usize];
                *counts = [counts[0] + more[0], counts[1] + more[1]];
            }
        }
        Ok(Self { seen: self.seen | other.seen, ..self })
    }
}

/// `None` if there are too many distinct scores.
pub fn count_pairs(workers: &Workers, rows: &Rows) -> Result<Option<Pairs<u128>>> {
    let most = MAX_SCORES.min(rows.len() / ROWS_PER_SCORE);
    let sampled = sample_rows(rows.len(), 4 * most.isqrt()).map(|row| rows.scores.key(row));
    let mut sample = ScoreCounts::default();
    sample.add(&sampled.collect::<Vec<_>>(), &[0; BLOCK])?;
    if sample.estimate_distinct(rows.len()) > most {
        return Ok(None);
    }
    let (level, is_full) = (workers.level, AtomicBool::new(false));
    let tasks = ranges(0..rows.len(), TASK_ROWS.max(rows.len() / 4096).next_multiple_of(BLOCK));
    let by_thread = workers.fold(tasks, |own: &mut ScoreCounts, task| {
        let mut reader = rows.reader(level);
        let (mut keys, mut clicks) = ([0; BLOCK], [0; BLOCK]);
        for block in ranges(task, BLOCK).take_while(|_| !is_full.load(Relaxed)) {
            let (keys, clicks) = (&mut keys[..block.len()], &mut clicks[..block.len()]);
            reader.keys(block.start, keys);
            reader.clicks(block.start, clicks);
            own.add(keys, clicks)?;
            let is_due = own.rows >= FIRST_CHECK && own.rows.is_power_of_two();
            if own.counts.len() > most || (is_due && own.estimate_distinct(rows.len()) > most) {
                is_full.store(true, Relaxed);
            }
        }
        own.seen = own.seen | reader.seen;
        Ok(())
    })?;
    if is_full.into_inner() {
        return Ok(None);
    }
    let mut by_thread = by_thread.into_iter();
    let first = by_thread.next().unwrap_or_default();
    let ScoreCounts { keys, counts, seen, .. } = by_thread.try_fold(first, ScoreCounts::merge)?;
    rows.verify(workers, Domain::Real, seen)?;
    let keys: &[i64] = bytemuck::cast_slice(&keys.ids);
    let by_key = order(&Workers::serial(level), keys.into())?;
    let ties = by_key.iter().map(|&number| Pairs::tied(counts[number as usize].map(u128::from)));
    Ok(Some(Pairs::chain(ties)))
}
