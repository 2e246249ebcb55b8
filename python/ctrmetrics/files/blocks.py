"""Parses one block of delimited text into columns.

pyarrow parses a block directly when each of its lines is blank or one clean row. Any other block is
split line by line, which follows quotes across lines and finds the line of a fault.
"""

import codecs
from array import array
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from pyarrow import csv

from ctrmetrics.files.arrays import from_bytes, to_numpy
from ctrmetrics.files.cells import BadCell, Selection, convert, may_be_rounded, tidy
from ctrmetrics.files.layout import Layout, decimal_mark, is_value
from ctrmetrics.files.locations import counted
from ctrmetrics.files.splitting import SPACES, OpenQuote, split_rows
from ctrmetrics.files.streams import BLOCK_BYTES, MAX_LINE_BYTES, end_of_last_line

UNCLOSED = "has a quote that is never closed"

_SWALLOWS = (
    "has a quote that would make the rows below it part of one cell; "
    "remove it if it is stray, or else the cell's line breaks"
)

# Stands in for a separator of several bytes.
_UNIT_SEPARATOR = b"\x1f"

_PARSED_AS = {
    "number": pa.float64(),
    "label": pa.dictionary(pa.int32(), pa.binary()),
    "digit": pa.int8(),
    "text": pa.string(),
}

# Labels that are spelled like this parse faster as integers than through a dictionary.
_DIGITS = {b"0", b"1", b"-1"}


@dataclass(frozen=True)
class Parsed:
    """A block's columns, the line of each row, how many lines it took, and a row left open."""

    arrays: list[pa.Array]
    lines: Sequence[int]
    length: int
    unfinished: bytes = b""


class BadLine(Exception):
    """A line of the block, or its cell with this index, is at fault."""

    def __init__(self, line: int, problem: str, index: int | None = None) -> None:
        self.line = line
        self.problem = problem
        self.index = index


