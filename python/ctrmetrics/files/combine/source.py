"""Reads one table that is stored in any number of files."""

import os
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import groupby, starmap
from typing import NamedTuple

import pyarrow as pa

from ctrmetrics._batching import gathered
from ctrmetrics.files.columns.cells import Column
from ctrmetrics.files.columns.common_type import concatenate
from ctrmetrics.files.columns.mixed_types import TypeWatcher, refuse_split_values
from ctrmetrics.files.columns.names import candidates, describe_columns, find_column, named
from ctrmetrics.files.columns.nested import Steps, format_path, resolve, type_at
from ctrmetrics.files.combine.part_plan import PartPlan
from ctrmetrics.files.formats.detection import open_file
from ctrmetrics.files.formats.reader import Reader, RowIndex, Selected, TextOptions
from ctrmetrics.files.locations import FileError, Place, Rows, counted, quote_value
from ctrmetrics.files.storage.copies import identical_files
from ctrmetrics.files.storage.discovery import find_parts, partition_values
from ctrmetrics.files.storage.paths import AnyPath, as_paths, display_name, stored_size, total_size
from ctrmetrics.files.storage.streams import Stream, reading
from ctrmetrics.files.threads import map_in_order

PathLike = str | os.PathLike[str]
Columns = Mapping[str, Column]

# Called with the number of stored bytes read since the previous call.
Progress = Callable[[int], object]

_SEPARATOR_WORDS = {"tab": "\t", "\\t": "\t", "space": " "}

# Parts are read together until they reach this size, since each batch has a cost of its own.
_RUN_BYTES = 1 << 17
# On smaller parts, threads would mostly wait for the GIL. On larger ones, Ctrl-C would wait too
# long for the thread that reads the part.
_LEAST_BYTES_AHEAD, _MOST_BYTES_AHEAD = 1 << 19, 1 << 26

# Stands in for a column's index when the row labels are a range, and not a stored column.
_ROW_INDEX = -1

# A file with its stored size, which a pipe lacks.
_Part = tuple[AnyPath, int | None]


class _Reading(NamedTuple):
    """The batches of one part, or of several small parts. An empty file has no ``plan``."""

    streams: Sequence[Stream]
    plan: PartPlan | None
    batches: Iterable[Rows]

    def finished(self) -> "_Reading":
        """Read all the batches now."""
        with reading(self.streams[0].name):
            return self._replace(batches=list(self.batches))


