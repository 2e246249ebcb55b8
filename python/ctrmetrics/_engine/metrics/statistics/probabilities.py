"""The statistics of predicted probabilities whose sums one fused kernel computes."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from ctrmetrics import _kernels
from ctrmetrics._engine.metrics.model_rows import ModelRows
from ctrmetrics._engine.metrics.sizes import SliceSizes
from ctrmetrics._engine.metrics.statistics.base import Contrast, Estimate, Totals
from ctrmetrics._engine.metrics.statistics.rows import RowStatistic, downsampling_variance
from ctrmetrics._kernels.interface import Array, Values
from ctrmetrics._kernels.sums import BOTH, JackknifeSums, NullSums, ProbabilityTotals
from ctrmetrics._metrics.probability import entropy
from ctrmetrics._stats.intervals import Bounds, log_interval
from ctrmetrics._stats.score_test import Score
from ctrmetrics._stats.variance import Variance
from ctrmetrics.results import Floats

#: Groups, clusters and runs can excuse a calibration ratio that is off by at most this share.
RATIO_CAP = 1 / 3


def _probability_totals(rows: ModelRows) -> ProbabilityTotals:
    """Run the kernel on one batch."""
    assert rows.predictions
    batch, (scores, logits, eps, _) = rows.batch, rows.predictions
    kernel = _kernels.active().probability_sums
    sums = kernel(batch.clicks, scores, batch.weights, logits, eps, offsets=batch.offsets)
    return ProbabilityTotals(*sums.reshape(-1, len(ProbabilityTotals._fields)).T)


class _OfProbabilities(RowStatistic[ProbabilityTotals]):
    """All such statistics of one model share one call of the kernel."""

    def summarise(self, rows: ModelRows) -> ProbabilityTotals:
        return rows.once(_probability_totals)


@dataclass(frozen=True)
class MeanLoss(_OfProbabilities):
    """The mean of a loss that the kernels compute as they read, with no array in between."""

    loss: Literal["log_loss", "squared_error"]

    def estimate(self, totals: Totals[ProbabilityTotals]) -> Estimate:
        sums = totals.sums
        return Estimate(getattr(sums, self.loss) / (sums.positives + sums.negatives))

    def row_values(self, rows: ModelRows, totals: Totals[ProbabilityTotals]) -> Values:
        return Values(self.loss)


def _has_one_class(sizes: SliceSizes) -> Array:
    """Where a slice has only positives, or only negatives."""
    return np.asarray((sizes.weights == 0).any(axis=1))


class NormalizedEntropy(_OfProbabilities):
    """The log loss, divided by the log loss of predicting the observed click rate for every row.

    Two models share that divisor, so their paired test is the test of their log losses.
    """

    def estimate(self, totals: Totals[ProbabilityTotals]) -> Estimate:
        sums = totals.sums
        weight = sums.positives + sums.negatives
        rarer_share = np.minimum(sums.positives, sums.negatives) / weight
        return Estimate(sums.log_loss / weight / entropy(rarer_share))

    def row_values(self, rows: ModelRows, totals: Totals[ProbabilityTotals]) -> Values:
        return Values("log_loss")

    def centres(self, values: Floats, sizes: SliceSizes, *, is_difference: bool) -> Floats:
        if is_difference:
            # A slice of one class has no value, so its log losses are measured from 0.
            losses = np.where(_has_one_class(sizes), 0, values / self.scale(sizes))
            return super().centres(losses, sizes, is_difference=True)
        return np.asarray(values[:, None] * -np.log(sizes.class_shares))

    def scale(self, sizes: SliceSizes) -> Floats:
        return np.asarray(1 / entropy(sizes.click_rates))

    def lower_bound(self, sums: NullSums, contrast: Contrast) -> Floats:
        """For one model, a click moves the log loss and its divisor together."""
        if contrast.is_difference:
            return super().lower_bound(sums, contrast)
        return np.zeros(contrast.sizes.slices)

    def score(self, terms: JackknifeSums, contrast: Contrast, null: Floats) -> Score:
        """In a slice of one class, the divisor is 0, so any margin allows no more log loss."""
        score, has_one_class = super().score(terms, contrast, null), _has_one_class(contrast.sizes)
        if not (contrast.is_difference and has_one_class.any()):
            return score
        zeros = np.zeros(len(null))
        of_loss = MeanLoss("log_loss").score(terms, contrast._replace(values=zeros), zeros)
        losses = np.nansum(contrast.sizes.class_shares * terms.class_means, axis=1)
        return score._replace(
            excess=np.where(has_one_class, losses, score.excess),
            sum_of_squares=np.where(has_one_class, of_loss.sum_of_squares, score.sum_of_squares),
            lower_bound=np.where(has_one_class, of_loss.lower_bound, score.lower_bound),
            scale=np.where(has_one_class, 0.0, 1.0),
        )

    def null_variance(self, sums: NullSums, contrast: Contrast, null: Floats) -> Floats:
        """A limit tests the mean of the loss minus ``null`` times the loss of the constant."""
        if contrast.is_difference:
            return super().null_variance(sums, contrast, null)
        rates = contrast.sizes.click_rates
        shift = null * np.log(rates / (1 - rates))
        moved = shift * (2 * sums.spread_effect + shift * sums.spread)
        shifted = sums._replace(spread_effect_squared=sums.spread_effect_squared + moved)
        return super().lower_bound(shifted, contrast)


class CalibrationRatio(_OfProbabilities):
    """Predicted positives over observed positives (PCOC)."""

    divisor = "clicks"

    def estimate(self, totals: Totals[ProbabilityTotals]) -> Estimate:
        sums = totals.sums
        return Estimate(sums.predicted / np.where(sums.positives > 0, sums.positives, np.nan))

    def row_values(self, rows: ModelRows, totals: Totals[ProbabilityTotals]) -> Values:
        return Values("probability")

    def centres(self, values: Floats, sizes: SliceSizes, *, is_difference: bool) -> Floats:
        return np.column_stack([np.zeros(len(values)), values])

    def lower_bound(self, sums: NullSums, contrast: Contrast) -> Floats:
        """It covers heavy rows that happened not to be clicked."""
        ratios = contrast.values
        of_logarithm = sums.spread_share / sums.expected**2
        # A model that predicts too few clicks overstates their variance. So do upweighted
        # negatives, which would not have had that weight as clicks.
        overstatement = np.minimum(ratios, 1) * np.minimum(contrast.sizes.weight_ratio, 1)
        return np.asarray(ratios**2 * of_logarithm * overstatement)

    def score(self, terms: JackknifeSums, contrast: Contrast, null: Floats) -> Score:
        """Test the mean of p - null * y, which is defined even in a slice without clicks."""
        sizes, sums = contrast.sizes, terms.under_null
        predicted, allowed = sums.expected, null * sizes.click_rates
        squares, about_estimate = (
            self.squares_about_null(terms, contrast, excess, sizes.class_shares)
            for excess in (contrast.values - null, np.zeros(len(null)))
        )
        # Under the null hypothesis, a row is clicked with the probability p / null.
        null_spread = np.maximum(sums.spread + (null - 1) * predicted, 0)
        of_clicks = contrast.click_weights / sizes.total_weight * null_spread
        return Score(
            predicted - allowed,
            squares.sum(axis=1),
            of_clicks + downsampling_variance(squares, contrast),
            contrast.effective.impressions[:, BOTH],
            contrast.effective.rarer_impressions,
            scale=sizes.click_rates,
            cap=RATIO_CAP * np.maximum(predicted, allowed),
            null_factor=squares.sum(axis=1) / about_estimate.sum(axis=1),
        )

    def interval(self, values: Floats, variance: Variance, level: float) -> Bounds:
        return log_interval(values, variance, level)
