"""Exact fits for losses with kinks.

Descend on the loss with its kinks rounded off. Then keep the rows near a kink, hold the others on
their side, solve that small problem exactly, and check in one pass that no held row has crossed.
"""

import math
from collections.abc import Callable, Generator, Iterator
from typing import TYPE_CHECKING

import numpy as np

from anyloss.descent import Iterate, Outcome, Stop
from anyloss.fitting import near_rows, starting
from anyloss.fitting.medians import median, quantile
from anyloss.fitting.near_rows import Holding
from anyloss.fitting.newton import NO_MINIMUM, Newton
from anyloss.fitting.objective import Objective, curves_of
from anyloss.fitting.penalty import Penalty
from anyloss.fitting.rounding import Rounded, Smooth
from anyloss.rows import Block, Rows
from anyloss.rows.block import joined
from anyloss.rows.table import scrambled

if TYPE_CHECKING:
    from anyloss.losses import Loss

_MAX_NARROWINGS = 7
_MAX_SOLVES = 50


class Kinked:
    def __init__(self, loss: "Loss", newton: Newton) -> None:
        self.loss, self.newton, self.geometry = loss, newton, newton.geometry
        self.width: float | None = None
        self._solved: tuple[Holding, Block, np.ndarray] | None = None

    def steps(self, penalty: Penalty, tol: float) -> Iterator[Iterate]:
        rows, m = self.geometry.rows, len(self.newton.theta)
        # A rounded fit is off by about sqrt(m/n) of the residuals' spread.
        wanted = max(60 * m, 1.5 * math.sqrt(rows.n * m), 500)
        if 4 * wanted < rows.n and self.geometry.is_small:
            yield starting.iterate(rows, self.loss, penalty, self.newton.theta)
        while 4 * wanted < rows.n:
            share = wanted / rows.n
            self._narrow(penalty, share)
            if self.geometry.sample is not rows:
                reached = self.newton.settle(self._rounded(rows, penalty), share**2 / 30)
                yield reached._replace(gap=math.nan)
            if (yield from self._exactly(penalty, tol, share)):
                return
            wanted *= 2
            self.width = self.width and self.width / 2
        yield from self._exactly(penalty, tol, 1.0)

    def slopes(self) -> np.ndarray:
        """Each row's weight times its slope at the minimum. On a kink, the slope that balances."""
        assert self._solved is not None
        holding, near, exact = self._solved
        loss, theta = self.loss, self.newton.theta

        def held(block: Block) -> np.ndarray:
            r = block.residual(theta)
            smooth = Smooth.of(loss, block).value_and_slope(r)[1]
            return block.weighted(smooth + holding.slopes(block, r))

        slopes = self.geometry.rows.vector(held)
        slopes[near.places] += near.weighted(exact - holding.slopes(near, near.y))
        return slopes

    def _rounded(self, rows: Rows, penalty: Penalty) -> Objective:
        loss, width = self.loss, self.width
        assert width is not None
        return Objective(rows, lambda block: Rounded(Smooth.of(loss, block), width), penalty)

    def _distances(self) -> np.ndarray:
        """From each row of the sample to its nearest kink, for the rows that have one."""
        look = self.geometry.look
        distances = Smooth.of(self.loss, look).distance(look.residual(self.newton.theta))
        finite = distances[np.isfinite(distances)]
        return finite if len(finite) else np.array([self.geometry.unit])

    def _narrow(self, penalty: Penalty, share: float) -> None:
        """Fit the sample with ever narrower rounding, until that covers `share` of the rows."""
        sample, newton = self.geometry.sample, self.newton
        own = sample is self.geometry.rows
        goal = share if own else max(share, min(30 * len(newton.theta) / sample.n, 0.5), 0.1)
        least = 1e3 * near_rows.rounding(self.geometry, newton.theta)
        width = self.width or median(self._distances())
        covered, stalls = 1.0, 0
        while True:
            self.width = max(width, least)
            newton.settle(self._rounded(sample, penalty), goal**2 / 30)
            distances = self._distances()
            covered, before = float(np.mean(distances <= self.width)), covered
            stalls += covered > 0.7 * before  # as when many rows lie exactly on a kink
            if covered <= 1.3 * goal or stalls >= _MAX_NARROWINGS or width <= least:
                break
            width = min(width * max(goal / covered, 0.2), median(distances))
            least = 1e3 * near_rows.rounding(self.geometry, newton.theta)
        if not own:
            newton.measure(self._rounded(sample, penalty))
            if covered <= 1.3 * goal:
                self.width *= min(0.7 * share / max(covered, share), 1.0)

    def _exactly(
        self, penalty: Penalty, tol: float, share: float
    ) -> Generator[Iterate, None, bool]:
        """Solve on about `share` of the rows. Returns whether they were enough."""
        geometry, loss, theta = self.geometry, self.loss, self.newton.theta
        holding = Holding(loss, theta, self.width or math.inf)
        value, gradient, near = near_rows.gather(geometry, holding, theta, self._chooser(share))
        value += penalty.value(theta)
        if not np.isfinite(value + gradient.sum()):
            raise Objective(geometry.rows, curves_of(loss), penalty).undefined(theta)
        if share == 1:
            yield Iterate(theta, value, math.nan)
        smooth = Objective(geometry.rows, lambda block: Smooth.of(loss, block), penalty)
        hessian = (
            np.zeros((len(theta),) * 2) if loss.cost.is_polygonal else smooth.hessian(theta)[0]
        )
        refined = False
        for _ in range(_MAX_SOLVES):
            step = near_rows.solve(geometry, holding, near, theta, (gradient, hessian), penalty)
            if refined and step.gap == math.inf:
                return True
            far = geometry.size(step.theta - theta) > 1e8 * (geometry.unit + geometry.size(theta))
            if share == 1 and far and step.gap == math.inf and loss.cost.is_polygonal:
                raise Stop(Outcome.NO_MINIMUM, NO_MINIMUM)
            if share < 1 and self._crossing(holding, step.theta) > 3 * share:
                return False
            target = step.theta
            reached, shortfall, crossed = near_rows.verify(geometry, holding, target, near)
            if len(crossed):
                near = joined([near, crossed])
                if len(near) > 4 * share * geometry.rows.n:
                    return False
                if shortfall > tol * abs(value) or not step.gap < math.inf:
                    continue
            elif step.gap == math.inf and share < 1:
                return False
            for _ in range(40):  # the quadratic model of a curved loss may overshoot
                if (
                    reached + penalty.value(target) <= value + 1e-12 * abs(value)
                    or not hessian.any()
                ):
                    break
                target = penalty.feasible((theta + target) / 2)
                reached = near_rows.verify(geometry, holding, target, near)[0]
            moved = geometry.size(target - theta)
            theta = self.newton.theta = target
            value = reached + penalty.value(theta)
            self._solved = holding, near.take(slice(len(step.slopes))), step.slopes
            left = step.gap + shortfall
            if not loss.cost.is_polygonal and moved > near_rows.rounding(geometry, theta):
                left += abs(step.decrease)
            gap = left / abs(value) if value else math.inf if left else 0.0
            yield Iterate(theta, value, gap)
            # A long step leaves rounding in proportion, which a second one removes.
            precise = max(median(self._distances()), near_rows.rounding(geometry, theta))
            if gap <= tol and (refined or moved <= 1e3 * precise):
                return True
            refined = gap <= tol
            if not loss.cost.is_polygonal:
                gradient = near_rows.gather(geometry, holding, theta, lambda b, r: r != r)[1]
                hessian = smooth.hessian(theta)[0]
        return share == 1

    def _crossing(self, holding: Holding, theta: np.ndarray) -> float:
        """The share of the sample that `theta` takes across a kink."""
        look, least = self.geometry.look, near_rows.rounding(self.geometry, theta)
        return float(np.mean(holding.shortfall(look, look.residual(theta), least) > 0))

    def _chooser(self, share: float) -> Callable[[Block, np.ndarray], np.ndarray]:
        if share == 1:
            return lambda block, r: np.ones(len(r), bool)
        loss, heavy, distances = self.loss, self.geometry.heavy, self._distances()
        radius = max(self.width or 0.0, quantile(distances, share * len(distances)))
        # Rows that lie on a kink together can be far too many. Some of them speak for the rest.
        chance = 2 * share / max(float(np.mean(distances <= radius)), share)

        def choose(block: Block, r: np.ndarray) -> np.ndarray:
            near = Smooth.of(loss, block).distance(r) <= radius
            if chance < 1:
                near &= scrambled(block.places, 2) < chance
            if heavy is not None and len(block):
                places = block.places
                first, last = np.searchsorted(heavy, [places[0], places[-1] + 1])
                near[np.searchsorted(places, heavy[first:last])] = True
            return near

        return choose
