"""Converts group ids and slice values of any type to keys that are equal when the ids are."""

import datetime as dt
import sys
from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import count
from typing import Any

import numpy as np

from ctrmetrics import _kernels
from ctrmetrics._inputs.arrow import (
    ArrowColumn,
    arrow_to_numpy,
    as_objects,
    dictionary_parts,
    from_fixed_bytes,
    stored_values,
    type_of,
)
from ctrmetrics._inputs.containers import (
    among_rows,
    as_column,
    is_missing_object,
    library_of,
    marked_missing,
    missing,
    missing_rows,
    narrow_precision,
    refuse_missing,
    select_rows,
    to_numpy,
)
from ctrmetrics._inputs.grouping import Grouping, check_size, group_rows
from ctrmetrics._inputs.numbers import is_ready
from ctrmetrics._inputs.plain import at_fixed_offset, clock_time, plain_values
from ctrmetrics._kernels import Array
from ctrmetrics.errors import InputError

# pyarrow copies numpy's strings six times as fast as Python does, but its first call is slow.
_STRINGS_FOR_PYARROW = 500_000


@dataclass(frozen=True, eq=False)
class Ids:
    """A column of ids. The kernels use ``keys``. ``values_at(rows)`` gives the user's values."""

    keys: Any
    values_at: Callable[[Array], Array]
    #: Whether sorting the keys sorts the ids, as it does for an ordered categorical.
    keys_are_ordered: bool = False
    #: The ids' type, if the keys are the ids' own bits. A group's id is then read from its key.
    dtype: np.dtype | None = None

    def __len__(self) -> int:
        return len(self.keys)

    def group(self) -> Grouping:
        """Group the rows by id."""
        return group_rows(self.keys)

    def number(self) -> tuple[Array, Array]:
        """Return each row's code, counted from 0, and the first row that has each code."""
        return _kernels.active().number_ids(check_size(self.keys))

    def sort_groups(self, grouping: Grouping, by_group: list[Array]) -> tuple[Array, list[Array]]:
        """Sort the groups by id. Return their ids, and ``by_group`` in that order."""
        kernels = _kernels.active()
        if isinstance(self.keys, ArrowColumn):
            # Python's strings are slow to sort and to move, so they are made last.
            distinct = self.keys.take(grouping.first_rows().astype(np.int64))
            order = kernels.order_of_distinct(distinct)
            names = arrow_to_numpy(distinct.take(order.astype(np.int64)))
        else:
            keys: Any = grouping.keys
            is_bits = self.dtype is not None
            values = keys.view(self.dtype) if is_bits else self.values_at(grouping.first_rows())
            order = ascending(keys if self.keys_are_ordered else values)
            order = order.astype(np.uint32, copy=False)
            names = kernels.take(values, order) if is_ready(values) else values.take(order)
        return names, [kernels.take(column, order) for column in by_group]


def ascending(values: Array) -> Array:
    """Return the order that sorts distinct ids. Ids of several types are sorted by type first."""
    if values.dtype.kind in "iu":
        return _kernels.active().order_of_distinct(values)
    items = values.tolist() if values.dtype == object else []
    if _are_all(str, items):
        return _kernels.active().order_of_distinct(items)
    if _are_all(int, items):
        integers = np.array(items)
        if integers.dtype.kind in "iu":
            return _kernels.active().order_of_distinct(integers)
    try:
        return np.argsort(values)
    except TypeError:
        return np.argsort([f"{type(value).__name__} {value!r}" for value in values])


def as_ids(values: Any, argument: str) -> Ids:
    """Read a column of ids. Text and categoricals are used as they are stored, without a copy."""
    if is_ready(values) and values.dtype.kind in "iu":
        return Ids(values, values.__getitem__, dtype=values.dtype)
    if _is_polars_categorical(values) and not values.has_nulls():
        return _from_polars_categorical(values)
    shape = () if library_of(values) in ("arrow", "lazy") else getattr(values, "shape", ())
    if tuple(shape)[1:] not in ((), (1,)):
        raise ValueError(
            f"{argument} must have one id per row, but has shape {tuple(values.shape)}"
        )
    column = as_column(values, argument)
    refuse_missing(marked_missing(column), argument)
    ids = None
    if isinstance(column, ArrowColumn):
        ids = _from_arrow(column, argument)
    elif library_of(column) == "pandas":
        ids = _from_pandas(column)
    if ids is not None:
        return ids
    # numpy would turn [1, "1"] into two equal strings, and [-1, 2**63] into floats.
    if isinstance(column, Sequence) and not _are_all(int, column):
        return _from_objects(column, argument)
    array = to_numpy(column, argument)
    if isinstance(column, Sequence) and array.dtype.kind == "f":
        return _from_objects(column, argument)
    precision = narrow_precision(column)
    if precision:
        refuse_rounded_ids(array, precision, argument)
    return _from_array(array, argument)


def as_ids_or_missing(values: Any, argument: str) -> tuple[Ids, Array | None]:
    """Return the ids of the rows that have one, and a mask of those rows if any id is missing."""
    column = as_column(values, argument)
    try:
        return as_ids(column, argument), None
    except InputError as error:
        if error.kind != "missing":
            raise
    present = ~missing_rows(column)
    with among_rows(present):
        return as_ids(select_rows(column, present), argument), present