class Source:
    """A table in files of Parquet, Arrow, ORC, numpy, JSON Lines or delimited text.

    Parameters
    ----------
    paths : path or sequence of paths
        Files, folders of parts, glob patterns, URIs of those, or ``"-"`` for standard input.
    expect : collection of str, optional
        Names that a text file's header may hold. They distinguish it from a title above it.
    header : bool, default True
        Whether a text file may have a header. If so, its first lines show whether it has one.
    delimiter : str, optional
        What separates the cells of text: a character, or ``"tab"``. By default it is detected.
    decimal : {".", ","}, optional
        The decimal mark of text. By default it is detected.
    encoding : str, optional
        The encoding of text, by Python's name for it. The default is UTF-8.
    live_files : bool, default False
        Whether the files that are named, or match a pattern, are known to hold only live rows,
        though they lie in a table such as Delta's. Identical parts are then accepted too.

    Attributes
    ----------
    names : tuple of str
        The first part's columns, which are empty strings if it has no header. Its partition keys
        follow, and then any other column that `find` was asked for, such as ``probability[1]``.
    parts : list of str
        The files, in the order that they are read.
    size : int or None
        The total stored size in bytes, or ``None`` if one of the files is a pipe.
    notes : tuple of str
        What a report should say about how the rows were read.

    Examples
    --------
    >>> import pathlib, tempfile
    >>> folder = tempfile.TemporaryDirectory()
    >>> _ = pathlib.Path(folder.name, "day1.csv").write_text("Click;Score\\n1;0,9\\n0;0,2\\n")
    >>> columns = {"y": Column("click", "label"), "p": Column(2, "number")}
    >>> rows = Source(folder.name).read(columns)
    >>> rows.table.to_pydict()
    {'y': [1, 0], 'p': [0.9, 0.2]}
    >>> rows.place("p", 1).line
    3
    >>> folder.cleanup()
    """

    notes: tuple[str, ...] = ()

    def __init__(
        self,
        paths: PathLike | Sequence[PathLike],
        *,
        expect: Collection[str] = (),
        header: bool = True,
        delimiter: str | None = None,
        decimal: str | None = None,
        encoding: str | None = None,
        live_files: bool = False,
    ) -> None:
        self._options = _text_options(expect, header, delimiter, decimal, encoding)
        paths = [paths] if isinstance(paths, str | os.PathLike) else paths
        given = as_paths(os.fspath(path) for path in paths)
        if not given:
            raise ValueError("a source needs at least one path")
        self.name = display_name(given[0]) + (f" and {len(given) - 1} more" if given[1:] else "")
        sized = [(part, stored_size(part)) for part in find_parts(given, live_files=live_files)]
        self._possible_copies = [] if live_files else sized
        self.parts = [str(part) for part, _ in sized]
        self.size = total_size(size for _, size in sized)

        # Spark writes a file of no bytes for a partition without rows.
        self._skipped_bytes, later = 0, iter(sized)
        for part, size in later:
            self.first = open_file(Stream(part, size), self._options)
            if self.first.names:
                break
            self._skipped_bytes += size or 0
        else:
            raise FileError(Place(self.name), "is empty")
        self._later = list(later)
        # In the other parts, a first row such as 0,1 is then not mistaken for a header.
        header = header and any(self.first.names)
        self._options = replace(self._options, header=header, first_names=self.first.names)
        keys = [key for key in partition_values(part) if not named(key, self.first.names)]
        self.names = self._listed = (*self.first.names, *keys)
        self._columns: list[tuple[int, Steps]] = [
            (file_index, ()) for file_index in range(len(self._listed))
        ]

    @property
    def row_index(self) -> RowIndex | None:
        """The row labels of the first part, if it was saved with them."""
        return self.first.row_index

    def has(self, column: str | int) -> bool:
        """Return whether at least one column has this name or position.

        Parameters
        ----------
        column : str or int
            A name, or a position counted from 1.

        Returns
        -------
        bool
            True if a column matches, even if several do.
        """
        return bool(self._candidates(column) or self._derived(column))

    def find(self, column: str | int) -> int:
        """Return a column's position in `names`, counted from 1.

        Parameters
        ----------
        column : str or int
            A name, or a position counted from 1. If no column has that name, ``x.f`` is a
            struct's field, ``x[1]`` is an element counted from 0, and ``index`` is pandas' index
            or R's row names.

        Returns
        -------
        int
            The position, which the other methods and `Column` accept.
        """
        derived = None if self._candidates(column) else self._derived(column)
        if derived:
            return self._position_of(*derived)
        names = self.names if isinstance(column, int) else self._listed
        return find_column(column, names, self.first.stream.name, self.first.advice) + 1

    def type_of(self, position: int) -> pa.DataType:
        """Return a column's type in the first part. For text, the first rows suggest the type.

        Parameters
        ----------
        position : int
            The column's position, as `find` returns it.

        Returns
        -------
        pyarrow.DataType
            The Arrow type.
        """
        file_index, steps = self._columns[position - 1]
        if file_index == _ROW_INDEX:
            return pa.int64()
        return (
            type_at(self.first.types[file_index], steps)
            if file_index < len(self.first.names)
            else pa.string()
        )

    def index_position(self) -> int | None:
        """Return the position of pandas' index or R's row names, if the files have them.

        Returns
        -------
        int or None
            The position, counted from 1, or ``None`` if there is no index.
        """
        index = self.row_index
        return self._position_of(_column_of(index), ()) if index else None

    def read(self, columns: Columns, progress: Progress | None = None) -> Rows:
        """Read every row of these columns. A source without rows is an error.

        Parameters
        ----------
        columns : mapping of str to Column
            The columns to read, under the keys that the table will have.
        progress : callable, optional
            Called with the number of bytes read since the previous call.

        Returns
        -------
        Rows
            A table with the keys of ``columns``, and the place of each row in the files.
        """
        return concatenate(self.batches(columns, progress, whole=True), columns, self.name)

    def batches(
        self, columns: Columns, progress: Progress | None = None, *, whole: bool = False
    ) -> Iterator[Rows]:
        """Yield the rows of `read`, a few megabytes at a time. Types may differ between batches.

        Parameters
        ----------
        columns : mapping of str to Column
            The columns to read, under the keys that the table will have.
        progress : callable, optional
            Called with the number of bytes read since the previous call.
        whole : bool, default False
            Whether the caller keeps all the batches. The reader may then trade memory for speed.

        Yields
        ------
        Rows
            The next batch of rows.
        """
        wanted = {key: self._selected(column) for key, column in columns.items()}
        self._refuse_copies(wanted)
        type_watcher = TypeWatcher(columns if self._later else {})
        has_rows = False
        if progress:
            progress(self._skipped_bytes)
        for streams, plan, batches in self._readings(wanted, whole):
            reported = 0
            with reading(streams[0].name):
                for batch in batches:
                    has_rows = True
                    type_watcher.update(batch)
                    position = streams[0].position
                    if progress and position > reported:
                        progress(position - reported)
                        reported = position
                    yield batch
            if plan:
                self.notes += tuple(note for note in plan.file.notes if note not in self.notes)
            size = total_size(stream.size for stream in streams)
            if progress and size is not None:
                progress(size - reported)
        if not has_rows:
            raise FileError(Place(self.name), "has no rows")
        for key in type_watcher.mixed_keys():
            readings = self._readings({key: wanted[key]}, whole=False)
            refuse_split_values((batch for part in readings for batch in part.batches), key)

    def _refuse_copies(self, wanted: Mapping[str, Selected]) -> None:
        """Raise an error if two parts have the same bytes, unless they have no rows."""
        for original, copy, size in identical_files(self._possible_copies):
            file = open_file(Stream(copy, size), self._options)
            with reading(file.stream.name):
                has_rows = bool(file.names) and any(self._plan(file, wanted).read(whole=False))
            if has_rows:
                problem = (
                    f"is an exact copy of {original}, so its rows would count twice; remove one of "
                    "the files, or pass --live-files if both belong to the data"
                )
                raise FileError(Place(str(copy)), problem)
        self._possible_copies = []

    def _readings(self, wanted: Mapping[str, Selected], whole: bool) -> Iterator[_Reading]:
        """Yield each part with its batches. With ``whole``, threads read the next few parts."""
        plan = self._plan(self.first, wanted)
        yield _Reading([self.first.stream], plan, plan.read(whole))
        read_alone = partial(self._read_alone, wanted, whole)
        for suit_threads, parts in groupby(self._later, _suits_a_thread):
            if not suit_threads:
                readings = _in_runs(parts, plan, read_alone)
            elif whole:
                readings = map_in_order(lambda part: read_alone(Stream(*part)).finished(), parts)
            else:
                readings = map(read_alone, starmap(Stream, parts))
            for part in readings:
                plan = part.plan or plan
                yield part

    def _read_alone(self, wanted: Mapping[str, Selected], whole: bool, stream: Stream) -> _Reading:
        """Read one later part by its own layout."""
        file = open_file(stream, self._options)
        plan = self._plan(file, wanted) if file.names else None
        return _Reading([stream], plan, plan.read(whole) if plan else ())

    def _candidates(self, column: str | int) -> list[int]:
        """Return the indices of the columns that this name or position might mean."""
        return candidates(column, self.names if isinstance(column, int) else self._listed)

    def _derived(self, column: str | int) -> tuple[int, Steps] | None:
        """Resolve a name that is not a stored column: the row index, or a path into a column."""
        if isinstance(column, int):
            return None
        column = column.removeprefix("name:")
        index = self.row_index
        if index and named(column, [index.name]):
            return _column_of(index), ()
        is_path = "." in column or "[" in column
        return resolve(column, self.first.names, self.first.types) if is_path else None

    def _position_of(self, file_index: int, steps: Steps) -> int:
        """Return the position in `names` of a column, adding the column if it is new."""
        if (file_index, steps) not in self._columns:
            self._columns.append((file_index, steps))
            self.names += (format_path(self._name_at(file_index), steps),)
        return self._columns.index((file_index, steps)) + 1

    def _name_at(self, file_index: int) -> str:
        """Return the name of the column at this index."""
        index = self.row_index
        return index.name if index and file_index == _ROW_INDEX else self._listed[file_index]

    def _selected(self, column: Column) -> Selected:
        """Locate a requested column in the first part."""
        file_index, steps = self._columns[self.find(column.name) - 1]
        return Selected(file_index, column, steps)

    def _plan(self, file: Reader, wanted: Mapping[str, Selected]) -> PartPlan:
        """Work out where one part keeps each wanted column."""
        homes = {key: self._locate(selected.file_index, file) for key, selected in wanted.items()}
        return PartPlan(file, wanted, homes)

    def _locate(self, file_index: int, file: Reader) -> int | str | range:
        """Find a column of the first part in another part: an index, a partition key or a range."""
        if file.names == self.first.names and 0 <= file_index < len(file.names):
            return file_index
        name, index = self._name_at(file_index), self.row_index
        if index and file_index == _column_of(index) and file.row_index:
            return file.row_index.values
        keys = list(partition_values(file.stream.path))
        if name:
            in_file, in_path = named(name, file.names), named(name, keys)
            if len(in_file) == 1:
                return in_file[0]
            if in_path and not in_file:
                return keys[in_path[0]]
        first = self.first.stream.name
        if name:
            columns = describe_columns(file.names)
            problem = f"has no single column {quote_value(name)}, as {first} does; {columns}"
        else:
            columns = counted(len(self.first.names), "column")
            problem = f"does not have the same {columns} as {first}{file.advice}"
        raise FileError(Place(file.stream.name), problem)


