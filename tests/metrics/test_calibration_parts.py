"""`field_calibration` and `log_loss_parts` against their definitions and scikit-learn."""

import numpy as np
import pandas as pd
import pytest
import workloads
from scipy import stats
from sklearn.isotonic import IsotonicRegression

import ctrmetrics as cm
from ctrmetrics._inputs import read_rows
from ctrmetrics._metrics.ranking import rank


def isotonic_fit(labels, scores, weights=None):
    """Each distinct score's fitted rate, from the lowest score up."""
    fit = rank(read_rows(labels, scores, weights), isotonic=True)
    rates = (fit.pools[:, 1] / fit.pools.sum(axis=1))[::-1]
    return rates[np.searchsorted(fit.pool_edges[::-1], np.unique(scores), "right")]


@pytest.mark.parametrize("is_weighted", [False, True])
@pytest.mark.parametrize("shape", ["ctr", "rare", "tied", "rounded", "spike", "reversed"])
def test_the_isotonic_fit_is_that_of_scikit_learn(backend, shape, is_weighted):
    for rows in (50, 3000, 200_000 if backend == "rust" else 9000):
        labels, scores = workloads.make(shape, rows, np.float64)
        weights = workloads.weights(rows).astype(float) if is_weighted else None
        ranks = np.unique(scores, return_inverse=True)[1].astype(float)
        expected = IsotonicRegression().fit(ranks, labels, weights).predict(np.unique(ranks))
        np.testing.assert_allclose(isotonic_fit(labels, scores, weights), expected, 0, 1e-10)


def test_tied_rows_pool_with_their_whole_weight(backend):
    assert isotonic_fit([0, 1, 1, 0, 0], [0.1, 0.2, 0.2, 0.2, 0.3]).tolist() == [0, 0.5, 0.5]


def test_the_parts_of_a_perfect_fit_are_finite(backend):
    labels, p = [0, 0, 1, 1], [0, 1e-320, 2e-320, 1]
    assert cm.log_loss_parts(labels, p) == pytest.approx((cm.log_loss(labels, p), *[np.log(2)] * 2))


def test_the_parts_add_up_and_recalibrating_removes_the_first(backend):
    labels, p = workloads.make("ctr", 5000, np.float64)
    weights = workloads.weights(5000)
    parts = cm.log_loss_parts(labels, np.log(p), sample_weight=weights, logits=True)
    loss = cm.log_loss(labels, np.log(p), sample_weight=weights, logits=True)
    fitted = IsotonicRegression().fit_transform(p, labels, sample_weight=weights)
    assert parts.miscalibration - parts.discrimination + parts.uncertainty == pytest.approx(loss)
    assert cm.log_loss(labels, fitted, sample_weight=weights) == pytest.approx(loss - parts[0])


def test_the_parts_of_real_predictions(backend, real_data):
    labels, _, p = np.loadtxt(real_data / "ipinyou_predictions.txt", unpack=True)
    expected = 0.0001282308228, 0.0003511396913, 0.0226973862217
    assert cm.log_loss_parts(labels, p) == pytest.approx(expected, abs=1e-13)


def test_a_worked_field(backend):
    labels, p = [1, 1, 1, 0, 0, 0, 0, 0, 1, 0, 1], [0.25] * 4 + [0.5] * 7
    found = cm.field_calibration(labels, p, [*"bbbbaaaa", None, None, "alone"])
    assert (found.mean_square, found.error.value) == pytest.approx((1, 1))
    assert pd.DataFrame(found.to_dict()).fillna("-").to_dict("list") == {
        "values": ["a", "alone", "b", "-"],
        "predicted": [0.5, 0.5, 0.25, 0.5],
        "observed": [0, 1, 0.75, 0.5],
        "rows": [4, 1, 4, 2],
    }


def mean_square(log):
    """From each pair of different users."""
    cells = log.assign(r=log.w * (log.y - log.p), e=log.w * log.p).groupby(["field", "user"]).sum()
    squares, weights = [], []
    for _, own in cells.groupby("field"):
        if len(own) > 1:
            r, e = (np.triu(np.outer(own[name], own[name]), 1).sum() for name in "re")
            squares, weights = [*squares, r / e], [*weights, own.e.sum()]
    return np.average(squares, weights=weights)


