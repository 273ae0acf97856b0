"""The optimum, found by the default optimizer, against which a textbook descent is measured.

A rule's own steps cannot tell how far it has to go, least of all at a kink or with noise. Nothing
here has a say in those steps.
"""

import math
from dataclasses import replace
from functools import cached_property

import numpy as np

from anyloss.problem.curvature import Factored
from anyloss.problem.dependencies import EPSILON
from anyloss.problem.medians import median
from anyloss.problem.problem import Problem
from anyloss.rows import Gram
from anyloss.solvers.default import solve
from anyloss.solvers.result import Fit
from anyloss.solvers.textbook.diagnosis import Basin, extreme_curvatures
from anyloss.solvers.textbook.scaled import ROUNDING_OF_ETA, Scaled

_MAX_DIAGNOSED = 2000  # columns, for the Hessian's eigenvalues to be found
_FIRST_RECHECK = 16  # the step at which a local minimum is first sought, and then at each doubling
_EXACT = 1e-12  # of y's variation; a fit with residuals below this counts as exact
_TINY = 1e-300  # stands for zero, so that it can be divided by
_FAR = 1e3  # times the rounding, where a loss that levels off has done so
_NEARLY_QUADRATIC = 0.1  # the gap below which Newton's decrement is a good estimate of it


class Optimum:
    """`z` and `value` are the minimum in sight. If the loss is not convex that is the one below
    the descent's own point, and `best` is the value of the one that the default optimizer `found`.
    """

    def __init__(self, problem: Problem, scaled: Scaled, found: Fit, tol: float) -> None:
        self._problem, self.found, self._tol = replace(problem, loss=found.loss), found, tol
        self._scaled = replace(scaled, rows=scaled.scaling.applied(problem.rows), loss=found.loss)
        self.is_convex = found.loss.is_convex(scaled.sample)
        self._calls = 0
        self._aim_at(found)
        self.best = self.value

    def gap(self, z: np.ndarray, value: float, gradient: np.ndarray) -> float:
        if not self.is_convex:
            self._calls += 1
            is_due = self._calls >= _FIRST_RECHECK and self._calls.bit_count() == 1
            if is_due or value < self.value - self.rounding:
                self._aim_below(z, gradient)
        return self.share(value - self.value, value)

    def share(self, excess: float, value: float) -> float:
        if not self._is_sure:
            return math.nan
        return 0.0 if excess <= self.rounding else excess / abs(value) if value else math.inf

    def basin(self) -> Basin:
        scaled = self._scaled
        is_known = not scaled.loss.kinks(scaled.sample) and len(self.z) <= _MAX_DIAGNOSED
        curvatures = extreme_curvatures(scaled.hessian(self.z)) if is_known else None
        enough = max(self._tol * abs(self.value), self.rounding, _TINY)
        return Basin(self.z, self.value, enough, curvatures)

    def _aim_below(self, z: np.ndarray, gradient: np.ndarray) -> None:
        if np.isfinite(gradient).all() and gradient.any():  # a plateau is no minimum
            start = self._scaled.scaling.to_user(z)
            if (local := solve(replace(self._problem, start=start), self._tol / 10)).converged:
                self._aim_at(local)

    def _aim_at(self, found: Fit) -> None:
        self.z = self._scaled.scaling.from_user(found.x)
        self.value, self._is_sure = self._scaled.evaluate(self.z)[0], found.converged
        self.rounding = self._rounding()

    def _rounding(self) -> float:
        """What the objective owes to the last few digits of the predictions."""
        loss, sample = self._scaled.loss, self._scaled.sample
        theta = self._scaled.scaling.theta(self.z)
        blur = ROUNDING_OF_ETA * sample.matrix.mapped(np.abs).times(abs(theta))
        y = sample.y if loss.is_in_residual else np.ones(1)
        blur += _EXACT * (median(abs(y - median(y))) or abs(y[0]) / 10)
        curve, r = loss.at(sample, theta)
        values = curve.value(r + np.outer([1, -1, _FAR, -_FAR, 0], blur))
        means = np.average(np.where(np.isfinite(values), values, 0), axis=1, weights=sample.weights)
        near, far = abs(means[:4].reshape(2, 2).mean(axis=1) - means[4])
        # A loss that levels off within the blur must not count its plateau as rounding.
        rounding = min(near, far / 2) + 8 * EPSILON * abs(self.value)
        # A flat floor at zero is approached from its edge, where it is not flat.
        return float(rounding or _EXACT * np.nanmean(curve.value(y - y.mean())))


class Estimate(Optimum):
    """The optimum of a sample. The gap is Newton's decrement of the whole table's gradient, by
    the sample's curvature."""

    @cached_property
    def hessian(self) -> Factored:
        return Factored(Gram.of(self._scaled.hessian(self.z)))

    def gap(self, z: np.ndarray, value: float, gradient: np.ndarray) -> float:
        on_sample = self._scaled.evaluate(z)[0]
        if (far := self.share(on_sample - self.value, on_sample)) > _NEARLY_QUADRATIC:
            return far
        return self.share(float(np.dot(gradient, self.hessian.solve(gradient))) / 2, value)
