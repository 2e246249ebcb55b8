"""Metrics of predicted probabilities that are sums over rows."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from ctrmetrics import _kernels
from ctrmetrics._inputs import (
    as_flag,
    as_numbers,
    bad_value,
    check_pairing,
    read_rows,
    skips_absent_rows,
)
from ctrmetrics._metrics.undefined import NO_ROWS, missing_class, undefined
from ctrmetrics.errors import Fault, InputError
from ctrmetrics.results import Floats

EPS = 1e-15


class ProbabilitySums(NamedTuple):
    """What the ``probability_sums`` kernel returns, and the metrics that follow from it.

    Sums of several batches add up field by field. A metric is ``None`` where it is undefined.
    """

    positives: float
    negatives: float
    predicted: float
    squared_error: float
    loss: float

    @property
    def rows(self) -> float:
        return self.positives + self.negatives

    def log_loss(self) -> float | None:
        return self.loss / self.rows if self.rows else None

    def brier_score(self) -> float | None:
        return self.squared_error / self.rows if self.rows else None

    def calibration_ratio(self) -> float | None:
        return self.predicted / self.positives if self.positives else None

    def normalized_entropy(self, base_rate: float | None = None) -> float | None:
        if not self.rows:
            return None
        rate = min(self.positives, self.negatives) / self.rows if base_rate is None else base_rate
        return self.loss / self.rows / float(entropy(rate)) if rate else None


def entropy(rate: Any) -> Any:
    """The binary entropy, in nats. Pass the rarer class's rate, which has all its digits."""
    return -(rate * np.log(rate) + (1 - rate) * np.log1p(-rate))


def _sums(
    y_true: ArrayLike,
    y_prob: ArrayLike,
    weights: ArrayLike | None,
    logits: bool,
    *,
    eps: float | None = None,
    predicted: bool = False,
    squared_error: bool = False,
) -> ProbabilitySums:
    """Take only the sums that one metric needs."""
    rows = read_rows(y_true, y_prob, weights, "y_prob")
    kernel, logits = _kernels.active().probability_sums, as_flag(logits, "logits")
    return ProbabilitySums(*rows.run(kernel, logits, eps, predicted, squared_error).tolist())


@skips_absent_rows
def log_loss(
    y_true: ArrayLike,
    y_prob: ArrayLike,
    *,
    sample_weight: ArrayLike | None = None,
    logits: bool = False,
    eps: float = EPS,
    if_undefined: float | None = None,
) -> float:
    """The mean negative log probability of what happened, in nats. One class is enough.

    Parameters
    ----------
    y_true : array-like
        The labels: booleans, 0/1 or -1/+1.
    y_prob : array-like
        Click probabilities, in [0, 1].
    sample_weight : array-like, optional
        A weight for each row, finite and at least 0. A row of weight 0 is absent.
    logits : bool
        ``y_prob`` holds log odds. They are never clipped.
    eps : float
        The probability of what happened counts as at least this, whatever the dtype.
    if_undefined : float, optional
        Returned, in place of `UndefinedMetricError`, when there are no rows.

    Examples
    --------
    >>> log_loss([1, 0], [0.5, 0.5])
    0.693147...
    """
    if not 0 <= eps < 0.5:
        raise ValueError(f"eps must be at least 0 and below 0.5, not {eps}")
    value = _sums(y_true, y_prob, sample_weight, logits, eps=float(eps)).log_loss()
    return undefined("log loss", NO_ROWS, if_undefined) if value is None else value


