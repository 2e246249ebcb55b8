"""Works out from the start of a text file what separates its cells and where its header is."""

import codecs
import re
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from typing import NamedTuple

from ctrmetrics.files.names import folded
from ctrmetrics.files.splitting import SPACES, OpenQuote, split_rows

# In order of preference, when several fit equally well. Ctrl-A is Hive's.
SEPARATORS = (b",", b"\t", b";", b"|", b"::", b"\x01", SPACES)

# Enough rows to outvote a title, and few enough to cost little on each of a thousand parts.
SAMPLE_ROWS = 64

# With fewer rows, one whole number among fractions is no surprise.
_TELLING_ROWS = 3

_VALUE = re.compile(
    rb"[-+]?(([0-9]+([.,][0-9]+|\.)?|\.[0-9]+)(e[-+]?[0-9]+)?|inf(inity)?)|true|false", re.I
)
_GAP = re.compile(rb"|na|nan|n/a|#n/a|null|none|\\n", re.I)
_WITH_COMMA = re.compile(rb"[-+]?[0-9]+,[0-9]+(e[-+]?[0-9]+)?", re.I)
_MAYBE_THOUSANDS = re.compile(rb"[-+]?[1-9][0-9]{0,2},[0-9]{3}")


@dataclass(frozen=True)
class Layout:
    """How a text file is laid out.

    Attributes
    ----------
    separator : bytes
    names : tuple of str
        One for each cell of a row. All are empty when there is no header.
    start, line : int
        The byte and the line, both from 0, at which the data begin.
    sample : tuple
        The cells of the first rows of data.
    """

    separator: bytes
    names: tuple[str, ...]
    start: int
    line: int
    sample: tuple[list[bytes], ...]


class _Row(NamedTuple):
    line: int
    start: int
    cells: list[bytes]


def find_layout(text: bytes, *, expect: Collection[str] = (), header: bool = True) -> Layout:
    """The layout that best explains these whole lines from the start of a file.

    A row that holds names in ``expect`` is taken for the header before any other. Only lines
    above a header, and comments, are skipped: a stray first line might be a damaged row.
    """
    mark = len(codecs.BOM_UTF8) if text.startswith(codecs.BOM_UTF8) else 0
    wanted = {folded(name) for name in expect if not is_value(name.encode(errors="replace"))}
    readings = {each: _Reading(text[mark:], each, wanted, header) for each in SEPARATORS}
    # Tabs that make a table are its separators, whatever spaces and gaps its cells hold.
    tabs = readings[b"\t"]
    if tabs.width > 1 and tabs.numeric and len(tabs.regular) == len(tabs.rows):
        del readings[SPACES]
    return max(readings.values(), key=_Reading.fit).layout(mark)


def decimal_mark(cells: Iterable[bytes], separator: bytes) -> str | None:
    """The decimal mark of these numbers, or ``None`` if they do not show one.

    ``1,234`` alone shows nothing, except between semicolons, which exist to free the comma.
    """
    mark = None
    for cell in map(bytes.strip, cells):
        if _WITH_COMMA.fullmatch(cell):
            if separator == b";" or not _MAYBE_THOUSANDS.fullmatch(cell):
                return ","
        elif b"." in cell:
            mark = "."
    return mark


def is_value(cell: bytes) -> bool:
    """Whether the cell is a number or a truth value."""
    return bool(_VALUE.fullmatch(cell))


def may_be_names(rows: Sequence[list[bytes]]) -> bool:
    """Whether the first row alone has no fractions, like the header ``0`` or ``id,0,1``."""

    def is_fraction(cell: bytes) -> bool:
        return is_value(cell) and any(mark in cell.lower() for mark in (b".", b",", b"e-"))

    if len(rows) <= _TELLING_ROWS or any(map(is_fraction, rows[0])):
        return False
    columns = zip(*rows, strict=True)
    return any(first.isdigit() and all(map(is_fraction, rest)) for first, *rest in columns)


