//! Borrows numpy arrays as slices, and Arrow data through its C interface.
//!
//! The Python layer hands over contiguous, aligned, native arrays; anything else is refused here.
#![allow(unsafe_code)]

use arrow_array::ffi::{FFI_ArrowArray, FFI_ArrowSchema, from_ffi};
use arrow_array::ffi_stream::ArrayStreamReader;
use arrow_array::{ArrayIterator, ArrayReader, make_array};
use arrow_buffer::Buffer;
use arrow_schema::{ArrowError, Field};
use bytemuck::Pod;
use numpy::ndarray::ArrayView1;
use numpy::npyffi::_PyArray_GET_ITEM_DATA;
use numpy::{
    Element, IntoPyArray, PyArray1, PyArrayDescrMethods, PyArrayDyn, PyArrayMethods,
    PyReadwriteArray1, PyUntypedArray, PyUntypedArrayMethods,
};
use pyo3::exceptions::{PyTypeError, PyValueError};
use pyo3::prelude::*;
use pyo3::types::PyCapsule;

use crate::column::Column;
use crate::rows::Rows;
use crate::segments::Segments;

pub type Array<'py> = Bound<'py, PyUntypedArray>;
pub type Vector<'py, T> = Bound<'py, PyArray1<T>>;
pub type Floats<'py> = Vector<'py, f64>;

fn unreadable() -> PyErr {
    PyTypeError::new_err("kernels read contiguous, aligned, native-endian arrays of numbers")
}

fn view<'a, T: Pod>(array: &'a Array) -> PyResult<&'a [T]> {
    let dtype = array.dtype();
    if array.is_empty() {
        return Ok(&[]);
    }
    // SAFETY: `array` is a live numpy array.
    let start = unsafe { (*_PyArray_GET_ITEM_DATA(array.as_array_ptr())).data }.cast::<T>();
    let is_native =
        dtype.itemsize() == size_of::<T>() && dtype.is_native_byteorder() != Some(false);
    if !(is_native && array.is_c_contiguous() && start.is_aligned()) {
        return Err(unreadable());
    }
    // SAFETY: the checks above show `len` aligned values, any bits are a valid `T`, and the borrow
    // keeps the array alive. Another Python thread may still write to it, as with any numpy
    // function, so no kernel lets a value that it read here justify an unchecked access.
    Ok(unsafe { std::slice::from_raw_parts(start, array.len()) })
}

/// The values of an array whose type the kernel fixes, in C order.
pub fn slice<'a, T: Element + Pod>(array: &'a Array) -> PyResult<&'a [T]> {
    view(array.cast::<PyArrayDyn<T>>().map_err(|_| unreadable())?.as_untyped())
}

/// The values of an array of any number type, in C order.
pub fn column<'a>(array: &'a Array) -> PyResult<Column<'a>> {
    let dtype = array.dtype();
    Ok(match (dtype.kind(), dtype.itemsize()) {
        (b'b', 1) => Column::Bool(view(array)?),
        (b'u', 1) => Column::U8(view(array)?),
        (b'i', 1) => Column::I8(view(array)?),
        (b'u', 2) => Column::U16(view(array)?),
        (b'i', 2) => Column::I16(view(array)?),
        (b'u', 4) => Column::U32(view(array)?),
        (b'i', 4) => Column::I32(view(array)?),
        (b'u', 8) => Column::U64(view(array)?),
        (b'i', 8) => Column::I64(view(array)?),
        (b'f', 2) => Column::F16(view(array)?),
        (b'f', 4) => Column::F32(view(array)?),
        (b'f', 8) => Column::F64(view(array)?),
        _ => return Err(unreadable()),
    })
}

/// An array that a kernel updates. It must share no memory with the kernel's other arguments.
pub fn writable<'py, T: Element>(array: &Array<'py>) -> PyResult<PyReadwriteArray1<'py, T>> {
    Ok(array.cast::<PyArray1<T>>().map_err(|_| unreadable())?.try_readwrite()?)
}

/// The bytes of an array of booleans, of which any but 0 is true.
pub fn flags<'a>(array: &'a Array) -> PyResult<&'a [u8]> {
    view(array)
}

pub fn rows<'a>(
    labels: &'a Array,
    scores: &'a Array,
    weights: Option<&'a Array>,
) -> PyResult<Rows<'a>> {
    Ok(Rows::new(column(labels)?, column(scores)?, weights.map(column).transpose()?)?)
}

