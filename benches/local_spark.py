"""A Spark session that stays on this machine, for the tests and the benchmarks."""

import os
import sys
from contextlib import contextmanager
from tempfile import TemporaryDirectory
from unittest import mock

from pyspark.sql import SparkSession

_LOOPBACK = "127.0.0.1"


@contextmanager
def local_session(master="local[2]", *, connect=False, settings=()):
    """Start Spark on loopback, without its UI. With ``connect``, talk to it by Spark Connect."""
    environment = {"SPARK_LOCAL_IP": _LOOPBACK, "PYSPARK_PYTHON": sys.executable}
    with mock.patch.dict(os.environ, environment), TemporaryDirectory() as folder:
        builder = SparkSession.builder.config(
            map={
                "spark.driver.host": _LOOPBACK,
                "spark.driver.bindAddress": _LOOPBACK,
                "spark.connect.grpc.binding.address": _LOOPBACK,
                "spark.ui.enabled": "false",
                "spark.ui.showConsoleProgress": "false",
                "spark.sql.warehouse.dir": folder,
                **dict(settings),
            }
        )
        session = (builder.remote(master) if connect else builder.master(master)).getOrCreate()
        try:
            yield session
        finally:
            session.stop()
