"""Confidence intervals for one model's AUC and calibration ratio."""

import math

from numpy.typing import ArrayLike

from ctrmetrics import _kernels
from ctrmetrics._inputs import Rows
from ctrmetrics._metrics.undefined import missing_class
from ctrmetrics.errors import UndefinedMetricError
from ctrmetrics.results import Interval
from ctrmetrics.uncertainty.model import Model
from ctrmetrics.uncertainty.sample import read_sample
from ctrmetrics.uncertainty.significance import FEW, check_level, normal_reach, unseen_share
from ctrmetrics.uncertainty.variances import Clusters

WIDENED = "intervals are widened, because few clicks, non-clicks or groups carry the evidence"
OVERTURNED = "intervals are widened where the number of slices explains a difference"
OVERFLOW = "the values are too large to square"


def unknown_noise(reason: str) -> str:
    return f"the noise cannot be estimated: {reason}"


def auc_interval(
    y_true: ArrayLike,
    y_score: ArrayLike,
    *,
    sample_weight: ArrayLike | None = None,
    groups: ArrayLike | None = None,
    level: float = 0.95,
) -> Interval:
    """The AUC with its standard error and confidence interval.

    Parameters
    ----------
    y_true, y_score : array-like
        As for `auc`. Both classes must be present.
    sample_weight : array-like, optional
        Sampling weights: scaling them changes nothing, and a weight of 2 is not two rows.
    groups : array-like, optional
        Each row's user. The variance is then clustered (Obuchowski's), and not DeLong's.
    level : float
        The confidence level.

    Returns
    -------
    Interval
        Inside [0, 1]. With a single click, or fewer than 30 effective groups, it has only a
        ``value``, and its ``notes`` say why.

    Examples
    --------
    >>> found = auc_interval([1, 1, 1, 0, 0, 0], [0.9, 0.6, 0.3, 0.5, 0.2, 0.1])
    >>> round(found.value, 3), round(found.stderr, 3), found.high
    (0.889, 0.157, 1.0)
    """
    level = check_level(level)
    sample = read_sample(y_true, {"model": ("y_score", y_score)}, sample_weight, groups).sample
    if reason := missing_class(*sample.totals):
        raise UndefinedMetricError(f"AUC is undefined: {reason}")
    return interval_of_auc(Model(sample, "model"), level)


def interval_of_auc(model: Model, level: float) -> Interval:
    """For a sample with both classes."""
    clusters, ranking = model.sample.clusters, model.ranking
    auc = ranking.auc
    if clusters.obstacle:
        return Interval(auc, notes=(unknown_noise(clusters.obstacle),))
    assert ranking.placements is not None
    stderr = math.sqrt(clusters.auc_covariance(ranking.placements, auc).gap)
    margin = normal_reach(level) * stderr
    low, high = normal = max(auc - margin, 0.0), min(auc + margin, 1.0)
    # With few clicks, or less than one click's worth of mistakes, the spread that was seen says
    # little. The clicks that were not drawn may all lose, or all win.
    if clusters.evidence < FEW or clusters.evidence * min(auc, 1 - auc) < 1:
        unseen = unseen_share(clusters.evidence, level)
        low, high = min(low, auc * (1 - unseen)), max(high, auc + (1 - auc) * unseen)
    return Interval(auc, stderr, low, high, () if (low, high) == normal else (WIDENED,))


def interval_of_ratio(
    ratio: float, predictions: Rows, logits: bool, clusters: Clusters, level: float
) -> Interval:
    """For the calibration ratio. It is even on the log scale, as the noise of a count nearly is."""
    if clusters.obstacle:
        return Interval(ratio, notes=(unknown_noise(clusters.obstacle),))
    probabilities = _kernels.active().probabilities(predictions.scores, logits, None)
    stderr = math.sqrt(clusters.ratio_variance(probabilities, ratio))
    if not math.isfinite(stderr):
        return Interval(ratio, notes=(unknown_noise(OVERFLOW),))
    shrink = math.exp(-normal_reach(level) * stderr / ratio) if ratio else 1.0
    shrink = min(shrink, 1 - unseen_share(clusters.positives.effective, level))
    return Interval(ratio, stderr, ratio * shrink, ratio / shrink if shrink else math.inf)
