"""A billion rows on one machine: through StreamingAUC in batches, then exactly from memory maps.

The rows are the ``ctr`` workload, with float32 scores. They take 5 bytes each on disk, in files
that are removed at the end. Unix only.
"""

import multiprocessing
import resource
import shutil
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import timing
from workloads import sigmoid

import ctrmetrics

_BATCH_ROWS = 1 << 20
_BYTES_PER_ROW = 5
# Left free, so that the benchmark does not fill the disk.
_SPARE_DISK = 10**9
_STREAMING_MEMORY = 300 * 10**6


def batches(rows):
    """Draw in float32 throughout, which is several times faster than `workloads.make`."""
    rng = np.random.Generator(np.random.SFC64(0))
    for start in range(0, rows, _BATCH_ROWS):
        timing.progress(f"{start:,} of {rows:,} rows")
        size = min(_BATCH_ROWS, rows - start)
        scores = sigmoid(rng.standard_normal(size, np.float32) - 1.8)
        yield rng.random(size, np.float32) < scores, scores


def stream(rows, folder):
    """Write the rows as they pass. Return the bounds, and the seconds that the updates took."""
    state, seconds = ctrmetrics.StreamingAUC(), 0.0
    with open(folder / "labels", "wb") as label_file, open(folder / "scores", "wb") as score_file:
        for labels, scores in batches(rows):
            start = time.perf_counter()
            state.update(labels, scores)
            seconds += time.perf_counter() - start
            labels.tofile(label_file)
            scores.tofile(score_file)
    return state.bounds(), seconds, peak_memory()


def exact(folder):
    """Return the AUC of the files, and the best seconds of a few calls."""
    labels = np.memmap(folder / "labels", bool, "r")
    scores = np.memmap(folder / "scores", np.float32, "r")
    best, answers = timing.best_times({"auc": ctrmetrics.auc}, [(labels, scores)], budget=30)
    return answers["auc"], best["auc"], peak_memory()


def peak_memory():
    """The most bytes that this process has held, mapped files included."""
    unit = 1 if sys.platform == "darwin" else 1024
    return unit * resource.getrusage(resource.RUSAGE_SELF).ru_maxrss


def in_new_process(call, *arguments):
    """So that each step's peak memory is its own."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        return process.submit(call, *arguments).result()


def measure(rows, parent):
    """Return the table's lines for this many rows."""
    with tempfile.TemporaryDirectory(dir=parent) as folder:
        (low, high), *streamed = in_new_process(stream, rows, Path(folder))
        value, *ranked = in_new_process(exact, Path(folder))
    if not low <= value <= high:
        sys.exit(f"the exact AUC, {value}, is outside the streamed bounds, {low} to {high}")
    if streamed[1] > _STREAMING_MEMORY:
        sys.exit(f"streaming {rows:,} rows took {streamed[1]:,} bytes of memory")
    return [
        table_line(rows, "`StreamingAUC`", f"{low:.8f} to {high:.8f}", *streamed),
        table_line(rows, "`auc`", f"{value:.8f}", *ranked),
    ]


def table_line(rows, name, answer, seconds, memory):
    nanoseconds, megabytes = map(timing.figure, (seconds / rows * 1e9, memory / 1e6))
    return rows, name, answer, timing.duration(seconds), nanoseconds, megabytes


def main():
    parser = timing.command_line(__doc__, [10_000_000, 1_100_000_000])
    parser.add_argument("--folder", default=tempfile.gettempdir(), help="where the files go")
    options = parser.parse_args()
    needed = max(options.rows) * _BYTES_PER_ROW + _SPARE_DISK
    if (free := shutil.disk_usage(options.folder).free) < needed:
        sys.exit(f"{options.folder} has {free / 1e9:.1f} GB free, of the {needed / 1e9:.1f} needed")
    lines = [line for rows in options.rows for line in measure(rows, options.folder)]
    print(timing.hardware(), end="\n\n")
    print(timing.table(("rows", "way", "AUC", "time", "ns per row", "peak memory, MB"), lines))


if __name__ == "__main__":
    main()
