"""The slice test against its definition, and a quick sample of its simulations."""

from functools import partial

import numpy as np
import pytest
import textbook
from scipy import optimize, stats
from simulations import grid, power, slice_cases, traffic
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


@pytest.mark.parametrize("has_groups", [False, True])
@pytest.mark.parametrize("label", [False, True])
@pytest.mark.parametrize("shift", [-1, 0, 0.1, 3])
def test_a_slice_of_one_class_gets_the_test_of_its_log_loss(shift, label, has_groups):
    log = textbook.make_log(rows=3000, users=400)
    by = log.users % 4
    old = np.where(by == 0, -6.0, traffic.logit(log.old))
    sign = -1 if label else 1
    report = ctrmetrics.evaluate(
        (log.y & (by > 0)) ^ label,
        {"old": sign * old, "new": sign * (old + shift * (by == 0))},
        groups=log.users if has_groups else None,
        by=by,
        logits=True,
        require=["slices:normalized_entropy:not-worse", "slices:log_loss:not-worse"],
    )
    assert [check.passed for check in report.checks] == [shift < 3] * 2
    assert "of 4 tested slices" in report.checks[0].reason
    assert report.slices["slice"][0].comparisons["new"].get("normalized_entropy") is None
    assert ("labels are all the same" in report.to_text(width=200)) == (shift == 3)
    assert "n/a (" not in report.to_text(width=200)


def test_a_limit_on_the_rmse_is_the_squared_limit_on_the_brier_score():
    log = textbook.make_log(rows=3000, users=400)
    limits = np.sqrt(np.mean((log.new - log.y) ** 2)) * np.linspace(0.85, 1, 61)
    # Without groups there is no design effect, and so the two metrics' caps play no part.
    of_rmse, of_brier = (
        [
            check.passed
            for check in ctrmetrics.evaluate(
                log.y, log.new, by=log.users % 4, require=[f"slices:{name}<={x}" for x in numbers]
            ).checks
        ]
        for name, numbers in (("rmse", limits), ("brier_score", limits**2))
    )
    assert of_rmse == of_brier
    assert {*of_rmse} == {False, True}


def rare_clicks_with_shared_errors(source, rng):
    """Equal models, with an error for each day or run. They hardly differ in slice 0's rows."""
    by, day = np.arange(8).repeat(1500), rng.integers(7, size=12_000)
    truth = rng.normal(-6.8, 0.5, len(by))
    clicks = rng.random(len(by)) < sigmoid(truth)
    runs = {name: [f"{name}0", f"{name}1"][: 1 + (source == "runs")] for name in ("old", "new")}
    models = {}
    for names in runs.values():
        logits = truth + np.where(by == 0, 0.01, 0.3) * rng.standard_normal(len(by))
        for name in names:
            models[name] = logits + rng.normal(0, 0.05, 8)[by if source == "runs" else day]
    options = {"runs": runs} if source == "runs" else {"clusters": day}
    options |= {"by": by, "logits": True, "metrics": "mae", "require": "slices:mae:not-worse"}
    return ctrmetrics.evaluate(clicks, models, **options).checks[0]


@pytest.mark.usefixtures("_needs_the_extension")
@pytest.mark.parametrize("source", ["days", "runs"])
def test_shared_errors_count_in_the_mae_of_slices_with_hardly_a_click(source):
    simulate = partial(rare_clicks_with_shared_errors, source)
    assert slice_cases.failure_rate(simulate, 200) <= grid.ALLOWED_RATE


@pytest.mark.usefixtures("_needs_the_extension")
def test_a_noisy_slice_of_twenty_clicks_is_found_with_users():
    runs = 40
    found = power.finds_the_bad_slice(*power.BAD_SLICES["users"], runs) * runs
    assert found >= allowed_failures(runs, 0.75)[0]


@pytest.mark.parametrize("broken_slices", [1, 2, 6])
def test_slices_with_the_same_fault_do_not_excuse_one_another(broken_slices):
    rng = np.random.default_rng(0)
    user, truth = rng.integers(240, size=24_000), rng.normal(-2, 1, 24_000)
    by, old = user // 40, sigmoid(truth)
    new = np.where((by < broken_slices) & (user % 10 == 0), 0.99, old)
    clicks, models = rng.random(24_000) < old, {"old": old, "new": new}
    report = ctrmetrics.evaluate(clicks, models, groups=user, by=by, require=slice_cases.LOG_LOSS)
    assert report.checks[0].reason.startswith(f"it fails in {broken_slices} of 6 tested slices")


@pytest.mark.usefixtures("_needs_the_extension")
def test_users_who_never_click_share_their_errors_too():
    def simulate(rng):
        """Slice 0 has twelve users. Both models wrongly expect them to click."""
        user = np.r_[np.arange(12).repeat(100), np.arange(12, 412).repeat(20)]
        by, truth = np.where(user < 12, 0, 1 + user % 4), rng.normal(-2, 0.5, len(user))
        clicks = (rng.random(len(user)) < sigmoid(truth)) & (by > 0)
        models = {name: truth + rng.normal(0, 0.5, 412)[user] for name in ("old", "new")}
        options = {"groups": user, "by": by, "logits": True, "metrics": "log_loss"}
        return ctrmetrics.evaluate(clicks, models, require=slice_cases.LOG_LOSS, **options).checks[
            0
        ]

    # Such users are a known limit of the cap, which the reason must then name.
    rng = np.random.default_rng(0)
    checks = [simulate(rng) for _ in range(200)]
    is_unexplained = [not (check.passed or "the cap" in check.reason) for check in checks]
    assert np.mean(is_unexplained) <= grid.ALLOWED_RATE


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


@pytest.mark.parametrize("users", range(30, 40))
def test_slices_whose_users_click_once_lend_no_correlation(users):
    """Their clicks share nothing, although rounding can put a hair over one click in each user."""
    rng, rows = np.random.default_rng(users), np.arange(4 * 10 * users)
    groups, by = rows // 10, rows // (10 * users)
    y = (rows % 10 == 0) | ((rows % 50 == 1) & (by == 0))
    old = y + rng.normal(size=len(y))
    # A user's rows move together, so the variance by user exceeds that of independent rows.
    new = old + rng.normal(0, 0.5, 4 * users)[groups] * np.where(y, 1, -1)
    report = ctrmetrics.evaluate(y, {"old": old, "new": new}, groups=groups, by=by, metrics="auc")

    (slices,) = report.slices.values()
    difference = slices[0].comparisons["new"].auc
    by_jackknife = stats.t.ppf((1 + difference.level) / 2, users - 1) * difference.stderr
    assert difference.delta - difference.low == pytest.approx(by_jackknife, rel=0.5)


@pytest.mark.parametrize("seed", range(6))
def test_the_unit_of_the_weights_changes_no_interval_if_each_user_has_one_row(seed):
    log, rng = textbook.make_log(rows=600), np.random.default_rng(seed)
    by, weights = rng.integers(6, size=600), rng.random(600) + 0.1
    options = {"groups": np.arange(600), "by": by, "metrics": ["auc", "mae"]}
    first, second = (
        ctrmetrics.evaluate(
            log.y, {"old": log.old, "new": log.new}, sample_weight=unit * weights, **options
        ).to_columns()
        for unit in (1, 3)
    )
    for name in ("auc_delta_low", "mae_delta_low"):
        np.testing.assert_allclose(*(np.array(part[name], float) for part in (first, second)))
