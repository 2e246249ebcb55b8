//! The threads and the instruction set that one call runs on.
//!
//! No result depends on the number of threads: results come back in task order, and work that adds
//! floats is cut into tasks by the input alone.

use std::ops::Range;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use fearless_simd::Level;
use rayon_core::{ThreadPool, ThreadPoolBuilder};

use crate::buffer::collect;
use crate::error::{Error, Result};

/// The calling thread waits this long for the helpers that are at work, before it sleeps. They mostly
/// finish sooner, and falling asleep and waking would take as long as a short step does.
const STAY_AWAKE: Duration = Duration::from_micros(50);

#[derive(Clone, Copy)]
pub struct Workers<'a> {
    pub level: Level,
    pool: Option<&'a ThreadPool>,
    /// Asked between tasks, on the calling thread only, which is the one that sees signals.
    interrupted: &'a dyn Fn() -> bool,
}

impl<'a> Workers<'a> {
    pub fn new(
        level: Level,
        pool: Option<&'a ThreadPool>,
        interrupted: &'a dyn Fn() -> bool,
    ) -> Self {
        Self { level, pool, interrupted }
    }

    pub fn serial(level: Level) -> Self {
        Self::new(level, None, &|| false)
    }

    /// It may decide who does what, but never how a result adds up.
    pub fn threads(&self) -> usize {
        1 + self.pool.map_or(0, ThreadPool::current_num_threads)
    }

    /// Runs `work` on each task. A task should take well under a second, for Ctrl-C's sake.
    pub fn map<T, R: Send>(
        &self,
        tasks: impl ExactSizeIterator<Item = T> + Send,
        work: impl Fn(T) -> Result<R> + Sync,
    ) -> Result<Vec<R>> {
        self.map_with(tasks, |(), task| work(task))
    }

    /// Like [`map`](Self::map), with scratch space that each thread keeps between its tasks.
    pub fn map_with<S: Default + Send, T, R: Send>(
        &self,
        tasks: impl ExactSizeIterator<Item = T> + Send,
        work: impl Fn(&mut S, T) -> Result<R> + Sync,
    ) -> Result<Vec<R>> {
        let mut results = collect((0..tasks.len()).map(|_| None))?;
        self.fold(tasks.zip(&mut results), |scratch, (task, result)| {
            *result = Some(work(scratch, task)?);
            Ok(())
        })?;
        Ok(results.into_iter().map(|result| result.expect("every task ran")).collect())
    }

    /// Returns each thread's state after its tasks. Chance decides which those were.
    pub fn fold<S: Default + Send, T>(
        &self,
        tasks: impl ExactSizeIterator<Item = T> + Send,
        work: impl Fn(&mut S, T) -> Result<()> + Sync,
    ) -> Result<Vec<S>> {
        let (count, queue, states) = (tasks.len(), Mutex::new(tasks), Mutex::new(Vec::new()));
        self.run(count, &|proceed| {
            let mut state = S::default();
            while proceed() {
                let next = queue.lock().unwrap_or_else(PoisonError::into_inner).next();
                let Some(task) = next else { break };
                work(&mut state, task)?;
            }
            states.lock().unwrap_or_else(PoisonError::into_inner).push(state);
            Ok(())
        })?;
        Ok(states.into_inner().unwrap_or_else(PoisonError::into_inner))
    }

    /// Runs `drain` on this thread and on as many of the pool's as there are tasks for.
    fn run(&self, tasks: usize, drain: &Drain<'_>) -> Result<()> {
        #[cfg(feature = "task-log")]
        if let Some(result) = self.pool.and_then(|_| crate::task_log::record(drain)) {
            return result;
        }
        let stop = AtomicBool::new(false);
        let failure = Mutex::new(None);
        let fail = |error| {
            stop.store(true, Relaxed);
            failure.lock().unwrap_or_else(PoisonError::into_inner).get_or_insert(error);
        };
        let busy = AtomicUsize::new(0);
        let help = || {
            busy.fetch_add(1, Relaxed);
            drain(&|| !stop.load(Relaxed)).unwrap_or_else(fail);
            busy.fetch_sub(1, Relaxed);
        };
        let lead = || {
            let proceed = || {
                if tasks > 1 && (self.interrupted)() {
                    fail(Error::Interrupted);
                }
                !stop.load(Relaxed)
            };
            drain(&proceed).unwrap_or_else(fail);
        };
        match self.pool {
            Some(pool) if tasks > 1 => pool.in_place_scope(|scope| {
                for _ in 0..pool.current_num_threads().min(tasks - 1) {
                    scope.spawn(|_| help());
                }
                lead();
                let start = Instant::now();
                while busy.load(Relaxed) > 0 && start.elapsed() < STAY_AWAKE {
                    // On a busy machine, a yield would give the core away for milliseconds.
                    std::hint::spin_loop();
                }
            }),
            _ => lead(),
        }
        failure.into_inner().unwrap_or_else(PoisonError::into_inner).map_or(Ok(()), Err)
    }
}

