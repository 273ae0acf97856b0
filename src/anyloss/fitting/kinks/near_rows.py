"""A kinked problem cut down to the rows near a kink. Every other row is held on its side.

A held row's kink is replaced by a line below it, so the small problem's minimum is a lower bound.
When no held row has crossed its kink the bound is met, and the minimum is the whole table's.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import reduce
from typing import TYPE_CHECKING, Any

import numpy as np

from anyloss.fitting.geometry import Geometry
from anyloss.fitting.kinks.rounding import Smooth
from anyloss.rows import Block
from anyloss.rows.block import joined
from anyloss.rows.table import scrambled

if TYPE_CHECKING:
    from anyloss.formula.shape import Kink
    from anyloss.losses import Loss


@dataclass(frozen=True)
class Holding:
    """Each kink of each row takes the slope that it had at `anchor`, rounded to `width`."""

    loss: "Loss"
    anchor: np.ndarray
    width: float

    def slopes(self, block: Block, anchored: np.ndarray | None = None) -> np.ndarray:
        """The slope of the kinks alone. `anchored` are the residuals at the anchor, if known."""
        pulls = [kink.size * side for kink, side in self._sides(block, anchored)]
        return reduce(np.add, pulls) if pulls else np.zeros(len(block))

    def shortfall(self, block: Block, theta: np.ndarray, least: float) -> np.ndarray:
        """How far each row's lines lie below its kinks. Distances below `least` are rounding."""
        r, total = block.residual(theta), np.zeros(len(block))
        for (at, size, _), side in self._sides(block):
            argument = r - at
            total += size * np.maximum(abs(argument) - side * argument - least, 0.0)
        return total

    def _sides(self, block: Block, r: np.ndarray | None = None) -> Iterator[tuple["Kink", Any]]:
        """Each kink with its slope over its size: -1 or 1, or between them within the width."""
        r = block.residual(self.anchor) if r is None else r
        for kink in Smooth.of(self.loss, block).kinks:
            yield kink, ((r - kink.at) * (1 / self.width)).clip(-1.0, 1.0)


@dataclass(frozen=True)
class Nearness:
    """Marks the rows within `radius` of a kink, and those that `heavy` numbers. Rows that lie on a
    kink together can be far too many; then each has only a `chance`, and speaks for the rest."""

    loss: "Loss"
    radius: float
    chance: float
    heavy: np.ndarray

    def __call__(self, block: Block, r: np.ndarray) -> np.ndarray:
        near = ~(Smooth.of(self.loss, block).distance(r) > self.radius)
        if self.chance < 1:
            near &= scrambled(block.places, 2) < self.chance
        if len(self.heavy):
            near[block.find(self.heavy)] = True
        return near


def gather(
    geometry: Geometry, holding: Holding, theta: np.ndarray, choose: Callable[..., np.ndarray]
) -> tuple[float, np.ndarray, Block]:
    """One pass: the mean loss, its gradient with every row held, and the rows that `choose` marks,
    given the block and its residuals."""
    loss = holding.loss

    def terms(block: Block) -> tuple[float, np.ndarray, list[Block]]:
        smooth, r = Smooth.of(loss, block), block.residual(theta)
        held = holding.slopes(block, r if theta is holding.anchor else None)
        pull = block.transposed(block.weighted(held + smooth.slope(r)))
        return block.total(smooth.curve.value(r)), pull, [block.where(choose(block, r))]

    value, pull, chosen = geometry.rows.sum(terms)
    return value / geometry.rows.weight, -pull / geometry.rows.weight, joined(chosen)


def crossings(
    geometry: Geometry, holding: Holding, theta: np.ndarray, near: Block
) -> tuple[float, Block]:
    """One pass: the mean shortfall of the held rows, and those of them that have crossed."""
    least = 2 * geometry.rounding(theta)
    crossed = geometry.rows.gather(lambda b: b.where(holding.shortfall(b, theta, least) > 0))
    crossed = crossed.where(~np.isin(crossed.places, near.places))
    return crossed.total(holding.shortfall(crossed, theta, least)) / geometry.rows.weight, crossed
