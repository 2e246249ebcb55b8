"""Pairs the rows of several sources by position, unless their shared columns speak against it."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from itertools import chain
from typing import NamedTuple

from pyarrow import types

from ctrmetrics.files.cells import Column
from ctrmetrics.files.locations import FileError, Place, Rows, counted, side_by_side
from ctrmetrics.files.names import folded, is_id_like
from ctrmetrics.files.order import OrderCheck
from ctrmetrics.files.reader import UNNAMED_INDEX
from ctrmetrics.files.source import Columns, Progress, Source


class SourceColumns(NamedTuple):
    """What to read from a source. The columns are given by position."""

    source: Source
    columns: Columns
    has_labels: bool

    def kinds(self, position: int) -> set[str]:
        """What the column at this position is asked for as."""
        return {column.kind for column in self.columns.values() if column.name == position}


class _NamedColumn(NamedTuple):
    name: str
    position: int
    is_id: bool


class _Shared(NamedTuple):
    """One request's column of a name that another's source has too, and how to read it."""

    request: int
    held: _NamedColumn
    column: Column


def by_position(
    requests: Sequence[SourceColumns], progress: Progress | None, *, whole: bool, checked: bool
) -> Iterator[Rows]:
    """Batches of all the requested columns. If ``checked``, a wrong order is refused."""
    wanted = [dict(request.columns) for request in requests]
    checks = []
    for number, (first, *others) in enumerate(_shared_columns(requests) if checked else ()):
        key = f"\0shared {number}"
        for other in others:
            wanted[first.request][key], wanted[other.request][key] = first.column, other.column
            check = OrderCheck(first.held.name, first.held.is_id and other.held.is_id)
            checks.append((check, first.request, other.request, key))

    streams = []
    for (source, *_), columns in zip(requests, wanted, strict=True):
        if not columns:
            raise FileError(Place(source.name), "holds none of the columns that were asked for")
        streams.append(source.batches(columns, progress, whole=whole))
    for batches in _in_step(streams, [request.source.name for request in requests]):
        for check, left, right, key in checks:
            check.update(batches[left], batches[right], key)
        owners = zip(requests, batches, strict=True)
        yield side_by_side({key: batch for request, batch in owners for key in request.columns})
    for check, *_ in checks:
        check.finish()


def shared_ids(left: Source, right: Source) -> list[str]:
    """The columns named like ids that both have. Paired by position, they must agree."""
    theirs = _by_name(right)
    return [
        each.name
        for key, each in _by_name(left).items()
        if each.is_id and key in theirs and theirs[key].is_id
    ]


def doubt_of_order(labels: Source, predictions: Source) -> str | None:
    """Why rows may not pair by position though nothing shows it: parts have no certain order."""
    for what, source in (("labels", labels), ("predictions", predictions)):
        if len(source.parts) > 1 and not shared_ids(labels, predictions):
            return f"the {what} come in {len(source.parts):,} parts, and no id shows their order"
    return None


def _by_name(source: Source) -> dict[str, _NamedColumn]:
    """The columns that a name tells apart, under their folded names."""
    index = source.index_position()
    is_unnamed = bool(source.row_index and source.row_index.name == UNNAMED_INDEX)
    counts = Counter(map(folded, source.names))
    held = (
        {UNNAMED_INDEX: _NamedColumn(UNNAMED_INDEX, index, False)} if index and is_unnamed else {}
    )
    for position, name in enumerate(source.names, 1):
        if name and counts[folded(name)] == 1 and not (position == index and is_unnamed):
            held[folded(name)] = _NamedColumn(name, position, is_id_like(name))
    return held


def _shared_columns(requests: Sequence[SourceColumns]) -> Iterator[list[_Shared]]:
    """For each name that several sources have, those of their columns that can show an order."""
    holders: dict[str, dict[int, _NamedColumn]] = defaultdict(dict)
    for number, (source, *_) in enumerate(requests if len(requests) > 1 else ()):
        for key, held in _by_name(source).items():
            holders[key][number] = held

    for columns in (each for each in holders.values() if len(each) > 1):
        asked = {number: requests[number].kinds(held.position) for number, held in columns.items()}
        is_label = any("label" in kinds for kinds in asked.values())
        shared = []
        for number, held in columns.items():
            stored = requests[number].source.type_of(held.position)
            is_whole = is_label or held.is_id or held.name == UNNAMED_INDEX
            is_float = types.is_floating(stored) and not is_whole
            # Whole numbers beside the labels are clicks, counts or weights.
            is_score = "number" in asked[number] and not requests[number].has_labels
            if not (is_float or is_score or types.is_nested(stored)):
                as_label = "label" in asked[number] or types.is_boolean(stored)
                column = Column(held.position, "label" if as_label else "text", optional=True)
                shared.append(_Shared(number, held, column))
        if len(shared) > 1:
            yield shared


def _in_step(streams: Sequence[Iterator[Rows]], names: Sequence[str]) -> Iterator[list[Rows]]:
    """Batches of one length, one from each stream. All streams must have as many rows."""
    heads = [next(stream, None) for stream in streams]
    paired = 0
    while len(batches := [head for head in heads if head]) == len(streams):
        length = min(map(len, batches))
        yield [batch.slice(0, length) for batch in batches]
        paired += length
        rests = (batch.slice(length, len(batch)) for batch in batches)
        heads = [rest or next(stream, None) for rest, stream in zip(rests, streams, strict=True)]
    first, *others = (
        paired + sum(map(len, chain([head or ()], stream)))
        for head, stream in zip(heads, streams, strict=True)
    )
    for name, rows in zip(names[1:], others, strict=True):
        if rows != first:
            problem = f"has {counted(first, 'row')} but {name} has {rows:,}"
            raise FileError(Place(names[0]), f"{problem}, so they cannot pair by position")
