"""Conditions from Python: their grammar, what passes them, and the reasons that they give."""

import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.metrics import roc_auc_score
from textbook import make_log
from workloads import sigmoid

from ctrmetrics import compare, evaluate, evaluate_table
from ctrmetrics._engine.metrics.table import all_metrics
from ctrmetrics._engine.request.conditions import OPERATORS, parse_condition, subjects

seeded = settings(derandomize=True, deadline=None, database=None, max_examples=200)


def check(y, old, new, condition, **options):
    (found,) = evaluate(y, {"old": old, "new": new}, require=condition, **options).checks
    return found


def noisy_copy(rows, noise, base_logit=-2):
    rng = np.random.default_rng(0)
    logits = rng.normal(base_logit, 1, rows)
    y = rng.random(rows) < sigmoid(logits)
    return y, sigmoid(logits), sigmoid(logits + rng.normal(0, noise, rows))


def test_an_inverted_model_fails_on_five_clicks():
    y, old = np.arange(100_000) >= 99_995, np.linspace(0, 1, 100_000)
    assert not check(y, old, 1 - old, "auc:not-worse").passed


def test_a_small_but_clear_loss_fails_unless_a_margin_allows_it():
    log = noisy_copy(500_000, 0.1)
    found = check(*log, "auc:not-worse")
    assert not found.passed
    assert found.reason.startswith("it is worse")
    assert check(*log, "auc:not-worse=0.002").passed
    assert not check(*log, "auc:not-worse=0.0005").passed


def test_too_little_data_says_how_much_more_is_needed():
    y, exact, noisy = noisy_copy(3000, 0.2)
    old, new = np.where(np.arange(len(y)) % 2, [exact, noisy], [noisy, exact])
    report = evaluate(y, {"old": old, "new": new}, require="auc:not-worse")
    found = report.comparisons["new"].auc
    assert (found.verdict, report.passed) == ("inconclusive", False)
    assert "too little data to rule out a worsening of 0.0020" in report.checks[0].reason
    assert (
        f"about {(found.detectable / 0.002) ** 2:.0f} times as many rows" in report.checks[0].reason
    )
    assert "The minimum detectable effect on AUC is" in str(report)


@pytest.mark.parametrize("metric", ["log_loss", "brier_score"])
def test_the_margin_of_a_loss_follows_the_baselines_gain(real_data, metric):
    y, _, score = np.loadtxt(real_data / "ipinyou_predictions.txt", unpack=True)
    assert not check(y, score, np.full(len(y), y.mean()), f"{metric}:not-worse").passed
    assert check(y, score, score * 0.999, f"{metric}:not-worse").passed


