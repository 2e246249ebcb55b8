"""A run's log loss after an isotonic recalibration, which depends only on the order of scores."""

import numpy as np

from ctrmetrics import _kernels
from ctrmetrics._engine.decide.search.outcomes import Rows, RunOutcomes, select
from ctrmetrics._engine.metrics.model_rows import ModelRows
from ctrmetrics._engine.metrics.sizes import SliceSizes
from ctrmetrics._engine.rows.batch import Batch
from ctrmetrics._kernels.interface import Array, Predictions, Values
from ctrmetrics._kernels.sums import POSITIVES
from ctrmetrics._metrics.probability import EPS

# A correction to a row's log odds is usual if it lies within so many interquartile ranges of the
# quartiles of all corrections (Tukey's outer fences), or at most this slack beyond.
_FENCE, _SLACK = 3, 2
# The quartiles come from about this many rows.
_SAMPLE = 10_000
# Nearer to 1, a float32 rate would keep too few digits of the chance of no click.
_MOST_FLOAT32_ODDS = 1000


def recalibrated_losses(run: ModelRows, fitted: Rows) -> RunOutcomes:
    """Regress the ``fitted`` rows' clicks on their scores, and use that fit for all rows.

    Suppose that a model predicts 0 in one slice. The regression would repair those predictions, and
    so hide the fault. A run that has probabilities therefore gets no more than a usual correction.
    """
    batch, kernels = run.batch, _kernels.active()
    scores = run.scores.astype(np.result_type(run.scores, np.float32), copy=False)
    edges, rates = _isotonic_fit(batch, scores, fitted)
    index = kernels.PivotIndex(edges, np.array([0, len(edges)]))
    cells = index.find_cells(batch.clicks, scores, np.array([0, len(scores)]))

    # The kernel's cells are the scores below, at and above each edge, each split by class.
    cell_rates = rates[(np.arange(4 * len(edges) + 2) + 2) // 4]
    cell_odds, given = cell_rates / (1 - cell_rates), run.predictions
    if given is None:
        row_rates = kernels.take(cell_rates.astype(_type_of_rates(cell_odds.max())), cells)
    else:
        sample = slice(None, None, len(cells) // _SAMPLE + 1)
        corrections = np.log(cell_odds[cells[sample]]) - _logits(given, given.scores[sample])
        lower, upper = np.quantile(corrections, [0.25, 0.75]).tolist()
        reach = _FENCE * (upper - lower) + _SLACK
        fences = lower - reach, upper + reach
        highest_fence = np.exp(_logits(given, given.scores.max(keepdims=True))[0] + fences[0])
        cell_odds = cell_odds.astype(_type_of_rates(max(cell_odds.max(), highest_fence)))
        row_rates = kernels.fenced_rates(cells, cell_odds, given, fences)
    return RunOutcomes(Values("log_loss"), Predictions(row_rates, False, EPS))


def _type_of_rates(highest_odds: float) -> type[np.floating]:
    """The smallest type that holds click rates up to these odds well enough for their log loss."""
    return np.float32 if highest_odds <= _MOST_FLOAT32_ODDS else np.float64


def _logits(given: Predictions, scores: Array) -> Array:
    """The log odds of some of the given scores, clipped as the log loss clips probabilities."""
    scores, eps = scores.astype(np.float64), given.eps
    if given.logits:
        return np.asarray(scores.clip(np.log(eps), -np.log(eps)))
    return np.asarray(np.log(np.maximum(scores, eps) / np.maximum(1 - scores, eps)))


def _isotonic_fit(batch: Batch, scores: Array, fitted: Rows) -> tuple[Array, Array]:
    """The edges between the pools of scores, and each pool's click rate, from the lowest up."""
    columns = (select(column, fitted) for column in (batch.clicks, scores, batch.weights))
    fit = _kernels.active().rank(*columns, isotonic=True)

    # Half an impression of each class keeps the rates of the outermost pools off 0 and 1.
    sizes = batch.once(SliceSizes.of)
    smoothed = fit["pools"] + sizes.weights / sizes.impressions / 2
    rates = smoothed[:, POSITIVES] / smoothed.sum(axis=1)
    return fit["pool_edges"][::-1].astype(scores.dtype, order="C"), rates[::-1]
