//! Bindings for grouping.

use bytemuck::Pod;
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
use crate::grouping::{self, Moving, Scatter, Scattered, Text};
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

/// Calls a generic function with a column's values as unsigned integers of the same width.
macro_rules! on_bits {
    ($column:expr, $function:ident($($argument:expr),*)) => {
        match $column.width() {
            1 => $function(bits::<u8>($column), $($argument),*),
            2 => $function(bits::<u16>($column), $($argument),*),
            4 => $function(bits::<u32>($column), $($argument),*),
            _ => $function(bits::<u64>($column), $($argument),*),
        }
    };
}

fn bits<T: Pod>(column: Column<'_>) -> &[T] {
    if column.is_empty() { &[] } else { bytemuck::cast_slice(column.bytes()) }
}

fn with_dtype_of<'py>(array: &Array<'py>, bits: Bound<'py, PyAny>) -> PyResult<Bound<'py, PyAny>> {
    bits.call_method1("view", (array.dtype(),))
}

#[pyfunction]
fn take<'py>(values: &Array<'py>, order: &Array) -> PyResult<Bound<'py, PyAny>> {
    fn take_bits<'py, T: Element + Scattered>(
        values: &[T],
        py: Python<'py>,
        order: &[u32],
    ) -> PyResult<Bound<'py, PyAny>> {
        let taken = call(py, order.len(), |workers| grouping::take(workers, values, order))?;
        Ok(taken.into_pyarray(py).into_any())
    }
    let (column, order) = (arrays::column(values)?, arrays::slice(order)?);
    with_dtype_of(values, on_bits!(column, take_bits(values.py(), order))?)
}

trait MovingArray: Scatter {
    fn into_array(self: Box<Self>, py: Python<'_>) -> Bound<'_, PyAny>;
}

impl<T: Element + Scattered> MovingArray for Moving<'_, T> {
    fn into_array(self: Box<Self>, py: Python<'_>) -> Bound<'_, PyAny> {
        self.finish().into_pyarray(py).into_any()
    }
}

fn moving<T: Element + Scattered>(values: &[T], rows: usize) -> Result<Box<dyn MovingArray + '_>> {
    match values.len() == rows {
        true => Ok(Box::new(Moving::new(values)?)),
        false => Err(Error::Misuse("the columns differ in length")),
    }
}

#[pyfunction]
fn sort_by_code<'py>(
    codes: &Array<'py>,
    count: usize,
    columns: Vec<Array<'py>>,
) -> PyResult<(Vector<'py, i64>, Vec<Bound<'py, PyAny>>)> {
    let (py, codes) = (codes.py(), arrays::column(codes)?);
    let mut moved = Vec::new();
    for array in &columns {
        let column = arrays::column(array)?;
        moved.push(on_bits!(column, moving(codes.len()))?);
    }
    let targets: Vec<&dyn Scatter> = moved.iter().map(|each| &**each as &dyn Scatter).collect();
    let offsets = call(py, codes.len(), |workers| match codes {
        Column::U8(codes) => grouping::sort_by_code(workers, codes, count, &targets),
        Column::U16(codes) => grouping::sort_by_code(workers, codes, count, &targets),
        Column::U32(codes) => grouping::sort_by_code(workers, codes, count, &targets),
        _ => Err(Error::Misuse("codes are unsigned, and of at most 32 bits")),
    })?;
    let sorted = columns.iter().zip(moved).map(|(old, new)| with_dtype_of(old, new.into_array(py)));
    Ok((offsets.into_pyarray(py), sorted.collect::<PyResult<_>>()?))
}

pub fn register(module: &Bound<PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(group_rows, module)?)?;
    module.add_function(wrap_pyfunction!(number_ids, module)?)?;
    module.add_function(wrap_pyfunction!(fingerprints, module)?)?;
    module.add_function(wrap_pyfunction!(segment_codes, module)?)?;
    module.add_function(wrap_pyfunction!(sort_by_code, module)?)?;
    module.add_function(wrap_pyfunction!(take, module)?)
}
