"""The slices that need a reader's attention, each with the metric and the value behind its flag."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from ctrmetrics._engine.decide.results import DifferenceColumns, Flag, GateResult, Results
from ctrmetrics._engine.estimate.slice_index import SLICES
from ctrmetrics._engine.metrics.metric import Metric
from ctrmetrics._kernels import Array
from ctrmetrics._text import label
from ctrmetrics.report.content import digits
from ctrmetrics.report.content.metric_text import MetricText, columns_of, is_tested
from ctrmetrics.results import Floats

# The notes of these flags say no more than the slice's value beside the overall value does.
_SAID_BY_VALUES = ("far_below", "off_calibration", "unusual_period")


class _Reason(NamedTuple):
    """One reason to flag some slices of one model."""

    is_raised: Array
    severity: Floats
    #: Gives the metric and the value behind the flag, in one entry.
    finding: Callable[[int], str]
    #: The condition that the slices fail, if any.
    condition: str = ""
    #: The metric on which the slices are worse than the baseline, if that is the reason.
    worse_on: Metric | None = None


@dataclass(frozen=True)
class ModelSlices:
    """What the report needs to know about one model's slices, as arrays over all entries."""

    results: Results
    model: str

    @cached_property
    def _reasons(self) -> list[_Reason]:
        """Why slices are flagged. A gate knows more about a failure than its flag does."""
        results, model = self.results, self.model
        gates = [
            _Reason(
                gate.evidence[0].fails,
                gate.evidence[0].severity,
                partial(_gate_finding, results, gate),
                gate.condition.text,
                gate.condition.subject.metric if gate.condition.needs_baseline else None,
            )
            for gate in results.gates
            if gate.model == model and gate.evidence and gate.evidence[0].fails[SLICES].any()
            if gate.condition.on_slices or gate.condition.on_reference
        ]
        flags = [
            _Reason(
                flag.is_raised,
                flag.severity,
                partial(_flag_finding, results, model, flag),
                worse_on=flag.metric if flag.note is None else None,
            )
            for flag in results.models[model].flags
            if not (gates and flag.note is not None and flag.note.code == "fails_condition")
        ]
        return [*gates, *flags]

    @cached_property
    def severity(self) -> Floats:
        """The severity of each slice's worst flag. It is NaN where a slice is not flagged."""
        severity = np.full(len(self.results.slices), np.nan)
        for reason in self._reasons:
            raised = np.where(reason.is_raised, np.nan_to_num(reason.severity), np.nan)
            severity = np.fmax(severity, raised)
        return severity

    @cached_property
    def fails_check(self) -> Array:
        """Where a slice fails a condition."""
        return self._raised_by([reason for reason in self._reasons if reason.condition])

    @cached_property
    def is_worse(self) -> Array:
        """Where a verdict or a gate finds the model worse than the baseline."""
        return self._raised_by([reason for reason in self._reasons if reason.worse_on])

    def _raised_by(self, reasons: Sequence[_Reason]) -> Array:
        """The slices to which any of these reasons applies."""
        masks = [np.zeros(len(self.severity), bool), *(reason.is_raised for reason in reasons)]
        return np.asarray(np.any(masks, axis=0))

    @cached_property
    def metric(self) -> Metric:
        """The metric that the tables of slices show: the first one with a test, if there is any."""
        columns = self.results.models[self.model].metrics
        metrics = [metric for metric in self.results.metrics if metric.name in columns]
        compared = (metric for metric in metrics if columns[metric.name].difference is not None)
        return next(compared, (metrics or self.results.metrics)[0])

    @cached_property
    def has_no_result(self) -> Array:
        """The slices without a usable confidence interval of `metric`, or else without a value."""
        columns = columns_of(self.results, self.model, self.metric)
        test = columns.difference or columns.interval
        if test is None or not self.results.has_intervals:
            return np.asarray(np.isnan(columns.value))
        return ~is_tested(self.metric, test)

    @property
    def missing_result(self) -> str:
        """What the slices of `has_no_result` lack. A gate has its own test, and its own count."""
        columns = columns_of(self.results, self.model, self.metric)
        if not (self.results.has_intervals and (columns.difference or columns.interval)):
            return f"no {self.metric.title}"
        return f"no usable CI for {self.metric.title}"

    @cached_property
    def is_untested(self) -> Array:
        """The slices that have no result and no flag, which a table leaves out."""
        return np.asarray(self.has_no_result & np.isnan(self.severity))

    def flagged(self, entries: slice) -> Array:
        """The flagged slices among these entries.

        Those that are worse than the baseline come first, then those that fail a check, and then
        the most severe.
        """
        flagged: Array = entries.start + np.flatnonzero(~np.isnan(self.severity[entries]))
        keys = (-self.severity[flagged], ~self.fails_check[flagged], ~self.is_worse[flagged])
        return flagged[np.lexsort(keys)]

    def worst_by_value(self, entries: Array) -> Array:
        """The entries from the worst up, or none if a test or a flag could pick out a bad one."""
        metric, columns = self.metric, columns_of(self.results, self.model, self.metric)
        difference = columns.difference
        if metric.chance is not None or (difference and difference.verdict[SLICES].any()):
            return entries[:0]
        gain = None if difference is None else metric.sign * difference.delta
        merit = metric.merit(columns.value) if gain is None else gain
        return entries[np.argsort(merit[entries])]

    def findings(self, entry: int) -> list[str]:
        """Each reason to flag one slice, in the order of `flagged`."""
        raised = [reason for reason in self._reasons if reason.is_raised[entry]]
        raised.sort(key=lambda r: (r.worse_on is None, not r.condition, -r.severity[entry]))
        # A gate and a verdict may find the same harm, which is said once.
        by_subject: dict[Metric | str, str] = {}
        for reason in raised:
            finding = reason.finding(entry)
            by_subject.setdefault(reason.worse_on or finding, finding)
        return list(by_subject.values())

    def failed_conditions(self, entry: int) -> list[str]:
        """The conditions that one slice fails."""
        return [label(r.condition) for r in self._reasons if r.condition and r.is_raised[entry]]


