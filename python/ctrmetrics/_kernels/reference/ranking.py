"""Everything that comes from ordering rows by score.

A step is a distinct score with the clicks and non-clicks that have it. Steps run from the highest
score down.
"""

from typing import Any, Literal

import numpy as np

from ctrmetrics._kernels.interface import Array, Steps
from ctrmetrics._kernels.placements import pack_placements
from ctrmetrics._kernels.reference.checks import checked, checked_clicks, checked_scores, slices_of

# Keeps a step that lies exactly on a bin's edge in one bin, however its weights were rounded.
_EDGE_SLACK = 1e-9
_SIDES: tuple[Literal["left"], Literal["right"]] = "left", "right"


def _steps(scores: Array, positive: Array, negative: Array) -> tuple[Array, Array, Array, Array]:
    """Return each step's score, clicks and non-clicks, and each row's step."""
    distinct, ascending = np.unique(scores, return_inverse=True)
    step = len(distinct) - 1 - ascending
    clicks, negatives = (
        np.bincount(step, weights, len(distinct)).astype(weights.dtype)
        for weights in (positive, negative)
    )
    return distinct[::-1].astype(np.float64) + 0.0, clicks, negatives, step


def _shares(amounts: Array) -> Array:
    """Each amount's share of their sum, or zeros if that sum is 0."""
    return np.asarray(amounts / (amounts.sum() or 1))


def histogram_pairs(clicks: Array, negatives: Array) -> tuple[float, float]:
    """Count the pairs of a click and a non-click that are won and lost, from counts for each step.

    A tie is half of each. Integer counts give exact integers, doubled. Float64 weights give shares
    of all pairs.
    """
    if clicks.dtype.kind == "f":
        clicks, negatives = _shares(clicks), _shares(negatives) / 2
    elif 2 * int(clicks.sum()) * int(negatives.sum()) > np.iinfo(np.int64).max:
        clicks, negatives = clicks.astype(object), negatives.astype(object)
    won = (negatives * (2 * np.cumsum(clicks) - clicks)).sum()
    lost = (clicks * (2 * np.cumsum(negatives) - negatives)).sum()
    return (float(won), float(lost)) if clicks.dtype.kind == "f" else (int(won), int(lost))


def count_pairs(
    labels: Array, scores: Array, weights: Array | None
) -> tuple[float, float, float, float]:
    """Return the pairs won and lost, as in `histogram_pairs`, then the clicks and non-clicks."""
    if weights is None:
        return _count_unweighted_pairs(checked_clicks(labels), checked_scores(scores))
    _, clicks, negatives, _ = _steps(*checked(labels, scores, weights))
    return *histogram_pairs(clicks, negatives), clicks.sum().item(), negatives.sum().item()


def _count_unweighted_pairs(is_click: Array, scores: Array) -> tuple[int, int, int, int]:
    """Sort each class's scores, and look up the smaller class in the larger class.

    Sorting values is several times faster than finding the order of the rows.
    """
    clicks, negatives = scores.compress(is_click), scores.compress(~is_click)
    clicks.sort()
    negatives.sort()
    smaller, larger = (clicks, negatives) if len(clicks) <= len(negatives) else (negatives, clicks)
    won = sum(int(larger.searchsorted(smaller, side).sum()) for side in _SIDES)
    lost = 2 * len(clicks) * len(negatives) - won
    if smaller is negatives:
        won, lost = lost, won
    return won, lost, len(clicks), len(negatives)


def rank(
    labels: Array,
    scores: Array,
    weights: Array | None,
    *,
    precision: bool = False,
    max_fpr: float | None = None,
    resolution: float | None = None,
    bins: int | None = None,
    isotonic: bool = False,
) -> dict[str, Any]:
    """Order the rows once, and return the fields of a `Ranking`."""
    thresholds, clicks, negatives, _ = _steps(*checked(labels, scores, weights))
    results: dict[str, Any] = {
        "positives": clicks.sum().item(),
        "negatives": negatives.sum().item(),
    }
    held = clicks + negatives > 0
    thresholds, clicks, negatives = thresholds[held], clicks[held], negatives[held]
    true, false = np.cumsum(clicks, dtype=np.float64), np.cumsum(negatives, dtype=np.float64)
    if precision:
        results["average_precision"] = _mean(true / (true + false), _shares(clicks))
    if max_fpr is not None:
        results["partial_area"] = _area_up_to(max_fpr, _shares(clicks), _shares(negatives))
    if resolution is not None:
        kept = _ends_of_levels(true, false, resolution) if len(true) > resolution else slice(None)
        results["steps"] = thresholds[kept], true[kept], false[kept]
    if bins is not None:
        results["edges"] = _bin_edges(thresholds[::-1], (clicks + negatives)[::-1], bins)
    if isotonic:
        pools = _pool_adjacent_violators(np.column_stack([negatives, clicks, thresholds]))
        results["pools"], results["pool_edges"] = pools[:, :2], pools[:-1, 2]
    return results


