"""Cholesky factors of Hessians whose columns have any units, and may depend on each other."""

import numpy as np

from ctrmetrics._kernels import Array

# A column depends on others when they leave less than this share of its sum of squares. The
# rounding of a Hessian is some tens of times smaller.
NEGLIGIBLE = 1e-13


def unit_diagonal(hessian: Array) -> tuple[Array, Array]:
    """Scale rows and columns alike, so that tests of size mean the same in any units."""
    diagonal = hessian.diagonal()
    scales = 1 / np.sqrt(np.where(diagonal > 0, diagonal, 1))
    return hessian * scales * scales[:, None], scales


def cholesky(matrix: Array) -> Array | None:
    """The factor of a matrix with a unit diagonal, unless some column depends on the others."""
    try:
        factor = np.linalg.cholesky(matrix)
    except np.linalg.LinAlgError:
        return None
    return factor if factor.diagonal().min() ** 2 > NEGLIGIBLE else None


def factor_with_ridge(matrix: Array) -> Array:
    """Raise a unit diagonal, in place, by the least that leaves a factor.

    A penalty far below the Hessian's entries is lost in their rounding, and this stands in for it.
    """
    ridge = NEGLIGIBLE
    while (factor := cholesky(matrix)) is None:
        np.fill_diagonal(matrix, 1 + ridge)
        ridge *= 10
    return factor
