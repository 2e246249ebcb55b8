"""``--streaming`` agrees with the evaluation of all rows at once."""

from pathlib import Path

import pyarrow as pa
import pytest
from pyarrow import parquet

from ctrmetrics.cli.streamed import MAX_STATES

SUMS = ("rows", "positives", "ctr", "log_loss", "normalized_entropy", "brier_score")


@pytest.mark.parametrize(
    "options",
    [
        "--score new --baseline old --weight weight",
        "--score new --score logit --logits logit --keep-rate new=0.1 --keep-rate logit=0.2",
        "--score late --score logit",
        "--score late --keep-rate late=0.5",
    ],
)
def test_streaming_agrees_in_every_slice(report_of, log, options):
    # One score leaves [0, 1], in one slice of the last batch.
    late = log["new"].copy()
    late[-1] = 1.5
    parquet.write_table(pa.table({**log, "late": late}), "log.parquet", row_group_size=700)
    request = f"log.parquet --label label --by site {options}"
    exact, streamed = report_of(request), report_of(request, "--streaming")

    parts = [[report, *report["slices"]["site"]] for report in (exact, streamed)]
    for expected, found in zip(*parts, strict=True):
        assert found.get("value") == expected.get("value")
        for name, metrics in expected["models"].items():
            ours = found["models"][name]
            for key in (*SUMS, "calibration_ratio", "auc"):
                assert ours[key] == pytest.approx(metrics[key]), (name, key)
            assert ours["auc_bounds"][0] <= metrics["auc"] <= ours["auc_bounds"][1]
        for name, comparison in expected["comparisons"].items():
            ours = found["comparisons"][name]
            assert ours["auc"]["delta"] == pytest.approx(comparison["auc"]["delta"])
            assert ours["auc"]["verdict"] is None


def test_the_bounds_hold_ipinyous_auc(report_of, real_data):
    found = report_of(real_data / "ipinyou_predictions.txt", "--label 1 --score 3 --streaming")
    low, high = found["models"]["column 3"]["auc_bounds"]
    assert high - 2e-4 < low <= 0.6044485614834636 <= high


def test_streaming_takes_a_second_file_a_gate_and_a_page(run, log):
    Path("clicks.txt").write_text("\n".join(["click", *map(str, log["label"])]))
    done = run(
        "eval log.csv --labels-from clicks.txt --label click --score new --streaming",
        "--require auc>=0.7 --html page.html",
    )
    assert done.status == 0
    assert "certainly" in done.out
    assert "ROC" in Path("page.html").read_text("utf-8")


def test_too_many_slices_are_refused(run):
    Path("a.csv").write_text("y,s,id\n" + "".join(f"1,0.5,{n}\n" for n in range(MAX_STATES)))
    done = run("eval a.csv --label y --score s --by id --streaming")
    assert done.status == 2
    assert f"at most {MAX_STATES} states" in done.err
