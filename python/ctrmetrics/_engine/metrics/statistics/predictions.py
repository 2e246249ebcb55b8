"""Statistics that compare each prediction with its label, which may be binary or numeric."""

from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import numpy as np

from ctrmetrics._engine.metrics.model_rows import ModelRows
from ctrmetrics._engine.metrics.statistics.base import (
    Contrast,
    ContrastRows,
    Estimate,
    Totals,
    mean_of_runs,
)
from ctrmetrics._engine.metrics.statistics.numeric_rows import (
    Dispersion,
    NumericRowStatistic,
    NumericSums,
    Shares,
    Tails,
    for_each_row,
    weighted_sums,
)
from ctrmetrics._engine.metrics.statistics.probabilities import RATIO_CAP, CalibrationRatio
from ctrmetrics._kernels.interface import Array, Values
from ctrmetrics._kernels.sums import BOTH, POSITIVES, JackknifeSums, ProbabilityTotals
from ctrmetrics._stats.intervals import Bounds, linear_interval, log_interval
from ctrmetrics._stats.score_test import Score
from ctrmetrics._stats.variance import Variance
from ctrmetrics.results import Floats


@dataclass(frozen=True)
class MeanError(NumericRowStatistic[Floats]):
    """The mean absolute error for the power 1, and the root mean squared error for the power 2."""

    power: Literal[1, 2]
    is_unbounded = True

    def _losses(self, rows: ModelRows, labels: Array | float) -> Floats:
        """Each row's absolute or squared error."""
        return np.asarray(np.abs(rows.predicted() - labels) ** self.power)

    def _slopes(self, errors: Floats) -> Floats:
        """The derivative of the value by the mean loss. An RMSE of 0 has no variance."""
        return np.where(errors > 0, errors ** (1 - self.power) / self.power, self.power == 1)

    def summarise(self, rows: ModelRows) -> Floats:
        return weighted_sums(rows.batch, self._losses(rows, rows.batch.labels))

    def estimate(self, totals: Totals[Floats]) -> Estimate:
        return Estimate((totals.sums / totals.sizes.total_weight) ** (1 / self.power))

    def row_values(self, rows: ModelRows, totals: Totals[Floats]) -> Values:
        batch = rows.batch
        errors = for_each_row(batch, self.estimate(totals).values)
        slopes = self._slopes(errors)
        values = errors + slopes * (self._losses(rows, batch.labels) - errors**self.power)
        if batch.has_numeric_labels:
            return Values("given", values)
        return Values("given", values, slopes * (self._losses(rows, 1) - self._losses(rows, 0)))

    def numeric_sums(self, rows: ContrastRows[Floats]) -> NumericSums:
        if rows.base and self.power == 1:
            # A difference of absolute errors is bounded, however large a label is.
            return NumericSums()
        first, shares = rows.model[0], Shares(rows)
        errors = for_each_row(first.batch, self.estimate(rows.totals).values)
        if not rows.base:
            losses = self._losses(first, first.batch.labels)
            return NumericSums(
                tails=Tails.of(shares, losses / errors**self.power - 1),
                # The relative losses of predicting 0, which no prediction can inflate.
                for_score=shares.variance((first.batch.labels / errors) ** (2 * self.power)),
            )
        model, base = (
            mean_of_runs([run.predicted() for run in runs]) for runs in (rows.model, rows.base)
        )
        return NumericSums(Dispersion.of(rows, shares, 2 * (model - base) * self._slopes(errors)))

    def score(self, terms: JackknifeSums, contrast: Contrast, null: Floats) -> Score:
        """A limit on the RMSE gets the test of the mean squared error against the squared limit."""
        score, values = super().score(terms, contrast, null), contrast.values
        if contrast.is_difference:
            # A change in a prediction changes its absolute error by as much, whatever the label is.
            return (
                score._replace(spread_units=score.independent_units) if self.power == 1 else score
            )
        # The influences have the slope at the value. The test needs the slope of the secant.
        secant = np.where(values > 0, 2 * values / (values + np.abs(null)), 1)
        factor = secant ** (2 * (self.power - 1))
        score = score._replace(
            sum_of_squares=factor * score.sum_of_squares,
            lower_bound=factor * score.lower_bound,
            null_factor=factor,
        )
        sums: Any = terms.under_null
        if not isinstance(sums, NumericSums):
            return score
        of_labels = sums.for_score * (values / self.power) ** 2
        return score._replace(
            benchmark_squares=factor * of_labels + null**2 / score.independent_units
        )

    def interval(self, values: Floats, variance: Variance, level: float) -> Bounds:
        return log_interval(values, variance, level)


