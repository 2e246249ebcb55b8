"""Reads a file of delimited text, a block of lines on each thread."""

from collections.abc import Collection, Iterator
from itertools import chain

import pyarrow as pa

from ctrmetrics.files.blocks import UNCLOSED, BadLine, BlockParser, Parsed
from ctrmetrics.files.cells import Selection
from ctrmetrics.files.layout import find_layout, may_be_names
from ctrmetrics.files.locations import FileError, Place, Rows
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
        if header and not any(self.names) and may_be_names(self._layout.sample):
            raise FileError(
                self._place(self._layout.line + 1),
                "may be data, or a header of numbers as pandas writes; "
                "pass --no-header if it is data, or else save the columns with names",
            )
        if not self.names:
            # Without a row to go by, the file is empty or else its first row is at fault.
            for _ in self.batches({}, whole=False):
                raise FileError(Place(stream.name), "starts with too many empty lines")

    @property
    def position(self) -> int:
        """How many bytes of the stored file have been read."""
        return self._stream.position

    def batches(self, selection: Selection, *, whole: bool) -> Iterator[Rows]:
        """The selected columns, a block at a time even if the caller keeps them ``whole``."""
        parser = BlockParser(self._layout, selection)
        chunks = self._stream.chunks()
        blocks = blocks_of_lines(chain([next(chunks, b"")[self._layout.start :]], chunks))
        line = self._layout.line + 1
        unfinished = b""
        try:
            for block, future in ahead(parser.parse, blocks):
                # A block that starts inside a quoted cell was parsed in vain.
                parsed = parser.parse(unfinished + block) if unfinished else future.result()
                if parsed.lines:
                    yield self._rows(parsed, selection, line)
                line += parsed.length
                unfinished = parsed.unfinished
                if len(unfinished) > MAX_LINE_BYTES:
                    break
        except LongLine:
            raise FileError(self._place(line), _TOO_LONG) from None
        except BadLine as bad:
            raise FileError(self._place(line + bad.line, bad.index), bad.problem) from None
        if unfinished:
            raise FileError(self._place(line), UNCLOSED)

    def _rows(self, parsed: Parsed, selection: Selection, first: int) -> Rows:
        lines = parsed.lines
        table = pa.Table.from_arrays(parsed.arrays, list(selection))
        return Rows(table, lambda key, row: self._place(first + lines[row], selection[key][0]))

    def _place(self, line: int, index: int | None = None) -> Place:
        column = None if index is None else self.names[index] or index + 1
        return Place(self._stream.name, line=line, column=column)

    def _not_text(self) -> FileError:
        problem = (
            "is not UTF-8 text, Parquet or Arrow; a spreadsheet must be saved as CSV UTF-8, "
            "and a compressed file must end in .gz, .zst or .bz2"
        )
        return FileError(Place(self._stream.name), problem)
