"""A loss applied to rows, and the sums of it that one pass gives."""

import math
from typing import NamedTuple, Protocol

import numpy as np

from anyloss.errors import InputError
from anyloss.problem.objective import Point
from anyloss.problem.penalty import Penalty
from anyloss.rows import Block, Rows
from anyloss.rows.table import counted

_CANCELS = 1e-8  # a difference that is a smaller share of a row's loss has lost half its digits


class Curve(Protocol):
    """A loss on one block's rows, as a function of their arguments."""

    def value(self, r: np.ndarray) -> np.ndarray: ...

    def value_and_slope(self, r: np.ndarray) -> tuple[np.ndarray, np.ndarray]: ...

    def curvature(self, r: np.ndarray) -> np.ndarray: ...


class Applied(NamedTuple):
    """A curve with the arguments that a model gives it. They fall as eta rises."""

    curve: Curve
    r: np.ndarray

    def value(self) -> np.ndarray:
        return self.curve.value(self.r)

    def value_and_slope(self) -> tuple[np.ndarray, np.ndarray]:
        return self.curve.value_and_slope(self.r)

    def slope(self) -> np.ndarray:
        return self.curve.value_and_slope(self.r)[1]

    def curvature(self) -> np.ndarray:
        return self.curve.curvature(self.r)


class RowLoss(Protocol):
    """A `Loss`, or one that a solver has made easier."""

    @property
    def may_level_off(self) -> bool:
        """Whether a row's loss may go on falling, ever more slowly, as the logistic loss does."""
        ...

    def at(self, block: Block, theta: np.ndarray) -> Applied: ...


def mean_loss(rows: Rows, loss: RowLoss, theta: np.ndarray) -> float:
    return rows.mean(lambda block: (block.total(loss.at(block, theta).value()),))[0]


def point_of(rows: Rows, loss: RowLoss, penalty: Penalty, theta: np.ndarray) -> Point:
    def terms(block: Block) -> tuple[float, np.ndarray, float]:
        value, slope = loss.at(block, theta).value_and_slope()
        square = float(slope.dot(slope)) if block.weights is None else block.total(slope * slope)
        return block.total(value), block.transposed(block.weighted(slope)), square

    value, descent, square = rows.mean(terms)
    return Point(theta, value + penalty.value(theta), penalty.gradient(theta) - descent, square)


def curvatures(applied: Applied, block: Block, signed: bool = False) -> np.ndarray:
    """Each row's weight times its curvature. Unless `signed`, concave rows count as flat."""
    each = applied.curvature()
    least = np.minimum.reduce(each, initial=0)
    if not math.isfinite(least + np.maximum.reduce(each, initial=0)):
        # abs(r)^1.5 at zero, say. Any large number holds such a row in place well enough.
        finite = np.isfinite(each)
        each = np.where(finite, each, abs(each[finite]).max(initial=0))
    return block.weighted(each if signed or least >= 0 else np.maximum(each, 0))


def mean_curvature(curve: Curve, r: np.ndarray, reach: np.ndarray | float) -> np.ndarray:
    """Across a window that reaches this far to each side of r. It counts any kink within that."""
    mean = (curve.value_and_slope(r + reach)[1] - curve.value_and_slope(r - reach)[1]) / (2 * reach)
    if (is_defined := np.isfinite(mean)).all():
        return mean
    return np.where(is_defined, mean, curve.curvature(r))  # the window passes where the loss ends


def changes(loss: RowLoss, block: Block, start: np.ndarray, end: np.ndarray) -> np.ndarray:
    """How much each row's loss rises from one model to another. A wild row's would be lost in its
    own rounding, so there it comes from the slopes."""
    (curve, r), move = loss.at(block, start), block.times(start - end)
    (before, first), (after, last) = curve.value_and_slope(r), curve.value_and_slope(r + move)
    rise, by_slopes = after - before, (first + last) / 2 * move
    return np.where(np.maximum(abs(rise), abs(by_slopes)) < _CANCELS * abs(before), by_slopes, rise)


def change(
    rows: Rows, loss: RowLoss, penalty: Penalty, start: np.ndarray, end: np.ndarray
) -> float:
    """How much the objective rises from one model to another. It is NaN if undefined at either."""
    (rise,) = rows.mean(lambda block: (block.total(changes(loss, block, start, end)),))
    return rise + penalty.value(end) - penalty.value(start)


def undefined(rows: Rows, loss: RowLoss, theta: np.ndarray) -> InputError:
    """Why the objective is not finite here."""
    rows.check_finite()

    def first(block: Block) -> tuple[list[tuple[int, float]]]:
        value, slope = loss.at(block, theta).value_and_slope()
        bad = np.flatnonzero(~np.isfinite(block.weighted(value + slope)))
        return ([(block.numbers[i], block.y[i]) for i in bad[:1]],)

    for row, y in rows.sum(first)[0]:
        return InputError(
            f"The loss is undefined or overflows in {counted(row)}, where y is {y:g}. "
            "Change the loss, or leave out such rows."
        )
    return InputError("The loss overflows on these rows. Change the unit of y.")
