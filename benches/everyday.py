"""Everyday calls beside a comparison, and beside another build of ctrmetrics.

These are the calls in which Python, and not a kernel, can take most of the time: small reports,
unusual containers of ids, many slices, many files and filters. The other build is a folder that
holds the package, as ``pip install --target`` leaves it. The two builds take turns.
"""

import argparse
import gzip
import os
import tempfile
from collections.abc import Callable
from contextlib import redirect_stdout
from functools import lru_cache, partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl
import pyarrow as pa
import timing
import workloads

import ctrmetrics
from ctrmetrics import cli

_ROUNDS = 2
_ROUND_SECONDS = 0.15
_MODELS = {"label": "click", "scores": ["old", "new"]}


class Job(NamedTuple):
    """``prepare(log, folder)`` returns the call to time, and then its comparison if it has one."""

    prepare: Callable
    rows: int
    slices: int = 24
    comparison: str = ""


def evaluate(log, **options):
    return ctrmetrics.evaluate(log["click"], {"old": log["old"], "new": log["new"]}, **options)


def command(path, options):
    arguments = f"--label click --score old --score new {options}".split()
    with open(os.devnull, "w") as nowhere, redirect_stdout(nowhere):
        status = cli.main(["eval", str(path), *arguments])
    assert not status


def small_compare(log, folder):
    return (partial(ctrmetrics.compare, log["click"], log["new"], log["old"]),)


def small_report(log, folder):
    return (partial(evaluate, log),)


def small_sliced_report(log, folder):
    return (partial(evaluate, log, groups=log["user"], by=log["slice"]),)


def gauc_on(container, converted):
    """Time the ids in a container, beside the same ids after the user has converted them."""

    def prepare(log, folder):
        ids, gauc = container(log["user"]), partial(ctrmetrics.gauc, log["click"], log["new"])
        return partial(gauc, ids), lambda: gauc(converted(ids, log["user"]))

    return prepare


def auc_report(log, folder):
    def two_calls():
        return [ctrmetrics.auc(log["click"], log[model]) for model in ("old", "new")]

    return partial(evaluate, log, metrics=["auc"], intervals=False), two_calls


def command_with(options, other_options):
    """Time the command on one Parquet file, with two sets of options."""

    def prepare(log, folder):
        path = folder / "log.parquet"
        pl.DataFrame(log).write_parquet(path)
        return partial(command, path, options), partial(command, path, other_options)

    return prepare


