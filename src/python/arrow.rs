//! The one way in for Arrow data, from any library that has the PyCapsule interface.

use std::sync::{Arc, Mutex};

use arrow_array::cast::AsArray;
use arrow_array::{
    Array as _, ArrayRef, BinaryArray, BooleanArray, Float64Array, LargeBinaryArray, make_array,
    new_empty_array,
};
use arrow_schema::{ArrowError, DataType, Field, FieldRef, Fields, TimeUnit};
use arrow_select::concat::concat;
use numpy::IntoPyArray;
use pyo3::exceptions::{PyOSError, PyRuntimeError, PyTypeError};
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyList, PyString};

use super::arrays::{self, Array, Chunks, Vector};
use super::arrow_lists::{end_to_end, ranges_of_lists};
use super::call::{DamagedArrowError, call};
use crate::buffer::collect;
use crate::buffer::zeroed;
use crate::error::Error;
use crate::grouping::Text;
use crate::rows::CHUNK;
use crate::text_match::match_text;
use crate::workers::ranges;

/// The rows of text in one task of a filter. Each task's rows become a chunk of the result.
const FILTERED_TEXT_ROWS: usize = 4 * CHUNK;

/// How many indices and how many values a chunk of a dictionary has.
type ChunkSizes = (usize, usize);

/// A column whose offsets and indices are known to be in bounds. Its text is held as bytes.
#[pyclass(frozen, module = "ctrmetrics._core")]
pub struct ArrowColumn {
    field: FieldRef,
    chunks: Vec<ArrayRef>,
}

fn damaged(error: ArrowError) -> PyErr {
    DamagedArrowError::new_err(format!("the Arrow data is damaged: {error}"))
}

/// The producer may run a query on threads of its own, which may need the GIL.
fn next_chunk(py: Python, reader: &mut Chunks) -> PyResult<Option<ArrayRef>> {
    let next = py.detach(|| reader.next()).transpose();
    py.check_signals()?;
    next.map_err(|error| PyOSError::new_err(format!("the Arrow stream failed: {error}")))
}

/// Text becomes bytes, which are compared as they are and so need not be checked to be UTF-8.
fn as_bytes(chunk: ArrayRef) -> ArrayRef {
    match chunk.data_type() {
        DataType::Utf8 => Arc::new(BinaryArray::from(chunk.as_string::<i32>().clone())),
        DataType::LargeUtf8 => Arc::new(LargeBinaryArray::from(chunk.as_string::<i64>().clone())),
        DataType::Utf8View => Arc::new(chunk.as_string_view().clone().to_binary_view()),
        _ => chunk,
    }
}

impl ArrowColumn {
    fn checked(field: FieldRef, chunks: impl IntoIterator<Item = ArrayRef>) -> PyResult<Self> {
        let chunks: Vec<_> =
            chunks.into_iter().filter(|chunk| !chunk.is_empty()).map(as_bytes).collect();
        // A struct's fields are checked when they are taken out.
        if !matches!(field.data_type(), DataType::Struct(_)) {
            chunks.iter().try_for_each(|chunk| chunk.to_data().validate_full()).map_err(damaged)?;
        }
        Ok(Self { field, chunks })
    }

    pub fn text(&self) -> PyResult<Text<'_>> {
        Ok(Text::from_arrow(&self.chunks)?)
    }

    /// One flag for each row, from each chunk's bits.
    fn flags(&self, fill: impl Fn(&ArrayRef, &mut [u8])) -> PyResult<Vec<u8>> {
        let mut flags = zeroed(self.__len__())?;
        let mut rest = &mut flags[..];
        for chunk in &self.chunks {
            fill(chunk, rest.split_off_mut(..chunk.len()).expect("the chunks add up"));
        }
        Ok(flags)
    }
}

/// Spreads bits, the lowest first, over the bytes of `out`.
fn unpack(words: impl Iterator<Item = u64>, out: &mut [u8]) {
    for (word, out) in words.zip(out.chunks_mut(64)) {
        let bytes = word.to_le_bytes().map(|byte| {
            let spread = (u64::from(byte) * 0x0101_0101_0101_0101) & 0x8040_2010_0804_0201;
            ((spread + 0x7F7F_7F7F_7F7F_7F7F) >> 7 & 0x0101_0101_0101_0101).to_le_bytes()
        });
        out.copy_from_slice(&bytes.as_flattened()[..out.len()]);
    }
}

