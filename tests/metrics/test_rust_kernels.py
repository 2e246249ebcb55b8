"""The Rust kernels against an exact count of pairs and against the numpy reference."""

import math
from itertools import cycle

import hard_keys
import numpy as np
import pytest
import workloads
from definitions import exact_auc
from metric_table import METRICS, name_of

import ctrmetrics as cm
from ctrmetrics._kernels import reference
from ctrmetrics.errors import Fault

if cm.backend() == "numpy":
    pytest.skip("the Rust backend is not in use", allow_module_level=True)

from kernel_checks import assert_close, assert_ranked_alike, assert_slices_ranked_alike

from ctrmetrics import _core

# The kernels change method at powers of two.
SIZES = sorted({2**power + step for power in range(1, 19) for step in (-1, 0, 1)} - {1})
# Enough rows for every kernel to use threads.
LARGE = 300_007
WORKLOADS = workloads.NAMES + workloads.UNTUNED_NAMES


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("name", WORKLOADS)
def test_auc_of_workloads_is_exact(name, dtype):
    for rows in (7, 100, 1000, 20_000, LARGE):
        labels, scores = workloads.make(name, rows, dtype)
        assert cm.auc(labels, scores) == float(exact_auc(labels, scores)), rows


@pytest.mark.parametrize("dtype", "bBhHiIqQefd", ids=lambda code: np.dtype(code).name)
@pytest.mark.parametrize("name", hard_keys.SHAPES)
def test_auc_of_hard_keys_is_exact(name, dtype):
    for rows, click_rate in [(30, 0.5), (3000, 0.3), (40_000, 0.999), (LARGE, 0.3)]:
        labels, scores = hard_keys.make(name, rows, dtype, click_rate)
        assert cm.auc(labels, scores) == float(exact_auc(labels, scores)), rows


@pytest.mark.parametrize("dtype", [np.uint32, np.int64])
def test_auc_of_a_sentinel_among_scores_that_span_their_type(dtype):
    rng, limits = np.random.default_rng(0), np.iinfo(dtype)
    scores = np.full(3_000_000, limits.min, dtype)
    spread = rng.choice(len(scores), 40_000, replace=False)
    scores[spread] = rng.integers(limits.min, limits.max, len(spread), dtype)
    labels = rng.random(len(scores)) < 0.5
    expected = float(exact_auc(labels, scores))
    assert cm.auc(labels, scores) == expected
    assert cm.auc(labels, scores, sample_weight=labels + 1) == pytest.approx(expected, 1e-12)


def test_auc_is_exact_where_a_sample_misses_most_distinct_scores():
    labels, scores = workloads.make("ctr", LARGE)
    rounded = scores.round(2)
    # The kernel's sample is spread by the golden ratio. It sees few scores, and the rest are many.
    sampled = (np.arange(2000) * (math.sqrt(5) - 1) / 2 % 1 * LARGE).astype(int)
    scores[sampled] = rounded[sampled]
    assert cm.auc(labels, scores) == float(exact_auc(labels, scores))


@pytest.mark.parametrize("name", ["ctr", "tied", "spike", "bfloat16"])
@pytest.mark.parametrize("scales", [(5e-324, 1e279), (1e279, 5e-324), (5e-324, 5e-324)])
def test_weighted_auc_of_many_rows_ignores_the_scale_of_each_class(name, scales):
    labels, scores = workloads.make(name, LARGE)
    repeats = np.random.default_rng(0).integers(4, size=LARGE)
    for clicks in (labels, ~labels):
        expected = float(exact_auc(clicks.repeat(repeats), scores.repeat(repeats)))
        found = cm.auc(clicks, scores, sample_weight=repeats * np.where(clicks, *scales))
        assert found == pytest.approx(expected, 1e-12)


def test_weighted_auc_of_separated_classes_is_exact():
    scores, weights = workloads.make("ctr", LARGE)[1], workloads.weights(LARGE)
    assert cm.auc(scores > 0.3, scores, sample_weight=weights) == 1
    assert cm.auc(scores < 0.3, scores, sample_weight=weights) == 0


@pytest.mark.parametrize("rows", SIZES)
def test_auc_is_exact_around_each_power_of_two(rows):
    for labels, scores in [
        workloads.make("ctr", rows),
        workloads.make("rare", rows, np.float64),
        hard_keys.make("nested_clusters", rows, np.int64),
        hard_keys.make("heavy_neighbours", rows, np.float32, click_rate=0.001),
    ]:
        expected = float(exact_auc(labels, scores))
        assert cm.auc(labels, scores) == expected
        assert cm.auc(labels, scores, sample_weight=np.ones(rows)) == pytest.approx(expected, 1e-12)