@skips_absent_rows
def normalized_entropy(
    y_true: ArrayLike,
    y_prob: ArrayLike,
    *,
    sample_weight: ArrayLike | None = None,
    logits: bool = False,
    base_rate: float | None = None,
    if_undefined: float | None = None,
) -> float:
    """Log loss over the entropy of the click rate. Below 1 beats predicting that rate for all.

    The other arguments are those of `log_loss`.

    Parameters
    ----------
    base_rate : float, optional
        Replaces the observed click rate, for example with the training set's.
    if_undefined : float, optional
        Returned, in place of `UndefinedMetricError`, unless both classes are present. With a
        ``base_rate``, one is enough.

    Examples
    --------
    >>> round(normalized_entropy([1, 0, 0, 0], [0.25] * 4), 12)
    1.0
    """
    if base_rate is not None and not 0 < base_rate < 1:
        raise ValueError(f"base_rate must lie between 0 and 1, not {base_rate}")
    sums = _sums(y_true, y_prob, sample_weight, logits, eps=EPS)
    value = sums.normalized_entropy(None if base_rate is None else float(base_rate))
    if value is None:
        reason = missing_class(sums.positives, sums.negatives)
        return undefined("normalized entropy", reason, if_undefined)
    return value


@skips_absent_rows
def brier_score(
    y_true: ArrayLike,
    y_prob: ArrayLike,
    *,
    sample_weight: ArrayLike | None = None,
    logits: bool = False,
    if_undefined: float | None = None,
) -> float:
    """The mean squared error of the probabilities. The arguments are those of `log_loss`.

    Examples
    --------
    >>> brier_score([1, 0], [0.5, 0.0])
    0.125
    """
    value = _sums(y_true, y_prob, sample_weight, logits, squared_error=True).brier_score()
    return undefined("the Brier score", NO_ROWS, if_undefined) if value is None else value


@skips_absent_rows
def calibration_ratio(
    y_true: ArrayLike,
    y_prob: ArrayLike,
    *,
    sample_weight: ArrayLike | None = None,
    logits: bool = False,
    if_undefined: float | None = None,
) -> float:
    """Predicted clicks over observed clicks. The other arguments are those of `log_loss`.

    Parameters
    ----------
    if_undefined : float, optional
        Returned, in place of `UndefinedMetricError`, when there is no click.

    Examples
    --------
    >>> calibration_ratio([1, 0], [0.75, 0.5])
    1.25
    """
    sums = _sums(y_true, y_prob, sample_weight, logits, predicted=True)
    value = sums.calibration_ratio()
    if value is None:
        return undefined("the calibration ratio", missing_class(0, sums.negatives), if_undefined)
    return value


def correct_downsampling(
    y_prob: ArrayLike, keep_rate: ArrayLike, *, logits: bool = False
) -> Floats:
    """Undo the bias of training on all clicks and a share ``keep_rate`` of the non-clicks.

    Returns the probabilities ``p / (p + (1 - p) / keep_rate)``.

    Parameters
    ----------
    y_prob : array-like
        The model's click probabilities, in [0, 1].
    keep_rate : float or array-like
        One rate in (0, 1], or one for each row.
    logits : bool
        ``y_prob`` holds log odds. The result is probabilities all the same.

    Examples
    --------
    >>> correct_downsampling([0.5], 0.25)
    array([0.2])
    """
    scores = as_numbers(y_prob, "y_prob")
    if np.isscalar(keep_rate) or getattr(keep_rate, "ndim", None) == 0:
        rates = np.array([check_keep_rate(keep_rate)])
    else:
        rates = as_numbers(keep_rate, "keep_rate").astype(np.float64, copy=False)
        check_pairing({"y_prob": y_prob, "keep_rate": keep_rate})
        if (bad := ~((rates > 0) & (rates <= 1))).any():
            row = int(bad.argmax())
            raise InputError("keep_rate", "probability", row, f"is {rates[row]}, outside (0, 1]")
    try:
        corrected: Floats = _kernels.active().probabilities(
            scores, as_flag(logits, "logits"), rates
        )
    except Fault as fault:
        _, kind, row = fault.args
        raise bad_value("y_prob", kind, row, scores[row]) from None
    return corrected


def check_keep_rate(keep_rate: object) -> float:
    rate = float(keep_rate)  # type: ignore[arg-type]
    if not 0 < rate <= 1:
        raise ValueError(f"keep_rate must be above 0 and at most 1, not {keep_rate}")
    return rate
