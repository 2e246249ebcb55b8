"""Finds the distinct values of a categorical column, and looks them up among those of training."""

from dataclasses import dataclass
from datetime import date, timedelta
from itertools import repeat
from numbers import Number
from typing import Any

import numpy as np

from ctrmetrics._inputs import Ids, as_ids_or_missing
from ctrmetrics._kernels import Array

# Keys below this, or below the number of rows, index a table, which is cheaper than hashing them.
_SMALL_KEYS = 2**16

_FAMILIES: dict[str, Any] = {
    "text": str,
    "bytes": bytes,
    "dates or times": date | timedelta | np.datetime64 | np.timedelta64,
    "numbers": Number | np.bool_,
}


@dataclass(frozen=True, eq=False)
class Categories:
    """One column, by value.

    ``values[i]`` is in ``counts[i]`` rows: those whose entry in ``codes`` is ``keys[i]``. The last
    of ``keys`` and ``counts`` are for the missing value, which ``values`` leaves out.
    """

    values: Array
    keys: Array
    counts: Array
    codes: Array

    def table(self, entries: Array) -> Array:
        """Spread an entry for each of ``keys`` into a table that ``codes`` index."""
        table = np.zeros(self.keys[-1] + 1, entries.dtype)
        table[self.keys] = entries
        return table


def read_categories(column: Any, argument: str, kept: Array | None = None) -> Categories:
    """Read a field. With ``kept``, only the rows at those positions count."""
    ids, present = as_ids_or_missing(column, argument)
    codes, rows_of_keys = _numbered(ids)
    missing_key = len(rows_of_keys)
    if present is not None:
        codes, known = np.full(len(present), missing_key, np.min_scalar_type(missing_key)), codes
        codes[present] = known
    if kept is not None:
        codes = codes[kept]
    counts = np.bincount(codes, minlength=missing_key + 1)
    keys = np.append(np.flatnonzero(counts[:-1]), missing_key)
    return Categories(ids.values_at(rows_of_keys[keys[:-1]]), keys, counts[keys], codes)


def _numbered(ids: Ids) -> tuple[Array, Array]:
    """Each row's key, and for each key that occurs, a row that has it."""
    keys, rows = ids.keys, len(ids.keys)
    if not rows:
        return np.empty(0, np.uint32), np.empty(0, np.uint32)
    if isinstance(keys, np.ndarray) and keys.ndim == 1 and keys.max() < max(rows, _SMALL_KEYS):
        codes = keys.view(np.int64) if keys.itemsize == 8 else keys
        rows_of_keys = np.zeros(int(keys.max()) + 1, np.uint32)
        rows_of_keys[codes] = np.arange(rows, dtype=np.uint32)
        return codes, rows_of_keys
    grouping = ids.group()
    # The groups come in no set order, and the order of sums shows in a result's last bits.
    first_rows = grouping.first_rows()
    order = np.argsort(first_rows)
    ranks = np.empty(len(order), np.min_scalar_type(len(order)))
    ranks[order] = np.arange(len(order))
    codes = np.empty(rows, ranks.dtype)
    codes[grouping.order] = np.repeat(ranks, np.diff(grouping.offsets))
    return codes, first_rows[order]


def find(values: Array, known: Array, argument: str) -> Array:
    """The position of each of ``values`` in ``known``, or -1."""
    if not len(values) or not len(known):
        return np.full(len(values), -1)
    new, old = _families(values), _families(known)
    if new.isdisjoint(old):
        raise TypeError(
            f"{argument} holds {' and '.join(sorted(new))}, but held {' and '.join(sorted(old))} "
            "in training, so none of its values would be recognised"
        )
    if new == old == {"dates or times"}:
        values, known = _as_times(values), _as_times(known)
    if values.dtype.kind == known.dtype.kind == "f" and values.dtype != known.dtype:
        # By their shortest digits, so that 0.1 is one value in any precision.
        values, known = (each.astype(str).astype(np.float64) for each in (values, known))
    if values.dtype.kind == known.dtype.kind != "O":
        order = np.argsort(known)
        nearest = order[np.searchsorted(known[order], values).clip(max=len(known) - 1)]
        return np.where(known[nearest] == values, nearest, -1)
    # Python compares numbers of any two types exactly.
    position_of = dict(zip(known.tolist(), range(len(known)), strict=True))
    return np.fromiter(map(position_of.get, values.tolist(), repeat(-1)), np.intp, len(values))


def _families(values: Array) -> set[str]:
    kinds = set(map(type, values)) if values.dtype == object else {values.dtype.type}
    return {
        next((name for name, family in _FAMILIES.items() if issubclass(kind, family)), "objects")
        for kind in kinds
    }


def _as_times(values: Array) -> Array:
    """Libraries give the same instant as a date, a datetime or a datetime64 of any unit."""
    if values.dtype != object:
        return values
    is_span = isinstance(values[0], timedelta | np.timedelta64)
    if getattr(values[0], "tzinfo", None):
        values = np.array([value.replace(tzinfo=None) - value.utcoffset() for value in values])
    return values.astype("m8" if is_span else "M8")
