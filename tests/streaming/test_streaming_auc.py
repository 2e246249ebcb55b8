"""`StreamingAUC` and `approx_auc` against known answers and the exact AUC."""

import math

import numpy as np
import pytest
import workloads
from streams import TOO_MANY, awkward, awkward_weights, filled, in_pieces

from ctrmetrics import (
    InputError,
    StreamingAUC,
    UndefinedMetricError,
    approx_auc,
    auc,
    roc_curve,
)
from ctrmetrics.streaming import approximate

pytestmark = pytest.mark.usefixtures("backend")


@pytest.mark.parametrize(
    ("shards", "expected"),
    [
        ([([0, 1, 0, 1], [0.001, 0.002, 0.003, 0.004])], 3 / 4),
        ([([0], [-2]), ([0], [0.9]), ([1], [1.5]), ([1], [3])], 1),
        ([([0, 1], [0.1, 0.2]), ([0, 1], [0.6, 0.7])], 3 / 4),
        ([([0, 1], [0.1, 0.2]), ([0, 0], [0.5, 0.6])], 1 / 3),
        ([([1], [0.0]), ([0], [-0.0])], 1 / 2),
        ([([0], [0.25]), ([1], [math.nextafter(0.25, 1)])], 1),
        ([([0, 1], [-np.inf, np.inf]), ([0, 1], [np.inf, 0.5])], 5 / 8),
    ],
    ids=["small", "scale", "shards", "click-free", "zeros", "neighbours", "infinite"],
)
def test_known_answers(shards, expected):
    updated, merged = StreamingAUC(), StreamingAUC()
    for shard in shards:
        updated.update(*shard)
        merged.merge(filled(*shard))
    assert updated.compute() == merged.compute() == expected
    assert updated.bounds() == (expected, expected)


def test_one_class_is_undefined():
    clicks = filled([1, 1], [0.1, 0.2])
    with pytest.raises(UndefinedMetricError, match="every row is a click"):
        clicks.compute()
    assert clicks.compute(if_undefined=-1) == -1
    assert repr(clicks) == "<StreamingAUC: 2 rows, 2 clicks>"


def test_it_is_exact_up_to_16384_scores():
    rng = np.random.default_rng(0)
    distinct = np.r_[rng.random(TOO_MANY - 2001), 0.3 + np.arange(2000) * 2.0**-54]
    labels, scores = rng.random(2 * len(distinct)) < 0.3, np.tile(distinct, 2)
    sketch = filled(labels, scores)
    assert sketch.bounds() == (auc(labels, scores),) * 2
    sketch.update([1], [2.0])
    low, high = sketch.bounds()
    assert low < auc(np.r_[labels, True], np.r_[scores, 2]) < high


@pytest.mark.parametrize("seed", range(24))
def test_bounds_hold_the_exact_auc_and_pieces_give_the_same_bytes(seed):
    labels, scores = awkward(seed)
    sketch = filled(labels, scores)
    low, high = sketch.bounds()
    assert low <= auc(labels, scores) <= high
    assert sketch.compute() == pytest.approx((low + high) / 2, abs=1e-15)
    assert in_pieces(seed, labels, scores).to_bytes() == sketch.to_bytes()


@pytest.mark.parametrize("seed", range(12))
def test_weighted_bounds_hold_the_exact_auc(seed):
    labels, scores = awkward(seed, 40_000 if seed % 3 else 900)
    weights = awkward_weights(seed, len(labels))
    sketch = in_pieces(seed, labels, scores, weights)
    low, high = sketch.bounds()
    assert 0 <= low <= auc(labels, scores, sample_weight=weights) <= high <= 1
    assert sketch.compute() == pytest.approx(filled(labels, scores, weights).compute(), abs=1e-12)
    assert sketch.rows == pytest.approx(math.fsum(weights), rel=1e-12)


