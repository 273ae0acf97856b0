"""Exact fits for losses with kinks.

Descend on the loss with its kinks rounded off. Then keep the rows near a kink, hold the others on
their side, solve that reduced problem exactly, and check in one pass that no held row has crossed.
"""

import math
from collections.abc import Callable, Generator, Iterator
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from anyloss.errors import InputError
from anyloss.problem.dependencies import factor_of
from anyloss.problem.geometry import Geometry
from anyloss.problem.losses import resolve
from anyloss.problem.medians import median, quantile
from anyloss.problem.objective import as_share
from anyloss.problem.passes import Applied, change, curvatures, mean_loss, undefined
from anyloss.problem.penalty import Penalty
from anyloss.problem.problem import Problem
from anyloss.problem.row_objective import RowObjective
from anyloss.problem.survey import MAX_BORDER, MAX_FACTORED
from anyloss.problem.typical import WILD
from anyloss.rows import Block, Gram
from anyloss.rows.block import joined
from anyloss.solvers import starting
from anyloss.solvers.continuation import by_newton, continuation
from anyloss.solvers.kinks import near_rows
from anyloss.solvers.kinks.near_rows import Nearness, Sides
from anyloss.solvers.kinks.reduced import Minimum, ReducedProblem
from anyloss.solvers.kinks.rounding import Narrowing, Rounded, Split, distances
from anyloss.solvers.loop import Iterate, NoMinimum, last
from anyloss.solvers.newton import Estimate, State, newton, with_hessian
from anyloss.solvers.solver import Surveyed

_MAX_SOLVES = 50
_FEWEST_NEAR = 1000  # rows; fewer take the interior-point method no less time
_NEAR_A_PARAMETER = 25  # rows; with fewer, some direction is often left without any
_NEAR_MARGIN = 1.5  # a rounded fit is off by about sqrt(m/n) of the residuals' scale
_ROUNDED_OF_NEAR = 0.7  # so that the near rows include all those within the rounding
_ROUNDED_A_PARAMETER = 30  # rows of a sample, if its Hessian is to guide the table's
_LEAST_ROUNDED = 0.1  # of a sample, for the same reason
_CUT_FROM = 3.5  # times the rows wanted; a shorter table is solved whole
_MAX_CROSSING = 3  # times the near rows; if more of the others cross, the near ones were too few
_LONG = 1e3  # typical residuals; a longer step leaves rounding, which a second one removes
_MAX_HALVINGS = 20
_ROUNDOFF = 1e-14  # of a mean loss


class _Checked(NamedTuple):
    """A reduced problem's minimum, the rows that are near by now, and the whole table's objective
    and duality gap there."""

    found: Minimum
    near: Block
    value: float
    left: float


