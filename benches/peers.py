"""Each job, as ctrmetrics does it and as its fastest or best-known peers do.

Every contender takes labels, scores, weights (or ``None``) and group ids (or ``None``).
"""

from collections.abc import Callable
from dataclasses import dataclass

import numba
import numpy as np
import polars as pl
import rapidstats.metrics
import scors
import sklearn.calibration
import sklearn.metrics
import timing

import ctrmetrics as cm

OURS = "ctrmetrics"
# Peers that sum or subtract in float32 come no closer than this to the exact answer.
_FLOAT32_ERROR = 1e-5


def _library(function, **options):
    return lambda y, s, w, g: function(y, s, sample_weight=w, **options)


def _scors(function):
    return lambda y, s, w, g: function(y, s, weights=w)


def on_numpy_backend(contender):
    def run(*columns):
        with cm.use_backend("numpy"):
            return contender(*columns)

    return run


def numpy_auc(y, s, w, g):
    clicked = y if y.dtype == bool else y > 0
    clicks, others = np.sort(s[clicked]), np.sort(s[~clicked])
    below, up_to = (np.searchsorted(others, clicks, side).sum() for side in ("left", "right"))
    return (below + up_to) / (2 * len(clicks) * len(others))


@numba.njit
def _scan(y, s, w, order):
    won = clicks = negatives = tied_clicks = tied_negatives = 0.0
    previous = s[order[0]]
    for row in order:
        if s[row] != previous:
            won += tied_clicks * (negatives + tied_negatives / 2)
            clicks, negatives = clicks + tied_clicks, negatives + tied_negatives
            previous, tied_clicks, tied_negatives = s[row], 0.0, 0.0
        weight = 1.0 if w is None else w[row]
        tied_clicks += weight * y[row]
        tied_negatives += weight * (1 - y[row])
    won += tied_clicks * (negatives + tied_negatives / 2)
    return won / ((clicks + tied_clicks) * (negatives + tied_negatives))


def argsort_auc(y, s, w, g):
    """A compiled scan after ``argsort``, which is the method of fastauc."""
    return _scan(y, s, w, np.argsort(s))


@numba.njit
def _scan_packed(packed):
    doubled = negatives = below = 0
    previous = packed[0] >> 1
    for word in packed:
        click = np.int64(word & 1)
        below = below if word >> 1 == previous else negatives
        # Among ties the non-clicks come first, so this counts those that tie once.
        doubled += click * (below + negatives)
        negatives, previous = negatives + 1 - click, word >> 1
    return doubled / (2 * negatives * (len(packed) - negatives))


def packed_auc(y, s, w, g):
    """Sorts the label under the score's bits. It is wrong for negative scores."""
    packed = s.view(f"u{s.itemsize}") << 1
    packed |= y
    packed.sort()
    return _scan_packed(packed)


def _clickhouse_auc(y, s, w):
    import clickhouse
    from chdb.session import Session

    clickhouse.load(session := Session(), y, s)
    query = "select arrayAUC(groupArray(s), groupArray(y)) from t"
    return lambda: clickhouse.first_value(session, query)


def _lightgbm_auc(y, s, w):
    import lightgbm

    rows = lightgbm.Dataset(s[:, None], y, weight=w, init_score=s)
    booster = lightgbm.Booster({"objective": "binary", "metric": "auc", "verbose": -1}, rows)
    return lambda: booster.eval_train()[0][2]


def _xgboost_auc(y, s, w):
    import xgboost

    rows = xgboost.DMatrix(s[:, None], y, weight=w, base_margin=s)
    booster = xgboost.Booster({"objective": "binary:logitraw", "eval_metric": "auc"}, [rows])
    return lambda: float(booster.eval(rows).rpartition(":")[2])


def _catboost_auc(y, s, w):
    from catboost.utils import eval_metric

    labels, name = y.astype(np.float32), "AUC" if w is None else "AUC:use_weights=true"
    return lambda: eval_metric(labels, s, name, weight=w)[0]


#: Each takes labels, scores and weights, loads them, and returns the call to time.
AUC_EVALUATORS = {
    "ClickHouse": _clickhouse_auc,
    "LightGBM": _lightgbm_auc,
    "XGBoost": _xgboost_auc,
    "CatBoost": _catboost_auc,
}
#: They check nothing, and take only numpy arrays.
AUC_RECIPES = {"argsort and numba": argsort_auc, "packed sort and numba": packed_auc}


def _mean(values, w):
    return values.mean() if w is None else values @ w / w.sum()


def numpy_log_loss(y, p, w, g):
    return -_mean(np.log(np.where(y, p, 1 - p)), w)


def numpy_normalized_entropy(y, p, w, g):
    rate = _mean(y, w)
    return numpy_log_loss(y, p, w, g) / -(rate * np.log(rate) + (1 - rate) * np.log1p(-rate))


def numpy_brier_score(y, p, w, g):
    return _mean((p.astype(np.float64, copy=False) - y) ** 2, w)


def numpy_calibration_ratio(y, p, w, g):
    if w is None:
        return p.sum(dtype=np.float64) / y.sum(dtype=np.float64)
    return (w * p).sum(dtype=np.float64) / (w * y).sum(dtype=np.float64)


