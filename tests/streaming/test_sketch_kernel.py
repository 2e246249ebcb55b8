"""The Rust sketch against the reference, on every path that a batch can take."""

import numpy as np
import pytest
import workloads
from streams import SHAPES, awkward, awkward_weights, filled

import ctrmetrics
from ctrmetrics import InputError, StreamingAUC, use_backend

# Counted on all threads, into tables of their own.
LARGE = 2**20 + 12_345

pytestmark = [
    pytest.mark.parametrize("backend", ["rust"], indirect=True),
    pytest.mark.usefixtures("backend"),
]


def on_reference(*batch):
    with use_backend("numpy"):
        return filled(*batch)


@pytest.fixture
def threads():
    before = ctrmetrics.get_num_threads()
    yield ctrmetrics.set_num_threads
    ctrmetrics.set_num_threads(before)


@pytest.mark.parametrize("seed", range(200, 230))
def test_awkward_scores_give_the_bytes_of_the_reference(seed):
    batch = awkward(seed, 50_000)
    assert filled(*batch).to_bytes() == on_reference(*batch).to_bytes()


@pytest.mark.parametrize("seed", range(200, 210))
def test_weights_give_the_curve_of_the_reference(seed):
    batch = awkward(seed, 50_000)
    batch += (awkward_weights(seed, len(batch[0])),)
    found, expected = filled(*batch), on_reference(*batch)
    np.testing.assert_array_equal(found.roc_curve().thresholds, expected.roc_curve().thresholds)
    np.testing.assert_allclose(found.roc_curve()[:2], expected.roc_curve()[:2], rtol=0, atol=1e-12)
    assert found.bounds() == pytest.approx(expected.bounds(), abs=1e-12)


@pytest.mark.parametrize("name", SHAPES)
def test_a_large_batch_gives_the_bytes_of_the_reference(name, threads):
    # The reference is slow, so it counts the rows once and merges.
    labels, scores = workloads.make(name, 2**16)
    expected = on_reference(labels, scores)
    for _ in range(4):
        expected.merge(expected)
    threads(3)
    assert filled(labels.repeat(16), scores.repeat(16)).to_bytes() == expected.to_bytes()


@pytest.mark.parametrize("earlier", ["tied", "narrow", "exponents"])
def test_a_large_batch_joins_earlier_rows(earlier):
    first, second = workloads.make(earlier, 30_000), workloads.make("ctr", LARGE, np.float64)
    sketch = filled(*first)
    sketch.update(*second)
    assert sketch.to_bytes() == filled(*second).merge(filled(*first)).to_bytes()


def test_weighted_bytes_do_not_depend_on_threads(threads):
    batch = [
        np.tile(column, 50) for column in (*workloads.make("ctr", 10**5), workloads.weights(10**5))
    ]
    states = set()
    for count in 1, 3:
        threads(count)
        states.add(filled(*batch).to_bytes())
    (state,) = states
    once = filled(*(column[: 10**5] for column in batch))
    assert StreamingAUC.from_bytes(state).compute() == pytest.approx(once.compute(), abs=1e-12)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(
    ("column", "value", "kind"),
    [(0, 2, "label"), (0, -1, "mixed_labels"), (1, np.nan, "missing"), (2, np.inf, "weight")],
)
def test_a_bad_row_in_a_large_batch_adds_nothing(column, value, kind, dtype):
    first = workloads.make("outliers", 30_000)
    sketch = filled(*first)
    columns = [np.resize(values, LARGE).astype(dtype) for values in (*first, 1)]
    columns[column][[700_000, -1]] = value
    with pytest.raises(InputError) as caught:
        sketch.update(*columns[: max(2, column + 1)])
    assert (caught.value.kind, caught.value.row) == (kind, 700_000)
    assert sketch.to_bytes() == filled(*first).to_bytes()
