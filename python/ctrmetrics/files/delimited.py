"""Reads delimited text, a block of lines on each thread.

pyarrow parses a block directly when each of its lines is one clean row. Any other block is split
line by line, which skips empty rows, follows quotes across lines and finds the line of a fault.
"""

from array import array
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain

import numpy as np
import pyarrow as pa
from pyarrow import csv

from ctrmetrics.files.arrays import from_bytes
from ctrmetrics.files.cells import BadCell, Column, convert, may_be_rounded, tidy
from ctrmetrics.files.layout import Layout, decimal_mark, find_layout
from ctrmetrics.files.places import FileError, Place, Rows, counted
from ctrmetrics.files.splitting import SPACES, OpenQuote, split_rows
from ctrmetrics.files.streams import (
    BLOCK_BYTES,
    MAX_LINE_BYTES,
    LongLine,
    Stream,
    blocks_of_lines,
    end_of_last_line,
)
from ctrmetrics.files.threads import ahead

_TOO_LONG = f"is longer than the limit of {MAX_LINE_BYTES >> 20} MiB"
_UNCLOSED = "has a quote that is never closed"


class TextFile:
    """One file of delimited text."""

    def __init__(self, stream: Stream, *, expect: Collection[str], header: bool) -> None:
        self._stream = stream
        start = stream.start
        if len(start) == BLOCK_BYTES:
            start = start[: end_of_last_line(start)]
            if not start:
                raise FileError(Place(stream.name, line=1), _TOO_LONG)
        try:
            self._layout = find_layout(start, expect=expect, header=header)
        except UnicodeDecodeError:
            raise self._not_text() from None
        self.names = self._layout.names
        if b"\0" in start[: max(self._layout.start, 2)]:
            raise self._not_text()
        if not self.names:
            # Without a row to go by, the file is empty or else its first row is at fault.
            for _ in self.batches({}, whole=False):
                raise FileError(Place(stream.name), "starts with too many empty lines")

    @property
    def position(self) -> int:
        """How many bytes of the stored file have been read."""
        return self._stream.position

    def batches(self, columns: Mapping[int, Column], *, whole: bool) -> Iterator[Rows]:
        """The columns with these indices, each under its index as text."""
        parser = _Parser(self._layout, columns)
        chunks = self._stream.chunks()
        blocks = blocks_of_lines(chain([next(chunks, b"")[self._layout.start :]], chunks))
        line = self._layout.line + 1
        unfinished = b""
        try:
            for block, future in ahead(parser.parse, blocks):
                # A block that starts inside a quoted cell was parsed in vain.
                parsed = parser.parse(unfinished + block) if unfinished else future.result()
                if parsed.lines:
                    yield self._rows(parsed, line)
                line += parsed.length
                unfinished = parsed.unfinished
                if len(unfinished) > MAX_LINE_BYTES:
                    break
        except LongLine:
            raise FileError(self._place(line), _TOO_LONG) from None
        except _BadLine as bad:
            raise FileError(self._place(line + bad.line, bad.index), bad.problem) from None
        if unfinished:
            raise FileError(self._place(line), _UNCLOSED)

    def _rows(self, parsed: "_Parsed", first: int) -> Rows:
        lines = parsed.lines
        table = pa.Table.from_arrays(list(parsed.arrays.values()), list(map(str, parsed.arrays)))
        return Rows(table, lambda key, row: self._place(first + lines[row], int(key)))

    def _place(self, line: int, index: int | None = None) -> Place:
        column = None if index is None else self.names[index] or index + 1
        return Place(self._stream.name, line=line, column=column)

    def _not_text(self) -> FileError:
        problem = "is not UTF-8 text, Parquet or Arrow; a compressed file must end in .gz or .zst"
        return FileError(Place(self._stream.name), problem)


@dataclass(frozen=True)
class _Parsed:
    """A block's columns, the line of each row, how many lines it took, and a row left open."""

    arrays: dict[int, pa.Array]
    lines: Sequence[int]
    length: int
    unfinished: bytes = b""


class _BadLine(Exception):
    def __init__(self, line: int, problem: str, index: int | None = None) -> None:
        self.line = line
        self.problem = problem
        self.index = index


