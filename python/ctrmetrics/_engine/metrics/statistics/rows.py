"""Statistics whose variance comes from the influence of single rows."""

from abc import abstractmethod

import numpy as np

from ctrmetrics._engine.metrics.model_rows import ModelRows
from ctrmetrics._engine.metrics.statistics.base import (
    Contrast,
    ContrastRows,
    Influence,
    Statistic,
    Sums,
    Totals,
)
from ctrmetrics._kernels.interface import Values
from ctrmetrics._kernels.sums import BOTH, NEGATIVES, POSITIVES, JackknifeSums, NullSums
from ctrmetrics._stats.score_test import Score
from ctrmetrics._stats.variance import Variance
from ctrmetrics.results import Floats


class RowStatistic(Statistic[Sums, JackknifeSums]):
    """To first order, a weighted mean of one value for each row."""

    has_variance = True

    @abstractmethod
    def row_values(self, rows: ModelRows, totals: Totals[Sums]) -> Values:
        """Each row's value, and its effect: how much higher the value is if the row is clicked."""

    def lower_bound(self, sums: NullSums, contrast: Contrast) -> Floats:
        """The variance if clicks fell where the models expect them.

        Where more clicks were observed than expected, the expected clicks are scaled up to them.
        """
        sizes = contrast.sizes
        shortfall = np.fmax(sizes.click_rates / sums.expected, 1)
        click_shares = contrast.click_weights / sizes.total_weight
        return click_shares * shortfall * sums.spread_effect_squared * self.scale(sizes) ** 2

    def influence(self, rows: ModelRows, totals: Totals[Sums]) -> Influence:
        return Influence(self.row_values(rows, totals))

    def variance_terms(self, jackknife: JackknifeSums, rows: ContrastRows[Sums]) -> JackknifeSums:
        return jackknife

    def variance(self, terms: JackknifeSums, contrast: Contrast) -> Variance:
        jackknife = terms.variance * self.scale(contrast.sizes) ** 2
        # The bound is NaN where no click is expected. Rounding can also take it below 0.
        lower_bound = np.fmax(self.lower_bound(terms.under_null, contrast), 0)
        return Variance(jackknife, lower_bound, contrast.effective.rarer_clusters)

    def score(self, terms: JackknifeSums, contrast: Contrast, null: Floats) -> Score:
        excess, impressions = contrast.values - null, contrast.effective.impressions
        if self.divisor == "class":
            class_factors = np.ones(contrast.sizes.weights.shape)
            units = 1 / (1 / impressions[:, NEGATIVES] + 1 / impressions[:, POSITIVES])
        else:
            class_factors, units = contrast.sizes.class_shares, impressions[:, BOTH]
        squares = self.squares_about_null(terms, contrast, excess, class_factors)
        squares *= np.reshape(self.scale(contrast.sizes), (-1, 1)) ** 2
        lower_bound = np.fmax(self.null_variance(terms.under_null, contrast, null), 0)
        score = Score(
            excess,
            squares.sum(axis=1),
            lower_bound + downsampling_variance(squares, contrast),
            units,
            contrast.effective.rarer_impressions,
        )
        if self.divisor == "class" or not _compares_clicks(terms.under_null, contrast):
            return score
        rarer_share = np.minimum(terms.under_null.expected, 1 - terms.under_null.expected)
        expected = rarer_share * contrast.sizes.total_weight / contrast.click_weights
        return score._replace(spread_units=np.fmin(expected, units))

    def null_variance(self, sums: NullSums, contrast: Contrast, null: Floats) -> Floats:
        """The `lower_bound`, unless knowing the ``null`` values gives a better one."""
        return self.lower_bound(sums, contrast) * skew_factor(sums, contrast)

    def squares_about_null(
        self, terms: JackknifeSums, contrast: Contrast, excess: Floats, class_factors: Floats
    ) -> Floats:
        """By class, the sum of the impressions' squared influences, measured from the null value.

        The kernel measured them from the estimate, which lies ``excess`` above the null value.
        """
        shifts = self.centres(excess, contrast.sizes, is_difference=contrast.is_difference)
        impressions = contrast.effective.impressions[:, :BOTH]
        moved = 2 * shifts * terms.influence_shares + shifts**2 / impressions
        by_class = class_factors**2 * (terms.squared_influences + moved)
        return np.where(impressions > 0, by_class, 0)


def _compares_clicks(sums: NullSums, contrast: Contrast) -> bool:
    """Whether the contrast is a difference on binary labels. Numeric labels have other sums."""
    return contrast.is_difference and isinstance(sums, NullSums)


def skew_factor(sums: NullSums, contrast: Contrast) -> Floats | float:
    """Lowers the bound of a difference in a slice that has fewer clicks than expected.

    A count falls far below its mean less often than a normal variable does. Its variance a third of
    the way from the mean to the count makes the score test agree with the likelihood ratio test.
    """
    if not _compares_clicks(sums, contrast):
        return 1.0
    return np.asarray(np.fmin((2 + contrast.sizes.click_rates / sums.expected) / 3, 1))


def downsampling_variance(squares: Floats, contrast: Contrast) -> Floats:
    """The part of the negatives' ``squares`` that is due to their weighing more than a click.

    A lower bound covers where the clicks fall, but not which negatives were kept.
    """
    sizes, effective = contrast.sizes, contrast.effective
    negative_weights = sizes.weights[:, NEGATIVES] / effective.impressions[:, NEGATIVES]
    return squares[:, NEGATIVES] * np.fmax(1 - contrast.click_weights / negative_weights, 0)
