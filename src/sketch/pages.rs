//! Counters for buckets of scores, in pages that exist only where there are rows.

use fearless_simd::{Level, dispatch};

use super::block::{FloatScores, SketchBlock};
use super::counters::{CELLS, Counters, PAGE, PAGE_BITS, Page, cell_of, make_room};
use super::keys::key_of;
use super::window::{Doubles, PageWindow, Singles};
use crate::buffer::zeroed;
use crate::error::Result;

pub const MAX_PAGES: usize = 1024;

/// A page in use: the bits that its buckets share, and where its counters are.
#[derive(Clone, Copy)]
struct Used {
    page: u64,
    slot: usize,
}

pub struct Pages<C> {
    counters: C,
    /// Rising.
    used: Vec<Used>,
    /// Slots that coarsening has emptied.
    spare: Vec<usize>,
    window: PageWindow,
    /// For each page of the window, the bits that turn its rows' codes into cells. Zero, for a page
    /// that is not in use, leaves a code far beyond the last cell.
    flips: Box<[u32; PageWindow::PAGES]>,
    /// Whether another window may hold more of the pages in use.
    is_off_target: bool,
}

impl<C: Counters> Pages<C> {
    /// Sets aside all the memory that the pages can ever need.
    pub fn new() -> Result<Self> {
        let mut pages = Self {
            counters: C::default(),
            used: Vec::new(),
            spare: Vec::new(),
            window: PageWindow { shift: 0, first_bucket: 0 },
            flips: zeroed(PageWindow::PAGES)?.try_into().expect("the lengths agree"),
            is_off_target: false,
        };
        pages.counters.reserve(MAX_PAGES)?;
        make_room(&mut pages.used, MAX_PAGES)?;
        make_room(&mut pages.spare, MAX_PAGES)?;
        Ok(pages)
    }

    pub fn shift(&self) -> u32 {
        self.window.shift
    }

    pub fn suits_singles(&self) -> bool {
        self.window.suits_singles()
    }

    pub fn len(&self) -> usize {
        self.used.len()
    }

    /// Adds non-clicks and clicks to a key's bucket.
    pub fn add(&mut self, level: Level, key: u64, amounts: [C::Amount; 2]) {
        let slot = self.slot_for(level, key);
        let cell = cell_of(slot, (key >> self.shift()) as usize);
        self.counters.add(cell, amounts[0]);
        self.counters.add(cell + PAGE, amounts[1]);
    }

    /// Counts the rows whose page is in use and in the window. Returns the union of their bits.
    pub fn scatter(&mut self, level: Level, scores: FloatScores, block: &mut SketchBlock) -> u64 {
        // Sorted scores move on to a new page within a block, and all the rest would miss.
        if let Some(last) = scores.len().checked_sub(1).map(|row| scores.at(row))
            && !last.is_nan()
        {
            self.slot_for(level, key_of(last));
        }
        if std::mem::take(&mut self.is_off_target) {
            self.aim();
        }
        let (window, flips, counters) = (self.window, &*self.flips, &mut self.counters);
        let cell = move |code| code ^ flips[code as usize / CELLS % PageWindow::PAGES];
        match scores {
            FloatScores::Single(scores) => dispatch!(level, simd => {
                let mut encoder = Singles::new(simd, window);
                block.scatter(
                    scores,
                    #[inline(always)]
                    |s, c| encoder.codes(s, c),
                    cell,
                    counters,
                );
                encoder.bits()
            }),
            FloatScores::Double(scores) => dispatch!(level, simd => {
                let mut encoder = Doubles::new(simd, window);
                block.scatter(
                    scores,
                    #[inline(always)]
                    |s, c| encoder.codes(s, c),
                    cell,
                    counters,
                );
                encoder.bits()
            }),
        }
    }

    /// Visits each page in rising order, with its first bucket.
    pub fn visit(&self, level: Level, mut visit: impl FnMut(u64, &Page<C>)) {
        let mut page = empty::<C>();
        for used in &self.used {
            self.counters.read(level, used.slot, &mut page);
            visit(used.page << PAGE_BITS, &page);
        }
    }

    pub fn merge(&mut self, level: Level, other: &Self) {
        self.coarsen(level, other.shift());
        let mut page = empty::<C>();
        other.visit(level, |first_bucket, theirs| {
            let slot = self.slot_for(level, first_bucket << other.shift());
            self.counters.read(level, slot, &mut page);
            fold::<C>(level, theirs, first_bucket, self.shift() - other.shift(), &mut page);
            self.counters.write(level, slot, &page);
        });
    }

