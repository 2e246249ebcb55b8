"""Reads columns from any library that has Arrow's PyCapsule interface, and converts to numpy."""

from decimal import Decimal
from typing import Any, NamedTuple

import numpy as np

from ctrmetrics import _kernels
from ctrmetrics._kernels import Array
from ctrmetrics.errors import DamagedArrowError

try:
    from ctrmetrics._core import ArrowColumn as ArrowColumn
    from ctrmetrics._core import ArrowStream as ArrowStream
except ImportError:

    class ArrowColumn:  # type: ignore[no-redef]
        """Replaces the extension's class. `import_arrow` then reads columns as lists."""

        def __init__(self, source: object) -> None:
            raise TypeError("reading Arrow data needs the ctrmetrics extension")

    ArrowStream = ArrowColumn  # type: ignore[assignment,misc]


_NUMPY_KINDS = {"bool": "b", "int": "i", "uint": "u", "float": "f"}


class ArrowType(NamedTuple):
    """A column's type. ``unit`` and ``zone`` apply to times, and ``scale`` to decimals."""

    kind: str
    width: int
    unit: str | None
    zone: str | None
    scale: int


def type_of(column: ArrowColumn) -> ArrowType:
    """Return a column's type, with named fields."""
    return ArrowType(*column.type)


def exports_arrow(kind: type) -> bool:
    """Tell whether objects of this type have Arrow's PyCapsule interface."""
    return hasattr(kind, "__arrow_c_stream__") or hasattr(kind, "__arrow_c_array__")


def import_arrow(values: Any) -> Any:
    """Read a column as an `ArrowColumn`, or a table as an `ArrowColumn` of structs.

    If Arrow cannot represent a type, a column becomes a list, and a table a dictionary of columns.
    """
    # The interface does not pass the sizes of buffers, so only the exporter can check them.
    if hasattr(type(values), "validate"):
        values.validate()
    try:
        return ArrowColumn(values)
    except DamagedArrowError:
        raise
    except (TypeError, ValueError, OSError) as error:
        # Polars exports a column of nothing but nulls with a buffer that Arrow refuses.
        # Only Arrow's message tells that case apart from a stream that really failed.
        if isinstance(error, OSError) and '"Null"' not in str(error):
            raise
        if len(getattr(values, "shape", ())) == 2:
            names = getattr(values, "column_names", None) or values.columns
            return {name: values[name] for name in names}
        for method in ("to_list", "to_pylist"):
            if hasattr(values, method):
                return getattr(values, method)()
        raise


def null_rows(column: ArrowColumn) -> Array | None:
    """Return a mask of the null rows, or ``None`` if there are none."""
    nulls = column.nulls()
    return None if nulls is None else nulls.view(bool)


def stored_values(column: ArrowColumn, kind: str) -> Array:
    """View fixed-width values as numpy's dtype ``kind``. A single chunk is not copied."""
    parts = column.buffers()
    stored = parts[0] if len(parts) == 1 else _kernels.active().concatenate(parts)
    return np.asarray(stored.view(f"{kind}{type_of(column).width}"))


def dictionary_parts(column: ArrowColumn) -> tuple[Array, ArrowColumn]:
    """Return each row's position in the chunks' concatenated dictionaries, and those values."""
    indices, values, sizes = column.dictionary()
    positions = arrow_to_numpy(indices)
    if len(sizes) > 1:
        rows, entries = np.array(sizes).T
        positions = positions + np.repeat(np.cumsum(entries) - entries, rows)
    return positions, values


def arrow_to_numpy(column: ArrowColumn) -> Array:
    """Convert a column to numpy without rounding. The value in a null row is arbitrary."""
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
    raise ValueError(f"must have one value per row, but holds lists or records: {kind}")


def from_fixed_bytes(stored: Array, scale: int | None) -> Array:
    """Convert fixed-width binary values to ``bytes`` or, with a ``scale``, to ``Decimal``."""
    if scale is None:
        return as_objects(stored.tolist())
    integers = (int.from_bytes(value, "little", signed=True) for value in stored.tolist())
    return as_objects([Decimal(f"{integer}e{-scale}") for integer in integers])


def as_objects(items: Any) -> Array:
    """Make an array of objects. Unlike ``np.array``, this keeps a tuple as one value."""
    return np.fromiter(items, dtype=object, count=len(items))
