//! Bindings for calibration across a field.

use numpy::IntoPyArray;
use pyo3::prelude::*;

use super::arrays::{self, Array, Floats, column, slice};
use super::call::call;
use crate::probability::{self, FieldRows};

/// The reference's `FieldRows`.
#[derive(FromPyObject)]
struct FieldArrays<'py> {
    labels: Array<'py>,
    scores: Array<'py>,
    weights: Option<Array<'py>>,
    logits: bool,
    counts: Option<Array<'py>>,
    groups: Option<Array<'py>>,
    codes: Array<'py>,
    values: usize,
    scale: f64,
}

impl FieldArrays<'_> {
    fn borrowed(&self) -> PyResult<FieldRows<'_>> {
        Ok(FieldRows {
            rows: arrays::rows(&self.labels, &self.scores, self.weights.as_ref())?,
            logits: self.logits,
            counts: self.counts.as_ref().map(column).transpose()?,
            groups: self.groups.as_ref().map(slice).transpose()?,
            codes: column(&self.codes)?,
            values: self.values,
            scale: self.scale,
        })
    }
}

#[pyfunction]
fn field_sums<'py>(py: Python<'py>, rows: FieldArrays) -> PyResult<Bound<'py, PyAny>> {
    let field = rows.borrowed()?;
    let sums = call(py, field.rows.len(), |workers| probability::field_sums(workers, field))?;
    arrays::matrix(py, sums, 6)
}

#[pyfunction]
fn field_jackknife<'py>(rows: FieldArrays, sums: &Array<'py>, mean: f64) -> PyResult<Floats<'py>> {
    let (py, field, sums) = (sums.py(), rows.borrowed()?, slice::<f64>(sums)?.as_chunks().0);
    let powers = call(py, field.rows.len(), |workers| {
        probability::field_jackknife(workers, field, sums, mean)
    })?;
    Ok(powers.to_vec().into_pyarray(py))
}

pub fn register(module: &Bound<PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(field_sums, module)?)?;
    module.add_function(wrap_pyfunction!(field_jackknife, module)?)
}
