//! One radix pass: scatters rows to partitions, keeping their order.
//!
//! A partition grows a page at a time, so nothing is counted first and the caller's memory is read
//! once. Each chunk of rows has pages of its own, so threads share nothing.
//!
//! The chunks and the pages depend on the number of threads, and the order of a partition's rows
//! does not. Code that adds floats must read a partition [`in_blocks`], and not page by page.

use std::hint::select_unpredictable;
use std::iter::repeat;
use std::ops::Range;

use bytemuck::Pod;

use crate::buffer::{prefetch, zeroed, zeroed_column};
use crate::error::Result;
use crate::recycled::Recycled;
use crate::rows::{BLOCK, Seen};
use crate::workers::{Workers, ranges};

/// The least mean number of pages that a chunk gives a partition. Its last page is half empty, so
/// with fewer, more memory is wasted.
const PAGES_PER_PARTITION: usize = 10;
/// Smaller inputs waste some pages, to have work for several threads.
const MIN_CHUNKS: usize = 4;
const MIN_CHUNK_ROWS: usize = 1 << 14;
/// With fewer rows in a page, turning the pages takes longer than moving the rows.
const MIN_PAGE: usize = 32;
/// The rows whose positions are found before any of them is written.
const UNROLL: usize = 4;
/// The rows whose positions are found, and asked for, before any of them is read back.
const RESTORED_AT_ONCE: usize = 128;

/// The rows in a chunk, and the rows in a page, which are a power of two.
///
/// Each chunk leaves a page of each partition unfilled. To give more threads a chunk each, the
/// pages shrink, so the memory does not grow with the threads.
fn chunk_and_page_rows(rows: usize, partitions: usize, threads: usize) -> (usize, usize) {
    // Small pages are slow to read back, and large ones waste room.
    let full_page = if rows < 1 << 21 { 128 } else { 256 };
    let full_chunks = (rows / (partitions * PAGES_PER_PARTITION * full_page))
        .next_multiple_of(MIN_CHUNKS)
        .max(MIN_CHUNKS);
    let spare_rows = full_chunks * full_page;
    let most_chunks = (spare_rows / MIN_PAGE).min(rows.div_ceil(MIN_CHUNK_ROWS)).max(1);
    let chunks = full_chunks.next_multiple_of(threads).min(most_chunks);
    let page = full_page.min(1 << (spare_rows / chunks).ilog2());
    (rows.div_ceil(chunks).max(1).next_multiple_of(page), page)
}

/// How many pages ahead memory is asked for.
fn lookahead(page: usize) -> usize {
    (256 >> page.trailing_zeros()).max(2)
}

pub struct PartitionPlan {
    pub rows: usize,
    pub partitions: usize,
    pub with_payload: bool,
    /// Remember each row's partition, and leave room for a payload, for [`Layout::restore`].
    pub restorable: bool,
}

/// Up to [`BLOCK`] rows, for the caller to fill. `payload` is empty unless it was planned.
pub struct InputBlock<'a, K, P> {
    pub start: usize,
    pub keys: &'a mut [K],
    pub payload: &'a mut [P],
    pub partitions: &'a mut [u16],
}

pub struct Partitioned<K, P> {
    pub keys: Recycled<K>,
    pub payload: Vec<P>,
    pub layout: Layout,
}

/// Where each partition's pages lie.
pub struct Layout {
    page: usize,
    chunks: Vec<Directory>,
    chunk_rows: usize,
    /// The room that each chunk has among the keys.
    chunk_capacity: usize,
    row_partitions: Vec<u16>,
    /// The rows in each partition.
    pub sizes: Vec<usize>,
}

/// One chunk's pages, by partition. The last page of each is not full, and may be empty.
struct Directory {
    pages: Vec<u32>,
    /// For each partition, where it starts among `pages`, and its rows.
    partitions: Vec<(u32, u32)>,
}

/// Fills one chunk's pages.
struct PageWriter<'a, K, P> {
    keys: &'a mut [K],
    payload: &'a mut [P],
    /// Where each partition's next row goes.
    cursors: Vec<u32>,
    allocator: PageAllocator<K, P>,
}

/// Hands out one chunk's pages. The pointers serve only to prefetch them.
struct PageAllocator<K, P> {
    page: usize,
    /// The partition of each page that is taken.
    owners: Vec<u16>,
    keys: *const K,
    payload: Option<*const P>,
}