class _RatioSums(NamedTuple):
    """The sums that test a calibration ratio of numeric labels against any null value."""

    mean_prediction: Floats
    mean_label: Floats
    #: The products of the predictions and the labels, summed as variances are.
    squared_predictions: Floats
    products: Floats
    squared_labels: Floats
    dispersion: Dispersion


class LabelRatio(NumericRowStatistic[ProbabilityTotals], CalibrationRatio):
    """The calibration ratio of any labels: the sum of the predictions over the sum of the labels.

    In its totals, the sum of the labels takes the place of the positives.
    """

    @property
    def why_undefined(self) -> str:
        return "the sum of the labels is not above 0"

    def summarise(self, rows: ModelRows) -> ProbabilityTotals:
        batch = rows.batch
        if rows.scale is not None:
            return super().summarise(rows)
        observed = weighted_sums(batch, batch.labels.astype(np.float64, copy=False))
        predicted, unused = weighted_sums(batch, rows.predicted()), np.zeros(len(observed))
        return ProbabilityTotals(observed, unused, predicted, unused, unused)

    def row_values(self, rows: ModelRows, totals: Totals[ProbabilityTotals]) -> Values:
        batch = rows.batch
        if not batch.has_numeric_labels:
            return super().row_values(rows, totals)
        # The jackknife divides by the positives' weight, and measures a positive from the ratio.
        ratios = for_each_row(batch, self.estimate(totals).values)
        mean_positive = totals.sums.positives / totals.sizes.weights[:, POSITIVES]
        residuals = (rows.predicted() - ratios * batch.labels) / for_each_row(batch, mean_positive)
        return Values("given", residuals + ratios * batch.clicks)

    def numeric_sums(self, rows: ContrastRows[ProbabilityTotals]) -> NumericSums:
        batch, shares, totals = rows.model[0].batch, Shares(rows), rows.totals
        labels, predictions = batch.labels, mean_of_runs([run.predicted() for run in rows.model])
        mean_prediction, mean_label = (
            for_each_row(batch, total / totals.sizes.total_weight)
            for total in (totals.sums.predicted, totals.sums.positives)
        )
        for_score = _RatioSums(
            shares.mean(predictions),
            shares.mean(labels),
            shares.variance(predictions**2),
            shares.variance(predictions * labels),
            shares.variance(labels**2),
            Dispersion.of(rows, shares, 1.0),
        )
        tails = Tails.of(shares, predictions / mean_prediction - labels / mean_label)
        return NumericSums(tails=tails, for_score=for_score)

    def score(self, terms: JackknifeSums, contrast: Contrast, null: Floats) -> Score:
        under_null: Any = terms.under_null
        if not isinstance(under_null, NumericSums):
            return super().score(terms, contrast, null)
        sums: _RatioSums = under_null.for_score
        predicted, allowed = sums.mean_prediction, null * sums.mean_label
        return Score(
            predicted - allowed,
            sums.squared_predictions - 2 * null * sums.products + null**2 * sums.squared_labels,
            # Under the null hypothesis, a label's mean is its prediction divided by the null value.
            np.fmax(null * sums.dispersion.variance(contrast), 0),
            contrast.effective.impressions[:, BOTH],
            contrast.effective.rarer_impressions,
            scale=np.where(sums.mean_label >= 0, sums.mean_label, np.nan),
            cap=RATIO_CAP * np.maximum(predicted, allowed),
            benchmark_squares=null**2 * sums.squared_labels,
        )

    def interval(self, values: Floats, variance: Variance, level: float) -> Bounds:
        """Numeric predictions may add up to less than 0, which has no logarithm."""
        linear = linear_interval(values, variance, level)
        low, high = np.where(values < 0, linear, super().interval(values, variance, level))
        return low, high