/// Gathers flags into bits, eight at a time. Any byte other than 0 is true.
fn pack(flags: &[u8]) -> Result<BooleanArray, Error> {
    let to_bits = |eight: &[u8; 8]| {
        let ones = u64::from_le_bytes(eight.map(|flag| u8::from(flag != 0)));
        (ones.wrapping_mul(0x0102_0408_1020_4080) >> 56) as u8
    };
    let (whole, rest) = flags.as_chunks();
    let mut last = [0; 8];
    last[..rest.len()].copy_from_slice(rest);
    let mut bits = zeroed(whole.len() + 1)?;
    bits.iter_mut().zip(whole).for_each(|(byte, eight)| *byte = to_bits(eight));
    bits[whole.len()] = to_bits(&last);
    Ok(BooleanArray::new_from_packed(bits, 0, flags.len()))
}

fn unit_name(unit: &TimeUnit) -> &'static str {
    match unit {
        TimeUnit::Second => "s",
        TimeUnit::Millisecond => "ms",
        TimeUnit::Microsecond => "us",
        TimeUnit::Nanosecond => "ns",
    }
}

#[pymethods]
impl ArrowColumn {
    #[new]
    fn new(py: Python, source: &Bound<PyAny>) -> PyResult<Self> {
        let mut reader = arrays::open_arrow(source)?;
        let mut chunks = Vec::new();
        while let Some(chunk) = next_chunk(py, &mut reader)? {
            chunks.push(chunk);
        }
        Self::checked(reader.field().clone(), chunks)
    }

    fn __len__(&self) -> usize {
        self.chunks.iter().map(|chunk| chunk.len()).sum()
    }

    #[getter]
    fn name(&self) -> &str {
        self.field.name()
    }

