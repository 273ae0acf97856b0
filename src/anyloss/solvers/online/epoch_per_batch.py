"""Online descent by a named rule: one epoch over each batch."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from anyloss.problem.deviations import ColumnSums
from anyloss.problem.problem import Problem
from anyloss.problem.scaling import Scaling
from anyloss.problem.settings import Settings
from anyloss.solvers.loop import Iterate, Outcome, descend
from anyloss.solvers.result import Fit
from anyloss.solvers.textbook.rates import schedule
from anyloss.solvers.textbook.rules import rule_named
from anyloss.solvers.textbook.scaled import SAMPLE_ROWS, Scaled
from anyloss.solvers.textbook.stepping import Controller, Stretch
from anyloss.solvers.textbook.stochastic import Epochs, Noise, stepper_for
from anyloss.spelling import option

_STEADY_ROWS, _MIN_STEADY_STEPS = 10, 30  # for each column, and in all, before the rate falls
_DECAY = 0.75  # the rate falls as t to this power: between 1/2 and 1, as Robbins and Monro require
_MAX_GROWTH = 10  # of the residuals' scale in one batch, so that a wild batch barely moves it
_AVERAGED_ROWS = 100  # the most that a running average looks back over
_BLOWN_UP = 1e6  # times the objective of a model of zeros


@dataclass(frozen=True, eq=False)
class RuleState:
    """A named rule between epochs. `sums` are its m, v and t. `scale`, `mean_square` and
    `curvature` are running averages, from which the automatic threshold and rate come."""

    model: np.ndarray | None
    seed: int
    sums: tuple[Any, Any, int] = (0.0, 0.0, 0)
    seen: int = 0
    columns: ColumnSums | None = None
    unit: float | None = None
    scale: float = 0.0
    mean_square: float = 0.0
    curvature: float = 0.0

    def learn(self, problem: Problem, settings: Settings) -> tuple[Fit, "RuleState"]:
        rows, intercept = problem.rows, problem.intercept
        rates, sample = schedule(settings.learning_rate), rows.sample(SAMPLE_ROWS)
        if self.columns:
            columns = self.columns.plus(rows)
        else:
            columns = ColumnSums.of(rows, sample.matrix.offsets() if intercept else None)
        state = replace(self, seen=self.seen + rows.n, columns=columns)
        scaling = (
            Scaling.shifted(rows.p, intercept) if rates else Scaling.standard(columns, intercept)
        )
        scaled = Scaled.of(problem, scaling, sample)
        if self.model is not None:
            start = scaled.penalty.feasible(scaling.from_user(self.model))
        else:
            start = scaled.penalty.feasible(scaling.flat(0.0)) if rates else scaled.flat()
        if problem.loss.tuning:
            scale = min(scaled.residual_scale(start), _MAX_GROWTH * self.scale or math.inf)
            state = replace(state, scale=self._averaged(self.scale, scale, rows.n))
            scaled = scaled.with_loss(problem.loss.with_scale(state.scale))

        stepper = stepper_for(rule_named(settings.optimizer), scaled.penalty)
        stepper.m, stepper.v, stepper.t = self.sums
        size, weight = min(settings.batch_size or rows.n, rows.n), columns.weight / state.seen
        random = np.random.default_rng([self.seed, self.seen])
        epochs = Epochs(scaled, stepper, size, random, weight, even=rates is None, taken=stepper.t)
        z = start
        if rates:
            z = epochs.run_on(rates, start)
        elif noise := epochs.noise(start):
            mean_square = self._averaged(self.mean_square, noise.mean_square, rows.n)
            curvature = self._averaged(self.curvature, noise.curvature, rows.n)
            stepper.unit = self.unit or math.sqrt(mean_square)
            state = replace(state, unit=stepper.unit, mean_square=mean_square, curvature=curvature)
            # One step may go uphill by its noise, but many should lower their own rows' loss.
            allowance = 4 * mean_square / curvature / epochs.steps**2
            noise = Noise(mean_square, max(curvature, noise.curvature), noise.loss_curvature)
            control = Controller(scaled.evaluate, stepper, start, allowance=allowance)
            control.advance(_falling(epochs, start, noise))
            z = control.x
        result = _judged(problem, scaled, start, z, is_users_rate=rates is not None)
        return result, replace(state, model=result.x, sums=(stepper.m, stepper.v, stepper.t))

    def _averaged(self, old: float, new: float, count: int) -> float:
        """A running average, which leans to the latest third of the rows, once `count` more have
        given `new`."""
        share = min(max(count / _AVERAGED_ROWS, 3 * count / (self.seen + count)), 1.0)
        return old + share * (new - old) if old else new


def _falling(epochs: Epochs, z: np.ndarray, noise: Noise) -> Stretch:
    """A stream has no end to slow down for, so the rate falls with the count of all its steps."""
    stepper, steady = epochs.stepper, max(_STEADY_ROWS * len(z) / epochs.size, _MIN_STEADY_STEPS)

    def decay(count: int) -> np.ndarray:
        return (1 + (stepper.t + np.arange(count)) / steady) ** -_DECAY

    return Stretch(
        lambda rate: epochs.run(z, lambda _, count: rate * decay(count)),
        epochs.rate_for(noise.safe_rate, noise),
    )


def _judged(
    problem: Problem, scaled: Scaled, start: np.ndarray, end: np.ndarray, is_users_rate: bool
) -> Fit:
    """The epoch as a fit of one iteration, whose objective is that of the batch alone."""
    steps = [
        Iterate(
            problem.penalty.feasible(scaled.scaling.to_user(z)), scaled.evaluate(z)[0], math.nan
        )
        for z in (start, end)
    ]
    first, last = (step.objective for step in steps)
    run = replace(descend(steps, tol=0, max_iter=1), message="One epoch was run over this batch.")
    has_risen = is_users_rate and last > first
    if not math.isfinite(last) or (
        has_risen and last > _BLOWN_UP * abs(scaled.evaluate(0 * end)[0]) > 0
    ):
        message = f"Diverged: the objective on this batch went from {first:.3g} to {last:.3g}."
        if is_users_rate:
            message += f" Lower the learning rate, or use {option('learning_rate', 'auto')}."
        run = replace(run, outcome=Outcome.DIVERGED, message=message)
    return Fit.of(problem, run, scaled.loss, [])
