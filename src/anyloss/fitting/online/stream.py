"""partial_fit: a model that learns from one batch of rows after another."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from anyloss.descent.rates import schedule
from anyloss.errors import FitError, InputError
from anyloss.fitting.fit import Fit, Problem
from anyloss.fitting.link import Link
from anyloss.fitting.online.remembering import Remembered
from anyloss.fitting.online.stepping import Stepping
from anyloss.fitting.settings import Settings
from anyloss.losses import resolve
from anyloss.rows import Rows


@dataclass(frozen=True, eq=False)
class Stream:
    """What one call leaves for the next. It is never changed, so a bad batch spoils nothing.

    `setup` is the part of the settings that cannot change on the way. `link` is the loss's, if it
    has one and a batch has shown it; targets that are all zero do not.
    """

    setup: dict[str, Any]
    state: Remembered | Stepping
    link: Link | None = None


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
    start = fitted[0] if fitted else settings.first_model(rows.names)
    problem = Problem(rows, loss, bool(settings.fit_intercept), settings.penalty(rows.names), start)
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
    link = stream.link if stream and stream.link else Link.of(rows, loss)
    if link:
        problem = replace(problem, rows=link.applied(rows), loss=link.loss)
    state: Remembered | Stepping
    if stream:
        state = stream.state
        if link and not stream.link and isinstance(state, Remembered) and state.waiting:
            state = replace(state, waiting=link.applied_to(state.waiting))
    elif settings.is_textbook:
        state = Stepping(start, settings.seed)
    else:
        state = Remembered.after(*fitted) if fitted else Remembered()
    with np.errstate(all="ignore"):
        result, state = state.learn(problem, settings)
    if link:
        result = replace(result, loss=loss)
    if result.outcome.failed:
        raise FitError(result.message, result)
    return result, Stream(setup, state, link)
