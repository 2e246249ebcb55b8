"""The row values and the sums of the slice search.

``terms`` is float32, with a row's impressions, harm, the variance of that harm and expected clicks.
"""

from collections.abc import Sequence

import numpy as np

from ctrmetrics._kernels.interface import (
    Array,
    Clustered,
    Crossing,
    HarmScales,
    Models,
    Predictions,
    Side,
    Term,
)
from ctrmetrics._kernels.reference.probability import probabilities
from ctrmetrics._kernels.reference.variance import mean_outcomes

# A larger value, or an infinite one, counts as this. Squared harms must stay finite in float32.
_LARGEST_VALUE = 1e6


def fenced_rates(
    cells: Array, odds: Array, given: Predictions, fences: tuple[float, float]
) -> Array:
    """The click rate of each row's cell, moved as little as keeps it near the given prediction.

    ``cells`` are uint32 positions in the ``odds`` of those rates, whose float32 or float64 is also
    the type of the result. The ``fences`` are the least and the most that may be added to the given
    log odds, which are clipped by ``eps``.
    """
    scores, eps = given.scores.astype(np.float64), given.eps
    if given.logits:
        given_odds = np.exp(scores.clip(np.log(eps), -np.log(eps)))
    else:
        given_odds = scores.clip(eps, 1) / (1 - scores).clip(eps, 1)
    fenced = np.clip(odds[cells], given_odds * np.exp(fences[0]), given_odds * np.exp(fences[1]))
    return np.asarray(fenced / (1 + fenced), odds.dtype)


def row_harms(
    rows: Clustered, is_kept: Array | None, models: Models, harm: Term, scales: HarmScales
) -> tuple[Array, float]:
    """The ``terms`` of rows that are one slice, and their total harm. Rows not kept have zeros.

    A row's harm is its weighted value in ``harm``. Its chance of a click is the mean of both sides'
    probabilities, of which any above 1 count as 1. A model without any predicts the click rate.
    """

    def of_side(side: Side) -> Array:
        values, effects = mean_outcomes(side, rows.clicks, models[side.model])
        by_run = [
            probabilities(run.scores if run.logits else run.scores.clip(0, 1), run.logits, None)
            for run in models[side.model]
        ]
        chances = np.mean(by_run, axis=0) if by_run else np.full(len(values), scales.click_rate)
        return np.array([np.minimum(values, _LARGEST_VALUE), effects, chances])

    harms, effects, chances = of_side(harm.plus)
    if harm.minus is not None:
        base_values, base_effects, base_chances = of_side(harm.minus)
        harms, effects = harms - base_values, effects - base_effects
        chances = (chances + base_chances) / 2
    ((if_negative, if_positive),) = harm.centres
    harms = harms - np.where(rows.clicks, if_positive, if_negative)
    effects = effects - (if_positive - if_negative)
    variances = harms**2 if scales.has_numeric_labels else effects**2 * chances * (1 - chances)
    counts = np.ones(len(harms)) if rows.counts is None else rows.counts
    if rows.weights is not None:
        weights = rows.weights.astype(np.float64) / scales.mean_weight
        if_clicked = weights / counts * np.where(rows.clicks, 1, scales.negative_factor)
        harms, variances = harms * weights, variances * weights * if_clicked
    # A slice in which the models wrongly expect no clicks must still be tested.
    expected_clicks = np.maximum(chances, scales.click_share) * counts
    terms = np.column_stack([counts, harms, variances, expected_clicks])
    if is_kept is not None:
        terms[~is_kept] = 0
    return terms.astype(np.float32), float(terms[:, 1].sum())


def _slice_codes(crossing: Crossing) -> Array:
    """The number of each row's slice in the crossing."""
    first, rows, second, columns = crossing
    return np.asarray(first.clip(max=rows - 1).astype(int) * columns + second.clip(max=columns - 1))


def _sums(codes: Array, terms: Array, crossing: Crossing) -> Array:
    """Each term's sum in each slice."""
    slices = crossing.rows * crossing.columns
    return np.column_stack([np.bincount(codes, term, slices) for term in terms.T]).astype(float)


def crossed_sums(terms: Array, crossings: Sequence[Crossing]) -> list[Array]:
    """For each crossing, the sums of the terms in each of its slices."""
    return [_sums(_slice_codes(crossing), terms, crossing) for crossing in crossings]


def crossed_squares(terms: Array, groups: Array | None, crossing: Crossing) -> Array:
    """For each slice, the sums over its clusters of the squared harm and squared expected clicks.

    ``groups`` are uint32, and rise. Without them, each impression is a cluster.
    """
    codes, parts = _slice_codes(crossing), terms[:, 1::2].astype(np.float64)
    if groups is None:
        return _sums(codes, parts**2 / terms[:, :1].clip(1), crossing)
    cells, cell_of_row = np.unique(groups.astype(np.int64) << 16 | codes, return_inverse=True)
    by_cell = np.column_stack([np.bincount(cell_of_row, part) for part in parts.T])
    return _sums(cells % 2**16, by_cell**2, crossing)
