"""The kernels of training runs and of field calibration, against the numpy reference."""

import numpy as np
import pytest
import workloads

import ctrmetrics as cm
from ctrmetrics._kernels import reference
from ctrmetrics._kernels.interface import (
    Clustered,
    FieldRows,
    GroupedField,
    Predictions,
    RunChances,
    Side,
    Term,
    Values,
)

if cm.backend() == "numpy":
    pytest.skip("the Rust backend is not in use", allow_module_level=True)

from ctrmetrics import _core

# More than one task, and no whole number of blocks or vectors.
ROWS = 70_003
KINDS = ("placements", "given", "log_loss", "squared_error", "probability")


def assert_alike_on_every_machine(kernel, arguments, machines, tolerance=1e-9):
    expected, first = getattr(reference, kernel)(*arguments), {}
    for machine in machines():
        actual = getattr(_core, kernel)(*arguments)
        np.testing.assert_allclose(actual, expected, rtol=tolerance, atol=1e-16, err_msg=machine)
        np.testing.assert_array_equal(actual, first.setdefault(machine.split(",")[0], actual))


def rising_groups(rng):
    """Mostly short groups, and one that is longer than many blocks."""
    starts_group = rng.random(ROWS) < 0.3
    starts_group[1000:4000] = False
    return (starts_group.cumsum() - starts_group[0]).astype(np.uint32)


def training_run(rng, clicks, offsets, *, logits, chances):
    """Return a run's predictions, and its values of each kind."""
    scores = rng.normal(clicks - 2.0)
    scores = scores if logits else workloads.sigmoid(scores).astype(np.float32)
    placements = _core.rank_slices(clicks, scores, None, offsets, placements=True)[1]
    values = {kind: Values(kind) for kind in KINDS} | {
        "placements": Values("placements", placements),
        "given": Values("given", rng.random(ROWS), rng.random(ROWS) if logits else None),
    }
    return Predictions(scores, logits, 1e-15, chances), values


def jackknife_arguments(run_counts, *, grouped, weighted):
    rng, offsets = np.random.default_rng(0), np.array([0, 517, ROWS])
    clicks = rng.random(ROWS) < 0.1
    weights, counts = (workloads.weights(ROWS), 1 + np.arange(ROWS) % 3) if weighted else [None] * 2
    rows = Clustered(clicks, weights, counts, rising_groups(rng) if grouped else None, offsets)
    by_class = np.column_stack([~clicks, clicks]) * (weights[:, None] if weighted else 1.0)
    totals = np.add.reduceat(by_class, offsets[:-1])
    clusters = np.ascontiguousarray(reference.cluster_sizes(rows, totals)[:, :3])
    models = [
        [
            training_run(rng, clicks, offsets, logits=run == 1, chances=chances)
            for run in range(count)
        ]
        for count in run_counts
        for chances in [rng.random(ROWS, np.float32) if count == 3 else None]
    ]
    terms = []
    for kind, divisor in zip(KINDS, ("class", "rows", "rows", "rows", "clicks"), strict=True):
        plus, minus = (Side(side, [run[1][kind] for run in models[side]]) for side in (0, 1))
        terms += [Term(plus, other, rng.random((2, 2)), divisor) for other in (None, minus)]
    return rows, totals, clusters, tuple([run[0] for run in runs] for runs in models), terms


@pytest.mark.parametrize(
    ("run_counts", "grouped", "weighted"),
    [((1, 1), True, False), ((3, 2), True, True), ((2, 1), False, False), ((1, 3), False, True)],
    ids=str,
)
def test_the_jackknife_of_training_runs(run_counts, grouped, weighted, machines):
    arguments = jackknife_arguments(run_counts, grouped=grouped, weighted=weighted)
    assert_alike_on_every_machine("jackknife", arguments, machines)


def test_the_jackknife_of_runs_is_that_of_their_mean_values():
    rows, totals, clusters, _, terms = jackknife_arguments((3, 1), grouped=True, weighted=False)
    of_runs = terms[2 * KINDS.index("given")]
    runs = of_runs.plus.runs
    mean = Values("given", sum(run.values for run in runs) / 3, runs[1].effects / 3)
    both = [of_runs, of_runs._replace(plus=Side(0, [mean]))]
    np.testing.assert_allclose(*_core.jackknife(rows, totals, clusters, ((), ()), both), rtol=1e-10)


@pytest.mark.parametrize("dtype", "efdq")
def test_a_score_on_an_edge_takes_the_rate_of_the_higher_bin(dtype):
    click_rates = np.array([1.0, 3.0]), np.array([0.125, 0.25, 0.5])
    runs = [RunChances(np.arange(5).astype(dtype), False, click_rates)]
    for module in (_core, reference):
        chances = module.click_chances(runs)
        assert (chances.dtype, chances.tolist()) == (np.float32, [0.125, 0.25, 0.25, 0.5, 0.5])


def test_the_mean_chances_of_runs(machines):
    rng = np.random.default_rng(1)
    scores = rng.normal(size=ROWS)
    extremes = np.where(np.abs(scores) > 3, scores * np.inf, scores).astype(np.float32)
    runs = [
        RunChances(extremes, False, (np.sort(extremes[:19]).astype(float), rng.random(20))),
        RunChances(scores, True, None),
        RunChances(rng.random(ROWS, np.float32), False, None),
    ]
    assert_alike_on_every_machine("click_chances", [runs], machines, 2e-7)


@pytest.mark.parametrize(
    ("values", "grouped", "weighted"),
    [(3, True, False), (500, True, True), (24, False, True)],
    ids=str,
)
def test_field_calibration(values, grouped, weighted, machines):
    rng = np.random.default_rng(values)
    clicks, scores = workloads.make("ctr", ROWS)
    weights, counts = (workloads.weights(ROWS), 1 + np.arange(ROWS) % 3) if weighted else [None] * 2
    # The last value has one row, and so no pairs of clusters.
    codes = np.append(rng.integers(values - 1, size=ROWS - 1), values - 1).astype(np.uint16)
    rows = FieldRows(clicks, scores, weights, False, counts, codes, values, 0.5)
    if grouped:
        offsets, (groups,) = reference.sort_by_code(codes, values, [rising_groups(rng)])
        rows = GroupedField(Clustered(clicks, weights, counts, groups, offsets), scores, False, 0.5)
    assert_alike_on_every_machine("field_sums", [rows], machines)
    arguments = rows, reference.field_sums(rows), 0.001
    assert_alike_on_every_machine("field_jackknife", arguments, machines)
