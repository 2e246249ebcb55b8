"""The jackknife over clusters whose rows are spread over many batches.

A cell is the rows of one such cluster in one slice. Each batch adds to the cells' sums, and the
sums are squared only when all the rows are in.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import numpy as np

from ctrmetrics import _kernels
from ctrmetrics._engine.estimate.clusters import Concentration
from ctrmetrics._engine.metrics.sizes import SliceSizes
from ctrmetrics._engine.metrics.statistics.group_means import sum_runs
from ctrmetrics._engine.rows.batch import Batch
from ctrmetrics._kernels.interface import Array, Clustered, Models, Predictions, Side, Term, Values
from ctrmetrics._kernels.sums import ClassTotals, ClusterShares, JackknifeSums
from ctrmetrics.results import Floats

# A cell's key has its slice above this many bits, and its cluster below.
_CLUSTER_BITS = 32


@dataclass(frozen=True, eq=False)
class CellSums:
    """Sums for each cell that has any rows, in the order of their rising ``keys``."""

    keys: Array
    by_class: Floats
    #: Sums over the groups inside the cell.
    of_groups: Floats

    def __add__(self, other: "CellSums") -> "CellSums":
        keys = np.union1d(self.keys, other.keys)
        by_class = np.zeros((len(keys), 2))
        of_groups = np.zeros((len(keys), *self.of_groups.shape[1:]))
        for part in (self, other):
            positions = np.searchsorted(keys, part.keys)
            by_class[positions] += part.by_class
            of_groups[positions] += part.of_groups
        return CellSums(keys, by_class, of_groups)


class _RowsByCell(NamedTuple):
    """A batch's rows, sorted by cluster and then by slice. Each cell is one slice of ``rows``."""

    rows: Clustered
    #: Each cell's key, and the order of the cells in which their keys rise.
    keys: Array
    key_order: Array

    def sums(self, by_class: Floats, of_groups: Floats) -> CellSums:
        """Put the cells' sums in the order of their keys."""
        return CellSums(*(column[self.key_order] for column in (self.keys, by_class, of_groups)))


def _by_cluster(batch: Batch, role: str, columns: Iterable[Array | None]) -> Callable[[Any], Any]:
    """Sort some columns by the codes of ``role``. The result gives each column's sorted copy."""
    distinct = {id(column): column for column in columns if column is not None}
    codes, count = batch.columns[role], batch.code_counts[role]
    _, moved = _kernels.active().sort_by_code(codes, count, list(distinct.values()))
    by_id = dict(zip(distinct, moved, strict=True))
    return lambda column: None if column is None else by_id[id(column)]


def _sort_by_cell(batch: Batch, role: str) -> _RowsByCell:
    """The batch is sorted by slice, so a stable sort by cluster makes each cell one run."""
    kernels, columns = _kernels.active(), batch.clustered[:-1]
    given = [column for column in columns if column is not None]
    has_slices = len(batch.offsets) > 2
    if has_slices:
        given.append(kernels.segment_codes(batch.offsets, len(batch)))
    by_cluster, moved = kernels.sort_by_code(batch.columns[role], batch.code_counts[role], given)
    offsets = kernels.code_runs(moved[-1], by_cluster) if has_slices else _distinct(by_cluster)
    keys = np.searchsorted(by_cluster, offsets[:-1], "right") - 1
    if has_slices:
        keys |= moved[-1][offsets[:-1]].astype(np.int64) << _CLUSTER_BITS
    sorted_columns: list[Any] = [None if column is None else moved.pop(0) for column in columns]
    return _RowsByCell(Clustered._make([*sorted_columns, offsets]), keys, np.argsort(keys))


def _distinct(rising: Array) -> Array:
    """Drop the repeats among some offsets."""
    return np.asarray(rising[np.diff(rising, prepend=-1) > 0])


