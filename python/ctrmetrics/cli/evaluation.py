"""Runs ``ctrmetrics eval``: read, evaluate, write, and check the conditions."""

from dataclasses import replace

import click
import pyarrow as pa

from ctrmetrics import evaluate, get_num_threads
from ctrmetrics._text import printable
from ctrmetrics.cli.eval import Options
from ctrmetrics.cli.faults import in_files
from ctrmetrics.cli.output import check_destination, print_report, replacing
from ctrmetrics.cli.plan import GROUPS, LABELS, WEIGHTS, Plan, make_plan
from ctrmetrics.cli.progress import progress_bar
from ctrmetrics.cli.status import CONDITION_FAILED, SUCCESS
from ctrmetrics.cli.streamed import evaluate_streamed
from ctrmetrics.files import natural_order
from ctrmetrics.report import Report


def run(options: Options) -> int:
    """Do what the options ask, and return the exit status."""
    pa.set_cpu_count(get_num_threads())
    plan = make_plan(options)
    if options.html is not None:
        check_destination(options.html, plan.source.parts)

    if options.streaming:
        report = evaluate_streamed(plan, options.level)
    else:
        report = _evaluate_whole(plan, options)
    report = _with_slices_in_natural_order(report)
    report = replace(report, notes=(*plan.source.notes, *report.notes))

    if options.html is not None:
        with replacing(options.html) as file:
            file.write(report.to_html().encode())
    print_report(report, options.format)

    status = SUCCESS
    for condition, model in plan.gates:
        if failure := condition.failure(report, model):
            click.echo(printable(f"Failed: {condition.text} for {model}: {failure}"), err=True)
            status = CONDITION_FAILED
    return status


def _evaluate_whole(plan: Plan, options: Options) -> Report:
    with progress_bar("Reading", plan.source.size) as advance:
        rows = plan.source.read(plan.columns, advance)
    columns = dict(zip(rows.table.column_names, rows.table.columns, strict=True))
    with in_files(rows):
        return evaluate(
            columns[LABELS],
            {model.name: columns[model.key] for model in plan.models},
            groups=columns.get(GROUPS),
            by={name: columns[key] for name, key in plan.slicings.items()} or None,
            baseline=plan.baseline,
            weighting=options.weighting,
            level=options.level,
            logits={model.name: model.logits for model in plan.models},
            keep_rate={model.name: model.keep_rate for model in plan.models if model.keep_rate},
            sample_weight=columns.get(WEIGHTS),
        )


def _with_slices_in_natural_order(report: Report) -> Report:
    """Slices of a text file are text, which would put hour 10 before hour 2."""

    def order(value: object) -> tuple[bool, object]:
        return (True, natural_order(value)) if isinstance(value, str) else (False, value)

    slices = {
        by: {value: parts[value] for value in sorted(parts, key=order)}
        for by, parts in report.slices.items()
    }
    return replace(report, slices=slices)
