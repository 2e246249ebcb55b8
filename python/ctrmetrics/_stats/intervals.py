"""Confidence intervals for one model's metric, symmetric on a linear, log or logit scale."""

import numpy as np

from ctrmetrics._stats.variance import Variance
from ctrmetrics.results import Floats

#: The lower ends and the upper ends.
Bounds = tuple[Floats, Floats]

# DeLong's placements are stored with about 12 digits, so a smaller standard error is rounding.
_ROUNDING = 1e-11
# Exactly one mistake must count as one, however it was rounded.
_ONE_MISTAKE = 1 - 1e-6


def linear_interval(values: Floats, variance: Variance, level: float) -> Bounds:
    """The usual symmetric interval."""
    half_width = variance.half_width(level)
    return values - half_width, values + half_width


def log_interval(ratios: Floats, variance: Variance, level: float) -> Bounds:
    """For a ratio to a count of clicks, which clicks that were not drawn could change."""
    shrink = np.exp(-variance.half_width(level) / np.where(ratios > 0, ratios, 1))
    shrink = np.minimum(shrink, 1 - variance.unseen_share(level))
    return ratios * shrink, np.where(shrink == 0, np.inf, ratios / shrink)


def logit_interval(shares: Floats, variance: Variance, level: float) -> Bounds:
    """For a proportion, such as an AUC. The interval stays inside [0, 1]."""
    slope = shares * (1 - shares)
    odds_ratio = np.exp(variance.half_width(level) / np.where(slope > 0, slope, np.inf))
    low = shares / (shares + (1 - shares) * odds_ratio)
    high = shares / (shares + (1 - shares) / odds_ratio)
    # With less than one click's worth of mistakes, or no spread at all, the variance says little.
    # The clicks that were not drawn may all lose, or all win.
    has_few_mistakes = variance.effective_n * np.minimum(shares, 1 - shares) < _ONE_MISTAKE
    is_degenerate = has_few_mistakes | (variance.jackknife < _ROUNDING**2)
    unseen = np.where(is_degenerate, variance.unseen_share(level), 0)
    return np.minimum(low, shares * (1 - unseen)), np.maximum(high, shares + (1 - shares) * unseen)
