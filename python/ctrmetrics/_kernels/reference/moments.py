"""Sums of squares over clusters, from which every standard error follows.

A cluster is a run of rows between two ``offsets``, or one row when there are none. ``clicks`` is
boolean, and ``totals`` is the weight of all clicks and of all non-clicks. The values were checked
before, and a row without weight is absent whatever it holds.
"""

import numpy as np

from ctrmetrics._kernels.reference.checks import Array

Triple = tuple[float, float, float]


def _cluster_sums(
    held: Array, weights: Array | None, offsets: Array | None, total: float, values: Array | float
) -> Array:
    """Each cluster's part in the weighted mean of ``values`` over the rows that are ``held``."""
    weights = np.where(held, 1.0 if weights is None else weights.astype(np.float64), 0)
    parts = weights / (total or 1) * np.where(weights > 0, values, 0)
    if offsets is None:
        return np.asarray(parts)
    clusters = len(offsets) - 1
    return np.bincount(np.repeat(np.arange(clusters), np.diff(offsets)), parts, clusters)


def census(
    clicks: Array, weights: Array | None, offsets: Array | None, totals: tuple[float, float]
) -> list[tuple[int, float, float]]:
    """Say how the clicks, the non-clicks and all rows are spread over the clusters.

    For each, return the clusters that hold any, the sum of their squared shares, and the largest.
    """
    clicks = clicks.view(np.uint8) != 0
    classes = (clicks, totals[0]), (~clicks, totals[1]), (np.ones_like(clicks), sum(totals))
    shares = (_cluster_sums(held, weights, offsets, total, 1.0) for held, total in classes)
    return [
        (int(np.count_nonzero(share)), float((share**2).sum()), float(share.max(initial=0)))
        for share in shares
    ]


@np.errstate(over="ignore", invalid="ignore")
def moments(
    clicks: Array,
    weights: Array | None,
    offsets: Array | None,
    totals: tuple[float, float],
    values: Array,
    base: Array | None,
    centres: Triple,
) -> list[Triple]:
    """Sum the products of the clusters' parts in each class's mean of two float64 series.

    The series are ``gap = values - base`` and ``base``, which is 0 when it is not given.
    ``centres`` is taken from the clicks' gap, the non-clicks' gap and the base. The result is for
    clicks with clicks, non-clicks with non-clicks, and clicks with non-clicks. Each holds gap with
    gap, gap with base (the mean of both ways round), and base with base.
    """
    clicks = clicks.view(np.uint8) != 0
    base = np.zeros(len(values)) if base is None else base
    gap = values - base - np.where(clicks, centres[0], centres[1])
    positive, negative = (
        [_cluster_sums(held, weights, offsets, total, each) for each in (gap, base - centres[2])]
        for held, total in zip((clicks, ~clicks), totals, strict=True)
    )
    return [
        (
            float((left[0] * right[0]).sum()),
            float((left[0] * right[1] + left[1] * right[0]).sum() / 2),
            float((left[1] * right[1]).sum()),
        )
        for left, right in ((positive, positive), (negative, negative), (positive, negative))
    ]