def _pool_adjacent_violators(steps: Array) -> Array:
    """Pool the steps until the click rate falls from pool to pool.

    A step and a pool each have their non-clicks, their clicks and their lowest score.
    """
    pools: list[tuple[float, float, float]] = []
    for negatives, clicks, score in steps.tolist():
        while pools and pools[-1][1] / sum(pools[-1][:2]) <= clicks / (negatives + clicks):
            negatives, clicks = negatives + pools[-1][0], clicks + pools.pop()[1]
        pools.append((negatives, clicks, score))
    return np.array(pools, np.float64).reshape(-1, 3)


def _auc(labels: Array, scores: Array, weights: Array | None) -> tuple[float, float, float]:
    """Return the AUC (NaN with one class), the clicks and the non-clicks."""
    won, lost, positives, negatives = count_pairs(labels, scores, weights)
    return won / (won + lost) if positives and negatives else np.nan, positives, negatives


def _above(amounts: Array) -> Array:
    """The share of the amounts above each step, its own counting half."""
    return np.asarray((np.cumsum(amounts) - amounts / 2) / (amounts.sum() or 1))


def _placements(labels: Array, scores: Array, weights: Array | None) -> Array:
    """Each row's packed placement."""
    _, clicks, negatives, step = _steps(*checked(labels, scores, weights))
    below = (1 - _above(negatives)[step]).clip(0)
    placements = np.where(labels > 0, below, _above(clicks)[step])
    return pack_placements(placements, below)


def rank_slices(
    labels: Array,
    scores: Array,
    weights: Array | None,
    offsets: Array,
    *,
    precision: bool = False,
    placements: bool = False,
    resolution: float | None = None,
    bins: int | None = None,
) -> tuple[Array, Array, Steps]:
    """Rank each slice apart. What is not wanted is 0 or empty.

    Return a matrix with each slice's AUC, average precision and ``bins`` edges, of which the last
    repeats if there are fewer; words for `unpack_placements`; and the steps, if there is one slice.

    From 4,096 clicks in a slice, a backend may save time by not ordering the non-clicks between two
    clicks. They then have one share below them, and no steps.
    """
    slices = slices_of(offsets)
    summaries = np.zeros((len(slices), 2 + (bins or 0)))
    words = np.zeros(len(labels) if placements else 0, np.uint64)
    steps: Steps = (np.empty(0), np.empty(0), np.empty(0))
    for summary, rows in zip(summaries, slices, strict=True):
        columns = labels[rows], scores[rows], None if weights is None else weights[rows]
        ranked = rank(*columns, precision=precision, resolution=resolution, bins=bins)
        summary[:2] = _auc(*columns)[0], ranked.get("average_precision", 0)
        edges = ranked.get("edges", ())
        if len(edges):
            summary[2:] = np.pad(edges, (0, len(summary) - 2 - len(edges)), "edge")
        if placements:
            words[rows] = _placements(*columns)
        if len(slices) == 1:
            steps = ranked.get("steps", steps)
    return summaries, words, steps


def rank_groups(
    labels: Array,
    scores: Array,
    weights: Array | None,
    starts: Array,
    ends: Array,
    *,
    midranks: bool = False,
) -> tuple[Array, Array, Array, Array]:
    """Return the AUC (NaN with one class), clicks and rows of each run of rows.

    A row's float32 midrank is the share of its run's weight above it, ties counting half.
    """
    by_group = np.empty((3, len(starts)))
    by_row = np.zeros(len(labels) if midranks else 0, np.float32)
    for group, rows in enumerate(map(slice, starts, ends)):
        columns = labels[rows], scores[rows], None if weights is None else weights[rows]
        by_group[:, group] = _auc(*columns)
        if midranks:
            _, clicks, negatives, step = _steps(*checked(*columns))
            by_row[rows] = _above(clicks + negatives)[step]
    return by_group[0], by_group[1], by_group[1] + by_group[2], by_row


def _mean(values: Array, shares: Array) -> float:
    """The weighted mean, or 0 without weight."""
    return float((shares * values).sum() / (shares.sum() or 1))


def _area_up_to(max_fpr: float, rise: Array, run: Array) -> float:
    """The area under the ROC curve with these steps, up to a false positive rate."""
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
