"""Field calibration: the typical error of the predicted rate across the values of a field."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from ctrmetrics import _kernels
from ctrmetrics._inputs import (
    as_column,
    as_flag,
    as_ids,
    check_pairing,
    group_rows,
    read_rows,
    skips_absent_rows,
)
from ctrmetrics._inputs.arrow import as_objects
from ctrmetrics._inputs.slicing import as_slicing, narrowed, sorted_slices
from ctrmetrics._kernels.interface import (
    LEAST_PAIRS,
    Array,
    Clustered,
    Field,
    FieldRows,
    GroupedField,
)
from ctrmetrics._kernels.sums import FieldSums
from ctrmetrics._stats.student import critical_value
from ctrmetrics._stats.variance import Variance, check_level
from ctrmetrics.errors import UndefinedMetricError
from ctrmetrics.results import FieldCalibration, Floats, Interval, Note

NO_PAIRS = (
    "no value of the field has two users with a prediction above 0 (without groups, two rows)"
)


class MeanSquare(NamedTuple):
    """The mean squared relative error of a field's values. It is NaN if it is undefined."""

    value: float
    #: Its variance if the model were calibrated.
    null_variance: float


class FieldTotals(NamedTuple):
    """All that one model's field calibration comes from."""

    sums: FieldSums
    #: From ``field_jackknife``: the sums of the clusters' squared influences and of their squares.
    powers: Floats | None
    #: The factor that multiplied every weight.
    weight_scale: float


def scale_of(total_weight: float) -> float:
    """A power of two, so that it changes no digit, which brings a total weight to about 1."""
    return math.ldexp(1, -max(math.frexp(total_weight)[1], -1000))


@np.errstate(all="ignore")
def mean_square(sums: FieldSums) -> MeanSquare:
    """Multiply the residuals of different clusters, whose sampling errors cancel on average."""
    predicted = sums.predicted
    pairs = predicted**2 - sums.squared_predicted
    weights = np.where(pairs > LEAST_PAIRS * predicted**2, predicted, 0)
    has_pairs, shares = weights > 0, weights / weights.sum()
    if not has_pairs.any():
        return MeanSquare(math.nan, math.nan)
    estimates = ((sums.positives - predicted) ** 2 - sums.squared_residuals) / pairs
    null_variances = 2 * (sums.predicted_variance / predicted) ** 2 / pairs
    return MeanSquare(
        float((shares * estimates)[has_pairs].sum()),
        float((shares**2 * null_variances)[has_pairs].sum()),
    )


@np.errstate(all="ignore")
def _error(square: MeanSquare, powers: Floats | None, level: float) -> Interval:
    """The root of the mean square, with Satterthwaite's degrees of freedom for its interval."""
    value = math.sqrt(max(square.value, 0))
    if powers is None:
        return Interval(value)
    jackknife, fourth_powers = powers
    # Clusters that move nothing leave the lower bound, which needs no degrees of freedom.
    effective_n = jackknife**2 / fourth_powers if fourth_powers else 1e9
    # The jackknife counts each pair of clusters twice. The pairs' part is the null variance.
    corrected = np.maximum(jackknife - square.null_variance, 0)
    variance = Variance(*np.array([[corrected], [square.null_variance], [effective_n]]))
    if np.isnan(variance.stderr):
        cause = "one user or row has more influence than all the others together"
        note = Note("unknown_noise", "the variance cannot be estimated", cause)
        return Interval(value, notes=(note,))
    half_width = variance.half_width(level).item()
    low, high = (math.sqrt(max(square.value + side * half_width, 0)) for side in (-1, 1))
    return Interval(value, (high - low) / 2 / critical_value(level, variance.df).item(), low, high)


def field_result(
    totals: FieldTotals, values: Sequence[Any], order: Array, level: float
) -> FieldCalibration:
    """``values`` are by code, and ``order`` is the codes in the order to list them."""
    sums, square = totals.sums, mean_square(totals.sums)
    order = order[sums.weight[order] > 0]
    weight = sums.weight[order]
    predicted, observed = sums.predicted[order] / weight, sums.positives[order] / weight
    columns = as_objects(values)[order], predicted, observed, weight / totals.weight_scale
    if not math.isfinite(square.value):
        return FieldCalibration(None, None, *columns)
    return FieldCalibration(_error(square, totals.powers, level), square.value, *columns)


