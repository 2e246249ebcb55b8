"""Splits a mean over ranked lists among the rows, for clusters that cut across those lists."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ctrmetrics import _kernels
from ctrmetrics._engine.metrics.statistics.base import mean_of_runs
from ctrmetrics._engine.rows.batch import Batch
from ctrmetrics._engine.rows.roles import CLUSTERS
from ctrmetrics._kernels.interface import Array, ListRows
from ctrmetrics.results import Floats


class RankedLists(NamedTuple):
    """The groups or the queries of one batch that enter a mean."""

    #: For each list: its first row, the end of its rows, its value, and its weight in the mean.
    starts: Array
    ends: Array
    values: Floats
    weights: Floats
    #: For each row of the batch: what its label is worth, and what its position is worth.
    gains: Array
    positions: Array
    #: For each list, the factor between its value and the covariance of those two.
    slopes: Floats


def split_among_rows(
    model: Sequence[RankedLists],
    base: Sequence[RankedLists],
    batch: Batch,
    means: Floats,
    scales: Floats,
) -> Floats:
    """A value for each row, from the runs of a model and those of any baseline.

    If a list lies in one cluster, its rows' weighted values add up to the list's weight, times the
    gap between its value and its slice's ``means``, times its slice's ``scales``.
    """
    lists, values = model[0], mean_of_runs([run.values for run in model])
    base_positions = None
    if base:
        values = values - mean_of_runs([run.values for run in base])
        base_positions = _mean_positions(base)
    lists_in_slice = np.diff(np.searchsorted(lists.starts, batch.offsets))
    deviations = values - means.repeat(lists_in_slice)
    terms = np.column_stack(
        [lists.slopes, deviations, lists.weights * scales.repeat(lists_in_slice)]
    )
    by_row = ListRows(
        *(lists.gains, _mean_positions(model), base_positions),
        *(batch.weights, batch.counts, batch.columns[CLUSTERS]),
    )
    return _kernels.active().split_lists(lists.starts, lists.ends, terms, by_row)


def _mean_positions(runs: Sequence[RankedLists]) -> Array:
    """In the type that the kernel takes."""
    return mean_of_runs([run.positions for run in runs]).astype(np.float32, copy=False)
