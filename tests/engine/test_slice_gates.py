"""The slice test against its definition, and a quick sample of its simulations."""

import numpy as np
import pytest
import textbook
from scipy import optimize, stats
from simulations import grid, slice_cases, traffic
from workloads import sigmoid

import ctrmetrics


@pytest.fixture
def _needs_the_extension():
    if ctrmetrics.backend() != "rust":
        pytest.skip("the numpy backend takes minutes over these runs")


def damaged_log(users_in_slice, damaged_users):
    """Four slices of whole users. The new model overrates some users in slice 0."""
    log, rng = textbook.make_log(rows=3000, users=4 * users_in_slice), np.random.default_rng(1)
    by, is_damaged = log.users % 4, np.isin(log.users, 4 * np.arange(damaged_users))
    shift = rng.normal(0, 0.15, 4 * users_in_slice)[log.users] + 3 * is_damaged
    return log._replace(new=sigmoid(traffic.logit(log.old) + shift)), by


@pytest.mark.usefixtures("backend")
@pytest.mark.parametrize(("users", "damaged", "is_capped"), [(30, 30, False), (3, 1, True)])
def test_a_slice_fails_exactly_up_to_the_margin_that_the_definition_gives(
    users, damaged, is_capped, monkeypatch
):
    # The definition takes the models' own probabilities, however miscalibrated they are.
    monkeypatch.setattr("ctrmetrics._engine.estimate.click_rates._SLACK", np.inf)
    log, by = damaged_log(users, damaged)
    by_definition = textbook.SliceTest(log, by, alpha=0.05 / 4)
    margin = optimize.brentq(by_definition.harm_beyond_critical, 0, 2)
    report = ctrmetrics.evaluate(
        log.y,
        {"old": log.old, "new": log.new},
        groups=log.users,
        by=by,
        metrics="log_loss",
        require=[f"slices:log_loss:not-worse={margin * factor}" for factor in (0.999, 1.001)],
    )
    assert [check.passed for check in report.checks] == [False, True]
    assert ("cap" in report.checks[0].reason) == is_capped


def test_the_grid_covers_every_pair_of_choices():
    cells = np.array(grid.covering_cells(), object)
    for first, second in zip(*np.triu_indices(cells.shape[1], 1), strict=True):
        names = grid.Cell._fields[first], grid.Cell._fields[second]
        possible = len({*cells[:, first]}) * 2 - (names == ("search", "streamed"))
        assert len({*zip(cells[:, first], cells[:, second], strict=True)}) == possible


def allowed_failures(runs, rate):
    """The counts that so many runs give in all but one try of a thousand."""
    return stats.binom.interval(0.999, runs, rate)


@pytest.mark.usefixtures("_needs_the_extension")
@pytest.mark.parametrize("data", grid.SOURCES)
def test_equal_models_seldom_fail_in_a_sample_of_the_grid(data, request):
    if data in traffic.REAL:
        request.getfixturevalue("real_data")
    cell, runs = next(cell for cell in grid.covering_cells() if cell.data == data), 8
    rates = grid.false_failures(cell, grid.conditions_that_hold(cell), runs)
    assert max(rates.values()) * runs <= allowed_failures(runs, grid.ALLOWED_RATE)[1]
    assert np.mean([*rates.values()]) <= 2 * grid.ALLOWED_RATE


@pytest.mark.usefixtures("_needs_the_extension")
@pytest.mark.parametrize("name", slice_cases.REAL_CASES | slice_cases.CASES)
def test_each_case_fails_as_often_as_it_should(name, request):
    if name in slice_cases.REAL_CASES:
        request.getfixturevalue("real_data")
    (simulate, least, most), runs = (slice_cases.REAL_CASES | slice_cases.CASES)[name], 10
    failures = slice_cases.failure_rate(simulate, runs) * runs
    assert allowed_failures(runs, least)[0] <= failures <= allowed_failures(runs, most)[1]


@pytest.mark.usefixtures("_needs_the_extension")
@pytest.mark.parametrize("name", slice_cases.DAMAGE_LEVELS)
def test_worse_damage_never_fails_less_often(name):
    rates = [slice_cases.failure_rate(simulate, 6) for simulate in slice_cases.DAMAGE_LEVELS[name]]
    assert rates == sorted(rates)
    assert rates[0] < rates[-1]
