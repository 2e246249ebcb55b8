"""Ids as 128 bits that are equal exactly when the ids are, in whichever batch those come.

An integer is its own fingerprint. Two of a billion text ids share one with a chance below 1e-20.
"""

from typing import Any, NamedTuple

import numpy as np

from ctrmetrics import _kernels
from ctrmetrics._inputs.arrow import ArrowColumn, dictionary_parts, type_of
from ctrmetrics._inputs.containers import as_column, to_numpy
from ctrmetrics._inputs.ids import as_ids
from ctrmetrics._inputs.plain import plain_values
from ctrmetrics._kernels import Array
from ctrmetrics._text import as_text


class Fingerprints(NamedTuple):
    """Two halves, as uint64. High halves that are all 0 are left out."""

    low: Array
    high: Array | None

    def take(self, rows: Array) -> "Fingerprints":
        return Fingerprints(self.low[rows], None if self.high is None else self.high[rows])

    def keys(self) -> Array:
        """To group by."""
        if self.high is None:
            return self.low
        return np.column_stack([self.low, self.high]).view(np.uint8)


def fingerprints(values: Any, argument: str) -> Fingerprints:
    column = as_column(values, argument)
    ids = as_ids(column, argument)
    kernels = _kernels.active()
    kind = type_of(column).kind if isinstance(column, ArrowColumn) else None
    if kind in ("text", "bytes"):
        low, high = kernels.fingerprints(column)
    elif _are_whole(numbers := _numbers_in(column, kind)):
        if numbers.dtype != np.uint64:
            return Fingerprints(numbers.astype(np.int64, copy=False).view(np.uint64), None)
        low, high = numbers, numbers >> 63
    else:
        if kind == "dictionary" and type_of((parts := dictionary_parts(column))[1]).kind == "text":
            codes, texts = parts
        else:
            codes, first_rows = ids.number()
            values = plain_values(ids.values_at(first_rows))
            texts = list(map(id_text, values))  # type: ignore[assignment]
            if len(set(texts)) < len(values):  # type: ignore[call-overload]
                refuse_twins(values)
        low, high = (half[codes] for half in kernels.fingerprints(texts))
    return Fingerprints(low, high if high.any() else None)


def _numbers_in(column: Any, kind: str | None) -> Array:
    """The column, if it is one of numbers."""
    is_numeric = kind in ("int", "uint", "float") or getattr(
        getattr(column, "dtype", 0), "kind", ""
    ) in tuple("iuf")
    return to_numpy(column, "") if is_numeric else np.empty(0, object)


def _are_whole(numbers: Array) -> bool:
    return numbers.dtype.kind in "iu" or (
        numbers.dtype.kind == "f" and bool((numbers % 1 == 0).all())
    )


def refuse_twins(values: list[Any]) -> None:
    """In memory 1 and "1" are two ids, but batches go by the text of theirs."""
    seen: dict[str, Any] = {}
    for value in values:
        if value is not None and (twin := seen.setdefault(id_text(value), value)) != value:
            raise ValueError(
                f"one column holds both {twin!r} and {value!r}, which rows that come in batches "
                "cannot keep apart; give the column one type"
            )


def id_text(value: object) -> str:
    """The same for one value in any type that parts of a table may store it in."""
    if isinstance(value, tuple):
        return repr([None if part is None else id_text(part) for part in value])
    return as_text(int(value) if isinstance(value, float) and value.is_integer() else value)
