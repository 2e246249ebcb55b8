"""Turns a column to slice on into a code for each row. A missing value is a slice too."""

from collections.abc import Mapping, Sequence
from itertools import repeat
from operator import is_not
from typing import Any, NamedTuple

import numpy as np

from ctrmetrics import _kernels
from ctrmetrics._inputs.arrow import as_objects
from ctrmetrics._inputs.ids import as_ids_or_missing, ascending
from ctrmetrics._inputs.plain import plain_values
from ctrmetrics._kernels import Array


class Slicing(NamedTuple):
    """Row r is in slice ``codes[r]``, whose plain Python value is ``values[codes[r]]``."""

    codes: Array
    values: list[Any]
    #: What each slice sorts by, where that is not its value: an ordered categorical's own order.
    sort_keys: list[Any] | None = None


def as_slicing(columns: Mapping[str, Any]) -> Slicing:
    """Several columns are crossed, and the value of a slice is then a tuple."""
    parts = [_of_column(column, argument) for argument, column in columns.items()]
    if len(parts) == 1:
        return parts[0]
    kernels, codes = _kernels.active(), parts[0].codes
    for part in parts[1:]:
        codes, first_rows = kernels.number_ids(codes.astype(np.uint64) << 32 | part.codes)

    def of_slices(entries: list[Any], part: Slicing) -> list[Any]:
        return [entries[code] for code in part.codes[first_rows].tolist()]

    values = zip(*(of_slices(part.values, part) for part in parts), strict=True)
    keys = zip(*(of_slices(part.sort_keys or part.values, part) for part in parts), strict=True)
    return Slicing(codes, list(values), list(keys))


def narrowed(codes: Array, count: int) -> Array:
    """In the fewest bytes, since codes are moved about with their rows."""
    return codes.astype(np.min_scalar_type(max(count - 1, 0)), copy=False)


def _of_column(column: Any, argument: str) -> Slicing:
    ids, present = as_ids_or_missing(column, argument)
    codes, first_rows = ids.number()
    values = plain_values(ids.values_at(first_rows))
    keys = ids.keys[first_rows].tolist() if ids.keys_are_ordered else None
    if present is None:
        return Slicing(codes, values, keys)
    with_missing = np.full(len(present), len(values), np.uint32)
    with_missing[present] = codes
    return Slicing(with_missing, [*values, None], keys and [*keys, None])


def sorted_slices(keys: list[Any]) -> Array:
    """The order that sorts slices by their keys, with the missing one last."""
    if keys and all(type(key) is tuple for key in keys) and len(set(map(len, keys))) == 1:
        return np.lexsort([_ranks(part) for part in zip(*keys, strict=True)][::-1])
    values = as_objects(keys)
    known = np.fromiter(map(is_not, keys, repeat(None)), bool, len(keys))
    positions, values = np.flatnonzero(known), values[known]
    return np.concatenate([positions[ascending(values)], np.flatnonzero(~known)])


def _ranks(keys: Sequence[Any]) -> list[int]:
    distinct = list(dict.fromkeys(keys))
    rank_of = {distinct[at]: rank for rank, at in enumerate(sorted_slices(distinct).tolist())}
    return [rank_of[key] for key in keys]
