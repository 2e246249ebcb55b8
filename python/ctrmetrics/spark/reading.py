"""Reads a partition a buffer at a time, and brings a bad value to the driver as data.

Spark would retry an exception, and then bury it in a Java trace. So each buffer leaves a receipt,
and the driver raises the error, with the row's number in the whole DataFrame.
"""

from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

import pyarrow as pa

from ctrmetrics._batching import gathered
from ctrmetrics._inputs import Rows, as_numbers, bad_value
from ctrmetrics._inputs.containers import Array
from ctrmetrics.errors import InputError
from ctrmetrics.spark.columns import LABEL, SCORE, WEIGHT
from ctrmetrics.spark.parcels import Batches, Parcel, context, pack, unpack

#: The key of receipts, which every later stage passes on.
RECEIPTS = -1
# Large enough to give thousands of pieces a worthwhile parcel each, and small beside an executor.
BUFFER_BYTES = 64 << 20

_ROLES = {"y_true": LABEL, "y_score": SCORE, "y_prob": SCORE, "sample_weight": WEIGHT}


class Receipt(NamedTuple):
    """What one buffer held. Rows are counted from its start."""

    #: The partition, and the buffer's number within it.
    place: tuple[int, int]
    rows: int
    #: The row and the label of the first non-click.
    non_click: tuple[int, Any] | None
    error: InputError | None


def read(
    batches: Batches, buffer_bytes: int, work: Callable[[pa.Table, Array], Iterable[Parcel]]
) -> Iterator[Parcel]:
    """Give ``work`` each buffer and its labels, up to the first that holds a bad value."""
    for number, buffer in enumerate(gathered(batches, lambda batch: batch.nbytes, buffer_bytes)):
        table, place = pa.Table.from_batches(buffer), (context().partitionId(), number)
        try:
            labels = as_numbers(table[LABEL], LABEL)
            yield from work(table, labels)
        except InputError as error:
            yield pack(RECEIPTS, Receipt(place, len(table), None, error))
            return
        yield pack(RECEIPTS, Receipt(place, len(table), _first_non_click(labels), None))


def weights_of(table: pa.Table) -> Array | None:
    if WEIGHT not in table.column_names:
        return None
    return as_numbers(table[WEIGHT], WEIGHT)


def checked(labels: Array, scores: Array, weights: Array | None) -> Rows:
    """Refuse bad values, and return rows whose labels no longer tell 0 from -1."""
    Rows(labels, scores, weights).run("survey")
    return Rows(labels > 0, scores, weights)


def _first_non_click(labels: Array) -> tuple[int, Any] | None:
    if not len(labels):
        return None
    row = int(labels.argmin())
    return None if labels[row] > 0 else (row, labels[row])


def audited(parcels: list[Parcel], names: dict[str, str]) -> list[Parcel]:
    """Raise the first error on any receipt, or return the parcels that are not receipts."""
    receipts = [unpack(parcel) for parcel in parcels if parcel.key == RECEIPTS]
    start, non_clicks = 0, set()
    for receipt in sorted(receipts, key=lambda receipt: receipt.place):
        error = receipt.error
        if receipt.non_click:
            row, label = receipt.non_click
            non_clicks.add(label)
            if len(non_clicks) > 1:
                error = bad_value(LABEL, "mixed_labels", row, label)
        if error:
            column = names[_ROLES.get(error.argument, error.argument)]
            raise InputError(column, error.kind, start + error.row, error.problem)
        start += receipt.rows
    return [parcel for parcel in parcels if parcel.key != RECEIPTS]
