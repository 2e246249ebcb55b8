"""What a report says of calibration."""

import re

import numpy as np
import pytest
from scipy import stats
from workloads import sigmoid

import ctrmetrics as cm

ROWS = 120_000


@pytest.fixture(scope="module")
def log():
    rng = np.random.default_rng(0)
    z = rng.normal(-2.5, 0.8, ROWS)
    old = sigmoid(z + rng.normal(0, 0.8, ROWS))
    return {
        "y": rng.random(ROWS) < sigmoid(z),
        "truth": sigmoid(z),
        "old": old * sigmoid(z).mean() / old.mean(),
        "campaign": rng.integers(40, size=ROWS),
        "user": rng.integers(6000, size=ROWS),
    }


def report_on(log, new, **options):
    return cm.evaluate(log["y"], {"old": log["old"], "new": new}, **options)


def first_lines(report):
    return report.to_text(width=1000).split("\n\n")[0]


@pytest.mark.parametrize(("factor", "side"), [(1.2, "many"), (0.85, "few")])
def test_the_headline_says_by_how_much_a_better_model_is_off(log, factor, side):
    new = log["truth"] * factor
    report, percent = report_on(log, new), round(100 * abs(new.sum() / log["y"].sum() - 1))
    said = f"predicts {percent}% too {side} positives"
    assert f"better than old on AUC and log loss.\nnew {said}." in first_lines(report)
    assert report.to_dict()["models"]["new"]["note_codes"] == ["miscalibrated"]
    assert said in first_lines(cm.evaluate(log["y"], new))
    assert f"new {said}." in first_lines(report_on(log, new, baseline="new"))


def test_a_ratio_within_two_percent_is_no_remark_however_certain():
    for predicted, is_off in ((0.1015, False), (0.1025, True)):
        report = cm.evaluate([10**7], [predicted], impressions=[10**8])
        assert ("too many" in first_lines(report)) == is_off


@pytest.mark.parametrize("slice_count", [2, 3, 8])
@pytest.mark.parametrize(("overall", "in_slice"), [(1, 2), (1, 0.1), (1.2, 2), (0.5, 0.1)])
def test_one_gross_slice_does_not_flag_the_others(slice_count, overall, in_slice):
    by, ones = np.arange(slice_count), np.ones(slice_count, int)
    predicted = 0.1 * np.where(by == 0, in_slice, overall)
    report = cm.evaluate(4000 * ones, predicted, impressions=40_000 * ones, by=by, metrics="pcoc")
    slices = report.slices["slice"]
    assert [value for value, part in slices.items() if part.concerns] == [0]


def test_a_slice_that_is_off_is_shown_first_and_named(log):
    new = log["truth"] * np.where(log["campaign"] == 33, 0.6, 1)
    report = report_on(log, new, by={"campaign": log["campaign"]}, groups=log["user"])
    flagged = {value: part.concerns for value, part in report.slices["campaign"].items()}
    assert {value: each for value, each in flagged.items() if each} == {
        33: {"new": ("calibration ratio below the overall ratio",)}
    }
    assert re.search(
        r"campaign=33 .* calibration ratio 0\.[56]\d+ \(old .*\), against",
        report.to_text(width=200),
    )
    lines = report.to_markdown(details=True).split("Slices by campaign")[1].splitlines()
    header, _, first = [line for line in lines if line.startswith("|")][:3]
    cells = dict(
        zip(*([c.strip() for c in line.split("|")] for line in (header, first)), strict=True)
    )
    for name in ("old", "new"):
        ratio = report.slices["campaign"][33][name].calibration_ratio
        assert float(cells[f"calibration ratio of {name}"]) == pytest.approx(ratio, abs=0.005)


def test_a_model_that_is_off_everywhere_has_no_slice_that_stands_out(log):
    report = cm.evaluate(log["y"], log["truth"] / 2, by=log["campaign"])
    assert not any(part.concerns for part in report.slices["slice"].values())


def test_a_slice_with_no_click_at_all_is_off_if_many_were_predicted(log):
    campaign = np.where(np.arange(ROWS) < 20, 99, log["campaign"])
    report = cm.evaluate(log["y"] & (campaign % 46 != 7), log["truth"], by=campaign)
    assert [value for value, part in report.slices["slice"].items() if part.concerns] == [7]


@pytest.mark.parametrize(("rows", "is_weighted"), [(600, False), (20_000, False), (20_000, True)])
def test_the_error_by_chance_is_that_of_clicks_drawn_from_the_predictions(rows, is_weighted):
    rng = np.random.default_rng(0)
    p, weights = sigmoid(rng.normal(-4.5, 1, rows)), rng.lognormal(0, 0.5 * is_weighted, rows)
    options = {"sample_weight": weights if is_weighted else None}
    draws = [rng.random(rows) < p for _ in range(300)]
    errors = [cm.calibration_error(labels, p, **options) for labels in draws]
    reports = [cm.evaluate(labels, p, **options) for labels in draws[:10]]
    by_chance = np.mean([each["model"].calibration_error_by_chance for each in reports])
    assert by_chance == pytest.approx(np.mean(errors), rel=0.06)
    assert "expected if perfectly calibrated" in reports[0].to_text(details=True)


