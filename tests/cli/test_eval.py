"""``ctrmetrics eval`` gives the library's answers, and one line for bad input."""

import json
import os
from pathlib import Path

import pyarrow as pa
import pytest
from pyarrow import parquet

from ctrmetrics import evaluate
from ctrmetrics.report import Report

NEW = "log.csv --label label --score new"


def test_every_option_reaches_the_library(report_of, log):
    found = report_of(
        "log.csv --label label --score logit --baseline old --logits logit --keep-rate old=0.5",
        "--group user --by site --weight weight --weighting clicks --level 0.9",
    )
    expected = evaluate(
        log["label"],
        {"old": log["old"], "logit": log["logit"]},
        logits={"logit": True},
        keep_rate={"old": 0.5},
        groups=log["user"].tolist(),
        by={"site": log["site"]},
        sample_weight=log["weight"],
        weighting="clicks",
        level=0.9,
    )
    unnamed = {"provenance": None}  # only the command knows of files and columns
    assert leaves(found | unnamed) == pytest.approx(leaves(expected.to_dict() | unnamed))


def leaves(value, path=()):
    if not isinstance(value, dict | list):
        return {path: value}
    items = value.items() if isinstance(value, dict) else enumerate(value)
    return {at: leaf for key, item in items for at, leaf in leaves(item, (*path, key)).items()}


def test_ipinyou(report_of, real_data):
    found = report_of(real_data / "ipinyou_predictions.txt", "--label 1 --score 3")
    metrics = found["models"]["column 3"]
    assert metrics["rows"] == 156_063
    assert metrics["auc"] == pytest.approx(0.6044485614834636, rel=1e-14)
    assert metrics["log_loss"] == pytest.approx(0.022474477353210138, rel=1e-12)


def test_movielens(report_of, real_data):
    path = real_data / "movielens_predictions.csv"
    metrics = report_of(path, "--label label --score score --group user_id")["models"]["score"]
    assert metrics["gauc"] == pytest.approx(0.6928288596885036, rel=1e-12)
    assert (metrics["gauc_groups"], metrics["log_loss"]) == (532, None)


def test_a_position_is_reported_by_its_name(report_of, log):
    found = report_of("log.csv --label 1 --score 2 --score NEW --baseline new --logits 3")
    assert (list(found["models"]), found["baseline"]) == (["old", "NEW"], "NEW")


def test_a_model_in_one_file_against_a_baseline_in_another(report_of, log):
    ids = list(range(len(log["new"])))
    parquet.write_table(pa.table({"id": ids, "label": log["label"], "p": log["old"]}), "base")
    parquet.write_table(pa.table({"id": ids[::-1], "p": log["new"][::-1]}), "model")
    found = report_of(
        "model --labels-from base --id id --label label --score predictions:p --baseline labels:p"
    )
    expected = report_of(NEW, "--baseline old")
    assert found["comparisons"]["predictions:p"]["auc"] == pytest.approx(
        expected["comparisons"]["new"]["auc"]
    )


@pytest.mark.parametrize("mode", ["", "--streaming"])
def test_numbered_slices_come_in_order(report_of, mode):
    Path("a.csv").write_text("y,s,hour\n1,0.5,10\n0,0.1,2\n0,0.2,1\n")
    found = report_of("a.csv --label y --score s --by hour", mode)
    assert [part["value"] for part in found["slices"]["hour"]] == ["1", "2", "10"]


@pytest.mark.parametrize("mode", ["", "--streaming"])
@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("1,NaN,1,a", "line 5, column 's': is NaN"),
        ("-1,0.5,1,a", "line 5, column 'y': is -1, but non-clicks must be all 0 or all -1"),
        ("1,0.5,-2,a", "line 5, column 'w': is -2"),
        ("1,,1,a", "line 5, column 's': is missing"),
        ("-100,0.5,1,a", "line 5, column 'y': is -100"),
        ("1,0.5,,a", "line 5, column 'w': is empty"),
    ],
)
def test_a_bad_value_is_traced_to_its_cell(run, line, message, mode):
    Path("a.csv").write_text(f"y,s,w,site\n0,0.1,1,b\n\n1,0.2,1,b\n{line}\n")
    done = run("eval a.csv --label y --score s --weight w --by site", mode)
    assert (done.status, done.out) == (2, "")
    assert done.err.startswith(f"Error: a.csv, {message}")
    assert done.err.count("\n") == 1


@pytest.mark.parametrize("mode", ["", "--streaming", "--streaming --no-intervals"])
@pytest.mark.parametrize("option", ["--weight", "--count", "--where"])
@pytest.mark.parametrize("cells", ["-100,NaN", ",", "NA,NA", "1,-1", "\\N,NULL"])
def test_an_absent_row_may_hold_anything(report_of, mode, option, cells):
    Path("a.csv").write_text(f"y,s,w\n0,0.1,1\n{cells},0\n1,0.9,1\n")
    found = report_of("a.csv --label y --score s", option, "w", mode)["models"]["s"]
    assert (found["rows"], found["auc"], found["brier_score"]) == (2, 1, pytest.approx(0.01))


@pytest.mark.parametrize("mode", ["", "--streaming"])
def test_empty_cells_and_null_partitions_are_one_slice_and_na_is_another(run, report_of, mode):
    for site in ("NA", "__HIVE_DEFAULT_PARTITION__"):
        Path(f"log/site={site}").mkdir(parents=True)
        Path(f"log/site={site}/0.csv").write_text("y,s,hour\n1,0.5,\n0,0.1,NA\n")
    request = "log --label y --score s --by site --by hour --by site+hour"
    slices = report_of(request, mode)["slices"]
    assert {by: [part["value"] for part in parts] for by, parts in slices.items()} == {
        "site": ["NA", None],
        "hour": ["NA", None],
        "site+hour": [["NA", "NA"], ["NA", None], [None, "NA"], [None, None]],
    }
    assert "(missing)" in run("eval", request, "--details", mode).out


