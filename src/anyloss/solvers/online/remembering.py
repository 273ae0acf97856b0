"""Online Newton: the latest rows as they are, and all before them as one quadratic.

For squared loss the quadratic is exact. For any other it is the expansion about the model of the
time, whose error is of second order in that model's.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from anyloss.errors import InputError
from anyloss.problem.curvature import Curvature, Factored
from anyloss.problem.objective import Hessian, Objective, Point, Step
from anyloss.problem.passes import RowLoss, point_of, undefined
from anyloss.problem.penalty import Penalty
from anyloss.problem.problem import Problem
from anyloss.problem.scaling import Scaling
from anyloss.problem.settings import Settings
from anyloss.rows import Block, Gram
from anyloss.rows.arrays import of_block
from anyloss.rows.block import joined
from anyloss.solvers.default import solve
from anyloss.solvers.kinks.rounding import Rounded
from anyloss.solvers.loop import Iterate, Outcome, descend
from anyloss.solvers.newton import State, newton
from anyloss.solvers.result import Fit
from anyloss.solvers.textbook.residuals import scale_of

MAX_COLUMNS = 2000
_MAX_STEPS = 50


def rows_kept(p: int) -> int:
    """Rows wait until there are enough of them to be expanded about a sound model."""
    return max(500, 10 * p)


@dataclass(frozen=True, eq=False)
class Past:
    """The mean loss of rows of total `weight`, to second order about the model `centre`.

    Its derivatives are on columns less `offset`, and `scale` is that of the rows' residuals. Of
    a model that `fit` made, nothing but the centre and the weight is known.
    """

    centre: np.ndarray
    weight: float
    offset: np.ndarray | None = None
    scale: float = 0.0
    value: float = 0.0
    gradient: np.ndarray | None = None
    hessian: np.ndarray | None = None


@dataclass(frozen=True, eq=False)
class Remembered:
    past: Past | None = None
    waiting: Block | None = None
    model: np.ndarray | None = None

    @classmethod
    def after(cls, model: np.ndarray, weight: float) -> "Remembered":
        return cls(Past(model, weight), model=model)

    def learn(self, problem: Problem, settings: Settings) -> tuple[Fit, "Remembered"]:
        rows = problem.rows
        if rows.p > MAX_COLUMNS:
            raise InputError(
                f"The default partial_fit takes up to {MAX_COLUMNS:,} columns, not {rows.p:,}. "
                'Name an optimizer, such as optimizer="adagrad" with a batch_size.'
            )
        block = self._with_waiting(rows.sample(rows.n))
        problem = replace(problem, rows=of_block(block, rows.names, rows.threads))
        if self.past is None:
            result = _first_fit(problem, settings, len(block) < rows_kept(rows.p))
        else:
            assert self.model is not None
            blend = Blend(problem, block, self.past, self.model)
            run = descend(
                blend.steps(settings.tol),
                tol=settings.tol,
                max_iter=settings.max_iter or _MAX_STEPS,
            )
            result = Fit.of(problem, run, blend.loss, [])
        if len(block) < rows_kept(rows.p):
            # A copy, since the caller may fill the same array with the next batch.
            return result, Remembered(self.past, block.take(np.arange(len(block))), result.x)
        past = Blend(problem, block, self.past or Past(result.x, 0.0), result.x).summed_up()
        return result, Remembered(past, None, result.x)

    def _with_waiting(self, block: Block) -> Block:
        blocks = [block] if self.waiting is None else [self.waiting, block]
        return replace(joined(blocks), numbers=range(sum(map(len, blocks))))


def _first_fit(problem: Problem, settings: Settings, few: bool) -> Fit:
    """That a `few` rows cannot tell columns apart, or have no minimum as counts of zero have not,
    is no news. The rows to come may mend both."""
    result = solve(problem, settings.tol, settings.max_iter)
    if few and result.outcome is Outcome.NO_MINIMUM and not problem.loss.falls_forever():
        start = Iterate(result.history.coefficients[0], result.history.objective[0], math.nan)
        run = replace(descend([start], tol=0, max_iter=0), message="These rows have no minimum.")
        return Fit.of(problem, run, result.loss, [])
    return replace(result, notices=[])


class Blend(Objective):
    """The objective of the past and the rows in hand together, near `model`."""

    def __init__(self, problem: Problem, block: Block, past: Past, model: np.ndarray) -> None:
        rows, intercept, m = problem.rows, problem.intercept, len(model)
        offset = (
            past.offset if past.hessian is not None or not intercept else block.matrix.offsets()
        )
        self._scaling = scaling = Scaling.shifted(rows.p, intercept, offset)
        self.penalty, self._past, self.hessian_price = problem.penalty, past, math.inf
        self._theta, self._centre = scaling.from_user(model), scaling.from_user(past.centre)
        self._weight = past.weight + rows.weight
        self._share = rows.weight / self._weight

        block = scaling.applied_to(block)
        self._own_scale = scale_of(problem.loss, block, self._theta, in_eta=not problem.loss.tuning)
        scale = past.scale or self._own_scale
        self.loss = loss = problem.loss.with_scale(scale)
        if loss.link != "identity" and problem.loss.tuning:
            scale = scale_of(loss, block, self._theta, in_eta=True)
        # A kink is rounded by less than the model's own error, and less as the rows add up.
        self._width = scale * (m / len(block)) ** 0.25
        rounding = self._width * self._share**0.25 / 2
        self._rows = scaling.applied(rows)
        self._rounded: RowLoss = Rounded(loss, rounding) if loss.kinks(block) else loss
        self._own_hessian = self._secant_hessian(self._theta)
        self._hessian, self._gradient = self._own_hessian, self._balance(past.centre)
        if past.hessian is not None and past.gradient is not None:
            self._hessian, self._gradient = past.hessian, past.gradient

    def steps(self, tol: float) -> Iterator[Iterate]:
        for state in newton(self, State(self._theta), tol):
            yield Iterate(self._scaling.to_user(state.x), state.objective, state.gap)

    def evaluate(self, theta: np.ndarray, order: int = 1) -> Point:
        penalty, (value, gradient) = self.penalty, self._loss_at(theta)
        return Point(theta, value + penalty.value(theta), gradient + penalty.gradient(theta))

    def begin(self, theta: np.ndarray, order: int) -> Point:
        if not (point := self.evaluate(theta)).is_finite:
            raise undefined(self._rows, self._rounded, theta)
        return point

    def guess(self, point: Point) -> Hessian:
        return Hessian(self._mixed(self._hessian, self._own_hessian), 1.0)

    def curvature(self, hessian: Hessian, damping: float) -> Curvature:
        gram = Gram.of(hessian.matrix).plus_diagonal(2 * self.penalty.l2)
        return Factored(gram.plus_diagonal(1e-13 * gram.diagonal + 1e-200))

    def gap(self, point: Point, step: Step) -> float:
        if 2 * step.decrease <= np.dot(step.curvature.diagonal, (1e-14 * point.theta) ** 2):
            return 0.0
        return step.decrease / (abs(point.value) or 1e-300)

    def size(self, theta: np.ndarray) -> float:
        return float(np.linalg.norm(theta))

    @property
    def unit(self) -> float:
        return self._width

    def summed_up(self) -> Past:
        """The past with the rows in hand added to it."""
        value, gradient = self._loss_at(self._theta)
        scale = self._mixed(self._past.scale or self._own_scale, self._own_scale)
        hessian, offset = self._mixed(self._hessian, self._own_hessian), self._scaling.shift
        centre = self._scaling.to_user(self._theta)
        return Past(centre, self._weight, offset, float(scale), value, gradient, hessian)

    def _loss_at(self, theta: np.ndarray) -> tuple[float, np.ndarray]:
        own, away = (
            point_of(self._rows, self._rounded, Penalty.ridge(0 * theta), theta),
            theta - self._centre,
        )
        gradient = self._gradient + self._hessian @ away
        value = self._past.value + np.dot(self._gradient + gradient, away) / 2
        return float(self._mixed(value, own.value)), self._mixed(gradient, own.gradient)

    def _mixed(self, past: np.ndarray | float, own: np.ndarray | float) -> np.ndarray:
        return np.add((1 - self._share) * past, self._share * own)

    def _balance(self, model: np.ndarray) -> np.ndarray:
        """The loss's gradient at a minimum, where it cancels the penalty's."""
        return -2 * self.penalty.l2 * model - self.penalty.l1 * np.sign(model)

    def _secant_hessian(self, theta: np.ndarray) -> np.ndarray:
        """From the change of slope across a band, so that kinks count as curvature."""
        loss, width = self.loss, self._width

        def terms(block: Block) -> tuple[Gram]:
            curve, r = loss.at(block, theta)
            if loss.cost.is_parabolic:
                return (block.gram(block.weighted(curve.curvature(r))),)
            below, at, above = curve.value_and_slope(r + np.array([[-width], [0], [width]]))[1]
            bend = (above - below) / (2 * width)
            bend = np.where(np.isfinite(bend), bend, curve.curvature(r))
            # No row is left with none, or a rare column's past would hold nothing in place.
            least = 0.01 * abs(at) / (abs(r) + width)
            return (block.gram(block.weighted(np.maximum(bend, least))),)

        return self._rows.mean(terms, tall=True)[0].to_array()
