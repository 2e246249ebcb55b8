"""Fits that have no answer, and bad input."""

import numpy as np
import pandas as pd
import pytest
from click_logs import fields_log, numbers_log
from scipy import optimize, sparse

from ctrmetrics import InputError
from ctrmetrics.baseline import LogisticRegression, NotFittedError

pytestmark = pytest.mark.usefixtures("backend")

Y = [1, 0, 0, 1, 1, 0]
X = np.array([0.0, 0, 0, 1, 1, 1])


def unpenalised(X, y, **options):
    return LogisticRegression(l2=0, **options).fit(X, y)


@pytest.mark.parametrize(
    ("x", "y"), [([-2, -1, 1, 2], [0, 0, 1, 1]), ([0, 0, 1, 1], [0, 1, 0, 0])], ids=["all", "some"]
)
@pytest.mark.parametrize("shift", [0, 1.7e9])
def test_separation(x, y, shift):
    with pytest.raises(ValueError, match=r"separated: 'price' can predict.*l2"):
        unpenalised({"price": np.add(x, shift)}, y)


def test_one_separated_row_among_many_names_its_column_alone():
    X, y = numbers_log(50_000, width=3)
    X[:, 1] = np.arange(len(y)) == 7
    with pytest.raises(ValueError, match="separated: 'x1' can predict"):
        unpenalised(X, y)


def test_separation_by_a_difference_of_columns_names_both():
    X, y = numbers_log(5000, width=3)
    X[:, 2] = X[:, 0] + (y & (np.arange(len(y)) < 50))
    with pytest.raises(ValueError, match="separated: 'x0' and 'x2' can predict"):
        unpenalised(X, y)


@pytest.mark.parametrize("value", ["a", "z", None])
def test_a_value_with_one_class_is_named(value):
    label = value or r"\(missing\)"
    with pytest.raises(ValueError, match=rf"every row with 'site={label}' is a click.*l2"):
        unpenalised({"site": [value, "m", "m", value, "n", "n"]}, [1, 0, 1, 1, 1, 0])


def test_separation_is_refused_exactly_when_a_linear_program_finds_it():
    rng = np.random.default_rng(0)
    verdicts = []
    while len(verdicts) < 150:
        rows, width = rng.integers(6, 16), rng.integers(1, 5)
        X = rng.normal(size=(rows, width)).round(rng.integers(0, 3))
        y = X.sum(axis=1) + rng.normal(size=rows) > 0
        signed = np.c_[np.ones(rows), X] * np.where(y, 1, -1)[:, None]
        if y.all() or not y.any() or np.linalg.matrix_rank(signed) <= width:
            continue
        best = optimize.linprog(-signed.sum(axis=0), -signed, np.zeros(rows), bounds=(-1, 1))
        verdicts.append(-best.fun > 1e-7)
        if verdicts[-1]:
            with pytest.raises(ValueError, match="separated"):
                unpenalised(X, y)
        else:
            assert unpenalised(X, y).converged_
    assert 30 < sum(verdicts) < 120


@pytest.mark.parametrize(
    ("other", "cause"),
    [
        (1 - X, "'b' is a linear function of 'a'"),
        (X / 3 + 1.7e9, "'b' is a linear function of 'a'"),
        (np.full(6, 0.1), "'b' is constant"),
        (list("uuuvvv"), "'b=v' is a linear function of 'a'"),
    ],
)
def test_collinear_columns(other, cause):
    with pytest.raises(ValueError, match=f"collinear: {cause}.*l2"):
        unpenalised({"a": X, "b": other}, Y)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_collinearity_is_found_through_the_rounding_of_many_rows(dtype):
    X, y = numbers_log(100_000)
    X[:, 2] = 0.3 * X[:, 0] - 0.7 * X[:, 1] + 0.1
    with pytest.raises(ValueError, match="'x2' is a linear function of 'x0' and 'x1', so"):
        unpenalised(X.astype(dtype), y)


def test_nested_fields_are_collinear():
    with pytest.raises(ValueError, match="collinear: 'site=1' is a linear function of 'page=p1'"):
        unpenalised(*fields_log(3000, 14))


