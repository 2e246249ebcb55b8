//! Bindings for the join.

use numpy::{IntoPyArray, PyArray1};
use pyo3::prelude::*;
use pyo3_arrow::PyChunkedArray;

use super::call::call;
use crate::error::{Error, Result};
use crate::grouping::{Text, join};

fn as_ids(columns: &[PyChunkedArray]) -> Result<Vec<Text<'_>>> {
    let ids: Vec<_> =
        columns.iter().map(|column| Text::from_arrow(column.chunks())).collect::<Result<_>>()?;
    if ids.is_empty() || ids.iter().any(|column| column.rows() != ids[0].rows()) {
        return Err(Error::Misuse("ids are one or more columns of one length"));
    }
    Ok(ids)
}

#[pyfunction]
fn match_rows(
    py: Python,
    ids: Vec<PyChunkedArray>,
    among: Vec<PyChunkedArray>,
) -> PyResult<(Bound<PyArray1<u32>>, bool)> {
    let (ids, among) = (as_ids(&ids)?, as_ids(&among)?);
    if ids.len() != among.len() {
        return Err(Error::Misuse("both sides need the same number of columns").into());
    }
    let rows = ids[0].rows() + among[0].rows();
    let matches = call(py, rows, |workers| join::match_rows(workers, &ids, &among))?;
    Ok((matches.rows.into_pyarray(py), matches.one_to_one))
}

#[pyfunction]
fn are_distinct(py: Python, ids: Vec<PyChunkedArray>) -> PyResult<bool> {
    let ids = as_ids(&ids)?;
    call(py, ids[0].rows(), |workers| join::are_distinct(workers, &ids))
}

#[pyfunction]
fn multiset_hash(py: Python, ids: PyChunkedArray) -> PyResult<u64> {
    let ids = Text::from_arrow(ids.chunks())?;
    call(py, ids.rows(), |workers| join::multiset_hash(workers, &ids))
}

pub fn register(module: &Bound<PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(match_rows, module)?)?;
    module.add_function(wrap_pyfunction!(are_distinct, module)?)?;
    module.add_function(wrap_pyfunction!(multiset_hash, module)?)
}
