"""Where a cell lies in a file, and rows that remember where they came from."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass

import pyarrow as pa

from ctrmetrics._uris import without_credentials

# Enough of a cell to recognise it, and little enough to keep a message short.
SHOWN_CHARACTERS = 60
# Room for the longest login in a URI.
_URI_CHARACTERS = 4096


@dataclass(frozen=True)
class Place:
    """A file and, as far as they are known, a line of text or a row of a table, and a column.

    Lines and rows count from 1. A column without a name is known by its position.
    """

    file: str
    line: int | None = None
    row: int | None = None
    column: str | int | None = None

    def __str__(self) -> str:
        known = {"line": self.line, "row": self.row, "column": self.column}
        details = [f"{word} {value!r}" for word, value in known.items() if value is not None]
        return ", ".join([self.file, *details])


class FileError(ValueError):
    """A file is missing, damaged or ambiguous, or lacks what was asked of it."""

    def __init__(self, place: Place, problem: str) -> None:
        super().__init__(place, problem)
        self.place = place
        self.problem = problem

    def __str__(self) -> str:
        return f"{self.place}: {self.problem}"


class BadCell(Exception):
    """The cell in this row, from 0, is not what its column should hold."""

    def __init__(self, row: int, problem: str) -> None:
        self.row = row
        self.problem = problem


@dataclass(frozen=True)
class Rows:
    """Rows read from files.

    Attributes
    ----------
    table : pyarrow.Table
        The columns, under the keys that they were asked for with.
    place : callable
        ``place(key, row)`` is the `Place` that a cell of the table came from.
    """

    table: pa.Table
    place: Callable[[str, int], Place]

    def __len__(self) -> int:
        return len(self.table)

    def slice(self, start: int, stop: int) -> "Rows":
        """The rows from ``start`` up to ``stop``, without a copy."""
        place = self.place
        return Rows(self.table[start:stop], lambda key, row: place(key, start + row))

    def without(self, keys: Iterable[str]) -> "Rows":
        """The rows without these columns."""
        return Rows(self.table.drop_columns(list(keys)), self.place)


def side_by_side(owners: Mapping[str, Rows]) -> Rows:
    """Each key's column, from the rows that have it."""
    places = {key: rows.place for key, rows in owners.items()}
    table = pa.Table.from_arrays([rows.table[key] for key, rows in owners.items()], list(owners))
    return Rows(table, lambda key, row: places[key](key, row))


def place_among(batches: Sequence[Rows]) -> Callable[[str, int], Place]:
    """The ``place`` of these batches laid end to end. It keeps none of their tables alive."""
    spans = [(len(batch), batch.place) for batch in batches]

    def place(key: str, row: int) -> Place:
        for length, place_in_batch in spans:
            if row < length:
                return place_in_batch(key, row)
            row -= length
        raise IndexError("the row lies past the last batch")

    return place


def shown(value: object) -> str:
    """A cell as a message quotes it."""
    text = repr(value.decode(errors="replace") if isinstance(value, bytes) else value)
    # Once it is cut short, a password no longer looks like one.
    text = without_credentials(text[:_URI_CHARACTERS])
    return text if len(text) <= SHOWN_CHARACTERS else f"{text[:SHOWN_CHARACTERS]}..."


def counted(number: int, noun: str) -> str:
    """``1 row``, ``2,000 rows``."""
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
