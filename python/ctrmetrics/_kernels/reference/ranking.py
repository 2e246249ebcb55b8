"""Everything that comes from ordering rows by score.

A step is a distinct score with the clicks and non-clicks that have it. Steps run from the highest
score down.
"""

from typing import Any

import numpy as np

from ctrmetrics._kernels.reference.checks import Array, checked

# Keeps a step that lies exactly on a bin's edge in one bin, however its weights were rounded.
_EDGE_SLACK = 1e-9


def _steps(scores: Array, positive: Array, negative: Array) -> tuple[Array, Array, Array, Array]:
    """Return each step's score, clicks and non-clicks, and each row's step."""
    distinct, ascending = np.unique(scores, return_inverse=True)
    step = len(distinct) - 1 - ascending
    clicks, others = (
        np.bincount(step, weights, len(distinct)).astype(weights.dtype)
        for weights in (positive, negative)
    )
    return distinct[::-1].astype(np.float64) + 0.0, clicks, others, step


def _shares(amounts: Array) -> Array:
    return np.asarray(amounts / (amounts.sum() or 1))


def tallied_pairs(clicks: Array, others: Array) -> tuple[float, float]:
    """Count the pairs of a click and a non-click that are won and lost, from counts for each step.

    A tie is half of each. Integer counts give exact integers, doubled. Float64 weights give shares
    of all pairs.
    """
    if clicks.dtype.kind == "f":
        clicks, others = _shares(clicks), _shares(others) / 2
    elif 2 * int(clicks.sum()) * int(others.sum()) > np.iinfo(np.int64).max:
        clicks, others = clicks.astype(object), others.astype(object)
    won = (others * (2 * np.cumsum(clicks) - clicks)).sum()
    lost = (clicks * (2 * np.cumsum(others) - others)).sum()
    return (float(won), float(lost)) if clicks.dtype.kind == "f" else (int(won), int(lost))


def count_pairs(
    labels: Array, scores: Array, weights: Array | None
) -> tuple[float, float, float, float]:
    """Return the pairs won and lost, as in `tallied_pairs`, then the clicks and the non-clicks."""
    _, clicks, others, _ = _steps(*checked(labels, scores, weights))
    return *tallied_pairs(clicks, others), clicks.sum().item(), others.sum().item()


def rank(
    labels: Array,
    scores: Array,
    weights: Array | None,
    *,
    pairs: bool = False,
    precision: bool = False,
    placements: bool = False,
    max_fpr: float | None = None,
    resolution: float | None = None,
    bins: int | None = None,
) -> dict[str, Any]:
    """Order the rows once, and return the fields of a `ctrmetrics._metrics.ranking.Ranking`."""
    scores, positive, negative = checked(labels, scores, weights)
    thresholds, clicks, others, step = _steps(scores, positive, negative)
    found: dict[str, Any] = {"positives": clicks.sum().item(), "negatives": others.sum().item()}
    if pairs:
        found["pairs"] = tallied_pairs(clicks, others)
    if placements:
        clicks_above, others_above = (
            (np.cumsum(amounts) - amounts / 2) / (amounts.sum() or 1)
            for amounts in (clicks, others)
        )
        found["placements"] = np.where(labels > 0, 1 - others_above[step], clicks_above[step])

    held = clicks + others > 0
    thresholds, clicks, others = thresholds[held], clicks[held], others[held]
    true, false = np.cumsum(clicks, dtype=np.float64), np.cumsum(others, dtype=np.float64)
    if precision:
        found["average_precision"] = _mean(true / (true + false), _shares(clicks))
    if max_fpr is not None:
        found["partial_area"] = _area_up_to(max_fpr, _shares(clicks), _shares(others))
    if resolution is not None:
        kept = _ends_of_levels(true, false, resolution) if len(true) > resolution else slice(None)
        found["steps"] = thresholds[kept], true[kept], false[kept]
    if bins is not None:
        found["edges"] = _bin_edges(thresholds[::-1], (clicks + others)[::-1], bins)
    return found


def _mean(values: Array, shares: Array) -> float:
    return float((shares * values).sum() / (shares.sum() or 1))


def _area_up_to(max_fpr: float, rise: Array, run: Array) -> float:
    width = np.clip(max_fpr - (np.cumsum(run) - run), 0, run)
    part = np.divide(width, run, out=np.zeros_like(run), where=run > 0)
    return float((width * (np.cumsum(rise) - rise + rise * part / 2)).sum())


def _ends_of_levels(true: Array, false: Array, resolution: float) -> Array:
    """Mark the first and last step of each level, a short stretch of both curves.

    A float's bits are nearly its logarithm, and precision moves little while that of the rows does.
    """
    log_rows = (true + false).view(np.int64) / 2**52
    level = np.floor(resolution * (true / (true[-1] or 1) + false / (false[-1] or 1) + log_rows))
    changes = level[1:] != level[:-1]
    return np.asarray(np.r_[True, changes] | np.r_[changes, True])


def _bin_edges(ascending: Array, rows: Array, bins: int) -> Array:
    """Return each bin's lowest score. A step goes, whole, to the bin that holds its middle."""
    middle = np.cumsum(rows) - rows / 2
    bin_of = np.minimum(np.floor(middle / (rows.sum() or 1) * bins + _EDGE_SLACK), bins - 1)
    return np.asarray(ascending[np.diff(bin_of, prepend=-1) > 0])
