"""Learns how columns map to coefficients, and turns any rows into a `Design` by that map.

The solver's coefficients are the intercept, the numbers, then the values of all fields from the
commonest down, so that those most often read share a few cache lines.
"""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from ctrmetrics._inputs import ascending
from ctrmetrics._kernels import Array
from ctrmetrics.baseline.columns import Columns
from ctrmetrics.baseline.design import NOTHING, Design
from ctrmetrics.baseline.fields import Categories, find, read_categories

# Centres and scales only keep rounding small, so those of a sample do.
_SAMPLE_ROWS = 1001
# Codes are laid side by side in blocks of rows that fit the L2 cache.
_BLOCK_ROWS = 4096
# Keeps a scale, and its square, far from overflow.
_SMALLEST_SPREAD = 1e-150


@dataclass(frozen=True, eq=False)
class Field:
    """A column's values in training, and the code of each. One more code is the missing value's."""

    position: int
    values: Array
    codes: Array

    def sorted_entries(self) -> Array:
        """The positions in ``codes`` that have a coefficient, by value, with the missing last."""
        order = np.append(ascending(self.values), len(self.values))
        return np.asarray(order[self.codes[order] != NOTHING])

    def label(self, entry: int) -> str:
        return str(self.values[entry]) if entry < len(self.values) else "(missing)"


@dataclass(frozen=True, eq=False)
class Encoding:
    """What training learnt about the columns. ``numeric`` holds positions."""

    names: list[Hashable] | None
    numeric: list[int]
    centres: Array
    scales: Array
    fields: list[Field]

    @property
    def width(self) -> int:
        return len(self.numeric) + len(self.fields)

    def column_name(self, position: int) -> str:
        return f"x{position}" if self.names is None else str(self.names[position])

    def design(self, columns: Columns) -> Design:
        """Encode other rows than those of training."""
        columns.match(self.names, self.width)
        found, tables = [], []
        for field in self.fields:
            argument = columns.argument(field.position)
            categories = read_categories(columns.columns[field.position], argument)
            entries = find(categories.values, field.values, argument)
            codes = np.where(entries < 0, np.uint32(NOTHING), field.codes[entries])
            found.append(categories.codes)
            tables.append(categories.table(np.append(codes, field.codes[-1])))
        codes = _side_by_side(found, tables, columns.rows)
        return Design(columns.panels(self.numeric), self.centres, self.scales, codes)

    def field_of_values(self) -> Array:
        """For each code, which of the fields it belongs to."""
        owners = np.repeat(np.arange(len(self.fields)), [len(each.codes) for each in self.fields])
        codes = np.concatenate([np.empty(0, np.uint32), *(each.codes for each in self.fields)])
        used = codes != NOTHING
        field_of = np.empty(np.count_nonzero(used), np.intp)
        field_of[codes[used]] = owners[used]
        return field_of

    def in_own_units(self, coefficients: Array) -> Array:
        """Undo the centring and scaling, along the first axis."""
        own = coefficients.copy()
        numbers = slice(1, 1 + len(self.numeric))
        own[numbers] = (own[numbers].T * self.scales).T
        own[0] -= self.centres @ own[numbers]
        return own

    @cached_property
    def public_order(self) -> Array:
        """The solver's coefficients as users see them: by column, and a field's by value.

        Sorting millions of ids takes longer than fitting them, so it waits until someone asks.
        """
        parts = {at: np.array([1 + index]) for index, at in enumerate(self.numeric)}
        for field in self.fields:
            codes = field.codes[field.sorted_entries()].astype(np.intp)
            parts[field.position] = 1 + len(self.numeric) + codes
        return np.concatenate([parts[at] for at in range(self.width)])

    @cached_property
    def public_names(self) -> Array:
        """The names of the coefficients in `public_order`."""
        parts = {at: [self.column_name(at)] for at in self.numeric}
        for field in self.fields:
            name = self.column_name(field.position)
            parts[field.position] = [f"{name}={field.label(at)}" for at in field.sorted_entries()]
        return np.array([name for at in range(self.width) for name in parts[at]], object)


def learn_encoding(
    columns: Columns, categorical: Any, l2: float, kept: Array | None
) -> tuple[Encoding, Design]:
    """Encode the rows of training, or those at the positions ``kept``."""
    positions = columns.field_positions(categorical)
    numeric = sorted(set(range(len(columns.columns))) - set(positions))
    panels = columns.panels(numeric)
    if kept is not None:
        columns.check_finite(numeric)
        panels = [panel[kept] for panel in panels]
    centres, scales = _centres_and_scales(panels, l2)

    found = [read_categories(columns.columns[at], columns.argument(at), kept) for at in positions]
    codes = _codes_by_frequency(found, has_reference=l2 == 0)
    fields = [
        Field(at, each.values, own) for at, each, own in zip(positions, found, codes, strict=True)
    ]
    tables = [each.table(own) for each, own in zip(found, codes, strict=True)]
    rows = columns.rows if kept is None else len(kept)
    matrix = _side_by_side([each.codes for each in found], tables, rows)
    encoding = Encoding(columns.names, numeric, centres, scales, fields)
    return encoding, Design(panels, centres, scales, matrix)


@np.errstate(invalid="ignore", over="ignore")
def _centres_and_scales(panels: Sequence[Array], l2: float) -> tuple[Array, Array]:
    """Medians, and powers of two, so that encoding a column of integers rounds nothing."""
    if not panels:
        return np.empty(0), np.empty(0)
    step = max(1, len(panels[0]) // _SAMPLE_ROWS)
    sample = np.hstack([panel[::step] for panel in panels], dtype=np.float64)
    centres = np.sort(sample, axis=0)[len(sample) // 2].copy()
    spreads = np.abs(sample - centres).max(axis=0)
    spreads = np.where(spreads > 0, np.maximum(spreads, _SMALLEST_SPREAD), 1)
    return centres, np.ldexp(1.0, -np.frexp(np.maximum(spreads, np.sqrt(l2)))[1])


def _codes_by_frequency(found: Sequence[Categories], *, has_reference: bool) -> list[Array]:
    if not found:
        return []
    counts = np.concatenate([each.counts for each in found])
    starts = np.cumsum([0, *(len(each.counts) for each in found)])
    if has_reference:
        for start, each in zip(starts[:-1], found, strict=True):
            counts[start + (ascending(each.values)[0] if len(each.values) else 0)] = 0
    order = np.argsort(-counts, kind="stable")[: np.count_nonzero(counts)]
    codes = np.full(len(counts), NOTHING, np.uint32)
    codes[order] = np.arange(len(order), dtype=np.uint32)
    return np.split(codes, starts[1:-1])


def _side_by_side(fields: Sequence[Array], tables: Sequence[Array], rows: int) -> Array:
    """Look each field's rows up in its table, and make a matrix with a column for each field."""
    matrix = np.empty((rows, len(fields)), np.uint32)
    buffer = np.empty((len(fields), _BLOCK_ROWS), np.uint32)
    for start in range(0, rows if fields else 0, _BLOCK_ROWS):
        block = buffer[:, : rows - start]
        for field, table, codes in zip(fields, tables, block, strict=True):
            # No key is out of range, and the default mode would copy the output.
            table.take(field[start : start + _BLOCK_ROWS], out=codes, mode="clip")
        matrix[start : start + _BLOCK_ROWS] = block.T
    return matrix
