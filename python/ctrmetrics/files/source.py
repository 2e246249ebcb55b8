"""One table, stored in any number of files."""

import os
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from pathlib import Path

import pyarrow as pa

from ctrmetrics.files.arrays import from_bytes
from ctrmetrics.files.cells import BadCell, Column, convert, tidy
from ctrmetrics.files.columnar import ArrowFile, ColumnarFile, ParquetFile
from ctrmetrics.files.common_type import as_one_type
from ctrmetrics.files.delimited import TextFile
from ctrmetrics.files.discovery import find_parts, partition_values
from ctrmetrics.files.locations import FileError, Place, Rows, counted, place_among, shown
from ctrmetrics.files.names import describe, find_column, named
from ctrmetrics.files.streams import Stream, display_name, is_file, reading

PathLike = str | os.PathLike[str]

# Told how many more bytes of the stored files have been read.
Progress = Callable[[int], object]

# Of a file, and of a stream.
_ARROW_STARTS = (b"ARROW1", b"\xff" * 4)


class Source:
    """A table in Parquet, Arrow or delimited text files.

    Parameters
    ----------
    paths : path or sequence of paths
        Files, folders of parts, glob patterns, or ``"-"`` for standard input.
    expect : collection of str, optional
        Names that a text file's header may hold. They tell it from a title above it.
    header : bool, default True
        Whether a text file may have a header. If so, its first lines show whether it has one.

    Attributes
    ----------
    names : tuple of str
        The first part's columns, empty strings if it has no header, then its partition keys.
    parts : list of str
        The files, in the order that they are read.
    size : int or None
        Their stored size in bytes, unless one is a pipe.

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

    def __init__(
        self,
        paths: PathLike | Sequence[PathLike],
        *,
        expect: Collection[str] = (),
        header: bool = True,
    ) -> None:
        paths = [paths] if isinstance(paths, str | os.PathLike) else paths
        given = [os.fspath(path) for path in paths]
        self.name = display_name(given[0]) + (f" and {len(given) - 1} more" if given[1:] else "")
        self.parts = find_parts(given)
        on_disk = all(map(is_file, self.parts))
        self.size = sum(map(os.path.getsize, self.parts)) if on_disk else None
        self._expect = expect
        self._header = header

        # Spark writes a file of no bytes for a partition without rows.
        self._opened: dict[str, TextFile | ColumnarFile] = {}
        for part in self.parts:
            self._opened[part] = self._open(part)
            if self._opened[part].names:
                break
        else:
            raise FileError(Place(self.name), "is empty")
        self._first = part
        self._stored = self._opened[part].names
        # In the other parts, a first row such as 0,1 is then not mistaken for a header.
        self._header = header and any(self._stored)
        keys = [key for key in partition_values(part) if not named(key, self._stored)]
        self.names = (*self._stored, *keys)

    def find(self, column: str | int) -> int:
        """The position, from 1, of the column with this name or position."""
        return find_column(column, self.names, display_name(self._first)) + 1

    def read(self, columns: Mapping[str, Column], progress: Progress | None = None) -> Rows:
        """Every row of these columns, each under its key. A source without rows is an error."""
        batches = list(self._batches(columns, progress, whole=True))
        place = place_among(batches)
        arrays = []
        for key, column in columns.items():
            chunks = [chunk for batch in batches for chunk in batch.table[key].chunks]
            arrays.append(as_one_type(chunks, text=column.kind == "text"))
            if arrays[-1] is None:
                kinds = " and ".join(sorted({str(chunk.type) for chunk in chunks}))
                where = Place(self.name, column=place(key, 0).column)
                raise FileError(where, f"mixes {kinds}, and no one type holds all its values")
        return Rows(pa.Table.from_arrays(arrays, list(columns)), place)

    def batches(
        self, columns: Mapping[str, Column], progress: Progress | None = None
    ) -> Iterator[Rows]:
        """The rows of `read`, a few megabytes at a time. Types may differ between batches."""
        return self._batches(columns, progress, whole=False)

    def _batches(
        self, columns: Mapping[str, Column], progress: Progress | None, *, whole: bool
    ) -> Iterator[Rows]:
        indices = {key: self.find(column.name) - 1 for key, column in columns.items()}
        found_rows = False
        for part in self.parts:
            file = self._opened.get(part) or self._open(part)
            reported = 0
            if file.names:
                wanted = {
                    key: self._locate(index, part, file.names) for key, index in indices.items()
                }
                with reading(display_name(part)):
                    for batch in _read_part(file, part, wanted, columns, whole):
                        found_rows = True
                        if progress:
                            progress(file.position - reported)
                            reported = file.position
                        yield batch
            if progress and is_file(part):
                progress(os.path.getsize(part) - reported)
        if not found_rows:
            raise FileError(Place(self.name), "has no rows")

    def _open(self, part: str) -> TextFile | ColumnarFile:
        stream = Stream(part)
        suffix = Path(part).suffix.lower()
        with reading(stream.name):
            if stream.start.startswith(b"PAR1\x15") or suffix in (".parquet", ".pq"):
                return ParquetFile(stream)
            if stream.start.startswith(_ARROW_STARTS) or suffix in (".arrow", ".feather"):
                return ArrowFile(stream)
            return TextFile(stream, expect=self._expect, header=self._header)

    def _locate(self, index: int, part: str, names: tuple[str, ...]) -> int | str:
        """Where a part keeps a column of the first part: at an index, or in a partition key."""
        if names == self._stored and index < len(names):
            return index
        name = self.names[index]
        keys = list(partition_values(part))
        if name and len(found := named(name, names)) == 1:
            return found[0]
        if name and not named(name, names) and (found := named(name, keys)):
            return keys[found[0]]
        first = display_name(self._first)
        if name:
            problem = f"has no single column {shown(name)}, as {first} does; {describe(names)}"
        else:
            problem = (
                f"has other columns than the {counted(len(self._stored), 'column')} of {first}"
            )
        raise FileError(Place(display_name(part)), problem)


def _read_part(
    file: TextFile | ColumnarFile,
    part: str,
    wanted: Mapping[str, int | str],
    columns: Mapping[str, Column],
    whole: bool,
) -> Iterator[Rows]:
    """One part's batches. ``wanted`` gives each key's index in the file, or its partition key."""
    selection = {key: (at, columns[key]) for key, at in wanted.items() if isinstance(at, int)}
    constants = {key: at for key, at in wanted.items() if isinstance(at, str)}
    values = {key: _partition_value(part, name, columns[key]) for key, name in constants.items()}

    def with_partitions(batch: Rows) -> Rows:
        arrays = [
            pa.repeat(values[key], len(batch)) if key in values else batch.table[key]
            for key in wanted
        ]
        place = batch.place
        return Rows(
            pa.Table.from_arrays(arrays, list(wanted)),
            lambda key, row: (
                Place(part, column=constants[key]) if key in values else place(key, row)
            ),
        )

    # Partition values alone do not say how many rows there are.
    any_column = {"": (0, Column(1, "text", optional=True))}
    return map(with_partitions, file.batches(selection or any_column, whole=whole))


def _partition_value(part: str, key: str, column: Column) -> pa.Scalar:
    try:
        return convert(tidy(from_bytes([os.fsencode(partition_values(part)[key])])), column)[0]
    except BadCell as bad:
        raise FileError(Place(part, column=key), bad.problem) from None
