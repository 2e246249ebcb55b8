//! One radix pass: deals rows out to lanes, keeping their order.
//!
//! A lane grows a page at a time, so nothing is counted first and the caller's memory is read
//! once. Each chunk of rows has pages of its own, so threads share nothing.

use std::hint::select_unpredictable;
use std::iter::repeat;
use std::mem::take;
use std::ops::Range;

use bytemuck::Pod;

use crate::buffer::{collect, prefetch, zeroed};
use crate::error::Result;
use crate::rows::{BLOCK, Seen};
use crate::workers::{Workers, ranges};

/// Rows in a page, a power of two. Small pages are slow to read back, and large ones waste room.
fn page_for(rows: usize) -> usize {
    if rows < 1 << 21 { 128 } else { 256 }
}

/// Each lane leaves one page of a chunk part empty, which this many full ones make up for.
const PAGES_PER_LANE: usize = 10;
/// Smaller inputs waste some pages, to have work for several threads.
const MIN_CHUNKS: usize = 4;
const MIN_CHUNK_ROWS: usize = 1 << 14;
/// The rows that are dealt together.
const HAND: usize = 4;
/// How many pages ahead memory is asked for.
const LOOKAHEAD: usize = 2;

pub struct Plan {
    pub rows: usize,
    pub lanes: usize,
    pub with_payload: bool,
    /// Remember each row's lane, and leave room for a payload, for [`Layout::restore`].
    pub restorable: bool,
}

/// Up to [`BLOCK`] rows, for the caller to fill. `payload` is empty unless it was planned.
pub struct Block<'a, K, P> {
    pub start: usize,
    pub keys: &'a mut [K],
    pub payload: &'a mut [P],
    pub lanes: &'a mut [u16],
}

pub struct Partition<K, P> {
    pub keys: Vec<K>,
    pub payload: Vec<P>,
    pub layout: Layout,
}

/// Where each lane's pages lie.
pub struct Layout {
    page: usize,
    chunks: Vec<Directory>,
    chunk_rows: usize,
    /// The room that each chunk has among the keys.
    chunk_room: usize,
    row_lanes: Vec<u16>,
    /// The rows in each lane.
    pub sizes: Vec<usize>,
}

/// One chunk's pages, lane after lane. Each lane's last page is not full, and may be empty.
struct Directory {
    pages: Vec<u32>,
    /// For each lane, where it starts among `pages`, and its rows.
    lanes: Vec<(u32, u32)>,
}

/// Fills one chunk's pages.
struct Dealer<'a, K, P> {
    keys: &'a mut [K],
    payload: &'a mut [P],
    /// Where each lane's next row goes.
    cursors: Vec<u32>,
    supply: Supply<K, P>,
}

/// Hands out one chunk's pages. The pointers serve only to prefetch them.
struct Supply<K, P> {
    page: usize,
    /// The lane of each page that is taken.
    owners: Vec<u16>,
    keys: *const K,
    payload: Option<*const P>,
}

impl<'a, K: Copy, P: Copy> Dealer<'a, K, P> {
    fn new(keys: &'a mut [K], payload: &'a mut [P], lanes: usize, page: usize) -> Result<Self> {
        let mut owners = Vec::new();
        owners.try_reserve_exact(keys.len() / page)?;
        owners.extend(0..lanes as u16);
        let cursors = (0..lanes).map(|lane| (lane * page) as u32).collect();
        let supply = Supply {
            page,
            owners,
            keys: keys.as_ptr(),
            payload: payload.first().map(std::ptr::from_ref),
        };
        Ok(Self { keys, payload, cursors, supply })
    }

