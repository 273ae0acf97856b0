"""Wide tables with l1: fit the few columns that matter, and check the rest in one pass."""

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from anyloss.errors import InputError
from anyloss.problem.geometry import MAX_HELD
from anyloss.problem.penalty import Penalty
from anyloss.problem.problem import Problem
from anyloss.problem.survey import MAX_GRAM_COLUMNS
from anyloss.rows import materialised
from anyloss.rows.arrays import in_column_order
from anyloss.solvers.loop import Iterate, last
from anyloss.solvers.solver import Solver, SolverFor

_FIRST_SIZE = 100
_ROUGH = 1e-4  # the gap that will do while columns are still being chosen
_PRUNING_ROUNDS = 10  # after these the set only grows, so it cannot cycle


def is_sparse_answer(problem: Problem) -> bool:
    """Whether l1 is likely to leave few of many columns."""
    rows = problem.rows
    is_wide = rows.p > MAX_GRAM_COLUMNS or (rows.p > _FIRST_SIZE and rows.p > rows.n / 2)
    return is_wide and 2 * int(np.count_nonzero(problem.penalty.l1)) > rows.p


class WorkingSet(Solver):
    """A column left out stays at zero if its gradient is within its l1."""

    def __init__(self, problem: Problem, solver_for: SolverFor) -> None:
        self._problem, self._solver_for, self.loss = problem, solver_for, problem.loss
        self._rows = in_column_order(problem.rows, MAX_HELD)
        self._has_start = problem.start is not None
        self._model = np.zeros(len(problem.penalty.l1)) if problem.start is None else problem.start
        self._chosen = np.zeros(0, bool)
        self._solver: Solver | None = None
        self._gradient: np.ndarray | None = None

    def steps(self, penalty: Penalty, tol: float, polish: bool = True) -> Iterator[Iterate]:
        self._model = penalty.feasible(self._model)
        needed = (self._model != 0) | (penalty.l1 == 0)
        if self._solver is None:
            self._choose(needed, penalty)
        elif (self._pressure(penalty) > 1)[~self._chosen].any():  # known from the last penalty
            self._choose(self._widened(penalty, needed), penalty)
        rounds, aim = 0, tol if self._has_start else max(tol, _ROUGH)
        while True:
            assert self._solver is not None
            places = np.flatnonzero(self._chosen)
            reached = last(self._solver.steps(penalty.take(places), aim, polish and aim == tol))
            self.loss, self._has_start = self._solver.loss, True
            self._model = np.zeros(len(self._model))
            self._model[places] = reached.x
            self._measure(self._solver.slopes())
            outside = self._pressure(penalty)[~self._chosen].max(initial=0) > 1 + 1e-10
            yield Iterate(self._model, reached.objective, math.nan if outside else reached.gap)
            if not outside and (aim == tol or not reached.gap):
                return
            rounds += 1
            if outside:
                needed = (self._model != 0) | (penalty.l1 == 0)
                kept = needed if rounds < _PRUNING_ROUNDS else self._chosen
                self._choose(self._widened(penalty, kept), penalty)
            else:
                aim = tol

    def slopes(self) -> np.ndarray:
        assert self._solver is not None
        return self._solver.slopes()

    def _measure(self, slopes: np.ndarray) -> None:
        rows = self._rows.with_ones(self._problem.intercept)
        (descent,) = rows.mean(lambda block: (block.transposed(block.part_of(slopes)),))
        if not np.isfinite(descent.sum()):
            self._rows.check_finite()
            raise InputError("The gradient overflows. Change the unit of the largest values.")
        self._gradient = -descent

    def _pressure(self, penalty: Penalty) -> np.ndarray:
        """How hard each column is drawn away from zero, as a share of its l1."""
        assert self._gradient is not None
        gradient = self._gradient + penalty.gradient(self._model)
        force = np.maximum(-gradient * (penalty.upper > 0), gradient * (penalty.lower < 0))
        return force / np.where(penalty.l1 > 0, penalty.l1, np.inf)

    def _widened(self, penalty: Penalty, kept: np.ndarray) -> np.ndarray:
        pressure = np.where(kept, 0, self._pressure(penalty))
        # A sparse column costs little, so more of them are worth a round saved.
        room = max(2 * int(np.count_nonzero(self._model)), _FIRST_SIZE)
        room *= 1 if self._rows.density == 1 else 3
        # Columns that nearly qualify come too, which saves a round.
        count = min(room, 2 * int(np.sum(pressure > 1)) + room // 8, len(pressure) - 1)
        keenest = np.argpartition(-pressure, count)[:count]
        chosen = kept.copy()
        chosen[keenest[pressure[keenest] > 0]] = True
        return chosen

    def _choose(self, chosen: np.ndarray, penalty: Penalty) -> None:
        self._chosen, places = chosen, np.flatnonzero(chosen)
        rows = self._rows.with_columns(places[places < self._rows.p])
        rows = materialised(rows) if rows.size <= MAX_HELD else rows
        start = self._model[places] if self._has_start else None
        threshold = self.loss.setting or self._problem.threshold
        narrow = replace(
            self._problem, rows=rows, penalty=penalty.take(places), start=start, threshold=threshold
        )
        self._solver = self._solver_for(narrow)
