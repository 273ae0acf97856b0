"""The loop. A method is an iterator of points; the loop records them and names the outcome."""

from collections import deque
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from enum import StrEnum
from itertools import islice
from typing import TypeVar

import numpy as np

from anyloss.solvers.history import History, Recorder
from anyloss.spelling import option

Watch = Callable[[int, float, float], None]  # called with the iteration, objective and gap
_MAX_UNWATCHED = 500


@dataclass(slots=True)
class Iterate:
    """A point on the way. `gap` is the share of the objective left to remove, or NaN if unknown.
    Where wild rows or a constant swell the objective, it is a share of what that would be without.
    """

    x: np.ndarray
    objective: float
    gap: float


class Outcome(StrEnum):
    CONVERGED = "converged"
    SMALL_STEP = "small step"
    OUT_OF_ITERATIONS = "out of iterations"
    STALLED = "stalled"
    OSCILLATING = "oscillating"
    NOT_A_MINIMUM = "not a minimum"
    DIVERGED = "diverged"
    NO_MINIMUM = "no minimum"

    @property
    def failed(self) -> bool:
        """Whether the last point is of no use at all."""
        return self in (Outcome.DIVERGED, Outcome.NO_MINIMUM)


class Stop(Exception):
    """Raised by a method that can see that going on is useless."""

    def __init__(self, outcome: Outcome, message: str) -> None:
        super().__init__(message)
        self.outcome = outcome


class NoMinimum(Stop):
    def __init__(self) -> None:
        super().__init__(
            Outcome.NO_MINIMUM,
            "The loss has no minimum on these rows: it keeps falling as the coefficients grow. "
            "That happens when the columns separate the targets completely, the best prediction is "
            "at or past the edge of the link's range, or the loss has the wrong sign. Add l2 or "
            "bounds, or check the loss.",
        )


@dataclass(frozen=True, eq=False)
class Run:
    x: np.ndarray
    objective: float
    gap: float
    n_iter: int
    outcome: Outcome
    message: str
    history: History


def descend(
    iterates: Iterable[Iterate],
    *,
    tol: float,
    max_iter: int,
    xtol: float | None = None,
    watch: Watch | None = None,
) -> Run:
    """Follow a method, whose first iterate is its start. One that runs dry has stalled."""
    recorder = Recorder()
    outcome, message = Outcome.STALLED, ""
    before = None
    # Trial points may overflow or leave the domain, and every method tests for that itself.
    with np.errstate(all="ignore"):
        try:
            for count, iterate in enumerate(iterates):
                x, objective, gap = iterate.x, iterate.objective, iterate.gap
                recorder.add(count, objective, gap, x)
                if watch:
                    watch(count, objective, gap)
                if gap <= tol:
                    outcome = Outcome.CONVERGED
                elif xtol is not None and before is not None and np.linalg.norm(x - before) < xtol:
                    outcome = Outcome.SMALL_STEP
                elif count >= max_iter:
                    outcome = Outcome.OUT_OF_ITERATIONS
                else:
                    before = x
                    continue
                break
        except Stop as stop:
            outcome, message = stop.outcome, str(stop)
        history = recorder.history()
    message = message or _describe(outcome, count, gap)
    return Run(x, float(objective), float(gap), count, outcome, message, history)


AnyIterate = TypeVar("AnyIterate", bound=Iterate)


def last(iterates: Iterable[AnyIterate]) -> AnyIterate:
    """Where a method ends, or is after many steps, when the way there is of no interest."""
    return deque(islice(iterates, _MAX_UNWATCHED), maxlen=1)[0]


def _describe(outcome: Outcome, count: int, gap: float) -> str:
    after = f"after {count:,} iteration{'' if count == 1 else 's'}"
    left = f" (gap {gap:.2g})" if gap == gap else ""
    match outcome:
        case Outcome.CONVERGED:
            return f"Converged {after}{left}."
        case Outcome.SMALL_STEP:
            return f"The step fell below {option('xtol')} {after}{left}."
        case Outcome.OUT_OF_ITERATIONS:
            return f"Not converged {after}{left}. Raise {option('max_iter')} to go on."
    return (
        f"Not converged {after}{left}: no step lowers the objective. The minimum may lie on the "
        "edge of where it is defined, or be lost in rounding."
    )
