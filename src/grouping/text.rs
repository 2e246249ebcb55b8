//! Groups rows by text: by a hash first, and then by checking the bytes within each group.
//!
//! A short text is its own hash, so a column of short texts needs no check.

use std::hash::{BuildHasher, Hasher};
use std::ops::Range;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering::Relaxed};

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef, BinaryArray, BinaryViewArray, LargeBinaryArray};
use arrow_schema::DataType;
use foldhash::quality::FixedState;

use super::{Field, Grouping, LOOKAHEAD, group, runs};
use crate::buffer::{collect, prefetch, zeroed};
use crate::error::{Error, Result};
use crate::ranking;
use crate::rows::CHUNK;
use crate::workers::{Workers, ranges};

/// One collision of 64 bits is rare, and one under each of this many seeds does not happen.
const SEEDS: u64 = 4;
/// The rows whose groups' texts are fetched together. Those texts fit in the first-level cache.
const BATCH: usize = 128;

enum Chunk<'a> {
    Fixed { bytes: &'a [u8], width: usize },
    Packed { bytes: &'a [u8], offsets: &'a [usize] },
    Short(BinaryArray),
    Long(LargeBinaryArray),
    View(BinaryViewArray),
}

impl Chunk<'_> {
    #[inline(always)]
    fn get(&self, row: usize) -> &[u8] {
        match self {
            Self::Fixed { bytes, width } => &bytes[row * width..][..*width],
            Self::Packed { bytes, offsets } => &bytes[offsets[row]..offsets[row + 1]],
            Self::Short(array) => array.value(row),
            Self::Long(array) => array.value(row),
            Self::View(array) => array.value(row),
        }
    }
}

/// A column of byte strings without nulls.
pub struct Text<'a> {
    chunks: Vec<Chunk<'a>>,
    /// Each chunk's first row, and then the number of rows.
    starts: Vec<usize>,
}

impl<'a> Text<'a> {
    pub fn fixed(bytes: &'a [u8], rows: usize) -> Self {
        let width = bytes.len().checked_div(rows).unwrap_or(0);
        Self { chunks: vec![Chunk::Fixed { bytes, width }], starts: vec![0, rows] }
    }

    /// Row `r` is `bytes[offsets[r]..offsets[r + 1]]`.
    pub fn packed(bytes: &'a [u8], offsets: &'a [usize]) -> Self {
        Self { chunks: vec![Chunk::Packed { bytes, offsets }], starts: vec![0, offsets.len() - 1] }
    }

    pub fn from_arrow(arrays: &'a [ArrayRef]) -> Result<Self> {
        let mut text = Self { chunks: Vec::new(), starts: vec![0] };
        for array in arrays.iter().filter(|array| !array.is_empty()) {
            text.chunks.push(match array.data_type() {
                DataType::Utf8 => Chunk::Short(array.as_string::<i32>().clone().into()),
                DataType::Binary => Chunk::Short(array.as_binary().clone()),
                DataType::LargeUtf8 => Chunk::Long(array.as_string::<i64>().clone().into()),
                DataType::LargeBinary => Chunk::Long(array.as_binary().clone()),
                DataType::Utf8View => Chunk::View(array.as_string_view().clone().to_binary_view()),
                DataType::BinaryView => Chunk::View(array.as_binary_view().clone()),
                &DataType::FixedSizeBinary(width) => Chunk::Fixed {
                    bytes: array.as_fixed_size_binary().value_data(),
                    width: width as usize,
                },
                _ => return Err(Error::Misuse("Arrow ids must be text or bytes")),
            });
            text.starts.push(text.rows() + array.len());
        }
        Ok(text)
    }

    pub fn rows(&self) -> usize {
        self.starts[self.starts.len() - 1]
    }

    /// Whether every row is stored as exactly this many bytes.
    pub(super) fn has_width(&self, bytes: usize) -> bool {
        self.chunks
            .iter()
            .all(|chunk| matches!(*chunk, Chunk::Fixed { width, .. } if width == bytes))
    }

    #[inline(always)]
    fn chunk_of(&self, row: usize) -> usize {
        self.starts[1..self.chunks.len()].partition_point(|&start| start <= row)
    }

    /// A row's chunk, among those that are not empty, and its position there.
    #[inline(always)]
    pub fn locate(&self, row: usize) -> (usize, usize) {
        let chunk = self.chunk_of(row);
        (chunk, row - self.starts[chunk])
    }

    #[inline(always)]
    pub fn get(&self, row: usize) -> &[u8] {
        let (chunk, row) = self.locate(row);
        self.chunks[chunk].get(row)
    }

