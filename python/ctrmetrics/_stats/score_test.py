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
# Another slice's labels may have a heavier tail, but they may also be of another size altogether.
# So a slice borrows a benchmark of at most this many times its own squares.
_MOST_BORROWED_SQUARES = 10
# A slice is clearly beyond its cap if it exceeds the cap by this many standard errors of its rows.
# A cap can be smaller than the sampling error, and then many sound slices exceed it by chance.
_CLEAR_STDERRS = 3
# A larger inflation means that the row variance is 0, apart from rounding.
_LARGEST_INFLATION = 1e12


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
    units_beside_cap: Floats | None = None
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
    cap = np.where(score.scale == 0, 0, cap * score.scale) if score.cap is None else score.cap
    design_effect, borrowed_effect = np.ones((2, len(row_variance)))
    df = np.full(len(row_variance), NORMAL_DF)
    for source in sources:
        inflations = _Inflations.of(source, row_variance)
        inflation, source_df = _moderated(inflations, source.null_factor, column_of_slice)
        design_effect += inflation
        df = np.minimum(df, source_df)
        if source.units_beside_cap is not None:
            clear_excess = cap + _CLEAR_STDERRS * np.sqrt(row_variance)
            per_unit = _inflation_per_unit(inflations, score.excess / clear_excess, column_of_slice)
            borrowed_effect += per_unit * np.nan_to_num(source.units_beside_cap)
    row_variance = np.fmin(row_variance, _largest_row_variance(score, column_of_slice))
    shared_variance = row_variance * (design_effect - 1)
    return SliceTest(
        score.excess,
        np.sqrt(row_variance),
        np.sqrt(row_variance + shared_variance),
        np.sqrt(np.clip(score.sum_of_squares, 0, row_variance) + shared_variance),
        np.sqrt(row_variance * borrowed_effect),
        df,
        cap,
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
    borrowed = largest[column_of_slice] / score.independent_units
    # A slice whose labels are all 0 has no benchmark of its own.
    most = np.where(score.benchmark_squares > 0, score.benchmark_squares, np.inf)
    return np.asarray(_BENCHMARK_STDERRS**2 * np.minimum(borrowed, _MOST_BORROWED_SQUARES * most))


class _Inflations(NamedTuple):
    """By how much one source raises each slice's row variance, by that slice's own estimate."""

    ratio: Floats
    #: Both the ratio and its degrees of freedom are 0 where it cannot be estimated.
    df: Floats
    size: Floats

    @classmethod
    def of(cls, source: SharedVariance, row_variance: Floats) -> "_Inflations":
        """Measure a source against the variance of independent rows."""
        # Where the models agree on every row, both variances are 0 and there is nothing to inflate.
        ratio = np.where((row_variance == 0) & (source.extra == 0), 0, source.extra / row_variance)
        is_estimated = (source.df > 0) & (np.abs(ratio) < _LARGEST_INFLATION)
        ratio, df = np.where(is_estimated, [ratio, source.df], 0)
        return cls(ratio, df, np.fmax(source.size, 0))


def _sum_of_others(values: Floats, column_of_slice: Array) -> Floats:
    """For each slice, the sum over the other slices of its column."""
    return np.bincount(column_of_slice, values)[column_of_slice] - values


def _moderated(
    inflations: _Inflations, null_factor: Floats | float, column_of_slice: Array
) -> tuple[Floats, Floats]:
    """One source's part in each slice's design effect, and its degrees of freedom."""
    ratio, df, size = inflations
    terms = df, df * size, df * ratio
    others = [_sum_of_others(term, column_of_slice) for term in terms]
    # In a column of days that are also the clusters, no slice can estimate the source. Such a
    # column borrows from the first entry, which is all rows together.
    of_all_rows = np.array([term[:1] for term in terms])
    others_df, others_size, others_inflation = np.where(df + others[0] > 0, others, of_all_rows)
    correlation = np.where(others_size > 0, np.maximum(others_inflation, 0) / others_size, 0)
    # A slice that happens to lack the few largest users shows too little variance. So its own
    # estimate can only raise the inflation that is typical of its column. It then counts in full,
    # because the inflation can be far larger in a slice whose rows vary little.
    moderated = np.fmax(correlation * size, ratio * null_factor)
    return moderated, df + np.clip(others_df, 0, _BORROWED_DF)


def _inflation_per_unit(
    inflations: _Inflations, excess_in_caps: Floats, column_of_slice: Array
) -> Floats:
    """The other slices' inflation for each informative unit in a group.

    Unlike the intraclass correlation, it is stable when most groups have only one such unit.
    Slices that lie clearly beyond their caps on this slice's side are left out, because they may
    have the same fault, and would then excuse it. An ``excess_in_caps`` above 1 means clearly.
    """
    ratio, df, size = inflations

    def apart_from(side: int) -> Floats:
        counted_df = np.where(side * excess_in_caps > 1, 0, df)
        units = _sum_of_others(counted_df * (1 + size), column_of_slice)
        inflation = _sum_of_others(counted_df * ratio, column_of_slice)
        return np.where(units > 0, np.maximum(inflation, 0) / units, 0)

    return np.where(excess_in_caps > 0, apart_from(1), apart_from(-1))
