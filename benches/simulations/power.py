"""How often a real difference is found. These run on the first release too, to compare."""

import numpy as np
from workloads import sigmoid

from simulations.logs import Scenario, make_log, slice_verdicts, verdicts

#: The scenario, and the noise in the bad slice's log odds, which the release finds 1 time in 4.
BAD_SLICES = {
    "independent rows": (Scenario(users=420, clustered=False), 1.9),
    "users": (Scenario(users=2400, base_logit=-5.1), 1.62),
}


def finds_the_bad_slice(scenario, noise, runs):
    """Among 24 slices of about 20 clicks, in the others of which the models are equally good."""
    rng, found = np.random.default_rng(0), 0
    for _ in range(runs):
        log = make_log(scenario, rng, errors=(0.3, 0.3))
        by = log.users % 24
        damage = np.where(by == 0, rng.normal(0, noise, len(by)), 0)
        log = log._replace(new=sigmoid(np.log(log.new / (1 - log.new)) + damage))
        found += "worse" in slice_verdicts(log.evaluate(scenario.clustered, by=by))[0]
    return found / runs


#: The metric, the scenario, and the noise in the old and the new model's log odds. The release
#: finds these about 80% of the time, and cannot with Pareto sizes.
BROAD_GAINS = {
    "AUC, independent rows": ("auc", Scenario(clustered=False), (0.62, 0.3)),
    "AUC, 0.05% clicks": ("auc", Scenario(5000, -8.1, clustered=False), (1.41, 0)),
    "AUC, near-identical models": ("auc", Scenario(5000, clustered=False), (0.091, 0)),
    "AUC, user effects and weights": (
        "auc",
        Scenario(1000, user_effect=1, weights="log-normal"),
        (0.485, 0.3),
    ),
    "AUC, Pareto sizes": ("auc", Scenario(1000, has_pareto_sizes=True), (0.55, 0.3)),
    "GAUC, user effects": ("gauc", Scenario(1000, user_effect=1), (0.5, 0.3)),
    "log loss, independent rows": ("log_loss", Scenario(clustered=False), (0.535, 0.3)),
    "log loss, user effects": ("log_loss", Scenario(1000, user_effect=1), (0.44, 0.3)),
}


def finds_the_gain(metric, scenario, errors, runs):
    rng = np.random.default_rng(0)
    reports = (make_log(scenario, rng, errors).evaluate(scenario.clustered) for _ in range(runs))
    return sum(verdicts(each.comparisons["new"])[metric] == "better" for each in reports) / runs
