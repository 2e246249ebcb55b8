"""Ranks between sampled pivots, for rows that are never all in memory."""

import numpy as np

from ctrmetrics._kernels.interface import Array
from ctrmetrics._kernels.reference.checks import slices_of


@np.errstate(all="ignore")
def sample_by_quota(
    clicks: Array, slices: Array | None, weights: Array | None, quotas: Array
) -> Array:
    """Return the uint32 numbers of some rows, drawn at random.

    ``quotas`` has three numbers for each slice and class. A row's chance is the larger of the first
    number, and of its weight's share of the second number times the third.
    """
    chances, totals, by_weight = quotas[0 if slices is None else slices, clicks.astype(np.intp)].T
    if weights is not None:
        chances = np.fmax(chances, weights.astype(np.float64) / totals * by_weight)
    return np.flatnonzero(_draws(len(clicks)) < chances).astype(np.uint32)


def _draws(rows: int) -> Array:
    """A number in [0, 1) for each row, by the finalizer of MurmurHash3."""
    hashes = np.arange(rows, dtype=np.uint32) + np.uint32(rows * 0x9E3779B9 % 2**32)
    hashes = (hashes ^ hashes >> 16) * np.uint32(0x85EBCA6B)
    hashes = (hashes ^ hashes >> 13) * np.uint32(0xC2B2AE35)
    return np.asarray(((hashes ^ hashes >> 16) >> 1) / 2**31)


class PivotIndex:
    """Slice s has the rising, distinct pivots from ``offsets[s]`` up to ``offsets[s + 1]``."""

    def __init__(self, pivots: Array, offsets: Array) -> None:
        self._pivots, self._offsets = pivots, offsets

    def find_cells(self, labels: Array, scores: Array, offsets: Array) -> Array:
        """Return each row's uint32 cell: twice its bin, plus 1 for a click.

        A slice's n pivots make 2 n + 1 bins: below the first pivot, equal to it, between it and the
        second, and so on. One slice's bins follow another's. The scores have the pivots' type.
        """
        bins = np.empty(len(scores), np.int64)
        by_slice = zip(slices_of(offsets), slices_of(self._offsets), strict=True)
        for index, (rows, own) in enumerate(by_slice):
            before = np.searchsorted(self._pivots[own], scores[rows], "left")
            through = np.searchsorted(self._pivots[own], scores[rows], "right")
            bins[rows] = 2 * own.start + index + before + through
        return np.asarray(2 * bins + (labels > 0)).astype(np.uint32)


def add_to_cells(totals: Array, cells: Array, weights: Array | None) -> None:
    """Add each row's weight to the total of its cell."""
    np.add.at(totals, cells, 1.0 if weights is None else weights.astype(np.float64))
