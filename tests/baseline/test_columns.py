"""Every container gives the same model, and scikit-learn's tools accept it."""

import datetime
import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from click_logs import fields_log, numbers_log
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone, is_classifier
from sklearn.linear_model import LogisticRegression as PeerRegression
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from ctrmetrics.baseline import LogisticRegression

SITES = ["b", None, "a", "b", "a", None, "b", "a", None, "b"]
CLICKS = [1, 1, 0, 0, 1, 0, 0, 0, 1, 0]
RATES = {"a": 1 / 3, "b": 1 / 4, None: 2 / 3}


def in_two_chunks(kind):
    return lambda cells: pa.table({"site": pa.chunked_array([cells[:2], cells[2:]], kind)})


TEXT_TABLES = {
    "lists": lambda cells: {"site": cells},
    "object matrix": lambda cells: np.array(cells, object)[:, None],
    "masked": lambda cells: {"site": np.ma.masked_equal([cell or "" for cell in cells], "")},
    "pandas object": lambda cells: pd.DataFrame({"site": cells}, dtype=object),
    "pandas string": lambda cells: pd.DataFrame({"site": cells}, dtype="string"),
    "pandas arrow": lambda cells: pd.DataFrame({"site": cells}, dtype=pd.ArrowDtype(pa.string())),
    "pandas category": lambda cells: pd.DataFrame({"site": pd.Categorical(cells, list("zbca"))}),
    "polars string": lambda cells: pl.DataFrame({"site": cells}),
    "polars category": lambda cells: pl.DataFrame({"site": cells}, {"site": pl.Categorical}),
    "arrow string": in_two_chunks(pa.string()),
    "arrow view": in_two_chunks(pa.string_view()),
    "arrow dictionary": in_two_chunks(pa.dictionary(pa.int8(), pa.string())),
    "arrow null entry": lambda cells: pa.table(
        {"site": pa.array(cells).dictionary_encode("encode")}
    ),
}


@pytest.mark.parametrize("table", TEXT_TABLES.values(), ids=TEXT_TABLES)
def test_each_value_gets_its_click_rate_from_any_container(table, backend):
    model = LogisticRegression(l2=0).fit(table(SITES), CLICKS)
    assert [name.split("=")[1] for name in model.feature_names_] == ["b", "(missing)"]
    for other in TEXT_TABLES.values():
        predicted = model.predict_proba(other([None, "c", "b", "a"]))[:, 1]
        # An unseen value adds nothing, just as the reference does.
        assert_allclose(predicted, [RATES[site] for site in (None, "a", "b", "a")], rtol=1e-7)


@pytest.mark.parametrize(
    "ids",
    [
        (-3, 5),
        (2**53, 2**53 + 1),
        (0.5, 2.0),
        (False, True),
        (datetime.date(2014, 10, 21), datetime.date(2014, 10, 22)),
        (datetime.datetime(2014, 10, 21, 1), datetime.datetime(2014, 10, 21, 2)),
    ],
    ids=str,
)
def test_listed_columns_are_fields_in_any_library(ids, backend):
    cells = [dict(zip("ab", ids, strict=True)).get(site) for site in SITES]
    tables = [{"id": cells}, pl.DataFrame({"id": cells}), pa.table({"id": cells})]
    tables.append(pd.DataFrame({"id": pd.array(cells)}))
    for table in tables:
        model = LogisticRegression(l2=0, categorical=["id"]).fit(table, CLICKS)
        for other in tables:
            assert_allclose(
                model.predict_proba(other)[:, 1], list(map(RATES.get, SITES)), rtol=1e-7
            )


def test_integer_ids_are_recognised_after_a_gap_turns_them_to_floats():
    model = LogisticRegression(categorical="id").fit({"id": np.array([1, 2, 2, 3])}, [1, 0, 0, 1])
    logits = model.decision_function(pd.DataFrame({"id": [2, None, 4]}))
    assert_allclose(logits, model.intercept_ + np.array([model.coef_[0, 1], 0, 0]))


def test_no_rows_give_no_predictions(backend):
    frame, y = fields_log(200, 10)
    assert LogisticRegression().fit(frame, y).predict_proba(frame[:0]).shape == (0, 2)