def _grouped(rows: FieldRows, group_keys: Any) -> GroupedField:
    """Sort the rows by their values, and within a value by their groups."""
    columns = [narrowed(rows.codes, rows.values), rows.labels > 0, rows.scores]
    if rows.weights is not None:
        columns.append(rows.weights)
    grouping = group_rows(group_keys, columns, with_order=False)
    codes, *columns = grouping.columns
    offsets, (groups, clicks, scores, *weights) = _kernels.active().sort_by_code(
        codes, rows.values, [grouping.grouped_codes(), *columns]
    )
    clustered = Clustered(clicks, weights[0] if weights else None, None, groups, offsets)
    return GroupedField(clustered, scores, rows.logits, rows.scale)


@skips_absent_rows
def field_calibration(
    y_true: ArrayLike,
    y_prob: ArrayLike,
    field: ArrayLike,
    *,
    groups: ArrayLike | None = None,
    sample_weight: ArrayLike | None = None,
    logits: bool = False,
    level: float = 0.95,
) -> FieldCalibration:
    """How far the true click rate typically lies from the predicted one, across a field's values.

    The ``error`` is the root mean square of true over predicted minus 1, weighted by predicted
    clicks. The sampling variance is removed, so a calibrated model scores about 0.

    Parameters
    ----------
    y_true : array-like
        The labels: booleans, 0/1 or -1/+1.
    y_prob : array-like
        The predicted probabilities, or log odds if ``logits`` is true.
    field : array-like
        Each row's campaign, site or other category. Missing values form one category.
    groups : array-like, optional
        Each row's user. Without it, the rows count as independent.
    level : float
        The confidence level of the interval.
    sample_weight : array-like, optional
        Each row's weight. A row of weight 0 is ignored.
    logits : bool
        Whether ``y_prob`` holds log odds.

    Returns
    -------
    FieldCalibration
        The ``error`` with its confidence interval, and each value's predicted and observed rate.

    Raises
    ------
    UndefinedMetricError
        Unless some value has predicted clicks from two users.

    Examples
    --------
    >>> found = field_calibration([1, 1, 1, 0, 0, 0], [0.25] * 4 + [0.5] * 2, list("aaaabb"))
    >>> found.mean_square, found.observed
    (2.0, array([0.75, 0.  ]))
    """
    logits, level, kernels = as_flag(logits, "logits"), check_level(level), _kernels.active()
    rows, column = read_rows(y_true, y_prob, sample_weight, "y_prob"), as_column(field, "field")
    ids = None if groups is None else as_ids(groups, "groups")
    given = {"y_true": y_true, "y_prob": y_prob, "sample_weight": sample_weight}
    read = dict.fromkeys(given, rows) | {"field": column, "groups": ids}
    check_pairing(given | {"field": field, "groups": groups}, read)
    total = len(rows)
    if ids is not None or rows.weights is not None:
        # This also finds a bad value while the rows are still in their order.
        total = rows.run(kernels.probability_sums, logits, None, False, False)[:2].sum()
    scale = scale_of(total)

    codes, values, sort_keys = as_slicing({"field": column})
    coded = FieldRows(
        rows.labels, rows.scores, rows.weights, logits, None, codes, len(values), scale
    )
    field_rows: Field = coded if ids is None else _grouped(coded, ids.keys)
    matrix = rows.run(lambda *_: kernels.field_sums(field_rows))
    sums = FieldSums(*matrix.T)
    square = mean_square(sums).value
    if not math.isfinite(square):
        raise UndefinedMetricError(f"the field calibration is undefined: {NO_PAIRS}")
    totals = FieldTotals(sums, kernels.field_jackknife(field_rows, matrix, square), scale)
    return field_result(totals, values, sorted_slices(sort_keys or values), level)
