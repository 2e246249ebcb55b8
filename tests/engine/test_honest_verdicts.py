"""Inputs on which a plain z-test is sure of itself and wrong."""

import math

import numpy as np
import pandas as pd
import pytest
import textbook
from scipy import stats

from ctrmetrics import Interval, UndefinedMetricError, auc_interval, compare, evaluate

pytestmark = pytest.mark.usefixtures("backend")


def separated(clicks, others=500):
    """Labels, a perfect model and a constant one."""
    y = np.arange(clicks + others) < clicks
    return y, np.where(y, 0.9, 0.01), np.full(len(y), 0.3)


def test_one_click_has_no_variance():
    y, perfect, constant = separated(1)
    note = "the variance cannot be estimated: there is one positive"
    assert auc_interval(y, perfect) == Interval(1.0, notes=(note,))
    pair = compare(y, perfect, constant)
    assert pair.auc.delta == 0.5
    assert pair.auc.stderr is pair.auc.verdict is pair.log_loss.p_value is None
    assert note in pair.notes


def test_without_clicks_the_lower_prediction_does_not_win():
    y, low, high = separated(0)
    pair = compare(y, low, high)
    assert pair.auc is pair.rela_impr is pair.log_loss.verdict is None
    assert pair.log_loss.delta == pytest.approx(math.log(0.7 / 0.99))
    assert "AUC is undefined: there are no positives" in pair.notes
    with pytest.raises(UndefinedMetricError, match="no clicks"):
        auc_interval(y, low)


@pytest.mark.parametrize("clicks", [2, 3, 10, 400])
def test_perfect_separation_gets_the_exact_bound_of_so_many_wins(clicks):
    y, perfect, _ = separated(clicks)
    exact = stats.binomtest(clicks, clicks).proportion_ci().low
    best, worst = auc_interval(y, perfect), auc_interval(y, -perfect)
    assert (best.stderr, best.low, best.high) == pytest.approx((0, exact, 1))
    assert (worst.low, worst.high) == pytest.approx((0, 1 - exact))


@pytest.mark.parametrize(
    ("clicks", "verdict"), [(2, "inconclusive"), (5, "inconclusive"), (6, "better"), (99, "better")]
)
def test_a_variance_of_zero_is_no_certainty(clicks, verdict):
    pair = compare(*separated(clicks))
    for found in (pair.auc, pair.log_loss):
        assert found.verdict == verdict
        assert found.high - found.low > 0.01
        assert (found.low < 0 < found.high) == (verdict == "inconclusive")
    assert pair.auc.p_value >= 0.999 * stats.binomtest(clicks, clicks).pvalue


def test_one_heavy_click_counts_as_one():
    log = textbook.make_log()
    weights = np.ones(len(log.y))
    weights[np.argmax(log.y * (log.new - log.old))] = 1e6
    pair = compare(log.y, log.new, log.old, sample_weight=weights)
    assert pair.auc.verdict is pair.log_loss.verdict is None
    assert "one row has most of the positives" in pair.notes[0]


@pytest.mark.parametrize("clicks", [2, 4, 8, 25])
def test_intervals_p_values_and_verdicts_agree_and_equal_models_seldom_get_one(clicks):
    rng = np.random.default_rng(clicks)
    y, runs, alarms = np.arange(200) < clicks, 300, 0
    for _ in range(runs):
        pair = compare(y, *(2 * y + rng.normal(size=(2, len(y)))))
        found, gain = pair.auc, pair.rela_impr
        decided = found.verdict != "inconclusive"
        assert -1 <= found.low <= found.delta <= found.high <= 1
        assert decided == (found.p_value < 0.05) == (not found.low <= 0 <= found.high)
        if gain and math.isfinite(gain.high):
            assert decided == (not gain.low <= 0 <= gain.high)
        alarms += decided
    assert alarms <= stats.binom.ppf(0.999, runs, 0.05)


@pytest.mark.parametrize("factor", [1 / 2, 1 / 1000, 0])
def test_damage_to_300_of_ipinyous_scores_is_never_better(real_data, factor, backend):
    y, _, old = np.loadtxt(real_data / "ipinyou_predictions.txt", unpack=True)
    rng = np.random.default_rng(0)
    for _ in range(20 if backend == "rust" else 2):
        new = old.copy()
        new[rng.choice(len(y), 300, replace=False)] *= factor
        pair = compare(y, new, old)
        assert "better" not in (pair.auc.verdict, pair.log_loss.verdict)


