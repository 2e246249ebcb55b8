"""What a report says and in which order, the same for the terminal, Markdown and the page."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING

from ctrmetrics._text import label
from ctrmetrics.report import digits
from ctrmetrics.report.findings import Finding, differences, findings
from ctrmetrics.report.notes import cause, model_notes, reasons
from ctrmetrics.report.slices import MOST_TABLES, slice_tables
from ctrmetrics.report.table import Cell, Column, Row, Table, note, row
from ctrmetrics.results import Metrics

if TYPE_CHECKING:
    from ctrmetrics.report import Report


@dataclass(frozen=True)
class Outline:
    """Every string in it is printable, and none is yet escaped for a markup language."""

    findings: list[Finding]
    sample: str
    comparisons: list[Table]
    metrics: Table
    slices: list[Table]

    @property
    def tables(self) -> list[Table]:
        return [*self.comparisons, self.metrics, *self.slices]


def outline(report: Report, most_slice_tables: int = MOST_TABLES) -> Outline:
    comparisons = [_comparison_table(report, name) for name in report.comparisons]
    comparisons = [table for table in comparisons if table.rows or table.notes]
    sample = _sample(next(iter(report.models.values())))
    slices = slice_tables(report, most_slice_tables)
    return Outline(findings(report), sample, comparisons, _metrics_table(report), slices)


def _sample(metrics: Metrics) -> str:
    sample = f"{digits.counted(metrics.rows, 'row')}, {digits.counted(metrics.positives, 'click')}"
    if isinstance(metrics.rows, float):
        sample += " by weight"
    if metrics.ctr is not None:
        sample += f", CTR {digits.percent(metrics.ctr)}"
    if metrics.effective_groups is not None:
        sample += f", {digits.counted(round(metrics.effective_groups), 'effective group')}"
    return sample + "."


def _comparison_table(report: Report, name: str) -> Table:
    pair = report.comparisons[name]
    columns = [
        Column("metric", "words"),
        Column(label(report.baseline), minor=2),
        Column(label(name), minor=2),
        Column("difference"),
        Column(digits.confidence(report.level)),
        Column("p", minor=1),
        Column("verdict", "words"),
    ]
    relative = {"AUC": pair.rela_impr, "GAUC": pair.gauc_rela_impr}
    rows = []
    for metric, found in differences(pair).items():
        delta = digits.estimate(found.delta, found, signed=True)
        spread, p = digits.interval(found, signed=True), digits.p_value(found.p_value)
        verdict = Cell(found.verdict or digits.EMPTY, found.verdict)
        values = (digits.estimate(value, found) for value in (found.base, found.model))
        rows.append(Row([*map(Cell, (metric, *values, delta, spread, p)), verdict]))
        if gain := relative.get(metric):
            delta = digits.estimate(gain.value, gain, signed=True, unit="%")
            spread = digits.interval(gain, signed=True, unit="%")
            rows.append(row("RelaImpr", "", "", delta, spread, "", "", detail=True))
    title = f"{label(name)} against {label(report.baseline)}"
    # What leaves a model without an AUC is said once, under the metrics.
    said = set(map(cause, reasons(report[name]))) if report[name].auc is None else set()
    notes = [note(text) for text in reasons(pair) if cause(text) not in said]
    return Table(title, columns, rows, notes).without_empty_columns()


def _metrics_table(report: Report) -> Table:
    def line(title: str, cell: Callable[[Metrics], str], detail: bool = False) -> Row:
        return row(title, *map(cell, report.models.values()), detail=detail)

    confidence = digits.confidence(report.level)
    auc = line("AUC", lambda m: digits.estimate(m.auc, m.auc_interval))
    others = [
        line(confidence, lambda m: digits.interval(m.auc_interval), detail=True),
        line("certainly at least", lambda m: digits.bounds(m.auc_bounds)[0], detail=True),
        line("certainly at most", lambda m: digits.bounds(m.auc_bounds)[1], detail=True),
        line("GAUC", lambda m: digits.number(m.gauc)),
        line("average precision", lambda m: digits.number(m.average_precision)),
        line("log loss", lambda m: digits.number(m.log_loss)),
        line("normalized entropy", lambda m: digits.number(m.normalized_entropy)),
        line("Brier score", lambda m: digits.number(m.brier_score)),
        line(
            "calibration ratio",
            lambda m: digits.estimate(m.calibration_ratio, m.calibration_ratio_interval),
        ),
        line(confidence, lambda m: digits.interval(m.calibration_ratio_interval), detail=True),
        line("calibration error", lambda m: digits.number(m.calibration_error)),
    ]
    filled = [each for each in others if any(c.text != digits.EMPTY for c in each.cells[1:])]
    columns = [Column("metric", "words"), *(Column(label(name)) for name in report.models)]
    notes = [*_gauc_coverage(report), *model_notes(report)]
    return Table("Metrics", columns, [auc, *filled], [note(text) for text in notes])


def _gauc_coverage(report: Report) -> list[str]:
    metrics = next(iter(report.models.values()))
    if not metrics.gauc_groups or metrics.gauc_coverage is None:
        return []
    groups = digits.counted(metrics.gauc_groups, "group")
    share = digits.percent(metrics.gauc_coverage)
    return [f"GAUC is over the {groups} with both classes: {share} of the rows."]