class Kinked(Surveyed):
    def __init__(self, problem: Problem, geometry: Geometry) -> None:
        if geometry.gram is None:
            raise InputError(
                f"A loss with kinks takes at most {MAX_FACTORED:,} columns beside the levels of "
                f"its largest category, and {MAX_BORDER:,} of those columns times those levels. "
                f"This fit has {problem.rows.p:,} in all. Add or raise l1, or use a smooth loss "
                "such as huber."
            )
        super().__init__(problem, geometry)
        self._is_convex = problem.loss.is_convex(geometry.sample_block)
        self._width: float | None = None
        self._estimate = Estimate()
        self._solved: tuple[Sides, Block, np.ndarray] | None = None

    def descent(self, penalty: Penalty, tol: float, polish_tol: float) -> Iterator[Iterate]:
        geometry, loss, m = self.geometry, self.loss, len(self.theta)
        rows = geometry.rows
        if self._is_new and self.problem.start is None:
            self.theta = self._own_start(penalty, tol)
        wanted = max(_NEAR_A_PARAMETER * m, _NEAR_MARGIN * math.sqrt(rows.n * m), _FEWEST_NEAR)
        if _CUT_FROM * wanted < rows.n and geometry.is_small:
            yield Iterate(self.theta, self._value(self.theta, penalty), math.nan)
        if self._width:  # the last solve left it too narrow for a new penalty, and for the sample
            apart = distances(geometry, loss, self.theta)
            self._width = quantile(apart, _LEAST_ROUNDED * len(apart))
        while _CUT_FROM * wanted < rows.n:
            yield from self._rounded(penalty, wanted / rows.n)
            if (yield from self._exactly(penalty, tol, self._nearness(wanted / rows.n))):
                return
            wanted *= 2
            self._width = self._width and self._width / 2
        # Wild rows are still held if they can be, since their size would swamp the others' digits.
        tame = WILD * max(self._typical(self.theta), geometry.typical.unit)
        if not (yield from self._exactly(penalty, tol, Nearness(tame, tame))):
            yield from self._exactly(penalty, tol, Nearness(math.inf, math.inf))

    def slopes(self) -> np.ndarray:
        """On a kink, a row has the slope that balances the others."""
        assert self._solved is not None
        (sides, near, exact), loss, theta = self._solved, self.loss, self.theta

        def held(block: Block) -> np.ndarray:
            smooth = Split.of(loss, block).slope(loss.argument(block, theta))
            return block.weighted(smooth + sides.slopes(block))

        slopes = self.geometry.rows.vector(held)
        slopes[near.places] += near.weighted(exact - sides.slopes(near))
        return slopes

    def _own_start(self, penalty: Penalty, tol: float) -> np.ndarray:
        geometry, loss = self.geometry, self.loss
        objective = RowObjective(geometry, geometry.rows, loss, penalty, self._is_convex)
        theta = starting.own_start(objective, loss)
        if self._is_convex or not loss.is_residual_only:
            return theta
        # Such a loss has a local minimum at nearly every vertex, so it matters which is the first.
        convex = Kinked(replace(self.problem, loss=resolve("absolute")), geometry)
        last(convex.steps(penalty, tol))
        return (
            theta if change(geometry.rows, loss, penalty, convex.theta, theta) < 0 else convex.theta
        )

    def _rounded(self, penalty: Penalty, share: float) -> Iterator[Iterate]:
        """Fit with rounding that covers about `share` of the rows: first the sample, then all."""
        geometry, loss, m = self.geometry, self.loss, len(self.theta)
        goal = share
        if geometry.is_sampled:
            goal = max(
                share, min(_ROUNDED_A_PARAMETER * m / geometry.sample.n, 0.5), _LEAST_ROUNDED
            )
        schedule = Narrowing(geometry, loss, goal, self.theta, self._width)
        on_sample = RowObjective(geometry, geometry.sample, schedule.loss, penalty)
        state = last(
            continuation(by_newton(on_sample), schedule, State(self.theta, estimate=self._estimate))
        )
        width = schedule.width
        if geometry.is_sampled:
            start = with_hessian(replace(on_sample, loss=schedule.loss), state)
            if schedule.is_met:
                width *= min(_ROUNDED_OF_NEAR * share / max(schedule.covered, share), 1.0)
            objective = RowObjective(geometry, geometry.rows, Rounded(loss, width), penalty)
            # A gap of g leaves residuals about sqrt(g) of their scale off, which must be small
            # beside the band of near rows, in each of m directions.
            state = last(newton(objective, start, 4 * share**2 / m))
        # Rounding the kinks of a loss that is not convex may move its minima anywhere.
        if not self._is_convex and change(geometry.rows, loss, penalty, self.theta, state.x) > 0:
            self._width = None
            return
        self.theta, self._width, self._estimate = state.x, width, state.estimate
        if geometry.is_sampled:
            yield replace(state, gap=math.nan)

    def _exactly(
        self, penalty: Penalty, tol: float, nearness: Nearness
    ) -> Generator[Iterate, None, bool]:
        """Solve on the near rows. Returns False if they were too few.

        One solve does for a polygonal loss. With a smooth part, each is a step of Newton's method.
        """
        geometry, loss, theta = self.geometry, self.loss, self.theta
        sides, is_polygonal = Sides(loss, theta, nearness.width), loss.cost.is_polygonal
        value, gradient, near = near_rows.gather(geometry, sides, theta, nearness)
        value += penalty.value(theta)
        if not np.isfinite(value + gradient.sum()):
            raise undefined(geometry.rows, loss, theta)
        if nearness.share == 1:
            yield Iterate(theta, value, math.nan)
        hessian, is_refining, damping = self._hessian(theta, 0.0), False, 0.0
        gap = math.inf
        for _ in range(_MAX_SOLVES):
            pose = partial(
                ReducedProblem,
                geometry,
                sides,
                theta=theta,
                gradient=gradient,
                hessian=hessian,
                penalty=penalty,
            )
            checked = self._until_no_row_crosses(pose, sides, near, nearness, value, penalty, tol)
            if checked is None or (is_refining and checked.left == math.inf):
                return is_refining
            found, near, value, left = checked
            target, is_exact = found.theta, is_polygonal and left < math.inf
            moved, least = geometry.size(target - theta), 2 * geometry.roundoff(theta)
            if not is_exact:
                if is_polygonal and self._is_endless(target, penalty):
                    raise NoMinimum
                left += abs(found.decrease) if moved > least else 0.0
                target, halvings = self._shortened(target, penalty)
                value = self._value(target, penalty) if halvings else value
                damping = max(10 * damping, 0.01) if halvings > 1 else damping / 10
            is_stuck, theta = target is self.theta or moved <= least, target
            self._solved = sides, near.take(slice(len(found.slopes))), found.slopes
            gap, before = as_share(left, self._magnitude(value)), gap
            is_stuck |= is_exact and not gap < before / 2  # what is left is the method's rounding
            yield Iterate(theta, value, gap)
            if is_stuck or (gap <= tol and (is_refining or moved <= _LONG * self._typical(theta))):
                return True
            is_refining = gap <= tol
            if not is_polygonal:
                gradient = near_rows.gradient(geometry, sides, theta)
                hessian = self._hessian(theta, damping)
        return nearness.share == 1

    def _until_no_row_crosses(
        self,
        pose: Callable[[Block], ReducedProblem],
        sides: Sides,
        near: Block,
        nearness: Nearness,
        before: float,
        penalty: Penalty,
        tol: float,
    ) -> _Checked | None:
        """Solve, add the held rows that have crossed their kinks, and solve again. It is None if
        too many cross. `before` is the objective where the problem is posed."""
        geometry, share, n = self.geometry, nearness.share, self.geometry.rows.n
        allowed, roundoff = tol * self._magnitude(before), _ROUNDOFF * abs(before)
        # If the objective falls by all that was promised, no held row can have crossed.
        may_skip_pass = self.loss.cost.is_polygonal and roundoff <= allowed and nearness.chance >= 1
        for _ in range(_MAX_SOLVES):
            found = pose(near).solve()
            if share < 1 and self._crossing_share(sides, found.theta) > _MAX_CROSSING * share:
                return None
            value, is_found = self._value(found.theta, penalty), found.gap < math.inf
            is_as_promised = is_found and value <= before - found.decrease + roundoff
            if len(near) >= n or (may_skip_pass and is_as_promised):
                return _Checked(found, near, value, found.gap)
            shortfall, crossed = near_rows.crossings(geometry, sides, found.theta, near)
            near = joined([near, crossed])
            if len(near) > (2 + _MAX_CROSSING) * share * n + len(geometry.high_leverage):
                return None
            if not len(crossed) or (is_found and shortfall <= allowed):
                return _Checked(found, near, value, found.gap + shortfall) if is_found else None
        return None

    def _value(self, theta: np.ndarray, penalty: Penalty) -> float:
        return mean_loss(self.geometry.rows, self.loss, theta) + penalty.value(theta)

    def _typical(self, theta: np.ndarray) -> float:
        """A row's distance from its kink."""
        apart = distances(self.geometry, self.loss, theta)
        return max(median(apart), 2 * self.geometry.roundoff(theta))

    def _magnitude(self, value: float) -> float:
        """What the gap is a share of: the objective, unless wild rows have swollen it."""
        size = WILD * self._kink_size() or math.inf
        if abs(value) <= (most := size * self.geometry.typical.unit):
            return abs(value)
        return min(abs(value), max(most, size * self._typical(self.theta)))

    def _kink_size(self) -> float:
        kinks = Split.of(self.loss, self.geometry.sample_block).kinks
        return sum(float(np.mean(kink.size)) for kink in kinks)

    def _shortened(self, target: np.ndarray, penalty: Penalty) -> tuple[np.ndarray, int]:
        """Halve a step until it does not go uphill, as a quadratic model may lead it to."""
        geometry, theta = self.geometry, self.theta
        rounding = self._kink_size() * geometry.roundoff(theta)
        for halvings in range(_MAX_HALVINGS):
            if change(geometry.rows, self.loss, penalty, theta, target) <= rounding:
                return target, halvings
            target = penalty.feasible((theta + target) / 2)
        return theta, _MAX_HALVINGS

    def _hessian(self, theta: np.ndarray, damping: float) -> Gram | None:
        """That of the loss's smooth part, and a share of what its kinks amount to from afar."""
        geometry, loss, found = self.geometry, self.loss, self.geometry.dependencies
        if loss.cost.is_polygonal:
            return None
        assert geometry.gram is not None

        def terms(block: Block) -> tuple[Gram]:
            smooth = Applied(Split.of(loss, block), loss.argument(block, theta))
            return (found.gram(block.matrix, curvatures(smooth, block)),)

        (hessian,) = geometry.rows.mean(terms, tall=True)
        return hessian + geometry.gram * (damping * self._kink_size() / self._typical(theta))

    def _is_endless(self, target: np.ndarray, penalty: Penalty) -> bool:
        """Whether the step is a very long one, and the objective is still falling beyond it."""
        geometry, theta = self.geometry, self.theta
        if geometry.size(target - theta) <= 1e8 * (geometry.typical.unit + geometry.size(theta)):
            return False
        beyond = penalty.feasible(theta + 1e4 * (target - theta))
        return change(geometry.rows, self.loss, penalty, target, beyond) < 0

    def _crossing_share(self, sides: Sides, theta: np.ndarray) -> float:
        """The share of the sample block that `theta` takes across a kink."""
        least = 2 * self.geometry.roundoff(theta)
        return float(np.mean(sides.shortfall(self.geometry.sample_block, theta, least) > 0))

    def _nearness(self, share: float) -> Nearness:
        geometry, loss, theta = self.geometry, self.loss, self.theta
        apart = distances(geometry, loss, theta)
        radius = max(self._width or 0.0, quantile(apart, share * len(apart)))
        chance = 2 * share / max(np.count_nonzero(apart <= radius) / len(apart), share)
        nearness = Nearness(radius, self._width or radius, share, chance)
        if not len(geometry.high_leverage):
            return nearness
        # A row's residual is as uncertain as its leverage is high.
        assert geometry.curvature is not None
        high_leverage = geometry.sample_block.take(
            slice(len(geometry.sample_block) - len(geometry.high_leverage), None)
        )
        leverage = factor_of(geometry.curvature).leverage(
            geometry.dependencies.applied(high_leverage.matrix)
        )
        apart = Split.of(loss, high_leverage).distance(loss.argument(high_leverage, theta))
        return replace(
            nearness,
            high_leverage=geometry.high_leverage[~(apart > radius * leverage / len(theta))],
        )
