"""The kernels in plain numpy: their definition, and the fallback when the extension is missing.

The extension has the same names and signatures. Arrays are one-dimensional, contiguous, aligned,
native-endian and of one length. ``weights`` may be ``None``. A bad value raises `Fault`.
"""

from .checks import survey
from .grouping import group_rows, segment_auc, take
from .logistic import hessian_product, logistic_derivatives, margins
from .moments import census, moments
from .probability import bin_sums, probabilities, probability_sums, row_losses
from .ranking import count_pairs, rank
from .sketch import Tally

__all__ = [
    "Tally",
    "bin_sums",
    "census",
    "count_pairs",
    "group_rows",
    "hessian_product",
    "logistic_derivatives",
    "margins",
    "moments",
    "probabilities",
    "probability_sums",
    "rank",
    "row_losses",
    "segment_auc",
    "survey",
    "take",
]
