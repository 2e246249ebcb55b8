//! Bindings for the sums over probabilities.

use numpy::IntoPyArray;
use pyo3::prelude::*;

use super::arrays::{self, Array, Floats};
use super::call::call;
use crate::probability::{self, WantedSums};
use crate::segments::Segments;

/// Runs `kernel` on the slices between `offsets`, or on all the rows as one.
fn on_slices<R>(
    offsets: Option<&Array>,
    rows: usize,
    kernel: impl FnOnce(Segments) -> PyResult<R>,
) -> PyResult<R> {
    match offsets {
        Some(offsets) => kernel(arrays::between(offsets, rows)?),
        None => kernel(Segments::between(&[0, rows], rows)?),
    }
}

#[pyfunction]
#[pyo3(signature = (labels, scores, weights, offsets=None))]
fn survey<'py>(
    labels: &Array<'py>,
    scores: &Array,
    weights: Option<&Array>,
    offsets: Option<&Array>,
) -> PyResult<Bound<'py, PyAny>> {
    let (py, rows) = (labels.py(), arrays::rows(labels, scores, weights)?);
    let sums = on_slices(offsets, rows.len(), |slices| {
        call(py, rows.len(), |workers| probability::survey(workers, &rows, slices))
    })?;
    arrays::matrix(py, sums, probability::SURVEY_SUMS)
}

#[pyfunction]
#[pyo3(signature = (labels, scores, weights, logits, eps, predicted=true, squared_error=true, offsets=None))]
#[allow(clippy::too_many_arguments)]
fn probability_sums<'py>(
    labels: &Array<'py>,
    scores: &Array,
    weights: Option<&Array>,
    logits: bool,
    eps: Option<f64>,
    predicted: bool,
    squared_error: bool,
    offsets: Option<&Array>,
) -> PyResult<Floats<'py>> {
    let terms = WantedSums { predicted, squared_error, eps };
    let (py, rows) = (labels.py(), arrays::rows(labels, scores, weights)?);
    let sums = on_slices(offsets, rows.len(), |slices| {
        call(py, rows.len(), |workers| {
            probability::probability_sums(workers, &rows, slices, logits, terms)
        })
    })?;
    Ok(sums.into_pyarray(py))
}

#[pyfunction]
#[pyo3(signature = (labels, scores, weights, logits, edges, offsets=None))]
fn bin_sums<'py>(
    labels: &Array<'py>,
    scores: &Array,
    weights: Option<&Array>,
    logits: bool,
    edges: &Array,
    offsets: Option<&Array>,
) -> PyResult<(Floats<'py>, Floats<'py>, Floats<'py>)> {
    let (py, rows, edges) =
        (labels.py(), arrays::rows(labels, scores, weights)?, arrays::slice(edges)?);
    let sums = on_slices(offsets, rows.len(), |slices| {
        call(py, rows.len(), |workers| probability::bin_sums(workers, &rows, slices, logits, edges))
    })?;
    Ok(arrays::three(py, sums))
}

#[pyfunction]
fn probabilities<'py>(
    py: Python<'py>,
    scores: &Array,
    logits: bool,
    keep_rates: Option<&Array>,
) -> PyResult<Floats<'py>> {
    let (scores, rates) = (arrays::column(scores)?, keep_rates.map(arrays::slice).transpose()?);
    Ok(call(py, scores.len(), |workers| {
        probability::probabilities(workers, scores, logits, rates)
    })?
    .into_pyarray(py))
}

pub fn register(module: &Bound<PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(survey, module)?)?;
    module.add_function(wrap_pyfunction!(probability_sums, module)?)?;
    module.add_function(wrap_pyfunction!(bin_sums, module)?)?;
    module.add_function(wrap_pyfunction!(probabilities, module)?)
}
