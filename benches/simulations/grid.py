"""How often slice gates fail when they should pass, over a grid of data, options and metrics."""

from collections import Counter
from functools import cache
from itertools import chain, combinations, product
from typing import NamedTuple
from zlib import crc32

import numpy as np
from workloads import sigmoid

import ctrmetrics
from ctrmetrics._engine.metrics.parameters import parse_threshold
from ctrmetrics._engine.metrics.table import all_families, all_metrics
from simulations.traffic import (
    FEATURES,
    REAL,
    SIMULATED,
    WATCH_TIME,
    aggregated,
    logit,
    uneven_values,
    units_of,
)

SOURCES = SIMULATED | REAL
#: The share of runs in which a gate that should pass may fail.
ALLOWED_RATE = 0.07
_SEARCHED = ["device", "site"]
# So many test sets together give the true value of each metric.
_POOLED_TEST_SETS = 25


class Cell(NamedTuple):
    """One combination of data and options."""

    data: str
    #: Whether the columns predict the clicks. If they do not, all slices have the same true
    #: values, and so every slice lies exactly on a limit.
    predictive: bool
    groups: bool
    clusters: bool
    runs: bool
    by: bool
    search: bool
    time: bool
    streamed: bool

    def __str__(self):
        return ", ".join([self.data, *(name for name in self._fields[1:] if getattr(self, name))])


class Gate(NamedTuple):
    """A condition on slices, without its number."""

    metric: str
    test: str


@cache
def covering_cells():
    """A few cells in which every possible pair of choices occurs, picked greedily."""
    every_cell = map(Cell._make, product(SOURCES, *[(False, True)] * (len(Cell._fields) - 1)))
    pairs_of = {
        cell: _pairs(cell)
        for cell in every_cell
        if (cell.by or cell.search or cell.time) and not (cell.search and cell.streamed)
    }
    uncovered, chosen = set().union(*pairs_of.values()), []
    while uncovered:
        chosen.append(max(pairs_of, key=lambda cell: len(pairs_of[cell] & uncovered)))
        uncovered -= pairs_of[chosen[-1]]
    return chosen


def _pairs(cell):
    """The cell's pairs of choices.

    Not every cell has the metrics of groups and of queries, so having them counts as a choice too.
    """
    choices = [*enumerate(cell), *["top-k"] * _has_queries(cell)]
    choices += [("limits on groups", cell.predictive)] * cell.groups
    return set(combinations(choices, 2))


def _has_queries(cell):
    """Top-k metrics need one weight for each query, and no counts."""
    lacks_queries = "uneven weights", "downsampling weights", "counts", WATCH_TIME
    return cell.groups and cell.data not in lacks_queries


def draw(cell, rng):
    """One test set. Its clusters and its training runs have errors that favour neither model."""
    log = SOURCES[cell.data](rng, cell.groups)
    units = units_of(log, cell.groups)

    def errors(column, spread):
        return rng.normal(0, spread, FEATURES[column])[log[column]]

    site_and_segment = {name: log[name] for name in ("site", "segment")}
    if not cell.predictive:
        log |= {name: uneven_values(n, units.max() + 1, rng)[units] for name, n in FEATURES.items()}
    for model in ("old", "new"):
        logits = log.pop(model) + cell.clusters * errors("day", 0.1)
        for run in _runs(cell)[model]:
            noise = sum(
                rng.normal(0, 0.05, FEATURES[name])[values]
                for name, values in site_and_segment.items()
            )
            log[run] = (np.exp if cell.data == WATCH_TIME else sigmoid)(logits + cell.runs * noise)
    return log | {"date": np.datetime64("2026-06-01") + log["day"]}


def _runs(cell):
    return {model: [f"{model}{run}" for run in range(1 + cell.runs)] for model in ("old", "new")}


def _columns(cell):
    """The columns that the cell's options read."""
    is_read = {"user": cell.groups, "day": cell.clusters, "date": cell.time, "segment": cell.by}
    return [*(name for name in is_read if is_read[name]), *_SEARCHED * cell.search]


def _roles(cell, log):
    """The arguments of `evaluate_table` that name the label, the users and the weights."""
    roles = {"label": "click", "group": "user" if cell.groups else None}
    return roles | {name: name for name in ("weight", "impressions") if name in log}


