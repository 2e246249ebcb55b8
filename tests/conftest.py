import os
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def real_data():
    """The folder of third-party data with known answers."""
    folder = os.environ.get("CTRMETRICS_TEST_DATA")
    if not folder:
        pytest.skip("CTRMETRICS_TEST_DATA does not name the folder of third-party data")
    return Path(folder).resolve()
