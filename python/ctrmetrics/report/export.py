"""A report for programs to read: nested for JSON, or flat for a data frame. Nothing is rounded."""

from __future__ import annotations

import gc
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import repeat
from typing import TYPE_CHECKING, Any

import numpy as np

from ctrmetrics._engine.decide.results import DifferenceColumns, MetricColumns, NoteColumn, Results
from ctrmetrics._engine.estimate.slice_index import OVERALL
from ctrmetrics._engine.metrics.metric import Metric
from ctrmetrics._engine.metrics.table import all_metrics
from ctrmetrics._kernels import Array
from ctrmetrics._text import as_text
from ctrmetrics.report.content.provenance import provenance
from ctrmetrics.report.views import (
    VERDICTS,
    Column,
    Views,
    as_dicts,
    concern_columns,
    note_patterns,
    plain_list,
)
from ctrmetrics.results import Difference, as_json_value, as_note, notes_as_json

if TYPE_CHECKING:
    from ctrmetrics.report import Report

# It goes up when a key is removed or changes its meaning, and not when one is added.
SCHEMA_VERSION = 2

_INTERVAL = ("stderr", "low", "high")
_TEST = (*_INTERVAL, "p_value", "verdict", "level", "detectable")


@contextmanager
def _garbage_collector_paused() -> Iterator[None]:
    """New containers trigger collections, which would visit all the earlier ones again and again.

    With many slices, those visits take longer than making the containers. They free nothing.
    """
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


@_garbage_collector_paused()
def to_dict(report: Report, results: Results) -> dict[str, Any]:
    """Everything but the curves, as strict JSON."""
    views, entries = Views(results), len(results.slices)
    models, comparisons = _by_model(views.metrics, entries), _by_model(views.comparisons, entries)
    concerns, against_reference = _concerns(results), _by_model(views.against_reference, entries)
    # Slices are a list, because JSON's keys are text and would merge 7 with "7".
    slices = {
        by: [
            {
                "value": as_json_value(value),
                "models": models[entry],
                "comparisons": comparisons[entry],
                "notes": [],
                "note_codes": [],
                "concerns": concerns[entry],
                "against_reference": {m: v for m, v in against_reference[entry].items() if v},
            }
            for entry, value in enumerate(column.values, column.start)
        ]
        for by, column in results.slices.columns.items()
    }
    return {
        "schema_version": SCHEMA_VERSION,
        "passed": report.passed,
        "checks": [check.to_dict() for check in report.checks],
        "level": float(report.level),
        "independent": list(report.independent),
        "runs": {model: list(runs) for model, runs in report.runs.items()},
        "baseline": report.baseline,
        "models": models[OVERALL],
        "comparisons": comparisons[OVERALL],
        **notes_as_json(report.notes),
        **_about_own_slice(report),
        "field_calibration": {
            by: {
                model: {
                    "error": None if field.error is None else field.error.to_dict(),
                    "mean_square": field.mean_square,
                }
                for model, field in by_model.items()
            }
            for by, by_model in report.field_calibration.items()
        },
        "lead": None if report.lead is None else _lead(report, report.lead, results),
        "searched": dict(report.searched),
        "found": [found.to_dict() for found in report.found],
        "slices": slices,
        "provenance": provenance(results),
    }


def _about_own_slice(report: Report) -> dict[str, Any]:
    """The key that only the report of a slice with a reference has."""
    compared = {model: item.to_dict() for model, item in report.against_reference.items()}
    return {"against_reference": compared} if compared else {}


def _by_model(columns: dict[str, Column], entries: int) -> list[dict[str, Any]]:
    """For each entry, the JSON of each model."""
    if not columns:
        return [{} for _ in range(entries)]
    return as_dicts({model: column.to_json() for model, column in columns.items()})


def _concerns(results: Results) -> list[dict[str, list[dict[str, str]]]]:
    """For each entry, the notes of the flags that are raised there, by model."""
    by_entry: list[dict[str, Any]] = [{} for _ in range(len(results.slices))]
    for model in results.models:
        for note, is_raised in concern_columns(results, model):
            for entry in np.flatnonzero(is_raised).tolist():
                concern = {"code": note.code, "text": str(note)}
                by_entry[entry].setdefault(model, []).append(concern)
    return by_entry


def _lead(report: Report, lead: Difference, results: Results) -> dict[str, Any]:
    """The test of the best model, with the names of both models."""
    metric, (best, second, *_) = results.standings()
    rival = report.closest_rival or second
    return {"best": best, "second": rival, "metric": metric.name, **lead.to_dict()}


def to_columns(report: Report, results: Results) -> dict[str, Any]:
    """The records as columns: arrays of numbers, and lists of text and of the slices' values."""
    return {
        key: column.tolist() if column.dtype == object else column
        for key, column in _flat_columns(report, results).items()
    }


def to_records(report: Report, results: Results) -> list[dict[str, Any]]:
    """One flat dictionary for each model in each entry. An undefined number is ``None``."""
    columns = _flat_columns(report, results)
    return as_dicts({key: plain_list(column, column != column) for key, column in columns.items()})


