"""`evaluate` beside the release, and ``--streaming`` beside the same command in memory."""

import json
import os
import subprocess
import sys
import tempfile
import time
from contextlib import nullcontext
from functools import lru_cache, partial

import numpy as np
import pyarrow as pa
import timing
import workloads
from pyarrow import parquet

import ctrmetrics

_PART_ROWS = 1 << 21
_COLUMNS = "--label click --score old --score new --by slice --format json"
# A child starts out with the peak memory of its parent, so a small process stands between.
_WITH_PEAK = """
import resource, subprocess, sys
subprocess.run([sys.executable, "-m", "ctrmetrics", "eval", *sys.argv[1:]], check=True)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss, file=sys.stderr)
"""


make_log = lru_cache(1)(workloads.log)


def evaluated(rows, slices, grouped):
    log = make_log(rows, slices)
    models, groups = {name: log[name] for name in ("old", "new")}, log["user"] if grouped else None
    report = ctrmetrics.evaluate(log["click"], models, groups=groups, by=log["slice"])
    if not grouped:
        str(report)
    return report["new"].auc, report.slices["slice"][0]["new"].log_loss


def result_in(process, *call):
    return process.submit(*call).result()


def in_memory(options):
    yield ["rows", "slices", "users", "time", "the release", "speed-up"]
    with timing.release_process(options.release) if options.release else nullcontext() as release:
        for rows in options.rows or [10_000_000]:
            for job in ((rows, 24, True), (rows, rows // 100, False)):
                calls = {"ours": evaluated}
                calls |= {"the release": partial(result_in, release, evaluated)} if release else {}
                seconds, answers = timing.best_times(calls, [job], rounds=10, budget=60)
                timing.check_agreement(answers)
                ours, *theirs = seconds.values()
                beside = (timing.duration(*theirs), timing.ratio(*theirs, ours)) if theirs else "--"
                yield [*job[:2], "yes" if job[2] else "no", timing.duration(ours), *beside]


def write_log(path, rows, slices, heavy_share=0.0):
    """Parts of one log, each with new clicks and with users drawn from all of them."""
    rng, writer = np.random.default_rng(0), None
    for number, start in enumerate(range(0, rows, _PART_ROWS)):
        timing.progress(f"{start:,} of {rows:,} rows")
        size = min(_PART_ROWS, rows - start)
        users = rng.integers(rows // 20 + 1, size=size) * (rng.random(size) >= heavy_share)
        table = pa.table(workloads.log(size, slices, seed=number) | {"user": users * 7919})
        writer = writer or parquet.ParquetWriter(path, table.schema, use_dictionary=["slice"])
        writer.write_table(table)
    writer.close()


def run_command(path, options):
    """The seconds, the peak bytes and the AUC difference."""
    command = [sys.executable, "-c", _WITH_PEAK, path, *f"{_COLUMNS} {options}".split()]
    start = time.perf_counter()
    done = subprocess.run(command, check=True, capture_output=True)
    seconds = time.perf_counter() - start
    peak = int(done.stderr) * (1 if sys.platform == "darwin" else 1024)
    return seconds, peak, json.loads(done.stdout)["comparisons"]["new"]["auc"]["delta"]


#: The slices, one user's share of the rows, and the options.
STREAMED_JOBS = {
    "users": (24, 0, "--group user"),
    "one user with 82% of the rows": (24, 0.82, "--group user"),
    "users, 2,000 slices": (2000, 0, "--group user"),
    "no users": (24, 0, ""),
    "no intervals": (24, 0, "--no-intervals"),
}
# More rows than this are not tried in memory.
_MOST_IN_MEMORY = 50_000_000


def streamed(options):
    yield ["rows", "job", "time", "ns a row", "peak, MB", "in memory", "its peak", "times as long"]
    for rows in options.rows or [20_000_000, 200_000_000]:
        for name in options.job:
            slices, heavy_share, words = STREAMED_JOBS[name]
            with tempfile.TemporaryDirectory() as folder:
                write_log(path := os.path.join(folder, "log.parquet"), rows, slices, heavy_share)
                yield [rows, name, *_measure_streamed(path, rows, words)]


def _measure_streamed(path, rows, words):
    fits = rows <= _MOST_IN_MEMORY
    modes = [f"{words} --streaming", *[words] * fits]
    rounds = [[run_command(path, mode) for mode in modes] for _ in range(3 if fits else 1)]
    (seconds, peak, delta), *in_memory = map(min, zip(*rounds, strict=True))
    yield from (timing.duration(seconds), timing.figure(seconds / rows * 1e9), round(peak / 1e6))
    for their_seconds, their_peak, exact in in_memory:
        timing.check_agreement({"in memory": exact, "streamed": delta}, 1e-5)
        yield from (timing.duration(their_seconds), round(their_peak / 1e6))
        yield timing.figure(seconds / their_seconds)
    yield from "" if fits else "---"


def main():
    tables = {"memory": in_memory, "streamed": streamed}
    parser = timing.command_line(__doc__, None, table=tables, job=STREAMED_JOBS)
    parser.add_argument("--release", help="a folder with another ctrmetrics, to time beside ours")
    options = parser.parse_args()
    for name in options.table:
        header, *lines = tables[name](options)
        print(timing.table(header, lines), end="\n\n", flush=True)
    print(timing.hardware())


if __name__ == "__main__":
    main()