def month(rows=4000):
    """30 days, the last one half as large and with the new model's scores shuffled."""
    day = np.arange(29 * rows + rows // 2) // rows + 1
    y, new, old = noisy_copy(len(day), 0.6)
    new[day == 30] = np.random.default_rng(1).permutation(new[day == 30])
    return y, old, new, {"day": day}


@pytest.mark.parametrize(
    ("condition", "passes"),
    [
        ("auc:better", True),
        ("slices:auc:not-worse", False),
        ("slices:auc:not-worse=0.3", True),
        ("new.slices:auc>=0.6", False),
        ("old.slices:auc>=0.6", True),
        ("slices:auc>=0.51", True),
        ("slices:log_loss<=0.4", False),
        ("slices:rows>=3000", False),
    ],
)
def test_slice_conditions_see_a_broken_day(condition, passes):
    *log, by = month()
    found = check(*log, condition, by=by)
    assert found.passed == passes
    assert passes or "fails in 1 of 30 tested slices: day=30 (" in found.reason


def test_slices_too_small_to_tell_pass_and_are_counted():
    log = make_log()
    found = check(
        log.y, log.new, log.new, "slices:auc:not-worse", by=np.minimum(np.arange(1500), 7)
    )
    assert found.passed
    assert found.reason == "it fails in none of 1 tested slice; this check could not test 7 more"


@pytest.mark.parametrize("condition", ["auc:not-worse", "log_loss:not-worse", "auc>=0.1"])
def test_a_gate_that_could_test_no_slice_fails(condition):
    log = make_log()
    outcome = check(log.y, log.old, log.new, f"slices:{condition}", by=np.arange(1500) // 3)
    assert (outcome.passed, outcome.reason) == (False, "none of its 500 slices could be tested")


@pytest.mark.parametrize("values", [200, 500])
@pytest.mark.parametrize("large_rows", [0, 900])
def test_a_search_counts_its_rare_values_as_by_does(values, large_rows):
    log = make_log()
    ads = np.array([f"ad{row % values}" if row >= large_rows else "large" for row in range(1500)])
    by, searched = (
        check(log.y, log.new, log.new, "slices:auc:not-worse", **{option: ads})
        for option in ("by", "search")
    )
    assert searched == by
    assert searched.passed == bool(large_rows)


def test_the_rare_values_of_a_search_can_fail_together():
    y, old, _ = noisy_copy(4000, 0)
    is_rare = np.arange(len(y)) < 2000
    ads = np.array([f"ad{row}" if rare else "large" for row, rare in enumerate(is_rare)])
    outcome = check(y, old, np.where(is_rare, 1 - old, old), "slices:auc:not-worse", search=ads)
    assert not outcome.passed
    assert "(rare values)" in outcome.reason


def test_each_gate_counts_the_slices_that_its_own_metric_could_test():
    y, old, new, by = month(400)
    require = ["slices:auc:not-worse=0.5", "slices:log_loss:not-worse=0.5"]
    report = evaluate(y & (by["day"] > 2), {"old": old, "new": new}, by=by, require=require)
    assert [check.reason for check in report.checks] == [
        "it fails in none of 28 tested slices; this check could not test 2 more",
        "it fails in none of 30 tested slices",
    ]


@pytest.mark.parametrize("metric", ["auc", "log_loss"])
@pytest.mark.parametrize("label", [False, True])
def test_one_heavy_row_leaves_its_slice_untested(metric, label):
    y, old, _, by = month()
    weights = np.ones(len(y))
    weights[np.argmax((y == label) & (by["day"] == 1))] = 1e4
    outcome = check(y, old, old, f"slices:{metric}:not-worse", by=by, sample_weight=weights)
    assert outcome.reason == (
        "it fails in none of 29 tested slices; this check could not test 1 more; "
        "a few rows have so much weight that day=1 could not be tested, "
        "so run this gate without the weights too"
    )


def test_a_slice_that_only_the_cap_fails_is_named_with_its_effective_number_of_groups():
    y, old, _ = noisy_copy(40_000, 0)
    users = np.arange(len(y)) // 10_000
    is_bots, new = users < 2, np.where(users == 0, 0.8, old)
    outcome = check(y, old, new, "slices:log_loss:not-worse", by={"bots": is_bots}, groups=users)
    assert not outcome.passed
    assert "the effective number of groups is 2.0" in outcome.reason
    assert "in bots=True, the harm is not significant" in outcome.reason
    assert "cap" not in check(y, old, new, "slices:log_loss:not-worse", by=is_bots).reason


def test_a_gate_that_passes_a_worse_slice_gives_its_own_bound():
    *log, by = month()
    strict, lenient = (check(*log, f"slices:auc:not-worse{m}", by=by) for m in ("", "=0.3"))
    assert "table" not in strict.reason
    assert lenient.passed
    assert 'day=30 is "worse" in the table, but the test of this gate shows' in lenient.reason


@pytest.mark.parametrize(
    ("gain", "words"), [(0.3, "it is better"), (0.999, "too little data"), (1.1, "gain is less")]
)
def test_a_least_gain_must_lie_below_the_confidence_interval(gain, words):
    y, new, old = noisy_copy(50_000, 0.6)
    delta = roc_auc_score(y, new) - roc_auc_score(y, old)
    outcome = check(y, old, new, f"auc:better={gain * delta}")
    assert outcome.passed == (gain == 0.3)
    assert words in outcome.reason


@pytest.mark.parametrize("scope", ["", "slices:"])
def test_normalized_entropy_has_the_verdicts_of_the_log_loss(scope):
    y, old, new, by = month()
    require = [f"{scope}{metric}:not-worse" for metric in ("normalized_entropy", "log_loss")]
    report = evaluate(y, {"old": old, "new": new}, by=by, require=require)
    assert [check.passed for check in report.checks] == [not scope] * 2
    for part in (report, *report.slices["day"].values()):
        pair = part.comparisons["new"]
        assert pair["normalized_entropy"].p_value == pytest.approx(pair.log_loss.p_value)


@pytest.mark.parametrize("scope", ["", "slices:"])
@pytest.mark.parametrize(
    ("limit", "passes"), [(">=0.9", False), ("<=1.1", False), (">=0.7", True), ("<=1.3", True)]
)
def test_a_limit_must_hold_for_every_training_run(scope, limit, passes):
    y, calibrated, _ = noisy_copy(100_000, 0, base_logit=-4)
    report = evaluate(
        y,
        {"low": 0.75 * calibrated, "high": 1.25 * calibrated},
        runs={"new": ["low", "high"]},
        by=np.arange(len(y)) % 2,
        require=f"{scope}calibration_ratio{limit}",
    )
    assert report.passed == passes
    assert passes or "least favourable training run" in report.checks[0].reason


def test_the_best_model_must_beat_every_other_and_not_only_the_second():
    y, exact, _ = noisy_copy(20_000, 0)
    truth, rng = np.log(exact / (1 - exact)), np.random.default_rng(1)
    # The second is a slightly worse copy of the best. The third differs from both on every row.
    best, third = truth + rng.normal(0, 0.5, (2, len(y)))
    aucs = [roc_auc_score(y, scores) for scores in (best, third)]
    best, third = (best, third) if aucs[0] > aucs[1] else (third, best)
    second = best - 0.002 * y
    report = evaluate(y, {"third": third, "second": second, "best": best}, metrics="auc")
    assert report["best"].auc > report["second"].auc > report["third"].auc
    against_second, against_third = (compare(y, best, rival).auc for rival in (second, third))
    assert against_second.verdict == "better"
    assert report.lead.verdict == "inconclusive"
    assert report.lead.p_value == pytest.approx(against_third.p_value)


def test_a_metric_that_the_model_lacks_fails_in_slices_too():
    log = make_log()
    assert not check(log.y, log.old, log.new * 9, "slices:log_loss:not-worse", by=log.users).passed


@pytest.mark.parametrize("models", [["new"], ["old", "new"]])
def test_a_broken_day_is_named_first_and_takes_the_green_away(models):
    y, old, new, by = month()
    report = evaluate(y, {name: {"old": old, "new": new}[name] for name in models}, by=by)
    lines = str(report).splitlines()
    heading = next(at for at, line in enumerate(lines) if line.startswith("slice "))
    assert lines[heading + 1].startswith("day=30 ")
    assert 'class="headline better"' not in report.to_html()


def test_a_better_model_with_no_bad_slice_is_green():
    y, old, new, by = month()
    good = by["day"] < 30
    report = evaluate(y[good], {"old": old[good], "new": new[good]}, by=by["day"][good])
    assert 'class="headline better"' in report.to_html()


def test_the_worst_thirty_slices_are_shown_and_the_rest_counted():
    y, old, _ = noisy_copy(200_000, 0)
    site = np.arange(len(y)) % 100
    models = {"old": old, "new": np.where(site < 40, 1 - old, old)}
    text = evaluate(y, models, by=site, metrics=["auc", "log_loss"]).to_text(details=True)
    assert sum(" worse" in line and line[0].isdigit() for line in text.splitlines()) == 30
    assert "the worst 30 of 40 flagged" in " ".join(text.split())


@pytest.mark.parametrize(
    ("condition", "options", "words"),
    [
        ("gauc>0.5", {}, "needs each row's group"),
        ("slices:auc>0.5", {}, "needs a column to slice by"),
        ("auc:better", {"intervals": False}, "needs intervals"),
        ("old.auc:better", {}, "needs another model"),
        ("nwe.auc>0.5", {}, "names 'nwe'"),
        ("auc:not-worse=-1", {}, "at least 0"),
        ("auc:better=-0.1", {}, "at least 0"),
        ("slices:auc:better", {"by": [1]}, "not a verdict to require of slices"),
        ("slices:average_precision>0", {"by": [1]}, "can be tested in a slice"),
    ],
)
def test_what_can_never_be_judged_is_refused_before_the_rows_are(condition, options, words):
    with pytest.raises(ValueError, match=words):
        check([7], [np.nan], [np.nan], condition, **options)


@pytest.mark.parametrize("key", ["auc", "rela_impr"])
def test_a_streamed_value_passes_only_if_its_bounds_do(key):
    y, new, old = noisy_copy(300_000, 0.6)
    log, options = {"y": y, "old": old, "new": new}, {"streaming": True, "intervals": False}
    report = evaluate_table(log, label="y", scores=["old", "new"], **options)
    (low, high), (old_low, old_high) = report["new"].auc_bounds, report["old"].auc_bounds
    if key == "rela_impr":
        low, high = (
            100 * ((a - 0.5) / (b - 0.5) - 1) for a, b in [(low, old_high), (high, old_low)]
        )
    step = (high - low) / 100
    require = [f"{key}>={low - step}", f"{key}>={low + step}"]
    require += [f"{key}<={high + step}", f"{key}<={high - step}"]
    checks = evaluate_table(
        log, label="y", scores=["old", "new"], require=require, **options
    ).checks
    assert [check.passed for check in checks] == [True, False, True, False]
    assert "streaming" in checks[1].reason


@seeded
@given(
    model=st.text("ab.1:<=>_-é", min_size=1),
    key=st.sampled_from(list(subjects(list(all_metrics().values())))),
    operator=st.sampled_from(list(OPERATORS)),
    limit=st.floats(allow_nan=False, allow_infinity=False),
)
def test_any_model_name_and_number_are_read_back(model, key, operator, limit):
    found = parse_condition(f"{model}.{key}{operator}{limit!r}")
    assert (found.model, found.subject.key, found.test, found.number) == (
        model,
        key,
        operator,
        limit,
    )


@seeded
@given(st.lists(st.sampled_from(["auc", "not-worse", "slices", "inf", "1e999", *".:<>=01 -\n"])))
def test_any_text_is_a_usable_condition_or_a_value_error(words):
    try:
        condition = parse_condition("".join(words))
    except ValueError:
        return
    assert condition.needs_verdict if condition.number is None else math.isfinite(condition.number)


@pytest.mark.parametrize("share_of_one_id", [1, 0.6])
def test_a_large_slice_of_few_groups_is_not_too_small_to_tell(share_of_one_id):
    y, old, _ = noisy_copy(100_000, 0)
    rows = np.arange(len(y))
    is_anonymous = rows < 4000
    users = np.where(rows < 4000 * share_of_one_id, -1, rows // 10)
    models = {"old": old, "new": np.where(is_anonymous, old.min() / old, old)}
    options = {"groups": users, "by": {"anonymous": is_anonymous}}
    report = evaluate(y, models, **options, require=["slices:auc:not-worse", "slices:auc>=0.5"])
    assert [check.passed for check in report.checks] == [False, False]
    assert "anonymous=True" in str(evaluate(y, models, **options))
    assert evaluate(y, {"old": old, "new": old}, **options, require="slices:auc:not-worse").passed


def test_a_day_with_no_click_at_all_fails_a_limit_on_the_calibration_ratio():
    y, old, _, by = month()
    report = evaluate(y & (by["day"] != 4), old, by=by, require="slices:calibration_ratio<=3")
    assert report.checks[0].reason.startswith(
        "it fails in 1 of 30 tested slices: day=4 (it has no positives"
    )


@pytest.mark.parametrize(
    "options",
    [{"metrics": "gauc"}, {"metrics": "ndcg@5"}, {"metrics": "log_loss"}, {"intervals": False}],
)
def test_a_broken_day_is_shown_whatever_is_computed(options):
    y, old, _, by = month()
    broken = np.where(by["day"] == 30, 1 - old, old)
    text = str(
        evaluate(y, broken, by=by, groups=np.arange(len(y)) % 40 + 40 * by["day"], **options)
    )
    assert "day=30" in text


def test_more_data_is_not_promised_to_a_model_that_looks_far_worse():
    y = np.arange(1000) < 5
    (check,) = evaluate(y, {"old": y * 1.0, "new": 1.0 - y}, require="auc:not-worse").checks
    assert check.reason.startswith("its estimated worsening exceeds the margin of 0.0020")
    assert "times as many" not in check.reason
