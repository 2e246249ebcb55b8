"""Several sources side by side, read as one table."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace

import pyarrow as pa

from ctrmetrics.files.cells import Column, JoinKey
from ctrmetrics.files.common_type import end_to_end
from ctrmetrics.files.join import match_rows, reordered
from ctrmetrics.files.locations import FileError, Place, Rows, shown, side_by_side
from ctrmetrics.files.names import describe, named
from ctrmetrics.files.position import SourceColumns, by_position
from ctrmetrics.files.source import Columns, Progress, Source
from ctrmetrics.files.storage import total_size

# The side that holds the test set.
LABELS = "labels"

# For each side, what to read from it.
ColumnsBySide = dict[str, dict[str, Column]]


class Combined(ABC):
    """Sources under the names of their sides. The first gives the rows their order.

    Those that are ``joined`` are matched with it by ``ids``, and the others by position.
    """

    notes: tuple[str, ...] = ()

    def __init__(
        self,
        sources: Mapping[str, Source],
        ids: Sequence[str],
        joined: Collection[str],
        checks_order: bool,
    ) -> None:
        self._sources = dict(sources)
        self._first = next(iter(sources))
        self._joined = joined
        self._checks_order = checks_order
        *others, last = (source.name for source in sources.values())
        self.name = f"{', '.join(others)} and {last}" if others else last
        self.parts = [part for source in sources.values() for part in source.parts]
        self.size = total_size(source.size for source in sources.values())
        self._columns = [
            (side, at + 1) for side, source in sources.items() for at in range(len(source.names))
        ]
        self._ids = {
            side: [sources[side].find(each) for each in ids]
            for side in ([self._first, *joined] if joined else [])
        }

    @property
    def names(self) -> tuple[str, ...]:
        """The columns of each source in turn, then whatever else `find` has been asked for."""
        names = {side: source.names for side, source in self._sources.items()}
        return tuple(names[side][position - 1] for side, position in self._columns)

    def find(self, column: str | int) -> int:
        """The position in `names`, from 1, of the column with this name or position.

        Parameters
        ----------
        column : str or int
            A name, ``SIDE:NAME`` for that of one side, or a position counted from 1.
        """
        if isinstance(column, int):
            if 1 <= column <= len(self._columns):
                return column
        else:
            side, colon, rest = column.partition(":")
            if colon and side in self._sources and not named(column, self.names):
                return self._position_of(side, rest)
            if holders := [side for side, source in self._sources.items() if source.has(column)]:
                return self._position_of(self._choose(holders, column), column)
        details = "; ".join(
            f"{each.name}: {describe(each.names)}{each.first.advice}"
            for each in self._sources.values()
        )
        nobody = "neither" if len(self._sources) == 2 else "none"
        raise FileError(Place(self.name), f"{nobody} has a column {shown(column)} ({details})")

    def side_of(self, position: int) -> str:
        """The name of the side that has the column at this position.

        Parameters
        ----------
        position : int
            What `find` gave for the column.
        """
        return self._columns[position - 1][0]

    def type_of(self, position: int) -> pa.DataType:
        """The type of the column at this position, as its side knows it.

        Parameters
        ----------
        position : int
            What `find` gave for the column.
        """
        side, own = self._columns[position - 1]
        return self._sources[side].type_of(own)

    def read(self, columns: Columns, progress: Progress | None = None) -> Rows:
        """Every row of these columns, in the order of the first source.

        Parameters
        ----------
        columns : mapping of str to Column
            What to read, under the keys that the table will have.
        progress : callable, optional
            Called with each further number of bytes that has been read.
        """
        shares = self._columns_by_side(columns)
        joined = {side: shares.pop(side) for side in self._joined if side in shares}
        keys = self._join_keys(self._first) if joined else {}
        shares[self._first] |= keys

        wanted = {key: column for share in shares.values() for key, column in share.items()}
        rows = end_to_end(self._paired(shares, progress, True), wanted, self.name)
        owners = dict.fromkeys(wanted, rows.without(keys))
        for side, share in joined.items():
            source = self._sources[side]
            other = source.read(share | self._join_keys(side), progress)
            names = self._sources[self._first].name, source.name
            order = match_rows(rows, other, list(keys), names)
            other = other.without(keys)
            owners |= dict.fromkeys(share, reordered(other, order))
            del other
        del rows
        # Arrow's allocator would keep the ids' memory from the metrics, which do not use it.
        pa.default_memory_pool().release_unused()
        return side_by_side({key: owners[key] for key in columns})

    def batches(self, columns: Columns, progress: Progress | None = None) -> Iterator[Rows]:
        """The rows of `read`, a few megabytes at a time. They can only be paired by position.

        Parameters
        ----------
        columns : mapping of str to Column
            What to read, under the keys that the table will have.
        progress : callable, optional
            Called with each further number of bytes that has been read.
        """
        if self._joined:
            raise ValueError("a join by id needs all the rows at once, so it cannot be streamed")
        batches = self._paired(self._columns_by_side(columns), progress, False)
        return (side_by_side(dict.fromkeys(columns, batch)) for batch in batches)

    @abstractmethod
    def _choose(self, holders: list[str], column: str) -> str:
        """Which of the sides that have this column is meant."""

    def _ambiguous(self, holders: list[str], column: str) -> FileError:
        choices = " or ".join(f"{side}:{column}" for side in holders)
        who = "both" if len(self._sources) == 2 else "several"
        return FileError(Place(self.name), f"{who} have a column {shown(column)}; write {choices}")

    def _position_of(self, side: str, column: str | int) -> int:
        found = side, self._sources[side].find(column)
        if found not in self._columns:
            self._columns.append(found)
        return self._columns.index(found) + 1

    def _join_keys(self, side: str) -> dict[str, Column]:
        return {f"\0id {number}": JoinKey(at, "id") for number, at in enumerate(self._ids[side])}

    def _columns_by_side(self, columns: Columns) -> ColumnsBySide:
        """What to read from the first side, and from each other that is asked for anything."""
        shares: ColumnsBySide = {side: {} for side in self._sources}
        for key, column in columns.items():
            side, position = self._columns[self.find(column.name) - 1]
            shares[side][key] = replace(column, name=position)
        return {side: share for side, share in shares.items() if share or side == self._first}

    def _paired(
        self, shares: ColumnsBySide, progress: Progress | None, whole: bool
    ) -> Iterator[Rows]:
        requests = [
            SourceColumns(self._sources[side], share, side == LABELS)
            for side, share in shares.items()
        ]
        return by_position(requests, progress, whole=whole, checked=self._checks_order)
