"""The small frozen objects that ctrmetrics returns.

A value that is undefined is ``None``, and the object's ``notes`` say why. With weights, every
count of rows or clicks is a sum of weights.
"""

import math
from dataclasses import dataclass, fields, is_dataclass
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Verdict = Literal["better", "worse", "inconclusive"]


class RocCurve(NamedTuple):
    """False and true positive rates of calling a click from each threshold up."""

    fpr: Floats
    tpr: Floats
    thresholds: Floats


class PrCurve(NamedTuple):
    """Precision and recall of calling a click from each threshold up."""

    precision: Floats
    recall: Floats
    thresholds: Floats


class CalibrationCurve(NamedTuple):
    """Mean prediction, click rate and size of each bin, from the lowest predictions up."""

    predicted: Floats
    observed: Floats
    rows: Floats


@dataclass(frozen=True, eq=False)
class Curves:
    """One model's thinned curves. The ROC curve also gives each class's scores by quantile."""

    roc: RocCurve | None
    pr: PrCurve | None
    calibration: CalibrationCurve | None


@dataclass(frozen=True, eq=False)
class GroupAUC:
    """One entry for each group, in the order of their ids. ``auc`` is NaN with one class."""

    groups: NDArray[Any]
    auc: Floats
    rows: NDArray[Any]
    positives: NDArray[Any]


class _Record:
    def to_dict(self) -> dict[str, Any]:
        """The fields as strict JSON: an infinite number becomes ``None``."""
        assert is_dataclass(self)
        return {field.name: _as_json(getattr(self, field.name)) for field in fields(self)}


def _as_json(value: object) -> object:
    if isinstance(value, _Record):
        return value.to_dict()
    if isinstance(value, tuple):
        return [_as_json(item) for item in value]
    if isinstance(value, float) and not math.isfinite(value):
        return None
    return value


@dataclass(frozen=True)
class Interval(_Record):
    """An estimate with its standard error and confidence interval."""

    value: float
    stderr: float | None = None
    low: float | None = None
    high: float | None = None
    notes: tuple[str, ...] = ()


@dataclass(frozen=True)
class Difference(_Record):
    """One metric of two models on the same rows. ``delta`` is model minus base.

    ``low`` and ``high`` bound ``delta``, and ``verdict`` is in the metric's own direction.
    """

    model: float
    base: float
    delta: float
    stderr: float | None = None
    low: float | None = None
    high: float | None = None
    p_value: float | None = None
    verdict: Verdict | None = None


@dataclass(frozen=True)
class Comparison(_Record):
    """A model against its base. RelaImpr is in percent."""

    auc: Difference | None = None
    gauc: Difference | None = None
    log_loss: Difference | None = None
    rela_impr: Interval | None = None
    gauc_rela_impr: Interval | None = None
    notes: tuple[str, ...] = ()


@dataclass(frozen=True)
class Metrics(_Record):
    """One model's metrics.

    ``auc_bounds`` comes from streaming alone. It is certain, and is no confidence interval.
    """

    rows: float
    positives: float
    ctr: float | None = None
    auc: float | None = None
    auc_interval: Interval | None = None
    auc_bounds: tuple[float, float] | None = None
    gauc: float | None = None
    gauc_groups: int | None = None
    gauc_coverage: float | None = None
    effective_groups: float | None = None
    average_precision: float | None = None
    log_loss: float | None = None
    normalized_entropy: float | None = None
    brier_score: float | None = None
    calibration_ratio: float | None = None
    calibration_ratio_interval: Interval | None = None
    calibration_error: float | None = None
    notes: tuple[str, ...] = ()