class BlockParser:
    """Parses blocks of one file. Lines count from 0 within the block."""

    def __init__(self, layout: Layout, selection: Selection) -> None:
        self._separator = layout.separator
        self._names = layout.names
        self._columns = list(selection.values())
        self._numeric = [index for index, column in self._columns if column.kind == "number"]
        sample = (cells[index] for cells in layout.sample for index in self._numeric)
        self._decimal = decimal_mark(sample, layout.separator)

        # A column that is wanted as two kinds is parsed as text, and then turned into each.
        self._kinds: dict[int, str] = {}
        for index, column in self._columns:
            digits = column.kind == "label" and {row[index] for row in layout.sample} <= _DIGITS
            kind = "digit" if digits else column.kind
            if self._kinds.setdefault(index, kind) != kind:
                self._kinds[index] = "text"
        self._read_options = csv.ReadOptions(
            column_names=[str(index) for index in range(len(layout.names))],
            block_size=2 * (BLOCK_BYTES + MAX_LINE_BYTES),
            use_threads=False,
        )
        self._convert_options = csv.ConvertOptions(
            include_columns=list(map(str, self._kinds)),
            column_types={str(index): _PARSED_AS[kind] for index, kind in self._kinds.items()},
            null_values=[""],
            strings_can_be_null=True,
            decimal_point=self._decimal or ".",
        )

    def parse(self, block: bytes) -> Parsed:
        """Parse whole lines that begin where a row does."""
        # Telling which lines are blank takes a pass of its own, so first suppose that none is.
        for has_blanks in (False, True):
            with suppress(pa.ArrowInvalid, BadCell, OpenQuote):
                if self._columns and (parsed := self._parse_clean(block, has_blanks)):
                    return parsed
        return self._parse_by_line(block)

    def _parse_clean(self, block: bytes, has_blanks: bool) -> Parsed | None:
        """Parse with pyarrow, if that certainly gives what `split_rows` would."""
        quoted = b'"' in block
        text = _with_short_separator(block, self._separator)
        if text.startswith(codecs.BOM_UTF8) or (quoted and not self._has_plain_quotes(block, text)):
            return None
        if len(self._separator) > 1 and _UNIT_SEPARATOR in block:
            return None
        parse_options = csv.ParseOptions(
            delimiter=(self._separator if len(self._separator) == 1 else _UNIT_SEPARATOR).decode(),
            newlines_in_values=quoted,
            ignore_empty_lines=has_blanks,
        )
        table = csv.read_csv(
            pa.BufferReader(text), self._read_options, parse_options, self._convert_options
        )
        lines: Sequence[int] = range(len(table))
        length = len(table)
        if has_blanks:
            lines, length = _filled_lines(text), _count_lines(block)
        elif quoted:
            lines = range(_count_lines(block))
        if not lines or len(lines) != len(table):
            return None

        padded = b" " in block or (b"\t" in block and (quoted or self._separator != b"\t"))
        arrays = []
        for index, column in self._columns:
            (values,) = table[str(index)].chunks
            if self._kinds[index] == "number" and may_be_rounded(values):
                return None
            if self._kinds[index] == "digit" and not _are_labels(values):
                return None
            if self._kinds[index] == "text" and padded:
                values = tidy(values)
            arrays.append(convert(values, column, self._decimal or "."))
        if all(values.null_count for values in arrays):
            return None  # Some row may be empty.
        return Parsed(arrays, lines, length)

    def _has_plain_quotes(self, block: bytes, text: bytes) -> bool:
        """pyarrow misses a quote after a space, and closes an open one at the end of its input."""
        if text != block or (self._separator != SPACES and b' "' in block):
            return False
        last_line = block[end_of_last_line(block.rstrip(b"\r\n")) :]
        return bool(list(split_rows(last_line, self._separator)))

    def _parse_by_line(self, block: bytes) -> Parsed:
        lines = []
        cells: dict[int, list[bytes]] = {index: [] for index in self._kinds}
        length, unfinished, fault = _count_lines(block), b"", None
        quoted = b'"' in block
        try:
            for line, _, row in split_rows(block, self._separator):
                if self._names and len(row) != len(self._names):
                    fault = self._wrong_width(line, row)
                    break
                if quoted and self._swallows_rows(row):
                    fault = BadLine(line, _SWALLOWS)
                    break
                lines.append(line)
                for index, column in cells.items():
                    column.append(row[index])
        except OpenQuote as quote:
            length, unfinished = quote.line, block[quote.start :]
            fault = None if quote.at_end else BadLine(quote.line, UNCLOSED)

        numbers = (cell for index in self._numeric for cell in cells[index])
        decimal = self._decimal or decimal_mark(numbers, self._separator) or "."
        arrays = []
        for index, wanted in self._columns:
            try:
                arrays.append(convert(tidy(from_bytes(cells[index])), wanted, decimal))
            except BadCell as bad:
                if not fault or lines[bad.row] < fault.line:
                    fault = BadLine(lines[bad.row], bad.problem, index)
        if fault:
            raise fault
        return Parsed(arrays, array("i", lines), length, unfinished)

    def _swallows_rows(self, row: list[bytes]) -> bool:
        """Whether a later line of this row is a whole row itself, as between two stray quotes."""
        later = self._separator.join(row).replace(b'"', b"").splitlines()[1:]
        valued = [index for index, column in self._columns if column.kind != "text"]
        return bool(later and valued) and any(
            len(cells) == len(row) and all(is_value(cells[index].strip()) for index in valued)
            for _, _, cells in split_rows(b"\n".join(later), self._separator)
        )

    def _wrong_width(self, line: int, row: list[bytes]) -> BadLine:
        width = len(row)
        model = "the header has" if any(self._names) else "other lines have"
        problem = f"has {counted(width, 'cell')} where {model} {len(self._names)}"
        if width > len(self._names) and any(b"\\" in cell and b'"' in cell for cell in row):
            problem += """; a quote in a cell must be doubled (in Spark, write with escape='"')"""
        lost = min((index for index in self._kinds if index >= width), default=None)
        return BadLine(line, problem if lost is None else f"is missing: the line {problem}", lost)


def _are_labels(integers: pa.Array) -> bool:
    values = to_numpy(integers, np.int8)
    return bool(values.min() >= -1 and values.max() <= 1)


def _with_short_separator(block: bytes, separator: bytes) -> bytes:
    """The block with one byte between cells, which is all that pyarrow takes."""
    if len(separator) > 1:
        return block.replace(separator, _UNIT_SEPARATOR)
    if separator != SPACES:
        return block
    text = np.frombuffer(block.replace(b"\t", b" "), np.uint8)
    for neighbour in (slice(2, None), slice(None, -2)):
        # First the spaces that no cell follows, then those that none precedes.
        beside = np.pad(text, 1, constant_values=ord("\n"))[neighbour]
        idle = (text == ord(" ")) & (
            (beside == ord(" ")) | (beside == ord("\n")) | (beside == ord("\r"))
        )
        if idle.any():
            text = text[~idle]
    return text.tobytes()


def _count_lines(block: bytes) -> int:
    return int(np.count_nonzero(_line_ends(block)[:-1])) + 1


def _filled_lines(block: bytes) -> Sequence[int]:
    """The numbers of the lines that hold anything."""
    text = np.frombuffer(block, np.uint8)
    firsts = np.concatenate([text[:1], text[1:][_line_ends(block)[:-1]]])
    filled = np.flatnonzero((firsts != ord("\n")) & (firsts != ord("\r")))
    return array("i", filled.astype(np.intc).tobytes())


def _line_ends(block: bytes) -> NDArray[np.bool_]:
    """Marks the last byte of each line. The block's own last byte may be left unmarked."""
    text = np.frombuffer(block, np.uint8)
    ends: NDArray[np.bool_] = text == ord("\n")
    if b"\r" in block:
        ends[:-1] |= (text[:-1] == ord("\r")) & ~ends[1:]
    return ends
