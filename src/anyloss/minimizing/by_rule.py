"""Minimising by a named update rule, and saying what went wrong with its rate."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from anyloss.minimizing.automatic import RADII, Secant, automatic, conclude
from anyloss.minimizing.stationary import NEGLIGIBLE, Curvature, Judge
from anyloss.solvers.loop import Iterate, Outcome, Run, Stop, descend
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

_NEAR = 1e-8  # beside x


class ByRule:
    """One descent. With `patient`, steps that have fallen into a cycle are still all taken."""

    def __init__(self, judge: Judge, rule: Rule, schedule: Schedule | None, patient: bool) -> None:
        self.judge, self.rule, self.schedule, self.patient = judge, rule, schedule, patient
        self._guard = Guard()
        self._steps = self._due = 0
        self._model: Curvature | Secant

    def iterates(self, x: np.ndarray) -> Iterator[Iterate]:
        judge, stepper = self.judge, Stepper(self.rule)
        evaluate = judge.function.evaluate
        if self.schedule:
            steps = as_taught(evaluate, self._gap, x, stepper.on(self.schedule))
        else:
            steps = tuned(evaluate, self._gap, x, stepper, float(np.linalg.norm(judge.scale(x))))
        for iterate in self._guard.over(steps):
            x = iterate.x
            if iterate.gap <= judge.tol or self._rests_on_a_kink(x):
                yield from conclude(judge, (x, *evaluate(x)), _NEAR, iterate.gap)
            yield iterate
            may_stop = self.schedule and self.schedule.constant and not self.patient
            if may_stop and self._repeats():
                raise Stop(Outcome.OSCILLATING, "Not converged: the steps repeat themselves.")

    def _repeats(self) -> bool:
        recent = self._guard.recent
        if len(recent) != recent.maxlen:
            return False
        return bool(abs(recent[-1] - recent[0]).max() < 1e-9 * abs(recent[-1] - recent[-2]).max())

    def _gap(self, x: np.ndarray, objective: float, gradient: np.ndarray) -> float:
        """By a curvature that is measured now and then, and always before it passes a point."""
        judge = self.judge
        self._steps += 1
        if self._steps > self._due:
            self._due = self._steps * 5 // 4
        elif (gap := judge.gap(x, objective, gradient, self._model.solve(gradient))) > judge.tol:
            return gap
        if judge.function.has_hessian:
            self._model = judge.curvature(x, gradient)
        else:
            self._model = Secant(gradient, judge.scale(x))
            step = -RADII[0] * self._model.solve(gradient)
            self._model.learn(step, judge.function.gradient(x + step) - gradient)
        return judge.gap(x, objective, gradient, self._model.solve(gradient))

    def _rests_on_a_kink(self, x: np.ndarray) -> bool:
        """At a kink the gradient never shrinks, so the test is that tiny steps surround a zero."""
        recent = self._guard.recent
        if self._steps % 8 or len(recent) < 8:
            return False
        if (np.ptp(np.array(recent)[-8:], axis=0) > _NEAR / 10 * self.judge.scale(x)).any():
            return False
        return self.judge.way_down(x, self.judge.function.gradient(x), _NEAR) is None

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
        function, (least, greatest) = self.judge.function, basin.curvatures
        way, first = function.gradient(best), extreme_curvatures(function.hessian(start))
        least = float(np.fmin(least, abs(way @ function.hessian(basin.x) @ way) / (way @ way)))
        return replace(basin, curvatures=(least, greatest), at_start=first[1] if first else 0.0)

    def _solve(self, x: np.ndarray) -> Run:
        judge = Judge(self.judge.function, x, self.judge.tol)
        return descend(automatic(judge, x), tol=judge.tol, max_iter=1000)

    def _basin(self, found: Run) -> Basin | None:
        if found.outcome is not Outcome.CONVERGED:
            return None
        curvatures = self._curvatures(found.x)
        enough = max(self.judge.tol * abs(found.objective), 1e-300)
        if curvatures:
            negligible = NEGLIGIBLE * self.judge.scale(found.x).min()
            enough = max(enough, curvatures[0] * negligible**2)
        return Basin(found.x, found.objective, enough, curvatures)

    def _curvatures(self, x: np.ndarray) -> tuple[float, float] | None:
        """None at a kink, across which the gradient changes by more than its curvature explains."""
        function = self.judge.function
        if not function.has_hessian:
            return None
        curvatures = extreme_curvatures(function.hessian(x))
        step = 1e-2 * self.judge.scale(x) * np.random.default_rng(0).uniform(0.5, 1, len(x))
        wide, narrow = (
            np.linalg.norm(function.gradient(x + s) - function.gradient(x - s))
            for s in (step, step / 1000)
        )
        return None if narrow > wide / 100 else curvatures
