"""Data frames, queries, lakehouse tables and Arrow streams. Only the named columns are read."""

import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence, Sized
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

from ctrmetrics._api.tables.table import WantedByTask
from ctrmetrics._engine.request.table import ExactNames
from ctrmetrics._engine.rows.packing import BATCH_ROWS
from ctrmetrics._engine.rows.roles import LABELS
from ctrmetrics._engine.sources.streamed import Chunk
from ctrmetrics._extras import require_version
from ctrmetrics._inputs import as_column, check_pairing, table_columns
from ctrmetrics._inputs.arrow import ArrowColumn, ArrowStream, exports_arrow
from ctrmetrics._inputs.containers import library_of
from ctrmetrics._inputs.lists import holds_lists
from ctrmetrics._inputs.selection import label_advice
from ctrmetrics.errors import InputError

#: Batches of rows. Each batch is a list of columns.
Batches = Iterable[Sequence[Any]]

# What to do with a distributed data frame, by its library.
_DISTRIBUTED_FRAMES = {
    "pyspark": "for a Spark DataFrame, call ctrmetrics.spark.evaluate()",
    "dask": "for a Dask DataFrame, pass frame[columns].compute(), or the path of its Parquet files",
}


class _OpenTable(NamedTuple):
    """What each library must provide."""

    names: Sequence[Any]
    #: Whether the column at a position holds lists.
    holds_lists: Callable[[int], bool]
    #: Takes the positions of some columns, and whether to stream. Otherwise there is one batch.
    read: Callable[[Sequence[int], bool], Batches]


@dataclass(frozen=True)
class FrameChunk:
    """Some rows of a frame."""

    columns: Mapping[str, Any]
    #: The user's name for each column, by its key.
    names: Mapping[str, Any]
    first_row: int

    def place_of(self, key: str, row: int) -> str:
        return f"row {self.first_row + row:,}"

    @contextmanager
    def explained(self) -> Iterator[None]:
        try:
            yield
        except InputError as error:
            name, problem = str(self.names.get(error.argument, error.argument)), error.problem
            if error.argument == LABELS:
                problem += label_advice(error, name)
            raise InputError(name, error.kind, self.first_row + error.row, problem) from None


class Frame(ExactNames):
    """Any table that is not a set of files."""

    notes = files = ()

    def __init__(self, source: Any) -> None:
        self._table = _open(source)
        super().__init__(self._table.names, self._table.holds_lists)

    def read(self, wanted_by_task: WantedByTask) -> list[Chunk]:
        positions = _positions_in(wanted_by_task)
        (columns,) = self._table.read(positions, False)
        return self._chunks(wanted_by_task, dict(zip(positions, columns, strict=True)), 0)

    def batches(self, wanted_by_task: WantedByTask) -> Iterator[list[Chunk]]:
        positions, first_row = _positions_in(wanted_by_task), 0
        names = [str(self.names[position]) for position in positions]
        for batch in self._table.read(positions, True):
            columns = list(map(as_column, batch, names))
            check_pairing(
                dict(zip(names, batch, strict=True)), dict(zip(names, columns, strict=True))
            )
            for start in range(0, len(columns[0]), BATCH_ROWS):
                parts = (_rows_from(column, start) for column in columns)
                column_at = dict(zip(positions, parts, strict=True))
                yield self._chunks(wanted_by_task, column_at, first_row + start)
            first_row += len(columns[0])

    def _chunks(
        self, wanted_by_task: WantedByTask, column_at: Mapping[int, Any], first_row: int
    ) -> list[Chunk]:
        """Put the columns that were read, which are held by position, under each task's keys."""
        return [
            FrameChunk(
                {key: column_at[column.column] for key, column in wanted.items()},
                {key: self.names[column.column] for key, column in wanted.items()},
                first_row,
            )
            for wanted in wanted_by_task
        ]


def _positions_in(wanted_by_task: WantedByTask) -> list[int]:
    """The columns that any task needs."""
    return sorted({column.column for wanted in wanted_by_task for column in wanted.values()})


def _rows_from(column: Any, start: int) -> Any:
    """One chunk of a column, without a copy."""
    if isinstance(column, ArrowColumn):
        return column.slice(start, start + BATCH_ROWS)
    return getattr(column, "iloc", column)[start : start + BATCH_ROWS]


def _open(source: Any) -> _OpenTable:
    """Open the source through its own library, which can then skip the unused columns."""
    package = type(source).__module__.partition(".")[0].lstrip("_")
    if isinstance(source, Mapping) or library_of(source) == "pandas":
        named_columns = table_columns(source)
        if named_columns is not None:
            return _open_columns(named_columns)
    elif package == "polars" and hasattr(source, "lazy"):
        require_version("polars", "1.3", "evaluate_table")
        return _open_polars(source.lazy())
    elif package == "duckdb" and hasattr(source, "project"):
        require_version("duckdb", "1.1", "evaluate_table")
        return _open_duckdb(source)
    elif package == "pyarrow" and hasattr(source, "scanner"):
        return _open_dataset(source)
    elif package == "pyarrow" and hasattr(source, "projected_schema"):
        return _open(source.to_reader())
    elif package == "deltalake" and hasattr(source, "to_pyarrow_dataset"):
        return _open_delta(source)
    elif package == "pyiceberg" and hasattr(source, "scan"):
        return _open_iceberg(source.scan())
    elif package == "pyiceberg" and hasattr(source, "to_arrow_batch_reader"):
        return _open_iceberg(source)
    elif package in _DISTRIBUTED_FRAMES:
        raise TypeError(f"evaluate_table runs on one machine; {_DISTRIBUTED_FRAMES[package]}")
    elif exports_arrow(type(source)):
        # Anything but a table in memory may be a generator that fills one buffer again and again.
        is_in_memory = package == "pyarrow" and isinstance(source, Sized)
        stream = ArrowStream(source, copies=not is_in_memory)
        return _OpenTable(stream.names, stream.holds_lists, partial(_read_stream, stream))
    raise TypeError(
        f"source must be a data frame, a query, a stream or a path, not {type(source).__name__}"
    )


