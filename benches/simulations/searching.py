"""How often a slice search finds what is not there, and how often it finds what is."""

import os
from pathlib import Path

import numpy as np
import pandas as pd
from workloads import sigmoid

import ctrmetrics
from simulations.logs import Scenario, make_log

#: The number of values in each column. The first three are a user's, and the others a row's.
VALUES = (10, 4, 24, 10, 2, 3, 7, 12, 5, 6)
#: About 200,000 rows each.
EQUAL_MODELS = {
    "user effects": (Scenario(10_000, user_effect=1), 0.5),
    "near-identical models": (Scenario(10_000, user_effect=1), 0.02),
    "0.2% clicks": (Scenario(10_000, base_logit=-7, user_effect=1), 0.5),
    "Pareto sizes and weights": (
        Scenario(8000, user_effect=1, weights="Pareto", has_pareto_sizes=True),
        0.5,
    ),
}
#: What is done to the log odds of the rows with one pair of values, which are 1% of all.
HARMS = {
    "noise": lambda rng, rows: rng.normal(0, 0.7, rows),
    "a shift": lambda rng, rows: 0.6,
}
PLANTED = {"0": 3, "3": 7}
RANKS_WORSE = {"a tenth of the rows": {"3": 7}, "a pair with a 20th": {"0": 3, "4": 1}}
#: Ways to turn log odds into scores that keep their order.
DISTORTIONS = {
    "shifted": lambda logits: sigmoid(logits + 1),
    "overconfident": lambda logits: sigmoid(2 * logits),
    "underconfident": lambda logits: sigmoid(logits / 2),
    "percentiles": lambda logits: (logits.argsort().argsort() + 0.5) / len(logits),
    "only ranks": lambda logits: logits,
}
#: Each gives the old and the new scores, from their log odds and the rows of the damaged slice.
CALIBRATIONS = {
    "both calibrated": lambda old, new, rows: (sigmoid(old), sigmoid(new)),
    "both only rank": lambda old, new, rows: (old, new),
    "old shifted": lambda old, new, rows: (sigmoid(old + 1), sigmoid(new)),
    "old shifted in the slice": lambda old, new, rows: (sigmoid(old + 2 * rows), sigmoid(new)),
    "old overconfident in the slice": lambda old, new, rows: (
        sigmoid(old * (1 + 2 * rows)),
        sigmoid(new),
    ),
}


def _columns(users, rng):
    return {
        str(at): rng.integers(count, size=len(users), dtype=np.int8)[users if at < 3 else ...]
        for at, count in enumerate(VALUES)
    }


def _found(log, columns):
    return log.evaluate(True, search=columns, metrics="log_loss").found


def finds_something(scenario, error, runs):
    rng = np.random.default_rng(0)
    logs = (make_log(scenario, rng, errors=(error, error)) for _ in range(runs))
    return sum(bool(_found(log, _columns(log.users, rng))) for log in logs) / runs


def planted_comes_first(harm, users, runs, size=1):
    """The harm is ``size`` times the usual one."""
    rng, first = np.random.default_rng(0), 0
    for _ in range(runs):
        log = make_log(Scenario(users, user_effect=0.5), rng, errors=(0.3, 0.3))
        columns, new = _columns(log.users, rng), log.new
        rows = np.flatnonzero(np.all([columns[key] == value for key, value in PLANTED.items()], 0))
        new[rows] = sigmoid(
            np.log(new[rows] / (1 - new[rows])) + size * HARMS[harm](rng, len(rows))
        )
        first += [each.where for each in _found(log, columns)[:1]] == [PLANTED]
    return first / runs


def predictive_log(users, rng):
    """Clicks, their true log odds, each row's user, and five columns that all predict clicks."""
    user = np.repeat(np.arange(users), 20)
    columns = {name: column for name, column in _columns(user, rng).items() if name in "0134"}
    logits = rng.normal(-2.5, 0.7, len(user)) + rng.normal(0, 0.4, users)[user]
    for name, column in columns.items():
        logits += np.linspace(-0.5, 0.5, VALUES[int(name)])[column]
    columns["price"] = rng.lognormal(0, 1, len(user))
    logits += 0.4 * np.log(columns["price"])
    return rng.random(len(user)) < sigmoid(logits), logits, user, columns


def _noisy(logits, rng, error=0.3):
    return logits + rng.normal(0, error, len(logits))


def _rates(reports):
    """How often a slice is found, the gate fails, and it fails with no word of the cap."""
    outcomes = [
        (bool(report.found), not check.passed, not (check.passed or "the cap" in check.reason))
        for report in reports
        for check in report.checks
    ]
    return tuple(np.mean(outcomes, axis=0).tolist())


