"""Which values are bad. Labels are checked first, then scores, then weights."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from ctrmetrics.errors import Fault

Array = NDArray[Any]

# Leaves room for the sum of any number of rows, each times its loss.
MAX_WEIGHT = 1e280


def _refuse(column: str, values: Array, kind: str, bad: Array) -> None:
    if bad.any():
        row = int(bad.argmax())
        raise Fault(column, "missing" if np.isnan(values[row]) else kind, row)


def _clicks(labels: Array) -> Array:
    if labels.dtype == bool:
        return np.asarray(labels.view(np.uint8) != 0)
    clicks, zeros, minus_ones = labels == 1, labels == 0, labels == -1
    unknown = ~(clicks | zeros | minus_ones)
    bad = unknown | (np.logical_or.accumulate(zeros) & np.logical_or.accumulate(minus_ones))
    _refuse("labels", labels, "label" if unknown[bad][:1].any() else "mixed_labels", bad)
    return np.asarray(clicks)


def checked(
    labels: Array, scores: Array, weights: Array | None, *, unit_range: bool = False
) -> tuple[Array, Array, Array]:
    """Return the scores, and each row's weight as a click and as a non-click.

    The weights are integers when none are given, so that counts stay exact.
    """
    clicks = _clicks(labels)
    if scores.dtype == bool:
        scores = (scores.view(np.uint8) != 0).astype(np.uint8)
    bad = ~((scores >= 0) & (scores <= 1)) if unit_range else np.isnan(scores)
    _refuse("scores", scores, "probability", bad)
    if weights is None:
        return scores, clicks.astype(np.int64), (~clicks).astype(np.int64)
    weights = weights.astype(np.float64)
    _refuse("weights", weights, "weight", ~((weights >= 0) & (weights <= MAX_WEIGHT)))
    return scores, weights * clicks, weights * ~clicks


def survey(labels: Array, scores: Array, weights: Array | None) -> tuple[float, float, bool]:
    """Check every value, and sum up the rows.

    Returns the clicks, the non-clicks, and whether every score lies in [0, 1].
    """
    scores, positive, negative = checked(labels, scores, weights)
    return positive.sum().item(), negative.sum().item(), bool(((scores >= 0) & (scores <= 1)).all())
