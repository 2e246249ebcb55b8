//! Bindings for the ranking engine.

use numpy::IntoPyArray;
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyTuple};

use super::arrays::{self, Array, Floats, Vector};
use super::call::call;
use crate::buffer::zeroed_column;
use crate::error::Error;
use crate::ranking::{self, Kind, Measure, Outcome, Pairs, TopK, Wanted};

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
#[pyo3(signature = (labels, scores, weights, *, precision=false, max_fpr=None, resolution=None, bins=None, isotonic=false))]
#[allow(clippy::too_many_arguments)]
fn rank<'py>(
    py: Python<'py>,
    labels: &Array,
    scores: &Array,
    weights: Option<&Array>,
    precision: bool,
    max_fpr: Option<f64>,
    resolution: Option<f64>,
    bins: Option<usize>,
    isotonic: bool,
) -> PyResult<Bound<'py, PyDict>> {
    let rows = arrays::rows(labels, scores, weights)?;
    let wanted = Wanted { precision, max_fpr, resolution, bins, isotonic, ..Wanted::default() };
    let ranking = call(py, rows.len(), |workers| ranking::rank(workers, &rows, wanted, &mut []))?;

    let (found, outcome) = (PyDict::new(py), outcome_to_tuple(py, ranking.outcome)?);
    found.set_item("positives", outcome.get_item(2)?)?;
    found.set_item("negatives", outcome.get_item(3)?)?;
    if precision {
        found.set_item("average_precision", ranking.average_precision)?;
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
    if isotonic {
        let (pools, mut edges): (Vec<_>, Vec<_>) = ranking.pools.into_iter().unzip();
        edges.pop();
        found.set_item("pools", arrays::matrix(py, pools.into_flattened(), 2)?)?;
        found.set_item("pool_edges", edges.into_pyarray(py))?;
    }
    Ok(found)
}

type Steps<'py> = (Floats<'py>, Floats<'py>, Floats<'py>);

#[pyfunction]
#[pyo3(signature = (labels, scores, weights, offsets, *, precision=false, placements=false, resolution=None, bins=None))]
#[allow(clippy::too_many_arguments)]
fn rank_slices<'py>(
    labels: &Array<'py>,
    scores: &Array,
    weights: Option<&Array>,
    offsets: &Array,
    precision: bool,
    placements: bool,
    resolution: Option<f64>,
    bins: Option<usize>,
) -> PyResult<(Bound<'py, PyAny>, Vector<'py, u64>, Steps<'py>)> {
    let (py, rows) = (labels.py(), arrays::rows(labels, scores, weights)?);
    let slices = arrays::between(offsets, rows.len())?;
    let wanted =
        Wanted { pairs: true, precision, resolution, is_plot: true, bins, ..Wanted::default() };
    let (found, words) = call(py, rows.len(), |workers| {
        let mut words = zeroed_column(workers, if placements { rows.len() } else { 0 })?;
        Ok((ranking::rank_slices(workers, &rows, slices, wanted, &mut words)?, words))
    })?;
    let summaries = arrays::matrix(py, found.summaries, 2 + bins.unwrap_or(0))?;
    Ok((summaries, words.into_pyarray(py), arrays::three(py, found.steps)))
}

#[pyfunction]
#[pyo3(signature = (labels, scores, weights, starts, ends, *, midranks=false))]
fn rank_groups<'py>(
    labels: &Array<'py>,
    scores: &Array,
    weights: Option<&Array>,
    starts: &Array,
    ends: &Array,
    midranks: bool,
) -> PyResult<(Floats<'py>, Floats<'py>, Floats<'py>, Vector<'py, f32>)> {
    let (py, rows) = (labels.py(), arrays::rows(labels, scores, weights)?);
    let groups = arrays::segments(starts, ends, rows.len())?;
    let (found, by_row) = call(py, rows.len(), |workers| {
        let mut by_row = zeroed_column(workers, if midranks { rows.len() } else { 0 })?;
        Ok((ranking::rank_groups(workers, &rows, groups, &mut by_row)?, by_row))
    })?;
    let (aucs, clicks, sizes) = arrays::three(py, found);
    Ok((aucs, clicks, sizes, by_row.into_pyarray(py)))
}

fn measure((name, cutoff): &(String, Option<usize>)) -> PyResult<Measure> {
    let kind = match name.as_str() {
        "ndcg" => Kind::Ndcg,
        "ndcg_exponential" => Kind::ExponentialNdcg,
        "mrr" => Kind::ReciprocalRank,
        "mrr_all_clicks" => Kind::ReciprocalRankOfAllClicks,
        "precision" => Kind::Precision,
        "recall" => Kind::Recall,
        "hit_rate" => Kind::Hit,
        "map" => Kind::AveragePrecision,
        "map_over_clicks" => Kind::AveragePrecisionOverClicks,
        _ => return Err(Error::Misuse("there is no such measure").into()),
    };
    Ok(Measure { kind, cutoff: *cutoff })
}

#[pyfunction]
#[pyo3(signature = (labels, scores, offsets, measures, *, effects=false, no_click=0.0))]
fn top_k<'py>(
    labels: &Array<'py>,
    scores: &Array,
    offsets: &Array,
    measures: Vec<(String, Option<usize>)>,
    effects: bool,
    no_click: f64,
) -> PyResult<Bound<'py, PyAny>> {
    let (py, rows) = (labels.py(), arrays::rows(labels, scores, None)?);
    let queries = arrays::between(offsets, rows.len())?;
    let measures = measures.iter().map(measure).collect::<PyResult<Vec<_>>>()?;
    let TopK { clicks, values, effects } = call(py, rows.len(), |workers| {
        ranking::top_k(workers, &rows, queries, &measures, effects, no_click)
    })?;
    let values: Vec<_> = values.into_iter().map(|column| column.into_pyarray(py)).collect();
    let effects: Vec<_> = effects.into_iter().map(|column| column.into_pyarray(py)).collect();
    arrays::result_type(py, "TopK")?.call1((clicks.into_pyarray(py), values, effects))
}

pub fn register(module: &Bound<PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(count_pairs, module)?)?;
    module.add_function(wrap_pyfunction!(rank, module)?)?;
    module.add_function(wrap_pyfunction!(rank_slices, module)?)?;
    module.add_function(wrap_pyfunction!(rank_groups, module)?)?;
    module.add_function(wrap_pyfunction!(top_k, module)?)
}
