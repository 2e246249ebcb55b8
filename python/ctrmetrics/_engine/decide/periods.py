"""Compares the periods of a column of times with one another."""

from collections.abc import Iterator, Mapping

import numpy as np

from ctrmetrics._engine.decide.comparisons import MetricComparison
from ctrmetrics._engine.decide.flags import severity_unit
from ctrmetrics._engine.decide.results import Flag
from ctrmetrics._engine.estimate.estimates import Estimates
from ctrmetrics._engine.estimate.slice_index import SliceColumn
from ctrmetrics._engine.estimate.uncertainty import Uncertainty
from ctrmetrics._engine.metrics.metric import Metric
from ctrmetrics._engine.rows.roles import CLUSTERS
from ctrmetrics._kernels import Array
from ctrmetrics._stats.heterogeneity import heterogeneity_p_value, low_outliers
from ctrmetrics._stats.variance import family_level
from ctrmetrics._text import label
from ctrmetrics.results import Floats, Note

# The tests take a period's variance as known, which needs about this many effective clusters.
_LEAST_CLUSTERS = 20


def unusual_periods(estimates: Estimates, model: str) -> Iterator[Flag]:
    """Flag the periods in which a model does far worse than in the others.

    The metric is the first that has a direction and a confidence interval. A gap smaller than that
    metric's default margin is not flagged.
    """
    request, columns = estimates.request, _time_columns(estimates)
    metrics = (metric for metric in request.metrics if metric.has_direction and columns)
    uncertainties = (Uncertainty.of_value(estimates, model, metric) for metric in metrics)
    uncertainty = next(filter(None, uncertainties), None)
    if uncertainty is None:
        return
    metric, gaps = uncertainty.metric, np.zeros(len(estimates.slices))
    level = family_level(request.level, len(columns) * len(request.challengers))
    for column in columns:
        entries, values, variances = _known_periods(uncertainty, column)
        gaps[entries] = low_outliers(metric.sign * values, variances, level)
    severity = gaps / severity_unit(estimates, model, metric)
    if (severity > 1).any():
        side = "below" if metric.sign > 0 else "above"
        note = Note("unusual_period", f"{metric.title} far {side} the other periods")
        yield Flag(note, metric, severity > 1, severity)


def varying_gains(
    estimates: Estimates, comparisons: Mapping[Metric, MetricComparison]
) -> Iterator[Note]:
    """Note each column across whose periods a difference varies, unless there are clusters."""
    request, columns = estimates.request, _time_columns(estimates)
    if CLUSTERS in request.layout.roles:
        return
    tests = len(columns) * len(comparisons) * len(request.challengers)
    for column in columns:
        titles = [
            metric.title
            for metric, (_, _, uncertainty) in comparisons.items()
            if uncertainty and _p_value(uncertainty, column) * tests < 1 - request.level
        ]
        if titles:
            effect = f"the difference in {' and '.join(titles)} varies between the periods of "
            cause = (
                "the confidence intervals ignore this, unless you give the period as the cluster "
                "(cluster=, clusters= or --cluster)"
            )
            yield Note("gain_varies", effect + label(column.by), cause)


def _p_value(uncertainty: Uncertainty, column: SliceColumn) -> float:
    """The test that a difference is the same in all periods."""
    _, values, variances = _known_periods(uncertainty, column)
    return heterogeneity_p_value(values, variances) if len(values) > 1 else 1.0


def _time_columns(estimates: Estimates) -> list[SliceColumn]:
    """The columns whose slices are periods."""
    return [column for column in estimates.slices.columns.values() if column.is_time]


def _known_periods(uncertainty: Uncertainty, column: SliceColumn) -> tuple[Array, Floats, Floats]:
    """The entries, values and variances of the periods whose variance is known well.

    The variance is by group alone, because clusters and training runs are what periods may share.
    """
    values, by_group = uncertainty.contrast.values, uncertainty.by_group
    variances = np.maximum(by_group.jackknife, by_group.lower_bound)
    is_known = np.isfinite(values + variances) & (variances > 0)
    entries = np.fromiter(column.periods, np.intp)
    entries = entries[(is_known & (by_group.effective_n >= _LEAST_CLUSTERS))[entries]]
    return entries, values[entries], variances[entries]
