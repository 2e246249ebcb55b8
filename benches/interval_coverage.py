"""How often 95% intervals cover the truth, and how often equal models get a verdict.

Each run draws users, or rows, from a large fixed population, whose own metrics are the truth.
"""

import argparse
import math
from statistics import median
from typing import NamedTuple

import numpy as np
from timing import progress, table
from workloads import sigmoid

import ctrmetrics

QUANTITIES = (
    "AUC",
    "AUC difference",
    "GAUC difference",
    "log loss difference",
    "RelaImpr",
    "GAUC RelaImpr",
    "calibration ratio",
)
POPULATION_USERS = 30_000
MEAN_ROWS_PER_USER = 20


class Scenario(NamedTuple):
    users: int = 320
    base_logit: float = -3.3
    #: The spread, in log odds, of users' unseen appetite for clicks and of each model's bias.
    user_effect: float = 0.0
    weighted: bool = False
    tied: bool = False
    #: Whether ``groups`` is passed.
    clustered: bool = True


SCENARIOS = {
    "independent rows": Scenario(clustered=False),
    "independent rows, rare clicks": Scenario(users=2000, base_logit=-5.3, clustered=False),
    "independent rows, weights": Scenario(weighted=True, clustered=False),
    "independent rows, heavy ties": Scenario(tied=True, clustered=False),
    "users without effects": Scenario(),
    "user effects": Scenario(user_effect=1),
    "user effects, weights": Scenario(user_effect=1, weighted=True),
    "user effects, heavy ties": Scenario(user_effect=1, tied=True),
    "user effects, without `groups`": Scenario(user_effect=1, clustered=False),
}


class Log(NamedTuple):
    clicks: np.ndarray
    old: np.ndarray
    new: np.ndarray
    weights: np.ndarray | None
    users: np.ndarray


def make_log(scenario, users, rng, errors=(0.8, 0.5)):
    """Users' rows, in runs. ``errors`` is the noise in the old and the new model's log odds."""
    sizes = 1 + rng.negative_binomial(2, 2 / (MEAN_ROWS_PER_USER + 1), users)
    user = np.repeat(np.arange(users), sizes)

    def by_user():
        return scenario.user_effect * rng.standard_normal(users)[user]

    logits = scenario.base_logit + rng.standard_normal(len(user))

    def predict(error):
        guess = logits + error * (rng.standard_normal(len(user)) + by_user())
        if scenario.tied:  # a few values, and most rows have the same one
            guess = scenario.base_logit + 1.5 * np.trunc((guess - scenario.base_logit) / 1.5)
        return sigmoid(guess)

    clicks = rng.random(len(user)) < sigmoid(logits + by_user())
    weights = rng.lognormal(0, 0.5, len(user)) if scenario.weighted else None
    return Log(clicks, *map(predict, errors), weights, user)


def draw_users(population, starts, users, rng):
    chosen = rng.integers(len(starts) - 1, size=users)
    sizes = starts[chosen + 1] - starts[chosen]
    user = np.repeat(np.arange(users), sizes)
    rows = np.arange(len(user)) + (starts[chosen] - np.cumsum(sizes) + sizes)[user]
    return Log(*(None if column is None else column[rows] for column in population[:-1]), user)


def evaluate(log, clustered, by=None):
    return ctrmetrics.evaluate(
        log.clicks,
        {"old": log.old, "new": log.new},
        sample_weight=log.weights,
        groups=log.users if clustered else None,
        by=by,
    )


def estimates(report):
    new, pair = report["new"], report.comparisons["new"]
    found = (
        *(new.auc_interval, pair.auc, pair.gauc, pair.log_loss),
        *(pair.rela_impr, pair.gauc_rela_impr, new.calibration_ratio_interval),
    )
    return {name: each for name, each in zip(QUANTITIES, found, strict=True) if each}


def true_values(log):
    def both(metric, *more):
        return [
            metric(log.clicks, scores, *more, sample_weight=log.weights)
            for scores in (log.new, log.old)
        ]

    aucs, gaucs = both(ctrmetrics.auc), both(ctrmetrics.gauc, log.users)
    values = (
        *(aucs[0], np.subtract(*aucs), np.subtract(*gaucs)),
        np.subtract(*both(ctrmetrics.log_loss)),
        *(ctrmetrics.rela_impr(*aucs), ctrmetrics.rela_impr(*gaucs)),
        both(ctrmetrics.calibration_ratio)[0],
    )
    return dict(zip(QUANTITIES, values, strict=True))


def coverage(scenario, runs, seed=0, population_users=POPULATION_USERS):
    """Return each interval's share of hits, and a run's median clicks and effective groups."""
    rng = np.random.default_rng(seed)
    population = make_log(scenario, population_users, rng)
    starts = np.searchsorted(population.users, np.arange(population_users + 1))
    truth = true_values(population)
    hits, clicks, groups = {}, [], []
    for _ in range(runs):
        log = draw_users(population, starts, scenario.users, rng)
        report = evaluate(log, scenario.clustered)
        for name, found in estimates(report).items():
            hits[name] = hits.get(name, 0) + (found.low <= truth[name] <= found.high)
        clicks.append(log.clicks.sum())
        groups.append(report["new"].effective_groups or 0)
    return {name: count / runs for name, count in hits.items()}, median(clicks), median(groups)


# The scenario, and the number of slices.
EQUAL_MODELS = {
    "24 slices of users with effects": (Scenario(users=1680, user_effect=1), 24),
    "24 slices, independent rows": (Scenario(users=1680, clustered=False), 24),
    "24 slices of about 5 clicks": (Scenario(users=720, base_logit=-5.3, clustered=False), 24),
    "100 slices of about 20 clicks": (Scenario(users=1800, clustered=False), 100),
}


def false_verdicts(scenario, slices, runs, seed=0):
    """Return the shares of runs in which a slice has a verdict: ours, and by plain z-tests.

    The z-tests are on AUC alone. The second share has them as they are, and the third with Holm.
    """
    rng = np.random.default_rng(seed)
    alarms = np.zeros(3)
    for _ in range(runs):
        log = make_log(scenario, scenario.users, rng, errors=(0.6, 0.6))
        report = evaluate(log, scenario.clustered, by=log.users % slices)
        pairs = [part.comparisons["new"] for part in report.slices["slice"].values()]
        verdicts = {
            found.verdict
            for pair in pairs
            for found in (pair.auc, pair.gauc, pair.log_loss)
            if found
        }
        tested = [pair.auc for pair in pairs if pair.auc and pair.auc.stderr]
        least = min(math.erfc(abs(auc.delta) / auc.stderr / math.sqrt(2)) for auc in tested)
        alarms += bool(verdicts & {"better", "worse"}), least < 0.05, least * len(tested) < 0.05
    return alarms / runs


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=4000, help="a quarter as many for slices")
    runs = parser.parse_args().runs

    lines = []
    for name, scenario in SCENARIOS.items():
        progress(name)
        shares, clicks, groups = coverage(scenario, runs)
        cells = [f"{shares[each]:.1%}" if each in shares else "-" for each in QUANTITIES]
        lines.append([name, round(clicks), round(groups) or "-", *cells])
    print(table(["data", "clicks", "effective groups", *QUANTITIES], lines), end="\n\n")

    lines = []
    for name, (scenario, slices) in EQUAL_MODELS.items():
        progress(name)
        shares = false_verdicts(scenario, slices, max(runs // 4, 1))
        lines.append([name, *(f"{share:.1%}" for share in shares)])
    print(table(["equal models", "`evaluate`", "z-tests", "z-tests with Holm"], lines))


if __name__ == "__main__":
    main()
