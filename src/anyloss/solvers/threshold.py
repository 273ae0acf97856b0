"""The automatic threshold: a fixed multiple of the robust scale of the fit's own residuals."""

import math
from dataclasses import replace
from functools import partial

import numpy as np

from anyloss.problem.geometry import Geometry
from anyloss.problem.links import LINKS
from anyloss.problem.losses import Loss
from anyloss.problem.medians import robust_scale_of
from anyloss.rows import Rows
from anyloss.solvers.newton import State

_BRACKETED_FROM = 8  # stages, after which each is solved exactly so that it can bound the answer
_LEAST = 16  # times the residuals' rounding. Where most rows fit exactly, their scale is zero


class Threshold:
    """A schedule that finds the threshold which its own fit implies, by the secant method. Each
    stage is only as exact as the threshold is so far."""

    def __init__(
        self,
        geometry: Geometry,
        rows: Rows,
        loss: Loss,
        tol: float,
        theta: np.ndarray,
        guess: float | None,
    ) -> None:
        self._geometry, self._rows, self._automatic, self._aim = geometry, rows, loss, tol
        self.value = guess or self._implied_by(theta)
        self.is_done = False
        self._stages, self._change = 0, 0.1
        self._low, self._high = 0.0, math.inf
        self._before: tuple[float, float] | None = None

    @property
    def loss(self) -> Loss:
        return self._automatic.with_setting(self.value)

    @property
    def tol(self) -> float:
        share = 0.0 if self._stages >= _BRACKETED_FROM else 1e-3 if self._geometry.is_small else 0.1
        return max(share * min(self._change, 0.1) ** 2, self._aim / 4)

    def advance(self, reached: State) -> State:
        tried, rounding = self.value, self._rounding(reached.x)
        implied = self._implied_by(reached.x)
        self._change = max(abs(implied - tried) - rounding, 0) / tried
        if is_bracketed := self._stages >= _BRACKETED_FROM:
            self._low, self._high = (tried, self._high) if implied > tried else (self._low, tried)
            if self._high < self._low * (1 + 1e-12):  # the scale jumps across its fixed point
                self._change = 0.0
        # A change in the threshold moves each slope by no more than itself.
        gap = (math.sqrt(reached.gap) + self._change) ** 2
        if gap <= self._aim or (is_bracketed and not self._change):
            self.is_done = True
            return replace(reached, gap=gap)
        following = _secant(tried, implied, self._before)
        is_inside = self._low < following < self._high and self._stages % 2
        if not is_inside and self._low and self._high < math.inf:
            following = math.sqrt(self._low * self._high)
        self._before, self.value = (tried, implied), max(following, _LEAST * rounding)
        self._stages += 1
        return replace(reached, gap=gap)

    def _implied_by(self, theta: np.ndarray) -> float:
        geometry, loss = self._geometry, self._automatic
        assert loss.tuning is not None
        scale = robust_scale_of(
            self._rows, partial(loss.residual, theta=theta), geometry.sample_block
        )
        return max(loss.tuning * scale, _LEAST * self._rounding(theta))

    def _rounding(self, theta: np.ndarray) -> float:
        """Of a prediction."""
        typical = self._geometry.typical
        rate = LINKS[self._automatic.link].slope(np.array(typical.constant + typical.offset))
        return float(rate) * self._geometry.roundoff(theta)


def _secant(tried: float, implied: float, before: tuple[float, float] | None) -> float:
    if before is None or before[0] == tried:
        return implied
    response = min((implied - before[1]) / (tried - before[0]), 0.95)
    return min(max(tried + (implied - tried) / (1 - response), implied / 4), 4 * implied)