fn positions<'a>(array: &'a Array) -> PyResult<&'a [usize]> {
    slice::<i64>(array).map(bytemuck::cast_slice)
}

pub fn segments<'a>(starts: &'a Array, ends: &'a Array, rows: usize) -> PyResult<Segments<'a>> {
    Ok(Segments::new(positions(starts)?, positions(ends)?, rows)?)
}

pub fn between<'a>(offsets: &'a Array, rows: usize) -> PyResult<Segments<'a>> {
    Ok(Segments::between(positions(offsets)?, rows)?)
}

/// Hands rows of `width` values to numpy without copying them.
pub fn matrix(py: Python, values: Vec<f64>, width: usize) -> PyResult<Bound<PyAny>> {
    let shape = [values.len() / width.max(1), width];
    Ok(values.into_pyarray(py).reshape(shape)?.into_any())
}

/// The chunks of a column, or the batches of a table as structs.
pub type Chunks = Box<dyn ArrayReader + Send>;

/// Opens an object that has Arrow's PyCapsule interface. Its buffers are not yet checked.
pub fn open_arrow(source: &Bound<PyAny>) -> PyResult<Chunks> {
    let unsupported = |error: ArrowError| PyTypeError::new_err(error.to_string());
    if let Some(export) = source.getattr_opt("__arrow_c_array__")? {
        let (schema, array): (Bound<PyCapsule>, Bound<PyCapsule>) = export.call0()?.extract()?;
        let schema = schema.pointer_checked(Some(c"arrow_schema"))?.cast::<FFI_ArrowSchema>();
        let array = array.pointer_checked(Some(c"arrow_array"))?.cast::<FFI_ArrowArray>();
        // SAFETY: capsules of these names hold these structs, and live to the end of this block.
        // Moving the array out marks it as released, so its capsule does not free it again.
        let (schema, data) = unsafe {
            (schema.as_ref(), from_ffi(FFI_ArrowArray::from_raw(array.as_ptr()), schema.as_ref()))
        };
        let (field, data) =
            (Field::try_from(schema).map_err(unsupported)?, data.map_err(unsupported)?);
        return Ok(Box::new(ArrayIterator::new([Ok(make_array(data))], field.into())));
    }
    let export = source.getattr_opt("__arrow_c_stream__")?;
    let export = export.ok_or_else(|| PyTypeError::new_err("the object holds no Arrow data"))?;
    let capsule = export.call0()?.cast_into::<PyCapsule>()?;
    let stream = capsule.pointer_checked(Some(c"arrow_array_stream"))?;
    // SAFETY: as for an array.
    let reader = unsafe { ArrayStreamReader::from_raw(stream.cast().as_ptr()) };
    Ok(Box::new(reader.map_err(|error| PyValueError::new_err(error.to_string()))?))
}

/// Keeps an Arrow buffer alive for as long as numpy reads it.
#[pyclass(frozen, module = "ctrmetrics._core")]
struct SharedBuffer(Buffer);

/// Hands an Arrow buffer to numpy, read-only and without copying it.
pub fn share(py: Python, buffer: Buffer) -> PyResult<Vector<u8>> {
    let owner = Bound::new(py, SharedBuffer(buffer))?;
    let view = ArrayView1::from(owner.get().0.as_slice());
    // SAFETY: the array holds `owner`, whose bytes never move or change.
    let array = unsafe { PyArray1::borrow_from_array(&view, owner.clone().into_any()) };
    array.readwrite().make_nonwriteable();
    Ok(array)
}

/// Hands three columns to numpy without copying them.
pub fn three(py: Python, columns: [Vec<f64>; 3]) -> (Floats, Floats, Floats) {
    columns.map(|column| column.into_pyarray(py)).into()
}

/// One of the named tuples that both backends return. Call it with the fields in their order.
pub fn result_type<'py>(py: Python<'py>, name: &str) -> PyResult<Bound<'py, PyAny>> {
    py.import("ctrmetrics._kernels.interface")?.getattr(name)
}

/// Fills the caches behind these conversions. Filling one lets go of the GIL, so a fork during a
/// first call would leave its child waiting for good.
pub fn prepare(py: Python) -> PyResult<()> {
    py.import("numpy")?;
    let array = vec![0.0].into_pyarray(py).into_any().cast_into::<PyUntypedArray>()?;
    column(&array)?;
    share(py, Buffer::default())?;
    slice::<f64>(&array).map(drop)
}