def test_the_report_has_the_field_calibration_of_each_column_and_model(backend, log):
    y, z, user = log["y"][:5000], np.log(log["truth"][:5000]), log["user"][:5000] % 300
    by = {"campaign": log["campaign"][:5000], "kind": np.where(user % 3, "a", None)}
    options = {"groups": user, "sample_weight": 0.5 + user % 2}
    models = {"logit": z, "rank": z}
    report = cm.evaluate(y, models, by=by, logits={"logit": True}, keep_rate=0.5, **options)
    for name, field in by.items():
        ((model, found),) = report.field_calibration[name].items()
        expected = cm.field_calibration(y, z + np.log(0.5), field, logits=True, **options)
        assert (found.error.low, found.error.high) == pytest.approx(
            (expected.error.low, expected.error.high)
        )
        assert found.values.tolist() == list(report.slices[name])
        np.testing.assert_allclose([found.rows, found.observed], [expected.rows, expected.observed])
        assert report.to_dict()["field_calibration"][name][model]["error"] == found.error.to_dict()
        assert f"field calibration error: {name}" in report.to_text(details=True)
    assert cm.evaluate(y, np.exp(z), by=by, metrics="auc").field_calibration == {}


def test_counts_give_the_field_calibration_of_the_expanded_rows(backend, log):
    columns = [log[name][:3000] for name in ("y", "old", "campaign")]
    counts = 1 + log["user"][:3000] % 4
    found = cm.evaluate(*columns[:2], by=columns[2], counts=counts).field_calibration["slice"][
        "model"
    ]
    expected = cm.field_calibration(*(column.repeat(counts) for column in columns))
    assert (found.mean_square, found.error.high) == pytest.approx(
        (expected.mean_square, expected.error.high)
    )


def test_a_single_pass_gives_the_value_alone(log, monkeypatch):
    monkeypatch.setattr("ctrmetrics._engine.rows.packing.BATCH_ROWS", 20_000)
    monkeypatch.setattr("ctrmetrics._api.tables.frames.BATCH_ROWS", 20_000)
    table = log | {"campaign": np.sort(log["campaign"])}
    options = {"label": "y", "scores": "old", "by": "campaign", "intervals": False}
    found = cm.evaluate_table(table, **options, streaming=True).field_calibration["campaign"]["old"]
    expected = cm.field_calibration(log["y"], log["old"], table["campaign"])
    assert (found.mean_square, found.error.low) == (pytest.approx(expected.mean_square), None)


@pytest.mark.parametrize("streaming", [False, True])
@pytest.mark.parametrize("intervals", [False, True])
def test_uneven_weights_raise_the_error_by_chance(backend, monkeypatch, intervals, streaming):
    monkeypatch.setattr("ctrmetrics._engine.rows.packing.BATCH_ROWS", 3000)
    monkeypatch.setattr("ctrmetrics._api.tables.frames.BATCH_ROWS", 3000)
    rows, rate = 20_000, 0.25
    weights = np.where(np.arange(rows) < 2000, 9.0, 1.0)
    table = {"y": np.arange(rows) % 4 == 0, "p": np.full(rows, rate), "w": weights}
    report = cm.evaluate_table(
        table, label="y", scores="p", weight="w", intervals=intervals, streaming=streaming
    )
    # One bin, whose weighted share of clicks is all but normal.
    stderr = np.sqrt(rate * (1 - rate) * (weights**2).sum()) / weights.sum()
    expected = np.sqrt(2 / np.pi) * stderr
    assert report["p"].calibration_error_by_chance == pytest.approx(expected, rel=1e-3)


def test_a_recipe_with_a_run_that_only_ranks_has_no_error_by_chance(log):
    scores = {"first": log["old"], "second": log["old"] + 1}
    report = cm.evaluate(log["y"], scores, runs={"both": list(scores)})
    assert report["both"].calibration_error_by_chance is None


@pytest.mark.parametrize(("rows", "rate"), [(40, 0.3), (1500, 0.5), (5000, 0.02), (10**9, 2e-8)])
def test_the_error_by_chance_is_the_mean_absolute_deviation_of_a_binomial(rows, rate):
    report = cm.evaluate([0, 1], [rate, rate], counts=[rows - 10, 10])
    clicks = np.arange(min(rows, 2000) + 1)
    expected = stats.binom.pmf(clicks, rows, rate) @ np.abs(clicks / rows - rate)
    assert report["model"].calibration_error_by_chance == pytest.approx(expected, rel=1e-9)
