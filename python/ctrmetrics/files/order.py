"""Tells from a column that two sources hold that their rows are not in one order."""

from contextlib import suppress
from dataclasses import dataclass

import pyarrow as pa

from ctrmetrics import _kernels
from ctrmetrics.files.arrays import first_true, from_bytes, is_text, plain
from ctrmetrics.files.cells import Column, convert
from ctrmetrics.files.join import as_written, in_one_type
from ctrmetrics.files.locations import BadCell, FileError, Place, Rows
from ctrmetrics.files.reader import UNNAMED_INDEX

_AS_ID = Column("", "id", optional=True)
_WAY_OUT = "or pass --by-position if they do belong together as they stand"


@dataclass
class OrderCheck:
    """Watches a column that two sources hold, in fixed memory.

    One that ``is_id`` must agree on every row. Any other may hold other values, as the indexes of
    two frames do, but not the same values in another order.
    """

    name: str
    is_id: bool
    _first_difference: tuple[Place, str] | None = None
    _balance: int = 0

    def update(self, left: Rows, right: Rows, key: str) -> None:
        """Take in one batch of each source, which have the column under this key."""
        if left.table[key] == right.table[key]:
            return
        sides = in_one_type(*(_as_ids(rows, key) for rows in (left, right)))
        if sides is None or sides[0] == sides[1]:
            return
        if not self._first_difference:
            row = _first_difference(*sides)
            ours, theirs = (as_written(side, row) for side in sides)
            difference = f"is {ours} but {right.place(key, row)} is {theirs}"
            self._first_difference = left.place(key, row), difference
        if self.is_id:
            self._refuse("so the rows are not in the same order")
        self._balance += _multiset_hash(sides[0]) - _multiset_hash(sides[1])

    def finish(self) -> None:
        if self._balance % 2**64 == 0:
            self._refuse("and the two columns hold the same values in another order")

    def _refuse(self, finding: str) -> None:
        if self._first_difference:
            place, difference = self._first_difference
            join = f"--id {self.name}" if self.is_id or self.name == UNNAMED_INDEX else "--id"
            raise FileError(
                place, f"{difference}, {finding}; join the files with {join}, {_WAY_OUT}"
            )


def _as_ids(rows: Rows, key: str) -> pa.ChunkedArray:
    """The column with ``7.0`` as 7 and true as 1. It is not asked for, so nothing is refused."""
    values = plain(rows.table[key].combine_chunks())
    if pa.types.is_boolean(values.type):
        values = values.cast(pa.int8())
    with suppress(BadCell):
        values = convert(values, _AS_ID, delimited=True)
    return pa.chunked_array([values])


def _first_difference(ours: pa.ChunkedArray, theirs: pa.ChunkedArray) -> int:
    import pyarrow.compute as pc

    one_is_null = pc.xor(ours.is_null(), theirs.is_null())
    return first_true(pc.or_kleene(pc.not_equal(ours, theirs), one_is_null))


def _multiset_hash(values: pa.ChunkedArray) -> int:
    """Of the values as text, since their type may differ from one batch to the next."""
    text = values if is_text(values.type) else values.cast(pa.string())
    filled = text.fill_null(from_bytes([b""]).cast(text.type)[0])
    return int(_kernels.active().multiset_hash(filled))
