//! Bindings for grouping.

use bytemuck::Pod;
use numpy::{Element, IntoPyArray, PyArrayDescr, PyUntypedArray, PyUntypedArrayMethods};
use pyo3::prelude::*;
use pyo3::pybacked::PyBackedBytes;
use pyo3::types::{PyList, PySlice, PyString};

use super::arrays::{self, Array, Vector};
use super::arrow::ArrowColumn;
use super::call::call;
use crate::buffer::zeroed;
use crate::column::{Column, Number};
use crate::error::{Error, Result};
use crate::filter::{self, filter};
use crate::grouping::{self, Field, Moving, Scatter, Scattered, Text};
use crate::ranking;
use crate::rows::CHUNK;
use crate::with_values;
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

/// Runs the kernel that suits the ids: integers, a matrix of bytes, strings or Arrow text.
fn on_ids<R: Send>(
    ids: &Bound<PyAny>,
    of_numbers: impl Fn(&Workers, Column) -> Result<R> + Sync,
    of_text: impl Fn(&Workers, &Text) -> Result<R> + Sync,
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

/// The groups' offsets, the columns, the order of the rows, and the groups' numbers.
type Grouped<'py> = (
    Vector<'py, i64>,
    Vec<Bound<'py, PyAny>>,
    Option<Bound<'py, PyAny>>,
    Option<Bound<'py, PyAny>>,
);

/// Overwrites keys with their numbers, end to end and in the type of a column.
fn into_numbers<T: Number>(_: &[T], keys: &mut [i64]) {
    for index in 0..keys.len() {
        let number = T::from_key(keys[index]);
        bytemuck::cast_slice_mut(keys)[index] = number;
    }
}

/// The first `len` values of a type, in words that run on past them.
fn first_values<'py, T: Element>(
    words: Vec<T>,
    dtype: Bound<'py, PyArrayDescr>,
    len: usize,
) -> PyResult<Bound<'py, PyAny>> {
    let py = dtype.py();
    words.into_pyarray(py).call_method1("view", (dtype,))?.get_item(PySlice::new(
        py,
        0,
        len as isize,
        1,
    ))
}

#[pyfunction]
fn group_rows<'py>(
    ids: &Bound<'py, PyAny>,
    columns: Vec<Array<'py>>,
    with_order: bool,
) -> PyResult<Grouped<'py>> {
    let (py, rows, mut fields) = (ids.py(), ids.len()?, vec![Field::RowNumber]);
    for column in &columns {
        fields.push(Field::Value(arrays::column(column)?));
    }
    let wanted = &fields[usize::from(!with_order)..];
    let mut found = on_ids(
        ids,
        |workers, ids| grouping::group_numbers(workers, ids, wanted),
        |workers, text| grouping::group_text(workers, text, &fields),
    )?;
    let numbers = match ids.cast::<PyUntypedArray>() {
        Ok(ids) if ids.ndim() == 1 => {
            with_values!(arrays::column(ids)?, ids => into_numbers(ids, &mut found.keys));
            Some(first_values(found.keys, ids.dtype(), found.offsets.len() - 1)?)
        }
        _ => None,
    };
    let offsets = found.offsets.into_pyarray(py);
    let Some(moved) = found.moved else {
        return Ok((offsets, columns.into_iter().map(Bound::into_any).collect(), None, numbers));
    };
    let typed = |(words, dtype)| first_values(words, dtype, rows);
    let order = (moved.len() > columns.len()).then(|| u32::get_dtype(py));
    let dtypes = order.into_iter().chain(columns.iter().map(|column| column.dtype()));
    let mut moved = moved.into_iter().zip(dtypes).map(typed).collect::<PyResult<Vec<_>>>()?;
    let order = (moved.len() > columns.len()).then(|| moved.remove(0));
    Ok((offsets, moved, order.filter(|_| with_order), numbers))
}

#[pyfunction]
fn order_of_distinct<'py>(ids: &Bound<'py, PyAny>) -> PyResult<Vector<'py, u32>> {
    Ok(on_ids(ids, ranking::order, |workers, text| text.order(workers))?.into_pyarray(ids.py()))
}

#[pyfunction]
fn code_runs<'py>(codes: &Array<'py>, offsets: &Array) -> PyResult<Vector<'py, i64>> {
    let (py, codes) = (codes.py(), arrays::slice(codes)?);
    let slices = arrays::between(offsets, codes.len())?;
    Ok(call(py, codes.len(), |workers| grouping::code_runs(workers, codes, slices))?
        .into_pyarray(py))
}

#[pyfunction]
fn number_ids<'py>(ids: &Bound<'py, PyAny>) -> PyResult<(Vector<'py, u32>, Vector<'py, u32>)> {
    let found = on_ids(ids, grouping::number_integers, grouping::number_text)?;
    Ok((found.codes.into_pyarray(ids.py()), found.first_rows.into_pyarray(ids.py())))
}

