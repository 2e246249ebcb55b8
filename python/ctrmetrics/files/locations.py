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

    Attributes
    ----------
    file : str
        Its path, or its URI without credentials.
    line : int or None
        In a text file, counted from 1.
    row : int or None
        In a typed format such as Parquet, counted from 1.
    column : str or int or None
        Its name or, if it has none, its position counted from 1.

    Examples
    --------
    >>> print(Place("day1.csv", line=7, column="score"))
    day1.csv, line 7, column 'score'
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
    """A file is missing, damaged or ambiguous, or lacks what was asked of it.

    Parameters
    ----------
    place : Place
        Where the fault is. It is an attribute too.
    problem : str
        What is wrong there. It is an attribute too.

    Examples
    --------
    >>> print(FileError(Place("day1.csv", line=7, column="score"), "is empty"))
    day1.csv, line 7, column 'score': is empty
    """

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

    Examples
    --------
    >>> import pathlib, tempfile
    >>> from ctrmetrics.files import Column, Source
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     _ = pathlib.Path(folder, "day1.csv").write_text("click\\n1\\n0\\n")
    ...     rows = Source(folder).read({"y": Column("click", "label")})
    >>> len(rows), rows.table.to_pydict(), rows.place("y", 1).line
    (2, {'y': [1, 0]}, 3)
    """

    table: pa.Table
    place: Callable[[str, int], Place]

    def __len__(self) -> int:
        return len(self.table)

    def slice(self, start: int, stop: int) -> "Rows":
        """A range of the rows, without a copy.

        Parameters
        ----------
        start, stop : int
            The first row, counted from 0, and the one after the last.
        """
        place = self.place
        return Rows(self.table[start:stop], lambda key, row: place(key, start + row))

    def without(self, keys: Iterable[str]) -> "Rows":
        """The rows without some columns.

        Parameters
        ----------
        keys : iterable of str
            The columns to drop.
        """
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
