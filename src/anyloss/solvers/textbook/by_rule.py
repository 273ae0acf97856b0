"""A fit by a named update rule, on the whole table at each step or on small batches of it."""

import math
from collections.abc import Iterator
from dataclasses import replace
from itertools import chain, islice

import numpy as np

from anyloss.errors import InputError
from anyloss.problem.curvature import Factored
from anyloss.problem.deviations import ColumnSums
from anyloss.problem.links import IDENTITY
from anyloss.problem.losses import Loss, resolve
from anyloss.problem.problem import Problem
from anyloss.problem.scaling import Scaling
from anyloss.problem.settings import Settings
from anyloss.problem.survey import MAX_FACTORED, MAX_GRAM_COLUMNS
from anyloss.problem.typical import secant_curvature
from anyloss.rows import Rows, materialised
from anyloss.solvers.default import solve
from anyloss.solvers.loop import Iterate, Outcome, Run, Watch, descend, last
from anyloss.solvers.result import Fit
from anyloss.solvers.textbook.diagnosis import Basin, diagnose
from anyloss.solvers.textbook.optimum import Estimate, Optimum
from anyloss.solvers.textbook.rates import schedule
from anyloss.solvers.textbook.rules import Rule, rule_named
from anyloss.solvers.textbook.scaled import SAMPLE_ROWS, Expanded, Scaled
from anyloss.solvers.textbook.stepping import Guard, as_taught, tuned
from anyloss.solvers.textbook.stochastic import Epochs, stepper_for, tuned_epochs
from anyloss.spelling import option

_FEW_EPOCHS = 4  # these take less time than the exact minimum of a long table does
_STAND_IN_ROWS = 20_000  # they place a threshold to within about 1%
_MAX_INFLATION = 1e5  # beyond this, a sample lacks a direction that the table may have
_ROUGH = 1e-6  # a gap that will do for a sample's fit, or to tell two minima apart
_WARM_UP_STEPS, _MAX_WARM_UPS = 50, 40  # at each threshold, and how many thresholds
_STILL_SHRINKING = 0.9  # a warm-up goes on while each leaves less of the residuals than this
_OTHER_COEFFICIENTS = " That is by the default optimizer; a named rule may end at other values."


def fit_by_rule(problem: Problem, settings: Settings, watch: Watch | None = None) -> Fit:
    rule_named(settings.optimizer)  # a mistyped name should not wait for the solves below
    stand_in = _stand_in(problem, settings)
    if stand_in and (found := _sample_fit(replace(problem, rows=stand_in))):
        descent = Descent(problem, settings, found.loss, stand_in)
        estimate = Estimate(replace(problem, rows=stand_in), descent.scaled, found, settings.tol)
        if estimate.hessian.inflation < _MAX_INFLATION:
            return descent.fit(estimate, watch)
    try:
        found = solve(replace(problem, start=None), settings.tol / 10)
    except InputError:
        if problem.rows.p <= MAX_FACTORED or problem.loss.tuning:
            raise
        # The table is too wide to solve exactly, so the descent runs with its gap unknown.
        return Descent(problem, settings, problem.loss, None).fit(None, watch)
    if found.outcome.failed:
        return found
    descent = Descent(problem, settings, found.loss, stand_in)
    return descent.fit(Optimum(problem, descent.scaled, found, settings.tol), watch)


def _stand_in(problem: Problem, settings: Settings) -> Rows | None:
    """For a short run on a long table, a sample from which to scale the columns and estimate the
    gap, because finding the exact minimum would take longer than the run."""
    rows, loss = problem.rows, problem.loss
    is_short = settings.batch_size and (settings.max_iter or math.inf) <= _FEW_EPOCHS
    if not is_short or rows.n < 10 * _STAND_IN_ROWS or rows.p >= MAX_GRAM_COLUMNS:
        return None
    block = rows.sample(_STAND_IN_ROWS)
    if problem.penalty.is_nonsmooth or loss.kinks(block) or not loss.is_convex(block):
        return None
    shift = block.matrix.offsets() if problem.intercept else None
    gram = block.with_ones(problem.intercept, shift).gram(block.weights)
    return materialised(rows, block) if Factored(gram).inflation < _MAX_INFLATION else None


def _sample_fit(problem: Problem) -> Fit | None:
    try:
        found = solve(replace(problem, start=None), _ROUGH)
    except InputError:  # the whole table will name the first row at fault
        return None
    return found if found.converged and found.separated is None else None


