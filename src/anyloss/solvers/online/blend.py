"""The objective of a stream: the rows in hand as they are, and all before them as one quadratic.

For squared loss the quadratic is exact. For any other it is the expansion about the model of the
time, whose error is of second order in that model's.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from anyloss.problem.curvature import Factored
from anyloss.problem.objective import Hessian, Objective, Point, Step
from anyloss.problem.passes import RowLoss, curvatures, point_of, undefined
from anyloss.problem.problem import Problem
from anyloss.problem.scaling import Scaling
from anyloss.rows import Block, Gram, Rows
from anyloss.rows.arrays import of_block
from anyloss.solvers.kinks.rounding import Rounded
from anyloss.solvers.textbook.scaled import NO_PENALTY, ROUNDING_OF_ETA, Quadratic, Scaled

_RIDGE = 1e-13  # of the Hessian's diagonal, for columns that repeat each other so far
_TINY = 1e-200  # stands for zero, so that it can be divided by
_LEAST_CURVATURE = 0.01  # of a row's slope over its distance, or a rare column would drift freely
_SHORT = 0.1  # of the band across which curvature is measured; so short a step holds no surprise


@dataclass(frozen=True, eq=False)
class Past:
    """Rows of total `weight`, whose mean loss is the `quadratic`, on columns less `shift`. The
    scales are those of their residuals. Of rows that `fit` saw, only the `model` is known."""

    model: np.ndarray
    weight: float
    quadratic: Quadratic | None = None
    shift: np.ndarray | None = None
    residual_scale: float = 0.0
    eta_scale: float = 0.0


class Blend(Objective):
    """The past with the problem's rows, which are those of `block`. `model` is the latest."""

    hessian_price = 4.0

    def __init__(self, problem: Problem, block: Block, past: Past, model: np.ndarray) -> None:
        rows, is_shifted = problem.rows, problem.intercept and past.quadratic is None
        shift = block.matrix.offsets() if is_shifted else past.shift
        self.scaling = Scaling.shifted(rows.p, problem.intercept, shift)
        self.start, self.penalty, self._past = self.scaling.from_user(model), problem.penalty, past
        scaled = Scaled.of(problem, self.scaling, block)
        self._residual_scale = scaled.residual_scale(self.start) if problem.loss.tuning else 0.0
        self.loss = problem.loss.with_scale(past.residual_scale or self._residual_scale)
        self._scaled = scaled = scaled.with_loss(self.loss)
        self._eta_scale = scaled.eta_scale(self.start)
        # A kink is rounded by less than the model's own error, and less as the rows add up.
        self._band = (past.eta_scale or self._eta_scale) * (len(model) / len(block)) ** 0.25
        self._rounded: RowLoss = self.loss
        if self.loss.kinks(block):
            self._rounded = Rounded(self.loss, self._band * self._share(scaled.rows) ** 0.25 / 2)
        self._quadratic = past.quadratic or self._assumed(past.model)

    def evaluate(self, theta: np.ndarray, order: int = 1) -> Point:
        rows, penalty = self._scaled.rows, self.penalty
        value, gradient = self._loss_at(rows, theta)
        hessian = Hessian(self._hessian(rows, theta), 1.0) if order == 2 else None
        gradient = gradient + penalty.gradient(theta)
        return Point(theta, value + penalty.value(theta), gradient, hessian=hessian)

    def begin(self, theta: np.ndarray) -> Point:
        """New rows may lie where the latest model is undefined, or overflows."""
        if (point := self.evaluate(theta)).is_finite:
            return point
        if (point := self.evaluate(self._scaled.flat())).is_finite:
            return point
        raise undefined(self._scaled.rows, self._rounded, point.theta)

    def guess(self, point: Point) -> Hessian:
        return Hessian(self._hessian(self._scaled.rows, point.theta), 1.0)

    def curvature(self, hessian: Hessian, damping: float) -> Factored:
        gram = Gram.of(hessian.matrix).plus_diagonal(2 * self.penalty.l2)
        return Factored(gram.plus_diagonal((_RIDGE + damping**2) * gram.diagonal + _TINY))

    def gap(self, point: Point, step: Step) -> float:
        rounding = np.dot(step.curvature.diagonal, (ROUNDING_OF_ETA * point.theta) ** 2) / 2
        return 0.0 if step.decrease <= rounding else step.decrease / (abs(point.value) or _TINY)

    def is_safe(self, point: Point, step: Step) -> bool:
        """A level with no events would otherwise run further off with every batch."""
        if self.loss.is_in_residual:
            return True
        moves = self._scaled.sample.times(step.target - point.theta)
        return bool(abs(moves).max() < _SHORT * self._band)

    def size(self, theta: np.ndarray) -> float:
        return float(np.linalg.norm(theta))

    @property
    def unit(self) -> float:
        return self._band

    def influence(self, model: np.ndarray) -> np.ndarray:
        """For each row, how far its eta would move if one more row like it came, with a slope as
        large as those that shape the fit. For rare events that is about 1 / (2 * events).

        It is at least the row's leverage, since a row that is fitted by itself has no slope.
        """
        rows, block, theta = self._scaled.rows, self._scaled.sample, self.scaling.from_user(model)
        applied = self._rounded.at(block, theta)
        slopes = abs(block.weighted(applied.slope()))
        typical = slopes.dot(slopes) / (slopes.sum() or 1.0)
        curvature = self.curvature(Hessian(self._hessian(rows, theta), 1.0), 0.0)
        leverage = curvature.leverage(block.matrix) / (self._past.weight + rows.weight)
        return leverage * np.maximum(typical, curvatures(applied, block))

    def summed_up(self, model: np.ndarray, chosen: np.ndarray) -> Past:
        """The past with the `chosen` rows added to it, as they are about this model."""
        past, theta, rows = self._past, self.scaling.from_user(model), self._scaled.rows
        if not chosen.all():
            rows = of_block(self._scaled.sample.where(chosen), rows.names, rows.threads)
        share = self._share(rows)
        return Past(
            model,
            past.weight + rows.weight,
            Quadratic(theta, *self._loss_at(rows, theta), self._hessian(rows, theta)),
            self.scaling.shift,
            _mixed(past.residual_scale or self._residual_scale, self._residual_scale, share),
            _mixed(past.eta_scale or self._eta_scale, self._eta_scale, share),
        )

    def _assumed(self, model: np.ndarray) -> Quadratic:
        """For rows that `fit` saw: they were like those in hand, and at their minimum the loss's
        gradient cancels the penalty's."""
        centre, penalty = self.scaling.from_user(model), self.penalty
        gradient = -2 * penalty.l2 * model - penalty.l1 * np.sign(model)
        return Quadratic(centre, 0.0, gradient, self._secant_hessian(self._scaled.rows, centre))

    def _share(self, rows: Rows) -> float:
        return rows.weight / (self._past.weight + rows.weight)

    def _loss_at(self, rows: Rows, theta: np.ndarray) -> tuple[float, np.ndarray]:
        own, share = point_of(rows, self._rounded, NO_PENALTY, theta), self._share(rows)
        value, gradient = self._quadratic.at(theta)
        return _mixed(value, own.value, share), _mixed(gradient, own.gradient, share)

    def _hessian(self, rows: Rows, theta: np.ndarray) -> np.ndarray:
        return _mixed(self._quadratic.hessian, self._secant_hessian(rows, theta), self._share(rows))

    def _secant_hessian(self, rows: Rows, theta: np.ndarray) -> np.ndarray:
        """From the change of slope across a band, so that kinks count as curvature."""
        loss, band = self.loss, self._band

        def terms(block: Block) -> tuple[Gram]:
            curve, r = loss.at(block, theta)
            if loss.cost.is_parabolic:
                return (block.gram(block.weighted(curve.curvature(r))),)
            below, at, above = curve.value_and_slope(r + np.array([[-band], [0], [band]]))[1]
            secant = (above - below) / (2 * band)
            secant = np.where(np.isfinite(secant), secant, curve.curvature(r))
            least = _LEAST_CURVATURE * abs(at) / (abs(r) + band)
            return (block.gram(block.weighted(np.maximum(secant, least))),)

        return rows.mean(terms, tall=True)[0].to_array()


def _mixed(past: Any, own: Any, share: float) -> Any:
    return (1 - share) * past + share * own
