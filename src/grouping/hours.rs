//! Times as ISO 8601 text are nearly all distinct, but they lie in few hours. Only one text of each
//! hour need be parsed in full.

use super::Text;
use super::codes::{Numbering, number};
use crate::buffer::zeroed;
use crate::error::Result;
use crate::rows::CHUNK;
use crate::workers::{Workers, ranges};

/// The length of `2026-01-31T23`.
const HOUR_END: usize = 13;

/// Numbers the texts without their minutes and seconds, and gives those as seconds.
pub fn number_hours(workers: &Workers, text: &Text) -> Result<(Numbering, Vec<u16>)> {
    let mut seconds = zeroed(text.rows())?;
    workers.map(ranges(0..text.rows(), CHUNK).zip(seconds.chunks_mut(CHUNK)), |(rows, out)| {
        text.for_each(rows, |at, time| out[at] = past_the_hour(time).map_or(0, |found| found.0));
        Ok(())
    })?;
    let read = |rows, out: &mut [_]| {
        text.for_each(rows, |at, time| {
            let zone = past_the_hour(time).map(|found| found.1);
            out[at] = (if zone.is_some() { &time[..HOUR_END] } else { time }, zone);
        });
    };
    Ok((number(workers, text.rows(), read, |_| None)?, seconds))
}

/// The whole seconds in `:59:59.999`, and what follows that.
fn past_the_hour(time: &[u8]) -> Option<(u16, &[u8])> {
    let (clock, mut rest) = time.get(HOUR_END..)?.split_first_chunk()?;
    let [b':', a @ b'0'..=b'5', b @ b'0'..=b'9', b':', c @ b'0'..=b'5', d @ b'0'..=b'9'] = *clock
    else {
        return None;
    };
    if let [b'.' | b',', b'0'..=b'9', ..] = rest {
        rest = &rest[1 + rest[1..].iter().take_while(|byte| byte.is_ascii_digit()).count()..];
    }
    let [a, b, c, d] = [a, b, c, d].map(|digit| u16::from(digit - b'0'));
    Some((600 * a + 60 * b + 10 * c + d, rest))
}
