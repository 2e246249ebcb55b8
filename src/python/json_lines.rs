//! The binding for JSON Lines.

use numpy::{IntoPyArray, PyArray1};
use pyo3::prelude::*;

use super::call::call;
use crate::json_lines::{self, Step};

type Vector<'py, T> = Bound<'py, PyArray1<T>>;
type Cells<'py> = (Vector<'py, i32>, Vector<'py, u8>);

#[pyfunction]
fn json_cells<'py>(
    py: Python<'py>,
    block: &[u8],
    paths: Vec<Vec<Bound<PyAny>>>,
) -> PyResult<(Vector<'py, i32>, Vec<Cells<'py>>)> {
    let step = |step: &Bound<PyAny>| {
        step.extract().map(Step::Key).or_else(|_| step.extract().map(Step::Index))
    };
    let paths: Vec<Vec<Step>> =
        paths.iter().map(|path| path.iter().map(step).collect()).collect::<PyResult<_>>()?;
    // The reader has a thread for each block, so this call asks for no helpers.
    let picked = call(py, 0, |_| json_lines::pick(block, &paths))?;
    let columns = picked.columns.into_iter();
    let cells = columns.map(|each| (each.offsets.into_pyarray(py), each.bytes.into_pyarray(py)));
    Ok((picked.lines.into_pyarray(py), cells.collect()))
}

pub fn register(module: &Bound<PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(json_cells, module)?)
}
