"""The passes over a source that has groups too large for one batch.

The rows of such groups come in batches of their own. Whatever is a plain sum over rows is taken
from those batches as usual. Whatever needs a whole group is added up by cell, which is one large
group's rows in one slice, and joins the totals when all the rows are in. A mean over groups gets
each large group's value from a nested evaluation, in which every cell is a slice.

No other pass, and no statistic, knows about large groups.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np

from ctrmetrics._engine.estimate.cells import Cells, CellSums, cell_sizes
from ctrmetrics._engine.estimate.fields import field_jackknife, field_sums
from ctrmetrics._engine.estimate.passes import Passes, SecondFold, SlicingTotals
from ctrmetrics._engine.estimate.sliced_rows import SlicedRows
from ctrmetrics._engine.estimate.source import Round, RowSource, Sums, Task
from ctrmetrics._engine.estimate.trees import add_sums
from ctrmetrics._engine.estimate.uncertainty import contrast_of
from ctrmetrics._engine.estimate.values import RunSums, SlicingSums, Summarise
from ctrmetrics._engine.estimate.variances import (
    Jackknife,
    JackknifeTotals,
    Target,
    jackknife_units,
)
from ctrmetrics._engine.metrics.metric import Metric
from ctrmetrics._engine.metrics.statistics.base import mean_of_runs
from ctrmetrics._engine.metrics.statistics.group_means import (
    GroupMean,
    GroupSums,
    GroupTerms,
    GroupValues,
    WithinGroups,
)
from ctrmetrics._engine.metrics.table import find_metric
from ctrmetrics._engine.request import Request
from ctrmetrics._engine.rows.batch import Batch, SliceKey
from ctrmetrics._engine.rows.roles import CLUSTERS, GROUPS, QUERIES
from ctrmetrics._kernels.interface import Array, Clustered, GroupedField, Side, Values
from ctrmetrics._kernels.sums import FieldSums

Result = TypeVar("Result")


def passes_for(source: RowSource, request: Request) -> Passes:
    """The passes that suit the source."""
    return (_PassesWithLargeGroups if source.large_groups else Passes)(source, request)


class _FirstSums(NamedTuple):
    """The sums of the first pass, with those of the large groups' cells kept apart."""

    usual: SlicingSums
    cells: CellSums | None = None
    #: By model, with one entry for each cell.
    field_cells: dict[str, FieldSums] | None = None


class _LargeCells(NamedTuple):
    """What the first pass found about the large groups' cells in one slicing."""

    cells: Cells
    field_cells: dict[str, FieldSums]

    @classmethod
    def of(cls, sums: _FirstSums) -> "_LargeCells":
        """From the sums of all the batches."""
        assert sums.cells
        return cls(Cells(GROUPS, sums.cells, sums.usual.sizes), sums.field_cells or {})


@dataclass(frozen=True)
class _Routed(Generic[Result]):
    """A task that treats the batches of large groups in another way."""

    for_whole_groups: Callable[[Batch], Result]
    for_large_groups: Callable[[Batch], Result]

    def __call__(self, batch: Batch) -> Result:
        return (self.for_large_groups if batch.has_split_groups else self.for_whole_groups)(batch)


