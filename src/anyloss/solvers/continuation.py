"""Solve roughly, move one number of the loss, and go on from there."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any, Protocol

from anyloss.problem.passes import RowLoss
from anyloss.problem.row_objective import RowObjective
from anyloss.solvers.loop import last
from anyloss.solvers.newton import State, newton

_MAX_STAGES = 200


class Schedule(Protocol):
    """A loss that changes from one stage to the next, and how exactly each is to be solved."""

    is_done: bool

    @property
    def loss(self) -> RowLoss: ...

    @property
    def tol(self) -> float: ...

    def advance(self, reached: State) -> State:
        """Move on to the next stage. Returns `reached` with the objective and gap to report."""
        ...


Method = Callable[[Any, State, float], Iterator[State]]  # of a stage's loss, start and tolerance


def continuation(method: Method, schedule: Schedule, state: State) -> Iterator[State]:
    """Where each stage ends."""
    for _ in range(_MAX_STAGES):
        if schedule.is_done:
            return
        state = schedule.advance(last(method(schedule.loss, state, schedule.tol)))
        yield state


def by_newton(objective: RowObjective) -> Method:
    return lambda loss, state, tol: newton(replace(objective, loss=loss), state, tol)