def _flat_columns(report: Report, results: Results) -> dict[str, Array]:
    """One row for each model in each entry, with the models of one entry together."""
    models, entries = list(results.models), len(results.slices)
    by_model = [dict(_of_model(report, results, model)) for model in models]
    columns = {key: column.repeat(len(models)) for key, column in _slice_names(results).items()}
    columns["model"] = np.tile(np.array(models, object), entries)
    undefined = np.full(entries, np.nan)
    for key in by_model[0]:
        parts = [of_model[key] for of_model in by_model]
        columns[key] = np.column_stack(
            [undefined if part is None else part for part in parts]
        ).ravel()
    return columns


def _slice_names(results: Results) -> dict[str, Array]:
    """The columns ``by`` and ``slice``."""
    columns = results.slices.columns
    values = [value for column in columns.values() for value in column.values]
    # A data frame's column has one type, so hours next to country names become text.
    kinds = set(map(type, values))
    if len(kinds) > 1 or kinds & {tuple, type(None)}:
        values = list(map(as_text, values))
    names = np.array([None, *columns], object)[results.slices.column_numbers]
    return {"by": names, "slice": np.array([None, *values], object)}


def _of_model(report: Report, results: Results, model: str) -> Iterator[tuple[str, Array | None]]:
    """The flat columns of one model. Every model has the same keys, with ``None`` for no values."""
    columns, entries = results.models[model], len(results.slices)
    usual = (metric for metric in all_metrics().values() if metric.default)
    metrics = list(dict.fromkeys([*usual, *results.metrics]))
    yield from results.sizes._asdict().items()
    for metric in metrics:
        yield from _of_value(metric, columns.metrics.get(metric.name), has_runs=bool(report.runs))
    baseline = results.baseline if model in results.compared_models else None
    yield "baseline", np.full(entries, baseline, object)
    for metric in metrics:
        yield from _of_difference(metric, columns.metrics.get(metric.name), entries)
    has_references = results.references is not None or report.against_reference
    for metric in results.metrics if has_references else ():
        of_metric = columns.metrics.get(metric.name)
        compared = None if of_metric is None else of_metric.against_reference
        yield from _test_columns(metric, "reference_delta", compared, entries)
    is_overall = np.arange(entries) == OVERALL
    overall_notes = map(NoteColumn, map(as_note, report.notes), repeat(is_overall))
    comparison_notes = columns.comparison_notes if baseline is not None else ()
    yield "concerns", _joined(concern_columns(results, model), entries)
    yield "notes", _joined([*overall_notes, *columns.notes, *comparison_notes], entries)


def _of_value(
    metric: Metric, columns: MetricColumns | None, *, has_runs: bool
) -> Iterator[tuple[str, Array | None]]:
    """The flat columns of one metric's own value."""
    details = {} if columns is None else columns.details
    yield metric.name, None if columns is None else columns.value
    for suffix in (*metric.statistic.details, *(["spread"] if has_runs else [])):
        yield metric.key(suffix), details.get(suffix)
    if metric.statistic.has_variance:
        yield from _parts(metric.name, None if columns is None else columns.interval, _INTERVAL)
    if metric.statistic.has_bounds:
        low, high = (None, None) if columns is None or columns.bounds is None else columns.bounds
        yield metric.key("at_least"), low
        yield metric.key("at_most"), high


def _of_difference(
    metric: Metric, columns: MetricColumns | None, entries: int
) -> Iterator[tuple[str, Array | None]]:
    """The flat columns of one metric's difference from the baseline, and of its RelaImpr."""
    difference, rela_impr = (
        (None, None) if columns is None else (columns.difference, columns.rela_impr)
    )
    yield from _test_columns(metric, "delta", difference, entries)
    if metric.rela_impr:
        yield metric.rela_impr, None if rela_impr is None else rela_impr.value
        yield from _parts(metric.rela_impr, rela_impr, _INTERVAL)


def _test_columns(
    metric: Metric, suffix: str, difference: DifferenceColumns | None, entries: int
) -> Iterator[tuple[str, Array | None]]:
    """The flat columns of one difference and its test, if the metric has a test."""
    if metric.has_paired_test:
        key = metric.key(suffix)
        verdicts = VERDICTS[
            np.zeros(entries, np.intp) if difference is None else difference.verdict
        ]
        yield key, None if difference is None else difference.delta
        yield from (dict(_parts(key, difference, _TEST)) | {f"{key}_verdict": verdicts}).items()


def _parts(key: str, columns: object, names: Sequence[str]) -> Iterator[tuple[str, Array | None]]:
    """Some fields of an interval or a difference, which may be ``None``."""
    return ((f"{key}_{name}", getattr(columns, name, None)) for name in names)


def _joined(columns: Sequence[NoteColumn], entries: int) -> Array:
    """Each entry's notes in one string."""
    patterns, pattern_of_entry = note_patterns(columns, entries)
    texts = np.array(["; ".join(dict.fromkeys(notes)) for notes in patterns], object)
    return texts[pattern_of_entry]
