//! The one block of memory that is kept between calls.
//!
//! The system zeroes each fresh page, which is a tenth or more of an AUC's time. So the radix
//! pass, which reads only what it wrote, takes over the block of the pass before it.

use std::marker::PhantomData;
use std::mem::take;
use std::ops::{Deref, DerefMut};
use std::sync::Mutex;

use bytemuck::Pod;

use crate::buffer::{Advice, advise, zeroed};
use crate::error::Result;

/// A larger block is freed. The system may take a kept one back at any time.
const MAX_KEPT_BYTES: usize = 128_000_000;

/// Nobody waits for it, since a fork may have caught it locked.
static KEPT: Mutex<Vec<u64>> = Mutex::new(Vec::new());

/// Values that hold anything until they are written.
pub struct Recycled<T> {
    words: Vec<u64>,
    len: usize,
    values: PhantomData<T>,
}

impl<T: Pod> Recycled<T> {
    pub fn new(len: usize) -> Result<Self> {
        let needed = (len * size_of::<T>()).div_ceil(size_of::<u64>());
        let kept = KEPT.try_lock().map(|mut kept| take(&mut *kept)).ok();
        let mut words =
            kept.filter(|kept| kept.len() >= needed).map_or_else(|| zeroed(needed), Ok)?;
        // Grouping leaves a block twice as large as the ranking after it needs. A much smaller pass
        // is only a step on the way, and leaves the block as it is.
        if (3 * needed / 2..4 * needed).contains(&words.len()) {
            words.truncate(needed);
            words.shrink_to_fit();
        }
        Ok(Self { words, len, values: PhantomData })
    }
}

impl<T> Drop for Recycled<T> {
    fn drop(&mut self) {
        if size_of_val(&self.words[..]) <= MAX_KEPT_BYTES
            && let Ok(mut kept) = KEPT.try_lock()
            && kept.len() < self.words.len()
        {
            advise(&mut self.words, Advice::Reclaimable);
            std::mem::swap(&mut *kept, &mut self.words);
        }
    }
}

impl<T: Pod> Deref for Recycled<T> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        let bytes: &[u8] = bytemuck::cast_slice(&self.words);
        bytemuck::cast_slice(&bytes[..self.len * size_of::<T>()])
    }
}

impl<T: Pod> DerefMut for Recycled<T> {
    fn deref_mut(&mut self) -> &mut [T] {
        let bytes: &mut [u8] = bytemuck::cast_slice_mut(&mut self.words);
        bytemuck::cast_slice_mut(&mut bytes[..self.len * size_of::<T>()])
    }
}