@pytest.mark.parametrize(("name", "dtype"), list(zip(WORKLOADS, cycle("fdf"))))
def test_ranking_of_workloads(name, dtype):
    for rows in (50, 5000):
        assert_ranked_alike(*workloads.make(name, rows, dtype), None)
        assert_ranked_alike(*workloads.make(name, rows, dtype), workloads.weights(rows))
    assert_ranked_alike(*workloads.make(name, 140_000, dtype), workloads.weights(140_000))


@pytest.mark.parametrize("dtype", "bHiqQefd", ids=lambda code: np.dtype(code).name)
@pytest.mark.parametrize("name", hard_keys.SHAPES)
def test_ranking_of_hard_keys(name, dtype):
    some_zero = workloads.weights(20_000, np.float32).round()
    assert_ranked_alike(*hard_keys.make(name, 300, dtype), None)
    assert_ranked_alike(*hard_keys.make(name, 20_000, dtype), some_zero)


@pytest.mark.parametrize(("name", "dtype"), list(zip(hard_keys.SHAPES, cycle("qfd"))))
def test_ranking_of_many_hard_keys(name, dtype):
    assert_ranked_alike(*hard_keys.make(name, LARGE, dtype), None)


@pytest.mark.parametrize("name", ["ctr", "rare", "spike"])
@pytest.mark.parametrize("curve", [cm.roc_curve, cm.pr_curve])
def test_thinned_curves(curve, name):
    rows = workloads.make(name, 140_000)
    found = curve(*rows, max_points=100)
    with cm.use_backend("numpy"):
        assert_close(found, curve(*rows, max_points=100))


@pytest.mark.parametrize("logits", [False, True])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_probability_kernels(dtype, logits):
    for rows in (*SIZES[:36], 70_001):
        labels, scores = workloads.make("exponents" if logits else "saturated", rows, dtype)
        weights, edges = workloads.weights(rows), np.unique(np.float64(scores[:9]))
        edges[0] = scores.min()
        for kernel, arguments in [
            ("probability_sums", (labels, scores, None, logits, 1e-15)),
            ("probability_sums", (labels, scores, weights, logits, 1e-3)),
            ("bin_sums", (labels, scores, weights, logits, edges)),
            ("probabilities", (scores, logits, 1 / (1 + weights))),
            ("survey", (labels, scores, weights)),
        ]:
            found, expected = (getattr(module, kernel)(*arguments) for module in (_core, reference))
            np.testing.assert_allclose(found, expected, 1e-12, 1e-300, err_msg=f"{kernel} {rows}")


