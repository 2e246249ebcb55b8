"""Takes one column out of another library's container, without importing that library."""

import sys
from collections.abc import Iterator, Mapping, Set
from typing import Any

import numpy as np
import numpy.ma  # numpy would load it in a first call, where a fork can catch the import half done
from numpy.typing import NDArray

from ctrmetrics.errors import InputError

Array = NDArray[Any]

_KINDS = {
    "pandas": ("Series", "DataFrame", "Index"),
    "polars": ("Series", "DataFrame"),
    "pyarrow": ("Array", "ChunkedArray", "Table", "RecordBatch"),
    "torch": ("Tensor",),
}
_LIKENESS = ("shape", "dtype", "device")


def library_of(values: object) -> str | None:
    """Name the library that ``values`` comes from. One that is not loaded made nothing."""
    if not isinstance(values, np.ndarray | list):
        for name, kinds in _KINDS.items():
            module = sys.modules.get(name)
            if module and isinstance(values, tuple(getattr(module, kind, ()) for kind in kinds)):
                return name
    return None


def missing(argument: str, row: int) -> InputError:
    return InputError(argument, "missing", int(row), "is missing")


def refuse_missing(is_missing: Any, argument: str) -> None:
    if is_missing.any():
        raise missing(argument, int(np.asarray(is_missing).argmax()))


def is_missing_object(value: Any) -> bool:
    """Whether a Python object stands for no value: None, NaN, NaT, pandas' NA or a masked entry."""
    if value is None or value is np.ma.masked or type(value).__name__ == "NAType":
        return True
    return np.ndim(value) == 0 and bool(value != value)


def check_one_column(shape: tuple[int, ...], argument: str) -> None:
    if len(shape) == 1 or shape[1:] == (1,):
        return
    hint = f"; for the probability of a click, pass {argument}[:, 1]" if shape[1:] == (2,) else ""
    raise ValueError(f"{argument} must have one value a row, but has shape {tuple(shape)}{hint}")


def single_column(values: Any, library: str | None, argument: str) -> Any:
    """Return ``values``, or a one-column table's column, once it is known to have no nulls."""
    if library is None:
        if isinstance(values, str | bytes | Mapping | Set | Iterator) or values is None:
            raise TypeError(f"{argument} must be an array or a list, not {type(values).__name__}")
        if isinstance(values, np.ma.MaskedArray):
            check_one_column(values.shape, argument)
            refuse_missing(np.ma.getmaskarray(values), argument)
        return values
    if (columns := table_columns(values)) is not None:
        check_one_column(values.shape, argument)
        ((_, values),) = columns
    if library == "polars" and values.null_count():
        raise missing(argument, values.is_null().arg_max())
    if library == "pyarrow":
        values = _with_nulls_in_sight(values)
        if values.null_count:
            raise missing(argument, values.is_null().index(True).as_py())
    # The kernels find the NaN of plain numpy columns in their own pass.
    if library == "pandas" and not isinstance(values.dtype, np.dtype):
        refuse_missing(values.array.isna(), argument)
    return values


def _with_nulls_in_sight(column: Any) -> Any:
    """Arrow's ``null_count`` leaves out the nulls that a dictionary lists as values."""
    if sys.modules["pyarrow"].types.is_dictionary(column.type):
        chunks = getattr(column, "chunks", [column])
        if any(chunk.dictionary.null_count for chunk in chunks):
            return column.cast(column.type.value_type)
    return column


def is_arrow_text(column: Any) -> bool:
    return str(column.type).removeprefix("large_").removesuffix("_view") in ("string", "binary")


def table_columns(values: Any) -> list[tuple[Any, Any]] | None:
    """The names and columns of a data frame or an Arrow table, or ``None`` for anything else."""
    library = library_of(values)
    if library in (None, "torch") or len(getattr(values, "shape", ())) != 2:
        return None
    if library == "pandas":
        return list(values.items())
    if library == "polars":
        return list(values.to_dict().items())
    return list(zip(values.column_names, values.columns, strict=True))


def as_container(values: Any) -> Any:
    """Make a Series of pandas' bare array, and one tensor of a list of like tensors."""
    pandas: Any = sys.modules.get("pandas")
    # Another thread may be half-way through importing it.
    if hasattr(pandas, "api") and isinstance(values, pandas.api.extensions.ExtensionArray):
        return pandas.Series(values, copy=False)
    if isinstance(values, list | tuple) and values and library_of(values[0]) == "torch":
        kinds = {(type(item), *(getattr(item, key, None) for key in _LIKENESS)) for item in values}
        if len(kinds) == 1:
            return sys.modules["torch"].stack(values)
    return values


def to_numpy(column: Any, library: str | None, argument: str) -> Array:
    """Return the values of a `single_column`, all exact, sharing its memory where possible."""
    if library == "torch":
        tensor = column.detach()
        if tensor.is_floating_point() and tensor.element_size() < 4:
            tensor = tensor.float()  # numpy has no bfloat16 or float8
        array = tensor.numpy(force=True)
    elif library == "pyarrow":
        array = _from_arrow(column)
    elif library == "polars":
        is_wide = str(column.dtype) in ("Int128", "UInt128")
        array = np.array(column.to_list(), dtype=object) if is_wide else column.to_numpy()
    elif library == "pandas" and _holds_arrow_numbers(column):
        array = _from_arrow(column.array.__arrow_array__())
    elif library == "pandas":
        array = column.to_numpy(dtype=getattr(column.dtype, "numpy_dtype", None))
    else:
        try:
            array = np.asarray(column)
        except ValueError:
            raise ValueError(f"{argument} must have one value a row, but holds lists") from None
    check_one_column(array.shape, argument)
    return np.asarray(array.reshape(-1))


def _from_arrow(column: Any) -> Array:
    """Arrow's own ``to_numpy`` imports pandas, which costs a short program much of its time."""
    types = sys.modules["pyarrow"].types
    if types.is_dictionary(column.type):
        return _from_arrow(column.cast(column.type.value_type))
    if not len(column) or not _is_number(column.type):
        return np.asarray(column.to_numpy(zero_copy_only=False))
    parts = [_numbers_in(chunk) for chunk in getattr(column, "chunks", [column]) if len(chunk)]
    return parts[0] if len(parts) == 1 else np.concatenate(parts)


def _holds_arrow_numbers(series: Any) -> bool:
    return hasattr(series.dtype, "pyarrow_dtype") and _is_number(series.dtype.pyarrow_dtype)


def _is_number(kind: Any) -> bool:
    types = sys.modules["pyarrow"].types
    return bool(types.is_floating(kind) or types.is_integer(kind) or types.is_boolean(kind))


def _numbers_in(chunk: Any) -> Array:
    name, values, start = str(chunk.type), chunk.buffers()[1], chunk.offset
    if name == "bool":
        packed = np.frombuffer(values, np.uint8, offset=start // 8)
        bits = np.unpackbits(packed, count=start % 8 + len(chunk), bitorder="little")
        return bits[start % 8 :].view(bool)
    dtype = np.dtype(f"{name[0] if 'int' in name else 'f'}{chunk.type.byte_width}")
    return np.frombuffer(values, dtype, len(chunk), start * dtype.itemsize)
