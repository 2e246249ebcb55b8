//! Bindings for the ranking engine.

use numpy::IntoPyArray;
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyTuple};

use super::arrays::{self, Array, Floats};
use super::call::call;
use crate::ranking::{self, Outcome, Pairs, Wanted};

/// Won, lost, clicks and non-clicks.
fn outcome_to_tuple(py: Python, outcome: Outcome) -> PyResult<Bound<PyTuple>> {
    fn fields<T: Copy>(pairs: Pairs<T>) -> [T; 4] {
        [pairs.won, pairs.lost, pairs.totals[1], pairs.totals[0]]
    }
    match outcome {
        // Python builds an integer from 128 bits several times more slowly.
        Outcome::Counted(pairs) if pairs.won + pairs.lost <= u64::MAX.into() => {
            PyTuple::new(py, fields(pairs).map(|count| count as u64))
        }
        Outcome::Counted(pairs) => PyTuple::new(py, fields(pairs)),
        Outcome::Weighed(pairs) => PyTuple::new(py, fields(pairs)),
    }
}

#[pyfunction]
fn count_pairs<'py>(
    py: Python<'py>,
    labels: &Array,
    scores: &Array,
    weights: Option<&Array>,
) -> PyResult<Bound<'py, PyTuple>> {
    let rows = arrays::rows(labels, scores, weights)?;
    outcome_to_tuple(py, call(py, rows.len(), |workers| ranking::count_pairs(workers, &rows))?)
}

#[pyfunction]
#[pyo3(signature = (labels, scores, weights, *, pairs=false, precision=false, placements=false, max_fpr=None, resolution=None, bins=None))]
#[allow(clippy::too_many_arguments)]
fn rank<'py>(
    py: Python<'py>,
    labels: &Array,
    scores: &Array,
    weights: Option<&Array>,
    pairs: bool,
    precision: bool,
    placements: bool,
    max_fpr: Option<f64>,
    resolution: Option<f64>,
    bins: Option<usize>,
) -> PyResult<Bound<'py, PyDict>> {
    let rows = arrays::rows(labels, scores, weights)?;
    let wanted = Wanted { pairs, precision, placements, max_fpr, resolution, bins };
    let ranking = call(py, rows.len(), |workers| ranking::rank(workers, &rows, wanted))?;

    let (found, outcome) = (PyDict::new(py), outcome_to_tuple(py, ranking.outcome)?);
    found.set_item("positives", outcome.get_item(2)?)?;
    found.set_item("negatives", outcome.get_item(3)?)?;
    if pairs {
        found.set_item("pairs", outcome.get_slice(0, 2))?;
    }
    if precision {
        found.set_item("average_precision", ranking.average_precision)?;
    }
    if placements {
        found.set_item("placements", ranking.placements.into_pyarray(py))?;
    }
    if max_fpr.is_some() {
        found.set_item("partial_area", ranking.partial_area)?;
    }
    if resolution.is_some() {
        found.set_item("steps", arrays::three(py, ranking.steps))?;
    }
    if bins.is_some() {
        found.set_item("edges", ranking.edges.into_pyarray(py))?;
    }
    Ok(found)
}

#[pyfunction]
fn segment_auc<'py>(
    py: Python<'py>,
    labels: &Array,
    scores: &Array,
    weights: Option<&Array>,
    offsets: &Array,
) -> PyResult<(Floats<'py>, Floats<'py>, Floats<'py>)> {
    let rows = arrays::rows(labels, scores, weights)?;
    let offsets = bytemuck::cast_slice(arrays::slice::<i64>(offsets)?);
    let found = call(py, rows.len(), |workers| ranking::segment_auc(workers, &rows, offsets))?;
    Ok(arrays::three(py, found))
}

pub fn register(module: &Bound<PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(count_pairs, module)?)?;
    module.add_function(wrap_pyfunction!(rank, module)?)?;
    module.add_function(wrap_pyfunction!(segment_auc, module)?)
}
