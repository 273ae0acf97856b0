"""A loss with kinks as a smooth part plus terms size * abs(r - at), and with those rounded off."""

from dataclasses import dataclass
from functools import lru_cache, reduce
from typing import TYPE_CHECKING, Any

import numpy as np

from anyloss.rows import Block

if TYPE_CHECKING:
    from anyloss.formula.cost import Curve
    from anyloss.formula.shape import Kink
    from anyloss.losses import Loss


@dataclass(frozen=True)
class Smooth:
    """What is left of a loss without its kinks."""

    curve: "Curve"
    kinks: list["Kink"]
    line: tuple[Any, Any] | None = None  # the value at zero and the slope, if it is straight

    @classmethod
    def of(cls, loss: "Loss", block: Block) -> "Smooth":
        return _uniform(loss) if loss.is_uniform else _smooth(loss, block.y, block.data)

    def value_and_slope(self, r: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """A straight loss may give one slope for all the rows."""
        if self.line is not None:
            return self.line[0] + self.line[1] * r, self.line[1]
        r = self._clear(r)
        value, slope = self.curve.value_and_slope(r)
        for at, size, _ in self.kinks:
            value, slope = value - size * abs(r - at), slope - size * np.sign(r - at)
        return value, slope

    def slope(self, r: np.ndarray) -> np.ndarray:
        return self.line[1] if self.line else self.value_and_slope(r)[1]

    def curvature(self, r: np.ndarray) -> np.ndarray:
        return np.zeros(r.shape) if self.line is not None else self.curve.curvature(self._clear(r))

    def distance(self, r: np.ndarray) -> np.ndarray:
        """From each residual to its nearest kink."""
        distances = (abs(r - np.where(size > 0, at, np.inf)) for at, size, _ in self.kinks)
        return reduce(np.minimum, distances) if self.kinks else np.full(r.shape, np.inf)

    def _clear(self, r: np.ndarray) -> np.ndarray:
        """On a kink a formula may give either side's slope, or neither, so step just off it."""
        for at, _, blur in self.kinks:
            r = np.where(abs(r - at) < blur, at + blur, r)
        return r


@dataclass(frozen=True)
class Rounded:
    """The loss with each kink replaced by a parabola within `width` of it."""

    smooth: Smooth
    width: float

    def value_and_slope(self, r: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        value, slope = self.smooth.value_and_slope(r)
        for at, size, _ in self.smooth.kinks:
            argument = r - at if np.count_nonzero(at) else r
            pull = argument.clip(-self.width, self.width)
            rise = pull * -0.5
            rise += argument
            pull *= size / self.width
            rise *= pull
            rise += size * self.width / 2
            value, slope = np.add(rise, value, out=rise), np.add(pull, slope, out=pull)
        return value, slope if slope.shape == r.shape else np.broadcast_to(slope, r.shape)

    def curvature(self, r: np.ndarray) -> np.ndarray:
        bend = self.smooth.curvature(r)
        for at, size, _ in self.smooth.kinks:
            bend = bend + size / self.width * (abs(r - at) <= self.width)
        return bend


def _smooth(loss: "Loss", *rows: Any) -> Smooth:
    smooth = Smooth(loss.on(*rows), loss.kinks(*rows))
    if not loss.cost.is_polygonal:
        return smooth
    return Smooth(smooth.curve, smooth.kinks, smooth.value_and_slope(np.zeros(1)))


_uniform = lru_cache(maxsize=64)(_smooth)
