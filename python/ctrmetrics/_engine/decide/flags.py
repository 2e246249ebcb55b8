"""Flags the slices that a reader should see, whether or not a gate looks at them."""

from collections.abc import Iterator, Mapping

import numpy as np

from ctrmetrics._engine.decide.calibration import TOLERANCE
from ctrmetrics._engine.decide.results import Flag, MetricColumns, VerdictCode
from ctrmetrics._engine.estimate.estimates import Estimates
from ctrmetrics._engine.estimate.slice_index import OVERALL, SLICES
from ctrmetrics._engine.estimate.uncertainty import Uncertainty
from ctrmetrics._engine.metrics.metric import Metric
from ctrmetrics._engine.metrics.table.probability import CALIBRATION_RATIO
from ctrmetrics._kernels import Array
from ctrmetrics._kernels.sums import POSITIVES
from ctrmetrics._stats.outliers import mean_of_others
from ctrmetrics._stats.score_test import SliceTest
from ctrmetrics._stats.student import normal_critical_value
from ctrmetrics._stats.variance import family_level
from ctrmetrics.results import Floats, Note

# A slice is far below the others once it has lost this share of their lead over chance.
_FAR_BELOW = 1 / 3
# Severity is counted in a metric's default margin, or in this share of its value if that is more.
_LEAST_UNIT = 0.002
# No value in [0, 1] has a larger variance.
_LARGEST_VARIANCE = 1 / 4
# The calibration ratio of a slice with fewer effective positives is too noisy to judge others by.
_LEAST_POSITIVES = 10


def severity_unit(estimates: Estimates, model: str, metric: Metric | None) -> float:
    """The loss in a metric that counts as a severity of 1."""
    if metric is None:
        return 1.0
    reference = estimates.models[estimates.request.baseline or model].get(metric.name)
    values = (reference or estimates.models[model][metric.name]).estimate.values
    margin = metric.margin(values, estimates.sizes.click_rates) if metric.margin else 0
    return float(np.nan_to_num(np.fmax(margin, _LEAST_UNIT * np.abs(values)))[OVERALL]) or 1.0


def slice_flags(
    estimates: Estimates, model: str, metrics: Mapping[str, MetricColumns]
) -> tuple[Flag, ...]:
    """The flags of one challenger that are raised in some slice."""
    if not estimates.slices.columns:
        return ()
    flags = [*_far_below(estimates, model), *_worse(estimates, model, metrics)]
    flags += _miscalibrated(estimates, model)
    for flag in flags:
        flag.is_raised[OVERALL] = False
    return tuple(flag for flag in flags if flag.is_raised.any())


def _worse(
    estimates: Estimates, model: str, metrics: Mapping[str, MetricColumns]
) -> Iterator[Flag]:
    """The slices in which the model is significantly worse than the baseline."""
    for name, columns in metrics.items():
        if columns.difference is not None:
            metric, is_worse = (
                estimates.request.metric(name),
                columns.difference.verdict == VerdictCode.WORSE,
            )
            loss = -metric.sign * columns.difference.delta
            yield Flag(None, metric, is_worse, loss / severity_unit(estimates, model, metric))


def _slice_level(estimates: Estimates, is_testable: Array) -> float:
    """The level of each slice's test, if all slices of all challengers are one family."""
    tests = int(is_testable[SLICES].sum()) * len(estimates.request.challengers)
    return family_level(estimates.request.level, tests)


def _is_beyond(test: SliceTest, sign: int, estimates: Estimates) -> Array:
    """Where the value lies significantly above its null value, or below it if ``sign`` is -1."""
    level = _slice_level(estimates, test.is_testable(estimates.request.level))
    # Only these slices can be significant, which spares most of the quantiles of Student's t.
    is_beyond = test.is_testable(level) & (
        sign * test.excess > normal_critical_value(level) * test.row_stderr
    )
    candidates = test.select(is_beyond)
    allowed = np.fmin(candidates.critical_excess(level), candidates.capped_excess(level))
    is_beyond[is_beyond] = sign * candidates.excess > allowed
    return np.asarray(is_beyond)


