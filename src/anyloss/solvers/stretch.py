"""Easing into a smooth loss that is nearly a kink at the data's scale, as log-cosh is on prices.

Newton's method needs rows with curvature. Stretching the loss, s * loss(r/s), widens its curved
part and keeps its slopes; the stretch then shrinks to one.
"""

import math
from dataclasses import dataclass, replace

import numpy as np

from anyloss.problem.geometry import Geometry
from anyloss.problem.losses import Loss
from anyloss.problem.passes import Applied, Curve, RowLoss, mean_loss
from anyloss.problem.penalty import Penalty
from anyloss.rows import Block, Rows
from anyloss.solvers.newton import State

_FACTOR = 6.0
_CURVED_SHARE = 0.15  # of the rows, which makes a stage easy
_ROWS = 2000  # enough to tell that share
_LOST = 1e-12  # a curved part this much narrower than the residuals is lost in their rounding
_LARGEST = 1e100  # a loss or a slope that can still be squared and summed
_FAR = np.array([-1e30, 1e30])
_MAX_STAGES = 60


@dataclass(frozen=True)
class _StretchedCurve:
    curve: Curve
    stretch: float

    def value(self, r: np.ndarray) -> np.ndarray:
        return self.curve.value(r / self.stretch) * self.stretch

    def value_and_slope(self, r: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        value, slope = self.curve.value_and_slope(r / self.stretch)
        return value * self.stretch, slope

    def curvature(self, r: np.ndarray) -> np.ndarray:
        return self.curve.curvature(r / self.stretch) / self.stretch


@dataclass(frozen=True)
class _Stretched:
    loss: Loss
    stretch: float
    may_level_off = False

    def at(self, block: Block, theta: np.ndarray) -> Applied:
        curve, r = self.loss.at(block, theta)
        return Applied(_StretchedCurve(curve, self.stretch), r)


class Stretch:
    """A schedule of ever smaller stretches. The last, of one, is left to the caller.

    It ends early, with `is_cut_short`, if fewer than `curved_rows` would be curved.
    """

    def __init__(
        self,
        geometry: Geometry,
        rows: Rows,
        loss: Loss,
        penalty: Penalty,
        theta: np.ndarray,
        value: float | None = None,
        curved_rows: int = 0,
    ) -> None:
        self._rows, self._loss, self._penalty, self._curved_rows = rows, loss, penalty, curved_rows
        self._sample_block, self._stages, self.is_cut_short = (
            geometry.sample_block.thinned(_ROWS),
            0,
            False,
        )
        if not loss.is_in_residual or loss.cost.uses_y:
            self.value, self.is_done = 1.0, True
        else:
            self._move_to(value or math.inf, theta)

    @property
    def loss(self) -> RowLoss:
        return (
            self._loss
            if self.is_done and not self.is_cut_short
            else _Stretched(self._loss, self.value)
        )

    @property
    def tol(self) -> float:
        return min(self._share, 1) ** 2 / 100

    def advance(self, reached: State) -> State:
        theta = reached.x
        curved = self._curved_share(self.value, self._sample_block.residual(theta)) * self._rows.n
        if curved < self._curved_rows * _FACTOR:
            self.is_done = self.is_cut_short = True
            return replace(reached, gap=math.nan)
        self._stages += 1
        self._move_to(self.value / _FACTOR, theta)
        objective = mean_loss(self._rows, self._loss, theta) + self._penalty.value(theta)
        return replace(reached, objective=objective, gap=math.nan)

    def _move_to(self, most: float, theta: np.ndarray) -> None:
        residual = self._sample_block.residual(theta)
        easy = self._least_easy(residual)
        self.value = max(min(most, easy), self._least_finite(theta))
        self.is_done = self.value <= max(1.0, _LOST * easy) or self._stages >= _MAX_STAGES
        if not self.is_done:
            self._share = max(self._curved_share(self.value, residual), len(theta) / self._rows.n)

    def _least_easy(self, residual: np.ndarray) -> float:
        """The least stretch at which a fair share of the rows are curved, or one if none helps."""
        stretch = 1.0
        while self._curved_share(stretch, residual) < _CURVED_SHARE:
            stretch *= _FACTOR
            if not stretch < 1e15 * abs(residual).max() < math.inf:
                return 1.0
        return stretch

    def _least_finite(self, theta: np.ndarray) -> float:
        """A loss such as exp(r) - r overflows on a few wild rows, unless it is stretched."""
        if not self._loss.is_residual_only or _is_finite(curve := self._loss.curve(), _FAR):
            return 1.0

        def ends(block: Block) -> tuple[list[float]]:
            r = block.present().residual(theta)
            return ([r.min(initial=0), r.max(initial=0)],)

        extremes = np.array(self._rows.sum(ends)[0])
        stretches = (2.0**power for power in range(256))
        return next((each for each in stretches if _is_finite(curve, extremes / each)), 1.0)

    def _curved_share(self, stretch: float, residual: np.ndarray) -> float:
        curve = self._loss.on(self._sample_block)
        each = np.maximum(curve.curvature(residual / stretch), 0)
        if self._loss.columns:  # rows that merely cost less than others must not count as flat
            each = np.minimum(each / curve.curvature(0 * residual), _LARGEST)
        share = each.sum() ** 2 / np.dot(each, each) / len(each)
        return float(share) if share == share else 0.0


def _is_finite(curve: Curve, r: np.ndarray) -> bool:
    return bool((np.abs(curve.value_and_slope(r)) < _LARGEST).all())
