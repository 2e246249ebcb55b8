"""Sums over predicted probabilities, all in float64."""

import numpy as np

from ctrmetrics._kernels.reference.checks import Array, checked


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
) -> tuple[float, float, float, float, float]:
    """Return the clicks, non-clicks, predicted clicks, squared error and log loss, each summed.

    A sum that is not wanted is 0, and without ``eps`` the log loss is not.
    """
    scores, positive, negative = checked(labels, scores, weights, unit_range=not logits)
    weight = positive + negative
    p = probabilities(scores, logits, None)
    missed = probabilities(-scores.astype(np.float64), True, None) if logits else 1 - p
    loss = 0.0
    if eps is not None:
        # A row without weight is absent, even if its loss is infinite.
        loss = float((weight * np.where(weight, row_losses(labels, scores, logits, eps), 0)).sum())
    return (
        positive.sum().item(),
        negative.sum().item(),
        float((weight * p).sum()) if predicted else 0.0,
        float((positive * missed**2 + negative * p**2).sum()) if squared_error else 0.0,
        loss,
    )


def bin_sums(
    labels: Array, scores: Array, weights: Array | None, logits: bool, edges: Array
) -> tuple[Array, Array, Array]:
    """Return the rows, clicks and predicted clicks of the bins that start at the rising edges."""
    scores, positive, negative = checked(labels, scores, weights, unit_range=not logits)
    weight = positive + negative
    bin_of = np.searchsorted(edges[1:], scores.astype(np.float64), side="right")
    rows, clicks, predicted = (
        np.bincount(bin_of, amounts, len(edges))[: len(edges)].astype(np.float64)
        for amounts in (weight, positive, weight * probabilities(scores, logits, None))
    )
    return rows, clicks, predicted
