"""The kernels in plain numpy: their definition, and the fallback when the extension is missing.

The extension has the same names and signatures. Arrays are one-dimensional, contiguous, aligned,
native-endian and of one length. ``weights`` may be ``None``. A bad value raises `Fault`.
"""

from ctrmetrics._kernels.reference.checks import survey
from ctrmetrics._kernels.reference.grouping import group_rows, segment_auc, take
from ctrmetrics._kernels.reference.join import are_distinct, match_rows, multiset_hash
from ctrmetrics._kernels.reference.json_lines import json_cells
from ctrmetrics._kernels.reference.logistic import hessian_product, logistic_derivatives, margins
from ctrmetrics._kernels.reference.moments import census, moments
from ctrmetrics._kernels.reference.probability import (
    bin_sums,
    probabilities,
    probability_sums,
    row_losses,
)
from ctrmetrics._kernels.reference.ranking import count_pairs, rank
from ctrmetrics._kernels.reference.sketch import Tally

__all__ = [
    "Tally",
    "are_distinct",
    "bin_sums",
    "census",
    "count_pairs",
    "group_rows",
    "hessian_product",
    "json_cells",
    "logistic_derivatives",
    "margins",
    "match_rows",
    "moments",
    "multiset_hash",
    "probabilities",
    "probability_sums",
    "rank",
    "row_losses",
    "segment_auc",
    "survey",
    "take",
]
