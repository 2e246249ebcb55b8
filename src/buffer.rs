//! Allocation that fails with an error instead of ending the process.

use std::mem::MaybeUninit;
use std::ops::Range;

use bytemuck::Zeroable;

use crate::error::{Error, Result};
use crate::workers::Workers;

/// A vector of zeros. A large one costs nothing until it is written.
pub fn zeroed<T: Zeroable>(len: usize) -> Result<Vec<T>> {
    let mut values = bytemuck::try_zeroed_vec(len).map_err(|()| Error::OutOfMemory)?;
    advise(&mut values, Advice::HugePages);
    Ok(values)
}

/// Like [`zeroed`], for a column that a pass is about to fill.
///
/// An allocator takes a very large block from the system, whose pages are zeroed by the threads that
/// first write to them. It reuses a smaller block, and would then zero all of it on one thread.
#[allow(unsafe_code)]
pub fn zeroed_column<T: Zeroable + Send>(workers: &Workers, len: usize) -> Result<Vec<T>> {
    const TASK_BYTES: usize = 1 << 18;
    const REUSED_BYTES: Range<usize> = 2 * TASK_BYTES..32 << 20;
    if workers.threads() == 1 || !REUSED_BYTES.contains(&len.saturating_mul(size_of::<T>())) {
        return zeroed(len);
    }
    let mut values = Vec::new();
    values.try_reserve_exact(len)?;
    let room = &mut values.spare_capacity_mut()[..len];
    advise(room, Advice::HugePages);
    workers.map(room.chunks_mut(TASK_BYTES / size_of::<T>()), |room| {
        room.fill_with(MaybeUninit::zeroed);
        Ok(())
    })?;
    // SAFETY: every task has run, so the first `len` values are all zeros, which `T` allows.
    unsafe { values.set_len(len) };
    Ok(values)
}

pub fn collect<T>(items: impl ExactSizeIterator<Item = T>) -> Result<Vec<T>> {
    let mut values = Vec::new();
    values.try_reserve_exact(items.len())?;
    values.extend(items);
    Ok(values)
}

/// The first `len` values of a vector that is reused between tasks. They hold whatever they held.
#[inline]
pub fn scratch<T: Zeroable>(values: &mut Vec<T>, len: usize) -> Result<&mut [T]> {
    if values.len() < len {
        *values = Vec::new();
        *values = zeroed(len + len / 4)?;
    }
    Ok(&mut values[..len])
}

/// Cuts `values` into consecutive pieces of these lengths, for tasks to fill.
pub fn pieces<T>(
    mut values: &mut [T],
    lengths: impl ExactSizeIterator<Item = usize>,
) -> impl ExactSizeIterator<Item = &mut [T]> {
    lengths.map(move |len| values.split_off_mut(..len).expect("the pieces fit"))
}

pub enum Advice {
    /// Faulting in small pages takes longer than most kernels do.
    HugePages,
    /// The system may take the pages back. Each is then zero, unless it was written since.
    Reclaimable,
}

/// Tells the system about the whole huge pages among `values`.
#[cfg(target_os = "linux")]
#[allow(unsafe_code)]
pub fn advise<T: Zeroable>(values: &mut [T], advice: Advice) {
    const HUGE_PAGE: usize = 2 << 20;
    let start = values.as_mut_ptr().cast::<u8>();
    let skipped = start.align_offset(HUGE_PAGE);
    let len = size_of_val(values).saturating_sub(skipped) / HUGE_PAGE * HUGE_PAGE;
    let advice = match advice {
        Advice::HugePages => libc::MADV_HUGEPAGE,
        Advice::Reclaimable => libc::MADV_FREE,
    };
    if len > 0 {
        // SAFETY: the range lies inside `values`, and the most that advice does is to zero it.
        unsafe { libc::madvise(start.add(skipped).cast(), len, advice) };
    }
}

#[cfg(not(target_os = "linux"))]
pub fn advise<T: Zeroable>(_: &mut [T], _: Advice) {}

/// Asks for `len` values to be brought into the cache, and does not wait. Any address will do.
#[inline(always)]
#[allow(unsafe_code, clippy::not_unsafe_ptr_arg_deref)]
pub fn prefetch<T>(start: *const T, len: usize) {
    const CACHE_LINE: usize = 64;
    for line in 0..(len * size_of::<T>()).div_ceil(CACHE_LINE) {
        let _address = start.cast::<i8>().wrapping_add(line * CACHE_LINE);
        #[cfg(target_arch = "x86_64")]
        // SAFETY: every x86-64 has the instruction, which never faults and reads nothing.
        unsafe {
            std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T0 }>(_address);
        }
    }
}
