"""The ranking metrics at production click rates, beside another build of ctrmetrics.

The other build is a folder that holds the package, as ``pip install --target`` leaves it. Each
build runs in a process of its own. The two take turns on the same arrays, and must agree.
"""

import argparse
import tempfile
from functools import lru_cache
from itertools import product
from pathlib import Path
from typing import NamedTuple

import numpy as np
import timing
import workloads

import ctrmetrics

JOBS = {
    "auc": lambda labels, scores, weights: ctrmetrics.auc(labels, scores),
    "weighted auc": lambda labels, scores, weights: ctrmetrics.auc(
        labels, scores, sample_weight=weights
    ),
    "average precision": lambda labels, scores, weights: ctrmetrics.average_precision(
        labels, scores
    ),
    "auc interval": lambda labels, scores, weights: ctrmetrics.auc_interval(labels, scores).low,
}
_ROUNDS = 3
_ROUND_SECONDS = 0.04


class Case(NamedTuple):
    shape: str
    click_rate: float
    rows: int
    dtypes: tuple = ("float32", "float64")
    jobs: tuple = ("auc",)


def chosen_cases(rows):
    """The cases that the paths for rare clicks and for few scores serve, and two others."""
    return [
        *(Case("ctr", rate, rows) for rate in (0.001, 0.005, 0.01, 0.04)),
        *(Case("ctr", rate, rows, jobs=tuple(JOBS)) for rate in (0.02, 0.17)),
        *(Case(shape, 0.004, rows) for shape in ("logits", "saturated")),
        *(Case("float16", rate, rows // 10, ("float16", "float32")) for rate in (0.002, 0.02)),
        *(Case(shape, 0.01, rows, ("float32",), tuple(JOBS)) for shape in ("bfloat16", "leaves")),
    ]


def every_case(rows):
    shapes = workloads.NAMES + workloads.UNTUNED_NAMES
    return [Case(shape, rate, rows) for shape, rate in product(shapes, workloads.CLICK_RATES)]


@lru_cache(1)
def load(path, dtype):
    labels, scores, weights = (np.load(path / f"{column}.npy") for column in range(3))
    return labels, scores.astype(dtype), weights


def best_time(job, path, dtype):
    """Return the job's best seconds in this process, and its answer."""
    inputs = [load(path, dtype)]
    seconds, answers = timing.best_times({job: JOBS[job]}, inputs, budget=_ROUND_SECONDS)
    return seconds[job], answers[job]


def compare(case, builds):
    """Yield the speed-up and a line of the table, for each dtype and job of a case."""
    shape, click_rate, rows, dtypes, jobs = case
    timing.progress(shape, click_rate, rows)
    weights = workloads.weights(rows if "weighted auc" in jobs else 0, np.float32)
    columns = *workloads.make(shape, rows, np.float64, click_rate=click_rate), weights
    with tempfile.TemporaryDirectory() as folder:
        for number, column in enumerate(columns):
            np.save(Path(folder, f"{number}.npy"), column)
        for dtype, job in product(dtypes, jobs):
            rounds = [
                [build.submit(best_time, job, Path(folder), dtype).result() for build in builds]
                for _ in range(_ROUNDS)
            ]
            (ours, theirs), answers = np.min(rounds, axis=0).T
            timing.check_agreement(dict(zip(("this build", "the other"), answers, strict=True)))
            figures = [timing.figure(1e9 * seconds / rows) for seconds in (ours, theirs)]
            names = [job, shape, dtype, f"{click_rate:.1%}", rows]
            yield theirs / ours, [*names, *figures, timing.ratio(theirs, ours)]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("other", type=Path, help="the folder of the other build")
    parser.add_argument("--rows", type=timing.row_count, nargs="+", default=[10_000_000])
    parser.add_argument(
        "--every-shape",
        action="store_true",
        help="time auc on every shape at four click rates, and list the worst first",
    )
    options = parser.parse_args()
    cases_of = every_case if options.every_shape else chosen_cases
    cases = [case for rows in options.rows for case in cases_of(rows)]
    with (
        timing.release_process(Path(ctrmetrics.__file__).parents[1]) as ours,
        timing.release_process(options.other) as theirs,
    ):
        results = [result for case in cases for result in compare(case, (ours, theirs))]
    lines = [line for _, line in (sorted(results) if options.every_shape else results)]
    header = ["job", "scores", "dtype", "clicks", "rows", "ns a row", "other build", "speed-up"]
    print(timing.table(header, lines), timing.hardware(), sep="\n\n")


if __name__ == "__main__":
    main()
