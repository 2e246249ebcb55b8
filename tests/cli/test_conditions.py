"""``--require``: its grammar and its exit status."""

import math
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ctrmetrics import Comparison, Interval, Metrics
from ctrmetrics.cli.conditions import METRICS, OPERATORS, Condition, parse_condition
from ctrmetrics.report import Report

seeded = settings(derandomize=True, deadline=None, database=None, max_examples=200)

BOTH = "eval log.csv --label label --score old --score new"


@pytest.mark.parametrize(
    ("baseline", "condition", "status"),
    [
        ("old", "auc>=0.7", 0),
        ("old", "AUC >= 0.9", 1),
        ("old", "old.auc>=0.7", 1),
        ("old", "calibration_ratio<=1.1", 0),
        ("old", "rows>=3000", 0),
        ("old", "rows>3000", 1),
        ("old", "rela_impr>5", 0),
        ("old", "auc:better", 0),
        ("old", "new.log_loss:not-worse", 0),
        ("new", "auc:better", 1),
        ("new", "log_loss:not-worse", 1),
    ],
)
def test_the_status_follows_the_condition(run, log, baseline, condition, status):
    done = run(BOTH, "--baseline", baseline, ["--require", condition])
    assert done.status == status
    assert "AUC" in done.out
    assert done.err.startswith(f"Failed: {condition} for ") if status else not done.err


def test_every_failure_is_named(run, log):
    done = run(BOTH, "--score logit --require auc>=0.99 --require log_loss<=9")
    assert [line.split(": ")[1] for line in done.err.splitlines()] == [
        "auc>=0.99 for new",
        "auc>=0.99 for logit",
        "log_loss<=9 for logit",
    ]


def test_a_tie_is_not_worse_and_not_better(run, log):
    tie = "eval log.csv --label label --score new --score logit --require"
    assert run(tie, "auc:not-worse").status == 0
    assert "it is inconclusive" in run(tie, "auc:better").err


def test_a_missing_verdict_does_not_pass_as_not_worse(run, log):
    done = run(BOTH, "--group site --require auc:not-worse")
    assert done.status == 1
    assert "the verdict is undefined (" in done.err


def test_a_lone_model_is_gated_and_one_class_fails(run):
    Path("a.csv").write_text("y,s\n0,0.5\n0,0.1\n")
    done = run("eval a.csv --label y --score s --require auc<=1")
    assert done.status == 1
    assert "auc is undefined" in done.err


@pytest.mark.parametrize(
    ("condition", "message"),
    [
        ("auc", "need quotes"),
        ("auc=0.7", "not a condition"),
        ("auc>=nan", "not a number"),
        ("auc>=0,7", "not a number"),
        ("accuracy>0.7", "choose from auc,"),
        ("auc:worse", "choose from better, not-worse"),
        ("brier_score:better", "not a metric with a verdict"),
        ("site.auc>0.7", "not a --score"),
        ("old.auc:better", "needs another model"),
    ],
)
def test_a_condition_that_means_nothing(run, log, condition, message):
    done = run(BOTH, "--require", condition)
    assert (done.status, done.out) == (2, "")
    assert message in done.err


@pytest.mark.parametrize(
    ("condition", "passes"),
    [("auc>=0.69", True), ("auc>=0.7", False), ("rela_impr>70", True), ("rela_impr>80", False)],
)
def test_a_streamed_value_passes_only_if_its_bounds_do(condition, passes):
    models = {
        "old": Metrics(9, 1, auc=0.6, auc_bounds=(0.59, 0.61)),
        "new": Metrics(9, 1, auc=0.7, auc_bounds=(0.69, 0.71)),
    }
    report = Report(models, "old", {"new": Comparison(rela_impr=Interval(100.0))})
    assert (parse_condition(condition).failure(report, "new") is None) == passes


@seeded
@given(
    model=st.text("ab.1:<=>_-é", min_size=1),
    metric=st.sampled_from(METRICS),
    operator=st.sampled_from(list(OPERATORS)),
    limit=st.floats(allow_nan=False, allow_infinity=False),
)
def test_any_model_name_and_number_are_read_back(model, metric, operator, limit):
    text = f"{model}.{metric}{operator}{limit!r}"
    assert parse_condition(text) == Condition(text, model, metric, operator, limit)


@seeded
@given(st.lists(st.sampled_from(["auc", "better", "inf", "1e999", *".:<>=01 -\n"])).map("".join))
def test_any_text_is_a_usable_condition_or_a_value_error(text):
    try:
        condition = parse_condition(text)
    except ValueError:
        return
    assert condition.needs_verdict or math.isfinite(condition.limit)


@pytest.mark.parametrize("condition", ["gauc>=0", "gauc:not-worse"])
def test_gauc_fails_where_no_group_has_both_classes(run, log, condition):
    done = run(BOTH, "--group label --require", condition)
    assert done.status == 1
    assert "gauc is undefined" in done.err