class _Reading:
    """The start of a file as it reads with one separator."""

    def __init__(self, text: bytes, separator: bytes, wanted: set[str], header: bool) -> None:
        self.text = text
        self.separator = separator
        self.wanted = wanted
        self.rows: list[_Row] = []
        with suppress(OpenQuote):
            for line, start, cells in islice(split_rows(text, separator), SAMPLE_ROWS):
                self.rows.append(_Row(line, start, [cell.strip() for cell in cells]))

        tables = [row.cells for row in self.rows if not _is_comment(row)]
        widths = Counter(len(cells) for cells in reversed(tables))
        self.width = max(widths, key=widths.__getitem__, default=0)
        self.regular = [cells for cells in tables if len(cells) == self.width]
        self.numeric = [
            index
            for index, column in enumerate(zip(*self.regular, strict=True))
            if _is_numeric(column)
        ]
        # R's write.table starts each row with its quoted name, and gives that column no heading.
        self._has_row_names = (
            len({cells[0] for cells in self.regular}) == len(self.rows) - 1
            and all(text.startswith(b'"', row.start) for row in self.rows)
            and all(cells[-1] for cells in self.regular)
        )
        self.header = self._find_header() if header else None

    def fit(self) -> tuple[int, bool, float, bool]:
        """Larger for a likelier reading."""
        if not self.regular:
            return 0, False, 0.0, False
        unsplit = self.header and self.width == 1 and re.search(rb"[,;\t|]", self.header.cells[0])
        has_header = self.header and len(self._names(self.header)) == self.width
        return (
            self._matches(self.header) if self.header else 0,
            bool(has_header and self.numeric and not unsplit),
            len(self.regular) / len(self.rows) + len(self.numeric) / self.width,
            self.width > 1,
        )

    def layout(self, offset: int) -> Layout:
        """This reading as a layout, for a file that has ``offset`` bytes before the text."""
        if self.header:
            skipped = self.rows.index(self.header) + 1
            names = self._names(self.header)
        else:
            comments = (index for index, row in enumerate(self.rows) if not _is_comment(row))
            skipped = next(comments, len(self.rows))
            names = [b""] * self.width
        line = start = 0
        if skipped:
            last = self.rows[skipped - 1]
            lines = 1 + sum(len((cell + b".").splitlines()) - 1 for cell in last.cells)
            line = last.line + lines
            start = last.start + sum(map(len, self.text[last.start :].splitlines(True)[:lines]))
        sample = tuple(row.cells for row in self.rows[skipped:] if len(row.cells) == len(names))
        decoded = tuple(name.decode() for name in names)
        return Layout(self.separator, decoded, offset + start, line, sample)

    def _find_header(self) -> _Row | None:
        if self.rows and _is_numbering(self.rows[0].cells):
            return self.rows[0]
        candidates = []
        for row in self.rows:
            if self._is_data(row):
                break
            if self._matches(row) or self._is_words(row):
                candidates.append(row)
        return max(candidates, key=self._rank, default=None)

    def _rank(self, row: _Row) -> tuple[int, bool, int]:
        # Where all is text, any row of data might be fuller than the header.
        filled = sum(map(bool, row.cells)) if self.numeric else 0
        return self._matches(row), not _is_comment(row), filled

    def _matches(self, row: _Row) -> int:
        return len(
            self.wanted & {folded(name.decode(errors="replace")) for name in self._names(row)}
        )

    def _is_data(self, row: _Row) -> bool:
        if len(row.cells) != self.width or not self.numeric:
            return False
        cells = [row.cells[index] for index in self.numeric]
        return any(map(is_value, cells)) and not any(map(_is_word, cells))

    def _is_words(self, row: _Row) -> bool:
        """Whether the row has words where the others have numbers."""
        names = self._names(row)
        if len(names) != self.width:
            return False
        cells = [names[index] for index in self.numeric] or names
        return any(map(_is_word, cells)) and not any(map(is_value, cells))

    def _names(self, row: _Row) -> list[bytes]:
        """The row as a header, without numpy's leading ``#`` or a spreadsheet's empty columns."""
        names = list(row.cells)
        if len(names) == self.width - 1 and self._has_row_names:
            names.insert(0, b"")
        elif names[0] == b"#" and self.separator == SPACES and len(names) > self.width:
            del names[0]
        elif names[0].startswith(b"# "):
            names[0] = names[0][2:].strip()
        while len(names) > self.width and not names[-1]:
            names.pop()
        if not any(any(cells[len(names) :]) for cells in self.regular):
            names += [b""] * (self.width - len(names))
        return names


def _is_word(cell: bytes) -> bool:
    return not (is_value(cell) or _GAP.fullmatch(cell))


def _is_numeric(column: Sequence[bytes]) -> bool:
    """Whether the lower half of a column, which is clear of any title, is mostly numbers."""
    lower = column[len(column) // 2 :]
    values = sum(map(is_value, lower))
    return values > 0 and values >= sum(map(_is_word, lower))


def _is_comment(row: _Row) -> bool:
    return row.cells[0] == b"#" or row.cells[0].startswith(b"# ")


def _is_numbering(cells: list[bytes]) -> bool:
    """Whether this is ``0,1,2``, the header that pandas gives columns that have no names."""
    names = cells if cells[0] else cells[1:]
    return len(cells) > 1 and names == [b"%d" % index for index in range(len(names))]
