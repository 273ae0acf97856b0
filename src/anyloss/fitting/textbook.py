"""A fit by a named update rule, on the whole table at each step or on small batches of it."""

import math
from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property

import numpy as np

from anyloss.descent import Iterate, Outcome, Run, Watch, descend
from anyloss.descent.diagnosis import Basin, diagnose, extreme_curvatures
from anyloss.descent.rates import schedule
from anyloss.descent.rules import rule_named
from anyloss.descent.textbook import Evaluate, Gap, Guard, Stepper, scheduled, tuned
from anyloss.errors import InputError
from anyloss.fitting import stochastic
from anyloss.fitting.curvature import Dense
from anyloss.fitting.fit import Fit, Problem, solve
from anyloss.fitting.geometry import MAX_FACTORED
from anyloss.fitting.objective import Objective, curves_of
from anyloss.fitting.optimum import Optimum
from anyloss.fitting.scaling import Scaling, Spread, offset_of, robust_scale, with_threshold
from anyloss.fitting.settings import Settings
from anyloss.losses import resolve
from anyloss.rows import Block

_MAX_EXPANDED = 200  # columns, for a quadratic objective to be replaced by its Hessian
_MAX_DIAGNOSED = 2000
_LOOK = 2000  # rows


def fit_by_rule(problem: Problem, settings: Settings, watch: Watch | None = None) -> Fit:
    rule_named(settings.optimizer)  # a mistyped name should not wait for the solve below
    try:
        found = solve(replace(problem, start=None), settings.tol / 10)
    except InputError:
        if problem.rows.p <= MAX_FACTORED:
            raise
        problem.rows.check_finite()
        found = None  # too wide to solve exactly, so the descent runs with its gap unknown
    if found is not None and found.outcome in (Outcome.NO_MINIMUM, Outcome.DIVERGED):
        return found
    return Descent(problem, settings, found).fit(watch)


