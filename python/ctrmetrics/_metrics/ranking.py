"""Metrics of how scores order the rows: AUC, RelaImpr and average precision."""

import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ctrmetrics import _kernels
from ctrmetrics._inputs import Rows, check_pairing, read_rows, skips_absent_rows
from ctrmetrics._kernels.interface import Array, Steps
from ctrmetrics._metrics.undefined import missing_class, undefined
from ctrmetrics.errors import UndefinedMetricError, UnstableMetricWarning

# Below this, an error of 0.001 in the baseline's AUC changes RelaImpr by a tenth or more.
_STABLE_BASE = 0.51


@dataclass(frozen=True, eq=False)
class RankOutput:
    """The result of `rank`. Each optional field is filled in when its option is given."""

    positives: float
    negatives: float
    #: ``precision=True``.
    average_precision: float = 0.0
    #: ``max_fpr=``: the area under the ROC curve up to that rate.
    partial_area: float = 0.0
    #: ``resolution=``: falling thresholds, with the clicks and the non-clicks at or above each.
    #: Steps closer than about 1 / resolution along both curves may be dropped. Infinity keeps all.
    steps: Steps | None = None
    #: ``bins=``: the lowest score of each equal-count bin, rising.
    edges: Array | None = None
    #: ``isotonic=True``: the non-clicks and clicks at each level of the isotonic fit, falling.
    pools: Array | None = None
    #: The lowest score of each pool but the last.
    pool_edges: Array | None = None


def rank(rows: Rows, **options: Any) -> RankOutput:
    """Order the rows once, and compute everything that the ``options`` of `RankOutput` ask for."""
    return RankOutput(**rows.run(_kernels.active().rank, **options))


@skips_absent_rows
def auc(
    y_true: ArrayLike,
    y_score: ArrayLike,
    *,
    sample_weight: ArrayLike | None = None,
    max_fpr: float | None = None,
    if_undefined: float | None = None,
) -> float:
    """Compute the exact area under the ROC curve (AUC, also called ROC-AUC or AUROC).

    The AUC is the probability that a random click has a higher score than a random non-click. A tie
    counts one half.

    Parameters
    ----------
    y_true : array-like
        The labels: booleans, 0/1 or -1/+1.
    y_score : array-like
        The scores: any real numbers, higher for a more likely click.
    sample_weight : array-like, optional
        A weight for each row, finite and at least 0. A row of weight 0 is ignored.
    max_fpr : float, optional
        Compute the partial AUC up to this false positive rate. McClish's standardization is
        applied, so that random scores still get 0.5.
    if_undefined : float, optional
        The value to return if there are no clicks or no non-clicks. By default, that raises
        `UndefinedMetricError`.

    Returns
    -------
    float
        A value from 0 to 1. Random scores get 0.5.

    See Also
    --------
    gauc : The mean AUC within users.
    auc_interval : The AUC with its confidence interval.
    xauc : The AUC for numeric labels.

    Examples
    --------
    >>> auc([0, 0, 1, 1], [0.1, 0.4, 0.35, 0.8])
    0.75
    """
    rows = read_rows(y_true, y_score, sample_weight)
    if max_fpr is not None and max_fpr != 1:
        return _partial_auc(rows, float(max_fpr), if_undefined)
    won, lost, positives, negatives = rows.run(_kernels.active().count_pairs)
    if positives and negatives:
        return float(won / (won + lost))
    return undefined("AUC", missing_class(positives, negatives), if_undefined)


def _partial_auc(rows: Rows, max_fpr: float, if_undefined: float | None) -> float:
    """Compute the area up to ``max_fpr``, with McClish's standardization."""
    if not 0 < max_fpr <= 1:
        raise ValueError(f"max_fpr must be above 0 and at most 1, not {max_fpr}")
    ranking = rank(rows, max_fpr=max_fpr)
    reason = missing_class(ranking.positives, ranking.negatives)
    if reason:
        return undefined("AUC", reason, if_undefined)
    chance = max_fpr**2 / 2
    return min((1 + (ranking.partial_area - chance) / (max_fpr - chance)) / 2, 1.0)


