"""Exact AUC and GAUC: one shuffle of packed rows, whose summaries the driver adds up."""

from functools import partial
from itertools import pairwise

import numpy as np
from pyspark.sql import DataFrame

from ctrmetrics._metrics.grouped import NO_MIXED_GROUP, Weighting, check_weighting, mean_of_groups
from ctrmetrics._metrics.undefined import NO_ROWS, missing_class, undefined
from ctrmetrics.spark import reading
from ctrmetrics.spark.columns import select_roles
from ctrmetrics.spark.packed_rows import KEY, batched_by_rows, collect, map_partitions, unpickled
from ctrmetrics.spark.plan import make_plan
from ctrmetrics.spark.shards import PairCounts, PartialGauc, map_stage, reduce_stage


def auc(
    df: DataFrame,
    *,
    label: str,
    score: str,
    weight: str | None = None,
    if_undefined: float | None = None,
) -> float:
    """The exact area under the ROC curve. Without weights, it has the bits of `ctrmetrics.auc`.

    Parameters
    ----------
    df : pyspark.sql.DataFrame
        It is counted, sampled and then read, so persist one that is costly to compute.
    label, score : str
        The names of the columns, as in ``df.columns``. Their rules are those of `ctrmetrics.auc`.
    weight : str, optional
        The name of a column of sample weights.
    if_undefined : float, optional
        Returned, in place of `UndefinedMetricError`, unless both classes are present.

    Returns
    -------
    float

    Examples
    --------
    >>> rows = [(0, 0.1), (0, 0.4), (1, 0.35), (1, 0.8)]
    >>> df = session.createDataFrame(rows, ["click", "p"])  # doctest: +SKIP
    >>> auc(df, label="click", score="p")  # doctest: +SKIP
    0.75
    """
    _, (everything,) = _summarise(*select_roles(df, label=label, score=score, weight=weight))
    if reason := missing_class(float(everything.positives), float(everything.negatives)):
        return undefined("AUC", reason, if_undefined)
    return everything.auc


def gauc(
    df: DataFrame,
    *,
    label: str,
    score: str,
    group: str,
    weight: str | None = None,
    weighting: Weighting = "impressions",
    if_undefined: float | None = None,
) -> float:
    """The weighted mean of the AUCs within groups, leaving out groups with one class.

    Parameters
    ----------
    group : str
        The name of the column of users or queries: numbers, text, bytes, dates or timestamps.
    weighting : {"impressions", "clicks", "uniform"}
        What a group's weight is, as in `ctrmetrics.gauc`.
    if_undefined : float, optional
        Returned, in place of `UndefinedMetricError`, if no group has both classes.

    The other arguments are those of `ctrmetrics.spark.auc`.

    Returns
    -------
    float

    Examples
    --------
    >>> rows = [(1, 0.9, "ann"), (0, 0.8, "ann"), (1, 0.1, "bo"), (0, 0.2, "bo")]
    >>> df = session.createDataFrame(rows, ["click", "p", "user"])  # doctest: +SKIP
    >>> gauc(df, label="click", score="p", group="user")  # doctest: +SKIP
    0.5
    """
    check_weighting(weighting)
    frame, names = select_roles(df, label=label, score=score, group=group, weight=weight)
    buckets, large = _summarise(frame, names, weighting)
    totals = np.array(
        [(counts.auc, counts.positives, counts.negatives) for counts in large], np.float64
    )
    aucs, positives, negatives = totals.reshape(-1, 3).T.copy()
    means = [*buckets, PartialGauc.of(aucs, positives, positives + negatives, weighting)]
    gaucs, weights, has_rows = np.array(means).T.copy()
    if not weights.any():
        return undefined("GAUC", NO_MIXED_GROUP if has_rows.any() else NO_ROWS, if_undefined)
    return mean_of_groups(gaucs, weights)[0]


def _summarise(
    frame: DataFrame, names: dict[str, str], weighting: str = "impressions"
) -> tuple[list[PartialGauc], list[PairCounts]]:
    """Return a summary of each bucket of small groups, and of each large group.

    Every number comes from one action, so a DataFrame that changes between actions does no harm.
    """
    plan = make_plan(frame)
    mapped = map_partitions(frame, partial(map_stage, plan, reading.BUFFER_BYTES))
    shuffled = mapped.repartition(plan.tasks, KEY).sortWithinPartitions(KEY)
    with batched_by_rows(frame):
        reduced = collect(map_partitions(shuffled, partial(reduce_stage, plan, weighting)))
    reading.audit(reduced, names)
    found = {row.key: unpickled(row) for row in reduced if row.key != reading.RECEIPTS}
    buckets, *large = (
        [found[shard] for shard in range(start, end) if shard in found]
        for start, end in pairwise([0, *plan.starts])
    )
    return buckets, [PairCounts.chain(ranges) for ranges in large]
