//! The unweighted AUC of scores with few distinct values, such as a tree's leaves or half-precision
//! outputs. Each value's rows are counted in a hash table, and only the values are put in order.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use super::order::order;
use super::pairs::{ByClass, Pairs};
use crate::column::Column;
use crate::error::Result;
use crate::id_table::IdTable;
use crate::rows::{BLOCK, CHUNK, Domain, Rows, Seen, sample_rows};
use crate::workers::{Workers, ranges};

/// A table of more distinct scores than this outgrows the second-level cache.
const MAX_SCORES: usize = 1 << 15;
/// With fewer rows for each distinct score, filling the table takes longer than it saves.
const ROWS_PER_SCORE: usize = 8;
const TASK_ROWS: usize = CHUNK / 4;

/// One thread's counts. They are whole numbers, so it does not matter which rows it got.
#[derive(Default)]
struct ScoreCounts {
    keys: IdTable,
    counts: Vec<ByClass<u64>>,
    seen: Seen,
}

impl ScoreCounts {
    fn number(&mut self, keys: &[u64], numbers: &mut [u32]) -> Result<()> {
        self.keys.number(keys, numbers)?;
        self.counts.try_reserve(self.keys.ids.len() - self.counts.len())?;
        self.counts.resize(self.keys.ids.len(), [0; 2]);
        Ok(())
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
    if estimate_distinct(rows.scores, 4 * most.isqrt())? > most as f64 {
        return Ok(None);
    }
    let (level, is_full) = (workers.level, AtomicBool::new(false));
    let tasks = ranges(0..rows.len(), TASK_ROWS.max(rows.len() / 4096));
    let by_thread = workers.fold(tasks, |own: &mut ScoreCounts, task| {
        let mut reader = rows.reader(level);
        let (mut keys, mut clicks, mut numbers) = ([0_i64; BLOCK], [0; BLOCK], [0; BLOCK]);
        for block in ranges(task, BLOCK).take_while(|_| !is_full.load(Relaxed)) {
            let (keys, clicks) = (&mut keys[..block.len()], &mut clicks[..block.len()]);
            reader.keys(block.start, keys);
            reader.clicks(block.start, clicks);
            own.number(bytemuck::cast_slice(keys), &mut numbers)?;
            let counts = own.counts.as_flattened_mut();
            for (&number, &click) in numbers.iter().zip(&*clicks) {
                counts[2 * number as usize + usize::from(click)] += 1;
            }
            // The estimate misses rare scores, so it gets some slack.
            if own.counts.len() > 2 * most {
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
    let ScoreCounts { keys, counts, seen } = by_thread.try_fold(first, ScoreCounts::merge)?;
    rows.verify(workers, Domain::Real, seen)?;
    let keys: &[i64] = bytemuck::cast_slice(&keys.ids);
    let by_key = order(&Workers::serial(level), keys.into())?;
    let ties = by_key.iter().map(|&number| Pairs::tied(counts[number as usize].map(u128::from)));
    Ok(Some(Pairs::chain(ties)))
}

/// Chao's estimate, from how many scores a sample holds once and how many twice.
fn estimate_distinct(scores: Column, sampled: usize) -> Result<f64> {
    let keys: Vec<u64> =
        sample_rows(scores.len(), sampled).map(|row| scores.key::<i64>(row) as u64).collect();
    let (mut table, mut numbers) = (IdTable::default(), vec![0; sampled]);
    table.number(&keys, &mut numbers)?;
    let mut counts = vec![0; table.ids.len()];
    numbers.iter().for_each(|&number| counts[number as usize] += 1);
    let [once, twice] = [1, 2].map(|times| counts.iter().filter(|&&n| n == times).count() as f64);
    let unseen = (once * once / (2.0 * twice)).min(once * (scores.len() / sampled) as f64);
    Ok(counts.len() as f64 + unseen)
}
