"""The first pass: from rows to each training run's value of each metric."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from ctrmetrics._engine.estimate.cells import Cells, CellSums, cell_sizes
from ctrmetrics._engine.estimate.clusters import Concentration, effective_sizes
from ctrmetrics._engine.estimate.fields import FieldSlicing, field_sums
from ctrmetrics._engine.estimate.ranks import Ranker
from ctrmetrics._engine.estimate.sliced_rows import SlicedRows
from ctrmetrics._engine.metrics.metric import Metric
from ctrmetrics._engine.metrics.model_rows import ModelRows, Scale
from ctrmetrics._engine.metrics.sizes import EffectiveSizes, SliceSizes
from ctrmetrics._engine.metrics.statistics.base import Estimate, Ranking, Totals
from ctrmetrics._engine.request import Request
from ctrmetrics._engine.rows.batch import ALL_ROWS, Batch, SliceKey
from ctrmetrics._engine.rows.input_summary import InputSummary
from ctrmetrics._engine.rows.roles import CLUSTERS
from ctrmetrics._kernels.sums import FieldSums


class RunSums(NamedTuple):
    """The sums of one training run."""

    #: What its `Ranker` needs.
    ranks: Any
    #: Each statistic's own sums, by the name of its metric.
    metrics: dict[str, Any]


class RunValues(NamedTuple):
    """What those sums give. The mappings are by the name of the metric."""

    ranking: Ranking | None
    totals: dict[str, Totals[Any]]
    estimates: dict[str, Estimate]


def _computable(metrics: Sequence[Metric], scale: Scale | None, numeric: bool) -> list[Metric]:
    """Scores that only rank have no metrics of probabilities. Any score can predict a number."""
    has_predictions = numeric or scale is not None
    return [metric for metric in metrics if has_predictions or metric.needs != "probabilities"]


def summarise_run(rows: ModelRows, metrics: Sequence[Metric], ranker: Ranker | None) -> RunSums:
    """Reduce one batch of one run to sums."""
    metrics = _computable(metrics, rows.scale, rows.options.accepts_numeric_labels)
    ranks = None if ranker is None else ranker.summarise(rows)
    return RunSums(ranks, {metric.name: metric.statistic.summarise(rows) for metric in metrics})


def estimate_run(
    sums: RunSums,
    sizes: SliceSizes,
    metrics: Sequence[Metric],
    ranker: Ranker | None,
    scale: Scale | None,
    *,
    has_numeric_labels: bool,
) -> RunValues:
    """Compute one run's values from the sums of all batches."""
    metrics = _computable(metrics, scale, has_numeric_labels)
    ranking = None if ranker is None else ranker.ranking(sums.ranks, scale)
    totals = {metric.name: Totals(sums.metrics[metric.name], sizes, ranking) for metric in metrics}
    estimates = {metric.name: metric.statistic.estimate(totals[metric.name]) for metric in metrics}
    return RunValues(ranking, totals, estimates)


class SlicingSums(NamedTuple):
    """The sums of the first pass, for one slicing. Whatever is not needed is ``None``."""

    sizes: SliceSizes
    by_impression: Concentration | None
    by_group: Concentration | None
    cluster_cells: CellSums | None
    runs: dict[str, RunSums]
    #: By model.
    fields: dict[str, FieldSums]


class SlicingValues(NamedTuple):
    """The result of the first pass, for one slicing."""

    sizes: SliceSizes
    effective: EffectiveSizes
    cluster_cells: Cells | None
    runs: dict[str, RunValues]
    fields: dict[str, FieldSums]
    has_numeric_labels: bool


@dataclass(frozen=True, eq=False)
class Summarise:
    """The task of the first pass, for one slicing and some models."""

    request: Request
    slicing: SliceKey
    models: Sequence[str]
    #: By run.
    rankers: Mapping[str, Ranker | None]
    field: FieldSlicing

    def __call__(self, batch: Batch) -> SlicingSums:
        request = self.request
        sliced = SlicedRows.of(batch, request, self.slicing, is_first_pass=True)
        rows = sliced.batch
        runs = {
            run: summarise_run(run_rows, request.metrics, self.rankers[run])
            for model in request.with_baseline(self.models)
            for run, run_rows in zip(request.runs[model], sliced.runs(model), strict=True)
        }
        needs_impressions = request.is_weighted and (request.intervals or self.slicing == ALL_ROWS)
        return SlicingSums(
            rows.once(SliceSizes.of),
            rows.once(_by_impression) if needs_impressions else None,
            None if rows.groups is None else rows.once(_by_group),
            rows.once(cell_sizes, CLUSTERS) if CLUSTERS in request.layout.roles else None,
            runs,
            {
                model: field_sums(self.field.rows(batch, sliced, model))
                for model in self.models
                if self.field.applies(batch, model)
            },
        )

    def finish(self, sums: SlicingSums, summary: InputSummary) -> SlicingValues:
        """Turn the sums of all batches into values."""
        request, runs = self.request, {}
        non_probability_runs, numeric = summary.non_probability_runs, summary.has_numeric_labels
        for run, run_sums in sums.runs.items():
            scale = request.scale_of(run, non_probability_runs)
            runs[run] = estimate_run(
                run_sums,
                sums.sizes,
                request.metrics,
                self.rankers[run],
                scale,
                has_numeric_labels=numeric,
            )
        cells = sums.cluster_cells
        return SlicingValues(
            sums.sizes,
            effective_sizes(
                sums.sizes, sums.by_impression, sums.by_group, has_numeric_labels=numeric
            ),
            None if cells is None else Cells(CLUSTERS, cells, sums.sizes),
            runs,
            {
                model: field
                for model, field in sums.fields.items()
                if request.has_probabilities(model, non_probability_runs)
            },
            numeric,
        )


def _by_group(batch: Batch) -> Concentration:
    """How concentrated the batch's weight is in a few groups."""
    return Concentration.of(batch.clustered, batch.once(SliceSizes.of).weights)


def _by_impression(batch: Batch) -> Concentration:
    """How concentrated the batch's weight is in a few impressions."""
    ungrouped = batch.clustered._replace(groups=None)
    return Concentration.of(ungrouped, batch.once(SliceSizes.of).weights)
