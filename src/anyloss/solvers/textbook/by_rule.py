"""A fit by a named update rule, on the whole table at each step or on small batches of it."""

import math
from collections.abc import Iterator
from dataclasses import replace
from itertools import chain

import numpy as np

from anyloss.errors import InputError
from anyloss.problem.deviations import ColumnSums
from anyloss.problem.losses import resolve
from anyloss.problem.passes import point_of
from anyloss.problem.problem import Problem
from anyloss.problem.scaling import Scaling
from anyloss.problem.settings import Settings
from anyloss.problem.survey import MAX_FACTORED
from anyloss.problem.typical import Typical, misses, secant_curvature
from anyloss.rows import Block, Rows, materialised
from anyloss.solvers.default import solve
from anyloss.solvers.loop import Iterate, Outcome, Run, Watch, descend
from anyloss.solvers.result import Fit
from anyloss.solvers.textbook import stochastic
from anyloss.solvers.textbook.diagnosis import Basin, diagnose
from anyloss.solvers.textbook.optimum import MAX_EXPANDED, Estimate, Optimum
from anyloss.solvers.textbook.rates import schedule
from anyloss.solvers.textbook.residuals import scale_of
from anyloss.solvers.textbook.rules import rule_named
from anyloss.solvers.textbook.stepping import Guard, as_taught, tuned
from anyloss.spelling import option

_FEW_EPOCHS = 4
_SAMPLE = 20_000  # rows, which place a threshold to within about 1%
_OTHER_COEFFICIENTS = " That is by the default optimizer; a named rule may end at other values."


def fit_by_rule(problem: Problem, settings: Settings, watch: Watch | None = None) -> Fit:
    rule_named(settings.optimizer)  # a mistyped name should not wait for the solves below
    # An estimate can say how far there is to go, but only the optimum can say that it is reached.
    if (brief := _guided_by_sample(problem, settings)) and not (fit := brief.fit(watch)).converged:
        return fit
    try:
        found = solve(replace(problem, start=None), settings.tol / 10)
    except InputError:
        if problem.rows.p <= MAX_FACTORED or problem.loss.tuning:
            raise
        found = None  # too wide to solve exactly, so the descent runs with its gap unknown
    if found is not None and found.outcome.failed:
        return found
    return Descent(problem, settings, found).fit(watch)


def _guided_by_sample(problem: Problem, settings: Settings) -> "Descent | None":
    """A brief descent that needs no exact solve, if a sample can stand for the table."""
    rows, loss = problem.rows, problem.loss
    brief = settings.batch_size and (settings.max_iter or math.inf) <= _FEW_EPOCHS
    if not brief or rows.n < 10 * _SAMPLE or rows.p >= MAX_EXPANDED or problem.penalty.has_corners:
        return None
    block = rows.sample(_SAMPLE)
    if loss.kinks(block) or not loss.is_convex(block):
        return None
    sample = materialised(rows, block)
    try:
        found = solve(replace(problem, rows=sample, start=None), 1e-6)
    except InputError:  # the whole table will name the first row at fault
        return None
    descent = Descent(problem, settings, found, sample) if found.converged else None
    return descent if descent and descent.optimum and descent.optimum.is_well_curved else None


