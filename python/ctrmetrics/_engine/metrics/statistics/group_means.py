"""Statistics that are a weighted mean of one value in [0, 1] for each group."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import numpy as np

from ctrmetrics import _kernels
from ctrmetrics._engine.metrics.model_rows import ModelRows
from ctrmetrics._engine.metrics.sizes import SliceSizes
from ctrmetrics._engine.metrics.statistics.base import (
    Contrast,
    ContrastRows,
    Estimate,
    Influence,
    JackknifeUnits,
    Statistic,
    Totals,
    mean_of_runs,
)
from ctrmetrics._engine.metrics.statistics.row_parts import RankedLists, split_among_rows
from ctrmetrics._kernels.interface import Array, Clustered, Factor, Product, Values
from ctrmetrics._kernels.sums import JackknifeSums, WeightedMeans
from ctrmetrics._stats.intervals import Bounds, logit_interval
from ctrmetrics._stats.score_test import Score
from ctrmetrics._stats.variance import Variance
from ctrmetrics.results import Floats


def sum_runs(values: Floats, offsets: Array) -> Floats:
    """Add up the values from each offset to the next. An empty run gives 0."""
    sums, has_values = np.zeros(len(offsets) - 1), np.diff(offsets) > 0
    sums[has_values] = np.add.reduceat(values, offsets[:-1][has_values])
    return sums


class GroupValues(NamedTuple):
    """The groups that enter a mean. Those of slice s are ``offsets[s]`` to ``offsets[s + 1]``."""

    values: Floats
    #: What each group counts for in the mean.
    weights: Floats
    offsets: Array
    #: One row for each slice, with the sums that the statistic's details come from.
    detail_sums: Floats


@dataclass(frozen=True, eq=False)
class GroupSums:
    """The groups so far, by slice. Means and shares cannot overflow, as squared weights could."""

    mean: Floats
    weight: Floats
    squared_shares: Floats
    count: Floats
    detail_sums: Floats

    @classmethod
    def of(cls, groups: GroupValues) -> "GroupSums":
        """Summarise some groups."""
        kernel = _kernels.active().group_means
        means = WeightedMeans(*kernel(groups.values, groups.weights, groups.offsets).T)
        return cls(*means, np.diff(groups.offsets), groups.detail_sums)

    def __add__(self, other: "GroupSums") -> "GroupSums":
        weight = self.weight + other.weight
        divisor = np.where(weight > 0, weight, 1)
        our_share, their_share = self.weight / divisor, other.weight / divisor
        return GroupSums(
            our_share * self.mean + their_share * other.mean,
            weight,
            our_share**2 * self.squared_shares + their_share**2 * other.squared_shares,
            self.count + other.count,
            self.detail_sums + other.detail_sums,
        )

    def influence(self, groups: GroupValues) -> Influence:
        """Present some of these groups to the jackknife, as one row each and all of one class."""
        labels = np.zeros(len(groups.values), bool)
        units = JackknifeUnits(
            Clustered(labels, groups.weights, None, None, groups.offsets),
            np.column_stack([self.weight, np.zeros(len(self.weight))]),
            self.count.astype(np.float64).repeat(3).reshape(-1, 3),
        )
        return Influence(Values("given", groups.values), units)


class WithinGroups(NamedTuple):
    """How much each group's value could vary, if its independent units were drawn again.

    Those units are the group's clicks for GAUC, and its queries for a top-k metric.
    """

    #: The variance if clicks fell where the models expect them.
    lower_bounds: Product
    #: The sum of the units' squared parts in the value.
    squares: Product
    #: One over the effective number of units.
    squared_shares: Product

    @classmethod
    def of(cls, *products: Sequence[Floats | Factor]) -> "WithinGroups":
        """Each field is the product of some columns. A plain column is taken as it is."""
        return cls._make(
            [column if isinstance(column, Factor) else Factor(column) for column in product]
            for product in products
        )


class GroupTerms(NamedTuple):
    """Sums over groups. All but the first are weighted by each group's squared share."""

    jackknife: Floats
    squared_group_shares: Floats
    #: The fields of `WithinGroups`.
    lower_bound: Floats
    squares: Floats
    squared_shares: Floats
    #: Each group's value times its ``squared_shares``.
    value_shares: Floats


