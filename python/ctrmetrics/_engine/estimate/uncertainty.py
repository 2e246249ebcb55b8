"""Combines all that makes one value, or one difference, uncertain.

The statistic gives the variance of the test set's rows and groups. This module adds the second
column of clusters, the training runs, and the approximation of streamed ranks.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ctrmetrics._engine.estimate.estimates import Estimates, MetricEstimate, VarianceSums
from ctrmetrics._engine.estimate.slice_index import OVERALL
from ctrmetrics._engine.estimate.training_runs import TrainingVariance, add_training_variance
from ctrmetrics._engine.estimate.two_way import TwoWay
from ctrmetrics._engine.metrics.metric import Metric
from ctrmetrics._engine.metrics.sizes import EffectiveSizes, SliceSizes
from ctrmetrics._engine.metrics.statistics.base import Contrast
from ctrmetrics._kernels.sums import BOTH, POSITIVES
from ctrmetrics._stats.paired import difference
from ctrmetrics._stats.score_test import (
    Score,
    SharedVariance,
    SliceTest,
    slice_test,
    with_unseen_extremes,
)
from ctrmetrics._stats.student import NORMAL_DF
from ctrmetrics._stats.variance import MIN_EFFECTIVE_N, Variance
from ctrmetrics.results import Floats

# Groups differ, so some variance between them counts on top of the cap. For that purpose a slice
# has at least this many groups, or one placeholder id for unknown users could excuse any harm.
_FEWEST_GROUPS = 5
# Two effective sizes whose ratio is this close to 1 differ only by rounding.
_ROUNDING = 1e-6


def click_weights(sizes: SliceSizes, effective: EffectiveSizes) -> Floats:
    """The weight of one effective click.

    A slice without clicks takes that of all rows. Without any clicks, it is an impression's weight.
    """
    weights = sizes.weights[:, POSITIVES] / effective.impressions[:, POSITIVES]
    of_all_rows = weights[OVERALL]
    if np.isnan(of_all_rows):
        of_all_rows = sizes.total_weight[OVERALL] / sizes.impressions[OVERALL].sum()
    return np.where(np.isnan(weights), of_all_rows, weights)


def contrast_of(
    values: Floats, sizes: SliceSizes, effective: EffectiveSizes, *, is_difference: bool
) -> Contrast:
    """Describe some values or differences to their statistic."""
    return Contrast(values, is_difference, sizes, effective, click_weights(sizes, effective))


@dataclass(frozen=True, eq=False)
class Uncertainty:
    """One model's values of a metric or, with a ``base``, their differences from the baseline's."""

    estimates: Estimates
    metric: Metric
    sums: VarianceSums
    model: MetricEstimate
    base: MetricEstimate | None

    @classmethod
    def of_value(cls, estimates: Estimates, model: str, metric: Metric) -> "Uncertainty | None":
        """For the model's own value, if the second pass measured it."""
        estimate = estimates.models[model].get(metric.name)
        if estimate is None or estimate.alone is None:
            return None
        return cls(estimates, metric, estimate.alone, estimate, None)

    @classmethod
    def of_difference(
        cls, estimates: Estimates, model: str, metric: Metric
    ) -> "Uncertainty | None":
        """For the model's difference from the baseline, if the second pass measured it."""
        estimate = estimates.models[model].get(metric.name)
        if estimate is None or estimate.paired is None:
            return None
        base = estimates.models[str(estimates.request.baseline)][metric.name]
        return cls(estimates, metric, estimate.paired, estimate, base)

    @cached_property
    def contrast(self) -> Contrast:
        """The values or the differences, with the sizes of their slices."""
        values, table = self.model.estimate.values, self.estimates
        if self.base is not None:
            values = difference(values, self.base.estimate.values)
        return contrast_of(
            values, table.sizes, table.effective, is_difference=self.base is not None
        )

    @cached_property
    def by_group(self) -> Variance:
        """The variance of the test set, clustered by group alone."""
        return self.metric.statistic.variance(self.sums.terms, self.contrast)

    @cached_property
    def variance(self) -> Variance:
        """The variance from all sources."""
        return self._with_other_sources(self.by_group)

    def for_overall_test(self, sign: int = 1) -> Variance:
        """The variance for the paired test on all rows, which is never below the score test's.

        If the rows are independent, that variance is known well, and the test needs no degrees of
        freedom. A loss can then be shown without any clicks. A gain still needs clicks, or labels
        that were all lost would favour whichever model predicts less. ``sign`` is -1 to test the
        baseline against the model.
        """
        variance, nulls = self.by_group, np.zeros(len(self.estimates.slices))
        score = self.metric.statistic.score(self.sums.terms, self.contrast, nulls)
        variance = variance._replace(
            lower_bound=np.fmax(variance.lower_bound, score.sum_of_squares)
        )
        if not self.estimates.request.has_groups:
            is_loss = sign * self.metric.sign * self.contrast.values < 0
            units = np.fmax(variance.effective_n, is_loss * score.independent_units)
            variance = variance._replace(effective_n=units, adjusted_df=nulls + NORMAL_DF)
        variance = self._with_other_sources(variance)
        columns = variance._replace(adjusted_df=variance.df)
        return Variance(*(np.asarray(column)[:1] for column in columns))

    def slice_test(self, null: Floats, run_values: Floats | None = None) -> SliceTest:
        """The score test of each slice against its ``null`` value.

        With ``run_values``, it tests those values of single training runs, and not the runs' mean.
        """
        table, score = self.estimates, self._score(null)
        sources = [*self._clustering_sources(score)]
        if run_values is not None:
            gap = np.nan_to_num(run_values - self.contrast.values) * score.scale
            score = score._replace(excess=score.excess + gap)
        elif self._training:
            variance = sum(part.variance for part in self._training) * score.scale**2
            df = np.full(len(null), float(sum(part.df for part in self._training)))
            units = np.fmax(score.informative_units, score.spread_units)
            sources.append(SharedVariance(np.asarray(variance), df, units))
        reference = null if self.base is None else self.base.estimate.values
        cap = self.metric.slice_cap(reference, table.sizes.click_rates)
        return slice_test(score, sources, cap, table.slices.column_numbers)

    def _clustering_sources(self, score: Score) -> Iterator[SharedVariance]:
        """The variance that rows share through their group, and through their cluster."""
        if self.estimates.request.has_groups:
            all_groups, jackknife = self.estimates.effective.groups, self.by_group.jackknife
            units, groups = _units_and_clusters(score, self.by_group.effective_n, all_groups)
            # A slice that lacks some unusual groups lies far from the null value, and also varies
            # too little. To make up for that, its groups are measured from the null value.
            shift = (score.excess / score.scale) ** 2 / all_groups
            yield _clustering(score, jackknife, units, groups)._replace(
                units_beside_cap=units / np.fmax(groups, _FEWEST_GROUPS),
                null_factor=1 + np.where(jackknife > 0, shift / jackknife, 0),
            )
        two_way = self._two_way
        if two_way is not None:
            sizes = _units_and_clusters(score, two_way.effective_n, two_way.effective_n_of_rows)
            yield _clustering(score, two_way.by_cluster, *sizes)

    def _score(self, null: Floats) -> Score:
        """The statistic's score, with the error of approximate ranks added to its lower bound."""
        score = self.metric.statistic.score(self.sums.terms, self.contrast, null)
        if self._rows_used is not None:
            units = np.fmin(score.independent_units, self._rows_used)
            score = score._replace(independent_units=units)
        if self.base is not None and self.base.alone and self.metric.statistic.is_unbounded:
            baseline = replace(self, sums=self.base.alone, model=self.base, base=None)
            score = score._replace(benchmark_squares=baseline._squares_about_zero)
        if self.base is None and self.metric.statistic.is_proportion:
            score = with_unseen_extremes(score, null)
        if self._approximation_variance is None:
            return score
        return score._replace(lower_bound=score.lower_bound + self._approximation_variance)

    @property
    def _squares_about_zero(self) -> Floats:
        """The sum of the rows' squared parts in a value."""
        impressions = self.estimates.effective.impressions[:, BOTH]
        about_value = self.metric.statistic.score(
            self.sums.terms, self.contrast, self.contrast.values
        )
        return about_value.sum_of_squares + self.contrast.values**2 / impressions

    def _with_other_sources(self, variance: Variance) -> Variance:
        """Add the clusters, the runs and the approximation to the variance by group."""
        if self._rows_used is not None:
            variance = variance._replace(effective_n=np.fmin(variance.effective_n, self._rows_used))
        if self._two_way is not None:
            variance = self._two_way.widen(variance)
        if self._approximation_variance is not None:
            variance = variance._replace(
                lower_bound=variance.lower_bound + self._approximation_variance
            )
        return add_training_variance(variance, self._training)

    @property
    def _sides(self) -> list[MetricEstimate]:
        return [self.model] if self.base is None else [self.model, self.base]

    @property
    def _rows_used(self) -> Floats | None:
        """The effective number of rows behind a value that rests on only some, like a precision."""
        rows = None
        for side in self._sides:
            if side.estimate.weight_share is not None:
                used = side.estimate.weight_share * self.estimates.effective.impressions[:, BOTH]
                rows = np.fmin(np.inf if rows is None else rows, used)
        return rows

    @cached_property
    def _two_way(self) -> TwoWay | None:
        two_way, statistic = self.sums.two_way, self.metric.statistic
        return None if two_way is None else two_way.scaled(statistic.scale(self.estimates.sizes))

    @cached_property
    def _training(self) -> list[TrainingVariance]:
        by_run = (side.run_values for side in self._sides)
        return [TrainingVariance.of(values) for values in by_run if values.shape[1] > 1]

    @property
    def _approximation_variance(self) -> Floats | None:
        variances = [side.estimate.approximation_variance for side in self._sides]
        known_variances = [variance for variance in variances if variance is not None]
        return np.sum(known_variances, axis=0) if known_variances else None


def _units_and_clusters(
    score: Score, informative_clusters: Floats, all_clusters: Floats
) -> tuple[Floats, Floats]:
    """Of the score's two counts of units, the one with more in each cluster, and those clusters."""
    per_cluster = np.fmax(score.informative_units / informative_clusters, 1)
    is_spread = score.spread_units / all_clusters > per_cluster * (1 + _ROUNDING)
    return (
        np.where(is_spread, score.spread_units, score.informative_units),
        np.where(is_spread, all_clusters, informative_clusters),
    )


def _clustering(score: Score, jackknife: Floats, units: Floats, clusters: Floats) -> SharedVariance:
    """What a one-way jackknife over so many effective clusters adds to the variance of rows."""
    # The slice test divides by this number, so a cluster of one unit must get exactly 0.
    other_units = units / clusters - 1
    return SharedVariance(
        jackknife * score.scale**2 * score.null_factor - score.sum_of_squares,
        np.where(clusters >= MIN_EFFECTIVE_N, clusters - 1, 0),
        np.where(other_units < _ROUNDING, 0, other_units),
    )
