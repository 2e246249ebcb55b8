"""Encodes a column for the slice search: by its values, and by ranges if it has many numbers."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from ctrmetrics import _kernels
from ctrmetrics._inputs.arrow import ArrowColumn, type_of
from ctrmetrics._inputs.containers import missing_rows, to_numpy
from ctrmetrics._inputs.ids import as_ids_or_missing
from ctrmetrics._inputs.plain import plain_values
from ctrmetrics._kernels import Array

#: A numeric column with more values than this is cut into ranges.
MANY_VALUES = 100
# The percentiles at which ranges start. A fault in a column's extremes is lost in a whole decile.
_DECILES, _TAILS = tuple(range(0, 100, 10)), (0, 1, 3, 97, 99)
#: At most this many of a column's most common values are crossed with other columns.
MOST_CROSSED = 255
# Codes are 16 bits wide. A value with fewer rows than this has too few clicks to test.
_MOST_VALUES, _LEAST_ROWS = 2**16 - 2, 10
_SAMPLE = 100_000


class Dimension(NamedTuple):
    """Row r has the value ``values[codes[r]]``. A code past the values marks a rare value."""

    column: str
    codes: Array
    #: The most common come first if there are over `MOST_CROSSED`. A range is ``(low, high)``.
    values: list[Any]
    #: Whether it is also searched in pairs with other columns.
    is_crossed: bool = True
    #: The number of rare values, which share the last code.
    rare_values: int = 0


def as_dimensions(column: Any, name: str, argument: str, counts: Array | None) -> list[Dimension]:
    """Return the ways to slice one column.

    A continuous measurement is sliced by range. Any other column is sliced by value, and also by
    range if it has many distinct numbers. ``counts`` gives the impressions in each row.
    """
    kind = type_of(column).kind if isinstance(column, ArrowColumn) else None
    if kind == "float" or getattr(getattr(column, "dtype", None), "kind", None) == "f":
        numbers = _floats(column, argument)
        sample = np.unique(numbers[:: len(numbers) // _SAMPLE + 1])
        has_fractions = (sample > np.floor(sample)).any()
        is_too_large_for_ids = np.nanmax(np.abs(sample), initial=0) >= 2**24
        if len(sample) > MANY_VALUES and (has_fractions or is_too_large_for_ids):
            return _by_range(name, numbers)

    ids, present = as_ids_or_missing(column, argument)
    codes, first_rows = ids.number()
    distinct = ids.values_at(first_rows)
    if present is not None:
        codes, present_codes = np.full(len(present), len(first_rows), np.uint32), codes
        codes[present] = present_codes
    values = len(distinct) + (present is not None)
    if len(distinct) <= MANY_VALUES:
        return [_by_value(name, codes, distinct, values)]
    rows = np.diff(_kernels.active().sort_by_code(codes, values, [])[0])
    if values <= MOST_CROSSED:
        dimensions = [_by_value(name, codes, distinct, values)]
    else:
        sizes = rows if counts is None else np.bincount(codes, counts)
        dimensions = [_by_common_value(name, codes, distinct, sizes)]
    if distinct.dtype.kind in "iufOU":
        # The numbers of a text file come as text.
        with suppress(TypeError, ValueError):
            numbers = np.append(distinct.astype(np.float64), np.nan)[:values]
            dimensions += [
                ranges._replace(codes=_kernels.active().take(ranges.codes, codes))
                for ranges in _by_range(name, numbers, rows)
            ]
    return dimensions


def _floats(column: Any, argument: str) -> Array:
    """Return a column of floats in numpy, with NaN for missing values."""
    return np.where(missing_rows(column), np.nan, to_numpy(column, argument))


def _by_value(name: str, codes: Array, distinct: Array, values: int) -> Dimension:
    """Slice by each of so many ``values``. One more than the ``distinct`` is the missing value."""
    return Dimension(name, codes.astype(np.uint16), [*plain_values(distinct), None][:values])


def _by_common_value(name: str, codes: Array, distinct: Array, sizes: Array) -> Dimension:
    """Slice by value, given their ``sizes``. The rare values share one code that is not tested."""
    kept = np.flatnonzero(sizes >= _LEAST_ROWS)
    kept = kept[np.argsort(-sizes[kept], kind="stable")[:_MOST_VALUES]]
    table = np.full(len(sizes), len(kept), np.uint16)
    table[kept] = np.arange(len(kept))
    values = plain_values(distinct.take(kept, mode="clip"))
    for index in np.flatnonzero(kept == len(distinct)):
        values[index] = None
    codes = _kernels.active().take(table, codes)
    return Dimension(name, codes, values, rare_values=len(sizes) - len(kept))


def _by_range(name: str, numbers: Array, rows: Array | None = None) -> list[Dimension]:
    """Slice at the deciles, and separately at the tails. A number may stand for many ``rows``."""
    ordered = np.sort(numbers)
    ordered = ordered[: np.searchsorted(ordered, np.nan)]
    ends = None if rows is None else rows[np.argsort(numbers)[: len(ordered)]].cumsum()

    def ranges(percentiles: Sequence[int]) -> tuple[Array, list[Any]]:
        positions = np.array(percentiles) * (len(ordered) if ends is None else ends[-1]) // 100
        if ends is not None:
            positions = ends.searchsorted(positions, "right")
        return _ranges(numbers, ordered, np.unique(ordered[positions]))

    return [Dimension(name, *ranges(_DECILES)), Dimension(name, *ranges(_TAILS), is_crossed=False)]


def _ranges(numbers: Array, ordered: Array, lows: Array) -> tuple[Array, list[Any]]:
    """Return each number's code, and the ranges that start at ``lows``. Both ends are included."""
    highs = ordered[np.append(np.searchsorted(ordered, lows[1:]), len(ordered)) - 1]
    codes = np.isnan(numbers) * np.uint16(len(lows))
    for low in lows[1:]:
        codes += numbers >= low
    ends = (
        int(end) if end.is_integer() else end
        for end in np.column_stack([lows, highs]).ravel().tolist()
    )
    return codes, [*zip(ends, ends, strict=True), None]
