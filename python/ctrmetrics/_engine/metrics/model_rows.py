"""One model's view of a batch, which is all that a statistic reads."""

import math
from collections import Counter
from collections.abc import Hashable
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ctrmetrics import _kernels
from ctrmetrics._engine.rows.batch import Batch, Memoized
from ctrmetrics._inputs import as_choice
from ctrmetrics._kernels.interface import Array, Measure, Predictions
from ctrmetrics._metrics.grouped import check_weighting
from ctrmetrics._metrics.probability import EPS
from ctrmetrics._metrics.top_k import NDCG_KINDS
from ctrmetrics._metrics.undefined import check_substitute
from ctrmetrics.results import Floats


class Scale(NamedTuple):
    """How a model's scores stand for probabilities."""

    logits: bool
    #: The share of the negatives that training kept.
    keep_rate: float

    def corrected(self, scores: Array) -> Array:
        """Undo negative downsampling. Logits stay logits, so that their losses need no clipping."""
        if self.keep_rate == 1:
            return scores
        if self.logits:
            return np.asarray(np.add(scores, math.log(self.keep_rate), dtype=np.float64))
        return _kernels.active().probabilities(scores, False, np.array([self.keep_rate]))


@dataclass(frozen=True)
class MetricOptions:
    """The options of a request that change how statistics are computed."""

    #: What a group counts for in a mean over groups.
    weighting: str = "impressions"
    #: Whether the second pass will ask how a click on each row would change its group's value.
    with_effects: bool = False
    #: All the top-k metrics of the request. One call of the kernel computes them together.
    top_k: tuple[Measure, ...] = ()
    #: Whether a second pass will ask for the influence of each row.
    with_variances: bool = False
    #: The gain of a grade in NDCG.
    gain: str = "linear"
    #: The value of a query with no positive, or ``None`` to leave such queries out.
    if_no_click: float | None = None
    #: Whether every metric accepts numeric labels, so that a later batch may still bring some.
    accepts_numeric_labels: bool = False

    @classmethod
    def checked(cls, weighting: str, gain: str, if_no_click: float | None) -> "MetricOptions":
        """Check the options that users choose."""
        check_weighting(weighting)
        as_choice(gain, "gain", NDCG_KINDS)
        check_substitute(if_no_click, "if_no_click")
        return cls(
            weighting, gain=gain, if_no_click=None if if_no_click is None else float(if_no_click)
        )


class RunMeans:
    """Means over a model's training runs, of arrays that have one entry for each row.

    A variance needs only those means, so the memory does not grow with the number of runs.
    """

    def __init__(self) -> None:
        self._means: dict[Hashable, Array] = {}
        self._runs: Counter[Hashable] = Counter()

    def add(self, key: Hashable, values: Array) -> Array:
        """Take in one run's array. The result holds the mean once every run has been added."""
        means = self._means.setdefault(key, values)
        self._runs[key] += 1
        if means is not values:
            _kernels.active().update_means(means, values, self._runs[key])
        return means


@dataclass(frozen=True, eq=False)
class ModelRows(Memoized):
    """The scores of one model, or of one training run, for a batch that is sorted by slice."""

    batch: Batch
    scores: Array
    #: ``None`` if the scores are not probabilities or logits, or if the labels are numeric.
    scale: Scale | None
    options: MetricOptions
    #: All the runs of a model share it.
    run_means: RunMeans = field(default_factory=RunMeans)

    @cached_property
    def predictions(self) -> Predictions | None:
        """The probabilities or logits after any correction, in the form that kernels take."""
        if self.scale is None:
            return None
        return Predictions(self.scale.corrected(self.scores), self.scale.logits, EPS)

    def predicted(self) -> Floats:
        """Each row's predicted probability. Scores without a scale are returned as they are."""
        if self.predictions is None:
            return self.scores.astype(np.float64, copy=False)
        kernel = _kernels.active().probabilities
        return kernel(self.predictions.scores, self.predictions.logits, None)
