"""What every accumulator promises. A new one joins by adding a line to `ACCUMULATORS`."""

import copy
import dataclasses
import pickle
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
import pytest
import workloads
from streams import filled, in_pieces

import ctrmetrics
from ctrmetrics import InputError, StreamingAUC, StreamingMetrics, UndefinedMetricError

ACCUMULATORS = {
    "auc": StreamingAUC,
    "metrics": StreamingMetrics,
    "logits": partial(StreamingMetrics, logits=True),
}

pytestmark = pytest.mark.usefixtures("backend")


@pytest.fixture(params=ACCUMULATORS)
def make(request):
    return ACCUMULATORS[request.param]


@pytest.fixture(params=[300, 20_000], ids=["exact", "bucketed"])
def batch(request):
    return workloads.make("ctr", request.param, np.float64)


def numbers(accumulator):
    """All that the accumulator reports."""
    result = accumulator.compute()
    values = dataclasses.astuple(result) if dataclasses.is_dataclass(result) else [result]
    reported = [value for value in values if isinstance(value, int | float)]
    return [*reported, accumulator.rows, accumulator.positives, *accumulator.bounds()]


def assert_same(found, expected):
    assert numbers(found) == pytest.approx(numbers(expected), rel=1e-12)


def test_every_public_accumulator_is_listed():
    public = {getattr(ctrmetrics, name) for name in ctrmetrics.__all__}
    assert {kind for kind in public if hasattr(kind, "merge")} == {
        type(make()) for make in ACCUMULATORS.values()
    }


@pytest.mark.parametrize("weighted", [False, True])
def test_batches_and_merges_do_not_matter(make, batch, weighted):
    columns = (*batch, workloads.weights(len(batch[0]))) if weighted else batch
    for seed in range(2):
        assert_same(in_pieces(seed, *columns, make=make), filled(*columns, make=make))


def test_merge_returns_itself_and_leaves_the_other(make, batch):
    first, second = filled([0, 1], [0.1, 0.2], make=make), filled(*batch, make=make)
    before = second.to_bytes()
    assert first.merge(second) is first
    first.update(*batch)
    assert second.to_bytes() == before


def test_merging_with_itself_counts_every_row_twice(make, batch):
    once = filled(*batch, make=make)
    assert_same(once.merge(once), filled(*(np.tile(column, 2) for column in batch), make=make))


def test_nothing_changes_nothing(make, batch):
    accumulator = filled(*batch, make=make)
    before = accumulator.to_bytes()
    accumulator.update([], [])
    accumulator.update([], [], [])
    numbers(accumulator.merge(make()))
    assert accumulator.to_bytes() == make().merge(accumulator).to_bytes() == before


def test_reset_forgets_rows_weights_and_labels(make, batch):
    accumulator = filled([-1, 1], [0.3, 0.2], [0.5, 2], make=make)
    accumulator.reset()
    assert accumulator.to_bytes() == make().to_bytes()
    accumulator.update(*batch)
    assert accumulator.to_bytes() == filled(*batch, make=make).to_bytes()


@pytest.mark.parametrize(
    "restore",
    [
        lambda kept: type(kept).from_bytes(kept.to_bytes()),
        lambda kept: pickle.loads(pickle.dumps(kept)),
        copy.copy,
    ],
    ids=["bytes", "pickle", "copy"],
)
@pytest.mark.parametrize("weighted", [False, True])
def test_a_restored_state_goes_on_by_itself(make, batch, restore, weighted):
    weights = workloads.weights(len(batch[0])) if weighted else None
    original = filled(*batch, weights, make=make)
    before = original.to_bytes()
    restored = restore(original)
    assert restored.to_bytes() == before
    restored.update(*batch)
    assert original.to_bytes() == before
    original.update(*batch)
    assert_same(restored, original)


@pytest.mark.parametrize(
    ("column", "value", "kind"),
    [(0, 2, "label"), (0, -1, "mixed_labels"), (1, np.nan, "missing"), (2, -1, "weight")],
)
def test_a_bad_row_adds_nothing(make, batch, column, value, kind):
    accumulator = filled([0, 1], [0.1, 0.2], make=make)
    before = accumulator.to_bytes()
    columns = [values.astype(float) for values in (*batch, np.ones(len(batch[0])))]
    columns[column][-1] = value
    with pytest.raises(InputError) as caught:
        accumulator.update(*columns[: max(2, column + 1)])
    assert (caught.value.kind, caught.value.row) == (kind, len(batch[0]) - 1)
    assert accumulator.to_bytes() == before


@pytest.mark.parametrize(("first", "second"), [(0, -1), (-1, 0), (-1, False)])
def test_the_label_rule_holds_across_batches_bytes_and_merges(make, first, second):
    accumulator = pickle.loads(pickle.dumps(filled([first], [0.5], make=make)))
    accumulator.update([1], [0.5])
    later = np.array([1, 1, second], type(second)), [0.1, 0.2, 0.3]
    with pytest.raises(InputError, match=r"y_true\[2\] .* all 0 or all -1"):
        accumulator.update(*later)
    with pytest.raises(ValueError, match="labelled 0 with non-clicks labelled -1"):
        accumulator.merge(filled(*later, make=make))
    assert accumulator.rows == 2


def test_a_weight_of_zero_deletes_the_row(make, batch):
    labels, scores = batch
    kept = (scores > 0.1) & (scores < 0.3)
    assert_same(
        filled(labels, scores, kept, make=make),
        filled(labels[kept], scores[kept], np.ones(kept.sum()), make=make),
    )


def test_bounds_and_curve_need_both_classes(make):
    for accumulator, reason in (make(), "no rows"), (filled([0], [0.5], make=make), "no clicks"):
        for method in accumulator.bounds, accumulator.roc_curve:
            with pytest.raises(UndefinedMetricError, match=reason):
                method()


def test_threads_lose_no_update(make, batch):
    shared = make()

    def work(piece):
        shared.update(*(column[piece::12] for column in batch))
        return shared.to_bytes()

    with ThreadPoolExecutor(4) as pool:
        snapshots = list(pool.map(work, range(12)))
    assert_same(shared, filled(*batch, make=make))
    assert max(type(shared).from_bytes(snapshot).rows for snapshot in snapshots) == len(batch[0])


def interrupted(call, steps):
    """Run `call` with a Ctrl-C after this many of our lines, and tell whether it got that far."""
    remaining = iter(range(steps))

    def trace(frame, event, argument):
        if not frame.f_globals["__name__"].startswith("ctrmetrics."):
            return None
        if next(remaining, None) is None:
            raise KeyboardInterrupt
        return trace

    previous = sys.gettrace()
    sys.settrace(trace)
    try:
        call()
    except KeyboardInterrupt:
        return True
    finally:
        sys.settrace(previous)
    return False


@pytest.mark.parametrize("verb", ["update", "merge"])
def test_ctrl_c_leaves_the_state_before_or_after(make, verb):
    first, second = ([0, 1], [0.1, 0.2]), (np.array([1, 0]), np.array([0.3, 0.4]))
    arguments = second if verb == "update" else [filled(*second, make=make)]
    states = []
    while True:
        accumulator = filled(*first, make=make)
        if not interrupted(partial(getattr(accumulator, verb), *arguments), len(states)):
            break
        states.append(accumulator.to_bytes())
    assert set(states) == {filled(*first, make=make).to_bytes(), accumulator.to_bytes()}


def test_only_its_own_kind_merges(make):
    for other in [*(other() for other in ACCUMULATORS.values() if other is not make), b"CTRS"]:
        with pytest.raises((TypeError, ValueError), match="cannot merge"):
            make().merge(other)
