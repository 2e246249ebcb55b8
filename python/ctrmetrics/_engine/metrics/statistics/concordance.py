"""XAUC, the concordance index, of all the rows of a slice and as a mean over groups.

For row i, let m be the share of the weight that has another label, and c the part of that share
which the scores order correctly with row i. XAUC is the mean of c divided by the mean of m.

The variance lower bound comes from a permutation test. If a model moves a row past a share d of
the weight, and the row's label has the midrank r, then c changes by about d (2 r - 1).
"""

from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ctrmetrics import _kernels
from ctrmetrics._engine.metrics.model_rows import ModelRows
from ctrmetrics._engine.metrics.sizes import SliceSizes
from ctrmetrics._engine.metrics.statistics.base import (
    Contrast,
    ContrastRows,
    Estimate,
    Influence,
    Statistic,
    Totals,
    mean_of_runs,
)
from ctrmetrics._engine.metrics.statistics.group_means import (
    GroupMean,
    GroupSums,
    GroupValues,
    WithinGroups,
    sum_runs,
)
from ctrmetrics._engine.metrics.statistics.row_parts import RankedLists
from ctrmetrics._engine.rows.batch import Batch
from ctrmetrics._kernels.interface import Array, Values
from ctrmetrics._kernels.sums import JackknifeSums, RankedGroups
from ctrmetrics._metrics.concordance import ALL_LABELS_EQUAL
from ctrmetrics._metrics.grouped import weights_by
from ctrmetrics._stats.intervals import Bounds, logit_interval
from ctrmetrics._stats.score_test import Score
from ctrmetrics._stats.variance import Variance
from ctrmetrics.results import Floats

# The variance of the labels' ranks is measured in up to so many bins of scores, and each bin has at
# least so many positives on average.
_MAX_BINS, _MIN_POSITIVES = 20, 20


class _Segments:
    """A batch that is cut into its slices or its groups. Only rows of one segment are compared."""

    def __init__(self, batch: Batch, by_group: bool) -> None:
        self.labels, self.clicks = batch.labels, batch.clicks
        self.weights, self.counts = batch.weights, batch.counts
        self.offsets = batch.offsets
        if by_group and batch.groups is not None:
            self.offsets = _kernels.active().code_runs(batch.groups, batch.offsets)

    def total(self, by_row: Floats) -> Floats:
        """Add up each segment's rows."""
        return sum_runs(by_row, self.offsets)

    def repeat(self, by_segment: Array) -> Array:
        """Give each row the value of its segment."""
        return by_segment.repeat(np.diff(self.offsets))

    def centred_ranks(self, values: Array) -> Floats:
        """Each value's midrank within its segment, from -1/2 for the lowest to 1/2."""
        has_rows = np.diff(self.offsets) > 0
        bounds = self.offsets[:-1][has_rows], self.offsets[1:][has_rows]
        kernel = _kernels.active().rank_groups
        ranked = RankedGroups(*kernel(self.clicks, values, self.weights, *bounds, midranks=True))
        return 0.5 - ranked.midranks.astype(np.float64)

    @cached_property
    def shares(self) -> Floats:
        """Each row's share of its segment's weight."""
        ones = np.ones(len(self.labels))
        weights = ones if self.weights is None else self.weights * ones
        return np.asarray(weights / self.repeat(self.total(weights)))

    @cached_property
    def squared_shares(self) -> Floats:
        """The sum of the squared shares of each row's impressions."""
        return self.shares**2 if self.counts is None else self.shares**2 / self.counts

    @cached_property
    def label_ranks(self) -> Floats:
        """The centred rank of each row's label."""
        return self.centred_ranks(self.labels)


