"""Every metric that one pass can give, from merged `StreamingMetrics` states."""

from collections.abc import Iterator
from functools import partial

import pyarrow as pa
from pyspark.sql import DataFrame

from ctrmetrics._inputs import as_numbers
from ctrmetrics._kernels import Array
from ctrmetrics.results import Metrics
from ctrmetrics.spark import reading
from ctrmetrics.spark.columns import SCORES, select_roles
from ctrmetrics.spark.packed_rows import (
    KEY,
    Batches,
    PackedRow,
    collect,
    context,
    map_partitions,
    packed_rows_in,
)
from ctrmetrics.streaming import StreamingMetrics

# Executors merge the partitions' states down to this many, at most 4 MiB each, for the driver.
MERGED_STATES = 32


def metrics(
    df: DataFrame, *, label: str, score: str, weight: str | None = None, logits: bool = False
) -> Metrics:
    """What `StreamingMetrics` gives on all rows, in one pass and with no shuffle of rows.

    The AUC comes with certain bounds. A metric that is undefined is ``None``.

    Parameters
    ----------
    df : pyspark.sql.DataFrame
        It is read once.
    logits : bool
        The scores are log odds. Otherwise they must lie in [0, 1].

    The other arguments are those of `ctrmetrics.spark.auc`.

    Returns
    -------
    Metrics

    Examples
    --------
    >>> df = session.createDataFrame([(1, 0.75), (0, 0.5)], ["click", "p"])  # doctest: +SKIP
    >>> metrics(df, label="click", score="p").calibration_ratio  # doctest: +SKIP
    1.25
    """
    frame, names = select_roles(df, label=label, score=score, weight=weight)
    states = map_partitions(
        frame, partial(_accumulate, logits, reading.BUFFER_BYTES, MERGED_STATES)
    )
    # With no number given, Spark gives few states few tasks.
    merged = map_partitions(states.repartition(KEY), partial(_merge, logits))
    total = StreamingMetrics(logits=logits)
    reading.audit(rows := collect(merged), names)
    for row in rows:
        if row.key != reading.RECEIPTS:
            total.merge(StreamingMetrics.from_bytes(row.content))
    return total.compute()


def _accumulate(
    logits: bool, buffer_bytes: int, states: int, batches: Batches
) -> Iterator[PackedRow]:
    state = StreamingMetrics(logits=logits)

    def update(table: pa.Table, labels: Array, weights: Array | None) -> tuple[()]:
        rows = reading.checked_rows(labels, as_numbers(table[SCORES], SCORES), weights)
        state.update(rows.labels, rows.scores, rows.weights)
        return ()

    yield from reading.read_buffers(batches, buffer_bytes, reading.of_one_model(update))
    yield PackedRow(context().partitionId() % states, state.to_bytes())


def _merge(logits: bool, batches: Batches) -> Iterator[PackedRow]:
    total, key = StreamingMetrics(logits=logits), None
    for row in packed_rows_in(batches):
        if row.key == reading.RECEIPTS:
            yield PackedRow(row.key, row.content.to_pybytes())
        else:
            total.merge(StreamingMetrics.from_bytes(row.content.to_pybytes()))
            key = row.key
    if key is not None:
        yield PackedRow(key, total.to_bytes())
