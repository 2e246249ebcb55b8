//! 128 bits in place of each text id, for rows that are written out or sent to another machine.

use xxhash_rust::xxh3::xxh3_128;

use super::Text;
use crate::buffer::zeroed;
use crate::error::Result;
use crate::rows::CHUNK;
use crate::workers::{Workers, ranges};

/// The low and the high half of each id's fingerprint.
pub fn fingerprints(workers: &Workers, text: &Text) -> Result<[Vec<u64>; 2]> {
    let (mut low, mut high) = (zeroed(text.rows())?, zeroed(text.rows())?);
    let outputs = low.chunks_mut(CHUNK).zip(high.chunks_mut(CHUNK));
    workers.map(ranges(0..text.rows(), CHUNK).zip(outputs), |(rows, (low, high))| {
        text.for_each(rows, |index, bytes| {
            (low[index], high[index]) = of_integer(bytes).unwrap_or_else(|| {
                let hash = xxh3_128(bytes);
                (hash as u64, (hash >> u64::BITS) as u64)
            });
        });
        Ok(())
    })?;
    Ok([low, high])
}

/// An integer's plain digits stand for the integer, since parts of a table may store either.
/// The high half tells a uint64 beyond int64 from the negative number that has its bits.
fn of_integer(text: &[u8]) -> Option<(u64, u64)> {
    let is_plain = matches!(text, [b'0'] | [b'1'..=b'9', ..] | [b'-', b'1'..=b'9', ..]);
    let text = str::from_utf8(is_plain.then_some(text)?).ok()?;
    let signed = text.parse::<i64>().map(|id| (id as u64, 0));
    signed.or_else(|_| text.parse().map(|id| (id, 1))).ok()
}
