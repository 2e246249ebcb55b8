"""Rows that come batch by batch: read once, or kept in a temporary file for several passes."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from itertools import groupby
from operator import attrgetter, itemgetter
from typing import Any, Protocol

import numpy as np

from ctrmetrics import _kernels
from ctrmetrics._batching import gathered
from ctrmetrics._engine.estimate.ranks.sketches import Sketches
from ctrmetrics._engine.estimate.source import RowSource, Sums, Task, fold_batches, refuse_batches
from ctrmetrics._engine.request import Request
from ctrmetrics._engine.rows import packing
from ctrmetrics._engine.rows.batch import Batch, concatenate
from ctrmetrics._engine.rows.input_summary import CategoryValues, InputSummary
from ctrmetrics._engine.rows.roles import GROUPS, QUERIES
from ctrmetrics._engine.sources.buckets import (
    NO_LARGE_GROUPS,
    LargeGroups,
    Unpacker,
    assign_buckets,
    query_hashes,
    refuse_large_queries,
)
from ctrmetrics._engine.sources.spill import Spill, StoredBatch, rows_in
from ctrmetrics._inputs.fingerprints import Fingerprints
from ctrmetrics._inputs.slicing import narrowed

# Groups are hashed into this many buckets, and a bucket that exceeds a batch is split again in the
# same way. With more buckets, a batch would leave smaller pieces, and reading those would be slow.
_BUCKETS = 64
# The hashes have enough bits for this many splits.
_MOST_SPLITS = 5
#: One row in this many is sampled. A group with `DRAWS_IN_LARGE_GROUP` sampled rows is large:
#: it has about as many rows as one batch holds.
ROWS_PER_DRAW = 1 << 14
DRAWS_IN_LARGE_GROUP = 64


class Chunk(Protocol):
    """Some of the user's rows, not yet validated."""

    @property
    def columns(self) -> Mapping[str, Any]:
        """The columns, under the keys of a `Layout`."""

    def place_of(self, key: str, row: int) -> str:
        """Say in words where one cell of this chunk is in the user's table."""

    def explained(self) -> AbstractContextManager[None]:
        """A context that adds that place to any `InputError`."""


class _Streamed(RowSource):
    """Rows that are validated one chunk at a time."""

    def __init__(self, request: Request) -> None:
        refuse_batches(request)
        self._request = request
        self.summary = InputSummary({key: CategoryValues() for key in request.layout.categories})

    def _pack(self, chunk: Chunk) -> Batch:
        """Validate one chunk, and give its slices the codes that all chunks share."""
        layout = self._request.layout
        with chunk.explained():
            rows = packing.pack(chunk.columns, layout, self.summary.rows)
            self.summary.add(rows.summary, lambda run, row: chunk.place_of(layout.scores[run], row))
        take, categories = _kernels.active().take, self.summary.categories
        shared_codes = {key: categories[key].add(values) for key, values in rows.categories.items()}
        # The codes are stored in the fewest bytes. Batches of different widths can be joined.
        return rows.batch.with_columns(
            {
                key: take(narrowed(codes, self.summary.code_counts[key]), rows.batch.columns[key])
                for key, codes in shared_codes.items()
            }
        )


class SinglePass(_Streamed):
    """Rows that can be folded only once, so there are no intervals and no whole groups."""

    def __init__(self, chunks: Iterable[Chunk], request: Request) -> None:
        super().__init__(request)
        for metric in request.metrics:
            if metric.needs in ("groups", "queries"):
                raise ValueError(
                    f"{metric.title} needs all the rows of each group together. Streaming without "
                    "intervals writes no temporary file, so it cannot bring those rows together; "
                    "keep the intervals, or leave out the groups"
                )
        self._chunks = chunks

    def fold(self, tasks: Sequence[Task[Sums]], *, whole_groups: bool) -> list[Sums]:
        return fold_batches(self._batches(), tasks)

    def _batches(self) -> Iterator[Batch]:
        """Read each batch by what the rows so far have shown."""
        took_signs_for_classes = False
        packed_chunks = map(self._pack, self._chunks)
        for packed in map(concatenate, gathered(packed_chunks, len, packing.BATCH_ROWS)):
            if took_signs_for_classes and self.summary.has_numeric_labels:
                raise ValueError(
                    "the first labels are all -1 or +1, and a single pass took them for two "
                    "classes, but later labels are other numbers; keep the intervals"
                )
            took_signs_for_classes = self.summary.has_sign_labels
            unpacker = Unpacker.of(self._request.layout, self.summary)
            yield from unpacker.batches([packed], whole_groups=False)

    def ranking_method(self, request: Request) -> Sketches:
        return Sketches()


class _IdSample:
    """The groups and the queries of a few rows, drawn at random."""

    def __init__(self) -> None:
        self.groups: list[Fingerprints] = []
        self.queries: list[Fingerprints] = []
        self._random = np.random.default_rng(0)

    def draw_from(self, packed: Batch) -> None:
        """Add some of the batch's rows to the sample."""
        if GROUPS in packed.columns:
            draws = self._random.binomial(len(packed), 1 / ROWS_PER_DRAW)
            rows = self._random.integers(len(packed) or 1, size=draws)
            self.groups.append(packing.ids_of(packed, GROUPS).take(rows))
            queries = packed.columns[QUERIES][rows] if QUERIES in packed.columns else None
            self.queries.append(query_hashes(self.groups[-1].low, queries))


