//! Bindings for grouping.

use numpy::{Element, IntoPyArray, PyUntypedArray, PyUntypedArrayMethods};
use pyo3::prelude::*;
use pyo3::pybacked::PyBackedBytes;
use pyo3::types::{PyList, PyString};

use super::arrays::{self, Array, Vector};
use super::arrow::ArrowColumn;
use super::call::call;
use crate::buffer::zeroed;
use crate::column::Column;
use crate::error::{Error, Result};
use crate::grouping::{self, CodeSort, Scattered, Text};
use crate::rows::CHUNK;
use crate::workers::Workers;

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

/// Runs the kernel that suits the ids: integers, a matrix of bytes, a list of strings or Arrow text.
fn on_ids<R: Send>(
    ids: &Bound<PyAny>,
    of_numbers: fn(&Workers, Column) -> Result<R>,
    of_text: fn(&Workers, &Text) -> Result<R>,
) -> PyResult<R> {
    let on_text = |text: Text| call(ids.py(), text.rows(), |workers| of_text(workers, &text));
    match ids.cast::<PyUntypedArray>() {
        Ok(matrix) if matrix.ndim() == 2 => {
            on_text(Text::fixed(arrays::slice(matrix)?, matrix.shape()[0]))
        }
        Ok(numbers) => {
            let numbers = arrays::column(numbers)?;
            call(ids.py(), numbers.len(), |workers| of_numbers(workers, numbers))
        }
        Err(_) if ids.is_instance_of::<PyList>() => {
            let (bytes, offsets) = pack(ids.cast()?)?;
            on_text(Text::packed(&bytes, &offsets))
        }
        Err(_) => on_text(ids.cast::<ArrowColumn>()?.get().text()?),
    }
}

#[pyfunction]
fn group_rows<'py>(ids: &Bound<'py, PyAny>) -> PyResult<(Vector<'py, u32>, Vector<'py, i64>)> {
    let found = on_ids(ids, grouping::group_numbers, grouping::group_text)?;
    Ok((found.order.into_pyarray(ids.py()), found.offsets.into_pyarray(ids.py())))
}

#[pyfunction]
fn number_ids<'py>(ids: &Bound<'py, PyAny>) -> PyResult<(Vector<'py, u32>, Vector<'py, u32>)> {
    let found = on_ids(ids, grouping::number_integers, grouping::number_text)?;
    Ok((found.codes.into_pyarray(ids.py()), found.first_rows.into_pyarray(ids.py())))
}

#[pyfunction]
fn fingerprints<'py>(ids: &Bound<'py, PyAny>) -> PyResult<(Vector<'py, u64>, Vector<'py, u64>)> {
    let of_numbers = |_: &Workers, _: Column| Err(Error::Misuse("only text has fingerprints"));
    Ok(on_ids(ids, of_numbers, grouping::fingerprints)?
        .map(|half| half.into_pyarray(ids.py()))
        .into())
}

#[pyfunction]
fn segment_codes<'py>(offsets: &Array<'py>, rows: usize) -> PyResult<Vector<'py, u32>> {
    let (py, segments) = (offsets.py(), arrays::between(offsets, rows)?);
    Ok(call(py, rows, |workers| grouping::segment_codes(workers, segments, rows))?.into_pyarray(py))
}

/// How to put a column's values in another order.
#[derive(Clone, Copy)]
enum Order<'a> {
    Positions(&'a [u32]),
    Codes(&'a CodeSort<'a>),
}

fn reorder<'py>(values: &Array<'py>, order: Order) -> PyResult<Bound<'py, PyAny>> {
    fn reorder_as<'py, T: Element + Scattered>(
        py: Python<'py>,
        bytes: &[u8],
        order: Order,
    ) -> PyResult<Bound<'py, PyAny>> {
        let values: &[T] = if bytes.is_empty() { &[] } else { bytemuck::cast_slice(bytes) };
        let ordered = match order {
            Order::Positions(rows) => {
                call(py, rows.len(), |workers| grouping::take(workers, values, rows))
            }
            Order::Codes(sort) => call(py, values.len(), |workers| sort.apply(workers, values)),
        };
        Ok(ordered?.into_pyarray(py).into_any())
    }
    let column = arrays::column(values)?;
    let reorder_as = match column.width() {
        1 => reorder_as::<u8>,
        2 => reorder_as::<u16>,
        4 => reorder_as::<u32>,
        _ => reorder_as::<u64>,
    };
    reorder_as(values.py(), column.bytes(), order)?.call_method1("view", (values.dtype(),))
}

#[pyfunction]
fn take<'py>(values: &Array<'py>, order: &Array) -> PyResult<Bound<'py, PyAny>> {
    reorder(values, Order::Positions(arrays::slice(order)?))
}

#[pyfunction]
fn sort_by_code<'py>(
    codes: &Array<'py>,
    count: usize,
    columns: Vec<Array<'py>>,
) -> PyResult<(Vector<'py, i64>, Vec<Bound<'py, PyAny>>)> {
    let (py, codes) = (codes.py(), arrays::slice(codes)?);
    let sort = call(py, codes.len(), |workers| CodeSort::new(workers, codes, count))?;
    let sorted = columns.iter().map(|values| reorder(values, Order::Codes(&sort)));
    let sorted = sorted.collect::<PyResult<_>>()?;
    Ok((sort.offsets.into_pyarray(py), sorted))
}

pub fn register(module: &Bound<PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(group_rows, module)?)?;
    module.add_function(wrap_pyfunction!(number_ids, module)?)?;
    module.add_function(wrap_pyfunction!(fingerprints, module)?)?;
    module.add_function(wrap_pyfunction!(segment_codes, module)?)?;
    module.add_function(wrap_pyfunction!(sort_by_code, module)?)?;
    module.add_function(wrap_pyfunction!(take, module)?)
}
