"""The notes on undefined values, and on confidence intervals that are missing or wide."""

from collections.abc import Iterator, Mapping

import numpy as np

from ctrmetrics._engine.decide.comparisons import MetricComparison
from ctrmetrics._engine.decide.results import IntervalColumns, MetricColumns, NoteColumn
from ctrmetrics._engine.estimate.estimates import Estimates
from ctrmetrics._engine.estimate.uncertainty import Uncertainty
from ctrmetrics._engine.metrics.metric import Metric
from ctrmetrics._engine.metrics.sizes import needed_classes
from ctrmetrics._engine.rows.roles import CLUSTERS
from ctrmetrics._kernels import Array
from ctrmetrics._kernels.sums import NEGATIVES, POSITIVES
from ctrmetrics._metrics.undefined import missing_class
from ctrmetrics._stats.variance import MIN_EFFECTIVE_N
from ctrmetrics.results import Note

# An interval that is this many times as wide as its standard error would make it gets a note.
_WIDENED = 1.5
_UNKNOWN = "the variance cannot be estimated"

#: Each note with the entries that it applies to, which may be none.
Candidates = Iterator[tuple[Note, Array]]


def applicable(candidates: Candidates) -> tuple[NoteColumn, ...]:
    """Keep the notes that apply to some entry, each once."""
    merged: dict[Note, Array] = {}
    for note, applies in candidates:
        if np.count_nonzero(applies):
            merged[note] = merged[note] | applies if note in merged else applies
    return tuple(NoteColumn(note, applies) for note, applies in merged.items())


def model_notes(
    estimates: Estimates, metrics: Mapping[str, MetricColumns], only_ranked: str | None
) -> Candidates:
    """The notes on one model's own values. ``only_ranked`` says why it has no probabilities."""
    everywhere = np.ones(len(estimates.slices), bool)
    has_both_classes = _has_both_classes(estimates)
    yield from _missing_classes(
        estimates, "metrics that need both classes are undefined", everywhere
    )
    for metric in estimates.request.metrics:
        columns = metrics.get(metric.name)
        if columns is None:
            yield _only_ranked("the scores", only_ranked), everywhere
            continue
        yield _undefined(metric), np.isnan(columns.value) & has_both_classes
        if columns.interval is not None:
            yield from columns.interval.notes
            yield from _below_chance(estimates, metric, columns.interval)


def comparison_notes(
    estimates: Estimates,
    model: str,
    comparisons: Mapping[Metric, MetricComparison],
    only_ranked: Mapping[str, str],
) -> Candidates:
    """The notes on one model's differences from the baseline."""
    request, everywhere = estimates.request, np.ones(len(estimates.slices), bool)
    sides = {"the model's scores": model, "the baseline's scores": str(request.baseline)}
    for metric in request.compared:
        if metric not in comparisons:
            for subject, name in sides.items():
                if name in only_ranked:
                    yield _only_ranked(subject, only_ranked[name]), everywhere
            continue
        difference, rela_impr, uncertainty = comparisons[metric]
        is_undefined = np.isnan(difference.delta)
        if is_undefined.any():
            yield from _undefined_difference(estimates, metric, comparisons[metric])
        if uncertainty is not None:
            yield from unknown_variance(uncertainty, np.isnan(difference.stderr) & ~is_undefined)
            is_widened = np.sqrt(uncertainty.variance.lower_bound) > _WIDENED * difference.stderr
            cause = (
                "the rows on which the models differ have too few positives to show the variance"
            )
            note = Note("widened", "confidence intervals use the variance lower bound", cause)
            yield note, is_widened & (difference.delta != 0)
        if rela_impr is not None:
            yield from _about_rela_impr(metric, rela_impr, ~is_undefined)


def unknown_variance(uncertainty: Uncertainty, is_unknown: Array) -> Candidates:
    """Give each entry that has no confidence interval the first reason that applies to it."""
    if not is_unknown.any():
        return
    for note, applies in _reasons_for_no_variance(uncertainty):
        yield note, is_unknown & applies
        is_unknown = is_unknown & ~applies


