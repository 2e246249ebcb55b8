"""Splits the value of each ranked list among its rows, for clusters that cut across the lists.

Suppose that a model ranks one ad too high. That moves the value of every list that holds the ad,
so the lists are not independent. To first order, a list's value is a covariance between its rows'
gains and their positions. Each row's term in that covariance tells which cluster moved the value.
"""

import numpy as np

from ctrmetrics._kernels.interface import Array, ListRows

# The split is right to first order only. Without this factor on the correction for displaced rows,
# equal models got slightly too many verdicts on short real lists.
_DISPLACEMENT_FACTOR = 1.25
# Positions are float32, so the rows of a list that moves less than this differ only by rounding.
_LEAST_MOVEMENT = 1e-6


def split_lists(starts: Array, ends: Array, terms: Array, by_row: ListRows) -> Array:
    """Give each row a value. A row in no list gets 0, and no list is empty.

    ``terms`` has three columns for each list. The slope is the factor between the list's value and
    the covariance. The deviation is the gap between its value and the mean of all the lists. If the
    list lies in one cluster, its rows' weighted values add up to its deviation times its scale.
    """
    (slopes, deviations, scales), lengths = terms.T, ends - starts
    firsts = np.cumsum(lengths) - lengths
    rows = np.arange(lengths.sum()) + (starts - firsts).repeat(lengths)

    def by_list(values: Array) -> Array:
        return np.add.reduceat(values, firsts, dtype=np.float64)

    def spread(values: Array) -> Array:
        return values.repeat(lengths)

    def column(values: Array | None) -> Array:
        return np.ones(len(rows)) if values is None else values[rows].astype(np.float64)

    gains, weights, clusters = map(column, (by_row.gains, by_row.weights, by_row.clusters))
    base = by_row.base_positions
    positions = column(by_row.positions if base is None else by_row.positions - base)
    shares = weights / spread(by_list(weights))
    # Measured from the first row, equal positions give exactly 0.
    positions -= spread(positions[firsts])
    positions -= spread(by_list(shares * positions))

    # A row that moves takes the place of other rows that move, so it is compared with their gain.
    moves = np.abs(shares * positions)
    total_moves = by_list(moves)
    move_shares = moves / spread(np.where(total_moves > 0, total_moves, 1))
    row_terms = spread(slopes) * positions * (gains - spread(by_list(move_shares * gains)))
    remainders = deviations - by_list(shares * row_terms)

    # Suppose that one row displaces m - 1 others. Their terms then take 1 / m of the effect. If
    # they are in other clusters, that would hide a part of the variance between clusters.
    is_crossed = np.minimum.reduceat(clusters, firsts) < np.maximum.reduceat(clusters, firsts)
    squares = by_list(move_shares**2 / column(by_row.counts))
    displaces = is_crossed & (total_moves > _LEAST_MOVEMENT)
    displaced = displaces * np.minimum(_DISPLACEMENT_FACTOR * squares, 1 / 2)

    values = np.zeros(len(by_row.positions))
    factors = scales / by_list(weights) / (1 - displaced)
    values[rows] = spread(factors) * (row_terms + spread(remainders))
    return values
