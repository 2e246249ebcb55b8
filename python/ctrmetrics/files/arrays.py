"""Moves values between Arrow, numpy and Python by their buffers.

``pa.array``, ``pa.scalar`` and ``to_numpy`` import pandas wherever it is installed, which takes
longer than reading most files. So does passing a Python value to a compute function.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray


def from_numpy(values: NDArray[Any]) -> pa.Array:
    """View contiguous numbers as an Arrow array."""
    kind = pa.from_numpy_dtype(values.dtype)
    return pa.Array.from_buffers(kind, len(values), [None, pa.py_buffer(values)])


def to_numpy(values: pa.Array, dtype: type[np.generic]) -> NDArray[Any]:
    """View an Arrow array of ``dtype`` in numpy. What stands in place of a null is arbitrary."""
    return np.frombuffer(values.buffers()[1], dtype, values.offset + len(values))[values.offset :]


def from_bytes(cells: Sequence[bytes]) -> pa.Array:
    """Copy cells into a binary array."""
    offsets = np.cumsum([0, *map(len, cells)], dtype=np.int32)
    buffers = [None, pa.py_buffer(offsets), pa.py_buffer(b"".join(cells))]
    return pa.Array.from_buffers(pa.binary(), len(cells), buffers)


def first_true(mask: pa.Array | pa.ChunkedArray) -> int:
    """The first row where a mask that holds somewhere holds."""
    import pyarrow.compute as pc

    return int(pc.indices_nonzero(mask)[0].as_py())
