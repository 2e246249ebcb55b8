"""How well each query's first rows are ranked: NDCG, MRR, precision, recall, hit rate and MAP."""

import math
import operator
from collections.abc import Sequence
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from ctrmetrics import _kernels
from ctrmetrics._inputs import (
    Grouping,
    Ids,
    among_rows,
    as_column,
    as_ids,
    as_numbers,
    check_pairing,
    read_rows,
    select_rows,
)
from ctrmetrics._inputs.lists import among_lists, flattened, holds_lists, is_matrix
from ctrmetrics._kernels.interface import Array, Measure
from ctrmetrics._metrics.grouped import mean_of_groups
from ctrmetrics._metrics.undefined import NO_ROWS, undefined
from ctrmetrics.errors import InputError
from ctrmetrics.results import Floats, TopKByQuery

TITLES = {
    "ndcg": "NDCG",
    "mrr": "MRR",
    "precision": "precision",
    "recall": "recall",
    "hit_rate": "hit rate",
    "map": "MAP",
}
ONE_WEIGHT = "a weight weighs a whole query, so its rows must share one"
# No query is longer, and any cut-off up to here is exact as a float.
_MAX_CUTOFF = 2**53


class _Ranked(NamedTuple):
    """An entry for each query, in no set order."""

    ids: Ids
    grouping: Grouping
    clicks: Floats
    values: list[Floats]
    weights: Array | None


def check_cutoff(k: Any) -> int | None:
    if k is not None and (isinstance(k, bool) or not 1 <= operator.index(k) <= _MAX_CUTOFF):
        raise ValueError(f"the cut-off k must be a whole number from 1 up, not {k}")
    return None if k is None else int(k)


def uneven_weights(weights: Array, offsets: Array) -> Array:
    """The rows whose weight is not that of the row before, in the same query."""
    changes = weights[1:] != weights[:-1]
    changes[offsets[1:-1] - 1] = False
    return np.flatnonzero(changes) + 1


def _rank(
    y_true: Any,
    y_score: Any,
    queries: Any,
    weights: Any,
    measures: Sequence[Measure],
    no_click: float = math.nan,
    *,
    are_named: bool = False,
) -> _Ranked:
    given = {"y_true": y_true, "y_score": y_score, "queries": queries, "sample_weight": weights}
    given, lengths = {name: each for name, each in given.items() if each is not None}, None
    if queries is None:
        columns, lengths = _from_lists(given)
    else:
        columns = {name: as_column(each, name) for name, each in given.items()}
        check_pairing(given, columns)
        if weights is None:
            return _rank_present(columns, measures, no_click, are_named)
    kept = None
    with among_lists(lengths):
        if weights is not None:
            present = as_numbers(columns["sample_weight"], "sample_weight") != 0
            if not present.all():
                kept, columns = present, select_rows(columns, present)
        with among_rows(kept):
            return _rank_present(columns, measures, no_click, are_named)


def _from_lists(given: dict[str, Any]) -> tuple[dict[str, Any], Array]:
    """Weights may be one for each query, or lists too, with 0 for padding."""
    weights = given.get("sample_weight")
    if weights is not None and not is_matrix(weights):
        weights = as_column(weights, "sample_weight")
    by_query = weights is not None and not is_matrix(weights) and not holds_lists(weights)
    lists = {name: each for name, each in given.items() if name != "sample_weight"}
    try:
        columns, lengths = flattened(
            lists if weights is None or by_query else lists | {"sample_weight": weights}
        )
    except InputError as error:
        if (error.argument, error.kind, error.row) != ("y_true", "type", 0):
            raise
        raise TypeError(
            "give each row's query as queries, or pass matrices with a query in each row"
        ) from None
    check_pairing(given, dict.fromkeys(lists, lengths) | {"sample_weight": weights})
    if by_query:
        columns["sample_weight"] = as_numbers(weights, "sample_weight").repeat(lengths)
    return columns | {"queries": np.arange(len(lengths), dtype=np.uint32).repeat(lengths)}, lengths


