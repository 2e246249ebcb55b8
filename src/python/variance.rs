//! Bindings for the sums behind standard errors.

use bytemuck::Pod;
use numpy::{Element, IntoPyArray, PyUntypedArrayMethods};
use pyo3::prelude::*;

use super::arrays::{self, Array, Floats, Vector, column, matrix, slice};
use super::call::call;
use crate::buffer::collect;
use crate::column::Column;
use crate::error::Error;
use crate::variance::{
    self, ClickRates, Clustered, Divisor, Factor, ListRows, MAX_TERMS, Predictions, RunChances,
    RunValue, SIZES, SUMS, Side, Term, Totals, Values,
};

/// The reference's `Clustered`: clicks, weights, counts, groups and offsets.
pub type RowFields<'py> =
    (Array<'py>, Option<Array<'py>>, Option<Array<'py>>, Option<Array<'py>>, Array<'py>);
/// Its `Predictions`: scores, logits, eps and chances.
pub type PredictionFields<'py> = (Array<'py>, bool, f64, Option<Array<'py>>);
/// Its `RunChances`: scores, logits, and the edges and rates of the bins.
type ChanceFields<'py> = (Array<'py>, bool, Option<(Array<'py>, Array<'py>)>);
/// Its `ListRows`: gains, positions, the baseline's positions, weights, counts and clusters.
type ListFields<'py> = (
    Array<'py>,
    Array<'py>,
    Option<Array<'py>>,
    Option<Array<'py>>,
    Option<Array<'py>>,
    Array<'py>,
);
/// Its `Factor`: values, scale and cap.
type FactorFields<'py> = (Array<'py>, f64, f64);
/// Its `Values`: kind, values and effects.
type ValueFields<'py> = (String, Option<Array<'py>>, Option<Array<'py>>);
/// Its `Side`: model and runs.
type SideFields<'py> = (usize, Vec<ValueFields<'py>>);
/// Its `Term`: plus, minus, centres and divisor.
pub type TermFields<'py> = (SideFields<'py>, Option<SideFields<'py>>, Array<'py>, String);

pub fn clustered<'a>(
    (clicks, weights, counts, groups, offsets): &'a RowFields,
) -> PyResult<Clustered<'a>> {
    Ok(Clustered {
        clicks: arrays::flags(clicks)?,
        weights: weights.as_ref().map(column).transpose()?,
        counts: counts.as_ref().map(column).transpose()?,
        groups: groups.as_ref().map(slice).transpose()?,
        slices: arrays::between(offsets, clicks.len())?,
    })
}

pub fn predictions<'a>(
    (scores, logits, eps, chances): &'a PredictionFields,
) -> PyResult<Predictions<'a>> {
    let chances = chances.as_ref().map(column).transpose()?;
    Ok(Predictions { scores: column(scores)?, logits: *logits, eps: *eps, chances })
}

fn run_chances<'a>((scores, logits, bins): &'a ChanceFields) -> PyResult<RunChances<'a>> {
    let click_rates = match bins {
        Some((edges, rates)) => Some(ClickRates { edges: slice(edges)?, rates: slice(rates)? }),
        None => None,
    };
    Ok(RunChances { scores: column(scores)?, logits: *logits, click_rates })
}

fn factor<'a>((values, scale, cap): &'a FactorFields) -> PyResult<Factor<'a>> {
    Ok(Factor { values: slice(values)?, scale: *scale, cap: *cap })
}

fn values<'a>((kind, values, effects): &'a ValueFields) -> PyResult<Values<'a>> {
    Ok(match (kind.as_str(), values) {
        ("given", Some(values)) => Values::Given {
            values: slice(values)?,
            effects: effects.as_ref().map(slice).transpose()?,
        },
        ("placements", Some(words)) => Values::Placements(slice(words)?),
        ("log_loss", None) => Values::LogLoss,
        ("squared_error", None) => Values::SquaredError,
        ("probability", None) => Values::Probability,
        _ => return Err(Error::Misuse("there are no such values").into()),
    })
}

fn side<'a>((model, runs): &'a SideFields) -> PyResult<Side<'a>> {
    Ok(Side { model: *model, runs: runs.iter().map(values).collect::<PyResult<_>>()? })
}