def test_too_many_coefficients_for_no_penalty():
    with pytest.raises(ValueError, match=r"4,999 coefficients.*l2"):
        unpenalised({"id": np.arange(10_000) // 2}, np.arange(10_000) % 2, categorical=["id"])


@pytest.mark.parametrize("bad", [np.nan, np.inf, None, pd.NA])
@pytest.mark.parametrize("weights", [None, [1, 0, 1, 1, 1, 1]])
def test_a_missing_number_names_its_column_and_row(bad, weights):
    good = pd.DataFrame({"site": list("ababab"), "price": X})
    damaged = good.assign(price=[0.0, 0.0, 0.0, 1.0, bad, 1.0])
    with pytest.raises(InputError, match=r"X\['price'\]\[4\] is"):
        LogisticRegression().fit(damaged, Y, weights)
    with pytest.raises(InputError, match=r"X\['price'\]\[4\] is"):
        LogisticRegression().fit(good, Y).predict(damaged)


def test_a_row_of_weight_0_may_lack_its_values():
    good, kept = pd.DataFrame({"price": X}), [0, 1, 2, 3, 5]
    damaged = good.assign(price=np.where(np.arange(6) == 4, np.nan, X))
    found = LogisticRegression().fit(damaged, Y, [1, 1, 1, 1, 0, 1])
    expected = LogisticRegression().fit(good.iloc[kept], np.take(Y, kept))
    assert found.coef_ == pytest.approx(expected.coef_)


def test_a_gap_in_a_large_or_masked_matrix():
    X, y = numbers_log(30_000)
    X[20_001, 2] = np.nan
    for matrix in (X, np.ma.array(np.nan_to_num(X), mask=np.isnan(X))):
        with pytest.raises(InputError, match=r"X\[:, 2\]\[20001\] is"):
            LogisticRegression().fit(matrix, y)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((X, Y), r"reshape\(-1, 1\)"),
        ((X[:, None], Y[:5]), "X has 6 rows, but y has 5"),
        (({"a": X, "b": X[:5]}, Y), r"X\['b'\] has 5"),
        ((X[:, None], [1, 2, 1, 2, 1, 2]), r"y\[1\] is 2"),
        ((X[:, None], [0] * 6), "no clicks"),
        ((X[:, None], Y, Y), "only clicks with a weight above 0"),
        ((X[:0, None], []), "no rows"),
        ((np.empty((6, 0)), Y), "no columns"),
        ((X[:, None], Y, [1, 1, -1, 1, 1, 1]), r"sample_weight\[2\] is -1"),
        ((pd.DataFrame(np.c_[X, X], columns=["a", "a"]), Y), "2 columns named 'a'"),
        ((pd.DataFrame({"a": X}), pd.Series(Y)[::-1]), "same labels in another order"),
        ((pd.DataFrame({"t": pd.to_datetime(X)}), Y), r"X\['t'\].*not a real number"),
        ((sparse.eye(6), Y), "sparse.*categorical"),
        ((sparse.eye(6).todok(), Y), "sparse.*categorical"),
        (([{"a": 1}] * 6, Y), "not a sequence of records"),
        ((iter(X), Y), "held in memory, not iterator"),
        (({"a": 1.5}, Y), r"X\['a'\] must be a column, such as \[1.5\]"),
    ],
)
def test_bad_data(arguments, message):
    with pytest.raises((ValueError, TypeError), match=message):
        LogisticRegression().fit(*arguments)


@pytest.mark.parametrize(
    "options",
    [
        {"l2": -1},
        {"l2": np.nan},
        {"tol": "small"},
        {"max_iter": 0},
        {"categorical": ["b"]},
        {"categorical": [1]},
        {"categorical": [False]},
    ],
)
def test_bad_parameters(options):
    with pytest.raises((ValueError, TypeError), match=next(iter(options))):
        LogisticRegression(**options).fit({"a": X}, Y)


def test_bad_rows_to_predict():
    with pytest.raises(NotFittedError):
        LogisticRegression().predict(X[:, None])
    model = LogisticRegression(categorical=["id"]).fit({"a": X, "id": [7, 8, 9] * 2}, Y)
    with pytest.raises(ValueError, match="lacks columns that the model was fitted on: 'id'"):
        model.predict({"a": X, "b": X})
    with pytest.raises(ValueError, match="3 columns, but the model was fitted on 2"):
        model.predict(np.ones((1, 3)))
    with pytest.raises(TypeError, match="holds text, but held numbers in training"):
        model.predict({"a": [0], "id": ["7"]})
