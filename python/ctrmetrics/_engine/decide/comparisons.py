"""Tests each model against the baseline: the paired test overall, and the score test in slices."""

from typing import NamedTuple

import numpy as np

from ctrmetrics._engine.decide.results import DifferenceColumns, IntervalColumns, VerdictCode
from ctrmetrics._engine.estimate.estimates import Estimates
from ctrmetrics._engine.estimate.slice_index import OVERALL, SLICES
from ctrmetrics._engine.estimate.uncertainty import Uncertainty
from ctrmetrics._engine.metrics.metric import Metric
from ctrmetrics._stats.fieller import Covariance, ratio_bounds, ratio_stderr
from ctrmetrics._stats.paired import PairedTest, difference, paired_test
from ctrmetrics._stats.score_test import SliceTest
from ctrmetrics._stats.student import critical_value
from ctrmetrics.results import Floats

_PERCENT = 100


class MetricComparison(NamedTuple):
    """One metric of one model against the baseline's."""

    difference: DifferenceColumns
    rela_impr: IntervalColumns | None
    #: ``None`` without intervals.
    uncertainty: Uncertainty | None


def compare_models(estimates: Estimates) -> dict[str, dict[Metric, MetricComparison]]:
    """Compare each challenger on each metric that both it and the baseline have.

    Overall, the tests of one metric are a family. All the tests in all slices are one more family.
    """
    request = estimates.request
    uncertainties = {
        (model, metric): Uncertainty.of_difference(estimates, model, metric)
        for model in request.challengers
        for metric in request.compared
        if metric.name in estimates.models[model].keys() & estimates.models[str(request.baseline)]
    }
    slice_tests = {
        key: uncertainty.slice_test(np.zeros(len(estimates.slices)))
        for key, uncertainty in uncertainties.items()
        if uncertainty is not None and estimates.slices.columns
    }
    family = sum(
        int(test.is_testable(request.level)[SLICES].sum()) for test in slice_tests.values()
    )
    comparisons: dict[str, dict[Metric, MetricComparison]] = {m: {} for m in request.challengers}
    for (model, metric), uncertainty in uncertainties.items():
        test = None
        if uncertainty is not None:
            test = _test(uncertainty, slice_tests.get((model, metric)), family)
        comparisons[model][metric] = _compare(estimates, model, metric, uncertainty, test)
    return comparisons


def _test(uncertainty: Uncertainty, slice_test: SliceTest | None, family: int) -> PairedTest:
    """The tests of one difference in all entries. ``family`` is the number of tests in slices."""
    request, delta = uncertainty.estimates.request, uncertainty.contrast.values[:1]
    variance = uncertainty.for_overall_test()
    overall = paired_test(delta, variance, request.level, len(request.challengers))
    if slice_test is None:
        return overall
    in_slices = slice_test.against_zero(uncertainty.metric.sign, request.level, family)
    # As overall, the standard error is the jackknife's wherever that is known.
    jackknife = uncertainty.variance.stderr
    is_known = ~np.isnan(jackknife + in_slices.stderr)
    columns = np.array(in_slices._replace(stderr=np.where(is_known, jackknife, in_slices.stderr)))
    columns[:, OVERALL] = np.ravel(overall)
    return PairedTest(*columns)


def difference_columns(
    metric: Metric, values: Floats, base_values: Floats, test: PairedTest | None, level: float
) -> DifferenceColumns:
    """Two models' values with their test, if there is one, and its verdict at ``level``."""
    delta = difference(values, base_values)
    if test is None:
        test = PairedTest(*np.full((len(PairedTest._fields), len(delta)), np.nan))
    verdict = np.where(metric.sign * delta > 0, VerdictCode.BETTER.value, VerdictCode.WORSE.value)
    verdict = np.where(test.p_value < 1 - level, verdict, VerdictCode.INCONCLUSIVE.value)
    verdict = np.where(np.isnan(test.p_value), VerdictCode.NONE.value, verdict)
    # Two values in [0, 1] differ by at most 1.
    limit = np.inf if metric.chance is None else 1
    low, high = np.minimum(np.maximum([test.low, test.high], -limit), limit)
    return DifferenceColumns(
        *(values, base_values, delta, test.stderr, low, high),
        *(test.p_value, verdict, test.level, test.detectable),
    )


def _compare(
    estimates: Estimates,
    model: str,
    metric: Metric,
    uncertainty: Uncertainty | None,
    test: PairedTest | None,
) -> MetricComparison:
    """The columns of one difference, and of its RelaImpr if the metric has one."""
    request, baseline = estimates.request, str(estimates.request.baseline)
    values, base_values = (
        estimates.models[name][metric.name].estimate.values for name in (model, baseline)
    )
    columns = difference_columns(metric, values, base_values, test, request.level)
    if metric.chance is None:
        return MetricComparison(columns, None, uncertainty)

    lead = difference(base_values, np.array(metric.chance))
    ratio = columns.delta / np.where(lead > 0, lead, np.nan)
    parts = [ratio, columns.stderr, columns.stderr, columns.stderr]
    if uncertainty is not None and test is not None:
        alone = [Uncertainty.of_value(estimates, name, metric) for name in (model, baseline)]
        # A jackknife is unknown if one cluster holds a whole class. Its `stderr` is then NaN.
        variance, base_variance = (side.variance.stderr**2 for side in alone if side is not None)
        covariance = (variance - base_variance - uncertainty.variance.stderr**2) / 2
        observed = Covariance(test.stderr**2, covariance, base_variance)
        parts[1:] = _fieller(ratio, lead, observed, test, uncertainty)
    value, stderr, low, high = (_PERCENT * part for part in parts)
    return MetricComparison(columns, IntervalColumns(value, stderr, low, high), uncertainty)


def _fieller(
    ratio: Floats, lead: Floats, covariance: Covariance, test: PairedTest, uncertainty: Uncertainty
) -> tuple[Floats, Floats, Floats]:
    """The standard error and the confidence interval of RelaImpr.

    The numerator takes the variance that the difference's interval implies, so that the two
    intervals exclude 0 together.
    """
    delta, df = uncertainty.contrast.values, uncertainty.variance.df
    critical = np.full(len(df), np.nan)
    for level in set(test.level[~np.isnan(test.level)].tolist()):
        critical[test.level == level] = critical_value(level, df[test.level == level])
    toward_zero = np.where(delta > 0, delta - test.low, test.high - delta)
    implied = covariance._replace(numerator=(toward_zero / critical) ** 2)
    low, high = ratio_bounds(ratio, lead, implied, critical)
    stderr = ratio_stderr(ratio, lead, covariance)
    is_unbounded = ~np.isfinite(toward_zero)
    bounds = np.where(is_unbounded, -np.inf, low), np.where(is_unbounded, np.inf, high)
    low, high = np.where(np.isnan(stderr), np.nan, bounds)
    return stderr, low, high
