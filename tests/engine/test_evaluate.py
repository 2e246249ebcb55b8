"""`evaluate` says what the single functions say, overall and in each slice."""

import datetime as dt
import json
import re
import subprocess
import sys
from collections import Counter

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from sklearn import metrics
from textbook import close_to, flat, make_log

import ctrmetrics
from ctrmetrics import InputError, _kernels, compare, evaluate

pytestmark = pytest.mark.usefixtures("backend")

LOG = make_log(rows=3000)
MODELS = {"old": LOG.old, "new": LOG.new}
DEVICE = np.random.default_rng(1).choice(["tablet", "phone", "desktop"], len(LOG.y))
OF_PROBABILITIES = (
    "log_loss",
    "normalized_entropy",
    "brier_score",
    "calibration_ratio",
    "calibration_error",
)


@pytest.mark.parametrize("weights", [None, LOG.weights])
@pytest.mark.parametrize("keep_rate", [None, 0.3])
@pytest.mark.parametrize("logits", [False, True])
def test_every_figure_is_that_of_its_own_function(weights, keep_rate, logits):
    y, weighted = LOG.y, {"sample_weight": weights}
    old, new = (np.log(p / (1 - p)) if logits else p for p in MODELS.values())
    options = {"groups": LOG.users, "weighting": "clicks", "level": 0.9, **weighted}
    options |= {"logits": logits, "keep_rate": keep_rate}
    report = evaluate(y, {"old": old, "new": new}, **options)

    p = ctrmetrics.correct_downsampling(new, keep_rate or 1, logits=logits)
    users = ctrmetrics.auc_by_group(y, new, LOG.users, **weighted)
    mixed = ~np.isnan(users.auc)
    expected = {name: getattr(ctrmetrics, name)(y, p, **weighted) for name in OF_PROBABILITIES} | {
        "rows": len(y),
        "weight": users.rows.sum(),
        "positives": users.positives.sum(),
        "ctr": np.average(y, weights=weights),
        "auc": ctrmetrics.auc(y, new, **weighted),
        "average_precision": ctrmetrics.average_precision(y, new, **weighted),
        "gauc": ctrmetrics.gauc(y, new, LOG.users, weighting="clicks", **weighted),
        "gauc_groups": mixed.sum(),
        "gauc_coverage": users.rows[mixed].sum() / users.rows.sum(),
        "effective_groups": users.rows.sum() ** 2 / (users.rows**2).sum(),
    }
    assert {name: getattr(report["new"], name) for name in expected} == pytest.approx(expected)
    interval = ctrmetrics.auc_interval(y, new, groups=LOG.users, level=0.9, **weighted)
    assert flat(report["new"].auc_interval) == close_to(flat(interval))
    assert flat(report.comparisons["new"]) == close_to(flat(compare(y, new, old, **options)))
    curve = ctrmetrics.calibration_curve(y, p, **weighted)
    np.testing.assert_allclose(report.curves["new"].calibration, curve)


@pytest.mark.parametrize("users", [None, LOG.users])
@pytest.mark.parametrize("container", [np.asarray, list, pa.array, pl.Series, pd.Categorical])
def test_a_slice_is_the_report_of_its_rows_but_for_the_adjustment(users, container):
    by = {"device": container(DEVICE.tolist())}
    report = evaluate(LOG.y, MODELS, groups=users, sample_weight=LOG.weights, by=by)
    assert list(report.slices["device"]) == ["desktop", "phone", "tablet"]
    for device, part in report.slices["device"].items():
        rows = device == DEVICE
        alone = evaluate(
            LOG.y[rows],
            {name: scores[rows] for name, scores in MODELS.items()},
            groups=None if users is None else users[rows],
            sample_weight=LOG.weights[rows],
        )
        adjusted = re.compile(
            "/comparisons/.*/(p_value|verdict|low|high|level|detectable|note)|/concerns|.*by_chance"
            "|/models/.*/note"  # a slice that is off has a concern instead
        )
        found, expected = (
            {k: v for k, v in flat(each).items() if not adjusted.match(k)} for each in (part, alone)
        )
        assert found == close_to(expected)
        assert not part.curves