def test_the_bounds_are_reached():
    """In each of many far-apart buckets, a click lies just above or just below a non-click."""
    lower = np.linspace(0.1, 0.4, TOO_MANY).astype(np.float32).astype(np.float64)
    scores, labels = np.r_[lower, np.nextafter(lower, 1)], np.arange(2 * TOO_MANY) >= TOO_MANY
    assert filled(labels, scores).bounds() == (auc(~labels, scores), auc(labels, scores))


@pytest.mark.parametrize("default", [0.0, 1.0])
def test_zero_and_one_share_a_bucket_with_nothing(default):
    labels, scores = workloads.make("ctr", 40_000)
    scores[::2] = default
    low, high = filled(labels, scores).bounds()
    assert high - low < 2e-5


@pytest.mark.parametrize("name", [name for name in workloads.NAMES if name != "spike"])
def test_bounds_are_narrow(name):
    low, high = filled(*workloads.make(name, 100_000, np.float64)).bounds()
    assert (high - low) / 2 < 2e-5


def test_bytes_do_not_depend_on_dtype():
    labels, scores = workloads.make("logits", 30_000)
    assert filled(labels, scores).to_bytes() == filled(labels * 1.0, scores.tolist()).to_bytes()
    ranks = np.argsort(scores)
    dtypes = np.uint16, np.int32, np.int64, np.uint64, np.float32, np.float64
    assert len({filled(labels, ranks.astype(dtype)).to_bytes() for dtype in dtypes}) == 1


def test_integer_weights_repeat_rows_and_join_unweighted_ones():
    labels, scores = workloads.make("ctr", 30_000)
    repeats = np.where(np.arange(30_000) < 20_000, 1, np.arange(30_000) % 4)
    expected = filled(labels.repeat(repeats), scores.repeat(repeats))
    plain, weighted = (labels[:20_000], scores[:20_000]), (labels, scores, repeats)
    weighted = [column[20_000:] for column in weighted]
    for first, second in (plain, weighted), (weighted, plain):
        updated = filled(*first)
        updated.update(*second)
        for sketch in updated, filled(*first).merge(filled(*second)):
            assert sketch.compute() == pytest.approx(expected.compute(), abs=1e-12)
            assert (sketch.rows, sketch.positives) == (expected.rows, expected.positives)


def test_many_equal_weights_do_not_drift():
    rows = 900_000
    sketch = filled(np.arange(rows) % 9 == 0, np.zeros(rows), np.full(rows, 0.1))
    assert (sketch.rows, sketch.positives) == pytest.approx((90_000, 10_000), rel=1e-13)


@pytest.mark.parametrize("score", [2**53 + 1, -(2**53) - 1, 2**63 - 1, 2**64 - 1])
def test_an_integer_that_float64_cannot_hold_is_refused(score):
    sketch = filled([0, 1], np.array([-(2**63), 2**62 + 2**10]))
    with pytest.raises(InputError, match=rf"y_score\[1\] is {score}, which a float64 cannot hold"):
        sketch.update([0, 1], [1, score])
    assert sketch.rows == 2


@pytest.mark.parametrize("rows", [100, 20_000])
def test_counts_stay_exact_up_to_the_limit(rows):
    labels, scores = workloads.make("ctr", rows, np.float64)
    sketch = filled(labels, scores)
    expected, doublings = (sketch.compute(), sketch.bounds()), 62 - rows.bit_length()
    for _ in range(doublings):
        sketch.merge(sketch)
    sketch = StreamingAUC.from_bytes(sketch.to_bytes())
    sketch.update(labels, scores)
    assert sketch.rows == rows * (2**doublings + 1)
    assert sketch.positives == int(labels.sum()) * (2**doublings + 1)
    assert (sketch.compute(), sketch.bounds()) == expected
    with pytest.raises(OverflowError, match="2\\^62 rows"):
        sketch.merge(sketch)


