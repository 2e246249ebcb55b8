"""Divides the rows into shards that each fit in one task.

The plan comes from a sample of the rows. The sample affects the sizes of the shards, but never the
result of an exact metric.

Small groups are hashed into buckets. For an exact metric, a large group is cut at pivots, which
are scores from the sample. Its shards alternate: the scores below the first pivot, the scores equal
to the first pivot, the scores between the first two pivots, and so on. A common score is almost
always a pivot, and rows that equal a pivot only need to be counted. For the AUC, all rows form one
large group.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise

import numpy as np
import pyarrow as pa
from pyspark.sql import DataFrame

from ctrmetrics import _kernels
from ctrmetrics._engine.rows.roles import GROUPS
from ctrmetrics._engine.sources.buckets import (
    LargeGroups,
    query_hashes,
    refuse_large_queries,
)
from ctrmetrics._inputs.fingerprints import Fingerprints, fingerprints
from ctrmetrics._kernels import Array
from ctrmetrics.errors import InputError
from ctrmetrics.spark.columns import SCORES
from ctrmetrics.spark.packed_rows import (
    Batches,
    PackedRow,
    collect,
    map_partitions,
    pickled,
    unpickled,
)
from ctrmetrics.spark.scores import sort_keys

# The target size of a shard. It takes some tens of megabytes, and under a second to rank.
ROWS_PER_SHARD = 1 << 22
# With this many sampled rows for each shard, a shard's size misses the target by about an eighth.
SAMPLES_PER_SHARD = 64
# Spark assigns buckets to tasks by a hash. With few tasks, several buckets each even out the load.
_BUCKETS_PER_TASK = 8
_FEW_TASKS = 64


@dataclass(frozen=True, eq=False)
class ShardPlan:
    """Assigns rows to shards. The buckets come first, then each large group's ascending ranges."""

    #: The number of tasks after the shuffle.
    tasks: int
    #: The number of shards that hold small groups.
    buckets: int
    #: The groups that are too large for a bucket. It is ``None`` when the rows have no groups.
    large: LargeGroups | None
    #: The sorted pivots of each large group. Only exact metrics have pivots.
    pivots: list[Array]

    @cached_property
    def starts(self) -> Array:
        """The first shard of each large group, followed by the total number of shards."""
        return np.cumsum([self.buckets, *(2 * len(pivots) + 1 for pivots in self.pivots)])

    @cached_property
    def tied(self) -> Array:
        """For each shard, whether its rows all equal a pivot."""
        ranges = (np.arange(2 * len(pivots) + 1) % 2 == 1 for pivots in self.pivots)
        return np.concatenate([np.zeros(self.buckets, bool), *ranges])

    def shards_of(self, groups: Fingerprints | None, keys: Array) -> Array:
        """Return each row's shard. ``keys`` are the `sort_keys` of the scores."""
        if groups is None or self.large is None:
            return _ranges_of(keys, self.pivots[0])
        shards = _kernels.active().hash_buckets(groups.low, self.buckets)
        for group, rows in enumerate(_members(self.large, groups)):
            shards[rows] = self.starts[group] + _ranges_of(keys[rows], self.pivots[group])
        return shards


def _ranges_of(keys: Array, pivots: Array) -> Array:
    """Return each key's range: 2i + 1 if it equals pivot i, and 2i if it is just below."""
    if not len(pivots):
        return np.zeros(len(keys), np.uint32)
    below = pivots.searchsorted(keys)
    return np.asarray(2 * below.astype(np.uint32) + (pivots.take(below, mode="clip") == keys))


def _members(large: LargeGroups, groups: Fingerprints) -> list[Array]:
    """Return the row numbers of each large group."""
    if not large.count:
        return []
    rows = [np.arange(len(groups.low), dtype=np.uint32)]
    offsets, (order,) = _kernels.active().sort_by_code(large.codes(groups), large.count + 1, rows)
    return [order[start:end] for start, end in pairwise(offsets[:-1].tolist())]


def plan_groups(ids: DataFrame, *, whole_queries: bool = False) -> ShardPlan:
    """Count the rows, and find the large groups.

    The first column of ``ids`` holds the groups. A second column, if any, holds the queries. With
    ``whole_queries``, a query that is too large for one shard raises an error.
    """
    tasks = _count_tasks(ids)
    batches = _sample(ids) if tasks > 1 else []
    sampled = [list(map(_fingerprints_of, batch.columns)) for batch in batches]
    # Several groups of up to half a shard can share a bucket without making it too large.
    half_shard = SAMPLES_PER_SHARD // 2
    large = LargeGroups.among((columns[0] for columns in sampled), half_shard)
    if whole_queries:
        hashes = (
            query_hashes(groups.low, queries[0].low if queries else None)
            for groups, *queries in sampled
            if all(len(column.low) for column in (groups, *queries))
        )
        refuse_large_queries(hashes, half_shard, ROWS_PER_SHARD // 2)
    buckets = tasks * _BUCKETS_PER_TASK if 1 < tasks < _FEW_TASKS else tasks
    return ShardPlan(tasks, buckets, large, [])


def plan_exact(frame: DataFrame) -> ShardPlan:
    """Plan the shards of an exact AUC or GAUC. The frame's columns are named by their keys."""
    if GROUPS not in frame.columns:
        tasks = _count_tasks(frame)
        sample = _sample(frame.select(SCORES)) if tasks > 1 else []
        keys = sort_keys(pa.Table.from_batches(sample)[0]) if sample else np.empty(0)
        return ShardPlan(tasks, 0, None, [_pivots(keys)])
    plan = plan_groups(frame.select(GROUPS))
    if not (plan.large and plan.large.count):
        return plan
    sample = _sample(frame.select(SCORES, GROUPS))
    if not sample:
        return replace(plan, pivots=[np.empty(0)] * plan.large.count)
    scores, ids = pa.Table.from_batches(sample).columns
    keys = sort_keys(scores)
    members = _members(plan.large, _fingerprints_of(ids.combine_chunks()))
    return replace(plan, pivots=[_pivots(keys[rows]) for rows in members])


def _count_tasks(frame: DataFrame) -> int:
    """Count the rows, and return the number of tasks that they need."""
    return max(math.ceil(frame.count() / ROWS_PER_SHARD), 1)


def _fingerprints_of(ids: pa.Array) -> Fingerprints:
    """Fingerprint sampled ids. A bad id is left for the main pass, which knows its row number."""
    try:
        return fingerprints(ids, GROUPS)
    except InputError:
        return Fingerprints(np.empty(0, np.uint64), None)


def _sample(frame: DataFrame) -> list[pa.RecordBatch]:
    """Draw a sample in the JVM. It returns as packed rows, because Spark 3.5 has no ``toArrow``."""
    sample = frame.sample(fraction=SAMPLES_PER_SHARD / ROWS_PER_SHARD, seed=0).dropna()
    return list(map(unpickled, collect(map_partitions(sample, _pack_batches))))


def _pack_batches(batches: Batches) -> Iterator[PackedRow]:
    """Make a packed row of each batch that has rows."""
    return (pickled(0, batch) for batch in batches if len(batch))


def _pivots(sampled_keys: Array) -> Array:
    """Return the sampled keys that divide the rows into shards of the target size."""
    return np.unique(np.sort(sampled_keys)[SAMPLES_PER_SHARD::SAMPLES_PER_SHARD])
