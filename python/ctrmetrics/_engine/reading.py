"""Checks the user's columns, or one batch of them, and leaves out the rows that are absent."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any, Generic, TypeVar

import numpy as np

from ctrmetrics import _kernels
from ctrmetrics._engine.request import COUNTS, GROUPS, IMPRESSIONS, LABELS, WEIGHTS, WHERE, Layout
from ctrmetrics._engine.survey import Facts, are_counts, note_facts
from ctrmetrics._inputs import Rows, among_rows, as_column, as_numbers, check_pairing, select_rows
from ctrmetrics._inputs.containers import missing_rows
from ctrmetrics._inputs.slicing import Slicing, as_slicing
from ctrmetrics._kernels import Array
from ctrmetrics.errors import InputError

GroupKeys = TypeVar("GroupKeys")


@dataclass(frozen=True, eq=False)
class GoodRows(Generic[GroupKeys]):
    """Rows that all have weight, which is the sample weight times the count."""

    clicks: Array
    scores: dict[str, Array]
    weights: Array | None
    counts: Array | None
    groups: GroupKeys | None
    slicings: list[Slicing]
    facts: Facts


def read_rows(
    given: Mapping[str, Any],
    layout: Layout,
    read_groups: Callable[[Any, Array | None], GroupKeys],
    read_scores: Callable[[Any, str], Array] = as_numbers,
) -> GoodRows[GroupKeys]:
    """``read_groups`` takes the column of ids and, unless all are, the rows that are wanted."""
    columns = {key: as_column(values, key) for key, values in given.items()}
    check_pairing(given, columns)
    kept = None
    for key in (WHERE, WEIGHTS, COUNTS, IMPRESSIONS):
        if key in columns:
            with among_rows(kept):
                present = _present_rows(columns, key)
            if not present.all():
                columns = {name: select_rows(column, present) for name, column in columns.items()}
                kept = present if kept is None else _among(kept, present)
    with among_rows(kept):
        return _read_present(columns, layout, kept, read_groups, read_scores)


def _among(kept: Array, present: Array) -> Array:
    kept[kept] = present
    return kept


def _present_rows(columns: dict[str, Any], key: str) -> Array:
    numbers = columns[key] = as_numbers(columns[key], key)
    if key == WHERE:
        _refuse(numbers, key, "label", (numbers != 0) & (numbers != 1), "it must be true or false")
    elif key != WEIGHTS:
        _refuse(numbers, key, "count", ~are_counts(numbers), "a count is a whole number from 0 up")
    present: Array = numbers != 0
    if key == IMPRESSIONS and not present.all():
        has_clicks = ~present & ~missing_rows(columns[LABELS])
        with among_rows(has_clicks):
            _count_clicks(as_numbers(select_rows(columns[LABELS], has_clicks), LABELS), 0)
    return present


def _refuse(values: Array, key: str, kind: str, is_bad: Array, rule: str) -> None:
    if is_bad.any():
        row = int(is_bad.argmax())
        if values[row] != values[row]:
            raise InputError(key, "missing", row, "is NaN")
        raise InputError(key, kind, row, f"is {values[row]!s}, but {rule}")


def _count_clicks(clicks: Array, impressions: Array | int) -> Array:
    rule = "a row's clicks are a whole number from 0 to its impressions"
    _refuse(clicks, LABELS, "count", ~are_counts(clicks, impressions), rule)
    return clicks.astype(np.float64, copy=False)


def _read_present(
    columns: Mapping[str, Any],
    layout: Layout,
    kept: Array | None,
    read_groups: Callable[[Any, Array | None], GroupKeys],
    read_scores: Callable[[Any, str], Array],
) -> GoodRows[GroupKeys]:
    kernels = _kernels.active()
    labels, weights, counts = (
        as_numbers(columns[LABELS], LABELS),
        *map(columns.get, (WEIGHTS, COUNTS)),
    )
    scores = {name: read_scores(columns[key], key) for name, key in layout.scores.items()}
    origin = None
    if IMPRESSIONS in columns:
        # A row becomes one for its clicks and one for its non-clicks, where it has any.
        clicked = _count_clicks(labels, columns[IMPRESSIONS])
        counts = np.column_stack([columns[IMPRESSIONS] - clicked, clicked]).ravel()
        halves = np.flatnonzero(counts)
        origin, labels, counts = (halves // 2).astype(np.uint32), clicked > 0, counts[halves]

    strays, clicks = [], labels
    for name, key in layout.scores.items():
        if Rows(clicks, scores[name], weights, key).run(kernels.survey)[0, 2]:
            strays.append(name)
        # Now known to be good, and quicker to read as bytes.
        clicks = clicks if clicks.dtype == bool else clicks > 0
    facts = note_facts(labels, scores, strays, weights, kept)
    slicings = [as_slicing({key: columns[key] for key in keys}) for keys in layout.by.values()]
    groups = read_groups(columns[GROUPS], origin) if GROUPS in columns else None

    if origin is not None:
        clicks, weights = halves % 2 == 1, None if weights is None else weights[origin]
        scores = {name: kernels.take(column, origin) for name, column in scores.items()}
        slicings = [each._replace(codes=kernels.take(each.codes, origin)) for each in slicings]
        facts = replace(facts, rows=len(origin))
    if counts is not None:
        counts = counts.astype(np.float64, copy=False)
        weights = counts if weights is None else weights * counts
    return GoodRows(clicks, scores, weights, counts, groups, slicings, facts)
