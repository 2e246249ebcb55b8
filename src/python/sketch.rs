//! The `Sketch` class. Its callers hold a lock, so its borrows never meet.

use bytemuck::{Pod, cast_vec};
use numpy::{Element, IntoPyArray, PyArrayDescrMethods, PyUntypedArrayMethods};
use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;

use super::arrays::{Array, rows, slice};
use super::call::call;
use crate::buffer::zeroed;
use crate::sketch::{self, Amounts, BinKeys, Histogram};

/// The reference's `Histogram`: bin_keys, clicks, negatives, shift, precision, size and non-click.
type HistogramFields<A> = (A, A, A, Option<u32>, u32, u64, Option<i8>);

#[pyclass(module = "ctrmetrics._core")]
struct Sketch(sketch::Sketch);

#[pymethods]
impl Sketch {
    #[new]
    fn new() -> Self {
        Self(sketch::Sketch::default())
    }

    #[getter]
    fn size(&self) -> u64 {
        self.0.size()
    }

    #[getter]
    fn is_weighted(&self) -> bool {
        self.0.is_weighted()
    }

    #[getter]
    fn non_click(&self) -> Option<i8> {
        self.0.non_click()
    }

    fn add(&mut self, labels: &Array, scores: &Array, weights: Option<&Array>) -> PyResult<()> {
        let rows = rows(labels, scores, weights)?;
        call(labels.py(), rows.len(), |workers| self.0.add(workers, &rows))
    }

    fn absorb(&mut self, py: Python, histogram: HistogramFields<Array>) -> PyResult<()> {
        let other = match histogram.1.dtype().kind() {
            b'f' => Amounts::Weights(from_fields::<f64, _>(&histogram)?),
            _ => Amounts::Counts(from_fields::<i64, _>(&histogram)?),
        };
        let (.., non_click) = histogram;
        call(py, 0, |workers| self.0.absorb(workers.level, other, non_click))
    }

    fn histogram<'py>(&self, py: Python<'py>) -> PyResult<HistogramFields<Bound<'py, PyAny>>> {
        let non_click = self.0.non_click();
        Ok(match call(py, 0, |workers| self.0.histogram(workers.level))? {
            Amounts::Counts(histogram) => into_fields::<i64, _>(py, histogram, non_click),
            Amounts::Weights(histogram) => into_fields::<f64, _>(py, histogram, non_click),
        })
    }

    fn pairs<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        match call(py, 0, |workers| self.0.pairs(workers.level))? {
            Amounts::Counts(pairs) => pairs.into_bound_py_any(py),
            Amounts::Weights(pairs) => pairs.into_bound_py_any(py),
        }
    }
}

fn copy<T: Element + Pod>(array: &Array) -> PyResult<Vec<T>> {
    let values = slice(array)?;
    let mut copy = zeroed(values.len())?;
    copy.copy_from_slice(values);
    Ok(copy)
}

/// `T` is the type that an amount `A` has in numpy.
fn from_fields<T: Element + Pod, A: Pod>(
    fields: &HistogramFields<Array>,
) -> PyResult<Histogram<A>> {
    let &(ref bin_keys, ref clicks, ref negatives, shift, precision, size, _) = fields;
    let bin_keys = match shift {
        Some(shift) => BinKeys::Buckets { buckets: copy(bin_keys)?, shift },
        None => BinKeys::Scores(copy(bin_keys)?),
    };
    let (clicks, negatives) = (cast_vec(copy::<T>(clicks)?), cast_vec(copy::<T>(negatives)?));
    Ok(Histogram { bin_keys, clicks, negatives, precision, size })
}

fn into_fields<T: Element + Pod, A: Pod>(
    py: Python<'_>,
    histogram: Histogram<A>,
    non_click: Option<i8>,
) -> HistogramFields<Bound<'_, PyAny>> {
    let Histogram { bin_keys, clicks, negatives, precision, size } = histogram;
    let (bin_keys, shift) = match bin_keys {
        BinKeys::Scores(scores) => (scores.into_pyarray(py).into_any(), None),
        BinKeys::Buckets { buckets, shift } => (buckets.into_pyarray(py).into_any(), Some(shift)),
    };
    let array = |amounts| cast_vec::<A, T>(amounts).into_pyarray(py).into_any();
    (bin_keys, array(clicks), array(negatives), shift, precision, size, non_click)
}

pub fn register(module: &Bound<PyModule>) -> PyResult<()> {
    module.add_class::<Sketch>()
}
