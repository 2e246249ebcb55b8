"""Brings each group's rows together, unless they already are."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ctrmetrics import _kernels
from ctrmetrics._kernels import Array

# Row numbers are 32 bits wide, which halves the memory of grouping.
_MAX_ROWS = 2**32 - 1
# The kernel moves so many bytes with each row. Wider rows are fetched afterwards, by their numbers.
_MOST_BYTES = 20


@dataclass(frozen=True, eq=False)
class Grouping:
    """Group g is ``offsets[g]`` up to ``offsets[g + 1]`` of the ``columns``."""

    offsets: Array
    columns: list[Array]
    #: If it was asked for and the rows moved: the row that each came from. It rises in a group.
    order: Array | None
    #: Each group's, if the keys are integers.
    keys: Array | None

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def origins(self, places: Array) -> Array:
        return places if self.order is None else np.asarray(self.order[places])

    def first_rows(self) -> Array:
        return self.origins(self.offsets[:-1])

    def grouped_codes(self) -> Array:
        """The group of each row of the ``columns``."""
        return _kernels.active().segment_codes(self.offsets, int(self.offsets[-1]))

    def codes(self) -> Array:
        """The group of each row as it came."""
        if self.order is None:
            return self.grouped_codes()
        codes = np.empty(len(self.order), np.uint32)
        codes[self.order] = self.grouped_codes()
        return codes


def check_size(keys: Any) -> Any:
    if len(keys) > _MAX_ROWS:
        raise ValueError(f"at most {_MAX_ROWS:,} rows are grouped in memory; stream them")
    return keys


def group_rows(keys: Any, columns: Sequence[Array] = (), *, with_order: bool = True) -> Grouping:
    """``keys`` are those of `Ids`. A `Grouping` tells where rows came from only ``with_order``."""
    kernels = _kernels.active()
    if sum(column.itemsize for column in columns) <= _MOST_BYTES:
        return Grouping(*kernels.group_rows(check_size(keys), columns, with_order))
    offsets, _, order, distinct = kernels.group_rows(check_size(keys), (), True)
    moved = [each if order is None else kernels.take(each, order) for each in columns]
    return Grouping(offsets, moved, order, distinct)
