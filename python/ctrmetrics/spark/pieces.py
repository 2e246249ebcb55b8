"""The executors' two stages of an exact metric: dealing rows to pieces, and judging each piece."""

from collections.abc import Iterable, Iterator
from fractions import Fraction
from itertools import groupby, pairwise
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from ctrmetrics._inputs import Rows, as_ids, as_numbers
from ctrmetrics._inputs.containers import Array
from ctrmetrics._metrics.grouped import group_weights, mean_auc
from ctrmetrics.spark import reading
from ctrmetrics.spark.columns import GROUP, LABEL, SCORE, WEIGHT
from ctrmetrics.spark.parcels import (
    Batches,
    Parcel,
    pack,
    pack_rows,
    parcels_in,
    unpack,
    unpack_rows,
)
from ctrmetrics.spark.plan import Plan
from ctrmetrics.spark.scores import rankable, sort_keys

# A parcel is one row to the JVM, which copies it whole. This keeps it near a megabyte.
_PARCEL_ROWS = 1 << 16


class Span(NamedTuple):
    """The rows of one group in a range of scores. Fractions add up without rounding."""

    #: The pairs of a click and a non-click that are won, a tie counting one half.
    won: Fraction
    positives: Fraction
    negatives: Fraction

    @classmethod
    def chain(cls, rising: Iterable["Span"]) -> "Span":
        """Join ranges of scores. Each one's clicks win against all the non-clicks before it."""
        won = positives = negatives = Fraction()
        for span in rising:
            won += span.won + span.positives * negatives
            positives += span.positives
            negatives += span.negatives
        return cls(won, positives, negatives)

    @property
    def auc(self) -> float:
        pairs = self.positives * self.negatives
        return float(self.won / pairs) if pairs else np.nan


class Mean(NamedTuple):
    """Some whole groups: their GAUC, their weight in it, and whether they hold any row."""

    gauc: float
    weight: float
    has_rows: bool

    @classmethod
    def of(cls, aucs: Array, positives: Array, negatives: Array, weighting: str) -> "Mean":
        weights = group_weights(positives, negatives, weighting)
        gauc = mean_auc(aucs, weights) if weights.any() else np.nan
        return cls(gauc, float(weights.sum()), bool(positives.any() or negatives.any()))


def deal(plan: Plan, buffer_bytes: int, batches: Batches) -> Iterator[Parcel]:
    """Check a partition's rows, and pack them by piece. Of a tied piece, only totals travel."""

    def deal_buffer(table: pa.Table, labels: Array) -> Iterator[Parcel]:
        keys = sort_keys(table[SCORE])
        # A decimal cannot be NaN, and its key is no number.
        scores = labels if keys.dtype.kind == "S" else keys
        rows = reading.checked(labels, scores, reading.weights_of(table))
        columns = {LABEL: rows.labels.view(np.uint8), SCORE: table[SCORE]}
        if rows.weights is not None:
            columns[WEIGHT] = rows.weights
        if plan.large is not None:
            as_ids(table[GROUP], GROUP)  # refuses missing ids
            columns[GROUP] = table[GROUP]

        pieces = plan.pieces_of(table, keys)
        grouping = as_ids(pieces, "pieces").group()
        ordered = pa.table(columns).take(grouping.order)
        bounds = pairwise(grouping.offsets.tolist())
        for piece, (start, end) in zip(pieces[grouping.first_rows()].tolist(), bounds, strict=True):
            if plan.tied[piece]:
                yield pack(piece, rows.take(grouping.order[start:end]).run("survey")[:2])
            else:
                for first in range(start, end, _PARCEL_ROWS):
                    yield pack_rows(piece, ordered[first : min(first + _PARCEL_ROWS, end)])

    return reading.read(batches, buffer_bytes, deal_buffer)


def judge(plan: Plan, weighting: str, batches: Batches) -> Iterator[Parcel]:
    """Sum up one piece at a time, from parcels in the order of their keys."""
    for piece, parcels in groupby(parcels_in(batches), lambda parcel: parcel.key):
        if piece == reading.RECEIPTS:
            yield from parcels
        elif piece < plan.buckets:
            yield pack(piece, _judge_bucket(unpack_rows(parcels), weighting))
        elif plan.tied[piece]:
            yield pack(piece, _judge_ties(map(unpack, parcels)))
        else:
            yield pack(piece, _judge_range(unpack_rows(parcels)))


def _rows_of(table: pa.Table) -> Rows:
    labels = as_numbers(table[LABEL], LABEL).view(bool)
    return Rows(labels, rankable(sort_keys(table[SCORE])), reading.weights_of(table))


def _judge_bucket(table: pa.Table, weighting: str) -> Mean:
    grouping = as_ids(table[GROUP], GROUP).group()
    by_group = _rows_of(table).take(grouping.order)
    aucs, positives, negatives = by_group.run("segment_auc", grouping.offsets)
    return Mean.of(aucs, positives, negatives, weighting)


def _judge_ties(totals: Iterable[tuple[float, float]]) -> Span:
    positives, negatives = (
        sum(map(Fraction, side), Fraction()) for side in zip(*totals, strict=True)
    )
    return Span(positives * negatives / 2, positives, negatives)


def _judge_range(table: pa.Table) -> Span:
    rows = _rows_of(table)
    won, lost, clicks, others = rows.run("count_pairs")
    positives, negatives = Fraction(clicks), Fraction(others)
    if rows.weights is None:
        return Span(Fraction(won, 2), positives, negatives)
    auc = Fraction(won / (won + lost) if clicks and others else 0)
    return Span(auc * positives * negatives, positives, negatives)
