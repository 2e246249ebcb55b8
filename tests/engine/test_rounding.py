"""A difference in the last digits of a number must not decide which formula an interval uses."""

import numpy as np
import pytest

import ctrmetrics
from ctrmetrics._stats.intervals import logit_interval
from ctrmetrics._stats.score_test import Score, SharedVariance, slice_test
from ctrmetrics._stats.variance import Variance


@np.errstate(divide="ignore", invalid="ignore")  # As in the engine.
def test_a_row_variance_of_almost_zero_lends_as_little_as_one_of_zero():
    def stderrs_of_other_slices(row_variance):
        squares, ones = np.array([4.0, 2.0, 2.0, row_variance]), np.ones(4)
        score = Score(0 * ones, squares, squares, 100 * ones, 100 * ones)
        runs = SharedVariance(extra=1e-3 * ones, df=2 * ones, size=99 * ones)
        return slice_test(score, [runs], ones, np.array([0, 1, 1, 1])).stderr[1:3]

    assert stderrs_of_other_slices(1e-35) == pytest.approx(stderrs_of_other_slices(0.0))
    assert stderrs_of_other_slices(1e-35) == pytest.approx(np.sqrt(2 + 1e-3))


def test_exactly_one_mistake_gets_one_interval_however_it_is_rounded():
    shares = 11 / 12 + np.array([-2e-16, 0, 2e-16])
    variance = Variance(np.full(3, 0.056**2), np.zeros(3), np.full(3, 12.0))
    low, _ = logit_interval(shares, variance, 0.95)
    assert np.ptp(low) < 1e-12


@pytest.mark.usefixtures("backend")
def test_runs_that_cancel_in_a_list_give_one_standard_error_in_any_order():
    rng = np.random.default_rng(0)
    truth = rng.normal(size=3000)
    clicks = truth + rng.logistic(size=3000) > 1
    scores = {name: truth + rng.normal(size=3000) for name in "abcd"}
    options = {"groups": np.arange(3000) // 3, "clusters": rng.integers(20, size=3000)}
    reports = [
        ctrmetrics.evaluate(clicks, scores, runs={"new": list(order)}, metrics="gauc", **options)
        for order in ("abcd", "dcba", "bdac")
    ]
    stderrs = [report["new"]["gauc_interval"].stderr for report in reports]
    assert stderrs == pytest.approx(stderrs[:1] * 3, rel=1e-6)