def _gated(clicks, scores, users, columns, metric="auc", **options):
    require = f"slices:{metric}:not-worse"
    options |= {"groups": users, "search": columns, "metrics": metric, "require": require}
    return ctrmetrics.evaluate(clicks, scores, **options)


def blames_the_true_model(runs, distortion="only ranks", users=3000):
    rng, reports = np.random.default_rng(0), []
    for _ in range(runs):
        clicks, logits, user, columns = predictive_log(users, rng)
        scores = {"old": sigmoid(_noisy(logits, rng, 0.7)), "new": DISTORTIONS[distortion](logits)}
        reports.append(_gated(clicks, scores, user, columns))
    return _rates(reports)


def blames_an_equal_model(runs, distortion, users=3000):
    rng, reports = np.random.default_rng(0), []
    for _ in range(runs):
        clicks, logits, user, columns = predictive_log(users, rng)
        old, new = sigmoid(_noisy(logits, rng)), DISTORTIONS[distortion](_noisy(logits, rng))
        reports.append(_gated(clicks, {"old": old, "new": new}, user, columns))
    return _rates(reports)


def with_training_runs(runs, error, users, damage=0.0):
    """Each of a model's three runs has its own ``error`` for each value of each column."""
    rng, reports = np.random.default_rng(0), []
    names = {model: [f"{model}{number}" for number in range(3)] for model in ("old", "new")}
    for _ in range(runs):
        clicks, logits, user, columns = predictive_log(users, rng)
        del columns["price"]
        shifts = {"old": 0, "new": damage * (columns["3"] == 7)}
        scores = {
            run: sigmoid(
                logits
                + shifts[model]
                + sum(rng.normal(0, error, 10)[column] for column in columns.values())
            )
            for model in names
            for run in names[model]
        }
        reports.append(_gated(clicks, scores, user, columns, "log_loss", runs=names))
    return _rates(reports)


def ranks_worse(runs, calibration, where, metric="auc", users=3000):
    """In the slice ``where``, the new model keeps its mean but loses most of its ranking."""
    rng, reports = np.random.default_rng(0), []
    for _ in range(runs):
        clicks, logits, user, columns = predictive_log(users, rng)
        rows = np.all([columns[name] == value for name, value in where.items()], axis=0)
        old, new = _noisy(logits, rng), _noisy(logits, rng)
        new[rows] = 0.4 * new[rows] + 0.6 * rng.permutation(new[rows])
        scores = dict(zip(("old", "new"), CALIBRATIONS[calibration](old, new, rows), strict=True))
        reports.append(_gated(clicks, scores, user, columns, metric))
    return _rates(reports)


def finds_the_top_percent(runs, has_baseline, users=3000):
    """The new model's odds are e times too low in the top 1% of the prices."""
    rng, hits = np.random.default_rng(0), 0
    for _ in range(runs):
        clicks, logits, user, columns = predictive_log(users, rng)
        is_dear = columns["price"] >= np.sort(columns["price"])[len(user) * 99 // 100]
        scores = {"old": sigmoid(_noisy(logits, rng, 0.1))} if has_baseline else {}
        scores["new"] = sigmoid(_noisy(logits, rng, 0.1) - is_dear)
        found = ctrmetrics.evaluate(clicks, scores, groups=user, search=columns).found
        ends = columns["price"][is_dear].min(), columns["price"].max()
        hits += [one.where for one in found[:1]] == [{"price": ends}]
    return hits / runs, None, None


def blames_a_lone_model(runs, factor, users=3000):
    """The model is the truth times a ``factor`` of at most 1."""
    rng, hits = np.random.default_rng(0), 0
    for _ in range(runs):
        clicks, logits, user, columns = predictive_log(users, rng)
        scores = {"new": factor * sigmoid(logits)}
        hits += bool(ctrmetrics.evaluate(clicks, scores, groups=user, search=columns).found)
    return hits / runs, None, None


def swapped_real_models(runs, metric, only_ranks):
    """An A/A test on KuaiRand: each user gets the two real models in a random order."""
    rng, reports = np.random.default_rng(0), []
    table = pd.read_parquet(Path(os.environ["CTRMETRICS_TEST_DATA"], "kuairand_tasks.parquet"))
    user = np.unique(table["user_id"], return_inverse=True)[1]
    pair = np.array([table["old_click"], table["new_click"]]) * (10 if only_ranks else 1)
    columns = {"date": table["date"], "tab": table["tab"], "video": table["video_id"]}
    columns["activity"] = np.log2(np.bincount(user)[user]).astype(int)
    columns["score"] = pair.mean(axis=0)
    for _ in range(runs):
        old, new = np.where(rng.integers(2, size=user.max() + 1)[user], pair, pair[::-1])
        reports.append(_gated(table["click"], {"old": old, "new": new}, user, columns, metric))
    return _rates(reports)
