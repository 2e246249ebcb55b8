"""The optimum: closed forms, published fits and scikit-learn."""

import math

import numpy as np
import pandas as pd
import pytest
from click_logs import draw_clicks, fields_log, numbers_log, peer_fit
from numpy.testing import assert_allclose
from sklearn.linear_model import LogisticRegression as PeerRegression

import ctrmetrics as cm
from ctrmetrics.baseline import ConvergenceWarning, LogisticRegression

pytestmark = pytest.mark.usefixtures("backend")

X_PLAIN = np.array([[0.0], [0], [0], [1], [1], [1]])
Y_PLAIN = [1, 0, 0, 1, 1, 0]


def test_two_groups_have_their_log_odds_and_woolfs_standard_errors():
    model = LogisticRegression(l2=0).fit(X_PLAIN, Y_PLAIN)
    assert_allclose(model.intercept_, [-math.log(2)], rtol=1e-8)
    assert_allclose(model.coef_, [[math.log(4)]], rtol=1e-8)
    assert_allclose(model.intercept_stderr_, [math.sqrt(1 + 1 / 2)], rtol=1e-8)
    assert_allclose(model.stderr_, [[math.sqrt(1 + 1 / 2 + 1 / 2 + 1)]], rtol=1e-8)
    assert model.objective_ == pytest.approx(2 * math.log(27 / 4))


@pytest.mark.parametrize(
    ("shift", "unit"), [(1005, 1), (1.7e9, 1), (1.7e18, 1024), (0, 1e-120), (0, 1e200)]
)
def test_columns_need_no_scaling(shift, unit):
    X = shift + unit * X_PLAIN
    model = LogisticRegression(l2=0).fit(X, Y_PLAIN)
    assert_allclose(model.coef_ * unit, [[math.log(4)]], rtol=1e-8)
    assert_allclose(model.stderr_ * unit, [[math.sqrt(3)]], rtol=1e-8)
    assert_allclose(model.predict_proba(X)[:, 1], [1 / 3] * 3 + [2 / 3] * 3, rtol=1e-8)


@pytest.mark.parametrize("outlier", [1e3, 1e6, 1e9])
def test_a_far_row_that_fits_is_not_taken_for_the_optimum_or_for_separation(outlier):
    model = LogisticRegression(l2=0).fit(np.vstack([X_PLAIN, [outlier]]), [*Y_PLAIN, 1])
    assert_allclose(model.coef_, [[math.log(4)]], rtol=1e-7)


def test_admissions_match_r(real_data):
    frame = pd.read_csv(real_data / "admissions.csv")
    admitted = frame.pop("admit")
    model = LogisticRegression(l2=0, categorical=["rank"]).fit(frame, admitted)
    assert list(model.feature_names_) == ["gre", "gpa", "rank=2", "rank=3", "rank=4"]
    estimates = [-3.989979, 0.002264, 0.804038, -0.675443, -1.340204, -1.551464]
    errors = [1.139951, 0.001094, 0.331819, 0.316490, 0.345306, 0.417832]
    assert_allclose(np.append(model.intercept_, model.coef_), estimates, atol=6e-7)
    assert_allclose(np.append(model.intercept_stderr_, model.stderr_), errors, atol=1e-6)


def test_avazus_four_raw_columns(real_data):
    frame = pd.read_csv(real_data / "avazu_head.csv")
    X = frame[["device_type", "C1", "C15", "C16"]]
    model = LogisticRegression(l2=0).fit(X, frame["click"])
    expected = [-47.292560234, -0.397353136311, 0.047286685836, -0.005638852433, 0.006521886745]
    assert_allclose(np.append(model.intercept_, model.coef_), expected, rtol=1e-6)
    predicted = model.predict_proba(X)[:, 1]
    assert len(set(predicted)) == 15
    assert cm.auc(frame["click"], predicted) == pytest.approx(0.5526993556197694, abs=1e-15)
    assert cm.log_loss(frame["click"], predicted) == pytest.approx(0.4474520467086324, abs=1e-13)


@pytest.mark.parametrize("rows", [300, 40_000], ids=["cold start", "start from a sample"])
@pytest.mark.parametrize("l2", [0, 0.01, 50])
@pytest.mark.parametrize("weighted", [False, True])
def test_numbers_agree_with_scikit_learn(rows, l2, weighted):
    X, y = numbers_log(rows)
    X = X * [1, 30, 0.1, 1] + [0, 0, 0, 20]
    weights = np.random.default_rng(1).exponential(size=rows) if weighted else None
    peer = PeerRegression(C=1 / l2 if l2 else 1e30, solver="newton-cholesky", tol=1e-12)
    peer.fit(X, y, weights)
    model = LogisticRegression(l2=l2).fit(X, y, weights)
    assert_allclose(model.coef_, peer.coef_, rtol=1e-6)
    assert_allclose(model.intercept_, peer.intercept_, rtol=1e-6)
    assert (model.stderr_ is None) == (l2 > 0)