def test_one_model_in_two_guises_is_equal():
    log = textbook.make_log(decimals=9)
    options = {"groups": log.users, "sample_weight": log.weights}
    logits = np.log(log.new / (1 - log.new))
    for pair in (
        compare(log.y, log.new, log.new, **options),
        compare(log.y, logits, log.new, logits=(True, False), **options),
    ):
        for found in (pair.auc, pair.gauc, pair.log_loss):
            assert (found.delta, found.p_value, found.verdict) == (0, 1, "inconclusive")
            assert (found.low, found.high) == pytest.approx((0, 0), abs=1e-14)


def test_two_constant_models_tie_and_have_no_rela_impr():
    y, _, constant = separated(50)
    pair = compare(y, constant, constant / 2)
    assert (pair.auc.delta, pair.auc.p_value, pair.rela_impr) == (0, 1, None)
    assert "RelaImpr is undefined: the baseline's AUC is no better than chance" in pair.notes


def test_a_base_near_chance_leaves_rela_impr_unbounded():
    log = textbook.make_log()
    noise = np.random.default_rng(5).random(len(log.y))
    pair = max((compare(log.y, log.new, base) for base in (noise, 1 - noise)), key=base_auc)
    assert 0.5 < pair.auc.base < 0.53
    assert pair.rela_impr.value > 300
    assert (pair.rela_impr.low, pair.rela_impr.high) == (-math.inf, math.inf)
    assert pair.to_dict()["rela_impr"]["high"] is None


def base_auc(pair):
    return pair.auc.base


@pytest.mark.parametrize(("users", "known"), [(1, False), (3, True)])
def test_a_few_groups_are_enough_for_an_interval(users, known):
    log = textbook.make_log(rows=users * 49)
    pair = compare(log.y, log.new, log.old, groups=np.arange(len(log.y)) % users)
    for found in (pair.auc, pair.gauc, pair.log_loss, pair.rela_impr, pair.gauc_rela_impr):
        assert (found.stderr is not None) == known


def test_avazus_placeholder_device_withholds_the_interval(real_data):
    data = pd.read_csv(real_data / "avazu_head.csv")
    found = auc_interval(data.click, data.C15, groups=data.device_id)
    assert found.low is None
    assert "one group has most of the" in found.notes[0]


def test_few_groups_with_both_classes_withhold_gauc_alone():
    log = textbook.make_log()
    groups = np.where(log.users < 1, log.users, np.arange(len(log.y)) + 1000)
    pair = compare(log.y, log.new, log.old, groups=groups)
    assert pair.auc.verdict == "better"
    assert pair.gauc.verdict is pair.gauc_rela_impr.low is None
    assert any(note.startswith("for GAUC") for note in pair.notes)


def test_all_clicks_in_one_group_are_one_click():
    log = textbook.make_log()
    found = auc_interval(log.y & (log.users == 7), log.new, groups=log.users)
    assert found.stderr is None
    assert "one group has every positive" in found.notes[0]


def test_a_slice_with_all_its_clicks_in_one_group_has_no_interval_for_rela_impr():
    rng, rows = np.random.default_rng(0), np.arange(20_000)
    is_small, is_one_user = rows < 2000, rows < 150
    users = np.where(is_one_user, 0, rng.integers(1, 2000, len(rows)))
    y = np.where(is_small, is_one_user, rng.random(len(rows)) < 0.2)
    old = y + rng.normal(size=len(rows))
    scores = {"old": old, "new": old + rng.normal(size=len(rows)) / 3}
    report = evaluate(y, scores, groups=users, by={"small": is_small}, logits=True)
    small, large = (report.slices["small"][key].comparisons["new"] for key in (True, False))
    assert None not in (small.auc.stderr, small.rela_impr.value, large.rela_impr.stderr)
    assert small.rela_impr.stderr is small.rela_impr.low is small.rela_impr.high is None


@pytest.mark.parametrize("logit", [-math.inf, -1e200])
def test_an_enormous_loss_gives_no_nan(logit):
    log = textbook.make_log()
    broken = log.new.copy()
    broken[log.y.argmax()] = logit
    for base in (log.old, broken):
        report = evaluate(log.y, {"old": base, "new": broken}, logits=True)
        assert "nan" not in repr(report.comparisons["new"])
        assert report.comparisons["new"].auc.verdict
    assert compare(log.y, broken, log.old, logits=True).log_loss.verdict is None


@pytest.mark.parametrize("clicks", [0, 1, 3])
def test_a_constant_of_one_half_is_worse_however_few_the_clicks(clicks):
    y, calibrated = np.arange(8000) < clicks, np.linspace(1e-4, 1e-3, 8000)
    assert compare(y, np.full(8000, 0.5), calibrated).log_loss.verdict == "worse"
