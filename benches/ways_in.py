"""Each kind of report through each way in, on a log that nothing was tuned for.

Its labels are int64, its scores float64 and rarely clicked, its users text and of very uneven
size, and its slices text. A feature that a way in refuses has a dash.
"""

import tempfile
from contextlib import nullcontext
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import timing
import workloads

import ctrmetrics

FEATURES = {
    "two models": {},
    "users": {"group": "user"},
    "users, slices": {"group": "user", "by": ["site", "device"]},
    "top-k": {"group": "user", "query": "request", "metrics": ["ndcg@5", "mrr"]},
    "gates": {"by": "device", "require": ["auc:better", "slices:log_loss:not-worse"]},
    "days": {"time": "time", "every": "1d"},
    "clusters": {"group": "user", "cluster": "site"},
    "search": {"search": ["site", "device", "price"]},
}
WAYS = ("pandas", "Polars", "Arrow", "Parquet", "CSV", "streamed", "Spark")
_MODELS = {"label": "click", "scores": ["old", "new"]}


def make(rows):
    rng = np.random.default_rng(rows)
    request = np.arange(rows) // 6
    user = (rows / 30 * rng.random(request[-1] + 1) ** 3).astype(int)[request]
    logits = rng.normal(-3.5, 1, rows)
    columns = {
        "click": (rng.random(rows) < workloads.sigmoid(logits)).astype(np.int64),
        "old": workloads.sigmoid(logits + rng.normal(0, 0.3, rows)),
        "new": workloads.sigmoid(logits),
        "request": request,
        "user": pl.Series(user * 7919).cast(pl.String) + "-app",
        "site": "site " + pl.Series(rng.zipf(1.5, rows) % 300).cast(pl.String),
        "device": pl.Series(["phone", "tablet", "desktop"]).gather(rng.integers(3, size=rows)),
        "price": rng.lognormal(size=rows).round(2),
        "time": np.datetime64("2025-03-01", "ms") + np.arange(rows) * (14 * 86_400_000 // rows),
    }
    return pl.DataFrame(columns)


def entries(log, folder, session):
    log.write_parquet(parquet := folder / "log.parquet")
    log.write_csv(csv := folder / "log.csv")
    sources = {"pandas": pd.read_parquet(parquet), "Polars": log, "Arrow": log.to_arrow()}
    sources |= {"Parquet": parquet, "CSV": csv}
    found = {way: partial(ctrmetrics.evaluate_table, each) for way, each in sources.items()}
    found["streamed"] = partial(ctrmetrics.evaluate_table, parquet, streaming=True)
    if session:
        found["Spark"] = partial(ctrmetrics.spark.evaluate, session.read.parquet(str(parquet)))
    return found


def measure(ways, options):
    needs_memory = "search" in options or "cluster" in options
    calls = {
        way: partial(entry, **_MODELS, **options)
        for way, entry in ways.items()
        if not (needs_memory and way in ("streamed", "Spark"))
    }
    seconds, reports = timing.best_times(calls, rounds=3, budget=1)
    timing.check_agreement({way: each["new"].rows for way, each in reports.items()})
    return [timing.duration(seconds[way]) if way in seconds else "-" for way in ways]


def main():
    parser = timing.command_line(__doc__, [5000, 3_000_000], feature=FEATURES, way=WAYS)
    options, lines = parser.parse_args(), []
    if "Spark" in options.way:
        from local_spark import local_session
    spark = local_session() if "Spark" in options.way else nullcontext()
    with spark as session, tempfile.TemporaryDirectory() as folder:
        for rows in options.rows:
            ways = entries(make(rows), Path(folder), session)
            ways = {way: ways[way] for way in options.way}
            lines += [[rows, name, *measure(ways, FEATURES[name])] for name in options.feature]
    print(timing.table(["rows", "report", *options.way], lines), timing.hardware(), sep="\n\n")


if __name__ == "__main__":
    main()
