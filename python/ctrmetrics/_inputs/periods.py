"""Cuts a column of times into periods, by the clock of its own zone."""

import datetime as dt
import re
from collections.abc import Sequence
from contextlib import suppress
from decimal import Decimal
from typing import Any, NamedTuple

import numpy as np

from ctrmetrics import _kernels
from ctrmetrics._inputs.arrow import ArrowColumn, type_of
from ctrmetrics._inputs.containers import (
    among_rows,
    library_of,
    missing_rows,
    select_rows,
    to_numpy,
)
from ctrmetrics._inputs.ids import as_ids
from ctrmetrics._inputs.plain import at_fixed_offset, plain_values, time_zone
from ctrmetrics._inputs.slicing import Slicing
from ctrmetrics._kernels import Array
from ctrmetrics.errors import InputError

_HOUR, _DAY = 3600, 86_400
_SECONDS = {"s": 1, "m": 60, "min": 60, "h": _HOUR, "d": _DAY, "w": 7 * _DAY}
_EPOCH = dt.datetime(1970, 1, 1)
# Periods are counted from a Monday, so that weeks start on one.
_MONDAY = 4 * _DAY
# No zone changes its offset within a quarter of an hour.
_QUARTER = 900
# From 1980 to 2100, in which epoch seconds and milliseconds cannot be taken for each other.
_EPOCH_SECONDS = (315_532_800, 4_102_444_800)
# Python's dates, less a margin for periods and offsets.
_KNOWN_SECONDS = (-61_000_000_000, 253_402_214_400)
_LONGEST_DAYS = 3660
# Only seconds have a fraction, and only a time of day has a zone: the 05 of 2026-01-01-05 is none.
_ISO = re.compile(
    r"\s*(\d{4}-\d\d-\d\d)(?:([T ]\d\d(?::\d\d){0,2})(?:(?<=:..:..)[.,]\d+)?"
    r"(?: ?(?:(Z|UTC)|([-+](?:[01]\d|2[0-3]))(?::?([0-5]\d))?))?)?\s*",
    re.ASCII,
)
_FORMS = "a timestamp, a date, ISO 8601 text, or epoch seconds or milliseconds"


def parse_period(text: str) -> int:
    """The seconds in ``15m``, ``1h`` or the like."""
    found = re.fullmatch(r"([0-9]+) ?([a-z]+)", text.strip()) if isinstance(text, str) else None
    # Unlike `int`, `float` takes any number of digits.
    if not found or found[2] not in _SECONDS or not (count := float(found[1])):
        raise ValueError(f"every must be a period such as 30s, 15m, 1h, 1d or 1w, not {text!r}")
    if (seconds := count * _SECONDS[found[2]]) > _LONGEST_DAYS * _DAY:
        raise ValueError(f"every must be a period of at most {_LONGEST_DAYS}d, not {text!r:.60}")
    return int(seconds)


class _Times(NamedTuple):
    #: Whole seconds from 1970 by the local clock, and how far that is ahead of UTC if it is known.
    local: Array
    offsets: Array | None = None
    zone: dt.tzinfo | None = None


def as_periods(column: Any, argument: str, seconds: int) -> Slicing:
    """A period's value is its start: a date for whole days, and otherwise a datetime."""
    present, kernels = ~missing_rows(column), _kernels.active()
    codes, starts = np.zeros(len(present), np.uint32), []
    if present.any():
        with among_rows(present):
            times = _read(column if present.all() else select_rows(column, present), argument)
            is_known = (times.local > _KNOWN_SECONDS[0]) & (times.local < _KNOWN_SECONDS[1])
            _refuse(~is_known, argument, "lies outside the years that a period can have")
        periods = (times.local - _MONDAY) // seconds
        # The hour that repeats in autumn is two periods, but a day is never cut.
        offsets = times.offsets if seconds <= _HOUR else None
        keys = periods if offsets is None else periods * (2 * _DAY) + offsets
        own, firsts = kernels.number_ids(keys)
        code_of: dict[Any, int] = {}
        for row in firsts.tolist():
            start = _EPOCH + dt.timedelta(seconds=int(periods[row]) * seconds + _MONDAY)
            if offsets is not None:
                start = start.replace(tzinfo=dt.timezone(dt.timedelta(seconds=int(offsets[row]))))
            elif times.zone:
                start = at_fixed_offset(start.replace(tzinfo=times.zone))
            starts.append(
                code_of.setdefault(start if seconds % _DAY else start.date(), len(code_of))
            )
        codes[present] = kernels.take(np.array(starts, np.uint32), own)
        starts = list(code_of)
    codes[~present] = len(starts)
    return Slicing(codes, starts if present.all() else [*starts, None])


def _refuse(is_bad: Array, argument: str, problem: str) -> None:
    if is_bad.any():
        raise InputError(argument, "time", int(is_bad.argmax()), problem)