/// Takes tasks from a queue until it is empty or its argument says to stop.
type Drain<'a> = dyn Fn(&dyn Fn() -> bool) -> Result<()> + Sync + 'a;

/// Cuts `range` into consecutive ranges of `size`, the last one perhaps shorter.
pub fn ranges(
    range: Range<usize>,
    size: usize,
) -> impl ExactSizeIterator<Item = Range<usize>> + Clone {
    let end = range.end;
    range.step_by(size).map(move |start| start..end.min(start + size))
}

/// The threads that help the calling one, started on first use.
///
/// A forked child inherits the pool but none of its threads, so a pool belongs to one process id.
pub struct Helpers(Option<(u32, Arc<ThreadPool>)>);

impl Helpers {
    pub const NONE: Self = Self(None);

    /// `None` when the calling thread works alone: by choice, or because no thread can be started.
    pub fn pool(&mut self, threads: usize) -> Option<Arc<ThreadPool>> {
        let process = std::process::id();
        if let Some(inherited) = self.0.take_if(|(owner, _)| *owner != process) {
            // Dropping it would take locks that the parent's threads may have held at the fork.
            std::mem::forget(inherited);
        }
        self.0.take_if(|(_, pool)| pool.current_num_threads() + 1 != threads);
        if self.0.is_none() && threads > 1 {
            let builder = ThreadPoolBuilder::new()
                .num_threads(threads - 1)
                .thread_name(|index| format!("ctrmetrics-{index}"));
            self.0 = builder.build().ok().map(|pool| (process, Arc::new(pool)));
        }
        self.0.as_ref().map(|(_, pool)| pool.clone())
    }
}

/// The instruction sets that this machine can run, from the plainest to the best.
pub fn simd_levels() -> Vec<(&'static str, Level)> {
    let best = Level::new();
    #[cfg(target_arch = "x86_64")]
    let levels = [
        ("sse2", best.as_sse2().map(Level::Sse2)),
        ("sse4.2", best.as_sse4_2().map(Level::Sse4_2)),
        ("avx2", best.as_avx2().map(Level::Avx2)),
        ("avx512", best.as_avx512().map(Level::Avx512)),
    ];
    #[cfg(not(target_arch = "x86_64"))]
    let levels = [("native", Some(best))];
    levels.into_iter().filter_map(|(name, level)| Some((name, level?))).collect()
}

/// Runs `check` on every instruction set, alone and with helpers.
#[cfg(test)]
pub fn on_all_workers(mut check: impl FnMut(&Workers)) {
    let pool = { Helpers::NONE }.pool(3);
    for (_, level) in simd_levels() {
        check(&Workers::new(level, pool.as_deref(), &|| false));
    }
    check(&Workers::serial(Level::new()));
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn results_come_back_in_task_order() {
        on_all_workers(|workers| {
            let squares = workers.map(0..1000_usize, |task| Ok(task * task));
            assert_eq!(squares, Ok((0..1000).map(|task| task * task).collect()));
        });
    }

    #[test]
    fn an_error_in_one_task_fails_the_call() {
        on_all_workers(|workers| {
            let work = |task| if task == 77 { Err(Error::OutOfMemory) } else { Ok(()) };
            assert_eq!(workers.map(0..100_usize, work), Err(Error::OutOfMemory));
        });
    }

    #[test]
    fn an_interrupt_stops_the_call() {
        let workers = Workers::new(Level::new(), None, &|| true);
        assert_eq!(workers.map(0..100_usize, Ok), Err(Error::Interrupted));
    }
}