def _reasons_for_no_variance(uncertainty: Uncertainty) -> Candidates:
    """The possible reasons, from the most specific to the least."""
    estimates, variance = uncertainty.estimates, uncertainty.variance
    request, effective = estimates.request, estimates.effective
    for_metric = f"for {uncertainty.metric.title}, {_UNKNOWN}"

    def reason(cause: str, effect: str = _UNKNOWN) -> Note:
        return Note("unknown_noise", effect, cause)

    has_enough = variance.effective_n >= MIN_EFFECTIVE_N
    if CLUSTERS in request.layout.roles:
        yield (
            reason("one cluster has most of the positives or negatives"),
            has_enough & np.isnan(variance.jackknife),
        )
    is_finite = np.isfinite(variance.jackknife + variance.lower_bound)
    yield reason("the values are too large to square", for_metric), has_enough & ~is_finite
    yield reason("the slice is too small for a test", for_metric), has_enough
    unit = "group" if request.has_groups else "row"
    numeric = estimates.has_numeric_labels
    names = {POSITIVES: "nonzero label" if numeric else "positive", NEGATIVES: "negative"}
    for column in needed_classes(has_numeric_labels=numeric):
        name, counts = names[column], effective.cluster_counts[:, column]
        one = f"one group has every {name}" if request.has_groups else f"there is one {name}"
        yield reason(f"there are no {name}s"), counts == 0
        yield reason(one), counts < 2
        is_concentrated = effective.clusters[:, column] < MIN_EFFECTIVE_N
        yield reason(f"one {unit} has most of the {name}s"), is_concentrated
    yield reason(f"one {unit} has most of the weight in that metric", for_metric), ~has_enough


def _has_both_classes(estimates: Estimates) -> Array:
    """Where no class is missing. Numeric labels have no classes to miss."""
    return np.asarray(estimates.sizes.weights.all(axis=1) | estimates.has_numeric_labels)


def _missing_classes(estimates: Estimates, effect: str, entries: Array) -> Candidates:
    """A note for those of the ``entries`` that lack a class. A label may mark a conversion."""
    has_class = (estimates.sizes.weights > 0) | estimates.has_numeric_labels
    for column in (POSITIVES, NEGATIVES):
        cause = missing_class(column != POSITIVES, column != NEGATIVES, "positive")
        yield Note("undefined", effect, cause), entries & ~has_class[:, column]


def _undefined(metric: Metric) -> Note:
    """Why a metric is undefined although both classes are present."""
    return Note("undefined", f"{metric.title} is undefined", metric.statistic.why_undefined)


def _undefined_difference(
    estimates: Estimates, metric: Metric, comparison: MetricComparison
) -> Candidates:
    """Why some differences are undefined."""
    difference = comparison.difference
    lacks_value = np.isnan(difference.model) | np.isnan(difference.base)
    yield from _missing_classes(estimates, f"{metric.title} is undefined", lacks_value)
    yield _undefined(metric), lacks_value & _has_both_classes(estimates)
    note = Note("undefined", f"the difference in {metric.title} is undefined", "both are infinite")
    yield note, np.isnan(difference.delta) & ~lacks_value


def _only_ranked(subject: str, cause: str | None) -> Note:
    """The note on scores that are not probabilities."""
    effect = f"{subject} are outside [0, 1], so only ranking metrics are computed"
    return Note("only_ranked", effect, cause)


def _below_chance(estimates: Estimates, metric: Metric, interval: IntervalColumns) -> Candidates:
    """A model that ranks significantly worse than chance is most likely a mistake."""
    if metric.chance is not None:
        cause = "check that the scores predict the positive class, and that no label is flipped"
        if estimates.has_numeric_labels:
            cause = "check that a higher score predicts a higher label"
        note = Note("below_chance", f"the {metric.title} is significantly below chance", cause)
        yield note, interval.high < metric.chance


def _about_rela_impr(metric: Metric, rela_impr: IntervalColumns, has_delta: Array) -> Candidates:
    """RelaImpr divides by the baseline's lead over chance, which may be too small."""
    base = f"the baseline's {metric.title}"
    note = Note("undefined", "RelaImpr is undefined", f"{base} is no better than chance")
    yield note, has_delta & np.isnan(rela_impr.value)
    cause = f"{base} is not significantly different from {metric.chance}"
    note = Note("unbounded", "the confidence interval of RelaImpr is unbounded", cause)
    yield note, rela_impr.high == np.inf
