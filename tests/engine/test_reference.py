"""Slices against a reference slice: Welch's test on different rows, and its gates."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import stats
from sklearn.metrics import roc_auc_score
from workloads import sigmoid

from ctrmetrics import auc_interval, evaluate

ARMS = np.array(["control", "same", "broken"])


def experiment(rows=30_000, seed=0):
    """Three arms of separate users. The scores of the arm "broken" have more error."""
    rng = np.random.default_rng(seed)
    users = rng.integers(rows // 10, size=rows)
    truth = rng.normal(-2, 1, rows) + rng.normal(0, 0.5, rows)[users]
    arm = ARMS[users % 3]
    p = sigmoid(truth + rng.normal(0, np.where(arm == "broken", 2, 0.3)))
    return rng.random(rows) < sigmoid(truth), p, users, arm


def against_control(y, scores, arm, **options):
    return evaluate(y, scores, by={"arm": arm}, reference={"arm": "control"}, **options)


def test_a_loss_gets_welchs_test_adjusted_for_the_slices(backend):
    y, p, _, arm = experiment(3000)
    slices = against_control(y, p, arm).slices["arm"]
    losses = {name: ((y - p) ** 2)[arm == name] for name in ARMS}
    expected = stats.ttest_ind(losses["same"], losses["control"], equal_var=False)
    difference = slices["same"].against_reference["model"]["brier_score"]
    assert difference.delta == pytest.approx(losses["same"].mean() - losses["control"].mean())
    assert difference.delta / difference.stderr == pytest.approx(expected.statistic)
    assert difference.level == pytest.approx(0.975)
    assert difference.p_value >= min(2 * expected.pvalue, 1) * 0.999
    assert slices["control"].against_reference == {}


def test_the_variances_of_two_aucs_add():
    y, p, users, arm = experiment()
    report = against_control(y, p, arm, groups=users)
    ours, theirs = (arm == name for name in ("broken", "control"))
    alone = [auc_interval(y[rows], p[rows], groups=users[rows]) for rows in (ours, theirs)]
    difference = report.slices["arm"]["broken"].against_reference["model"].auc
    assert difference.model == pytest.approx(roc_auc_score(y[ours], p[ours]))
    assert difference.base == pytest.approx(roc_auc_score(y[theirs], p[theirs]))
    assert difference.stderr == pytest.approx(np.hypot(alone[0].stderr, alone[1].stderr))
    assert difference.verdict == "worse"
    for metric in ("gauc", "log_loss", "normalized_entropy", "brier_score"):
        assert report["model"][f"{metric}_interval"].stderr > 0


def test_a_gate_must_hold_in_every_other_slice_for_every_model():
    y, p, users, arm = experiment()
    conditions = ["not-worse=0.3", "not-worse=0.05", "better"]
    require = [f"reference:auc:{condition}" for condition in conditions]
    report = against_control(y, {"old": p, "new": p**1.1}, arm, groups=users, require=require)
    assert [(check.model, check.passed) for check in report.checks] == [
        (model, passed) for passed in (True, False, False) for model in ("old", "new")
    ]
    assert "fails in 1 of 2 slices; for arm=broken against arm=control" in report.checks[2].reason
    assert report.slices["arm"]["broken"].concerns["old"][0].code == "fails_condition"


def test_too_little_data_does_not_prove_an_arm_not_worse():
    y, p, _, arm = experiment(600)
    equal = arm != "broken"
    assert not against_control(y[equal], p[equal], arm[equal], require="reference:auc:not-worse")


@pytest.mark.parametrize(
    ("arm", "reason"),
    [(["control"] * 300, "only slice"), (["control"] * 299 + ["tiny"], "could not be tested")],
)
def test_a_gate_without_a_test_fails(arm, reason):
    y, p, _, _ = experiment(300)
    (check,) = against_control(y, p, arm, require="reference:auc:not-worse=0.9").checks
    assert not check.passed
    assert reason in check.reason


@pytest.mark.parametrize("lone_arm", ["control", "same"])
def test_an_arm_that_is_one_cluster_cannot_be_tested(lone_arm):
    y, p, users, arm = experiment(6000)
    cities = np.where(arm == lone_arm, -1, users % 30)
    report = against_control(y, p, arm, clusters=cities, require="reference:auc:not-worse=0.9")
    slices = report.slices["arm"]
    assert slices["same"].against_reference["model"].auc.verdict is None
    broken = slices["broken"].against_reference["model"].auc
    assert broken.verdict == (None if lone_arm == "control" else "worse")
    assert not report.passed


def test_a_shift_that_a_training_run_has_in_both_arms_cancels():
    y, p, _, arm = experiment()
    options = {"runs": {"model": ["a", "b"]}, "metrics": "log_loss"}
    report = against_control(y, {"a": p, "b": p**0.8}, arm, **options)
    difference = report.slices["arm"]["same"].against_reference["model"].log_loss
    alone = against_control(y, p, arm).slices["arm"]["same"].against_reference["model"].log_loss
    assert difference.stderr < 1.1 * alone.stderr


@pytest.mark.parametrize(
    ("values", "typed"),
    [([0, 1], "1"), ([0.0, 1.0], 1), ([False, True], "true"), (["2", "1"], 1), ([0, None], None)],
)
def test_the_reference_may_be_given_as_it_is_typed(values, typed):
    y, p, _, _ = experiment(300)
    slices = evaluate(y, p, by={"arm": values * 150}, reference={"arm": typed}).slices["arm"]
    assert [bool(slices[value].against_reference) for value in values] == [True, False]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"reference": {"arm": "contrl"}}, "whose values are broken, control, same"),
        ({"reference": {"site": "a"}}, "the columns of by are"),
        ({"require": "reference:auc:better"}, "needs reference="),
        ({"reference": {"arm": "same"}, "require": "reference:auc>0.5"}, "needs a verdict"),
    ],
)
def test_errors_name_the_fix(options, message):
    y, p, _, arm = experiment(300)
    with pytest.raises(ValueError, match=message):
        evaluate(y, p, by={"arm": arm}, **options)


def test_the_json_and_the_records_hold_the_comparisons():
    y, p, _, arm = experiment(3000)
    report = against_control(y, p, arm)
    delta = report.slices["arm"]["broken"].against_reference["model"].auc.delta
    broken, control, _ = report.to_dict()["slices"]["arm"]
    assert broken["against_reference"]["model"]["auc"]["delta"] == delta
    assert control["against_reference"] == {}
    assert [record["auc_reference_delta"] for record in report.to_records()[:3]] == [
        None,
        delta,
        None,
    ]
    assert replace(report).to_records() == report.to_records()
    of_slice = report.slices["arm"]["broken"]
    assert of_slice.to_dict()["against_reference"] == broken["against_reference"]
    assert of_slice.to_records()[0]["auc_reference_delta"] == delta


def test_an_arm_that_is_one_cluster_gets_no_verdict():
    y, p, users, arm = experiment()
    cities = np.where(arm == "broken", -1, users % 60)
    slices = against_control(y, p, arm, clusters=cities).slices["arm"]
    assert slices["same"].against_reference["model"].auc.verdict == "inconclusive"
    assert slices["broken"].against_reference["model"].auc.verdict is None
