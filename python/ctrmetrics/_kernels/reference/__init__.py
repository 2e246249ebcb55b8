"""The kernels in numpy. They define the results, and are the fallback for the Rust extension."""

from ctrmetrics._kernels.reference.checks import check_numeric, segment_codes, survey
from ctrmetrics._kernels.reference.concordance import concordance
from ctrmetrics._kernels.reference.fields import field_jackknife, field_sums
from ctrmetrics._kernels.reference.grouping import (
    code_runs,
    concatenate,
    filter_rows,
    fingerprints,
    group_rows,
    hash_buckets,
    number_hours,
    number_ids,
    order_of_distinct,
    sort_by_code,
    take,
)
from ctrmetrics._kernels.reference.join import are_distinct, match_rows, multiset_hash
from ctrmetrics._kernels.reference.json_lines import json_cells
from ctrmetrics._kernels.reference.lists import split_lists
from ctrmetrics._kernels.reference.logistic import hessian_product, logistic_derivatives, margins
from ctrmetrics._kernels.reference.pivots import PivotIndex, add_to_cells, sample_by_quota
from ctrmetrics._kernels.reference.probability import bin_sums, probabilities, probability_sums
from ctrmetrics._kernels.reference.ranking import (
    count_pairs,
    rank,
    rank_groups,
    rank_slices,
)
from ctrmetrics._kernels.reference.search import (
    crossed_squares,
    crossed_sums,
    fenced_rates,
    row_harms,
)
from ctrmetrics._kernels.reference.sketch import Sketch
from ctrmetrics._kernels.reference.top_k import top_k
from ctrmetrics._kernels.reference.variance import (
    click_chances,
    cluster_sizes,
    effect_variances,
    group_means,
    jackknife,
    mixed_groups,
    query_variances,
    update_means,
    variance_of_means,
)

__all__ = [
    "PivotIndex",
    "Sketch",
    "add_to_cells",
    "are_distinct",
    "bin_sums",
    "check_numeric",
    "click_chances",
    "cluster_sizes",
    "code_runs",
    "concatenate",
    "concordance",
    "count_pairs",
    "crossed_squares",
    "crossed_sums",
    "effect_variances",
    "fenced_rates",
    "field_jackknife",
    "field_sums",
    "filter_rows",
    "fingerprints",
    "group_means",
    "group_rows",
    "hash_buckets",
    "hessian_product",
    "jackknife",
    "json_cells",
    "logistic_derivatives",
    "margins",
    "match_rows",
    "mixed_groups",
    "multiset_hash",
    "number_hours",
    "number_ids",
    "order_of_distinct",
    "probabilities",
    "probability_sums",
    "query_variances",
    "rank",
    "rank_groups",
    "rank_slices",
    "row_harms",
    "sample_by_quota",
    "segment_codes",
    "sort_by_code",
    "split_lists",
    "survey",
    "take",
    "top_k",
    "update_means",
    "variance_of_means",
]