NUMBER_TABLES = {
    "fortran": np.asfortranarray,
    "strided": lambda X: np.repeat(X, 2, axis=1)[:, ::2],
    "float32": lambda X: X.astype(np.float32),
    "int16": lambda X: X.astype(np.int16),
    "big-endian": lambda X: X.astype(">f8"),
    "lists": np.ndarray.tolist,
    "pandas": lambda X: pd.DataFrame(X).astype({0: "float32", 1: "Int64"}),
    "polars": pl.DataFrame,
    "arrow": lambda X: pa.table(list(X.T), list("abcd")),
}


@pytest.mark.parametrize("table", NUMBER_TABLES.values(), ids=NUMBER_TABLES)
def test_the_layout_of_numbers_changes_no_bit(table, backend):
    X, y = numbers_log(700)
    X = (X * 10).round()
    expected, model = (LogisticRegression().fit(each, y) for each in (X, table(X)))
    assert_allclose(model.coef_, expected.coef_, rtol=0 if backend == "rust" else 1e-12)
    assert_allclose(model.decision_function(table(X)), X @ model.coef_[0] + model.intercept_)


def test_frames_are_matched_by_name():
    frame, y = fields_log(500, 20)
    model = LogisticRegression().fit(frame, y)
    assert list(model.feature_names_in_) == list(frame)
    shuffled = frame[frame.columns[::-1]].assign(unused=np.nan)
    assert_array_equal(model.predict_proba(shuffled), model.predict_proba(frame))


@pytest.mark.parametrize("classes", [[0, 1], [-1, 1], [False, True]], ids=str)
def test_predictions_use_the_labels_of_training(classes):
    X, y = numbers_log(300)
    labels = np.array(classes)[y]
    model, peer = LogisticRegression().fit(X, labels), PeerRegression(tol=1e-10).fit(X, labels)
    assert_array_equal(model.classes_, peer.classes_, strict=True)
    assert_array_equal(model.predict(X), peer.predict(X), strict=True)
    assert model.score(X, labels) == peer.score(X, labels)


@pytest.mark.parametrize("scoring", [None, "roc_auc", "neg_log_loss"])
def test_cross_validation_of_a_pipeline(scoring):
    X, y = numbers_log(400)
    ours, peers = (
        cross_val_score(make_pipeline(StandardScaler(), model), X, y, scoring=scoring, cv=3)
        for model in (LogisticRegression(l2=4), PeerRegression(C=1 / 4, tol=1e-10))
    )
    assert_allclose(ours, peers, rtol=1e-6)


def test_clone_search_and_pickle():
    frame, y = fields_log(600, 40)
    model = LogisticRegression(categorical=["site"], tol=1e-9)
    assert is_classifier(model)
    assert repr(clone(model)) == "LogisticRegression(categorical=['site'], tol=1e-09)"
    search = GridSearchCV(model, {"l2": [1e6, 3.0]}, scoring="neg_log_loss", cv=3).fit(frame, y)
    assert search.best_params_ == {"l2": 3.0}
    restored = pickle.loads(pickle.dumps(search.best_estimator_))
    assert_array_equal(restored.predict_proba(frame), search.predict_proba(frame))
    assert not hasattr(clone(restored), "coef_")
    with pytest.raises(ValueError, match="'C' is not a parameter"):
        model.set_params(C=1)


def test_it_needs_numpy_alone():
    script = """
import sys
from ctrmetrics.baseline import LogisticRegression
LogisticRegression().fit({"a": ["x", None, "y"], "b": [1, 2, 3]}, [0, 1, 0]).feature_names_
print(*{"pandas", "pyarrow", "scipy", "sklearn"} & set(sys.modules))
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == ""


def test_a_fractional_category_is_the_same_in_any_precision():
    bids = np.array([0.1, 0.1, 0.2, 0.2, 0.2])
    model = LogisticRegression(categorical=["bid"]).fit({"bid": bids}, [1, 0, 1, 0, 0])
    assert_array_equal(
        model.decision_function({"bid": bids.astype(np.float32)}),
        model.decision_function({"bid": bids}),
    )
