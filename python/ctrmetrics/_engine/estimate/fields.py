"""The field calibration of a slicing, whose sums are added up in the passes of the metrics."""

from dataclasses import dataclass

import numpy as np

from ctrmetrics import _kernels
from ctrmetrics._engine.estimate.sliced_rows import SlicedRows
from ctrmetrics._engine.request import Request
from ctrmetrics._engine.rows.batch import ALL_ROWS, Batch, SliceKey
from ctrmetrics._kernels.interface import Field, FieldRows, GroupedField
from ctrmetrics._kernels.sums import FieldSums
from ctrmetrics._metrics.fields import mean_square
from ctrmetrics.results import Floats


@dataclass(frozen=True)
class FieldSlicing:
    """One slicing, seen as a field whose values may each be miscalibrated."""

    request: Request
    slicing: SliceKey
    #: Multiplies every weight, so that no square overflows.
    weight_scale: float

    def applies(self, batch: Batch, model: str) -> bool:
        """Whether the model gets a field calibration, which needs each group's rows together."""
        request = self.request
        has_whole_groups = batch.groups is not None or not request.has_groups
        return (
            self.slicing != ALL_ROWS
            and request.checks_calibration
            and has_whole_groups
            and request.has_probabilities(model, batch.non_probability_runs)
        )

    def rows(self, batch: Batch, sliced: SlicedRows, model: str) -> Field:
        """The kernel's view of a batch, which ``sliced`` sorts, for the model's first run."""
        if batch.groups is None:
            return self.independent_rows(batch, model)
        predictions = sliced.runs(model)[0].predictions
        assert predictions
        rows = sliced.batch.clustered
        return GroupedField(rows, predictions.scores, predictions.logits, self.weight_scale)

    def independent_rows(self, batch: Batch, model: str) -> FieldRows:
        """The same for rows that need no sorting, because each impression is a cluster."""
        run = self.request.runs[model][0]
        scale = self.request.scales[run]
        return FieldRows(
            batch.clicks,
            scale.corrected(batch.scores(run)),
            batch.weights,
            scale.logits,
            batch.counts,
            batch.columns[self.slicing],
            batch.code_counts[self.slicing],
            self.weight_scale,
        )


def field_sums(rows: Field) -> FieldSums:
    """The first pass."""
    return FieldSums(*_kernels.active().field_sums(rows).T)


def field_jackknife(rows: Field, total: FieldSums) -> Floats:
    """The second pass, given the ``total`` of the first."""
    kernel = _kernels.active().field_jackknife
    return kernel(rows, np.column_stack(total), mean_square(total).value)
