"""How concentrated each slice's weight is in a few clusters or impressions."""

from dataclasses import dataclass

import numpy as np

from ctrmetrics import _kernels
from ctrmetrics._engine.estimate.trees import padded
from ctrmetrics._engine.metrics.sizes import EffectiveSizes, SliceSizes, needed_classes
from ctrmetrics._engine.metrics.statistics.group_means import sum_runs
from ctrmetrics._kernels.interface import Array, Clustered
from ctrmetrics._kernels.sums import BOTH, ClusterShares
from ctrmetrics.results import Floats


def _with_total(by_class: Floats) -> Floats:
    """Append a column for both classes together."""
    return np.column_stack([by_class, by_class.sum(axis=1)])


@dataclass(frozen=True, eq=False)
class Concentration:
    """Sums over clusters, with columns for negatives, positives and both.

    It holds shares and not squared weights, because those could overflow.
    """

    weights: Floats
    counts: Floats
    squared_shares: Floats

    @classmethod
    def of(cls, rows: Clustered, weights: Floats) -> "Concentration":
        """Measure whole clusters, whose ``weights`` by slice and class are given."""
        counts, squared_shares = ClusterShares.of(_kernels.active().cluster_sizes(rows, weights))
        return cls(_with_total(weights), counts, np.where(counts > 0, squared_shares, 0))

    @classmethod
    def of_clusters(cls, by_class: Floats, offsets: Array) -> "Concentration":
        """Measure clusters from their weights by class. The ``offsets`` cut them into slices."""

        def by_slice(matrix: Array) -> Floats:
            return np.column_stack([sum_runs(column, offsets) for column in matrix.T])

        weights = _with_total(by_class)
        totals = by_slice(weights)
        shares = np.where(weights > 0, weights / totals.repeat(np.diff(offsets), axis=0), 0)
        return cls(totals, by_slice(np.sign(weights)), by_slice(shares**2))

    def __add__(self, other: "Concentration") -> "Concentration":
        weights, counts, squared_shares = (
            padded(column, len(other.weights))
            for column in (self.weights, self.counts, self.squared_shares)
        )
        total = weights + other.weights
        divisor = np.where(total > 0, total, 1)
        ours = (weights / divisor) ** 2 * squared_shares
        theirs = (other.weights / divisor) ** 2 * other.squared_shares
        return Concentration(total, counts + other.counts, ours + theirs)

    @property
    def effective(self) -> Floats:
        """Kish's effective number of clusters."""
        return np.where(self.counts > 0, 1 / self.squared_shares, 0)


def effective_sizes(
    sizes: SliceSizes,
    by_impression: Concentration | None,
    by_group: Concentration | None,
    *,
    has_numeric_labels: bool,
) -> EffectiveSizes:
    """Without weights, every impression counts in full. Without groups, each is a cluster."""
    counts = _with_total(sizes.impressions)
    impressions = counts if by_impression is None else by_impression.effective
    clusters, groups = impressions, np.full(sizes.slices, np.nan)
    if by_group is not None:
        clusters, counts = by_group.effective, np.ascontiguousarray(by_group.counts)
        groups = clusters[:, BOTH]
    classes = needed_classes(has_numeric_labels=has_numeric_labels)
    rarer = (by_class[:, classes].min(axis=1) for by_class in (impressions, clusters))
    return EffectiveSizes(impressions, clusters, counts, groups, *rarer)
