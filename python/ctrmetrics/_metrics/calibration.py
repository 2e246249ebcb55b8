"""Predicted against observed click rates, in bins of equal size."""

import operator

import numpy as np
from numpy.typing import ArrayLike

from ctrmetrics._inputs import Rows, read_rows
from ctrmetrics._metrics.ranking import rank
from ctrmetrics._metrics.undefined import NO_ROWS, undefined
from ctrmetrics.errors import UndefinedMetricError
from ctrmetrics.results import CalibrationCurve, Floats

BINS = 10
# Past this, rounding could move a row to the next bin.
_MAX_BINS = 1_000_000


def curve_from_edges(rows: Rows, edges: Floats, logits: bool) -> CalibrationCurve:
    """Sum up the bins that `Ranking.edges` marks. Without rows there are none."""
    # Two integer scores can share one float64 edge.
    sizes, clicks, predicted = rows.run("bin_sums", bool(logits), np.unique(edges))
    return CalibrationCurve(predicted / sizes, clicks / sizes, sizes)


def mean_gap(curve: CalibrationCurve) -> float:
    """The calibration error of a curve that has a bin."""
    shares = curve.rows / curve.rows.sum()
    return float((shares * np.abs(curve.predicted - curve.observed)).sum())


def _curve(
    y_true: ArrayLike, y_prob: ArrayLike, weights: ArrayLike | None, bins: int, logits: bool
) -> CalibrationCurve:
    if not 1 <= operator.index(bins) <= _MAX_BINS:
        raise ValueError(f"bins must be from 1 to {_MAX_BINS:,}, not {bins}")
    rows = read_rows(y_true, y_prob, weights, "y_prob")
    edges = rank(rows, bins=operator.index(bins)).edges
    assert edges is not None
    return curve_from_edges(rows, edges, logits)


def calibration_curve(
    y_true: ArrayLike,
    y_prob: ArrayLike,
    *,
    sample_weight: ArrayLike | None = None,
    bins: int = BINS,
    logits: bool = False,
) -> CalibrationCurve:
    """The mean prediction, click rate and size of ``bins`` bins of equal size.

    Equal predictions stay in one bin, so ties can make the bins uneven and fewer. The other
    arguments are those of `log_loss`.

    Examples
    --------
    >>> calibration_curve([0, 0, 1, 0], [0.1, 0.2, 0.5, 0.7], bins=2).observed
    array([0. , 0.5])
    """
    curve = _curve(y_true, y_prob, sample_weight, bins, logits)
    if not len(curve.rows):
        raise UndefinedMetricError(f"the calibration curve is undefined: {NO_ROWS}")
    return curve


def calibration_error(
    y_true: ArrayLike,
    y_prob: ArrayLike,
    *,
    sample_weight: ArrayLike | None = None,
    bins: int = BINS,
    logits: bool = False,
    if_undefined: float | None = None,
) -> float:
    """The mean gap between prediction and click rate over the rows of `calibration_curve`'s bins.

    Examples
    --------
    >>> calibration_error([1, 0, 0, 0], [0.5] * 4)
    0.25
    """
    curve = _curve(y_true, y_prob, sample_weight, bins, logits)
    if not len(curve.rows):
        return undefined("the calibration error", NO_ROWS, if_undefined)
    return mean_gap(curve)