def test_weights_cannot_overflow_by_merging():
    sketch = filled([0, 1], [0.1, 0.2], [1e280, 1e280])
    for _ in range(61):
        sketch.merge(sketch)
    sketch.update([1], [0.3])  # past the limit of merges
    assert StreamingAUC.from_bytes(sketch.to_bytes()).compute() == 1
    with pytest.raises(OverflowError):
        sketch.merge(sketch)


def test_the_curve_of_few_scores_is_the_exact_one():
    labels, scores = workloads.make("rounded", 5000)
    for max_points in None, 5000:
        found = filled(labels, scores).roc_curve(max_points)
        np.testing.assert_array_equal(found, roc_curve(labels, scores))
    assert len(filled(labels, scores).roc_curve(max_points=20).fpr) <= 20
    with pytest.raises(ValueError, match="max_points"):
        filled(labels, scores).roc_curve(max_points=1)


@pytest.mark.parametrize("seed", range(12))
def test_each_point_of_the_curve_is_true_of_its_threshold(seed):
    labels, scores = awkward(seed)
    curve = filled(labels, scores).roc_curve()
    for rates, chosen in (curve.tpr, labels), (curve.fpr, ~labels):
        rising = np.sort(scores[chosen]).astype(np.float64)
        at_least = len(rising) - np.searchsorted(rising, curve.thresholds[1:])
        np.testing.assert_array_equal(rates, np.r_[0, at_least / len(rising)])


def test_ipinyou(real_data):
    labels, _, scores = np.loadtxt(real_data / "ipinyou_predictions.txt", unpack=True)
    sketch = filled(labels, scores)
    low, high = sketch.bounds()
    assert low <= 0.6044485614834636 <= high < low + 1e-4
    assert sketch.compute() == pytest.approx(0.6044485614834636, abs=1e-6)


class TestApproxAuc:
    @pytest.fixture(autouse=True)
    def _use_the_sketch_at_any_size(self, monkeypatch):
        monkeypatch.setattr(approximate, "MIN_ROWS", 0)

    @pytest.mark.parametrize("seed", range(100, 116))
    def test_it_keeps_its_promise(self, seed):
        labels, scores = awkward(seed)
        weights = awkward_weights(seed, len(labels)) if seed % 2 else None
        exact = auc(labels, scores, sample_weight=weights)
        assert approx_auc(labels, scores, sample_weight=weights) == pytest.approx(exact, abs=1e-4)

    def test_narrow_bounds_need_no_second_look(self):
        labels, scores = workloads.make("ctr", 50_000)
        assert approx_auc(labels, scores) == filled(labels, scores).compute() != auc(labels, scores)

    def test_a_crowded_bucket_gets_a_second_look(self):
        labels, scores = workloads.make("ctr", 50_000, np.float64)
        scores[::2] = 0.1 + 1e-12 * labels[::2]
        assert abs(filled(labels, scores).compute() - auc(labels, scores)) > 0.1
        assert approx_auc(labels, scores) == auc(labels, scores)

    def test_it_takes_what_auc_takes(self):
        assert approx_auc([0, 1], np.array([2**53, 2**53 + 1])) == 1
        assert approx_auc([0, 0], [0.1, 0.2], if_undefined=-1) == -1
        with pytest.raises(InputError, match=r"y_score\[1\] is NaN"):
            approx_auc([0, 1], [0.1, np.nan])


@pytest.mark.parametrize("click_is_higher", [False, True])
def test_a_bucket_with_room_for_just_two_scores_is_in_doubt(click_is_higher):
    # Twice as many neighbouring floats as there are buckets, of which each then holds a pair.
    scores = (np.float32(0.25).view(np.int32) + np.arange(2**19, dtype=np.int32)).view(np.float32)
    labels = np.resize([not click_is_higher, click_is_higher], len(scores))
    state = StreamingAUC()
    state.update(labels, scores)
    low, high = state.bounds()
    assert low <= 0.5 + (1 if click_is_higher else -1) / len(scores) <= high
