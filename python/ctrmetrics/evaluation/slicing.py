"""Cuts a sample by the values of a column. Each slice keeps its groups in runs."""

from collections.abc import Iterator
from operator import itemgetter
from typing import Any

import numpy as np

from .. import kernels
from ..inputs import Grouping, Ids, ascending
from ..inputs.containers import Array
from ..uncertainty.sample import Sample


def slices(sample: Sample, origin: Array | None, ids: Ids) -> Iterator[tuple[Any, Sample]]:
    """Yield each value, in sorted order, and its rows. ``origin`` is that of the `Reading`."""
    if not len(sample.clicks):
        return
    cut = _grouping(ids, origin)
    first_rows = cut.first_rows()
    values = ids.values_at(first_rows if origin is None else origin[first_rows])
    keys = _plain(values)
    arranged = sample.take(cut.order)
    group_of = None
    if sample.offsets is not None:
        runs = np.arange(len(sample.offsets) - 1, dtype=np.uint32)
        group_of = kernels.active().take(np.repeat(runs, np.diff(sample.offsets)), cut.order)
    bounds = cut.offsets.tolist()
    del cut
    for index in ascending(values).tolist():
        pick = itemgetter(slice(bounds[index], bounds[index + 1]))
        offsets = None if group_of is None else _run_offsets(pick(group_of))
        yield keys[index], arranged.select(pick, offsets)


def _grouping(ids: Ids, origin: Array | None) -> Grouping:
    """Group the sample's rows, which are the caller's rows at ``origin``."""
    if origin is None:
        return ids.group()
    is_numeric = isinstance(ids.keys, np.ndarray) and ids.keys.ndim == 1
    keys = ids.keys if is_numeric else ids.group().codes()
    return Grouping(*kernels.active().group_rows(kernels.active().take(keys, origin)))


def _run_offsets(codes: Array) -> Array:
    starts = np.ones(len(codes) + 1, bool)
    np.not_equal(codes[1:], codes[:-1], out=starts[1:-1])
    return starts.nonzero()[0].astype(np.int64, copy=False)


def _plain(values: Array) -> list[Any]:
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
