"""Smooth losses: Newton's method, first on a sample, and eased in where the loss is hard."""

import math
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace

import numpy as np

from anyloss.problem.geometry import Geometry
from anyloss.problem.passes import mean_loss
from anyloss.problem.penalty import Penalty
from anyloss.problem.problem import Problem
from anyloss.problem.row_objective import RowObjective
from anyloss.solvers import starting
from anyloss.solvers.continuation import by_newton, continuation
from anyloss.solvers.loop import Iterate, NoMinimum, last
from anyloss.solvers.newton import Estimate, State, newton, with_hessian
from anyloss.solvers.solver import Surveyed
from anyloss.solvers.stretch import Stretch
from anyloss.solvers.threshold import Threshold

_EVENTS = 3  # for each parameter; with fewer, the columns may well separate them
_CURVED_ROWS = 10  # for each parameter; with fewer, a sample's Hessian is no guide to the table's


class Smooth(Surveyed):
    def __init__(self, problem: Problem, geometry: Geometry) -> None:
        super().__init__(problem, geometry)
        self._is_convex = problem.loss.is_convex(geometry.sample_block)
        self._estimate, self._threshold = Estimate(), problem.threshold

    def descent(self, penalty: Penalty, tol: float, polish_tol: float) -> Iterator[Iterate]:
        geometry, loss = self.geometry, self.problem.loss
        objective = RowObjective(geometry, geometry.rows, loss, penalty, self._is_convex)
        if self._is_new and self.problem.start is None:
            self.theta = starting.own_start(objective, loss)
        state = State(self.theta, estimate=self._estimate)
        route = self._with_threshold if loss.tuning else self._with_fixed_loss
        for state in route(objective, state, tol, polish_tol):  # noqa: B020
            self._estimate = state.estimate
            yield state

    def _with_threshold(
        self, objective: RowObjective, state: State, tol: float, polish_tol: float
    ) -> Iterator[State]:
        geometry, loss = self.geometry, self.problem.loss
        if self._is_new and geometry.is_sampled:
            rough = _rough(objective)
            schedule = Threshold(geometry, geometry.sample, loss, rough, state.x, self._threshold)
            on_sample = replace(objective, rows=geometry.sample)
            state = last(continuation(by_newton(on_sample), schedule, state))
            self._threshold = schedule.value
            state = with_hessian(replace(on_sample, loss=schedule.loss), state)
        schedule = Threshold(geometry, geometry.rows, loss, polish_tol, state.x, self._threshold)
        self.loss = schedule.loss
        if geometry.is_small:
            value = mean_loss(geometry.rows, self.loss, state.x) + objective.penalty.value(state.x)
            yield replace(state, objective=value, gap=math.nan)
        for reached in continuation(by_newton(objective), schedule, state):
            self._threshold, self.loss = schedule.value, schedule.loss
            yield reached

    def _with_fixed_loss(
        self, objective: RowObjective, state: State, tol: float, polish_tol: float
    ) -> Iterator[State]:
        """Most losses need no stretch, and then this is Newton's method alone."""
        geometry, penalty, stretch = self.geometry, objective.penalty, None
        if self._is_new and geometry.is_sampled and self._has_both_sides(state.x):
            with suppress(NoMinimum):  # the sample may have none though the table has one
                state, stretch = self._fit_sample(replace(objective, rows=geometry.sample), state)
        schedule = Stretch(geometry, geometry.rows, self.loss, penalty, state.x, stretch)
        # A loss that needed stretching converges slowly, so its last step is no polish by itself.
        tol = tol if schedule.is_done else polish_tol
        for state in continuation(by_newton(objective), schedule, state):  # noqa: B020
            yield state
        yield from newton(objective, state, tol)

    def _has_both_sides(self, theta: np.ndarray) -> bool:
        """A sample may hold next to none of some rare events, and its fit would then run off."""
        if self.loss.is_in_residual:
            return True
        slopes = self.loss.at(self.geometry.sample_block, theta).slope()
        fewer = min(np.count_nonzero(slopes > 0), np.count_nonzero(slopes < 0))
        return bool(fewer >= _EVENTS * len(theta))

    def _fit_sample(self, on_sample: RowObjective, state: State) -> tuple[State, float]:
        """The sample's fit with its Hessian, and the stretch that it came to."""
        geometry, curved_rows = self.geometry, _CURVED_ROWS * len(state.x)
        schedule = Stretch(
            geometry, geometry.sample, self.loss, on_sample.penalty, state.x, None, curved_rows
        )
        state = last([state, *continuation(by_newton(on_sample), schedule, state)])
        if not schedule.is_cut_short:
            state = last(newton(on_sample, state, _rough(on_sample)))
        return with_hessian(replace(on_sample, loss=schedule.loss), state), schedule.value


def _rough(objective: RowObjective) -> float:
    """A sample's fit need only be as near its own minimum as that is to the table's."""
    return 0.01 * len(objective.penalty.l1) / objective.geometry.sample.n