def _suits_a_thread(part: _Part) -> bool:
    """Return whether a part has the size at which another thread could read it ahead."""
    return _LEAST_BYTES_AHEAD <= (part[1] or 0) <= _MOST_BYTES_AHEAD


def _in_runs(
    parts: Iterable[_Part], plan: PartPlan, read_alone: Callable[[Stream], _Reading]
) -> Iterator[_Reading]:
    """Read parts in turn. Small parts with the layout of the part before them are read together."""
    for _, in_folder in groupby(parts, lambda part: part[0].parent):
        for run in gathered(in_folder, lambda part: part[1] or 0, _RUN_BYTES):
            streams = list(starmap(Stream, run))
            batches = plan.read_alike(streams)
            if batches:
                yield _Reading(streams, plan, batches)
                continue
            for stream in streams:
                batches = plan.read_alike([stream])
                part = _Reading([stream], plan, batches) if batches else read_alone(stream)
                plan = part.plan or plan
                yield part


def _column_of(index: RowIndex) -> int:
    """Return the index of the column that holds the row labels, or `_ROW_INDEX` for a range."""
    return index.values if isinstance(index.values, int) else _ROW_INDEX


def _text_options(
    expect: Collection[str],
    header: bool,
    delimiter: str | None,
    decimal: str | None,
    encoding: str | None,
) -> TextOptions:
    """Check the options for text files, and collect them."""
    separator = None if delimiter is None else _SEPARATOR_WORDS.get(delimiter, delimiter)
    if separator is not None and (len(set(separator)) != 1 or separator[0] in '"\r\n\0'):
        raise ValueError(f"the delimiter must be a character or 'tab', not {delimiter!r}")
    if decimal not in (None, ".", ","):
        raise ValueError(f"the decimal mark must be '.' or ',', not {decimal!r}")
    try:
        "".encode(encoding or "utf-8")
    except LookupError:
        raise ValueError(f"{encoding!r} is not the name of an encoding") from None
    return TextOptions(expect, header, separator.encode() if separator else None, decimal, encoding)