def cell_sizes(batch: Batch, role: str) -> CellSums:
    """Each cell's weight by class, and how many groups have negatives, positives and either."""
    kernels, by_cell = _kernels.active(), batch.once(_sort_by_cell, role)
    rows = by_cell.rows
    totals = ClassTotals.of(kernels.survey(rows.clicks, rows.clicks, rows.weights, rows.offsets))
    groups = ClusterShares.of(kernels.cluster_sizes(rows, totals.weights))
    return by_cell.sums(totals.weights, groups.counts)


class Cells:
    """The cells of one slicing and one column of clusters, once their sizes are known."""

    def __init__(self, role: str, cell_totals: CellSums, sizes: SliceSizes) -> None:
        self._role, self._sizes, self._weights = role, sizes, cell_totals.by_class
        self._keys, slices = cell_totals.keys, cell_totals.keys >> _CLUSTER_BITS
        self._offsets = np.searchsorted(slices, np.arange(sizes.slices + 1))
        self._group_counts = np.column_stack(
            [sum_runs(counts, self._offsets) for counts in cell_totals.of_groups.T]
        )

    def concentration(self) -> Concentration:
        """How concentrated the cells' weight is in a few of them."""
        return Concentration.of_clusters(self._weights, self._offsets)

    def influences(
        self, batch: Batch, predictions: Models, terms: Sequence[Term]
    ) -> list[CellSums]:
        """For each term: each cell's part in the class means, and the variance of its groups."""
        by_cell = batch.once(_sort_by_cell, self._role)
        slices = by_cell.keys >> _CLUSTER_BITS
        sides = [side for term in terms for side in (term.plus, term.minus) if side is not None]
        columns = [run.values for side in sides for run in side.runs]
        columns += [run.scores for runs in predictions for run in runs]
        moved = _by_cluster(batch, self._role, columns)

        def in_cells(side: Side) -> Side:
            return Side(side.model, [Values(run.kind, moved(run.values)) for run in side.runs])

        cell_terms = [
            Term(in_cells(plus), minus and in_cells(minus), centres[slices], divisor)
            for plus, minus, centres, divisor in terms
        ]
        first, second = (
            [Predictions(moved(run.scores), run.logits, run.eps) for run in runs]
            for runs in predictions
        )
        totals = self._sizes.weights[slices], self._group_counts[slices]
        matrices = _kernels.active().jackknife(by_cell.rows, *totals, (first, second), cell_terms)
        by_term = map(JackknifeSums.of, matrices)
        return [by_cell.sums(sums.class_means, sums.variance) for sums in by_term]

    def completed(self, influences: CellSums) -> CellSums:
        """Add zeros for the cells that have no influence, as their rows are all in large groups."""
        count = len(self._keys)
        if len(influences.keys) == count:
            return influences
        return influences + CellSums(self._keys, np.zeros((count, 2)), np.zeros(count))

    def variance_by_cluster(
        self, influences: CellSums, counts: Floats, divisor: Literal["class", "rows", "clicks"]
    ) -> Floats:
        """The cells' part in the jackknife variance over so many clusters in all."""
        totals = self._sizes.weights
        shares = self._weights / totals.repeat(np.diff(self._offsets), axis=0)
        means = np.where(self._weights > 0, influences.by_class / shares, 0)
        side = Side(0, [Values("given", means.ravel())])
        term = Term(side, None, np.zeros(totals.shape), divisor)
        kernel, counts = _kernels.active().jackknife, np.ascontiguousarray(counts)
        (matrix,) = kernel(self._stand_in_rows(), totals, counts, ((), ()), [term])
        return JackknifeSums.of(matrix).variance

    def variance_by_group_and_cluster(self, influences: CellSums) -> Floats:
        """The jackknife variance if each group's rows in each cell were one cluster."""
        return sum_runs(influences.of_groups, self._offsets)

    def _stand_in_rows(self) -> Clustered:
        """Two rows for each cell, one for its negatives and one for its positives."""
        cells = len(self._weights)
        groups = np.arange(2 * cells, dtype=np.uint32) // 2
        labels = np.tile([False, True], cells)
        return Clustered(labels, self._weights.ravel(), None, groups, 2 * self._offsets)
