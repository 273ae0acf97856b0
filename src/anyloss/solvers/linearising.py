"""A prediction that is not linear in the model: Gauss-Newton, with the user's own loss.

Each round replaces the prediction by its tangent, and hands that linear problem to the engine. So
kinks, thresholds and penalties need no code of their own here. The minimum is a local one.
"""

import math
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import count

import numpy as np

from anyloss.keys import OFFSET
from anyloss.problem.geometry import MAX_HELD, Geometry
from anyloss.problem.links import IDENTITY, LINKS
from anyloss.problem.losses import Loss
from anyloss.problem.objective import Point, as_share
from anyloss.problem.passes import change
from anyloss.problem.penalty import Penalty
from anyloss.problem.problem import Problem
from anyloss.problem.row_objective import RowObjective
from anyloss.rows import Block, Rows, materialised
from anyloss.rows.arrays import Positions
from anyloss.solvers import separation, starting
from anyloss.solvers.continuation import continuation
from anyloss.solvers.loop import Iterate, NoMinimum, last
from anyloss.solvers.newton import State, seems_endless
from anyloss.solvers.solver import Solver, SolverFor, Surveyed
from anyloss.solvers.starting import ROUGH
from anyloss.solvers.threshold import Threshold

_POOR, _GOOD = 0.25, 0.75  # shares of the promised decrease, as in any trust-region method
_AMPLE = 1.25  # a step that gains this much more than it promised may be worth doubling
_LEAST_STIFFNESS = 1e-6
_MAX_MOVE = 5.0  # of eta in one step; no tangent says anything of what lies further off
_MAX_TRIALS = 60


class Linearising(Surveyed):
    def __init__(self, problem: Problem, geometry: Geometry, solver_for: SolverFor) -> None:
        super().__init__(problem, geometry)
        self._solver_for, self._threshold = solver_for, problem.threshold
        self._stiffness = 0.0
        self._solved: tuple[Solver, np.ndarray] | None = None  # the last round's, and its model

    def descent(self, penalty: Penalty, tol: float, polish_tol: float) -> Iterator[Iterate]:
        geometry, loss, state = self.geometry, self.problem.loss, State(self.theta)
        if self._is_new and self.problem.start is None:
            state = self._own_start(penalty)
        method = partial(self._rounds, geometry.rows, penalty)
        if not loss.tuning:
            yield from method(loss, state, polish_tol)
            return
        schedule = Threshold(geometry, geometry.rows, loss, polish_tol, state.x, self._threshold)
        for reached in continuation(method, schedule, state):
            self._threshold, self.loss = schedule.value, schedule.loss
            yield reached

    def slopes(self) -> np.ndarray:
        assert self._solved is not None
        (solver, theta), link = self._solved, LINKS[self.loss.link]
        return solver.slopes() * self.geometry.rows.vector(lambda b: link.slope(b.eta(theta)))

    def separated(self, penalty: Penalty) -> np.ndarray | None:
        found = separation.at_edge(self.geometry, self.loss, self.theta, self._held(penalty))
        return found if found.any() else super().separated(penalty)

    def _own_start(self, penalty: Penalty) -> State:
        geometry, loss = self.geometry, self.problem.loss
        state = State(
            starting.own_start(RowObjective(geometry, geometry.rows, loss, penalty), loss)
        )
        if not (unlinked := loss.with_link(IDENTITY)).is_residual_only or unlinked.is_convex():
            return state
        return starting.resistant(
            geometry, penalty, loss.link, state.x, lambda rows: partial(self._rounds, rows, penalty)
        )

    def _rounds(
        self, rows: Rows, penalty: Penalty, loss: Loss, start: State, tol: float
    ) -> Iterator[State]:
        """A step is limited by a ridge about its start (Levenberg-Marquardt). Its stiffness is the
        curvature that the tangent has been seen to leave out, as a share of the most that it
        can."""
        geometry, theta, gap = self.geometry, start.x, 1.0
        objective = RowObjective(geometry, rows, loss, penalty)
        for taken in count():
            point = objective.begin(theta)
            theta, metric = point.theta, _metric(objective, point.theta)
            tangent, stiffness = _tangent(rows, loss.link, theta), self._stiffness
            limited = penalty.tethered(stiffness * metric, theta) if stiffness else penalty
            solver = self._solver_for(
                Problem(tangent, loss.with_link(IDENTITY), False, limited, theta)
            )
            inner_tol = max(min(gap, ROUGH) ** 2, tol / 4)
            reached = last(solver.steps(limited, inner_tol, polish=False))
            self._solved = solver, theta

            promised = -change(tangent, solver.loss, penalty, theta, reached.x)
            share, target, ratio = _share(objective, point, reached.x, promised), None, 0.0
            gap = reached.gap + share
            if share and (gap > tol or stiffness):
                target, ratio = _searched(objective, theta, reached.x, promised)
            # A ridge that the step has not borne out may be hiding what is left.
            is_hidden = target is not None and stiffness and ratio >= _GOOD and gap <= ROUGH**2
            yield State(theta, point.value, math.nan if is_hidden else gap)
            if target is None and tol < reached.gap <= inner_tol:  # it was only solved too roughly
                continue
            if target is None or (gap <= tol and not is_hidden):
                return
            if seems_endless(objective, point, taken, gap):
                raise NoMinimum
            if ratio >= _GOOD:
                self._stiffness = stiffness / 4 if stiffness > _LEAST_STIFFNESS else 0.0
            elif not ratio >= _POOR:
                seen = (1 - ratio) * promised / (metric @ (reached.x - theta) ** 2)
                self._stiffness = max(min(seen, 0.5) if seen > 0 else 0.5, 2 * stiffness)
            theta = target


