"""Ids as the Python values that a user would type to look them up."""

import datetime as dt
import re
from typing import Any

import numpy as np

from ctrmetrics._kernels import Array

_NANOSECONDS = {"s": 10**9, "ms": 10**6, "us": 10**3, "ns": 1}
_EPOCH = dt.datetime(1970, 1, 1, tzinfo=dt.timezone.utc)


def plain_values(values: Array) -> list[Any]:
    """Python's own values in place of numpy's and pandas', and as distinct as those were."""
    if values.dtype.kind in "mMO":
        return [_plain(value) for value in values]
    return list(values.tolist())


def _plain(value: Any) -> Any:
    if isinstance(value, np.datetime64 | np.timedelta64):
        return _plain_time(value)
    if hasattr(value, "to_pydatetime"):
        return value.isoformat() if value.nanosecond else at_fixed_offset(value.to_pydatetime())
    return value.item() if isinstance(value, np.generic) else value


def _plain_time(value: Any) -> Any:
    """A date, time or duration, or its text where Python's types cannot hold it."""
    plain = value.item()
    if isinstance(plain, int) and np.datetime_data(value.dtype)[0] in ("ns", "ps", "fs", "as"):
        rounded = value.astype(f"{value.dtype.kind}8[us]")
        plain = rounded.item() if rounded == value else plain
    return str(value) if isinstance(plain, int) else plain


def clock_time(ticks: int, unit: str, zone: dt.tzinfo | str | None) -> dt.datetime | dt.time | str:
    """A moment in its ``zone``, or without one a time of day. Text, if Python has no such value."""
    microseconds, nanoseconds = divmod(ticks * _NANOSECONDS[unit], 1000)
    try:
        moment = _EPOCH + dt.timedelta(microseconds=microseconds)
        value = (
            moment.time() if zone is None else at_fixed_offset(moment.astimezone(time_zone(zone)))
        )
    except OverflowError:  # Python's years end at 9999, a common stand-in for "never"
        return f"{np.datetime64(microseconds, 'us')}+00:00"
    if not nanoseconds:
        return value
    return re.sub(r"\.\d{6}", rf"\g<0>{nanoseconds:03}", value.isoformat(timespec="microseconds"))


def time_zone(zone: dt.tzinfo | str) -> dt.tzinfo | None:
    from zoneinfo import ZoneInfo  # slow to import, and many programs never need it

    if not isinstance(zone, str):
        return zone
    return dt.datetime.strptime(zone, "%z").tzinfo if zone[0] in "+-" else ZoneInfo(zone)


def at_fixed_offset(moment: dt.datetime) -> dt.datetime:
    """Within one zone, Python takes the two hours that repeat in autumn for equal."""
    offset = moment.utcoffset()
    return moment if offset is None else moment.replace(tzinfo=dt.timezone(offset), fold=0)