class Descent:
    """It steps in `z`: the coefficients as given at a rate of the user's, and scaled otherwise.

    `loss` is the problem's, with any automatic threshold filled in. Beyond that, the optimum serves
    only to measure the gap and to explain a failure.
    """

    def __init__(
        self, problem: Problem, settings: Settings, loss: Loss, stand_in: Rows | None
    ) -> None:
        self.problem, self.settings, self.loss = problem, settings, loss
        self.rule, self.schedule = rule_named(settings.optimizer), schedule(settings.learning_rate)
        self.scaled = self._scaled(stand_in or problem.rows)
        self.stepper = stepper_for(self.rule, self.scaled.penalty)
        self.epochs = self._epochs(settings.batch_size)
        self.optimum: Optimum | None = None

    def fit(self, optimum: Optimum | None, watch: Watch | None) -> Fit:
        self.optimum, guard, z = optimum, Guard(), self._start()
        steps = self._steps(z)
        if not math.isfinite((first := next(steps)).objective):
            self.problem.rows.check_finite()
            raise InputError(
                f"The loss is undefined at the start. Pass a {option('start')} where it is defined."
            )
        guarded = guard.over(chain([first], steps))
        run = descend(guarded, tol=self.settings.tol, max_iter=self._max_iter, watch=watch)
        if self.schedule is None:
            run = _explained(self._in_user_units(run), in_batches=self.epochs is not None)
        elif run.outcome is not Outcome.CONVERGED:
            # From a start near the minimum, noise alone goes uphill. That is not divergence.
            at_zero = self.scaled.evaluate(0 * z)[0] if z.any() else first.objective
            level, rate = float(np.fmax(first.objective, at_zero)), self.schedule.constant
            run = diagnose(run, guard.recent, self.rule, rate, self._basin(run), level + abs(level))
        if isinstance(self.optimum, Estimate) and not run.outcome.failed:
            label = f"The gap is an estimate, from a sample of {_STAND_IN_ROWS:,} rows."
            run = replace(run, message=f"{run.message} {label}")
        result = Fit.of(self.problem, run, self.scaled.loss, self._notices(run))
        return replace(result, separated=self.optimum.found.separated if self.optimum else None)

    @property
    def _max_iter(self) -> int:
        """By default, about as many as take ten seconds, within limits."""
        cells = self.problem.rows.size + 8 * self.problem.rows.n
        work, least, most = (10**8, 20, 1000) if self.epochs else (10**10, 200, 10_000)
        return self.settings.max_iter or min(max(work // cells, least), most)

    def _scaled(self, rows: Rows) -> Scaled:
        """`rows` are those whose columns are measured."""
        problem, sample = replace(self.problem, loss=self.loss), rows.sample(SAMPLE_ROWS)
        intercept, ridge = problem.intercept, problem.penalty.l2
        as_given = Scaled.of(problem, Scaling.shifted(rows.p, intercept), sample)
        if self.schedule:
            return as_given
        sums = ColumnSums.of(rows, sample.matrix.offsets() if intercept else None)
        if ridge.any():
            curvature = secant_curvature(self.loss, sample, as_given.arguments(as_given.flat()))
            ridge = 2 * ridge / (curvature if 0 < curvature < math.inf else 1.0)
        return Scaled.of(problem, Scaling.standard(sums, intercept, ridge), sample)

    def _epochs(self, size: int | None) -> Epochs | None:
        rows = self.problem.rows
        if not size or size >= rows.n:
            return None
        random, weight = np.random.default_rng(self.settings.seed), rows.weight / rows.n
        return Epochs(self.scaled, self.stepper, size, random, weight, even=self.schedule is None)

    def _start(self) -> np.ndarray:
        """The textbook starts at zero, and the automatic rate at the flat model. A loss that is
        not convex may have no slope there, and another may be undefined, so those are warmed up."""
        scaled, loss, start = self.scaled, self.loss, self.problem.start
        if start is not None:
            return scaled.penalty.feasible(scaled.scaling.from_user(start))
        if self.schedule:
            return scaled.penalty.feasible(scaled.scaling.flat(0.0))
        z = scaled.flat()
        is_convex = any(form.is_convex(scaled.sample) for form in (loss, loss.with_link(IDENTITY)))
        if loss.has_own_scale or (is_convex and _is_defined(scaled, z)):
            return z
        warm = _warmed_up(scaled, self.rule)
        return warm if _is_defined(scaled, warm) else z

    def _steps(self, z: np.ndarray) -> Iterator[Iterate]:
        scaled, rates, gap = self.scaled, self.schedule, self._gap
        evaluate = self._with_threshold if rates and self.problem.loss.tuning else scaled.evaluate
        if epochs := self.epochs:
            epochs.expected = epochs.steps * (self.settings.max_iter or min(self._max_iter, 100))
            if rates:
                return as_taught(evaluate, gap, z, lambda z, _: epochs.run_on(rates, z))
            return tuned_epochs(epochs, gap, z)
        if self.loss.cost.is_parabolic and len(z) <= MAX_GRAM_COLUMNS:
            evaluate = Expanded(scaled, z).evaluate
        if rates:
            return as_taught(evaluate, gap, z, self.stepper.on(rates))
        return tuned(evaluate, gap, z, self.stepper, float(abs(scaled.misses(z)).mean()) or 1.0)

    def _gap(self, z: np.ndarray, value: float, gradient: np.ndarray) -> float:
        optimum, tol = self.optimum, self.settings.tol
        if optimum is None:
            return math.nan
        if self.scaled.loss is not self.loss:  # the threshold has yet to narrow
            gap = optimum.share(value - optimum.value, value)
        else:
            gap = optimum.gap(z, value, gradient)
        if gap > tol or not isinstance(optimum, Estimate):
            return gap
        # An estimate can say how far there is to go, but not that the minimum is reached.
        found = solve(replace(self.problem, loss=self.loss, start=None), tol / 10)
        self.optimum = Optimum(self.problem, self.scaled, found, tol)
        return self._gap(z, value, gradient)

    def _with_threshold(self, z: np.ndarray) -> tuple[float, np.ndarray]:
        """An automatic threshold follows the residuals until it is near its final value. Were it
        final from the start, the slopes there would be too small for the user's rate, or zero."""
        final, implied = self.loss, self.problem.loss.with_scale(self.scaled.residual_scale(z))
        assert implied.setting
        assert final.setting
        is_wider = 2 * final.setting < implied.setting < math.inf
        self.scaled = self.scaled.with_loss(implied if is_wider else final)
        if self.epochs:
            self.epochs.scaled = self.scaled
        return self.scaled.evaluate(z)

    def _basin(self, run: Run) -> Basin | None:
        basin = self.optimum.basin() if self.optimum else None
        if not (self.epochs and basin and basin.curvatures):
            return basin
        if run.outcome is not Outcome.DIVERGED and run.objective < run.history.objective[0]:
            return replace(basin, curvatures=None)  # it is noise that keeps batches from settling
        met = self.epochs.noise(run.history.coefficients[0]).curvature
        return replace(basin, curvatures=(basin.curvatures[0], max(basin.curvatures[1], met)))

    def _in_user_units(self, run: Run) -> Run:
        history = run.history
        models = np.array([self.scaled.scaling.to_user(z) for z in history.coefficients])
        models = self.problem.penalty.feasible(models)
        moved = np.linalg.norm(np.diff(models, axis=0), axis=1)
        # Where the history is thinned, a step's length is converted as the longer move's is.
        in_z = np.linalg.norm(np.diff(history.coefficients, axis=0), axis=1)
        step = history.step * np.r_[0, np.nan_to_num(moved / in_z)]
        return replace(run, x=models[-1], history=replace(history, coefficients=models, step=step))

    def _notices(self, run: Run) -> list[str]:
        if (optimum := self.optimum) is None:
            return []
        notices = [notice + _OTHER_COEFFICIENTS for notice in optimum.found.notices]
        if optimum.is_convex or run.outcome is not Outcome.CONVERGED:
            return notices
        unclear = (_ROUGH + 2 * run.gap) * abs(run.objective) + optimum.rounding
        if run.objective > optimum.best + unclear:
            notices.append(
                f"This is a local minimum, at {run.objective:.6g}. From its own start, the "
                f"default optimizer reaches {optimum.best:.6g}."
            )
        return notices


def _is_defined(scaled: Scaled, z: np.ndarray) -> bool:
    applied = scaled.loss.at(scaled.sample, scaled.scaling.theta(z))
    return bool(np.isfinite(applied.value_and_slope()).all())


def _warmed_up(scaled: Scaled, rule: Rule) -> np.ndarray:
    """Where the rule's own full steps on Huber's loss lead, with a threshold that follows the
    residuals. A long table is represented by a sample."""
    huber, rows = resolve("huber").with_link(scaled.loss.link), scaled.rows
    if rows.n > (count := max(_STAND_IN_ROWS, 10 * rows.p)):
        rows = materialised(rows, rows.sample(count))
    # Huber's loss has other units than the user's, so of the penalty only the bounds apply.
    bounds = replace(scaled.penalty, l1=0 * scaled.penalty.l1, l2=0 * scaled.penalty.l2)
    scaled = replace(scaled, rows=rows, loss=huber, penalty=bounds)
    z, before = scaled.with_loss(resolve("absolute").with_link(huber.link)).flat(), math.inf
    for _ in range(_MAX_WARM_UPS):
        if not (scale := scaled.residual_scale(z)) < _STILL_SHRINKING * before:
            break
        stage, stepper = scaled.with_loss(huber.with_scale(scale)), stepper_for(rule, bounds)
        steps = tuned(stage.evaluate, lambda *_: math.nan, z, stepper, stage.eta_scale(z))
        z, before = last(islice(steps, _WARM_UP_STEPS)).x, scale
    return z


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
