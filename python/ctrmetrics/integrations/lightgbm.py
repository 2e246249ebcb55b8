"""Any metric of the table as LightGBM's ``feval`` or ``eval_metric``."""

from typing import Any

import lightgbm
import numpy as np

from ctrmetrics._kernels import Array
from ctrmetrics._metrics.grouped import Weighting
from ctrmetrics.integrations._boosting import BoostingMetric
from ctrmetrics.integrations._callers import arguments_of_callers, nearest
from ctrmetrics.integrations._validation import DataSetColumns

__all__ = ["metric"]

# Whether an objective's scores are log odds. LightGBM renames a custom objective "none".
_GIVES_LOGITS = dict.fromkeys(("binary", "cross_entropy", "xentropy"), False) | dict.fromkeys(
    ("none", "null", "na", "custom"), True
)


class _Metric(BoostingMetric):
    # The scikit-learn interface passes as many arguments as this takes.
    def __call__(
        self, first: Any, second: Any, weight: Any = None, group: Any = None
    ) -> tuple[str, float, bool]:
        callers = list(arguments_of_callers("lightgbm"))
        booster, logits = nearest(callers, lightgbm.Booster), False
        if isinstance(data := second, lightgbm.Dataset):
            scores, given = first, (data.get_label(), data.get_weight(), data.get_group())
        else:
            scores, given, data = second, (first, weight, group), nearest(callers, lightgbm.Dataset)
        if self._metric.needs == "probabilities":
            objective = None if booster is None else booster.params.get("objective")
            logits = self._are_logits(objective, _GIVES_LOGITS.get(str(objective).lower()))
        columns = DataSetColumns._make(None if each is None else np.asarray(each) for each in given)
        value = self._measure(scores, columns, data, booster, logits)
        return self._metric.name, value, self._metric.better == "higher"

    def _rows_in_whole(self, data: Any) -> tuple[int, Array] | None:
        if getattr(data, "used_indices", None) is None:
            return None
        return data.reference.num_data(), np.asarray(data.used_indices)


def metric(
    name: str,
    *,
    groups: Any = None,
    queries: Any = None,
    logits: bool | None = None,
    weighting: Weighting = "impressions",
) -> _Metric:
    """A metric for ``feval=`` of ``train`` and ``cv``, and for ``eval_metric=`` of ``fit``.

    It uses each data set's weights, and tells early stopping which way is better. Set LightGBM's
    ``metric`` to ``"None"``, or early stopping watches LightGBM's own metric as well.

    Parameters
    ----------
    name : str
        Such as ``"auc"``, ``"gauc"``, ``"log_loss"`` or ``"ndcg@10"``.
    groups, queries : array-like, or a list with one for each validation set, optional
        An id for each row. Sets are told apart by their numbers of rows. By default, the data
        set's own query groups.
    logits : bool, optional
        Whether the scores are log odds. By default the objective tells: a custom one's are.
    weighting : {"impressions", "clicks", "uniform"}
        What a group counts for, as in `ctrmetrics.gauc`.

    Examples
    --------
    >>> data = lightgbm.Dataset(np.eye(4), [0, 1, 0, 1], params={"verbose": -1}).construct()
    >>> metric("gauc", groups=["a", "a", "b", "b"])([0.1, 0.2, 0.4, 0.3], data)
    ('gauc', 0.5, True)
    """
    return _Metric(name, groups, queries, logits, weighting)
