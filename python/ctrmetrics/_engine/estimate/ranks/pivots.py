"""Ranks for rows that can be read again: a histogram between pivots, which are sampled scores.

Rows that equal a pivot have a bin of their own, so a common score costs no precision. Where every
click is a pivot, the AUC, the average precision and the placements are exact.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from ctrmetrics import _kernels
from ctrmetrics._engine.estimate.ranks import RankOptions, rank_options
from ctrmetrics._engine.estimate.ranks.histograms import ScoreHistogram, rank_histograms
from ctrmetrics._engine.metrics.model_rows import ModelRows, Scale
from ctrmetrics._engine.metrics.sizes import SliceSizes
from ctrmetrics._engine.metrics.statistics.base import Ranking
from ctrmetrics._engine.request import Request
from ctrmetrics._engine.rows.batch import Batch, Memoized, SliceKey
from ctrmetrics._engine.rows.roles import COUNTS, LABELS, WEIGHTS
from ctrmetrics._kernels.interface import Array, PivotIndex
from ctrmetrics.results import Floats

# The pivots for all rows together, for all slices together, and the least and most for one slice.
# More pivots narrow the bounds on an AUC. Each takes about 40 bytes for each model.
PIVOTS_OF_ALL_ROWS = 1 << 17
PIVOTS_OF_ALL_SLICES = 1 << 22
PIVOTS_OF_A_SLICE = (1 << 8, 1 << 15)
# Clicks get most of them, since the pairs that are in doubt are those with a click between pivots.
_CLASS_SHARES = np.array([0.25, 0.75])
# Ranking takes several times the memory of the bins, so it takes about this many at a time.
_BINS_AT_ONCE = 1 << 18


class _Sampled(NamedTuple):
    """The rows that were sampled from one batch."""

    slices: Array
    #: By run.
    scores: Mapping[str, Array]


@dataclass(frozen=True, eq=False)
class Pivots:
    """The `RankingMethod` of stored rows."""

    sizes: Mapping[SliceKey, SliceSizes]
    sampled: Mapping[SliceKey, Sequence[_Sampled]]

    @classmethod
    def draw(cls, fold: Callable[..., list[Any]], request: Request) -> "Pivots":
        """Count the rows in one pass, and sample them in another. ``fold`` is the source's."""
        slicings = [key for key in request.layout.slicings if rank_options(request, key)]
        counted = fold([partial(_count, key) for key in slicings], whole_groups=False)
        sizes = dict(zip(slicings, counted, strict=False))
        all_slices = sum(size.slices for size in counted if size.slices > 1)
        for_a_slice = int(np.clip(PIVOTS_OF_ALL_SLICES // max(all_slices, 1), *PIVOTS_OF_A_SLICE))
        tasks = [
            partial(
                _sample,
                key,
                request.runs_of(request.runs),
                size,
                PIVOTS_OF_ALL_ROWS if size.slices == 1 else for_a_slice,
            )
            for key, size in sizes.items()
        ]
        return cls(sizes, dict(zip(sizes, fold(tasks, whole_groups=False), strict=True)))

    def ranker(self, slicing: SliceKey, run: str, options: RankOptions) -> "PivotRanker":
        """Sort each slice's sampled scores, and drop the repeated ones."""
        sizes, sampled = self.sizes[slicing], self.sampled[slicing]
        slices = np.concatenate([part.slices for part in sampled])
        scores = np.concatenate([part.scores[run] for part in sampled])
        offsets, (scores,) = _kernels.active().sort_by_code(slices, sizes.slices, [scores])
        for start, end in pairwise(offsets.tolist()):
            scores[start:end].sort()
        is_new = np.r_[True, scores[1:] != scores[:-1], True][: len(scores) + 1]
        is_new[offsets] = True
        kept = np.flatnonzero(is_new[:-1])
        rows = int(sizes.rows.sum())
        return PivotRanker(options, rows, scores[kept], np.searchsorted(kept, offsets))


def _count(slicing: SliceKey, batch: Batch) -> SliceSizes:
    """The task that counts the rows of each slice."""
    return SliceSizes.of(batch.only([LABELS, COUNTS, WEIGHTS, slicing]).by_slices(slicing))


def _sample(
    slicing: SliceKey, runs: Sequence[str], sizes: SliceSizes, pivots: int, batch: Batch
) -> list[_Sampled]:
    """The task that samples about so many ``pivots`` in each slice, and any heavy row besides."""
    kernels, slices = _kernels.active(), batch.columns.get(slicing)
    wanted = np.broadcast_to(pivots * _CLASS_SHARES, sizes.rows.shape)
    # The quota by weight is halved, so that rows of even weights get no more than their quota.
    quotas = np.stack([wanted / sizes.rows, sizes.weights, wanted / 2], axis=-1)
    rows = kernels.sample_by_quota(batch.clicks, slices, batch.weights, quotas)
    codes = np.zeros(len(rows), np.uint8) if slices is None else kernels.take(slices, rows)
    return [_Sampled(codes, {run: kernels.take(batch.scores(run), rows) for run in runs})]


class _CellWeights:
    """The weight in each cell of a histogram.

    A batch is far smaller than the histogram can be, so it lists its rows until it is added up.
    """

    def __init__(self, size: int, cells: Array, weights: Array | None) -> None:
        self._size = size
        self._rows: tuple[Array, Array | None] | None = cells, weights
        self._totals = np.zeros(0)

    def totals(self) -> Floats:
        """The weight in every cell."""
        if self._rows is not None:
            self._totals = np.zeros(self._size)
            self._add_rows_to(self._totals)
            self._rows = None
        return self._totals

    def __add__(self, other: "_CellWeights") -> "_CellWeights":
        other._add_rows_to(self.totals())
        return self

    def _add_rows_to(self, totals: Floats) -> None:
        if self._rows is None:
            totals += self._totals
        else:
            _kernels.active().add_to_cells(totals, *self._rows)


@dataclass(frozen=True, eq=False)
class PivotRanker(Memoized):
    """Ranks one run in one slicing. A slice with n pivots has 2 n + 1 bins."""

    options: RankOptions
    rows: int
    #: Slice s has the rising pivots from ``offsets[s]`` up to ``offsets[s + 1]``.
    pivots: Array
    offsets: Array

    def summarise(self, rows: ModelRows) -> _CellWeights:
        bins = 2 * len(self.pivots) + len(self.offsets) - 1
        return _CellWeights(2 * bins, self._cells(rows), rows.batch.weights)

    def ranking(self, total: _CellWeights, scale: Scale | None) -> Ranking:
        weights = total.totals()
        histograms = self._histograms(weights.reshape(-1, 2))
        ranking = rank_histograms(histograms, scale, self.options, self.rows)
        return replace(ranking, placements=partial(self._look_up, weights.view(np.uint64)))

    def _cells(self, rows: ModelRows) -> Array:
        """Each row's position in the histogram: twice its bin, plus 1 for a positive."""
        dtype, batch = np.result_type(rows.scores, self.pivots), rows.batch
        index = self.once(_index_of, dtype)
        return index.find_cells(batch.clicks, rows.scores.astype(dtype, copy=False), batch.offsets)

    def _look_up(self, placements: Array, rows: ModelRows) -> Array:
        """Each row's placement, from the table of all cells."""
        return _kernels.active().take(placements, self._cells(rows))

    def _histograms(self, weights: Floats) -> Iterator[ScoreHistogram]:
        """Cut the histogram between slices, into parts that are cheap to rank."""
        starts = 2 * self.offsets + np.arange(len(self.offsets))
        firsts = np.flatnonzero(np.diff(starts[:-1] // _BINS_AT_ONCE, prepend=-1))
        for first, end in zip(firsts, [*firsts[1:], len(starts) - 1], strict=True):
            offsets = self.offsets[first : end + 1]
            pivots = self.pivots[offsets[0] : offsets[-1]].astype(np.float64)
            scores, is_range = _scores_of_bins(pivots, offsets - offsets[0])
            bins = slice(starts[first], starts[end])
            yield ScoreHistogram(
                scores, weights[bins], is_range, starts[first : end + 1] - starts[first]
            )


def _index_of(ranker: PivotRanker, dtype: np.dtype[Any]) -> PivotIndex:
    """The kernel's index, for scores of one type. It is made where the batches are."""
    return _kernels.active().PivotIndex(ranker.pivots.astype(dtype, copy=False), ranker.offsets)


def _scores_of_bins(pivots: Floats, offsets: Array) -> tuple[Floats, Array]:
    """A score for each bin, and whether it is a range. A range's score is inside it."""
    # A slice's first range has no low end, and its last has no high end.
    lows, highs = np.insert(pivots, offsets[:-1], np.nan), np.insert(pivots, offsets[1:], np.nan)
    middles = lows / 2 + highs / 2
    others = np.flatnonzero(~((lows < middles) & (middles < highs)))
    near_high = np.where(np.isnan(highs[others]), 0.5, np.nextafter(highs[others], -np.inf))
    middles[others] = np.where(
        lows[others] > -np.inf, np.nextafter(lows[others], np.inf), near_high
    )

    is_range = np.insert(np.tile([False, True], len(pivots)), 2 * offsets[:-1], True)
    scores = np.empty(len(is_range))
    scores[is_range], scores[~is_range] = middles, pivots
    return scores, is_range
