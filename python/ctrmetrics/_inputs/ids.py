"""Turns group ids and slice values of any type into keys that are equal exactly when they are."""

import sys
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import count
from typing import Any

import numpy as np

from ctrmetrics import _kernels
from ctrmetrics._inputs.containers import (
    Array,
    as_container,
    is_arrow_text,
    is_missing_object,
    library_of,
    missing,
    refuse_missing,
    single_column,
    to_numpy,
)
from ctrmetrics._inputs.plain import clock_time
from ctrmetrics.errors import InputError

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
    #: The keys tell the order of the ids, as those of an ordered categorical do.
    keys_are_ordered: bool = False

    def listed(self, rows: Array) -> tuple[Array, Array]:
        """The distinct ids of these rows, and the order that sorts them."""
        values = self.values_at(rows)
        return values, ascending(self.keys[rows] if self.keys_are_ordered else values)

    def group(self) -> Grouping:
        if len(self.keys) > _MAX_ROWS:
            raise ValueError(f"one machine groups at most {_MAX_ROWS:,} rows; use ctrmetrics.spark")
        return Grouping(*_kernels.active().group_rows(self.keys))


def ascending(values: Array) -> Array:
    """The order that sorts distinct ids. Ids of several types sort by type first."""
    try:
        return np.argsort(values)
    except TypeError:
        return np.argsort([f"{type(value).__name__} {value!r}" for value in values])


def as_ids(values: Any, argument: str) -> Ids:
    """Read a column of ids. Text and categoricals stay as they are stored."""
    values = as_container(values)
    if (shape := tuple(getattr(values, "shape", ())))[1:] not in ((), (1,)):
        raise ValueError(f"{argument} must have one id a row, but has shape {shape}")
    library = library_of(values)
    column = single_column(values, library, argument)
    if library and (ids := _OWN_TYPES[library](column, argument)):
        return ids
    # numpy would turn [1, "1"] into two equal strings, and [-1, 2**63] into floats.
    if isinstance(column, Sequence) and not _are_all(int, column):
        return _from_objects(column, argument)
    array = to_numpy(column, library, argument)
    if isinstance(column, Sequence) and array.dtype.kind == "f":
        return _from_objects(column, argument)
    return _from_array(array, argument)


def _are_all(kind: type, items: Sequence[Any]) -> bool:
    return len(items) > 0 and type(items[0]) is kind and set(map(type, items)) == {kind}


def _from_pandas(column: Any, argument: str) -> Ids | None:
    dtype = column.dtype
    if hasattr(dtype, "categories") and dtype.categories.dtype.kind != "f":
        return _coded(column.array.codes, dtype.categories.to_numpy(), ordered=dtype.ordered)
    if hasattr(dtype, "tz"):
        return _from_ticks(column.array.view("i8"), dtype.unit, dtype.tz)
    if not isinstance(dtype, np.dtype) and hasattr(column.array, "_pa_array"):
        return as_ids(column.array.__arrow_array__(), argument)
    return None


def _from_polars(column: Any, argument: str) -> Ids | None:
    kind, zone = str(column.dtype.base_type()), getattr(column.dtype, "time_zone", None)
    if kind in ("String", "Binary", "Categorical", "Enum"):
        keys = column if kind in ("String", "Binary") else column.to_physical().to_numpy()
        return Ids(keys, lambda rows: _objects(column.gather(rows).to_list()), kind == "Enum")
    if kind == "Time" or zone:
        unit = column.dtype.time_unit if zone else "ns"
        return _from_ticks(column.to_physical().to_numpy(), unit, zone)
    return _from_objects(column.struct.unnest().rows(), argument) if kind == "Struct" else None


def _from_arrow(column: Any, argument: str) -> Ids | None:
    types, zone = sys.modules["pyarrow"].types, getattr(column.type, "tz", None)
    if types.is_dictionary(column.type):
        return _from_dictionary(column, argument)
    if is_arrow_text(column):
        return Ids(column, lambda rows: _arrow_text_at(column, rows))
    if types.is_time(column.type) or zone:
        ticks = to_numpy(column.cast(f"int{column.type.bit_width}"), "pyarrow", argument)
        return _from_ticks(ticks, column.type.unit, zone)
    return None


def _from_torch(column: Any, argument: str) -> None:
    """numpy gets the narrowest floats widened, and would not know how coarse they were."""
    if column.is_floating_point() and column.element_size() < 4:
        precision = sys.modules["torch"].finfo(column.dtype)
        _refuse_rounded(to_numpy(column, "torch", argument), precision, argument)


# Each reads the types that a numpy array would not hold well, and gives `None` for the others.
_OWN_TYPES: dict[str, Callable[[Any, str], Ids | None]] = {
    "pandas": _from_pandas,
    "polars": _from_polars,
    "pyarrow": _from_arrow,
    "torch": _from_torch,
}


def _objects(items: Sequence[Any]) -> Array:
    return np.fromiter(items, dtype=object, count=len(items))


def _coded(codes: Array, values: Array, *, ordered: bool = False) -> Ids:
    keys = np.require(codes, requirements=["C", "A"])
    return Ids(keys, lambda rows: values[codes[rows]], ordered)


def _from_ticks(ticks: Array, unit: str, zone: Any) -> Ids:
    """For times of day, and moments in a time zone, neither of which numpy has."""

    def values_at(rows: Array) -> Array:
        return _objects([clock_time(each, unit, zone) for each in ticks[rows].tolist()])

    return Ids(np.require(ticks, requirements=["C", "A"]), values_at, keys_are_ordered=True)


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
    if len(distinct) < len(column.dictionary):
        return Ids(distinct.codes()[codes], lambda rows: entries.values_at(codes[rows]))
    return Ids(codes, lambda rows: entries.values_at(codes[rows]), column.type.ordered)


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
        _refuse_rounded(array, np.finfo(array.dtype), argument)
        keys = array = array + 0  # -0.0 becomes 0.0
    elif kind == "b":
        keys = array.view(np.uint8) != 0
    return Ids(keys.view(f"u{keys.itemsize}"), array.__getitem__)


def _may_be_rounded(ids: Any, precision: Any) -> Any:
    """From ``2 / eps`` up, a float type no longer holds every integer."""
    return np.isfinite(ids) & (abs(ids) >= 2 / precision.eps)


def _rounded(argument: str, row: int, value: Any, precision: Any) -> InputError:
    problem = (
        f"is {value!s}, too large for a {precision.dtype} to keep ids apart; "
        "read the ids as integers or text"
    )
    return InputError(argument, "inexact", int(row), problem)


def _refuse_rounded(ids: Array, precision: Any, argument: str) -> None:
    if (rounded := _may_be_rounded(ids, precision)).any():
        raise _rounded(argument, rounded.argmax(), ids[rounded.argmax()], precision)


def _from_objects(items: Sequence[Any], argument: str) -> Ids:
    kinds = set(map(type, items))
    if kinds == {str}:
        texts = list(items)
        return Ids(texts, lambda rows: _objects([texts[row] for row in rows.tolist()]))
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
        for part in value if isinstance(value, tuple) else (value,):
            if type(part) in (str, int):
                continue
            if is_missing_object(part):
                raise missing(argument, (codes == code).argmax())
            if isinstance(part, float | np.floating):
                precision = np.finfo(np.result_type(part))
                if _may_be_rounded(part, precision):
                    raise _rounded(argument, (codes == code).argmax(), part, precision)
    return _coded(codes, _objects(list(code_of)))
