"""Tests every slice of one model, and lists a few distinct ones."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from ctrmetrics import _kernels
from ctrmetrics._engine.decide.search.criteria import Criterion
from ctrmetrics._engine.decide.search.crossings import Crossing, crossed_sums
from ctrmetrics._engine.decide.search.harms import Harms
from ctrmetrics._engine.decide.search.outcomes import ALL, Rows, RunOutcomes, select
from ctrmetrics._engine.estimate.training_runs import TrainingVariance
from ctrmetrics._engine.request import Request
from ctrmetrics._engine.rows.batch import Batch
from ctrmetrics._kernels.interface import Array
from ctrmetrics._kernels.sums import CrossedSquares, CrossedSums
from ctrmetrics._stats.score_test import Score, SharedVariance, slice_test
from ctrmetrics._stats.student import normal_critical_value
from ctrmetrics._stats.variance import family_level
from ctrmetrics.results import Floats, FoundSlice

MOST_FOUND = 5
#: The expected clicks, from different groups, that a slice needs to be tested. With fewer, the
#: normal approximation fails. The slice's own labels play no part, so the choice biases no test.
LEAST_CLICKS = 10
# A miscalibration is not global if a slice with this share of the rows is free of it.
_LARGE_SHARE = 0.1


class Findings(NamedTuple):
    """What the search of one model gives."""

    tested: int
    slices: list[FoundSlice]
    #: The crossing of each slice.
    crossings: list[Crossing]


class _Candidate(NamedTuple):
    """A slice with a significant harm."""

    crossing: Crossing
    cell: int
    #: Its squared harm over its impressions. That is largest for the slice that fits the fault.
    strength: float
    harm: float
    p_value: float


def find_slices(
    batch: Batch, request: Request, model: str, criterion: Criterion, crossings: Sequence[Crossing]
) -> Findings:
    """List the clearest slice, take its rows out, recalibrate, and test the others again."""
    new_round = partial(_Round, batch, request, model, criterion)
    is_kept, is_recalibrated = np.ones(len(batch), bool), True
    search_round = new_round(ALL, None)
    tested, strengths = search_round.screen(crossings)
    listed: list[tuple[_Candidate, int, float]] = []
    while len(listed) < MOST_FOUND:
        candidate = search_round.clearest(strengths, tested)
        if candidate is None:
            break
        is_in = candidate.crossing.is_in(candidate.cell)
        harm = search_round.harms.mean_of(is_in)
        if is_recalibrated and search_round.is_harmed_by_recalibration(is_in, harm):
            is_recalibrated, remaining = False, crossings
        else:
            listed.append((candidate, _impressions(batch, is_in), search_round.delta(is_in, harm)))
            is_kept, remaining = is_kept & ~is_in, list(strengths)
        del search_round  # The next round needs its memory.
        # A recalibration needs rows of both classes.
        can_fit = 0 < np.count_nonzero(batch.clicks & is_kept) < np.count_nonzero(is_kept)
        search_round = new_round(is_kept if is_recalibrated and can_fit else None, is_kept)
        strengths = search_round.screen(remaining, tested)[1]

    # If the other rows are a gain, the total harm is that of the listed slices alone.
    total = sum(candidate.harm for candidate, _, _ in listed)
    total += max(search_round.harms.total, 0) if listed else 0
    slices = [
        FoundSlice(model, crossing.where(cell), size, delta, p_value, harm / total, criterion.key)
        for (crossing, cell, _, harm, p_value), size, delta in listed
    ]
    return Findings(tested, slices, [candidate.crossing for candidate, _, _ in listed])


class _Round:
    """The search among the rows that are in no listed slice."""

    def __init__(
        self,
        batch: Batch,
        request: Request,
        model: str,
        criterion: Criterion,
        fitted: Rows | None,
        is_kept: Array | None,
    ) -> None:
        self._request, self._model, self._criterion = request, model, criterion
        model_runs, base_runs = (
            [criterion.outcomes(run, fitted) for run in request.runs_of([side])]
            for side in (model, request.baseline)
        )
        self.harms = Harms(batch, model_runs, base_runs, is_kept, criterion.centres)

    def screen(
        self, crossings: Sequence[Crossing], tested_before: int = 0
    ) -> tuple[int, dict[Crossing, float]]:
        """Count the testable slices, and keep the crossings in which one may be significant.

        Each such crossing gets an upper bound on the strength of its significant slices. The
        screen uses the variance lower bound alone, which needs no pass over the groups.
        """
        tested, strengths = 0, {}
        by_crossing = crossed_sums(self.harms.terms, crossings)
        for crossing, matrix in zip(crossings, by_crossing, strict=True):
            _, sums = _testable(crossing, matrix)
            tested += len(sums.harm)
            critical = normal_critical_value(self._level(max(tested, tested_before)))
            is_possible = self._signs(sums) * sums.harm > critical * np.sqrt(sums.null_variance)
            if is_possible.any():
                strengths[crossing] = float(_strengths(sums)[is_possible].max())
        return tested, strengths

    def clearest(self, strengths: dict[Crossing, float], tested: int) -> _Candidate | None:
        """The strongest significant slice. Crossings that turn out to have none are removed."""
        best = None
        # The sort is stable, so of two slices with the same rows, the one with fewer columns wins.
        for crossing in sorted(strengths, key=lambda crossing: -strengths[crossing]):
            if best is not None and best.strength >= strengths[crossing]:
                break
            candidate = self._test(crossing, tested)
            if candidate is None:
                del strengths[crossing]
            elif best is None or candidate.strength > best.strength:
                best = candidate
        return best

    def is_harmed_by_recalibration(self, is_in: Array, harm: float) -> bool:
        """Whether these are many rows, and the recalibration causes most of their mean ``harm``.

        The fault then lies in the other rows, which are so many that they moved the recalibration.
        """
        harms, batch = self.harms, self.harms.batch
        has_probabilities = self._request.has_probabilities(self._model, batch.non_probability_runs)
        if not has_probabilities or np.count_nonzero(is_in) < _LARGE_SHARE * len(batch):
            return False
        added = Harms(batch, harms.model, self._runs_as_given()).mean_of(is_in)
        return added * harm > harm**2 / 2

    def delta(self, is_in: Array, harm: float) -> float:
        """The mean ``harm`` of some rows or, for a lone model, that of its predictions as given."""
        if self.harms.base:
            return harm
        return replace(self.harms, model=self._runs_as_given()).mean_of(is_in)

    def _test(self, crossing: Crossing, tested: int) -> _Candidate | None:
        """The strongest significant slice of one crossing, if it has any."""
        harms, request = self.harms, self._request
        cells, sums = _testable(crossing, *crossed_sums(harms.terms, [crossing]))
        kernel = _kernels.active().crossed_squares
        matrix = kernel(harms.terms, harms.batch.groups, crossing.for_kernel)
        squares, signs = CrossedSquares(*matrix[cells].T), self._signs(sums)
        clicks = sums.expected_clicks
        effective_clicks = clicks**2 / (squares.expected_clicks + clicks)
        units = np.where(effective_clicks >= LEAST_CLICKS, np.inf, 0)
        score = Score(signs * sums.harm, squares.harm, sums.null_variance, units, clicks)

        no_cap, one_column = np.full(len(cells), np.inf), np.zeros(len(cells), np.intp)
        test = slice_test(score, self._between_runs(crossing, cells, clicks), no_cap, one_column)
        p_value = test.against_zero(-1, request.level, tested * len(request.challengers)).p_value

        strengths = np.where(
            (score.excess > 0) & (p_value < 1 - request.level), _strengths(sums), 0
        )
        best = int(strengths.argmax())
        if not strengths[best]:
            return None
        strength, harm = float(strengths[best]), abs(float(sums.harm[best]))
        return _Candidate(crossing, int(cells[best]), strength, harm, float(p_value[best]))

    def _between_runs(
        self, crossing: Crossing, cells: Array, clicks: Floats
    ) -> list[SharedVariance]:
        """The variance between training runs in some cells, if either model has several runs."""
        if not self._run_values:
            return []
        sides = []
        for runs, matrices in self._run_values:
            sums = np.hstack([next(crossed_sums(matrix, [crossing])) for matrix in matrices])
            sides.append(TrainingVariance.of(sums[cells, :runs]))
        df = np.full(len(cells), float(sum(side.df for side in sides)))
        return [SharedVariance(np.sum([side.variance for side in sides], axis=0), df, clicks)]

    @cached_property
    def _run_values(self) -> list[tuple[int, Array]]:
        """For each side that has several training runs: their number, and their row values.

        Those weighted values are in matrices of the form that `crossed_sums` takes, with one column
        for each run.
        """
        harms, width, sides = self.harms, len(CrossedSums._fields), []
        for runs in (harms.model, harms.base):
            if len(runs) > 1:
                shape = math.ceil(len(runs) / width), len(harms.batch), width
                matrices = np.zeros(shape, np.float32)
                for number, run in enumerate(runs):
                    values = CrossedSums(*replace(harms, model=[run], base=()).terms.T).harm
                    matrices[number // width, :, number % width] = values
                sides.append((len(runs), matrices))
        return sides

    def _runs_as_given(self) -> list[RunOutcomes]:
        """The model's training runs, without a recalibration."""
        return [self._criterion.outcomes(run, None) for run in self._request.runs[self._model]]

    def _signs(self, sums: CrossedSums) -> Floats:
        """The direction in which each slice's harm is a fault."""
        return np.sign(sums.harm) if self._criterion.is_two_sided else np.ones(len(sums.harm))

    def _level(self, tested: int) -> float:
        """The level of each test, if every challenger has so many."""
        return family_level(self._request.level, tested * len(self._request.challengers))


def _impressions(batch: Batch, is_in: Array) -> int:
    """The number of impressions in some rows."""
    counts = select(batch.counts, is_in)
    return int(np.count_nonzero(is_in) if counts is None else counts.sum())


def _testable(crossing: Crossing, matrix: Floats) -> tuple[Array, CrossedSums]:
    """The slices that expect enough clicks for a test, and their sums."""
    cells = crossing.slices_among(CrossedSums(*matrix.T).expected_clicks >= LEAST_CLICKS)
    return cells, CrossedSums(*matrix.take(cells, axis=0).T)


def _strengths(sums: CrossedSums) -> Array:
    """The strength of each slice, in float32 so that the order of a sum breaks no tie."""
    return np.asarray(sums.harm**2 / sums.impressions, np.float32)
