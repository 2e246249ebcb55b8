"""The design matrix, in the compact form that the kernels read."""

from typing import NamedTuple

import numpy as np

from ctrmetrics import _kernels
from ctrmetrics._kernels import Array

# The code of a value without a coefficient: a field's reference, or one unseen in training.
NOTHING = np.iinfo(np.uint32).max


class Design(NamedTuple):
    """Columns of ones, of numbers, and of one indicator for each value of each field.

    The numbers are ``(x - centre) * scale``, worked out as ``panels`` are read. The indicators
    are never built: ``codes`` holds each row's value in each field.
    """

    panels: list[Array]
    centres: Array
    scales: Array
    codes: Array

    @property
    def rows(self) -> int:
        return len(self.codes)

    @property
    def dense_width(self) -> int:
        """How many coefficients come before those of the values."""
        return 1 + len(self.centres)

    def margins(self, coefficients: Array) -> Array:
        """Each row's logit."""
        return np.asarray(_kernels.active().margins(self, coefficients))

    def take(self, rows: Array) -> "Design":
        """A copy of the rows at these positions."""
        panels = [panel.take(rows, axis=0) for panel in self.panels]
        return self._replace(panels=panels, codes=self.codes.take(rows, axis=0))
