"""Exact AUC on every shape of score, worst ratio first, with its memory and its growth."""

from functools import partial
from itertools import product

import numpy as np
import peers
import timing
import workloads
from peers import OURS

AUC = peers.JOBS["auc"]
PEERS = ("numpy recipe", "scors")
GROWTH_SHAPES = ("ctr", "rare", "tied")
# scors is several times slower than the recipe here, and would take most of the run.
SCORS_MAX_ROWS = 1_000_000


def log(shape, rows, dtype, seed=0):
    return *workloads.make(shape, rows, dtype, seed), None, None


def ratios(options):
    found = []
    for shape, rows, dtype in product(options.shapes, options.rows, options.dtypes):
        timing.progress(shape, rows, dtype)
        names = PEERS if rows <= SCORS_MAX_ROWS or options.all_peers else PEERS[:1]
        calls = {OURS: AUC.ours} | {name: AUC.peers[name] for name in names}
        inputs = timing.rotation(partial(log, shape, rows, dtype), rows)
        times, answers = timing.best_times(calls, inputs, rounds=4, budget=0.2)
        AUC.check(answers)
        ours = times.pop(OURS)
        cells = [timing.ratio(times[name], ours) if name in times else "-" for name in PEERS]
        line = [shape, rows, dtype, timing.duration(ours), timing.figure(1e9 * ours / rows), *cells]
        found.append((min(times.values()) / ours, line))
    header = ["scores", "rows", "dtype", "time", "ns a row", *PEERS]
    return timing.table(header, [line for _, line in sorted(found)])


def growth(options):
    sizes, lines = (max(options.rows), 10 * max(options.rows)), []
    for shape, dtype in product(GROWTH_SHAPES, options.dtypes):
        if shape in options.shapes:
            timing.progress(shape, sizes[1], dtype)
            labels, scores = workloads.make(shape, sizes[1], dtype)
            calls = {n: partial(AUC.ours, labels[:n], scores[:n], None, None) for n in sizes}
            times, _ = timing.best_times(calls, rounds=3)
            small, large = (1e9 * times[rows] / rows for rows in sizes)
            figures = timing.figure(small), timing.figure(large), timing.ratio(large, small)
            lines.append([shape, dtype, *figures])
    return timing.table(["scores", "dtype", *(f"ns a row at {n:,}" for n in sizes), "ratio"], lines)


def memory(options):
    rows, found = max(options.rows), []
    for shape in options.shapes:
        timing.progress(shape, "memory")
        labels, scores = workloads.make(shape, rows, np.float64)
        extras = [
            timing.extra_memory(AUC.ours, labels, scores.astype(dtype), None, None) / rows
            for dtype in options.dtypes
        ]
        found.append((extras, [shape, *map(timing.figure, extras)]))
    header = ["scores", *(f"extra bytes a row, {dtype}" for dtype in options.dtypes)]
    return timing.table(header, [line for _, line in sorted(found, reverse=True)])


# Memory comes first, while no block is kept from an earlier call.
TABLES = {"memory": memory, "ratios": ratios, "growth": growth}

if __name__ == "__main__":
    parser = timing.command_line(
        __doc__,
        [100, 1000, 10_000, 100_000, 1_000_000, 10_000_000],
        shapes=workloads.NAMES + workloads.UNTUNED_NAMES,
        dtypes=["float32", "float64"],
        tables=TABLES,
    )
    parser.add_argument("--all-peers", action="store_true", help="time scors on large logs too")
    options = parser.parse_args()
    print(timing.hardware())
    for name in options.tables:
        print(f"\n{TABLES[name](options)}", flush=True)