def _flag_finding(results: Results, model: str, flag: Flag, entry: int) -> str:
    """The metric and the value that raised one flag."""
    if flag.metric is None:
        return label(flag.note)
    text, columns = MetricText(results, flag.metric, entry), columns_of(results, model, flag.metric)
    if flag.note is None:
        assert columns.difference is not None, "only a difference can be worse"
        return _worse_by(text, columns.difference, f"CI {text.harm_interval(columns.difference)}")
    if np.isnan(columns.value[entry]):
        return "no positives, although many were predicted"
    overall = MetricText(results, flag.metric).value(model)
    finding = f"{_value_beside_baseline(text, model)}, against {overall} overall"
    return finding if flag.note.code in _SAID_BY_VALUES else f"{finding}: {label(flag.note)}"


def _worse_by(text: MetricText, difference: DifferenceColumns, uncertainty: str) -> str:
    """Such as "MAE is worse by 0.34 (CI 0.05 to 0.63)", whichever direction the metric has."""
    harm = digits.fixed(-text.metric.sign * difference.delta.item(text.entry), text.decimals)
    return f"{text.metric.title} is worse by {harm} ({uncertainty})"


def _value_beside_baseline(text: MetricText, model: str) -> str:
    """Such as "AUC 0.588 (old 0.535)", since a weak slice may still be an improvement."""
    value, baseline = f"{text.metric.title} {text.value(model)}", text.results.baseline
    if baseline is None or baseline == model:
        return value
    return f"{value} ({label(baseline)} {text.value(baseline)})"


def _gate_finding(results: Results, gate: GateResult, entry: int) -> str:
    """The quantity that fails a condition in one slice."""
    condition, subject = gate.condition, gate.condition.subject
    value = gate.evidence[0].value.item(entry)
    if subject.metric is None or not subject.is_value:
        return f"{subject.key} {digits.count(value)}"
    title, text = subject.metric.title, MetricText(results, subject.metric, entry)
    columns = columns_of(results, gate.model, subject.metric)
    if condition.on_reference and columns.against_reference is not None:
        return f"{title} {text.change(columns.against_reference)} against the reference"
    if condition.needs_verdict and np.isnan(value):
        return "the labels are all the same, and the log loss is worse"
    if condition.needs_verdict and columns.difference is not None:
        # The gate's own bound, as in its reason. The table's interval is adjusted for more tests.
        least_harm = digits.number(-gate.evidence[0].bound.item(entry), significant=2)
        return _worse_by(text, columns.difference, f"at least {least_harm}")
    if np.isnan(value):
        return "no positives, although many were predicted"
    if gate.model in results.runs:
        return f"{title} {text.number(gate.evidence[0].value)}"
    return _value_beside_baseline(text, gate.model)


def slices_by_model(results: Results) -> dict[str, ModelSlices]:
    """The slices of each model. The baseline's are left out, unless it has a flag."""
    return {
        model: ModelSlices(results, model)
        for model, columns in results.models.items()
        if model != results.baseline or columns.flags
    }
