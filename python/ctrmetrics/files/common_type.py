"""Gives pieces of one column, stored in different types, a type that keeps all their values."""

from collections.abc import Sequence
from contextlib import suppress

import pyarrow as pa
from pyarrow import types


def as_one_type(chunks: Sequence[pa.Array], *, text: bool) -> pa.ChunkedArray | None:
    """The chunks as one column, or ``None`` if no type holds every value exactly."""
    stored = {chunk.type for chunk in chunks}
    if len(stored) == 1:
        return pa.chunked_array(chunks)
    options = [pa.int64(), pa.uint64()] if all(map(types.is_integer, stored)) else []
    options += [pa.large_string(), pa.large_binary()] if text else [pa.float64(), pa.int64()]
    for option in options:
        with suppress(pa.ArrowInvalid, pa.ArrowNotImplementedError):
            return pa.chunked_array([chunk.cast(option) for chunk in chunks])
    return None
