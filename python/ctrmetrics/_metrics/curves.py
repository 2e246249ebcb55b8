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

# The kernel thins a curve roughly. It leaves this many candidates for each point that is kept.
_OVERSAMPLING = 4


def resolution_for(max_points: int | None) -> float:
    """Return the ``resolution`` to pass to `rank`, for a curve with this many points."""
    if max_points is None:
        return math.inf
    if operator.index(max_points) < 2:
        raise ValueError(f"max_points must be at least 2, for the curve's ends, not {max_points}")
    return float(_OVERSAMPLING * max_points)


def _evenly_along(x: Floats, y: Floats, max_points: int | None) -> slice | np.ndarray:
    """Choose both ends, and the points at even distances along the curve between them."""
    if max_points is None or len(x) <= max_points:
        return slice(None)
    distance = np.zeros(len(x))
    np.sqrt((x[1:] - x[:-1]) ** 2 + (y[1:] - y[:-1]) ** 2).cumsum(out=distance[1:])
    marks = np.arange(1, max_points - 1) * (distance[-1] / (max_points - 1))
    after = distance[1:].searchsorted(marks) + 1
    is_kept = np.zeros(len(x), bool)
    is_kept[after - (marks - distance[after - 1] < distance[after] - marks)] = True
    is_kept[0] = is_kept[-1] = True
    return is_kept.nonzero()[0]


def _rates_from_zero(counts: Floats) -> Floats:
    """Divide cumulative counts by their total, and put a 0 in front."""
    rates = np.zeros(len(counts) + 1)
    np.divide(counts, counts[-1], out=rates[1:])
    return rates


def roc_from_steps(steps: Steps, max_points: int | None) -> RocCurve:
    """Build the curve from the `RankOutput.steps` of rows with both classes."""
    thresholds, true_positives, false_positives = steps
    fpr, tpr = _rates_from_zero(false_positives), _rates_from_zero(true_positives)
    kept = _evenly_along(fpr, tpr, max_points)
    return RocCurve(fpr[kept], tpr[kept], np.concatenate(([np.inf], thresholds))[kept])


def pr_from_steps(steps: Steps, max_points: int | None) -> PrCurve:
    """Build the curve from the `RankOutput.steps` of rows with a click."""
    thresholds, true_positives, false_positives = steps
    precision = true_positives + false_positives
    np.divide(true_positives, precision, out=precision)
    recall = true_positives / true_positives[-1]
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
    """Compute the receiver operating characteristic (ROC) curve.

    The curve starts with (0, 0), at the threshold infinity. It then has one point for each distinct
    score, from the highest score down.

    Parameters
    ----------
    y_true : array-like
        The labels: booleans, 0/1 or -1/+1.
    y_score : array-like
        The scores: any real numbers, higher for a more likely click.
    sample_weight : array-like, optional
        A weight for each row, finite and at least 0. A row of weight 0 is ignored.
    max_points : int, optional
        The most points to keep. They are evenly spaced along the curve, and include both ends. By
        default, all points are kept.

    Returns
    -------
    RocCurve
        For each point: the false positive rate (``fpr``), the true positive rate (``tpr``), and the
        lowest score that counts as a predicted click (``thresholds``).

    See Also
    --------
    auc : The area under this curve.

    Examples
    --------
    >>> roc_curve([0, 0, 1, 1], [0.1, 0.4, 0.35, 0.8]).tpr
    array([0. , 0.5, 0.5, 1. , 1. ])
    """
    rows = read_rows(y_true, y_score, sample_weight)
    ranking = rank(rows, resolution=resolution_for(max_points))
    reason = missing_class(ranking.positives, ranking.negatives)
    if reason:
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
    """Compute the precision-recall (PR) curve.

    The curve has one point for each distinct score, from the highest score down.

    Parameters
    ----------
    y_true : array-like
        The labels: booleans, 0/1 or -1/+1.
    y_score : array-like
        The scores: any real numbers, higher for a more likely click.
    sample_weight : array-like, optional
        A weight for each row, finite and at least 0. A row of weight 0 is ignored.
    max_points : int, optional
        The most points to keep. They are evenly spaced along the curve, and include both ends. By
        default, all points are kept.

    Returns
    -------
    PrCurve
        For each point: the ``precision``, the ``recall``, and the lowest score that counts as a
        predicted click (``thresholds``).

    See Also
    --------
    average_precision : The area under this curve.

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
