"""An update rule as a method for the loop: at the user's rate, or at one that tunes itself."""

import math
from collections import deque
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from anyloss.solvers.line_search import Trial, search
from anyloss.solvers.loop import Iterate, Outcome, Stop
from anyloss.solvers.textbook.rates import Schedule
from anyloss.solvers.textbook.rules import Rule

Evaluate = Callable[[np.ndarray], tuple[float, np.ndarray]]  # the objective and its gradient
Gap = Callable[[np.ndarray, float, np.ndarray], float]  # of x, its objective and its gradient
Step = Callable[[np.ndarray, np.ndarray], np.ndarray]  # the next x, from x and its gradient
Shrink = Callable[[np.ndarray, Any], np.ndarray]  # the proximal step of x, at these rates

ENDLESS = 1e100
NO_MINIMUM = "There is no minimum that way: the objective falls without end."
ROUNDING = 4 * np.finfo(float).eps
_RISES = 10  # in a row, before a descent is said to diverge
_BLOWN_UP = 1e3  # it must also grow this much, since momentum from rest rises for a while too
_ROUND = 4  # full steps to judge a rate by, since momentum and kinks both need room to go uphill
_FASTER = 1.7  # less than a halving takes away, so the rate does not cycle between two values
_FASTER_IF_UNEVEN = 1.5
_SLOWER = 4  # after a stretch is undone; a second failure would cost more than caution does
_LEAST_TRUST = 1e-30  # steps are lost in rounding long before this
_LEAST_GAIN = 0.01  # of a round's swing; a new low by less than this is luck
_HEADROOM = 4  # times a round's swing, by which later ones may rise above the best
_SEARCH_RANGE = 1e6  # the first line search may differ by this factor from the guessed distance


class Stepper:
    """A rule and its running sums. Gradients are measured in `unit`s."""

    def __init__(self, rule: Rule, shrink: Shrink | None = None) -> None:
        self.rule, self.shrink, self.unit = rule, shrink, 1.0
        self.m: Any = 0.0
        self.v: Any = 0.0
        self.t = 0

    def step(self, x: np.ndarray, gradient: np.ndarray, rate: float) -> np.ndarray:
        g = gradient if self.unit == 1.0 else gradient / self.unit
        self.t += 1
        direction, gain, self.m, self.v = self.rule.update(
            g, math.sqrt(g.dot(g)), self.m, self.v, self.t
        )
        x = x - rate * direction
        return x if self.shrink is None else self.shrink(x, rate * gain / self.unit)

    def on(self, schedule: Schedule) -> Step:
        return lambda x, g: self.step(x, g, schedule.constant or schedule.rates(self.t, 1)[0])

    def halt(self) -> None:
        """Start a rule that has momentum afresh."""
        if np.any(self.m):
            self.m, self.v, self.t = 0.0, 0.0, 0

    def steady_gain(self, gradient: np.ndarray) -> Any:
        """The next move per unit of rate and of gradient, once any momentum has built up."""
        g, t = gradient / self.unit, 10**9 if self.rule.edge else self.t + 1
        return self.rule.update(g, float(np.linalg.norm(g)), 0.0, self.v, t)[1] / self.unit


def as_taught(evaluate: Evaluate, gap: Gap, x: np.ndarray, step: Step) -> Iterator[Iterate]:
    """The rule exactly as it is taught: nothing is searched for, and no step is taken back."""
    while True:
        objective, gradient = evaluate(x)
        yield Iterate(x, objective, gap(x, objective, gradient))
        x = step(x, gradient)


class Stretch(NamedTuple):
    """Some steps that are kept or undone together. `run` takes them at a given rate and returns
    where they end. `rate` is the one that the data suggest, and `highest` the most that is safe."""

    run: Callable[[float], np.ndarray]
    rate: float
    highest: float = math.inf


