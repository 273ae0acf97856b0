"""Wide tables with l1: fit the few columns that matter, and check the rest in one pass."""

import math
from collections.abc import Iterator

import numpy as np

from anyloss.descent import Iterate, last
from anyloss.errors import InputError
from anyloss.fitting.penalty import Penalty
from anyloss.fitting.solver import MAX_GRAM_COLUMNS, Solver
from anyloss.losses import Loss
from anyloss.rows import Rows
from anyloss.rows.arrays import by_column, settled

_FIRST_SIZE = 100
_ROUGH = 1e-4  # the gap that will do while columns are still being chosen
_PRUNING_ROUNDS = 10  # after these the set only grows, so it cannot cycle
_MAX_KEPT_CELLS = 2**25


def solver_for(
    rows: Rows, loss: Loss, intercept: bool, penalty: Penalty, start: np.ndarray | None = None
) -> "Solver | WorkingSet":
    sparse_answer = 2 * np.count_nonzero(penalty.l1) > rows.p
    wide = rows.p > MAX_GRAM_COLUMNS or (rows.p > _FIRST_SIZE and rows.p > rows.n / 2)
    kind = WorkingSet if sparse_answer and wide else Solver
    return kind(rows, loss, intercept, penalty, start)


class WorkingSet:
    """A column left out stays at zero if its gradient is within its l1."""

    def __init__(
        self, rows: Rows, loss: Loss, intercept: bool, penalty: Penalty, start: np.ndarray | None
    ) -> None:
        self.loss = self._given = loss
        if rows.is_sparse and rows.size <= _MAX_KEPT_CELLS:
            rows = settled(rows, by_column(rows))
        self._rows, self._intercept = rows.with_model(intercept), intercept
        self._has_start = start is not None
        self._model = np.zeros(rows.p + intercept) if start is None else start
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

    def _measure(self, slopes: np.ndarray) -> None:
        (pull,) = self._rows.mean(lambda block: (block.transposed(block.part_of(slopes)),))
        if not np.isfinite(pull.sum()):
            self._rows.check_finite()
            raise InputError("The gradient overflows. Change the unit of the largest values.")
        self._gradient = -pull

    def _pressure(self, penalty: Penalty) -> np.ndarray:
        """How hard each column is drawn away from zero, as a share of its l1."""
        gradient = self._gradient
        assert gradient is not None
        pull = np.maximum(-gradient * (penalty.upper > 0), gradient * (penalty.lower < 0))
        return pull / np.where(penalty.l1 > 0, penalty.l1, np.inf)

    def _widened(self, penalty: Penalty, kept: np.ndarray) -> np.ndarray:
        pressure = np.where(kept, 0, self._pressure(penalty))
        # A sparse column costs little, so more of them are worth a round saved.
        room = max(2 * int(np.count_nonzero(self._model)), _FIRST_SIZE) * (
            1 + 2 * self._rows.is_sparse
        )
        # Columns that nearly qualify come too, which saves a round.
        count = min(room, 2 * int(np.sum(pressure > 1)) + room // 8, len(pressure) - 1)
        keenest = np.argpartition(-pressure, count)[:count]
        chosen = kept.copy()
        chosen[keenest[pressure[keenest] > 0]] = True
        return chosen

    def _choose(self, chosen: np.ndarray, penalty: Penalty) -> None:
        self._chosen, places = chosen, np.flatnonzero(chosen)
        rows = self._rows.with_columns(places[places < self._rows.p])
        if rows.size <= _MAX_KEPT_CELLS:
            rows = settled(rows)
        start = self._model[places] if self._has_start else None
        self._solver = Solver(
            rows, self._given, self._intercept, penalty.take(places), start, self.loss.setting
        )