class _PassesWithLargeGroups(Passes):
    def __init__(self, source: RowSource, request: Request) -> None:
        super().__init__(source, request)
        means = [metric for metric in request.metrics if metric.statistic.group_mean]
        self._row_request = request.with_metrics(
            {metric: metric for metric in request.metrics if metric not in means}
        )
        self._inner = {metric: _of_one_group(metric) for metric in means}
        self._nested = self._evaluate_cells() if means else {}

    def _evaluate_cells(self) -> dict[SliceKey, SlicingTotals]:
        """Evaluate each cell as a slice, with the metrics that give one group its value."""
        request = self.request.with_metrics(self._inner)
        layout = request.layout.without(GROUPS, QUERIES, CLUSTERS)
        request = replace(request, layout=layout, curves=False)
        source = _CellsAsSlices(self.source, layout.slicings, self.request.ranks_queries)
        return Passes(source, request).run(Round(layout.slicings, list(request.runs)), {}).slicings

    def fold_first(self, tasks: Sequence[Summarise]) -> tuple[list[SlicingSums], SecondFold]:
        routed = [
            _Routed(
                partial(_summarise_whole, task),
                partial(_summarise_large, replace(task, request=self._row_request)),
            )
            for task in tasks
        ]
        totals = self.source.fold(routed, whole_groups=True)
        large, usual = list(map(_LargeCells.of, totals)), [sums.usual for sums in totals]
        return list(map(self._close_first, tasks, usual, large)), partial(self._fold_second, large)

    def _close_first(self, task: Summarise, usual: SlicingSums, large: _LargeCells) -> SlicingSums:
        """Add what needs whole groups."""
        runs = {
            run: RunSums(
                None,
                {
                    metric.name: GroupSums.of(self._groups(task.slicing, [run], metric)[0])
                    for metric in self._inner
                },
            )
            for run in usual.runs
        }
        fields = {
            model: _closed_field(sums, usual.sizes.slices)
            for model, sums in large.field_cells.items()
        }
        return usual._replace(
            by_group=add_sums(usual.by_group, large.cells.concentration()),
            runs=add_sums(usual.runs, runs),
            fields=add_sums(usual.fields, fields),
        )

    def _fold_second(
        self, large: Sequence[_LargeCells], tasks: Sequence[Jackknife]
    ) -> list[JackknifeTotals]:
        """Read the rows for the variances. The tasks are in the order of the first fold's."""
        routed = []
        for task, (cells, _) in zip(tasks, large, strict=True):
            for_large = replace(
                task,
                request=self._row_request,
                values=task.values._replace(fields={}),
                cells={**task.cells, GROUPS: cells},
            )
            routed.append(_Routed(task, partial(_jackknife_large, for_large)))
        totals = self.source.fold(routed, whole_groups=True)
        return list(map(self._close_second, tasks, totals, large))

    def _close_second(
        self, task: Jackknife, totals: JackknifeTotals, large: _LargeCells
    ) -> JackknifeTotals:
        """Square the large groups' influences, and add them to the variances."""
        cells, terms = large.cells, dict(totals.terms)
        for target, influences in totals.cells[GROUPS].items():
            divisor = self.request.metric(target.metric_name).statistic.divisor
            counts = task.values.effective.cluster_counts
            variance = terms[target].variance + cells.variance_by_cluster(
                influences, counts, divisor
            )
            terms[target] = terms[target]._replace(variance=variance)
        for target in (target for model in task.models for target in task.targets(model)):
            if self.request.metric(target.metric_name) in self._inner:
                terms[target] = add_sums(terms.get(target), self._group_terms(task, target))
        fields = {
            model: field_jackknife(
                _stand_in_rows(cell_sums, task.values.sizes.slices), task.values.fields[model]
            )
            for model, cell_sums in large.field_cells.items()
        }
        return JackknifeTotals(terms, totals.cells, add_sums(totals.fields, fields))

    def _groups(
        self, slicing: SliceKey, runs: Sequence[str], metric: Metric
    ) -> tuple[GroupValues, Array]:
        """The large groups that enter a mean, with the mean value of the runs, and their cells."""
        cells, name, mean = self._nested[slicing].values, self._inner[metric].name, _mean(metric)
        values = mean_of_runs([cells.runs[run].estimates[name].values for run in runs])
        sums = cells.runs[runs[0]].totals[name].sums
        weights, detail_sums = mean.weigh_slices(cells.sizes, sums, self.request.weighting)
        groups, entering = self.source.large_groups, np.flatnonzero(~np.isnan(values))
        offsets = np.searchsorted(entering, np.arange(0, len(values) + 1, groups))
        detail_sums = detail_sums.reshape(len(offsets) - 1, groups, -1).sum(axis=1)
        return GroupValues(values[entering], weights[entering], offsets, detail_sums), entering

    def _group_terms(self, task: Jackknife, target: Target) -> GroupTerms:
        """The large groups' part in the variance of a mean over groups."""
        metric, runs = self.request.metric(target.metric_name), self.request.runs
        groups, entering = self._groups(task.slicing, runs[target.model], metric)
        total: GroupSums = task.totals_of(target).sums
        plus, minus = Side(0, [Values("given", groups.values)]), None
        if target.base is not None:
            base_values = self._groups(task.slicing, runs[target.base], metric)[0].values
            minus = Side(1, [Values("given", base_values)])
            groups = groups._replace(values=groups.values - base_values)
        units = total.influence(groups).units
        assert units
        (jackknife,) = jackknife_units(units, [task.term(target, plus, minus)])

        nested, inner = self._nested[task.slicing], self._inner[metric]
        by_cell = np.zeros(nested.values.sizes.slices)
        by_cell[entering] = groups.values
        contrast = contrast_of(
            by_cell, nested.values.sizes, nested.values.effective, is_difference=minus is not None
        )
        inner_terms = nested.jackknife.terms[replace(target, metric_name=inner.name)]
        score = inner.statistic.score(inner_terms, contrast, np.zeros(len(by_cell)))
        within = score.lower_bound, score.sum_of_squares, 1 / score.independent_units
        within_groups = WithinGroups.of(*([column[entering]] for column in within))
        return _mean(metric).terms_of(groups, within_groups, jackknife, total)


