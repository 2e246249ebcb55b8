"""Small ranking problems with answers worked out on paper, each a fault seen in other libraries."""

from itertools import permutations

import numpy as np
import pytest
import workloads
from definitions import pair_by_pair_auc, sorted_walk_auc

import ctrmetrics as cm

pytestmark = pytest.mark.usefixtures("backend")

INF = np.inf


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(
    ("labels", "scores", "expected"),
    [
        pytest.param([0, 0, 1, 1], [0.5] * 4, 1 / 2, id="constant"),
        pytest.param([1, 0], [0.0, -0.0], 1 / 2, id="signed zero"),
        pytest.param([1, 0, 0, 1], [0.8, 0.8, 0.2, 0.5], 5 / 8, id="top tied"),
        pytest.param([0, 1, 0, 1], [20, 25, 30, 35], 3 / 4, id="past a sigmoid's range"),
        pytest.param([0, 1, 0, 1], [-INF, INF, INF, 0.5], 5 / 8, id="infinite"),
        pytest.param([1, 1, 0, 0], [0.1, 0.2, 0.3, 0.4], 0, id="never flipped"),
    ],
)
def test_auc(labels, scores, expected, dtype):
    assert cm.auc(labels, np.array(scores, dtype)) == expected


def test_ties_do_not_depend_on_row_order():
    for rows in permutations(zip([1, 0, 0, 1, 0], [0.3, 0.7, 0.3, 0.7, 0.1], strict=True)):
        assert cm.auc(*zip(*rows, strict=True)) == 2 / 3


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
@pytest.mark.parametrize("low", [0.25, 0.0, -1.0])
def test_neighbouring_floats_do_not_tie(low, dtype):
    assert cm.auc([0, 1], np.array([low, np.nextafter(dtype(low), dtype(1))], dtype)) == 1


@pytest.mark.parametrize(
    "scores",
    [
        np.array([2**53, 2**53 + 1]),
        np.array([-(2**63), 1 - 2**63]),
        np.array([2**63 - 1, 2**63], np.uint64),
        [2**64 - 2, 2**64 - 1],
    ],
)
def test_large_integers_do_not_tie(scores):
    assert cm.auc([0, 1], scores) == cm.average_precision([0, 1], scores) == 1


def test_more_pairs_than_32_bits_hold():
    repeats = [40_000, 30_000, 35_000, 35_000]
    labels, scores = np.repeat([1, 1, 0, 0], repeats), np.repeat([0.9, 0.1, 0.5, 0.05], repeats)
    assert cm.auc(labels, scores) == 11 / 14


def test_float32_weights_are_summed_in_float64():
    found = cm.auc([1, 0, 0], [0.5, 0.1, 0.9], sample_weight=np.float32([1, 2**24, 1]))
    assert found == pytest.approx(16777216 / 16777217, abs=1e-15)


def test_weighted_auc_of_a_perfect_model_is_exactly_one():
    assert cm.auc([1, 1, 0, 0], [0.9, 0.8, 0.2, 0.1], sample_weight=[0.1, 0.7, 0.2, 0.7]) == 1


def test_zero_weight_on_the_top_row():
    rows, weights = ([0, 1, 0, 1], [0.9, 0.7, 0.5, 0.3]), [0, 1, 1, 1]
    assert cm.auc(*rows, sample_weight=weights) == 1 / 2
    assert cm.average_precision(*rows, sample_weight=weights) == pytest.approx(5 / 6)


@pytest.mark.parametrize("seed", range(10))
def test_weighted_auc_is_the_share_of_pairs_won(seed):
    labels, scores = workloads.make("ctr", 40, seed=seed)
    scores, weights = scores.round(1), workloads.weights(40, seed=seed) ** 8
    expected = pair_by_pair_auc(labels.tolist(), scores.tolist(), weights.tolist())
    found = cm.auc(labels, scores, sample_weight=weights)
    assert found == pytest.approx(float(expected), rel=1e-13, abs=0)


