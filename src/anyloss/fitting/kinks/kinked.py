"""Exact fits for losses with kinks.

Descend on the loss with its kinks rounded off. Then keep the rows near a kink, hold the others on
their side, solve that small problem exactly, and check in one pass that no held row has crossed.
"""

import math
from collections.abc import Generator, Iterator
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from anyloss.descent import Iterate, Outcome, Stop, last
from anyloss.fitting import starting
from anyloss.fitting.kinks import near_rows
from anyloss.fitting.kinks.exact import Small
from anyloss.fitting.kinks.near_rows import Holding, Nearness
from anyloss.fitting.kinks.rounding import Rounded, Smooth
from anyloss.fitting.medians import median, quantile
from anyloss.fitting.objective import Objective, curves_of, mean_loss
from anyloss.fitting.penalty import Penalty
from anyloss.fitting.smooth.newton import NO_MINIMUM, Newton
from anyloss.rows import Block, Rows
from anyloss.rows.block import joined

if TYPE_CHECKING:
    from anyloss.losses import Loss

_MAX_NARROWINGS = 7
_MAX_SOLVES = 50
_PIVOTED_WHOLE = 2**17  # rows times columns squared, which are pivoted faster than they are cut
_CUT_FROM = 3.5  # times the rows wanted; a shorter table is solved whole


