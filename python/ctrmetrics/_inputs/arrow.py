"""Columns of any library that has Arrow's PyCapsule interface, and their values in numpy."""

from decimal import Decimal
from typing import Any, NamedTuple

import numpy as np

from ctrmetrics._kernels import Array

try:
    from ctrmetrics._core import ArrowColumn as ArrowColumn
    from ctrmetrics._core import ArrowStream as ArrowStream
except ImportError:

    class ArrowColumn:  # type: ignore[no-redef]
        """Without the extension, a column comes through its own library, as a list."""

        def __init__(self, source: object) -> None:
            raise TypeError("reading Arrow data needs the ctrmetrics extension")

    ArrowStream = ArrowColumn  # type: ignore[assignment,misc]


_NUMPY_KINDS = {"bool": "b", "int": "i", "uint": "u", "float": "f"}


class ArrowType(NamedTuple):
    kind: str
    width: int
    unit: str | None
    zone: str | None
    scale: int


def type_of(column: ArrowColumn) -> ArrowType:
    return ArrowType(*column.type)


def exports_arrow(kind: type) -> bool:
    return hasattr(kind, "__arrow_c_stream__") or hasattr(kind, "__arrow_c_array__")


def import_arrow(values: Any) -> Any:
    """An `ArrowColumn`, which for a table is a struct. A type that Arrow lacks comes as a list."""
    # The interface does not pass the sizes of buffers, so only the owner can check those.
    if hasattr(type(values), "validate"):
        values.validate()
    try:
        return ArrowColumn(values)
    except (TypeError, ValueError, OSError) as error:
        # Polars exports a column of nothing but nulls with a buffer that Arrow refuses.
        has_failed = isinstance(error, OSError) and '"Null"' not in str(error)
        if has_failed or "is damaged" in str(error):
            raise
        if len(getattr(values, "shape", ())) == 2:
            names = getattr(values, "column_names", None) or values.columns
            return {name: values[name] for name in names}
        for method in ("to_list", "to_pylist"):
            if hasattr(values, method):
                return getattr(values, method)()
        raise


def null_rows(column: ArrowColumn) -> Array | None:
    nulls = column.nulls()
    return None if nulls is None else nulls.view(bool)


def stored_values(column: ArrowColumn, kind: str) -> Array:
    """Values of one width as numpy's ``kind`` of that width, in place if they are in one chunk."""
    parts = column.buffers()
    stored = parts[0] if len(parts) == 1 else np.concatenate([np.empty(0, np.uint8), *parts])
    return np.asarray(stored.view(f"{kind}{type_of(column).width}"))


def dictionary_parts(column: ArrowColumn) -> tuple[Array, ArrowColumn]:
    """Each row's position among the values of all chunks' dictionaries, and those values."""
    indices, values, sizes = column.dictionary()
    positions = arrow_to_numpy(indices)
    if len(sizes) > 1:
        rows, entries = np.array(sizes).T
        positions = positions + np.repeat(np.cumsum(entries) - entries, rows)
    return positions, values


def arrow_to_numpy(column: ArrowColumn) -> Array:
    """The exact values. What stands in place of a null is arbitrary."""
    kind, _, unit, _, scale = type_of(column)
    if kind in _NUMPY_KINDS:
        return stored_values(column, _NUMPY_KINDS[kind])
    if kind in ("timestamp", "date", "time", "duration"):
        family = "M" if kind in ("timestamp", "date") else "m"
        times = stored_values(column, "i").astype(f"{family}8[{unit}]")
        return times.astype("M8[D]") if kind == "date" else times
    if kind.endswith("dictionary"):
        positions, values = dictionary_parts(column)
        return np.asarray(arrow_to_numpy(values)[positions])
    if kind in ("text", "bytes"):
        return as_objects(column.texts(np.arange(len(column))))
    if kind in ("decimal", "fixed bytes"):
        return from_fixed_bytes(stored_values(column, "V"), scale if kind == "decimal" else None)
    if kind == "null":
        return np.zeros(len(column))
    raise ValueError(f"must have one value a row, but holds lists or records: {kind}")


def from_fixed_bytes(stored: Array, scale: int | None) -> Array:
    """Python's bytes or, with a ``scale``, its decimals."""
    if scale is None:
        return as_objects(stored.tolist())
    digits = (int.from_bytes(each, "little", signed=True) for each in stored.tolist())
    return as_objects([Decimal(f"{each}e{-scale}") for each in digits])


def as_objects(items: Any) -> Array:
    """Unlike ``np.array``, this keeps a tuple as one value."""
    return np.fromiter(items, dtype=object, count=len(items))