    /// Deals rows `N` at a time, and returns how many that covered.
    ///
    /// Row by row is twice as slow: each read of a cursor waits to learn the address of the write
    /// before it.
    #[inline(never)]
    fn deal<const N: usize, const WITH_PAYLOAD: bool>(
        &mut self,
        lanes: &[u16],
        keys: &[K],
        payload: &[P],
    ) -> usize {
        let (keys_out, payload_out) = (&mut *self.keys, &mut *self.payload);
        let within_page = self.supply.page as u32 - 1;
        let (cursors, payload) = (&mut self.cursors[..], payload.as_chunks::<N>().0);
        for (hand, (&lanes, keys)) in
            lanes.as_chunks::<N>().0.iter().zip(keys.as_chunks::<N>().0).enumerate()
        {
            let mut places = [0; N];
            for (place, lane) in places.iter_mut().zip(lanes) {
                let cursor = &mut cursors[usize::from(lane)];
                *place = *cursor as usize;
                *cursor += 1;
                if *cursor & within_page == 0 {
                    *cursor = self.supply.next_page(lane);
                }
            }
            for (row, place) in places.into_iter().enumerate() {
                keys_out[place] = keys[row];
                if WITH_PAYLOAD {
                    payload_out[place] = payload[hand][row];
                }
            }
        }
        lanes.len() / N * N
    }

    /// Deals rows that all go to the even lane `pair` or the next, with both cursors in registers.
    #[inline(never)]
    fn deal_to_pair(&mut self, pair: u16, lanes: &[u16], keys: &[K], payload: &[P]) {
        let (keys_out, payload_out, page) = (&mut *self.keys, &mut *self.payload, self.supply.page);
        let cursors = &mut self.cursors[usize::from(pair)..][..2];
        let (mut even, mut odd) = (cursors[0] as usize, cursors[1] as usize);
        for (row, (&lane, &key)) in lanes.iter().zip(keys).enumerate() {
            let is_odd = lane & 1 == 1;
            let place = select_unpredictable(is_odd, odd, even);
            keys_out[place] = key;
            if let Some(&value) = payload.get(row) {
                payload_out[place] = value;
            }
            (even, odd) = (even + usize::from(!is_odd), odd + usize::from(is_odd));
            if (place + 1) & (page - 1) == 0 {
                let start = self.supply.next_page(lane) as usize;
                (even, odd) = if is_odd { (even, start) } else { (start, odd) };
            }
        }
        cursors.copy_from_slice(&[even as u32, odd as u32]);
    }

    fn deal_block(&mut self, Block { keys, payload, lanes, .. }: &Block<K, P>) {
        let pair = lanes[0] & !1;
        // Ordered input sends a whole block to two lanes, whose cursors would hold up every row.
        if lanes.chunks(64).all(|lanes| lanes.iter().fold(0, |any, lane| any | (lane ^ pair)) <= 1)
        {
            self.deal_to_pair(pair, lanes, keys, payload);
        } else if payload.is_empty() {
            let done = self.deal::<HAND, false>(lanes, keys, &[]);
            self.deal::<1, false>(&lanes[done..], &keys[done..], &[]);
        } else {
            let done = self.deal::<HAND, true>(lanes, keys, payload);
            self.deal::<1, true>(&lanes[done..], &keys[done..], &payload[done..]);
        }
    }

    fn into_directory(self) -> Result<Directory> {
        let mut lanes = vec![(0, 0); self.cursors.len()];
        self.supply.owners.iter().for_each(|&lane| lanes[usize::from(lane)].0 += 1);
        let (page, mut end) = (self.supply.page as u32, 0);
        for ((pages, rows), cursor) in lanes.iter_mut().zip(self.cursors) {
            *rows = (*pages - 1) * page + cursor % page;
            end += *pages;
            *pages = end;
        }
        let mut pages = zeroed(self.supply.owners.len())?;
        for (page, &lane) in self.supply.owners.iter().enumerate().rev() {
            let start = &mut lanes[usize::from(lane)].0;
            *start -= 1;
            pages[*start as usize] = page as u32;
        }
        Ok(Directory { pages, lanes })
    }
}

impl<K, P> Supply<K, P> {
    /// Gives a lane the next free page, and returns its start.
    #[cold]
    #[inline(never)]
    fn next_page(&mut self, lane: u16) -> u32 {
        let start = self.owners.len() * self.page;
        self.owners.push(lane);
        // A write that misses the cache holds up all the writes behind it.
        let ahead = start + LOOKAHEAD * self.page;
        prefetch(self.keys.wrapping_add(ahead), self.page);
        if let Some(payload) = self.payload {
            prefetch(payload.wrapping_add(ahead), self.page);
        }
        start as u32
    }
}

