//! Bindings for the sums behind standard errors.

use numpy::{IntoPyArray, PyUntypedArrayMethods};
use pyo3::prelude::*;

use super::arrays::{self, Array, Floats, Vector, column, matrix, slice};
use super::call::call;
use crate::error::Error;
use crate::variance::{self, Clustered, Divisor, Predictions, SUMS, Term, Totals, Values};

/// The reference's `Clustered`: clicks, weights, counts, groups and offsets.
type RowFields<'py> =
    (Array<'py>, Option<Array<'py>>, Option<Array<'py>>, Option<Array<'py>>, Array<'py>);
/// Its `Predictions`: scores, logits and eps.
type PredictionFields<'py> = (Array<'py>, bool, f64);
/// Its `Values`: kind, values and effects.
type ValueFields<'py> = (String, Option<Array<'py>>, Option<Array<'py>>);
/// Its `Term`: model, base, centres and divisor.
type TermFields<'py> = (ValueFields<'py>, Option<ValueFields<'py>>, Array<'py>, String);

fn clustered<'a>(
    (clicks, weights, counts, groups, offsets): &'a RowFields,
) -> PyResult<Clustered<'a>> {
    Ok(Clustered {
        clicks: column(clicks)?,
        weights: weights.as_ref().map(column).transpose()?,
        counts: counts.as_ref().map(column).transpose()?,
        groups: groups.as_ref().map(slice).transpose()?,
        slices: arrays::between(offsets, clicks.len())?,
    })
}

fn predictions<'a>((scores, logits, eps): &'a PredictionFields) -> PyResult<Predictions<'a>> {
    Ok(Predictions { scores: column(scores)?, logits: *logits, eps: *eps })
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

fn term<'a>((model, base, centres, divisor): &'a TermFields) -> PyResult<Term<'a>> {
    let divisor = match divisor.as_str() {
        "class" => Divisor::Class,
        "rows" => Divisor::Rows,
        "clicks" => Divisor::Clicks,
        _ => return Err(Error::Misuse("there is no such divisor").into()),
    };
    let (model, base) = (values(model)?, base.as_ref().map(values).transpose()?);
    Ok(Term { model, base, centres: slice(centres)?.as_chunks().0, divisor })
}

#[pyfunction]
fn cluster_sizes<'py>(rows: RowFields<'py>, totals: &Array<'py>) -> PyResult<Bound<'py, PyAny>> {
    let (py, rows) = (totals.py(), clustered(&rows)?);
    let totals = Totals { weights: slice(totals)?.as_chunks().0, clusters: &[] };
    let sums = call(py, rows.clicks.len(), |workers| {
        variance::jackknife(workers, rows, totals, [None; 2], &[])
    })?;
    let sizes = sums.chunks(SUMS).flat_map(|sums| sums[2..8].iter().copied()).collect();
    matrix(py, sizes, 6)
}

#[pyfunction]
fn jackknife<'py>(
    rows: RowFields<'py>,
    totals: &Array<'py>,
    clusters: &Array,
    model: Option<PredictionFields>,
    base: Option<PredictionFields>,
    terms: Vec<TermFields>,
) -> PyResult<Bound<'py, PyAny>> {
    let (py, rows) = (totals.py(), clustered(&rows)?);
    let totals =
        Totals { weights: slice(totals)?.as_chunks().0, clusters: slice(clusters)?.as_chunks().0 };
    let [model, base] = [&model, &base].map(|each| each.as_ref().map(predictions).transpose());
    let (both, terms) = ([model?, base?], terms.iter().map(term).collect::<PyResult<Vec<_>>>()?);
    let sums = call(py, rows.clicks.len(), |workers| {
        variance::jackknife(workers, rows, totals, both, &terms)
    })?;
    let by_slice = sums.chunks(SUMS * (1 + terms.len()));
    matrix(py, by_slice.flat_map(|sums| sums[SUMS..].iter().copied()).collect(), SUMS * terms.len())
}

#[pyfunction]
fn mixed_groups<'py>(
    py: Python<'py>,
    rows: RowFields,
) -> PyResult<(Vector<'py, i64>, Vector<'py, i64>, Floats<'py>, Floats<'py>)> {
    let rows = clustered(&rows)?;
    let found = call(py, rows.clicks.len(), |workers| variance::mixed_groups(workers, rows))?;
    let (starts, ends) = (found.starts.into_pyarray(py), found.ends.into_pyarray(py));
    Ok((starts, ends, found.clicks.into_pyarray(py), found.rows.into_pyarray(py)))
}

#[pyfunction]
fn effect_variances<'py>(
    starts: &Array<'py>,
    ends: &Array,
    weights: Option<&Array>,
    known: Vec<PredictionFields>,
    model: &Array,
    base: &Array,
) -> PyResult<Floats<'py>> {
    let (groups, effects) =
        (arrays::segments(starts, ends, model.len())?, [slice(model)?, slice(base)?]);
    let (py, weights) = (starts.py(), weights.map(column).transpose()?);
    let known = known.iter().map(predictions).collect::<PyResult<Vec<_>>>()?;
    let variances = call(py, model.len(), |workers| {
        variance::effect_variances(workers, groups, weights, &known, effects)
    })?;
    Ok(variances.into_pyarray(py))
}

pub fn register(module: &Bound<PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(cluster_sizes, module)?)?;
    module.add_function(wrap_pyfunction!(jackknife, module)?)?;
    module.add_function(wrap_pyfunction!(mixed_groups, module)?)?;
    module.add_function(wrap_pyfunction!(effect_variances, module)?)
}
