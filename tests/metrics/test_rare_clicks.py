"""The Rust paths for a rare class, against the numpy reference."""

import hard_keys
import numpy as np
import pytest
import workloads

import ctrmetrics as cm
from ctrmetrics._kernels import reference
from ctrmetrics.errors import Fault

if cm.backend() == "numpy":
    pytest.skip("the Rust backend is not in use", allow_module_level=True)

from kernel_checks import assert_close, assert_slices_ranked_alike

from ctrmetrics import _core

# The bitmap index is used from this many rows, and for a class of up to one row in 24.
# The plain AUC of 32-bit scores uses it up to one row in 40.
MIN_ROWS, RARE_SHARES = 2**15, (24, 40)
# From this many clicks, it also gives placements, bin edges and plots.
MANY_CLICKS = 4096
# For placements, it is used up to one row in this many.
PLACED_RARE_SHARE = 16
ROWS = 150_001
AREAS = {"precision": True, "max_fpr": 0.3, "isotonic": True}


def with_clicks(count, scores):
    """Return labels with exactly so many clicks, which favour the high scores."""
    rng = np.random.default_rng(count)
    noisy_ranks = scores.argsort().argsort() + len(scores) * rng.standard_normal(len(scores))
    labels = np.zeros(len(scores), bool)
    labels[noisy_ranks.argsort()[len(scores) - count :]] = True
    return labels


def assert_pairs_alike(labels, scores):
    assert _core.count_pairs(labels, scores, None) == reference.count_pairs(labels, scores, None)
    weighted = labels, scores, workloads.weights(len(labels)).round(1)
    assert_close(_core.count_pairs(*weighted), reference.count_pairs(*weighted))


def assert_areas_alike(labels, scores):
    actual, expected = (module.rank(labels, scores, None, **AREAS) for module in (_core, reference))
    for field in expected:
        assert_close(actual[field], expected[field], field)


@pytest.mark.parametrize("dtype", "fd")
@pytest.mark.parametrize("name", workloads.NAMES + workloads.UNTUNED_NAMES)
def test_workloads_with_rare_clicks(name, dtype):
    labels, scores = workloads.make(name, 50_000, dtype, click_rate=0.002)
    assert_pairs_alike(labels, scores)
    assert_areas_alike(labels, scores)
    labels, scores = workloads.make(name, ROWS, dtype, click_rate=0.033)
    assert labels.sum() >= MANY_CLICKS
    assert_slices_ranked_alike(labels, scores, None)


@pytest.mark.parametrize("dtype", "iIqQfd", ids=lambda code: np.dtype(code).name)
@pytest.mark.parametrize("name", hard_keys.SHAPES)
def test_hard_keys_with_either_class_rare(name, dtype):
    labels, scores = hard_keys.make(name, 40_000, dtype, click_rate=0.005)
    assert_pairs_alike(labels, scores)
    assert_pairs_alike(~labels, scores)
    assert_areas_alike(labels, scores)


