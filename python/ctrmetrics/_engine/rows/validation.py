"""Checks the user's columns, or one batch of them, and turns them into a `Batch`."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any, Generic, TypeVar

import numpy as np

from ctrmetrics import _kernels
from ctrmetrics._engine.rows.batch import Batch, ColumnKey, ScoreKey, SearchKey
from ctrmetrics._engine.rows.input_summary import BatchSummary, RowOrigins, are_counts
from ctrmetrics._engine.rows.labels import are_binary, stored_labels
from ctrmetrics._engine.rows.layout import Layout
from ctrmetrics._engine.rows.roles import COUNTS, IMPRESSIONS, LABELS, QUERIES, WEIGHTS, WHERE
from ctrmetrics._inputs import Rows, among_rows, as_column, as_numbers, check_pairing, select_rows
from ctrmetrics._inputs.containers import missing_rows
from ctrmetrics._inputs.dimensions import Dimension, as_dimensions
from ctrmetrics._inputs.lists import among_lists, flattened
from ctrmetrics._inputs.selection import SelectionCounts
from ctrmetrics._inputs.slicing import Slicing, as_slicing
from ctrmetrics._kernels import Array
from ctrmetrics._kernels.sums import ClassTotals
from ctrmetrics.errors import InputError

Ids = TypeVar("Ids")

#: Takes a column of ids, its key and, unless each row is wanted once, the rows to take.
IdReader = Callable[[Any, str, Array | None], Ids]
#: Takes a column of scores, and its key.
ScoreReader = Callable[[Any, str], Array]


@dataclass(frozen=True, eq=False)
class ValidatedRows(Generic[Ids]):
    """A batch whose rows are still in the user's order, and what goes with it."""

    batch: Batch
    #: One entry for each of the layout's ``ids``. They join the batch once they are numbers.
    ids: list[Ids]
    #: The values that the batch's codes stand for. The codes in here are empty.
    categories: dict[ColumnKey, Slicing]
    dimensions: list[Dimension]
    summary: BatchSummary


def validate(
    given: Mapping[str, Any],
    layout: Layout,
    read_ids: IdReader[Ids],
    read_scores: ScoreReader = as_numbers,
    first_query: int = 0,
) -> ValidatedRows[Ids]:
    """Leave out the rows that are ignored, and raise an `InputError` for any bad value in the rest.

    Rows of lists are queries, which are numbered from ``first_query`` unless they have ids.
    """
    columns = {key: as_column(values, key) for key, values in given.items()}
    check_pairing(given, columns)
    selection_counts = SelectionCounts()
    if layout.selection is not None:
        columns, selection_counts = layout.selection.apply(columns)
    columns, kept = _drop_ignored_rows(columns, layout)
    origins = RowOrigins(kept)
    if layout.has_lists:
        columns, origins = _flatten_lists(columns, layout, kept, first_query)
    with among_rows(origins.kept):
        rows = _validate_kept(columns, layout, origins, read_ids, read_scores)
    return replace(rows, summary=replace(rows.summary, selection=selection_counts))


def _drop_ignored_rows(
    columns: dict[str, Any], layout: Layout
) -> tuple[dict[str, Any], Array | None]:
    """Drop the rows that are filtered out or have no weight. Also return which rows are kept."""
    kept, counts = None, layout.of_kind("count")
    for key in (WHERE, *layout.of_kind("weight", "count")):
        if key not in columns:
            continue
        with among_rows(kept):
            numbers = columns[key] = as_numbers(columns[key], key)
            if key in counts:
                _check_counts(
                    numbers, key, are_counts(numbers), "a count is a whole number from 0 up"
                )
            is_kept = numbers != 0
            if key == IMPRESSIONS and not is_kept.all():
                _check_no_clicks(columns[LABELS], ~is_kept)
        if not is_kept.all():
            columns, kept = select_rows(columns, is_kept), _narrow(kept, is_kept)
    return columns, kept