@pytest.mark.parametrize("mode", ["", "--streaming"])
def test_the_last_day_of_9999_is_a_slice_in_any_zone(report_of, mode):
    last = pa.array([253402300799] * 2, pa.timestamp("s", "Asia/Tokyo"))
    parquet.write_table(pa.table({"y": [0, 1], "s": [0.1, 0.9], "until": last}), "t")
    (part,) = report_of("t --label y --score s --by until", mode)["slices"]["until"]
    assert part["value"].startswith(("9999-12-31", "10000-01-01", "+10000-01-01"))


@pytest.mark.parametrize("option", ["--count", "--impressions"])
def test_an_aggregated_log_gives_the_report_of_its_rows(report_of, option):
    Path("rows.csv").write_text("y,s\n" + "1,.6\n" * 3 + "0,.6\n" * 2 + "1,.2\n" + "0,.2\n" * 4)
    Path("count").write_text("y,s,n\n1,.6,3\n0,.6,2\n1,.2,1\n0,.2,4\n")
    Path("impressions").write_text("y,s,n\n3,.6,5\n1,.2,5\n")
    expected = report_of("rows.csv --label y --score s")["models"]["s"]
    found = report_of(option[2:], "--label y --score s", option, "n")["models"]["s"]
    assert (found["rows"], found["auc"]) == (expected["rows"], expected["auc"]) == (10, 17 / 24)
    assert found["auc_interval"]["low"] == pytest.approx(expected["auc_interval"]["low"])


def test_a_bad_label_is_traced_through_a_join(run):
    parquet.write_table(pa.table({"id": ["c", "a", "b"], "y": [2, 0, 1]}), "labels.parquet")
    Path("a.csv").write_text("id,s\na,0.1\nb,0.2\nc,0.3\n")
    done = run("eval a.csv --labels-from labels.parquet --id id --label y --score s")
    assert done.err.startswith("Error: labels.parquet, row 1, column 'y': is 2")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--score nope", "its columns are 'label', 'old', 'new'"),
        ("--score 1", "both the label and a score"),
        ("--score 3", "same column twice"),
        ("--logits old", "not among the scores"),
        ("--keep-rate new=2", "above 0 and at most 1"),
        ("--keep-rate new=0.1 --keep-rate 3=0.2", "twice"),
        ("--level 95", "between 0 and 1"),
        ("--level nan", "between 0 and 1"),
        ("--id user", "needs --labels-from"),
        ("--streaming --no-intervals --group user", "GAUC needs all the rows of each group"),
        ("--streaming --labels-from log.csv --id user", "--id needs all the rows"),
        ("--no-intervals --baseline old --require auc:better", "needs intervals"),
        ("--count weight --impressions weight", "only one of them"),
        ("--count weight", "a count is a whole number"),
        ("--where new", "true/false"),
        ("--metric accuracy", "not a metric"),
        ("--html log.csv", "also an input"),
        ("--html nowhere/page.html", "folder does not exist"),
        ("--html .", "is a folder"),
    ],
)
def test_a_request_that_cannot_be_met(run, log, options, message):
    before = Path("log.csv").read_bytes()
    done = run("eval", NEW, options)
    assert (done.status, done.out) == (2, "")
    assert message in done.err
    assert Path("log.csv").read_bytes() == before


def test_a_link_to_an_input_is_an_input(run, log):
    os.link("log.csv", "page.html")
    assert "also an input" in run("eval", NEW, "--html page.html").err


def test_markdown_and_html_are_the_reports_own(run, log):
    expected = evaluate(log["label"], {"new": log["new"]})
    done = run("eval", NEW, "--format markdown --html page.html")
    assert done.out.strip() == expected.to_markdown().strip()
    assert Path("page.html").read_text("utf-8").lower().startswith("<!doctype html")
    assert sorted(os.listdir()) == ["log.csv", "page.html"]


def test_an_interrupted_page_leaves_the_old_one(run, log, monkeypatch):
    def interrupt(report, title):
        raise KeyboardInterrupt

    Path("page.html").write_text("old")
    monkeypatch.setattr(Report, "to_html", interrupt)
    done = run("eval", NEW, "--html page.html")
    assert (done.status, done.err.strip()) == (130, "")
    assert Path("page.html").read_text() == "old"
    assert sorted(os.listdir()) == ["log.csv", "page.html"]


@pytest.mark.parametrize("options", ["--score 2 --require auc>2 --by 2", "--score nope"])
def test_names_cannot_steer_the_terminal(run, options):
    Path("\x1b[2Ja.csv").write_text("y,\x1b[31ms\n1,0.5\n0,0.1\n")
    done = run("eval . --label y", options)
    assert "\\x1b[31ms" in done.err
    assert "\x1b" not in done.out + done.err


def test_only_short_json_is_indented(run, log, monkeypatch):
    short = run("eval", NEW, "--format json").out
    monkeypatch.setattr("ctrmetrics.cli.output._MOST_INDENTED_CHARACTERS", 100)
    long = run("eval", NEW, "--format json").out
    assert short.startswith('{\n  "')
    assert long.count("\n") == 1
    assert json.loads(long)["models"] == json.loads(short)["models"]


@pytest.mark.parametrize("missing", [None, float("nan")])
def test_a_missing_label_in_a_file_names_the_options(run, missing):
    parquet.write_table(pa.table({"y": [1.0, missing], "p": [0.2, 0.1]}), "log.parquet")
    error = run("eval log.parquet --label y --score p").err
    assert "row 2, column 'y': is empty, NaN or marked as missing; to drop the rows" in error
