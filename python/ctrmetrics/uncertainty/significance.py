"""From a difference and its variance to an interval, a p-value and a verdict.

Normal theory takes the estimated variance for the true one. From a handful of clicks that estimate
can be tiny or 0, so every verdict must also pass a cautious test. That one measures the spread
around "no difference" and not around the observed one, so n clicks give at most sqrt(n) sigmas.
"""

import math
from dataclasses import replace
from functools import lru_cache
from typing import NamedTuple

from ctrmetrics.results import Difference, Verdict

# From this many effective clicks up, a normal 95% interval covers about 93% or more.
FEW = 20
# Float sums agree to this, so two metrics that are closer differ by rounding alone.
_ROUNDING = 1e-12


class Tested(NamedTuple):
    """A `Difference`, with what the steps after it need to know."""

    difference: Difference
    #: The standard errors that the interval reaches each way.
    reach: float
    #: What it reaches at least, however small the standard error is.
    least: float
    cautious_p: float
    #: Whether normal theory's figures were replaced.
    widened: bool


def check_level(level: float) -> float:
    if not 0 < level < 1:
        raise ValueError(f"level must lie between 0 and 1, such as 0.95, not {level}")
    return float(level)


@lru_cache
def normal_reach(level: float) -> float:
    """The standard errors that a normal interval reaches each way: 1.96 at 0.95."""
    from statistics import NormalDist  # slow to import, and many programs never need it

    return -NormalDist().inv_cdf((1 - level) / 2)


def unseen_share(evidence: float, level: float) -> float:
    """The share of a population that this many draws may all have missed: the rule of three."""
    return -math.expm1(math.log((1 - level) / 2) / evidence)


def verdict(gain: float, p_value: float, level: float) -> Verdict:
    if p_value >= 1 - level:
        return "inconclusive"
    return "better" if gain > 0 else "worse"


def untested(model: float, base: float) -> Difference:
    """The two values and their difference, without its uncertainty."""
    same = math.isclose(model, base, rel_tol=_ROUNDING)
    return Difference(model, base, 0.0 if same else model - base)


def tested(
    plain: Difference, variance: float, evidence: float, level: float, *, is_auc: bool
) -> Tested:
    """Test a difference that rests on ``evidence`` independent looks at the rarer class.

    It is one of AUCs, of which the higher is better, or else one of losses.
    """
    delta, stderr = plain.delta, math.sqrt(variance)
    p_value = _two_sided(delta, stderr)
    cautious_p = max(
        _two_sided(delta, math.hypot(stderr, delta / math.sqrt(evidence))), _least_p(evidence)
    )
    widened = evidence < FEW or p_value < 1 - level <= cautious_p
    reach = _cautious_reach(evidence, level) if widened else normal_reach(level)
    # Rows that all agree have no spread, but those that were not drawn may show no difference.
    least = abs(delta) * unseen_share(evidence, level)
    if p_value < 1 - level and (widened or reach * stderr < least):
        p_value = cautious_p
    low, high = _bounds(delta, stderr, reach, least, is_auc)
    outcome = verdict(delta if is_auc else -delta, p_value, level)
    difference = Difference(plain.model, plain.base, delta, stderr, low, high, p_value, outcome)
    return Tested(difference, reach, least, cautious_p, widened)


def overturned(found: Tested, evidence: float, level: float, *, is_auc: bool) -> Tested:
    """Widen the interval to that of the cautious test at a stricter ``level``, which it failed."""
    old = found.difference
    assert old.stderr is not None
    reach = _cautious_reach(evidence, level)
    # Failing that test means reaching 0, which rounding must not undo.
    least = abs(old.delta)
    low, high = _bounds(old.delta, old.stderr, reach, least, is_auc)
    return Tested(replace(old, low=low, high=high), reach, least, found.cautious_p, True)


def _bounds(
    delta: float, stderr: float, reach: float, least: float, is_auc: bool
) -> tuple[float, float]:
    margin = reach * stderr if math.isfinite(reach) else math.inf if delta or stderr else 0.0
    margin, limit = max(margin, least), 1.0 if is_auc else math.inf
    return max(delta - margin, -limit), min(delta + margin, limit)


def _least_p(evidence: float) -> float:
    """The chance that this many coins all fall the same way, which no test can go below."""
    return min(math.pow(0.5, evidence - 1), 1.0)


def _cautious_reach(evidence: float, level: float) -> float:
    """The standard errors within which lie the differences that the cautious test accepts."""
    reach = normal_reach(level)
    room = 1 - reach * reach / evidence
    return reach / math.sqrt(room) if room > 0 and _least_p(evidence) < 1 - level else math.inf


def _two_sided(delta: float, stderr: float) -> float:
    if not delta:
        return 1.0
    return math.erfc(abs(delta) / stderr / math.sqrt(2)) if stderr else 0.0
