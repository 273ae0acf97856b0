"""Hessians, as a matrix that can be factored or as a product taken through the rows."""

from dataclasses import dataclass
from functools import cached_property
from typing import Protocol

import numpy as np

from anyloss.rows import Block, Rows

_RIDGES = (0.0, 1e-14, 1e-12)  # shares of the diagonal that make up for its rounding
_SMALL = 128  # up to here NumPy is as quick as SciPy, which is slow to import
_MAX_PRODUCTS = 2000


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
        return np.sqrt(np.where(self.diagonal > 0, self.diagonal, 1e-200))

    @cached_property
    def scaled(self) -> np.ndarray:
        """The matrix with a unit diagonal."""
        return self.matrix / self.scale / self.scale[:, None]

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
        result[index] = solve_definite(face, v[index] / self.scale[index]) / self.scale[index]
        return result


@dataclass(frozen=True, eq=False)
class Implicit:
    """X' diag(bend) X + diag(extra), for more columns than can be factored."""

    rows: Rows
    bend: np.ndarray
    extra: np.ndarray
    intercept: bool

    @cached_property
    def _sums(self) -> tuple[np.ndarray, ...]:
        bend = self.bend
        return self.rows.mean(
            lambda b: (b.gram_diagonal(b.part_of(bend)), b.transposed(b.part_of(bend)))
        )

    @cached_property
    def diagonal(self) -> np.ndarray:
        return self._sums[0] + self.extra

    def times(self, v: np.ndarray) -> np.ndarray:
        bend = self.bend

        def product(block: Block) -> tuple[np.ndarray]:
            return (block.transposed(block.times(v) * block.part_of(bend)),)

        return self.rows.mean(product)[0] + self.extra * v

    def solve(
        self, v: np.ndarray, free: np.ndarray | None = None, slack: float = 0.0
    ) -> np.ndarray:
        """Conjugate gradients, preconditioned as if the columns were centred and scaled."""
        mean = np.zeros(len(v))
        if self.intercept:
            mean[:-1] = self._sums[1][:-1] / self._sums[1][-1]
        variance = self.diagonal - mean * self._sums[1]
        inverse = np.where(variance > 1e-14 * self.diagonal, 1 / variance, 0)
        if free is not None:
            inverse *= free

        def precondition(residual: np.ndarray) -> np.ndarray:
            step = (residual - mean * residual[-1]) * inverse
            step[-1] -= np.dot(mean, step)
            return step

        result, residual = np.zeros(len(v)), v.copy()
        direction = precondition(residual)
        size = np.dot(residual, direction)
        enough = max(1e-6 * size, 1e-3 * slack)
        for _ in range(_MAX_PRODUCTS):
            product = self.times(direction)
            if not (bend := np.dot(direction, product)) > 0:
                break
            result += size / bend * direction
            residual -= size / bend * product
            step = precondition(residual)
            size, before = np.dot(residual, step), size
            if size <= enough:
                break
            direction = step + size / before * direction
        return result


def with_diagonal(matrix: np.ndarray, extra: float | np.ndarray) -> np.ndarray:
    if not np.any(extra):
        return matrix
    result = matrix.copy()
    result.flat[:: len(matrix) + 1] += extra
    return result


def solve_definite(matrix: np.ndarray, v: np.ndarray) -> np.ndarray:
    if len(matrix) > 2 * _SMALL:
        from scipy.linalg.lapack import dposv

        *_, solution, failed = dposv(matrix.T, v, lower=True)
        if not failed:
            return solution
    return np.linalg.solve(matrix, v)


def _inverse_cholesky(matrix: np.ndarray) -> np.ndarray:
    if len(matrix) <= _SMALL:
        return np.linalg.inv(np.linalg.cholesky(matrix))
    from scipy.linalg import cholesky
    from scipy.linalg.lapack import dtrtri

    return dtrtri(cholesky(matrix.T, check_finite=False), overwrite_c=True)[0].T