    /// Visits the texts of consecutive rows, with their positions among those rows.
    #[inline(always)]
    pub fn for_each<'t>(&'t self, rows: Range<usize>, mut visit: impl FnMut(usize, &'t [u8])) {
        let mut start = rows.start;
        while start < rows.end {
            let index = self.chunk_of(start);
            let (chunk, first) = (&self.chunks[index], self.starts[index]);
            let end = rows.end.min(self.starts[index + 1]);
            let own = start - rows.start..end - rows.start;
            match *chunk {
                Chunk::Fixed { bytes, width: width @ 1.. } => {
                    let texts = bytes[(start - first) * width..].chunks_exact(width);
                    own.zip(texts).for_each(|(at, text)| visit(at, text));
                }
                _ => own.zip(start - first..).for_each(|(at, row)| visit(at, chunk.get(row))),
            }
            start = end;
        }
    }

    /// The positions of the texts, in the order of their bytes.
    pub fn order(&self, workers: &Workers) -> Result<Vec<u32>> {
        // Ids often start alike, so the bytes that decide most comparisons come after that.
        let first = if self.rows() > 0 { self.get(0) } else { &[] };
        let mut shared = first.len();
        self.for_each(0..self.rows(), |_, text| {
            shared = text.iter().zip(&first[..shared]).take_while(|(a, b)| a == b).count();
        });
        let mut heads = zeroed::<u64>(self.rows())?;
        self.for_each(0..self.rows(), |row, text| {
            let mut head = [0; 8];
            head.iter_mut().zip(&text[shared..]).for_each(|(out, &byte)| *out = byte);
            heads[row] = u64::from_be_bytes(head);
        });
        let mut order = ranking::order(workers, heads[..].into())?;
        for alike in order.chunk_by_mut(|&a, &b| heads[a as usize] == heads[b as usize]) {
            alike.sort_unstable_by_key(|&row| self.get(row as usize));
        }
        Ok(order)
    }

    /// The texts of some scattered rows end to end, and their lengths.
    fn copy_out(
        &self,
        rows: impl ExactSizeIterator<Item = usize>,
    ) -> Result<(Vec<u8>, Vec<usize>)> {
        // Finding all the texts before copying any lets the cache misses of each step overlap.
        let texts = collect(rows.map(|row| self.get(row)))?;
        let (mut bytes, lengths) = (Vec::new(), collect(texts.iter().map(|text| text.len()))?);
        bytes.try_reserve_exact(lengths.iter().sum())?;
        for (index, text) in texts.iter().enumerate() {
            let ahead = texts.get(index + LOOKAHEAD / 4).unwrap_or(text);
            prefetch(ahead.as_ptr(), 1);
            prefetch(ahead.as_ptr_range().end, 1);
            bytes.extend_from_slice(text);
        }
        Ok((bytes, lengths))
    }

    /// Whether each row has the text of its group's first row.
    ///
    /// Texts are large and scattered, so they are read in order, against copies that lie together.
    fn agrees_with(&self, workers: &Workers, order: &[u32], offsets: &[i64]) -> Result<bool> {
        let group_of: Vec<AtomicU32> = zeroed(order.len())?;
        let copies = workers.map(ranges(0..order.len(), CHUNK), |positions| {
            let starts_before =
                |end: usize| offsets.partition_point(|&start| (start as usize) < end);
            let mut group = starts_before(positions.start + 1) - 1;
            let starts = &offsets[starts_before(positions.start)..starts_before(positions.end)];
            for position in positions {
                group += usize::from(offsets[group + 1] as usize == position);
                let ahead = order.get(position + LOOKAHEAD).map_or(0, |&row| row as usize);
                prefetch(group_of.as_ptr().wrapping_add(ahead), 1);
                group_of[order[position] as usize].store(group as u32, Relaxed);
            }
            self.copy_out(starts.iter().map(|&start| order[start as usize] as usize))
        })?;
        let mut firsts: Vec<&[u8]> = Vec::new();
        firsts.try_reserve_exact(offsets.len())?;
        for (bytes, lengths) in &copies {
            let mut rest = &bytes[..];
            firsts.extend(lengths.iter().filter_map(|&len| rest.split_off(..len)));
        }

        let agreed = workers.map(ranges(0..order.len(), CHUNK), |rows| {
            let (mut agrees, mut expected) = (true, [&[][..]; BATCH]);
            for batch in ranges(rows, BATCH) {
                // In a short loop of its own, so that many cache misses overlap.
                for (expected, group) in expected.iter_mut().zip(&group_of[batch.clone()]) {
                    *expected = firsts[group.load(Relaxed) as usize];
                    // A copy often lies across two cache lines.
                    prefetch(expected.as_ptr(), 1);
                    prefetch(expected.as_ptr_range().end, 1);
                }
                self.for_each(batch, |index, text| agrees &= are_equal(text, expected[index]));
            }
            Ok(agrees)
        })?;
        Ok(agreed.into_iter().all(|agrees| agrees))
    }
}

/// The first and the last `N` bytes, which overlap in a text of fewer than twice as many.
#[inline(always)]
fn ends<const N: usize>(text: &[u8]) -> Option<[[u8; N]; 2]> {
    Some([*text.first_chunk()?, *text.last_chunk()?])
}

