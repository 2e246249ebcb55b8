"""One session for all these tests. CTRMETRICS_TEST_SPARK picks its kind."""

import os
import shutil

import pytest

_KINDS = {
    "local": {"master": "local[2]"},
    "connect": {"master": "local[2]", "connect": True},
    "cluster": {"master": "local-cluster[2,1,1024]"},
}
_SETTINGS = {
    # Several batches to a partition, even of a few rows.
    "spark.sql.execution.arrow.maxRecordsPerBatch": "250",
    # The jobs are tiny: most of their time would go to the optimising compiler.
    "spark.driver.extraJavaOptions": "-XX:TieredStopAtLevel=1",
}


@pytest.fixture(scope="module")
def session():
    if not (shutil.which("java") or os.environ.get("JAVA_HOME")):
        pytest.skip("Spark needs Java")
    from local_spark import local_session

    kind = _KINDS[os.environ.get("CTRMETRICS_TEST_SPARK", "local")]
    with local_session(**kind, settings=_SETTINGS) as session:
        yield session


@pytest.fixture(autouse=True)
def small_pieces(monkeypatch):
    """Makes a few thousand rows take every path that billions do."""
    monkeypatch.setattr("ctrmetrics.spark.plan.ROWS_PER_PIECE", 1000)
    monkeypatch.setattr("ctrmetrics.spark.reading.BUFFER_BYTES", 8000)
    monkeypatch.setattr("ctrmetrics.spark.streamed.LANES", 2)