def _metric(objective: RowObjective, theta: np.ndarray) -> np.ndarray:
    """For each coefficient, the most curvature that a tangent can leave out: no link bends by more
    than its slope."""
    rows, loss = objective.rows, objective.loss
    return rows.mean(
        lambda b: (b.matrix.gram_diagonal(b.weighted(abs(loss.at(b, theta).slope()))),)
    )[0]


def _share(objective: RowObjective, point: Point, target: np.ndarray, decrease: float) -> float:
    """Of the objective. Wild rows and constants swell its value, and leave its slopes alone."""
    slope = math.sqrt(point.mean_squared_slope)
    rounding = objective.geometry.roundoff(point.theta)
    if decrease <= slope * rounding or objective.size(target - point.theta) <= 16 * rounding:
        return 0.0
    magnitude = min(abs(point.value), slope + objective.penalty.value(point.theta))
    return as_share(decrease, magnitude)


def _searched(
    objective: RowObjective, theta: np.ndarray, target: np.ndarray, promised: float
) -> tuple[np.ndarray | None, float]:
    """A lower point towards the target, if there is one; and the share of its promise that the
    first step tried has kept."""
    penalty, step = objective.penalty, target - theta

    def at(length: float) -> np.ndarray:
        return target if length == 1 else penalty.feasible(theta + length * step)

    def gain(length: float) -> float:
        return -change(objective.rows, objective.loss, penalty, theta, at(length))

    longest = _MAX_MOVE / max(float(abs(objective.geometry.sample_block.times(step)).max()), 1e-300)
    gained = gain(length := min(1.0, longest))
    ratio = gained / (length * promised)
    while ratio > _AMPLE and 2 * length <= longest and (further := gain(2 * length)) > gained:
        length, gained = 2 * length, further
    for _ in range(_MAX_TRIALS):
        if gained >= _POOR * min(length, 1) * promised:
            return at(length), ratio if longest >= 1 else min(ratio, 0.0)
        gained = gain(length := length / 2)
    return None, ratio


def _tangent(rows: Rows, link: str, theta: np.ndarray) -> Rows:
    """Rows whose eta is the prediction, to first order about `theta`. Their columns are its
    Jacobian, the intercept's included."""
    tangent = rows.view(partial(_tangent_block, link, theta), names=Positions(len(theta)))
    tangent = replace(tangent, size=rows.size + rows.n * (len(theta) - rows.p))
    return materialised(tangent) if rows.size <= MAX_HELD else tangent


def _tangent_block(link: str, theta: np.ndarray, block: Block) -> Block:
    eta = block.eta(theta)
    jacobian = block.matrix.scaled(LINKS[link].slope(eta))
    offset = LINKS[link].inverse(eta) - jacobian.times(theta)
    return replace(block, matrix=jacobian, data={**block.data, OFFSET: offset})
