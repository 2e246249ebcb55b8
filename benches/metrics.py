"""The other metrics beside their fastest peers: by size, with weights, and GAUC by group shape."""

from functools import partial
from itertools import product

import peers
import polars as pl
import timing
import workloads
from peers import OURS

JOBS = {name: job for name, job in peers.JOBS.items() if name != "approx_auc"}
ID_TYPES = {
    "int64": lambda ids: ids,
    "text": workloads.as_text,
    "categorical": lambda ids: pl.Series(workloads.as_text(ids)).cast(pl.Categorical),
}
RESULT_HEADER = ["time", "fastest peer", "its time", "ratio"]


def log(rows, weighted, seed, shape="users", shuffled=True, id_type="int64"):
    labels, scores = workloads.make("ctr", rows, seed=seed)
    weights = workloads.weights(rows, scores.dtype, seed) if weighted else None
    return labels, scores, weights, ID_TYPES[id_type](workloads.groups(shape, rows, shuffled, seed))


def race(job, inputs, weighted=False):
    """Return our time, and the cells under `RESULT_HEADER`."""
    calls = job.contenders(weighted=weighted, scikit_learn=False)
    times, answers = timing.best_times(calls, inputs, budget=0.7)
    job.check(answers)
    ours = times.pop(OURS)
    if not times:
        return ours, [timing.duration(ours), "-", "-", "-"]
    peer = min(times, key=times.get)
    theirs = times[peer]
    return ours, [timing.duration(ours), peer, timing.duration(theirs), timing.ratio(theirs, ours)]


def sizes(options):
    lines = []
    for rows, weights in product(options.rows, options.weights):
        inputs = timing.rotation(partial(log, rows, weights == "yes"), rows)
        read = timing.best_times({"read": peers.read_once}, inputs)[0]["read"]
        for name in options.metrics:
            timing.progress(name, rows, weights)
            ours, cells = race(JOBS[name], inputs, weights == "yes")
            lines.append([name, rows, weights, *cells, timing.ratio(ours, read)])
    lines.sort(key=lambda line: options.metrics.index(line[0]))
    return timing.table(["metric", "rows", "weights", *RESULT_HEADER, "time in reads"], lines)


def groups(options):
    lines, job = [], JOBS["gauc"]
    for case in product(options.rows, options.groups, options.orders, options.ids):
        timing.progress("gauc", *case)
        rows, shape, order, id_type = case
        make = partial(log, rows, False, shape=shape, shuffled=order == "shuffled", id_type=id_type)
        inputs = timing.rotation(make, rows)
        _, cells = race(job, inputs)
        lines.append(
            [*case, *cells, timing.figure(timing.extra_memory(job.ours, *inputs[0]) / rows)]
        )
    header = ["GAUC rows", "groups", "order", "ids", *RESULT_HEADER, "extra bytes a row"]
    return timing.table(header, lines)


TABLES = {"sizes": sizes, "groups": groups}

if __name__ == "__main__":
    options = timing.command_line(
        __doc__,
        [1000, 100_000, 10_000_000],
        metrics=JOBS,
        weights=["no", "yes"],
        groups=workloads.GROUP_SHAPES,
        orders=["shuffled", "contiguous"],
        ids=ID_TYPES,
        tables=TABLES,
    ).parse_args()
    print(timing.hardware())
    for name in options.tables:
        if name != "groups" or "gauc" in options.metrics:
            print(f"\n{TABLES[name](options)}", flush=True)
