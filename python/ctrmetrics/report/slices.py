"""The tables of slices: one for each column that was sliced on and each model."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from ctrmetrics._text import label
from ctrmetrics.report import digits
from ctrmetrics.report.findings import differences, metrics_with, overall_verdict
from ctrmetrics.report.notes import by_reason, reasons
from ctrmetrics.report.table import Cell, Column, Row, Table, note, row
from ctrmetrics.results import Comparison, Metrics, Verdict

if TYPE_CHECKING:
    from ctrmetrics.report import Report

# The hours of a day fit.
LARGEST_SLICES = 24
# A small slice that got worse is what the reader is looking for, so a few are added.
WORSE_SLICES = 6
# Nobody reads more; the records are the way to look through them.
MOST_TABLES = 20

_ELSEWHERE = "The JSON and the records hold them all."
_HOLM = (
    "Verdicts and p-values are Holm-adjusted over all slices, "
    "and the intervals are widened to match."
)


def slice_tables(report: Report, most: int) -> list[Table]:
    wanted = [
        (by, name)
        for by, parts in report.slices.items()
        for name in report.comparisons or report.models
        if parts
    ]
    tables = [_table(report, by, name) for by, name in wanted[:most]]
    if left_out := len(wanted) - len(tables):
        omission = f"Left out: {digits.counted(left_out, 'more table')} of slices. {_ELSEWHERE}"
        tables[-1] = replace(tables[-1], notes=[*tables[-1].notes, omission])
    return tables


def _table(report: Report, by: str, name: str) -> Table:
    parts = report.slices[by]
    shown = {value: parts[value] for value in _chosen(parts, name)}
    if name in report.comparisons:
        title = f"By {label(by)}: {label(name)} against {label(report.baseline)}"
        columns = _comparison_columns(report.level)
        rows = [_comparison_row(value, part, name) for value, part in shown.items()]
    else:
        title = f"By {label(by)}" + (f": {label(name)}" if len(report.models) > 1 else "")
        columns = _metrics_columns(report.level)
        rows = [_metrics_row(value, part[name]) for value, part in shown.items()]

    table = Table(title, [Column(label(by), "words"), *columns], rows, []).without_empty_columns()
    notes = _omission(len(parts), len(shown))
    if any(cell.verdict for each in rows for cell in each.cells):
        notes.append(_HOLM)
    with_gaps = {
        value: part
        for (value, part), each in zip(shown.items(), table.rows, strict=True)
        if _lacks_interval(part, name) or any(cell.text == digits.EMPTY for cell in each.cells)
    }
    return replace(table, notes=notes + _reasons(report, by, with_gaps, name))


def _chosen(parts: Mapping[Any, Report], name: str) -> list[Any]:
    if len(parts) <= LARGEST_SLICES:
        return list(parts)
    by_size = sorted(parts, key=lambda value: -parts[value][name].rows)
    worse = [
        value
        for value in by_size[LARGEST_SLICES:]
        if metrics_with(parts[value].comparisons.get(name, Comparison()), "worse")
    ]
    return by_size[:LARGEST_SLICES] + worse[:WORSE_SLICES]


def _omission(total: int, shown: int) -> list[str]:
    if shown == total:
        return []
    added = f", then {shown - LARGEST_SLICES} that got worse" if shown > LARGEST_SLICES else ""
    return [
        f"Shown: the {LARGEST_SLICES} largest of {total:,} slices{added}. "
        f"Left out: {total - shown:,}. {_ELSEWHERE}"
    ]


def _lacks_interval(part: Report, name: str) -> bool:
    """If that is so of every slice, no cell is left to show it, but it still needs its reason."""
    spread = part.comparisons[name].auc if name in part.comparisons else part[name].auc_interval
    return spread is None or spread.low is None


def _reasons(report: Report, by: str, parts: Mapping[Any, Report], name: str) -> list[str]:
    """Why these slices have empty cells, but for what the report says of all rows together."""

    def notes_of(part: Report) -> list[str]:
        pair = part.comparisons.get(name, Comparison())
        return [*part.notes, *(reasons(pair) or reasons(part[name]))]

    said = {*notes_of(report), *reasons(report[name])}
    subjects = by_reason({label(value): notes_of(part) for value, part in parts.items()})
    return [
        f"{label(by)} = {note(', '.join(values))}: {note(text)}"
        for text, values in subjects.items()
        if text not in said
    ]


def _metrics_columns(level: float) -> list[Column]:
    return [
        Column("rows", "count"),
        Column("CTR", "count", minor=2),
        Column("AUC"),
        Column(digits.confidence(level)),
        Column("certainly at least"),
        Column("certainly at most"),
        Column("calibration ratio"),
        Column("GAUC", minor=1),
        Column("log loss", minor=3),
    ]


def _metrics_row(value: object, metrics: Metrics) -> Row:
    return row(
        label(value),
        digits.count(metrics.rows),
        digits.percent(metrics.ctr),
        digits.estimate(metrics.auc, metrics.auc_interval),
        digits.interval(metrics.auc_interval),
        *digits.bounds(metrics.auc_bounds),
        digits.estimate(metrics.calibration_ratio, metrics.calibration_ratio_interval),
        digits.number(metrics.gauc),
        digits.number(metrics.log_loss),
    )


def _comparison_columns(level: float) -> list[Column]:
    return [
        Column("rows", "count", minor=1),
        Column("AUC", minor=2),
        Column("AUC difference"),
        Column(digits.confidence(level)),
        Column("AUC p", "count", minor=3),
        Column("verdict", "words"),
    ]


def _comparison_row(value: object, part: Report, name: str) -> Row:
    metrics, pair = part[name], part.comparisons.get(name, Comparison())
    auc = pair.auc
    delta = digits.estimate(auc.delta, auc, signed=True) if auc else digits.EMPTY
    return Row(
        [
            Cell(label(value)),
            Cell(digits.count(metrics.rows)),
            Cell(digits.estimate(metrics.auc, metrics.auc_interval)),
            Cell(delta, difference=auc),
            Cell(digits.interval(auc, signed=True)),
            Cell(digits.p_value(auc.p_value if auc else None)),
            Cell(_verdicts(pair), overall_verdict(pair)),
        ]
    )


def _verdicts(pair: Comparison) -> str:
    """One word where every metric agrees, or else the metrics that have a clear verdict."""
    verdicts = {found.verdict for found in differences(pair).values()}
    if pair.auc and len(verdicts) == 1:
        return pair.auc.verdict or digits.EMPTY
    clear: tuple[Verdict, ...] = ("worse", "better")
    phrases = [
        f"{verdict} on {', '.join(metrics)}"
        for verdict in clear
        if (metrics := metrics_with(pair, verdict))
    ]
    return "; ".join(phrases) or overall_verdict(pair) or digits.EMPTY
