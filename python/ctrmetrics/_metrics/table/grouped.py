"""GAUC: the mean AUC of the groups that have both classes."""

from typing import NamedTuple

import numpy as np

from ctrmetrics import _kernels
from ctrmetrics._kernels import Array
from ctrmetrics._metrics.batch import Batch, ModelRows
from ctrmetrics._metrics.grouped import weights_by
from ctrmetrics._metrics.metric import Metric, ranking_margin
from ctrmetrics._metrics.statistics import GroupMean, GroupValues
from ctrmetrics.results import Floats


class _MixedGroups(NamedTuple):
    starts: Array
    ends: Array
    sampling: Floats


def _mixed_groups(batch: Batch) -> _MixedGroups:
    return _MixedGroups(*_kernels.active().mixed_groups(batch.rows))


def _ranks(model: ModelRows) -> tuple[Floats, Floats, Floats, Array]:
    rows, mixed = model.batch.rows, model.batch.once(_mixed_groups)
    columns = rows.clicks, model.scores, rows.weights, mixed.starts, mixed.ends
    return _kernels.active().rank_groups(*columns, midranks=model.wants_effects)


def _group_aucs(model: ModelRows) -> GroupValues:
    aucs, positives, negatives, _ = model.once(_ranks)
    offsets = np.searchsorted(model.batch.once(_mixed_groups).starts, model.batch.rows.offsets)
    rows = positives + negatives
    return GroupValues(
        aucs, weights_by(model.weighting, positives, rows), rows, offsets.astype(np.int64)
    )


def _floors(model: ModelRows, base: ModelRows) -> Floats:
    """A group's AUC is linear in its clicks' midranks, which are drawn without replacement."""
    starts, ends, sampling = model.batch.once(_mixed_groups)
    _, positives, negatives, midranks = model.once(_ranks)
    known = [model.predictions, base.predictions] if model.predictions and base.predictions else []
    variances = _kernels.active().effect_variances(
        starts, ends, model.batch.rows.weights, known, midranks, base.once(_ranks)[3]
    )
    scales = positives / negatives
    scales += 1
    variances *= np.square(scales, out=scales)
    variances *= sampling
    return variances


METRICS = (
    Metric(
        "gauc",
        "GAUC",
        GroupMean(_group_aucs, _floors, within="auc", entry="both classes"),
        "higher",
        needs="groups",
        position=10,
        margin=ranking_margin,
        chance=0.5,
        default="tested",
    ),
)
