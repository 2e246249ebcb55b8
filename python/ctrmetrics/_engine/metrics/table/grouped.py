"""GAUC: the mean AUC of the groups that have both classes."""

import numpy as np

from ctrmetrics import _kernels
from ctrmetrics._engine.metrics.metric import RANKING_CAP, RANKING_MARGIN, Metric
from ctrmetrics._engine.metrics.model_rows import ModelRows
from ctrmetrics._engine.metrics.sizes import SliceSizes
from ctrmetrics._engine.metrics.statistics.base import ContrastRows, mean_of_runs
from ctrmetrics._engine.metrics.statistics.group_means import (
    GroupMean,
    GroupSums,
    GroupValues,
    WithinGroups,
    sum_runs,
)
from ctrmetrics._engine.metrics.statistics.ranks import UNIFORM_VARIANCE
from ctrmetrics._engine.metrics.statistics.row_parts import RankedLists
from ctrmetrics._engine.rows.batch import Batch
from ctrmetrics._kernels.interface import Array, Factor
from ctrmetrics._kernels.sums import MixedGroups, RankedGroups
from ctrmetrics._metrics.grouped import weights_by
from ctrmetrics.results import Floats

# No value in [0, 1] has a larger variance.
_LARGEST_VARIANCE = 1 / 4


def _find_mixed_groups(batch: Batch) -> MixedGroups:
    """The groups that have both classes, which are the same for every model."""
    return MixedGroups(*_kernels.active().mixed_groups(batch.clustered))


def _rank_groups(rows: ModelRows) -> RankedGroups:
    """Rank the rows inside each group that has both classes. The midranks are the runs' mean."""
    batch, mixed = rows.batch, rows.batch.once(_find_mixed_groups)
    columns = batch.clicks, rows.scores, batch.weights, mixed.starts, mixed.ends
    kernel = _kernels.active().rank_groups
    ranked = RankedGroups(*kernel(*columns, midranks=rows.options.with_effects))
    return ranked._replace(midranks=rows.run_means.add("midranks", ranked.midranks))


class _GroupAuc(GroupMean):
    member, requirement, of_one_group = "group", "both classes", "auc"
    details = ("groups", "coverage")

    def groups(self, rows: ModelRows) -> GroupValues:
        ranked, mixed = rows.once(_rank_groups), rows.batch.once(_find_mixed_groups)
        offsets = np.searchsorted(mixed.starts, rows.batch.offsets)
        weights = weights_by(rows.options.weighting, ranked.positives, ranked.weight)
        detail_sums = np.column_stack([np.diff(offsets), sum_runs(ranked.weight, offsets)])
        return GroupValues(ranked.auc, weights, offsets, detail_sums)

    def ranked_lists(self, rows: ModelRows) -> RankedLists:
        groups, ranked = rows.once(self.groups), rows.once(_rank_groups)
        starts, ends, _ = rows.batch.once(_find_mixed_groups)
        click_rates = ranked.positives / ranked.weight
        slopes = -1 / (click_rates * (1 - click_rates))
        return RankedLists(
            starts, ends, groups.values, groups.weights, rows.batch.clicks, ranked.midranks, slopes
        )

    def within_groups(self, rows: ContrastRows[GroupSums], values: Floats) -> WithinGroups:
        """A group's AUC is linear in its clicks' midranks, which are drawn without replacement."""
        batch = rows.model[0].batch
        starts, ends, factors = batch.once(_find_mixed_groups)
        squared_shares = Factor(factors, cap=1)
        if not rows.base:
            lower_bounds = Factor(factors, UNIFORM_VARIANCE, _LARGEST_VARIANCE)
            squares: list[Floats | Factor] = [values, values, squared_shares]
            return WithinGroups.of([lower_bounds], squares, [squared_shares])
        midranks = (
            mean_of_runs([run.once(_rank_groups).midranks for run in runs])
            for runs in (rows.model, rows.base)
        )
        kernel = _kernels.active().effect_variances
        expected, observed = kernel(
            starts, ends, batch.clicks, batch.weights, rows.predictions, *midranks
        )
        return WithinGroups.of([expected, factors], [observed, factors], [squared_shares])

    def weigh_slices(
        self, sizes: SliceSizes, sums: GroupSums | None, weighting: str
    ) -> tuple[Floats, Floats]:
        negatives, positives = sizes.weights.T
        is_mixed = (negatives > 0) & (positives > 0)
        detail_sums = np.column_stack([is_mixed, is_mixed * sizes.total_weight])
        return weights_by(weighting, positives, sizes.total_weight), detail_sums

    def describe(self, detail_sums: Floats, sizes: SliceSizes) -> tuple[Array, ...]:
        count, covered_weight = detail_sums.T
        return count.astype(np.int64), np.minimum(covered_weight / sizes.total_weight, 1)


METRICS = [
    Metric(
        "gauc",
        "GAUC",
        _GroupAuc(),
        better="higher",
        needs="groups",
        position=10,
        margin=RANKING_MARGIN,
        slice_cap=RANKING_CAP,
        chance=0.5,
        default="tested",
    ),
]
