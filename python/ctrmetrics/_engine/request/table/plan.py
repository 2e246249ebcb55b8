"""`plan_request`: checks the keywords of `evaluate_table` against the columns of a table."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from ctrmetrics._engine.request import Request, as_list, make_request
from ctrmetrics._engine.request.table.comparisons import Comparisons, as_filters
from ctrmetrics._engine.request.table.models import Models
from ctrmetrics._engine.request.table.names import (
    By,
    Kind,
    Name,
    Names,
    Scores,
    WantedColumn,
    by_title,
)
from ctrmetrics._engine.request.table.slicings import plan_slicings
from ctrmetrics._engine.rows.layout import Layout
from ctrmetrics._engine.rows.roles import (
    COUNTS,
    IMPRESSIONS,
    LABELS,
    QUERIES,
    ROLES,
)
from ctrmetrics._inputs.periods import Periods
from ctrmetrics._inputs.selection import MissingLabel
from ctrmetrics._inputs.times import TimeReader

DEFAULT_PERIOD = "1d"


def plan_request(
    names: Names,
    *,
    label: Name,
    scores: Scores,
    by: By,
    search: Name | Sequence[Name] | None,
    time: Name | None,
    every: str | None,
    time_zone: str | None,
    time_format: str | None,
    where: Name | Sequence[Name] | None,
    missing_label: MissingLabel,
    reference: Mapping[Any, Any] | None,
    **options: Any,
) -> tuple[Request, dict[str, WantedColumn]]:
    """Check the keywords of `evaluate_table` before any row is read.

    Return the request, and the columns to read by their keys. The ``options`` are the table
    keywords of the `ROLES`, and those of `make_request`.
    """
    if label is None:
        raise TypeError("label must be given, as a column's name or a comparison")
    optional_roles = (role for role in ROLES if role.kind != "label")
    given = {role: options.pop(role.table_keyword, None) for role in optional_roles}
    role_columns = {role: column for role, column in given.items() if column is not None}
    role_keys = {LABELS, *(role.key for role in role_columns)}
    if every is not None and time is None:
        raise ValueError("every is the length of a period, so it needs time= or --time")
    time_reader = TimeReader(time_zone, time_format)
    comparisons = Comparisons(names, time, time_reader)
    filters = [] if where is None else as_filters(where)
    selection, wanted = comparisons.plan_selection(
        label, filters, missing_label, has_impressions=IMPRESSIONS in role_keys
    )
    if time_reader != TimeReader() and time is None and not comparisons.has_time:
        option = "time_format" if time_zone is None else "time_zone"
        raise ValueError(f"{option} applies to a column of times, so it needs time= or --time")

    # The cells of a row that is ignored may be empty.
    is_filtered = bool(filters) or missing_label == "drop"
    may_be_ignored = is_filtered or any(role.kind in ("weight", "count") for role in role_columns)
    titles: dict[str, Any] = {"label": comparisons.title(label)}
    for role, column in role_columns.items():
        kind: Kind = "id" if role.kind in ("id", "category") else "number"
        optional = {"category": True, "weight": is_filtered}.get(role.kind, may_be_ignored)
        wanted[role.key] = WantedColumn(names.find(column), kind, optional)
        # The JSON lists the column of counts under its key, and not under its keyword.
        titles[COUNTS if role.key == COUNTS else role.table_keyword] = names.title(column)
    if filters:
        filter_titles = list(map(comparisons.title, filters))
        titles["where"] = filter_titles if len(filters) > 1 else filter_titles[0]
    has_lists = wanted[LABELS].lists
    if has_lists and role_keys & {QUERIES, COUNTS, IMPRESSIONS}:
        raise ValueError(
            "the labels are lists, so each row is one query; leave out query, count and impressions"
        )
    if has_lists:
        role_keys.add(QUERIES)

    models = Models(names, scores, options.get("baseline"), options.get("runs") or {})
    score_keys = {name: f"scores[{name!r}]" for name in models.columns}
    for name, identity in models.columns.items():
        if identity == wanted[LABELS].column:
            raise ValueError(f"column {name!r} cannot be both the label and a score")
        wanted[score_keys[name]] = WantedColumn(identity, "number", may_be_ignored, has_lists)

    slice_columns, time_title, options["reference"] = plan_slicings(names, by, time, reference)
    slice_keys = {}
    for title, identities in slice_columns.items():
        slice_keys[title] = [f"by[{title!r}][{index}]" for index in range(len(identities))]
        for key, identity in zip(slice_keys[title], identities, strict=True):
            wanted[key] = WantedColumn(identity, "value" if title == time_title else "text", True)

    search_keys = {}
    distinct_searched = {names.find(column): column for column in as_list(search)}
    for title, column in by_title(names, list(distinct_searched.values())).items():
        search_keys[title] = f"search[{title!r}]"
        wanted[search_keys[title]] = WantedColumn(names.find(column), "text", True)

    titles |= {"scores": models.titles, "by": list(slice_keys), "search": list(search_keys)}
    periods = {}
    if time_title is not None:
        titles |= {"time": time_title, "every": every or DEFAULT_PERIOD}
        periods[slice_keys[time_title][0]] = Periods.parse(titles["every"], time_reader)
    layout = Layout(score_keys, slice_keys, role_keys, has_lists, search_keys, periods, selection)
    request = make_request(layout, **models.resolve(options))

    # Only the metrics show whether the labels may be numbers such as watch times.
    may_be_numeric = request.layout.label_kind != "binary"
    if may_be_numeric and wanted[LABELS].kind == "label":
        wanted[LABELS] = _as_numeric_label(names, wanted[LABELS])
    if may_be_numeric or selection.accepts_any_label:
        selection = replace(selection, summed_keys=(LABELS, next(iter(score_keys.values()))))
    layout = replace(request.layout, selection=selection)
    return replace(request, layout=layout, columns=titles), wanted


def _as_numeric_label(names: Names, label: WantedColumn) -> WantedColumn:
    """A label is parsed once for each distinct spelling, which is slow for watch times."""
    has_numbers = names.cell_type(label.column) in ("integer", "float")
    return label._replace(kind="number") if has_numbers else label