@skips_absent_rows
def average_precision(
    y_true: ArrayLike,
    y_score: ArrayLike,
    *,
    sample_weight: ArrayLike | None = None,
    if_undefined: float | None = None,
) -> float:
    """Compute the average precision (AP): the area under the precision-recall curve (PR-AUC).

    It is the mean, over the clicks, of the precision among the rows that score at least as high as
    the click. The curve is not interpolated.

    Parameters
    ----------
    y_true : array-like
        The labels: booleans, 0/1 or -1/+1.
    y_score : array-like
        The scores: any real numbers, higher for a more likely click.
    sample_weight : array-like, optional
        A weight for each row, finite and at least 0. A row of weight 0 is ignored.
    if_undefined : float, optional
        The value to return if there are no clicks. By default, that raises `UndefinedMetricError`.

    Returns
    -------
    float
        A value from 0 to 1. Constant scores get the click rate.

    See Also
    --------
    pr_curve : The curve itself.
    mean_average_precision : The mean over queries, with a cut-off.

    Examples
    --------
    >>> average_precision([0, 0, 1, 1], [0.1, 0.4, 0.35, 0.8])
    0.833333...
    """
    ranking = rank(read_rows(y_true, y_score, sample_weight), precision=True)
    if not ranking.positives:
        return undefined("average precision", missing_class(0, ranking.negatives), if_undefined)
    return min(ranking.average_precision, 1.0)


def rela_impr(
    auc_model: ArrayLike, auc_base: ArrayLike, *, if_undefined: float | None = None
) -> Any:
    """Compute the relative improvement (RelaImpr) of a model's AUC over a baseline's AUC.

    RelaImpr is ``((auc_model - 0.5) / (auc_base - 0.5) - 1) * 100``.

    Parameters
    ----------
    auc_model : float or array-like
        The model's AUC or GAUC.
    auc_base : float or array-like
        The baseline's AUC or GAUC. A value under 0.51 gives an `UnstableMetricWarning`.
    if_undefined : float, optional
        The value to return where the baseline's AUC is 0.5 or less. By default, that raises
        `UndefinedMetricError`.

    Returns
    -------
    float or numpy.ndarray
        The improvement, in percent. It is an array if either argument is an array.

    See Also
    --------
    compare : RelaImpr with its confidence interval.

    Examples
    --------
    >>> round(rela_impr(0.8, 0.75), 6)
    20.0
    """
    model, base = _as_aucs(auc_model, "auc_model"), _as_aucs(auc_base, "auc_base")
    if model.ndim and model.shape == base.shape:
        given: dict[str, Any] = {"auc_model": auc_model, "auc_base": auc_base}
        check_pairing(given)
        if all(hasattr(table, "reindex_like") for table in given.values()):
            # The columns of two pandas frames must pair up too.
            check_pairing({f"{name}.T": table.T for name, table in given.items()})
    defined = base > 0.5
    if if_undefined is None and not defined.all():
        raise UndefinedMetricError(
            f"RelaImpr is undefined: the baseline's AUC is {base.min():g}, no better than chance"
        )
    if (defined & (base < _STABLE_BASE)).any():
        warnings.warn(
            f"the baseline's AUC is {base[defined].min():g}, so near 0.5 that RelaImpr is "
            "unreliable; compare() gives its confidence interval",
            UnstableMetricWarning,
            stacklevel=2,
        )
    gain = ((model - 0.5) / np.where(defined, base - 0.5, 1) - 1) * 100
    if if_undefined is not None:
        gain = np.where(defined, gain, if_undefined)
    return gain if gain.ndim else float(gain)


def _as_aucs(values: ArrayLike, argument: str) -> Array:
    """Convert AUCs to a float64 array, and check that they lie in [0, 1]."""
    aucs = np.ma.filled(np.ma.asarray(values, dtype=np.float64), np.nan)
    outside = ~((aucs >= 0) & (aucs <= 1))
    if outside.any():
        raise ValueError(f"{argument} must lie in [0, 1], not {aucs[outside].flat[0]}")
    return np.asarray(aucs)
