"""Every metric that one pass can give, from merged `StreamingMetrics` states."""

from collections.abc import Iterator
from functools import partial

import pyarrow as pa
from pyspark.sql import DataFrame

from ctrmetrics._inputs import as_numbers
from ctrmetrics._inputs.containers import Array
from ctrmetrics.results import Metrics
from ctrmetrics.spark import reading
from ctrmetrics.spark.columns import SCORE, select
from ctrmetrics.spark.parcels import KEY, Batches, Parcel, collect, context, parcels_in, run
from ctrmetrics.streaming import StreamingMetrics

# Executors merge the partitions' states down to this many, at most 4 MiB each, for the driver.
LANES = 32


def metrics(
    df: DataFrame, *, label: str, score: str, weight: str | None = None, logits: bool = False
) -> Metrics:
    """What `StreamingMetrics` gives on all rows, in one pass and with no shuffle of rows.

    The AUC comes with certain bounds. A metric that is undefined is ``None``.

    Parameters
    ----------
    logits : bool
        The scores are log odds. Otherwise they must lie in [0, 1].

    The other arguments are those of `auc`.

    Examples
    --------
    >>> df = session.createDataFrame([(1, 0.75), (0, 0.5)], ["click", "p"])  # doctest: +SKIP
    >>> metrics(df, label="click", score="p").calibration_ratio  # doctest: +SKIP
    1.25
    """
    frame, names = select(df, label=label, score=score, weight=weight)
    states = run(frame, partial(_accumulate, logits, reading.BUFFER_BYTES, LANES))
    # With no number given, Spark gives few states few tasks.
    merged = run(states.repartition(KEY), partial(_merge, logits))
    total = StreamingMetrics(logits=logits)
    for parcel in reading.audited(collect(merged), names):
        total.merge(StreamingMetrics.from_bytes(parcel.content))
    return total.compute()


def _accumulate(logits: bool, buffer_bytes: int, lanes: int, batches: Batches) -> Iterator[Parcel]:
    state = StreamingMetrics(logits=logits)

    def update(table: pa.Table, labels: Array) -> tuple[()]:
        rows = reading.checked(labels, as_numbers(table[SCORE], SCORE), reading.weights_of(table))
        state.update(rows.labels, rows.scores, rows.weights)
        return ()

    yield from reading.read(batches, buffer_bytes, update)
    yield Parcel(context().partitionId() % lanes, state.to_bytes())


def _merge(logits: bool, batches: Batches) -> Iterator[Parcel]:
    total, lane = StreamingMetrics(logits=logits), None
    for parcel in parcels_in(batches):
        if parcel.key == reading.RECEIPTS:
            yield parcel
        else:
            total.merge(StreamingMetrics.from_bytes(parcel.content))
            lane = parcel.key
    if lane is not None:
        yield Parcel(lane, total.to_bytes())
