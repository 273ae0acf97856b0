"""The automatic threshold: a fixed multiple of the robust scale of the fit's own residuals."""

import math
from collections.abc import Iterator
from typing import TYPE_CHECKING

from anyloss.descent import Iterate, last
from anyloss.fitting import starting
from anyloss.fitting.medians import median_residual
from anyloss.fitting.objective import Objective, curves_of, mean_loss
from anyloss.fitting.penalty import Penalty
from anyloss.fitting.smooth.newton import Newton
from anyloss.rows import Rows

if TYPE_CHECKING:
    from anyloss.losses import Loss

NORMAL_MEDIAN = 0.6745  # of abs(r), for unit standard deviation
_CAREFUL_FROM = 8  # rounds
_MAX_ROUNDS = 200


class Threshold:
    """Finds the threshold that its own fit implies, by the secant method.

    Each fit goes on from the last, and is only as exact as the threshold is so far.
    """

    def __init__(self, loss: "Loss", newton: Newton, guess: float | None = None) -> None:
        self._given, self.newton, self.value = loss, newton, guess

    @property
    def loss(self) -> "Loss":
        return self._given.with_setting(self.value) if self.value else self._given

    def steps(self, rows: Rows, penalty: Penalty, tol: float) -> Iterator[Iterate]:
        newton = self.newton
        tried = self.value or self._implied(rows, newton.geometry.rounding(newton.theta))
        if newton.geometry.is_small:
            yield starting.iterate(rows, self._given.with_setting(tried), penalty, newton.theta)
        low, high, change = 0.0, math.inf, 0.1
        before = None
        for count in range(_MAX_ROUNDS):
            careful = count >= _CAREFUL_FROM
            objective = Objective(rows, curves_of(self._given.with_setting(tried)), penalty)
            share = 0.0 if careful else 1e-3 if newton.geometry.is_small else 0.1
            reached = last(newton.steps(objective, max(share * min(change, 0.1) ** 2, tol / 4)))
            rounding = newton.geometry.rounding(newton.theta)
            self.value = implied = self._implied(rows, rounding)
            change = max(abs(implied - tried) - rounding, 0) / tried
            if careful:
                low, high = (tried, high) if implied > tried else (low, tried)
                if high < low * (1 + 1e-12):  # the scale jumps across its fixed point
                    self.value, change = tried, 0.0
            # A change in the threshold moves each slope by no more than itself.
            gap = (math.sqrt(reached.gap) + change) ** 2
            if gap <= tol or (careful and not change):
                yield Iterate(reached.x, reached.objective + self._rise_from(tried), gap)
                return
            yield reached._replace(gap=gap)
            following = _secant(tried, implied, before)
            if careful and not (low < following < high and count % 2) and low and high < math.inf:
                following = math.sqrt(low * high)
            before, tried = (tried, implied), max(following, 16 * rounding)

    def _rise_from(self, tried: float) -> float:
        """What the threshold's last small move adds to the objective. A sample can tell that."""
        sample, theta = self.newton.geometry.sample, self.newton.theta
        before = self._given.with_setting(tried)
        return mean_loss(sample, self.loss, theta) - mean_loss(sample, before, theta)

    def _implied(self, rows: Rows, rounding: float) -> float:
        theta, tuning = self.newton.theta, self._given.tuning
        assert tuning is not None
        median = median_residual(rows, theta, self.newton.geometry.look)
        # Where most rows fit exactly the scale is zero, and less than rounding means nothing.
        return max(tuning * median / NORMAL_MEDIAN, 16 * rounding)


def _secant(tried: float, implied: float, before: tuple[float, float] | None) -> float:
    if before is None or before[0] == tried:
        return implied
    response = min((implied - before[1]) / (tried - before[0]), 0.95)
    return min(max(tried + (implied - tried) / (1 - response), implied / 4), 4 * implied)
