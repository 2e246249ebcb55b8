//! Bindings for the slice search.

use numpy::{IntoPyArray, PyArrayMethods};
use pyo3::prelude::*;

use super::arrays::{Array, column, matrix, slice};
use super::call::call;
use super::variance::{PredictionFields, RowFields, TermFields, clustered, predictions, term};
use crate::search::{self, Crossing};
use crate::variance::{self, HarmScales};
use crate::workers::Workers;

/// The reference's `Crossing`: each column's codes and its number of slices.
type CrossingFields<'py> = (Array<'py>, u16, Array<'py>, u16);

fn crossing<'a>((first, rows, second, columns): &'a CrossingFields) -> PyResult<Crossing<'a>> {
    Ok(Crossing([(slice(first)?, *rows), (slice(second)?, *columns)]))
}

#[pyfunction]
fn fenced_rates<'py>(
    cells: &Array<'py>,
    odds: &Array,
    given: PredictionFields,
    fences: (f64, f64),
) -> PyResult<Bound<'py, PyAny>> {
    let (py, cells, given) = (cells.py(), slice(cells)?, predictions(&given)?);
    Ok(if let Ok(odds) = slice::<f32>(odds) {
        let narrow = |workers: &Workers| {
            search::fenced_rates(workers, cells, odds, given, fences, |rate| rate as f32)
        };
        call(py, cells.len(), narrow)?.into_pyarray(py).into_any()
    } else {
        let odds = slice::<f64>(odds)?;
        let wide = |workers: &Workers| {
            search::fenced_rates(workers, cells, odds, given, fences, |rate| rate)
        };
        call(py, cells.len(), wide)?.into_pyarray(py).into_any()
    })
}

#[pyfunction]
fn row_harms<'py>(
    py: Python<'py>,
    rows: RowFields,
    is_kept: Option<&Array>,
    models: [Vec<PredictionFields>; 2],
    harm: TermFields,
    scales: (f64, f64, f64, f64, bool),
) -> PyResult<(Bound<'py, PyAny>, f64)> {
    let (rows, is_kept, harm) = (clustered(&rows)?, is_kept.map(column).transpose()?, term(&harm)?);
    let [first, second] =
        models.each_ref().map(|runs| runs.iter().map(predictions).collect::<PyResult<Vec<_>>>());
    let (first, second, len) = (first?, second?, rows.clicks.len());
    let (click_rate, click_share, mean_weight, negative_factor, has_numeric_labels) = scales;
    let scales =
        HarmScales { click_rate, click_share, mean_weight, negative_factor, has_numeric_labels };
    let (terms, total) = call(py, len, |workers| {
        variance::row_harms(workers, rows, is_kept, [&first, &second], &harm, scales)
    })?;
    Ok((terms.into_flattened().into_pyarray(py).reshape([len, 4])?.into_any(), total))
}

#[pyfunction]
fn crossed_sums<'py>(
    terms: &Array<'py>,
    crossings: Vec<CrossingFields>,
) -> PyResult<Vec<Bound<'py, PyAny>>> {
    let (py, terms) = (terms.py(), slice::<f32>(terms)?.as_chunks().0);
    let crossings = crossings.iter().map(crossing).collect::<PyResult<Vec<_>>>()?;
    let sums = call(py, terms.len(), |workers| search::crossed_sums(workers, terms, &crossings))?;
    sums.into_iter().map(|sums| matrix(py, sums, 4)).collect()
}

#[pyfunction]
fn crossed_squares<'py>(
    terms: &Array<'py>,
    groups: Option<&Array>,
    columns: CrossingFields,
) -> PyResult<Bound<'py, PyAny>> {
    let (py, terms) = (terms.py(), slice::<f32>(terms)?.as_chunks().0);
    let (groups, columns) = (groups.map(slice).transpose()?, crossing(&columns)?);
    matrix(
        py,
        call(py, terms.len(), |workers| search::crossed_squares(workers, terms, groups, columns))?,
        2,
    )
}

pub fn register(module: &Bound<PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(fenced_rates, module)?)?;
    module.add_function(wrap_pyfunction!(row_harms, module)?)?;
    module.add_function(wrap_pyfunction!(crossed_sums, module)?)?;
    module.add_function(wrap_pyfunction!(crossed_squares, module)?)
}