class Controller:
    """The automatic rate, whether a stretch is a full step, an epoch or a batch of partial_fit.

    It runs each stretch at `trust` times the suggested rate. One that ends above the ceiling is
    undone, and run again more slowly. After each round of `patience` stretches, the trust grows if
    the objective fell and halves if it did not. The ceiling starts `allowance` above the start.
    """

    def __init__(
        self,
        evaluate: Evaluate,
        stepper: Stepper,
        x: np.ndarray,
        patience: int = 1,
        allowance: float = 0.0,
    ) -> None:
        self._evaluate, self._stepper, self._patience = evaluate, stepper, patience
        self.x, (self.objective, self.gradient) = x, evaluate(x)
        self._trust, self._streak = 1.0, 0
        self._best, self._ceiling = self.objective, self.objective + allowance
        self._values, self._points = [self.objective], [x]

    def iterate(self, gap: Gap) -> Iterate:
        return Iterate(self.x, self.objective, gap(self.x, self.objective, self.gradient))

    def advance(self, stretch: Stretch) -> bool:
        """Move on by one stretch. Returns False if no rate leads anywhere."""
        if not stretch.rate > 0 or (len(self._values) > self._patience and not self._review()):
            return False
        stepper, ceiling = self._stepper, self._ceiling + ROUNDING * abs(self._values[0])
        self._trust = min(self._trust, stretch.highest / stretch.rate)
        while self._trust > _LEAST_TRUST:
            sums = stepper.m, stepper.v, stepper.t
            objective, gradient = self._evaluate(x := stretch.run(self._trust * stretch.rate))
            if objective <= ceiling:
                self.x, self.objective, self.gradient = x, objective, gradient
                self._values.append(objective)
                self._points.append(x)
                return True
            stepper.m, stepper.v, stepper.t = sums
            stepper.halt()
            self._trust, self._streak = self._trust / _SLOWER, 0
        return False

    def _review(self) -> bool:
        """End a round. Returns whether it moved at all."""
        values, points, noise = self._values, self._points, ROUNDING * abs(self._values[0])
        travelled = np.linalg.norm(np.diff(points, axis=0), axis=1).sum()
        is_onward = np.linalg.norm(self.x - points[0]) > travelled / 2
        lowest, highest = min(values[1:]), max(values)
        if (np.diff(values) <= noise).all() and (is_onward or self.objective < values[0] - noise):
            self._trust *= _FASTER
        elif lowest < self._best - _LEAST_GAIN * (highest - self._best):
            self._streak += 1
            self._trust *= _FASTER_IF_UNEVEN if self._streak > 2 else 1.0
        else:
            self._trust, self._patience, self._streak = self._trust / 2, self._patience + 1, 0
        self._best = min(self._best, lowest)
        self._ceiling = min(self._ceiling, self._best + _HEADROOM * (highest - self._best))
        self._values, self._points = [self.objective], [self.x]
        return bool(travelled)


def tuned(
    evaluate: Evaluate, gap: Gap, x: np.ndarray, stepper: Stepper, reach: float
) -> Iterator[Iterate]:
    """Full steps at the automatic rate. The suggested one takes a steady gradient half as far as
    a line search from the start goes. `reach` is a guess at the distance to the minimum."""
    control = Controller(evaluate, stepper, x, _ROUND)
    yield control.iterate(gap)
    stepper.unit = float(np.linalg.norm(gradient := control.gradient)) or 1.0
    down = -reach * gradient / stepper.unit

    def at(length: float) -> Trial[None]:
        value, slope = evaluate(x + length * down)
        return Trial(length, value, float(slope @ down), None)

    start = Trial(0.0, control.objective, float(gradient @ down), None)
    distance = reach * (search(at, start, longest=_SEARCH_RANGE).length or 1 / _SEARCH_RANGE)
    move = float(np.linalg.norm(stepper.steady_gain(gradient) * gradient)) or 1.0
    step = Stretch(
        lambda rate: stepper.step(control.x, control.gradient, rate), distance / 2 / move
    )
    while control.advance(step):
        yield control.iterate(gap)


class Guard:
    """Passes iterates on until they blow up or fall without end, and keeps the latest few."""

    def __init__(self) -> None:
        self.recent: deque[np.ndarray] = deque(maxlen=41)

    def over(self, iterates: Iterator[Iterate]) -> Iterator[Iterate]:
        iterate = next(iterates)
        first = last = iterate.objective
        floor = -ENDLESS * max(abs(first), 1.0)
        keep, rises, far = self.recent.append, 0, math.inf
        keep(iterate.x)
        yield iterate
        for iterate in iterates:
            objective = iterate.objective
            if objective < floor:
                raise Stop(Outcome.NO_MINIMUM, NO_MINIMUM)
            if not objective < math.inf:
                fate = "overflows" if objective > 0 else "is undefined"
                raise Stop(Outcome.DIVERGED, f"the next step lands where the objective {fate}")
            keep(iterate.x)
            yield iterate
            if objective > last:
                rises += 1
                far = far if rises > 1 else first + _BLOWN_UP * max(objective - last, abs(first))
                if rises >= _RISES and objective > far:
                    raise Stop(Outcome.DIVERGED, "the objective grows with every step")
            else:
                rises = 0
            last = objective
