"""The whole ``ctrmetrics eval`` process, against short scripts that get just the AUC."""

import json
import os
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl
import timing
import workloads

FORMATS = ("parquet", "csv")

OURS = ["-m", "ctrmetrics", "eval", "--label", "click", "--score", "score", "--format", "json"]

POLARS_AND_SCORS = """
import sys, polars, scors
frame = polars.read_{format}(sys.argv[1], columns=["click", "score"])
print(scors.roc_auc(frame["click"].cast(polars.UInt8).to_numpy(), frame["score"].to_numpy()))
"""

PANDAS_AND_SKLEARN = """
import sys, pandas, sklearn.metrics
frame = pandas.read_{format}(sys.argv[1], {columns}=["click", "score"])
print(sklearn.metrics.roc_auc_score(frame["click"], frame["score"]))
"""

# A child starts out with the peak memory of its parent, so a small process stands between.
MEASURE_PEAK = """
import resource, subprocess, sys
subprocess.run([sys.executable, *sys.argv[1:]], check=True, stdout=subprocess.DEVNULL)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""
MAXRSS_UNIT = 1 if sys.platform == "darwin" else 1024


def python(*arguments):
    command = [sys.executable, *map(os.fspath, arguments)]
    return json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)


def ours(*options):
    return python(*OURS, *options)["models"]["score"]["auc"]


def peak(*options):
    return f"{python('-c', MEASURE_PEAK, *OURS, *options) * MAXRSS_UNIT / 1e6:,.0f} MB"


def write(folder, format, rows):
    labels, scores = workloads.make("ctr", rows)
    frame = pl.DataFrame({"click": labels.astype(np.int64), "score": scores})
    path = Path(folder, f"predictions.{format}")
    getattr(frame, f"write_{format}")(path)
    return path


def measure(path, format):
    columns = "usecols" if format == "csv" else "columns"
    calls = {
        "ours": ours,
        "streaming": partial(ours, "--streaming"),
        "polars": partial(python, "-c", POLARS_AND_SCORS.format(format=format)),
        "pandas": partial(python, "-c", PANDAS_AND_SKLEARN.format(format=format, columns=columns)),
    }
    seconds, answers = timing.best_times(calls, [(path,)], rounds=3, budget=8)
    timing.check_agreement({"exact": answers["ours"], "streamed": answers.pop("streaming")}, 1e-4)
    timing.check_agreement(answers)
    return [
        *(timing.duration(seconds[name]) for name in calls),
        *(timing.ratio(seconds[peer], seconds["ours"]) for peer in ("polars", "pandas")),
        peak(path),
        peak(path, "--streaming"),
    ]


def main():
    options = timing.command_line(__doc__, [20_000_000], format=FORMATS).parse_args()
    lines = []
    for rows in options.rows:
        for format in options.format:
            timing.progress(format, rows)
            with tempfile.TemporaryDirectory() as folder:
                lines.append([format, rows, *measure(write(folder, format, rows), format)])
    header = ["file", "rows", "ctrmetrics eval", "with --streaming", "Polars + scors"]
    header += ["pandas + scikit-learn", "against Polars", "against pandas"]
    header += ["peak memory", "with --streaming"]
    print(timing.table(header, lines), timing.hardware(), sep="\n\n")


if __name__ == "__main__":
    main()
