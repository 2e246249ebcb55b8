"""Ids as the Python values that a user would type to look them up."""

from typing import Any

import numpy as np

from .containers import Array


def plain_values(values: Array) -> list[Any]:
    """Python's own values in place of numpy's and pandas', and as distinct as those were."""
    if values.dtype.kind in "mM":
        return [_plain_time(value) for value in values]
    if values.dtype.kind != "O":
        return list(values.tolist())
    return [_plain_object(value) for value in values]


def _plain_object(value: Any) -> Any:
    if isinstance(value, np.datetime64 | np.timedelta64):
        return _plain_time(value)
    if hasattr(value, "to_pydatetime"):
        return value.isoformat() if value.nanosecond else value.to_pydatetime()
    return value.item() if isinstance(value, np.generic) else value


def _plain_time(value: Any) -> Any:
    """A date, time or duration, or its text where Python's types cannot hold it."""
    plain = value.item()
    if isinstance(plain, int) and np.datetime_data(value.dtype)[0] in ("ns", "ps", "fs", "as"):
        rounded = value.astype(f"{value.dtype.kind}8[us]")
        plain = rounded.item() if rounded == value else plain
    return str(value) if isinstance(plain, int) else plain
