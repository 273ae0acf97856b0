"""Online descent by a named rule: one epoch over each batch."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from anyloss.problem.deviations import ColumnSums
from anyloss.problem.passes import mean_loss
from anyloss.problem.problem import Problem
from anyloss.problem.scaling import Scaling
from anyloss.problem.settings import Settings
from anyloss.problem.typical import Typical
from anyloss.solvers.loop import Iterate, Outcome, descend
from anyloss.solvers.result import Fit
from anyloss.solvers.textbook.rates import schedule
from anyloss.solvers.textbook.residuals import scale_of
from anyloss.solvers.textbook.rules import rule_named
from anyloss.solvers.textbook.stochastic import LOOK, Epochs, Noise, stepper_for

_STEADY = 10  # passes' worth of steps, for each column, before the automatic rate starts to fall
_MAX_ATTEMPTS = 6


@dataclass(frozen=True, eq=False)
class Stepping:
    """A named rule between epochs. `sums` are its m, v and t; the rest are running averages over
    `seen` rows, from which the automatic rate and threshold come."""

    model: np.ndarray | None
    seed: int
    sums: tuple[Any, Any, int] = (0.0, 0.0, 0)
    seen: int = 0
    spread: ColumnSums | None = None
    unit: float | None = None
    scale: float = 0.0
    square: float = 0.0
    curvature: float = 0.0

    def learn(self, problem: Problem, settings: Settings) -> tuple[Fit, "Stepping"]:
        rows, intercept = problem.rows, problem.intercept
        rates, look = schedule(settings.learning_rate), rows.sample(LOOK)
        if self.spread:
            spread = self.spread.plus(rows)
        else:
            spread = ColumnSums.of(rows, look.matrix.offsets() if intercept else None)
        scaling = (
            Scaling.shifted(rows.p, intercept) if rates else Scaling.standard(spread, intercept)
        )
        penalty, look = scaling.penalty(problem.penalty), look.with_ones(intercept, scaling.shift)
        middle = (
            float(np.median(look.y))
            if problem.loss.is_in_residual
            else Typical.of(problem.loss, look).constant
        )
        z = penalty.feasible(
            scaling.from_user(self.model)
            if self.model is not None
            else scaling.flat(0.0 if rates else middle)
        )
        before = problem.penalty.feasible(scaling.to_user(z))

        state, loss = replace(self, seen=self.seen + rows.n, spread=spread), problem.loss
        if loss.tuning:
            scale = scale_of(loss, look, scaling.theta(z))
            scale = self._averaged(self.scale, min(scale, 10 * self.scale or scale), rows.n)
            state, loss = replace(state, scale=scale), loss.with_scale(scale)
        stepper = stepper_for(rule_named(settings.optimizer), penalty)
        stepper.m, stepper.v, stepper.t = self.sums
        epochs = Epochs(
            scaling.applied(rows),
            loss,
            scaling,
            penalty,
            stepper,
            size=min(settings.batch_size or rows.n, rows.n),
            random=np.random.default_rng([self.seed, self.seen]),
            weight=spread.weight / state.seen,
            even=rates is None,
            taken=stepper.t,
        )
        if rates:
            z = epochs.run_on(rates, z)
        elif (noise := epochs.noise(look, z)).square and noise.curvature:
            square = self._averaged(self.square, noise.square, rows.n)
            curvature = self._averaged(self.curvature, noise.curvature, rows.n)
            stepper.unit = self.unit or math.sqrt(square)
            state = replace(state, unit=stepper.unit, square=square, curvature=curvature)
            cautious = replace(noise, square=square, curvature=max(curvature, noise.curvature))
            # One step may go uphill by its noise, but many should lower their own rows' loss.
            allowed = 4 * square / curvature / epochs.steps**2
            z = _at_falling_rate(epochs, z, cautious, allowed)
        model = problem.penalty.feasible(scaling.to_user(z))
        state = replace(state, model=model, sums=(stepper.m, stepper.v, stepper.t))
        return _judged(replace(problem, loss=loss), before, model, rates is not None), state

    def _averaged(self, old: float, new: float, count: int) -> float:
        """A running average, which leans to the latest rows, once `count` more have given `new`."""
        share = min(max(count / 100, 3 * count / (self.seen + count)), 1.0)
        return old + share * (new - old) if old else new


def _at_falling_rate(epochs: Epochs, z: np.ndarray, noise: Noise, allowed: float) -> np.ndarray:
    """An epoch at a rate that starts well within the stable one, and in time falls as t^-0.75.

    A loss such as exp(p) may be far steeper on the way than at z. So an epoch that raises the
    batch's objective by more than is `allowed` is run again, slower.
    """
    stepper, steady = epochs.stepper, _STEADY * max(len(z) / epochs.size, 3)

    def objective(z: np.ndarray) -> float:
        loss = mean_loss(epochs.rows, epochs.loss, epochs.scaling.theta(z))
        return loss + epochs.penalty.value(z)

    def rates(_: int, count: int) -> np.ndarray:
        return peak * (1 + (stepper.t + np.arange(count)) / steady) ** -0.75

    sums, ceiling = (stepper.m, stepper.v, stepper.t), objective(z) + allowed
    peak = epochs.rate_for(0.5 / noise.curvature, noise)
    for _ in range(_MAX_ATTEMPTS):
        stepper.m, stepper.v, stepper.t = sums
        if objective(ahead := epochs.run(z, rates)) <= ceiling:
            break
        peak /= 4
    return ahead


def _judged(problem: Problem, before: np.ndarray, after: np.ndarray, by_hand: bool) -> Fit:
    """The epoch as a fit of one iteration, whose objective is that of the batch alone."""
    rows = problem.rows.with_ones(problem.intercept)

    def at(model: np.ndarray) -> Iterate:
        return Iterate(
            model, mean_loss(rows, problem.loss, model) + problem.penalty.value(model), math.nan
        )

    steps = [at(before), at(after)]
    first, last = (step.objective for step in steps)
    run = replace(descend(steps, tol=0, max_iter=1), message="One epoch was run over this batch.")
    blown_up = by_hand and last > first and last > 1e6 * abs(at(0 * after).objective) > 0
    if blown_up or not math.isfinite(last):
        advice = ' Lower the learning rate, or use learning_rate="auto".' * by_hand
        message = f"Diverged: the objective on this batch went from {first:.3g} to {last:.3g}."
        run = replace(run, outcome=Outcome.DIVERGED, message=message + advice)
    return Fit.of(problem, run, problem.loss, [])
