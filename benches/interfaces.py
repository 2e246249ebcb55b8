"""Each function through each way in, beside its fastest peer, worst ratio first.

One thing changes at a time from the plain case: numpy, boolean labels, float32 scores, all threads.
A peer pays for `np.asarray` of what it is given, and for widening types that it does not take.
"""

from dataclasses import dataclass, replace
from functools import partial
from importlib import import_module
from importlib.util import find_spec
from itertools import product

import numpy as np
import pandas as pd
import peers
import polars as pl
import pyarrow as pa
import timing
import workloads
from peers import OURS

import ctrmetrics

CONTAINERS = {
    "numpy": np.asarray,
    "strided": lambda column: np.repeat(column, 2)[::2],
    "list": np.ndarray.tolist,
    "pandas": pd.Series,
    "pandas-nullable": lambda column: pd.Series(pd.array(column)),
    "pandas-arrow": lambda column: pd.Series(pd.arrays.ArrowExtensionArray(pa.array(column))),
    "polars": pl.Series,
    "arrow": pa.array,
    "arrow-chunks": lambda column: pa.chunked_array(np.array_split(column, 16)),
}
if find_spec("torch"):
    CONTAINERS["torch"] = lambda column: import_module("torch").from_numpy(column)

TEXT_IDS = {
    "text-arrow": lambda text: text,
    "text-polars": pl.Series,
    "text-pandas": lambda text: text.to_pandas(),
    "text-list": lambda text: text.to_pylist(),
    "text-numpy": lambda text: np.array(text.to_pylist()),
    "text-categorical": lambda text: text.dictionary_encode().to_pandas(),
}
RANKING = ("auc", "approx_auc", "gauc", "average_precision", "roc_curve", "pr_curve")
BINNED = ("calibration_curve", "calibration_error")
# The peers bin ties in another way, and do not clip a certain miss.
UNTIED_SHAPES = ("ctr", "rare", "balanced", "sorted", "reversed", "uniform", "pages")
UNCLIPPED_SHAPES = set(workloads.PROBABILITY_NAMES) - {"saturated", "confident", "separable"}


@dataclass(frozen=True)
class Way:
    container: str = "numpy"
    labels: str = "bool"
    scores: str = "float32"
    shape: str = "ctr"
    text_ids: str | None = None
    weighted: bool = False
    threads: int = ctrmetrics.get_num_threads()

    def suits(self, function):
        if self.text_ids:
            return peers.JOBS[function].grouped
        if self.shape == "outliers" and function.endswith("_curve"):
            return False  # scikit-learn refuses infinite scores
        if function in BINNED:
            return self.shape in UNTIED_SHAPES and self.scores != "float16"
        return function in RANKING or self.shape in UNCLIPPED_SHAPES

    def log(self, rows, seed):
        labels, scores = workloads.make(self.shape, rows, self.scores, seed)
        weights = workloads.weights(rows, self.scores, seed) if self.weighted else None
        ids, contain = workloads.groups("users", rows, seed=seed), CONTAINERS[self.container]
        return (
            contain(labels.astype(self.labels)),
            contain(scores),
            weights,
            TEXT_IDS[self.text_ids](workloads.as_text(ids)) if self.text_ids else contain(ids),
        )


PLAIN = Way()
WAYS = {
    **{name: replace(PLAIN, container=name) for name in CONTAINERS},
    **{f"{t}-labels": replace(PLAIN, labels=t) for t in ("int8", "int64", "float32", "float64")},
    **{f"{t}-scores": replace(PLAIN, scores=t) for t in ("float16", "float64")},
    **{f"{t}-scores": replace(PLAIN, scores=t, shape="ranks") for t in ("int32", "int64")},
    **{name: replace(PLAIN, text_ids=name) for name in TEXT_IDS},
    "weights": replace(PLAIN, weighted=True),
    "one-thread": replace(PLAIN, threads=1),
    **{name: replace(PLAIN, shape=name) for name in workloads.NAMES[1:] + workloads.UNTUNED_NAMES},
}


def converted(y, s, w, g):
    y, s = np.asarray(y), np.asarray(s)
    if s.dtype not in (np.float32, np.float64):
        s = s.astype(np.float32 if s.dtype == np.float16 else np.float64)
    return y if y.dtype.kind != "f" else y > 0, s, w, g


def with_conversion(peer, way, grouped):
    def run(y, s, w, g):
        if grouped and not way.text_ids:
            g = np.asarray(g)
        return peer(*converted(y, s, w, g))

    return run


def race(function, way, inputs):
    job = peers.JOBS[function]
    calls = job.contenders(weighted=way.weighted, scikit_learn=False)
    rivals = {n: with_conversion(c, way, job.grouped) for n, c in calls.items() if n != OURS}
    if "numpy recipe" in rivals:  # several times as fast as any library, at these sizes
        rivals = {"numpy recipe": rivals["numpy recipe"]}
    ctrmetrics.set_num_threads(way.threads)
    times, answers = timing.best_times({OURS: job.ours} | rivals, inputs, rounds=3, budget=0.1)
    job.check(answers)
    return times


def main(options):
    found = []
    for rows, name in product(options.rows, options.ways):
        way = WAYS[name]
        inputs = timing.rotation(partial(way.log, rows), rows)
        for function in filter(way.suits, options.functions):
            timing.progress(function, name, rows)
            times = race(function, way, inputs)
            ours = times.pop(OURS)
            if times:
                peer = min(times, key=times.get)
                cells = timing.duration(ours), peer, timing.ratio(times[peer], ours)
                found.append((times[peer] / ours, [function, name, rows, *cells]))
    header = ["function", "way in", "rows", "time", "fastest peer", "ratio"]
    print(timing.table(header, [line for _, line in sorted(found)[: options.worst]]))


if __name__ == "__main__":
    parser = timing.command_line(__doc__, [100_000, 1_000_000], functions=peers.JOBS, ways=WAYS)
    parser.add_argument("--worst", type=int, help="print only this many lines")
    options = parser.parse_args()
    print(timing.hardware(), end="\n\n")
    main(options)
