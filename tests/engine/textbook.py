"""The published variance formulas, pair by pair and group by group, and logs to try them on."""

from typing import NamedTuple

import numpy as np
import pytest
from workloads import sigmoid


class Log(NamedTuple):
    y: np.ndarray
    new: np.ndarray
    old: np.ndarray
    users: np.ndarray
    weights: np.ndarray


def make_log(rows=1500, users=120, seed=0, decimals=2):
    """Shuffled users with effects, and tied scores."""
    rng = np.random.default_rng(seed)
    user = rng.integers(users, size=rows)
    truth = rng.normal(-1.2, 1, rows) + rng.normal(0, 0.7, users)[user]
    new, old = (
        sigmoid(truth + rng.normal(0, error, rows)).round(decimals).clip(0.01, 0.99)
        for error in (0.5, 0.9)
    )
    return Log(rng.random(rows) < sigmoid(truth), new, old, user, rng.uniform(0.2, 3, rows))


def auc_covariance(y, models, groups, weights):
    """The AUCs and their covariance matrix, after Obuchowski (1997), with weights for counts."""
    clicks, others = weights[y], weights[~y]
    m, n = clicks.sum(), others.sum()
    member = groups == np.unique(groups)[:, None]
    aucs, v10, v01 = [], [], []
    for scores in models:
        wins = (np.sign(scores[y][:, None] - scores[~y]) + 1) / 2
        aucs.append(clicks @ wins @ others / (m * n))
        v10.append(member[:, y] @ (clicks * (wins @ others / n - aucs[-1])))
        v01.append(member[:, ~y] @ (others * (clicks @ wins / m - aucs[-1])))
    v10, v01 = np.array(v10), np.array(v01)
    i, i10, i01 = len(member), member[:, y].any(1).sum(), member[:, ~y].any(1).sum()
    s10 = i10 / ((i10 - 1) * m) * v10 @ v10.T
    s01 = i01 / ((i01 - 1) * n) * v01 @ v01.T
    s11 = i / (i - 1) * v10 @ v01.T
    return np.array(aucs), s10 / m + s01 / n + (s11 + s11.T) / (m * n)


def ratio_covariance(numerators, denominator, groups):
    """Ratios of sums and their covariance matrix, as a survey of clusters estimates them."""
    member = groups == np.unique(groups)[:, None]
    ratios = np.sum(numerators, axis=1) / denominator.sum()
    residuals = (numerators - ratios[:, None] * denominator) @ member.T / denominator.sum()
    return ratios, len(member) / (len(member) - 1) * residuals @ residuals.T


def stderr_of_difference(covariance):
    return np.sqrt([1, -1] @ covariance @ [1, -1])


def fieller(aucs, covariance, z):
    """RelaImpr's bounds: the roots r of (a - r b)^2 = z^2 var(a - r b), as percent gains."""
    a, b = aucs - 0.5
    (aa, ab), (_, bb) = z**2 * covariance
    return 100 * (np.sort(np.roots([b * b - bb, -2 * (a * b - ab), a * a - aa])) - 1)


def flat(result, path=""):
    """The leaves of ``to_dict()`` by path."""
    result = result.to_dict() if hasattr(result, "to_dict") else result
    if not isinstance(result, dict | list):
        return {path: result}
    items = result.items() if isinstance(result, dict) else enumerate(result)
    return {k: v for key, item in items for k, v in flat(item, f"{path}/{key}").items()}


def close_to(leaves):
    """Equals `flat` leaves whose floats differ by rounding alone."""
    return {
        path: pytest.approx(leaf, rel=1e-9, abs=1e-15) if isinstance(leaf, float) else leaf
        for path, leaf in leaves.items()
    }
