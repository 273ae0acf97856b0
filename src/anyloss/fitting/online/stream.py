"""partial_fit: a model that learns from one batch of rows after another."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from anyloss.descent import Iterate, Outcome, descend
from anyloss.descent.rates import schedule
from anyloss.descent.rules import rule_named
from anyloss.descent.textbook import Stepper
from anyloss.errors import FitError, InputError
from anyloss.fitting.fit import Fit, Problem
from anyloss.fitting.objective import mean_loss
from anyloss.fitting.online.remembering import Remembered
from anyloss.fitting.settings import Settings
from anyloss.fitting.spread import Spread, offset_of
from anyloss.fitting.textbook.scaling import Scaling, robust_scale, with_threshold
from anyloss.fitting.textbook.stochastic import LOOK, Epochs
from anyloss.losses import resolve
from anyloss.rows import Rows

_STEADY = 10  # passes' worth of steps, for each column, before the automatic rate starts to fall


@dataclass(frozen=True, eq=False)
class Stream:
    """What one call leaves for the next. It is never changed, so a bad batch spoils nothing.

    `setup` is the part of the settings that cannot change on the way.
    """

    setup: dict[str, Any]
    state: "Remembered | Stepping"


def partial_fit(
    rows: Rows,
    settings: Settings,
    stream: Stream | None,
    fitted: tuple[np.ndarray, float] | None = None,
) -> tuple[Fit, Stream]:
    """`fitted` is a model to go on from where there is no stream yet, and its rows' weight."""
    if settings.searched or settings.standardizes:
        option = f'{settings.searched[0]}="cv"' if settings.searched else "standardize=True"
        raise InputError(f"partial_fit cannot use {option}, which needs all the rows at once.")
    loss = resolve(settings.loss)
    loss.require(rows.columns)
    rows = replace(rows, threads=settings.n_jobs)
    rows.check_finite()
    start = fitted[0] if fitted else settings.first_model(rows.p)
    problem = Problem(rows, loss, bool(settings.fit_intercept), settings.penalty(rows.p), start)
    setup = {
        "loss": str(loss),
        "fit_intercept": problem.intercept,
        "optimizer": (settings.optimizer, settings.is_textbook),
        "learning_rate": schedule(settings.learning_rate) is None,
    }
    if changed := [name for name in setup if stream and stream.setup[name] != setup[name]]:
        raise InputError(
            f"{changed[0]} has changed since the last partial_fit. Start a new Regressor for it."
        )
    with np.errstate(all="ignore"):
        state: Remembered | Stepping
        if stream:
            state = stream.state
        elif settings.is_textbook:
            state = Stepping(start, settings.seed)
        else:
            state = Remembered.after(*fitted) if fitted else Remembered()
        result, state = state.learn(problem, settings)
    if result.outcome in (Outcome.DIVERGED, Outcome.NO_MINIMUM):
        raise FitError(result.message, result)
    return result, Stream(setup, state)


@dataclass(frozen=True, eq=False)
class Stepping:
    """A named rule between epochs. `sums` are its m, v and t; the rest are running averages over
    `seen` rows, from which the automatic rate and threshold come."""

    model: np.ndarray | None
    seed: int
    sums: tuple[Any, Any, int] = (0.0, 0.0, 0)
    seen: int = 0
    spread: Spread | None = None
    unit: float | None = None
    scale: float = 0.0
    square: float = 0.0
    curvature: float = 0.0

    def learn(self, problem: Problem, settings: Settings) -> tuple[Fit, "Stepping"]:
        """One epoch over the batch."""
        rows, intercept = problem.rows, problem.intercept
        rates, look = schedule(settings.learning_rate), rows.sample(LOOK)
        if self.spread:
            spread = self.spread.plus(rows)
        else:
            spread = Spread.of(rows, offset_of(look) if intercept else None)
        scaling = Scaling.none(rows.p, intercept) if rates else Scaling.standard(spread, intercept)
        penalty, look = scaling.penalty(problem.penalty), look.with_model(intercept, scaling.offset)
        z = np.zeros(len(scaling.factor))
        if self.model is not None:
            z = scaling.from_user(self.model)
        elif intercept and not rates:
            z[-1] = np.median(look.y)
        z = penalty.feasible(z)

        seen = self.seen + rows.n
        recent = min(max(rows.n / 100, 3 * rows.n / seen), 1.0)  # the batch's share of an average

        def blended(old: float, new: float) -> float:
            return old + recent * (new - old) if old else new

        scale = robust_scale(look, scaling.theta(z))
        scale = blended(self.scale, min(scale, 10 * self.scale or scale))
        loss = with_threshold(problem.loss, scale)
        stepper = Stepper(
            rule_named(settings.optimizer), penalty.prox if penalty.has_corners else None
        )
        stepper.m, stepper.v, stepper.t = self.sums
        epochs = Epochs(
            *(scaling.applied(rows), loss, scaling, penalty, stepper),
            size=min(settings.batch_size or rows.n, rows.n),
            random=np.random.default_rng([self.seed, self.seen]),
            weight=spread.weight / seen,
            even=rates is None,
            taken=stepper.t,
        )
        state = replace(self, seen=seen, spread=spread, scale=scale)
        before = problem.penalty.feasible(scaling.to_user(z))
        if rates:
            z = epochs.run(z, lambda _, count: rates.rates(stepper.t, count))
        elif (noise := epochs.noise(look, z)).square and noise.curvature:
            usual = replace(
                noise,
                square=blended(self.square, noise.square),
                curvature=blended(self.curvature, noise.curvature),
            )
            stepper.unit = self.unit or math.sqrt(usual.square)
            steady = _STEADY * max(len(z) / epochs.size, 3)
            peak = epochs.rate_for(0.5 / max(usual.curvature, noise.curvature), usual)
            z = epochs.run(
                z, lambda _, count: peak * (1 + (stepper.t + np.arange(count)) / steady) ** -0.75
            )
            state = replace(
                state, unit=stepper.unit, square=usual.square, curvature=usual.curvature
            )
        model = problem.penalty.feasible(scaling.to_user(z))
        state = replace(state, model=model, sums=(stepper.m, stepper.v, stepper.t))
        return _judged(replace(problem, loss=loss), before, model, rates is not None), state


def _judged(problem: Problem, before: np.ndarray, after: np.ndarray, by_hand: bool) -> Fit:
    """The epoch as a fit of one iteration, whose objective is that of the batch alone."""
    rows, penalty = problem.rows.with_model(problem.intercept), problem.penalty
    first, last, nothing = (
        mean_loss(rows, problem.loss, model) + penalty.value(model)
        for model in (before, after, 0 * after)
    )
    steps = [Iterate(before, first, math.nan), Iterate(after, last, math.nan)]
    run = descend(steps, tol=0, max_iter=1)
    run = replace(run, message="One epoch was run over this batch.")
    if not math.isfinite(last) or (by_hand and last > 1e6 * abs(nothing) > 0 and last > first):
        advice = 'Lower the learning rate, or use learning_rate="auto".' * by_hand
        message = f"Diverged: the objective on this batch went from {first:.3g} to {last:.3g}."
        run = replace(run, outcome=Outcome.DIVERGED, message=f"{message} {advice}".strip())
    return problem.result(run, problem.loss, [])
