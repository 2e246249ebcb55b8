"""Statistics that are a weighted mean of a value in [0, 1] for each group."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ctrmetrics import _kernels
from ctrmetrics._kernels.interface import Array, Clustered, Side, Term, Values
from ctrmetrics._metrics.batch import ModelRows
from ctrmetrics._metrics.statistics.base import Estimate, Ranking, SliceSizes, Statistic
from ctrmetrics._stats.intervals import Bounds, logit_interval
from ctrmetrics._stats.noise import Noise
from ctrmetrics.results import Floats


class GroupValues(NamedTuple):
    """The groups that enter a mean. Those of slice s are ``offsets[s]`` to ``offsets[s + 1]``."""

    values: Floats
    #: What each counts for in the mean, and the weight of its rows.
    weights: Floats
    covered: Floats
    offsets: Array

    def sum_by_slice(self, by_group: Floats) -> Floats:
        sums, is_held = np.zeros(len(self.offsets) - 1), np.diff(self.offsets) > 0
        sums[is_held] = np.add.reduceat(by_group, self.offsets[:-1][is_held])
        return sums

    def variance_of_mean(self, variances: Floats, totals: Floats) -> Floats:
        """For each slice, whose weight is among the ``totals``, if the groups are independent."""
        parts = totals.repeat(np.diff(self.offsets))
        np.square(np.divide(self.weights, parts, out=parts), out=parts)
        return self.sum_by_slice(np.multiply(parts, variances, out=parts))


@dataclass(frozen=True, eq=False)
class GroupSums:
    """For each slice. Means and shares cannot overflow, as sums of weights squared could."""

    mean: Floats
    weight: Floats
    squared_shares: Floats
    count: Floats
    covered: Floats

    @classmethod
    def of(cls, groups: GroupValues) -> "GroupSums":
        means = _kernels.active().group_means(groups.values, groups.weights, groups.offsets)
        mean, weight, squares = means.T
        return cls(
            mean, weight, squares, np.diff(groups.offsets), groups.sum_by_slice(groups.covered)
        )

    def __add__(self, other: "GroupSums") -> "GroupSums":
        weight = self.weight + other.weight
        ours, theirs = (each.weight / np.where(weight > 0, weight, 1) for each in (self, other))
        return GroupSums(
            ours * self.mean + theirs * other.mean,
            weight,
            ours**2 * self.squared_shares + theirs**2 * other.squared_shares,
            self.count + other.count,
            self.covered + other.covered,
        )

    def variance(self, groups: GroupValues, centres: Floats) -> Floats:
        """These groups' part in the jackknife variance of a mean over them and all the others."""
        rows = Clustered(
            np.zeros(len(groups.values), bool), groups.weights, None, None, groups.offsets
        )
        totals = np.column_stack([self.weight, np.zeros(len(centres))])
        term = Term(
            Side(0, Values("given", groups.values)), None, centres.repeat(2).reshape(-1, 2), "rows"
        )
        counts = self.count.astype(np.float64).repeat(3).reshape(-1, 3)
        return _kernels.active().jackknife(rows, totals, counts, (None, None), [term])[0][:, 2]


@dataclass(frozen=True)
class GroupMean(Statistic):
    """Groups are independent, so each is one cluster."""

    #: A batch's groups that enter the mean.
    groups: Callable[[ModelRows], GroupValues]
    #: For each of them, the variance of two models' difference if its clicks fell at random, by
    #: the chances that the models give.
    floors: Callable[[ModelRows, ModelRows], Floats]
    #: The metric of ungrouped rows that gives a value to a group too large for one batch.
    within: str
    #: What a group must have to enter it, such as ``"a click"``.
    entry: str

    details = ("groups", "coverage")

    def summarise(self, model: ModelRows) -> GroupSums:
        return GroupSums.of(model.once(self.groups))

    def estimate(self, sums: GroupSums, sizes: SliceSizes, ranking: Ranking | None) -> Estimate:
        coverage = np.minimum(sums.covered / sizes.weights.sum(axis=1), 1)
        details = dict(zip(self.details, (sums.count, coverage), strict=True))
        return Estimate(np.where(sums.count > 0, sums.mean, np.nan), details)

    def interval(self, values: Floats, noise: Noise, level: float) -> Bounds:
        return logit_interval(values, noise, level)
