"""Runs a request on a source of rows, and puts the `Report` together."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from ctrmetrics._engine.calibration import miscalibrated_slices, with_calibration
from ctrmetrics._engine.checks import Outcome, check_overall, undefined
from ctrmetrics._engine.concerns import Concern, failing_slices, outlying_slices, worse_slices
from ctrmetrics._engine.conditions import Condition
from ctrmetrics._engine.inference import infer
from ctrmetrics._engine.passes import measure
from ctrmetrics._engine.records import Records
from ctrmetrics._engine.remarks import model_remarks, only_ranked, report_remarks
from ctrmetrics._engine.request import Request
from ctrmetrics._engine.slice_reports import SliceReports, report_of
from ctrmetrics._engine.source import RowSource
from ctrmetrics._engine.survey import Survey
from ctrmetrics._metrics.fields import field_result
from ctrmetrics._metrics.undefined import NO_ROWS
from ctrmetrics.report import Report, digits
from ctrmetrics.report.overview import named_slices
from ctrmetrics.results import Check, Comparison, Metrics, Note


# NaN stands for whatever a slice leaves undefined, so making one is no mistake.
@np.errstate(all="ignore")
def run(source: RowSource, request: Request) -> Report:
    if not (measured := measure(source, request)):
        return _without_rows(request)
    survey, (whole, *parts) = source.survey, infer(measured, request)
    ranked = only_ranked(survey, request)
    notes = report_remarks(source, request, measured)
    report = report_of(
        Records(whole, request, ranked), 0, curves=whole.measured.curves, notes=notes
    )
    models = {
        name: with_calibration(
            replace(each, notes=(*each.notes, *model_remarks(survey, name))), name, whole.measured
        )
        for name, each in report.models.items()
    }
    report = replace(report, models=models)

    concerns: list[dict[str, list[Concern]]] = [{name: [] for name in models} for _ in parts]

    def raise_all(name: str, found: Sequence[Concern]) -> None:
        for own, concern in zip(concerns, found, strict=False):
            own[name].append(concern)

    for name in request.challengers if parts else ():
        raise_all(name, outlying_slices(parts, whole.measured, request, name))
        for own, part in zip(concerns, parts, strict=True):
            own[name] += worse_slices(part, whole.measured, request, name)
        off = miscalibrated_slices(measured[1:], whole.measured, request, name)
        for own, sides in zip(concerns, off, strict=False):
            own[name] += sides

    checks = []
    for condition, name in request.gates:
        if not condition.on_slices:
            outcome = check_overall(condition, report, name)
        elif (outcome := _undefined_overall(condition, report, name)) is None:  # type: ignore[assignment]
            failing = failing_slices(condition, parts, whole.measured, request, name)
            raise_all(name, failing)
            outcome = _check_slices(dict(zip(request.layout.by, failing, strict=True)), survey)
        checks.append(Check(condition.text, name, *outcome))

    slices, fields = {}, {}
    for by, part, known, own in zip(
        request.layout.by, parts, survey.slicings, concerns, strict=True
    ):
        values, order = known.values, known.order(survey.key_of_text)
        slices[by] = SliceReports(Records(part, request, ranked), values, order, own)
        if part.measured.fields:
            fields[by] = {
                name: field_result(each.sums, each.powers, each.scale, values, order, request.level)
                for name, each in part.measured.fields.items()
            }
    return replace(report, slices=slices, field_calibration=fields, checks=tuple(checks))


def _undefined_overall(condition: Condition, report: Report, model: str) -> Outcome | None:
    """A metric that the model lacks altogether must not pass as too small to tell in each slice."""
    source = report.comparisons[model] if condition.needs_baseline else report[model]
    return (
        undefined(condition.subject.key, source)
        if source.get(condition.subject.key) is None
        else None
    )


def _check_slices(failing: Mapping[str, Concern], survey: Survey) -> Outcome:
    total = sum(len(each.is_judged) for each in failing.values())
    unjudged = total - sum(int(each.is_judged.sum()) for each in failing.values())
    failed = [
        (each.severity[index], by, slicing.values[index])
        for (by, each), slicing in zip(failing.items(), survey.slicings, strict=True)
        for index in np.flatnonzero(each.is_raised).tolist()
    ]
    small = f"; {unjudged:,} too small to tell" if unjudged else ""
    if not failed:
        return True, f"none of {digits.counted(total, 'slice')} is shown to fail{small}"
    share = f"{len(failed):,} of {digits.counted(total, 'slice')}"
    return False, f"it fails in {share}: {named_slices(failed)}{small}"


def _without_rows(request: Request) -> Report:
    notes = (Note("undefined", NO_ROWS),)
    models = dict.fromkeys(request.scales, Metrics(0, 0, notes=notes, weight=0))
    challengers = request.challengers if request.baseline is not None else ()
    return Report(
        models,
        request.baseline,
        dict.fromkeys(challengers, Comparison(notes=notes)),
        {by: {} for by in request.layout.by},
        level=request.level,
        metrics=request.metric_names,
        checks=tuple(Check(each.text, name, False, NO_ROWS) for each, name in request.gates),
    )
