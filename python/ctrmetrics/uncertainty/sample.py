"""The rows that models are judged on: checked once, and arranged with each group in one run."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from operator import itemgetter
from typing import Any, NamedTuple

import numpy as np

from ctrmetrics import _kernels
from ctrmetrics._inputs import Ids, Rows, as_ids, as_numbers, check_pairing
from ctrmetrics._inputs.containers import Array
from ctrmetrics._metrics.grouped import group_weights, mean_auc
from ctrmetrics.uncertainty.lazy import lazy
from ctrmetrics.uncertainty.variances import Clusters

# Ranking this many groups at a time takes little memory, even if each is a single row.
_GROUPS_AT_ONCE = 1 << 19


class GroupAUCs(NamedTuple):
    """Each model's GAUC and AUC in each group with both classes, and what the models share."""

    gauc: dict[str, float]
    aucs: dict[str, Array]
    #: Each group as one row, with its weight in GAUC.
    clusters: Clusters
    coverage: float


@dataclass(eq=False)
class Sample:
    """Good rows, all with weight. Group g is the rows from ``offsets[g]`` to ``offsets[g + 1]``.

    Whatever does not depend on the model is worked out once, when it is first wanted.
    """

    clicks: Array
    scores: dict[str, Array]
    weights: Array | None
    weighting: str
    offsets: Array | None = None

    def rows(self, model: str) -> Rows:
        return Rows(self.clicks, self.scores[model], self.weights)

    def select(self, pick: Callable[[Array], Array], offsets: Array | None = None) -> "Sample":
        """The rows that ``pick`` takes from a column."""
        scores = {name: pick(column) for name, column in self.scores.items()}
        weights = None if self.weights is None else pick(self.weights)
        return Sample(pick(self.clicks), scores, weights, self.weighting, offsets)

    def take(self, order: Array, offsets: Array | None = None) -> "Sample":
        return self.select(lambda column: _kernels.active().take(column, order), offsets)

    @lazy
    def totals(self) -> tuple[float, float]:
        """The weight of the clicks and of the non-clicks."""
        if self.weights is None:
            positives = int(np.count_nonzero(self.clicks))
            return positives, len(self.clicks) - positives
        positives, negatives, _ = self.rows(next(iter(self.scores))).run("survey")
        return positives, negatives

    @lazy
    def clusters(self) -> Clusters:
        return Clusters(self.clicks, self.weights, self.offsets, self.totals)

    @lazy
    def by_group(self) -> GroupAUCs | None:
        """``None`` unless some group has both classes."""
        if self.offsets is None:
            return None
        aucs = {}
        for name in self.scores:
            aucs[name], positives, negatives = self._mixed_groups(name, self.offsets)
        if not len(positives):
            return None
        weights = group_weights(positives, negatives, self.weighting)
        return GroupAUCs(
            {name: mean_auc(each, weights) for name, each in aucs.items()},
            aucs,
            Clusters(np.zeros(len(weights), bool), weights, None, (0.0, float(weights.sum()))),
            min(float(positives.sum() + negatives.sum()) / sum(self.totals), 1.0),
        )

    def _mixed_groups(self, model: str, offsets: Array) -> list[Array]:
        """The AUCs, clicks and non-clicks of the groups with both classes."""
        parts = []
        for first in range(0, max(len(offsets) - 1, 1), _GROUPS_AT_ONCE):
            ends = offsets[first : first + _GROUPS_AT_ONCE + 1]
            rows = self.select(itemgetter(slice(ends[0], ends[-1]))).rows(model)
            columns = rows.run("segment_auc", ends - ends[0])
            mixed = np.flatnonzero(~np.isnan(columns[0]))
            parts.append([column[mixed] for column in columns])
        return [np.concatenate(column) for column in zip(*parts, strict=True)]


class Reading(NamedTuple):
    """A `Sample`, and what was learnt on the way to it."""

    sample: Sample
    #: The models whose scores all lie in [0, 1].
    in_unit_range: set[str]
    #: The caller's row for each row of the sample, or ``None`` when they are the same.
    origin: Array | None


def read_sample(
    y_true: Any,
    scores: Mapping[str, tuple[str, Any]],
    sample_weight: Any,
    groups: Any,
    weighting: str = "impressions",
    others: Mapping[str, Any] | None = None,
) -> Reading:
    """Check and arrange the caller's columns.

    ``scores`` gives each model's argument, as errors name it, and its values. ``others`` are
    further columns that must pair with these.
    """
    labels = as_numbers(y_true, "y_true")
    columns = {name: as_numbers(values, argument) for name, (argument, values) in scores.items()}
    weights = None if sample_weight is None else as_numbers(sample_weight, "sample_weight")
    ids = None if groups is None else as_ids(groups, "groups")
    optional = {"groups": groups, "sample_weight": sample_weight, **(others or {})}
    check_pairing({"y_true": y_true, **dict(scores.values()), **optional})

    in_unit_range = set()
    for name, (argument, _) in scores.items():
        if Rows(labels, columns[name], weights, argument).run("survey")[2]:
            in_unit_range.add(name)
        if labels.dtype != bool:  # now known to be good, and quicker to read as bytes
            labels = labels > 0

    sample = Sample(labels, columns, weights, weighting)
    origin, offsets = _arrangement(ids, weights)
    if origin is not None:
        sample = sample.take(origin, offsets)
        if len(origin) < len(labels):
            in_unit_range = {name for name in scores if sample.rows(name).run("survey")[2]}
    return Reading(sample, in_unit_range, origin)


def _arrangement(ids: Ids | None, weights: Array | None) -> tuple[Array | None, Array | None]:
    """The rows that have weight, group by group, and where each group starts among them."""
    held = None if weights is None or weights.all() else weights > 0
    if ids is None:
        if held is None:
            return None, None
        by_weight = as_ids(held, "sample_weight").group()
        return by_weight.order[held[by_weight.order]], None
    grouping = ids.group()
    if held is None:
        return grouping.order, grouping.offsets
    held = held[grouping.order]
    sizes = np.add.reduceat(held, grouping.offsets[:-1], dtype=np.int64)
    return grouping.order[held], np.r_[0, np.cumsum(sizes[sizes > 0])]