class Descent:
    """It steps in `z`: the coefficients as given at a rate of the user's, and scaled otherwise.

    `found` is the default optimizer's fit of the rows, or of a `sample` of them.
    """

    def __init__(
        self, problem: Problem, settings: Settings, found: Fit | None, sample: Rows | None = None
    ) -> None:
        rows, intercept, size = problem.rows, problem.intercept, settings.batch_size
        self.problem, self.settings, self.found = problem, settings, found
        self.loss = found.loss if found else problem.loss
        self.rule, self.schedule = rule_named(settings.optimizer), schedule(settings.learning_rate)
        guide = replace(problem, rows=sample or rows)
        look = guide.rows.sample(stochastic.LOOK)
        self.scaling = scaling = (
            Scaling.shifted(rows.p, intercept)
            if self.schedule
            else self._standard(guide.rows, look)
        )
        self.look = look.with_ones(intercept, scaling.shift)
        self.penalty = scaling.penalty(problem.penalty)
        self.rows = scaling.applied(rows)
        kind = Estimate if sample else Optimum
        self.optimum = kind(guide, found, scaling, self.look, settings.tol) if found else None
        self.stepper = stochastic.stepper_for(self.rule, self.penalty)
        self.epochs = self._epochs(size) if size and size < rows.n else None

    def fit(self, watch: Watch | None) -> Fit:
        guard, z = Guard(), self._start()
        steps = self._by_epoch(z, self.epochs) if self.epochs else self._by_step(z)
        if not math.isfinite((first := next(steps)).objective):
            self.problem.rows.check_finite()
            raise InputError(
                "The loss is undefined at the start. Pass a start where it is defined."
            )
        guarded = guard.over(chain([first], steps))
        run = descend(guarded, tol=self.settings.tol, max_iter=self._max_iter, watch=watch)
        if self.schedule is None:
            run = _explained(self._in_user_units(run), in_batches=self.epochs is not None)
        elif run.outcome is not Outcome.CONVERGED:
            # From a start near the minimum, noise alone goes uphill. That is not divergence.
            at_zero = (
                point_of(self.rows, self.loss, self.problem.penalty, 0 * z).value
                if z.any()
                else first.objective
            )
            level, rate = float(np.fmax(first.objective, at_zero)), self.schedule.constant
            run = diagnose(run, guard.recent, self.rule, rate, self._basin(run), level + abs(level))
        result = Fit.of(self.problem, run, self.loss, self._notices(run))
        return replace(result, separated=self.found.separated if self.found else None)

    @property
    def _max_iter(self) -> int:
        """By default, about as many as take ten seconds, within limits."""
        cells = self.problem.rows.size + 8 * self.problem.rows.n
        work, least, most = (10**8, 20, 1000) if self.epochs else (10**10, 200, 10_000)
        return self.settings.max_iter or min(max(work // cells, least), most)

    def _standard(self, rows: Rows, look: Block) -> Scaling:
        intercept, ridge = self.problem.intercept, self.problem.penalty.l2
        if ridge.any():
            r = look.y * self.loss.is_in_residual - intercept * self._middle(look)
            level = secant_curvature(self.loss, look, r)
            ridge = 2 * ridge / (level if 0 < level < math.inf else 1.0)
        spread = ColumnSums.of(rows, look.matrix.offsets() if intercept else None)
        return Scaling.standard(spread, intercept, ridge)

    def _start(self) -> np.ndarray:
        """The textbook starts at zero. Left to choose, start at the middle of y; or at Huber's fit
        for a loss that is not convex, since far from its minimum it may have no slope."""
        problem, scaling = self.problem, self.scaling
        free = self.schedule is None and problem.start is None
        z = self.penalty.feasible(
            scaling.flat(self._middle(self.look) * free)
            if problem.start is None
            else scaling.from_user(problem.start)
        )
        if (
            free
            and self.loss.is_in_residual
            and self.optimum
            and not (self.optimum.is_convex and self._is_defined(z))
        ):
            robust = scaling.from_user(solve(replace(problem, loss=resolve("huber")), 1e-6).x)
            return robust if self._is_defined(robust) else z
        return z

    def _middle(self, look: Block) -> float:
        return (
            float(np.median(look.y))
            if self.loss.is_in_residual
            else Typical.of(self.loss, look).constant
        )

    def _is_defined(self, z: np.ndarray) -> bool:
        r = self.loss.argument(self.look, self.scaling.theta(z))
        return bool(np.isfinite(self.loss.on(self.look).value_and_slope(r)).all())

    def _by_step(self, z: np.ndarray) -> Iterator[Iterate]:
        evaluate = (self.optimum and self.optimum.expansion()) or self._evaluate
        if self.schedule:
            return as_taught(evaluate, self._gap, z, self.stepper.on(self.schedule))
        r = self.loss.argument(self.look, self.scaling.theta(z))
        reach = float(abs(misses(self.loss, self.look, r)).mean())
        return tuned(evaluate, self._gap, z, self.stepper, reach or 1.0)

    def _by_epoch(self, z: np.ndarray, epochs: stochastic.Epochs) -> Iterator[Iterate]:
        epochs.expected = epochs.steps * (self.settings.max_iter or min(self._max_iter, 100))
        if given := self.schedule:
            return as_taught(self._evaluate, self._gap, z, lambda z, _: epochs.run_on(given, z))
        return stochastic.self_tuned(self._evaluate, self._gap, z, epochs, self.look)

    def _epochs(self, size: int) -> stochastic.Epochs:
        rows = self.rows
        return stochastic.Epochs(
            rows,
            self.loss,
            self.scaling,
            self.penalty,
            self.stepper,
            size,
            random=np.random.default_rng(self.settings.seed),
            weight=rows.weight / rows.n,
            even=self.schedule is None,
        )

    def _gap(self, z: np.ndarray, value: float, gradient: np.ndarray) -> float:
        if not (self.found and self.optimum):
            return math.nan
        if self.loss is not self.found.loss:  # the threshold has yet to narrow
            return self.optimum.share(value - self.optimum.value, value)
        return self.optimum.gap(z, value, gradient)

    def _evaluate(self, z: np.ndarray) -> tuple[float, np.ndarray]:
        theta = self.scaling.theta(z)
        if self.schedule and self.problem.loss.tuning:
            self._narrow_threshold(theta)
        point = point_of(self.rows, self.loss, self.problem.penalty, theta)
        return point.value, self.scaling.gradient(point.gradient)

    def _narrow_threshold(self, theta: np.ndarray) -> None:
        """An automatic threshold follows the residuals until it is near its final value. Were it
        final from the start, the slopes there would be too small for the user's rate, or zero."""
        assert self.found
        final = self.found.loss
        implied = self.problem.loss.with_scale(scale_of(final, self.look, theta))
        assert implied.setting
        assert final.setting
        self.loss = implied if 2 * final.setting < implied.setting < math.inf else final
        if self.epochs:
            self.epochs.loss = self.loss

    def _basin(self, run: Run) -> Basin | None:
        basin = self.optimum.basin() if self.optimum else None
        if not (self.epochs and basin and basin.curvatures):
            return basin
        if run.outcome is not Outcome.DIVERGED and run.objective < run.history.objective[0]:
            return replace(basin, curvatures=None)  # it is noise that keeps batches from settling
        met = self.epochs.noise(self.look, run.history.coefficients[0]).curvature
        return replace(basin, curvatures=(basin.curvatures[0], max(basin.curvatures[1], met)))

    def _in_user_units(self, run: Run) -> Run:
        history = run.history
        models = np.array([self.scaling.to_user(z) for z in history.coefficients])
        models = self.problem.penalty.feasible(models)
        moved = np.linalg.norm(np.diff(models, axis=0), axis=1)
        # Where the history is thinned, a step's length is converted as the longer move's is.
        in_z = np.linalg.norm(np.diff(history.coefficients, axis=0), axis=1)
        step = history.step * np.r_[0, np.nan_to_num(moved / in_z)]
        return replace(run, x=models[-1], history=replace(history, coefficients=models, step=step))

    def _notices(self, run: Run) -> list[str]:
        aliasing = self.found.notices if self.found else []
        notices, optimum = [notice + _OTHER_COEFFICIENTS for notice in aliasing], self.optimum
        if not optimum or optimum.is_convex or run.outcome is not Outcome.CONVERGED:
            return notices
        unclear = (1e-6 + 2 * run.gap) * abs(run.objective) + optimum.rounding
        if run.objective > optimum.best + unclear:
            notices.append(
                f"This is a local minimum, at {run.objective:.6g}. From its own start, the "
                f"default optimizer reaches {optimum.best:.6g}."
            )
        return notices


def _explained(run: Run, in_batches: bool) -> Run:
    """A run at the automatic rate, with the reason why it fell short."""
    size = option("batch_size")
    if run.outcome is Outcome.STALLED:
        message = (
            f"Not converged after {run.n_iter:,} iterations (gap {run.gap:.2g}): no rate lowers "
            f"the objective any further, as happens at a kink. {option('optimizer', 'auto')} with "
            f"no {size} solves it exactly."
        )
    elif run.outcome is Outcome.OUT_OF_ITERATIONS and in_batches and run.gap >= 0:
        epochs = "1 epoch" if run.n_iter == 1 else f"{run.n_iter:,} epochs"
        message = (
            f"Not converged after {epochs} (gap {run.gap:.2g}). Small batches are noisy, and close "
            f"the last of a gap slowly: raise {option('max_iter')}, loosen {option('tol')}, or "
            f"leave out {size}."
        )
    else:
        return run
    return replace(run, message=message)
