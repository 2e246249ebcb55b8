"""The two-way cluster-robust variance: by group, and by a second column such as the day."""

from typing import Literal, NamedTuple

import numpy as np

from ctrmetrics._engine.estimate.cells import Cells, CellSums
from ctrmetrics._kernels.sums import BOTH
from ctrmetrics._stats.variance import MIN_EFFECTIVE_N, Variance
from ctrmetrics.results import Floats


class TwoWay(NamedTuple):
    """The two one-way variances that join the variance by group."""

    by_cluster: Floats
    by_group_and_cluster: Floats
    #: Kish's effective number of clusters, in the class that has fewer.
    effective_n: Floats
    #: The same among the rows of both classes.
    effective_n_of_rows: Floats

    @classmethod
    def of(
        cls,
        cells: Cells,
        influences: CellSums,
        divisor: Literal["class", "rows", "clicks"],
        needed_classes: list[int],
    ) -> "TwoWay":
        """Square the sums of one term, once all the rows are in."""
        clusters, influences = cells.concentration(), cells.completed(influences)
        return cls(
            cells.variance_by_cluster(influences, clusters.counts, divisor),
            cells.variance_by_group_and_cluster(influences),
            clusters.effective[:, needed_classes].min(axis=1),
            clusters.effective[:, BOTH],
        )

    def scaled(self, factor: Floats | float) -> "TwoWay":
        """The variances of an estimate that is multiplied by this factor."""
        return self._replace(
            by_cluster=self.by_cluster * factor**2,
            by_group_and_cluster=self.by_group_and_cluster * factor**2,
        )

    def widen(self, by_group: Variance) -> Variance:
        """Cameron, Gelbach and Miller's variance, but never less than either one-way variance.

        A slice that is mostly one cluster, such as one day, keeps its variance by group. If all
        the rows are mostly one cluster, their variance is unknown.
        """
        one_way = by_group.jackknife
        two_way = one_way + self.by_cluster - self.by_group_and_cluster
        has_clusters = self.effective_n >= MIN_EFFECTIVE_N
        variance = np.where(has_clusters, np.max([two_way, one_way, self.by_cluster], 0), one_way)
        if not has_clusters[0]:
            variance[0] = np.nan
        cluster_df = np.where(has_clusters, np.fmax(self.effective_n - 1, 1), np.inf)
        return by_group._replace(jackknife=variance, adjusted_df=np.fmin(by_group.df, cluster_df))
