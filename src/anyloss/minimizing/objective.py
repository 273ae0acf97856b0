"""The user's function, as Newton's method asks for it."""

import math
from collections.abc import Callable
from typing import NamedTuple, cast

import numpy as np

from anyloss.minimizing.function import Function
from anyloss.problem.curvature import Curvature
from anyloss.problem.objective import Hessian, Objective, Point, Step
from anyloss.problem.penalty import Penalty
from anyloss.solvers.textbook.stepping import ROUNDING

NEGLIGIBLE = 1e-12  # of a variable's scale: a minimum of zero is never reached in relative terms
_LONGEST_STEP = 100  # scales; a longer leap along a flat direction could land in another valley


class Spectrum:
    """A Hessian's eigenvalues, in rising order, and its axes, after scaling to a unit diagonal.
    It is given in the variables x / scale."""

    def __init__(self, hessian: np.ndarray, gradient: np.ndarray, scale: np.ndarray) -> None:
        hessian = np.nan_to_num(hessian, nan=0.0, posinf=0.0, neginf=0.0)
        # A variable with no curvature of its own moves by about its size.
        diagonal = np.where(hessian.diagonal(), abs(hessian.diagonal()), abs(gradient) * scale)
        units = 1 / np.sqrt(np.where(diagonal > np.finfo(float).tiny, diagonal, 1.0))
        self.values, vectors = np.linalg.eigh(np.nan_to_num(hessian * units * units[:, None]))
        self.axes, self.scale = (scale * units)[:, None] * vectors, scale
        self.greatest = float(abs(self.values).max()) or 1.0

    def solve(self, gradient: np.ndarray, damping: float = 0.0) -> np.ndarray:
        """With the eigenvalues made positive, so that Newton's step always goes downhill."""
        values = np.maximum(abs(self.values), max(ROUNDING, damping**2) * self.greatest)
        step = self.axes @ (gradient @ self.axes / values)
        return step / max(abs(step / self.scale).max() / _LONGEST_STEP, 1.0)


class _Inverse(NamedTuple):
    """All that Newton's method uses of a `Curvature` when there are no bounds and no l1."""

    solve: Callable[..., np.ndarray]


class FunctionObjective(Objective):
    """A Hessian's matrix is a `Spectrum`, or for a guess the diagonal of its inverse."""

    def __init__(self, function: Function, start: np.ndarray, tol: float) -> None:
        self.function, self.start, self.tol = function, start, tol
        self.first_value = function.value(start)
        self.penalty = Penalty.ridge(np.zeros(len(start)))
        self.uses_hessian = function.smooth and function.exact_hessian is not None
        self.hessian_price = 1.0 if self.uses_hessian else math.inf

    def evaluate(self, theta: np.ndarray, order: int = 1) -> Point:
        point = Point(theta, *self.function.evaluate(theta))
        return point if order == 1 else point._replace(hessian=Hessian(self.spectrum(point), 1.0))

    def spectrum(self, point: Point) -> Spectrum:
        scale = self.function.scale(point.theta)
        return Spectrum(self.function.hessian(point.theta, scale), point.gradient, scale)

    def guess(self, point: Point) -> Hessian:
        """One by which the first step moves the variables by up to half of their scales."""
        units = self.function.units
        step = units * (units * point.gradient)
        reach = abs(step / self.function.scale(point.theta)).max()
        return Hessian(units**2 / (2 * reach or 1.0), 1.0)

    def curvature(self, hessian: Hessian, damping: float) -> Curvature:
        matrix = hessian.matrix
        if isinstance(matrix, Spectrum):
            return cast(Curvature, _Inverse(lambda v, *_: matrix.solve(v, damping)))
        return cast(Curvature, _Inverse(lambda v, *_: matrix * v))

    def gap(self, point: Point, step: Step) -> float:
        return self.gap_by(point, step.target - point.theta)

    def gap_by(self, point: Point, move: np.ndarray) -> float:
        """The decrease that Newton's `move` promises, as a share of the objective.

        A constant added to the function must not pass for progress, so the share is of the whole
        decrease where that is smaller.
        """
        left = abs(float(point.gradient @ move)) / 2
        fallen = abs(self.first_value - point.value) + left
        if (abs(move) <= ROUNDING * abs(point.theta)).all():
            return 0.0
        is_short = abs(move) <= max(NEGLIGIBLE, self.tol) * self.function.scale(point.theta)
        if is_short.all() and left <= NEGLIGIBLE * fallen:
            return 0.0
        whole = min(abs(point.value), fallen)
        return left / whole if whole > left else 1.0

    def size(self, theta: np.ndarray) -> float:
        return float(abs(theta / self.function.units).max())

    def noise(self, point: Point) -> float:
        return ROUNDING * abs(point.value)
