"""Turns a column to search in into codes: by its values, and by ranges if it has many numbers."""

from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from ctrmetrics import _kernels
from ctrmetrics._inputs.arrow import ArrowColumn, type_of
from ctrmetrics._inputs.containers import missing_rows, to_numpy
from ctrmetrics._inputs.ids import as_ids_or_missing
from ctrmetrics._inputs.plain import plain_values
from ctrmetrics._kernels import Array

#: Numbers with more values than this are cut at their deciles.
MANY_VALUES = 100
_RANGES = 10
#: A column's most common values, up to so many, are crossed with other columns'.
MOST_CROSSED = 255
# Codes are 16 bits wide. A value with fewer rows than this cannot expect the clicks for a test.
_MOST_VALUES, _LEAST_ROWS = 2**16 - 2, 10
_SAMPLE = 100_000


class Dimension(NamedTuple):
    """Row r has ``values[codes[r]]``, or a rare value if its uint16 code lies past those."""

    column: str
    codes: Array
    #: The commonest first, if there are more than are crossed. A range is ``(low, high)``.
    values: list[Any]


def as_dimensions(column: Any, name: str, argument: str, counts: Array | None) -> list[Dimension]:
    kind = type_of(column).kind if isinstance(column, ArrowColumn) else None
    if kind == "float" or getattr(getattr(column, "dtype", None), "kind", None) == "f":
        numbers = _floats(column, argument)
        sample = np.unique(numbers[:: len(numbers) // _SAMPLE + 1])
        is_measure = (sample > np.floor(sample)).any() or np.nanmax(
            np.abs(sample), initial=0
        ) >= 2**24
        if len(sample) > MANY_VALUES and is_measure:
            return [_by_range(name, numbers)]

    ids, present = as_ids_or_missing(column, argument)
    codes, firsts = ids.number()
    distinct = ids.values_at(firsts)
    if present is not None:
        codes, own = np.full(len(present), len(firsts), np.uint32), codes
        codes[present] = own
    found = [_by_value(name, codes, distinct, present is not None, counts)]
    if len(distinct) > MANY_VALUES and distinct.dtype.kind in "iufOU":
        # The numbers of a text file come as text.
        with suppress(TypeError, ValueError):
            found.append(_by_range(name, np.append(distinct.astype(np.float64), np.nan)[codes]))
    return found


def _floats(column: Any, argument: str) -> Array:
    return np.where(missing_rows(column), np.nan, to_numpy(column, argument))


def _by_value(
    name: str, codes: Array, distinct: Array, has_missing: bool, counts: Array | None
) -> Dimension:
    if len(distinct) + has_missing <= MOST_CROSSED:
        return Dimension(
            name, codes.astype(np.uint16), plain_values(distinct) + [None] * has_missing
        )
    sizes = np.bincount(codes, counts)
    kept = np.flatnonzero(sizes >= _LEAST_ROWS)
    kept = kept[np.argsort(-sizes[kept], kind="stable")[:_MOST_VALUES]]
    table = np.full(len(sizes), len(kept), np.uint16)
    table[kept] = np.arange(len(kept))
    values = plain_values(distinct.take(kept, mode="clip"))
    for at in np.flatnonzero(kept == len(distinct)):
        values[at] = None
    return Dimension(name, _kernels.active().take(table, codes), values)


def _by_range(name: str, numbers: Array) -> Dimension:
    """A range runs from its lowest number to its highest, both included."""
    ordered = np.sort(numbers)
    ordered = ordered[: np.searchsorted(ordered, np.nan)]
    lows = np.unique(ordered[np.arange(_RANGES) * len(ordered) // _RANGES])
    highs = ordered[np.append(np.searchsorted(ordered, lows[1:]), len(ordered)) - 1]
    codes = np.isnan(numbers) * np.uint16(len(lows))
    for low in lows[1:]:
        codes += numbers >= low
    ends = (
        int(end) if end.is_integer() else end
        for end in np.column_stack([lows, highs]).ravel().tolist()
    )
    return Dimension(name, codes, [*zip(ends, ends, strict=True), None])