def _gated_metrics(cell, threshold):
    """Every metric that has a slice gate and that the cell's columns allow."""
    metrics = [metric for name, metric in all_metrics().items() if name not in all_families()]
    for family in all_families().values():
        metrics.append(family.make(threshold if family.parse is parse_threshold else 5))
    has_input = {"groups": cell.groups, "queries": _has_queries(cell)}
    return [
        metric
        for metric in metrics
        if metric.statistic.has_variance and has_input.get(metric.needs, True)
        if not (cell.streamed and metric.statistic.needs_all_rows)
        if cell.data != WATCH_TIME or metric.label_kind == "real"
    ]


def _threshold(cell, scores):
    """A threshold that about a fifth of the scores reach.

    Counts have only a few distinct scores. A training run's error could move one of them across a
    nearby threshold, and that run would then truly break the limit. So with runs, the threshold
    lies halfway between two scores.
    """
    threshold = np.quantile(scores, 0.8)
    if cell.data == "counts" and cell.runs:
        threshold = sigmoid(logit(threshold).round() - 0.5)
    return round(float(threshold), 4)


def conditions_that_hold(cell):
    """For each metric: that it is not worse, and the strictest limits that every slice meets."""
    rng = np.random.default_rng(0)
    logs = [draw(cell, rng) for _ in range(_POOLED_TEST_SETS)]
    for number, log in enumerate(logs):
        log["user"] = log["user"] * len(logs) + number
    pooled = {name: np.concatenate([log[name] for log in logs]) for name in logs[0]}
    metrics = _gated_metrics(cell, _threshold(cell, pooled["new0"]))
    by = ["segment"] * cell.by + ["day"] * cell.time + [*_SEARCHED, tuple(_SEARCHED)] * cell.search
    truth = ctrmetrics.evaluate_table(
        pooled,
        **_roles(cell, pooled),
        scores={"new": "new0"},
        by=by if cell.predictive else (),
        metrics=[metric.name for metric in metrics],
        intervals=False,
    )
    parts = [truth, *(part for slices in truth.slices.values() for part in slices.values())]
    conditions = {}
    for metric in metrics:
        values = [part["new"][metric.name] for part in parts]
        values, name = [value for value in values if value is not None], f"slices:{metric.name}"
        if metric.has_paired_test:
            conditions[Gate(metric.name, "not-worse")] = f"{name}:not-worse"
        if metric.better != "lower":
            conditions[Gate(metric.name, ">=")] = f"{name}>={min(values)}"
        if metric.better != "higher":
            conditions[Gate(metric.name, "<=")] = f"{name}<={max(values)}"
    return conditions


def fails_in_some_slice(check):
    """A gate also fails if it could test no slice, which says nothing about the model."""
    return not check.passed and check.reason.startswith("it fails in")


def false_failures(cell, conditions, runs, seed=0):
    """For each gate, the share of runs in which some slice fails its condition."""
    rng, failures = np.random.default_rng([crc32(str(cell).encode()), seed]), Counter()
    models = {"runs": _runs(cell)} if cell.runs else {"scores": {"old": "old0", "new": "new0"}}
    for _ in range(runs):
        log = draw(cell, rng)
        if cell.data == "counts":
            log = aggregated(log, [*_columns(cell), *chain(*_runs(cell).values())])
        report = ctrmetrics.evaluate_table(
            log,
            **_roles(cell, log),
            **models,
            cluster="day" if cell.clusters else None,
            by=["segment"] * cell.by,
            search=_SEARCHED * cell.search,
            time="date" if cell.time else None,
            streaming=cell.streamed,
            metrics=next(iter(conditions)).metric,
            require=list(conditions.values()),
        )
        checks = zip(conditions, report.checks, strict=True)
        failures.update(key for key, check in checks if fails_in_some_slice(check))
    return {key: failures[key] / runs for key in conditions}


def rates_of_cell(cell, runs, reruns):
    """Each gate's failure rate, and the gates that failed too often at first and were rerun."""
    conditions = conditions_that_hold(cell)
    rates = false_failures(cell, conditions, runs)
    suspects = {gate: conditions[gate] for gate in rates if rates[gate] > ALLOWED_RATE}
    if suspects:
        rates |= false_failures(cell, suspects, reruns, seed=1)
    return rates, list(suspects)
