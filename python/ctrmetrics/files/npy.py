"""Reads numpy's ``.npy`` and ``.npz``. Nothing is ever unpickled."""

import math
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import IO, Any

import numpy as np
import pyarrow as pa
from numpy.lib import format as npy
from numpy.typing import NDArray

from ctrmetrics.files.arrays import from_numpy
from ctrmetrics.files.columnar import BATCH_ROWS, ColumnarFile, Stored, indices_of
from ctrmetrics.files.locations import FileError, Place, counted
from ctrmetrics.files.reader import Selection
from ctrmetrics.files.streams import Stream

# The most that is read at once for the sake of one column among many.
_BATCH_BYTES = 1 << 25


@dataclass(frozen=True)
class _StoredColumn:
    """A column of the array in a file or an archive's ``member``.

    Its rows lie ``stride`` bytes apart, from ``start`` on, each ``within`` bytes into its stride.
    """

    name: str
    member: str | None
    dtype: np.dtype[Any]
    rows: int
    start: int
    stride: int
    within: int = 0


class NumpyFile(ColumnarFile):
    """One array, whose columns have no names unless it has fields, or an archive of arrays.

    In an archive, the columns of the matrix ``p`` are ``p[0]``, ``p[1]`` and so on.
    """

    def __init__(self, stream: Stream) -> None:
        super().__init__(stream)
        with stream.open() as file:
            if file.read(len(npy.MAGIC_PREFIX)) == npy.MAGIC_PREFIX:
                sizes: dict[str | None, int] = {None: file.size()}
            else:
                from zipfile import ZipFile

                sizes = {each.filename: each.file_size for each in ZipFile(file).infolist()}
        self._columns = [each for member in sizes for each in self._list(member, sizes[member])]
        self._use(pa.schema([(each.name, _arrow_type(each.dtype)) for each in self._columns]))

    def _list(self, member: str | None, size: int) -> list[_StoredColumn]:
        where = Place(self.stream.name)
        with self._open(member) as file:
            try:
                is_old = npy.read_magic(file) == (1, 0)
                read = npy.read_array_header_1_0 if is_old else npy.read_array_header_2_0
                shape, by_columns, dtype = read(file)
            except ValueError as error:
                raise FileError(where, f"is damaged or cut short ({error})") from None
            start = file.tell()
        spare = 0 if dtype.hasobject else size - start - math.prod(shape) * dtype.itemsize
        if spare:
            several = "holds several arrays, one after another; concatenate them, and save once"
            raise FileError(where, several if spare > 0 else "is damaged or cut short")

        name = (member or "").removesuffix(".npy")
        rows, width, item = math.prod(shape[:1]), math.prod(shape[1:]), dtype.itemsize
        if dtype.fields and width == 1 and not dtype.hasobject:
            prefix = f"{name}." if name else ""
            return [
                _StoredColumn(prefix + field, member, layout[0], rows, start, item, layout[1])
                for field, layout in dtype.fields.items()
            ]
        if width > 1 and max(shape[1:]) < width:
            if member:
                return []
            raise FileError(where, f"has the shape {shape}, which is not rows and columns")
        names = [f"{name}[{at}]" if name and width > 1 else name for at in range(width)]
        return [
            _StoredColumn(each, member, dtype, rows, start + at * rows * item, item)
            if by_columns
            else _StoredColumn(each, member, dtype, rows, start, width * item, at * item)
            for at, each in enumerate(names)
        ]

    @contextmanager
    def _open(self, member: str | None) -> Iterator[IO[bytes]]:
        with ExitStack() as stack:
            file = stack.enter_context(self.stream.open())
            if member:
                from zipfile import ZipFile

                file = stack.enter_context(ZipFile(file).open(member))
            yield file

    def _read(self, selection: Selection, whole: bool) -> Iterator[Stored]:
        columns = {at: self._columns[at] for at in indices_of(selection)}
        first = next(iter(columns.values()))
        for at, each in columns.items():
            where = Place(self.stream.name, column=each.name or at + 1)
            if each.dtype.hasobject:
                problem = "holds pickled Python objects, which are never loaded; save plain numbers"
                raise FileError(where, problem)
            if _arrow_type(each.dtype) == pa.null():
                raise FileError(where, f"has the type {each.dtype}, which cannot be read")
            if each.rows != first.rows:
                problem = f"has {counted(each.rows, 'row')} but {first.name!r} has {first.rows:,}"
                raise FileError(where, problem)

        widest = max(each.stride for each in columns.values())
        step = max(1, min(BATCH_ROWS, _BATCH_BYTES // widest))
        if whole and all(_is_plain(each) for each in columns.values()):
            step = max(1, first.rows)  # Then nothing needs another copy.
        with ExitStack() as stack:
            files = {
                at: stack.enter_context(self._open(each.member)) for at, each in columns.items()
            }
            for at, file in files.items():
                file.seek(columns[at].start)
            for done in range(0, first.rows, step):
                rows = min(step, first.rows - done)
                self._advance(done + rows, first.rows)
                yield {at: _next_rows(files[at], each, rows) for at, each in columns.items()}


def _is_plain(column: _StoredColumn) -> bool:
    return (
        column.dtype.kind in "iuf" and column.stride == column.dtype.itemsize and not column.member
    )


def _next_rows(file: Any, column: _StoredColumn, rows: int) -> pa.Array:
    stored = np.empty(rows * column.stride, np.uint8)
    if file.readinto(stored) != len(stored):
        raise EOFError("the array ends early")
    values: NDArray[Any] = np.ndarray(rows, column.dtype, stored, column.within, (column.stride,))
    values = np.require(values, _as_arrow_has_it(column.dtype), ["C", "A"])
    if values.dtype.kind in "biuf":
        return from_numpy(values)
    # Arrow would end bytes at their first NUL.
    return pa.array(values.tolist() if values.dtype.kind == "S" else values)


def _as_arrow_has_it(dtype: np.dtype[Any]) -> np.dtype[Any]:
    """In this machine's byte order, with months as days and hours as seconds."""
    if dtype.kind != "M":
        return dtype.newbyteorder("=")
    return np.promote_types(dtype, "M8[D]" if np.datetime_data(dtype)[0] in "YMWD" else "M8[s]")


def _arrow_type(dtype: np.dtype[Any]) -> pa.DataType:
    """The null type stands for any that Arrow lacks."""
    try:
        return pa.from_numpy_dtype(_as_arrow_has_it(dtype))
    except (pa.ArrowException, TypeError):
        return pa.null()
