"""Newton's method for smooth losses, paying for the true curvature only when that is worth it."""

import math
from collections.abc import Iterator

import numpy as np

from anyloss.descent import Iterate, Outcome, Stop
from anyloss.descent.line_search import Trial, search
from anyloss.descent.memory import Memory
from anyloss.fitting.curvature import Curvature, Dense, Multiple, with_diagonal
from anyloss.fitting.geometry import Geometry
from anyloss.fitting.moments import EPSILON
from anyloss.fitting.objective import Objective, Point
from anyloss.fitting.penalty import Penalty
from anyloss.fitting.smooth import corners
from anyloss.fitting.smooth.implicit import Implicit

NO_MINIMUM = (
    "The loss has no minimum on these rows: it keeps falling as the coefficients grow. Check its "
    "sign, or add a penalty or bounds."
)
_LEAST_DAMPING = 1e-10
_CHEAP = 3.5  # a Hessian that costs no more passes than this is measured at every step


class Newton:
    """Holds `theta` and the curvature learned so far, from one objective to the next.

    The curvature is `hessian`, or until that is measured, `level` (the loss's mean curvature) times
    X'X. A further `damping` times that keeps steps sensible where no row is curved.
    """

    def __init__(self, geometry: Geometry, theta: np.ndarray) -> None:
        self.geometry = geometry
        self.theta = theta
        self.convex = True
        self._constant = False
        self.forget()

    def forget(self) -> None:
        self.level, self.damping = 0.0, _LEAST_DAMPING
        self._assume(None, 0.0)

    def fix_curvature(self, bend: float) -> None:
        """For a loss whose curvature is `bend` everywhere, and so is never measured."""
        self._assume(None, bend)
        self._constant, self.damping = True, 0.0

    def leap(self, objective: Objective, start: Point) -> None:
        """Go straight to the model's minimum, which under a fixed curvature is the true one."""
        self.theta = self._aim(objective, start, 0.0)[0]

    def _assume(self, hessian: np.ndarray | None, level: float) -> None:
        """Start afresh from this Hessian of the loss: a matrix, or each row's share of it."""
        self.hessian, self.level = hessian, max(level, 1e-3 * self.level)
        self._memory = Memory()
        self._built: tuple[Penalty, float, Curvature] | None = None
        self._saddle: Dense | None = None

    def measure(self, objective: Objective) -> None:
        if self.geometry.plain is None:
            bends = objective.bends(self.theta)
            self._assume(bends, bends.sum() / objective.rows.weight)
            return
        self._assume(*objective.hessian(self.theta, signed=not self.convex))
        if not self.convex:
            signed = self._curvature(objective)
            if isinstance(signed, Dense) and signed.root is None:
                self._assume(*objective.hessian(self.theta))
                self._saddle = signed

    def steps(
        self, objective: Objective, tol: float, start: Point | None = None
    ) -> Iterator[Iterate]:
        """The points from `theta` on, until the gap is within `tol` or no step helps."""
        price = math.inf if self._constant else self._price(objective)
        point = first = start or objective.at(self.theta)
        if not point.is_finite:
            raise objective.undefined(self.theta)
        stale = price <= _CHEAP
        if not (self.level or stale):
            self._assume(None, objective.level(self.theta))
        gaps: list[float] = []  # since the curvature was last measured
        full_steps = 0
        while True:
            if stale:
                self.measure(objective)
                gaps = []
            if not self.level:  # nothing is curved, so guess from the slopes
                self.level = math.sqrt(point.spread) / self.geometry.unit or 1.0
            target, slope, decrease, gap = self._aim(objective, point, tol)
            if gap > tol and full_steps >= 2 and len(gaps) >= 2:
                gap = _after_step(gaps[-2], gaps[-1], gap, tol)
            if gap <= tol and self.damping > _LEAST_DAMPING:
                self.damping = _LEAST_DAMPING  # damping hides what is left along flat directions
                target, slope, decrease, gap = self._aim(objective, point, tol)
            if gap <= tol:
                if (lower := self._off_saddle(objective, point)) is None:
                    yield self._finish(point, target, decrease, gap)
                    return
                yield Iterate(point.theta, point.value, math.nan)
                point, self.theta, stale = lower, lower.theta, True
                continue
            yield Iterate(point.theta, point.value, gap)
            trial = self._search(objective, point, target, slope, first)
            if not trial.length and (self._constant or (stale and self.damping >= 1)):
                return
            if not self._constant:
                self._adjust_damping(trial)
            if trial.length and price > _CHEAP and not objective.penalty.has_corners:
                there = trial.point
                self._memory.learn(there.theta - point.theta, there.gradient - point.gradient)
            point, self.theta = trial.point, trial.point.theta
            gaps.append(gap)
            full_steps = full_steps + 1 if trial.length == 1 else 0
            slow = trial.length < 0.2 or _passes_left(gaps, tol) > price + 2
            # A full step that ends level shows that the curvature has not changed on the way.
            exact = trial.length == 1 and abs(trial.slope) < -1e-9 * slope
            stale = (price <= _CHEAP and not exact) or (slow and not self._constant)

    def _price(self, objective: Objective) -> float:
        """About how many passes a Hessian costs. A pass over a short table is mostly overhead."""
        rows, m = objective.rows, len(self.theta)
        if self.geometry.plain is None:
            return 1.0
        if (rows.size + 10 * rows.n) * m + m**3 < 2**23:
            return 1.0
        per_cell = rows.size / rows.n * (30 if rows.is_sparse else 1) + m**3 / (rows.size + rows.n)
        return 3.6 + per_cell / 25

    def _curvature(self, objective: Objective) -> Curvature:
        penalty = objective.penalty
        if self._built is None or self._built[:2] != (penalty, self.damping):
            self._built = penalty, self.damping, self._build(objective)
        return self._built[2]

    def _build(self, objective: Objective) -> Curvature:
        geometry, hessian, penalty = self.geometry, self.hessian, objective.penalty
        plain, extra = geometry.plain, self.level * (self.damping + (hessian is None))
        if plain is None:
            bends = extra * geometry.weights + (0.0 if hessian is None else hessian)
            columns = geometry.columns if penalty.has_corners else None
            return Implicit(
                objective.rows, bends, 2 * penalty.l2, geometry.basis.intercept, columns
            )
        if hessian is None and not penalty.has_ridge:
            return Multiple(plain, extra)
        matrix = extra * plain.matrix
        if hessian is not None:
            matrix += hessian if geometry.filler is None else hessian + self.level * geometry.filler
        return Dense(with_diagonal(matrix, 2 * penalty.l2) if penalty.has_ridge else matrix)

    def _aim(
        self, objective: Objective, point: Point, tol: float
    ) -> tuple[np.ndarray, float, float, float]:
        """The model's minimum, the slope towards it, the decrease that it promises, and the gap."""
        curvature, penalty = self._curvature(objective), objective.penalty
        theta, gradient = point.theta, point.gradient
        # One wild row or an added constant can swell the objective. The spread of slopes is not
        # swollen by them, so the coefficients are as exact as without.
        magnitude = min(abs(point.value), point.spread / self.level + penalty.value(theta))
        if penalty.has_corners:
            target = corners.minimum(curvature, gradient, theta, penalty, tol * magnitude)
            step = target - theta
            slope = float(gradient.dot(step)) + penalty.rise(theta, target)
        else:
            step = -self._memory.solve(
                gradient, lambda v: curvature.solve(v, None, tol * magnitude)
            )
            target, slope = theta + step, float(gradient.dot(step))
        decrease = -slope / 2
        rounding = EPSILON * magnitude + float(curvature.diagonal.dot((4 * EPSILON * theta) ** 2))
        if decrease > 1e-3 * magnitude:  # perhaps an exact fit, by a model that is near zero
            rounding += self.level * (EPSILON * self.geometry.unit) ** 2
        gap = 0.0 if decrease <= rounding else decrease / magnitude if magnitude else math.inf
        return target, slope, decrease, gap

    def _finish(self, point: Point, target: np.ndarray, decrease: float, gap: float) -> Iterate:
        """Take the last step unchecked, unless it is a long one along a flat direction."""
        step, plain = target - point.theta, self.geometry.plain
        if plain is None or self.level * step.dot(plain.times(step)) <= 1e4 * abs(decrease):
            self.theta = target
            return Iterate(target, point.value - min(decrease, abs(point.value)), gap)
        return Iterate(point.theta, point.value, gap)

    def _search(
        self, objective: Objective, point: Point, target: np.ndarray, slope: float, first: Point
    ) -> Trial[Point]:
        theta, penalty = point.theta, objective.penalty
        step, rise = target - theta, penalty.rise(theta, target)

        def at(length: float) -> Trial[Point]:
            there = objective.at(target if length == 1 else penalty.feasible(theta + length * step))
            slope = float(there.gradient.dot(step)) + rise
            return Trial(length, there.value if there.is_finite else math.nan, slope, there)

        size = self.geometry.size(theta)
        noise = 1e-12 * abs(point.value) + 16 * EPSILON * size * math.sqrt(point.spread)
        far = 1e20 * (self.geometry.size(first.theta) + self.geometry.unit)
        reach = self.geometry.size(step)
        longest = 1.0 if penalty.has_corners or not reach else far / reach
        here = Trial(0.0, point.value, slope, point)
        trial = search(at, here, noise, longest)
        moved = trial.length * reach
        striding = moved > 1e-4 * (size + self.geometry.unit)
        vanishing = 0 < trial.point.spread < 1e-60 * first.spread
        if moved > far / 2 or (striding and vanishing) or trial.value < -1e150:
            raise Stop(Outcome.NO_MINIMUM, NO_MINIMUM)
        # Against the edge of where the loss is defined, steps shrink to nothing without failing.
        return here if trial.length < 1e-6 and moved <= 1e-13 * size else trial

    def _adjust_damping(self, trial: Trial[Point]) -> None:
        if trial.length < 0.2:
            self.damping = min(max(self.damping, 1e-5) / max(trial.length, 1e-3), 1.0)
        elif trial.length >= 1:
            self.damping = max(self.damping / (10 * trial.length), _LEAST_DAMPING)

    def _off_saddle(self, objective: Objective, point: Point) -> Point | None:
        """A lower point along the most concave direction, if the Hessian had one."""
        if self._saddle is None:
            return None
        direction = np.linalg.eigh(self._saddle.scaled)[1][:, 0] / self._saddle.scale
        direction *= math.sqrt(abs(point.value))
        for length in (1.0, -1.0, 0.1, -0.1, 0.01, -0.01):
            there = objective.at(objective.penalty.feasible(point.theta + length * direction))
            if there.is_finite and there.value < point.value - 1e-9 * abs(point.value):
                return there
        return None


def _after_step(older: float, old: float, gap: float, tol: float) -> float:
    """Where each step has closed nearly all of the gap, and the next will end within `tol` with
    room to spare: the gap that it will leave. That saves a pass spent only on checking."""
    rate = 4 * max(gap / old, old / older)
    return rate * gap if rate < 0.1 and rate * gap <= tol else gap


def _passes_left(gaps: list[float], tol: float) -> float:
    """At the rate of the last two steps. After many slow ones, those already spent count too."""
    if len(gaps) < 3:
        return 0.0
    rate = math.log(gaps[-3] / gaps[-1]) / 2 if math.isfinite(gaps[-3] + gaps[-1]) else 0.0
    left = math.log(gaps[-1] / max(tol, EPSILON)) / rate - 1 if rate > 0 else math.inf
    return max(min(left, 10.0 * len(gaps)), len(gaps) - 3)