class GroupMean(Statistic[GroupSums, GroupTerms]):
    """A mean over groups. Groups are independent, so each group is one cluster."""

    has_variance = is_proportion = True
    #: What the mean is over, and what such a member needs to enter it, such as ``"a positive"``.
    member: ClassVar[str]
    requirement: ClassVar[str]
    #: The metric that gives one group its value when the group is evaluated as a slice of its own.
    #: ``None`` stands for this same metric.
    of_one_group: ClassVar[str | None] = None

    @abstractmethod
    def groups(self, rows: ModelRows) -> GroupValues:
        """The groups of one batch that enter the mean."""

    @abstractmethod
    def ranked_lists(self, rows: ModelRows) -> RankedLists:
        """The groups or the queries of one batch that enter the mean, with their rows."""

    @abstractmethod
    def within_groups(self, rows: ContrastRows[GroupSums], values: Floats) -> WithinGroups:
        """The variation inside the same groups, whose values or differences are given."""

    @abstractmethod
    def weigh_slices(
        self, sizes: SliceSizes, sums: GroupSums | None, weighting: str
    ) -> tuple[Floats, Floats]:
        """The weights and the detail sums of groups that were each evaluated as a slice."""

    @abstractmethod
    def describe(self, detail_sums: Floats, sizes: SliceSizes) -> tuple[Array, ...]:
        """The arrays of the ``details``."""

    @property
    def why_undefined(self) -> str:
        return f"no {self.member} has {self.requirement}"

    @property
    def group_mean(self) -> "GroupMean":
        return self

    def summarise(self, rows: ModelRows) -> GroupSums:
        return GroupSums.of(rows.once(self.groups))

    def estimate(self, totals: Totals[GroupSums]) -> Estimate:
        sums = totals.sums
        details = zip(self.details, self.describe(sums.detail_sums, totals.sizes), strict=True)
        return Estimate(np.where(sums.count > 0, sums.mean, np.nan), dict(details))

    def influence(self, rows: ModelRows, totals: Totals[GroupSums]) -> Influence:
        return totals.sums.influence(rows.once(self.groups))

    def row_values(self, rows: ContrastRows[GroupSums], means: Floats) -> Floats:
        """A value for each row, whose weighted mean is the deviation of its slice's ``means``."""
        model, base = (list(map(self.ranked_lists, runs)) for runs in (rows.model, rows.base))
        scales = rows.totals.sizes.total_weight / rows.totals.sums.weight
        return split_among_rows(model, base, rows.model[0].batch, means, scales)

    def variance_terms(self, jackknife: JackknifeSums, rows: ContrastRows[GroupSums]) -> GroupTerms:
        groups = rows.model[0].once(self.groups)
        values = mean_of_runs([run.once(self.groups).values for run in rows.model])
        if rows.base:
            values = values - mean_of_runs([run.once(self.groups).values for run in rows.base])
        within = self.within_groups(rows, values)
        return self.terms_of(groups._replace(values=values), within, jackknife, rows.totals.sums)

    @staticmethod
    def terms_of(
        groups: GroupValues, within: WithinGroups, jackknife: JackknifeSums, total: GroupSums
    ) -> GroupTerms:
        """Add up the variation inside some of the ``total``'s groups."""
        kernel, weights = _kernels.active().variance_of_means, np.ascontiguousarray(total.weight)
        terms: list[Product] = [[], *within, [Factor(groups.values), *within.squared_shares]]
        return GroupTerms(
            jackknife.variance, *kernel(terms, groups.weights, groups.offsets, weights).T
        )

    def variance(self, terms: GroupTerms, contrast: Contrast) -> Variance:
        shares = terms.squared_group_shares
        lower_bound = terms.lower_bound * contrast.is_difference
        return Variance(
            terms.jackknife, np.fmax(lower_bound, 0), np.where(shares > 0, 1 / shares, 0)
        )

    def score(self, terms: GroupTerms, contrast: Contrast, null: Floats) -> Score:
        squares = terms.squares - 2 * null * terms.value_shares + null**2 * terms.squared_shares
        units = 1 / terms.squared_shares
        return Score(contrast.values - null, squares, np.fmax(terms.lower_bound, 0), units, units)

    def interval(self, values: Floats, variance: Variance, level: float) -> Bounds:
        return logit_interval(values, variance, level)
