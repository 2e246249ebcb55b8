"""Names for the columns of the matrices that the engine's kernels return.

Each class has one field for each column, or for each pair of columns that is split by class.
Unless a class says otherwise, its arrays have one entry for each slice.
"""

from typing import NamedTuple

import numpy as np

from ctrmetrics._kernels.interface import Array

#: The columns of an array that is split by class. Some arrays have a third, for both together.
NEGATIVES, POSITIVES, BOTH = 0, 1, 2


class ClassTotals(NamedTuple):
    """The result of ``survey``."""

    #: The weight of each class.
    weights: Array
    #: The number of scores outside [0, 1], and the number that are not strictly inside it.
    non_probabilities: Array
    not_inside: Array

    @classmethod
    def of(cls, matrix: Array) -> "ClassTotals":
        """Name the kernel's columns."""
        return cls(np.ascontiguousarray(matrix[:, :2]), matrix[:, 2], matrix[:, 3])


class RankSummaries(NamedTuple):
    """The first result of ``rank_slices``."""

    auc: Array
    average_precision: Array
    #: The lowest score of each calibration bin.
    bin_edges: Array

    @classmethod
    def of(cls, matrix: Array) -> "RankSummaries":
        """Name the kernel's columns."""
        return cls(matrix[:, 0].copy(), matrix[:, 1].copy(), matrix[:, 2:])


class RankedGroups(NamedTuple):
    """The result of ``rank_groups``, with one entry for each group."""

    auc: Array
    positives: Array
    weight: Array
    #: For each row, the share of its group's weight that scores higher. Ties count half.
    midranks: Array


class MixedGroups(NamedTuple):
    """The result of ``mixed_groups``, with one entry for each group that has both classes."""

    starts: Array
    ends: Array
    #: The variance of the group's AUC, divided by the variance of one click's midrank.
    sampling_factors: Array


class ProbabilityTotals(NamedTuple):
    """The result of ``probability_sums``. Each field is a weighted sum over rows."""

    positives: Array
    negatives: Array
    predicted: Array
    squared_error: Array
    log_loss: Array


class BinSums(NamedTuple):
    """The result of ``bin_sums``, with one column for each calibration bin."""

    weight: Array
    positives: Array
    predicted: Array


class ClusterShares(NamedTuple):
    """The result of ``cluster_sizes``, with columns for negatives, positives and both."""

    #: The number of clusters that have any such row.
    counts: Array
    #: The sum of the clusters' squared shares of the weight.
    squared_shares: Array

    @classmethod
    def of(cls, matrix: Array) -> "ClusterShares":
        """Name the kernel's columns."""
        return cls(matrix[:, :3], matrix[:, 3:])


class NullSums(NamedTuple):
    """Sums over rows that give a variance if clicks fall where the models expect them.

    Let p be a row's probability of a click, and q its share of the weight times p. Let f be the
    row's effect, which is how much a click would change its value.
    """

    #: The sums of q, and of q f.
    expected: Array
    expected_effect: Array
    #: The sums of q (1 - p) times 1, f and f^2.
    spread: Array
    spread_effect: Array
    spread_effect_squared: Array
    #: The sum of q (1 - p) times one impression's share of the weight.
    spread_share: Array


class JackknifeSums(NamedTuple):
    """The result of ``jackknife`` for one term.

    An impression's influence is its share of its class, times the deviation of its value from the
    term's centre.
    """

    #: By class, the sum of the influences.
    class_means: Array
    #: The delete-one-cluster jackknife variance.
    variance: Array
    #: By class, the sum of the impressions' squared influences.
    squared_influences: Array
    #: By class, the sum of each impression's influence times its share of the class.
    influence_shares: Array
    under_null: NullSums

    @classmethod
    def of(cls, matrix: Array) -> "JackknifeSums":
        """Name the kernel's columns."""
        under_null = NullSums(*matrix[:, 7:].T)
        return cls(matrix[:, :2], matrix[:, 2], matrix[:, 3:5], matrix[:, 5:7], under_null)


class WeightedMeans(NamedTuple):
    """The result of ``group_means``."""

    mean: Array
    weight: Array
    #: The sum of the groups' squared shares of the weight.
    squared_shares: Array


class EffectVariances(NamedTuple):
    """The result of ``effect_variances``, with one entry for each group."""

    #: The variance of the effect on one row that is drawn as the models expect the clicks.
    expected: Array
    #: The mean squared effect on the rows that were clicked.
    observed: Array


class FieldSums(NamedTuple):
    """The result of ``field_sums``, with one entry for each value of the field."""

    weight: Array
    positives: Array
    predicted: Array
    #: The variance of the positives, if the predictions were the true probabilities.
    predicted_variance: Array
    #: Sums over clusters: of (positives - predicted)^2, and of predicted^2.
    squared_residuals: Array
    squared_predicted: Array


class CrossedSums(NamedTuple):
    """The result of ``crossed_sums`` for one crossing."""

    impressions: Array
    harm: Array
    null_variance: Array
    expected_clicks: Array


class CrossedSquares(NamedTuple):
    """The result of ``crossed_squares``: sums over groups, of the squares of these group totals."""

    harm: Array
    expected_clicks: Array
