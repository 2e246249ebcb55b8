"""The penalised log loss, and its derivatives at a point."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ctrmetrics import _kernels
from ctrmetrics._kernels import Array
from ctrmetrics.baseline.design import Design


def dot(left: Array, right: Array) -> float:
    """A dot product without BLAS, whose idle threads spin on the cores that the kernels need."""
    return float(np.einsum("i,i", left, right))


@dataclass(frozen=True, eq=False)
class Point:
    """The objective's value and gradient at some coefficients, and the loss's second derivatives.

    ``value_curvatures`` is the Hessian's diagonal for the fields' values. ``hessian`` and
    ``row_curvatures`` are empty unless they were asked for. None of the three has the penalty.
    """

    coefficients: Array
    value: float
    gradient: Array
    value_curvatures: Array
    hessian: Array
    row_curvatures: Array

    def is_finite(self) -> bool:
        parts = (self.value, self.gradient, self.hessian)
        return all(np.isfinite(part).all() for part in parts)


@dataclass(frozen=True, eq=False)
class Objective:
    """The summed log loss, plus ``l2 / 2`` times the squared coefficients in their own units."""

    design: Design
    clicks: Array
    weights: Array | None
    l2: float
    field_of_values: Array

    @cached_property
    def penalties(self) -> Array:
        """The penalty's second derivative for each coefficient."""
        of_numbers = (np.sqrt(self.l2) * self.design.scales) ** 2
        return np.concatenate([[0.0], of_numbers, np.full(len(self.field_of_values), self.l2)])

    def effective_rows(self) -> float:
        """How many rows of equal weight would hold as much information."""
        if self.weights is None:
            return self.design.rows
        shares = self.weights / self.weights.sum()
        return 1 / dot(shares, shares)

    def at(self, coefficients: Array, head: int | None, *, by_row: bool = False) -> Point:
        """One pass over the rows. The Hessian is that of the ``head`` commonest values, if any."""
        loss, gradient, diagonal, hessian, of_rows = _kernels.active().logistic_derivatives(
            self.design, self.clicks, self.weights, coefficients, head, by_row
        )
        pull = self.penalties * coefficients
        value = loss + dot(pull, coefficients) / 2
        hessian, of_rows = (np.empty(0) if part is None else part for part in (hessian, of_rows))
        return Point(coefficients, value, gradient + pull, diagonal, hessian, of_rows)

    def hessian(self, point: Point) -> Array:
        """With the penalty, at a point whose head is all the values."""
        side = len(self.penalties)
        return np.asarray(point.hessian[:side, :side] + np.diag(self.penalties))

    def hessian_times(self, point: Point, vector: Array) -> Array:
        """One pass over the rows, at a point that has its ``row_curvatures``."""
        product: Array = _kernels.active().hessian_product(
            self.design, point.row_curvatures, vector
        )
        product += self.penalties * vector
        return product

    def gains(self, step: Array) -> tuple[float, float]:
        """The least and the most that a step moves a row's logit towards the row's own label."""
        moves = self.design.margins(step)
        moves *= 2 * self.clicks.view(np.int8) - 1
        return float(moves.min()), float(moves.max())

    def click_rate_only(self) -> tuple[Array, float]:
        """The best coefficients of a model with nothing but an intercept, and its value."""
        if self.weights is None:
            clicks = np.count_nonzero(self.clicks)
            totals = np.array([len(self.clicks) - clicks, clicks])
        else:
            totals = np.bincount(self.clicks, self.weights)
        logs = np.log(totals)
        coefficients = np.zeros(len(self.penalties))
        coefficients[0] = logs[1] - logs[0]
        return coefficients, dot(totals, np.logaddexp(*logs) - logs)

    def sample(self, thinning: int) -> "Objective":
        """The objective of one row in every ``thinning``, with the penalty cut to match."""
        starts = np.arange(0, self.design.rows - thinning + 1, thinning)
        # Logs are often periodic, as when each click comes with a fixed number of non-clicks.
        rows = starts + np.random.default_rng(0).integers(thinning, size=len(starts))
        return replace(
            self,
            design=self.design.take(rows),
            clicks=self.clicks[rows],
            weights=None if self.weights is None else self.weights[rows],
            l2=self.l2 / thinning,
        )
