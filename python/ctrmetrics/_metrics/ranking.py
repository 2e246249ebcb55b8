"""Metrics of how scores order the rows: AUC, RelaImpr and average precision."""

import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ctrmetrics import _kernels
from ctrmetrics._inputs import Rows, check_pairing, read_rows, skips_absent_rows
from ctrmetrics._metrics.undefined import missing_class, undefined
from ctrmetrics.errors import UndefinedMetricError, UnstableMetricWarning
from ctrmetrics.results import Floats

# Below this, noise of 0.001 in the base's AUC moves RelaImpr by a tenth of its size or more.
_STABLE_BASE = 0.51


@dataclass(frozen=True, eq=False)
class RankOutput:
    """What one ordering of the rows gave. Each optional field answers one option of `rank`."""

    positives: float
    negatives: float
    #: ``precision=True``.
    average_precision: float = 0.0
    #: ``max_fpr=``: the area under the ROC curve up to that rate.
    partial_area: float = 0.0
    #: ``resolution=``: falling thresholds, with the clicks and the non-clicks from each one up.
    #: Steps closer than about 1 / resolution along both curves may be left out; infinity keeps all.
    steps: tuple[Floats, Floats, Floats] | None = None
    #: ``bins=``: the lowest score of each equal-count bin, rising.
    edges: Floats | None = None
    #: ``isotonic=True``: the non-clicks and clicks at each level of the isotonic fit, falling.
    pools: Floats | None = None


def rank(rows: Rows, **wanted: Any) -> RankOutput:
    """Order the rows once, for everything that is ``wanted``."""
    return RankOutput(**rows.run(_kernels.active().rank, **wanted))


@skips_absent_rows
def auc(
    y_true: ArrayLike,
    y_score: ArrayLike,
    *,
    sample_weight: ArrayLike | None = None,
    max_fpr: float | None = None,
    if_undefined: float | None = None,
) -> float:
    """The exact area under the ROC curve.

    It is the chance that a random click scores above a random non-click, a tie counting one half.

    Parameters
    ----------
    y_true : array-like
        The labels: booleans, 0/1 or -1/+1.
    y_score : array-like
        Any real numbers, higher for a likelier click.
    sample_weight : array-like, optional
        A weight for each row, finite and at least 0. A row of weight 0 is absent.
    max_fpr : float, optional
        Take the area up to this false positive rate, standardised after McClish: 0.5 is chance.
    if_undefined : float, optional
        Returned, in place of `UndefinedMetricError`, unless both classes are present.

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
    if not 0 < max_fpr <= 1:
        raise ValueError(f"max_fpr must be above 0 and at most 1, not {max_fpr}")
    ranking = rank(rows, max_fpr=max_fpr)
    if reason := missing_class(ranking.positives, ranking.negatives):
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
    """The mean, over clicks, of the precision among the rows that score at least as high.

    The other arguments are those of `auc`.

    Parameters
    ----------
    if_undefined : float, optional
        Returned, in place of `UndefinedMetricError`, when there is no click.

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
    """A model's gain over its base, in percent of the base's gain over chance.

    It is ``((auc_model - 0.5) / (auc_base - 0.5) - 1) * 100``: a float, or an array for arrays.

    Parameters
    ----------
    auc_model : float or array-like
        The model's AUC or GAUC.
    auc_base : float or array-like
        That of its base. One under 0.51 gives an `UnstableMetricWarning`.
    if_undefined : float, optional
        Returned, in place of `UndefinedMetricError`, where the base is 0.5 or less.

    Examples
    --------
    >>> round(rela_impr(0.8, 0.75), 6)
    20.0
    """
    model, base = _as_aucs(auc_model, "auc_model"), _as_aucs(auc_base, "auc_base")
    if model.ndim and model.shape == base.shape:
        given: dict[str, Any] = {"auc_model": auc_model, "auc_base": auc_base}
        check_pairing(given)
        if all(hasattr(table, "reindex_like") for table in given.values()):  # pandas' columns too
            check_pairing({f"{name}.T": table.T for name, table in given.items()})
    defined = base > 0.5
    if if_undefined is None and not defined.all():
        raise UndefinedMetricError(
            f"RelaImpr is undefined: the base's AUC is {base.min():g}, no better than chance"
        )
    if (defined & (base < _STABLE_BASE)).any():
        warnings.warn(
            f"the base's AUC is {base[defined].min():g}, so near 0.5 that RelaImpr is mostly "
            "noise; compare() gives its interval",
            UnstableMetricWarning,
            stacklevel=2,
        )
    gain = ((model - 0.5) / np.where(defined, base - 0.5, 1) - 1) * 100
    if if_undefined is not None:
        gain = np.where(defined, gain, if_undefined)
    return gain if gain.ndim else float(gain)


def _as_aucs(values: ArrayLike, argument: str) -> Floats:
    aucs = np.ma.filled(np.ma.asarray(values, dtype=np.float64), np.nan)
    outside = ~((aucs >= 0) & (aucs <= 1))
    if outside.any():
        raise ValueError(f"{argument} must lie in [0, 1], not {aucs[outside].flat[0]}")
    return np.asarray(aucs)
