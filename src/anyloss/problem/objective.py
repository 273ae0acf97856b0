"""What Newton's method asks of whatever it minimises."""

import math
from abc import ABC, abstractmethod
from typing import Any, NamedTuple

import numpy as np

from anyloss.problem.curvature import Curvature
from anyloss.problem.penalty import Penalty


class Hessian(NamedTuple):
    """That of the loss, in whatever form its objective keeps it. `level` is the mean curvature.
    If the true one is `indefinite`, that is kept too, and `matrix` counts concave rows as flat.
    `theta` is where it was measured, if that is kept."""

    matrix: Any
    level: float
    indefinite: Any = None
    theta: np.ndarray | None = None


class Point(NamedTuple):
    """`value` includes the whole penalty, and `gradient` its smooth part."""

    theta: np.ndarray
    value: float
    gradient: np.ndarray
    mean_squared_slope: float = 0.0
    hessian: Hessian | None = None

    @property
    def is_finite(self) -> bool:
        return math.isfinite(self.value + self.mean_squared_slope + np.add.reduce(self.gradient))


class Step(NamedTuple):
    """To the minimum of a quadratic model, which promises this `decrease`."""

    target: np.ndarray
    decrease: float
    hessian: Hessian
    curvature: Curvature


def as_share(decrease: float, magnitude: float) -> float:
    """What is left to remove, as a gap."""
    if magnitude:
        return decrease / magnitude
    return math.inf if decrease else 0.0


class Objective(ABC):
    """`hessian_price` is about how many gradients a Hessian costs."""

    penalty: Penalty
    hessian_price: float

    @abstractmethod
    def evaluate(self, theta: np.ndarray, order: int = 1) -> Point:
        """The value and the gradient, and for an `order` of 2 the Hessian."""

    @abstractmethod
    def curvature(self, hessian: Hessian, damping: float) -> Curvature:
        """The Hessian with the penalty's, ready to solve with. `damping`, from 0 to 1, is how far
        to stiffen the directions in which it is flat."""

    @abstractmethod
    def guess(self, point: Point) -> Hessian:
        """One that costs next to nothing."""

    @abstractmethod
    def gap(self, point: Point, step: Step) -> float:
        """The step's decrease as a share of the objective, or zero if it is lost in rounding."""

    @abstractmethod
    def size(self, theta: np.ndarray) -> float:
        """The length of a point or a step."""

    @property
    def unit(self) -> float:
        """The `size` of an ordinary point."""
        return 1.0

    @property
    def cancellation(self) -> float:
        """How far off the value may be besides its `noise`, for each unit of a Hessian's level."""
        return 0.0

    def with_hessian(self, point: Point) -> Point:
        return self.evaluate(point.theta, 2)

    def begin(self, theta: np.ndarray) -> Point:
        """The first point, which is finite."""
        return self.evaluate(theta)

    def magnitude(self, point: Point, hessian: Hessian) -> float:
        """What the gap is a share of."""
        return abs(point.value)

    def noise(self, point: Point) -> float:
        """How far off the value may be."""
        return 1e-12 * abs(point.value)

    def drift(self, point: Point, hessian: Hessian) -> float:
        """By what factor the curvature may have fallen since the Hessian was measured."""
        return 1.0

    def is_safe(self, point: Point, step: Step) -> bool:
        """Whether the last step may be taken without evaluating where it ends."""
        return True

    def is_endless(self, point: Point) -> bool:
        """Whether it can be shown to fall for ever beyond the point."""
        return False

    def off_saddle(self, point: Point, hessian: Hessian) -> Point | None:
        """A lower point near a stationary one, if its Hessian is indefinite."""
        return None