def _narrow(kept: Array | None, is_still_kept: Array) -> Array:
    """Combine a mask of the user's rows with a mask of the rows that it kept."""
    if kept is None:
        return is_still_kept
    kept[kept] = is_still_kept
    return kept


def _check_counts(values: Array, key: str, is_valid: Array, rule: str) -> None:
    """Raise an error for the first count that breaks the rule."""
    if not is_valid.all():
        row = int(is_valid.argmin())
        if values[row] != values[row]:
            raise InputError(key, "missing", row, "is NaN")
        raise InputError(key, "count", row, f"is {values[row]!s}, but {rule}")


def _check_clicks(clicks: Array, impressions: Array | int) -> None:
    """Check the labels of aggregated rows."""
    rule = "a row's clicks are a whole number from 0 to its impressions"
    _check_counts(clicks, LABELS, are_counts(clicks, impressions), rule)


def _check_no_clicks(labels: Any, has_no_impressions: Array) -> None:
    """A row without impressions is ignored, so it must not have clicks."""
    has_label = has_no_impressions & ~missing_rows(labels)
    with among_rows(has_label):
        _check_clicks(as_numbers(select_rows(labels, has_label), LABELS), 0)


def _flatten_lists(
    columns: dict[str, Any], layout: Layout, kept: Array | None, first_query: int
) -> tuple[dict[str, Any], RowOrigins]:
    """Put the lists of labels and of scores end to end, and drop the rows with empty lists."""
    with among_rows(kept):
        lists, lengths = flattened({key: columns[key] for key in (LABELS, *layout.scores.values())})
    has_items = lengths > 0
    if not has_items.all():
        others = {key: column for key, column in columns.items() if key not in lists}
        columns, lengths = select_rows(others, has_items), lengths[has_items]
        kept = _narrow(kept, has_items)
    query_numbers = first_query + np.arange(len(lengths))
    return {QUERIES: query_numbers} | columns | lists, RowOrigins(kept, lengths)


def _validate_kept(
    columns: Mapping[str, Any],
    layout: Layout,
    origins: RowOrigins,
    read_ids: IdReader[Ids],
    read_scores: ScoreReader,
) -> ValidatedRows[Ids]:
    """A row of the user's may become several: the items of its list, or one row for each class."""
    take, lengths = _kernels.active().take, origins.lengths
    # For each row of the batch, the user's row that it comes from, unless they are the same.
    source_rows = (
        None if lengths is None else np.arange(len(lengths), dtype=np.uint32).repeat(lengths)
    )
    weights = columns.get(WEIGHTS)
    if weights is not None and source_rows is not None:
        weights = weights[source_rows]
    with among_lists(lengths):
        batch, summary = _labels_and_scores(columns, layout, weights, origins, read_scores)
    if IMPRESSIONS in columns:
        batch, source_rows = _split_by_class(batch, columns[IMPRESSIONS])
    elif COUNTS in columns:
        batch = batch.with_columns({COUNTS: columns[COUNTS].astype(np.float64, copy=False)})
    if batch.counts is not None and WEIGHTS in batch.columns:
        batch = batch.with_columns({WEIGHTS: batch.columns[WEIGHTS] * batch.counts})

    categories, time_zones = _categories(columns, layout)
    impressions = columns.get(COUNTS, columns.get(IMPRESSIONS, lengths))
    dimensions = [
        dimension
        for name, key in layout.search.items()
        for dimension in as_dimensions(columns[key], name, key, impressions)
    ]
    by_row: dict[ColumnKey, Array] = {
        key: as_numbers(columns[key], key) for key in layout.of_kind("number")
    }
    by_row |= {key: slicing.codes for key, slicing in categories.items()}
    by_row |= {SearchKey(number): dimension.codes for number, dimension in enumerate(dimensions)}
    if source_rows is not None:
        by_row = {key: take(column, source_rows) for key, column in by_row.items()}
    no_codes = np.zeros(0, np.uint32)
    return ValidatedRows(
        batch.with_columns(by_row),
        [read_ids(columns[key], key, source_rows) for key in layout.ids],
        {key: slicing._replace(codes=no_codes) for key, slicing in categories.items()},
        [dimension._replace(codes=no_codes) for dimension in dimensions],
        replace(summary, rows=len(batch), time_zones=time_zones),
    )


