"""Puts one table's rows in the order of another's, by their ids. Each id must be once in both."""

from collections.abc import Sequence
from contextlib import suppress

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from ctrmetrics import _kernels
from ctrmetrics.files.arrays import from_numpy, is_text, plain
from ctrmetrics.files.columnar import BATCH_ROWS
from ctrmetrics.files.common_type import as_one_type
from ctrmetrics.files.ids import is_uuid, uuid_text
from ctrmetrics.files.locations import FileError, Rows, counted, shown
from ctrmetrics.files.threads import in_order

_LARGE = {pa.string(): pa.large_string(), pa.binary(): pa.large_binary()}


def match_rows(
    left: Rows, right: Rows, keys: Sequence[str], names: tuple[str, str]
) -> NDArray[np.uint32] | None:
    """For each row on the left, the one on the right with its id, or ``None`` if that is its own.

    ``names`` are those of the two sources.
    """
    kernels = _kernels.active()
    ours, theirs = zip(*(_comparable(left, right, key) for key in keys), strict=True)
    if ours == theirs and kernels.are_distinct(ours):
        return None
    order, is_one_to_one = kernels.match_rows(ours, theirs)
    if is_one_to_one:
        return np.asarray(order)

    for side, ids in ((left, ours), (right, theirs)):
        firsts, _ = kernels.match_rows(ids, ids)
        if (is_repeat := firsts != np.arange(len(firsts), dtype=np.uint32)).any():
            repeated = counted(int(np.count_nonzero(np.bincount(firsts[is_repeat]))), "id")
            raise _refusal(side, keys, is_repeat, f"is repeated ({repeated} in all)")
    side, other, is_lacking = left, names[1], order >= len(right)
    if not is_lacking.any():
        side, other, is_lacking = right, names[0], np.ones(len(right), bool)
        is_lacking[order] = False
    lacking = counted(int(is_lacking.sum()), "id")
    raise _refusal(side, keys, is_lacking, f"is not in {other} ({lacking} in all)")


def reordered(rows: Rows, order: NDArray[np.uint32] | None) -> Rows:
    """The rows at these positions, which still know where they came from."""
    if order is None:
        return rows
    arrays = [_take(column, order) for column in rows.table.columns]
    place = rows.place
    table = pa.Table.from_arrays(arrays, rows.table.column_names)
    return Rows(table, lambda key, row: place(key, int(order[row])))


def in_one_type(left: pa.ChunkedArray, right: pa.ChunkedArray) -> list[pa.ChunkedArray] | None:
    """Two columns in one type, so that 7 in Parquet meets "7" in text."""
    left, right = _as_times(left, right.type), _as_times(right, left.type)
    both = as_one_type([plain(chunk) for chunk in (*left.chunks, *right.chunks)], text=True)
    return None if both is None else [both[: len(left)], both[len(left) :]]


def _as_times(values: pa.ChunkedArray, other: pa.DataType) -> pa.ChunkedArray:
    """Text that is to meet timestamps, as those: each writer spells a time in its own way."""
    if is_text(values.type) and pa.types.is_timestamp(other):
        for unit in (other.unit, "ns"):
            with suppress(pa.ArrowInvalid, pa.ArrowNotImplementedError):
                return values.cast(pa.timestamp(unit, other.tz))
    return values


def as_written(ids: pa.ChunkedArray, row: int) -> str:
    """An id as a message shows it."""
    cell = ids[row : row + 1].combine_chunks()
    if is_uuid(cell.type):
        return shown(uuid_text(cell)[0].as_py())
    return shown((cell.cast(pa.string()) if pa.types.is_temporal(cell.type) else cell)[0].as_py())


def _comparable(left: Rows, right: Rows, key: str) -> list[pa.ChunkedArray]:
    """The ids of both sides as text or bytes, which are equal exactly when the ids are."""
    sides = in_one_type(left.table[key], right.table[key])
    if sides is None:
        ours, theirs = left.table[key].type, right.table[key].type
        raise FileError(
            left.place(key, 0), f"is a {ours}, which cannot be compared with a {theirs}"
        )
    if is_text(sides[0].type):
        return sides
    if pa.types.is_boolean(sides[0].type):
        sides = [side.cast(pa.int8()) for side in sides]
    stored = pa.binary(sides[0].type.byte_width)
    return [pa.chunked_array([chunk.view(stored) for chunk in side.chunks]) for side in sides]


def _refusal(rows: Rows, keys: Sequence[str], is_bad: NDArray[np.bool_], problem: str) -> FileError:
    row = int(is_bad.argmax())
    example = ", ".join(as_written(rows.table[key], row) for key in keys)
    return FileError(rows.place(keys[0], row), f"the id {example} {problem}")


def _take(column: pa.ChunkedArray, order: NDArray[np.uint32]) -> pa.ChunkedArray:
    """A batch at a time, which uses every thread and lets Ctrl-C through."""
    chunks = [plain(chunk) for chunk in column.chunks]
    kind = _LARGE.get(chunks[0].type)
    values = pa.concat_arrays([chunk.cast(kind) for chunk in chunks] if kind else chunks)
    batches = (order[start : start + BATCH_ROWS] for start in range(0, len(order), BATCH_ROWS))
    return pa.chunked_array(list(in_order(lambda rows: values.take(from_numpy(rows)), batches)))
