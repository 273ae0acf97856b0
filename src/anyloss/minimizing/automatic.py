"""The default method: Newton's steps where the Hessian is known and smooth, BFGS elsewhere."""

from collections.abc import Iterator

import numpy as np

from anyloss.minimizing.function import MAX_FACTORED
from anyloss.minimizing.stationary import NEGLIGIBLE, FallsAway, Judge
from anyloss.solvers.line_search import Trial, search
from anyloss.solvers.loop import Iterate, Outcome, Stop
from anyloss.solvers.memory import Memory
from anyloss.solvers.textbook.stepping import ENDLESS, NO_MINIMUM, ROUNDING

Point = tuple[np.ndarray, float, np.ndarray]  # x, the objective and its gradient

RADII = (1e-6, 1e-4)  # beside x: how near a stationary point must be, where no step helps


class Secant:
    """The inverse Hessian that the steps so far suggest: BFGS, or L-BFGS for many variables."""

    def __init__(self, gradient: np.ndarray, scale: np.ndarray) -> None:
        self._guess = float(np.linalg.norm(scale) / (np.linalg.norm(gradient) or 1.0)) / 2
        self._inverse: np.ndarray | None = None
        self._memory = Memory()

    def learn(self, step: np.ndarray, change: np.ndarray) -> None:
        bend = float(step @ change)
        if not bend > 0:
            return
        self._guess = bend / (change @ change)
        if len(step) > MAX_FACTORED:
            self._memory = self._memory.plus(step, change)
            return
        inverse = self._guess * np.eye(len(step)) if self._inverse is None else self._inverse
        image = inverse @ change
        cross = np.outer(step / bend, (1 + change @ image / bend) * step / 2 - image)
        self._inverse = inverse + cross + cross.T

    def solve(self, gradient: np.ndarray) -> np.ndarray:
        if self._inverse is not None:
            return self._inverse @ gradient
        return self._memory.solve(gradient, lambda g: self._guess * g)


def automatic(judge: Judge, x: np.ndarray) -> Iterator[Iterate]:
    """Steps from a start on a line of symmetry keep to that line, and may come to rest at a saddle
    on it. The descent then goes on from a valley beside the saddle, if there is one."""
    while True:
        try:
            yield from _to_rest(judge, x)
            return
        except FallsAway as saddle:
            moved = not np.array_equal(saddle.x, x)
            if not moved or (valley := judge.valley_along(saddle.x, saddle.ways)) is None:
                raise
            x = valley


def _to_rest(judge: Judge, x: np.ndarray) -> Iterator[Iterate]:
    """Each step is found before its starting point is yielded, since having none is a verdict."""
    function = judge.function
    newton = function.smooth and function.exact_hessian is not None
    objective, gradient = function.evaluate(x)
    secant = Secant(gradient, judge.scale(x))
    limit = ENDLESS * max(abs(objective), abs(x).max(), 1.0)
    polish, idle = 2, 0
    while True:
        here = x, objective, gradient
        step = -(judge.curvature(x, gradient) if newton else secant).solve(gradient)
        gap = judge.gap(x, objective, gradient, step)
        settled = gap <= judge.tol
        # Steps that rounding hides can still improve x, but not for ever.
        ahead = None if idle > 5 or (settled and not polish) else _along(judge, here, step)
        radius: float | None = NEGLIGIBLE
        if ahead is None and not (settled and newton):
            ahead, radius = _past_kinks(judge, here)
            secant, idle = Secant(gradient, RADII[0] * judge.scale(x)), 0
        if ahead is None:
            yield from conclude(judge, here, radius, gap)
            return
        # The loop would stop at a small gap; a step or two more cost little and double the digits.
        yield Iterate(x, objective, np.nan if settled else gap)
        polish = max(polish - 1, 0) if settled else 2
        idle = 0 if ahead[1] < objective - ROUNDING * abs(objective) else idle + 1
        secant.learn(ahead[0] - x, ahead[2] - gradient)
        x, objective, gradient = ahead
        if objective < -limit or abs(x).max() > limit:
            yield Iterate(x, objective, np.nan)
            raise Stop(Outcome.NO_MINIMUM, NO_MINIMUM)


def conclude(judge: Judge, here: Point, radius: float | None, gap: float) -> Iterator[Iterate]:
    """The last point, with a gap that passes only if it is a minimum.

    A stationary point is known to lie within `radius` of it, unless that is None.
    """
    x, objective, _ = here
    try:
        if radius:
            judge.check_minimum(*here, radius)
    except Stop:
        yield Iterate(x, objective, np.nan)
        raise
    if (gap <= judge.tol) != bool(radius):
        gap = 0.0 if radius else np.nan
    yield Iterate(x, objective, gap)


def _past_kinks(judge: Judge, here: Point) -> tuple[Point | None, float | None]:
    """A lower point if there is one, or else the radius within which a stationary one lies."""
    x, objective, gradient = here
    for radius in RADII:
        step = judge.way_down(x, gradient, radius)
        if step is None:
            return None, radius
        ahead = _along(judge, here, step)
        if ahead is not None and ahead[1] < objective:
            return ahead, None
    return None, None


def _along(judge: Judge, here: Point, step: np.ndarray) -> Point | None:
    """The point that a line search picks, unless it is no real move."""
    x, objective, gradient = here
    scale = judge.scale(x)
    # A nearly flat direction asks for a leap, which could land in another valley.
    step = step / max(abs(step / scale).max() / 100, 1.0)

    def at(length: float) -> Trial[Point]:
        there = x + length * step
        value, slope = judge.function.evaluate(there)
        return Trial(length, value, float(slope @ step), (there, value, slope))

    start = Trial(0.0, objective, float(gradient @ step), here)
    if not start.slope < 0:
        return None
    ahead = search(at, start, ROUNDING * abs(objective), longest=1e12).point
    moved = abs(ahead[0] - x) > ROUNDING * np.maximum(abs(x), 1e-16 * scale)
    return ahead if moved.any() else None
