"""``--streaming`` agrees with the evaluation of all rows at once."""

import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import pyarrow as pa
import pytest
from pyarrow import parquet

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
@pytest.mark.parametrize("mode", ["", "--no-intervals"])
def test_streaming_agrees_in_every_slice(report_of, log, options, mode):
    # One score leaves [0, 1], in one slice of the last batch.
    late = log["new"].copy()
    late[-1] = 1.5
    parquet.write_table(pa.table({**log, "late": late}), "log.parquet", row_group_size=700)
    request = f"log.parquet --label label --by site {options} {mode}"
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
            assert ours["auc"]["verdict"] == comparison["auc"]["verdict"]


@pytest.mark.parametrize("mode", ["--streaming", "--streaming --no-intervals"])
def test_the_bounds_hold_ipinyous_auc(report_of, real_data, mode):
    found = report_of(real_data / "ipinyou_predictions.txt", "--label 1 --score 3", mode)
    low, high = found["models"]["column 3"]["auc_bounds"]
    assert high - 2e-4 < low <= 0.6044485614834636 + 1e-15
    assert high >= 0.6044485614834636 - 1e-15


def test_streaming_takes_a_second_file_a_gate_and_a_page(run, log):
    Path("clicks.txt").write_text("\n".join(["click", *map(str, log["label"])]))
    done = run(
        "eval log.csv --labels-from clicks.txt --label click --score new --streaming",
        "--require auc>=0.7 --html page.html",
    )
    assert done.status == 0
    assert "ROC" in Path("page.html").read_text("utf-8")


@pytest.mark.parametrize("mode", ["", "--no-intervals"])
def test_thousands_of_slices(report_of, mode):
    Path("a.csv").write_text(
        "y,s,id\n" + "".join(f"{n % 2},{n % 2},{n // 2}\n" for n in range(4000))
    )
    parts = report_of("a.csv --label y --score s --by id --streaming", mode)["slices"]["id"]
    assert [part["models"]["s"]["auc"] for part in parts] == [1] * 2000


def start(folder, *options, setup=""):
    """The command in a process of its own, which reads a pipe and has ``folder`` for TMPDIR."""
    program = f"{setup}\nimport sys; from ctrmetrics.cli import main; sys.exit(main())"
    words = [
        "eval",
        "-",
        "--label",
        "label",
        "--score",
        "old",
        "--score",
        "new",
        "--streaming",
        "--format",
        "json",
    ]
    return subprocess.Popen(
        [sys.executable, "-c", program, *words, *options],
        env=os.environ | {"TMPDIR": str(folder)},
        **dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE),
    )


@pytest.fixture
def folder(run, log, tmp_path):
    (tmp_path / "scratch").mkdir()
    return tmp_path / "scratch"


def test_a_pipe_gives_verdicts_and_leaves_no_file(folder):
    out, _ = start(folder, "--group", "user").communicate(Path("log.csv").read_bytes())
    assert json.loads(out)["comparisons"]["new"]["gauc"]["verdict"] == "better"
    assert not list(folder.iterdir())


@pytest.mark.skipif(sys.platform != "linux", reason="it looks into /proc")
def test_the_temporary_file_is_private_and_goes_with_ctrl_c(folder):
    with start(folder) as process:
        header, _, rows = Path("log.csv").read_bytes().partition(b"\n")
        process.stdin.write(header + b"\n")
        opened = []
        while not opened:
            process.stdin.write(rows)
            time.sleep(0.01)
            files = Path(f"/proc/{process.pid}/fd").iterdir()
            opened = [each for each in files if os.path.realpath(each).startswith(str(folder))]
        assert opened[0].stat().st_mode & 0o077 == 0
        process.send_signal(signal.SIGINT)
        assert process.wait(30) == 130
    assert not list(folder.iterdir())


@pytest.mark.skipif(sys.platform == "win32", reason="it limits the size of files")
def test_a_full_disk_is_a_clear_error_and_a_single_pass_needs_none(folder):
    setup = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))"
    process = start(folder, setup=setup)
    _, err = process.communicate(Path("log.csv").read_bytes())
    assert process.returncode == 2
    assert f"cannot write temporary files in {folder}" in err.decode()
    assert not list(folder.iterdir())

    process = start(folder / "missing", "--no-intervals", setup=setup)
    process.communicate(Path("log.csv").read_bytes())
    assert process.returncode == 0
