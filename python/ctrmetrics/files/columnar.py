"""Reads Parquet and Arrow IPC files.

`pyarrow.dataset`, and so ``read_table``, imports pandas; the readers of single files do not.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping

import pyarrow as pa

from ctrmetrics.files.cells import BadCell, Selection, convert
from ctrmetrics.files.locations import FileError, Place, Rows
from ctrmetrics.files.streams import Stream
from ctrmetrics.files.threads import ahead

# A few megabytes a column: large enough to hide the cost of a call, small beside a row group.
BATCH_ROWS = 1 << 19

# With a buffer, Parquet is read a page at a time rather than a column chunk at a time.
PAGE_BUFFER_BYTES = 1 << 20

# Arrow's reader does not insist on this, so it takes a stream cut between batches for a whole one.
_END_OF_STREAM = b"\xff\xff\xff\xff\0\0\0\0"


class ColumnarFile(ABC):
    """One file whose columns have types.

    Attributes
    ----------
    position : int
        About how many bytes of the stored file have been read.
    """

    names: tuple[str, ...]

    def __init__(self, stream: Stream) -> None:
        self._name = stream.name
        self._source = stream.seekable()
        self.position = 0

    def batches(self, selection: Selection, *, whole: bool) -> Iterator[Rows]:
        """The selected columns. With ``whole`` the caller keeps them all, so memory may be used."""
        indices = sorted({index for index, _ in selection.values()})
        first = 1
        for batch in self._read(indices, whole):
            if len(batch):
                yield self._rows(dict(zip(indices, batch.columns, strict=True)), selection, first)
            first += len(batch)

    @abstractmethod
    def _read(self, indices: list[int], whole: bool) -> Iterator[pa.RecordBatch]:
        """Batches of just these columns, whose indices rise."""

    def _open(self) -> pa.NativeFile:
        source = self._source
        return pa.OSFile(source) if isinstance(source, str) else pa.BufferReader(source)

    def _rows(self, stored: Mapping[int, pa.Array], selection: Selection, first: int) -> Rows:
        def place(key: str, row: int) -> Place:
            return Place(self._name, row=first + row, column=self.names[selection[key][0]])

        arrays = []
        for key, (index, column) in selection.items():
            try:
                arrays.append(convert(stored[index], column))
            except BadCell as bad:
                raise FileError(place(key, bad.row), bad.problem) from None
        return Rows(pa.Table.from_arrays(arrays, list(selection)), place)


class ParquetFile(ColumnarFile):
    """One Parquet file."""

    def __init__(self, stream: Stream) -> None:
        from pyarrow import parquet

        super().__init__(stream)
        with self._open() as file:
            self._size = file.size()
            opened = parquet.ParquetFile(file)
            self._metadata = opened.metadata
            self.names = tuple(opened.schema_arrow.names)

    def _read(self, indices: list[int], whole: bool) -> Iterator[pa.RecordBatch]:
        names = [self.names[index] for index in indices]
        for name in names:
            if self.names.count(name) > 1:
                raise FileError(Place(self._name, column=name), "is the name of several columns")

        groups = range(self._metadata.num_row_groups)
        if whole:
            futures = ahead(lambda group: list(self._read_group(group, names)), groups)
            batches = (batch for _, future in futures for batch in future.result())
        else:
            batches = (batch for group in groups for batch in self._read_group(group, names))
        rows = 0
        for batch in batches:
            rows += len(batch)
            self.position = self._size * rows // max(self._metadata.num_rows, 1)
            yield batch
        if rows != self._metadata.num_rows:
            problem = f"is damaged: it holds {rows:,} of its {self._metadata.num_rows:,} rows"
            raise FileError(Place(self._name), problem)

    def _read_group(self, group: int, names: list[str]) -> Iterator[pa.RecordBatch]:
        from pyarrow import parquet

        # A reader is not safe to share between threads.
        with self._open() as file:
            reader = parquet.ParquetFile(
                file,
                metadata=self._metadata,
                buffer_size=PAGE_BUFFER_BYTES,
                pre_buffer=False,
                page_checksum_verification=True,
            )
            for batch in reader.iter_batches(BATCH_ROWS, [group], names):
                yield batch.select(names)


class ArrowFile(ColumnarFile):
    """One Arrow IPC file (Feather) or stream."""

    def __init__(self, stream: Stream) -> None:
        super().__init__(stream)
        self._has_footer = stream.start.startswith(b"ARROW1")
        with self._open() as file:
            opener = pa.ipc.open_file if self._has_footer else pa.ipc.open_stream
            self.names = tuple(opener(file).schema.names)

    def _read(self, indices: list[int], whole: bool) -> Iterator[pa.RecordBatch]:
        options = pa.ipc.IpcReadOptions(included_fields=indices)
        with self._open() as file:
            for batch in self._record_batches(file, options):
                # Unlike Parquet, nothing is decoded, so nothing else would notice bad offsets.
                batch.validate(full=True)
                yield batch

    def _record_batches(
        self, file: pa.NativeFile, options: pa.ipc.IpcReadOptions
    ) -> Iterator[pa.RecordBatch]:
        if self._has_footer:
            reader = pa.ipc.open_file(file, options=options)
            for number in range(reader.num_record_batches):
                self.position = file.size() * number // reader.num_record_batches
                yield reader.get_batch(number)
        else:
            for batch in pa.ipc.open_stream(file, options=options):
                self.position = file.tell()
                yield batch
            marker = len(_END_OF_STREAM)
            if file.read_at(marker, file.size() - marker) != _END_OF_STREAM:
                raise FileError(Place(self._name), "is cut short: the stream has no end marker")
