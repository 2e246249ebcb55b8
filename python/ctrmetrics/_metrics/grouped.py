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


def group_weights(positives: Floats, negatives: Floats, weighting: str) -> Floats:
    """Each group's weight in GAUC, which is 0 for a group with one class."""
    mixed = (positives > 0) & (negatives > 0)
    return np.asarray(mixed * weights_by(weighting, positives, positives + negatives))


def weights_by(weighting: str, positives: Floats, rows: Floats) -> Floats:
    return (
        np.ones(len(rows))
        if weighting == "uniform"
        else positives
        if weighting == "clicks"
        else rows
    )


def mean_auc(aucs: Floats, weights: Floats) -> float:
    """GAUC, from the groups' AUCs and their `group_weights`, of which one must be above 0."""
    whole = np.array([0, len(aucs)])
    return float(_kernels.active().group_means(np.fmax(aucs, 0), weights, whole)[0, 0])


def rank_by_group(rows: Rows, grouping: Grouping) -> tuple[Floats, Floats, Floats]:
    """Each group's AUC, clicks and non-clicks, for rows that are known to be good."""
    ends = grouping.offsets
    return rows.take(grouping.order).run(_kernels.active().rank_groups, ends[:-1], ends[1:])[:3]


def _by_group(
    y_true: Any, y_score: Any, groups: Any, sample_weight: Any
) -> tuple[Ids, Grouping, tuple[Floats, Floats, Floats]]:
    rows = read_rows(y_true, y_score, sample_weight)
    ids = as_ids(groups, "groups")
    given = {"y_true": y_true, "y_score": y_score, "groups": groups, "sample_weight": sample_weight}
    check_pairing(given, dict.fromkeys(given, rows) | {"groups": ids})
    rows.run(_kernels.active().survey)
    grouping = ids.group()
    return ids, grouping, rank_by_group(rows, grouping)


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

    The other arguments are those of `auc`.

    Examples
    --------
    >>> gauc([1, 0, 1, 0], [0.9, 0.8, 0.1, 0.2], ["ann", "ann", "bo", "bo"])
    0.5
    """
    check_weighting(weighting)
    _, _, (aucs, positives, negatives) = _by_group(y_true, y_score, groups, sample_weight)
    weights = group_weights(positives, negatives, weighting)
    if not weights.any():
        has_rows = positives.any() or negatives.any()
        return undefined("GAUC", NO_MIXED_GROUP if has_rows else NO_ROWS, if_undefined)
    return mean_auc(aucs, weights)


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
    ids, grouping, (aucs, positives, negatives) = _by_group(y_true, y_score, groups, sample_weight)
    rows = positives + negatives
    names, order = ids.listed(grouping.first_rows())
    order = order[rows[order] > 0]
    count = np.int64 if sample_weight is None else np.float64
    return GroupAUC(
        names[order], aucs[order], rows[order].astype(count), positives[order].astype(count)
    )