    /// The kind of values, their width in bytes, and a time's unit and zone or a decimal's scale.
    #[getter]
    fn r#type(&self) -> (String, usize, Option<&'static str>, Option<&str>, i8) {
        use DataType::*;
        let stored = self.field.data_type();
        let (mut unit, mut zone, mut scale) = (None, None, 0);
        let kind = match stored {
            Null => "null",
            Boolean => "bool",
            _ if stored.is_signed_integer() => "int",
            _ if stored.is_unsigned_integer() => "uint",
            _ if stored.is_floating() => "float",
            Utf8 | LargeUtf8 | Utf8View => "text",
            Binary | LargeBinary | BinaryView => "bytes",
            FixedSizeBinary(_) => "fixed bytes",
            Decimal32(_, own) | Decimal64(_, own) | Decimal128(_, own) | Decimal256(_, own) => {
                scale = *own;
                "decimal"
            }
            Date32 | Date64 => {
                unit = Some(if *stored == Date32 { "D" } else { "ms" });
                "date"
            }
            Timestamp(own, own_zone) => {
                (unit, zone) = (Some(unit_name(own)), own_zone.as_deref());
                "timestamp"
            }
            Time32(own) | Time64(own) | Duration(own) => {
                unit = Some(unit_name(own));
                if matches!(stored, Duration(_)) { "duration" } else { "time" }
            }
            Dictionary(..) if self.field.dict_is_ordered() == Some(true) => "ordered dictionary",
            Dictionary(..) => "dictionary",
            Struct(_) => "struct",
            _ if element_of(stored).is_some() => "list",
            _ => return (stored.to_string(), 0, None, None, 0),
        };
        let width = if let FixedSizeBinary(width) = stored { Some(*width as usize) } else { None };
        (kind.into(), width.or(stored.primitive_width()).unwrap_or(1), unit, zone, scale)
    }

    /// A byte for each row that is 1 for a null, or `None` if there are no nulls.
    fn nulls<'py>(&self, py: Python<'py>) -> PyResult<Option<Vector<'py, u8>>> {
        if self.chunks.iter().all(|chunk| chunk.logical_null_count() == 0) {
            return Ok(None);
        }
        let flags = self.flags(|chunk, out| {
            if let Some(valid) = chunk.logical_nulls() {
                unpack(valid.inner().bit_chunks().iter_padded().map(|word| !word), out);
            }
        })?;
        Ok(Some(flags.into_pyarray(py)))
    }

    /// The bytes of values of one width, chunk by chunk and in place. A boolean becomes a byte.
    fn buffers<'py>(this: &Bound<'py, Self>) -> PyResult<Vec<Vector<'py, u8>>> {
        let column = this.get();
        if *column.field.data_type() == DataType::Boolean {
            let flags = column.flags(|chunk, out| {
                unpack(chunk.as_boolean().values().bit_chunks().iter_padded(), out);
            })?;
            return Ok(vec![flags.into_pyarray(this.py())]);
        }
        let width = column.r#type().1;
        let of_chunk = |chunk: &ArrayRef| {
            let data = chunk.to_data();
            let values = data.buffers().first().ok_or(Error::Misuse("the values have no width"))?;
            arrays::share(
                this.py(),
                values.slice_with_length(data.offset() * width, data.len() * width),
            )
        };
        column.chunks.iter().map(of_chunk).collect()
    }

    /// The text or bytes of some rows.
    fn texts<'py>(&self, rows: &Array<'py>) -> PyResult<Bound<'py, PyList>> {
        let (py, text, is_text) = (rows.py(), self.text()?, self.r#type().0 == "text");
        let list = PyList::empty(py);
        for &row in arrays::slice::<i64>(rows)? {
            if row as usize >= text.rows() {
                return Err(Error::Misuse("a position is out of range").into());
            }
            let bytes = text.get(row as usize);
            match str::from_utf8(bytes).ok().filter(|_| is_text) {
                Some(text) => list.append(PyString::new(py, text))?,
                None => list.append(PyBytes::new(py, bytes))?,
            }
        }
        Ok(list)
    }

    /// The float64 numbers that a column of text spells, unless some text is no number.
    fn parse_numbers(&self) -> Option<Self> {
        let parse = |chunk: &ArrayRef| {
            let text = Text::from_arrow(std::slice::from_ref(chunk)).ok()?;
            let mut numbers = Vec::with_capacity(chunk.len());
            for row in 0..chunk.len() {
                let cell = if chunk.is_null(row) { b"0" } else { text.get(row).trim_ascii() };
                numbers.push(str::from_utf8(cell).ok()?.parse().ok()?);
            }
            Some(Arc::new(Float64Array::new(numbers.into(), chunk.nulls().cloned())) as ArrayRef)
        };
        let field = self.field.as_ref().clone().with_data_type(DataType::Float64).into();
        Some(Self { field, chunks: self.chunks.iter().map(parse).collect::<Option<_>>()? })
    }

    /// Some rows, which are of text or bytes.
    fn take(&self, rows: &Array) -> PyResult<Self> {
        let (text, rows) = (self.text()?, arrays::slice::<i64>(rows)?);
        if rows.iter().any(|&row| row as usize >= text.rows()) {
            return Err(Error::Misuse("a position is out of range").into());
        }
        let chunks: Vec<_> =
            self.chunks.iter().filter(|chunk| !chunk.is_empty()).map(|chunk| &**chunk).collect();
        let positions = collect(rows.iter().map(|&row| text.locate(row as usize)))?;
        let taken =
            (!rows.is_empty()).then(|| arrow_select::interleave::interleave(&chunks, &positions));
        Ok(Self {
            field: self.field.clone(),
            chunks: taken.transpose().map_err(damaged)?.into_iter().collect(),
        })
    }

    /// For each row of text: 3 if it is empty, 1 if it is `wanted`, 2 if only its case or spaces
    /// differ, or else 0.
    fn match_text<'py>(&self, py: Python<'py>, wanted: &[u8]) -> PyResult<Vector<'py, u8>> {
        let text = self.text()?;
        Ok(call(py, text.rows(), |workers| match_text(workers, &text, wanted))?.into_pyarray(py))
    }

    /// The rows whose byte in `kept` is not 0.
    fn filter(&self, kept: &Array) -> PyResult<Self> {
        let (py, mut kept) = (kept.py(), arrays::column(kept)?.bytes());
        let mut tasks = Vec::new();
        for chunk in &self.chunks {
            // Text is read chunk by chunk. More chunks of another type would be joined again.
            let is_text = matches!(
                chunk.data_type(),
                DataType::Binary | DataType::LargeBinary | DataType::BinaryView
            );
            let size = if is_text { FILTERED_TEXT_ROWS } else { chunk.len().max(1) };
            for rows in ranges(0..chunk.len(), size) {
                let flags =
                    kept.split_off(..rows.len()).ok_or(Error::Misuse("each row has a flag"))?;
                tasks.push((chunk.slice(rows.start, rows.len()), flags));
            }
        }
        let filtered = call(py, self.__len__(), |workers| {
            workers.map(tasks.iter(), |(rows, flags)| {
                Ok(arrow_select::filter::filter(rows, &pack(flags)?))
            })
        })?;
        let chunks = filtered.into_iter().collect::<Result<_, _>>().map_err(damaged)?;
        Ok(Self { field: self.field.clone(), chunks })
    }

    fn slice(&self, start: usize, stop: usize) -> Self {
        let mut first = 0;
        let of_chunk = |chunk: &ArrayRef| {
            let [start, stop] = [start, stop].map(|row| row.saturating_sub(first).min(chunk.len()));
            first += chunk.len();
            (start < stop).then(|| chunk.slice(start, stop - start))
        };
        Self {
            field: self.field.clone(),
            chunks: self.chunks.iter().filter_map(of_chunk).collect(),
        }
    }

    /// The columns of a struct, which is also what a table is.
    fn fields(&self) -> PyResult<Vec<Self>> {
        let of_field = |(index, field): (usize, &FieldRef)| {
            let chunks = self.chunks.iter().map(|chunk| chunk.as_struct().column(index).clone());
            Self::checked(field.clone(), chunks)
        };
        fields_of(&self.field)?.iter().enumerate().map(of_field).collect()
    }

    /// The length of each list, and their elements end to end. No list is null.
    fn lists<'py>(&self, py: Python<'py>) -> PyResult<(Vector<'py, i64>, Self)> {
        let element =
            element_of(self.field.data_type()).ok_or(Error::Misuse("there are no lists"))?;
        let (mut lengths, mut elements) = (Vec::new(), Vec::new());
        lengths.try_reserve_exact(self.__len__()).map_err(Error::from)?;
        for chunk in &self.chunks {
            let (values, lists) = ranges_of_lists(chunk)?;
            lengths.extend(lists.iter().map(|list| list.len() as i64));
            elements.push(end_to_end(&values, &lists).map_err(damaged)?);
        }
        Ok((lengths.into_pyarray(py), Self::checked(element.clone(), elements)?))
    }

    /// A dictionary's indices, its values, and how many of each every chunk has.
    fn dictionary(&self) -> PyResult<(Self, Self, Vec<ChunkSizes>)> {
        let DataType::Dictionary(index_type, value_type) = self.field.data_type() else {
            return Err(PyTypeError::new_err("the column is no dictionary"));
        };
        let (mut indices, mut values, mut sizes) = (Vec::new(), Vec::new(), Vec::new());
        let mut last = new_empty_array(value_type);
        for chunk in self.chunks.iter().map(|chunk| chunk.as_any_dictionary()) {
            indices.push(arrow_array::make_array(chunk.keys().to_data()));
            // Chunks mostly share one dictionary, which then is not repeated.
            if chunk.values().to_data().ptr_eq(&last.to_data()) {
                sizes
                    .last_mut()
                    .into_iter()
                    .for_each(|(rows, _): &mut ChunkSizes| *rows += chunk.len());
            } else {
                last = chunk.values().clone();
                sizes.push((chunk.len(), last.len()));
                values.push(last.clone());
            }
        }
        let field = |kind: &DataType| Arc::new(Field::new(self.name(), kind.clone(), true));
        Ok((
            Self::checked(field(index_type), indices)?,
            Self::checked(field(value_type), values)?,
            sizes,
        ))
    }
}