def test_the_models_are_a_family_for_each_metric_and_all_slices_are_one_more():
    models = {**MODELS, "blend": (LOG.old + LOG.new) / 2}
    by = {"device": DEVICE, "half": LOG.users % 2}
    report = evaluate(LOG.y, models, by=by)

    def assert_adjusted(pair, alone, factor):
        for found, plain in ((pair.auc, alone.auc), (pair.log_loss, alone.log_loss)):
            assert found.p_value == pytest.approx(min(factor * plain.p_value, 1), abs=0)
            assert (found.low, found.level) == pytest.approx((plain.low, plain.level))
            assert found.verdict == ("better" if found.p_value < 0.05 else "inconclusive")

    for name, pair in report.comparisons.items():
        assert_adjusted(pair, compare(LOG.y, models[name], LOG.old, level=1 - 0.05 / 2), 2)
    # A slice has another variance lower bound than `compare`, so it is set beside a report of that
    # one slice and one challenger. The whole family has five slices and two challengers.
    for column, parts in report.slices.items():
        for value, part in parts.items():
            rows = by[column] == value
            for name, pair in part.comparisons.items():
                scores = {"old": LOG.old[rows], name: models[name][rows]}
                alone = evaluate(LOG.y[rows], scores, by=by[column][rows], level=1 - 0.05 / 10)
                assert_adjusted(pair, alone.slices["slice"][value].comparisons[name], 10)
                assert pair.auc.level == pytest.approx(1 - 0.05 / (5 * 2 * 2))
                plain = compare(LOG.y[rows], models[name][rows], LOG.old[rows])
                assert pair.auc.p_value == pytest.approx(min(20 * plain.auc.p_value, 1), abs=0)


@pytest.mark.parametrize("users", [None, LOG.users])
def test_a_slice_or_group_without_weight_is_absent(users):
    kept = (DEVICE != "phone") & (LOG.users > 9)
    zeroed = evaluate(LOG.y, LOG.new, groups=users, by=DEVICE, sample_weight=kept)
    users = None if users is None else users[kept]
    deleted = evaluate(LOG.y[kept], LOG.new[kept], groups=users, by=DEVICE[kept])
    assert list(zeroed.slices["slice"]) == ["desktop", "tablet"]
    assert flat(zeroed) == close_to(flat(deleted))


NOON = dt.datetime(2024, 5, 1, 12)
NANOSECOND = np.datetime64(NOON, "ns") + 1


@pytest.mark.parametrize(
    ("column", "keys"),
    [
        (np.array([3, -1], np.int8), [-1, 3]),
        (np.array([2**64 - 1, 0], np.uint64), [0, 2**64 - 1]),
        (np.array([0.5, -2], np.float32), [-2.0, 0.5]),
        (np.array([True, False]), [False, True]),
        (np.array([b"b", b"a"]), [b"a", b"b"]),
        ([np.str_("b"), np.str_("a")], ["a", "b"]),
        (["7", 7], [7, "7"]),
        (np.array([NOON, NOON], "M8[D]"), [NOON.date()]),
        (np.array([NOON, NOON], "M8[ns]"), [NOON]),
        (np.array([NANOSECOND, NANOSECOND - 1]), [NOON, "2024-05-01T12:00:00.000000001"]),
        (np.array([2000, 2000], "m8[ns]"), [dt.timedelta(microseconds=2)]),
        (pd.Series([NOON, NOON], dtype="category"), [NOON]),
        (pd.Series([NOON, NOON]).dt.tz_localize("UTC"), [NOON.replace(tzinfo=dt.timezone.utc)]),
    ],
)
def test_slice_keys_are_plain_and_sorted(column, keys):
    found = evaluate([0, 1], [0.2, 0.4], by=column).slices["slice"]
    assert [(type(key), key) for key in found] == [(type(key), key) for key in keys]


def test_names():
    report = evaluate(LOG.y, LOG.new, by=pl.Series("device", DEVICE))
    assert (list(report), list(report.slices), report.baseline) == (["model"], ["device"], None)
    report = evaluate(LOG.y, MODELS, baseline="new")
    assert (list(report), list(report.comparisons)) == (["old", "new"], ["old"])
    assert report.comparisons["old"].auc.verdict == "worse"


def test_one_score_above_one_makes_a_model_rank_only_in_every_slice():
    stray = LOG.new.copy()
    stray[0] = 1.5
    report = evaluate(LOG.y, {"old": LOG.old, "new": stray}, by=DEVICE)
    for part in (report, *report.slices["slice"].values()):
        assert part["new"].log_loss is part.comparisons["new"].log_loss is None
        assert "only ranking metrics" in part["new"].notes[0]
        assert part["old"].log_loss > 0


def test_options_by_model():
    models = {"old": LOG.old, "new": np.log(LOG.new / (1 - LOG.new))}
    report = evaluate(LOG.y, models, logits={"new": True}, keep_rate={"old": 0.5})
    assert report["new"].log_loss == pytest.approx(ctrmetrics.log_loss(LOG.y, LOG.new))
    corrected = ctrmetrics.correct_downsampling(LOG.old, 0.5)
    assert report["old"].log_loss == pytest.approx(ctrmetrics.log_loss(LOG.y, corrected))


def test_curves_are_thinned():
    log = make_log(rows=20_000, decimals=9)
    report = evaluate(log.y, log.new)
    roc, pr = report.curves["model"].roc, report.curves["model"].pr
    assert 200 < len(roc.fpr) <= 500
    assert 200 < len(pr.recall) <= 500
    assert metrics.auc(roc.fpr, roc.tpr) == pytest.approx(report["model"].auc, abs=1e-3)


