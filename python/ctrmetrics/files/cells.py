"""Turns the cells of a column into numbers, labels or text, or names the first that will not turn.

`pyarrow.compute` is slow to import and clean numbers do not need it, so it is imported late.
"""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

import numpy as np
import pyarrow as pa
from pyarrow import types

from ctrmetrics.files.arrays import first_true, from_numpy, to_numpy
from ctrmetrics.files.locations import shown
from ctrmetrics.files.splitting import PADDING

# From here on float64 cannot hold every integer.
EXACT_INTEGERS = 2**53

_LABEL_WORDS = {b"true": 1, b"t": 1, b"false": 0, b"f": 0}
_GROUPED_DIGITS = re.compile(rb"[-+]?[0-9]+([., ][0-9]+)+")


@dataclass(frozen=True)
class Column:
    """A column to read, and what to read it as.

    Attributes
    ----------
    name : str or int
        Its name, or its position counted from 1.
    kind : {"number", "label", "text"}
        From a text file, a number is float64 (int64 for integers too large for that), a label is
        an int8 of 0, 1 or -1, and text is a string. Parquet and Arrow columns keep their own
        types, so ids stored as integers stay integers.
    optional : bool
        Whether an empty cell is a null. Otherwise it is an error.
    """

    name: str | int
    kind: Literal["number", "label", "text"]
    optional: bool = False


# What to read from one file: for each key, a column's index in the file and how to read it.
Selection = Mapping[str, tuple[int, Column]]


class BadCell(Exception):
    """The cell in this row, from 0, is not what its column should hold."""

    def __init__(self, row: int, problem: str) -> None:
        self.row = row
        self.problem = problem


def convert(values: pa.Array, column: Column, decimal: str = ".") -> pa.Array:
    """The values as the column's kind."""
    stored = values.type.value_type if types.is_dictionary(values.type) else values.type
    if types.is_null(stored):
        values = pa.nulls(len(values), pa.string() if column.kind == "text" else pa.int8())
    elif column.kind == "text":
        if types.is_nested(stored):
            raise BadCell(0, f"is a {stored}, not a single value")
    elif is_text(stored):
        values = _labels(values) if column.kind == "label" else _numbers(values, decimal)
    elif types.is_decimal(stored):
        # Arrow's direct cast can be a bit off, which would part scores that tie in text.
        values = _numbers(values.cast(pa.string()), ".")
    elif not (types.is_integer(stored) or types.is_floating(stored) or types.is_boolean(stored)):
        raise BadCell(0, f"is a {stored}, not a {column.kind}")
    elif stored != values.type:
        values = values.dictionary_decode()
    if values.null_count and not column.optional:
        raise BadCell(first_true(values.is_null()), "is empty")
    return values


def is_text(kind: pa.DataType) -> bool:
    """Whether this is one of Arrow's types of strings or bytes."""
    return kind in (
        *(pa.string(), pa.large_string(), pa.string_view()),
        *(pa.binary(), pa.large_binary(), pa.binary_view()),
    )


def tidy(cells: pa.Array) -> pa.Array:
    """Cells as strings without spaces at their ends, and null where nothing is left."""
    import pyarrow.compute as pc

    text = pc.ascii_trim(_cast(cells, pa.string(), "is not UTF-8 text"), PADDING)
    return _null_unless(pc.binary_length(text).cast(pa.bool_()), text)


def may_be_rounded(numbers: pa.Array) -> bool:
    """Whether these float64 reach the integers that float64 rounds but int64 holds."""
    values = to_numpy(numbers, np.float64)
    return bool(EXACT_INTEGERS <= max(values.max(), -values.min()) <= 2**63)


def _labels(cells: pa.Array) -> pa.Array:
    """Labels have few spellings, so each is read once."""
    if not types.is_dictionary(cells.type):
        cells = cells.cast(pa.binary()).dictionary_encode()
    spellings = cells.dictionary.to_pylist()
    meanings = [_label(cell.encode() if isinstance(cell, str) else cell) for cell in spellings]
    labels = np.array([meaning or 0 for meaning in meanings], np.int8)
    if None not in meanings and not cells.null_count and cells.indices.type == pa.int32():
        return from_numpy(labels.take(to_numpy(cells.indices, np.int32)))

    import pyarrow.compute as pc

    # A spelling that is no label may be blank, or in no row.
    text = tidy(cells)
    is_unknown = from_numpy(np.array([meaning is None for meaning in meanings], np.uint8))
    is_bad = pc.and_(is_unknown.take(cells.indices).cast(pa.bool_()), text.is_valid())
    if pc.any(is_bad).as_py():
        row = first_true(is_bad)
        raise BadCell(row, f"{shown(text[row].as_py())} is not a label (0/1, -1/1 or true/false)")
    return _null_unless(text.is_valid(), from_numpy(labels).take(cells.indices))


def _label(cell: bytes | None) -> int | None:
    word = (cell or b"").strip().lower()
    try:
        value = float(word.replace(b",", b"."))
    except ValueError:
        return _LABEL_WORDS.get(word)
    return int(value) if value in (0, 1, -1) else None


def _numbers(cells: pa.Array, decimal: str) -> pa.Array:
    import pyarrow.compute as pc

    text = written = tidy(cells)
    if decimal == ",":
        # A point among decimal commas may group thousands, so it must not parse.
        text = pc.replace_substring(pc.replace_substring(text, ".", "?"), ",", ".")
    try:
        numbers = text.cast(pa.float64())
    except pa.ArrowInvalid:
        row = _first_failure(text, pa.float64())
        cell = written[row].as_py()
        problem = f"{shown(cell)} is not a number"
        if _GROUPED_DIGITS.fullmatch(cell.encode()):
            problem += f" with {decimal!r} as the decimal mark and no thousands separator"
        raise BadCell(row, problem) from None
    if len(numbers) and may_be_rounded(numbers):
        try:
            return text.cast(pa.int64())
        except pa.ArrowInvalid:
            return numbers
    return numbers


def _null_unless(keep: pa.Array, values: pa.Array) -> pa.Array:
    import pyarrow.compute as pc

    return pc.if_else(keep, values, pa.nulls(1, values.type)[0])


def _cast(values: pa.Array, kind: pa.DataType, problem: str) -> pa.Array:
    try:
        return values.cast(kind)
    except pa.ArrowInvalid:
        raise BadCell(_first_failure(values, kind), problem) from None


def _first_failure(values: pa.Array, kind: pa.DataType) -> int:
    """Arrow does not say which value fails a cast, so halve the array until one is left."""
    low, high = 0, len(values)
    while high - low > 1:
        middle = (low + high) // 2
        try:
            values[low:middle].cast(kind)
            low = middle
        except pa.ArrowInvalid:
            high = middle
    return low
