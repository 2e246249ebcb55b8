"""The test of one slice: a score test on independent rows, widened by a design effect.

The variance of independent rows is known well even in a slice with few clicks or few users. What
rows share, through their user, their cluster or the training run, is not. So each slice takes at
least the shared variance that is typical of the other slices of its column. Damage can inflate that
estimate, so the amount of harm that it can excuse is capped.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ctrmetrics._kernels.interface import Array
from ctrmetrics._stats.paired import PairedTest, detectable_effect
from ctrmetrics._stats.student import (
    NORMAL_DF,
    critical_value,
    normal_critical_value,
    two_sided_p,
)
from ctrmetrics._stats.variance import family_level
from ctrmetrics.results import Floats

# The most degrees of freedom that a slice borrows from the other slices of its column.
_BORROWED_DF = 15
# One degree of freedom must count as one, however it was rounded.
_LEAST_DF = 1 - 1e-9
# A difference of two equally variable quantities has at most twice the standard error of either.
# This is twice as much again, because a sample from a heavy tail understates its variance.
_BENCHMARK_STDERRS = 4


class Score(NamedTuple):
    """How far an estimate lies above its null value, as a sum of parts of independent units."""

    excess: Floats
    #: The sum of the squared parts. They are not centred, as they have mean 0 under the null.
    sum_of_squares: Floats
    #: The variance if clicks fell where the null hypothesis expects them.
    lower_bound: Floats
    #: The effective number of parts. The z statistic cannot exceed its square root.
    independent_units: Floats
    #: The effective number of units that carry the information, such as the clicks.
    informative_units: Floats
    #: The ``excess`` that one unit of the metric amounts to.
    scale: Floats | float = 1.0
    #: The cap on the scale of ``excess``, if the statistic sets its own.
    cap: Floats | None = None
    #: How many times larger the variance is at the null value than at the estimate.
    null_factor: Floats | float = 1.0
    #: If one extreme prediction can inflate ``sum_of_squares`` without limit: the sum of squares of
    #: a quantity that is as large under the null hypothesis, and that the model cannot inflate.
    benchmark_squares: Floats | None = None
    #: Like ``informative_units``, but for information that is spread over all the rows. Clicks
    #: that were expected and did not occur are such information.
    spread_units: Floats | float = 0.0


class SharedVariance(NamedTuple):
    """One source of variance that the rows of a slice share: groups, clusters or training runs."""

    #: The variance that the source adds to that of independent rows. It may be negative.
    extra: Floats
    #: Its degrees of freedom, which are 0 where it cannot be estimated.
    df: Floats
    #: How many other informative units each one shares the source with.
    size: Floats
    #: The informative units in each group, for a source whose variance counts on top of the cap.
    units_beside_cap: Floats | float = 0.0
    #: How many times larger ``extra`` is at the null value. Other slices do not borrow this factor.
    null_factor: Floats | float = 1.0


class SliceTest(NamedTuple):
    """All that is needed to test each slice against its null value, at any level."""

    excess: Floats
    #: The standard error of independent rows, and the one that includes the design effect.
    row_stderr: Floats
    stderr: Floats
    #: The same without the lower bound. Only this one is estimated, and needs Student's t.
    observed_stderr: Floats
    #: The standard error that goes with the cap. The slice's own harm cannot inflate it.
    borrowed_stderr: Floats
    df: Floats
    cap: Floats
    independent_units: Floats
    scale: Floats

    def select(self, entries: Array | slice) -> "SliceTest":
        """The test of some of the slices."""
        return SliceTest(*(column[entries] for column in self))

    def is_testable(self, level: float) -> Array:
        """Where the slice has enough units that some outcome would be significant."""
        has_units = self.independent_units > normal_critical_value(level) ** 2
        return np.asarray(has_units & np.isfinite(self.excess + self.row_stderr))

    def critical_excess(self, level: float) -> Floats:
        """Half the width of the wider of the t and the normal interval, which may be infinite."""
        has_df = self.df >= _LEAST_DF
        critical = critical_value(level, np.where(has_df, np.maximum(self.df, 1), NORMAL_DF))
        by_normal = normal_critical_value(level) * self.stderr
        return np.where(has_df, np.maximum(critical * self.observed_stderr, by_normal), np.inf)

    def capped_excess(self, level: float) -> Floats:
        """The harm beyond which no shared variance is accepted as an excuse."""
        return normal_critical_value(level) * self.borrowed_stderr + self.cap

    def against_zero(self, sign: int, level: float, tests: int) -> PairedTest:
        """The two-sided test of a difference, where ``sign`` turns the difference into a gain.

        The cap applies only to harm, so it never makes a gain significant.
        """
        test_level = family_level(level, tests)
        testable = np.flatnonzero(self.is_testable(test_level) & (self.scale > 0))
        columns = np.full((len(PairedTest._fields), len(self.excess)), np.nan)
        columns[:, testable] = self.select(testable)._two_sided(sign, test_level, tests)
        return PairedTest(*columns)

    def _two_sided(self, sign: int, test_level: float, tests: int) -> PairedTest:
        """`against_zero` for slices that can all be tested."""
        gain = sign * self.excess
        uncapped = self.critical_excess(test_level)
        ends = gain - uncapped, gain + np.fmin(uncapped, self.capped_excess(test_level))
        low, high = np.sort(sign * np.array(ends), axis=0)

        statistics = np.concatenate([gain / self.observed_stderr, gain / self.stderr])
        df = np.concatenate([np.maximum(self.df, 1), np.full(len(gain), NORMAL_DF)])
        p_value = two_sided_p(statistics, df).reshape(2, -1).max(axis=0)
        p_value = np.where((self.df >= _LEAST_DF) & (gain != 0), p_value, 1)
        beyond_cap = np.flatnonzero(-gain > self.cap)
        z = (-gain - self.cap)[beyond_cap] / self.borrowed_stderr[beyond_cap]
        by_cap = two_sided_p(z, np.full(len(z), NORMAL_DF))
        p_value[beyond_cap] = np.minimum(p_value[beyond_cap], by_cap)

        return PairedTest(
            self.stderr,
            low,
            high,
            np.full(len(gain), test_level),
            np.minimum(p_value * max(tests, 1), 1),
            detectable_effect(self.stderr, test_level),
        )


def with_unseen_extremes(score: Score, null: Floats) -> Score:
    """Raise the lower bound of a mean of values in [0, 1], such as reciprocal ranks.

    If the true mean is ``null``, a small sample can lie far below it by missing the rare values
    near 1. Its squares then lack those values too, so this adds the squares of just enough ones
    to restore the mean. A sample that lies above ``null`` gets zeros instead.
    """
    reach = np.where(score.excess < 0, 1 - null, null).clip(0)
    missing_share = np.abs(score.excess) / (np.abs(score.excess) + reach)
    restored = score.sum_of_squares + missing_share * reach**2 / score.independent_units
    return score._replace(lower_bound=np.fmax(score.lower_bound, restored))


def slice_test(
    score: Score, sources: Sequence[SharedVariance], cap: Floats, column_of_slice: Array
) -> SliceTest:
    """Combine a score with its sources of shared variance.

    ``cap`` is in the unit of the metric. Slices borrow from the others of their column.
    """
    row_variance = np.maximum(score.sum_of_squares, score.lower_bound)
    design_effect, borrowed_effect = np.ones((2, len(row_variance)))
    df = np.full(len(row_variance), NORMAL_DF)
    for source in sources:
        inflation, source_df, per_unit = _moderated(source, row_variance, column_of_slice)
        design_effect += inflation
        borrowed_effect += per_unit * np.nan_to_num(source.units_beside_cap)
        df = np.minimum(df, source_df)
    row_variance = np.fmin(row_variance, _largest_row_variance(score, column_of_slice))
    shared_variance = row_variance * (design_effect - 1)
    return SliceTest(
        score.excess,
        np.sqrt(row_variance),
        np.sqrt(row_variance + shared_variance),
        np.sqrt(np.clip(score.sum_of_squares, 0, row_variance) + shared_variance),
        np.sqrt(row_variance * borrowed_effect),
        df,
        np.where(score.scale == 0, 0, cap * score.scale) if score.cap is None else score.cap,
        score.independent_units,
        np.broadcast_to(score.scale, df.shape),
    )


def _largest_row_variance(score: Score, column_of_slice: Array) -> Floats | float:
    """The most that the rows can vary if the model's predictions are like the benchmark.

    Without this limit, one extreme prediction would make all harm in its slice insignificant.
    """
    if score.benchmark_squares is None:
        return np.inf
    # The benchmark's own extreme values could have fallen in any slice of the column.
    largest = np.full(column_of_slice.max() + 1, np.nan)
    np.fmax.at(largest, column_of_slice, score.benchmark_squares * score.independent_units)
    return np.asarray(_BENCHMARK_STDERRS**2 * largest[column_of_slice] / score.independent_units)


def _moderated(
    source: SharedVariance, row_variance: Floats, column_of_slice: Array
) -> tuple[Floats, Floats, Floats]:
    """One source's part in each slice's design effect, and its degrees of freedom.

    The third result is the other slices' inflation for each informative unit in a group. Unlike
    the intraclass correlation, it is stable when most groups have only one such unit.
    """
    # Where the models agree on every row, both variances are 0 and there is nothing to inflate.
    inflation = np.where((row_variance == 0) & (source.extra == 0), 0, source.extra / row_variance)
    is_estimated = (source.df > 0) & np.isfinite(inflation)
    df, inflation = np.where(is_estimated, [source.df, inflation], 0)
    size = np.fmax(source.size, 0)

    def sum_of_others(values: Floats) -> Floats:
        return np.bincount(column_of_slice, values)[column_of_slice] - values

    others = sum_of_others(df), sum_of_others(df * size), sum_of_others(df * inflation)
    # In a column of days that are also the clusters, no slice can estimate the source. Such a
    # column borrows from the first entry, which is all rows together.
    of_all_rows = np.array([[df[0]], [df[0] * size[0]], [df[0] * inflation[0]]])
    others_df, others_size, others_inflation = np.where(df + others[0] > 0, others, of_all_rows)
    correlation = np.where(others_size > 0, np.maximum(others_inflation, 0) / others_size, 0)
    borrowed_df = np.clip(others_df, 0, _BORROWED_DF)
    # A slice that happens to lack the few largest users shows too little variance. So its own
    # estimate can only raise the inflation that is typical of its column. It then counts in full,
    # because the inflation can be far larger in a slice whose rows vary little.
    moderated = np.fmax(correlation * size, inflation * source.null_factor)
    per_unit = np.where(others[0] > 0, np.maximum(others[2], 0) / (others[0] + others[1]), 0)
    return moderated, df + borrowed_df, per_unit
