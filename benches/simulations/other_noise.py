"""Verdicts under the noise of training runs, and under noise that days or ads share."""

import numpy as np
from workloads import sigmoid

import ctrmetrics
from simulations.logs import Scenario, make_log, verdicts

METRICS = ("auc", "log_loss")
#: About 100,000 rows each.
DATA = {
    "users": Scenario(5000, base_logit=-2.5),
    "0.2% clicks": Scenario(5000, base_logit=-6.7),
    "Pareto sizes": Scenario(4000, base_logit=-2.5, has_pareto_sizes=True),
}
#: How many clusters there are, and a power that makes their sizes uneven.
CLUSTERS = {"7 days": (7, 1), "30 days": (30, 1), "300 uneven ads": (300, 3)}


def _decided(comparison):
    return [said in ("better", "worse") for said in verdicts(comparison, METRICS).values()]


def _logits(log):
    return np.log(log.new / (1 - log.new))


def recipes_differ(scenario, seeds, runs, gap=0.0):
    """By metric, how often two recipes get a verdict, and how often their first runs do.

    A run's error varies from seed to seed. The baseline recipe's is ``gap`` larger on average.
    """
    rng, said = np.random.default_rng(0), []
    recipes = {name: [f"{name}{seed}" for seed in range(seeds)] for name in "ab"}
    for _ in range(runs):
        log = make_log(scenario, rng, errors=(0, 0))
        truth, options = _logits(log), {"groups": log.users, "logits": True, "metrics": METRICS}
        models = {
            run: truth
            + rng.normal(0.4 + gap * (name == "a"), 0.05) * rng.standard_normal(len(truth))
            for name, own in recipes.items()
            for run in own
        }
        pair = ctrmetrics.evaluate(log.clicks, models, runs=recipes, **options).comparisons["b"]
        first = ctrmetrics.compare(log.clicks, models["b0"], models["a0"], **options)
        said.append([_decided(pair), _decided(first)])
    return np.mean(said, axis=0).tolist()


def clustered_models_differ(scenario, clusters, runs, gap=0.0):
    """By metric, how often two models get a verdict with ``clusters``, and how often without.

    Each has a bias of its own in each cluster. The baseline has ``gap`` of noise besides.
    """
    rng, said, (count, unevenness) = np.random.default_rng(0), [], CLUSTERS[clusters]
    for _ in range(runs):
        log = make_log(scenario, rng, errors=(0, 0))
        truth, options = _logits(log), {"groups": log.users, "metrics": METRICS}
        ids = (count * rng.random(len(truth)) ** unevenness).astype(int)
        new, old = (
            sigmoid(truth + rng.normal(0, 0.2, count)[ids] + noise * rng.standard_normal(len(ids)))
            for noise in (0, gap)
        )
        pairs = (
            ctrmetrics.compare(log.clicks, new, old, clusters=c, **options) for c in (ids, None)
        )
        said.append(list(map(_decided, pairs)))
    return np.mean(said, axis=0).tolist()
