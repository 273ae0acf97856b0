"""What a step needs of a Hessian, and the Hessian that is small enough to factor."""

from collections.abc import Callable
from contextlib import suppress
from functools import cached_property, partial
from typing import NamedTuple, Protocol

import numpy as np

from anyloss.rows import Gram, Matrix
from anyloss.rows.local import height

Solve = Callable[[np.ndarray], np.ndarray]

_RIDGES = (0.0, 1e-14, 1e-12)  # shares of the diagonal that make up for its rounding
_FACE_RIDGE = 1e-13  # a singular face then gives a long step, which ends at a breakpoint
_NUMPY_UP_TO = 128  # columns; NumPy is as quick as SciPy here, and SciPy is slow to import
_TINY = 1e-200  # stands for a diagonal of zero, so that it can be divided by


class Curvature(Protocol):
    @property
    def has_weak_directions(self) -> bool:
        """Whether it knows directions so flat that the matrix itself would have lost them."""
        ...

    @property
    def diagonal(self) -> np.ndarray: ...

    def times(self, v: np.ndarray) -> np.ndarray: ...

    def solve(
        self, v: np.ndarray, free: np.ndarray | None = None, slack: float = 0.0
    ) -> np.ndarray:
        """Solve H d = v in the `free` coordinates, to within `slack` of the quadratic's minimum."""
        ...


class Factored:
    """The levels of the largest category are eliminated first, which leaves only their Schur
    complement to factor. All of that is done on the matrix scaled to a unit diagonal."""

    has_weak_directions = False

    def __init__(self, gram: Gram) -> None:
        self.gram, self.diagonal = gram, gram.diagonal

    @cached_property
    def scale(self) -> np.ndarray:
        return np.sqrt(np.where(self.diagonal, abs(self.diagonal), _TINY))

    @cached_property
    def scaled(self) -> Gram:
        return self.gram.scaled(1 / self.scale)

    @cached_property
    def complement(self) -> np.ndarray:
        return _complement(self.scaled.inner, self.scaled.border)

    @cached_property
    def root(self) -> np.ndarray | None:
        """W with W'W the inverse of `complement`, or None if the matrix is indefinite."""
        if self.gram.levels.min(initial=0) < 0:
            return None
        for ridge in _RIDGES:
            with suppress(np.linalg.LinAlgError):
                return _inverse_cholesky(_plus_identity(self.complement, ridge))
        return None

    @cached_property
    def inflation(self) -> float:
        """The sum of the variance inflation factors: close to the condition number."""
        return np.inf if self.root is None else float(np.vdot(self.root, self.root))

    def times(self, v: np.ndarray) -> np.ndarray:
        return self.gram.times(v)

    def solve(
        self, v: np.ndarray, free: np.ndarray | None = None, slack: float = 0.0
    ) -> np.ndarray:
        if free is None and (root := self.root) is not None:
            return self._eliminating(lambda u: root.dot(u).dot(root), self.scaled.border, v)
        if free is None:
            return self.solver(_FACE_RIDGE)(v)
        scaled, (of_inner, of_levels) = self.scaled, self.gram.split(free)
        index = of_inner.nonzero()[0]
        border = scaled.border * of_levels[:, None] * of_inner if len(of_levels) else scaled.border
        face = _complement(scaled.inner.take(index, 0).take(index, 1), border.take(index, 1))
        face.flat[:: len(index) + 1] += _FACE_RIDGE

        def solve_face(u: np.ndarray) -> np.ndarray:
            result = np.zeros(len(u))
            result[index] = _solver(face)(u[index])
            return result

        return self._eliminating(solve_face, border, v * free)

    def solver(self, ridge: float) -> Solve:
        """For a few systems, with this share of the diagonal added to it."""
        solve = _solver(_plus_identity(self.complement, ridge))
        return partial(self._eliminating, solve, self.scaled.border)

    def whitened(self, draws: np.ndarray) -> np.ndarray | None:
        """Turns uncorrelated `draws` into a vector whose covariance is the matrix's inverse."""
        if self.root is None:
            return None
        of_inner, of_levels = self.gram.split(draws)
        return self.extended(of_inner @ self.root, of_levels)

    def leverage(self, X: Matrix) -> np.ndarray:
        """x' inverse x for each row. It is infinite if the matrix is indefinite."""
        if self.root is None:
            return np.full(len(X), np.inf)
        axes, parts = self.extended(self.root.T), []
        for first in range(0, len(X), step := height(len(self.root))):
            projected = X.take(slice(first, first + step)).times(axes)
            parts.append(np.vecdot(projected, projected))
        leverage = np.concatenate([np.zeros(0), *parts])
        if len(levels := self.gram.levels):
            inverses = self.gram.merged(np.zeros(len(self.root)), 1 / np.maximum(levels, _TINY))
            leverage += X.mapped(np.square).times(inverses)
        return leverage

    def extended(self, inner: np.ndarray, levels: np.ndarray | float = 0.0) -> np.ndarray:
        """A direction in the complement's coordinates, with the levels' move that goes with it.
        `inner` may have a column for each of several."""
        return (self.gram.merged(inner, levels - self.scaled.border @ inner).T / self.scale).T

    def concave_direction(self) -> np.ndarray:
        """One along which an indefinite matrix curves downwards."""
        levels = self.scaled.levels
        if levels.min(initial=0) < 0:
            return self.extended(np.zeros(len(self.complement)), 1.0 * (levels < 0))
        return self.extended(np.linalg.eigh(self.complement)[1][:, 0])

    def _eliminating(self, solve: Solve, border: np.ndarray, v: np.ndarray) -> np.ndarray:
        if not len(border):
            return solve(v / self.scale) / self.scale
        of_inner, of_levels = self.gram.split(v / self.scale)
        inner = solve(of_inner - of_levels @ border)
        return self.gram.merged(inner, of_levels - border @ inner) / self.scale


