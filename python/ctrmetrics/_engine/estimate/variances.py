"""The second pass: the jackknife of each value, and of each difference from the baseline."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from ctrmetrics import _kernels
from ctrmetrics._engine.estimate.cells import Cells, CellSums
from ctrmetrics._engine.estimate.click_rates import ClickRates, expected_clicks, with_chances
from ctrmetrics._engine.estimate.fields import FieldSlicing, field_jackknife
from ctrmetrics._engine.estimate.sliced_rows import SlicedRows
from ctrmetrics._engine.estimate.values import SlicingValues
from ctrmetrics._engine.metrics.metric import Metric
from ctrmetrics._engine.metrics.statistics.base import (
    ContrastRows,
    Influence,
    JackknifeUnits,
    Totals,
    mean_of_runs,
)
from ctrmetrics._engine.metrics.statistics.group_means import GroupMean
from ctrmetrics._engine.request import Request
from ctrmetrics._engine.rows.batch import Batch, SliceKey
from ctrmetrics._engine.rows.roles import CLUSTERS
from ctrmetrics._kernels.interface import Models, Predictions, Side, Term, Values
from ctrmetrics._kernels.sums import JackknifeSums
from ctrmetrics.results import Floats


@dataclass(frozen=True)
class Target:
    """One model's value of a metric or, with a ``base``, its difference from that model's."""

    model: str
    metric_name: str
    base: str | None = None


class JackknifeTotals(NamedTuple):
    """The sums of the second pass, for one slicing."""

    #: Each statistic's own `Statistic.variance_terms`.
    terms: dict[Target, Any]
    #: For each of the task's ``cells``, the influences of the targets in each cell.
    cells: dict[str, dict[Target, CellSums]]
    #: By model.
    fields: dict[str, Floats]


@dataclass(frozen=True, eq=False)
class Jackknife:
    """The task of the second pass, for one slicing and some models."""

    request: Request
    slicing: SliceKey
    models: Sequence[str]
    values: SlicingValues
    #: By run, wherever a run's own probabilities would mislead the variance lower bound.
    click_rates: Mapping[str, ClickRates]
    field: FieldSlicing
    #: By role, the clusters whose rows are spread over many batches.
    cells: Mapping[str, Cells]

    def __call__(self, batch: Batch) -> JackknifeTotals:
        sliced = SlicedRows.of(batch, self.request, self.slicing, is_first_pass=False)
        totals = JackknifeTotals({}, {role: {} for role in self.cells}, {})
        for model, targets in self._targets_by_challenger():
            self._add_targets(sliced, model, targets, totals)
        for model, field_total in self.values.fields.items():
            totals.fields[model] = field_jackknife(
                self.field.rows(batch, sliced, model), field_total
            )
        return totals

    def targets(self, model: str) -> list[Target]:
        """The variances that the request needs of one model."""
        request = self.request
        # RelaImpr needs the variances of both its values.
        alone = {*request.with_interval, *(m for m in request.compared if m.rela_impr)}
        targets = [Target(model, metric.name) for metric in request.metrics if metric in alone]
        if model != request.baseline:
            targets += [Target(model, metric.name, request.baseline) for metric in request.compared]
        return [
            target
            for target in targets
            for runs in [request.runs_of([model, target.base])]
            if all(target.metric_name in self.values.runs[run].estimates for run in runs)
        ]

    def totals_of(self, target: Target) -> Totals[Any]:
        """The first pass's totals for the first run of the target's model."""
        return self.values.runs[self.request.runs[target.model][0]].totals[target.metric_name]

    def term(self, target: Target, plus: Side, minus: Side | None) -> Term:
        """The kernel's description of a target, given the values of its sides."""
        statistic = self.request.metric(target.metric_name).statistic
        values = self._contrast(target)
        centres = statistic.centres(values, self.values.sizes, is_difference=minus is not None)
        return Term(plus, minus, centres, statistic.divisor)

    def _contrast(self, target: Target) -> Floats:
        """The target's value, or its difference, in each slice."""
        values = self._mean_value(target.model, target.metric_name)
        if target.base is None:
            return values
        return values - self._mean_value(target.base, target.metric_name)

    def _mean_value(self, model: str, metric_name: str) -> Floats:
        runs = (self.values.runs[run] for run in self.request.runs[model])
        return mean_of_runs([run.estimates[metric_name].values for run in runs])

    def _targets_by_challenger(self) -> Iterator[tuple[str, list[Target]]]:
        """The kernel reads two models at a time. The baseline's own targets join the first pair."""
        baseline = self.request.baseline
        waiting = self.targets(baseline) if baseline is not None and baseline in self.models else []
        for model in self.models:
            targets = [] if model == baseline else [*self.targets(model), *waiting]
            if targets:
                yield model, targets
                waiting = []

    def _add_targets(
        self, sliced: SlicedRows, challenger: str, targets: list[Target], totals: JackknifeTotals
    ) -> None:
        """Jackknife the targets of one challenger and the baseline, and store their sums."""
        request, baseline = self.request, self.request.baseline
        predictions = (
            self._predictions(sliced, challenger),
            [] if baseline is None else self._predictions(sliced, baseline),
        )

        @cache
        def influences(model: str, metric: Metric) -> list[Influence]:
            return [
                metric.statistic.influence(rows, self.values.runs[run].totals[metric.name])
                for run, rows in zip(request.runs[model], sliced.runs(model), strict=True)
            ]

        def side(model: str, metric: Metric) -> Side:
            runs = [run.values for run in influences(model, metric)]
            # The runs may share one array, which then holds their mean.
            is_mean = runs[0].values is not None and runs[0].values is runs[-1].values
            return Side(int(model != challenger), runs[:1] if is_mean else runs)

        # Targets with the same units share one call of the kernel. All rows are such units.
        calls: dict[int, tuple[JackknifeUnits | None, dict[Target, Term]]] = {}
        for target in targets:
            metric = request.metric(target.metric_name)
            minus = None if target.base is None else side(target.base, metric)
            units = influences(target.model, metric)[0].units
            _, terms = calls.setdefault(id(units), (units, {}))
            terms[target] = self.term(target, side(target.model, metric), minus)

        expected = expected_clicks(predictions)
        split_means: dict[Target, Term] = {}
        for units, terms in calls.values():
            by_term = self._call_kernel(sliced.batch, units, predictions, terms, totals)
            for target, jackknife in zip(terms, by_term, strict=True):
                base = [] if target.base is None else sliced.runs(target.base)
                rows = ContrastRows(
                    sliced.runs(target.model), base, expected, self.totals_of(target)
                )
                statistic = request.metric(target.metric_name).statistic
                totals.terms[target] = statistic.variance_terms(jackknife, rows)
                if statistic.group_mean is not None and CLUSTERS in self.cells:
                    split_means[target] = self._split_among_rows(target, statistic.group_mean, rows)
        if split_means:
            by_cell = self.cells[CLUSTERS].influences(
                sliced.batch, ((), ()), [*split_means.values()]
            )
            totals.cells[CLUSTERS].update(zip(split_means, by_cell, strict=True))

    def _split_among_rows(self, target: Target, mean: GroupMean, rows: ContrastRows[Any]) -> Term:
        """A mean over groups as a sum over rows, for clusters that cut across the groups."""
        values = Values("given", mean.row_values(rows, self._contrast(target)))
        centres = np.zeros(self.values.sizes.weights.shape)
        return Term(Side(0, [values]), None, centres, mean.divisor)

    def _call_kernel(
        self,
        batch: Batch,
        units: JackknifeUnits | None,
        predictions: Models,
        terms: Mapping[Target, Term],
        totals: JackknifeTotals,
    ) -> list[JackknifeSums]:
        """Jackknife some terms. If their units are the rows, also store their cells' sums."""
        if units is not None:
            return jackknife_units(units, list(terms.values()))
        for role, cells in self.cells.items():
            influences = cells.influences(batch, predictions, list(terms.values()))
            totals.cells[role].update(zip(terms, influences, strict=True))
        sizes, effective = self.values.sizes, self.values.effective
        rows = JackknifeUnits(batch.clustered, sizes.weights, effective.cluster_counts)
        return jackknife_units(rows, list(terms.values()), predictions)

    def _predictions(self, sliced: SlicedRows, model: str) -> list[Predictions]:
        """Each run's probabilities, with the chances of a click that the lower bound should use."""
        click_rates = [self.click_rates.get(run) for run in self.request.runs[model]]
        return with_chances(sliced.runs(model), click_rates)


def jackknife_units(
    units: JackknifeUnits,
    terms: Sequence[Term],
    predictions: Models = ((), ()),
) -> list[JackknifeSums]:
    """Call the kernel once for all the terms."""
    return list(map(JackknifeSums.of, _kernels.active().jackknife(*units, predictions, terms)))