def _mean(metric: Metric) -> GroupMean:
    """The statistic of a metric that is a mean over groups."""
    assert metric.statistic.group_mean
    return metric.statistic.group_mean


def _of_one_group(metric: Metric) -> Metric:
    """The metric that gives a single group its value."""
    name = _mean(metric).of_one_group
    inner = metric if name is None else find_metric(name)
    if inner.statistic.needs_all_rows:
        raise ValueError(
            f"{metric.name} needs all the rows of a group in memory at once, and one group is too "
            "large for a batch; evaluate in memory, or leave that group out (where= or --where)"
        )
    return inner


def _summarise_whole(task: Summarise, batch: Batch) -> _FirstSums:
    """The first pass on a usual batch."""
    return _FirstSums(task(batch))


def _summarise_large(task: Summarise, batch: Batch) -> _FirstSums:
    """The first pass on a part of the large groups."""
    usual = task(batch)._replace(by_group=None, fields={})
    sliced = SlicedRows.of(batch, task.request, task.slicing, is_first_pass=True)
    cells = cell_sizes(sliced.batch, GROUPS)
    # The field belongs to the whole request, and so does the choice of whether it applies.
    models = [model for model in task.models if task.field.applies(batch, model)]
    by_cell = _cells_as_slices(batch, [task.slicing]) if models else batch
    fields = {model: field_sums(task.field.independent_rows(by_cell, model)) for model in models}
    return _FirstSums(usual, cells, fields)


def _jackknife_large(task: Jackknife, batch: Batch) -> JackknifeTotals:
    """The second pass on a part of the large groups, whose squares must wait for all parts."""
    totals = task(batch)
    terms = {
        target: sums._replace(variance=np.zeros(len(sums.variance)))
        for target, sums in totals.terms.items()
    }
    return totals._replace(terms=terms)


def _cells_as_slices(batch: Batch, slicings: Sequence[SliceKey]) -> Batch:
    """A batch of large groups without its groups, and with the cells as each slicing's slices."""
    groups, group_count = batch.columns[GROUPS], batch.code_counts[GROUPS]
    columns = {key: column for key, column in batch.columns.items() if key != GROUPS}
    code_counts = dict(batch.code_counts)
    for slicing in slicings:
        slices = batch.columns.get(slicing, np.uint32(0)).astype(np.uint32)
        columns[slicing] = slices * np.uint32(group_count) + groups
        code_counts[slicing] = batch.code_counts.get(slicing, 1) * group_count
    return replace(batch, columns=columns, code_counts=code_counts, has_split_groups=False)


class _CellsAsSlices(RowSource):
    """The rows of a source's large groups, in which each cell is a slice."""

    def __init__(self, whole: RowSource, slicings: Sequence[SliceKey], has_queries: bool) -> None:
        self.summary = whole.summary
        self._whole, self._slicings, self._has_queries = whole, slicings, has_queries

    def fold(self, tasks: Sequence[Task[Sums]], *, whole_groups: bool) -> list[Sums]:
        on_cells = [partial(_on_cells, task, self._slicings) for task in tasks]
        return self._whole.fold(on_cells, whole_groups=whole_groups and self._has_queries)


def _on_cells(task: Task[Any], slicings: Sequence[SliceKey], batch: Batch) -> Any:
    """Run a task on the cells of a batch of large groups, and skip any other batch."""
    return task(batch.once(_cells_as_slices, tuple(slicings))) if batch.has_split_groups else None


def _closed_field(cells: FieldSums, slices: int) -> FieldSums:
    """The large groups' part in each slice's field sums, with each cell as one cluster."""
    squared = cells._replace(
        squared_residuals=(cells.positives - cells.predicted) ** 2,
        squared_predicted=cells.predicted**2,
    )
    return FieldSums(*(column.reshape(slices, -1).sum(axis=1) for column in squared))


def _stand_in_rows(cells: FieldSums, slices: int) -> GroupedField:
    """Two rows for each cell, one for each class."""
    count = len(cells.weight)
    rates = np.where(cells.weight > 0, cells.predicted / cells.weight, 0).clip(0, 1)
    by_class = np.column_stack([(cells.weight - cells.positives).clip(0), cells.positives]).ravel()
    groups = np.tile(np.arange(count // slices, dtype=np.uint32), slices).repeat(2)
    offsets = np.arange(slices + 1) * (2 * count // slices)
    rows = Clustered(np.tile([False, True], count), by_class, None, groups, offsets)
    return GroupedField(rows, rates.repeat(2), False, 1)
