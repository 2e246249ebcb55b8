"""The slices that a search looks at: the values of each column, and the pairs of such values."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations
from typing import Any

import numpy as np

from ctrmetrics import _kernels
from ctrmetrics._batching import gathered
from ctrmetrics._engine.decide.search.bundles import BundlePair, Bundles
from ctrmetrics._inputs.dimensions import MOST_CROSSED, Dimension
from ctrmetrics._kernels import interface
from ctrmetrics._kernels.interface import Array
from ctrmetrics.results import Floats

# The most cells in one call of the kernel, which keeps four sums for each cell in every task.
_CELLS_AT_ONCE = 1 << 18


@dataclass(frozen=True, eq=False)
class Crossing:
    """One dimension, or two crossed dimensions, as a grid whose cells are numbered row by row.

    The last cell along each dimension holds all its rare values. Each other cell is a slice.
    """

    dimensions: tuple[Dimension, ...]
    #: A finer grid that other crossings may share, if there is one.
    bundles: BundlePair | None

    @property
    def is_pair(self) -> bool:
        """Whether it crosses two dimensions."""
        return len(self.dimensions) == 2

    @cached_property
    def shape(self) -> tuple[int, int]:
        """The number of cells along each dimension."""
        sizes = [len(dimension.values) for dimension in self.dimensions]
        if not self.is_pair:
            return sizes[0] + 1, 1
        return min(sizes[0], MOST_CROSSED) + 1, min(sizes[1], MOST_CROSSED) + 1

    @property
    def cell_count(self) -> int:
        """The number of cells, including those of rare values."""
        return math.prod(self.shape)

    @property
    def slice_count(self) -> int:
        """The number of cells that are slices."""
        return math.prod(size - 1 for size in self.shape[: len(self.dimensions)])

    @property
    def for_kernel(self) -> interface.Crossing:
        """The form that the kernels take."""
        first, second = self.dimensions[0].codes, self.dimensions[-1].codes
        return interface.Crossing(first, self.shape[0], second, self.shape[1])

    def from_bundles(self, bundle_sums: Floats) -> Floats:
        """The sums in each cell, given those in each cell of the ``bundles``."""
        assert self.bundles
        margins = self.bundles.marginal_sums(bundle_sums, self.dimensions)
        margins = margins if self.is_pair else margins[:, None]
        height, width, terms = margins.shape
        sums = np.zeros((*self.shape, terms))
        sums[:height, :width] = margins
        return sums.reshape(-1, terms)

    def cell_of_rows(self) -> Array:
        """The cell of each row."""
        first, height, second, width = self.for_kernel
        return np.asarray(np.minimum(first, height - 1) * width + np.minimum(second, width - 1))

    def is_in(self, cell: int) -> Array:
        """Whether each row is in one slice."""
        first, second = divmod(cell, self.shape[1])
        is_in = self.dimensions[0].codes == first
        if self.is_pair:
            is_in &= self.dimensions[1].codes == second
        return np.asarray(is_in)

    def slices_among(self, is_chosen: Array) -> Array:
        """The numbers of the chosen cells, without the cells of rare values."""
        is_slice = np.zeros(self.shape, bool)
        inner = np.s_[:-1, :-1] if self.is_pair else np.s_[:-1]
        is_slice[inner] = is_chosen.reshape(self.shape)[inner]
        return is_slice.ravel().nonzero()[0]

    def where(self, cell: int) -> dict[str, Any]:
        """The value of each column in one slice."""
        sides = zip(self.dimensions, divmod(cell, self.shape[1]), strict=False)
        return {dimension.column: dimension.values[code] for dimension, code in sides}


def crossings_of(dimensions: Sequence[Dimension]) -> list[Crossing]:
    """Each dimension alone, and then each pair of dimensions from two columns."""
    crossed = [dimension for dimension in dimensions if dimension.is_crossed]
    pairs = (pair for pair in combinations(crossed, 2) if pair[0].column != pair[1].column)
    bundles, singles = Bundles(crossed), ((dimension,) for dimension in dimensions)
    return [Crossing(sides, bundles.pair_for(sides)) for sides in (*singles, *pairs)]


def crossed_sums(terms: Array, crossings: Sequence[Crossing]) -> Iterator[Floats]:
    """For each crossing, add up the four float32 ``terms`` of the rows in each cell.

    The sums are made for a few crossings at a time, because all of them may not fit in memory.
    """
    kernel = _kernels.active().crossed_sums
    for some in gathered(crossings, _most_cells, _CELLS_AT_ONCE):
        uses = Counter(crossing.bundles for crossing in some)
        grids = [
            crossing.bundles if crossing.bundles and uses[crossing.bundles] > 1 else crossing
            for crossing in some
        ]
        distinct = list(dict.fromkeys(grids))
        matrices = kernel(terms, [grid.for_kernel for grid in distinct])
        sums = dict(zip(distinct, matrices, strict=True))
        for crossing, grid in zip(some, grids, strict=True):
            yield sums[grid] if grid is crossing else crossing.from_bundles(sums[grid])


def _most_cells(crossing: Crossing) -> int:
    """The most cells that the kernel may need for one crossing."""
    return max(crossing.cell_count, crossing.bundles.cell_count if crossing.bundles else 0)
