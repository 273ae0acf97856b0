"""Online Newton: the latest rows as they are, and all before them as one quadratic.

For squared loss the quadratic is exact. For any other it is the expansion about the model of the
time, whose error is of second order in that model's.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from anyloss.descent import Iterate, Outcome, descend
from anyloss.descent.line_search import Trial, search
from anyloss.errors import InputError
from anyloss.fitting.curvature import Dense, with_diagonal
from anyloss.fitting.fit import Fit, Problem, solve
from anyloss.fitting.kinks.rounding import Rounded, Smooth
from anyloss.fitting.objective import Curve, Objective, Point
from anyloss.fitting.penalty import Penalty
from anyloss.fitting.settings import Settings
from anyloss.fitting.smooth import corners
from anyloss.fitting.spread import offset_of
from anyloss.fitting.textbook.residuals import robust_scale, with_threshold
from anyloss.fitting.textbook.scaling import Scaling
from anyloss.rows import Block
from anyloss.rows.arrays import of_block
from anyloss.rows.block import joined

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
            run = descend(blend.steps(), tol=settings.tol, max_iter=settings.max_iter or _MAX_STEPS)
            result = problem.result(run, blend.loss, [])
        if len(block) < rows_kept(rows.p):
            # A copy, since the caller may fill the same array with the next batch.
            return result, Remembered(self.past, block.take(np.arange(len(block))), result.x)
        past = Blend(problem, block, self.past or Past(result.x, 0.0), result.x).summed_up()
        return result, Remembered(past, None, result.x)

    def _with_waiting(self, block: Block) -> Block:
        blocks = [block] if self.waiting is None else [self.waiting, block]
        if blocks[0].is_sparse != block.is_sparse:
            blocks = [b.with_matrix(b.X.toarray()) if b.is_sparse else b for b in blocks]
        return replace(joined(blocks), numbers=range(sum(map(len, blocks))))


def _first_fit(problem: Problem, settings: Settings, few: bool) -> Fit:
    """That a `few` rows cannot tell columns apart, or have no minimum as counts of zero have not,
    is no news. The rows to come may mend both."""
    result = solve(problem, settings.tol, settings.max_iter)
    if few and result.outcome is Outcome.NO_MINIMUM and not problem.loss.falls_forever():
        start = Iterate(result.history.coefficients[0], result.history.objective[0], math.nan)
        run = replace(descend([start], tol=0, max_iter=0), message="These rows have no minimum.")
        return problem.result(run, result.loss, [])
    return replace(result, notices=[])


class Blend:
    """The objective of the past and the rows in hand together, near `model`."""

    def __init__(self, problem: Problem, block: Block, past: Past, model: np.ndarray) -> None:
        rows, intercept, m = problem.rows, problem.intercept, len(model)
        offset = past.offset if past.hessian is not None or not intercept else offset_of(block)
        self._scaling = scaling = replace(Scaling.none(rows.p, intercept), offset=offset)
        self._penalty, self._past = problem.penalty, past
        self._theta, self._centre = scaling.from_user(model), scaling.from_user(past.centre)
        self._weight = past.weight + rows.weight
        self._share = rows.weight / self._weight

        self._own_scale = robust_scale(
            problem.loss, block.with_model(intercept, offset), self._theta
        )
        scale = past.scale or self._own_scale
        self.loss = loss = with_threshold(problem.loss, scale)
        # A kink is rounded by less than the model's own error, and less as the rows add up.
        self._width = scale * (m / len(block)) ** 0.25
        rounding = self._width * self._share**0.25 / 2

        def curves(block: Block) -> Curve:
            if loss.kinks(block.y, block.data):
                return Rounded(Smooth.of(loss, block), rounding)
            return loss.on(block.y, block.data)

        self._objective = Objective(scaling.applied(rows), curves, Penalty.ridge(np.zeros(m)))
        self._own_hessian = self._secant_hessian(self._theta)
        self._hessian, self._gradient = self._own_hessian, self._balance(past.centre)
        if past.hessian is not None and past.gradient is not None:
            self._hessian, self._gradient = past.hessian, past.gradient

    def steps(self) -> Iterator[Iterate]:
        """Proximal Newton steps. Each ends with the gap that was measured before it."""
        penalty = self._penalty
        point = self._at(penalty.feasible(self._theta))
        if not point.is_finite:
            raise self._objective.undefined(point.theta)
        matrix = with_diagonal(self._mixed(self._hessian, self._own_hessian), 2 * penalty.l2)
        curvature = Dense(with_diagonal(matrix, 1e-13 * matrix.diagonal() + 1e-200))
        gap = math.nan
        while True:
            yield Iterate(self._scaling.to_user(point.theta), point.value, gap)
            theta, gradient = point.theta, point.gradient
            if penalty.has_corners:
                target = corners.minimum(curvature, gradient, theta, penalty)
            else:
                target = theta - curvature.solve(gradient)
            slope = float(np.dot(gradient, target - theta)) + penalty.rise(theta, target)
            negligible = -slope <= np.dot(curvature.diagonal, (1e-14 * theta) ** 2)
            gap = 0.0 if negligible else -slope / 2 / (abs(point.value) or 1e-300)
            point = point if negligible else self._towards(point, target, slope)

    def summed_up(self) -> Past:
        """The past with the rows in hand added to it."""
        value, gradient = self._loss_at(self._theta)
        scale = self._mixed(self._past.scale or self._own_scale, self._own_scale)
        hessian, offset = self._mixed(self._hessian, self._own_hessian), self._scaling.offset
        centre = self._scaling.to_user(self._theta)
        return Past(centre, self._weight, offset, float(scale), value, gradient, hessian)

    def _towards(self, point: Point, target: np.ndarray, slope: float) -> Point:
        penalty, step = self._penalty, target - point.theta
        rise = penalty.rise(point.theta, target)

        def at(length: float) -> Trial[Point]:
            there = self._at(target if length == 1 else point.theta + length * step)
            return Trial(length, there.value, float(np.dot(there.gradient, step)) + rise, there)

        start = Trial(0.0, point.value, slope, point)
        longest = 1.0 if penalty.has_corners else 100.0
        return search(at, start, 1e-12 * abs(point.value), longest).point

    def _at(self, theta: np.ndarray) -> Point:
        penalty, (value, gradient) = self._penalty, self._loss_at(theta)
        return Point(theta, value + penalty.value(theta), gradient + 2 * penalty.l2 * theta, 0.0)

    def _loss_at(self, theta: np.ndarray) -> tuple[float, np.ndarray]:
        own, away = self._objective.at(theta), theta - self._centre
        gradient = self._gradient + self._hessian @ away
        value = self._past.value + np.dot(self._gradient + gradient, away) / 2
        return float(self._mixed(value, own.value)), self._mixed(gradient, own.gradient)

    def _mixed(self, past: np.ndarray | float, own: np.ndarray | float) -> np.ndarray:
        return np.add((1 - self._share) * past, self._share * own)

    def _balance(self, model: np.ndarray) -> np.ndarray:
        """The loss's gradient at a minimum, where it cancels the penalty's."""
        return -2 * self._penalty.l2 * model - self._penalty.l1 * np.sign(model)

    def _secant_hessian(self, theta: np.ndarray) -> np.ndarray:
        """From the change of slope across a band, so that kinks count as curvature."""
        loss, width = self.loss, self._width

        def terms(block: Block) -> tuple[np.ndarray]:
            curve, r = loss.on(block.y, block.data), block.residual(theta)
            if loss.cost.is_parabolic:
                return (block.gram(block.weighted(curve.curvature(r))),)
            below, at, above = curve.value_and_slope(r + np.array([[-width], [0], [width]]))[1]
            bend = (above - below) / (2 * width)
            bend = np.where(np.isfinite(bend), bend, curve.curvature(r))
            # No row is left with none, or a rare column's past would hold nothing in place.
            least = 0.01 * abs(at) / (abs(r) + width)
            return (block.gram(block.weighted(np.maximum(bend, least))),)

        return self._objective.rows.mean(terms, tall=True)[0]