fn element_of(lists: &DataType) -> Option<&FieldRef> {
    use DataType::*;
    match lists {
        List(field) | LargeList(field) | FixedSizeList(field, _) => Some(field),
        ListView(field) | LargeListView(field) => Some(field),
        _ => None,
    }
}

fn fields_of(table: &Field) -> PyResult<&Fields> {
    match table.data_type() {
        DataType::Struct(fields) => Ok(fields),
        other => Err(PyTypeError::new_err(format!("a table is needed, not a column of {other}"))),
    }
}

/// A table that is read a few batches at a time.
#[pyclass(frozen, module = "ctrmetrics._core")]
struct ArrowStream {
    fields: Fields,
    /// `None` once it has ended.
    reader: Mutex<Option<Chunks>>,
    /// Whether the producer may fill the same memory again for its next batch.
    copies: bool,
}

/// The same rows in new memory. `previous` is the copy of the column's previous chunk.
fn copied(chunk: ArrayRef, previous: Option<&ArrayRef>) -> Result<ArrayRef, ArrowError> {
    let chunk = as_bytes(chunk);
    chunk.to_data().validate_full()?;
    if let Some(dictionary) = chunk.as_any_dictionary_opt() {
        // Batches mostly have equal dictionaries, which then share one copy.
        let values = as_bytes(dictionary.values().clone());
        let values = match previous.map(|previous| previous.as_any_dictionary().values()) {
            Some(kept) if **kept == *values => kept.clone(),
            _ => copied(values, None)?,
        };
        let indices = copied(make_array(dictionary.keys().to_data()), None)?.to_data();
        let types = [indices.data_type(), values.data_type()].map(|kind| Box::new(kind.clone()));
        let [index_type, value_type] = types;
        let coded = indices.into_builder().data_type(DataType::Dictionary(index_type, value_type));
        return Ok(make_array(coded.add_child_data(values.to_data()).build()?));
    }
    // Joining one array alone would return that array.
    let joined = concat(&[&chunk, &chunk.slice(0, 0)])?;
    // Joined views still point at the producer's text.
    Ok(joined.as_binary_view_opt().map(|views| Arc::new(views.gc()) as ArrayRef).unwrap_or(joined))
}

