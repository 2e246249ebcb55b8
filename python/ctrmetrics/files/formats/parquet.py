"""Reads Parquet.

This uses pyarrow's reader of single files, because `pyarrow.dataset` and ``read_table`` import
pandas. Even that reader is slow to import, so it is imported only when a Parquet file is opened.
"""

from collections import Counter
from collections.abc import Iterator
from functools import cached_property
from itertools import chain, takewhile

import pyarrow as pa

from ctrmetrics.files.columns.nested import format_path, type_at
from ctrmetrics.files.formats.columnar import BATCH_ROWS, ColumnarFile, Stored, indices_of
from ctrmetrics.files.formats.periods import mark_int96
from ctrmetrics.files.formats.reader import RowIndex, Selected, Selection
from ctrmetrics.files.locations import FileError, Place
from ctrmetrics.files.storage.streams import Stream
from ctrmetrics.files.threads import map_in_order

# With a buffer, a column is read a page at a time rather than a row group at a time.
_PAGE_BUFFER_BYTES = 1 << 20

# With fewer rows, handing the columns to pyarrow's threads takes longer than decoding them.
_ROWS_FOR_THREADS = 1 << 18

# In nanoseconds, Spark's timestamps wrap around outside the years 1677 to 2262.
_INT96_UNIT = "us"


class ParquetFile(ColumnarFile):
    """One Parquet file."""

    def __init__(self, stream: Stream) -> None:
        from pyarrow import parquet

        super().__init__(stream)
        with stream.open() as file:
            opened = parquet.ParquetFile(file, coerce_int96_timestamp_unit=_INT96_UNIT)
            self._metadata = opened.metadata
            self._use(mark_int96(opened))
            data_end = self._data_end()
            if data_end:
                self._refuse_several(file, min(data_end, file.size()), b"PAR1PAR1")

    @cached_property
    def row_index(self) -> RowIndex | None:
        """The row labels, from a stored column or from pandas' metadata."""
        return super().row_index or self._pandas_index(lambda: self._metadata.num_rows)

    def _data_end(self) -> int:
        """Return the byte at which the last column chunk ends, or 0 if there is none."""
        if not self._metadata.num_row_groups or not self._metadata.num_columns:
            return 0
        group = self._metadata.row_group(self._metadata.num_row_groups - 1)
        last = group.column(group.num_columns - 1)
        return int(
            (last.dictionary_page_offset or last.data_page_offset) + last.total_compressed_size
        )

    def _read(self, selection: Selection, whole: bool) -> Iterator[Stored]:
        """Yield the batches of every row group, and check the total number of rows."""
        name_counts = Counter(self.names)
        for name in (self.names[index] for index in indices_of(selection)):
            if name_counts[name] > 1:
                place = Place(self.stream.name, column=name)
                raise FileError(place, "is the name of several columns")

        groups = range(self._metadata.num_row_groups)
        batches: Iterator[Stored]
        if whole:
            decoded = map_in_order(lambda group: list(self._read_group(group, selection)), groups)
            batches = chain.from_iterable(decoded)
        else:
            batches = (batch for group in groups for batch in self._read_group(group, selection))
        rows, expected = 0, self._metadata.num_rows
        for batch in batches:
            rows += len(next(iter(batch.values())))
            self._advance(rows, expected)
            yield batch
        if rows != expected:
            problem = f"is damaged: it holds {rows:,} of its {expected:,} rows"
            raise FileError(Place(self.stream.name), problem)

    def _read_group(self, group: int, selection: Selection) -> Iterator[Stored]:
        """Yield the batches of one row group."""
        from pyarrow import parquet

        paths = sorted(set(map(self._path, selection.values())))
        use_threads = self._metadata.row_group(group).num_rows >= _ROWS_FOR_THREADS
        # A reader is not safe to share between threads.
        with self.stream.open() as file:
            reader = parquet.ParquetFile(
                file,
                metadata=self._metadata,
                buffer_size=_PAGE_BUFFER_BYTES,
                pre_buffer=False,
                page_checksum_verification=True,
                coerce_int96_timestamp_unit=_INT96_UNIT,
            )
            for batch in reader.iter_batches(BATCH_ROWS, [group], paths, use_threads):
                yield {index: batch[self.names[index]] for index in indices_of(selection)}

    def _path(self, selected: Selected) -> str:
        """Return the Parquet path to decode for a column. In a struct, it is just one field."""
        fields = tuple(takewhile(lambda step: isinstance(step, str), selected.steps))
        if type_at(self._schema.field(selected.file_index).type, fields) == pa.null():
            fields = ()
        return format_path(self.names[selected.file_index], fields)
