"""Ranks a histogram of scores, as if the rows in each bin were tied."""

import sys
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from ctrmetrics._engine.estimate.ranks import RankOptions
from ctrmetrics._engine.estimate.ranks.exact import counted_exactly, rank_exactly
from ctrmetrics._engine.metrics.model_rows import MetricOptions, ModelRows, Scale
from ctrmetrics._engine.metrics.sizes import SliceSizes
from ctrmetrics._engine.metrics.statistics.base import Ranking
from ctrmetrics._engine.rows.batch import Batch
from ctrmetrics._engine.rows.roles import LABELS, WEIGHTS
from ctrmetrics._kernels.interface import Array
from ctrmetrics._kernels.sums import BinSums
from ctrmetrics.results import Floats

# A sum of n weights is off by at most n roundings, and an AUC is a few such sums.
_ROUNDING_PER_TERM = 8 * sys.float_info.epsilon


class ScoreHistogram(NamedTuple):
    """The bins of some slices. Those of slice s start at ``offsets[s]``."""

    scores: Floats
    #: One row for each bin, with the weight of its negatives and of its positives.
    weights: Floats
    #: Whether the bin's rows may have different scores.
    is_range: Array
    offsets: Array


def rank_histograms(
    parts: Iterable[ScoreHistogram], scale: Scale | None, options: RankOptions, rows: int
) -> Ranking:
    """Rank the slices of all parts. ``rows`` is how many went in, which limits the rounding.

    To save memory, any placements overwrite the weights of each part.
    """
    rankings = [_rank_histogram(part, scale, options, rows) for part in parts]

    def joined(field: str) -> Floats:
        return np.concatenate([getattr(ranking, field) for ranking in rankings])

    bins = None
    if rankings[0].bins is not None:
        bins = BinSums(*np.concatenate([np.array(ranking.bins) for ranking in rankings], axis=1))
    low, high = np.concatenate([np.array(ranking.auc_bounds) for ranking in rankings], axis=1)
    return Ranking(
        joined("auc"),
        joined("average_precision"),
        bins,
        rankings[0].steps,
        auc_bounds=(low, high),
        tie_variance=joined("tie_variance"),
    )


def _rank_histogram(
    histogram: ScoreHistogram, scale: Scale | None, options: RankOptions, rows: int
) -> Ranking:
    """Rank one weighted row for each class in each bin, and bound the error of the ties."""
    weights = histogram.weights.reshape(-1)
    has_weight = weights > 0
    cells = np.flatnonzero(has_weight)
    offsets = np.searchsorted(cells, 2 * histogram.offsets)
    batch = Batch(
        {LABELS: (cells & 1).astype(bool), WEIGHTS: weights[cells]}, slice_offsets=offsets
    )
    stand_ins = ModelRows(batch, histogram.scores[cells >> 1], scale, MetricOptions())
    ranking, placements = rank_exactly(stand_ins, options)

    totals = batch.once(SliceSizes.of).weights
    mixed = np.flatnonzero(histogram.is_range & has_weight[::2] & has_weight[1::2])
    slices = np.searchsorted(histogram.offsets, mixed, "right") - 1
    # The pairs inside a bin count half, although they may all be won or all be lost.
    negative_shares, positive_shares = (histogram.weights[mixed] / totals[slices]).T
    half_widths = negative_shares * positive_shares / 2
    width, variance = (
        np.bincount(slices, half_widths**power, len(totals)).astype(float) for power in (1, 2)
    )
    is_exact = (width == 0) & options.is_counted & counted_exactly(ranking.auc, totals)[1]
    terms = 64 + (np.diff(offsets) if options.is_counted else rows)
    width += np.where(is_exact, 0, _ROUNDING_PER_TERM * terms)
    if options.placements:
        weights.view(np.uint64)[cells] = placements
    low, high = np.clip([ranking.auc - width, ranking.auc + width], 0, 1)
    return Ranking(
        *(ranking.auc, ranking.average_precision, ranking.bins, ranking.steps),
        auc_bounds=(low, high),
        tie_variance=variance,
    )
