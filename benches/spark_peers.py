"""ctrmetrics.spark beside Spark's own evaluator and a window query, on Parquet in one session."""

import tempfile
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import timing
import workloads
from local_spark import local_session
from pyspark.ml.evaluation import BinaryClassificationEvaluator
from pyspark.sql import Window, functions

import ctrmetrics
from ctrmetrics import spark

_NAMES = {"label": "click", "score": "p"}
_FILES = 4
# Enough to compile the JVM's loops and to start the Python workers, before anything is timed.
_WARM_UP_ROWS = 200_000
# A call that takes this many seconds is not repeated.
_BUDGET = 20
# Neither the evaluator's bins nor the sketch's buckets give the exact AUC.
_BINNED_TOLERANCE = 1e-3


def write(rows, folder):
    """Write the ``ctr`` workload, and return its AUC and GAUC as one machine finds them."""
    clicks, scores = workloads.make("ctr", rows, np.float64)  # the evaluator takes no float32
    users = workloads.groups("users", rows)
    rng = np.random.default_rng(0)
    old = (scores * rng.lognormal(0, 0.3, rows)).clip(max=1)
    columns = {"p": scores, "old": old, "user": users, "slice": rng.integers(24, size=rows)}
    table = pa.table({"click": clicks.astype(np.int32), **columns})
    size = -(-rows // _FILES)
    for start in range(0, rows, size):
        pq.write_table(table[start : start + size], f"{folder}/{start}.parquet")
    return ctrmetrics.auc(clicks, scores), ctrmetrics.gauc(clicks, scores, users)


def evaluator(df, **options):
    return BinaryClassificationEvaluator(
        labelCol="click", rawPredictionCol="p", **options
    ).evaluate(df)


def window_gauc(df):
    """Mann-Whitney's statistic, from each row's middle rank within its user."""
    order = Window.partitionBy("user").orderBy("p")
    middle = (functions.rank().over(order) + functions.count("*").over(order)) / 2
    users = (
        df.withColumn("middle", middle)
        .groupBy("user")
        .agg(*map(functions.expr, ("count(*) n", "sum(click) k", "sum(click * middle) ranks")))
        .where("k > 0 and k < n")
    )
    aucs = users.selectExpr("n", "(ranks - k * (k + 1) / 2) / (k * (n - k)) auc")
    return aucs.selectExpr("sum(n * auc) / sum(n)").first()[0]


def bare_pass(df):
    """What it costs to bring the two columns to Python at all."""

    def count(batches):
        yield pa.record_batch({"n": [sum(map(len, batches))]})

    return sum(n for (n,) in df.select("click", "p").mapInArrow(count, "n long").collect())


def evaluated(df):
    report = spark.evaluate(df, label="click", scores=["old", "p"], group="user", by="slice")
    return report["p"].auc


# Our call, its peer's name, and the peer.
_CONTESTS = {
    "spark.auc": (
        partial(spark.auc, **_NAMES),
        "evaluator, `numBins=0`",
        partial(evaluator, numBins=0),
    ),
    "spark.metrics": (
        lambda df: spark.metrics(df, **_NAMES).auc,
        "evaluator, default bins",
        evaluator,
    ),
    "spark.evaluate": (evaluated, "evaluator, default bins", evaluator),
    "spark.gauc": (partial(spark.gauc, **_NAMES, group="user"), "window query", window_gauc),
}


def measure(session, rows, with_peers):
    """Return the table's lines for this many rows."""
    calls = {"bare pass": bare_pass}
    for name, (ours, peer_name, peer) in _CONTESTS.items():
        calls |= {name: ours, peer_name: peer} if with_peers else {name: ours}
    with tempfile.TemporaryDirectory() as folder:
        auc, gauc = write(rows, folder)
        df = session.read.parquet(folder)
        best, answers = timing.best_times(calls, [(df,)], rounds=2, budget=_BUDGET)

    lines = [(rows, "a bare `mapInArrow` pass", timing.duration(best["bare pass"]), *"---")]
    for name, (_, peer, _) in _CONTESTS.items():
        timing.check_agreement(
            {"one machine": gauc if name == "spark.gauc" else auc}
            | {call: answers[call] for call in (name, peer) if call in answers},
            _BINNED_TOLERANCE if name in ("spark.metrics", "spark.evaluate") else 1e-9,
        )
        theirs = "---"
        if with_peers:
            theirs = peer, timing.duration(best[peer]), timing.ratio(best[peer], best[name])
        lines.append((rows, f"`{name}`", timing.duration(best[name]), *theirs))
    return lines


def main():
    parser = timing.command_line(__doc__, [20_000_000])
    parser.add_argument("--skip-peers", action="store_true", help="they take minutes")
    options = parser.parse_args()
    # With less, the evaluator's cache does not fit.
    with local_session(settings={"spark.driver.memory": "12g"}) as session:
        measure(session, min(_WARM_UP_ROWS, *options.rows), not options.skip_peers)
        lines = [
            line for rows in options.rows for line in measure(session, rows, not options.skip_peers)
        ]
        print(f"{timing.hardware()}, Spark {session.version} on local[2]\n")
    print(timing.table(("rows", "ours", "time", "peer", "its time", "speed-up"), lines))


if __name__ == "__main__":
    main()
