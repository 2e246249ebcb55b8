"""The variances of means over rows that are independent only from one cluster to the next."""

import math
from typing import NamedTuple

from ctrmetrics import _kernels
from ctrmetrics._inputs.containers import Array

# With fewer, clustered variances fail: where one user held 87% of the rows, a 95% interval
# covered the truth in 62% of runs.
MIN_EFFECTIVE_GROUPS = 30
# Thirty equal groups must count as thirty, however their shares were rounded.
_COUNT_DECIMALS = 8


class Spread(NamedTuple):
    """How some of the rows are spread over the clusters."""

    clusters: int
    #: The number of equal clusters that would be as informative: (sum n)^2 / sum n^2.
    effective: float
    largest_share: float

    @property
    def correction(self) -> float:
        """Makes up for measuring the clusters from their own mean."""
        return self.clusters / (self.clusters - 1)

    def shortage(self, groups: str) -> str | None:
        """Why these are too few ``groups`` for a variance, or ``None`` when they are enough."""
        if self.effective >= MIN_EFFECTIVE_GROUPS:
            return None
        return (
            f"the {groups} count as {math.floor(10 * self.effective) / 10:g} of equal size, and "
            f"{MIN_EFFECTIVE_GROUPS} are needed (the largest has a share of "
            f"{100 * self.largest_share:.3g}%)"
        )


class Covariance(NamedTuple):
    """Of the gap between a model's metric and its base's, and of the base's metric."""

    gap: float
    gap_with_base: float
    base: float


class Clusters:
    """Rows in clusters: the runs between ``offsets``, or single rows when there are none.

    ``totals`` is the weight of the clicks and of the non-clicks. Weights are sampling weights, so
    only their shares matter.
    """

    def __init__(
        self,
        clicks: Array,
        weights: Array | None,
        offsets: Array | None,
        totals: tuple[float, float],
    ) -> None:
        self._layout = clicks, weights, offsets, totals
        self._grouped = offsets is not None
        self._totals = totals
        if weights is None and offsets is None:
            spreads = [Spread(int(n), n, 1 / (n or 1)) for n in (*totals, sum(totals))]
        else:
            spreads = [
                Spread(count, round(1 / squares, _COUNT_DECIMALS) if count else 0.0, largest)
                for count, squares, largest in _kernels.active().census(*self._layout)
            ]
        self.positives, self.negatives, self.rows = spreads
        #: The effective number of independent looks at the rarer class.
        self.evidence = min(self.positives.effective, self.negatives.effective)
        #: Why no variance of a metric of both classes can be had, or ``None``.
        self.obstacle = self._obstacle()

    def _obstacle(self) -> str | None:
        if self._grouped and self.rows.clusters and (shortage := self.rows.shortage("groups")):
            return shortage
        for spread, name in ((self.positives, "click"), (self.negatives, "non-click")):
            if not spread.clusters:
                return f"there are no {name}s"
            if spread.clusters == 1:
                return f"one group has every {name}" if self._grouped else f"there is one {name}"
        return None

    def auc_covariance(
        self, placements: Array, auc: float, base: Array | None = None, base_auc: float = 0.0
    ) -> Covariance:
        """Obuchowski's (1997) estimate, which for clusters of one row is DeLong's."""
        gap = auc - base_auc
        factors = self.positives.correction, self.negatives.correction, 2 * self.rows.correction
        return self._combine(factors, placements, base, (gap, gap, base_auc))

    def mean_covariance(
        self, values: Array, mean: float, base: Array, base_mean: float
    ) -> Covariance:
        """For two means over all rows, such as log losses."""
        gap = mean - base_mean
        factors = self._pooled(sum(self._totals))
        return self._combine(factors, values, base, (gap, gap, base_mean))

    def ratio_variance(self, probabilities: Array, ratio: float) -> float:
        """For predicted over observed clicks, by the delta method."""
        factors = self._pooled(self._totals[0])
        return self._combine(factors, probabilities, None, (ratio, 0.0, 0.0)).gap

    def _pooled(self, divisor: float) -> tuple[float, float, float]:
        """The factors that turn the two classes' means into one sum, over ``divisor``."""
        click, other = self._totals[0] / divisor, self._totals[1] / divisor
        factor = self.rows.correction
        return factor * click * click, factor * other * other, 2 * factor * click * other

    def _combine(
        self,
        factors: tuple[float, float, float],
        values: Array,
        base: Array | None,
        centres: tuple[float, float, float],
    ) -> Covariance:
        # The gap is squared row by row: var + var - 2 cov loses every digit on close models.
        sums = _kernels.active().moments(*self._layout, values, base, centres)
        gap, mixed, own = (
            factors[0] * click + factors[1] * other + factors[2] * both
            for click, other, both in zip(*sums, strict=True)
        )
        return Covariance(max(gap, 0.0), mixed, max(own, 0.0))
