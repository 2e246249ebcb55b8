"""Calibration across the values of a field. A cell is one cluster's rows with one value."""

from typing import NamedTuple

import numpy as np

from ctrmetrics._kernels.interface import LEAST_PAIRS, Array, Field, FieldRows, GroupedField
from ctrmetrics._kernels.reference.checks import checked, segment_codes
from ctrmetrics._kernels.reference.probability import probabilities


class _Cells(NamedTuple):
    clusters: Array
    codes: Array
    residuals: Array
    predicted: Array
    #: How many like cells each one stands for.
    repeats: Array


def _coded(field: Field) -> tuple[FieldRows, Array | None]:
    """Give each row the code of its value. Also return the rows' groups, if there are any."""
    if not isinstance(field, GroupedField):
        return field, None
    (clicks, weights, counts, groups, offsets), scores, logits, scale = field
    codes = segment_codes(offsets, len(clicks))
    return FieldRows(
        clicks, scores, weights, logits, counts, codes, len(offsets) - 1, scale
    ), groups


def _read(rows: FieldRows, groups: Array | None) -> tuple[list[Array], _Cells]:
    """Check the rows. Return four terms for each row, and the sums of each cluster's cells."""
    _, clicks, negatives = checked(
        rows.labels, rows.scores, rows.weights, unit_range=not rows.logits
    )
    clicks, weights = clicks * rows.scale, (clicks + negatives) * rows.scale
    predicted = weights * probabilities(rows.scores, rows.logits, None)
    counts = np.ones(len(clicks)) if rows.counts is None else rows.counts
    by_row = [weights, clicks, predicted, predicted * (weights - predicted) / counts]
    parts = clicks - predicted, predicted
    if groups is None:
        residuals, predicted = (part / counts for part in parts)
        return by_row, _Cells(np.arange(len(counts)), rows.codes, residuals, predicted, counts)
    pairs, cells = np.unique(groups.astype(np.int64) << 32 | rows.codes, return_inverse=True)
    first, second = (np.bincount(cells, part) for part in parts)
    return by_row, _Cells(pairs >> 32, pairs % 2**32, first, second, np.ones(len(pairs)))


def field_sums(field: Field) -> Array:
    """Return six sums for each value. `FieldRows` are checked on the way.

    They are its weight, clicks, predicted clicks and their variance, and then the sums over its
    cells of the squared residual and of the squared predicted clicks.
    """
    rows, groups = _coded(field)
    by_row, cells = _read(rows, groups)
    sums = [np.bincount(rows.codes, column, rows.values) for column in by_row]
    for column in (cells.residuals, cells.predicted):
        sums.append(np.bincount(cells.codes, cells.repeats * column**2, rows.values))
    return np.column_stack(sums).astype(np.float64)


@np.errstate(all="ignore")
def field_jackknife(field: Field, sums: Array, mean: float) -> Array:
    """Add up the squares and the fourth powers of how leaving out a cluster moves the ``mean``.

    That is the mean square of the `field_sums` of all rows, of which these may be a part.
    """

    def without(totals: Array, residuals: Array | int, predicted: Array | int) -> Array:
        _, clicks, expected, _, residual_squares, squares = totals.T
        weight, residual = expected - predicted, clicks - expected - residuals
        pairs = weight**2 - (squares - predicted**2)
        square = (residual**2 - (residual_squares - residuals**2)) / pairs
        return np.where(pairs > LEAST_PAIRS * expected**2, [weight, weight * (square - mean)], 0)

    rows, groups = _coded(field)
    cells, whole = _read(rows, groups)[1], without(sums, 0, 0)
    changes = without(sums[cells.codes], cells.residuals, cells.predicted) - whole[:, cells.codes]
    weight, moved = (np.bincount(cells.clusters, change) for change in changes)
    total = whole[0].sum()
    # What is left without a cluster that is nearly everything is only rounding.
    squares = (moved / np.where(total + weight > LEAST_PAIRS * total, total + weight, np.nan)) ** 2
    repeats = cells.repeats if groups is None else 1
    return np.array([(repeats * squares).sum(), (repeats * squares**2).sum()])
