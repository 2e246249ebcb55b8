//! Bindings for the slice search.

use pyo3::prelude::*;

use super::arrays::{Array, matrix, slice};
use super::call::call;
use crate::search::{self, Crossing};

/// The reference's `Crossing`: each column's codes and its number of slices.
type CrossingFields<'py> = (Array<'py>, u16, Array<'py>, u16);

fn crossing<'a>((first, rows, second, columns): &'a CrossingFields) -> PyResult<Crossing<'a>> {
    Ok(Crossing([(slice(first)?, *rows), (slice(second)?, *columns)]))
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
    module.add_function(wrap_pyfunction!(crossed_sums, module)?)?;
    module.add_function(wrap_pyfunction!(crossed_squares, module)?)
}
