"""How often a slice search finds what is not there, and how often it finds what is."""

import numpy as np
from workloads import sigmoid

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
