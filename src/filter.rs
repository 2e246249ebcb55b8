//! Copies the rows that a filter keeps, and joins the chunks of a column.

use bytemuck::Pod;

use crate::buffer::{pieces, zeroed_column};
use crate::error::{Error, Result};
use crate::rows::CHUNK;
use crate::workers::Workers;

/// The bytes of the `parts` end to end, filled up to a whole word.
pub fn concatenate(workers: &Workers, parts: &[&[u8]]) -> Result<Vec<u64>> {
    const TASK_BYTES: usize = 1 << 19;
    let bytes: usize = parts.iter().map(|part| part.len()).sum();
    let mut words = zeroed_column(workers, bytes.div_ceil(size_of::<u64>()))?;
    let inputs: Vec<_> = parts.iter().flat_map(|part| part.chunks(TASK_BYTES)).collect();
    let outputs = pieces(bytemuck::cast_slice_mut(&mut words), inputs.iter().map(|all| all.len()));
    workers.map(inputs.iter().zip(outputs), |(input, out)| {
        out.copy_from_slice(input);
        Ok(())
    })?;
    Ok(words)
}

/// The values whose byte in `kept` is not 0, in their order.
pub fn filter<T: Pod + Send + Sync>(
    workers: &Workers,
    values: &[T],
    kept: &[u8],
) -> Result<Vec<T>> {
    if values.len() != kept.len() {
        return Err(Error::Misuse("each row has a flag"));
    }
    let counts = workers.map(kept.chunks(CHUNK), |flags| {
        Ok(flags.iter().map(|&flag| u32::from(flag != 0)).sum::<u32>() as usize)
    })?;
    let mut filtered = zeroed_column(workers, counts.iter().sum())?;
    let inputs = values.chunks(CHUNK).zip(kept.chunks(CHUNK));
    let outputs = pieces(&mut filtered, counts.into_iter());
    workers.map(inputs.zip(outputs), |((values, flags), out)| {
        compact(values, flags, out);
        Ok(())
    })?;
    Ok(filtered)
}

/// Writes the flagged values end to end, as far as `out` has room.
///
/// Every value is written, and the next one overwrites it unless it is kept. A branch on the flag
/// would often be mispredicted.
fn compact<T: Pod>(values: &[T], flags: &[u8], out: &mut [T]) {
    let (mut read, mut written) = (0, 0);
    // Eight rows are read before any is written, for the reason that `for_each_position` gives.
    for (&values, &flags) in values.as_chunks::<8>().0.iter().zip(flags.as_chunks::<8>().0) {
        let Some(slots) = out[written..].first_chunk_mut::<8>() else { break };
        let (flags, mut count) = (u64::from_le_bytes(flags), 0);
        for (position, value) in values.into_iter().enumerate() {
            slots[count % 8] = value;
            count += usize::from((flags >> (8 * position)) as u8 != 0);
        }
        (read, written) = (read + 8, written + count);
    }
    let rest = values[read..].iter().zip(&flags[read..]).filter(|&(_, &flag)| flag != 0);
    out[written..].iter_mut().zip(rest).for_each(|(slot, (&value, _))| *slot = value);
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::workers::on_all_workers;

    #[test]
    fn keeps_the_flagged_rows_in_order() {
        let values: Vec<u32> = (0..2 * CHUNK as u32 + 5).collect();
        for period in [1, 2, 7, CHUNK as u32 + 1, u32::MAX] {
            let is_kept = |value: &u32| value % period == period - 1;
            let flags: Vec<u8> = values.iter().map(|value| 3 * u8::from(is_kept(value))).collect();
            let expected: Vec<u32> = values.iter().copied().filter(is_kept).collect();
            on_all_workers(|workers| {
                assert_eq!(filter(workers, &values, &flags).unwrap(), expected);
            });
        }
    }
}