def _read(column: Any, argument: str) -> _Times:
    zone = getattr(getattr(column, "dtype", None), "tz", None)
    if zone and library_of(column) == "pandas":
        return _in_zone(_whole_seconds(column.array.tz_convert(None).to_numpy()), zone)
    kind, zone = type_of(column)[0:4:3] if isinstance(column, ArrowColumn) else ("", None)
    if not isinstance(column, Sequence) and not kind.endswith(("text", "dictionary")):
        values = to_numpy(column, argument)
        if values.dtype.kind == "M":
            seconds = _whole_seconds(values)
            return _in_zone(seconds, time_zone(zone)) if zone else _Times(seconds)
        if values.dtype.kind in "iuf":
            return _from_epochs(values, argument)
    if kind == "text" and (numbers := column.parse_numbers()) is not None:
        return _from_written_epochs(to_numpy(numbers, argument), argument)
    ids = as_ids(column, argument)
    # Each row's seconds from the time that is parsed for its code.
    later: Any = 0
    if isinstance(ids.keys, ArrowColumn | list):
        codes, firsts, past = _kernels.active().number_hours(ids.keys)
        later = past.astype(np.int64) - past[firsts][codes]
    else:
        codes, firsts = ids.number()
    try:
        local, offsets, zone = _from_values(plain_values(ids.values_at(firsts)), argument)
    except InputError as error:
        raise InputError(argument, error.kind, int(firsts[error.row]), error.problem) from None
    return _Times(local[codes] + later, None if offsets is None else offsets[codes], zone)


def _whole_seconds(times: Array) -> Array:
    return np.asarray(times.astype("M8[s]").view(np.int64))


def _in_zone(utc: Array, zone: Any) -> _Times:
    quarters = utc.clip(*_KNOWN_SECONDS) // _QUARTER
    codes, firsts = _kernels.active().number_ids(quarters)
    start = _EPOCH.replace(tzinfo=dt.timezone.utc)
    moments = (start + dt.timedelta(seconds=_QUARTER * each) for each in quarters[firsts].tolist())
    ahead = [moment.astimezone(zone).utcoffset() or dt.timedelta() for moment in moments]
    offsets = np.array([each.total_seconds() for each in ahead], np.int64)[codes]
    return _Times(utc + offsets, offsets, zone)


def _from_epochs(numbers: Array, argument: str) -> _Times:
    """They are in UTC."""
    if numbers.dtype.kind == "f" and numbers.itemsize < 8:
        _refuse(np.ones(1, bool), argument, f"is a {numbers.dtype}, which rounds times by minutes")
    low, high = _EPOCH_SECONDS
    floats = numbers.astype(np.float64)
    with np.errstate(invalid="ignore"):
        seconds = np.where(floats >= 1000.0 * low, floats // 1000, floats)
    is_bad = ~((seconds >= low) & (seconds < high))
    if not is_bad.any():
        is_bad = _spell_dates(floats)
    problem = (
        f"is {numbers[is_bad.argmax()]!s}, which may be a date in digits, or an epoch in some "
        f"unit; give {_FORMS} from 1980 on"
    )
    _refuse(is_bad, argument, problem)
    return _Times(seconds.astype(np.int64), np.zeros(len(seconds), np.int64), dt.timezone.utc)


def _from_written_epochs(numbers: Array, argument: str) -> _Times:
    """An error then shows a whole number as it was written."""
    is_whole = np.abs(numbers).max() < 2**53 and (numbers == np.floor(numbers)).all()
    return _from_epochs(numbers.astype(np.int64) if is_whole else numbers, argument)


def _spell_dates(numbers: Array) -> Array:
    """Whether all of them also read as YYYYMMDDHH, or all as YYMMDDHHMM."""
    for limits in ([(0, 23), (1, 31), (1, 12)], [(0, 59), (0, 23), (1, 31), (1, 12)]):
        rest = numbers
        for low, high in limits:
            rest, part = np.divmod(rest, 100)
            if not ((part >= low) & (part <= high) & (part % 1 == 0)).all():
                break
        else:
            if ((rest < 100) | ((rest >= 1980) & (rest < 2100))).all():
                return np.ones(1, bool)
    return np.zeros(1, bool)


def _may_be_number(value: Any) -> bool:
    """Python's `float` also takes underscores, and the digits of any script."""
    if isinstance(value, str):
        return value.isascii() and "_" not in value
    return isinstance(value, int | float | Decimal)


def _from_values(values: list[Any], argument: str) -> _Times:
    if all(map(_may_be_number, values)):
        with suppress(ValueError, OverflowError):
            values = np.array(values, np.float64)  # type: ignore[assignment]
    if isinstance(values, np.ndarray):
        return _from_written_epochs(values, argument)
    local, offsets = [], []
    for row, value in enumerate(values):
        text = value.isoformat() if isinstance(value, dt.date) else str(value)
        found = _ISO.fullmatch(text)
        day, clock, utc, hours, minutes = found.groups() if found else [""] * 5
        try:
            local.append((dt.datetime.fromisoformat(day + (clock or "")) - _EPOCH).total_seconds())
        except ValueError:
            raise InputError(argument, "time", row, f"is {value!r:.60}, not {_FORMS}") from None
        ahead = hours and int(hours) * _HOUR + int(hours[0] + (minutes or "0")) * 60
        offsets.append(0 if utc else ahead)
    has_zone = np.array([each is not None for each in offsets])
    _refuse(has_zone != has_zone[0], argument, "and the first time differ in having a zone")
    return _Times(np.array(local, np.int64), np.array(offsets, np.int64) if has_zone[0] else None)
