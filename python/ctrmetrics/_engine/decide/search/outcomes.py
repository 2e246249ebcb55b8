"""Each row's value under one training run: as the run was given, or after a recalibration."""

from typing import Any, NamedTuple

from ctrmetrics import _kernels
from ctrmetrics._engine.metrics.model_rows import ModelRows
from ctrmetrics._engine.metrics.sizes import SliceSizes
from ctrmetrics._engine.metrics.statistics.base import Totals
from ctrmetrics._engine.metrics.statistics.rows import RowStatistic
from ctrmetrics._engine.request import Request
from ctrmetrics._engine.rows.batch import Batch
from ctrmetrics._kernels.interface import Array, Predictions, Values
from ctrmetrics._kernels.sums import ProbabilityTotals
from ctrmetrics._metrics.probability import EPS

#: `ALL`, or a boolean for each row.
Rows = slice | Array
ALL = slice(None)
#: A residual is measured from the row's label.
RESIDUAL_CENTRES = (0.0, 1.0)


def select(column: Any, rows: Rows) -> Any:
    """Some rows of a column, which may be ``None``."""
    if column is None or isinstance(rows, slice):
        return column
    return _kernels.active().filter_rows(column, rows)


class RunOutcomes(NamedTuple):
    """One training run, in the form that the kernels take."""

    values: Values
    #: They give the chances of a click. Without them, each row has the overall click rate.
    predictions: Predictions | None

    def of_rows(self, rows: Rows) -> "RunOutcomes":
        """The same for some of the rows."""
        (kind, values, effects), predictions = self
        if predictions is not None:
            predictions = predictions._replace(scores=select(predictions.scores, rows))
        return RunOutcomes(Values(kind, select(values, rows), select(effects, rows)), predictions)


def model_rows(batch: Batch, request: Request, run: str) -> ModelRows:
    """One run's view of the rows."""
    scale = request.scale_of(run, batch.non_probability_runs)
    return ModelRows(batch, batch.scores(run), scale, request.metric_options)


def as_given(batch: Batch, request: Request, run: str, statistic: RowStatistic[Any]) -> RunOutcomes:
    """The row values of a statistic that needs no ranks."""
    rows = model_rows(batch, request, run)
    totals = Totals(statistic.summarise(rows), batch.once(SliceSizes.of), None)
    return RunOutcomes(statistic.row_values(rows, totals), rows.predictions)


def residuals(batch: Batch, request: Request, run: str, fitted: Rows | None) -> RunOutcomes:
    """The predicted clicks, with the ``fitted`` rows' calibration ratio divided out.

    They become residuals when they are measured from the `RESIDUAL_CENTRES`.
    """
    probabilities = model_rows(batch, request, run).predicted()
    if fitted is not None:
        columns = (select(c, fitted) for c in (batch.clicks, probabilities, batch.weights))
        clicks, scores, weights = columns
        sums = _kernels.active().probability_sums(clicks, scores, weights, False, None)
        totals = ProbabilityTotals(*sums.ravel())
        if totals.predicted and totals.positives:
            probabilities /= totals.predicted / totals.positives
    return RunOutcomes(Values("given", probabilities), Predictions(probabilities, False, EPS))
