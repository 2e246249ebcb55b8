"""The published variance formulas, pair by pair and group by group, and logs to try them on."""

from typing import NamedTuple

import numpy as np
import pytest
from scipy import stats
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


def effective_n(y, groups, weights):
    """Kish's effective number of clusters, in the class that has fewer."""
    member = groups == np.unique(groups)[:, None]
    sums = (member @ (weights * side) for side in (y, ~y))
    return min(each.sum() ** 2 / (each**2).sum() for each in sums)


def auc_covariance(y, models, groups, weights):
    """The AUCs and their jackknife covariance: each group's clicks, then its others, left out."""
    member = groups == np.unique(groups)[:, None]
    aucs, changes = [], []
    for scores in models:
        wins = (np.sign(scores[y][:, None] - scores[~y]) + 1) / 2
        aucs.append(weights[y] @ wins @ weights[~y] / (weights[y].sum() * weights[~y].sum()))
        by_click = wins @ weights[~y] / weights[~y].sum()
        by_other = weights[y] @ wins / weights[y].sum()
        change = 0
        for side, placements in ((y, by_click), (~y, by_other)):
            left, count = ~member[:, side] * weights[side], member[:, side].any(1).sum()
            change += np.sqrt(1 - 1 / count) * (left @ placements / left.sum(1) - aucs[-1])
        changes.append(change)
    return np.array(aucs), np.array(changes) @ np.array(changes).T


def ratio_covariance(numerators, denominator, groups):
    """Ratios of sums, and their covariance from leaving out each group in turn."""
    left = groups != np.unique(groups)[:, None]
    ratios = np.sum(numerators, axis=1) / denominator.sum()
    changes = numerators @ left.T / (left @ denominator) - ratios[:, None]
    return ratios, (1 - 1 / len(left)) * changes @ changes.T


def placements(y, scores, weights):
    """DeLong's placements: the share of the other class that each row is ordered correctly with."""
    wins = (np.sign(scores[:, None] - scores) + 1) / 2
    over_negatives = np.average(wins[:, ~y], axis=1, weights=weights[~y])
    return np.where(y, over_negatives, np.average(wins[y], axis=0, weights=weights[y]))


def log_losses(y, p):
    return -np.log(np.where(y, p, 1 - p))


def parts(y, new, old, weights, null=0):
    """For AUC and log loss, each row's part in the difference's excess over ``null``."""
    class_weights = np.where(y, weights[y].sum(), weights[~y].sum())
    of_auc = placements(y, new, weights) - placements(y, old, weights) - null
    of_log_loss = log_losses(y, new) - log_losses(y, old) - null
    return {
        "auc": weights * of_auc / class_weights,
        "log_loss": weights * of_log_loss / weights.sum(),
    }


def break_even_chances(new, old):
    """The chance of a click at which the two expected log losses are equal."""
    odds = np.log(new / (1 - new) * (1 - old) / old)
    with np.errstate(invalid="ignore"):
        return np.where(new == old, new, np.log((1 - old) / (1 - new)) / odds)


def lower_bounds(y, new, old, weights):
    """For AUC and log loss, the difference's variance if clicks fell where the models expect."""
    p = (new + old) / 2
    q, clicks = weights * p / (weights @ p), weights[y].sum() ** 2 / (weights[y] ** 2).sum()
    below_new, below_old = (
        (np.sign(scores[:, None] - scores[~y]) + 1) / 2 @ weights[~y] / weights[~y].sum()
        for scores in (new, old)
    )
    f, odds = below_new - below_old, np.log(new / (1 - new) * (1 - old) / old)
    rate = weights[y].sum() / weights.sum()
    even = break_even_chances(new, old)
    expected_rate = max(rate, np.average(even, weights=weights))
    spread = weights * even * (1 - even) / (weights @ even)
    return {
        "auc": q * (1 - p) @ (f - q @ f) ** 2 / clicks / (1 - rate) ** 2,
        "log_loss": rate * expected_rate * spread @ odds**2 / clicks,
    }


def row_variance(metric, y, new, old, weights, null=0):
    """The score test's variance of a difference: the squared parts, or else the lower bound."""
    squares = (parts(y, new, old, weights, null)[metric] ** 2).sum()
    return max(squares, lower_bounds(y, new, old, weights)[metric])


