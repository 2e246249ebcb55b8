"""Reports of logs large enough for threads, against the reference and across machines."""

import numpy as np
import pytest
import workloads
from textbook import close_to, flat

import ctrmetrics

ROWS = 200_003


def report(shape, weighted, counted):
    y, new = workloads.make("spike", ROWS)
    old = np.where(np.arange(ROWS) % 3, new, new[::-1])
    groups = None if shape is None else workloads.groups(shape, ROWS) % 5000
    found = ctrmetrics.evaluate(
        y,
        {"old": old, "new": new},
        groups=groups,
        by=np.minimum(np.arange(ROWS) % 40, 3),
        sample_weight=workloads.weights(ROWS) if weighted else None,
        counts=1 + np.arange(ROWS) % 3 if counted else None,
        require="brier_score:better",
    )
    return flat(found)


@pytest.mark.parametrize(
    "case",
    [(None, False, False), (None, True, True), ("users", False, False), ("slices", True, True)],
    ids=str,
)
def test_the_same_bits_on_any_threads_and_close_to_the_reference(case, machines):
    with ctrmetrics.use_backend("numpy"):
        expected = report(*case)
    first = {}
    for machine in machines():
        found = report(*case)
        assert found == first.setdefault(machine.split(",")[0], found), machine
        assert found == close_to(expected, of_floors=1e-2)  # a tiny p-value magnifies them
