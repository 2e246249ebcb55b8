//! Runs of consecutive rows, such as slices or groups, and how they are shared out as tasks.

use std::ops::Range;

use crate::buffer::{pieces, zeroed};
use crate::error::{Error, Result};
use crate::rows::CHUNK;
use crate::workers::ranges;

/// Rising ranges of rows that do not overlap. There may be rows between them.
#[derive(Clone, Copy)]
pub struct Segments<'a> {
    starts: &'a [usize],
    ends: &'a [usize],
}

impl<'a> Segments<'a> {
    pub fn new(starts: &'a [usize], ends: &'a [usize], rows: usize) -> Result<Self> {
        // A subtraction that wraps sets the top bit, which vectorises where a comparison does not.
        let wraps = |low: &[usize], high: &[usize]| {
            low.iter().zip(high).fold(0, |any, (&low, &high)| any | low | high.wrapping_sub(low))
                > isize::MAX as usize
        };
        if starts.len() == ends.len()
            && ends.last().is_none_or(|&end| end <= rows)
            && !wraps(starts, ends)
            && (starts.is_empty()
                || starts[1..].as_ptr() == ends.as_ptr()
                || !wraps(ends, &starts[1..]))
        {
            return Ok(Self { starts, ends });
        }
        Err(Error::Misuse("the segments must rise, within the rows"))
    }

    /// Segment `s` is the rows from `offsets[s]` up to `offsets[s + 1]`.
    pub fn between(offsets: &'a [usize], rows: usize) -> Result<Self> {
        if offsets.first() != Some(&0) || offsets.last() != Some(&rows) {
            return Err(Error::Misuse("the offsets must run from 0 to the number of rows"));
        }
        Self::new(&offsets[..offsets.len() - 1], &offsets[1..], rows)
    }

    pub fn count(self) -> usize {
        self.starts.len()
    }

    #[inline]
    pub fn get(self, segment: usize) -> Range<usize> {
        self.starts[segment]..self.ends[segment]
    }

    /// From the first row of some segments to their last.
    pub fn span(self, segments: &Range<usize>) -> Range<usize> {
        self.starts[segments.start]..self.ends[segments.end - 1]
    }

    /// The first row of each segment that starts among these rows.
    pub fn starts_within(self, rows: &Range<usize>) -> impl Iterator<Item = usize> {
        let first = self.starts.partition_point(|&start| start < rows.start);
        self.starts[first..].iter().copied().take_while(|start| rows.contains(start))
    }

    /// Neighbouring segments that span at most `rows` together, or one longer segment.
    pub fn batches(self, rows: usize) -> Vec<Range<usize>> {
        let (mut batches, mut first) = (Vec::new(), 0);
        while first < self.count() {
            let fitting = gallop(&self.ends[first..], |&end| end <= self.starts[first] + rows);
            batches.push(first..first + fitting.max(1));
            first += fitting.max(1);
        }
        batches
    }

    /// Each batch's span of `by_row`, which is empty if `by_row` is.
    pub fn spans_of<T>(
        self,
        batches: &[Range<usize>],
        mut by_row: &'a mut [T],
    ) -> impl ExactSizeIterator<Item = &'a mut [T]> {
        let mut taken = 0;
        batches.iter().map(move |batch| {
            let span = self.span(batch);
            let head = by_row.split_off_mut(..span.end - taken);
            let gap = span.start - std::mem::replace(&mut taken, span.end);
            head.map_or_else(Default::default, |head| &mut head[gap..])
        })
    }
}

/// A part of one segment, short enough for a task.
pub struct Piece {
    pub segment: usize,
    pub rows: Range<usize>,
}

/// Segments cut into pieces, with `width` sums for each piece.
pub struct PieceSums {
    pieces: Vec<Piece>,
    sums: Vec<f64>,
    width: usize,
}

impl PieceSums {
    pub fn new(pieces: Vec<Piece>, width: usize) -> Result<Self> {
        Ok(Self { sums: zeroed(pieces.len() * width)?, pieces, width })
    }

    /// Cuts each segment into pieces of `rows`.
    pub fn even(segments: Segments, rows: usize, width: usize) -> Result<Self> {
        let mut pieces = Vec::new();
        for segment in 0..segments.count() {
            let cuts = ranges(segments.get(segment), rows);
            pieces.try_reserve(cuts.len())?;
            pieces.extend(cuts.map(|rows| Piece { segment, rows }));
        }
        Self::new(pieces, width)
    }

    /// Enough pieces for each task to be worth its while, each with its sums to fill.
    pub fn tasks(
        &mut self,
    ) -> impl ExactSizeIterator<Item = impl Iterator<Item = (&Piece, &mut [f64])>> + Send {
        self.tasks_of(CHUNK)
    }

    /// The same, with about so many `rows` in a task.
    pub fn tasks_of(
        &mut self,
        rows: usize,
    ) -> impl ExactSizeIterator<Item = impl Iterator<Item = (&Piece, &mut [f64])>> + Send {
        let tasks: Vec<_> =
            self.pieces.chunk_by(|a, b| a.rows.start / rows == b.rows.start / rows).collect();
        let width = self.width;
        let lengths: Vec<_> = tasks.iter().map(|task| task.len() * width).collect();
        let sums = pieces(&mut self.sums, lengths.into_iter());
        tasks.into_iter().zip(sums).map(move |(task, sums)| task.iter().zip(sums.chunks_mut(width)))
    }

    pub fn iter_mut(&mut self) -> impl Iterator<Item = (&Piece, &mut [f64])> {
        self.pieces.iter().zip(self.sums.chunks_mut(self.width))
    }

    /// A matrix with each segment's sums in a row.
    pub fn by_segment(mut self, segments: usize) -> Result<Vec<f64>> {
        if self.pieces.iter().map(|piece| piece.segment).eq(0..segments) {
            return Ok(self.sums);
        }
        let (mut totals, width) = (zeroed(segments * self.width)?, self.width);
        for (piece, sums) in self.iter_mut() {
            add_to(&mut totals[piece.segment * width..], sums);
        }
        Ok(totals)
    }
}

/// Like `partition_point`, but quick where the point is near the start of a long slice.
pub fn gallop<T>(values: &[T], is_before: impl Fn(&T) -> bool) -> usize {
    let mut end = 16;
    while values.get(end).is_some_and(&is_before) {
        end *= 8;
    }
    values[..end.min(values.len())].partition_point(is_before)
}

#[inline]
pub fn add_to(totals: &mut [f64], more: &[f64]) {
    totals.iter_mut().zip(more).for_each(|(total, more)| *total += more);
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn batches_get_their_own_rows_and_skip_the_gaps() {
        let segments = Segments::new(&[1, 3, 6, 20], &[2, 5, 20, 20], 21).unwrap();
        let batches = segments.batches(4);
        assert_eq!(batches, [0..2, 2..3, 3..4]);
        let mut rows: Vec<_> = (0..21).collect();
        let spans = segments.spans_of(&batches, &mut rows).map(|span| span.to_vec());
        assert!(spans.eq([(1..5).collect(), (6..20).collect(), vec![]]));
    }

    #[test]
    fn segments_that_overlap_or_overrun_are_refused() {
        assert!(Segments::new(&[0, 2], &[3, 4], 4).is_err());
        assert!(Segments::new(&[0, 2], &[2, 5], 4).is_err());
        assert!(Segments::between(&[0, 3, 2, 4], 4).is_err());
    }
}
