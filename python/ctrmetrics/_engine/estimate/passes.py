"""Runs the two passes over the rows, for the slicings and the models of one round."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import NamedTuple

from ctrmetrics._engine.estimate.click_rates import ClickRates
from ctrmetrics._engine.estimate.fields import FieldSlicing
from ctrmetrics._engine.estimate.ranks import RankingMethod, rank_options
from ctrmetrics._engine.estimate.source import Round, RowSource
from ctrmetrics._engine.estimate.values import SlicingSums, SlicingValues, Summarise
from ctrmetrics._engine.estimate.variances import Jackknife, JackknifeTotals
from ctrmetrics._engine.request import Request
from ctrmetrics._engine.rows.batch import ALL_ROWS, SliceKey
from ctrmetrics._engine.rows.roles import CLUSTERS
from ctrmetrics._kernels.sums import POSITIVES
from ctrmetrics._metrics.fields import scale_of

#: Reads the rows for the variances.
SecondFold = Callable[[Sequence[Jackknife]], list[JackknifeTotals]]


class SlicingTotals(NamedTuple):
    """What the passes found for one slicing. Without intervals, there is no second pass."""

    values: SlicingValues
    jackknife: JackknifeTotals
    #: The factor on every weight in the sums of the field calibration.
    field_scale: float


class RoundTotals(NamedTuple):
    """What one round found."""

    slicings: dict[SliceKey, SlicingTotals]
    #: By run. They come from all rows together, and later rounds use them too.
    click_rates: Mapping[str, ClickRates]


class Passes:
    """The passes of one request over one source whose groups each fit in a batch."""

    def __init__(self, source: RowSource, request: Request) -> None:
        self.source, self.request = source, request

    def run(self, work: Round, click_rates: Mapping[str, ClickRates]) -> RoundTotals:
        """Run both passes, given the click rates of earlier rounds. No rows give no slicings."""
        method = self.source.ranking_method(self.request)
        first_tasks = [self._first_task(slicing, work.models, method) for slicing in work.slicings]
        del method  # Its sampled scores are large, and the rankers have what they need.
        sums, fold_second = self.fold_first(first_tasks)
        if not sums:
            return RoundTotals({}, click_rates)
        values = {
            task.slicing: task.finish(total, self.source.summary)
            for task, total in zip(first_tasks, sums, strict=True)
        }
        del sums  # The ranks' histograms are large.

        jackknives = [JackknifeTotals({}, {}, {})] * len(first_tasks)
        if self.request.intervals:
            if ALL_ROWS in values:
                click_rates = {**click_rates, **self._click_rates(values[ALL_ROWS])}
            jackknives = fold_second(
                [_second_task(task, values[task.slicing], click_rates) for task in first_tasks]
            )
        slicings = {
            task.slicing: SlicingTotals(values[task.slicing], jackknife, task.field.weight_scale)
            for task, jackknife in zip(first_tasks, jackknives, strict=True)
        }
        return RoundTotals(slicings, click_rates)

    def fold_first(self, tasks: Sequence[Summarise]) -> tuple[list[SlicingSums], SecondFold]:
        """Read the rows for the values. Also return the fold that must follow this one."""
        fold_second = partial(self.source.fold, whole_groups=True)
        return self.source.fold(tasks, whole_groups=True), fold_second

    def _first_task(
        self, slicing: SliceKey, models: Sequence[str], method: RankingMethod
    ) -> Summarise:
        request, options = self.request, rank_options(self.request, slicing)
        rankers = {
            run: None if options is None else method.ranker(slicing, run, options)
            for run in request.runs_of(request.with_baseline(models))
        }
        field = FieldSlicing(request, slicing, scale_of(self.source.summary.weight))
        return Summarise(request, slicing, models, rankers, field)

    def _click_rates(self, all_rows: SlicingValues) -> dict[str, ClickRates]:
        """The observed click rate by score, for each run whose probabilities disagree with it."""
        if not self.request.needs_click_rates or all_rows.sizes.slices > 1:
            return {}
        clicks, by_run = all_rows.effective.impressions[0, POSITIVES], {}
        for run, values in all_rows.runs.items():
            assert values.ranking
            assert values.ranking.steps
            scale = self.request.scale_of(run, self.source.summary.non_probability_runs)
            by_run[run] = ClickRates.of(values.ranking.steps, clicks, scale)
        return {run: rates for run, rates in by_run.items() if rates is not None}


def _second_task(
    first: Summarise, values: SlicingValues, click_rates: Mapping[str, ClickRates]
) -> Jackknife:
    """The task that follows ``first``, which gave these values."""
    cells = {} if values.cluster_cells is None else {CLUSTERS: values.cluster_cells}
    return Jackknife(
        first.request, first.slicing, first.models, values, click_rates, first.field, cells
    )
