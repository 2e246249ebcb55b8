"""The AUC within each group, and its mean over groups (GAUC)."""

from typing import Any, Literal, get_args

import numpy as np
from numpy.typing import ArrayLike

from ctrmetrics import _kernels
from ctrmetrics._inputs import (
    Grouping,
    Ids,
    Rows,
    as_ids,
    check_pairing,
    read_rows,
    skips_absent_rows,
)
from ctrmetrics._metrics.undefined import NO_ROWS, undefined
from ctrmetrics.results import Floats, GroupAUC

Weighting = Literal["impressions", "clicks", "uniform"]

NO_MIXED_GROUP = "no group has both a click and a non-click"


def check_weighting(weighting: str) -> None:
    if weighting not in get_args(Weighting):
        raise ValueError(
            f"weighting must be 'impressions', 'clicks' or 'uniform', not {weighting!r}"
        )


def weights_by(weighting: str, positives: Floats, rows: Floats) -> Floats:
    return (
        np.ones(len(rows))
        if weighting == "uniform"
        else positives
        if weighting == "clicks"
        else rows
    )


def mean_of_groups(values: Floats, weights: Floats | None) -> tuple[float, float]:
    """The weighted mean of the values in [0, 1] that are not NaN, and their weight."""
    found = _kernels.active().group_means(values, weights, np.array([0, len(values)]))
    mean, weight, _ = found[0].tolist()
    return mean, weight


def rank_by_group(
    rows: Rows, keys: Any, *, with_order: bool = False
) -> tuple[Grouping, tuple[Floats, Floats, Floats]]:
    """Each group's AUC, clicks and rows."""
    grouped, grouping = rows.grouped(keys, with_order=with_order)
    ends = grouping.offsets
    return grouping, grouped.run(_kernels.active().rank_groups, ends[:-1], ends[1:])[:3]


def _read(y_true: Any, y_score: Any, groups: Any, sample_weight: Any) -> tuple[Rows, Ids]:
    rows = read_rows(y_true, y_score, sample_weight)
    ids = as_ids(groups, "groups")
    given = {"y_true": y_true, "y_score": y_score, "groups": groups, "sample_weight": sample_weight}
    check_pairing(given, dict.fromkeys(given, rows) | {"groups": ids})
    return rows, ids


@skips_absent_rows
def gauc(
    y_true: ArrayLike,
    y_score: ArrayLike,
    groups: ArrayLike,
    *,
    sample_weight: ArrayLike | None = None,
    weighting: Weighting = "impressions",
    if_undefined: float | None = None,
) -> float:
    """The weighted mean of the AUCs within groups, leaving out groups with one class.

    Parameters
    ----------
    groups : array-like
        Each row's user or query: integers, text, bytes, dates or categoricals, in any order.
    weighting : {"impressions", "clicks", "uniform"}
        What a group's weight is. With ``sample_weight``, the first two are sums of weights.
    if_undefined : float, optional
        Returned, in place of `UndefinedMetricError`, if no group has both classes.

    The other arguments are those of `auc`.

    Examples
    --------
    >>> gauc([1, 0, 1, 0], [0.9, 0.8, 0.1, 0.2], ["ann", "ann", "bo", "bo"])
    0.5
    """
    check_weighting(weighting)
    rows, ids = _read(y_true, y_score, groups, sample_weight)
    _, (aucs, positives, sizes) = rank_by_group(rows, ids.keys)
    mean, weight = mean_of_groups(aucs, weights_by(weighting, positives, sizes))
    if not weight:
        return undefined("GAUC", NO_MIXED_GROUP if sizes.any() else NO_ROWS, if_undefined)
    return mean


@skips_absent_rows
def auc_by_group(
    y_true: ArrayLike,
    y_score: ArrayLike,
    groups: ArrayLike,
    *,
    sample_weight: ArrayLike | None = None,
) -> GroupAUC:
    """Each group's AUC, rows and clicks, in the order of the ids. The arguments are `gauc`'s.

    Examples
    --------
    >>> auc_by_group([1, 0, 0], [0.9, 0.8, 0.1], ["ann", "ann", "bo"]).auc
    array([ 1., nan])
    """
    given, ids = _read(y_true, y_score, groups, sample_weight)
    grouping, ranked = rank_by_group(given, ids.keys, with_order=ids.dtype is None)
    names, (aucs, positives, rows) = ids.sort_groups(grouping, [*ranked])
    if sample_weight is None:
        return GroupAUC(names, aucs, rows.astype(np.int64), positives.astype(np.int64))
    return GroupAUC(*(each[rows > 0] for each in (names, aucs, rows, positives)))
