"""Whether a model is miscalibrated overall, and what calibration error chance alone would give."""

import math

import numpy as np

from ctrmetrics._engine.decide.results import IntervalColumns
from ctrmetrics._engine.estimate.estimates import Estimates
from ctrmetrics._engine.estimate.slice_index import OVERALL
from ctrmetrics._engine.estimate.uncertainty import click_weights
from ctrmetrics.results import CalibrationCurve, Note

#: A calibration ratio is miscalibrated if it is significantly further than this from its target.
TOLERANCE = 0.02
# Above this expected count, the logarithms of de Moivre's formula would cancel each other's digits.
_NORMAL_COUNT = 1000
# From here up, the next term of Stirling's series is below 3e-12.
_STIRLING_FROM = 1000


def miscalibration_note(ratio: IntervalColumns, *, has_numeric_labels: bool) -> Note | None:
    """The note on a calibration ratio whose confidence interval lies outside the tolerance."""
    if not (ratio.low[OVERALL] > 1 + TOLERANCE or ratio.high[OVERALL] < 1 - TOLERANCE):
        return None
    excess = 100 * (ratio.value[OVERALL] - 1)
    percent = f"{abs(excess):,.0f}" if abs(excess) >= 10 else f"{abs(excess):.1f}"
    if has_numeric_labels:
        direction = "high" if excess > 0 else "low"
        return Note("miscalibrated", f"its mean prediction is {percent}% too {direction}")
    direction = "many" if excess > 0 else "few"
    return Note("miscalibrated", f"it predicts {percent}% too {direction} positives")


def calibration_error_by_chance(curve: CalibrationCurve, estimates: Estimates) -> float:
    """The expected calibration error if the predictions of these bins were the true click rates."""
    counts = np.maximum(
        curve.rows / click_weights(estimates.sizes, estimates.effective)[OVERALL], 1
    )
    gaps = list(map(_mean_absolute_deviation, counts.tolist(), curve.predicted.tolist()))
    return float((curve.rows * gaps).sum() / curve.rows.sum())


def _mean_absolute_deviation(rows: float, rate: float) -> float:
    """How far a binomial share lies from its rate on average, by de Moivre's formula."""
    rate = min(rate, 1 - rate)
    if not rate > 0:
        return 0.0
    count = math.floor(rows * rate) + 1
    if count > _NORMAL_COUNT:
        return math.sqrt(2 / math.pi * rate * (1 - rate) / rows)
    log_ways = _log_binomial(rows, count)
    log_chance = log_ways + count * math.log(rate) + (rows - count + 1) * math.log1p(-rate)
    return 2 * count * math.exp(log_chance) / rows


def _log_binomial(rows: float, count: int) -> float:
    """The logarithm of "rows choose count", for a ``count`` up to about half the rows.

    With rare clicks, two log-gammas of the rows would cancel each other's digits. Stirling's series
    gives their difference directly.
    """
    top, rest = rows + 1, rows - count + 1
    if rest < _STIRLING_FROM:
        return math.lgamma(top) - math.lgamma(rest) - math.lgamma(count + 1)
    log_falling = count * (math.log(top) - 1) + (rest - 0.5) * math.log1p(count / rest)
    return log_falling + (1 / top - 1 / rest) / 12 - math.lgamma(count + 1)
