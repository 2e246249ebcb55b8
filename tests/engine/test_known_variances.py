"""Standard errors, intervals and p-values against publications, SciPy and the definitions."""

import numpy as np
import pandas as pd
import pytest
import textbook
from pytest import approx  # noqa: PT013
from scipy import stats
from sklearn.metrics import roc_auc_score

from ctrmetrics import auc_interval, compare, evaluate

pytestmark = pytest.mark.usefixtures("backend")

Y = [1, 1, 1, 0, 0, 0]
A = [0.9, 0.6, 0.3, 0.5, 0.2, 0.1]
B = [0.8, 0.2, 0.4, 0.5, 0.3, 0.1]


def test_six_rows_worked_out_by_hand():
    alone = auc_interval(Y, A)
    assert (alone.value, alone.stderr**2, alone.high) == approx((8 / 9, 2 / 81, 1))
    pair = compare(Y, A, B).auc
    assert (pair.delta, pair.stderr**2) == approx((2 / 9, 5 / 81))
    assert pair.p_value == approx(0.371093, abs=1e-6)
    assert pair.verdict == "inconclusive"
    assert compare(Y, A, A).auc.p_value == 1


def test_the_figures_that_proc_publishes(real_data):
    data = pd.read_csv(real_data / "asah.csv")
    poor = data.outcome == "Poor"
    wfns, ndka = auc_interval(poor, data.wfns), auc_interval(poor, data.ndka)
    pair = compare(poor, data.wfns, data.s100b).auc
    published = [
        (wfns.value, 0.823678861788618),
        (wfns.stderr**2, 0.00146991470882363),
        (ndka.value, 0.611957994579946),
        (ndka.low, 0.501244999271703),
        (ndka.high, 0.722670989888189),
        (pair.delta / pair.stderr, 2.20898359144091),
        (pair.p_value, 0.0271757822291882),
        (pair.low, 0.0104061769564846),
        (pair.high, 0.174214419249478),
    ]
    for found, expected in published:
        assert found == approx(expected, abs=1e-10)
    assert pair.verdict == "better"


@pytest.fixture(params=["plain", "weights", "groups", "groups and weights"])
def case(request):
    """A log, the options that pass it, and the groups and weights that they stand for."""
    log = textbook.make_log()
    groups = log.users if "groups" in request.param else None
    weights = log.weights if "weights" in request.param else None
    return (
        log,
        {"groups": groups, "sample_weight": weights},
        np.arange(len(log.y)) if groups is None else groups,
        np.ones(len(log.y)) if weights is None else weights,
    )


def assert_normal(found, delta, stderr, level=0.95):
    assert (found.delta, found.stderr) == approx((delta, stderr), rel=1e-10)
    assert (found.low, found.high) == approx(stats.norm.interval(level, delta, stderr), rel=1e-9)
    assert found.p_value == approx(2 * stats.norm.sf(abs(delta) / stderr), rel=1e-8, abs=0)


@pytest.mark.parametrize("level", [0.8, 0.99])
def test_auc_follows_obuchowski_and_rela_impr_follows_fieller(case, level):
    log, options, groups, weights = case
    aucs, covariance = textbook.auc_covariance(log.y, (log.new, log.old), groups, weights)
    alone = auc_interval(log.y, log.new, level=level, **options)
    expected = stats.norm.interval(level, aucs[0], np.sqrt(covariance[0, 0]))
    assert (alone.low, alone.high) == approx(expected, rel=1e-10)

    pair = compare(log.y, log.new, log.old, level=level, **options)
    assert_normal(pair.auc, aucs[0] - aucs[1], textbook.stderr_of_difference(covariance), level)
    a, b = aucs - 0.5
    gradient = 100 * np.array([1 / b, -a / b**2])
    gain = pair.rela_impr
    assert gain.value == approx(100 * (a / b - 1))
    assert gain.stderr == approx(np.sqrt(gradient @ covariance @ gradient))
    z = stats.norm.ppf((1 + level) / 2)
    assert (gain.low, gain.high) == approx(textbook.fieller(aucs, covariance, z))


def test_log_loss_and_calibration_are_ratios_of_cluster_sums(case):
    log, options, groups, weights = case
    report = evaluate(log.y, {"old": log.old, "new": log.new}, **options)
    losses = -np.log(np.where(log.y, [log.new, log.old], [1 - log.new, 1 - log.old]))
    means, covariance = textbook.ratio_covariance(weights * losses, weights, groups)
    found = report.comparisons["new"].log_loss
    assert_normal(found, means[0] - means[1], textbook.stderr_of_difference(covariance))
    assert found.delta < 0
    assert found.verdict == "better"

    (ratio,), variance = textbook.ratio_covariance([weights * log.new], weights * log.y, groups)
    stderr = np.sqrt(variance.item())
    found = report["new"].calibration_ratio_interval
    assert (found.value, found.stderr) == approx((ratio, stderr))
    bounds = np.exp(stats.norm.interval(0.95, np.log(ratio), stderr / ratio))
    assert (found.low, found.high) == approx(bounds)


@pytest.mark.parametrize("weighting", ["impressions", "clicks", "uniform"])
def test_gauc_is_a_weighted_mean_of_independent_groups(weighting):
    log = textbook.make_log(rows=900, users=80)
    aucs, sizes = [], []
    for user in np.unique(log.users):
        y, new, old, _, w = (column[log.users == user] for column in log)
        if 0 < y.sum() < len(y):
            aucs.append([roc_auc_score(y, s, sample_weight=w) for s in (new, old)])
            sizes.append({"impressions": w.sum(), "clicks": w[y].sum(), "uniform": 1}[weighting])
    sizes = np.array(sizes)
    gaucs, covariance = textbook.ratio_covariance(
        sizes * np.transpose(aucs), sizes, np.arange(len(sizes))
    )
    options = {"groups": log.users, "sample_weight": log.weights, "weighting": weighting}
    pair = compare(log.y, log.new, log.old, level=0.9, **options)
    assert_normal(pair.gauc, gaucs[0] - gaucs[1], textbook.stderr_of_difference(covariance), 0.9)
    bounds = textbook.fieller(gaucs, covariance, stats.norm.ppf(0.95))
    assert (pair.gauc_rela_impr.low, pair.gauc_rela_impr.high) == approx(bounds)


def test_nearly_equal_models_keep_the_digits_of_their_stderr():
    log = textbook.make_log()
    nudged = log.new + np.random.default_rng(1).normal(0, 1e-10, len(log.y))
    gaps = -np.log1p((nudged - log.new) / np.where(log.y, log.new, log.new - 1))
    found = compare(log.y, nudged, log.new).log_loss
    assert found.stderr == approx(stats.sem(gaps), rel=1e-5, abs=0)
