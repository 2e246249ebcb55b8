"""A report for programs to read: nested for JSON, or flat for a DataFrame. Nothing is rounded."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import fields
from typing import TYPE_CHECKING, Any

import numpy as np

from ctrmetrics._text import as_text
from ctrmetrics.results import Comparison, Metrics

if TYPE_CHECKING:
    from ctrmetrics.report import Report

# Goes up when a key is removed or changes its meaning, and not when one is added.
SCHEMA_VERSION = 1

_SPREAD = ("stderr", "low", "high")
_TEST = (*_SPREAD, "p_value", "verdict")
_NESTED = ("auc_interval", "auc_bounds", "calibration_ratio_interval", "notes")
_PLAIN = tuple(field.name for field in fields(Metrics) if field.name not in _NESTED)


def to_dict(report: Report) -> dict[str, Any]:
    # Slices are a list, since JSON's keys are text and would merge 7 with "7".
    slices = {
        by: [{"value": _json_value(value), **_contents(part)} for value, part in parts.items()]
        for by, parts in report.slices.items()
    }
    return {
        "schema_version": SCHEMA_VERSION,
        "level": float(report.level),
        "baseline": report.baseline,
        **_contents(report),
        "slices": slices,
    }


def _contents(report: Report) -> dict[str, Any]:
    return {
        "models": {name: metrics.to_dict() for name, metrics in report.models.items()},
        "comparisons": {name: pair.to_dict() for name, pair in report.comparisons.items()},
        "notes": list(report.notes),
    }


def _json_value(value: object) -> object:
    if isinstance(value, np.generic) and value.dtype.kind in "biuf":
        value = value.item()
    if isinstance(value, int) or (isinstance(value, float) and math.isfinite(value)):
        return value
    return as_text(value)


def to_records(report: Report) -> list[dict[str, Any]]:
    # A DataFrame's column has one type, so hours next to country names become text.
    mixed = len({type(value) for parts in report.slices.values() for value in parts}) > 1
    records = list(_records(report, None, None))
    for by, parts in report.slices.items():
        for value, part in parts.items():
            records += _records(part, by, as_text(value) if mixed else value)
    return records


def _records(report: Report, by: str | None, value: object) -> Iterator[dict[str, Any]]:
    for name, metrics in report.models.items():
        pair = report.comparisons.get(name, Comparison())
        lower, upper = metrics.auc_bounds or (None, None)
        notes = dict.fromkeys((*report.notes, *metrics.notes, *pair.notes))
        yield {
            "by": by,
            "slice": value,
            "model": name,
            **{key: getattr(metrics, key) for key in _PLAIN},
            **_parts("auc", metrics.auc_interval, _SPREAD),
            "auc_at_least": lower,
            "auc_at_most": upper,
            **_parts("calibration_ratio", metrics.calibration_ratio_interval, _SPREAD),
            "baseline": report.baseline if name in report.comparisons else None,
            **_estimate("auc_delta", pair.auc, "delta", _TEST),
            **_estimate("gauc_delta", pair.gauc, "delta", _TEST),
            **_estimate("log_loss_delta", pair.log_loss, "delta", _TEST),
            **_estimate("rela_impr", pair.rela_impr, "value", _SPREAD),
            **_estimate("gauc_rela_impr", pair.gauc_rela_impr, "value", _SPREAD),
            "notes": "; ".join(notes),
        }


def _estimate(key: str, result: object, value: str, parts: tuple[str, ...]) -> dict[str, Any]:
    return {key: getattr(result, value) if result else None, **_parts(key, result, parts)}


def _parts(key: str, result: object, parts: tuple[str, ...]) -> dict[str, Any]:
    return {f"{key}_{part}": getattr(result, part) if result else None for part in parts}