class Kinked:
    def __init__(self, loss: "Loss", newton: Newton) -> None:
        self.loss, self.newton, self.geometry = loss, newton, newton.geometry
        self.width: float | None = None
        self._solved: tuple[Holding, Block, np.ndarray] | None = None

    def steps(self, penalty: Penalty, tol: float) -> Iterator[Iterate]:
        rows, m = self.geometry.rows, len(self.newton.theta)
        # A rounded fit is off by about sqrt(m/n) of the residuals' spread.
        wanted = max(25 * m, 1.5 * math.sqrt(rows.n * m), 400)
        if (
            self.loss.cost.is_polygonal
            and not penalty.has_ridge
            and m * m * rows.n <= _PIVOTED_WHOLE
        ):
            wanted = rows.n
        if _CUT_FROM * wanted < rows.n and self.geometry.is_small:
            yield starting.iterate(rows, self.loss, penalty, self.newton.theta)
        if self.width:  # the last solve left it too narrow for a new penalty, and for the sample
            distances = self._distances()
            self.width = quantile(distances, 0.12 * len(distances))
        while _CUT_FROM * wanted < rows.n:
            share = wanted / rows.n
            self._narrow(penalty, share)
            if self.geometry.sample is not rows:
                rounded = self._rounded(rows, penalty)
                start = starting.defined(self.geometry, rounded, self.newton.theta, insist=True)
                self.newton.theta = start.theta
                reached = last(self.newton.steps(rounded, 4 * share**2 / m, start))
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
        slopes = self.geometry.rows.vector(
            lambda b: b.weighted(Smooth.of(loss, b).slope(b.residual(theta)) + holding.slopes(b))
        )
        slopes[near.places] += near.weighted(exact - holding.slopes(near))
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
        least = 1e3 * self.geometry.rounding(newton.theta)
        width = self.width or median(self._distances())
        covered, stalls = 1.0, 0
        while True:
            self.width = max(width, least)
            last(newton.steps(self._rounded(sample, penalty), goal**2 / 30))
            distances = self._distances()
            covered, before = float(np.mean(distances <= self.width)), covered
            stalls += covered > 0.7 * before  # as when many rows lie exactly on a kink
            if covered <= 1.3 * goal or stalls >= _MAX_NARROWINGS or width <= least:
                break
            width = min(width * max(goal / covered, 0.2), median(distances))
            least = 1e3 * self.geometry.rounding(newton.theta)
        if not own:
            newton.measure(self._rounded(sample, penalty))
            if covered <= 1.3 * goal:
                self.width *= min(0.7 * share / max(covered, share), 1.0)

    def _exactly(
        self, penalty: Penalty, tol: float, share: float
    ) -> Generator[Iterate, None, bool]:
        """Solve on about `share` of the rows. Returns whether they were enough."""
        geometry, loss, theta = self.geometry, self.loss, self.newton.theta
        holding, straight = Holding(loss, theta, self.width or math.inf), loss.cost.is_polygonal
        nearness = self._nearness(share)
        value, gradient, near = near_rows.gather(geometry, holding, theta, nearness)
        value += penalty.value(theta)
        if not np.isfinite(value + gradient.sum()):
            raise Objective(geometry.rows, curves_of(loss), penalty).undefined(theta)
        if share == 1:
            yield Iterate(theta, value, math.nan)
        hessian, refined, damping = self._hessian(theta, penalty, 0.0), False, 0.0
        for attempt in range(_MAX_SOLVES):
            step = Small(geometry, holding, near, theta, gradient, hessian, penalty).solve(attempt)
            if step.gap == math.inf and refined:
                return True
            if (
                step.gap == math.inf
                and share == 1
                and straight
                and self._is_endless(step.theta, penalty)
            ):
                raise Stop(Outcome.NO_MINIMUM, NO_MINIMUM)
            if share < 1 and self._crossing(holding, step.theta) > 3 * share:
                return False
            target, reached, shortfall = step.theta, self._value(step.theta, penalty), 0.0
            if refined and straight and reached > value + 1e-14 * abs(value):
                return True
            # If the objective fell by all that was promised, no held row can have crossed.
            as_promised = reached <= value - step.decrease + 1e-14 * abs(value)
            if share < 1 and not (as_promised and straight and nearness.chance >= 1):
                shortfall, crossed = near_rows.crossings(geometry, holding, target, near)
                near = joined([near, crossed])
                if len(near) > 5 * share * geometry.rows.n + len(nearness.heavy):
                    return False
                if len(crossed) and (shortfall > tol * abs(value) or step.gap == math.inf):
                    continue
            if share < 1 and step.gap == math.inf:
                return False
            moved, least = geometry.size(target - theta), 2 * geometry.rounding(theta)
            if not straight:
                target, reached, halvings = self._shortened(target, reached, value, penalty)
                damping = max(10 * damping, 0.01) if halvings > 1 else damping / 10
            self.newton.theta, theta, value = target, target, reached
            self._solved = holding, near.take(slice(len(step.slopes))), step.slopes
            left = step.gap + shortfall + (0 if straight or moved <= least else abs(step.decrease))
            gap = left / abs(value) if value else math.inf if left else 0.0
            yield Iterate(theta, value, gap)
            # A long step leaves rounding in proportion, which a second one removes.
            if gap <= tol and (refined or moved <= 1e3 * max(median(self._distances()), least)):
                return True
            refined = gap <= tol
            if not straight:
                gradient = near_rows.gather(geometry, holding, theta, lambda b, r: r != r)[1]
                hessian = self._hessian(theta, penalty, damping)
        return share == 1

    def _value(self, theta: np.ndarray, penalty: Penalty) -> float:
        return mean_loss(self.geometry.rows, self.loss, theta) + penalty.value(theta)

    def _shortened(
        self, target: np.ndarray, reached: float, value: float, penalty: Penalty
    ) -> tuple[np.ndarray, float, int]:
        """Halve a step until it goes no higher than `value`: a quadratic model may overshoot."""
        theta = self.newton.theta
        for halvings in range(20):
            if reached <= value + 1e-12 * abs(value):
                return target, reached, halvings
            target = penalty.feasible((theta + target) / 2)
            reached = self._value(target, penalty)
        return theta, value, 20

    def _hessian(self, theta: np.ndarray, penalty: Penalty, damping: float) -> np.ndarray | None:
        """That of the loss's smooth part, and a share of what its kinks amount to from afar."""
        if self.loss.cost.is_polygonal:
            return None
        geometry, smooth = self.geometry, partial(Smooth.of, self.loss)
        assert geometry.plain is not None
        size = sum(float(np.mean(kink.size)) for kink in smooth(geometry.look).kinks)
        level = size / (self._distances().mean() + geometry.rounding(theta))
        hessian = Objective(geometry.rows, smooth, penalty).hessian(theta)[0]
        return hessian + damping * level * geometry.plain.matrix

    def _is_endless(self, target: np.ndarray, penalty: Penalty) -> bool:
        """Whether the step is a very long one, and the objective is still falling beyond it."""
        geometry, theta = self.geometry, self.newton.theta
        if geometry.size(target - theta) <= 1e8 * (geometry.unit + geometry.size(theta)):
            return False
        beyond = penalty.feasible(theta + 1e4 * (target - theta))
        return self._value(beyond, penalty) < self._value(target, penalty)

    def _crossing(self, holding: Holding, theta: np.ndarray) -> float:
        """The share of the sample that `theta` takes across a kink."""
        least = 2 * self.geometry.rounding(theta)
        return float(np.mean(holding.shortfall(self.geometry.look, theta, least) > 0))

    def _nearness(self, share: float) -> Nearness:
        if share == 1:
            return Nearness(self.loss, math.inf, 1.0, np.zeros(0, int))
        distances, heavy, plain = self._distances(), self.geometry.heavy, self.geometry.plain
        radius = max(self.width or 0.0, quantile(distances, share * len(distances)))
        chance = 2 * share / max(float(np.mean(distances <= radius)), share)
        if heavy is None or plain is None or plain.root is None:
            return Nearness(self.loss, radius, chance, np.zeros(0, int))
        # A row's residual is as uncertain as its leverage is high.
        rows = self.geometry.look.take(slice(len(self.geometry.look) - len(heavy), None))
        leverage = np.mean(rows.times(plain.root.T) ** 2, axis=1)
        distances = Smooth.of(self.loss, rows).distance(rows.residual(self.newton.theta))
        return Nearness(self.loss, radius, chance, heavy[distances <= radius * leverage])