impl<K: Pod + Send, P: Pod + Send> Partition<K, P> {
    pub fn new(
        workers: &Workers,
        plan: &Plan,
        fill: impl Fn(&mut Block<K, P>) -> Seen + Sync,
    ) -> Result<(Self, Seen)> {
        let &Plan { rows, lanes, with_payload, restorable } = plan;
        let page = page_for(rows);
        let chunks =
            (rows / (lanes * PAGES_PER_LANE * page)).next_multiple_of(MIN_CHUNKS).max(MIN_CHUNKS);
        let chunk_rows =
            rows.div_ceil(chunks).max(rows.clamp(1, MIN_CHUNK_ROWS)).next_multiple_of(page);
        let chunk_room = chunk_rows + lanes * page;
        let room = rows.div_ceil(chunk_rows) * chunk_room;
        let mut keys = zeroed(room)?;
        let mut payload = zeroed(if with_payload || restorable { room } else { 0 })?;
        let mut row_lanes = zeroed(if restorable { rows } else { 0 })?;

        let (mut payloads, mut remembered) =
            (payload.chunks_mut(chunk_room), row_lanes.chunks_mut(chunk_rows));
        let tasks = ranges(0..rows, chunk_rows).zip(keys.chunks_mut(chunk_room));
        let tasks = tasks.map(|task| (task, payloads.next(), remembered.next()));
        let dealt = workers.map(tasks, |((chunk, keys), payload, remembered)| {
            let mut dealer = Dealer::new(
                keys,
                payload.filter(|_| with_payload).unwrap_or_default(),
                lanes,
                page,
            )?;
            let mut remembered = remembered.unwrap_or_default().chunks_mut(BLOCK);
            let (mut keys, mut payload, mut row_lanes) =
                ([K::zeroed(); BLOCK], [P::zeroed(); BLOCK], [0; BLOCK]);
            let mut seen = Seen::default();
            for range in ranges(chunk, BLOCK) {
                let mut block = Block {
                    start: range.start,
                    keys: &mut keys[..range.len()],
                    payload: &mut payload[..if with_payload { range.len() } else { 0 }],
                    lanes: remembered.next().unwrap_or(&mut row_lanes[..range.len()]),
                };
                seen = seen | fill(&mut block);
                dealer.deal_block(&block);
            }
            Ok((dealer.into_directory()?, seen))
        })?;

        let seen = dealt.iter().fold(Seen::default(), |all, (_, seen)| all | *seen);
        let chunks: Vec<_> = dealt.into_iter().map(|(directory, _)| directory).collect();
        let mut sizes = vec![0; lanes];
        for chunk in &chunks {
            sizes
                .iter_mut()
                .zip(&chunk.lanes)
                .for_each(|(size, &(_, rows))| *size += rows as usize);
        }
        let layout = Layout { page, chunks, chunk_rows, chunk_room, row_lanes, sizes };
        Ok((Self { keys, payload, layout }, seen))
    }
}

impl Layout {
    fn pages(&self, lane: usize) -> impl Iterator<Item = Range<usize>> + Clone {
        self.chunks.iter().enumerate().flat_map(move |(chunk, Directory { pages, lanes })| {
            let ((first, rows), origin) = (lanes[lane], chunk * self.chunk_room);
            pages[first as usize..].iter().zip(ranges(0..rows as usize, self.page)).map(
                move |(&page, rows)| {
                    let start = origin + page as usize * self.page;
                    start..start + rows.len()
                },
            )
        })
    }

    /// One lane of the partition's keys or payload, page by page and in the order of the rows.
    pub fn read<'a, T>(&'a self, values: &'a [T], lane: usize) -> impl Iterator<Item = &'a [T]> {
        let ahead = self.pages(lane).skip(LOOKAHEAD).chain(repeat(0..0));
        self.pages(lane).zip(ahead).map(|(page, ahead)| {
            prefetch(values.as_ptr().wrapping_add(ahead.start), ahead.len());
            &values[page]
        })
    }