@pytest.mark.parametrize("rows", [MIN_ROWS - 1, MIN_ROWS, 2 * MIN_ROWS + 1])
def test_pairs_around_the_thresholds_of_the_index(rows):
    scores = workloads.make("logits", rows)[1]
    limits = [rows // share + step for share in RARE_SHARES for step in (0, 1)]
    for clicks in (0, 1, 2, 9, *limits):
        assert_pairs_alike(with_clicks(clicks, scores), scores)
        assert_areas_alike(with_clicks(clicks, scores), scores)


@pytest.mark.parametrize("step", [0, 1])
@pytest.mark.parametrize("limit", [MANY_CLICKS - 1, ROWS // PLACED_RARE_SHARE])
def test_placements_around_the_thresholds_of_the_index(limit, step):
    scores = workloads.make("ctr", ROWS)[1]
    assert_slices_ranked_alike(with_clicks(limit + step, scores), scores, None)


@pytest.mark.parametrize("copies", [7, 8, 9, 31, 32, 33, 300])
def test_tied_clicks_around_the_size_of_a_window_and_of_a_word(copies):
    labels, scores = workloads.make("ctr", 2 * MIN_ROWS, click_rate=0.001)
    ties = np.repeat(scores[-3:], copies)
    neighbours = np.concatenate([np.nextafter(ties, 0), ties, np.nextafter(ties, 1)])
    labels = np.concatenate([labels, np.ones(len(ties), bool), np.zeros(len(neighbours), bool)])
    assert_pairs_alike(labels, np.concatenate([scores, ties, neighbours]))


@pytest.mark.parametrize("bins", [1, 2, 10, 1000])
@pytest.mark.parametrize("name", ["ctr", "spike", "separable", "sorted"])
def test_bin_edges_with_rare_clicks(name, bins):
    labels, scores = workloads.make(name, ROWS, np.float64, click_rate=0.033)
    actual = _core.rank(labels, scores, None, precision=True, bins=bins)["edges"]
    np.testing.assert_array_equal(actual, reference.rank(labels, scores, None, bins=bins)["edges"])


@pytest.mark.parametrize("name", ["ctr", "saturated", "separable"])
def test_a_plot_of_rare_clicks_follows_the_whole_curve(name):
    labels, scores = workloads.make(name, ROWS, np.float64, click_rate=0.033)
    resolution, whole = 200, reference.rank(labels, scores, None, resolution=np.inf)["steps"]
    plot = _core.rank_slices(labels, scores, None, np.array([0, ROWS]), resolution=resolution)[2]
    kept = np.searchsorted(-whole[0], -plot[0])
    np.testing.assert_array_equal(plot, np.array(whole)[:, kept])
    assert kept[-1] == len(whole[0]) - 1
    roc = [(steps[2] / steps[2][-1], steps[1] / steps[1][-1]) for steps in (plot, whole)]
    areas = [(np.diff(fpr) * (tpr[1:] + tpr[:-1]) / 2).sum() for fpr, tpr in roc]
    assert areas[0] == pytest.approx(areas[1], abs=1 / resolution)


@pytest.mark.parametrize("dtype", "fd")
@pytest.mark.parametrize("name", ["ctr", "logits", "saturated", "float16"])
def test_rare_clicks_give_the_same_bits_on_every_machine(name, dtype, machines):
    labels, scores = workloads.make(name, 2 * ROWS, dtype, click_rate=0.02)
    weights, offsets = workloads.weights(len(labels)), np.array([0, len(labels)])
    pairs = reference.count_pairs(labels, scores, None)
    options = {"precision": True, "placements": True, "resolution": 100, "bins": 10}
    assert_slices_ranked_alike(labels, scores, None)
    first = None
    for machine in machines():
        assert _core.count_pairs(labels, scores, None) == pairs, machine
        results = (
            _core.count_pairs(labels, scores, weights),
            _core.rank_slices(labels, scores, None, offsets, **options),
        )
        first = first or results
        np.testing.assert_equal(results, first, err_msg=machine)


@pytest.mark.parametrize("name", ["ctr", "float16"])
@pytest.mark.parametrize("is_click", [False, True])
@pytest.mark.parametrize("column", range(3), ids=["label", "score", "weight"])
def test_a_missing_value_among_rare_clicks_is_found(column, is_click, name):
    columns = np.array([*workloads.make(name, ROWS, click_rate=0.01), workloads.weights(ROWS)])
    row = np.flatnonzero(columns[0] == is_click)[-1]
    columns[column, row] = np.nan
    calls = [lambda: _core.count_pairs(*columns)]
    if column < 2:
        calls.append(lambda: _core.count_pairs(*columns[:2], None))
        calls.append(lambda: _core.rank(*columns[:2], None, precision=True))
    for call in calls:
        with pytest.raises(Fault) as caught:
            call()
        assert caught.value.args == (("labels", "scores", "weights")[column], "missing", row)


def test_weighted_sums_do_not_depend_on_the_pages_of_the_radix_pass():
    """Many threads get smaller pages than a few threads do."""
    rows = 1_200_000
    log = *workloads.make("spike", rows), workloads.weights(rows)
    threads, results = cm.get_num_threads(), []
    try:
        for count in (1, 16, 64):
            cm.set_num_threads(count)
            results.append((_core.count_pairs(*log), _core.rank(*log, precision=True, bins=10)))
    finally:
        cm.set_num_threads(threads)
    np.testing.assert_equal(results[1:], results[:1] * 2)