def _far_below(estimates: Estimates, model: str) -> Iterator[Flag]:
    """The slices that rank far worse than the others of their column, by the first such metric."""
    request = estimates.request
    metric = next((metric for metric in request.metrics if metric.chance is not None), None)
    if metric is None or metric.chance is None:
        return
    values = estimates.models[model][metric.name].estimate.values
    uncertainty = Uncertainty.of_value(estimates, model, metric)
    sizes, variances = _sizes_and_variances(estimates, model, metric, uncertainty)
    others, others_variance = mean_of_others(
        values, variances, sizes, estimates.slices.column_numbers
    )
    gaps, lead = others - values, others - metric.chance
    is_far = (lead > 0) & (gaps > _FAR_BELOW * lead)
    if not is_far.any():
        return
    critical = normal_critical_value(_slice_level(estimates, ~np.isnan(others)))
    if uncertainty is None:
        is_far &= gaps > critical * np.sqrt(variances + others_variance)
    else:
        lowest_mean = others - critical * np.sqrt(others_variance)
        is_far &= _is_beyond(uncertainty.slice_test(lowest_mean), -1, estimates)
    note = Note("far_below", f"{metric.title} far below the other slices")
    yield Flag(note, metric, is_far, gaps / severity_unit(estimates, model, metric))


def _sizes_and_variances(
    estimates: Estimates, model: str, metric: Metric, uncertainty: Uncertainty | None
) -> tuple[Floats, Floats]:
    """Each slice's effective size and variance. Without intervals, the variance is its maximum."""
    if uncertainty is not None:
        return uncertainty.variance.effective_n, uncertainty.variance.stderr**2
    details = estimates.models[model][metric.name].estimate.details
    sizes = details.get("groups", estimates.sizes.impressions.min(axis=1)).astype(np.float64)
    return sizes, _LARGEST_VARIANCE / sizes


def _miscalibrated(estimates: Estimates, model: str) -> Iterator[Flag]:
    """The slices whose calibration ratio is significantly above the overall one, or below it.

    One grossly miscalibrated slice moves the overall ratio away from the ratios of all the others.
    So a slice must also differ from the median slice of its column, in the same direction.
    """
    uncertainty = Uncertainty.of_value(estimates, model, CALIBRATION_RATIO)
    if uncertainty is None:
        return
    ratios = uncertainty.contrast.values
    # These come after the slices that are worse. Those without a click come first among them.
    severity = -1 / np.abs(np.log(np.nan_to_num(ratios, nan=np.inf) / ratios[OVERALL]))
    medians = _median_ratios(ratios, estimates)
    for side, sign, further in (("above", 1, np.fmax), ("below", -1, np.fmin)):
        test = uncertainty.slice_test(further(ratios[OVERALL], medians) * (1 + sign * TOLERANCE))
        note = Note("off_calibration", f"calibration ratio {side} the overall ratio")
        yield Flag(note, CALIBRATION_RATIO, _is_beyond(test, sign, estimates), severity)


def _median_ratios(ratios: Floats, estimates: Estimates) -> Floats:
    """For each slice, the median calibration ratio of its column's slices with enough positives.

    Of all the values between two middle ratios, the median is the one nearest to 1.
    """
    medians = np.full(len(ratios), np.nan)
    is_known = (estimates.effective.impressions[:, POSITIVES] >= _LEAST_POSITIVES) & (ratios >= 0)
    for column in estimates.slices.columns.values():
        known = np.sort(ratios[column.entries][is_known[column.entries]])
        if len(known):
            medians[column.entries] = np.clip(
                1, known[(len(known) - 1) // 2], known[len(known) // 2]
            )
    return medians