impl<'a, K: Copy, P: Copy> PageWriter<'a, K, P> {
    fn new(
        keys: &'a mut [K],
        payload: &'a mut [P],
        partitions: usize,
        page: usize,
    ) -> Result<Self> {
        let mut owners = Vec::new();
        owners.try_reserve_exact(keys.len() / page)?;
        owners.extend(0..partitions as u16);
        let cursors = (0..partitions).map(|partition| (partition * page) as u32).collect();
        let allocator = PageAllocator {
            page,
            owners,
            keys: keys.as_ptr(),
            payload: payload.first().map(std::ptr::from_ref),
        };
        Ok(Self { keys, payload, cursors, allocator })
    }

    /// Scatters rows `N` at a time, and returns how many that covered.
    ///
    /// Row by row is twice as slow: each read of a cursor waits to learn the address of the write
    /// before it.
    #[inline(never)]
    fn scatter<const N: usize, const WITH_PAYLOAD: bool>(
        &mut self,
        partitions: &[u16],
        keys: &[K],
        payload: &[P],
    ) -> usize {
        let (keys_out, payload_out) = (&mut *self.keys, &mut *self.payload);
        let within_page = self.allocator.page as u32 - 1;
        let (cursors, payload) = (&mut self.cursors[..], payload.as_chunks::<N>().0);
        for (step, (&partitions, keys)) in
            partitions.as_chunks::<N>().0.iter().zip(keys.as_chunks::<N>().0).enumerate()
        {
            let mut positions = [0; N];
            for (position, partition) in positions.iter_mut().zip(partitions) {
                let cursor = &mut cursors[usize::from(partition)];
                *position = *cursor as usize;
                *cursor += 1;
                if *cursor & within_page == 0 {
                    *cursor = self.allocator.next_page(partition);
                }
            }
            for (row, position) in positions.into_iter().enumerate() {
                keys_out[position] = keys[row];
                if WITH_PAYLOAD {
                    payload_out[position] = payload[step][row];
                }
            }
        }
        partitions.len() / N * N
    }

    /// For rows that all go to the even partition `pair` or the next. Both cursors are registers.
    #[inline(never)]
    fn scatter_to_pair(&mut self, pair: u16, partitions: &[u16], keys: &[K], payload: &[P]) {
        let (keys_out, payload_out, page) =
            (&mut *self.keys, &mut *self.payload, self.allocator.page);
        let cursors = &mut self.cursors[usize::from(pair)..][..2];
        let (mut even, mut odd) = (cursors[0] as usize, cursors[1] as usize);
        for (row, (&partition, &key)) in partitions.iter().zip(keys).enumerate() {
            let is_odd = partition & 1 == 1;
            let position = select_unpredictable(is_odd, odd, even);
            keys_out[position] = key;
            if let Some(&value) = payload.get(row) {
                payload_out[position] = value;
            }
            (even, odd) = (even + usize::from(!is_odd), odd + usize::from(is_odd));
            if (position + 1) & (page - 1) == 0 {
                let start = self.allocator.next_page(partition) as usize;
                (even, odd) = if is_odd { (even, start) } else { (start, odd) };
            }
        }
        cursors.copy_from_slice(&[even as u32, odd as u32]);
    }

    fn scatter_block(&mut self, InputBlock { keys, payload, partitions, .. }: &InputBlock<K, P>) {
        let pair = partitions[0] & !1;
        // Ordered input sends a whole block to two partitions, whose cursors would hold it up.
        if partitions.chunks(64).all(|partitions| {
            partitions.iter().fold(0, |any, partition| any | (partition ^ pair)) <= 1
        }) {
            self.scatter_to_pair(pair, partitions, keys, payload);
        } else if payload.is_empty() {
            let done = self.scatter::<UNROLL, false>(partitions, keys, &[]);
            self.scatter::<1, false>(&partitions[done..], &keys[done..], &[]);
        } else {
            let done = self.scatter::<UNROLL, true>(partitions, keys, payload);
            self.scatter::<1, true>(&partitions[done..], &keys[done..], &payload[done..]);
        }
    }

    fn into_directory(self) -> Result<Directory> {
        let mut partitions = vec![(0, 0); self.cursors.len()];
        self.allocator
            .owners
            .iter()
            .for_each(|&partition| partitions[usize::from(partition)].0 += 1);
        let (page, mut end) = (self.allocator.page as u32, 0);
        for ((pages, rows), cursor) in partitions.iter_mut().zip(self.cursors) {
            *rows = (*pages - 1) * page + cursor % page;
            end += *pages;
            *pages = end;
        }
        let mut pages = zeroed(self.allocator.owners.len())?;
        for (page, &partition) in self.allocator.owners.iter().enumerate().rev() {
            let start = &mut partitions[usize::from(partition)].0;
            *start -= 1;
            pages[*start as usize] = page as u32;
        }
        Ok(Directory { pages, partitions })
    }
}