    /// Widens the buckets, in place, until at least `shift` bits of each key are dropped.
    pub fn coarsen(&mut self, level: Level, shift: u32) {
        let Some(bits @ 1..) = shift.checked_sub(self.shift()) else { return };
        self.clear_window();
        let (nothing, mut page) = (empty::<C>(), empty::<C>());
        for group in self.used.chunk_by(|a, b| a.page >> bits == b.page >> bits) {
            let mut sum = nothing;
            for used in group {
                self.counters.read(level, used.slot, &mut page);
                fold::<C>(level, &page, used.page << PAGE_BITS, bits, &mut sum);
            }
            self.counters.write(level, group[0].slot, &sum);
            for used in &group[1..] {
                self.counters.write(level, used.slot, &nothing);
                self.spare.push(used.slot);
            }
        }
        self.used.iter_mut().for_each(|used| used.page >>= bits);
        self.used.dedup_by_key(|used| used.page);
        self.window.shift = shift;
        self.aim();
    }

    /// Finds or makes a key's page, coarsening if there is no room for it.
    fn slot_for(&mut self, level: Level, key: u64) -> usize {
        let in_window = self.window.page_of(key);
        if let Some(index) = in_window.filter(|&index| self.flips[index] != 0) {
            return (self.flips[index] ^ flip(index, 0)) as usize / CELLS;
        }
        let page = key >> self.shift() >> PAGE_BITS;
        let position = match self.used.binary_search_by_key(&page, |used| used.page) {
            Ok(position) => return self.used[position].slot,
            Err(position) => position,
        };
        if self.len() == MAX_PAGES {
            let [below, above] = <[_; 2]>::from(self.used.split_at(position))
                .map(|side| side.iter().map(|used| used.page));
            let bits = bits_to_drop(below.chain([page]).chain(above));
            self.coarsen(level, self.shift() + bits);
            return self.slot_for(level, key);
        }
        let slot = self.spare.pop().unwrap_or_else(|| self.counters.push());
        self.used.insert(position, Used { page, slot });
        match in_window {
            Some(index) => self.flips[index] = flip(index, slot),
            // Aiming takes a look at every page, so it mostly waits for the end of a block.
            None if self.len().is_power_of_two() => self.aim(),
            None => self.is_off_target = true,
        }
        slot
    }

    /// Centres the window on the most pages in use that it can span.
    fn aim(&mut self) {
        const SPAN: u64 = PageWindow::PAGES as u64 - 1;
        self.clear_window();
        let (mut best, mut start) = (&self.used[..0], 0);
        for (end, last) in self.used.iter().enumerate() {
            while last.page - self.used[start].page >= SPAN {
                start += 1;
            }
            if end + 1 - start > best.len() {
                best = &self.used[start..=end];
            }
        }
        if let (Some(first), Some(last)) = (best.first(), best.last()) {
            let margin = (SPAN - 1 - (last.page - first.page)) / 2;
            self.window.first_bucket = first.page.wrapping_sub(margin) << PAGE_BITS;
        }
        self.fill_window(flip);
    }

    fn clear_window(&mut self) {
        self.fill_window(|_, _| 0);
    }

    fn fill_window(&mut self, entry: impl Fn(usize, usize) -> u32) {
        for used in &self.used {
            if let Some(index) = self.window.page_of(used.page << PAGE_BITS << self.window.shift) {
                self.flips[index] = entry(index, used.slot);
            }
        }
    }
}

fn flip(index: usize, slot: usize) -> u32 {
    ((index ^ slot) * CELLS) as u32 | PageWindow::CODE
}

fn empty<C: Counters>() -> Page<C> {
    [C::Amount::default(); CELLS]
}

/// The fewest low bits to drop from rising page numbers, so that `MAX_PAGES` are enough.
pub fn bits_to_drop(pages: impl Iterator<Item = u64> + Clone) -> u32 {
    // Neighbours join once their highest differing bit is dropped.
    let mut joined_at = [0; u64::BITS as usize + 1];
    for (low, high) in pages.clone().zip(pages.skip(1)) {
        joined_at[(u64::BITS - (low ^ high).leading_zeros()) as usize] += 1;
    }
    let mut apart = 1 + joined_at.iter().sum::<usize>();
    let enough = joined_at.iter().position(|joined| {
        apart -= joined;
        apart <= MAX_PAGES
    });
    enough.expect("one page is left in the end") as u32
}

/// Adds a page to the one that holds its buckets once `bits` more bits are dropped.
fn fold<C: Counters>(level: Level, from: &Page<C>, first_bucket: u64, bits: u32, to: &mut Page<C>) {
    #[inline(always)]
    fn add_runs<A: Copy + std::ops::AddAssign>(from: &[A], run: usize, to: &mut [A]) {
        for (sum, run) in to.iter_mut().zip(from.chunks_exact(run)) {
            run.iter().for_each(|&amount| *sum += amount);
        }
    }
    let start = (first_bucket >> bits) as usize % PAGE;
    dispatch!(level, _ => {
        for (from, to) in from.chunks_exact(PAGE).zip(to.chunks_exact_mut(PAGE)) {
            // The common runs have constant lengths, so that they vectorise.
            match bits {
                0 => add_runs(from, 1, to),
                1 => add_runs(from, 2, &mut to[start..]),
                _ => add_runs(from, 1 << bits.min(PAGE_BITS), &mut to[start..]),
            }
        }
    });
}
