//! The isotonic fit of clicks on scores, by pooling adjacent violators.

use super::pairs::{ByClass, Shares, add};
use crate::error::Result;

/// Some rows' weights, with the lowest score among their clicks in any form.
pub type Pool<T> = (ByClass<f64>, T);

/// Pools weights, given from the highest score down, until their click rates fall.
///
/// Every pool but the last ends at a click's score. Pooling each range of scores first does not
/// change what pooling them all gives.
pub fn pool<T: Default>(
    bins: impl Iterator<Item = Pool<T>>,
    shares: Shares,
) -> Result<Vec<Pool<T>>> {
    let mut pools: Vec<Pool<T>> = Vec::new();
    let mut push = |mut pool: ByClass<f64>, lowest: T| {
        while let Some(&(above, _)) = pools.last() {
            let ([negatives_above, clicks_above], [negatives, clicks]) =
                (shares.scale(above), shares.scale(pool));
            if clicks_above * negatives > clicks * negatives_above {
                break;
            }
            pool = add(pool, above);
            pools.pop();
        }
        pools.try_reserve(1).map(|()| pools.push((pool, lowest)))
    };
    // Rows with no click always pool with the next click below them.
    let mut waiting = [0.0; 2];
    for (bin, score) in bins {
        waiting = add(waiting, bin);
        if bin[1] > 0.0 {
            push(std::mem::take(&mut waiting), score)?;
        }
    }
    if waiting[0] > 0.0 {
        push(waiting, T::default())?;
    }
    Ok(pools)
}
