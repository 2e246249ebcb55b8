"""Bringing each group's rows together, and the AUC of each run of rows."""

from itertools import pairwise
from typing import Any

import numpy as np

from ctrmetrics._kernels.reference.checks import Array
from ctrmetrics._kernels.reference.ranking import count_pairs


def group_rows(ids: Any) -> tuple[Array, Array]:
    """Return ``order`` and ``offsets``: group g is the rows ``order[offsets[g]:offsets[g + 1]]``.

    ``ids`` is integers, a matrix of bytes with a row for each id, a list of strings, or Arrow text
    without nulls.
    Rows keep their order within a group. The order of the groups is left open.
    """
    values = ids if isinstance(ids, np.ndarray) else np.asarray(ids, dtype=object)
    axis = 0 if values.ndim == 2 else None
    _, codes, sizes = np.unique(values, axis=axis, return_inverse=True, return_counts=True)
    order = np.argsort(codes.ravel(), kind="stable").astype(np.uint32)
    return order, np.r_[0, np.cumsum(sizes)].astype(np.int64)


def take(values: Array, order: Array) -> Array:
    """Return the numbers at the uint32 positions in ``order``."""
    return np.asarray(values[order])


def segment_auc(
    labels: Array, scores: Array, weights: Array | None, offsets: Array
) -> tuple[Array, Array, Array]:
    """Return the AUC (NaN with one class), clicks and non-clicks of each run of rows."""
    found = np.empty((3, len(offsets) - 1))
    for segment, (start, end) in enumerate(pairwise(offsets)):
        won, lost, positives, negatives = count_pairs(
            labels[start:end], scores[start:end], None if weights is None else weights[start:end]
        )
        auc = won / (won + lost) if positives and negatives else np.nan
        found[:, segment] = auc, positives, negatives
    return found[0], found[1], found[2]
