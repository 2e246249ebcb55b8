import doctest

import numpy as np
import pytest
from sklearn import config_context
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import GridSearchCV, GroupKFold, KFold, cross_val_score
from sklearn.svm import LinearSVC
from sklearn.tree import DecisionTreeClassifier
from training_logs import DIRECTED, LOSSES, TRAIN, expected

from ctrmetrics.integrations import sklearn as adapter
from ctrmetrics.integrations.sklearn import scorer

X, y, users, weights = TRAIN


@pytest.fixture
def routing():
    with config_context(enable_metadata_routing=True):
        yield


def test_docstrings():
    assert doctest.testmod(adapter) == (0, 3)


@pytest.mark.usefixtures("routing")
@pytest.mark.parametrize("name", DIRECTED)
def test_a_search_chooses_the_best_parameter(name):
    tree = DecisionTreeClassifier(random_state=0).set_fit_request(sample_weight=False)
    sizes, cv = [1, 60, 900], GroupKFold(2)
    search = GridSearchCV(tree, {"min_samples_leaf": sizes}, scoring=scorer(name), cv=cv)
    search.fit(X, y, groups=users, sample_weight=weights)

    def value(size, fitted, held):
        model = tree.set_params(min_samples_leaf=size).fit(X[fitted], y[fitted])
        p = model.predict_proba(X[held])[:, 1]
        return expected(name, y[held], p, users[held], weights[held])

    values = np.mean([[value(size, *fold) for size in sizes] for fold in cv.split(X, y, users)], 0)
    gains = -values if name in LOSSES else values
    assert search.cv_results_["mean_test_score"] == pytest.approx(gains)
    assert search.best_params_ == {"min_samples_leaf": sizes[gains.argmax()]}


@pytest.mark.parametrize(
    ("model", "ours", "theirs"),
    [
        (LogisticRegression(), "log_loss", "neg_log_loss"),
        (LogisticRegression(), "brier_score", "neg_brier_score"),
        (LogisticRegression(), "average_precision", "average_precision"),
        (LinearSVC(), "auc", "roc_auc"),
    ],
)
def test_it_agrees_with_scikit_learn_without_routing(model, ours, theirs):
    found = [cross_val_score(model, X, y, scoring=each) for each in (scorer(ours), theirs)]
    assert found[0] == pytest.approx(found[1], abs=1e-6)


@pytest.mark.usefixtures("routing")
def test_queries_reach_a_regressor_s_scorer_in_worker_processes():
    cv, options = KFold(2), {"params": {"queries": TRAIN.queries}, "n_jobs": 2}
    found = cross_val_score(Ridge(), X, y, scoring=scorer("mrr"), cv=cv, **options)
    values = [
        expected(
            "mrr", y[held], Ridge().fit(X[rest], y[rest]).predict(X[held]), TRAIN.queries[held]
        )
        for rest, held in cv.split(X)
    ]
    assert found == pytest.approx(values)


def test_a_metric_of_groups_needs_routing():
    with pytest.raises(RuntimeError, match="enable_metadata_routing=True"):
        scorer("gauc")


@pytest.mark.usefixtures("routing")
def test_forgotten_groups_are_named():
    with pytest.raises(ValueError, match="gauc needs groups: pass groups="):
        scorer("gauc")(LogisticRegression().fit(X, y), X, y)


def test_bad_names_are_refused():
    with pytest.raises(ValueError, match="cannot choose a model"):
        scorer("calibration_ratio")
    with pytest.raises(ValueError, match="is not a metric"):
        scorer("neg_log_loss")
