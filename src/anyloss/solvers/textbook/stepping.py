"""An update rule as a method for the loop: at the user's rate, or at one that tunes itself."""

import math
from collections import deque
from collections.abc import Callable, Iterator
from typing import Any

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
_RISES = 10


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


def tuned(
    evaluate: Evaluate, gap: Gap, x: np.ndarray, stepper: Stepper, reach: float
) -> Iterator[Iterate]:
    """The rule at a rate that grows while the objective falls, and shrinks when it stops falling.

    The rate is judged over rounds of steps, because momentum and kinks both need room to go
    uphill. `reach` is a guess at the distance to the minimum.
    """
    objective, gradient = evaluate(x)
    yield Iterate(x, objective, gap(x, objective, gradient))
    stepper.unit = float(np.linalg.norm(gradient)) or 1.0
    rate = _first_rate(evaluate, x, objective, gradient, stepper, reach)
    best, ceiling, patience, streak = objective, objective, 4.0, 0
    while True:
        values, points = [objective], [x]
        noise = ROUNDING * abs(objective)
        while len(values) <= patience:
            sums = stepper.v, stepper.t
            ahead = stepper.step(x, gradient, rate)
            value, slope = evaluate(ahead)
            if value <= ceiling + noise:
                x, objective, gradient = ahead, value, slope
                values.append(objective)
                points.append(x)
                yield Iterate(x, objective, gap(x, objective, gradient))
            elif rate == 0:
                return
            else:
                rate, streak, (stepper.v, stepper.t) = rate / 2, 0, sums
                stepper.halt()
        travelled = np.linalg.norm(np.diff(points, axis=0), axis=1).sum()
        if not travelled:
            return
        lowest, onward = min(values[1:]), np.linalg.norm(x - points[0]) > travelled / 2
        if (np.diff(values) <= noise).all() and (onward or objective < values[0] - noise):
            rate *= 1.7
        elif lowest < best - 0.01 * (max(values) - best):
            streak += 1
            rate *= 1.5 if streak > 2 else 1.0
        else:
            rate, patience, streak = rate / 2, patience + 1, 0
        best = min(best, lowest)
        ceiling = min(ceiling, best + 4 * (max(values) - best))


def _first_rate(
    evaluate: Evaluate,
    x: np.ndarray,
    objective: float,
    gradient: np.ndarray,
    stepper: Stepper,
    reach: float,
) -> float:
    """The rate at which a steady gradient would go half as far as a line search does."""
    down = -reach * gradient / stepper.unit

    def at(length: float) -> Trial[None]:
        value, slope = evaluate(x + length * down)
        return Trial(length, value, float(slope @ down), None)

    length = search(at, Trial(0.0, objective, float(gradient @ down), None), longest=1e6).length
    move = float(np.linalg.norm(stepper.steady_gain(gradient) * gradient))
    return (length or 1e-6) * reach / 2 / (move or 1.0)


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
                # A rise from rest also looks like this for a while, so it must grow a thousandfold.
                rises += 1
                far = far if rises > 1 else first + 1e3 * max(objective - last, abs(first))
                if rises >= _RISES and objective > far:
                    raise Stop(Outcome.DIVERGED, "the objective grows with every step")
            else:
                rises = 0
            last = objective
