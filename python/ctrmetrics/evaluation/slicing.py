"""Cuts a sample by the values of a column. Each slice keeps its groups in runs."""

from collections.abc import Iterator
from operator import itemgetter
from typing import Any

import numpy as np

from ctrmetrics import _kernels
from ctrmetrics._inputs import Grouping, Ids, plain_values
from ctrmetrics._inputs.containers import Array
from ctrmetrics.uncertainty.sample import Sample


def slices(sample: Sample, origin: Array | None, ids: Ids) -> Iterator[tuple[Any, Sample]]:
    """Yield each value, in sorted order, and its rows. ``origin`` is that of the `Reading`."""
    if not len(sample.clicks):
        return
    cut = _grouping(ids, origin)
    first_rows = cut.first_rows()
    values, order = ids.listed(first_rows if origin is None else origin[first_rows])
    keys = plain_values(values)
    arranged = sample.take(cut.order)
    group_of = None
    if sample.offsets is not None:
        runs = np.arange(len(sample.offsets) - 1, dtype=np.uint32)
        group_of = _kernels.active().take(np.repeat(runs, np.diff(sample.offsets)), cut.order)
    bounds = cut.offsets.tolist()
    del cut
    for index in order.tolist():
        pick = itemgetter(slice(bounds[index], bounds[index + 1]))
        offsets = None if group_of is None else _run_offsets(pick(group_of))
        yield keys[index], arranged.select(pick, offsets)


def _grouping(ids: Ids, origin: Array | None) -> Grouping:
    """Group the sample's rows, which are the caller's rows at ``origin``."""
    if origin is None:
        return ids.group()
    is_numeric = isinstance(ids.keys, np.ndarray) and ids.keys.ndim == 1
    keys = ids.keys if is_numeric else ids.group().codes()
    return Grouping(*_kernels.active().group_rows(_kernels.active().take(keys, origin)))


def _run_offsets(codes: Array) -> Array:
    starts = np.ones(len(codes) + 1, bool)
    np.not_equal(codes[1:], codes[:-1], out=starts[1:-1])
    return starts.nonzero()[0].astype(np.int64, copy=False)