class _Pairs:
    """How one run orders the pairs of rows in each segment."""

    def __init__(self, rows: ModelRows, by_group: bool) -> None:
        self.segments = segments = rows.batch.once(_Segments, by_group)
        self._scores = rows.scores
        self.counted = _kernels.active().concordance(
            *(segments.labels, rows.scores, segments.weights, segments.offsets),
            by_row=rows.options.with_variances,
        )

    @cached_property
    def mean_comparable(self) -> Floats:
        """Each segment's mean m."""
        counted, segments = self.counted, self.segments
        return segments.total(segments.shares * counted.comparable) / counted.sizes

    @cached_property
    def _half_mean_weight(self) -> Floats:
        """Each row is one of the two rows of its pairs, and so counts double."""
        return self.segments.repeat(self.mean_comparable * self.counted.sizes / 2)

    @cached_property
    def leverages(self) -> Floats:
        """The share of the comparable pairs that each row is in, over its share of the weight."""
        return self.counted.comparable / self._half_mean_weight

    @cached_property
    def influences(self) -> Floats:
        """Each row's influence on the XAUC, over its share of the weight."""
        expected = self.segments.repeat(self.counted.xauc) * self.counted.comparable
        return np.asarray((self.counted.concordant - expected) / self._half_mean_weight)

    @cached_property
    def score_ranks(self) -> Floats:
        """The centred rank of each row's score."""
        return self.segments.centred_ranks(self._scores)

    def permutation_variance(self, moves: Floats, label_rank_variances: Floats) -> Floats:
        """The variance that moving the rows' ranks adds to each XAUC, if labels fall at random."""
        squared_shares = self.segments.squared_shares
        squares = self.segments.total(squared_shares * moves**2 * label_rank_variances)
        # Labels are drawn without replacement, which matters in small groups.
        correction = 1 - self.segments.total(squared_shares)
        return np.asarray((4 / self.mean_comparable) ** 2 * squares / correction)

    def label_rank_variances(self) -> Floats:
        """For each row, the variance of the labels' ranks among the rows with similar scores."""
        segments = self.segments
        counts = segments.clicks * (1.0 if segments.counts is None else segments.counts)
        bin_counts = np.clip(segments.total(counts) // _MIN_POSITIVES, 1, _MAX_BINS).astype(np.intp)
        row_bin_counts = segments.repeat(bin_counts)
        bins = ((self.score_ranks + 0.5) * row_bin_counts).astype(np.intp)
        bins = bins.clip(max=row_bin_counts - 1) + segments.repeat(bin_counts.cumsum() - bin_counts)
        weight, total, squares = (
            np.bincount(bins, segments.shares * segments.label_ranks**power) for power in range(3)
        )
        return np.asarray(np.maximum(squares / weight - (total / weight) ** 2, 0)[bins])


def _pairs_of(runs: Sequence[ModelRows], *, by_group: bool) -> list[_Pairs]:
    """The pairs of each training run."""
    return [run.once(_Pairs, by_group) for run in runs]


def _difference(model: list[Floats], base: list[Floats]) -> Floats:
    """The mean of the model's runs, minus the mean of the baseline's runs if there are any."""
    return mean_of_runs(model) - mean_of_runs(base) if base else mean_of_runs(model)


class _XaucTerms(NamedTuple):
    """The sums behind the variance of a pooled XAUC."""

    #: The jackknife's variance, and Kish's effective number of its clusters.
    variance: Floats
    effective_n: Floats
    lower_bound: Floats
    #: Sums over impressions, of the products of their influences and their leverages.
    squared_influences: Floats
    influence_leverages: Floats
    squared_leverages: Floats


class Xauc(Statistic[Floats, _XaucTerms]):
    """The XAUC of all the rows of a slice, which is a U-statistic over pairs of rows."""

    has_variance = needs_all_rows = True

    @property
    def why_undefined(self) -> str:
        return ALL_LABELS_EQUAL

    def summarise(self, rows: ModelRows) -> Floats:
        return rows.once(_Pairs, False).counted.xauc

    def estimate(self, totals: Totals[Floats]) -> Estimate:
        return Estimate(totals.sums)

    def influence(self, rows: ModelRows, totals: Totals[Floats]) -> Influence:
        pairs = rows.once(_Pairs, False)
        return Influence(Values("given", pairs.segments.repeat(totals.sums) + pairs.influences))

    def variance_terms(self, jackknife: JackknifeSums, rows: ContrastRows[Floats]) -> _XaucTerms:
        model, base = (_pairs_of(runs, by_group=False) for runs in (rows.model, rows.base))
        first, segments = model[0], model[0].segments
        influences = _difference(*([run.influences for run in side] for side in (model, base)))
        moves = _difference(*([run.score_ranks for run in side] for side in (model, base)))
        label_variances = mean_of_runs([run.label_rank_variances() for run in (*model, *base)])
        products = influences**2, influences * first.leverages, first.leverages**2
        return _XaucTerms(
            *_jackknife(rows.model[0].batch, influences, first.leverages),
            first.permutation_variance(moves, label_variances),
            *(segments.total(segments.squared_shares * product) for product in products),
        )

    def variance(self, terms: _XaucTerms, contrast: Contrast) -> Variance:
        effective_n = np.fmin(terms.effective_n, contrast.effective.rarer_clusters)
        return Variance(terms.variance, terms.lower_bound * contrast.is_difference, effective_n)

    def score(self, terms: _XaucTerms, contrast: Contrast, null: Floats) -> Score:
        excess = contrast.values - null
        moved = 2 * excess * terms.influence_leverages + excess**2 * terms.squared_leverages
        return Score(
            excess,
            terms.squared_influences + moved,
            terms.lower_bound,
            1 / terms.squared_leverages,
            contrast.effective.rarer_impressions,
        )

    def interval(self, values: Floats, variance: Variance, level: float) -> Bounds:
        return logit_interval(values, variance, level)


def _jackknife(batch: Batch, influences: Floats, leverages: Floats) -> tuple[Floats, Floats]:
    """The jackknife variance of each slice, and the effective number of its clusters.

    Leaving out a cluster removes its share of the pairs, which is not its share of the weight.
    """
    slices = batch.once(_Segments, False)
    changes, pair_shares = slices.shares * influences, slices.shares * leverages
    offsets, repeats = batch.offsets, np.ones(len(batch))
    if batch.groups is not None:
        groups = batch.once(_Segments, True)
        changes, pair_shares = groups.total(changes), groups.total(pair_shares)
        offsets, repeats = np.searchsorted(groups.offsets, batch.offsets), np.ones(len(changes))
    elif batch.counts is not None:
        repeats = batch.counts
        changes, pair_shares = changes / repeats, pair_shares / repeats
    clusters = sum_runs(repeats, offsets)
    variance = (1 - 1 / clusters) * sum_runs(repeats * (changes / (1 - pair_shares)) ** 2, offsets)
    effective_n = 1 / sum_runs(repeats * (pair_shares / 2) ** 2, offsets)
    # If one cluster is in about all the pairs, nothing is left without it.
    is_dominated = sum_runs((pair_shares > 1 - 1e-9).astype(np.float64), offsets) > 0
    return variance, np.where(is_dominated, 1, effective_n)


class GroupXauc(GroupMean):
    """The mean XAUC of the groups that have two different labels."""

    member, requirement, of_one_group = "group", "two different labels", "xauc"
    details = ("groups", "coverage")

    def groups(self, rows: ModelRows) -> GroupValues:
        pairs = rows.once(_Pairs, True)
        entering = np.flatnonzero(~np.isnan(pairs.counted.xauc))
        offsets = np.searchsorted(pairs.segments.offsets[entering], rows.batch.offsets)
        sizes = positives = pairs.counted.sizes[entering]
        if rows.options.weighting == "clicks":
            segments = pairs.segments
            positives = sizes * segments.total(segments.shares * segments.clicks)[entering]
        weights = weights_by(rows.options.weighting, positives, sizes)
        detail_sums = np.column_stack([np.diff(offsets), sum_runs(sizes, offsets)])
        return GroupValues(pairs.counted.xauc[entering], weights, offsets, detail_sums)

    def ranked_lists(self, rows: ModelRows) -> RankedLists:
        groups, pairs = rows.once(self.groups), rows.once(_Pairs, True)
        offsets, entering = pairs.segments.offsets, np.flatnonzero(~np.isnan(pairs.counted.xauc))
        return RankedLists(
            *(offsets[entering], offsets[entering + 1], groups.values, groups.weights),
            *(pairs.segments.label_ranks, pairs.score_ranks, 4 / pairs.mean_comparable[entering]),
        )

    def within_groups(self, rows: ContrastRows[GroupSums], values: Floats) -> WithinGroups:
        model, base = (_pairs_of(runs, by_group=True) for runs in (rows.model, rows.base))
        first, segments = model[0], model[0].segments
        moves = _difference(*([run.score_ranks for run in side] for side in (model, base)))
        squared_ranks = segments.label_ranks**2
        rank_variances = segments.repeat(segments.total(segments.shares * squared_ranks))
        entering = ~np.isnan(first.counted.xauc)
        lower_bounds = first.permutation_variance(moves, rank_variances)[entering]
        squared_leverages = segments.total(segments.squared_shares * first.leverages**2)
        squared_shares = np.minimum(squared_leverages[entering], 1)
        if not base:
            return WithinGroups.of(
                [lower_bounds], [values, values, squared_shares], [squared_shares]
            )
        squares = first.permutation_variance(moves, squared_ranks)[entering]
        return WithinGroups.of([lower_bounds], [squares], [squared_shares])

    def weigh_slices(
        self, sizes: SliceSizes, sums: GroupSums | None, weighting: str
    ) -> tuple[Floats, Floats]:
        raise NotImplementedError("the XAUC of one group needs all its rows in one batch")

    def describe(self, detail_sums: Floats, sizes: SliceSizes) -> tuple[Array, ...]:
        count, covered_weight = detail_sums.T
        return count.astype(np.int64), np.minimum(covered_weight / sizes.total_weight, 1)
