"""Minimising by a named update rule, and saying what went wrong with its rate."""

from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from anyloss.minimizing.automatic import automatic
from anyloss.minimizing.objective import NEGLIGIBLE, FunctionObjective
from anyloss.minimizing.stationary import check_minimum, way_down
from anyloss.problem.objective import Point
from anyloss.solvers.loop import Iterate, Outcome, Run, Stop, descend
from anyloss.solvers.memory import Memory
from anyloss.solvers.textbook.diagnosis import (
    Basin,
    bounces,
    diagnose,
    extreme_curvatures,
    stable_limit,
)
from anyloss.solvers.textbook.rates import Schedule
from anyloss.solvers.textbook.rules import Rule
from anyloss.solvers.textbook.stepping import Guard, Stepper, as_taught, tuned

_NEAR = 1e-8  # in scales: about as closely as values can place a smooth minimum
_WIDE = 1e-2  # in scales: a move that crosses any kink at which the default method has stopped
_SAME_POINT = 1e-9  # of a step: a path that comes back this closely is in a cycle


class ByRule:
    """One descent. With `patient`, steps that have fallen into a cycle are still all taken."""

    def __init__(
        self, objective: FunctionObjective, rule: Rule, schedule: Schedule | None, patient: bool
    ) -> None:
        self.objective, self.function = objective, objective.function
        self.rule, self.schedule, self.patient = rule, schedule, patient
        self._guard = Guard()
        self._steps = self._due = 0
        self._newton_step: Callable[[np.ndarray], np.ndarray]

    def iterates(self) -> Iterator[Iterate]:
        objective, function, stepper = self.objective, self.function, Stepper(self.rule)
        x, evaluate = objective.start, function.evaluate
        if self.schedule:
            steps = as_taught(evaluate, self._gap, x, stepper.on(self.schedule))
        else:
            steps = tuned(evaluate, self._gap, x, stepper, float(np.linalg.norm(function.scale(x))))
        for iterate in self._guard.over(steps):
            if iterate.gap <= objective.tol or self._rests_on_a_kink(iterate.x):
                try:
                    check_minimum(objective, objective.evaluate(iterate.x), _NEAR)
                except Stop:
                    yield replace(iterate, gap=np.nan)
                    raise
                yield iterate if iterate.gap <= objective.tol else replace(iterate, gap=0.0)
            yield iterate
            may_stop = self.schedule and self.schedule.constant and not self.patient
            if may_stop and self._repeats():
                raise Stop(Outcome.OSCILLATING, "Not converged: the steps repeat themselves.")

    def _repeats(self) -> bool:
        recent = self._guard.recent
        if len(recent) != recent.maxlen:
            return False
        return bool(
            abs(recent[-1] - recent[0]).max() < _SAME_POINT * abs(recent[-1] - recent[-2]).max()
        )

    def _gap(self, x: np.ndarray, value: float, gradient: np.ndarray) -> float:
        """By a curvature that is measured now and then, and always before it passes a point."""
        objective, point = self.objective, Point(x, value, gradient)
        self._steps += 1
        if self._steps > self._due:
            self._due = self._steps * 5 // 4
        elif (gap := objective.gap_by(point, self._newton_step(gradient))) > objective.tol:
            return gap
        if self.function.has_hessian:
            self._newton_step = objective.spectrum(point).solve
        else:  # the curvature along the gradient stands for all
            guess = objective.guess(point).matrix
            step = -self.function.curvature_width * guess * gradient
            memory = Memory(rescales=True).plus(step, self.function.gradient(x + step) - gradient)
            self._newton_step = lambda v: memory.solve(v, lambda u: guess * u)
        return objective.gap_by(point, self._newton_step(gradient))

    def _rests_on_a_kink(self, x: np.ndarray) -> bool:
        """At a kink the gradient never shrinks, so the test is that tiny steps surround a zero."""
        recent = self._guard.recent
        if self._steps % 8 or len(recent) < 8:
            return False
        if (np.ptp(np.array(recent)[-8:], axis=0) > _NEAR / 10 * self.function.scale(x)).any():
            return False
        return way_down(self.function, x, _NEAR) is None

    def explain(self, run: Run) -> Run:
        """The run with advice on its rate, judged by the minimum that the default method finds."""
        history, recent = run.history, self._guard.recent
        rate = self.schedule.constant if self.schedule else None
        if run.outcome is Outcome.NO_MINIMUM and rate:
            limit = stable_limit(self.rule, self._basin(self._solve(history.coefficients[0])))
            if limit and rate > limit:
                advice = f"The steps overshot a local minimum, stable at rates below {limit:.3g}."
                return replace(run, message=f"{run.message} {advice}")
        if run.outcome not in (Outcome.DIVERGED, Outcome.OSCILLATING, Outcome.OUT_OF_ITERATIONS):
            return run
        found = self._solve(best := history.coefficients[history.objective.argmin()])
        if found.outcome is Outcome.NO_MINIMUM and run.objective == history.objective.min():
            if run.outcome is Outcome.DIVERGED:
                return replace(run, outcome=found.outcome, message=found.message)
            return replace(run, message=f"Not converged. {found.message}")
        if self.schedule is None:
            return run
        ceiling = np.inf if bounces(recent) else history.objective[0]
        basin = self._as_met(self._basin(found), history.coefficients[0], best)
        return diagnose(run, recent, self.rule, rate, basin, ceiling)

    def _as_met(self, basin: Basin | None, start: np.ndarray, best: np.ndarray) -> Basin | None:
        """A start may be steeper than the minimum, and the way in may be flat, as that of x^4."""
        if not (basin and basin.curvatures):
            return basin
        function, (least, greatest) = self.function, basin.curvatures
        way, first = function.gradient(best), extreme_curvatures(function.hessian(start))
        least = float(np.fmin(least, abs(way @ self._hessian_beside(basin.x) @ way) / (way @ way)))
        return replace(basin, curvatures=(least, greatest), at_start=first[1] if first else 0.0)

    def _solve(self, x: np.ndarray) -> Run:
        objective = FunctionObjective(self.function, x, self.objective.tol)
        return descend(automatic(objective), tol=objective.tol, max_iter=1000)

    def _basin(self, found: Run) -> Basin | None:
        if found.outcome is not Outcome.CONVERGED:
            return None
        curvatures = self._curvatures(found.x)
        enough = max(self.objective.tol * abs(found.objective), np.finfo(float).tiny)
        if curvatures:
            negligible = NEGLIGIBLE * self.function.scale(found.x).min()
            enough = max(enough, curvatures[0] * negligible**2)
        return Basin(found.x, found.objective, enough, curvatures)

    def _hessian_beside(self, x: np.ndarray) -> np.ndarray:
        """Exactly at a flat minimum, as that of x^4, there is no curvature to go by."""
        return self.function.hessian(x + NEGLIGIBLE * self.function.scale(x))

    def _curvatures(self, x: np.ndarray) -> tuple[float, float] | None:
        """None at a kink, across which the gradient changes by more than its curvature explains."""
        function = self.function
        if not function.has_hessian:
            return None
        curvatures = extreme_curvatures(self._hessian_beside(x))
        step = _WIDE * self.function.scale(x) * np.random.default_rng(0).uniform(0.5, 1, len(x))
        wide, narrow = (
            np.linalg.norm(function.gradient(x + s) - function.gradient(x - s))
            for s in (step, step / 1000)
        )
        return None if narrow > wide / 100 else curvatures
