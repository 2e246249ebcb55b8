"""Sends packed rows to buckets by their groups, and makes batches of whole groups from a bucket.

A group that is too large for one batch is spread over all the buckets. Its rows come back in
batches of their own, for `estimate.large_groups`.
"""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace

import numpy as np

from ctrmetrics import _kernels
from ctrmetrics._batching import gathered
from ctrmetrics._engine.rows import packing
from ctrmetrics._engine.rows.batch import Batch, ColumnKey, concatenate
from ctrmetrics._engine.rows.input_summary import InputSummary
from ctrmetrics._engine.rows.labels import with_final_labels
from ctrmetrics._engine.rows.layout import Layout
from ctrmetrics._engine.rows.roles import GROUPS, QUERIES
from ctrmetrics._inputs.fingerprints import Fingerprints
from ctrmetrics._kernels import Array

# An odd number that mixes the bits of the ids that it multiplies.
_MIXER = np.uint64(0x9E3779B97F4A7C15)


def query_hashes(group_low: Array, query_low: Array | None) -> Fingerprints:
    """Good enough to spread and count queries, whose ids may repeat from group to group."""
    hashes = group_low if query_low is None else group_low * _MIXER + query_low
    return Fingerprints(hashes, None)


@dataclass(frozen=True, eq=False)
class LargeGroups:
    """The fingerprints of the groups that one batch could not hold. ``low`` rises."""

    low: Array
    high: Array

    @classmethod
    def among(cls, sampled: Iterable[Fingerprints], least: int) -> "LargeGroups":
        """The groups that occur at least ``least`` times among the ``sampled`` rows."""
        halves = [np.zeros((2, 0), np.uint64)]
        halves += [
            np.array([low, np.zeros_like(low) if high is None else high]) for low, high in sampled
        ]
        low, high = np.hstack(halves)
        distinct, first, counts = np.unique(low, return_index=True, return_counts=True)
        return cls(distinct[counts >= least], high[first[counts >= least]])

    @property
    def count(self) -> int:
        """The number of large groups."""
        return len(self.low)

    def codes(self, groups: Fingerprints) -> Array:
        """Which large group each row is in, or their count for a row that is in none."""
        codes = np.searchsorted(self.low, groups.low).clip(max=self.count - 1)
        high = 0 if groups.high is None else groups.high
        is_large = (self.low[codes] == groups.low) & (self.high[codes] == high)
        return np.where(is_large, codes, self.count).astype(np.uint32)


NO_LARGE_GROUPS = LargeGroups.among([], 1)


def refuse_large_queries(sampled: Iterable[Fingerprints], least: int, rows: int) -> None:
    """Raise an error if a query was sampled ``least`` times, and so has about so many ``rows``."""
    if LargeGroups.among(sampled, least).count:
        raise ValueError(
            f"one query has about {rows:,} rows or more, and top-k metrics need all of them in "
            "memory at once; evaluate in memory, or give ids that tell the ranked lists apart "
            "(query= or --query)"
        )


def assign_buckets(packed: Batch, count: int, large: LargeGroups) -> Array:
    """Each row's bucket. A large group's rows go everywhere, but each query stays whole."""
    groups, hash_buckets = packing.ids_of(packed, GROUPS), _kernels.active().hash_buckets
    buckets = hash_buckets(groups.low, count)
    if large.count:
        rows = np.flatnonzero(large.codes(groups) < large.count)
        if QUERIES in packed.columns:
            hashes = query_hashes(groups.low[rows], packed.columns[QUERIES][rows])
            buckets[rows] = hash_buckets(hashes.low, count)
        else:
            buckets[rows] = rows % count
    return buckets


@dataclass(frozen=True)
class Unpacker:
    """Turns packed rows into the batches that tasks take. It may be sent to another machine."""

    id_count: int
    code_counts: Mapping[ColumnKey, int]
    non_probability_runs: frozenset[str]
    has_numeric_labels: bool
    large: LargeGroups

    @classmethod
    def of(
        cls, layout: Layout, summary: InputSummary, large: LargeGroups = NO_LARGE_GROUPS
    ) -> "Unpacker":
        """For the rows that the summary describes."""
        runs, numeric = summary.non_probability_runs, summary.has_numeric_labels
        return cls(len(layout.ids), summary.code_counts, runs, numeric, large)

    def batches(self, parts: Iterable[Batch], *, whole_groups: bool) -> Iterator[Batch]:
        """With ``whole_groups``, the parts must hold every row of each group that is not large."""
        waiting: list[Batch] = []
        whole_queries = whole_groups and self.id_count > 1
        limit = 2**63 if whole_queries else packing.BATCH_ROWS
        for packed in map(concatenate, gathered(parts, len, limit)):
            packed = replace(
                packed, code_counts=self.code_counts, non_probability_runs=self.non_probability_runs
            )
            packed = with_final_labels(packed, are_numeric=self.has_numeric_labels)
            if self.large.count:
                codes = self.large.codes(packing.ids_of(packed, GROUPS))
                offsets, packed = packed.sorted_by(codes, self.large.count + 1)
                end = int(offsets[self.large.count])
                if end:
                    yield self._of_large_groups(packed.rows(0, end), offsets[:-1], whole_queries)
                # The rest is copied, so that it does not keep the large groups' rows in memory.
                packed = packed.rows(end).map_columns(np.copy)
            if whole_groups and self.id_count:
                waiting.append(packed)
            elif len(packed):
                yield packing.without_ids(packed)
        if sum(map(len, waiting)):
            yield _grouped(waiting)

    def _of_large_groups(self, packed: Batch, offsets: Array, whole_queries: bool) -> Batch:
        """Some rows of the large groups, each of which starts at its offset."""
        groups = _kernels.active().segment_codes(offsets, len(packed))
        batch = packing.without_ids(packed).with_columns({GROUPS: groups})
        if whole_queries:
            by_query = batch.in_runs(QUERIES, packing.ids_of(packed, QUERIES).keys())
            _, batch = by_query.sorted_by(by_query.columns[GROUPS], self.large.count)
        code_counts = {**self.code_counts, GROUPS: self.large.count}
        return replace(batch, code_counts=code_counts, has_split_groups=True)


def _grouped(parts: list[Batch]) -> Batch:
    """Join and group the parts. The list is emptied, to free them before the rows move."""
    packed = concatenate(parts)
    parts.clear()
    return packing.grouped(packed)
