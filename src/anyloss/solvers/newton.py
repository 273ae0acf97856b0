"""Newton's method, which pays for the true Hessian only when that is worth it.

Between Hessians, L-BFGS corrects the last one. With l1 or bounds, each step is a proximal one.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import count
from typing import NamedTuple

from anyloss.problem.curvature import Curvature
from anyloss.problem.dependencies import EPSILON
from anyloss.problem.objective import Hessian, Objective, Point, Step
from anyloss.problem.penalty import Penalty
from anyloss.solvers import active_set
from anyloss.solvers.line_search import Trial, search
from anyloss.solvers.loop import Iterate, NoMinimum
from anyloss.solvers.memory import Memory

_CHEAP = 1.0  # a Hessian that costs no more gradients than this is measured at every step
_LEAST_DAMPING = 1e-10
_FIRST_DAMPING = 1e-5  # less would not change a step that has just failed
_SHORT = 0.2  # a step cut to less than this share shows that the Hessian misleads
_LEAST_MARGIN = 2.0  # on a gap that is measured by a Hessian from other rows or another point
_BOTTOMLESS = 1e150  # a value whose square would overflow
_CUT_OFF, _UNMOVED = 1e-6, 1e-13  # shares of a step and of the point: both small means no progress
_FAR_FROM_MINIMUM = 0.01  # as a gap
_ENDLESS = 1e20  # times the size of the start


class Estimate(NamedTuple):
    """What is known of the curvature. `ready` keeps it factored for one penalty."""

    hessian: Hessian | None = None
    damping: float = _LEAST_DAMPING
    memory: Memory = Memory()
    ready: tuple[Penalty, Curvature] | None = None

    def renewed(self, hessian: Hessian) -> "Estimate":
        return Estimate(hessian, self.damping, self.memory._replace(pairs=()))

    def damped(self, damping: float) -> "Estimate":
        return self if damping == self.damping else self._replace(damping=damping, ready=None)

    def prepared(self, objective: Objective) -> "Estimate":
        assert self.hessian is not None
        if self.ready and self.ready[0] is objective.penalty:
            return self
        curvature = objective.curvature(self.hessian, self.damping)
        return self._replace(ready=(objective.penalty, curvature))


@dataclass(slots=True)
class State(Iterate):
    """All that it takes to go on, under this objective or a similar one."""

    objective: float = math.nan
    gap: float = math.nan
    estimate: Estimate = field(default_factory=Estimate)


def newton(objective: Objective, start: State, tol: float) -> Iterator[State]:
    """The points from the start on, until the gap is within `tol` or no step helps.

    The gap is the decrease that Newton's step promises, as a share of the objective. If the Hessian
    is from a sample or an earlier point, it is multiplied by a margin for how wrong that may be.
    """
    price, estimate = objective.hessian_price, start.estimate
    point = objective.begin(objective.penalty.feasible(start.x))
    if price <= _CHEAP:
        point = objective.with_hessian(point)
    elif estimate.hessian is None:
        estimate = estimate._replace(hessian=objective.guess(point))
    far = _ENDLESS * (objective.size(point.theta) + objective.unit)
    margin, gaps = _LEAST_MARGIN, list[float]()
    for taken in count():
        if point.hessian is not None:
            estimate, margin, gaps = estimate.renewed(point.hessian), 1.0, []
        estimate = estimate.prepared(objective)
        step = _step(objective, point, estimate, tol)
        gap = margin * objective.gap(point, step)
        if gap <= tol:
            gap *= max(objective.drift(point, step.hessian) / margin, 1.0)
        if gap <= tol and estimate.damping > _LEAST_DAMPING:
            estimate = estimate.damped(_LEAST_DAMPING)  # it hides what is left where all is flat
            continue
        if gap <= tol:
            if (lower := objective.off_saddle(point, step.hessian)) is None:
                yield _last(objective, point, step, gap, estimate)
                return
            yield State(point.theta, point.value, math.nan, estimate)
            point = objective.with_hessian(lower)
            continue
        yield State(point.theta, point.value, gap, estimate)
        if seems_endless(objective, point, taken, gap):
            raise NoMinimum
        trial = _search(objective, point, step, far)
        if not trial.length and (price == math.inf or (point.hessian and estimate.damping >= 1)):
            return
        estimate = _learned(estimate, point, trial, objective.penalty)
        point, margin = trial.point, max(_LEAST_MARGIN, _understatement(trial, step))
        gaps.append(gap)
        if point.hessian is None and _is_stale(objective, trial.length, gaps, tol):
            point = objective.with_hessian(point)


def with_hessian(objective: Objective, state: State) -> State:
    """A start that brings this objective's Hessian to another, as a sample's to its table."""
    hessian = objective.evaluate(state.x, 2).hessian
    return State(state.x, estimate=Estimate(hessian, state.estimate.damping))


def seems_endless(objective: Objective, point: Point, taken: int, gap: float) -> bool:
    """The test costs a pass, so it is made on every fourth step, and only far from a minimum."""
    return taken % 4 == 3 and gap > _FAR_FROM_MINIMUM and objective.is_endless(point)


def _is_stale(objective: Objective, length: float, gaps: list[float], tol: float) -> bool:
    """Whether a new Hessian would be worth its price, after a step of this length. The `gaps` are
    those met since the last one."""
    if (price := objective.hessian_price) <= _CHEAP:
        return True
    return price < math.inf and (length < _SHORT or _passes_left(gaps, tol) > price + 1)


def _step(objective: Objective, point: Point, estimate: Estimate, tol: float) -> Step:
    assert estimate.ready is not None
    assert estimate.hessian is not None
    (penalty, curvature), theta, gradient = estimate.ready, point.theta, point.gradient
    slack = tol * objective.magnitude(point, estimate.hessian)
    if penalty.is_nonsmooth:
        target = active_set.minimum(curvature, gradient, theta, penalty, slack)
        slope = float(gradient.dot(target - theta)) + penalty.rise(theta, target)
    else:
        move = -estimate.memory.solve(gradient, lambda v: curvature.solve(v, None, slack))
        target, slope = theta + move, float(gradient.dot(move))
    return Step(target, -slope / 2, estimate.hessian, curvature)


def _last(objective: Objective, point: Point, step: Step, gap: float, estimate: Estimate) -> State:
    """One more step costs no pass. It ends nearer still than the gap that was measured."""
    if not objective.is_safe(point, step):
        return State(point.theta, point.value, gap, estimate)
    return State(step.target, point.value - min(step.decrease, abs(point.value)), gap, estimate)


def _search(objective: Objective, point: Point, step: Step, far: float) -> Trial[Point]:
    theta, penalty = point.theta, objective.penalty
    move, rise = step.target - theta, penalty.rise(theta, step.target)

    def at(length: float) -> Trial[Point]:
        there = objective.evaluate(
            step.target if length == 1 else penalty.feasible(theta + length * move)
        )
        slope = float(there.gradient.dot(move)) + rise
        return Trial(length, there.value if there.is_finite else math.nan, slope, there)

    size, here = objective.size(move), Trial(0.0, point.value, -2 * step.decrease, point)
    longest = 1.0 if penalty.is_nonsmooth or not size else far / size
    noise = objective.noise(point) + objective.cancellation * step.hessian.level
    trial = search(at, here, noise, longest)
    if trial.length * size > far / 2 or trial.value < -_BOTTOMLESS:
        raise NoMinimum
    # Against the edge of where the loss is defined, steps shrink to nothing without failing.
    is_lost = trial.length < _CUT_OFF and trial.length * size <= _UNMOVED * objective.size(theta)
    return here if is_lost else trial


def _learned(estimate: Estimate, point: Point, trial: Trial[Point], penalty: Penalty) -> Estimate:
    """After a step: more damping if it was cut short, less if it was not, and one more pair."""
    length, there = trial.length, trial.point
    if length < _SHORT:
        estimate = estimate.damped(
            min(max(estimate.damping, _FIRST_DAMPING) / max(length, 1e-3), 1.0)
        )
    elif length >= 1:
        estimate = estimate.damped(max(estimate.damping / (10 * length), _LEAST_DAMPING))
    if penalty.is_nonsmooth:
        return estimate
    pair = there.theta - point.theta, there.gradient - point.gradient
    return estimate._replace(memory=estimate.memory.plus(*pair))


def _understatement(trial: Trial[Point], step: Step) -> float:
    """The curvature that a step assumed, over that which it met."""
    met = trial.slope + 2 * step.decrease
    return 2 * step.decrease * trial.length / met if met > 0 else 1.0


def _passes_left(gaps: list[float], tol: float) -> float:
    """At the rate of the last two steps. After many slow ones, those already spent count too."""
    if len(gaps) < 3:
        return 0.0
    rate = math.log(gaps[-3] / gaps[-1]) / 2 if math.isfinite(gaps[-3] + gaps[-1]) else 0.0
    left = math.log(gaps[-1] / max(tol, EPSILON)) / rate - 1 if rate > 0 else math.inf
    return max(min(left, 10.0 * len(gaps)), len(gaps) - 3)
