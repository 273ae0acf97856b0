"""partial_fit: a model that learns from one batch of rows after another."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from anyloss.errors import FitError, InputError
from anyloss.problem.problem import Problem
from anyloss.problem.settings import Settings
from anyloss.rows import Rows
from anyloss.solvers.online.epoch_per_batch import RuleState
from anyloss.solvers.online.remembering import Remembered
from anyloss.solvers.result import Fit
from anyloss.solvers.textbook.rates import schedule


@dataclass(frozen=True, eq=False)
class Stream:
    """What one call leaves for the next. It is never changed, so a bad batch spoils nothing.

    `setup` is the part of the settings that cannot change on the way.
    """

    setup: dict[str, Any]
    state: Remembered | RuleState


def partial_fit(
    rows: Rows,
    settings: Settings,
    stream: Stream | None,
    fitted: tuple[np.ndarray, float] | None = None,
) -> tuple[Fit, Stream]:
    """`fitted` is a model to go on from where there is no stream yet, and its rows' weight."""
    if settings.searched or settings.standardizes:
        given = f'{settings.searched[0]}="cv"' if settings.searched else "standardize=True"
        raise InputError(f"partial_fit cannot use {given}, which needs all the rows at once.")
    if settings.shrunk:
        raise InputError(
            f"partial_fit cannot use {settings.shrunk[0].name}, whose penalty is chosen on all the "
            "rows at once."
        )
    problem = Problem.of(rows, settings)
    problem.rows.check_finite()
    problem = replace(problem, start=fitted[0]) if fitted else problem
    setup = {
        "loss": str(problem.loss),
        "link": problem.loss.link,
        "fit_intercept": problem.intercept,
        "optimizer": (settings.optimizer, settings.is_textbook),
        "learning_rate": schedule(settings.learning_rate) is None,
    }
    if changed := [name for name in setup if stream and stream.setup[name] != setup[name]]:
        raise InputError(
            f"{changed[0]} has changed since the last partial_fit. Start a new Regressor for it."
        )
    state: Remembered | RuleState
    if stream:
        state = stream.state
    elif settings.is_textbook:
        state = RuleState(problem.start, settings.seed)
    else:
        state = Remembered.after(*fitted) if fitted else Remembered()
    with np.errstate(all="ignore"):
        result, state = state.learn(problem, settings)
    if result.outcome.failed:
        raise FitError(result.message, result)
    return result, Stream(setup, state)
