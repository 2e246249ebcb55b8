"""Batches in a temporary file, whose space is used again once a batch is released."""

import os
import tempfile
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from ctrmetrics._engine.rows.batch import Batch
from ctrmetrics._kernels import Array


class _Extent(NamedTuple):
    """Consecutive bytes of the file."""

    position: int
    size: int


class StoredBatch(NamedTuple):
    """Where a batch is in the file. Its columns follow one another through the ``extents``."""

    #: The batch without any rows.
    template: Batch
    rows: int
    extents: tuple[_Extent, ...]


class Spill:
    """A file without a name, which only its owner can read. It never outlives the process."""

    def __init__(self) -> None:
        # tempfile would silently use another folder if it cannot write to TMPDIR.
        self._folder = os.environ.get("TMPDIR") or tempfile.gettempdir()
        with self._explained():
            self._file = tempfile.TemporaryFile(prefix="ctrmetrics-", dir=self._folder)  # noqa: SIM115
        self._free: list[_Extent] = []
        self._size = 0

    @contextmanager
    def _explained(self) -> Iterator[None]:
        """Add the folder, and what to do, to an error of the operating system."""
        try:
            yield
        except OSError as error:
            problem = f"cannot write temporary files in {self._folder}: {error.strerror}"
            raise OSError(
                error.errno, f"{problem}; set TMPDIR to a folder with free space"
            ) from None

    def write(self, batch: Batch, offsets: Iterable[int]) -> list[StoredBatch]:
        """Store the rows from each offset to the next as a batch of their own."""
        template, stored = batch.map_columns(lambda column: column[:0].copy()), []
        with self._explained():
            for start, end in pairwise(offsets):
                columns = [column[start:end] for column in batch.columns.values()]
                extents = tuple(self._allocate(sum(column.nbytes for column in columns)))
                for data in self._visit(columns, extents):
                    self._file.write(data)
                stored.append(StoredBatch(template, end - start, extents))
            self._file.flush()
        return stored

    def read(self, stored: StoredBatch) -> Batch:
        """Read one batch back."""
        batch = stored.template.map_columns(lambda column: np.empty(stored.rows, column.dtype))
        for data in self._visit(batch.columns.values(), stored.extents):
            if self._file.readinto(data) != len(data):
                raise OSError(f"a temporary file in {self._folder} was cut short")
        return batch

    def take(self, stored: StoredBatch) -> Batch:
        """Read a batch for the last time. Later batches may overwrite it."""
        self._free += stored.extents
        return self.read(stored)

    def _allocate(self, size: int) -> Iterator[_Extent]:
        """Find room for so many bytes: in the free extents first, and then at the file's end."""
        while size and self._free:
            position, room = self._free.pop()
            if room > size:
                self._free.append(_Extent(position + size, room - size))
            yield _Extent(position, min(room, size))
            size -= min(room, size)
        if size:
            yield _Extent(self._size, size)
            self._size += size

    def _visit(self, columns: Iterable[Array], extents: Iterable[_Extent]) -> Iterator[memoryview]:
        """Cut the columns' bytes where the extents end. The file is at each piece's position."""
        unvisited = deque(column.view(np.uint8).data for column in columns)
        for position, size in extents:
            self._file.seek(position)
            while size:
                data = unvisited.popleft()
                if len(data) > size:
                    unvisited.appendleft(data[size:])
                yield data[:size]
                size -= min(size, len(data))

    def close(self) -> None:
        """Close the file, which deletes it."""
        # Closing flushes again, and what a full disk left unwritten is of no use now.
        with suppress(OSError):
            self._file.close()
