"""Validation of rows. Labels are checked first, then scores, then weights."""

from itertools import pairwise

import numpy as np

from ctrmetrics._kernels.interface import Array, NumericLabelKind, is_probability
from ctrmetrics.errors import Fault

# This limit leaves room for the sum of any number of weights, each times its row's loss.
MAX_WEIGHT = 1e280
_LABEL_BOUNDS = {
    "real": (np.finfo(np.float64).min, np.finfo(np.float64).max),
    "grade": (0, MAX_WEIGHT),
    # This limit keeps the gain 2**grade - 1 within the range of a float32.
    "exponent": (0, 100),
}


def _raise_at_first(column: str, values: Array, kind: str, is_bad: Array) -> None:
    """Raise a `Fault` for the first bad row, if there is one."""
    if is_bad.any():
        row = int(is_bad.argmax())
        raise Fault(column, "missing" if np.isnan(values[row]) else kind, row)


def as_numeric(values: Array) -> Array:
    """Turn booleans into 0 and 1. A numpy boolean may hold any byte."""
    return (values.view(np.uint8) != 0).view(np.uint8) if values.dtype == bool else values


def checked_clicks(labels: Array) -> Array:
    """Check that the labels are binary, and mark the clicks."""
    if labels.dtype == bool:
        return as_numeric(labels).view(bool)
    clicks, zeros, minus_ones = labels == 1, labels == 0, labels == -1
    is_other = ~(clicks | zeros | minus_ones)
    if is_other.any() or (zeros.any() and minus_ones.any()):
        is_bad = is_other | (np.logical_or.accumulate(zeros) & np.logical_or.accumulate(minus_ones))
        kind = "label" if is_other[is_bad.argmax()] else "mixed_labels"
        _raise_at_first("labels", labels, kind, is_bad)
    return np.asarray(clicks)


def checked_scores(scores: Array, *, unit_range: bool = False) -> Array:
    """Check and return the scores. With ``unit_range``, they must be probabilities."""
    scores = as_numeric(scores)
    is_bad = ~is_probability(scores) if unit_range else np.isnan(scores)
    _raise_at_first("scores", scores, "probability", is_bad)
    return scores.clip(0, 1) if unit_range else scores


def _checked_weights(weights: Array) -> Array:
    """Check the weights, and return them as float64."""
    weights = weights.astype(np.float64)
    _raise_at_first("weights", weights, "weight", ~((weights >= 0) & (weights <= MAX_WEIGHT)))
    return weights


def checked(
    labels: Array, scores: Array, weights: Array | None, *, unit_range: bool = False
) -> tuple[Array, Array, Array]:
    """Return the scores, each row's weight as a click, and each row's weight as a non-click.

    The weights are integers when none are given, so that counts stay exact.
    """
    clicks, scores = checked_clicks(labels), checked_scores(scores, unit_range=unit_range)
    if weights is None:
        return scores, clicks.astype(np.int64), (~clicks).astype(np.int64)
    weights = _checked_weights(weights)
    return scores, weights * clicks, weights * ~clicks


def check_numeric(
    labels: Array, scores: Array, weights: Array | None, label_kind: NumericLabelKind
) -> None:
    """Check every value of rows with numeric labels. Labels that are all -1 or +1 always pass."""
    labels, (low, high) = labels.astype(np.float64), _LABEL_BOUNDS[label_kind]
    is_outside, is_not_sign = ~((labels >= low) & (labels <= high)), np.abs(labels) != 1
    if is_outside.any() and is_not_sign.any():
        is_mixed = (labels[is_outside.argmax()], labels[is_not_sign.argmax()]) == (-1, 0)
        is_bad = np.logical_or.accumulate(is_outside) & np.logical_or.accumulate(is_not_sign)
        _raise_at_first("labels", labels, "mixed_labels" if is_mixed else label_kind, is_bad)
    checked_scores(scores)
    if weights is not None:
        _checked_weights(weights)


def slices_of(offsets: Array | None) -> list[slice]:
    """Return the rows of each slice. Without offsets, all rows are one slice."""
    return [slice(None)] if offsets is None else [slice(*ends) for ends in pairwise(offsets)]


def segment_codes(offsets: Array, rows: int) -> Array:
    """Return the number of the slice that each row is in, as uint32."""
    return (np.searchsorted(offsets, np.arange(rows), "right") - 1).astype(np.uint32)


def slice_sums(columns: list[Array], offsets: Array | None) -> Array:
    """Return a matrix with a row for each slice, which holds the sum of each column."""
    sums = [[column[rows].sum() for column in columns] for rows in slices_of(offsets)]
    return np.array(sums, np.float64).reshape(-1, len(columns))


def survey(
    labels: Array, scores: Array, weights: Array | None, offsets: Array | None = None
) -> Array:
    """Check every value of rows with binary labels, and return four sums for each slice.

    The sums are the weight of the non-clicks, the weight of the clicks, the number of scores that
    are not probabilities, and the number that are not strictly between 0 and 1.
    """
    scores, positive, negative = checked(labels, scores, weights)
    return slice_sums(
        [negative, positive, ~is_probability(scores), (scores <= 0) | (scores >= 1)], offsets
    )
