"""What travels through Spark: parcels, each a key and a run of bytes.

Spark's cost is for each row that it converts or shuffles, so one parcel stands for many rows.
"""

import pickle
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import Any, NamedTuple

import pyarrow as pa
from pyspark import TaskContext
from pyspark.sql import DataFrame

from ctrmetrics._batching import gathered
from ctrmetrics._kernels import get_num_threads, set_num_threads

KEY = "key"
_SCHEMA = f"{KEY} long, content binary"
# Parcels go to the JVM in batches of about this size, which is little of its heap.
_BATCH_BYTES = 4 << 20


class Parcel(NamedTuple):
    key: int
    content: bytes


Batches = Iterable[pa.RecordBatch]


def run(frame: DataFrame, task: Callable[[Batches], Iterable[Parcel]]) -> DataFrame:
    """Return the parcels that ``task`` makes of each partition."""
    return frame.mapInArrow(partial(_run_task, task), _SCHEMA)


def _run_task(
    task: Callable[[Batches], Iterable[Parcel]], batches: Batches
) -> Iterator[pa.RecordBatch]:
    # The executor's other cores belong to other tasks, and its Python process is used again.
    threads = get_num_threads()
    set_num_threads(max(int(context().cpus()), 1))
    try:
        for parcels in gathered(task(batches), lambda parcel: len(parcel.content), _BATCH_BYTES):
            keys, contents = zip(*parcels, strict=True)
            columns = [pa.array(keys, pa.int64()), pa.array(contents, pa.binary())]
            yield pa.record_batch(columns, [KEY, "content"])
    finally:
        set_num_threads(threads)


def context() -> TaskContext:
    task = TaskContext.get()
    assert task is not None, "only an executor runs this"
    return task


def parcels_in(batches: Batches) -> Iterator[Parcel]:
    for batch in batches:
        for key, content in zip(*batch.columns, strict=True):
            yield Parcel(key.as_py(), content.as_py())


def collect(frame: DataFrame) -> list[Parcel]:
    """Run the job, and return its parcels in the order of their keys."""
    return sorted(Parcel(key, bytes(content)) for key, content in frame.collect())


def pack(key: int, value: object) -> Parcel:
    return Parcel(key, pickle.dumps(value))


def unpack(parcel: Parcel) -> Any:
    return pickle.loads(parcel.content)


def pack_rows(key: int, rows: pa.Table) -> Parcel:
    """Unlike a pickle, this leaves out the rest of the table that ``rows`` is a slice of."""
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, rows.schema) as stream:
        stream.write_table(rows)
    return Parcel(key, sink.getvalue().to_pybytes())


def unpack_rows(parcels: Iterable[Parcel]) -> pa.Table:
    return pa.concat_tables(pa.ipc.open_stream(parcel.content).read_all() for parcel in parcels)
