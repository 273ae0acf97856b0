"""A loss with kinks as a smooth part plus terms size * abs(r - at), and with those rounded off."""

import math
from dataclasses import dataclass, replace
from functools import lru_cache, reduce
from typing import Any

import numpy as np

from anyloss.formula.shape import Kink
from anyloss.problem.geometry import Geometry
from anyloss.problem.losses import Loss
from anyloss.problem.medians import median
from anyloss.problem.passes import Applied, Curve
from anyloss.rows import Block
from anyloss.solvers.newton import State

_MAX_STALLS = 7
_LEAST_WIDTH = 1e3  # times the residuals' rounding


@dataclass(frozen=True)
class Split:
    """A loss on some rows, as its `kinks` and a smooth part. The methods are the smooth part's."""

    whole: Curve
    kinks: list[Kink]
    line: tuple[Any, Any] | None = None  # the value at zero and the slope, if it is straight

    @classmethod
    def of(cls, loss: Loss, block: Block) -> "Split":
        return (
            _uniform(loss)
            if loss.is_residual_only
            else _split(loss, loss.on(block), loss.kinks(block))
        )

    def value(self, r: np.ndarray) -> np.ndarray:
        return self.value_and_slope(r)[0]

    def value_and_slope(self, r: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """A straight loss may give one slope for all the rows."""
        if self.line is not None:
            return self.line[0] + self.line[1] * r, self.line[1]
        r = self._clear(r)
        value, slope = self.whole.value_and_slope(r)
        for at, size, _ in self.kinks:
            value, slope = value - size * abs(r - at), slope - size * np.sign(r - at)
        return value, slope

    def slope(self, r: np.ndarray) -> np.ndarray:
        return self.line[1] if self.line else self.value_and_slope(r)[1]

    def curvature(self, r: np.ndarray) -> np.ndarray:
        return np.zeros(r.shape) if self.line is not None else self.whole.curvature(self._clear(r))

    def distance(self, r: np.ndarray) -> np.ndarray:
        """From each argument to its nearest kink."""
        distances = (abs(r - np.where(size > 0, at, np.inf)) for at, size, _ in self.kinks)
        return reduce(np.minimum, distances) if self.kinks else np.full(r.shape, np.inf)

    def _clear(self, r: np.ndarray) -> np.ndarray:
        """On a kink a formula may give either side's slope, or neither, so step just off it."""
        for at, _, blur in self.kinks:
            r = np.where(abs(r - at) < blur, at + blur, r)
        return r


@dataclass(frozen=True)
class RoundedCurve:
    split: Split
    width: float

    def value(self, r: np.ndarray) -> np.ndarray:
        return self.value_and_slope(r)[0]

    def value_and_slope(self, r: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        value, slope = self.split.value_and_slope(r)
        for at, size, _ in self.split.kinks:
            distance = r - at if np.count_nonzero(at) else r
            own_slope = distance.clip(-self.width, self.width)
            own_value = own_slope * -0.5
            own_value += distance
            own_slope *= size / self.width
            own_value *= own_slope
            own_value += size * self.width / 2
            value = np.add(own_value, value, out=own_value)
            slope = np.add(own_slope, slope, out=own_slope)
        return value, slope if slope.shape == r.shape else np.broadcast_to(slope, r.shape)

    def curvature(self, r: np.ndarray) -> np.ndarray:
        curvature = self.split.curvature(r)
        for at, size, _ in self.split.kinks:
            curvature = curvature + size / self.width * (abs(r - at) <= self.width)
        return curvature


@dataclass(frozen=True)
class Rounded:
    """The loss with each kink replaced by a parabola within `width` of it."""

    loss: Loss
    width: float
    may_level_off = False

    def at(self, block: Block, theta: np.ndarray) -> Applied:
        curve = RoundedCurve(Split.of(self.loss, block), self.width)
        return Applied(curve, self.loss.argument(block, theta))


class Narrowing:
    """A schedule of ever narrower rounding, until that has `covered` about the `goal`, a share of
    the rows."""

    def __init__(
        self, geometry: Geometry, loss: Loss, goal: float, theta: np.ndarray, width: float | None
    ) -> None:
        self._geometry, self._kinked, self._goal = geometry, loss, goal
        width = width or median(distances(geometry, loss, theta))
        self.width = max(width, _LEAST_WIDTH * geometry.roundoff(theta))
        self.covered, self._stalls, self.is_done = 1.0, 0, False
        self.tol = goal**2 / 30

    @property
    def loss(self) -> Rounded:
        return Rounded(self._kinked, self.width)

    @property
    def is_met(self) -> bool:
        return self.covered <= 1.3 * self._goal

    def advance(self, reached: State) -> State:
        apart = distances(self._geometry, self._kinked, reached.x)
        least = _LEAST_WIDTH * self._geometry.roundoff(reached.x)
        self.covered, before = np.count_nonzero(apart <= self.width) / len(apart), self.covered
        self._stalls += bool(self.covered > 0.7 * before)  # as when many rows lie exactly on a kink
        self.is_done = self.is_met or self._stalls >= _MAX_STALLS or self.width <= least
        if not self.is_done:
            narrower = self.width * max(self._goal / self.covered, 0.2)
            self.width = max(min(narrower, median(apart)), least)
        return replace(reached, gap=math.nan)


def distances(geometry: Geometry, loss: Loss, theta: np.ndarray) -> np.ndarray:
    """From each row of the sample block to its nearest kink, for the rows that have one."""
    sample_block = geometry.sample_block
    apart = Split.of(loss, sample_block).distance(loss.argument(sample_block, theta))
    finite = apart[np.isfinite(apart)]
    return finite if len(finite) else np.array([geometry.typical.unit])


def _split(loss: Loss, curve: Curve, kinks: list[Kink]) -> Split:
    split = Split(curve, kinks)
    return (
        Split(curve, kinks, split.value_and_slope(np.zeros(1))) if loss.cost.is_polygonal else split
    )


@lru_cache(maxsize=64)
def _uniform(loss: Loss) -> Split:
    return _split(loss, loss.curve(), loss.kinks())