#[pymethods]
impl ArrowStream {
    #[new]
    #[pyo3(signature = (source, *, copies = false))]
    fn new(source: &Bound<PyAny>, copies: bool) -> PyResult<Self> {
        let reader = arrays::open_arrow(source)?;
        let fields = fields_of(reader.field())?.clone();
        Ok(Self { fields, reader: Mutex::new(Some(reader)), copies })
    }

    #[getter]
    fn names(&self) -> Vec<&str> {
        self.fields.iter().map(|field| field.name().as_str()).collect()
    }

    fn holds_lists(&self, position: usize) -> bool {
        self.fields.get(position).and_then(|field| element_of(field.data_type())).is_some()
    }

    /// Some columns of the next batches: at least so many `rows`, or else all that are left.
    fn read(
        &self,
        py: Python,
        positions: Vec<usize>,
        rows: Option<usize>,
    ) -> PyResult<Vec<ArrowColumn>> {
        if positions.iter().any(|&position| position >= self.fields.len()) {
            return Err(Error::Misuse("a position is out of range").into());
        }
        let mut open =
            self.reader.try_lock().map_err(|_| PyRuntimeError::new_err("the stream is in use"))?;
        let (mut columns, mut read) = (vec![Vec::new(); positions.len()], 0);
        while let Some(reader) = open.as_mut().filter(|_| rows.is_none_or(|rows| read < rows)) {
            let Some(batch) = next_chunk(py, reader)? else {
                *open = None;
                break;
            };
            read += batch.len();
            for (chunks, &position) in columns.iter_mut().zip(&positions) {
                let mut chunk = batch.as_struct().column(position).clone();
                if self.copies {
                    chunk = copied(chunk, chunks.last()).map_err(damaged)?;
                }
                chunks.push(chunk);
            }
        }
        let fields = positions.iter().map(|&position| self.fields[position].clone());
        fields.zip(columns).map(|(field, chunks)| ArrowColumn::checked(field, chunks)).collect()
    }
}

pub fn register(module: &Bound<PyModule>) -> PyResult<()> {
    module.add_class::<ArrowColumn>()?;
    module.add_class::<ArrowStream>()
}