pub fn term<'a>((plus, minus, centres, divisor): &'a TermFields) -> PyResult<Term<'a>> {
    let divisor = match divisor.as_str() {
        "class" => Divisor::Class,
        "rows" => Divisor::Rows,
        "clicks" => Divisor::Clicks,
        _ => return Err(Error::Misuse("there is no such divisor").into()),
    };
    let (plus, minus) = (side(plus)?, minus.as_ref().map(side).transpose()?);
    Ok(Term { plus, minus, centres: slice(centres)?.as_chunks().0, divisor })
}

#[pyfunction]
fn cluster_sizes<'py>(rows: RowFields<'py>, totals: &Array<'py>) -> PyResult<Bound<'py, PyAny>> {
    let (py, rows) = (totals.py(), clustered(&rows)?);
    let totals = slice(totals)?.as_chunks().0;
    let sizes =
        call(py, rows.clicks.len(), |workers| variance::cluster_sizes(workers, rows, totals))?;
    matrix(py, sizes, SIZES)
}

#[pyfunction]
fn jackknife<'py>(
    rows: RowFields<'py>,
    totals: &Array<'py>,
    clusters: &Array,
    models: [Vec<PredictionFields>; 2],
    terms: Vec<TermFields>,
) -> PyResult<Vec<Bound<'py, PyAny>>> {
    let (py, rows) = (totals.py(), clustered(&rows)?);
    let totals =
        Totals { weights: slice(totals)?.as_chunks().0, clusters: slice(clusters)?.as_chunks().0 };
    let [first, second] =
        models.each_ref().map(|runs| runs.iter().map(predictions).collect::<PyResult<Vec<_>>>());
    let (first, second) = (first?, second?);
    let terms = terms.iter().map(term).collect::<PyResult<Vec<_>>>()?;
    let mut by_term = Vec::new();
    for terms in terms.chunks(MAX_TERMS) {
        let sums = call(py, rows.clicks.len(), |workers| {
            variance::jackknife(workers, rows, totals, [&first, &second], terms)
        })?;
        for first in 0..terms.len() {
            let own = sums.as_chunks::<SUMS>().0.iter().skip(first).step_by(terms.len());
            by_term.push(matrix(py, collect(own.copied())?.into_flattened(), SUMS)?);
        }
    }
    Ok(by_term)
}

#[pyfunction]
fn click_chances<'py>(py: Python<'py>, runs: Vec<ChanceFields>) -> PyResult<Vector<'py, f32>> {
    let runs = runs.iter().map(run_chances).collect::<PyResult<Vec<_>>>()?;
    let rows = runs.iter().map(|run| run.scores.len()).sum();
    Ok(call(py, rows, |workers| variance::click_chances(workers, &runs))?.into_pyarray(py))
}

#[pyfunction]
fn mixed_groups<'py>(
    py: Python<'py>,
    rows: RowFields,
) -> PyResult<(Vector<'py, i64>, Vector<'py, i64>, Floats<'py>)> {
    let rows = clustered(&rows)?;
    let found = call(py, rows.clicks.len(), |workers| variance::mixed_groups(workers, rows))?;
    let (starts, ends) = (found.starts.into_pyarray(py), found.ends.into_pyarray(py));
    Ok((starts, ends, found.sampling.into_pyarray(py)))
}

#[pyfunction]
fn effect_variances<'py>(
    starts: &Array<'py>,
    ends: &Array,
    clicks: &Array,
    weights: Option<&Array>,
    known: Vec<PredictionFields>,
    model: &Array,
    base: &Array,
) -> PyResult<(Floats<'py>, Floats<'py>)> {
    let (groups, effects) =
        (arrays::segments(starts, ends, model.len())?, [slice(model)?, slice(base)?]);
    let (py, weights) = (starts.py(), weights.map(column).transpose()?);
    let known = known.iter().map(predictions).collect::<PyResult<Vec<_>>>()?;
    let clicks = arrays::flags(clicks)?;
    let variances = call(py, model.len(), |workers| {
        variance::effect_variances(workers, groups, clicks, weights, &known, effects)
    })?;
    Ok(variances.map(|column| column.into_pyarray(py)).into())
}