impl<K, P> PageAllocator<K, P> {
    /// Gives a partition the next free page, and returns its start.
    #[cold]
    #[inline(never)]
    fn next_page(&mut self, partition: u16) -> u32 {
        let start = self.owners.len() * self.page;
        self.owners.push(partition);
        // A write that misses the cache holds up all the writes behind it.
        let ahead = start + lookahead(self.page) * self.page;
        prefetch(self.keys.wrapping_add(ahead), self.page);
        if let Some(payload) = self.payload {
            prefetch(payload.wrapping_add(ahead), self.page);
        }
        start as u32
    }
}

impl<K: Pod + Send, P: Pod + Send> Partitioned<K, P> {
    pub fn new(
        workers: &Workers,
        plan: &PartitionPlan,
        fill: impl Fn(&mut InputBlock<K, P>) -> Seen + Sync,
    ) -> Result<(Self, Seen)> {
        let &PartitionPlan { rows, partitions, with_payload, restorable } = plan;
        let (chunk_rows, page) = chunk_and_page_rows(rows, partitions, workers.threads());
        let chunk_capacity = chunk_rows + partitions * page;
        let capacity = rows.div_ceil(chunk_rows) * chunk_capacity;
        let mut keys = Recycled::new(capacity)?;
        let mut payload =
            zeroed_column(workers, if with_payload || restorable { capacity } else { 0 })?;
        let mut row_partitions = zeroed_column(workers, if restorable { rows } else { 0 })?;

        let (mut payloads, mut remembered) =
            (payload.chunks_mut(chunk_capacity), row_partitions.chunks_mut(chunk_rows));
        let tasks = ranges(0..rows, chunk_rows).zip(keys.chunks_mut(chunk_capacity));
        let tasks = tasks.map(|task| (task, payloads.next(), remembered.next()));
        let scattered = workers.map(tasks, |((chunk, keys), payload, remembered)| {
            let mut writer = PageWriter::new(
                keys,
                payload.filter(|_| with_payload).unwrap_or_default(),
                partitions,
                page,
            )?;
            let mut remembered = remembered.unwrap_or_default().chunks_mut(BLOCK);
            let (mut keys, mut payload, mut row_partitions) =
                ([K::zeroed(); BLOCK], [P::zeroed(); BLOCK], [0; BLOCK]);
            let mut seen = Seen::default();
            for range in ranges(chunk, BLOCK) {
                let mut block = InputBlock {
                    start: range.start,
                    keys: &mut keys[..range.len()],
                    payload: &mut payload[..if with_payload { range.len() } else { 0 }],
                    partitions: remembered.next().unwrap_or(&mut row_partitions[..range.len()]),
                };
                seen = seen | fill(&mut block);
                writer.scatter_block(&block);
            }
            Ok((writer.into_directory()?, seen))
        })?;

        let seen = scattered.iter().map(|&(_, seen)| seen).collect();
        let chunks: Vec<_> = scattered.into_iter().map(|(directory, _)| directory).collect();
        let mut sizes = vec![0; partitions];
        for chunk in &chunks {
            sizes
                .iter_mut()
                .zip(&chunk.partitions)
                .for_each(|(size, &(_, rows))| *size += rows as usize);
        }
        let layout = Layout { page, chunks, chunk_rows, chunk_capacity, row_partitions, sizes };
        Ok((Self { keys, payload, layout }, seen))
    }
}

impl Layout {
    fn pages(&self, partition: usize) -> impl Iterator<Item = Range<usize>> + Clone {
        self.chunks.iter().enumerate().flat_map(move |(chunk, Directory { pages, partitions })| {
            let ((first, rows), origin) = (partitions[partition], chunk * self.chunk_capacity);
            pages[first as usize..].iter().zip(ranges(0..rows as usize, self.page)).map(
                move |(&page, rows)| {
                    let start = origin + page as usize * self.page;
                    start..start + rows.len()
                },
            )
        })
    }