@pytest.mark.parametrize("pages", [30, 900], ids=["whole Hessian", "conjugate gradients"])
@pytest.mark.parametrize(("l2", "weighted"), [(0.05, False), (1, True), (10, False)])
def test_fields_agree_with_scikit_learn(pages, l2, weighted):
    frame, y = fields_log(4000, pages)
    weights = np.random.default_rng(1).exponential(size=len(y)) if weighted else None
    coefficients, intercept, predictions = peer_fit(frame, y, l2, weights)
    model = LogisticRegression(l2=l2).fit(frame, y, weights)
    ours = dict(zip(model.feature_names_, model.coef_[0], strict=True))
    assert ours == pytest.approx(coefficients, abs=1e-6)
    assert_allclose(model.intercept_, intercept, atol=1e-6)
    assert_allclose(model.predict_proba(frame), predictions, atol=1e-7)


def test_an_integer_weight_repeats_a_row_and_zero_deletes_it():
    frame, y = fields_log(1500, 5)
    frame = frame.drop(columns="site")
    repeats = np.random.default_rng(2).integers(0, 4, len(y))
    repeats[frame["hour"] == "h0"] = 0  # the value that would be the reference
    frame.loc[repeats == 0, "price"] = 1e300
    weighted = LogisticRegression(l2=0).fit(frame, y, repeats)
    repeated = LogisticRegression(l2=0).fit(
        frame.loc[frame.index.repeat(repeats)], y.repeat(repeats)
    )
    assert list(weighted.feature_names_) == list(repeated.feature_names_)
    assert_allclose(weighted.coef_, repeated.coef_, rtol=1e-6)
    assert_allclose(weighted.stderr_, repeated.stderr_, rtol=1e-6)


@pytest.mark.parametrize("l2", [1e-9, 1e-3, 1])
def test_a_penalty_holds_separated_classes_where_the_gradient_vanishes(l2):
    x = np.array([-2.0, -1, 1, 2])
    slope = LogisticRegression(l2=l2).fit(x[:, None], x > 0).coef_.item()
    assert (abs(x) / (1 + np.exp(slope * abs(x)))).sum() == pytest.approx(l2 * slope, rel=1e-6)


def test_a_penalty_too_small_to_see_still_fits_a_repeated_column():
    X, y = numbers_log(500, width=1)
    X = X * 1e9 + 1.7e9
    once = LogisticRegression().fit(X, y).predict_proba(X)
    twice = LogisticRegression().fit(np.hstack([X, X]), y).predict_proba(np.hstack([X, X]))
    assert_allclose(twice, once, rtol=1e-7)


@pytest.mark.parametrize("span", [3e8, 1e12])
def test_the_delay_between_two_timestamps_is_found(span):
    rng = np.random.default_rng(0)
    asked, delay = 1.7e12 + rng.integers(span, size=2000), rng.integers(10, size=2000)
    y = draw_clicks(rng, delay / 3 - 2)
    # Each of the two coefficients bears a penalty, which makes twice that of their difference.
    expected = LogisticRegression(l2=2).fit(np.c_[asked, delay], y).objective_
    model = LogisticRegression().fit(np.c_[asked, asked + delay], y)
    # A logit is a difference of terms as large as the span, and has their rounding.
    assert model.objective_ == pytest.approx(expected, rel=1e-7 + 1e-17 * span)


@pytest.mark.parametrize("pages", [30, 900], ids=["whole Hessian", "conjugate gradients"])
@pytest.mark.parametrize("sentinel", [2.0**63, 1e30])
def test_a_huge_outlier_that_agrees_with_the_other_rows_changes_nothing(pages, sentinel):
    frame, y = fields_log(1500, pages)
    frame.loc[0, "price"], y[0] = sentinel, 1
    expected = LogisticRegression().fit(frame[1:], y[1:]).objective_
    assert LogisticRegression().fit(frame, y).objective_ == pytest.approx(expected, rel=1e-7)


def test_a_sample_that_misleads_does_not_change_the_answer():
    X, y = numbers_log(20_000, width=2)
    y[::32] = X[::32, 0] > 0
    order = np.random.default_rng(0).permutation(len(y))
    fits = [LogisticRegression(l2=0).fit(X[rows], y[rows]).coef_ for rows in (slice(None), order)]
    assert_allclose(*fits, rtol=1e-6)


def test_running_out_of_steps_is_reported():
    with pytest.warns(ConvergenceWarning, match="after step 1; raise max_iter"):
        model = LogisticRegression(max_iter=1).fit(*numbers_log(300))
    assert (model.n_iter_, model.converged_) == (1, False)


def test_progress_hears_of_every_step():
    heard = {}
    model = LogisticRegression().fit(*fields_log(2000, 900), progress=heard.__setitem__)
    assert list(heard) == list(range(1, model.n_iter_ + 1))
    assert list(heard.values()) == sorted(heard.values(), reverse=True)
    assert heard[model.n_iter_] == model.objective_
