"""Pairs the rows of several sources by position, unless their shared columns speak against it."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import NamedTuple

from pyarrow import types

from ctrmetrics.files.cells import Column
from ctrmetrics.files.locations import FileError, Place, Rows, counted, side_by_side
from ctrmetrics.files.names import folded, is_id_like, named
from ctrmetrics.files.order import OrderCheck
from ctrmetrics.files.reader import UNNAMED_INDEX
from ctrmetrics.files.source import Columns, Progress, Source


class Request(NamedTuple):
    """What to read from a source. The columns are given by position."""

    source: Source
    columns: Columns


@dataclass(frozen=True)
class _Shared:
    """One request's column of a name that another's source has too."""

    request: int
    name: str
    column: Column
    is_id: bool


def by_position(
    requests: Sequence[Request], progress: Progress | None, *, whole: bool, checked: bool
) -> Iterator[Rows]:
    """Batches of all the requested columns. Unless not ``checked``, a wrong order is refused."""
    wanted = [dict(request.columns) for request in requests]
    checks = []
    for number, (first, *others) in enumerate(_shared_columns(requests) if checked else ()):
        key = f"\0shared {number}"
        for other in others:
            wanted[first.request][key], wanted[other.request][key] = first.column, other.column
            check = OrderCheck(first.name, first.is_id and other.is_id)
            checks.append((check, first.request, other.request, key))

    streams = []
    for (source, _), columns in zip(requests, wanted, strict=True):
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
    return [
        name
        for name in left.names
        if is_id_like(name) and all(_is_own(name, source) for source in (left, right))
    ]


def _is_own(name: str, source: Source) -> bool:
    """Whether this is one column, and not a name that stands in for an index that has none."""
    found = named(name, source.names)
    return len(found) == 1 and not (found[0] + 1 == source.index_position() and _is_unnamed(source))


def _is_unnamed(source: Source) -> bool:
    index = source.first.row_index
    return bool(index and index.name == UNNAMED_INDEX)


def _shared_columns(requests: Sequence[Request]) -> Iterator[list[_Shared]]:
    """For each name that several sources have, those of their columns that can show an order."""
    holders: dict[str, list[tuple[int, str, int]]] = defaultdict(list)
    for number, (source, _) in enumerate(requests if len(requests) > 1 else ()):
        index = source.index_position()
        positions = {name: at for at, name in enumerate(source.names, 1) if _is_own(name, source)}
        if index and _is_unnamed(source):
            positions.setdefault(UNNAMED_INDEX, index)
        for name, position in positions.items():
            holders[folded(name)].append((number, name, position))

    for columns in holders.values():
        asked = [
            {each.kind for each in requests[number].columns.values() if each.name == position}
            for number, _, position in columns
        ]
        shared = []
        for (number, name, position), kinds in zip(columns, asked, strict=True):
            if len(columns) < 2 or "number" in kinds:
                continue
            source = requests[number].source
            stored, is_id = source.type_of(position), is_id_like(name) and _is_own(name, source)
            is_exact = is_id or name == UNNAMED_INDEX or any("label" in each for each in asked)
            if not types.is_nested(stored) and (is_exact or not types.is_floating(stored)):
                is_label = "label" in kinds or types.is_boolean(stored)
                column = Column(position, "label" if is_label else "text", optional=True)
                shared.append(_Shared(number, name, column, is_id))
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
