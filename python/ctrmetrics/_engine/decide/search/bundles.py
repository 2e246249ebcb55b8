"""Lets one pass over the rows give the sums of several crossings.

Dimensions with few values are bundled into one column of codes. The sums for a pair of bundles
then add up to the sums for each of their dimensions, and for each pair of those dimensions.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ctrmetrics._inputs.dimensions import MOST_CROSSED, Dimension
from ctrmetrics._kernels import interface
from ctrmetrics._kernels.interface import Array
from ctrmetrics.results import Floats

# The most combinations of values in a bundle. With more, a pair's sums outgrow the fastest cache.
_MOST_COMBINATIONS = 40


def _code_count(dimension: Dimension) -> int:
    """The codes that a dimension has in a pair. Its rare values, if it has any, share the last."""
    return min(len(dimension.values) + (dimension.rare_values > 0), MOST_CROSSED + 1)


@dataclass(frozen=True, eq=False)
class Bundle:
    """Some dimensions, whose combinations of values are numbered row by row."""

    dimensions: tuple[Dimension, ...]

    @cached_property
    def code_count(self) -> int:
        """The number of combinations."""
        return math.prod(map(_code_count, self.dimensions))

    @cached_property
    def codes(self) -> Array:
        """Each row's combination."""
        codes = self.dimensions[0].codes
        for dimension in self.dimensions[1:]:
            codes = codes * np.uint16(_code_count(dimension))
            codes += dimension.codes
        return codes


class BundlePair(NamedTuple):
    """Two crossed bundles."""

    first: Bundle
    second: Bundle

    @property
    def cell_count(self) -> int:
        """The number of combinations of both bundles."""
        return self.first.code_count * self.second.code_count

    @property
    def for_kernel(self) -> interface.Crossing:
        """The form that the kernels take."""
        first, second = self
        return interface.Crossing(first.codes, first.code_count, second.codes, second.code_count)

    def marginal_sums(self, sums: Floats, dimensions: Sequence[Dimension]) -> Floats:
        """Add up the pair's sums by some of its dimensions. The result has an axis for each."""
        axes = self.first.dimensions + self.second.dimensions
        grid, kept = sums.reshape(*map(_code_count, axes), -1), list[Dimension]()
        # numpy adds up one axis at a time, from the outermost in, far faster than several at once.
        for dimension in axes:
            if any(dimension is wanted for wanted in dimensions):
                kept.append(dimension)
            else:
                grid = np.add.reduce(grid, axis=len(kept))
        return grid if kept[0] is dimensions[0] else grid.swapaxes(0, 1)


class Bundles:
    """The crossed dimensions of a search, each in one bundle."""

    def __init__(self, dimensions: Sequence[Dimension]) -> None:
        self._bundles: list[Bundle] = []
        for dimension in sorted(dimensions, key=_code_count, reverse=True):
            for number, bundle in enumerate(self._bundles):
                wider = Bundle((*bundle.dimensions, dimension))
                # A dimension with one code would only add an axis.
                if bundle.code_count < wider.code_count <= _MOST_COMBINATIONS:
                    self._bundles[number] = wider
                    break
            else:
                self._bundles.append(Bundle((dimension,)))
        self._number_of = {
            id(dimension): number
            for number, bundle in enumerate(self._bundles)
            for dimension in bundle.dimensions
        }

    def pair_for(self, dimensions: Sequence[Dimension]) -> BundlePair | None:
        """A pair of bundles whose sums give those of one dimension, or of two crossed ones."""
        first, last = dimensions[0], len(self._bundles) - 1
        has_uncrossed_values = len(dimensions) == 1 and len(first.values) > MOST_CROSSED
        if last < 1 or not first.is_crossed or has_uncrossed_values:
            return None
        numbers = {self._number_of[id(dimension)] for dimension in dimensions}
        if len(numbers) == 1:
            numbers.add(last - 1 if last in numbers else last)
        return BundlePair(*(self._bundles[number] for number in sorted(numbers)))
