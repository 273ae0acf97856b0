"""Portnoy-Koenker preprocessing: keep the rows near a kink, and hold every other on its side.

A held row's kink is replaced by a line below it, so the reduced problem's minimum is a lower bound.
When no held row has crossed its kink the bound is met, and the minimum is the whole table's.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import reduce
from typing import Any

import numpy as np

from anyloss.formula.shape import Kink
from anyloss.problem.geometry import Geometry
from anyloss.problem.losses import Loss
from anyloss.rows import Block
from anyloss.rows.block import among, joined
from anyloss.rows.table import scrambled
from anyloss.solvers.kinks.rounding import Split


@dataclass(frozen=True)
class Sides:
    """Each kink of each row takes the slope that it had at `anchor`, rounded to `width`."""

    loss: Loss
    anchor: np.ndarray
    width: float

    def slopes(self, block: Block, anchored: np.ndarray | None = None) -> np.ndarray:
        """The slope of the kinks alone. `anchored` are the arguments at the anchor, if known."""
        slopes = [kink.size * side for kink, side in self._sides(block, anchored)]
        return reduce(np.add, slopes) if slopes else np.zeros(len(block))

    def shortfall(self, block: Block, theta: np.ndarray, least: float) -> np.ndarray:
        """How far each row's lines lie below its kinks. Distances below `least` are rounding."""
        r, total = self.loss.argument(block, theta), np.zeros(len(block))
        for (at, size, _), side in self._sides(block):
            distance = r - at
            total += size * np.maximum(abs(distance) - side * distance - least, 0.0)
        return total

    def _sides(self, block: Block, r: np.ndarray | None = None) -> Iterator[tuple[Kink, Any]]:
        """Each kink with its slope over its size: -1 or 1, or between them within the width."""
        r = self.loss.argument(block, self.anchor) if r is None else r
        for kink in Split.of(self.loss, block).kinks:
            yield kink, ((r - kink.at) * (1 / self.width)).clip(-1.0, 1.0)


@dataclass(frozen=True)
class Nearness:
    """Marks the rows within `radius` of a kink, and those that `high_leverage` numbers. If too
    many rows
    tie on a kink, each is kept with the probability `chance`.

    They come to about `share` of the rows. The others are held as if rounded to `width`.
    """

    radius: float
    width: float
    share: float = 1.0
    chance: float = 1.0
    high_leverage: np.ndarray | None = None

    def marks(self, block: Block, distance: np.ndarray) -> np.ndarray:
        near = ~(distance > self.radius)
        if self.chance < 1:
            near &= scrambled(block.places, 2) < self.chance
        if self.high_leverage is not None:
            near[block.find(self.high_leverage)] = True
        return near


def gather(
    geometry: Geometry, sides: Sides, theta: np.ndarray, nearness: Nearness
) -> tuple[float, np.ndarray, Block]:
    """One pass: the mean loss, its gradient with every row held, and the near rows."""
    loss = sides.loss

    def terms(block: Block) -> tuple[float, np.ndarray, list[Block]]:
        split, r = Split.of(loss, block), loss.argument(block, theta)
        slopes = sides.slopes(block, r if theta is sides.anchor else None) + split.slope(r)
        near = block.where(nearness.marks(block, split.distance(r)))
        return block.total(split.whole.value(r)), block.transposed(block.weighted(slopes)), [near]

    value, descent, near = geometry.rows.sum(terms)
    return value / geometry.rows.weight, -descent / geometry.rows.weight, joined(near)


def gradient(geometry: Geometry, sides: Sides, theta: np.ndarray) -> np.ndarray:
    """One pass, which gathers no rows."""
    return gather(geometry, sides, theta, Nearness(radius=-1.0, width=0.0))[1]


def crossings(
    geometry: Geometry, sides: Sides, theta: np.ndarray, near: Block
) -> tuple[float, Block]:
    """One pass: the mean shortfall of the held rows, and those of them that have crossed."""
    least = 2 * geometry.roundoff(theta)
    crossed = geometry.rows.gather(lambda b: b.where(sides.shortfall(b, theta, least) > 0))
    crossed = crossed.where(~among(crossed.places, np.sort(near.places)))
    return crossed.total(sides.shortfall(crossed, theta, least)) / geometry.rows.weight, crossed