#[pyfunction]
fn number_hours<'py>(
    times: &Bound<'py, PyAny>,
) -> PyResult<(Vector<'py, u32>, Vector<'py, u32>, Vector<'py, u16>)> {
    let of_numbers = |_: &Workers, _: Column| Err(Error::Misuse("the times must be text"));
    let (py, (found, seconds)) = (times.py(), on_ids(times, of_numbers, grouping::number_hours)?);
    Ok((found.codes.into_pyarray(py), found.first_rows.into_pyarray(py), seconds.into_pyarray(py)))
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

#[pyfunction]
fn hash_buckets<'py>(ids: &Array<'py>, count: u32) -> PyResult<Vector<'py, u32>> {
    let (py, ids) = (ids.py(), arrays::slice(ids)?);
    Ok(call(py, ids.len(), |workers| grouping::hash_buckets(workers, ids, count))?.into_pyarray(py))
}

#[pyfunction]
fn concatenate<'py>(py: Python<'py>, parts: Vec<Array>) -> PyResult<Bound<'py, PyAny>> {
    let parts = parts.iter().map(arrays::slice).collect::<PyResult<Vec<&[u8]>>>()?;
    let bytes: usize = parts.iter().map(|part| part.len()).sum();
    // Copying so many bytes takes about as long as a pass takes for one row.
    const BYTES_PER_ROW: usize = 32;
    let words = call(py, bytes / BYTES_PER_ROW, |workers| filter::concatenate(workers, &parts))?;
    first_values(words, u8::get_dtype(py), bytes)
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

#[pyfunction]
fn filter_rows<'py>(values: &Array<'py>, kept: &Array) -> PyResult<Bound<'py, PyAny>> {
    fn filter_bits<'py, T: Element + Scattered>(
        values: &[T],
        py: Python<'py>,
        kept: &[u8],
    ) -> PyResult<Bound<'py, PyAny>> {
        let filtered = call(py, kept.len(), |workers| filter(workers, values, kept))?;
        Ok(filtered.into_pyarray(py).into_any())
    }
    let (column, kept) = (arrays::column(values)?, arrays::column(kept)?.bytes());
    with_dtype_of(values, on_bits!(column, filter_bits(values.py(), kept))?)
}

trait MovingArray: Scatter + Send {
    fn into_array(self: Box<Self>, py: Python<'_>) -> Bound<'_, PyAny>;
}

impl<T: Element + Scattered> MovingArray for Moving<'_, T> {
    fn into_array(self: Box<Self>, py: Python<'_>) -> Bound<'_, PyAny> {
        self.finish().into_pyarray(py).into_any()
    }
}

fn moving<'a, T: Element + Scattered>(
    values: &'a [T],
    workers: &Workers,
    rows: usize,
) -> Result<Box<dyn MovingArray + 'a>> {
    match values.len() == rows {
        true => Ok(Box::new(Moving::new(workers, values)?)),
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
    let given = columns.iter().map(arrays::column).collect::<PyResult<Vec<_>>>()?;
    let (offsets, moved) = call(py, codes.len(), |workers| {
        let moved = given.iter().map(|&column| on_bits!(column, moving(workers, codes.len())));
        let moved = moved.collect::<Result<Vec<_>>>()?;
        let targets: Vec<&dyn Scatter> = moved.iter().map(|each| &**each as &dyn Scatter).collect();
        let offsets = match codes {
            Column::U8(codes) => grouping::sort_by_code(workers, codes, count, &targets),
            Column::U16(codes) => grouping::sort_by_code(workers, codes, count, &targets),
            Column::U32(codes) => grouping::sort_by_code(workers, codes, count, &targets),
            _ => Err(Error::Misuse("codes are unsigned, and of at most 32 bits")),
        }?;
        Ok((offsets, moved))
    })?;
    let sorted = columns.iter().zip(moved).map(|(old, new)| with_dtype_of(old, new.into_array(py)));
    Ok((offsets.into_pyarray(py), sorted.collect::<PyResult<_>>()?))
}

pub fn register(module: &Bound<PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(group_rows, module)?)?;
    module.add_function(wrap_pyfunction!(order_of_distinct, module)?)?;
    module.add_function(wrap_pyfunction!(code_runs, module)?)?;
    module.add_function(wrap_pyfunction!(number_ids, module)?)?;
    module.add_function(wrap_pyfunction!(number_hours, module)?)?;
    module.add_function(wrap_pyfunction!(fingerprints, module)?)?;
    module.add_function(wrap_pyfunction!(segment_codes, module)?)?;
    module.add_function(wrap_pyfunction!(sort_by_code, module)?)?;
    module.add_function(wrap_pyfunction!(hash_buckets, module)?)?;
    module.add_function(wrap_pyfunction!(concatenate, module)?)?;
    module.add_function(wrap_pyfunction!(filter_rows, module)?)?;
    module.add_function(wrap_pyfunction!(take, module)?)
}
