"""The Report as an object, and its forms for programs."""

import datetime
import gc
import json
import pickle
import subprocess
import sys
from dataclasses import FrozenInstanceError

import numpy as np
import pandas as pd
import polars as pl
import pytest
from handmade import metrics, pair, streamed

from ctrmetrics.report import Report
from ctrmetrics.results import Comparison, Interval

SLICE_VALUES = [
    (7, 7),
    ("7", "7"),
    (2**63 + 1, 2**63 + 1),
    (np.int64(8), 8),
    (0.5, 0.5),
    (float("inf"), "inf"),
    (True, True),
    (b"caf\xc3\xa9\xff", "café\\xff"),
    (datetime.date(2024, 2, 29), "2024-02-29"),
    (datetime.datetime(2024, 2, 29, 6), "2024-02-29T06:00:00"),
    (np.datetime64("2024-03-01T00:00:00.000000001"), "2024-03-01T00:00:00.000000001"),
]


def test_a_report_is_frozen_and_pickles():
    report = pair(slices={"hour": {0: pair()}})
    assert pickle.loads(pickle.dumps(report)) == report
    with pytest.raises(FrozenInstanceError):
        report.level = 0.5


@pytest.mark.parametrize("was_enabled", [True, False])
def test_to_dict_leaves_the_garbage_collector_as_it_was(was_enabled):
    (gc.enable if was_enabled else gc.disable)()
    try:
        pair().to_dict()
        assert gc.isenabled() == was_enabled
    finally:
        gc.enable()


def test_models_are_found_by_name():
    report = pair()
    assert report["old"] == metrics()
    assert list(report) == ["old", "new"]
    with pytest.raises(KeyError, match="the models are 'old', 'new'"):
        report["newest"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (({},), "at least one model"),
        (({"a": metrics()}, "b"), "no model is named 'b'"),
        (({"a": metrics()}, None, {"a": Comparison()}), "needs a baseline"),
    ],
)
def test_parts_that_do_not_belong_together_are_refused(arguments, message):
    with pytest.raises(ValueError, match=message):
        Report(*arguments)


def test_json_is_strict_and_keeps_every_slice():
    gain = Interval(312.0, 900.0, -float("inf"), float("inf"))
    report = pair(rela_impr=gain, slices={"any": {value: pair() for value, _ in SLICE_VALUES}})
    data = json.loads(json.dumps(report.to_dict(), allow_nan=False))
    assert data == report.to_dict()
    assert data["schema_version"] == 2
    assert data["models"]["old"]["auc"] == 0.741234
    assert data["comparisons"]["new"]["rela_impr"]["high"] is None
    values = [part["value"] for part in data["slices"]["any"]]
    assert list(map(repr, values)) == [repr(expected) for _, expected in SLICE_VALUES]


def test_records_are_flat_and_alike():
    records = pair(
        slices={"hour": {hour: pair(-0.01, "worse") for hour in range(100)}}
    ).to_records()
    assert len(records) == 2 * 101
    assert {tuple(record) for record in records} == {tuple(streamed().to_records()[0])}
    frame = pd.DataFrame(records).query("auc_delta_verdict == 'worse'")
    assert frame["slice"].tolist() == list(range(100))
    assert set(zip(frame.model, frame.baseline, frame.auc_delta, strict=True)) == {
        ("new", "old", -0.01)
    }


def test_slices_of_several_types_fit_one_column():
    report = pair(slices={"hour": {3: pair()}, "device": {"tv": pair()}})
    assert pl.DataFrame(report.to_records())["slice"].to_list()[::2] == [None, "3", "tv"]


def test_only_the_page_needs_an_extra():
    script = """
import sys
sys.modules.update(matplotlib=None)
from ctrmetrics.report import Report
from ctrmetrics.results import Metrics
report = Report({"m": Metrics(2, 1, auc=1.0)})
str(report), report.to_markdown(), report._repr_html_(), report.to_dict()
try:
    report.to_html()
except ImportError as error:
    print(error)
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert "ctrmetrics[plot]" in done.stdout, done.stderr
