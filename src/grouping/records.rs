//! A row's values side by side in a few words, so that one write scatters them all.

use bytemuck::Pod;

use crate::buffer::prefetch;
use crate::column::Column;

/// What a record holds of each row.
#[derive(Clone, Copy)]
pub enum Field<'a> {
    RowNumber,
    Value(Column<'a>),
}

impl Field<'_> {
    pub fn width(self) -> usize {
        match self {
            Self::RowNumber => size_of::<u32>(),
            Self::Value(column) => column.width(),
        }
    }
}

/// Calls a function whose first generic argument is a width in bytes.
macro_rules! with_width {
    ($width:expr, $function:ident($($argument:expr),*)) => {
        match $width {
            1 => $function::<1, _>($($argument),*),
            2 => $function::<2, _>($($argument),*),
            4 => $function::<4, _>($($argument),*),
            _ => $function::<8, _>($($argument),*),
        }
    };
}

/// Fills the records of the rows from `start` on.
pub fn pack<R: Pod>(fields: &[Field], start: usize, records: &mut [R]) {
    fn put<const WIDTH: usize, R: Pod>(values: &[u8], at: usize, records: &mut [R]) {
        for (record, value) in records.iter_mut().zip(values.as_chunks::<WIDTH>().0) {
            bytemuck::bytes_of_mut(record)[at..at + WIDTH].copy_from_slice(value);
        }
    }
    let mut at = 0;
    for &field in fields {
        match field {
            Field::RowNumber => {
                for (record, row) in records.iter_mut().zip(start..) {
                    let number = (row as u32).to_ne_bytes();
                    bytemuck::bytes_of_mut(record)[at..at + 4].copy_from_slice(&number);
                }
            }
            Field::Value(column) => {
                let width = column.width();
                let (values, len) = (&column.bytes()[start * width..], records.len() * width);
                prefetch(values.as_ptr().wrapping_add(len), len);
                with_width!(width, put(values, at, records));
            }
        }
        at += field.width();
    }
}

/// Writes each field to the start of its column, and moves the column on past that.
pub fn unpack<R: Pod>(fields: &[Field], records: &[R], columns: &mut [&mut [u8]]) {
    fn get<const WIDTH: usize, R: Pod>(records: &[R], at: usize, values: &mut [u8]) {
        for (value, record) in values.as_chunks_mut::<WIDTH>().0.iter_mut().zip(records) {
            value.copy_from_slice(&bytemuck::bytes_of(record)[at..at + WIDTH]);
        }
    }
    let mut at = 0;
    for (field, column) in fields.iter().zip(columns) {
        let values =
            column.split_off_mut(..records.len() * field.width()).expect("the partition fits");
        with_width!(field.width(), get(records, at, values));
        at += field.width();
    }
}
