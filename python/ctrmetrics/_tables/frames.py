"""Data frames, lazy frames, queries and Arrow streams, of which only the named columns are read."""

import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from ctrmetrics._engine.columns import ExactNames, Wanted
from ctrmetrics._engine.packing import SAMPLE_ROWS
from ctrmetrics._inputs import as_column, check_pairing, table_columns
from ctrmetrics._inputs.arrow import ArrowColumn, ArrowStream, exports_arrow
from ctrmetrics._inputs.containers import library_of
from ctrmetrics.errors import InputError

#: Takes the positions of some columns, and whether to stream. Gives those columns, piece by piece.
Reader = Callable[[Sequence[int], bool], Iterable[Sequence[Any]]]


@dataclass(frozen=True)
class FrameChunk:
    columns: Mapping[str, Any]
    #: The user's name for each.
    names: Mapping[str, Any]
    first_row: int

    def place_of(self, key: str, row: int) -> str:
        return f"row {self.first_row + row:,}"

    @contextmanager
    def explained(self) -> Iterator[None]:
        try:
            yield
        except InputError as error:
            name = str(self.names.get(error.argument, error.argument))
            raise InputError(name, error.kind, self.first_row + error.row, error.problem) from None


class Frame(ExactNames):
    key_of_text = None
    notes = ()

    def __init__(self, source: Any) -> None:
        names, self._reader = _open(source)
        super().__init__(names)

    def read(self, wanted: Mapping[str, Wanted]) -> FrameChunk:
        positions = sorted({each.column for each in wanted.values()})
        (columns,) = self._reader(positions, False)
        return self._chunk(wanted, dict(zip(positions, columns, strict=True)), 0)

    def batches(self, wanted: Mapping[str, Wanted]) -> Iterator[FrameChunk]:
        positions, first_row = sorted({each.column for each in wanted.values()}), 0
        for piece in self._reader(positions, True):
            given = {
                str(self.names[at]): column for at, column in zip(positions, piece, strict=True)
            }
            columns = [as_column(column, name) for name, column in given.items()]
            check_pairing(given, dict(zip(given, columns, strict=True)))
            for start in range(0, len(columns[0]), SAMPLE_ROWS):
                rows = (_rows_from(column, start) for column in columns)
                yield self._chunk(
                    wanted, dict(zip(positions, rows, strict=True)), first_row + start
                )
            first_row += len(columns[0])

    def _chunk(
        self, wanted: Mapping[str, Wanted], columns: Mapping[int, Any], first_row: int
    ) -> FrameChunk:
        names = {key: self.names[each.column] for key, each in wanted.items()}
        return FrameChunk(
            {key: columns[each.column] for key, each in wanted.items()}, names, first_row
        )


def _rows_from(column: Any, start: int) -> Any:
    if isinstance(column, ArrowColumn):
        return column.slice(start, start + SAMPLE_ROWS)
    return getattr(column, "iloc", column)[start : start + SAMPLE_ROWS]


def _open(source: Any) -> tuple[Sequence[Any], Reader]:
    """Each library is asked for its columns in its own way, so that it reads no others."""
    package = type(source).__module__.partition(".")[0].lstrip("_")
    if isinstance(source, Mapping) or library_of(source) == "pandas":
        if (named := table_columns(source)) is not None:
            return [name for name, _ in named], lambda positions, _: [
                [named[at][1] for at in positions]
            ]
    elif package == "polars" and hasattr(source, "lazy"):
        return _open_polars(source.lazy())
    elif package == "duckdb" and hasattr(source, "project"):
        return source.columns, lambda positions, streams: _of_stream(
            source.project(_sql_positions(positions)), streams
        )
    elif package == "pyarrow" and hasattr(source, "scanner"):
        return _open_dataset(source)
    elif exports_arrow(source):
        stream = ArrowStream(source)
        return stream.names, lambda positions, streams: _pieces(stream, positions, streams)
    raise TypeError(
        f"source must be a data frame, a query, a stream or a path, not {type(source).__name__}"
    )


def _sql_positions(positions: Sequence[int]) -> str:
    """By position, so that no name is ever part of a query."""
    return ", ".join(f"#{at + 1}" for at in positions)


def _open_polars(lazy: Any) -> tuple[Sequence[Any], Reader]:
    def read(positions: Sequence[int], streams: bool) -> Iterator[Sequence[Any]]:
        chosen = lazy.select(sys.modules["polars"].nth(*positions))
        frames = chosen.collect_batches() if streams else [chosen.collect()]
        return (frame.get_columns() for frame in frames)

    return lazy.collect_schema().names(), read


def _open_dataset(dataset: Any) -> tuple[Sequence[Any], Reader]:
    def read(positions: Sequence[int], streams: bool) -> Iterator[Sequence[Any]]:
        field = sys.modules["pyarrow.dataset"].field
        columns = {str(at): field(dataset.schema.names[at]) for at in positions}
        little_ahead = {"batch_readahead": 2, "fragment_readahead": 1} if streams else {}
        return _of_stream(dataset.scanner(columns=columns, **little_ahead).to_reader(), streams)

    return dataset.schema.names, read


def _of_stream(source: Any, streams: bool) -> Iterator[Sequence[Any]]:
    stream = ArrowStream(source)
    return _pieces(stream, range(len(stream.names)), streams)


def _pieces(
    stream: ArrowStream, positions: Sequence[int], streams: bool
) -> Iterator[Sequence[Any]]:
    columns = stream.read(list(positions), SAMPLE_ROWS if streams else None)
    yield columns
    while streams and len((columns := stream.read(list(positions), SAMPLE_ROWS))[0]):
        yield columns
