"""Times `compare` against DeLong in SciPy, and `evaluate` against scikit-learn and Polars."""

import numpy as np
import polars as pl
import timing
import workloads
from scipy.stats import rankdata
from sklearn import metrics

import ctrmetrics

FIELDS = ("auc", "average_precision", "log_loss", "brier_score", "calibration_ratio", "gauc")


def scipy_delong(clicks, new, old):
    """The difference of the AUCs and its standard error, from midranks (Sun and Xu 2014)."""

    def placements(scores):
        ranks = rankdata(scores)
        wins = (ranks[clicks] - rankdata(scores[clicks])) / np.count_nonzero(~clicks)
        losses = (ranks[~clicks] - rankdata(scores[~clicks])) / np.count_nonzero(clicks)
        return wins, 1 - losses

    gaps = [a - b for a, b in zip(placements(new), placements(old), strict=True)]
    return gaps[0].mean(), np.sqrt(sum(gap.var(ddof=1) / len(gap) for gap in gaps))


def polars_gauc(frame, model):
    rows, clicks, click = pl.col("rows"), pl.col("clicks"), pl.col("click")
    users = frame.group_by("user").agg(
        rows=pl.len().cast(pl.Float64),
        clicks=click.sum().cast(pl.Float64),
        ranks=(pl.col(model).rank().cast(pl.Float64) * click).sum(),
    )
    auc = (pl.col("ranks") - clicks * (clicks + 1) / 2) / (clicks * (rows - clicks))
    mixed = users.filter((clicks > 0) & (clicks < rows))
    return mixed.select((auc * rows).sum() / rows.sum()).item()


def peer_values(clicks, old, new, users, hours):
    """`FIELDS` for each model, overall and by hour. There are no intervals or tests."""
    frame = pl.DataFrame({"click": clicks, "old": old, "new": new, "user": users, "hour": hours})
    by_hour = frame.partition_by("hour", as_dict=True)
    values = []
    for part in (frame, *(by_hour[hour] for hour in sorted(by_hour))):
        for model in ("old", "new"):
            y, p = part["click"].to_numpy(), part[model].to_numpy()
            ranking = metrics.roc_auc_score(y, p), metrics.average_precision_score(y, p)
            p = p.astype(np.float64)  # or scikit-learn sums in float32
            losses = metrics.log_loss(y, p), metrics.brier_score_loss(y, p)
            values.append([*ranking, *losses, p.sum() / y.sum(), polars_gauc(part, model)])
    return values


def our_values(clicks, old, new, users, hours):
    report = ctrmetrics.evaluate(clicks, {"old": old, "new": new}, groups=users, by={"hour": hours})
    return [
        [getattr(part[model], field) for field in FIELDS]
        for part in (report, *report.slices["hour"].values())
        for model in ("old", "new")
    ]


def measure(rows):
    log = clicks, old, new, users, _ = workloads.log(rows).values()
    calls = {
        "`compare`": lambda: ctrmetrics.compare(clicks, new, old).auc,
        "`compare` with groups": lambda: ctrmetrics.compare(clicks, new, old, groups=users).auc,
        "`evaluate` with groups and 24 slices": lambda: our_values(*log),
    }
    memory = {name: timing.extra_memory(call) for name, call in calls.items()}
    peers = {
        "SciPy recipe": lambda: scipy_delong(clicks, new, old),
        "scikit-learn and Polars": lambda: peer_values(*log),
    }
    seconds, answers = timing.best_times(calls | peers, budget=3)

    plain, clustered, ours, delong, theirs = answers.values()
    timing.check_agreement({"SciPy": delong, "ours": (plain.delta, plain.stderr)})
    timing.check_agreement({"SciPy": delong[0], "ours with groups": clustered.delta})
    timing.check_agreement({"peers": theirs, "ours": ours})
    for name, peer in zip(calls, ("SciPy recipe", *peers), strict=True):
        yield [
            *(name, rows, timing.duration(seconds[name]), peer, timing.duration(seconds[peer])),
            *(timing.ratio(seconds[peer], seconds[name]), timing.figure(memory[name] / rows)),
        ]


def main():
    sizes = timing.command_line(__doc__, [10_000_000]).parse_args().rows
    header = ["call", "rows", "ours", "peer", "theirs", "speed-up", "extra bytes a row"]
    print(timing.hardware(), end="\n\n")
    print(timing.table(header, [line for rows in sizes for line in measure(rows)]))


if __name__ == "__main__":
    main()