def _rank_present(
    columns: dict[str, Any], measures: Sequence[Measure], no_click: float, are_named: bool
) -> _Ranked:
    rows = read_rows(columns["y_true"], columns["y_score"], columns.get("sample_weight"))
    ids, kernels = as_ids(columns["queries"], "queries"), _kernels.active()
    if rows.weights is not None:
        rows.run(kernels.survey)
    with_order = (are_named and ids.dtype is None) or rows.weights is not None
    grouped, grouping = rows.grouped(ids.keys, with_order=with_order)
    offsets, weights = grouping.offsets, grouped.weights
    if weights is not None and len(uneven := uneven_weights(weights, offsets)):
        row = int(grouping.origins(uneven).min())
        problem = f"differs from an earlier one of its query, but {ONE_WEIGHT}"
        raise InputError("sample_weight", "weight", row, problem)
    clicks, values, _ = grouped.run(
        lambda y, s, _: kernels.top_k(y, s, offsets, measures, no_click=no_click)
    )
    return _Ranked(
        ids,
        grouping,
        clicks,
        values,
        None if weights is None else weights[offsets[:-1]].astype(np.float64),
    )


def _mean(
    kind: str,
    columns: tuple[Any, Any, Any, Any],
    k: int | None,
    if_no_click: float | None,
    if_undefined: float | None,
) -> float:
    if if_no_click is not None and not 0 <= if_no_click <= 1:
        raise ValueError(f"if_no_click must be from 0 to 1, not {if_no_click}")
    no_click = math.nan if if_no_click is None else if_no_click
    _, _, clicks, (values,), weights = _rank(*columns, [Measure(kind, check_cutoff(k))], no_click)
    mean, weight = mean_of_groups(values, weights)
    if not weight:
        reason = "no query has a click" if len(clicks) else NO_ROWS
        return undefined(TITLES.get(kind, "MAP"), reason, if_undefined)
    return mean


def ndcg(
    y_true: ArrayLike,
    y_score: ArrayLike,
    queries: ArrayLike | None = None,
    *,
    k: int | None = None,
    if_no_click: float | None = None,
    sample_weight: ArrayLike | None = None,
    if_undefined: float | None = None,
) -> float:
    """The mean discounted gain of a query's first ``k`` rows, as a share of the best possible.

    A click at rank r gains ``1 / log2(r + 1)``. Under ties, a query's value is the mean over all
    the orders of the tied rows.

    Parameters
    ----------
    y_true : array-like
        Booleans, 0/1 or -1/+1.
    y_score : array-like
        Any real numbers. The highest ranks first.
    queries : array-like, optional
        The id of the ranked list that each row is in, in any order. Without it, ``y_true`` and
        ``y_score`` are matrices or lists of lists, with a query in each row.
    k : int, optional
        The cut-off. By default all of a query's rows count.
    if_no_click : float, optional
        The value of a query without a click. By default such a query is left out.
    sample_weight : array-like, optional
        Rows of weight 0 are absent. The others of a query share one weight, which weighs the
        query. With matrices, it may also be one weight for each query.
    if_undefined : float, optional
        Returned, in place of `UndefinedMetricError`, if no query counts.

    Examples
    --------
    >>> ndcg([0, 1, 1, 0], [0.9, 0.8, 0.7, 0.2], ["a", "a", "b", "b"], k=10)
    0.815464...
    """
    return _mean("ndcg", (y_true, y_score, queries, sample_weight), k, if_no_click, if_undefined)


def mrr(
    y_true: ArrayLike,
    y_score: ArrayLike,
    queries: ArrayLike | None = None,
    *,
    k: int | None = None,
    if_no_click: float | None = None,
    sample_weight: ArrayLike | None = None,
    if_undefined: float | None = None,
) -> float:
    """The mean of 1 over the rank of the first click, or 0 past ``k``.

    The arguments are those of `ndcg`.

    Examples
    --------
    >>> mrr([[0, 1, 1]], [[0.9, 0.8, 0.7]])
    0.5
    """
    columns = y_true, y_score, queries, sample_weight
    return _mean("mrr", columns, k, if_no_click, if_undefined)