    /// One partition's keys or payload, page by page and in the order of the rows.
    ///
    /// Tasks that write to their partitions' payload read it here as atomics.
    pub fn read<'a, T>(
        &'a self,
        values: &'a [T],
        partition: usize,
    ) -> impl Iterator<Item = &'a [T]> {
        let ahead = self.pages(partition).skip(lookahead(self.page)).chain(repeat(0..0));
        self.pages(partition).zip(ahead).map(|(page, ahead)| {
            prefetch(values.as_ptr().wrapping_add(ahead.start), ahead.len());
            &values[page]
        })
    }

    /// Puts the payload back in the order of the rows, by scattering them again.
    pub fn restore<T: Pod + Send + Sync>(
        &self,
        workers: &Workers,
        scattered: &[T],
        by_row: &mut [T],
    ) -> Result<()> {
        let chunks =
            self.row_partitions.chunks(self.chunk_rows).zip(scattered.chunks(self.chunk_capacity));
        workers.map(
            by_row.chunks_mut(self.chunk_rows).zip(chunks),
            |(out, (partitions, scattered))| {
                let (page, ahead) = (self.page, lookahead(self.page) * self.page);
                let mut cursors: Vec<u32> =
                    (0..self.sizes.len()).map(|partition| (partition * page) as u32).collect();
                let (mut free, mut positions) = (cursors.len() * page, [0; RESTORED_AT_ONCE]);
                prefetch(scattered.as_ptr(), free + ahead);
                let blocks = out.chunks_mut(RESTORED_AT_ONCE);
                for (out, partitions) in blocks.zip(partitions.chunks(RESTORED_AT_ONCE)) {
                    for (position, &partition) in positions.iter_mut().zip(partitions) {
                        let cursor = &mut cursors[usize::from(partition)];
                        (*position, *cursor) = (*cursor as usize, *cursor + 1);
                        prefetch(scattered.as_ptr().wrapping_add(*position), 1);
                        if *cursor & (page as u32 - 1) == 0 {
                            prefetch(scattered.as_ptr().wrapping_add(free + ahead), page);
                            (*cursor, free) = (free as u32, free + page);
                        }
                    }
                    out.iter_mut().zip(&positions).for_each(|(out, &at)| *out = scattered[at]);
                }
                Ok(())
            },
        )?;
        Ok(())
    }
}

/// Copies pages to the start of `out`.
pub fn gather<'a, T: Copy + 'a>(pages: impl Iterator<Item = &'a [T]>, mut out: &mut [T]) {
    for page in pages {
        out.split_off_mut(..page.len()).expect("the partition fits").copy_from_slice(page);
    }
}

/// Visits the values of pages a [`BLOCK`] at a time, so that a sum does not depend on the pages.
#[inline(always)]
pub fn in_blocks<'a, T: Pod>(pages: impl Iterator<Item = &'a [T]>, mut visit: impl FnMut(&[T])) {
    let (mut block, mut len) = ([T::zeroed(); BLOCK], 0);
    for mut page in pages {
        while !page.is_empty() {
            let fitting;
            (fitting, page) = page.split_at(page.len().min(BLOCK - len));
            block[len..][..fitting.len()].copy_from_slice(fitting);
            len += fitting.len();
            if len == BLOCK {
                visit(&block);
                len = 0;
            }
        }
    }
    if len > 0 {
        visit(&block[..len]);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::workers::on_all_workers;

    #[test]
    fn more_threads_get_more_chunks_in_the_same_memory() {
        let rows = 10_000_000;
        for partitions in [64, 316, 1200] {
            let chunks_and_spare_rows = |threads| {
                let (chunk_rows, page) = chunk_and_page_rows(rows, partitions, threads);
                (rows.div_ceil(chunk_rows), rows.div_ceil(chunk_rows) * partitions * page)
            };
            for threads in [2, 3, 16, 24, 64, 1000] {
                let (chunks, spare_rows) = chunks_and_spare_rows(threads);
                assert!(chunks >= threads.min(32) && spare_rows <= chunks_and_spare_rows(1).1);
            }
        }
    }

    #[test]
    fn partitions_keep_the_order_of_rows_and_can_be_undone() {
        let partition_of =
            |row: usize| row * row % if (row / 5000).is_multiple_of(2) { 7 } else { 2 };
        for rows in [0, 1, 7 * 128, 50_001, 200_001] {
            let plan = PartitionPlan { rows, partitions: 7, with_payload: false, restorable: true };
            on_all_workers(|workers| {
                let (Partitioned { keys, layout, .. }, _) =
                    Partitioned::<usize, u8>::new(workers, &plan, |block| {
                        for (index, row) in (block.start..).take(block.keys.len()).enumerate() {
                            (block.keys[index], block.partitions[index]) =
                                (row, partition_of(row) as u16);
                        }
                        Seen::default()
                    })
                    .unwrap();
                for (partition, &size) in layout.sizes.iter().enumerate() {
                    let mut found = vec![0; size];
                    gather(layout.read(&keys, partition), &mut found);
                    let expected = (0..rows).filter(|&row| partition_of(row) == partition);
                    assert!(expected.eq(found.iter().copied()));
                }
                let mut restored = vec![0; rows];
                layout.restore(workers, &keys, &mut restored).unwrap();
                assert!(restored.into_iter().eq(0..rows));
            });
        }
    }
}
