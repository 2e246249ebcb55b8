"""Sums over predicted probabilities, all in float64."""

import numpy as np

from ctrmetrics._kernels.interface import Array
from ctrmetrics._kernels.reference.checks import checked, segment_codes, slice_sums


def probabilities(scores: Array, logits: bool, keep_rates: Array | None) -> Array:
    """Turn scores into probabilities, and undo the downsampling of non-clicks.

    ``keep_rates`` is float64: one rate, or one for each row.
    """
    scores, _, _ = checked(np.ones(len(scores), bool), scores, None, unit_range=not logits)
    scores = scores.astype(np.float64)
    if logits:
        click, other = np.exp(np.minimum(scores, 0)), np.exp(np.minimum(-scores, 0))
    elif keep_rates is None:
        return scores
    else:
        click, other = scores, 1 - scores
    if keep_rates is not None:
        click = click * keep_rates
    return np.asarray(click / (click + other))


def row_losses(labels: Array, scores: Array, logits: bool, eps: float) -> Array:
    """Return each row's log loss. The probability of what happened counts as at least ``eps``."""
    scores, clicks, _ = checked(labels, scores, None, unit_range=not logits)
    scores = scores.astype(np.float64)
    if logits:
        return np.asarray(np.logaddexp(0, np.where(clicks, -scores, scores)))
    with np.errstate(divide="ignore"):
        return np.asarray(
            np.minimum(np.where(clicks, -np.log(scores), -np.log1p(-scores)), -np.log(eps))
        )


def probability_sums(
    labels: Array,
    scores: Array,
    weights: Array | None,
    logits: bool,
    eps: float | None,
    predicted: bool = True,
    squared_error: bool = True,
    offsets: Array | None = None,
) -> Array:
    """Return, slice after slice: clicks, non-clicks, predicted clicks, squared error and log loss.

    A sum that is not wanted is 0, and without ``eps`` the log loss is not.
    """
    scores, positive, negative = checked(labels, scores, weights, unit_range=not logits)
    weight, nothing = positive + negative, np.zeros(len(scores))
    p = probabilities(scores, logits, None)
    missed = probabilities(-scores.astype(np.float64), True, None) if logits else 1 - p
    # A row without weight is absent, even if its loss is infinite.
    losses = (
        nothing if eps is None else np.where(weight, row_losses(labels, scores, logits, eps), 0)
    )
    errors = positive * missed**2 + negative * p**2 if squared_error else nothing
    columns = [positive, negative, weight * p if predicted else nothing, errors, weight * losses]
    return slice_sums(columns, offsets).ravel()


def bin_sums(
    labels: Array,
    scores: Array,
    weights: Array | None,
    logits: bool,
    edges: Array,
    offsets: Array | None = None,
) -> tuple[Array, Array, Array]:
    """Return the rows, clicks and predicted clicks of the bins that start at the rising edges.

    With ``offsets``, ``edges`` has a row for each slice, and one slice's bins follow another's.
    """
    scores, positive, negative = checked(labels, scores, weights, unit_range=not logits)
    weight, values = positive + negative, scores.astype(np.float64)
    if offsets is None:
        bin_of = np.searchsorted(edges[1:], values, side="right")
    else:
        slice_of = segment_codes(offsets, len(values)).astype(np.intp)
        bin_of = slice_of * edges.shape[1] + (values[:, None] >= edges[slice_of, 1:]).sum(axis=1)
    rows, clicks, predicted = (
        np.bincount(bin_of, amounts, edges.size)[: edges.size].astype(np.float64)
        for amounts in (weight, positive, weight * probabilities(scores, logits, None))
    )
    return rows, clicks, predicted