def _are_all(kind: type, items: Sequence[Any]) -> bool:
    """Return whether there are items, and they all have exactly this type."""
    return len(items) > 0 and type(items[0]) is kind and set(map(type, items)) == {kind}


def _is_polars_categorical(values: Any) -> bool:
    """Return whether this is a Polars Series of type Categorical, without importing Polars."""
    polars = sys.modules.get("polars")
    is_series = isinstance(values, getattr(polars, "Series", ()))
    return polars is not None and is_series and bool(values.dtype == polars.Categorical)


def _from_polars_categorical(series: Any) -> Ids:
    """Use Polars' own codes. Its export to Arrow renumbers every row, which takes much longer."""
    codes = np.require(series.to_physical().to_numpy(), requirements=["C", "A"])
    return Ids(codes, lambda rows: as_objects(series.gather(rows).to_list()))


def _from_pandas(column: Any) -> Ids | None:
    """Read pandas' categoricals and zoned timestamps. Return ``None`` if numpy suits the type."""
    dtype = column.dtype
    if hasattr(dtype, "categories") and dtype.categories.dtype.kind != "f":
        return _coded(column.array.codes, dtype.categories.to_numpy(), ordered=dtype.ordered)
    if hasattr(dtype, "tz"):
        return _from_ticks(column.array.view("i8"), dtype.unit, dtype.tz)
    return None


def _from_arrow(column: ArrowColumn, argument: str) -> Ids | None:
    """Read the Arrow types that numpy does not hold well. Return ``None`` for any other type."""
    kind, width, unit, zone, scale = type_of(column)
    if kind in ("text", "bytes"):
        return Ids(column, lambda rows: as_objects(column.texts(rows.astype(np.int64))))
    if kind.endswith("dictionary"):
        return _from_dictionary(column, argument)
    if kind in ("decimal", "fixed bytes"):
        stored, digits = stored_values(column, "V"), scale if kind == "decimal" else None
        keys = stored.view(np.uint8).reshape(-1, width)
        return Ids(keys, lambda rows: from_fixed_bytes(stored[rows], digits))
    if kind == "struct":
        return _from_parts(column.fields(), argument)
    if unit and (zone or kind == "time"):
        return _from_ticks(stored_values(column, "i"), unit, zone)
    return None


def _coded(codes: Array, values: Array, *, ordered: bool = False) -> Ids:
    """Build ids from integer codes and the value of each code."""
    keys = np.require(codes, requirements=["C", "A"])
    return Ids(keys, lambda rows: values[codes[rows]], ordered)


def _from_ticks(ticks: Array, unit: str, zone: Any) -> Ids:
    """Read times of day, or timestamps with a zone. numpy has a type for neither."""

    def values_at(rows: Array) -> Array:
        return as_objects([clock_time(tick, unit, zone) for tick in ticks[rows].tolist()])

    return Ids(np.require(ticks, requirements=["C", "A"]), values_at, keys_are_ordered=True)


def _from_dictionary(column: ArrowColumn, argument: str) -> Ids:
    """Read an Arrow dictionary column, without decoding its rows."""
    positions, entries = dictionary_parts(column)
    ids, present = as_ids_or_missing(entries, argument)
    if present is not None:
        refuse_missing(~present[positions], argument)
        positions = (np.cumsum(present) - 1)[positions]
    # A dictionary may list one value twice.
    codes, distinct = ids.number()
    keys = positions if len(distinct) == len(codes) else codes[positions]
    is_ordered = type_of(column).kind == "ordered dictionary"
    return Ids(keys, lambda rows: ids.values_at(positions[rows]), is_ordered)


def _from_parts(columns: Sequence[Any], argument: str) -> Ids:
    """Build ids that are tuples, from one column for each element of the tuples."""
    parts = [as_ids(column, argument) for column in columns]

    def values_at(rows: Array) -> Array:
        return as_objects(
            list(zip(*(plain_values(part.values_at(rows)) for part in parts), strict=True))
        )

    return Ids(np.column_stack([part.number()[0] for part in parts]).view(np.uint8), values_at)


def _from_array(array: Array, argument: str) -> Ids:
    """Read a numpy array. Fixed-width values use their own bits as keys."""
    kind = array.dtype.kind
    if kind == "T" and not hasattr(array.dtype, "na_object"):
        return _from_numpy_strings(array, argument)
    if kind not in "biufmMSU" or (kind == "f" and array.itemsize > 8):
        return _from_objects(array.tolist(), argument)
    keys = array = np.require(array, array.dtype.newbyteorder("="), ["C", "A"])
    if kind in "SU":
        return Ids(array.view(np.uint8).reshape(len(array), array.itemsize), array.__getitem__)
    if kind in "fmM":
        refuse_missing(np.isnan(array), argument)
    if kind == "f":
        refuse_rounded_ids(array, np.finfo(array.dtype), argument)
        keys = array = array + 0  # -0.0 becomes 0.0
    elif kind == "b":
        keys = array.view(np.uint8) != 0
    return Ids(keys.view(f"u{keys.itemsize}"), array.__getitem__, dtype=array.dtype)


