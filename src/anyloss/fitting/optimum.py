"""The optimum, found by the default optimizer, against which a textbook descent is measured.

A rule's own steps cannot tell how far it has to go, least of all at a kink or with noise.
"""

import math
from dataclasses import replace

import numpy as np

from anyloss.fitting.fit import Fit, Problem, solve
from anyloss.fitting.moments import EPSILON
from anyloss.fitting.objective import Objective
from anyloss.fitting.scaling import Scaling
from anyloss.rows import Block


class Optimum:
    """`z` and `value` are the minimum in sight. If the loss is not convex that is the one below
    the descent's own point, and `best` is the value of the one that the default optimizer chose."""

    def __init__(
        self,
        problem: Problem,
        found: Fit,
        scaling: Scaling,
        objective: Objective,
        look: Block,
        tol: float,
    ) -> None:
        self._problem = replace(problem, loss=found.loss)
        self._scaling, self._objective, self._look, self._tol = scaling, objective, look, tol
        self.is_convex = found.loss.is_convex(look.y, look.data)
        self._calls = 0
        self._aim_at(found)
        self.best = self.value

    def gap(self, z: np.ndarray, value: float, gradient: np.ndarray) -> float:
        if not self.is_convex:
            self._calls += 1
            now_and_then = self._calls >= 16 and self._calls.bit_count() == 1
            if now_and_then or value < self.value - self.rounding:
                self._look_below(z, gradient)
        return self.share_left(value)

    def share_left(self, value: float) -> float:
        excess = value - self.value
        if not self._is_sure:
            return math.nan
        return 0.0 if excess <= self.rounding else excess / abs(value) if value else math.inf

    def _look_below(self, z: np.ndarray, gradient: np.ndarray) -> None:
        if np.isfinite(gradient).all() and gradient.any():  # a plateau is no minimum
            local = solve(replace(self._problem, start=self._scaling.to_user(z)), self._tol)
            if local.converged:
                self._aim_at(local)

    def _aim_at(self, found: Fit) -> None:
        scaling, look = self._scaling, self._look
        self.z = scaling.from_user(found.model)
        self.point = point = self._objective.at(scaling.theta(self.z))
        self.value, self._is_sure = point.value, found.converged

        # What the objective owes to the last digits of the predictions.
        terms = look.with_matrix(abs(look.X)).times(abs(point.theta))
        blur = 64 * EPSILON * terms + 1e-12 * np.median(abs(look.y - np.median(look.y)))
        blur += 1e-13 * abs(look.y).max() * (not np.ptp(look.y))
        curve, r = found.loss.on(look.y, look.data), look.residual(point.theta)
        apart = np.array([[1], [-1], [1e3], [-1e3], [0]]) * blur
        *moved, still = (look.total(np.nan_to_num(v)) for v in curve.value(r + apart))
        near, far = abs(np.reshape(moved, (2, 2)).mean(axis=1) - still)
        # A loss that levels off within the blur must not count its plateau as rounding.
        bulge = min(near, far / 2) / look.total(np.ones(len(look)))
        self.rounding = bulge + 8 * EPSILON * abs(self.value)