class _Buckets:
    """Packed rows in the file, in buckets that each hold whole groups."""

    def __init__(self, spill: Spill, splits: int = 1) -> None:
        self._spill, self._splits = spill, splits
        self._pieces: list[list[StoredBatch]] = [[] for _ in range(_BUCKETS)]

    def add(self, packed: Batch, large: LargeGroups) -> None:
        """Write a piece of each bucket. The rows of ``large`` groups go to all the buckets."""
        buckets = assign_buckets(packed, _BUCKETS**self._splits, large) & np.uint32(_BUCKETS - 1)
        offsets, packed = packed.sorted_by(buckets, _BUCKETS)
        written = self._spill.write(packed, offsets.tolist())
        for pieces, piece in zip(self._pieces, written, strict=True):
            if piece.rows:
                pieces.append(piece)

    def fitting(self, large: LargeGroups) -> Iterator[list[StoredBatch]]:
        """The pieces of each bucket. A bucket that exceeds a batch is split first."""
        all_rows = sum(map(rows_in, self._pieces))
        while self._pieces:
            pieces = self._pieces.pop()
            # If most of a bucket stayed together when it was split, that part is one group.
            is_one_group = self._splits > 1 and 2 * rows_in(pieces) > all_rows
            if (
                rows_in(pieces) <= packing.BATCH_ROWS
                or is_one_group
                or self._splits == _MOST_SPLITS
            ):
                yield pieces
                continue
            parts = _Buckets(self._spill, self._splits + 1)
            for some in _in_batches(pieces):
                parts.add(self._spill.take(some).result(), large)
            yield from parts.fitting(large)


def _in_batches(pieces: Iterable[StoredBatch]) -> Iterator[list[StoredBatch]]:
    """Cut some pieces into lists that each have about as many rows as a batch."""
    return gathered(pieces, attrgetter("rows"), packing.BATCH_ROWS)


def _joined(buckets: Iterable[list[StoredBatch]]) -> Iterator[list[StoredBatch]]:
    """Join neighbouring buckets, as long as they fit in one batch."""
    pieces: list[StoredBatch] = []
    rows = 0
    for bucket in buckets:
        if pieces and rows + rows_in(bucket) > packing.BATCH_ROWS:
            yield pieces
            pieces, rows = [], 0
        pieces += bucket
        rows += rows_in(bucket)
    yield pieces


class Spilled(_Streamed):
    """Rows in a temporary file. Their groups are brought together once, for all the passes.

    Call `add` with each chunk, and then `finish`. The rows can then be folded until `close`.
    """

    def __init__(self, request: Request) -> None:
        super().__init__(request)
        self._spill, self._sample = Spill(), _IdSample()
        # Small chunks wait here, and are written together.
        self._waiting: list[Batch] = []
        self._written_rows = 0
        self._buckets = _Buckets(self._spill)
        #: With groups, the finished batches. Without groups, the packed rows as they came.
        self._batches: list[StoredBatch] = []

    def add(self, chunk: Chunk) -> None:
        """Validate the chunk, and keep its rows."""
        self._waiting.append(self._pack(chunk))
        self._sample.draw_from(self._waiting[-1])
        if self.summary.rows - self._written_rows >= packing.BATCH_ROWS:
            self._write_waiting()

    def finish(self) -> None:
        """Write the last rows, and bring each group's rows together."""
        large = LargeGroups.among(self._sample.groups, DRAWS_IN_LARGE_GROUP)
        if large.count and self._request.ranks_queries:
            rows = ROWS_PER_DRAW * DRAWS_IN_LARGE_GROUP
            refuse_large_queries(self._sample.queries, DRAWS_IN_LARGE_GROUP, rows)
        self.large_groups = large.count
        self._unpacker = Unpacker.of(self._request.layout, self.summary, large)
        if self._waiting:
            self._write_waiting()
        reads = (
            (number, self._spill.take(some))
            for number, pieces in enumerate(_joined(self._buckets.fitting(large)))
            for some in _in_batches(pieces)
        )
        # To find the end of one batch's reads, `groupby` starts the first read of the next batch.
        for _, of_batch in groupby(reads, itemgetter(0)):
            parts = (read.result() for _, read in of_batch)
            for batch in self._unpacker.batches(parts, whole_groups=True):
                self._batches += self._spill.write(batch, [0, len(batch)])
                del batch  # This frees its memory before the next batch is read.
        self._spill.wait()

    def close(self) -> None:
        """Delete the temporary file."""
        self._spill.close()

    def _write_waiting(self) -> None:
        """Write the rows that are waiting."""
        packed, self._waiting = concatenate(self._waiting), []
        self._written_rows = self.summary.rows
        if self._request.has_groups:
            self._buckets.add(packed, NO_LARGE_GROUPS)
        else:
            self._batches += self._spill.write(packed, [0, len(packed)])

    def fold(self, tasks: Sequence[Task[Sums]], *, whole_groups: bool) -> list[Sums]:
        # Reading one batch ahead would add its memory to the peak, which is during the passes.
        batches: Iterable[Batch] = (self._spill.read([batch]).result() for batch in self._batches)
        if not self._request.has_groups:
            batches = self._unpacker.batches(batches, whole_groups=whole_groups)
        return fold_batches(batches, tasks) if tasks else []
