"""The format of the placements that ``rank_slices`` returns."""

import numpy as np

from ctrmetrics._kernels.interface import Array

#: A placement and the share of non-clicks below the row share a uint64, in fixed point.
BELOW_BITS = 24
BELOW_ONE, PLACEMENT_ONE = 2.0**23, 2.0**39


def pack_placements(placements: Array, below: Array) -> Array:
    """Pack the two shares that `unpack_placements` returns into one word for each row."""
    high, low = np.rint([placements * PLACEMENT_ONE, below * BELOW_ONE]).astype(np.uint64)
    return np.asarray(high << BELOW_BITS | low)


def unpack_placements(words: Array) -> tuple[Array, Array]:
    """Return each row's placement, and the share of the non-clicks below it. Ties count half.

    The placement is DeLong's: the share of the other class that the row is rightly ordered with.
    """
    return (words >> BELOW_BITS) / PLACEMENT_ONE, words % 2**BELOW_BITS / BELOW_ONE
