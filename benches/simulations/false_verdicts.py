"""How often a verdict or a gate says what is not so."""

from collections import Counter

import numpy as np
from workloads import sigmoid

import ctrmetrics
from simulations.logs import Scenario, make_log, population_and_test_sets, slice_verdicts, verdicts

METRICS = ("auc", "gauc", "log_loss", "brier_score")

#: About 220 clicks in 20,000 rows.
FEW_ROWS = {
    "independent rows": Scenario(users=1000, base_logit=-5, clustered=False),
    "weights": Scenario(users=1000, base_logit=-5, weights="log-normal", clustered=False),
    "users": Scenario(users=1000, base_logit=-5),
    "users and weights": Scenario(users=1000, base_logit=-5, weights="log-normal"),
    "Pareto sizes and weights": Scenario(1000, -5, weights="Pareto", has_pareto_sizes=True),
}
EXPECTED_CLICKS = (0.5, 1, 2, 3, 5, 10, 20)
# Runs take turns to multiply the damaged scores by these.
DAMAGE = (1 / 2, 1 / 8, 0)


def better_on_few_rows(scenario, expected_clicks, is_ranked_only, runs):
    """By metric, how often the true probabilities lose to themselves with a few rows damaged."""
    rng, better = np.random.default_rng(0), Counter()
    metrics = [
        metric
        for metric in METRICS[: 2 if is_ranked_only else None]
        if metric != "gauc" or scenario.clustered
    ]
    for run in range(runs):
        log = make_log(scenario, rng, errors=(0, 0))
        is_damaged = rng.random(len(log.old)) < expected_clicks / log.old.sum()
        new = np.where(is_damaged, log.old * DAMAGE[run % len(DAMAGE)], log.old)
        scale = 1e6 if is_ranked_only else 1
        log = log._replace(old=log.old * scale, new=new * scale)
        pair = log.evaluate(scenario.clustered, metrics=metrics).comparisons["new"]
        better.update(name for name, said in verdicts(pair, metrics).items() if said == "better")
    return {metric: better[metric] / runs for metric in metrics}


#: From the true log odds: the scores, and whether the damaged rows are among the highest.
MISLEADING = {
    "ranks alone": (lambda logits: logits, True),
    "trained on balanced classes": (lambda logits: sigmoid(logits + 4.5), True),
    "overconfident": (lambda logits: sigmoid(3 * (logits + 3)), False),
}


def better_when_misled(name, damaged_rows, runs):
    """A click is far likelier on the damaged rows than the scores, or the click rate, say."""
    rng, (scores_of, is_at_top), better = np.random.default_rng(0), MISLEADING[name], 0
    for _ in range(runs):
        logits = np.sort(rng.normal(-5.2, 1.4, 20_000))
        clicks, lowered = rng.random(len(logits)) < sigmoid(logits), logits.copy()
        rows = np.arange(19_800, 20_000) if is_at_top else np.arange(14_000)
        lowered[rng.choice(rows, damaged_rows * (1 if is_at_top else 40), replace=False)] -= 1.5
        pair = ctrmetrics.compare(clicks, scores_of(lowered), scores_of(logits), metrics="auc")
        better += pair.auc.verdict == "better"
    return better / runs


SLICE_SIZES = [(slices, clicks) for slices in (24, 100) for clicks in (8, 25, 75)]
# At the default base logit, a user has about this many clicks.
_CLICKS_PER_USER = 1.15


def sliced(slices, clicks, **options):
    return Scenario(users=round(slices * clicks / _CLICKS_PER_USER), **options)


def worse_in_some_slice(slices, clicks, clustered, runs):
    """The new model is the truth. The old one is an eighth of it on 5% of the rows."""
    rng, alarms = np.random.default_rng(0), 0
    for _ in range(runs):
        log = make_log(sliced(slices, clicks), rng, errors=(0, 0))
        log = log._replace(old=np.where(rng.random(len(log.new)) < 0.05, log.new / 8, log.new))
        found = slice_verdicts(log.evaluate(clustered, by=log.users % slices))
        alarms += any("worse" in each for each in found.values())
    return alarms / runs


def any_verdict_in_some_slice(slices, clicks, clustered, runs):
    """The models are equally good. With ``clustered``, users have effects."""
    rng, alarms = np.random.default_rng(0), 0
    scenario = sliced(slices, clicks, user_effect=float(clustered))
    for _ in range(runs):
        log = make_log(scenario, rng, errors=(0.6, 0.6))
        found = slice_verdicts(log.evaluate(clustered, by=log.users % slices))
        alarms += any(each & {"better", "worse"} for each in found.values())
    return alarms / runs


def better_among_candidates(candidates, runs):
    """By metric, how often one of many models that are as good as the baseline is "better"."""
    rng, better = np.random.default_rng(0), Counter()
    for _ in range(runs):
        log = make_log(Scenario(), rng, errors=(0, 0))
        odds = log.old / (1 - log.old) * rng.lognormal(0, 0.5, (1 + candidates, len(log.old)))
        models = {str(number): scores for number, scores in enumerate(odds / (1 + odds))}
        pairs = ctrmetrics.evaluate(log.clicks, models, groups=log.users).comparisons.values()
        said = {item for pair in pairs for item in verdicts(pair).items()}
        better.update(metric for metric, verdict in said if verdict == "better")
    return {metric: better[metric] / runs for metric in METRICS[:3]}


#: The scenario, and the noise in the old and the new model's log odds.
LOSSES = {
    "independent rows": (Scenario(users=900, clustered=False), (0, 0.3)),
    "near-identical models": (Scenario(users=900, clustered=False), (0, 0.1)),
    "user effects": (Scenario(users=900, user_effect=1), (0, 0.3)),
    "0.05% clicks": (Scenario(users=5000, base_logit=-8.1), (0, 0.6)),
    "Pareto sizes": (Scenario(users=1000, user_effect=1, has_pareto_sizes=True), (0, 0.3)),
}


def passes_at_the_margin(scenario, errors, runs):
    """By metric, how often ``not-worse`` passes with the true loss as its margin."""
    (population, test_sets), passed = population_and_test_sets(scenario, runs, errors), Counter()
    metrics = [metric for metric in METRICS if metric != "gauc" or scenario.clustered]
    losses = {metric: abs(np.subtract(*population.values(metric))) for metric in metrics}
    require = [f"{metric}:not-worse={loss}" for metric, loss in losses.items()]
    for log in test_sets:
        checks = log.evaluate(scenario.clustered, metrics=metrics, require=require).checks
        passed.update(name for name, check in zip(metrics, checks, strict=True) if check.passed)
    return {metric: passed[metric] / runs for metric in metrics}
