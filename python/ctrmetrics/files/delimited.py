"""Reads delimited text."""

from collections.abc import Sequence
from functools import cached_property

import pyarrow as pa

from ctrmetrics.files.blocks import BlockParser
from ctrmetrics.files.cells import NOT_UTF_8
from ctrmetrics.files.layout import find_layout, may_be_names
from ctrmetrics.files.lines import LineFile, Parser, first_lines
from ctrmetrics.files.locations import FileError, Place, Rows
from ctrmetrics.files.reader import Selection, Shortcut, TextOptions
from ctrmetrics.files.separators import NAME_THEM, settle
from ctrmetrics.files.spelling import apparent_type
from ctrmetrics.files.streams import BLOCK_BYTES, Stream

_NOT_TEXT = "is not UTF-8 text, nor in any other format that can be read"
_NUMBERED = (
    "may be data, or a header of numbers as pandas writes; "
    "pass --no-header if it is data, or else save the columns with names"
)
_SHORT_HEADER = (
    "has one name fewer than the rows below it have cells; if those start with R's row names, "
    "write the table with row.names=FALSE or quote=TRUE; if they hold decimal commas, quote those"
)


class TextFile(LineFile):
    """One file of delimited text."""

    def __init__(self, stream: Stream, options: TextOptions, start: bytes) -> None:
        super().__init__(stream, options)
        try:
            self._layout = layout = find_layout(start, options)
        except UnicodeDecodeError:
            problem = _NOT_TEXT if b"\0" in start else NOT_UTF_8
            raise FileError(Place(stream.name), problem) from None
        self.names = layout.names
        self._data_start = layout.start, layout.line
        self._preamble = start[: layout.start]
        if layout.rivals:
            self.advice = f"; its cells can be told apart in several ways, so {NAME_THEM}"
        if b"\0" in start[: max(layout.start, 2)]:
            raise FileError(Place(stream.name), _NOT_TEXT)
        if layout.short_header is not None:
            raise FileError(Place(stream.name, layout.short_header + 1), _SHORT_HEADER)
        if options.header and not any(self.names) and may_be_names(layout.sample):
            raise FileError(Place(stream.name, layout.line + 1), _NUMBERED)
        if not self.names:
            # Without a row to go by, the file is empty or else its first row is at fault.
            for _ in self.batches({}, whole=False):
                raise FileError(Place(stream.name), "starts with too many empty lines")

    @cached_property
    def types(self) -> Sequence[pa.DataType]:
        sample = self._layout.sample
        return [apparent_type([row[at] for row in sample]) for at in range(len(self.names))]

    def shortcut(self, selection: Selection) -> Shortcut | None:
        """Working out the layout of a small part takes far longer than parsing it."""
        parser = self._block_parser(selection)

        def read_alike(stream: Stream) -> Rows | None:
            if len(stream.start) == BLOCK_BYTES or b"\0" in stream.start:
                return None
            text = first_lines(stream, self._options)
            if not text.startswith(self._preamble):
                return None
            parsed = parser.parse_quickly(text[len(self._preamble) :])
            first = self._layout.line + 1
            return self._rows(parsed, selection, stream.name, first) if parsed else None

        return read_alike if self._layout.sample else None

    def _parser(self, selection: Selection) -> Parser:
        return self._block_parser(selection).parse

    def _block_parser(self, selection: Selection) -> BlockParser:
        layout = settle(self._layout, selection, self.stream.name)
        return BlockParser(layout, selection, self._options.decimal)
