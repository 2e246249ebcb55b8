//! Bindings for calibration across a field.

use numpy::IntoPyArray;
use pyo3::prelude::*;

use super::arrays::{self, Array, Floats, column, slice};
use super::call::call;
use super::variance::{RowFields, clustered};
use crate::probability::{FieldRows, GroupedField};

/// The reference's `FieldRows` or `GroupedField`.
#[derive(FromPyObject)]
enum FieldArrays<'py> {
    Ungrouped {
        labels: Array<'py>,
        scores: Array<'py>,
        weights: Option<Array<'py>>,
        logits: bool,
        counts: Option<Array<'py>>,
        codes: Array<'py>,
        values: usize,
        scale: f64,
    },
    Grouped {
        rows: RowFields<'py>,
        scores: Array<'py>,
        logits: bool,
        scale: f64,
    },
}

enum Field<'a> {
    Ungrouped(FieldRows<'a>),
    Grouped(GroupedField<'a>),
}

impl FieldArrays<'_> {
    /// The field, and its number of rows.
    fn borrowed(&self) -> PyResult<(Field<'_>, usize)> {
        Ok(match *self {
            Self::Ungrouped {
                ref labels,
                ref scores,
                ref weights,
                logits,
                ref counts,
                ref codes,
                values,
                scale,
            } => {
                let rows = arrays::rows(labels, scores, weights.as_ref())?;
                let (counts, codes) = (counts.as_ref().map(column).transpose()?, column(codes)?);
                (
                    Field::Ungrouped(FieldRows { rows, logits, counts, codes, values, scale }),
                    rows.len(),
                )
            }
            Self::Grouped { ref rows, ref scores, logits, scale } => {
                let (rows, scores) = (clustered(rows)?, column(scores)?);
                (Field::Grouped(GroupedField { rows, scores, logits, scale }), scores.len())
            }
        })
    }
}

#[pyfunction]
fn field_sums<'py>(py: Python<'py>, field: FieldArrays) -> PyResult<Bound<'py, PyAny>> {
    let (field, len) = field.borrowed()?;
    let sums = call(py, len, |workers| match field {
        Field::Ungrouped(field) => field.sums(workers),
        Field::Grouped(field) => field.sums(workers),
    })?;
    arrays::matrix(py, sums, 6)
}

#[pyfunction]
fn field_jackknife<'py>(field: FieldArrays, sums: &Array<'py>, mean: f64) -> PyResult<Floats<'py>> {
    let (py, (field, len), sums) =
        (sums.py(), field.borrowed()?, slice::<f64>(sums)?.as_chunks().0);
    let powers = call(py, len, |workers| match field {
        Field::Ungrouped(field) => field.jackknife(workers, sums, mean),
        Field::Grouped(field) => field.jackknife(workers, sums, mean),
    })?;
    Ok(powers.to_vec().into_pyarray(py))
}

pub fn register(module: &Bound<PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(field_sums, module)?)?;
    module.add_function(wrap_pyfunction!(field_jackknife, module)?)
}