def parquet_parts(log, folder):
    for number, part in enumerate(pl.DataFrame(log).iter_slices(len(log["click"]) // 1000)):
        part.write_parquet(folder / f"part-{number:04}.parquet")

    def with_polars():
        return evaluate(pl.read_parquet(folder / "*.parquet", columns=["click", "old", "new"]))

    return partial(command, folder, ""), with_polars


def gzip_parts(log, folder):
    for number, part in enumerate(pl.DataFrame(log).iter_slices(len(log["click"]) // 20)):
        text = part.write_csv().encode()
        (folder / f"part-{number:02}.csv.gz").write_bytes(gzip.compress(text, compresslevel=1))

    def with_polars():
        return evaluate(pl.scan_csv(folder / "*.csv.gz").select("click", "old", "new").collect())

    return partial(command, folder, ""), with_polars


def numpy_auc(log, folder):
    clicks, scores = log["click"].astype(bool), log["new"]

    def with_backend():
        with ctrmetrics.use_backend("numpy"):
            return ctrmetrics.auc(clicks, scores)

    def by_hand():
        positives, negatives = np.sort(scores[clicks]), np.sort(scores[~clicks])
        won = sum(negatives.searchsorted(positives, side).sum() for side in ("left", "right"))
        return won / (2 * len(positives) * len(negatives))

    return with_backend, by_hand


def printed_report(log, folder):
    return (lambda: str(evaluate(log, by=log["slice"])),)


def filtered(by=(), **options):
    """Time a report that drops a tenth of its rows, beside the report on the remaining rows."""

    def prepare(log, folder):
        is_dropped = np.random.default_rng(0).random(len(log["click"])) < 0.1
        table = pl.DataFrame({**log, "is_bot": is_dropped}).with_columns(
            site=pl.format("site {}", "slice")
        )
        remaining = table.filter(~is_dropped).to_arrow()
        if "missing_label" in options:
            table = table.with_columns(click=pl.when(~pl.col("is_bot")).then("click"))
        report = partial(ctrmetrics.evaluate_table, **_MODELS, by=by)
        return partial(report, table.to_arrow(), **options), partial(report, remaining)

    return prepare


def _as_text(users):
    return workloads.as_text(users).to_numpy(zero_copy_only=False)


JOBS = {
    "compare": Job(small_compare, 1000),
    "evaluate": Job(small_report, 1000),
    "evaluate-users-slices": Job(small_sliced_report, 5000),
    "gauc-arrow-text": Job(
        gauc_on(workloads.as_text, lambda ids, integers: integers), 2_000_000, comparison="int64"
    ),
    "gauc-short-text": Job(
        gauc_on(lambda users: workloads.as_text(users % 10**8), lambda ids, integers: integers),
        2_000_000,
        comparison="int64",
    ),
    "gauc-polars-categorical": Job(
        gauc_on(
            lambda users: pl.Series(workloads.as_text(users)).cast(pl.Categorical),
            lambda ids, integers: ids.to_physical(),
        ),
        2_000_000,
        comparison="to_physical() first",
    ),
    "gauc-numpy-strings": Job(
        gauc_on(lambda users: _as_text(users).astype("T"), lambda ids, integers: pa.array(ids)),
        1_000_000,
        comparison="Arrow first",
    ),
    "gauc-object-integers": Job(
        gauc_on(lambda users: users.astype(object), lambda ids, integers: ids.astype(np.int64)),
        1_000_000,
        comparison="astype first",
    ),
    "auc-report": Job(auc_report, 100_000, comparison="two calls of auc"),
    "json": Job(
        command_with("--by slice --format json", "--by slice"), 500_000, 25_000, "the text report"
    ),
    "parquet-parts": Job(parquet_parts, 2_000_000, comparison="Polars, then evaluate"),
    "gzip-parts": Job(gzip_parts, 2_000_000, comparison="Polars, then evaluate"),
    "streamed-no-intervals": Job(
        command_with("--by slice --streaming --no-intervals", "--by slice --streaming"),
        500_000,
        10_000,
        "with intervals",
    ),
    "numpy-auc": Job(numpy_auc, 1_000_000, comparison="sort and searchsorted"),
    "printed": Job(printed_report, 2_000_000, 50_000),
    "where": Job(filtered(where="is_bot=false"), 2_000_000, comparison="the remaining rows"),
    "where-text-slices": Job(
        filtered("site", where="is_bot=false"), 2_000_000, comparison="the remaining rows"
    ),
    "missing-labels": Job(
        filtered(missing_label="drop"), 2_000_000, comparison="the remaining rows"
    ),
}
# The release has no filters.
_NOT_IN_THE_RELEASE = ("where", "where-text-slices", "missing-labels")


@lru_cache(1)
def prepared(name, folder):
    job = JOBS[name]
    folder.mkdir()
    return job.prepare(workloads.log(job.rows, job.slices), folder)


def best_seconds(name, folder, with_comparison):
    """Return the best seconds of a job in this process, and perhaps those of its comparison."""
    calls = prepared(name, folder)[: 1 + with_comparison]
    return [*timing.best_times(dict(enumerate(calls)), budget=_ROUND_SECONDS)[0].values()]


def measure(name, ours, theirs):
    """Return a job's line of the table."""
    timing.progress(name)
    our_rounds, their_rounds = [], []
    with tempfile.TemporaryDirectory() as folder:
        for _ in range(_ROUNDS):
            our_rounds.append(ours.submit(best_seconds, name, Path(folder, "a"), True).result())
            if name not in _NOT_IN_THE_RELEASE:
                call = best_seconds, name, Path(folder, "b"), False
                their_rounds += theirs.submit(*call).result()
    seconds, *comparison = np.min(our_rounds, axis=0)

    def cells(other_seconds):
        if not other_seconds:
            return "-", "-"
        return timing.duration(min(other_seconds)), timing.ratio(min(other_seconds), seconds)

    job = JOBS[name]
    figures = *cells(their_rounds), job.comparison or "-", *cells(comparison)
    return [name, job.rows, timing.duration(seconds), *figures]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("other", type=Path, help="the folder of the other build")
    parser.add_argument("--jobs", nargs="+", choices=list(JOBS), default=list(JOBS))
    options = parser.parse_args()
    with (
        timing.release_process(Path(ctrmetrics.__file__).parents[1]) as ours,
        timing.release_process(options.other) as theirs,
    ):
        lines = [measure(name, ours, theirs) for name in options.jobs]
    header = ["job", "rows", "time", "other build", "ratio", "comparison", "its time", "ratio"]
    print(timing.table(header, lines), timing.hardware(), sep="\n\n")


if __name__ == "__main__":
    main()
