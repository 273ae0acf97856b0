"""Easing into a smooth loss that is nearly a kink at the data's scale, as log-cosh is on prices.

Newton's method needs rows with curvature. Stretching the loss, s * loss(r/s), widens its curved
part and keeps its slopes; the stretch then shrinks to one.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from anyloss.descent import Iterate, last
from anyloss.fitting import starting
from anyloss.fitting.objective import Curve, Curves, Objective, curves_of
from anyloss.fitting.penalty import Penalty
from anyloss.fitting.smooth.newton import Newton
from anyloss.rows import Rows

if TYPE_CHECKING:
    from anyloss.losses import Loss

_FACTOR = 6.0
_CURVED_SHARE = 0.15
_LOST = 1e-12  # a curved part this much narrower than the residuals is lost in their rounding


@dataclass(frozen=True)
class _Stretched:
    curve: Curve
    stretch: float

    def value_and_slope(self, r: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        value, slope = self.curve.value_and_slope(r / self.stretch)
        return value * self.stretch, slope

    def curvature(self, r: np.ndarray) -> np.ndarray:
        return self.curve.curvature(r / self.stretch) / self.stretch


class Stretch:
    def __init__(self, loss: "Loss", newton: Newton) -> None:
        self.loss, self.newton = loss, newton
        look = newton.geometry.look
        self._look = look.take(slice(0, None, len(look) // 2000 + 1)) if len(look) > 4000 else look
        self._widenings = 0
        self.value = self._needed = self._least_easy() if not loss.cost.uses_y else 1.0

    @property
    def curves(self) -> Curves:
        loss, stretch = self.loss, self.value
        if stretch == 1:
            return curves_of(loss)
        return lambda block: _Stretched(loss.on(block.y, block.data), stretch)

    def steps(
        self, rows: Rows, penalty: Penalty, tol: float, curved_rows: int = 0
    ) -> Iterator[Iterate]:
        """Fit at ever smaller stretches. End early if fewer than `curved_rows` would be curved."""
        newton = self.newton
        while True:
            objective = Objective(rows, self.curves, penalty)
            point = objective.at(newton.theta)
            if not point.is_finite:
                if self.loss.is_uniform and self._may_overflow(objective):
                    continue
                point = starting.defined(newton.geometry, objective, newton.theta, insist=True)
                newton.theta = point.theta
            if self.value <= max(1.0, _LOST * self._needed):
                break
            share = max(self._share(self.value), len(newton.theta) / rows.n)
            reached = last(newton.steps(objective, min(share, 1) ** 2 / 100, point))
            if self._share(self.value) * rows.n < curved_rows * _FACTOR:
                yield reached._replace(gap=math.nan)
                return
            yield starting.iterate(rows, self.loss, penalty, newton.theta)
            self._needed = self._least_easy()
            self.value = max(min(self.value / _FACTOR, self._needed), 1.0)
        yield from newton.steps(objective, tol, point)

    def _may_overflow(self, objective: Objective) -> bool:
        """Stretch further, since a loss such as exp(r) - r may overflow on a few wild rows."""
        if not self._widenings:
            objective.rows.check_finite()
        self._widenings += 1
        self.value *= _FACTOR
        return self._widenings <= 30

    def _least_easy(self) -> float:
        """The least stretch at which a fair share of the rows are curved, or one if none helps."""
        residual = self._look.residual(self.newton.theta)
        stretch = 1.0
        while self._share(stretch, residual) < _CURVED_SHARE:
            stretch *= _FACTOR
            if not stretch < 1e15 * abs(residual).max() < math.inf:
                return 1.0
        return stretch

    def _share(self, stretch: float, residual: np.ndarray | None = None) -> float:
        look = self._look
        residual = look.residual(self.newton.theta) if residual is None else residual
        bend = np.maximum(self.loss.on(look.y, look.data).curvature(residual / stretch), 0)
        # Rows that differ in their weight, as it were, must not count as flat.
        if self.loss.columns:
            bend = np.minimum(bend / self.loss.on(look.y, look.data).curvature(0 * residual), 1e100)
        share = bend.sum() ** 2 / np.dot(bend, bend) / len(bend)
        return float(share) if share == share else 0.0
