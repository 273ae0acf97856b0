"""The optimum, found by the default optimizer, against which a textbook descent is measured.

A rule's own steps cannot tell how far it has to go, least of all at a kink or with noise.
"""

import math
from dataclasses import replace
from functools import cached_property, partial

import numpy as np

from anyloss.problem.curvature import Factored
from anyloss.problem.dependencies import EPSILON
from anyloss.problem.passes import curvatures, point_of
from anyloss.problem.problem import Problem
from anyloss.problem.scaling import Scaling
from anyloss.rows import Block, Gram
from anyloss.solvers.default import solve
from anyloss.solvers.result import Fit
from anyloss.solvers.textbook.diagnosis import Basin, extreme_curvatures
from anyloss.solvers.textbook.stepping import Evaluate

MAX_EXPANDED = 200  # columns, for an objective to be replaced by its Hessian
_MAX_DIAGNOSED = 2000
_MAX_INFLATION = 1e5


class Optimum:
    """`z` and `value` are the minimum in sight. If the loss is not convex that is the one below
    the descent's own point, and `best` is the value of the one that the default optimizer `found`.

    `look` is a few of the rows, with `scaling` applied.
    """

    def __init__(
        self, problem: Problem, found: Fit, scaling: Scaling, look: Block, tol: float
    ) -> None:
        self._problem = replace(problem, loss=found.loss)
        self._scaling, self._look, self._tol = scaling, look, tol
        self._penalty = scaling.penalty(problem.penalty)
        self._rows = scaling.applied(problem.rows)
        self._at = partial(point_of, self._rows, found.loss, problem.penalty)
        self.is_convex = found.loss.is_convex(look)
        self._calls = 0
        self._aim_at(found)
        self.best = self.value

    def gap(self, z: np.ndarray, value: float, gradient: np.ndarray) -> float:
        if not self.is_convex:
            self._calls += 1
            now_and_then = self._calls >= 16 and self._calls.bit_count() == 1
            if now_and_then or value < self.value - self.rounding:
                self._look_below(z, gradient)
        return self.share(value - self.value, value)

    def share(self, excess: float, value: float) -> float:
        if not self._is_sure:
            return math.nan
        return 0.0 if excess <= self.rounding else excess / abs(value) if value else math.inf

    @cached_property
    def hessian(self) -> Factored:
        """In z, with the l2 penalty's."""
        loss, theta = self._problem.loss, self._point.theta
        (gram,) = self._rows.mean(
            lambda b: (b.gram(curvatures(loss.at(b, theta), b, True)),), tall=True
        )
        of_theta = gram.to_array()
        convert = self._scaling.gradient
        return Factored(Gram.of(convert(convert(of_theta).T) + np.diag(2 * self._penalty.l2)))

    @property
    def is_well_curved(self) -> bool:
        """Whether the Hessian is small, and keeps most of its digits in every direction."""
        return len(self.z) <= MAX_EXPANDED and self.hessian.inflation < _MAX_INFLATION

    def expansion(self) -> Evaluate | None:
        """A quadratic objective about its optimum, where nothing cancels. It needs no pass."""
        if not (self._problem.loss.cost.is_parabolic and self.is_well_curved):
            return None
        centre, least, hessian, l1 = self.z, self.value, self.hessian.gram.inner, self._penalty.l1
        slope, cornered = self._scaling.gradient(self._point.gradient), self._penalty.has_corners

        def evaluate(z: np.ndarray) -> tuple[float, np.ndarray]:
            away = z - centre
            gradient = hessian.dot(away)
            value = least + 0.5 * float(gradient.dot(away))
            if not cornered:  # the slope at the optimum is zero
                return value, gradient
            return value + slope.dot(away) + l1.dot(abs(z) - abs(centre)), gradient + slope

        return evaluate

    def basin(self) -> Basin:
        smooth = not self._problem.loss.kinks(self._look)
        known = smooth and len(self.z) <= _MAX_DIAGNOSED
        curvatures = extreme_curvatures(self.hessian.gram.inner) if known else None
        enough = max(self._tol * abs(self.value), self.rounding, 1e-300)
        return Basin(self.z, self.value, enough, curvatures)

    def _look_below(self, z: np.ndarray, gradient: np.ndarray) -> None:
        if np.isfinite(gradient).all() and gradient.any():  # a plateau is no minimum
            local = solve(replace(self._problem, start=self._scaling.to_user(z)), self._tol / 10)
            if local.converged:
                self._aim_at(local)

    def _aim_at(self, found: Fit) -> None:
        self.z = self._scaling.from_user(found.x)
        self._point = self._at(self._scaling.theta(self.z))
        self.value, self._is_sure = self._point.value, found.converged
        self.rounding = self._rounding()

    def _rounding(self) -> float:
        """What the objective owes to the last few digits of the predictions."""
        look, theta = self._look, self._point.theta
        blur = 64 * EPSILON * look.matrix.mapped(np.abs).times(abs(theta))
        y = look.y if self._problem.loss.is_in_residual else np.ones(1)
        blur += 1e-12 * (float(np.median(abs(y - np.median(y)))) or abs(y[0]) / 10)
        curve, r = self._problem.loss.at(look, theta)
        values = curve.value(r + np.array([[1], [-1], [1e3], [-1e3], [0]]) * blur)
        means = np.average(np.where(np.isfinite(values), values, 0), axis=1, weights=look.weights)
        near, far = abs(means[:4].reshape(2, 2).mean(axis=1) - means[4])
        # A loss that levels off within the blur must not count its plateau as rounding.
        rounding = min(near, far / 2) + 8 * EPSILON * abs(self.value)
        # A flat floor at zero is approached from its edge, where it is not flat.
        return float(rounding or 1e-12 * np.nanmean(curve.value(y - y.mean())))


class Estimate(Optimum):
    """The optimum of a sample, for a few epochs on a long table, which an exact solve would
    outlast. The gap is Newton's decrement of the whole table, by the sample's curvature."""

    def gap(self, z: np.ndarray, value: float, gradient: np.ndarray) -> float:
        on_sample = self._at(self._scaling.theta(z)).value
        if (far := self.share(on_sample - self.value, on_sample)) > 0.1:
            return far
        return self.share(float(np.dot(gradient, self.hessian.solve(gradient))) / 2, value)