/// For the usual lengths of ids, a call of `memcmp` would take longer than the comparison.
#[inline(always)]
fn are_equal(first: &[u8], second: &[u8]) -> bool {
    first.len() == second.len()
        && match first.len() {
            8..16 => ends::<8>(first) == ends(second),
            16..=32 => ends::<16>(first) == ends(second),
            _ => first == second,
        }
}

/// The bytes of a short text, padded with zeros. No other text gives the same number.
#[inline(always)]
fn as_number(text: &[u8]) -> Option<u64> {
    let word = |bytes| u64::from(u32::from_le_bytes(bytes));
    match ends(text) {
        _ if text.len() > size_of::<u64>() || text.last() == Some(&0) => None,
        Some([first, last]) => Some(word(first) | word(last) << (8 * (text.len() - last.len()))),
        None => Some(text.iter().rfold(0, |number, &byte| number << 8 | u64::from(byte))),
    }
}

/// The first field is the row's number.
pub fn group_text(workers: &Workers, text: &Text, fields: &[Field]) -> Result<Grouping> {
    group_by_hash(workers, text, fields, |seed, bytes| {
        let mut hasher = FixedState::with_seed(seed).build_hasher();
        hasher.write(bytes);
        hasher.finish().wrapping_add(bytes.len() as u64)
    })
}

fn group_by_hash(
    workers: &Workers,
    text: &Text,
    fields: &[Field],
    hash: impl Fn(u64, &[u8]) -> u64 + Sync,
) -> Result<Grouping> {
    let mark = |rows: Range<usize>, flags: &mut [u8]| {
        let mut last = text.get(rows.start - 1);
        text.for_each(rows, |index, bytes| {
            flags[index] = u8::from(!are_equal(bytes, std::mem::replace(&mut last, bytes)));
        });
    };
    let read_keys = |rows: &[usize], keys: &mut [i64]| {
        keys.iter_mut().zip(rows).for_each(|(key, &row)| *key = hash(0, text.get(row)) as i64);
    };
    if let Some(grouping) = runs::as_groups(workers, text.rows(), mark, read_keys)? {
        return Ok(grouping);
    }
    for seed in 0..SEEDS {
        let any_hashed = AtomicBool::new(false);
        let read = |start, out: &mut [u64]| {
            let mut has_hash = false;
            text.for_each(
                start..start + out.len(),
                #[inline(always)]
                |index, bytes| {
                    let number = as_number(bytes);
                    has_hash |= number.is_none();
                    out[index] = number.unwrap_or_else(|| hash(seed, bytes));
                },
            );
            if has_hash {
                any_hashed.store(true, Relaxed);
            }
        };
        let grouping = group(workers, text.rows(), fields, &read)?;
        let order = grouping.moved.iter().flatten().next().expect("the rows are numbered");
        let order = &bytemuck::cast_slice(order)[..text.rows()];
        if !any_hashed.into_inner() || text.agrees_with(workers, order, &grouping.offsets)? {
            return Ok(grouping);
        }
    }
    Err(Error::InputChanged)
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;
    use crate::grouping::tests::sorted_groups;
    use crate::workers::on_all_workers;

    #[test]
    fn texts_with_one_hash_stay_apart() {
        let text = Text::fixed(b"ab-------aa-------ab-------ba-------", 4);
        let weak_at_first =
            |seed, bytes: &[u8]| u64::from(bytes[0]) + 256 * seed * u64::from(bytes[1]);
        on_all_workers(|workers| {
            let grouping =
                group_by_hash(workers, &text, &[Field::RowNumber], weak_at_first).unwrap();
            assert_eq!(sorted_groups(&grouping), [vec![0, 2], vec![1], vec![3]]);
        });
    }

    /// Each length up to 40 in three fillings, and each of those with any one byte changed.
    fn similar_texts() -> Vec<Vec<u8>> {
        let mut texts = BTreeSet::new();
        for (len, filling) in (0..=40).flat_map(|len| [0, b'a', 255].map(|byte| (len, byte))) {
            texts.insert(vec![filling; len]);
            for changed in 0..len {
                texts.insert((0..len).map(|at| if at == changed { 1 } else { filling }).collect());
            }
        }
        texts.into_iter().collect()
    }

    #[test]
    fn only_equal_texts_compare_equal_or_share_a_number() {
        let texts = similar_texts();
        for (first, second) in texts.iter().flat_map(|a| texts.iter().map(move |b| (a, b))) {
            assert_eq!(are_equal(first, second), first == second);
            if let Some(number) = as_number(first) {
                assert_eq!(as_number(second) == Some(number), first == second);
            }
        }
    }

    #[test]
    fn a_long_text_stays_apart_from_the_short_one_that_its_hash_spells() {
        let text = Text::packed(b"ablong textab", &[0, 2, 11, 13]);
        let spells_ab_at_first = |seed, _: &[u8]| as_number(b"ab").unwrap() + seed;
        on_all_workers(|workers| {
            let grouping =
                group_by_hash(workers, &text, &[Field::RowNumber], spells_ab_at_first).unwrap();
            assert_eq!(sorted_groups(&grouping), [vec![0, 2], vec![1]]);
        });
    }
}
