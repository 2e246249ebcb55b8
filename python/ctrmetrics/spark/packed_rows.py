"""What travels through Spark: packed rows, each a key and a run of bytes.

Spark's cost is for each row that it converts or shuffles, so one packed row stands for many rows.
"""

import pickle
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any, NamedTuple

import pyarrow as pa
from pyspark import TaskContext
from pyspark.sql import DataFrame

from ctrmetrics._batching import gathered
from ctrmetrics._kernels import backend, get_num_threads, set_num_threads, use_backend

KEY = "key"
_SCHEMA = f"{KEY} long, content binary"
#: The JVM copies a packed row whole. This many rows keep it near a megabyte.
MOST_ROWS = 1 << 16
# Packed rows go to the JVM in batches of about this size, which is little of its heap.
_BATCH_BYTES = 4 << 20
_MOST_BATCH_BYTES, _NO_LIMIT = "spark.sql.execution.arrow.maxBytesPerBatch", str(2**31 - 1)


class PackedRow(NamedTuple):
    key: int
    content: Any


Batches = Iterable[pa.RecordBatch]
Stage = Callable[[Batches], Iterable[PackedRow]]


def map_partitions(frame: DataFrame, stage: Stage) -> DataFrame:
    """Return the packed rows that ``stage`` makes of each partition."""
    return frame.mapInArrow(partial(_run_stage, stage, backend()), _SCHEMA)


def _run_stage(stage: Stage, kernels: str, batches: Batches) -> Iterator[pa.RecordBatch]:
    # The executor's other cores belong to other tasks, and its Python process is used again.
    threads = get_num_threads()
    set_num_threads(max(int(context().cpus()), 1))
    try:
        # Each backend has its own fingerprints, so all tasks take the driver's.
        with use_backend(kernels):
            for rows in gathered(stage(batches), lambda row: len(row.content), _BATCH_BYTES):
                keys, contents = zip(*rows, strict=True)
                columns = [pa.array(keys, pa.int64()), pa.array(contents, pa.binary())]
                yield pa.record_batch(columns, [KEY, "content"])
    finally:
        set_num_threads(threads)


def context() -> TaskContext:
    task = TaskContext.get()
    assert task is not None, "only an executor runs this"
    return task


def packed_rows_in(batches: Batches) -> Iterator[PackedRow]:
    for batch in batches:
        for key, content in zip(*batch.columns, strict=True):
            yield PackedRow(key.as_py(), content.as_buffer())


def collect(frame: DataFrame) -> list[PackedRow]:
    """Run the job, and return its packed rows in the order of their keys."""
    return sorted(PackedRow(key, bytes(content)) for key, content in frame.collect())


@contextmanager
def batched_by_rows(frame: DataFrame) -> Iterator[None]:
    """For this thread's actions, in which no task gives Python a gigabyte of packed rows.

    From Spark 4.1, the JVM weighs a batch anew after each row, which is half of all its work. A
    setting of the user's own wins over this one, and Spark Connect has no way to give it.
    """
    if type(frame).__module__.startswith("pyspark.sql.connect"):
        yield
        return
    thread = frame.sparkSession.sparkContext
    before = thread.getLocalProperty(_MOST_BATCH_BYTES)
    thread.setLocalProperty(_MOST_BATCH_BYTES, before or _NO_LIMIT)
    try:
        yield
    finally:
        thread.setLocalProperty(_MOST_BATCH_BYTES, before)  # type: ignore[arg-type]


def pickled(key: int, value: object) -> PackedRow:
    return PackedRow(key, pickle.dumps(value, pickle.HIGHEST_PROTOCOL))


def unpickled(row: PackedRow) -> Any:
    return pickle.loads(row.content)
