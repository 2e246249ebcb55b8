"""An object of `ctrmetrics.files` as a table. An error names the file, the line and the column."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import pyarrow as pa

from ctrmetrics._api.tables.table import WantedByTask
from ctrmetrics._engine.request.table import CellType, Name, WantedColumn
from ctrmetrics._engine.rows.roles import LABELS
from ctrmetrics._engine.sources.streamed import Chunk
from ctrmetrics._inputs.predicates import split_comparison
from ctrmetrics._inputs.selection import label_advice
from ctrmetrics._uris import without_credentials
from ctrmetrics.errors import InputError
from ctrmetrics.files import Column, FileError, Rows
from ctrmetrics.files.columns.arrays import is_list, is_text, null_where_in, plain
from ctrmetrics.files.columns.cells import MISSING_WORDS
from ctrmetrics.files.columns.names import named
from ctrmetrics.files.combine.source import Progress
from ctrmetrics.files.formats.periods import ValueColumn

#: The keywords of `evaluate_table` whose values name columns.
_COLUMN_KEYWORDS = (
    *("label", "scores", "baseline", "runs", "group", "query", "cluster", "by", "search"),
    *("time", "weight", "count", "impressions", "where"),
)


@dataclass(frozen=True)
class FileChunk:
    """One task's columns, among some rows that were read for all the tasks."""

    rows: Rows
    wanted: Mapping[str, WantedColumn]

    @property
    def columns(self) -> dict[str, Any]:
        columns = {}
        for key, column in self.wanted.items():
            cells = self.rows.table[_shared_key(column)]
            columns[key] = _without_null_words(cells) if column.kind == "value" else cells
        return columns

    def place_of(self, key: str, row: int) -> str:
        return str(self.rows.place(_shared_key(self.wanted[key]), row))

    @contextmanager
    def explained(self) -> Iterator[None]:
        try:
            yield
        except InputError as error:
            place = self.rows.place(_shared_key(self.wanted[error.argument]), error.row)
            problem = error.problem
            if error.argument == LABELS:
                if error.kind == "missing" and error.position is None:
                    problem = "is empty, NaN or marked as missing"
                problem += label_advice(error, str(place.column))
            raise FileError(place, problem) from None


@dataclass(frozen=True)
class Files:
    """A `Source`, `Pair` or `ModelFiles`. A column's identity is its position."""

    source: Any
    progress: Progress | None

    @property
    def notes(self) -> tuple[str, ...]:
        return tuple(self.source.notes)

    @property
    def files(self) -> list[str]:
        return list(map(without_credentials, self.source.parts))

    def find(self, column: Name) -> int:
        return int(self.source.find(column))

    def title(self, column: Name) -> str:
        """What the user typed. For a position, the column's name."""
        text = str(column)
        if text.isdigit() and not (isinstance(column, str) and named(text, self.source.names)):
            return self.source.names[self.find(column) - 1] or f"column {column}"
        return text

    def holds_lists(self, identity: int) -> bool:
        return is_list(self.source.type_of(identity))

    def cell_type(self, identity: int) -> CellType | None:
        """In a text file, the first rows show the type. Empty rows may be followed by numbers."""
        stored = self.source.type_of(identity)
        if pa.types.is_boolean(stored) or pa.types.is_null(stored):
            return "boolean"
        if pa.types.is_integer(stored):
            return "integer"
        if pa.types.is_floating(stored):
            return "float"
        # Without a header, the separator is not certain until the columns are read.
        has_name = bool(self.source.names[identity - 1])
        return "text" if is_text(stored) and has_name else None

    def read(self, wanted_by_task: WantedByTask) -> list[Chunk]:
        rows = self.source.read(_file_columns(wanted_by_task), self.progress)
        return [FileChunk(rows, wanted) for wanted in wanted_by_task]

    def batches(self, wanted_by_task: WantedByTask) -> Iterator[list[Chunk]]:
        batches = self.source.batches(_file_columns(wanted_by_task), self.progress)
        return ([FileChunk(rows, wanted) for wanted in wanted_by_task] for rows in batches)


def _shared_key(column: WantedColumn) -> str:
    """The file reader's key for a column. All uses that parse it in the same way share one key."""
    return f"{column.column} {column.kind} {column.lists}"


def _file_columns(wanted_by_task: WantedByTask) -> dict[str, Column]:
    """The columns of all the tasks, in the terms of the file reader.

    A cell may be missing if any use allows that. The engine still raises an error for the others.
    """
    uses_by_key = defaultdict(list)
    for wanted in wanted_by_task:
        for column in wanted.values():
            uses_by_key[_shared_key(column)].append(column)
    file_columns: dict[str, Column] = {}
    for key, uses in uses_by_key.items():
        position, kind, lists = uses[0].column, uses[0].kind, uses[0].lists
        flags = any(use.optional for use in uses), lists, any(use.unmatched for use in uses)
        if kind == "value":
            file_columns[key] = ValueColumn(position, "text", *flags)
        else:
            file_columns[key] = Column(position, kind, *flags)
    return file_columns


def _without_null_words(cells: pa.ChunkedArray) -> pa.ChunkedArray:
    """Replace words such as ``NA`` and ``NULL`` with nulls. Other types stay as they are."""
    stored = cells.type.value_type if pa.types.is_dictionary(cells.type) else cells.type
    if not is_text(stored) or not len(cells):
        return cells
    chunks = (chunk for chunk in cells.chunks if len(chunk))
    return pa.chunked_array([null_where_in(plain(chunk), MISSING_WORDS) for chunk in chunks])


def column_names_in(*calls: Mapping[str, Any]) -> set[str]:
    """The names that the calls' keywords may refer to. They help to find a text file's header."""
    values = [keywords.get(name) for keywords in calls for name in _COLUMN_KEYWORDS]
    references = (keywords.get("reference") for keywords in calls)
    return _names_in(values + [list(given) for given in references if isinstance(given, Mapping)])


def _names_in(value: Any) -> set[str]:
    """The names in one value: a name, a crossing, a comparison, or a collection of those."""
    if isinstance(value, str):
        return {value, *value.split("+"), *(column for column, _, _ in split_comparison(value))}
    if isinstance(value, Mapping):
        return _names_in(list(value.values()))
    return set().union(*map(_names_in, value)) if isinstance(value, Sequence) else set()
