"""A prediction that is not linear in the model: Gauss-Newton, with the user's own loss.

Each round replaces the prediction by its tangent, and hands that linear problem to the engine. So
kinks, thresholds and penalties need no code of their own here. The minimum is a local one.
"""

import math
from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from anyloss.problem.geometry import MAX_HELD, Geometry
from anyloss.problem.links import IDENTITY, LINKS
from anyloss.problem.losses import Loss, resolve
from anyloss.problem.passes import change, point_of, undefined
from anyloss.problem.penalty import Penalty
from anyloss.problem.problem import Problem
from anyloss.problem.row_objective import RowObjective
from anyloss.rows import Block, Rows, materialised
from anyloss.rows.arrays import Positions
from anyloss.solvers import starting
from anyloss.solvers.loop import Iterate, NoMinimum, last
from anyloss.solvers.solver import Solver, SolverFor, Surveyed

_ROUGH = 1e-4  # the gap that will do for a start
_POOR, _GOOD = 0.25, 0.75  # shares of the promised decrease, as in any trust-region method
_MAX_HALVINGS = 60
_MAX_ROUNDS = 200


class Linearising(Surveyed):
    def __init__(self, problem: Problem, geometry: Geometry, solver_for: SolverFor) -> None:
        super().__init__(problem, geometry)
        self._solver_for, self._threshold = solver_for, problem.threshold
        self._solved: tuple[Solver, np.ndarray] | None = None  # the last round's, and its model

    def descent(self, penalty: Penalty, tol: float, aim: float) -> Iterator[Iterate]:
        geometry, loss, theta = self.geometry, self.problem.loss, self.theta
        unlinked = loss.with_link(IDENTITY)
        needs_start = self._is_new and self.problem.start is None
        if needs_start and unlinked.is_uniform and not unlinked.is_convex():
            rows = starting.without_leverage(geometry.sample, geometry.glance)
            robust = resolve("huber").with_link(loss.link)
            theta = last(self._rounds(rows, robust, penalty, theta, _ROUGH, _ROUGH)).x
            self._threshold = None
        yield from self._rounds(geometry.rows, loss, penalty, theta, tol, aim)

    def slopes(self) -> np.ndarray:
        assert self._solved is not None
        (solver, theta), link = self._solved, LINKS[self.loss.link]
        return solver.slopes() * self.geometry.rows.vector(lambda b: link.slope(b.eta(theta)))

    def _rounds(
        self, rows: Rows, loss: Loss, penalty: Penalty, theta: np.ndarray, tol: float, aim: float
    ) -> Iterator[Iterate]:
        """A step is limited by a ridge about its start (Levenberg-Marquardt). That `stiffness` is
        the curvature which the tangent has been seen to leave out."""
        geometry, stiffness, gap = self.geometry, 0.0, 1.0
        for count in range(_MAX_ROUNDS):
            tangent = _tangent(rows, loss.link, theta)
            metric = _squared_lengths(tangent) if stiffness else np.zeros(len(theta))
            limited = penalty.tethered(stiffness * metric, theta) if stiffness else penalty
            linear = Problem(
                tangent, loss.with_link(IDENTITY), False, limited, theta, self._threshold
            )
            solver = self._solver_for(linear)
            reached = last(solver.steps(limited, max(min(gap, _ROUGH) ** 2, tol / 4), gap <= tol))
            self._solved, self._threshold = (solver, theta), solver.loss.setting
            self.loss = fitted = solver.loss.with_link(loss.link)

            point = point_of(rows, fitted, penalty, theta)
            if not point.is_finite:
                raise undefined(rows, fitted, theta)
            promised = -change(tangent, solver.loss, penalty, theta, reached.x)
            # Wild rows and constants swell the value, and leave the slopes alone.
            slope = math.sqrt(point.mean_squared_slope)
            magnitude = min(abs(point.value), slope + penalty.value(theta))
            is_lost = promised <= slope * geometry.rounding(theta)
            gap = reached.gap + (
                0.0 if is_lost else promised / magnitude if magnitude else math.inf
            )
            yield Iterate(theta, point.value, gap)
            if gap <= aim or is_lost:
                return
            if (
                count % 4 == 3
                and gap > 0.01
                and RowObjective(geometry, rows, fitted, penalty).is_endless(point)
            ):
                raise NoMinimum

            step = reached.x - theta
            gained = -change(rows, fitted, penalty, theta, reached.x)
            if gained >= _GOOD * promised:
                stiffness = 0.0 if gap > _ROUGH else stiffness / 4
            elif gap < _ROUGH and not gained >= _POOR * promised and math.isfinite(gained):
                metric = metric if stiffness else _squared_lengths(tangent)
                stiffness = max((promised - gained) / float(metric @ step**2), 2 * stiffness)
            for halvings in range(_MAX_HALVINGS):
                if gained >= _POOR * promised / 2**halvings:
                    theta = reached.x if not halvings else penalty.feasible(theta + step)
                    break
                step = step / 2
                gained = -change(rows, fitted, penalty, theta, penalty.feasible(theta + step))
            else:
                return


def _tangent(rows: Rows, link: str, theta: np.ndarray) -> Rows:
    """Rows whose eta is the prediction, to first order about `theta`. Their columns are its
    Jacobian, the intercept's included."""
    tangent = rows.view(partial(_tangent_block, link, theta), names=Positions(len(theta)))
    tangent = replace(tangent, size=rows.size + rows.n * (len(theta) - rows.p))
    return materialised(tangent) if rows.size <= MAX_HELD else tangent


def _tangent_block(link: str, theta: np.ndarray, block: Block) -> Block:
    eta = block.eta(theta)
    jacobian = block.matrix.scaled(LINKS[link].slope(eta))
    return replace(block, matrix=jacobian, offset=LINKS[link].inverse(eta) - jacobian.times(theta))


def _squared_lengths(rows: Rows) -> np.ndarray:
    return rows.mean(lambda block: (block.matrix.gram_diagonal(block.weights),))[0]
