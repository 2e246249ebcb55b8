"""Cuts the rows into pieces that each fit one task, by a sample that affects balance alone.

Small groups are hashed into buckets. A large group is cut at pivots, which are scores from the
sample, into ranges that alternate: below the first pivot, equal to it, between it and the second,
and so on. A common score is all but sure to be a pivot, and rows that equal a pivot need only be
counted. For AUC, all rows are one large group.
"""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import DataFrame, functions

from ctrmetrics._inputs import as_ids
from ctrmetrics._inputs.containers import Array
from ctrmetrics.spark.columns import GROUP, SCORE
from ctrmetrics.spark.scores import sort_keys

BUCKET = "bucket"

# Some tens of megabytes, and a fraction of a second of ranking.
ROWS_PER_PIECE = 1 << 22
# A range's size then strays from the aim by about an eighth.
SAMPLES_PER_PIECE = 64


@dataclass(frozen=True, eq=False)
class Plan:
    """Pieces are numbered from 0: the buckets, then each large group's ranges, rising."""

    #: How many tasks the pieces are worth.
    tasks: int
    buckets: int
    #: The ids of the large groups, or ``None`` when rows are not grouped.
    large: pa.Array | None
    pivots: list[Array]

    @cached_property
    def starts(self) -> Array:
        """Each large group's first piece, and then the number of pieces."""
        return np.cumsum([self.buckets, *(2 * len(pivots) + 1 for pivots in self.pivots)])

    @cached_property
    def tied(self) -> Array:
        """Whether each piece is the rows that equal a pivot."""
        ranges = (np.arange(2 * len(pivots) + 1) % 2 == 1 for pivots in self.pivots)
        return np.concatenate([np.zeros(self.buckets, bool), *ranges])

    def with_buckets(self, frame: DataFrame) -> DataFrame:
        """Add each row's bucket, unless there is no choice."""
        if self.buckets <= 1:
            return frame
        bucket = functions.pmod(functions.xxhash64(GROUP), functions.lit(self.buckets))
        return frame.withColumn(BUCKET, bucket.cast("int"))

    def pieces_of(self, table: pa.Table, keys: Array) -> Array:
        """Return each row's piece. ``keys`` are the `sort_keys` of the scores."""
        if self.large is None:
            return _ranges_of(keys, self.pivots[0])
        pieces = np.zeros(len(table), np.uint32)
        if self.buckets > 1:
            pieces[:] = table[BUCKET].to_numpy()
        if len(self.large):
            found = pc.index_in(table[GROUP], self.large.cast(table[GROUP].type))
            groups = found.fill_null(-1).to_numpy()
            for rows in _rows_by_value(groups):
                if (group := groups[rows[0]]) >= 0:
                    pieces[rows] = self.starts[group] + _ranges_of(keys[rows], self.pivots[group])
        return pieces


def _ranges_of(keys: Array, pivots: Array) -> Array:
    if not len(pivots):
        return np.zeros(len(keys), np.uint32)
    below = pivots.searchsorted(keys)
    return np.asarray(2 * below.astype(np.uint32) + (pivots.take(below, mode="clip") == keys))


def _rows_by_value(values: Array) -> list[Array]:
    grouping = as_ids(values, GROUP).group()
    return np.split(grouping.order, grouping.offsets[1:-1]) if len(values) else []


def make_plan(frame: DataFrame) -> Plan:
    """Count and sample the rows, inside the JVM. Bad values are left for the real pass to find."""
    grouped = GROUP in frame.columns
    rows = frame.count()
    tasks = math.ceil(rows / ROWS_PER_PIECE)
    if tasks <= 1:
        return Plan(1, 1, pa.array([]), []) if grouped else Plan(1, 0, None, [np.empty(0)])
    sample = (
        frame.select(SCORE, *[GROUP] * grouped)
        .sample(fraction=SAMPLES_PER_PIECE / ROWS_PER_PIECE, seed=0)
        .dropna()
        .toArrow()
    )
    keys = sort_keys(sample[SCORE])
    if not grouped:
        return Plan(tasks, 0, None, [_pivots(keys)])
    ids = sample[GROUP].combine_chunks().dictionary_encode()
    codes = ids.indices.to_numpy()
    # A few groups of half a piece may share a bucket and still leave it small.
    is_large = np.bincount(codes) >= SAMPLES_PER_PIECE // 2
    in_large = is_large[codes]
    codes, keys = codes[in_large], keys[in_large]
    members = _rows_by_value(codes)
    large = ids.dictionary.take(np.array([codes[rows[0]] for rows in members], np.int64))
    buckets = max(math.ceil((~in_large).sum() / SAMPLES_PER_PIECE), 1)
    return Plan(tasks, buckets, large, [_pivots(keys[rows]) for rows in members])


def _pivots(sampled: Array) -> Array:
    return np.unique(np.sort(sampled)[SAMPLES_PER_PIECE::SAMPLES_PER_PIECE])
