"""What a step needs of a Hessian, and one that is small enough to factor."""

from collections.abc import Callable
from functools import cached_property, partial
from typing import Protocol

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
        return np.sqrt(np.where(self.diagonal != 0, abs(self.diagonal), 1e-200))

    @cached_property
    def scaled(self) -> np.ndarray:
        """The matrix with a unit diagonal."""
        scaled = self.matrix / self.scale
        scaled /= self.scale[:, None]
        return scaled

    @cached_property
    def root(self) -> np.ndarray | None:
        """W with W'W the inverse of `scaled`, or None if that has a negative eigenvalue."""
        for ridge in _RIDGES:
            try:
                return _inverse_cholesky(with_diagonal(self.scaled, ridge))
            except np.linalg.LinAlgError:
                continue
        return None

    @cached_property
    def inflation(self) -> float:
        """The sum of the variance inflation factors: close to the condition number."""
        return np.inf if self.root is None else float(np.vdot(self.root, self.root))

    def multiple(self, factor: float) -> "Dense":
        """The matrix times a positive number. What has been factored already is shared."""
        result = Dense(factor * self.matrix)
        vars(result).update(
            {key: vars(self)[key] for key in vars(self).keys() & {"scaled", "root"}}
        )
        return result

    def times(self, v: np.ndarray) -> np.ndarray:
        return self.matrix @ v

    def solve(
        self, v: np.ndarray, free: np.ndarray | None = None, slack: float = 0.0
    ) -> np.ndarray:
        if free is None and (root := self.root) is not None:
            return (root @ (v / self.scale)) @ root / self.scale
        index = np.arange(len(v)) if free is None else np.flatnonzero(free)
        face = self.scaled.take(index, 0).take(index, 1)
        face.flat[:: len(index) + 1] += 1e-13
        result = np.zeros(len(v))
        result[index] = solver(face)(v[index] / self.scale[index]) / self.scale[index]
        return result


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
        return np.linalg.inv(np.linalg.cholesky(matrix))
    from scipy.linalg import cholesky
    from scipy.linalg.lapack import dtrtri

    return dtrtri(cholesky(matrix.T, check_finite=False), overwrite_c=True)[0].T