class Descent:
    """It steps in `z`: the coefficients as given at a rate of the user's, and scaled otherwise."""

    def __init__(self, problem: Problem, settings: Settings, found: Fit | None) -> None:
        rows, intercept = problem.rows, problem.intercept
        self.problem, self.settings, self.found = problem, settings, found
        self.loss = found.loss if found else problem.loss
        self.rule, self.schedule = rule_named(settings.optimizer), schedule(settings.learning_rate)
        size = settings.batch_size
        self.batch_size = size if size and size < rows.n else None
        look = rows.sample(_LOOK)
        self.scaling = Scaling.none(rows.p, intercept) if self.schedule else self._standard(look)
        self.look = look.with_model(intercept, self.scaling.offset)
        self.penalty = self.scaling.penalty(problem.penalty)
        self.objective = Objective(
            self.scaling.applied(rows), curves_of(self.loss), problem.penalty
        )
        self.optimum = found and Optimum(
            problem, found, self.scaling, self.objective, self.look, settings.tol / 10
        )
        self.stepper = Stepper(self.rule, self.penalty.prox if self.penalty.has_corners else None)

    def fit(self, watch: Watch | None) -> Fit:
        guard, z = Guard(), self._start()
        steps = self._steps(z) if self.batch_size is None else self._epochs(z)
        run = descend(
            guard.over(steps), tol=self.settings.tol, max_iter=self._max_iter, watch=watch
        )
        if self.schedule and run.outcome is not Outcome.CONVERGED:
            level = max(run.history.objective[0], np.nan_to_num(self.objective.at(0 * z).value))
            basin, rate = self._basin(run), self.schedule.constant
            run = diagnose(run, guard.recent, self.rule, rate, basin, level + abs(level))
        return self.problem.result(self._in_user_units(run), self.loss, self._notices(run))

    @cached_property
    def _max_iter(self) -> int:
        """By default, as many as take a few seconds, within limits."""
        rows = self.problem.rows
        if self.batch_size is None:
            return self.settings.max_iter or min(
                max(10**9 // (rows.size + 8 * rows.n), 200), 10_000
            )
        return self.settings.max_iter or min(max(10**8 // (rows.size + 8 * rows.n), 20), 1000)

    def _standard(self, look: Block) -> Scaling:
        problem, ridge = self.problem, self.problem.penalty.l2
        if ridge.any():
            r = look.y - problem.intercept * np.median(look.y)
            pull = abs(self.loss.on(look.y, look.data).value_and_slope(r)[1] * r)
            level = np.nan_to_num(pull).sum() / np.dot(r, r)
            ridge = 2 * ridge / (level if 0 < level < math.inf else 1.0)
        spread = Spread.of(problem.rows, offset_of(look) if problem.intercept else None)
        return Scaling.standard(spread, problem.intercept, ridge)

    def _start(self) -> np.ndarray:
        """The textbook starts at zero. Left to choose, start at the middle of y; or at Huber's fit
        for a loss that is not convex, since far from its minimum it may have no slope."""
        problem, scaling = self.problem, self.scaling
        z, free = np.zeros(len(scaling.factor)), self.schedule is None and problem.start is None
        if problem.start is not None:
            z = scaling.from_user(problem.start)
        elif free and problem.intercept:
            z[-1] = np.median(self.look.y)
        z = self.penalty.feasible(z)
        if free and self.optimum and not (self.optimum.is_convex and self._is_defined(z)):
            robust = scaling.from_user(solve(replace(problem, loss=resolve("huber")), 1e-6).model)
            z = robust if self._is_defined(robust) else z
        if self._is_defined(z):
            return z
        raise InputError(
            "The loss is undefined where the descent starts. Pass a start at which it is defined."
        )

    def _is_defined(self, z: np.ndarray) -> bool:
        look = self.look
        r = look.residual(self.scaling.theta(z))
        return bool(np.isfinite(self.loss.on(look.y, look.data).value_and_slope(r)).all())

    def _steps(self, z: np.ndarray) -> Iterator[Iterate]:
        evaluate = self._expanded() or self._evaluate
        if self.schedule:
            return scheduled(evaluate, self._gap, z, self.stepper, self.schedule)
        reach = float(abs(self.look.residual(self.scaling.theta(z))).mean())
        return tuned(evaluate, self._gap, z, self.stepper, reach or 1.0)

    def _epochs(self, z: np.ndarray) -> Iterator[Iterate]:
        epochs = self._batches
        epochs.expected = epochs.steps * (self.settings.max_iter or min(self._max_iter, 100))
        if self.schedule:
            return stochastic.at_rates(self._evaluate, self._gap, z, epochs, self.schedule.rates)
        optimum = self.optimum

        def excess(value: float) -> float:
            return max(value - optimum.value, optimum.rounding) if optimum else abs(value) / 100

        return stochastic.self_tuned(self._evaluate, self._gap, z, epochs, self.look, excess)

    @cached_property
    def _batches(self) -> stochastic.Epochs:
        assert self.batch_size
        rows, random = self.objective.rows, np.random.default_rng(self.settings.seed)
        return stochastic.Epochs(
            *(rows, self.loss, self.scaling, self.penalty, self.stepper, self.batch_size, random),
            weight=rows.weight / rows.n,
            even=self.schedule is None,
        )

    @property
    def _gap(self) -> Gap:
        optimum, final = self.optimum, self.found and self.found.loss
        if optimum is None:
            return lambda z, value, gradient: math.nan
        if not self.problem.loss.tuning:
            return optimum.gap
        return lambda z, f, g: optimum.gap(z, f, g) if self.loss is final else optimum.share_left(f)

    def _evaluate(self, z: np.ndarray) -> tuple[float, np.ndarray]:
        theta, objective = self.scaling.theta(z), self.objective
        if self.problem.loss.tuning and (self.schedule or not self.found):
            self._follow_residuals(theta)
            objective = replace(objective, curves=curves_of(self.loss))
        point = objective.at(theta)
        return point.value, self.scaling.gradient(point.gradient)

    def _follow_residuals(self, theta: np.ndarray) -> None:
        """An automatic threshold narrows with the residuals until it is near its final value.
        Were it final from the start, every slope would be tiny or zero there."""
        implied = with_threshold(self.problem.loss, robust_scale(self.look, theta))
        final = self.found and self.found.loss
        self.loss = implied if not final or implied.setting > 2 * final.setting else final
        if self.batch_size:
            self._batches.loss = self.loss

    @cached_property
    def _hessian(self) -> np.ndarray:
        """In z, at the optimum."""
        assert self.optimum
        of_theta = self.objective.hessian(self.optimum.point.theta, signed=True)[0]
        return self.scaling.gradient(self.scaling.gradient(of_theta).T) + np.diag(
            2 * self.penalty.l2
        )

    def _expanded(self) -> Evaluate | None:
        """A quadratic objective about its optimum, where nothing cancels. It needs no pass."""
        optimum, l1 = self.optimum, self.penalty.l1
        if not (optimum and self.loss.cost.is_parabolic and len(l1) <= _MAX_EXPANDED):
            return None
        if Dense(hessian := self._hessian).inflation > 1e5:
            return None
        centre, slope = optimum.z, self.scaling.gradient(optimum.point.gradient)
        least, cornered = optimum.value, self.penalty.has_corners

        def evaluate(z: np.ndarray) -> tuple[float, np.ndarray]:
            away = z - centre
            gradient = hessian.dot(away)
            value = least + 0.5 * float(gradient.dot(away))
            if not cornered:  # the slope at the optimum is zero
                return value, gradient
            return value + slope.dot(away) + l1.dot(abs(z) - abs(centre)), gradient + slope

        return evaluate

    def _basin(self, run: Run) -> Basin | None:
        optimum, look = self.optimum, self.look
        if optimum is None:
            return None
        curvatures = None
        # Batches settle by their noise, not by the curvature; but the curvature makes them diverge.
        informative = self.batch_size is None or run.objective >= run.history.objective[0]
        smooth = not self.loss.kinks(look.y, look.data)
        if informative and smooth and len(optimum.z) <= _MAX_DIAGNOSED:
            curvatures = extreme_curvatures(self._hessian)
        if curvatures and self.batch_size:
            met = self._batches.noise(look, optimum.z + 1e-3 * abs(optimum.z)).curvature
            curvatures = curvatures[0], max(curvatures[1], met)
        enough = max(self.settings.tol * abs(optimum.value), optimum.rounding, 1e-300)
        return Basin(optimum.z, optimum.value, enough, curvatures)

    def _in_user_units(self, run: Run) -> Run:
        if self.schedule:
            return run
        feasible, history = self.problem.penalty.feasible, run.history
        models = feasible(np.array([self.scaling.to_user(z) for z in history.coefficients]))
        # A thinned history keeps the length of each last step, which the units change in proportion.
        moved, before = (
            np.linalg.norm(np.diff(x, axis=0), axis=1) for x in (models, history.coefficients)
        )
        step = history.step * np.r_[0, np.nan_to_num(moved / before)]
        return replace(run, x=models[-1], history=replace(history, coefficients=models, step=step))

    def _notices(self, run: Run) -> list[str]:
        notices, optimum = list(self.found.notices if self.found else []), self.optimum
        if optimum and run.outcome is Outcome.CONVERGED:
            if run.objective > optimum.best + 1e-6 * abs(optimum.best) + optimum.rounding:
                notices.append(
                    f"This is a local minimum, at {run.objective:.6g}. From its own start, the "
                    f"default optimizer reaches {optimum.best:.6g}."
                )
        return notices