def precision_at_k(
    y_true: ArrayLike,
    y_score: ArrayLike,
    queries: ArrayLike | None = None,
    *,
    k: int | None = None,
    if_no_click: float | None = None,
    sample_weight: ArrayLike | None = None,
    if_undefined: float | None = None,
) -> float:
    """The mean of the clicks in the first ``k`` rows over ``k``, even for a shorter query.

    The arguments are those of `ndcg`.

    Examples
    --------
    >>> precision_at_k([[1, 0, 1, 1]], [[4, 3, 2, 1]], k=2)
    0.5
    """
    columns = y_true, y_score, queries, sample_weight
    return _mean("precision", columns, k, if_no_click, if_undefined)


def recall_at_k(
    y_true: ArrayLike,
    y_score: ArrayLike,
    queries: ArrayLike | None = None,
    *,
    k: int | None = None,
    if_no_click: float | None = None,
    sample_weight: ArrayLike | None = None,
    if_undefined: float | None = None,
) -> float:
    """The mean share of a query's clicks that are in its first ``k`` rows.

    The arguments are those of `ndcg`.

    Examples
    --------
    >>> recall_at_k([[1, 0, 1, 1]], [[4, 3, 2, 1]], k=2)
    0.333333...
    """
    columns = y_true, y_score, queries, sample_weight
    return _mean("recall", columns, k, if_no_click, if_undefined)


def hit_rate(
    y_true: ArrayLike,
    y_score: ArrayLike,
    queries: ArrayLike | None = None,
    *,
    k: int | None = None,
    if_no_click: float | None = None,
    sample_weight: ArrayLike | None = None,
    if_undefined: float | None = None,
) -> float:
    """The share of queries with a click in their first ``k`` rows.

    The arguments are those of `ndcg`.

    Examples
    --------
    >>> hit_rate([[1, 0], [0, 1]], [[0.9, 0.1], [0.9, 0.1]], k=1)
    0.5
    """
    columns = y_true, y_score, queries, sample_weight
    return _mean("hit_rate", columns, k, if_no_click, if_undefined)


def mean_average_precision(
    y_true: ArrayLike,
    y_score: ArrayLike,
    queries: ArrayLike | None = None,
    *,
    k: int | None = None,
    divisor: Literal["capped", "clicks"] = "capped",
    if_no_click: float | None = None,
    sample_weight: ArrayLike | None = None,
    if_undefined: float | None = None,
) -> float:
    """The mean of the sum of the precision at each click in the first ``k`` rows, over a divisor.

    Parameters
    ----------
    divisor : {"capped", "clicks"}
        The lesser of ``k`` and the query's clicks, or all its clicks, as in trec_eval.

    The other arguments are those of `ndcg`.

    Examples
    --------
    >>> mean_average_precision([[1, 0, 1, 1]], [[4, 3, 2, 1]], k=2)
    0.5
    """
    if divisor not in ("capped", "clicks"):
        raise ValueError(f"divisor must be 'capped' or 'clicks', not {divisor!r}")
    kind = "map" if divisor == "capped" else "map_over_clicks"
    return _mean(kind, (y_true, y_score, queries, sample_weight), k, if_no_click, if_undefined)


def top_k_by_query(
    y_true: ArrayLike,
    y_score: ArrayLike,
    queries: ArrayLike | None = None,
    *,
    k: int | None = None,
    sample_weight: ArrayLike | None = None,
) -> TopKByQuery:
    """All six metrics of each query, in the order of the ids. The arguments are those of `ndcg`.

    Examples
    --------
    >>> top_k_by_query([0, 1, 0], [0.9, 0.8, 0.1], ["a", "a", "b"]).mrr
    array([0.5, nan])
    """
    measures = [Measure(kind, check_cutoff(k)) for kind in TITLES]
    found = _rank(y_true, y_score, queries, sample_weight, measures, are_named=True)
    sizes = np.diff(found.grouping.offsets)
    names, (rows, clicks, *values) = found.ids.sort_groups(
        found.grouping, [sizes, found.clicks, *found.values]
    )
    return TopKByQuery(names, rows, clicks.astype(np.int64), *values)
