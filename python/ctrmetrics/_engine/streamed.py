"""Rows that come batch by batch: passed over once, or kept in a temporary file for more passes."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, closing, contextmanager
from functools import partial
from typing import Any, Literal, Protocol

import numpy as np

from ctrmetrics._batching import gathered
from ctrmetrics._engine import packing
from ctrmetrics._engine.packing import LOW, LargeGroups, Packed, Unpacker
from ctrmetrics._engine.request import Request
from ctrmetrics._engine.source import RowSource, Sums, Task
from ctrmetrics._engine.spill import Spill
from ctrmetrics._engine.survey import SliceValues, Survey

# Groups are hashed into this many. Past so many samples' worth of rows, a sample grows with them.
_BUCKETS = 4096
#: One row in this many is looked at for large groups, and so many of them make a group large.
ROWS_PER_LOOK = 1 << 14
LOOKS_IN_LARGE_GROUP = 64


class Chunk(Protocol):
    """Some of the user's rows, with their columns under the keys of a `Layout`."""

    @property
    def columns(self) -> Mapping[str, Any]: ...

    def place_of(self, key: str, row: int) -> str: ...

    def explained(self) -> AbstractContextManager[None]:
        """Says where in the user's table an `InputError` of this chunk lies."""


@contextmanager
def streamed(chunks: Iterable[Chunk], request: Request) -> Iterator[RowSource]:
    source = _SinglePass(chunks, request)
    if request.intervals:
        with closing(Spill(_BUCKETS if request.has_groups else 1)) as spill:
            yield _Spilled(source, spill)
    elif needing := [metric.title for metric in request.metrics if metric.needs == "groups"]:
        raise ValueError(
            f"{needing[0]} needs each group's rows together, which a single pass with no temporary "
            "files cannot give; keep the intervals, or leave out the groups"
        )
    else:
        yield source


class _SinglePass:
    kind: Literal["single pass"] = "single pass"
    large_groups = 0

    def __init__(self, chunks: Iterable[Chunk], request: Request) -> None:
        self._chunks, self._layout = chunks, request.layout
        self.survey = Survey([SliceValues() for _ in request.layout.by])

    def _pack(self, chunk: Chunk) -> Packed:
        with chunk.explained():
            columns, slicings, facts = packing.pack(chunk.columns, self._layout)
            self.survey.add(facts, partial(self._place_of_score, chunk))
        tables = [known.add(own) for known, own in zip(self.survey.slicings, slicings, strict=True)]
        return packing.recoded(columns, tables)

    def _place_of_score(self, chunk: Chunk, model: str, row: int) -> str:
        return chunk.place_of(self._layout.scores[model], row)

    def packed(self) -> Iterator[Packed]:
        return map(
            packing.joined,
            gathered(map(self._pack, self._chunks), packing.size, packing.SAMPLE_ROWS),
        )

    def unpacker(self, large: LargeGroups | None = None) -> Unpacker:
        return Unpacker(
            list(self._layout.scores), [len(each.values) for each in self.survey.slicings], large
        )

    def fold(self, task: Task, *, whole_groups: bool) -> Sums:
        sums = Sums()
        for packed in self.packed():
            for sample in self.unpacker().samples([packed], whole_groups=False):
                task(sample, sums)
        return sums


class _Spilled:
    kind: Literal["stored"] = "stored"

    def __init__(self, source: _SinglePass, spill: Spill) -> None:
        looks, random = [], np.random.default_rng(0)
        for packed in source.packed():
            rows = packing.size(packed)
            offsets = np.array([0] + [rows] * len(spill.bucket_rows))
            if LOW in packed:
                seen = random.integers(rows or 1, size=random.binomial(rows, 1 / ROWS_PER_LOOK))
                looks.append(packing.groups_of(packed).take(seen))
                offsets, packed = packing.sorted_by(
                    packed, packing.hash_buckets(packed[LOW], _BUCKETS), _BUCKETS
                )
            spill.write(packed, offsets)
        large = LargeGroups.among(looks, LOOKS_IN_LARGE_GROUP)
        self.survey, self.large_groups = source.survey, large.count
        self._spill, self._unpacker = spill, source.unpacker(large)

    def fold(self, task: Task, *, whole_groups: bool) -> Sums:
        sums, rows = Sums(), self._spill.bucket_rows
        every = list(range(len(rows)))
        for buckets in gathered(every, rows.item, packing.SAMPLE_ROWS) if whole_groups else [every]:
            parts = self._spill.read(buckets[0], buckets[-1] + 1)
            for sample in self._unpacker.samples(parts, whole_groups=whole_groups):
                task(sample, sums)
                del sample  # before the next one is read
        return sums