def test_average_precision():
    assert cm.average_precision([0, 1, 0, 1], [-INF, INF, INF, 0.5]) == pytest.approx(7 / 12)
    assert cm.average_precision([1, 0, 0, 0, 0], [0.2] * 5) == pytest.approx(1 / 5)


def test_partial_auc():
    rows = [1, 0, 1, 0], [0.9, 0.6, 0.4, 0.2]
    assert cm.auc(*rows, max_fpr=1 / 4) == pytest.approx(5 / 7)
    assert cm.auc(*rows, max_fpr=1) == 3 / 4


@pytest.mark.parametrize("max_fpr", [0, -0.1, 1.1, np.nan])
def test_max_fpr_must_be_a_rate(max_fpr):
    with pytest.raises(ValueError, match="max_fpr"):
        cm.auc([0, 1], [0.1, 0.2], max_fpr=max_fpr)


def test_sorted_walk_agrees_when_nothing_ties():
    labels, scores = workloads.make("ctr", 5000, np.float64)
    assert len(set(scores)) == len(scores)
    assert cm.auc(labels, scores) == sorted_walk_auc(labels, scores)


def test_ties_give_the_mean_of_the_sorted_walks_best_and_worst():
    labels, scores = workloads.make("tied", 5000)
    worst, best = (
        sorted_walk_auc(labels[order], scores[order])
        for order in (np.argsort(labels), np.argsort(~labels))
    )
    assert best - worst > 0.5
    assert cm.auc(labels, scores) == pytest.approx((best + worst) / 2)


def test_roc_curve_starts_at_the_origin_when_the_top_score_is_tied():
    fpr, tpr, thresholds = cm.roc_curve([1, 0, 0, 1], [0.8, 0.8, 0.2, 0.5])
    assert fpr.tolist() == [0, 0.5, 0.5, 1]
    assert tpr.tolist() == [0, 0.5, 1, 1]
    assert thresholds.tolist() == [INF, 0.8, 0.5, 0.2]


@pytest.mark.parametrize("max_points", [2, 3, 200])
@pytest.mark.parametrize("name", ["ctr", "rare", "spike", "tied"])
@pytest.mark.parametrize("curve", [cm.roc_curve, cm.pr_curve])
def test_thinning_keeps_the_ends_and_only_real_points(curve, name, max_points):
    rows = workloads.make(name, 20_000)
    whole, thin = np.array(curve(*rows)), np.array(curve(*rows, max_points=max_points))
    kept = np.flatnonzero(np.isin(whole[2], thin[2]))
    assert len(kept) <= max_points
    assert (kept[0], kept[-1]) == (0, whole.shape[1] - 1)
    np.testing.assert_array_equal(thin, whole[:, kept])


@pytest.mark.parametrize("name", ["ctr", "rare", "spike"])
def test_thinning_leaves_out_no_long_stretch_of_the_curve(name):
    rows = workloads.make(name, 20_000)
    whole, thin = cm.roc_curve(*rows), cm.roc_curve(*rows, max_points=100)
    along = whole.fpr + whole.tpr
    before = thin.fpr + thin.tpr
    gaps = along - before[np.searchsorted(before, along, side="right") - 1]
    # The curve is at most 2 long, and one click of few is a step that nothing can split.
    assert gaps.max() < 2 * 2 / 100 + 1 / rows[0].sum()


def test_a_curve_needs_room_for_its_ends():
    with pytest.raises(ValueError, match="max_points must be at least 2"):
        cm.roc_curve([0, 1], [0.1, 0.2], max_points=1)


@pytest.mark.parametrize("label", [2, -2, 256, 257, 2**32, -(2**63)])
def test_a_wide_label_is_not_judged_by_its_low_bits(backend, label):
    with pytest.raises(cm.InputError, match=r"y_true\[1\]"):
        cm.auc(np.array([0, label, 1]), [0.1, 0.2, 0.3])


def test_a_perfect_ranking_has_an_average_precision_of_exactly_one(backend):
    for clicks in range(1, 60):
        labels = np.arange(100) < clicks
        assert cm.average_precision(labels, -np.arange(100)) == 1
