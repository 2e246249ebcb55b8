"""Puts the rows of two sources side by side, by position or by id."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from ctrmetrics.files.arrays import first_true, from_numpy, to_numpy
from ctrmetrics.files.cells import Column
from ctrmetrics.files.common_type import as_one_type
from ctrmetrics.files.locations import FileError, Place, Rows, counted, shown
from ctrmetrics.files.names import candidates, describe, named
from ctrmetrics.files.source import Progress, Source

SIDES = ("predictions", "labels")

# id, user_id, userId, userid, id_user, row, request_key; but not valid, bid or grid.
_ID_LIKE = re.compile(
    r"(?i:(^|[\W_])(u?id|uuid|guid|key|idx|index|row)$|^id[\W_]|^row[\W_]?(num|number|no)$"
    r"|(user|item|movie|ad|row|request|session|impression|query)id$)|[a-z]I[dD]$"
)

Columns = Mapping[str, Column]


class Pair:
    """A source of predictions and one of labels, read as one table.

    A column may come from either. One that both have must be written ``predictions:COLUMN`` or
    ``labels:COLUMN``, unless it is an id, on which they are known to agree. An integer is a
    position in `names`: the predictions' columns, then the labels'.

    Parameters
    ----------
    predictions, labels : Source
    ids : sequence of str, optional
        Columns of both that together identify a row. Without them rows pair by position, and
        the sources must agree on every shared column that is named like an id.
    """

    def __init__(self, predictions: Source, labels: Source, ids: Sequence[str] = ()) -> None:
        self._sources = (predictions, labels)
        self._joins = bool(ids)
        self.name = f"{predictions.name} and {labels.name}"
        self.names = predictions.names + labels.names
        self.parts = predictions.parts + labels.parts
        self.size = predictions.size and labels.size and predictions.size + labels.size
        shared = [name for name in predictions.names if self._is_shared_id(name)]
        prefix = "" if ids else "name:"
        self._ids = [
            (predictions.find(prefix + name), labels.find(prefix + name)) for name in ids or shared
        ]

    def find(self, column: str | int) -> int:
        """The position in `names`, from 1, of the column with this name or position."""
        predictions, labels = self._sources
        offset = len(predictions.names)
        if isinstance(column, int):
            return column
        side, _, rest = column.partition(":")
        if side in SIDES and not named(column, self.names):
            return predictions.find(rest) if side == SIDES[0] else offset + labels.find(rest)

        left, right = (candidates(column, source.names) for source in self._sources)
        if not left and not right:
            details = "; ".join(f"{each.name}: {describe(each.names)}" for each in self._sources)
            raise FileError(Place(self.name), f"neither has a column {shown(column)} ({details})")
        if not left:
            return offset + labels.find(column)
        if right and (predictions.find(column), labels.find(column)) not in self._ids:
            choices = " or ".join(f"{side}:{column}" for side in SIDES)
            raise FileError(
                Place(self.name), f"both have a column {shown(column)}; write {choices}"
            )
        return predictions.find(column)

    def read(self, columns: Columns, progress: Progress | None = None) -> Rows:
        """Every row of these columns, in the order of the predictions."""
        wanted = zip(self._sources, self._share_out(columns), strict=True)
        left, right = (source.read(own, progress) for source, own in wanted)
        if self._joins:
            right = _reordered(right, self._match(left, right))
        else:
            self._check_counts(len(left), len(right))
            self._check_ids(left, right)
        return _side_by_side(left, right, columns)

    def batches(self, columns: Columns, progress: Progress | None = None) -> Iterator[Rows]:
        """The rows of `read`, a few megabytes at a time. They can only be paired by position."""
        if self._joins:
            raise ValueError("a join by id needs all the rows at once")
        wanted = zip(self._sources, self._share_out(columns), strict=True)
        lefts, rights = (source.batches(own, progress) for source, own in wanted)
        left, right = next(lefts, None), next(rights, None)
        paired = 0
        while left and right:
            length = min(len(left), len(right))
            both = left.slice(0, length), right.slice(0, length)
            self._check_ids(*both)
            yield _side_by_side(*both, columns)
            paired += length
            left = left.slice(length, len(left)) or next(lefts, None)
            right = right.slice(length, len(right)) or next(rights, None)
        self._check_counts(
            paired + len(left or ()) + sum(map(len, lefts)),
            paired + len(right or ()) + sum(map(len, rights)),
        )

    def _is_shared_id(self, name: str) -> bool:
        once_each = all(len(named(name, source.names)) == 1 for source in self._sources)
        return once_each and bool(_ID_LIKE.search(name.strip()))

    def _share_out(self, columns: Columns) -> list[dict[str, Column]]:
        """The columns to read from each source, with its ids."""
        offset = len(self._sources[0].names)
        shares: list[dict[str, Column]] = [{}, {}]
        for key, column in columns.items():
            position = self.find(column.name)
            side = int(position > offset)
            shares[side][key] = replace(column, name=position - side * offset)
        for side, share in enumerate(shares):
            for key, positions in zip(self._id_keys(), self._ids, strict=True):
                share[key] = Column(positions[side], "text", optional=not self._joins)
            if not share:
                unused = Place(self._sources[side].name)
                raise FileError(unused, "holds none of the columns that were asked for")
        return shares

    def _id_keys(self) -> list[str]:
        return [f"\0id {number}" for number in range(len(self._ids))]

    def _check_counts(self, left: int, right: int) -> None:
        if left != right:
            predictions, labels = self._sources
            problem = f"has {counted(left, 'row')} but {labels.name} has {right:,}"
            raise FileError(Place(predictions.name), f"{problem}, so they cannot pair by position")

    def _check_ids(self, left: Rows, right: Rows) -> None:
        for key in self._id_keys():
            import pyarrow.compute as pc

            both = _end_to_end(left, right, key)
            ours, theirs = both[: len(left)], both[len(left) :]
            one_is_null = pc.xor(ours.is_null(), theirs.is_null())
            differs = pc.or_kleene(pc.not_equal(ours, theirs), one_is_null)
            if pc.any(differs).as_py():
                row = first_true(differs)
                place = left.place(key, row)
                raise FileError(
                    place,
                    f"is {shown(ours[row].as_py())} but {right.place(key, row)} is "
                    f"{shown(theirs[row].as_py())}, so the rows are not in the same order; "
                    f"join them with --id {place.column}",
                )

    def _match(self, left: Rows, right: Rows) -> NDArray[np.intp]:
        """For each row on the left, the row on the right with the same id."""
        first, *others = (_codes(_end_to_end(left, right, key)) for key in self._id_keys())
        codes = first
        for more in others:
            combined = codes.astype(np.int64) * (int(more.max()) + 1) + more
            codes = _codes(pa.chunked_array([from_numpy(combined)]))
        sides = np.split(codes, [len(left)])
        counts = [np.bincount(side, minlength=codes.max() + 1) for side in sides]

        for rows, side, count in zip((left, right), sides, counts, strict=True):
            if repeated := int(np.count_nonzero(count > 1)):
                row = np.flatnonzero(side == side[np.argmax(count[side] > 1)])[1]
                self._refuse(rows, row, f"is repeated ({counted(repeated, 'id')} in all)")
        for rows, side, count, other in zip(
            (left, right), sides, counts[::-1], self._sources[::-1], strict=True
        ):
            if not count.all():
                lacking = counted(int(np.count_nonzero(count == 0)), "id")
                row = np.argmin(count[side])
                self._refuse(rows, row, f"is not in {other.name} ({lacking} in all)")

        row_of_code = np.empty(len(right), np.intp)
        row_of_code[sides[1]] = np.arange(len(right))
        return row_of_code[sides[0]]

    def _refuse(self, rows: Rows, row: np.intp, problem: str) -> None:
        keys = self._id_keys()
        example = ", ".join(shown(rows.table[key][int(row)].as_py()) for key in keys)
        raise FileError(rows.place(keys[0], int(row)), f"the id {example} {problem}")


def _end_to_end(left: Rows, right: Rows, key: str) -> pa.ChunkedArray:
    """The ids of both sides in one type, so that 7 in Parquet meets "7" in text."""
    chunks = [_plain(chunk) for rows in (left, right) for chunk in rows.table[key].chunks]
    both = as_one_type(chunks, text=True)
    if both is None:
        problem = f"is a {chunks[0].type}, which cannot be compared with a {chunks[-1].type}"
        raise FileError(left.place(key, 0), problem)
    return both


def _plain(values: pa.Array) -> pa.Array:
    """The values in a type that Arrow can compare and reorder."""
    if pa.types.is_dictionary(values.type):
        return _plain(values.dictionary).take(values.indices)
    views = {pa.string_view(): pa.large_string(), pa.binary_view(): pa.large_binary()}
    return values.cast(views[values.type]) if values.type in views else values


def _codes(values: pa.ChunkedArray) -> NDArray[np.int32]:
    """Number the distinct values from 0."""
    chunks = values.dictionary_encode().chunks
    return np.concatenate([to_numpy(chunk.indices, np.int32) for chunk in chunks])


def _reordered(rows: Rows, order: NDArray[np.intp]) -> Rows:
    keys = [key for key in rows.table.column_names if not key.startswith("\0")]
    indices = from_numpy(order)
    arrays = [pa.chunked_array(map(_plain, rows.table[key].chunks)).take(indices) for key in keys]
    place = rows.place
    return Rows(pa.Table.from_arrays(arrays, keys), lambda key, row: place(key, int(order[row])))


def _side_by_side(left: Rows, right: Rows, columns: Columns) -> Rows:
    owners = {key: left if key in left.table.column_names else right for key in columns}
    places = {key: rows.place for key, rows in owners.items()}
    table = pa.Table.from_arrays([rows.table[key] for key, rows in owners.items()], list(columns))
    return Rows(table, lambda key, row: places[key](key, row))