def _open_columns(named_columns: list[tuple[Any, Any]]) -> _OpenTable:
    """Open a mapping or a pandas frame, whose columns are already in memory."""
    names = [name for name, _ in named_columns]
    columns = [column for _, column in named_columns]

    def column_at(position: int) -> Any:
        # An Arrow stream can be read only once, but a column may have several uses.
        if library_of(columns[position]) == "arrow":
            columns[position] = as_column(columns[position], str(names[position]))
        return columns[position]

    return _OpenTable(
        names,
        lambda position: holds_lists(as_column(column_at(position), str(names[position]))),
        lambda positions, _streams: [list(map(column_at, positions))],
    )


def _open_duckdb(relation: Any) -> _OpenTable:
    """Open a DuckDB relation. Its query runs once, when it is read."""

    def read(positions: Sequence[int], streams: bool) -> Batches:
        # Columns are selected by position, so that no name is ever part of a query.
        projection = ", ".join(f"#{position + 1}" for position in positions)
        return _read_all_columns(relation.project(projection), streams)

    are_lists = [column_type.id in ("list", "array") for column_type in relation.types]
    return _OpenTable(relation.columns, are_lists.__getitem__, read)


def _open_polars(lazy: Any) -> _OpenTable:
    """Open a lazy Polars frame."""
    schema, polars = lazy.collect_schema(), sys.modules["polars"]

    def read(positions: Sequence[int], streams: bool) -> Batches:
        if streams:
            require_version("polars", "1.34", "streaming")
        selected = lazy.select(polars.nth(*positions))
        frames = selected.collect_batches() if streams else [selected.collect()]
        return (frame.get_columns() for frame in frames)

    are_lists = [dtype in (polars.List, polars.Array) for dtype in schema.dtypes()]
    return _OpenTable(schema.names(), are_lists.__getitem__, read)


def _open_dataset(dataset: Any) -> _OpenTable:
    """Open a pyarrow dataset."""

    def read(positions: Sequence[int], streams: bool) -> Batches:
        field = sys.modules["pyarrow.dataset"].field
        columns = {str(position): field(dataset.schema.names[position]) for position in positions}
        readahead = {"batch_readahead": 2, "fragment_readahead": 1} if streams else {}
        return _read_all_columns(dataset.scanner(columns=columns, **readahead).to_reader(), streams)

    empty = ArrowStream(dataset.schema.empty_table())
    return _OpenTable(dataset.schema.names, empty.holds_lists, read)


def _open_delta(table: Any) -> _OpenTable:
    """Open a ``deltalake.DeltaTable``. Its ``scan`` applies deletion vectors."""
    if not hasattr(table, "scan"):
        raise ImportError("reading a DeltaTable needs DeltaTable.scan(); upgrade deltalake")
    fields = table.schema().fields
    are_lists = [field.type.type == "array" for field in fields]
    return _open_by_name([field.name for field in fields], are_lists, table.scan)


def _open_iceberg(scan: Any) -> _OpenTable:
    """Open a scan of an Iceberg table, and keep the scan's filter, snapshot and limit."""
    fields, list_type = scan.projection().fields, sys.modules["pyiceberg.types"].ListType
    return _open_by_name(
        [field.name for field in fields],
        [isinstance(field.field_type, list_type) for field in fields],
        lambda names: scan.select(*names).to_arrow_batch_reader(),
    )


def _open_by_name(
    names: list[str], are_lists: list[bool], scan: Callable[[list[str]], Any]
) -> _OpenTable:
    """Open a table whose ``scan`` returns an Arrow stream of the named columns, in any order."""

    def read(positions: Sequence[int], streams: bool) -> Batches:
        wanted_names = [names[position] for position in positions]
        stream = ArrowStream(scan(wanted_names))
        return _read_stream(stream, list(map(stream.names.index, wanted_names)), streams)

    return _OpenTable(names, are_lists.__getitem__, read)


def _read_all_columns(source: Any, streams: bool) -> Batches:
    """Read every column of an object that exports an Arrow stream."""
    stream = ArrowStream(source)
    return _read_stream(stream, range(len(stream.names)), streams)


def _read_stream(stream: ArrowStream, positions: Sequence[int], streams: bool) -> Batches:
    """Read some columns of a stream. There is always a first batch, even if it is empty."""
    yield stream.read(list(positions), BATCH_ROWS if streams else None)
    while streams:
        columns = stream.read(list(positions), BATCH_ROWS)
        if not len(columns[0]):
            return
        yield columns