def _from_numpy_strings(array: Array, argument: str) -> Ids:
    """Read a ``StringDType`` array that has no missing value, and so holds nothing but strings."""
    pyarrow = sys.modules.get("pyarrow")
    if pyarrow is not None and len(array) >= _STRINGS_FOR_PYARROW:
        # Older versions of pyarrow do not know the type.
        with suppress(NotImplementedError, TypeError):
            return as_ids(pyarrow.array(array), argument)
    return Ids(array.tolist(), lambda rows: as_objects(array[rows].tolist()))


def may_be_rounded_id(ids: Any, precision: Any) -> Any:
    """Mark the floats that are too large to be exact ids. ``precision`` is a `numpy.finfo`.

    From ``2 / eps`` upwards, a float type no longer holds every integer.
    """
    return np.isfinite(ids) & (abs(ids) >= 2 / precision.eps)


def rounded_id_problem(value: object, precision: Any = None) -> str:
    """Describe an id that may have been rounded. ``precision`` is that of its float type."""
    if precision is None:
        cause = "a rounded number that may stand for several ids"
    else:
        cause = f"too large for a {precision.dtype} to keep ids apart, so it may have been rounded"
    fix = "save and read the ids as integers or text, and not through floats or a spreadsheet"
    return f"is {value!s}, {cause}; {fix}"


def refuse_rounded_ids(ids: Array, precision: Any, argument: str) -> None:
    """Raise an error at the first float that is too large to be an exact id."""
    is_rounded = may_be_rounded_id(ids, precision)
    if is_rounded.any():
        row = int(is_rounded.argmax())
        raise InputError(argument, "inexact", row, rounded_id_problem(ids[row], precision))


def _from_objects(items: Sequence[Any], argument: str) -> Ids:
    """Read Python objects, which are the same id if they are equal as dictionary keys."""
    kinds = set(map(type, items))
    if kinds == {str}:
        texts = list(items)
        return Ids(texts, lambda rows: as_objects([texts[row] for row in rows.tolist()]))
    if kinds == {int}:
        with suppress(OverflowError):
            integers = np.fromiter(items, np.int64, len(items))
            return Ids(integers, lambda rows: as_objects(integers[rows].tolist()))
    if any(map(_is_array, kinds)):
        return as_ids(
            [item.tolist() if _is_array(type(item)) else item for item in items], argument
        )
    if kinds <= {float, np.float64}:
        return _from_array(np.array(items), argument)
    code_of: dict[Any, int] = defaultdict(count().__next__)
    try:
        codes = np.fromiter(map(code_of.__getitem__, items), np.uint32, len(items))
    except TypeError:
        if any(map(_holds_array, items)):
            return _from_tuples_of_arrays(items, argument)
        raise TypeError(f"{argument} must hold one id per row, such as a number or text") from None
    for value, code in code_of.items():
        for part in value if isinstance(value, tuple) else (value,):
            if type(part) in (str, int):
                continue
            if _holds_array(part):
                return _from_tuples_of_arrays(items, argument)
            if is_missing_object(part):
                raise missing(argument, (codes == code).argmax())
            if _has_changing_offset(part):
                return _from_objects(list(map(_at_fixed_offsets, items)), argument)
            if isinstance(part, float | np.floating):
                precision = np.finfo(np.result_type(part))
                if may_be_rounded_id(part, precision):
                    row = int((codes == code).argmax())
                    raise InputError(argument, "inexact", row, rounded_id_problem(part, precision))
    return _coded(codes, as_objects(list(code_of)))


def _has_changing_offset(item: Any) -> bool:
    """Return whether this is a datetime in a zone that may have daylight saving time."""
    zone = item.tzinfo if isinstance(item, dt.datetime) else None
    return not isinstance(zone, dt.timezone | None) and item.utcoffset() is not None


def _at_fixed_offsets(item: Any) -> Any:
    """Give datetimes fixed offsets, so that the hour that repeats in autumn gives two ids."""
    if isinstance(item, tuple):
        return tuple(map(_at_fixed_offsets, item))
    return at_fixed_offset(item) if _has_changing_offset(item) else item


def _is_array(kind: type) -> bool:
    """Return whether this is a type of array or tensor.

    A tensor that holds one number is hashed by identity, so it must be unwrapped to be an id.
    """
    return hasattr(kind, "__dlpack__") and not issubclass(kind, np.generic)


def _holds_array(item: Any) -> bool:
    """Return whether this is an array, or a tuple that contains one."""
    return any(map(_holds_array, item)) if isinstance(item, tuple) else _is_array(type(item))


def _from_tuples_of_arrays(items: Sequence[Any], argument: str) -> Ids:
    """Read ids that are tuples of single-number tensors."""
    if not _are_all(tuple, items) or len(set(map(len, items))) > 1:
        raise TypeError(f"{argument} holds tuples of tensors, which must be all of one length")
    return _from_parts([list(part) for part in zip(*items, strict=True)], argument)
