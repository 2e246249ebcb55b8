"""Student's t distribution, for whole arrays and any degrees of freedom from 1 up.

With a = df / 2 and x = df / (df + t^2), the two-sided tail is the incomplete beta function
I(x; a, 1/2). Substituting u = x exp(-s / a) makes that x^a J(x) / J(1), where J(x) is the integral
of exp(-s) / sqrt(1 - x exp(-s / a)) over s > 0. One double-exponential rule gives J for every x.
"""

import math
from functools import lru_cache

import numpy as np

from ctrmetrics.results import Floats

#: As good as infinitely many, where the t distribution is the normal one.
NORMAL_DF = 1e15

# Tails then agree with SciPy's to about 1e-10, and to 1e-6 where they are all but 1.
_STEPS = np.arange(-4.2, 3.7, 0.16)
_NODES = np.exp(_STEPS - np.exp(-_STEPS))
_WEIGHTS = 0.16 * _NODES * (1 + np.exp(-_STEPS)) * np.exp(-_NODES)
# This many values times the nodes fit the second-level cache.
_STEP_VALUES = 512
# Newton's method doubles the digits, so the step after one this small is below rounding.
_LAST_STEP = 1e-7
# At a confidence level near 0, rounding keeps the steps larger than that.
_MOST_STEPS = 50
# The logarithm of a critical value is smooth in the root of 1 / df, so its exact values at these
# Chebyshev points give all the others. They agree with the exact values to about 1e-14.
_ANGLES = (np.arange(56) + 0.5) * np.pi / 56
_ROOTS = np.cos(_ANGLES / 2) ** 2
_BARYCENTRIC_WEIGHTS = np.sin(_ANGLES) * (-1) ** np.arange(len(_ANGLES))
# This changes no distance from a Chebyshev point but 0, which could not be divided by.
_TINY = 1e-200


def _integral(log_x: Floats, half_df: Floats) -> Floats:
    """The integral J of the module's description, at each x."""
    integrals = np.empty(len(log_x))
    for start in range(0, len(log_x), _STEP_VALUES):
        block = slice(start, start + _STEP_VALUES)
        gaps = -np.expm1(log_x[block, None] - _NODES / half_df[block, None])
        integrals[block] = (_WEIGHTS / np.sqrt(gaps)).sum(axis=1)
    return integrals


def _without_repeats(df: Floats) -> tuple[Floats, np.ndarray | slice]:
    """The distinct values, and where each value is among them. A few are not worth the search."""
    if len(df) <= _STEP_VALUES:
        return df, slice(None)
    return np.unique(df, return_inverse=True)


def two_sided_p(t: Floats, df: Floats) -> Floats:
    """The chance of a statistic at least as far from 0 as ``t``.

    Examples
    --------
    >>> two_sided_p(np.array([1.0, 1.959964]), np.array([1, NORMAL_DF])).round(6)
    array([0.5 , 0.05])
    """
    p_values = np.fromiter(map(math.erfc, (np.abs(t) * math.sqrt(0.5)).tolist()), float, len(t))
    is_normal = df >= NORMAL_DF
    if not is_normal.all():
        p_values[~is_normal] = _tails(t[~is_normal], df[~is_normal])
    return p_values


def _tails(t: Floats, df: Floats) -> Floats:
    """`two_sided_p`, by the integral of the module's description."""
    log_x, half_df = -np.log1p(t * t / df), df / 2
    distinct, position = _without_repeats(half_df)
    whole = _integral(np.zeros(len(distinct)), distinct)[position]
    return np.asarray(np.minimum(np.exp(half_df * log_x) * _integral(log_x, half_df) / whole, 1))


@lru_cache
def normal_critical_value(level: float) -> float:
    """The two-sided normal critical value: 1.96 at 0.95."""
    from statistics import NormalDist  # slow to import, and many programs never need it

    return -NormalDist().inv_cdf((1 - level) / 2)


def critical_value(level: float, df: Floats) -> Floats:
    """The t whose `two_sided_p` is ``1 - level``."""
    if (df >= NORMAL_DF).all():
        return np.full(len(df), normal_critical_value(level))
    df, position = _without_repeats(df)
    exact, roots, log_t = _log_t_at_roots(level), df**-0.5, np.empty(len(df))
    for start in range(0, len(df), _STEP_VALUES):
        block = slice(start, start + _STEP_VALUES)
        weights = _BARYCENTRIC_WEIGHTS / (roots[block, None] - _ROOTS + _TINY)
        log_t[block] = (weights * exact).sum(axis=1) / weights.sum(axis=1)
    return np.exp(log_t)[position]


@lru_cache(maxsize=1024)
def _log_t_at_roots(level: float) -> Floats:
    """Solve for the logarithm of t at each Chebyshev point, by Newton's method."""
    df = _ROOTS**-2
    half_df = df / 2
    whole = _integral(np.zeros(len(df)), half_df)
    t = np.sqrt(df * np.expm1(normal_critical_value(level) ** 2 / (df - 0.5)))
    for _ in range(_MOST_STEPS):
        squares = t**2 / df
        log_x = -np.log1p(squares)
        integral = _integral(log_x, half_df)
        excess = half_df * log_x + np.log(integral / whole / (1 - level))
        step = excess * integral / (df * np.sqrt(squares / (1 + squares)))
        t *= np.exp(step)
        if np.abs(step).max() < _LAST_STEP:
            break
    return np.asarray(np.log(t))