class _Parser:
    """Parses blocks of one file. Lines count from 0 within the block."""

    def __init__(self, layout: Layout, columns: Mapping[int, Column]) -> None:
        self._separator = layout.separator
        self._names = layout.names
        self._columns = columns
        self._numeric = [index for index, column in columns.items() if column.kind == "number"]
        sample = (cells[index] for cells in layout.sample for index in self._numeric)
        self._decimal = decimal_mark(sample, layout.separator)
        parsed_as = {
            "number": pa.float64(),
            "label": pa.dictionary(pa.int32(), pa.binary()),
            "text": pa.string(),
        }
        self._read_options = csv.ReadOptions(
            column_names=[str(index) for index in range(len(layout.names))],
            block_size=2 * (BLOCK_BYTES + MAX_LINE_BYTES),
            use_threads=False,
        )
        self._convert_options = csv.ConvertOptions(
            include_columns=list(map(str, columns)),
            column_types={str(index): parsed_as[column.kind] for index, column in columns.items()},
            null_values=[""],
            strings_can_be_null=True,
            decimal_point=self._decimal or ".",
        )

    def parse(self, block: bytes) -> _Parsed:
        try:
            return self._parse_clean(block) or self._parse_by_line(block)
        except (pa.ArrowInvalid, BadCell, OpenQuote):
            return self._parse_by_line(block)

    def _parse_clean(self, block: bytes) -> _Parsed | None:
        """Parse with pyarrow, if that certainly gives what `split_rows` would."""
        quoted = b'"' in block
        text = _with_short_separator(block, self._separator)
        if not self._columns or (quoted and not self._has_plain_quotes(block, text)):
            return None
        parse_options = csv.ParseOptions(
            delimiter="\x1f" if len(self._separator) > 1 else self._separator.decode(),
            newlines_in_values=quoted,
            ignore_empty_lines=False,
        )
        table = csv.read_csv(
            pa.BufferReader(text), self._read_options, parse_options, self._convert_options
        )
        if quoted and len(table) != _count_lines(block):
            return None

        padded = b" " in block or (self._separator != b"\t" and b"\t" in block)
        arrays = {}
        for (index, column), chunks in zip(self._columns.items(), table.columns, strict=True):
            (values,) = chunks.chunks
            if column.kind == "number" and may_be_rounded(values):
                return None
            if column.kind == "text" and padded:
                values = tidy(values)
            arrays[index] = convert(values, column)
        if all(values.null_count for values in arrays.values()):
            return None  # Some row may be empty.
        return _Parsed(arrays, range(len(table)), len(table))

    def _has_plain_quotes(self, block: bytes, text: bytes) -> bool:
        """pyarrow misses a quote after a space, and closes an open one at the end of its input."""
        if text != block or (self._separator != SPACES and b' "' in block):
            return False
        last_line = block[end_of_last_line(block.rstrip(b"\r\n")) :]
        return bool(list(split_rows(last_line, self._separator)))

    def _parse_by_line(self, block: bytes) -> _Parsed:
        lines = []
        cells: dict[int, list[bytes]] = {index: [] for index in self._columns}
        length, unfinished, fault = _count_lines(block), b"", None
        try:
            for line, _, row in split_rows(block, self._separator):
                if self._names and len(row) != len(self._names):
                    fault = self._wrong_width(line, len(row))
                    break
                lines.append(line)
                for index, column in cells.items():
                    column.append(row[index])
        except OpenQuote as quote:
            length, unfinished = quote.line, block[quote.start :]
            fault = None if quote.at_end else _BadLine(quote.line, _UNCLOSED)

        numbers = (cell for index in self._numeric for cell in cells[index])
        decimal = self._decimal or decimal_mark(numbers, self._separator) or "."
        arrays = {}
        for index, wanted in self._columns.items():
            try:
                arrays[index] = convert(tidy(from_bytes(cells[index])), wanted, decimal)
            except BadCell as bad:
                if not fault or lines[bad.row] < fault.line:
                    fault = _BadLine(lines[bad.row], bad.problem, index)
        if fault:
            raise fault
        return _Parsed(arrays, array("i", lines), length, unfinished)

    def _wrong_width(self, line: int, width: int) -> _BadLine:
        model = "the header has" if any(self._names) else "other lines have"
        problem = f"has {counted(width, 'cell')} where {model} {len(self._names)}"
        lost = min((index for index in self._columns if index >= width), default=None)
        return _BadLine(line, problem if lost is None else f"is missing: the line {problem}", lost)


def _with_short_separator(block: bytes, separator: bytes) -> bytes:
    """The block with one byte between cells, which is all that pyarrow takes."""
    if len(separator) > 1:
        return block.replace(separator, b"\x1f")
    if separator != SPACES:
        return block
    text = np.frombuffer(block.replace(b"\t", b" "), np.uint8)
    for neighbour in (slice(2, None), slice(None, -2)):
        # First the spaces that no cell follows, then those that none precedes.
        beside = np.pad(text, 1, constant_values=ord("\n"))[neighbour]
        idle = (text == ord(" ")) & ((beside == ord(" ")) | (beside == 10) | (beside == 13))
        if idle.any():
            text = text[~idle]
    return text.tobytes()


def _count_lines(block: bytes) -> int:
    text = np.frombuffer(block, np.uint8)
    ends = text == ord("\n")
    if b"\r" in block:
        ends[:-1] |= (text[:-1] == ord("\r")) & ~ends[1:]
    return int(np.count_nonzero(ends[:-1])) + 1
