"""The extension's sums over clusters against the reference's, on enough rows for threads."""

import numpy as np
import pytest
import workloads

import ctrmetrics
from ctrmetrics import _kernels
from ctrmetrics._kernels import reference

ROWS = 150_000


@pytest.fixture(autouse=True)
def _needs_the_extension():
    if ctrmetrics.backend() != "rust":
        pytest.skip("the numpy backend is the reference")


@pytest.mark.parametrize("shape", [None, *workloads.GROUP_SHAPES])
@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("paired", [False, True])
def test_sums_match_the_reference(shape, weighted, paired):
    clicks, values = workloads.make("ctr", ROWS, np.float64)
    base = workloads.make("ctr", ROWS, np.float64, seed=1)[1] if paired else None
    weights = offsets = None
    if weighted:
        weights = workloads.weights(ROWS, np.float32)
        weights[::3], values[::3] = 0, np.nan
    if shape:
        offsets = reference.group_rows(workloads.groups(shape, ROWS))[1]
    layout = clicks, weights, offsets, reference.survey(clicks, clicks, weights)[:2]
    for name, more in (("census", ()), ("moments", (values, base, (0.1, -0.2, 0.3)))):
        found, expected = (getattr(k, name)(*layout, *more) for k in (_kernels.active(), reference))
        np.testing.assert_allclose(found, expected, rtol=1e-9, equal_nan=False)


def test_a_report_has_the_same_bits_on_any_number_of_threads():
    clicks, new = workloads.make("ctr", ROWS)
    models = {"old": workloads.make("rounded", ROWS)[1], "new": new}
    options = {"groups": workloads.groups("users", ROWS), "sample_weight": workloads.weights(ROWS)}
    before, reports = ctrmetrics.get_num_threads(), []
    try:
        for threads in (1, 2, 5):
            ctrmetrics.set_num_threads(threads)
            reports.append(ctrmetrics.evaluate(clicks, models, by=new > 0.2, **options))
    finally:
        ctrmetrics.set_num_threads(before)
    assert reports[0] == reports[1] == reports[2]
