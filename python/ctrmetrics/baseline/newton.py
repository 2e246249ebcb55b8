"""Damped Newton-Raphson."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from ctrmetrics._kernels import Array
from ctrmetrics.baseline.diagnosis import NotFinite, Separated, SingularHessian
from ctrmetrics.baseline.objective import Objective, Point, dot
from ctrmetrics.baseline.steps import ExactSteps, Steps, choose_steps

# Told the number of each finished step, and the objective after it.
Progress = Callable[[int, float], object]

# Armijo's rule: a step must give this share of the fall that its slope promises.
_SUFFICIENT_FALL = 1e-4
# The relative rounding error of a summed loss. A rise below it is not a rise.
_NOISE = 1e-13
_MAX_HALVINGS = 60
# If Newton's step gains no row a whole logit, then p + p (1 - p) * move is a set of probabilities
# inside (0, 1) that solves the score equations, which proves that the classes are not separated.
# Under separation every step gains some row about one logit. Half of that tells the two apart.
_SETTLED_GAIN = 0.5
# A step separates the classes when no row loses more than this share of what the best one gains.
_NEGLIGIBLE_LOSS = 1e-11
# Most fits end sooner, and so never pay for the passes that look for separation.
_USUAL_STEPS = 8
# The optimum of one row in this many is within two steps of the optimum of them all...
_THINNING = 32
# ...if it leaves this many clicks, and non-clicks, for each coefficient.
_ROWS_PER_COEFFICIENT = 20
_ROUGH_TOLERANCE = 1e-4


@dataclass(frozen=True, eq=False)
class Solution:
    """``coefficients`` are those of ``point``, or nearer still to the optimum."""

    coefficients: Array
    point: Point
    iterations: int
    converged: bool


def minimise(
    objective: Objective, tol: float, max_iter: int, progress: Progress | None = None
) -> Solution:
    """Step until the fall that a step promises is at most ``tol`` of the objective."""
    steps = choose_steps(objective, tol)
    point = _start(objective, steps)
    step = None
    for iteration in range(1, max_iter + 1):
        if not point.is_finite():
            raise NotFinite
        try:
            step = steps.step(point)
        except SingularHessian:
            if step is None:
                raise
            # The columns were independent, so the rows that told them apart have run off.
            raise Separated(step) from None

        # The slope is negative, but for rounding, which must not pass for convergence.
        slope = -abs(dot(point.gradient, step))
        converged = -slope / 2 <= max(tol, _NOISE) * point.value
        if converged or (iteration > _USUAL_STEPS and not objective.l2):
            least, most = objective.gains(step)
            if most >= _SETTLED_GAIN:
                if not objective.l2 and least >= -_NEGLIGIBLE_LOSS * most:
                    raise Separated(step)
                converged = False

        # A fall that is lost in rounding is not worth the pass that would look for it.
        is_last = converged and -slope / 2 <= _NOISE * point.value
        lower = None if is_last else _line_search(steps, point, step, slope)
        point = lower or point
        if progress:
            progress(iteration, point.value)
        if converged:
            optimum = steps.polish(point) if lower else point.coefficients + step
            return Solution(optimum, point, iteration, True)
        if not lower:
            return Solution(point.coefficients, point, iteration, False)
    return Solution(point.coefficients, point, max_iter, False)


def _line_search(steps: Steps, point: Point, step: Array, slope: float) -> Point | None:
    """Halve the step until the objective falls enough."""
    length = 1.0
    for _ in range(_MAX_HALVINGS):
        trial = steps.evaluate(point.coefficients + length * step)
        if trial.value <= point.value * (1 + _NOISE) + _SUFFICIENT_FALL * length * slope:
            return trial
        length /= 2
    return None


def _start(objective: Objective, steps: Steps) -> Point:
    """The optimum of a sample, where that is cheap and good, or else the overall click rate."""
    coefficients, value = objective.click_rate_only()
    clicks = np.count_nonzero(objective.clicks)
    rarer = min(clicks, len(objective.clicks) - clicks) // _THINNING
    if isinstance(steps, ExactSteps) and rarer >= _ROWS_PER_COEFFICIENT * len(coefficients):
        sample = objective.sample(_THINNING)
        with suppress(NotFinite, Separated, SingularHessian):
            rough = minimise(sample, _ROUGH_TOLERANCE, _USUAL_STEPS)
            if rough.converged and (point := steps.evaluate(rough.coefficients)).value < value:
                return point
    return steps.evaluate(coefficients)
