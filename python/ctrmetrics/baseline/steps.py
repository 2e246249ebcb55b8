"""Two ways to solve for Newton's step: with the whole Hessian, or by conjugate gradients."""

import math

import numpy as np

from ..inputs.containers import Array
from .diagnosis import SingularHessian
from .factoring import cholesky, factor_with_ridge, unit_diagonal
from .objective import Objective, Point, dot
from .preconditioner import Preconditioner

# A dense block of the Hessian costs its side cubed to factor, so the side grows with the root of
# the rows: from where it is free, up to where a factorisation takes about a second.
_HEAD_RANGE = (256, 3072)
# Without a penalty the whole Hessian is needed, for standard errors and to find collinear columns.
MAX_UNPENALISED_VALUES = 4096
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
        return np.asarray(point.hessian[: len(penalties), : len(penalties)] + np.diag(penalties))

    def step(self, point: Point) -> Array:
        matrix, scales = unit_diagonal(self.hessian(point))
        if self._objective.l2:
            factor_with_ridge(matrix)
        elif cholesky(matrix) is None:
            raise SingularHessian(matrix)
        return np.asarray(-scales * np.linalg.solve(matrix, scales * point.gradient))

    def polish(self, point: Point) -> Array:
        """One more step doubles the correct digits, and needs no pass over the rows."""
        return np.asarray(point.coefficients + self.step(point))


class IterativeSteps:
    """Solves by conjugate gradients, with one pass over the rows for each product."""

    def __init__(self, objective: Objective, head: int, tol: float) -> None:
        self._objective = objective
        self._preconditioner = Preconditioner(objective, head)
        self._finest = _FINEST_SHARE * tol

    def evaluate(self, coefficients: Array) -> Point:
        return self._objective.at(coefficients, None, by_row=True)

    def step(self, point: Point) -> Array:
        self._preconditioner.move_to(point)
        step = np.zeros_like(point.gradient)
        residual = -point.gradient
        direction = self._preconditioner.solve(residual)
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
            preconditioned = self._preconditioner.solve(residual)
            size, last_size = dot(residual, preconditioned), size
            direction *= size / last_size
            direction += preconditioned
        return step

    def polish(self, point: Point) -> Array:
        """Here one more step would cost as much as any other."""
        return point.coefficients


Steps = ExactSteps | IterativeSteps


def choose_steps(objective: Objective, tol: float) -> Steps:
    head = int(np.clip(math.isqrt(objective.design.rows) // 2, *_HEAD_RANGE))
    if objective.l2 and len(objective.field_of_values) > head:
        return IterativeSteps(objective, head, tol)
    return ExactSteps(objective)