@pytest.mark.parametrize("shuffled", [True, False])
@pytest.mark.parametrize("shape", workloads.GROUP_SHAPES)
def test_groups_of_a_large_log(shape, shuffled):
    labels, scores = workloads.make("spike", LARGE)
    ids, weights = workloads.groups(shape, LARGE, shuffled), workloads.weights(LARGE)
    names, sizes = np.unique(ids, return_counts=True)
    for coded in (workloads.as_text(ids), ids.astype("S19"), ids):
        keys = cm._inputs.as_ids(coded, "groups").keys
        offsets, moved, order, numbers = _core.group_rows(keys, [labels, weights, scores], True)
        assert (order is None) == (not shuffled)
        order = np.arange(LARGE) if order is None else order
        np.testing.assert_equal(moved, [labels[order], weights[order], scores[order]])
        firsts = ids[order[offsets[:-1]]]
        np.testing.assert_array_equal(np.sort(firsts), names)
        np.testing.assert_array_equal(numbers, firsts if coded is ids else None)
        np.testing.assert_array_equal(ids[order], np.repeat(firsts, np.diff(offsets)))
        assert np.isin(np.flatnonzero(order[1:] <= order[:-1]) + 1, offsets).all()

    plain = cm.auc_by_group(labels, scores, ids)
    weighted = cm.auc_by_group(labels, scores, ids, sample_weight=weights)
    np.testing.assert_array_equal(plain.rows, sizes)
    for group in (sizes.argmax(), *np.flatnonzero(~np.isnan(plain.auc))[:: len(names) // 8]):
        rows = ids == names[group]
        assert plain.auc[group] == float(exact_auc(labels[rows], scores[rows]))
        won, lost, _, _ = reference.count_pairs(labels[rows], scores[rows], weights[rows])
        assert_close(weighted.auc[group], won / (won + lost))


@pytest.mark.parametrize("weighted", [False, True])
def test_groups_of_every_small_size(weighted):
    offsets = np.cumsum([*range(140), 255, 256, 257, 1023, 1024, 1025])
    weights = workloads.weights(offsets[-1]).round() if weighted else None
    for dtype in "qfd":
        rows = *hard_keys.make("far_clusters", offsets[-1], dtype), weights
        found, expected = (
            module.rank_groups(*rows, offsets[:-1], offsets[1:], midranks=True)
            for module in (_core, reference)
        )
        assert_close(found[:3], expected[:3])
        is_mixed = np.repeat(~np.isnan(expected[0]), np.diff(offsets))
        np.testing.assert_allclose(found[3][is_mixed], expected[3][is_mixed], atol=1e-6)


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("name", ["ctr", "tied", "rare"])
def test_slices_of_every_size_are_ranked_together(name, weighted):
    offsets = np.cumsum([0, *range(70), 0, 1023, 1025, 140_000, 3, 30_000, 0])
    weights = workloads.weights(offsets[-1]) if weighted else None
    assert_slices_ranked_alike(*workloads.make(name, offsets[-1]), weights, offsets)


@pytest.mark.parametrize("dtype", "fd")
@pytest.mark.parametrize("name", ["outliers", "tied", "logits"])
def test_cells_among_pivots(name, dtype, machines):
    """The slices lie on both sides of the sizes that choose an index and share out the threads."""
    rows_and_pivots = [(100, 0), (100, 1), (0, 7), (8191, 300), (8192, 300), (9000, 5000)]
    rows_and_pivots += [(9000, 0), (9000, 1), (2**18 + 1, 50_000), (1, 2), (999, 1000), (65, 4097)]
    offsets = np.cumsum([0, *(rows for rows, _ in rows_and_pivots)])
    labels, scores = workloads.make(name, offsets[-1], dtype)
    pivots = [np.unique(scores[len(scores) - count :]) for _, count in rows_and_pivots]
    arguments = np.concatenate(pivots), np.cumsum([0, *map(len, pivots)])
    # The second batch has slices of other sizes, and finds the indexes that the first one left.
    batches = (labels, scores, offsets), (labels, scores, offsets[-1] - offsets[::-1])
    expected = [reference.PivotIndex(*arguments).find_cells(*batch) for batch in batches]
    for machine in machines():
        index = _core.PivotIndex(*arguments)
        np.testing.assert_array_equal([index.find_cells(*b) for b in batches], expected, machine)


@pytest.mark.parametrize("pivots", [2**20, 2**20 + 1])
def test_cells_on_both_sides_of_the_most_pivots_that_get_an_index(pivots):
    labels, scores = workloads.make("ranks", 2 * pivots)
    index = _core.PivotIndex(np.arange(pivots, dtype=np.float32) * 2, np.array([0, pivots]))
    cells = index.find_cells(labels, scores, np.array([0, len(scores)]))
    np.testing.assert_array_equal(cells, 2 * (scores + 1) + labels)


@pytest.mark.parametrize("is_sorted", [False, True])
def test_cells_add_up_in_the_order_of_their_rows(is_sorted, machines):
    cells = np.random.default_rng(0).integers(5000, size=LARGE, dtype=np.uint32)
    cells = np.sort(cells) if is_sorted else cells
    for weights in (None, workloads.weights(LARGE), workloads.weights(LARGE, np.float32)):
        expected = np.ones(5000)
        reference.add_to_cells(expected, cells, weights)
        for machine in machines():
            _core.add_to_cells(totals := np.ones(5000), cells, weights)
            np.testing.assert_array_equal(totals, expected, machine)
    with pytest.raises(ValueError, match="out of range"):
        _core.add_to_cells(np.ones(4999), cells, None)


@pytest.mark.parametrize("weighted", [False, True])
def test_each_slice_and_class_is_sampled_by_its_quota(weighted, machines):
    rng = np.random.default_rng(0)
    clicks, weights = rng.random(LARGE) < 0.3, workloads.weights(LARGE) if weighted else None
    # The slices repeat with a period, which the draws must not fall in step with.
    slices = (np.arange(LARGE) % 4).astype(np.uint8)
    even = np.array([[0.01, 0.5], [0, 1], [0.2, 7], [0.03, 0.002]])
    quotas = np.stack([even, np.full(even.shape, 500.0), np.full(even.shape, 10.0)], axis=-1)
    expected = reference.sample_by_quota(clicks, slices, weights, quotas)
    for machine in machines():
        rows = _core.sample_by_quota(clicks, slices, weights, quotas)
        np.testing.assert_array_equal(rows, expected, machine)

    cells = 2 * slices + clicks
    chances = np.maximum(even.ravel()[cells], weights / 50 if weighted else 0).clip(max=1)
    means, variances = (np.bincount(cells, each) for each in (chances, chances * (1 - chances)))
    assert (abs(np.bincount(cells[rows], minlength=8) - means) <= 4 * np.sqrt(variances)).all()


@pytest.mark.parametrize("sizes", [[], [0], [3, 0, 2], [2**19, 1, 2**20 + 5, 2**19 - 1]], ids=str)
def test_chunks_are_joined_end_to_end(sizes, machines):
    whole = np.random.default_rng(0).integers(256, size=sum(sizes), dtype=np.uint8)
    for machine in machines():
        joined = _core.concatenate(np.split(whole, np.cumsum(sizes, dtype=int))[:-1])
        np.testing.assert_array_equal(joined, whole, machine, strict=True)


@pytest.mark.parametrize("step", [1, 64, 7919, 2**32])
def test_evenly_spaced_ids_fill_the_buckets_evenly(step, machines):
    ids = np.arange(LARGE, dtype=np.uint64) * np.uint64(step)
    for machine in machines():
        buckets = _core.hash_buckets(ids, 64)
        np.testing.assert_array_equal(buckets, reference.hash_buckets(ids, 64), machine)
    np.testing.assert_allclose(np.bincount(buckets), LARGE / 64, rtol=0.05)


@pytest.mark.parametrize("distinct", [1, 24, 300, 70_000])
def test_numbering_and_sorting_by_code(distinct):
    rng = np.random.default_rng(distinct)
    small = rng.integers(distinct, size=LARGE)
    for ids in (small - 3, rng.integers(2**63, size=distinct)[small]):
        codes, first_rows = expected = reference.number_ids(ids)
        np.testing.assert_equal(_core.number_ids(ids), expected)
    arguments = codes, len(first_rows) + 2, [rng.random(LARGE).astype(kind) for kind in "?efd"]
    np.testing.assert_equal(_core.sort_by_code(*arguments), reference.sort_by_code(*arguments))


@pytest.mark.parametrize("metric", METRICS, ids=name_of)
def test_same_bits_on_any_number_of_threads_and_close_on_any_simd_level(metric, machines):
    log = *workloads.make("spike", LARGE), workloads.groups("whale", LARGE)
    weights, first = workloads.weights(LARGE), {}
    for machine in machines():
        found = metric(*log), metric(*log, weights)
        at_this_level = first.setdefault(machine.split(",")[0], found)
        np.testing.assert_equal(found, at_this_level, err_msg=machine)
        for ours, first_of_all in zip(found, next(iter(first.values())), strict=True):
            metric.assert_same(ours, first_of_all)


@pytest.mark.parametrize("rows", [100, 3000, 40_000, LARGE])
def test_auc_is_exact_on_every_machine(rows, machines):
    logs = [workloads.make(name, rows) for name in ("ctr", "rare", "tied", "outliers")]
    logs += [hard_keys.make("nested_clusters", rows, dtype) for dtype in "hqd"]
    expected = [float(exact_auc(*log)) for log in logs]
    for machine in machines():
        assert [cm.auc(*log) for log in logs] == expected, machine


@pytest.mark.parametrize("kernel", ["count_pairs", "rank", "survey", "probability_sums"])
def test_threads_find_the_same_first_fault_as_the_reference(kernel):
    rng = np.random.default_rng(0)
    good = np.array([*workloads.make("ctr", LARGE), workloads.weights(LARGE)])
    options = (False, 1e-15) if kernel == "probability_sums" else ()
    for spoilt in [(0,), (1,), (2,), (1, 2), (0, 1, 2)] * 2:
        columns = good.copy()
        for column in spoilt:
            rows = [*rng.integers(LARGE, size=2), LARGE - 1]
            columns[column, rows] = rng.permutation([np.nan, -1, np.inf])
        faults = []
        for module in (_core, reference):
            with pytest.raises(Fault) as caught:
                getattr(module, kernel)(*columns, *options)
            faults.append(caught.value.args)
        assert faults[0] == faults[1]


@pytest.mark.parametrize(
    "metric", [metric for metric in METRICS if -1 in metric.bad_labels], ids=name_of
)
def test_labels_mixed_across_threads_are_refused(metric):
    labels = np.ones(LARGE, np.int8)
    labels[[0, -1]] = 0, -1
    with pytest.raises(cm.InputError, match=rf"\[{LARGE - 1}\] is -1"):
        metric(labels, np.zeros(LARGE), np.zeros(LARGE, int))
