"""The Rust path for scores with few distinct values, against the numpy reference."""

import numpy as np
import pytest
import workloads

import ctrmetrics as cm
from ctrmetrics._kernels import reference
from ctrmetrics.errors import Fault

if cm.backend() == "numpy":
    pytest.skip("the Rust backend is not in use", allow_module_level=True)

from kernel_checks import EVERYTHING, assert_ranked_alike

from ctrmetrics import _core

# The scores are counted from this many rows on, if each score has so many rows on average.
MIN_ROWS, ROWS_PER_SCORE = 2**14 + 1, 12
# For the weighted AUC, they are counted from this many rows on.
ROWS = 2**18 + 1


def some_weights(scores):
    """Return weights that are 0 for a few rows, and for all the rows of the two extreme scores."""
    is_inner = (scores > scores.min()) & (scores < scores.max())
    return workloads.weights(len(scores)).round(1) * is_inner


def all_results(labels, scores, weights):
    options = {"precision": True, "placements": True, "resolution": 100, "bins": 10}
    return (
        _core.count_pairs(labels, scores, weights),
        _core.rank(labels, scores, weights, isotonic=True, **EVERYTHING),
        _core.rank_slices(labels, scores, weights, np.array([0, len(labels)]), **options),
    )


@pytest.mark.parametrize("rows", [MIN_ROWS - 1, MIN_ROWS, ROWS - 1, ROWS])
@pytest.mark.parametrize("dtype", "fd")
@pytest.mark.parametrize("name", ["tied", "rounded", "leaves", "float16", "bfloat16"])
def test_tied_workloads(name, dtype, rows):
    labels, scores = workloads.make(name, rows, dtype, click_rate=0.01)
    assert_ranked_alike(labels, scores, None)
    assert_ranked_alike(labels, scores, some_weights(scores))


@pytest.mark.parametrize("label", [False, True])
def test_one_class_and_one_score(label):
    labels, scores = workloads.make("tied", MIN_ROWS)
    assert_ranked_alike(np.full(MIN_ROWS, label), scores, None)
    assert_ranked_alike(labels, np.full(MIN_ROWS, float(label)), None)


@pytest.mark.parametrize("is_weighted", [False, True])
@pytest.mark.parametrize("extra", [-100, 1, 2, 3000])
def test_the_choice_of_path_does_not_depend_on_the_threads(extra, is_weighted, machines):
    """Near the limit, no thread meets too many scores, although all of them together may."""
    labels, scores = workloads.make("tied", ROWS, np.float64)
    # The scores that occur once come late, so that the first rows do not foretell them.
    single_scores = ROWS // ROWS_PER_SCORE + extra - len(np.unique(scores))
    rng = np.random.default_rng(0)
    late_rows = rng.choice(np.arange(MIN_ROWS, ROWS), single_scores, replace=False)
    scores[late_rows] = rng.random(single_scores)
    weights = workloads.weights(ROWS) if is_weighted else None
    assert_ranked_alike(labels, scores, weights)
    first = all_results(labels, scores, weights)
    for machine in machines():
        np.testing.assert_equal(all_results(labels, scores, weights), first, err_msg=machine)


@pytest.mark.parametrize("dtype", "efd")
def test_half_precision_scores_with_strays(dtype):
    labels, scores = workloads.make("float16", ROWS, dtype, click_rate=0.01)
    rng = np.random.default_rng(0)
    for strays in (0, 5, 300, 40_000):
        rows = rng.choice(ROWS, strays, replace=False)
        scores[rows] = rng.choice([0, -0.0, -1, np.inf, -np.inf, *rng.random(strays)], strays)
        expected = reference.count_pairs(labels, scores, None)
        assert _core.count_pairs(labels, scores, None) == expected


@pytest.mark.parametrize("dtype", "bBhHiIqQ", ids=lambda code: np.dtype(code).name)
def test_evenly_spaced_scores_at_the_ends_of_their_type(dtype):
    rng, limits, rows = np.random.default_rng(0), np.iinfo(dtype), 2 * MIN_ROWS
    labels, steps = rng.random(rows) < 0.3, rng.integers(60, size=rows).astype(dtype)
    low, high = np.array([limits.min, limits.max], dtype)
    for scores in (low + 2 * steps, high - 2 * steps, steps << (limits.bits - 6)):
        scores[-2:] = low, high
        expected = reference.count_pairs(labels, scores, None)
        assert _core.count_pairs(labels, scores, None) == expected


@pytest.mark.parametrize("column", range(3), ids=["label", "score", "weight"])
def test_a_missing_value_among_tied_scores_is_found(column):
    columns = np.array([*workloads.make("leaves", ROWS), workloads.weights(ROWS)])
    columns[column:, -2] = np.nan
    for kernel, options in [(_core.count_pairs, {}), (_core.rank, {"precision": True})]:
        with pytest.raises(Fault) as caught:
            kernel(*columns, **options)
        assert caught.value.args == (("labels", "scores", "weights")[column], "missing", ROWS - 2)
