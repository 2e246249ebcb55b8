"""Batches in a temporary file, whose space is used again once a batch is released."""

import os
import tempfile
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from contextvars import copy_context
from itertools import accumulate, groupby, pairwise
from typing import NamedTuple, TypeVar

import numpy as np

from ctrmetrics._engine.rows.batch import Batch, concatenate
from ctrmetrics._kernels import Array

Result = TypeVar("Result")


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


def rows_in(pieces: Iterable[StoredBatch]) -> int:
    """The number of rows in some stored batches."""
    return sum(piece.rows for piece in pieces)


class Spill:
    """A file without a name, which only its owner can read. It never outlives the process.

    One thread does the reads and the writes in the order of the calls, while the kernels work.
    """

    def __init__(self) -> None:
        # tempfile would silently use another folder if it cannot write to TMPDIR.
        self._folder = os.environ.get("TMPDIR") or tempfile.gettempdir()
        with self._explained():
            self._file = tempfile.TemporaryFile(prefix="ctrmetrics-", dir=self._folder)  # noqa: SIM115
        self._free: list[_Extent] = []
        self._size = 0
        self._thread = ThreadPoolExecutor(1, thread_name_prefix="ctrmetrics-spill")
        self._last_write: Future[None] = self._submit(self._write, [], [], [])

    def _submit(self, job: Callable[..., Result], *arguments: object) -> Future[Result]:
        """Run a job after all the earlier ones, with the caller's backend."""
        try:
            return self._thread.submit(copy_context().run, job, *arguments)
        except RuntimeError:
            # Executors refuse work once the main thread has returned, while other threads go on.
            self._thread.shutdown()
        done: Future[Result] = Future()
        done.set_result(job(*arguments))
        return done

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

    def write(self, batch: Batch, offsets: Sequence[int]) -> list[StoredBatch]:
        """Store the rows from each offset to the next as a batch of their own.

        The caller must not change the batch's arrays afterwards.
        """
        self.wait()
        template, columns = batch.map_columns(lambda column: column[:0].copy()), batch.columns
        row_bytes = sum(column.itemsize for column in columns.values())
        stored = [
            StoredBatch(template, end - start, tuple(self._allocate((end - start) * row_bytes)))
            for start, end in pairwise(offsets)
        ]
        self._last_write = self._submit(self._write, [*columns.values()], offsets, stored)
        return stored

    def wait(self) -> None:
        """Wait for the last write, and raise its error if it failed."""
        self._last_write.result()

    def read(self, pieces: Sequence[StoredBatch]) -> Future[Batch]:
        """Start to read some batches back, end to end as one."""
        # Pieces with the same columns are read straight into one batch. Its memory is allocated by
        # the calling thread, since an allocator would keep the other thread's memory apart.
        runs = [[*alike] for _, alike in groupby(pieces, _types_of)]
        return self._submit(self._read, runs, [*map(_room_for, runs)], self._last_write)

    def take(self, pieces: Sequence[StoredBatch]) -> Future[Batch]:
        """Start to read some batches for the last time. Later batches may overwrite them."""
        self._free += (extent for piece in pieces for extent in piece.extents)
        return self.read(pieces)

    def _write(
        self, columns: list[Array], offsets: Sequence[int], pieces: list[StoredBatch]
    ) -> None:
        with self._explained():
            for start, piece in zip(offsets, pieces, strict=False):
                for data in self._visit(columns, start, piece):
                    self._file.write(data)
            self._file.flush()

    def _read(
        self, runs: list[list[StoredBatch]], batches: list[Batch], last_write: Future[None]
    ) -> Batch:
        last_write.result()
        for pieces, batch in zip(runs, batches, strict=True):
            starts = accumulate((piece.rows for piece in pieces), initial=0)
            for start, piece in zip(starts, pieces, strict=False):
                for data in self._visit(batch.columns.values(), start, piece):
                    if self._file.readinto(data) != len(data):
                        raise OSError(f"a temporary file in {self._folder} was cut short")
        return concatenate(batches)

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

    def _visit(
        self, columns: Iterable[Array], start: int, piece: StoredBatch
    ) -> Iterator[memoryview]:
        """The bytes of a piece's rows, cut where its extents end. The file is at their position."""
        unvisited = deque(column[start : start + piece.rows].data.cast("B") for column in columns)
        for position, size in piece.extents:
            self._file.seek(position)
            while size:
                data = unvisited.popleft()
                if len(data) > size:
                    unvisited.appendleft(data[size:])
                yield data[:size]
                size -= min(size, len(data))

    def close(self) -> None:
        """Close the file, which deletes it."""
        self._thread.shutdown(cancel_futures=True)
        # Closing flushes again, and what a full disk left unwritten is of no use now.
        with suppress(OSError):
            self._file.close()


def _types_of(piece: StoredBatch) -> list[object]:
    """The key and the type of each column."""
    return [(key, column.dtype) for key, column in piece.template.columns.items()]


def _room_for(pieces: Sequence[StoredBatch]) -> Batch:
    """A batch that can hold some pieces with the same columns. Its values are arbitrary."""
    rows = rows_in(pieces)
    return pieces[-1].template.map_columns(lambda column: np.empty(rows, column.dtype))
