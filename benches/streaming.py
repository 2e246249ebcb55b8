"""Accuracy, size and speed of the streaming AUC, beside histograms of even buckets."""

import os
from functools import partial
from pathlib import Path

import numpy as np
import timing
import workloads

from ctrmetrics import StreamingAUC, StreamingMetrics, approx_auc, auc

BATCH_ROWS = 4096
RECIPE_BUCKETS = 4096
DTYPES = ("float32", "float64")


def even_counts(labels, scores, buckets=RECIPE_BUCKETS):
    """The usual recipe, for scores in [0, 1]: one `np.bincount` of buckets by label."""
    cells = np.minimum((scores * buckets).astype(np.intp), buckets - 1) * 2 + labels
    return np.bincount(cells, minlength=2 * buckets)


def auc_of(counts):
    others, clicks = counts.reshape(-1, 2).T.astype(np.float64)
    return clicks @ (np.cumsum(others) - others / 2) / (clicks.sum() * others.sum())


def even_auc(labels, scores, buckets=RECIPE_BUCKETS):
    return auc_of(even_counts(labels, scores, buckets))


def even_auc_by_batch(batches):
    counts = np.zeros(2 * RECIPE_BUCKETS, np.int64)
    for batch in batches:
        counts += even_counts(*batch)
    return auc_of(counts)


def fill(make, batches):
    state = make()
    for batch in batches:
        state.update(*batch)
    return state


def in_unit_range(name, scores):
    """Help even buckets as a user would: squash logits, and clip whatever else lies outside."""
    return (workloads.sigmoid(scores) if name == "logits" else scores).clip(0, 1)


def small(value):
    return f"{abs(value):.1e}" if value else "0"


def accuracy(name, labels, scores):
    exact, state = auc(labels, scores), fill(StreamingAUC, [(labels, scores)])
    low, high = state.bounds()
    assert low <= exact <= high, name
    seconds, _ = timing.best_times({"": lambda: fill(StreamingAUC, [(labels, scores)]).compute()})
    return [
        small(state.compute() - exact),
        small((high - low) / 2),
        len(state.to_bytes()),
        timing.figure(seconds[""] / len(labels) * 1e9),
        *(small(even_auc(labels, in_unit_range(name, scores), n) - exact) for n in (200, 4096)),
    ]


def speed(name, labels, scores):
    unit, starts = in_unit_range(name, scores), range(0, len(labels), BATCH_ROWS)
    ours, theirs = (
        [(labels[i : i + BATCH_ROWS], column[i : i + BATCH_ROWS]) for i in starts]
        for column in (scores, unit)
    )
    seconds, answers = timing.best_times(
        {
            "exact": partial(auc, labels, scores),
            "whole": partial(approx_auc, labels, scores),
            "recipe": partial(even_auc, labels, unit),
            "batches": lambda: fill(StreamingAUC, ours).compute(),
            "recipe batches": partial(even_auc_by_batch, theirs),
            "metrics": lambda: fill(StreamingMetrics, theirs).compute(),
        }
    )
    timing.check_agreement({key: answers[key] for key in ("exact", "whole", "batches")}, 1e-4)
    return [
        timing.duration(seconds["whole"]),
        timing.ratio(seconds["recipe"], seconds["whole"]),
        timing.ratio(seconds["exact"], seconds["whole"]),
        timing.duration(seconds["batches"] / len(starts)),
        timing.ratio(seconds["recipe batches"], seconds["batches"]),
        timing.duration(seconds["metrics"] / len(starts)),
    ]


def inputs(options):
    for rows in options.rows:
        for name in options.workload:
            for dtype in options.dtype:
                yield name, *workloads.make(name, rows, np.dtype(dtype))
    if folder := os.environ.get("CTRMETRICS_TEST_DATA"):
        labels, _, scores = np.loadtxt(Path(folder) / "ipinyou_predictions.txt", unpack=True)
        yield "iPinYou", labels == 1, scores.copy()


def main():
    names = workloads.NAMES + workloads.UNTUNED_NAMES
    parser = timing.command_line(__doc__, [10_000_000], workload=names, dtype=DTYPES)
    parser.set_defaults(workload=workloads.NAMES)
    accuracies, speeds = [], []
    for name, labels, scores in inputs(parser.parse_args()):
        case = [name, scores.dtype.name, len(labels)]
        timing.progress(*case)
        accuracies.append(case + accuracy(name, labels, scores))
        speeds.append(case + speed(name, labels, scores))

    case = ["workload", "scores", "rows"]
    header = ["error", "half-width", "bytes", "ns a row", "error, 200 even", "error, 4,096 even"]
    print(timing.hardware(), timing.table(case + header, accuracies), sep="\n\n", end="\n\n")
    header = ["approx_auc", "against bincount", "against auc"]
    header += [f"update of {BATCH_ROWS:,} rows", "against bincount", "StreamingMetrics update"]
    print(timing.table(case + header, speeds))


if __name__ == "__main__":
    main()