#[pyfunction]
fn query_variances<'py>(
    starts: &Array<'py>,
    ends: &Array,
    clicks: &Array,
    sides: Vec<PredictionFields>,
    model: &Array,
    base: &Array,
) -> PyResult<Floats<'py>> {
    let (queries, effects) =
        (arrays::segments(starts, ends, model.len())?, [slice(model)?, slice(base)?]);
    let (py, clicks) = (starts.py(), slice(clicks)?);
    let sides = sides.iter().map(predictions).collect::<PyResult<Vec<_>>>()?;
    let variances = call(py, model.len(), |workers| {
        variance::query_variances(workers, queries, clicks, &sides, effects)
    })?;
    Ok(variances.into_pyarray(py))
}

#[pyfunction]
fn group_means<'py>(
    values: &Array<'py>,
    weights: Option<&Array>,
    offsets: &Array,
) -> PyResult<Bound<'py, PyAny>> {
    let (py, slices) = (values.py(), arrays::between(offsets, values.len())?);
    let (values, weights) = (slice(values)?, weights.map(slice).transpose()?);
    matrix(
        py,
        call(py, values.len(), |workers| variance::group_means(workers, values, weights, slices))?,
        3,
    )
}

#[pyfunction]
fn variance_of_means<'py>(
    terms: Vec<Vec<FactorFields>>,
    weights: &Array<'py>,
    offsets: &Array,
    totals: &Array,
) -> PyResult<Bound<'py, PyAny>> {
    let (py, slices) = (weights.py(), arrays::between(offsets, weights.len())?);
    let terms = terms.iter().map(|factors| factors.iter().map(factor).collect());
    let (terms, weights, totals) =
        (terms.collect::<PyResult<Vec<_>>>()?, slice(weights)?, slice(totals)?);
    let variances = call(py, weights.len(), |workers| {
        variance::variance_of_means(workers, &terms, weights, slices, totals)
    })?;
    matrix(py, variances, terms.len())
}

#[pyfunction]
fn split_lists<'py>(
    starts: &Array<'py>,
    ends: &Array,
    terms: &Array,
    by_row: ListFields,
) -> PyResult<Floats<'py>> {
    let (gains, positions, base_positions, weights, counts, clusters) = &by_row;
    let rows = ListRows {
        gains: column(gains)?,
        positions: slice(positions)?,
        base_positions: base_positions.as_ref().map(slice).transpose()?,
        weights: weights.as_ref().map(column).transpose()?,
        counts: counts.as_ref().map(column).transpose()?,
        clusters: column(clusters)?,
    };
    let (py, len, terms) = (starts.py(), positions.len(), slice(terms)?.as_chunks().0);
    let lists = arrays::segments(starts, ends, len)?;
    Ok(call(py, len, |workers| variance::split_lists(workers, lists, terms, rows))?
        .into_pyarray(py))
}

#[pyfunction]
fn update_means(means: &Array, values: &Array, runs: usize) -> PyResult<()> {
    fn update<T: Element + Pod + RunValue>(
        means: &Array,
        values: &Array,
        runs: usize,
    ) -> PyResult<()> {
        let (py, mut means, values) = (means.py(), arrays::writable::<T>(means)?, slice(values)?);
        let means = means.as_slice_mut()?;
        call(py, values.len(), |workers| variance::update_means(workers, means, values, runs))
    }
    match column(values)? {
        Column::F32(_) => update::<f32>(means, values, runs),
        _ => update::<u64>(means, values, runs),
    }
}

pub fn register(module: &Bound<PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(split_lists, module)?)?;
    module.add_function(wrap_pyfunction!(update_means, module)?)?;
    module.add_function(wrap_pyfunction!(cluster_sizes, module)?)?;
    module.add_function(wrap_pyfunction!(jackknife, module)?)?;
    module.add_function(wrap_pyfunction!(click_chances, module)?)?;
    module.add_function(wrap_pyfunction!(variance_of_means, module)?)?;
    module.add_function(wrap_pyfunction!(group_means, module)?)?;
    module.add_function(wrap_pyfunction!(mixed_groups, module)?)?;
    module.add_function(wrap_pyfunction!(query_variances, module)?)?;
    module.add_function(wrap_pyfunction!(effect_variances, module)?)
}
