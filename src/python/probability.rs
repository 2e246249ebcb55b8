//! Bindings for the sums over probabilities.

use numpy::IntoPyArray;
use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;

use super::arrays::{self, Array, Floats};
use super::call::call;
use crate::probability::{self, Loss, Terms};
use crate::rows::Rows;

/// Without weights, a total is a count.
fn total(py: Python, rows: &Rows, total: f64) -> PyResult<Py<PyAny>> {
    if rows.weights.is_some() { total.into_py_any(py) } else { (total as u64).into_py_any(py) }
}

#[pyfunction]
fn survey(
    py: Python,
    labels: &Array,
    scores: &Array,
    weights: Option<&Array>,
) -> PyResult<Py<PyAny>> {
    let rows = arrays::rows(labels, scores, weights)?;
    let (clicks, others, in_unit_range) =
        call(py, rows.len(), |workers| probability::survey(workers, &rows))?;
    (total(py, &rows, clicks)?, total(py, &rows, others)?, in_unit_range).into_py_any(py)
}

#[pyfunction]
#[pyo3(signature = (labels, scores, weights, logits, eps, predicted=true, squared_error=true))]
#[allow(clippy::too_many_arguments)]
fn probability_sums(
    py: Python,
    labels: &Array,
    scores: &Array,
    weights: Option<&Array>,
    logits: bool,
    eps: Option<f64>,
    predicted: bool,
    squared_error: bool,
) -> PyResult<Py<PyAny>> {
    let terms = Terms { predicted, squared_error, eps };
    let rows = arrays::rows(labels, scores, weights)?;
    let [clicks, others, predicted, squared_error, loss] = call(py, rows.len(), |workers| {
        probability::probability_sums(workers, &rows, logits, terms)
    })?;
    (total(py, &rows, clicks)?, total(py, &rows, others)?, predicted, squared_error, loss)
        .into_py_any(py)
}

#[pyfunction]
fn bin_sums<'py>(
    py: Python<'py>,
    labels: &Array,
    scores: &Array,
    weights: Option<&Array>,
    logits: bool,
    edges: &Array,
) -> PyResult<(Floats<'py>, Floats<'py>, Floats<'py>)> {
    let (rows, edges) = (arrays::rows(labels, scores, weights)?, arrays::slice(edges)?);
    let sums =
        call(py, rows.len(), |workers| probability::bin_sums(workers, &rows, logits, edges))?;
    Ok(arrays::three(py, sums))
}

#[pyfunction]
fn row_losses<'py>(
    py: Python<'py>,
    labels: &Array,
    scores: &Array,
    logits: bool,
    eps: f64,
) -> PyResult<Floats<'py>> {
    let (rows, loss) = (arrays::rows(labels, scores, None)?, Loss { logits, eps });
    Ok(call(py, rows.len(), |workers| probability::row_losses(workers, &rows, loss))?
        .into_pyarray(py))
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
    module.add_function(wrap_pyfunction!(row_losses, module)?)?;
    module.add_function(wrap_pyfunction!(probabilities, module)?)
}