def _labels_and_scores(
    columns: Mapping[str, Any],
    layout: Layout,
    weights: Array | None,
    origins: RowOrigins,
    read_scores: ScoreReader,
) -> tuple[Batch, BatchSummary]:
    """Check the labels, the scores and the weights. Aggregated rows keep their counts of clicks."""
    labels = as_numbers(columns[LABELS], LABELS)
    scores = {run: read_scores(columns[key], key) for run, key in layout.scores.items()}
    by_key: dict[ColumnKey, Array] = {ScoreKey(run): scores[run] for run in scores}
    if weights is not None:
        by_key[WEIGHTS] = weights
    if IMPRESSIONS in columns:
        _check_clicks(labels, columns[IMPRESSIONS])
        by_key[COUNTS], labels = labels.astype(np.float64, copy=False), labels > 0

    clicks, non_probability_runs, certain_runs, weight = labels, [], [], 0.0
    has_numeric_labels = layout.label_kind != "binary" and not are_binary(labels)
    if layout.label_kind != "binary":
        run, key = next(iter(layout.scores.items()))
        Rows(labels, scores[run], weights, key, layout.label_kind).check()
        by_key |= stored_labels(labels)
        clicks = by_key[LABELS]
    for run, key in layout.scores.items():
        totals = _survey(Rows(clicks, scores[run], weights, key), layout.label_advice)
        weight = float(totals.weights.sum())
        if totals.non_probabilities.any():
            non_probability_runs.append(run)
        elif totals.not_inside.any():
            certain_runs.append(run)
        # The labels are now known to be good, and booleans are quicker to read.
        clicks = clicks if clicks.dtype == bool else clicks > 0
    summary = BatchSummary.of(labels, scores, non_probability_runs, weights, origins)
    return Batch({LABELS: clicks, **by_key}), replace(
        summary,
        weight=weight,
        certain_runs=certain_runs,
        label_kind=layout.label_kind,
        has_numeric_labels=has_numeric_labels,
    )


def _survey(rows: Rows, label_advice: str) -> ClassTotals:
    """Check rows whose labels must be binary, and add them up."""
    try:
        return ClassTotals.of(rows.run(_kernels.active().survey))
    except InputError as error:
        if error.kind != "label":
            raise
        problem = error.problem + label_advice
        raise InputError(error.argument, error.kind, error.row, problem) from None


def _split_by_class(batch: Batch, impressions: Array) -> tuple[Batch, Array]:
    """Turn each aggregated row into a row for its negatives and a row for its positives.

    The batch's counts are its clicks. Also return the row that each new row comes from.
    """
    clicks = batch.columns[COUNTS]
    counts = np.column_stack([impressions - clicks, clicks]).ravel()
    halves = np.flatnonzero(counts)
    source_rows = (halves // 2).astype(np.uint32)
    repeated = batch.map_columns(lambda column: _kernels.active().take(column, source_rows))
    return repeated.with_columns({LABELS: halves % 2 == 1, COUNTS: counts[halves]}), source_rows


def _categories(
    columns: Mapping[str, Any], layout: Layout
) -> tuple[dict[ColumnKey, Slicing], frozenset[str]]:
    """Give codes to the slices and the clusters. Also return the time zones of any periods."""
    categories, time_zones = {}, frozenset[str]()
    for category, keys in layout.categories.items():
        if keys[0] in layout.periods:
            categories[category], time_zones = layout.periods[keys[0]].cut(
                columns[keys[0]], keys[0]
            )
        else:
            categories[category] = as_slicing({key: columns[key] for key in keys})
    return categories, time_zones