class Multiple(NamedTuple):
    """A curvature times a positive number, which shares what has been factored."""

    curvature: Curvature
    factor: float

    @property
    def has_weak_directions(self) -> bool:
        return self.curvature.has_weak_directions

    @property
    def diagonal(self) -> np.ndarray:
        return self.factor * self.curvature.diagonal

    def times(self, v: np.ndarray) -> np.ndarray:
        return self.factor * self.curvature.times(v)

    def solve(
        self, v: np.ndarray, free: np.ndarray | None = None, slack: float = 0.0
    ) -> np.ndarray:
        return self.curvature.solve(v, free) / self.factor


def conjugate_gradients(
    times: Solve, precondition: Solve, v: np.ndarray, share: float, slack: float, most: int
) -> np.ndarray:
    """Solve H d = v in at `most` so many products, until what is left to gain is about a `share`
    of what there was, or within `slack`."""
    result, residual = np.zeros(len(v)), v.copy()
    direction = precondition(residual)
    left = np.dot(residual, direction)
    enough = max(share * left, slack)
    for _ in range(most):
        product = times(direction)
        if not (curvature := np.dot(direction, product)) > 0:
            break
        result += left / curvature * direction
        residual -= left / curvature * product
        step = precondition(residual)
        left, before = np.dot(residual, step), left
        if left <= enough:
            break
        direction = step + left / before * direction
    return result


def _complement(inner: np.ndarray, border: np.ndarray) -> np.ndarray:
    return inner - border.T @ border if len(border) else inner


def _plus_identity(matrix: np.ndarray, multiple: float) -> np.ndarray:
    if multiple:
        matrix = matrix.copy()
        matrix.flat[:: len(matrix) + 1] += multiple
    return matrix


def _solver(matrix: np.ndarray) -> Solve:
    """Solves systems in a matrix that is positive definite, but for rounding."""
    if len(matrix) > _NUMPY_UP_TO:
        from scipy.linalg.lapack import dpotrf, dpotrs

        factor, failed = dpotrf(matrix.T, lower=True, clean=False)
        if not failed:
            return lambda v: dpotrs(factor, v, lower=True)[0]
    return partial(np.linalg.solve, matrix)


def _inverse_cholesky(matrix: np.ndarray) -> np.ndarray:
    if len(matrix) <= _NUMPY_UP_TO:
        return np.linalg.inv(np.linalg.cholesky(matrix).T).T
    from scipy.linalg import cholesky
    from scipy.linalg.lapack import dtrtri

    return dtrtri(cholesky(matrix.T, check_finite=False), overwrite_c=True)[0].T