def polars_gauc(y, s, w, g):
    log = pl.DataFrame({"y": y, "s": s, "g": g}).lazy().cast({"y": pl.Boolean})
    groups = _polars_pairs(log) if w is None else _polars_weighted_pairs(log, w)
    clicks, others = pl.col("clicks"), pl.col("others")
    auc, rows = pl.col("won") / (clicks * others), clicks + others
    mixed = groups.filter(clicks > 0, others > 0)
    return mixed.select((auc * rows).sum() / rows.sum()).collect().item()


def _polars_pairs(log):
    y, clicks = pl.col("y"), pl.col("clicks")
    sums = log.group_by("g").agg(
        ranks=(pl.col("s").rank() * y).sum(), clicks=y.sum().cast(pl.Float64), rows=pl.len()
    )
    won = pl.col("ranks") - clicks * (clicks + 1) / 2
    return sums.with_columns(won=won, others=pl.col("rows") - clicks)


def _polars_weighted_pairs(log, w):
    y, weight, clicks, others = map(pl.col, ("y", "w", "clicks", "others"))
    steps = log.with_columns(w=pl.Series(w).cast(pl.Float64)).group_by("g", "s")
    steps = steps.agg(clicks=(weight * y).sum(), others=(weight * ~y).sum()).sort("s")
    won = (clicks * (others.cum_sum() - others / 2)).sum()
    return steps.group_by("g").agg(clicks.sum(), others.sum(), won=won)


def sklearn_pr_curve(y, s, w, g):
    precision, recall, _ = sklearn.metrics.precision_recall_curve(y, s, sample_weight=w)
    return precision[-2::-1], recall[-2::-1]


def sklearn_calibration_curve(y, p, w, g):
    return sklearn.calibration.calibration_curve(y, p, n_bins=10, strategy="quantile")[::-1]


def sklearn_calibration_error(y, p, w, g):
    predicted, observed = sklearn_calibration_curve(y, p, w, g)
    return np.abs(predicted - observed).mean()


def read_once(y, s, w, g):
    """For scale: no metric can take less than one thread's read, shared among the threads."""
    return [column.view(np.uint8).max() for column in (y, s, w) if column is not None]


def sort_scores(y, s, w, g):
    """For scale."""
    np.sort(s)


_TAKE_NO_WEIGHTS = (numpy_auc, sklearn_calibration_curve, sklearn_calibration_error)


@dataclass(frozen=True)
class Job:
    ours: Callable
    peers: dict[str, Callable]
    #: Picks the numbers that must agree out of an answer.
    comparable: Callable = float
    tolerance: float = _FLOAT32_ERROR
    grouped: bool = False

    def contenders(self, *, weighted=False, scikit_learn=True):
        """Ours, then the peers. scikit-learn can be left out wherever there is a faster peer."""
        return {OURS: self.ours} | {
            name: peer
            for name, peer in self.peers.items()
            if not (weighted and peer in _TAKE_NO_WEIGHTS)
            and (scikit_learn or name != "scikit-learn" or len(self.peers) == 1)
        }

    def check(self, answers):
        comparable = {name: self.comparable(answer) for name, answer in answers.items()}
        timing.check_agreement(comparable, self.tolerance)


def _two_rates(curve):
    return curve[:2]


_AUC_PEERS = {
    "numpy recipe": numpy_auc,
    "rapidstats": _library(rapidstats.metrics.roc_auc),
    "scors": _scors(scors.roc_auc),
    "scikit-learn": _library(sklearn.metrics.roc_auc_score),
}
# scikit-learn's bins differ from ours by the rows that tie at their edges.
_BIN_EDGE_ERROR = 1e-3

JOBS = {
    "auc": Job(_library(cm.auc), _AUC_PEERS),
    "approx_auc": Job(_library(cm.approx_auc), _AUC_PEERS, tolerance=1e-4),
    "gauc": Job(
        lambda y, s, w, g: cm.gauc(y, s, g, sample_weight=w), {"Polars": polars_gauc}, grouped=True
    ),
    "average_precision": Job(
        _library(cm.average_precision),
        {
            "scors": _scors(scors.average_precision),
            "rapidstats": _library(rapidstats.metrics.average_precision),
            "scikit-learn": _library(sklearn.metrics.average_precision_score),
        },
    ),
    "roc_curve": Job(
        _library(cm.roc_curve),
        {"scikit-learn": _library(sklearn.metrics.roc_curve, drop_intermediate=False)},
        _two_rates,
    ),
    "pr_curve": Job(_library(cm.pr_curve), {"scikit-learn": sklearn_pr_curve}, _two_rates),
    "log_loss": Job(
        _library(cm.log_loss),
        {"numpy recipe": numpy_log_loss, "scikit-learn": _library(sklearn.metrics.log_loss)},
    ),
    "normalized_entropy": Job(
        _library(cm.normalized_entropy), {"numpy recipe": numpy_normalized_entropy}
    ),
    "brier_score": Job(_library(cm.brier_score), {"numpy recipe": numpy_brier_score}),
    "calibration_ratio": Job(
        _library(cm.calibration_ratio), {"numpy recipe": numpy_calibration_ratio}
    ),
    "calibration_curve": Job(
        _library(cm.calibration_curve),
        {"scikit-learn": sklearn_calibration_curve},
        _two_rates,
        _BIN_EDGE_ERROR,
    ),
    "calibration_error": Job(
        _library(cm.calibration_error),
        {"scikit-learn": sklearn_calibration_error},
        tolerance=_BIN_EDGE_ERROR,
    ),
}
