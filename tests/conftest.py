import os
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
