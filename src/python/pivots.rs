//! Bindings for ranking rows between sampled pivots.

use numpy::{IntoPyArray, PyUntypedArray, PyUntypedArrayMethods};
use pyo3::prelude::*;

use super::arrays::{self, Array, Vector};
use super::call::call;
use crate::error::Error;
use crate::ranking::{self, KeptIndexes, Pivots};

enum ByKey {
    Narrow(KeptIndexes<i32>),
    Wide(KeptIndexes<i64>),
}

#[pyclass(module = "ctrmetrics._core", frozen)]
struct PivotIndex {
    scores: Py<PyUntypedArray>,
    offsets: Py<PyUntypedArray>,
    indexes: ByKey,
}

fn pivots<'a>(scores: &'a Array, offsets: &'a Array) -> PyResult<Pivots<'a>> {
    Ok(Pivots { scores: arrays::column(scores)?, slices: arrays::between(offsets, scores.len())? })
}

#[pymethods]
impl PivotIndex {
    #[new]
    fn new(scores: Array, offsets: Array) -> PyResult<Self> {
        let pivots = pivots(&scores, &offsets)?;
        let indexes = match pivots.scores.width() {
            ..=4 => ByKey::Narrow(KeptIndexes::new(pivots)?),
            _ => ByKey::Wide(KeptIndexes::new(pivots)?),
        };
        Ok(Self { scores: scores.unbind(), offsets: offsets.unbind(), indexes })
    }

    fn find_cells<'py>(
        &self,
        labels: &Array<'py>,
        scores: &Array,
        offsets: &Array,
    ) -> PyResult<Vector<'py, u32>> {
        let py = labels.py();
        if !scores.dtype().eq(self.scores.bind(py).dtype())? {
            return Err(Error::Misuse("the pivots must have the type of the scores").into());
        }
        let pivots = pivots(self.scores.bind(py), self.offsets.bind(py))?;
        let rows = arrays::rows(labels, scores, None)?;
        let slices = arrays::between(offsets, rows.len())?;
        let cells = call(py, rows.len(), |workers| match &self.indexes {
            ByKey::Narrow(indexes) => indexes.find_cells(workers, pivots, &rows, slices),
            ByKey::Wide(indexes) => indexes.find_cells(workers, pivots, &rows, slices),
        })?;
        Ok(cells.into_pyarray(py))
    }
}

#[pyfunction]
fn add_to_cells(totals: &Array, cells: &Array, weights: Option<&Array>) -> PyResult<()> {
    let (py, mut totals) = (totals.py(), arrays::writable(totals)?);
    let (totals, cells) = (totals.as_slice_mut()?, arrays::slice(cells)?);
    let weights = weights.map(arrays::column).transpose()?;
    call(py, cells.len(), |workers| ranking::add_to_cells(workers, totals, cells, weights))
}

#[pyfunction]
fn sample_by_quota<'py>(
    clicks: &Array<'py>,
    slices: Option<&Array>,
    weights: Option<&Array>,
    quotas: &Array,
) -> PyResult<Vector<'py, u32>> {
    let (py, clicks) = (clicks.py(), arrays::flags(clicks)?);
    let (slices, weights) =
        (slices.map(arrays::column).transpose()?, weights.map(arrays::column).transpose()?);
    let quotas = arrays::slice(quotas)?.as_chunks().0.as_chunks().0;
    let sampled = call(py, clicks.len(), |workers| {
        ranking::sample_by_quota(workers, clicks, slices, weights, quotas)
    })?;
    Ok(sampled.into_pyarray(py))
}

pub fn register(module: &Bound<PyModule>) -> PyResult<()> {
    module.add_class::<PivotIndex>()?;
    module.add_function(wrap_pyfunction!(add_to_cells, module)?)?;
    module.add_function(wrap_pyfunction!(sample_by_quota, module)?)
}
