//! Groups rows by text: by a hash first, and then by checking the bytes within each group.

use std::hash::{BuildHasher, Hasher};

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef, BinaryArray, BinaryViewArray, LargeBinaryArray};
use arrow_schema::DataType;
use foldhash::quality::FixedState;

use super::{Grouping, group};
use crate::error::{Error, Result};
use crate::rows::CHUNK;
use crate::workers::{Workers, ranges};

/// One collision of 64 bits is rare, and one under each of this many seeds does not happen.
const SEEDS: u64 = 4;
/// Looking up several rows before comparing any lets their cache misses overlap.
const LOOKAHEAD: usize = 64;

enum Chunk<'a> {
    Fixed { bytes: &'a [u8], width: usize },
    Short(BinaryArray),
    Long(LargeBinaryArray),
    View(BinaryViewArray),
}

impl Chunk<'_> {
    #[inline(always)]
    fn get(&self, row: usize) -> &[u8] {
        match self {
            Self::Fixed { bytes, width } => &bytes[row * width..][..*width],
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

    pub fn from_arrow(arrays: &[ArrayRef]) -> Result<Self> {
        let mut text = Self { chunks: Vec::new(), starts: vec![0] };
        for array in arrays.iter().filter(|array| !array.is_empty()) {
            text.chunks.push(match array.data_type() {
                DataType::Utf8 => Chunk::Short(array.as_string::<i32>().clone().into()),
                DataType::Binary => Chunk::Short(array.as_binary().clone()),
                DataType::LargeUtf8 => Chunk::Long(array.as_string::<i64>().clone().into()),
                DataType::LargeBinary => Chunk::Long(array.as_binary().clone()),
                DataType::Utf8View => Chunk::View(array.as_string_view().clone().to_binary_view()),
                DataType::BinaryView => Chunk::View(array.as_binary_view().clone()),
                _ => return Err(Error::Misuse("Arrow ids must be text or bytes")),
            });
            text.starts.push(text.rows() + array.len());
        }
        Ok(text)
    }

    pub fn rows(&self) -> usize {
        self.starts[self.starts.len() - 1]
    }

    #[inline(always)]
    fn chunk_of(&self, row: usize) -> usize {
        self.starts[1..self.chunks.len()].partition_point(|&start| start <= row)
    }

    #[inline(always)]
    fn get(&self, row: usize) -> &[u8] {
        let chunk = self.chunk_of(row);
        self.chunks[chunk].get(row - self.starts[chunk])
    }

    fn read_hashes(&self, hash: &impl Fn(&[u8]) -> u64, mut row: usize, mut out: &mut [u64]) {
        while !out.is_empty() {
            let index = self.chunk_of(row);
            let (chunk, first) = (&self.chunks[index], row - self.starts[index]);
            let here;
            (here, out) = out.split_at_mut(out.len().min(self.starts[index + 1] - row));
            here.iter_mut().zip(first..).for_each(|(out, row)| *out = hash(chunk.get(row)));
            row += here.len();
        }
    }

    /// Whether each row has the same text as the one before it in its group.
    fn agrees_with(
        &self,
        workers: &Workers,
        Grouping { order, offsets }: &Grouping,
    ) -> Result<bool> {
        let agreed = workers.map(ranges(1..order.len(), CHUNK), |chunk| {
            let mut next_group = offsets.partition_point(|&start| (start as usize) < chunk.start);
            let (mut previous, mut agrees) = (self.get(order[chunk.start - 1] as usize), true);
            let mut texts = [&[][..]; LOOKAHEAD];
            for places in ranges(chunk, LOOKAHEAD) {
                for (text, &row) in texts.iter_mut().zip(&order[places.clone()]) {
                    *text = self.get(row as usize);
                }
                let touched = texts.iter().fold(0, |any, text| any | text.first().unwrap_or(&0));
                std::hint::black_box(touched);
                for (place, &text) in places.zip(&texts) {
                    let starts_group = offsets[next_group] as usize == place;
                    next_group += usize::from(starts_group);
                    agrees &= starts_group | (text == previous);
                    previous = text;
                }
            }
            Ok(agrees)
        })?;
        Ok(agreed.into_iter().all(|agrees| agrees))
    }
}

pub fn group_text(workers: &Workers, text: &Text) -> Result<Grouping> {
    group_by_hash(workers, text, |seed, bytes| {
        let mut hasher = FixedState::with_seed(seed).build_hasher();
        hasher.write(bytes);
        hasher.finish().wrapping_add(bytes.len() as u64)
    })
}

fn group_by_hash(
    workers: &Workers,
    text: &Text,
    hash: impl Fn(u64, &[u8]) -> u64 + Sync,
) -> Result<Grouping> {
    for seed in 0..SEEDS {
        let read =
            |start, out: &mut [u64]| text.read_hashes(&|bytes| hash(seed, bytes), start, out);
        let grouping = group(workers, text.rows(), &read)?;
        if text.agrees_with(workers, &grouping)? {
            return Ok(grouping);
        }
    }
    Err(Error::InputChanged)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::grouping::tests::sorted_groups;
    use crate::workers::on_all_workers;

    #[test]
    fn texts_with_one_hash_stay_apart() {
        let text = Text::fixed(b"abaaabba", 4);
        let weak_at_first =
            |seed, bytes: &[u8]| u64::from(bytes[0]) + 256 * seed * u64::from(bytes[1]);
        on_all_workers(|workers| {
            let grouping = group_by_hash(workers, &text, weak_at_first).unwrap();
            assert_eq!(sorted_groups(&grouping), [vec![0, 2], vec![1], vec![3]]);
        });
    }
}
