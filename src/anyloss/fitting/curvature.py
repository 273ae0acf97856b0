"""What a step needs of a Hessian, and one that is small enough to factor."""

from collections.abc import Callable
from contextlib import suppress
from functools import cached_property, partial
from typing import NamedTuple, Protocol

import numpy as np

_RIDGES = (0.0, 1e-14, 1e-12)  # shares of the diagonal that make up for its rounding
_SMALL = 128  # up to here NumPy is as quick as SciPy, which is slow to import


class Curvature(Protocol):
    @property
    def diagonal(self) -> np.ndarray: ...

    def times(self, v: np.ndarray) -> np.ndarray: ...

    def solve(
        self, v: np.ndarray, free: np.ndarray | None = None, slack: float = 0.0
    ) -> np.ndarray:
        """Solve H d = v in the `free` coordinates, to within `slack` of the quadratic's minimum."""
        ...


class Dense:
    def __init__(self, matrix: np.ndarray) -> None:
        self.matrix = matrix
        self.diagonal = matrix.diagonal()

    @cached_property
    def scale(self) -> np.ndarray:
        return np.sqrt(np.where(self.diagonal, abs(self.diagonal), 1e-200))

    @cached_property
    def scaled(self) -> np.ndarray:
        """The matrix with a unit diagonal."""
        scaled = self.matrix / self.scale
        scaled /= self.scale[:, None]
        return scaled

    @cached_property
    def root(self) -> np.ndarray | None:
        """W with W'W the inverse of the matrix, or None if that has a negative eigenvalue."""
        for ridge in _RIDGES:
            with suppress(np.linalg.LinAlgError):
                matrix = with_diagonal(self.matrix, ridge * self.scale**2) if ridge else self.matrix
                return _inverse_cholesky(matrix)
        return None

    @cached_property
    def inflation(self) -> float:
        """The sum of the variance inflation factors: close to the condition number."""
        if self.root is None:
            return np.inf
        scaled = self.root * self.scale
        return float(np.vdot(scaled, scaled))

    def times(self, v: np.ndarray) -> np.ndarray:
        return self.matrix.dot(v)

    def solve(
        self, v: np.ndarray, free: np.ndarray | None = None, slack: float = 0.0
    ) -> np.ndarray:
        if free is None and (root := self.root) is not None:
            return root.dot(v).dot(root)
        index = np.arange(len(v)) if free is None else free.nonzero()[0]
        face, scale = self.scaled.take(index, 0).take(index, 1), self.scale[index]
        face.flat[:: len(index) + 1] += 1e-13
        result = np.zeros(len(v))
        result[index] = solver(face)(v[index] / scale) / scale
        return result


class Multiple(NamedTuple):
    """A matrix times a positive number, which shares what has been factored."""

    plain: Dense
    factor: float

    @property
    def diagonal(self) -> np.ndarray:
        return self.factor * self.plain.diagonal

    def times(self, v: np.ndarray) -> np.ndarray:
        return self.factor * self.plain.times(v)

    def solve(
        self, v: np.ndarray, free: np.ndarray | None = None, slack: float = 0.0
    ) -> np.ndarray:
        return self.plain.solve(v, free) / self.factor


def with_diagonal(matrix: np.ndarray, extra: float | np.ndarray) -> np.ndarray:
    if not np.count_nonzero(extra):
        return matrix
    result = matrix.copy()
    result.flat[:: len(matrix) + 1] += extra
    return result


def solver(matrix: np.ndarray) -> Callable[[np.ndarray], np.ndarray]:
    """Solves systems in a matrix that is positive definite, but for rounding."""
    if len(matrix) > _SMALL:
        from scipy.linalg.lapack import dpotrf, dpotrs

        factor, failed = dpotrf(matrix.T, lower=True, clean=False)
        if not failed:
            return lambda v: dpotrs(factor, v, lower=True)[0]
    return partial(np.linalg.solve, matrix)


def _inverse_cholesky(matrix: np.ndarray) -> np.ndarray:
    if len(matrix) <= _SMALL:
        # An upper triangle is inverted without pivoting, so the columns' units do not matter.
        return np.linalg.inv(np.linalg.cholesky(matrix).T).T
    from scipy.linalg import cholesky
    from scipy.linalg.lapack import dtrtri

    return dtrtri(cholesky(matrix.T, check_finite=False), overwrite_c=True)[0].T
