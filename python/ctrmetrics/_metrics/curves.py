"""ROC and precision-recall curves, whole or thinned."""

import math
import operator

import numpy as np
from numpy.typing import ArrayLike

from ctrmetrics._inputs import read_rows, skips_absent_rows
from ctrmetrics._kernels.interface import Steps
from ctrmetrics._metrics.ranking import rank
from ctrmetrics._metrics.undefined import missing_class
from ctrmetrics.errors import UndefinedMetricError
from ctrmetrics.results import Floats, PrCurve, RocCurve

# The kernel's rough thinning leaves this many steps to choose from for each point that is kept.
_OVERSAMPLING = 4


def resolution_for(max_points: int | None) -> float:
    """The ``resolution`` to rank at for a curve of this many points."""
    if max_points is None:
        return math.inf
    if operator.index(max_points) < 2:
        raise ValueError(f"max_points must be at least 2, for the curve's ends, not {max_points}")
    return float(_OVERSAMPLING * max_points)


def _evenly_along(x: Floats, y: Floats, max_points: int | None) -> slice | np.ndarray:
    """Choose both ends, and the points at even distances along the curve between them."""
    if max_points is None or len(x) <= max_points:
        return slice(None)
    distance = np.r_[0, np.cumsum(np.hypot(np.diff(x), np.diff(y)))]
    marks = np.linspace(0, distance[-1], max_points)[1:-1]
    after = np.searchsorted(distance, marks).clip(1)
    nearest = after - (marks - distance[after - 1] < distance[after] - marks)
    return np.unique(np.r_[0, nearest, len(x) - 1])


def _rates_from_zero(counts: Floats) -> Floats:
    rates = np.zeros(len(counts) + 1)
    np.divide(counts, counts[-1], out=rates[1:])
    return rates


def roc_from_steps(steps: Steps, max_points: int | None) -> RocCurve:
    """Build the curve from the `RankOutput.steps` of rows with both classes."""
    thresholds, true, false = steps
    fpr, tpr = _rates_from_zero(false), _rates_from_zero(true)
    kept = _evenly_along(fpr, tpr, max_points)
    return RocCurve(fpr[kept], tpr[kept], np.concatenate(([np.inf], thresholds))[kept])


def pr_from_steps(steps: Steps, max_points: int | None) -> PrCurve:
    """Build the curve from the `RankOutput.steps` of rows with a click."""
    thresholds, true, false = steps
    precision = true + false
    np.divide(true, precision, out=precision)
    recall = true / true[-1]
    kept = _evenly_along(recall, precision, max_points)
    return PrCurve(precision[kept], recall[kept], thresholds[kept])


@skips_absent_rows
def roc_curve(
    y_true: ArrayLike,
    y_score: ArrayLike,
    *,
    sample_weight: ArrayLike | None = None,
    max_points: int | None = None,
) -> RocCurve:
    """The ROC curve: (0, 0) at threshold infinity, then one point for each distinct score.

    The other arguments are those of `auc`.

    Parameters
    ----------
    max_points : int, optional
        Keep at most this many of the points, evenly spaced along the curve and with both ends.

    Examples
    --------
    >>> roc_curve([0, 0, 1, 1], [0.1, 0.4, 0.35, 0.8]).tpr
    array([0. , 0.5, 0.5, 1. , 1. ])
    """
    rows = read_rows(y_true, y_score, sample_weight)
    ranking = rank(rows, resolution=resolution_for(max_points))
    if reason := missing_class(ranking.positives, ranking.negatives):
        raise UndefinedMetricError(f"the ROC curve is undefined: {reason}")
    assert ranking.steps
    return roc_from_steps(ranking.steps, max_points)


@skips_absent_rows
def pr_curve(
    y_true: ArrayLike,
    y_score: ArrayLike,
    *,
    sample_weight: ArrayLike | None = None,
    max_points: int | None = None,
) -> PrCurve:
    """The precision-recall curve: one point for each distinct score, from the highest down.

    The arguments are those of `roc_curve`.

    Examples
    --------
    >>> pr_curve([0, 0, 1, 1], [0.1, 0.4, 0.35, 0.8]).recall
    array([0.5, 0.5, 1. , 1. ])
    """
    rows = read_rows(y_true, y_score, sample_weight)
    ranking = rank(rows, resolution=resolution_for(max_points))
    if not ranking.positives:
        reason = missing_class(0, ranking.negatives)
        raise UndefinedMetricError(f"the precision-recall curve is undefined: {reason}")
    assert ranking.steps
    return pr_from_steps(ranking.steps, max_points)