    /// Cuts the partition's payload into each lane's pages, for tasks to write to.
    pub fn lanes_mut<'a, T>(&self, values: &'a mut [T]) -> Result<Vec<Vec<&'a mut [T]>>> {
        let mut pages = collect(values.chunks_mut(self.page))?;
        let lane = |lane| {
            let mut own = Vec::new();
            own.try_reserve_exact(self.pages(lane).count())?;
            own.extend(
                self.pages(lane)
                    .map(|page| &mut take(&mut pages[page.start / self.page])[..page.len()]),
            );
            Ok(own)
        };
        (0..self.sizes.len()).map(lane).collect()
    }

    /// Puts the payload back in the order of the rows, by dealing them again.
    pub fn restore<T: Pod + Send + Sync>(
        &self,
        workers: &Workers,
        dealt: &[T],
        by_row: &mut [T],
    ) -> Result<()> {
        let chunks = self.row_lanes.chunks(self.chunk_rows).zip(dealt.chunks(self.chunk_room));
        workers.map(by_row.chunks_mut(self.chunk_rows).zip(chunks), |(out, (lanes, dealt))| {
            let page = self.page;
            let mut cursors: Vec<usize> = (0..self.sizes.len()).map(|lane| lane * page).collect();
            let mut free = cursors.len() * page;
            prefetch(dealt.as_ptr(), free + LOOKAHEAD * page);
            for (out, &lane) in out.iter_mut().zip(lanes) {
                let cursor = &mut cursors[usize::from(lane)];
                *out = dealt[*cursor];
                prefetch(dealt.as_ptr().wrapping_add(*cursor + 8), 1);
                *cursor += 1;
                if *cursor & (page - 1) == 0 {
                    (*cursor, free) = (free, free + page);
                    prefetch(dealt.as_ptr().wrapping_add(*cursor + LOOKAHEAD * page), page);
                }
            }
            Ok(())
        })?;
        Ok(())
    }
}

/// Copies pages to the start of `out`.
pub fn gather<'a, T: Copy + 'a>(pages: impl Iterator<Item = &'a [T]>, mut out: &mut [T]) {
    for page in pages {
        out.split_off_mut(..page.len()).expect("the lane fits").copy_from_slice(page);
    }
}

/// Reads one of [`Layout::lanes_mut`].
pub fn reread<'a, T>(pages: &'a [&mut [T]]) -> impl Iterator<Item = &'a [T]> {
    pages.iter().enumerate().map(|(index, page)| {
        pages.get(index + LOOKAHEAD).inspect(|ahead| prefetch(ahead.as_ptr(), ahead.len()));
        &**page
    })
}

/// Writes to one of [`Layout::lanes_mut`].
pub fn rewrite<T>(pages: &mut [&mut [T]], mut write: impl FnMut(&mut [T])) {
    for index in 0..pages.len() {
        pages.get(index + LOOKAHEAD).inspect(|ahead| prefetch(ahead.as_ptr(), ahead.len()));
        write(pages[index]);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::workers::on_all_workers;

    #[test]
    fn lanes_keep_the_order_of_rows_and_can_be_undone() {
        let lane_of = |row: usize| row * row % if (row / 5000).is_multiple_of(2) { 7 } else { 2 };
        for rows in [0, 1, 7 * page_for(0), 50_001] {
            let plan = Plan { rows, lanes: 7, with_payload: false, restorable: true };
            on_all_workers(|workers| {
                let (Partition { keys, layout, .. }, _) =
                    Partition::<usize, u8>::new(workers, &plan, |block| {
                        for (index, row) in (block.start..).take(block.keys.len()).enumerate() {
                            (block.keys[index], block.lanes[index]) = (row, lane_of(row) as u16);
                        }
                        Seen::default()
                    })
                    .unwrap();
                for (lane, &size) in layout.sizes.iter().enumerate() {
                    let mut found = vec![0; size];
                    gather(layout.read(&keys, lane), &mut found);
                    let expected = (0..rows).filter(|&row| lane_of(row) == lane);
                    assert!(expected.eq(found.iter().copied()));
                }
                let mut restored = vec![0; rows];
                layout.restore(workers, &keys, &mut restored).unwrap();
                assert!(restored.into_iter().eq(0..rows));
            });
        }
    }
}
