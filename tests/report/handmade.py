"""Reports with chosen numbers, so that a test knows what each rendering must say."""

from ctrmetrics.report import Report
from ctrmetrics.results import Comparison, Difference, Interval, Metrics

AWKWARD_NAMES = [
    "<script>alert(1)</script>",
    '"><img src=x>',
    "a|b",
    r"a\|b",
    "$x$",
    r"$\broken{$",
    "_hidden",
    "[red]",
    "[link](page)",
    "**bold** `code` ~~gone~~",
    "&amp;",
    "{{ 7 * 7 }}",
    "# title",
    "- item",
    "1. item",
    "www.example.com",
    "\x1b[2J\r\n",
    "\u202egnp.exe",
    "\udc80",
    "点击率模型" * 9,
    "مدل تازه",
    "long" * 5000,
    " ",
    "",
]


def interval(value, stderr):
    return Interval(value, stderr, value - 2 * stderr, value + 2 * stderr)


def difference(delta, verdict, stderr=0.0005):
    if verdict is None:
        return Difference(0.74 + delta, 0.74, delta)
    p = 0.4 if verdict == "inconclusive" else 1e-6
    low, high = delta - 2 * stderr, delta + 2 * stderr
    return Difference(0.74 + delta, 0.74, delta, stderr, low, high, p, verdict)


def metrics(auc=0.741234, rows=200_000, **changes):
    fields = {
        "rows": rows,
        "positives": rows * 17 // 100,
        "ctr": 0.17,
        "auc": auc,
        "auc_interval": interval(auc, 0.0014),
        "average_precision": 0.381234,
        "log_loss": 0.401234,
        "calibration_ratio": 1.021234,
        "calibration_ratio_interval": interval(1.021234, 0.005),
    }
    return Metrics(**fields | changes)


def pair(delta=0.0042, verdict="better", rows=200_000, names=("old", "new"), slices=None, **parts):
    old, new = names
    models = {old: metrics(rows=rows), new: metrics(0.741234 + delta, rows)}
    comparison = Comparison(auc=difference(delta, verdict), **parts)
    return Report(models, old, {new: comparison}, slices or {})


def named(name):
    """A report with ``name`` as a model, a column, a slice and part of a note."""
    names = ("old", name)
    worse = pair(-0.01, "worse", names=names, notes=(f"{name} is noted",))
    return pair(names=names, slices={name: {name: worse, "plain": pair(names=names)}})


def streamed():
    def model(auc):
        return metrics(auc, auc_interval=None, auc_bounds=(auc - 3.1e-5, auc + 3.1e-5))

    models = {"old": model(0.741234), "new": model(0.752345)}
    return Report(models, slices={"hour": {0: Report(models)}})