def gauc_lower_bound(y, new, old, groups):
    """The lower bound for GAUC by impressions: each group's clicks move among its own rows."""
    variances, sizes = [], []
    for rows in groups == np.unique(groups)[:, None]:
        m, c = rows.sum(), y[rows].sum()
        if 0 < c < m:
            f = (stats.rankdata(new[rows]) - stats.rankdata(old[rows])) / (c * (m - c))
            q = (new + old)[rows] / (new + old)[rows].sum()
            variances.append(c * (m - c) / (m - 1) * q @ (f - q @ f) ** 2)
            sizes.append(m)
    return (np.array(sizes) / sum(sizes)) ** 2 @ variances


class SliceTest(NamedTuple):
    """The one-sided test of the log loss in slice 0, for rows that have groups and no weights."""

    log: Log
    by: np.ndarray
    alpha: float

    def terms(self, value, margin):
        """One slice's harm, squares, row variance, inflation by groups, clicks and groups.

        The last term is the factor by which the groups' variance is larger about the null value.
        """
        y, new, old, users, _ = (column[self.by == value] for column in self.log)
        ones = np.ones(len(y))
        harms = parts(y, new, old, ones, margin)["log_loss"]
        expected = break_even_chances(new, old).sum()
        bound = lower_bounds(y, new, old, ones)["log_loss"] * min(1, (2 + y.sum() / expected) / 3)
        variance = max(harms @ harms, bound)
        _, jackknife = ratio_covariance([harms * len(y)], ones, users)
        inflation = (jackknife.item() - harms @ harms) / variance
        all_groups = len(y) ** 2 / (np.bincount(users) ** 2).sum()
        observed = min(y.sum(), (~y).sum()), effective_n(y, users, ones)
        spread = min(expected, len(y) - expected), all_groups
        return (
            harms.sum(),
            harms @ harms,
            variance,
            inflation,
            *max(observed, spread, key=lambda pair: pair[0] / pair[1]),
            1 + harms.sum() ** 2 / all_groups / jackknife.item(),
        )

    def harm_beyond_critical(self, margin):
        """The slice fails where this is positive."""
        terms = [self.terms(value, margin) for value in np.unique(self.by)]
        harms, squares, variances, inflations, clicks, groups, null_factors = np.transpose(terms)
        df, sizes = groups - 1, np.maximum(clicks / groups - 1, 0)
        rho, borrowed = (
            max(df[1:] @ inflations[1:], 0) / (df[1:] @ sizes[1:]),
            min(15, df[1:].sum()),
        )
        extra = max(inflations[0] * null_factors[0], rho * sizes[0])
        by_t = max(
            stats.t.isf(self.alpha, df[0] + borrowed) * np.sqrt(squares[0] + variances[0] * extra),
            stats.norm.isf(self.alpha) * np.sqrt(variances[0] * (1 + extra)),
        )
        per_click = max(df[1:] @ inflations[1:], 0) / (df[1:] @ (sizes[1:] + 1))
        ordinary = variances[0] * (1 + per_click * clicks[0] / max(groups[0], 5))
        cap = 0.05 * log_losses(self.log.y, self.log.old)[self.by == 0].mean()
        return harms[0] - min(by_t, stats.norm.isf(self.alpha) * np.sqrt(ordinary) + cap)


def stderr_of_difference(covariance):
    return np.sqrt([1, -1] @ covariance @ [1, -1])


def fieller(aucs, covariance, z):
    """RelaImpr's bounds: the roots r of (a - r b)^2 = z^2 var(a - r b), as percent gains."""
    a, b = aucs - 0.5
    (aa, ab), (_, bb) = z**2 * covariance
    return 100 * (np.sort(np.roots([b * b - bb, -2 * (a * b - ab), a * a - aa])) - 1)


def flat(result, path=""):
    """The leaves of ``to_dict()`` by path, but for those that say how the report was asked for."""
    result = result.to_dict() if hasattr(result, "to_dict") else result
    if not isinstance(result, dict | list):
        return {path: result}
    items = result.items() if isinstance(result, dict) else enumerate(result)
    items = [(key, item) for key, item in items if key != "provenance"]
    return {k: v for key, item in items for k, v in flat(item, f"{path}/{key}").items()}


def close_to(leaves, of_floors=1e-9):
    """Equals `flat` leaves whose floats differ by rounding alone. A floor has fewer digits."""

    def close(path, leaf):
        has_floor = path.endswith(("low", "high", "p_value", "detectable"))
        return pytest.approx(leaf, rel=of_floors if has_floor else 1e-9, abs=1e-13)

    return {
        path: close(path, leaf) if isinstance(leaf, float) else leaf
        for path, leaf in leaves.items()
    }
