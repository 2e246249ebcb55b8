import os
from itertools import product
from pathlib import Path

import pytest

import ctrmetrics

pytest_plugins = ["spark_session"]


@pytest.fixture(scope="session")
def real_data():
    """The folder of third-party data with known answers."""
    folder = os.environ.get("CTRMETRICS_TEST_DATA")
    if not folder:
        pytest.skip("CTRMETRICS_TEST_DATA does not name the folder of third-party data")
    return Path(folder).resolve()


@pytest.fixture(params=["rust", "numpy"])
def backend(request):
    """Runs the test once on each backend."""
    if request.param == "rust" and os.environ.get("CTRMETRICS_BACKEND") == "numpy":
        pytest.skip("CTRMETRICS_BACKEND asks for numpy alone")
    with ctrmetrics.use_backend(request.param):
        yield request.param


@pytest.fixture
def machines():
    """Iterating sets each SIMD level in turn, with several thread counts."""
    if ctrmetrics.backend() != "rust":
        pytest.skip("the Rust backend is not in use")
    from ctrmetrics import _core

    threads, levels = ctrmetrics.get_num_threads(), _core.simd_levels()

    def each():
        for level, count in [*product(levels, (1, 3)), *product(levels[-1:], (2, 8))]:
            _core.set_simd_level(level)
            ctrmetrics.set_num_threads(count)
            yield f"{level}, {count} threads"

    yield each
    ctrmetrics.set_num_threads(threads)
    _core.set_simd_level(levels[-1])
