"""Fieller's interval for a ratio, which stays honest when the denominator may be 0."""

import math

from ctrmetrics.uncertainty.variances import Covariance


def ratio_stderr(ratio: float, denominator: float, covariance: Covariance) -> float:
    """The delta method's standard error of ``ratio``, the gap over ``denominator``."""
    variance = covariance.gap - 2 * ratio * covariance.gap_with_base + ratio**2 * covariance.base
    return math.sqrt(max(variance, 0.0)) / denominator


def ratio_bounds(
    ratio: float, denominator: float, covariance: Covariance, reach: float
) -> tuple[float, float]:
    """Bound every r for which ``gap - r * denominator`` is within ``reach`` standard errors of 0.

    There is no bound when the positive ``denominator`` is itself that near to 0.
    """
    scale = (reach / denominator) ** 2
    # In the step s = r - ratio, so that close models lose no digits: a s^2 + 2 b s - c <= 0.
    a = 1 - scale * covariance.base
    if not a > 0:
        return -math.inf, math.inf
    b = scale * (covariance.gap_with_base - ratio * covariance.base)
    c = (reach * ratio_stderr(ratio, denominator, covariance)) ** 2
    root = math.sqrt(b * b + a * c)
    return ratio - (b + root) / a, ratio + (root - b) / a