def pair_variance(log):
    """The variance of `mean_square` for a calibrated model, which the jackknife counts twice."""
    rows = log.assign(e=log.w * log.p, v=log.w**2 * log.p * (1 - log.p))
    variances, weights = [], []
    for _, users in rows.groupby(["field", "user"]).sum().groupby("field"):
        if len(users) > 1:
            pairs = np.triu(np.outer(users.e, users.e), 1).sum()
            variances.append((users.v.sum() / users.e.sum()) ** 2 / pairs)
            weights.append(users.e.sum())
    return np.square(weights) @ variances / sum(weights) ** 2


@pytest.mark.parametrize("has_groups", [False, True])
def test_the_noise_is_that_of_leaving_out_each_user(backend, has_groups):
    rng, rows = np.random.default_rng(0), 200 if has_groups else 40
    log = pd.DataFrame({"y": rng.random(rows) < 0.4, "p": rng.uniform(0.02, 0.1, rows)}).assign(
        w=rng.uniform(0.5, 2, rows),
        field=rng.geometric(0.4, rows),
        user=rng.integers(30, size=rows) if has_groups else range(rows),
    )
    groups = log.user if has_groups else None
    found = cm.field_calibration(log.y, log.p, log.field, groups=groups, sample_weight=log.w)
    assert found.mean_square == pytest.approx(mean_square(log))

    moves = np.array([mean_square(log[log.user != each]) for each in set(log.user)]) - mean_square(
        log
    )
    variance, df = (moves**2).sum(), (moves**2).sum() ** 2 / (moves**4).sum() - 1
    expected = mean_square(log) + stats.t.ppf(0.975, df) * (variance - pair_variance(log)) ** 0.5
    assert found.error.high**2 == pytest.approx(expected, rel=1e-5)


def test_too_few_clicks_to_pair_do_not_prove_a_model_calibrated():
    labels, field = np.arange(20_000) < 20, np.arange(20_000) % 1000
    error = cm.field_calibration(labels, np.full(20_000, 0.001), field).error
    assert error.value == error.low == 0
    assert error.high > 1


@pytest.mark.parametrize("groups", [None, [1, 1, 2, 2]])
def test_a_field_needs_two_users_with_one_value(backend, groups):
    with pytest.raises(cm.UndefinedMetricError, match="two users"):
        cm.field_calibration([1, 0, 1, 0], [0.5] * 4, groups or [1, 2, 3, 4], groups=groups)


@pytest.mark.parametrize("values", [3, 20_000])
def test_a_large_field_on_any_machine(machines, values):
    log = workloads.log(700_000, values)

    def found(groups):
        each = cm.field_calibration(log["click"], log["old"], log["slice"], groups=groups)
        return each.mean_square, each.error.high

    for groups in (None, workloads.groups("users", 700_000) % 9973):
        (ours,) = {found(groups) for _ in machines()}
        with cm.use_backend("numpy"):
            assert ours == pytest.approx(found(groups), rel=1e-7)


def test_field_calibration_has_no_interval_when_one_user_is_nearly_everything():
    rng = np.random.default_rng(72)
    p = rng.random(265)
    clicks, field, users = (
        rng.random(265) < p / 2,
        rng.integers(7, size=265),
        rng.integers(9, size=265),
    )
    weights = 10.0 ** (12 * rng.random(9) - 6.24)[users]
    for backend in {cm.backend(), "numpy"}:
        with cm.use_backend(backend):
            found = cm.field_calibration(clicks, p, field, groups=users, sample_weight=weights)
        assert found.error.stderr is None


@pytest.mark.parametrize(("count", "third"), [(10_000, "item2"), (10_001, "item10")])
def test_a_field_with_very_many_values_is_sorted_as_plain_text(count, third):
    items = [f"item{number}" for number in range(count)] * 2
    result = cm.field_calibration([0] * count + [1] * count, [0.5] * 2 * count, items)
    assert result.values[2] == third
