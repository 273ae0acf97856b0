"""The mean loss of some rows, plus a penalty. Each evaluation is one pass."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from anyloss.problem.curvature import Curvature, Multiple
from anyloss.problem.dependencies import EPSILON, factor_of
from anyloss.problem.geometry import Geometry
from anyloss.problem.implicit import Implicit
from anyloss.problem.objective import Hessian, Objective, Point, Step, as_share
from anyloss.problem.passes import RowLoss, curvatures, point_of, undefined
from anyloss.problem.penalty import Penalty
from anyloss.problem.typical import WILD
from anyloss.rows import Block, Rows

_FEW_PRODUCTS = 2**20  # a pass that makes no more than this is mostly overhead
_LEAST_PRICE = 1.6  # on a long table, for the residuals, the curvatures and scaling the rows
_LEAST_LEVEL = 1e-6  # of the slopes' size over the predictions', for where no row is curved
_MAX_DRIFT = 30.0  # of eta, by when the gap is within rounding
_FAR = 1e3  # times the model: far enough along it for a separated row's slope to vanish
_TOWARDS_FLAT = (0.0, 0.01, 0.1, 0.5, 1.0)
_SADDLE_STEPS = (1.0, -1.0, 0.1, -0.1, 0.01, -0.01)


@dataclass(frozen=True, eq=False)
class RowObjective(Objective):
    """`rows` are the geometry's, or its sample.

    A Hessian's matrix is a `Gram` in the coordinates of the geometry's dependencies. If there are
    too many columns for that, it is each row's weight times its curvature. If it is None, the
    Hessian is its level times X'X.
    """

    geometry: Geometry
    rows: Rows
    loss: RowLoss
    penalty: Penalty
    is_convex: bool = True

    @cached_property
    def hessian_price(self) -> float:  # type: ignore[override]
        rows, gram = self.rows, self.geometry.gram
        if gram is None:
            return 1.0
        cells, m = rows.size / rows.n, len(gram.inner)
        factoring = m * m * len(gram)
        if rows.n * (cells + 10) * cells + factoring < _FEW_PRODUCTS:
            return 1.0
        # A dense product takes BLAS a 25th of the time that reading a cell does, and a sparse one
        # a tenth of the time that a row's cells take in all. Both were measured.
        filling = cells / 25 if rows.density == 1 else cells / 10
        return _LEAST_PRICE + filling + factoring / 25 / (rows.size + rows.n)

    @property
    def unit(self) -> float:
        return self.geometry.typical.unit

    @property
    def cancellation(self) -> float:
        return self.geometry.typical.cancellation

    def size(self, theta: np.ndarray) -> float:
        return self.geometry.size(theta)

    def evaluate(self, theta: np.ndarray, order: int = 1) -> Point:
        point = point_of(self.rows, self.loss, self.penalty, theta)
        return point if order == 1 else self.with_hessian(point)

    def with_hessian(self, point: Point) -> Point:
        if self.is_convex or self.geometry.gram is None:
            return point._replace(hessian=self._hessian(point, signed=False))
        hessian = self._hessian(point, signed=True)
        if factor_of(signed := self._factored(hessian, _LEAST_LEVEL**2)).root is None:
            hessian = self._hessian(point, signed=False)._replace(indefinite=signed)
        return point._replace(hessian=hessian)

    def begin(self, theta: np.ndarray) -> Point:
        """A row that a sample lacked may need only a little of the flat model to have a loss."""
        flat = self.penalty.feasible(self.geometry.flat)
        for share in _TOWARDS_FLAT:
            point = self.evaluate(theta + share * (flat - theta) if share else theta)
            if point.is_finite:
                return self._clear_of_wild_rows(point)
        raise undefined(self.rows, self.loss, flat)

    def guess(self, point: Point) -> Hessian:
        sample_block = self.geometry.sample_block
        level = (
            curvatures(self.loss.at(sample_block, point.theta), sample_block).sum()
            / sample_block.census()[1]
        )
        return Hessian(None, self._floored(level, point))

    def curvature(self, hessian: Hessian, damping: float) -> Curvature:
        geometry, penalty, level = self.geometry, self.penalty, hessian.level
        if geometry.curvature is None:
            rows = level * geometry.weights
            rows = rows if hessian.matrix is None else hessian.matrix + damping * rows
            ill_conditioned = geometry.ill_conditioned and (
                geometry.ill_conditioned[0],
                Multiple(geometry.ill_conditioned[1], level),
            )
            columns = geometry.columns if penalty.is_nonsmooth else None
            intercept = geometry.scaling.intercept
            return Implicit(self.rows, rows, 2 * penalty.l2, intercept, columns, ill_conditioned)
        if hessian.matrix is None and not penalty.has_ridge:
            return Multiple(geometry.curvature, level)
        return self._factored(hessian, damping)

    def magnitude(self, point: Point, hessian: Hessian) -> float:
        """One wild row or an added constant can swell the objective. The slopes are not swollen by
        them, so the coefficients are as exact as without."""
        of_slopes = point.mean_squared_slope / hessian.level + self.penalty.value(point.theta)
        least = hessian.level * self.geometry.typical.least_noise**2
        return min(abs(point.value), of_slopes + least)

    def gap(self, point: Point, step: Step) -> float:
        magnitude, last_digits = self.magnitude(point, step.hessian), 4 * EPSILON * point.theta
        rounding = EPSILON * magnitude + float(step.curvature.diagonal.dot(last_digits**2))
        if step.decrease > 1e-3 * magnitude:  # perhaps an exact fit, by a model that is near zero
            rounding += step.hessian.level * (EPSILON * self.unit) ** 2
        if step.decrease <= rounding:
            return 0.0
        return as_share(step.decrease, magnitude)

    def noise(self, point: Point) -> float:
        of_predictions = 16 * EPSILON * self.size(point.theta) * math.sqrt(point.mean_squared_slope)
        return super().noise(point) + of_predictions

    def drift(self, point: Point, hessian: Hessian) -> float:
        """Under a link, a row's curvature falls by up to e for each unit that its eta moves."""
        if self.geometry.typical.is_in_residual or point.hessian is hessian:
            return 1.0
        move = point.theta - (self.geometry.flat if hessian.theta is None else hessian.theta)
        return math.exp(min(self.geometry.sample_block.matrix.furthest(move), _MAX_DRIFT))

    def is_safe(self, point: Point, step: Step) -> bool:
        """It is not, if it is a long one along a direction in which the loss is nearly flat."""
        if (curvature := self.geometry.curvature) is None:
            return True
        move = step.target - point.theta
        return bool(
            step.hessian.level * move.dot(curvature.times(move)) <= 1e4 * abs(step.decrease)
        )

    def is_endless(self, point: Point) -> bool:
        """Complete separation: far along the model itself, every row's loss has levelled off."""
        if not self.loss.may_level_off:
            return False
        penalty, theta = self.penalty, point.theta
        is_charged = (penalty.l1 > 0) | (penalty.l2 > 0)
        far = self.evaluate(penalty.feasible(np.where(is_charged, theta, _FAR * theta)))
        is_level = far.mean_squared_slope < _FAR**-4 * point.mean_squared_slope
        return is_level and far.value <= point.value

    def off_saddle(self, point: Point, hessian: Hessian) -> Point | None:
        if hessian.indefinite is None:
            return None
        direction = factor_of(hessian.indefinite).concave_direction()
        direction = self.geometry.dependencies.forward.times(direction) * abs(point.value) ** 0.5
        for length in _SADDLE_STEPS:
            there = self.evaluate(self.penalty.feasible(point.theta + length * direction))
            if there.is_finite and there.value < point.value - 1e-9 * abs(point.value):
                return there
        return None

    def _clear_of_wild_rows(self, point: Point) -> Point:
        """A gradient is at most its column's scale times the slopes'. Past that, it comes from a
        wild value that the scale left out, and whose row is best served by a coefficient of 0."""
        most = WILD * self.geometry.scale * math.sqrt(point.mean_squared_slope)
        is_wild = abs(point.gradient - self.penalty.gradient(point.theta)) > most
        if not point.theta[is_wild].any():
            return point
        there = self.evaluate(self.penalty.feasible(np.where(is_wild, 0.0, point.theta)))
        return there if there.is_finite and there.value < point.value else point

    def _hessian(self, point: Point, signed: bool) -> Hessian:
        rows, loss, theta = self.rows, self.loss, point.theta
        found = None if self.geometry.gram is None else self.geometry.dependencies

        def terms(block: Block) -> tuple[Any, float]:
            each = curvatures(loss.at(block, theta), block, signed)
            matrix = [(block.places, each)] if found is None else found.gram(block.matrix, each)
            return matrix, np.add.reduce(np.maximum(each, 0) if signed else each)

        matrix, total = rows.sum(terms, tall=found is not None)
        matrix = rows.scattered(matrix) if found is None else matrix / rows.weight
        return Hessian(matrix, self._floored(total / rows.weight, point), theta=theta)

    def _floored(self, level: float, point: Point) -> float:
        of_slopes = math.sqrt(point.mean_squared_slope) / (self.unit + self.size(point.theta))
        return max(level, _LEAST_LEVEL * of_slopes) if level else of_slopes or 1.0

    def _factored(self, hessian: Hessian, damping: float) -> Any:
        geometry, matrix = self.geometry, hessian.matrix
        assert geometry.gram is not None
        if matrix is None:
            matrix = geometry.gram * hessian.level
        else:
            matrix = matrix + geometry.gram * (damping * hessian.level)
        matrix = geometry.dependencies.plus_fusion(matrix, self.penalty.fusion)
        return geometry.dependencies.curvature(matrix, 2 * self.penalty.l2)


@dataclass(frozen=True, eq=False)
class SquaredObjective(RowObjective):
    """The loss `level`/2 * r^2, whose Hessian is known. `from_moments`, it makes no pass."""

    level: float = 2.0
    from_moments: bool = False
    hessian_price = math.inf

    def evaluate(self, theta: np.ndarray, order: int = 1) -> Point:
        moments, level, penalty = self.geometry.moments, self.level, self.penalty
        if moments is None or not self.from_moments:
            return super().evaluate(theta)
        square = max(moments.mean_square(theta), 0.0)
        gradient = penalty.gradient(theta) - level * moments.residual_cross(theta)
        return Point(theta, level / 2 * square + penalty.value(theta), gradient, level**2 * square)

    def guess(self, point: Point) -> Hessian:
        return Hessian(None, self.level)
