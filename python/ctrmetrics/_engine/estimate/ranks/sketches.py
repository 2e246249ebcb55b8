"""Ranks for rows that are read only once: the sketch of `StreamingAUC`, for each slice.

A small slice keeps its rows instead, which takes less memory and no call for each slice.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import pairwise

import numpy as np

from ctrmetrics import _kernels
from ctrmetrics._batching import gathered
from ctrmetrics._engine.estimate.ranks import RankOptions
from ctrmetrics._engine.estimate.ranks.histograms import ScoreHistogram, rank_histograms
from ctrmetrics._engine.estimate.trees import padded
from ctrmetrics._engine.metrics.model_rows import ModelRows, Scale
from ctrmetrics._engine.metrics.statistics.base import Ranking
from ctrmetrics._engine.rows.batch import ALL_ROWS, Batch, ColumnKey, SliceKey, concatenate
from ctrmetrics._engine.rows.roles import LABELS, WEIGHTS
from ctrmetrics._kernels.interface import Array, Histogram, Sketch
from ctrmetrics.streaming import buckets

# A sketch takes about this much when it is new, for each of its first rows, and at most.
_NEW_BYTES, _ROW_BYTES, _FULL_BYTES = 8 << 10, 64, 5 << 20
#: The limit for all the sketches of a pass together.
MAX_BYTES = 512 * _FULL_BYTES
# A slice with more rows than this gets a sketch.
_MOST_KEPT_ROWS = 512
# About so many bins are ranked in one call. The bins of a small slice are its rows.
_BINS_AT_ONCE = 1 << 16
# The columns of the kept rows, besides their labels and weights.
_SCORES, _SLICES = "scores", "slices"


class Sketches:
    """The `RankingMethod` of a single pass. It keeps all the sketches within one memory budget."""

    def __init__(self) -> None:
        self._used_bytes = 0

    def ranker(self, slicing: SliceKey, run: str, options: RankOptions) -> "SketchRanker":
        # All rows together always get a sketch, which checks that their scores fit a float64.
        return SketchRanker(options, self, 0 if slicing == ALL_ROWS else _MOST_KEPT_ROWS)

    def charge(self, rows_before: Array, rows_after: Array) -> None:
        """Account for the growth of some slices, or raise an error if they do not fit."""
        self._used_bytes += _bytes_of_slices(rows_after) - _bytes_of_slices(rows_before)
        if self._used_bytes > MAX_BYTES:
            raise ValueError(
                f"a single pass would take over {MAX_BYTES / 2**30:g} GiB for this many slices; "
                "with intervals, streaming uses temporary files and holds any number of slices"
            )


def _bytes_of_slices(rows: Array) -> int:
    """Roughly the memory of slices with so many rows each."""
    return int(
        np.minimum(_NEW_BYTES * (rows > _MOST_KEPT_ROWS) + _ROW_BYTES * rows, _FULL_BYTES).sum()
    )


class _SliceSketches:
    """The rows of each slice. Merging sketches is slow, so a batch's rows wait to be added."""

    def __init__(self, rows: ModelRows, ranker: "SketchRanker") -> None:
        self._waiting, self._ranker = [rows], ranker
        #: The number of rows in each slice, without those that wait.
        self.sizes = np.zeros(0, np.int64)
        self._sketches: dict[int, Sketch] = {}
        #: The rows that came while their slices were small.
        self._kept: list[Batch] = []

    def __add__(self, other: "_SliceSketches") -> "_SliceSketches":
        assert not len(other.sizes), "a single pass adds one batch at a time"
        self._waiting += other._waiting
        self.add_waiting_rows()
        return self

    def add_waiting_rows(self) -> None:
        """Put each row in its slice's sketch, or keep it."""
        kernels = _kernels.active()
        while self._waiting:
            waiting = self._waiting.pop(0)
            batch, offsets = waiting.batch, waiting.batch.offsets
            columns: dict[ColumnKey, Array] = {LABELS: batch.clicks, _SCORES: waiting.scores}
            rows = Batch(columns if batch.weights is None else columns | {WEIGHTS: batch.weights})
            sizes_before = padded(self.sizes, len(offsets) - 1)
            self.sizes = sizes_before + np.diff(offsets)
            self._ranker.budget.charge(sizes_before, self.sizes)
            self._sketch_large_slices(rows, offsets)

            is_small = self.sizes <= self._ranker.most_kept_rows
            if is_small.any():
                is_kept = is_small.repeat(np.diff(offsets))
                rows = rows.with_columns({_SLICES: kernels.segment_codes(offsets, len(rows))})
                self._kept.append(rows.map_columns(partial(kernels.filter_rows, kept=is_kept)))

    def _sketch_large_slices(self, rows: Batch, offsets: Array) -> None:
        """Add those of the rows that belong to large slices. The rows are sorted by slice."""
        has_new_rows = (self.sizes > self._ranker.most_kept_rows) & (np.diff(offsets) > 0)
        for number in np.flatnonzero(has_new_rows).tolist():
            if number not in self._sketches:
                self._sketches[number] = _kernels.active().Sketch()
            part = slice(offsets[number], offsets[number + 1])
            weights = None if rows.weights is None else rows.weights[part]
            self._sketches[number].add(rows.clicks[part], rows.columns[_SCORES][part], weights)

    def histograms(self) -> Iterator[ScoreHistogram]:
        """The bins of each large slice and of runs of small slices, in order. Call it only once."""
        slices = len(self.sizes)
        offsets, rows = np.zeros(slices + 1, np.int64), None
        if self._kept:
            rows, self._kept = concatenate(self._kept), []
            offsets, rows = rows.without([_SLICES]).sorted_by(rows.columns[_SLICES], slices)
            self._sketch_large_slices(rows, offsets)
        cuts = {slices, *range(0, slices, _BINS_AT_ONCE // _MOST_KEPT_ROWS)}
        cuts.update(self._sketches, (number + 1 for number in self._sketches))
        for first, end in pairwise(sorted(cuts)):
            if first in self._sketches:
                yield _score_histogram(self._sketches.pop(first))
            else:
                assert rows is not None
                yield _row_histogram(rows, offsets[first : end + 1])


@dataclass(frozen=True)
class SketchRanker:
    """Ranks one run in one slicing."""

    options: RankOptions
    budget: Sketches
    most_kept_rows: int

    def summarise(self, rows: ModelRows) -> _SliceSketches:
        return _SliceSketches(rows, self)

    def ranking(self, total: _SliceSketches, scale: Scale | None) -> Ranking:
        total.add_waiting_rows()
        parts = gathered(total.histograms(), lambda part: len(part.scores), _BINS_AT_ONCE)
        return rank_histograms(map(_joined, parts), scale, self.options, int(total.sizes.sum()))


def _row_histogram(rows: Batch, offsets: Array) -> ScoreHistogram:
    """One bin for each row of some slices. The rows are ranked exactly, in whatever order."""
    rows = rows.rows(offsets[0], offsets[-1])
    weights = np.column_stack([~rows.clicks, rows.clicks]).astype(np.float64)
    if rows.weights is not None:
        weights *= rows.weights[:, None]
    scores = rows.columns[_SCORES].astype(np.float64)
    return ScoreHistogram(scores, weights, np.zeros(len(rows), bool), offsets - offsets[0])


def _joined(parts: Sequence[ScoreHistogram]) -> ScoreHistogram:
    """The slices of several histograms, end to end."""
    *columns, offsets = zip(*parts, strict=True)
    sizes = np.concatenate([[0], *(part[1:] - part[:-1] for part in offsets)])
    scores, weights, is_range = map(np.concatenate, columns)
    return ScoreHistogram(scores, weights, is_range, sizes.cumsum())


def _score_histogram(sketch: Sketch) -> ScoreHistogram:
    """The bins of one slice's sketch."""
    histogram = Histogram(*sketch.histogram())
    weights = np.column_stack([histogram.negatives, histogram.clicks]).astype(np.float64)
    is_range = buckets.may_hold_several(histogram)
    return ScoreHistogram(
        buckets.lowest_scores(histogram), weights, is_range, np.array([0, len(weights)])
    )
