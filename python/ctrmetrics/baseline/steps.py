"""Two ways to solve for Newton's step: with the whole Hessian, or by conjugate gradients."""

import math

import numpy as np

from ..inputs.containers import Array
from .diagnosis import SingularHessian, cholesky, unit_diagonal
from .objective import Objective, Point, dot

# A dense block of the Hessian costs its side cubed to factor, so the side grows with the root of
# the rows: from where it is free, up to where a factorisation takes about a second.
_HEAD_RANGE = (256, 3072)
# Without a penalty the whole Hessian is needed, for standard errors and to find collinear columns.
MAX_UNPENALISED_VALUES = 4096
# A penalty far below the Hessian's entries is lost in their rounding. This much stands in for it.
_RIDGE = 1e-13
# A preconditioner needs only a sample: one row in up to this many, that leaves at least these rows.
_MAX_THINNING = 8
_MIN_SAMPLE_ROWS = 100_000
# A preconditioner is built again once logits have moved by this root mean square.
_STALE_MOVE = 0.5
# Far from the optimum the quadratic model is poor, so a rough solution of it does.
_ROUGHEST_RESIDUAL = 0.25
# No solve goes on once what it leaves of the objective is this share of the fit's tolerance.
_FINEST_SHARE = 1e-5
# The next Newton step carries on from a solve that is cut short here.
_MAX_PRODUCTS = 250


class ExactSteps:
    """Solves with the whole Hessian."""

    def __init__(self, objective: Objective) -> None:
        self._objective = objective

    def evaluate(self, coefficients: Array) -> Point:
        return self._objective.at(coefficients, len(self._objective.field_of_values))

    def hessian(self, point: Point) -> Array:
        penalties = self._objective.penalties
        return point.hessian[: len(penalties), : len(penalties)] + np.diag(penalties)

    def step(self, point: Point) -> Array:
        matrix, scales = unit_diagonal(self.hessian(point))
        if self._objective.l2:
            _factor_with_ridge(matrix)
        elif cholesky(matrix) is None:
            raise SingularHessian(matrix)
        return np.asarray(-scales * np.linalg.solve(matrix, scales * point.gradient))

    def polish(self, point: Point) -> Array:
        """One more step doubles the correct digits, and needs no pass over the rows."""
        return np.asarray(point.coefficients + self.step(point))


class IterativeSteps:
    """Solves by conjugate gradients, with one pass over the rows for each product.

    The Hessian is nearly singular: the indicators of every field add up to the intercept, and
    those of a site's pages add up to the site's. Only the penalty holds these directions, and
    they stall a diagonal preconditioner. So this one inverts the Hessian exactly on a small
    space that holds the worst of them: the intercept, the numbers, the ``head`` commonest values,
    and the sum of each field's other values. The rare values get the diagonal.
    """

    def __init__(self, objective: Objective, head: int, tol: float) -> None:
        self._objective = objective
        self._head = head
        self._finest = _FINEST_SHARE * tol
        self._split = objective.design.dense_width + head
        self._tail_fields = objective.field_of_values[head:]
        self._tail_sizes = np.bincount(self._tail_fields, minlength=objective.design.codes.shape[1])
        self._thinning = int(np.clip(objective.design.rows // _MIN_SAMPLE_ROWS, 1, _MAX_THINNING))
        self._sample = objective.sample(self._thinning)
        self._inverse = np.empty((0, 0))
        self._head_curvature = 0.0
        self._moved = math.inf

    def evaluate(self, coefficients: Array) -> Point:
        return self._objective.at(coefficients, None, by_row=True)

    def step(self, point: Point) -> Array:
        if self._moved > _STALE_MOVE:
            self._invert_head(self._thinning * self._sample.at(point.coefficients, self._head).hessian)
        tail_inverse = 1 / (point.value_curvatures[self._head :] + self._objective.l2)

        step = np.zeros_like(point.gradient)
        residual = -point.gradient
        direction = self._precondition(residual, tail_inverse)
        size = dot(residual, direction)
        # Solving more exactly as the optimum nears keeps the convergence superlinear.
        goal = max(size * (abs(size) / point.value) ** (2 / 3), self._finest * point.value)
        goal = min(goal, size * _ROUGHEST_RESIDUAL**2)
        for _ in range(_MAX_PRODUCTS):
            if size <= goal:
                break
            product = self._objective.hessian_times(point, direction)
            length = size / dot(direction, product)
            step += length * direction
            residual -= length * product
            preconditioned = self._precondition(residual, tail_inverse)
            size, last_size = dot(residual, preconditioned), size
            direction *= size / last_size
            direction += preconditioned

        self._moved += math.sqrt(abs(dot(point.gradient, step)) / self._head_curvature)
        return step

    def polish(self, point: Point) -> Array:
        """Here one more step would cost as much as any other."""
        return point.coefficients

    def _invert_head(self, hessian: Array) -> None:
        objective = self._objective
        # A field without rare values has an empty sum, which any positive penalty holds at zero.
        of_sums = objective.l2 * np.maximum(self._tail_sizes, 1)
        penalties = np.concatenate([objective.penalties[: self._split], of_sums])
        matrix, scales = unit_diagonal(hessian + np.diag(penalties))
        root = np.linalg.inv(_factor_with_ridge(matrix)) * scales
        self._inverse = root.T @ root
        self._head_curvature = hessian[0, 0]
        self._moved = 0.0

    def _precondition(self, residual: Array, tail_inverse: Array) -> Array:
        head, tail = residual[: self._split], residual[self._split :]
        sums = np.bincount(self._tail_fields, tail, len(self._tail_sizes))
        solved = np.einsum("ij,j", self._inverse, np.concatenate([head, sums]))
        of_tail = solved[self._split :][self._tail_fields]
        of_tail += tail * tail_inverse
        return np.concatenate([solved[: self._split], of_tail])


Steps = ExactSteps | IterativeSteps


def choose_steps(objective: Objective, tol: float) -> Steps:
    head = int(np.clip(math.isqrt(objective.design.rows) // 2, *_HEAD_RANGE))
    if objective.l2 and len(objective.field_of_values) > head:
        return IterativeSteps(objective, head, tol)
    return ExactSteps(objective)


def _factor_with_ridge(matrix: Array) -> Array:
    """Raise a unit diagonal, in place, by the least that leaves a Cholesky factor."""
    ridge = _RIDGE
    while (factor := cholesky(matrix)) is None:
        np.fill_diagonal(matrix, 1 + ridge)
        ridge *= 10
    return factor