def test_a_thousand_tiny_slices_explain_their_empty_values():
    report = evaluate(LOG.y, MODELS, groups=LOG.users, by=np.arange(len(LOG.y)) // 3)
    assert len(report.slices["slice"]) == 1000
    for part in report.slices["slice"].values():
        assert part["new"].notes
        assert part.comparisons["new"].log_loss.verdict is None
    json.dumps(report.to_dict(), allow_nan=False)
    assert "1,000 slices have no usable CI for AUC" in str(report)


@pytest.mark.parametrize("rows", [0, 4])
def test_nothing_to_measure(rows):
    ones = np.ones(rows)
    report = evaluate(ones, {"a": ones, "b": ones}, groups=ones, by=ones, sample_weight=0 * ones)
    assert report["a"] == ctrmetrics.Metrics(0, 0, notes=("there are no rows",), weight=0)
    assert report.slices == {"slice": {}}


def test_each_model_is_ordered_once_for_all_the_slices(monkeypatch):
    calls = Counter()
    for name in ("rank_slices", "rank_groups", "group_rows"):

        def counted(*arguments, name=name, kernel=getattr(_kernels.active(), name), **options):  # noqa: B008
            calls[name] += 1
            return kernel(*arguments, **options)

        monkeypatch.setattr(_kernels.active(), name, counted)
    evaluate(LOG.y, {**MODELS, "third": LOG.new**2}, groups=LOG.users, by=LOG.users % 50)
    # Each model for all rows and for the slices, and once more against the best model.
    assert calls == {"rank_slices": 3 * 2 + 3, "rank_groups": 3 * 2, "group_rows": 1}


@pytest.mark.parametrize(
    ("arguments", "name"),
    [
        ({"scores": [0.1, None, 0.3]}, "y_score"),
        ({"scores": {"a": [1, 2, 3], "it's": [1, np.nan, 3]}}, 'scores["it\'s"]'),
        ({"y_true": [0, 2, 1]}, "y_true"),
        ({"sample_weight": [1, -1, 1]}, "sample_weight"),
        ({"groups": ["b", None, "a"]}, "groups"),
        ({"by": {"hour": [1.0, 1e300, 2.0]}}, "by['hour']"),
        ({"counts": [1, 0.5, 1]}, "counts"),
        ({"impressions": [1, -1, 1]}, "impressions"),
        ({"impressions": [1, 0, 1]}, "y_true"),
    ],
)
def test_a_bad_value_is_named(arguments, name):
    with pytest.raises(InputError) as caught:
        evaluate(**{"y_true": [0, 1, 1], "scores": [1, 2, 3], "groups": [2, 1, 2], **arguments})
    assert (caught.value.argument, caught.value.row) == (name, 1)


@pytest.mark.parametrize(
    ("options", "error", "words"),
    [
        ({"scores": {}}, ValueError, "at least one model"),
        ({"scores": {1: LOG.new}}, TypeError, "names in scores must be text"),
        ({"baseline": "older"}, ValueError, "baseline names 'older', but the models are 'old'"),
        ({"logits": {"nwe": True}}, ValueError, "logits names 'nwe'"),
        ({"logits": ["new"]}, TypeError, "logits must be True or False"),
        ({"keep_rate": {"nwe": 0.1}}, ValueError, "keep_rate names 'nwe'"),
        ({"by": {"hour": [1, 2]}}, ValueError, r"by\['hour'\] has 2"),
        ({"by": "hour"}, TypeError, "by must be an array"),
    ],
)
def test_bad_options(options, error, words):
    with pytest.raises(error, match=words):
        evaluate(**{"y_true": LOG.y, "scores": MODELS, **options})


def test_arrow_columns_do_not_bring_in_pandas(backend, tmp_path):
    if backend == "numpy":
        pytest.skip("the reference reads Arrow text through pyarrow's own conversion")
    table = pa.table({"y": LOG.y, "p": LOG.new, "user": LOG.users.astype(str), "device": DEVICE})
    with pa.ipc.new_file(str(tmp_path / "log"), table.schema) as writer:
        writer.write_table(table, max_chunksize=1000)
    program = """
import sys, ctrmetrics, pyarrow as pa
y, p, user, device = pa.ipc.open_file(sys.argv[1]).read_all().columns
print(*ctrmetrics.evaluate(y, p, groups=user, by=device).slices["slice"], "pandas" in sys.modules)
"""
    printed = subprocess.check_output([sys.executable, "-c", program, tmp_path / "log"], text=True)
    assert printed.split() == ["desktop", "phone", "tablet", "False"]


def test_the_report_is_imported_only_when_it_is_wanted():
    program = """
import sys, ctrmetrics
print("ctrmetrics.report" in sys.modules, "Report" in dir(ctrmetrics), ctrmetrics.Report.__name__)
"""
    printed = subprocess.check_output([sys.executable, "-c", program], text=True)
    assert printed.split() == ["False", "True", "Report"]
