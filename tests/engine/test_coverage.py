"""A short run of the simulation of coverage and false verdicts."""

import interval_coverage as bench
import pytest
from scipy import stats

import ctrmetrics

RUNS = 400


@pytest.fixture(autouse=True)
def _needs_the_extension():
    if ctrmetrics.backend() != "rust":
        pytest.skip("the numpy backend takes minutes over these runs")


def luck(share, runs):
    """The shares that so many runs give in all but one try of a thousand."""
    return [count / runs for count in stats.binom.interval(0.999, runs, share)]


@pytest.mark.parametrize(
    "name", ["independent rows", "user effects, weights", "user effects, heavy ties"]
)
def test_intervals_cover_the_truth(name):
    shares, _, _ = bench.coverage(bench.SCENARIOS[name], RUNS, population_users=10_000)
    low, high = luck(0.95, RUNS)
    assert {name: share for name, share in shares.items() if not low <= share <= high} == {}


def test_plain_delong_fails_under_user_effects():
    shares, _, _ = bench.coverage(
        bench.SCENARIOS["user effects, without `groups`"], RUNS, 0, 10_000
    )
    assert shares["AUC difference"] < luck(0.95, RUNS)[0]


@pytest.mark.parametrize("name", ["24 slices of users with effects", "24 slices of about 5 clicks"])
def test_equal_models_seldom_get_a_verdict_in_any_slice(name):
    ours, unadjusted, _ = bench.false_verdicts(*bench.EQUAL_MODELS[name], runs=100)
    assert ours <= luck(0.05, 100)[1] < unadjusted
