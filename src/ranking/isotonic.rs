//! The isotonic fit of clicks on scores, by pooling adjacent violators.

use super::pairs::{ByClass, Shares, add};
use crate::error::Result;

/// Pools weights, given from the highest score down, until their click rates fall.
///
/// Pooling each range of scores first does not change what pooling them all gives.
pub fn pool(
    weights: impl Iterator<Item = ByClass<f64>>,
    shares: Shares,
) -> Result<Vec<ByClass<f64>>> {
    let mut pools: Vec<ByClass<f64>> = Vec::new();
    let mut push = |mut pool: ByClass<f64>| {
        while let Some(&above) = pools.last() {
            let ([negatives_above, clicks_above], [negatives, clicks]) =
                (shares.scale(above), shares.scale(pool));
            if clicks_above * negatives > clicks * negatives_above {
                break;
            }
            pool = add(pool, above);
            pools.pop();
        }
        pools.try_reserve(1).map(|()| pools.push(pool))
    };
    // Rows with no click always pool with the next click below them.
    let mut waiting = [0.0; 2];
    for bin in weights {
        waiting = add(waiting, bin);
        if bin[1] > 0.0 {
            push(std::mem::take(&mut waiting))?;
        }
    }
    if waiting[0] > 0.0 {
        push(waiting)?;
    }
    Ok(pools)
}
