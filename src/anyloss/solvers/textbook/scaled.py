"""A problem in the coordinates that a descent steps in, and what its rows alone show of it."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from anyloss.problem.dependencies import EPSILON
from anyloss.problem.losses import Loss
from anyloss.problem.medians import median, robust_scale
from anyloss.problem.passes import curvatures, point_of
from anyloss.problem.penalty import Penalty
from anyloss.problem.problem import Problem
from anyloss.problem.scaling import Scaling
from anyloss.problem.typical import Typical, misses
from anyloss.rows import Block, Rows

SAMPLE_ROWS = 2000  # enough to judge a rate or a scale
ROUNDING_OF_ETA = 64 * EPSILON  # relative; it is a sum of many terms
_TINY = 1e-100  # the scale of a y that is all zeros; its square can still be divided by
_MAX_CANCELLED = 100  # an expansion may lose two digits of the objective
NO_PENALTY = Penalty.ridge(np.zeros(0))


@dataclass(frozen=True, eq=False)
class Scaled:
    """The objective as a function of `z`. The `rows` and a `sample` of them have the `scaling`
    applied, and the `penalty` is on z."""

    rows: Rows
    sample: Block
    loss: Loss
    penalty: Penalty
    scaling: Scaling

    @classmethod
    def of(cls, problem: Problem, scaling: Scaling, sample: Block) -> "Scaled":
        rows, penalty = scaling.applied(problem.rows), scaling.penalty(problem.penalty)
        return cls(rows, scaling.applied_to(sample), problem.loss, penalty, scaling)

    def with_loss(self, loss: Loss) -> "Scaled":
        return self if loss is self.loss else replace(self, loss=loss)

    def evaluate(self, z: np.ndarray) -> tuple[float, np.ndarray]:
        """The objective and its gradient, in one pass."""
        penalty, scaling = self.penalty, self.scaling
        point = point_of(self.rows, self.loss, NO_PENALTY, scaling.theta(z))
        gradient = scaling.gradient(point.gradient) + penalty.gradient(z)
        return point.value + penalty.value(z), gradient

    def hessian(self, z: np.ndarray) -> np.ndarray:
        loss, theta, convert = self.loss, self.scaling.theta(z), self.scaling.gradient
        (gram,) = self.rows.mean(
            lambda block: (block.gram(curvatures(loss.at(block, theta), block, True)),), tall=True
        )
        return convert(convert(gram.to_array()).T) + np.diag(2 * self.penalty.l2)

    def arguments(self, z: np.ndarray) -> np.ndarray:
        """The loss's, in the sample's rows."""
        return self.loss.argument(self.sample, self.scaling.theta(z))

    def misses(self, z: np.ndarray) -> np.ndarray:
        return misses(self.loss, self.sample, self.arguments(z))

    def residual_scale(self, z: np.ndarray) -> float:
        """In y's units. It is never below the residuals' rounding, and so never zero."""
        sample = self.sample
        scale = robust_scale(self.loss.residual(sample, self.scaling.theta(z)), sample.weights)
        return max(scale, ROUNDING_OF_ETA * float(abs(sample.y).mean()), _TINY)

    def eta_scale(self, z: np.ndarray) -> float:
        """The same in the units of the linear predictor."""
        if self.loss.is_in_residual:
            return self.residual_scale(z)
        return max(robust_scale(self.misses(z), self.sample.weights), ROUNDING_OF_ETA)

    def flat(self) -> np.ndarray:
        """The model that uses no column: the median of y, or under a link the best constant."""
        loss, sample = self.loss, self.sample
        eta = median(sample.target) if loss.is_in_residual else Typical.of(loss, sample).constant
        return self.penalty.feasible(self.scaling.flat(eta))


class Quadratic(NamedTuple):
    """A function to second order about a `centre`."""

    centre: np.ndarray
    value: float
    gradient: np.ndarray
    hessian: np.ndarray

    def at(self, z: np.ndarray) -> tuple[float, np.ndarray]:
        away = z - self.centre
        gradient = self.gradient + self.hessian.dot(away)
        return self.value + 0.5 * float(away.dot(self.gradient + gradient)), gradient


class Expanded:
    """Squared loss, evaluated from X'X with no pass.

    Far from its centre an expansion is a small difference of large numbers. One pass then moves
    the centre to the point that the descent has reached.
    """

    def __init__(self, scaled: Scaled, z: np.ndarray) -> None:
        self._l1 = scaled.penalty.l1 if scaled.penalty.l1.any() else None
        self._smooth = replace(scaled, penalty=Penalty.ridge(scaled.penalty.l2))
        self._quadratic = Quadratic(z, *self._smooth.evaluate(z), scaled.hessian(z))
        self._diagonal = abs(self._quadratic.hessian.diagonal())

    def evaluate(self, z: np.ndarray) -> tuple[float, np.ndarray]:
        quadratic = self._quadratic
        (value, gradient), away = quadratic.at(z), z - quadratic.centre
        terms = abs(quadratic.value) + self._diagonal.dot(away * away)
        if not terms <= _MAX_CANCELLED * abs(value) < np.inf:
            value, gradient = self._smooth.evaluate(z)
            self._quadratic = Quadratic(z, value, gradient, quadratic.hessian)
        return value if self._l1 is None else value + float(self._l1.dot(abs(z))), gradient
