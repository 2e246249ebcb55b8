"""`log_loss_parts` beside SciPy's isotonic fit, and `field_calibration` beside Polars."""

from itertools import product

import numpy as np
import polars as pl
import timing
import workloads
from scipy.optimize import isotonic_regression
from scipy.special import xlogy

import ctrmetrics


def scipy_fit(clicks, p):
    """Only the fit, and it pools no ties."""
    return isotonic_regression(clicks[np.argsort(p)].astype(np.float64)).x


def discrimination(fit):
    def entropy(q):
        return -(xlogy(q, q) + xlogy(1 - q, 1 - q))

    return entropy(fit.mean()) - entropy(fit).mean()


def polars_mean_square(frame):
    """Only the value, with no interval."""
    predicted = pl.col("p").cast(pl.Float64)
    cells = frame.lazy().with_columns(r=pl.col("click") - predicted, e=predicted)
    if "user" in frame.columns:
        cells = cells.group_by("field", "user").agg(pl.sum("r", "e"))
    r, e = pl.col("r"), pl.col("e")
    sums = cells.group_by("field").agg(
        r.sum(), e.sum(), q=(r * r).sum(), f=(e * e).sum(), n=pl.len()
    )
    squares = (r * r - pl.col("q")) / (e * e - pl.col("f"))
    return sums.filter(pl.col("n") > 1).select((squares * e).sum() / e.sum()).collect().item()


def loss_parts(rows, shape):
    calls = {"ours": ctrmetrics.log_loss_parts, "SciPy": scipy_fit}
    inputs = timing.rotation(lambda seed: workloads.make(shape, rows, seed=seed), rows)
    seconds, answers = timing.best_times(calls, inputs, budget=3)
    if shape != "tied":
        found = {"ours": answers["ours"].discrimination, "SciPy": discrimination(answers["SciPy"])}
        timing.check_agreement(found, 1e-6)
    return f"`log_loss_parts`, `{shape}`", *seconds.values()


def fields(rows, values, has_users):
    log = workloads.log(rows, values)
    clicks, p, field, users = (log[each] for each in ("click", "new", "slice", "user"))
    frame = pl.DataFrame({"click": clicks, "p": p, "field": field, "user": users})
    frame, users = (frame, users) if has_users else (frame.drop("user"), None)
    calls = {
        "ours": lambda: ctrmetrics.field_calibration(clicks, p, field, groups=users).mean_square,
        "Polars": lambda: polars_mean_square(frame),
    }
    seconds, answers = timing.best_times(calls, rounds=10, budget=3)
    timing.check_agreement(answers)
    return f"`field_calibration`, {values:,} values{', users' * has_users}", *seconds.values()


def main():
    lines = []
    for rows in timing.command_line(__doc__, [10_000_000, 100_000]).parse_args().rows:
        jobs = [loss_parts(rows, shape) for shape in ("ctr", "rare", "tied")]
        jobs += [fields(rows, *each) for each in product((24, 10_000), (False, True))]
        lines += [
            [rows, job, timing.duration(ours), timing.ratio(peer, ours)] for job, ours, peer in jobs
        ]
    print(timing.table(["rows", "job", "time", "ratio"], lines), timing.hardware(), sep="\n\n")


if __name__ == "__main__":
    main()
