"""The kernels of variances and of field calibration, against the numpy reference."""

from itertools import pairwise, product

import numpy as np
import pytest
import workloads

import ctrmetrics as cm
from ctrmetrics._kernels import reference
from ctrmetrics._kernels.interface import (
    Clustered,
    FieldRows,
    GroupedField,
    ListRows,
    Predictions,
    RunChances,
    Side,
    Term,
    Values,
)
from ctrmetrics._kernels.placements import pack_placements, unpack_placements

if cm.backend() == "numpy":
    pytest.skip("the Rust backend is not in use", allow_module_level=True)

from ctrmetrics import _core

# More than one task, and no whole number of blocks or vectors.
ROWS = 70_003
KINDS = ("placements", "given", "log_loss", "squared_error", "probability")


def assert_alike_on_every_machine(kernel, arguments, machines, tolerance=1e-9, atol=1e-16):
    expected, first = getattr(reference, kernel)(*arguments), {}
    for machine in machines():
        actual = getattr(_core, kernel)(*arguments)
        np.testing.assert_allclose(actual, expected, rtol=tolerance, atol=atol, err_msg=machine)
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


def awkward_clusters(weighted):
    """Clusters that end at, before and after the ends of blocks and of tasks."""
    rng = np.random.default_rng(2)
    lengths = [
        1,
        255,
        256,
        257,
        1,
        1,
        63,
        64,
        65,
        512,
        65_536,
        3,
        140_000,
        *rng.integers(1, 9, 900),
    ]
    groups = np.arange(len(lengths), dtype=np.uint32).repeat(lengths)
    clicks = rng.random(len(groups)) < rng.choice([0, 0.02, 0.5, 1], len(lengths))[groups]
    clicks[:300] = np.arange(300) % 7 == 0
    weights = workloads.weights(len(groups)) if weighted else None
    offsets = np.array([0, 0, 100, 100 + 256, 30_000, 210_000, len(groups)])
    by_class = np.column_stack([~clicks, clicks]) * (weights[:, None] if weighted else 1.0)
    totals = np.array([by_class[start:end].sum(axis=0) for start, end in pairwise(offsets)])
    return Clustered(clicks, weights, None, groups, offsets), totals


@pytest.mark.parametrize("weighted", [False, True])
def test_clusters_of_awkward_lengths(weighted, machines):
    rows, totals = awkward_clusters(weighted)
    rng, size = np.random.default_rng(3), len(rows.clicks)
    for clustered in (rows, rows._replace(groups=None)):
        assert_alike_on_every_machine("cluster_sizes", [clustered, totals], machines)
    assert_alike_on_every_machine("mixed_groups", [rows], machines)

    # The rows are only a part of their slices, so that no cluster holds a whole class.
    terms = [
        Term(Side(0, [Values("given", rng.random(size))]), None, rng.random(totals.shape), divisor)
        for divisor in ("class", "rows", "clicks")
    ]
    arguments = rows, totals + 5, np.full((len(totals), 3), 9.0), ((), ()), terms
    assert_alike_on_every_machine("jackknife", arguments, machines)
    field = GroupedField(rows, rng.random(size, np.float32), False, 0.25)
    assert_alike_on_every_machine("field_sums", [field], machines)
    arguments = field, reference.field_sums(field), 0.01
    assert_alike_on_every_machine("field_jackknife", arguments, machines, 1e-7)

    starts, ends, _ = reference.mixed_groups(rows)
    positions = rng.random((2, size), np.float32)
    for predictions in ([], [Predictions(field.scores, False, 1e-15)] * 2):
        arguments = starts, ends, rows.clicks, rows.weights, predictions, *positions
        assert_alike_on_every_machine("effect_variances", arguments, machines)
    counts = 1 + np.arange(size) % 3 if weighted else None
    clusters = rng.integers(2, size=size, dtype=np.uint8)
    by_row = ListRows(rows.clicks, *positions, rows.weights, counts, clusters)
    arguments = starts, ends, rng.random((len(starts), 3)), by_row
    assert_alike_on_every_machine("split_lists", arguments, machines, 1e-7)


def test_the_rows_of_a_list_in_one_cluster_add_up_to_its_deviation_times_its_scale():
    rng = np.random.default_rng(4)
    weights, terms = rng.random(30), np.array([[-2.0, 0.25, 3.0]])
    by_row = ListRows(rng.random(30), rng.random(30, np.float32), None, weights, None, np.ones(30))
    for module in (_core, reference):
        values = module.split_lists(np.array([5]), np.array([25]), terms, by_row)
        assert values @ weights == pytest.approx(0.75)
        assert not values[:5].any() | values[25:].any()


@pytest.mark.parametrize("module", [_core, reference])
def test_the_running_mean_of_training_runs(module):
    runs = np.random.default_rng(5).random((4, 2, ROWS))
    midranks, placements = runs[0, 0].astype(np.float32), pack_placements(*runs[0])
    for count, run in enumerate(runs[1:], 2):
        module.update_means(midranks, run[0].astype(np.float32), count)
        module.update_means(placements, pack_placements(*run), count)
    np.testing.assert_allclose(midranks, runs[:, 0].mean(axis=0), atol=2e-7)
    shares = unpack_placements(placements)
    for share, expected, bits in zip(shares, runs.mean(axis=0), (39, 23), strict=True):
        np.testing.assert_allclose(share, expected, rtol=0, atol=2 * 2.0**-bits)


def test_extreme_and_nearly_equal_probabilities_in_a_difference_of_log_losses(machines):
    rng = np.random.default_rng(6)
    levels = np.array([0, 1e-300, 1e-20, 1e-12, 0.2499, 0.2501, 0.5, 1 - 1e-12, 1])
    pairs = [*product(levels, levels), *((p, p * (1 + 1e-4)) for p in levels[3:-2])]
    # Each pair of probabilities is a slice, with one click and one non-click.
    new, old = np.transpose(pairs).repeat(2, axis=1)
    rows = Clustered(np.arange(len(new)) % 2 == 1, None, None, None, 2 * np.arange(len(pairs) + 1))
    models = [Predictions(new, False, 1e-15)], [Predictions(old, False, 1e-15)]
    sides = (Side(model, [Values("log_loss")]) for model in (0, 1))
    term = Term(*sides, np.zeros((len(pairs), 2)), "rows")
    arguments = rows, 2 + rng.random((len(pairs), 2)), np.full((len(pairs), 3), 9.0), models, [term]
    assert_alike_on_every_machine("jackknife", arguments, machines, 1e-8, atol=1e-14)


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
