"""Exact ranks, for rows that are all in one batch."""

from dataclasses import dataclass, replace

import numpy as np

from ctrmetrics import _kernels
from ctrmetrics._engine.estimate.ranks import RankOptions
from ctrmetrics._engine.metrics.model_rows import ModelRows, Scale
from ctrmetrics._engine.metrics.sizes import SliceSizes
from ctrmetrics._engine.metrics.statistics.base import Ranking
from ctrmetrics._engine.rows.batch import SliceKey
from ctrmetrics._kernels import Array
from ctrmetrics._kernels.sums import BinSums, RankSummaries
from ctrmetrics._metrics.calibration import BINS
from ctrmetrics.results import Floats

# Up to this many pairs, an AUC from weights is off by less than half a step between their counts.
_COUNTABLE_PAIRS = 2.0**44


class ExactRanks:
    """The `RankingMethod` of rows in memory."""

    def ranker(self, slicing: SliceKey, run: str, options: RankOptions) -> "ExactRanker":
        return ExactRanker(options)


@dataclass(frozen=True)
class ExactRanker:
    """There is only one batch, so its ranking is the total."""

    options: RankOptions

    def summarise(self, rows: ModelRows) -> Ranking:
        ranking, placements = rows.once(rank_exactly, self.options)
        return replace(ranking, placements=lambda _: placements)

    def ranking(self, total: Ranking, scale: Scale | None) -> Ranking:
        return total


def rank_exactly(rows: ModelRows, options: RankOptions) -> tuple[Ranking, Array]:
    """The ranking of each slice, and any placements, as a mean over the model's runs."""
    kernels, batch = _kernels.active(), rows.batch
    if options == RankOptions() and len(batch.offsets) == 2:
        return _auc_alone(rows), np.zeros(0)
    bins = BINS if options.bins and rows.scale else None
    matrix, placements, steps = kernels.rank_slices(
        *(batch.clicks, rows.scores, batch.weights, batch.offsets),
        precision=options.precision,
        placements=options.placements,
        resolution=options.resolution,
        bins=bins,
    )
    aucs, average_precision, bin_edges = RankSummaries.of(matrix)
    if options.is_counted and batch.weights is not None:
        aucs = counted_exactly(aucs, batch.once(SliceSizes.of).weights)[0]
    bin_sums = _bin_sums(rows, bin_edges) if bins else None
    mean_placements = rows.run_means.add("placements", placements)
    return Ranking(aucs, average_precision, bin_sums, steps), mean_placements


def _auc_alone(rows: ModelRows) -> Ranking:
    """Counting the pairs is quicker than a ranking that could give more."""
    kernel, batch = _kernels.active().count_pairs, rows.batch
    won, lost, positives, negatives = kernel(batch.clicks, rows.scores, batch.weights)
    return Ranking(
        np.array([won / (won + lost) if positives and negatives else np.nan]), np.zeros(1)
    )


def counted_exactly(aucs: Floats, class_weights: Floats) -> tuple[Floats, Array]:
    """The AUCs that counting the pairs in integers would give, and where that could be done."""
    half_pairs = 2 * class_weights.prod(axis=1)
    is_countable = half_pairs < _COUNTABLE_PAIRS
    return np.where(is_countable, np.rint(aucs * half_pairs) / half_pairs, aucs), is_countable


def _bin_sums(rows: ModelRows, edges: Floats) -> BinSums:
    """Add up the calibration bins, whose ``edges`` are uncorrected scores."""
    assert rows.scale
    assert rows.predictions
    batch, predictions = rows.batch, rows.predictions
    edges = rows.scale.corrected(edges.ravel()).reshape(edges.shape)
    sums = _kernels.active().bin_sums(
        batch.clicks, predictions.scores, batch.weights, predictions.logits, edges, batch.offsets
    )
    return BinSums(*(column.reshape(edges.shape) for column in sums))
