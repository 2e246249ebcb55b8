//! The mean over a model's training runs, of a number that each run has for each row.

use fearless_simd::dispatch;

use crate::error::{Error, Result};
use crate::ranking::placement;
use crate::rows::CHUNK;
use crate::workers::Workers;

pub trait RunValue: Copy + Send + Sync {
    /// The value that lies this `share` of the way to `other`.
    fn toward(self, other: Self, share: f64) -> Self;
}

impl RunValue for f32 {
    #[inline(always)]
    fn toward(self, other: Self, share: f64) -> Self {
        self + (other - self) * share as f32
    }
}

/// A packed [`placement`].
impl RunValue for u64 {
    #[inline(always)]
    fn toward(self, other: Self, share: f64) -> Self {
        let (ours, theirs) = (placement::unpack(self), placement::unpack(other));
        placement::pack(ours.0 + (theirs.0 - ours.0) * share, ours.1 + (theirs.1 - ours.1) * share)
    }
}

/// Takes one more run into the `means`, which are then over so many `runs`.
pub fn update_means<T: RunValue>(
    workers: &Workers,
    means: &mut [T],
    values: &[T],
    runs: usize,
) -> Result<()> {
    if means.len() != values.len() {
        return Err(Error::Misuse("the columns differ in length"));
    }
    let level = workers.level;
    workers.map(means.chunks_mut(CHUNK).zip(values.chunks(CHUNK)), |(means, values)| {
        dispatch!(level, _ => {
            let share = 1.0 / runs as f64;
            means
                .iter_mut()
                .zip(values)
                .for_each(|(mean, &value)| *mean = mean.toward(value, share));
        });
        Ok(())
    })?;
    Ok(())
}
