"""Every public function of labels and scores, with what the shared laws need to know of it."""

from collections.abc import Callable
from dataclasses import dataclass, field
from inspect import signature

import numpy as np

import ctrmetrics as cm


def _rates(curve):
    return curve[:2]


@dataclass(frozen=True)
class Metric:
    function: Callable
    #: Labels on which it is undefined, beside there being none.
    undefined_on: tuple[int, ...] = ()
    #: Whether only the order of the scores matters.
    ranks: bool = False
    #: Whether it needs group ids.
    grouped: bool = False
    #: Picks the point values out of a result, leaving out counts and thresholds.
    point_values: Callable = float
    #: Whether undefined values are NaN or None inside its result, and not an error.
    holds_undefined: bool = False
    #: How many times it takes the scores.
    models: int = 1
    tolerance: float = 1e-12
    options: dict = field(default_factory=dict)

    @property
    def name(self):
        return " ".join([self.function.__name__, *self.options])

    @property
    def parameters(self):
        return signature(self.function).parameters

    @property
    def needs_probabilities(self):
        return "y_prob" in self.parameters and "logits" not in self.options

    def result(self, labels, scores, groups, weights=None, **options):
        options |= self.options | ({"groups": groups} if self.grouped else {})
        return self.function(labels, *[scores] * self.models, sample_weight=weights, **options)

    def __call__(self, *columns, **options):
        return np.array(self.point_values(self.result(*columns, **options)), float)

    def assert_same(self, found, expected):
        np.testing.assert_allclose(found, expected, rtol=self.tolerance, atol=1e-15)


_BOTH = (0, 1)
METRICS = [
    Metric(cm.auc, _BOTH, ranks=True),
    Metric(cm.auc, _BOTH, ranks=True, options={"max_fpr": 0.3}),
    Metric(cm.average_precision, (0,), ranks=True),
    Metric(cm.roc_curve, _BOTH, ranks=True, point_values=_rates),
    Metric(cm.pr_curve, (0,), ranks=True, point_values=_rates),
    Metric(cm.gauc, _BOTH, ranks=True, grouped=True),
    Metric(cm.gauc, _BOTH, ranks=True, grouped=True, options={"weighting": "clicks"}),
    Metric(
        cm.auc_by_group,
        _BOTH,
        ranks=True,
        grouped=True,
        point_values=lambda groups: groups.auc,
        holds_undefined=True,
    ),
    Metric(cm.log_loss),
    Metric(cm.log_loss, options={"logits": True}),
    Metric(cm.normalized_entropy, _BOTH),
    Metric(cm.brier_score),
    Metric(cm.calibration_ratio, (0,)),
    Metric(cm.calibration_curve, point_values=_rates),
    Metric(cm.calibration_error),
    Metric(cm.calibration_error, options={"logits": True}),
]


def name_of(metric):
    return metric.name
