"""A loss applied to the rows: its value and gradient in one pass, and its Hessian in another."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple, Protocol

import numpy as np

from anyloss.errors import InputError
from anyloss.fitting.moments import Moments
from anyloss.fitting.penalty import Penalty
from anyloss.rows import Block, Rows

if TYPE_CHECKING:
    from anyloss.losses import Loss


class Curve(Protocol):
    """A loss on one block's rows, as a function of their residuals."""

    def value_and_slope(self, r: np.ndarray) -> tuple[np.ndarray, np.ndarray]: ...

    def curvature(self, r: np.ndarray) -> np.ndarray: ...


Curves = Callable[[Block], Curve]


def curves_of(loss: "Loss") -> Curves:
    if loss.is_uniform:
        curve = loss.on()
        return lambda block: curve
    return lambda block: loss.on(block.y, block.data)


class Point(NamedTuple):
    """`value` includes the whole penalty, and `gradient` its smooth part. `spread` is the mean
    squared slope."""

    theta: np.ndarray
    value: float
    gradient: np.ndarray
    spread: float

    @property
    def is_finite(self) -> bool:
        return math.isfinite(self.value + self.spread + np.add.reduce(self.gradient))


@dataclass(frozen=True)
class Objective:
    rows: Rows
    curves: Curves
    penalty: Penalty

    def at(self, theta: np.ndarray) -> Point:
        curves = self.curves

        def terms(block: Block) -> tuple[float, np.ndarray, float]:
            value, slope = curves(block).value_and_slope(block.residual(theta))
            weighted = block.weighted(slope)
            spread = slope.dot(slope) if block.weights is None else block.total(slope * slope)
            return block.total(value), block.transposed(weighted), spread

        value, pull, spread = self.rows.mean(terms)
        return self._point(theta, value, pull, spread)

    def _point(self, theta: np.ndarray, value: float, pull: np.ndarray, spread: float) -> Point:
        penalty = self.penalty
        gradient = 2 * penalty.l2 * theta - pull if penalty.has_ridge else -pull
        return Point(theta, float(value) + penalty.value(theta), gradient, float(spread))

    def hessian(self, theta: np.ndarray, signed: bool = False) -> tuple[np.ndarray, float]:
        """The loss's Hessian and mean curvature. Unless `signed`, concave rows count as flat."""
        curves = self.curves

        def terms(block: Block) -> tuple[np.ndarray, float]:
            bend = _bend(curves, block, theta, signed)
            return block.gram(bend), np.add.reduce(np.maximum(bend, 0) if signed else bend)

        matrix, level = self.rows.mean(terms, tall=True)
        return matrix, float(level)

    def level(self, theta: np.ndarray) -> float:
        """The mean curvature."""
        curves = self.curves
        return float(self.rows.mean(lambda block: (_bend(curves, block, theta).sum(),))[0])

    def bends(self, theta: np.ndarray) -> np.ndarray:
        """Each row's weight times its curvature."""
        curves = self.curves
        return self.rows.vector(lambda block: _bend(curves, block, theta))

    def undefined(self, theta: np.ndarray) -> InputError:
        """Why the objective is not finite here."""
        self.rows.check_finite()
        curves = self.curves

        def first(block: Block) -> tuple[list[tuple[int, float]]]:
            value, slope = curves(block).value_and_slope(block.residual(theta))
            bad = np.flatnonzero(~np.isfinite(block.weighted(value + slope)))
            return ([(block.numbers[i], block.y[i]) for i in bad[:1]],)

        for row, y in self.rows.sum(first)[0]:
            return InputError(
                f"The loss is undefined or overflows in row {row} (counting from 0), where y is "
                f"{y:g}. Change the loss, or leave out such rows."
            )
        return InputError("The loss overflows on these rows. Change the unit of y.")


@dataclass(frozen=True)
class FromMoments(Objective):
    """The loss bend/2 * r^2, without a pass."""

    moments: Moments
    bend: float

    def at(self, theta: np.ndarray) -> Point:
        square, bend = max(self.moments.mean_square(theta), 0.0), self.bend
        return self._point(
            theta, bend / 2 * square, bend * self.moments.pull(theta), bend**2 * square
        )


def mean_loss(rows: Rows, loss: "Loss", theta: np.ndarray) -> float:
    return rows.mean(lambda b: (b.total(loss.on(b.y, b.data).value(b.residual(theta))),))[0]


def _bend(curves: Curves, block: Block, theta: np.ndarray, signed: bool = False) -> np.ndarray:
    bend = curves(block).curvature(block.residual(theta))
    least = np.minimum.reduce(bend, initial=0)
    if not math.isfinite(least + np.maximum.reduce(bend, initial=0)):
        # abs(r)^1.5 at zero, say. Any large number holds such a row in place well enough.
        finite = np.isfinite(bend)
        bend = np.where(finite, bend, abs(bend[finite]).max(initial=0))
    return block.weighted(bend if signed or least >= 0 else np.maximum(bend, 0))
