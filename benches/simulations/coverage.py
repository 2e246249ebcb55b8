"""How often 95% intervals cover the truth."""

from collections import Counter
from statistics import median
from typing import NamedTuple

import numpy as np

import ctrmetrics
from simulations.logs import Scenario, population_and_test_sets

QUANTITIES = (
    "AUC",
    "AUC difference",
    "GAUC difference",
    "log loss difference",
    "RelaImpr",
    "GAUC RelaImpr",
    "calibration ratio",
)

SCENARIOS = {
    "independent rows": Scenario(clustered=False),
    "independent rows, 0.8% clicks": Scenario(users=2000, base_logit=-5.3, clustered=False),
    "independent rows, weights": Scenario(weights="log-normal", clustered=False),
    "independent rows, heavy ties": Scenario(tied=True, clustered=False),
    "users without effects": Scenario(),
    "user effects": Scenario(user_effect=1),
    "user effects, weights": Scenario(user_effect=1, weights="log-normal"),
    "user effects, heavy ties": Scenario(user_effect=1, tied=True),
    "independent rows, 0.05% clicks": Scenario(users=5000, base_logit=-8.1, clustered=False),
    "user effects, 0.05% clicks": Scenario(users=5000, base_logit=-8.6, user_effect=1),
    "user effects, Pareto sizes": Scenario(users=1000, user_effect=1, has_pareto_sizes=True),
    "independent rows, Pareto weights": Scenario(weights="Pareto", clustered=False),
    "user effects, Pareto weights": Scenario(user_effect=1, weights="Pareto"),
}
#: Where no interval can keep its promise.
LIMITS = {
    "user effects, without `groups`": Scenario(user_effect=1, clustered=False),
    "unseen giants": SCENARIOS["user effects, Pareto sizes"]._replace(has_fixed_giants=True),
}


class Coverage(NamedTuple):
    #: By quantity, among the runs that gave an interval.
    shares: dict[str, float]
    #: The share of runs with no interval for the AUC difference.
    withheld: float
    median_clicks: float


def _intervals(report):
    new, pair = report["new"], report.comparisons["new"]
    found = (
        *(new.auc_interval, pair.auc, pair.gauc, pair.log_loss),
        *(pair.rela_impr, pair.gauc_rela_impr, new.calibration_ratio_interval),
    )
    named = zip(QUANTITIES, found, strict=True)
    return {name: each for name, each in named if each and each.low is not None}


def _true_values(population):
    aucs, gaucs, losses, ratios = map(
        population.values, ("auc", "gauc", "log_loss", "calibration_ratio")
    )
    values = (
        *(aucs[0], np.subtract(*aucs), np.subtract(*gaucs), np.subtract(*losses)),
        *(ctrmetrics.rela_impr(*aucs), ctrmetrics.rela_impr(*gaucs), ratios[0]),
    )
    return dict(zip(QUANTITIES, values, strict=True))


def coverage(scenario, runs):
    population, test_sets = population_and_test_sets(scenario, runs)
    truth, given, hits, clicks = _true_values(population), Counter(), Counter(), []
    for log in test_sets:
        for name, interval in _intervals(log.evaluate(scenario.clustered)).items():
            given[name] += 1
            hits[name] += interval.low <= truth[name] <= interval.high
        clicks.append(log.clicks.sum())
    shares = {name: hits[name] / count for name, count in given.items()}
    return Coverage(shares, 1 - given["AUC difference"] / runs, median(clicks))
