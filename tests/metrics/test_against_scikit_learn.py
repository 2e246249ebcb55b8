"""Agreement with scikit-learn, wherever the definitions are the same."""

from functools import partial

import numpy as np
import pytest
import workloads
from sklearn import calibration, metrics

import ctrmetrics as cm

pytestmark = pytest.mark.usefixtures("backend")

ROWS = 3000
assert_close = partial(np.testing.assert_allclose, rtol=1e-11, atol=0)


@pytest.fixture(params=["ctr", "rare", "balanced", "tied", "spike", "bfloat16"])
def rows(request):
    return workloads.make(request.param, ROWS, np.float64)


@pytest.fixture(params=["unweighted", "weighted"])
def weights(request):
    return {"sample_weight": workloads.weights(ROWS)} if request.param == "weighted" else {}


def test_numbers(rows, weights):
    for ours, theirs in [
        (cm.auc, metrics.roc_auc_score),
        (partial(cm.auc, max_fpr=0.01), partial(metrics.roc_auc_score, max_fpr=0.01)),
        (partial(cm.auc, max_fpr=0.6), partial(metrics.roc_auc_score, max_fpr=0.6)),
        (cm.average_precision, metrics.average_precision_score),
        (cm.log_loss, metrics.log_loss),
        (cm.brier_score, metrics.brier_score_loss),
    ]:
        assert_close(ours(*rows, **weights), theirs(*rows, **weights), err_msg=str(ours))


def test_roc_curve(rows, weights):
    expected = metrics.roc_curve(*rows, **weights, drop_intermediate=False)
    assert_close(cm.roc_curve(*rows, **weights), expected)


def test_pr_curve_is_theirs_reversed_without_the_added_point(rows, weights):
    precision, recall, thresholds = metrics.precision_recall_curve(*rows, **weights)
    expected = np.array([precision[:-1], recall[:-1], thresholds])[:, ::-1]
    assert_close(cm.pr_curve(*rows, **weights), expected)


def test_calibration_curve_without_ties():
    rows = workloads.make("ctr", ROWS, np.float64)
    observed, predicted = calibration.calibration_curve(*rows, n_bins=10, strategy="quantile")
    assert_close(cm.calibration_curve(*rows)[:2], [predicted, observed])


def test_weighted_gauc_is_the_mean_of_their_aucs():
    labels, scores = workloads.make("spike", ROWS)
    ids, weights = workloads.groups("slices", ROWS), workloads.weights(ROWS)
    members = ids == np.unique(ids)[:, None]
    aucs = [metrics.roc_auc_score(labels[m], scores[m], sample_weight=weights[m]) for m in members]
    for weighting, sizes in {
        "impressions": members @ weights,
        "clicks": members @ (weights * labels),
        "uniform": None,
    }.items():
        found = cm.gauc(labels, scores, ids, sample_weight=weights, weighting=weighting)
        assert_close(found, np.average(aucs, weights=sizes))
