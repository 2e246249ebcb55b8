"""Turns group ids and slice values of any type into keys that are equal exactly when they are."""

import sys
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import count
from typing import Any

import numpy as np

from .. import kernels
from ..errors import InputError
from .containers import (
    Array,
    is_missing_object,
    library_of,
    missing,
    refuse_missing,
    single_column,
    to_numpy,
)

# Row numbers are 32 bits wide, which halves the memory of grouping.
_MAX_ROWS = 2**32 - 1


@dataclass(frozen=True, eq=False)
class Grouping:
    """Group g is the rows ``order[offsets[g]:offsets[g + 1]]``, which rise."""

    order: Array
    offsets: Array

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def first_rows(self) -> Array:
        return np.asarray(self.order[self.offsets[:-1]])

    def codes(self) -> Array:
        """Each row's group."""
        codes = np.empty(len(self.order), np.uint32)
        codes[self.order] = np.repeat(np.arange(len(self), dtype=np.uint32), np.diff(self.offsets))
        return codes


@dataclass(frozen=True, eq=False)
class Ids:
    """``keys`` are for the kernels, and ``values_at(rows)`` gives the user's own values back."""

    keys: Any
    values_at: Callable[[Array], Array]

    def group(self) -> Grouping:
        if len(self.keys) > _MAX_ROWS:
            raise ValueError(f"one machine groups at most {_MAX_ROWS:,} rows; use ctrmetrics.spark")
        return Grouping(*kernels.active().group_rows(self.keys))


def ascending(values: Array) -> Array:
    """The order that sorts distinct ids. Ids of several types sort by type first."""
    try:
        return np.argsort(values)
    except TypeError:
        return np.argsort([f"{type(value).__name__} {value!r}" for value in values])


def as_ids(values: Any, argument: str) -> Ids:
    """Read a column of ids. Text and categoricals stay as they are stored."""
    if (shape := tuple(getattr(values, "shape", ())))[1:] not in ((), (1,)):
        raise ValueError(f"{argument} must have one id a row, but has shape {shape}")
    library = library_of(values)
    column = single_column(values, library, argument)
    if library == "pandas" and not isinstance(column.dtype, np.dtype):
        if hasattr(column.dtype, "categories") and column.dtype.categories.dtype.kind != "f":
            return _coded(column.array.codes, column.dtype.categories.to_numpy())
        if hasattr(column.array, "_pa_array"):
            return as_ids(column.array.__arrow_array__(), argument)
    elif library == "polars":
        kind = str(column.dtype.base_type())
        if kind in ("String", "Binary", "Categorical", "Enum", "Time"):
            keys = column if kind in ("String", "Binary") else column.to_physical().to_numpy()
            return Ids(keys, lambda rows: _objects(column.gather(rows).to_list()))
    elif library == "pyarrow":
        if sys.modules["pyarrow"].types.is_dictionary(column.type):
            return _from_dictionary(column, argument)
        if str(column.type).removeprefix("large_").removesuffix("_view") in ("string", "binary"):
            return Ids(column, lambda rows: _arrow_text_at(column, rows))
    elif isinstance(column, Sequence) and set(map(type, column)) != {int}:
        # numpy would turn [1, "1"] into two equal strings.
        return _from_objects(column, argument)
    array = to_numpy(column, library, argument)
    if array.dtype.kind == "f" and isinstance(column, Sequence):
        return _from_objects(column, argument)
    return _from_array(array, argument)


def _objects(items: Sequence[Any]) -> Array:
    return np.fromiter(items, dtype=object, count=len(items))


def _coded(codes: Array, values: Array) -> Ids:
    return Ids(np.require(codes, requirements=["C", "A"]), lambda rows: values[codes[rows]])


def _arrow_text_at(column: Any, rows: Array) -> Array:
    arrow = sys.modules["pyarrow"]
    if str(column.type).endswith("_view"):  # pyarrow cannot take from views
        column = column.cast("large_" + str(column.type).removesuffix("_view"))
    # From a buffer, because converting a numpy array imports pandas.
    buffer = arrow.py_buffer(np.ascontiguousarray(rows, np.int64))
    positions = arrow.Array.from_buffers(arrow.int64(), len(rows), [None, buffer])
    return _objects(column.take(positions).to_pylist())


def _from_dictionary(column: Any, argument: str) -> Ids:
    if hasattr(column, "chunks"):
        column = column.combine_chunks()
    # A dictionary may list one value twice.
    entries = as_ids(column.dictionary, argument)
    distinct = entries.group()
    codes = to_numpy(column.indices, "pyarrow", argument)
    keys = codes if len(distinct) == len(column.dictionary) else distinct.codes()[codes]
    return Ids(keys, lambda rows: entries.values_at(codes[rows]))


def _from_array(array: Array, argument: str) -> Ids:
    kind = array.dtype.kind
    if kind not in "biufmMSU" or (kind == "f" and array.itemsize > 8):
        return _from_objects(array.tolist(), argument)
    keys = array = np.require(array, array.dtype.newbyteorder("="), ["C", "A"])
    if kind in "SU":
        return Ids(array.view(np.uint8).reshape(len(array), array.itemsize), array.__getitem__)
    if kind in "fmM":
        refuse_missing(np.isnan(array), argument)
    if kind == "f":
        _refuse_rounded(array, argument)
        keys = array = array + 0  # -0.0 becomes 0.0
    elif kind == "b":
        keys = array.view(np.uint8) != 0
    return Ids(keys.view(f"u{keys.itemsize}"), array.__getitem__)


def _refuse_rounded(ids: Array, argument: str) -> None:
    rounded = np.isfinite(ids) & (np.abs(ids) >= 2.0 ** (np.finfo(ids.dtype).nmant + 1))
    if rounded.any():
        row = int(rounded.argmax())
        problem = (
            f"is {ids[row]!s}, too large for a {ids.dtype} to keep ids apart; "
            "read the ids as integers or text"
        )
        raise InputError(argument, "inexact", row, problem)


def _from_objects(items: Sequence[Any], argument: str) -> Ids:
    kinds = set(map(type, items))
    tensor = getattr(sys.modules.get("torch"), "Tensor", ())
    if any(issubclass(kind, tensor) for kind in kinds):  # tensors hash by identity
        return as_ids([i.tolist() if isinstance(i, tensor) else i for i in items], argument)
    if kinds <= {float, np.float64}:
        return _from_array(np.array(items), argument)
    code_of: dict[Any, int] = defaultdict(count().__next__)
    try:
        codes = np.fromiter(map(code_of.__getitem__, items), np.uint32, len(items))
    except TypeError:
        raise TypeError(f"{argument} must hold one id a row, such as a number or text") from None
    for value, code in code_of.items():
        if type(value) not in (str, int) and is_missing_object(value):
            raise missing(argument, (codes == code).argmax())
    return _coded(codes, _objects(list(code_of)))
