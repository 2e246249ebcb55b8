//! Bindings of the sums of squares over clusters.

use pyo3::prelude::*;

use super::arrays::{Array, column, slice};
use super::call::call;
use crate::column::Column;
use crate::error::Error;
use crate::moments::Clusters;

fn clusters<'a>(
    clicks: &'a Array,
    weights: Option<&'a Array>,
    offsets: Option<&'a Array>,
    totals: [f64; 2],
) -> PyResult<Clusters<'a>> {
    let Column::Bool(clicks) = column(clicks)? else {
        return Err(Error::Misuse("the clicks must be boolean").into());
    };
    let (weights, offsets) = (weights.map(column).transpose()?, offsets.map(slice).transpose()?);
    Ok(Clusters { clicks, weights, offsets, totals })
}

#[pyfunction]
fn census(
    clicks: &Array,
    weights: Option<&Array>,
    offsets: Option<&Array>,
    totals: [f64; 2],
) -> PyResult<[(u64, f64, f64); 3]> {
    let clusters = clusters(clicks, weights, offsets, totals)?;
    let spreads = call(clicks.py(), clusters.clicks.len(), |workers| {
        crate::moments::census(workers, clusters)
    })?;
    Ok(spreads.map(|spread| (spread.clusters, spread.squared_shares, spread.largest_share)))
}

#[pyfunction]
fn moments(
    clicks: &Array,
    weights: Option<&Array>,
    offsets: Option<&Array>,
    totals: [f64; 2],
    values: &Array,
    base: Option<&Array>,
    centres: [f64; 3],
) -> PyResult<[(f64, f64, f64); 3]> {
    let clusters = clusters(clicks, weights, offsets, totals)?;
    let (values, base) = (slice(values)?, base.map(slice).transpose()?);
    let sums = call(clicks.py(), values.len(), |workers| {
        crate::moments::moments(workers, clusters, values, base, centres)
    })?;
    Ok(sums.map(Into::into))
}

pub fn register(module: &Bound<PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(census, module)?)?;
    module.add_function(wrap_pyfunction!(moments, module)?)
}
