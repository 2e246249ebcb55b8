//! Bindings for grouping.

use bytemuck::Pod;
use numpy::{Element, IntoPyArray, PyArray1, PyUntypedArray, PyUntypedArrayMethods};
use pyo3::prelude::*;
use pyo3::pybacked::PyBackedBytes;
use pyo3::types::{PyList, PyString};
use pyo3_arrow::input::AnyArray;

use super::arrays::{self, Array};
use super::call::call;
use crate::buffer::zeroed;
use crate::error::Error;
use crate::grouping::{self, Text};
use crate::rows::CHUNK;

type Vector<'py, T> = Bound<'py, PyArray1<T>>;

/// Copies strings end to end, so that threads can read them without the GIL.
fn pack(strings: &Bound<PyList>) -> PyResult<(Vec<u8>, Vec<usize>)> {
    let (mut bytes, mut offsets) = (Vec::new(), zeroed(strings.len() + 1)?);
    for (row, (string, end)) in strings.iter().zip(&mut offsets[1..]).enumerate() {
        let with_surrogates: PyBackedBytes;
        let text = if let Ok(text) = string.cast::<PyString>()?.to_str() {
            text.as_bytes()
        } else {
            with_surrogates =
                string.call_method1("encode", ("utf-8", "surrogatepass"))?.extract()?;
            &with_surrogates
        };
        bytes.try_reserve(text.len()).map_err(Error::from)?;
        bytes.extend_from_slice(text);
        *end = bytes.len();
        if row.is_multiple_of(CHUNK) {
            strings.py().check_signals()?;
        }
    }
    Ok((bytes, offsets))
}

#[pyfunction]
fn group_rows<'py>(
    py: Python<'py>,
    ids: &Bound<PyAny>,
) -> PyResult<(Vector<'py, u32>, Vector<'py, i64>)> {
    let group_text =
        |text: Text| call(py, text.rows(), |workers| grouping::group_text(workers, &text));
    let grouping = match ids.cast::<PyUntypedArray>() {
        Ok(matrix) if matrix.ndim() == 2 => {
            group_text(Text::fixed(arrays::slice(matrix)?, matrix.shape()[0]))
        }
        Ok(numbers) => {
            let ids = arrays::column(numbers)?;
            call(py, ids.len(), |workers| grouping::group_numbers(workers, ids))
        }
        Err(_) if ids.is_instance_of::<PyList>() => {
            let (bytes, offsets) = pack(ids.cast()?)?;
            group_text(Text::packed(&bytes, &offsets))
        }
        Err(_) => {
            group_text(Text::from_arrow(ids.extract::<AnyArray>()?.into_chunked_array()?.chunks())?)
        }
    }?;
    Ok((grouping.order.into_pyarray(py), grouping.offsets.into_pyarray(py)))
}

#[pyfunction]
fn take<'py>(values: &Array<'py>, order: &Array) -> PyResult<Bound<'py, PyAny>> {
    fn take_as<'py, T: Element + Pod>(
        py: Python<'py>,
        bytes: &[u8],
        order: &[u32],
    ) -> PyResult<Bound<'py, PyAny>> {
        let values: &[T] = if bytes.is_empty() { &[] } else { bytemuck::cast_slice(bytes) };
        let taken = call(py, order.len(), |workers| grouping::take(workers, values, order))?;
        Ok(taken.into_pyarray(py).into_any())
    }
    let column = arrays::column(values)?;
    let take_as = match column.width() {
        1 => take_as::<u8>,
        2 => take_as::<u16>,
        4 => take_as::<u32>,
        _ => take_as::<u64>,
    };
    take_as(values.py(), column.bytes(), arrays::slice(order)?)?
        .call_method1("view", (values.dtype(),))
}

pub fn register(module: &Bound<PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(group_rows, module)?)?;
    module.add_function(wrap_pyfunction!(take, module)?)
}
