"""A kinked problem cut down to the rows near a kink. Every other row is held on its side.

A held row's kink is replaced by a line below it, so the small problem's minimum is a lower bound.
When no held row has crossed its kink the bound is met, and the minimum is the whole table's.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import reduce
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from anyloss.fitting.curvature import with_diagonal
from anyloss.fitting.geometry.survey import Geometry
from anyloss.fitting.kinks import interior
from anyloss.fitting.kinks.rounding import Smooth
from anyloss.fitting.moments import EPSILON
from anyloss.fitting.penalty import Penalty
from anyloss.rows import Block
from anyloss.rows.block import joined
from anyloss.rows.table import scrambled

if TYPE_CHECKING:
    from anyloss.formula.shape import Kink
    from anyloss.losses import Loss

_BALANCED = 1e-9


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
            total += size * np.clip(abs(argument) - side * argument - least, 0.0, np.inf)
        return total

    def _sides(self, block: Block, r: np.ndarray | None = None) -> Iterator[tuple["Kink", Any]]:
        """Each kink with its slope over its size: -1 or 1, or between them within the width."""
        r = block.residual(self.anchor) if r is None else r
        for kink in Smooth.of(self.loss, block).kinks:
            yield kink, np.clip((r - kink.at) * (1 / self.width), -1.0, 1.0)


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


class Step(NamedTuple):
    """The small problem's minimum, and its duality gap there (infinite if it was not found).
    `decrease` is from where it was posed, and `slopes` are those of each near row's kinks."""

    theta: np.ndarray
    gap: float
    decrease: float
    slopes: np.ndarray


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


def solve(
    geometry: Geometry,
    holding: Holding,
    near: Block,
    theta: np.ndarray,
    model: tuple[np.ndarray, np.ndarray],
    penalty: Penalty,
    roam: float,
) -> Step:
    """`model` is the loss's gradient with every row held, and its smooth part's Hessian.
    Where the minimum is not unique, the step may wander in proportion to `roam` times theta."""
    assert geometry.plain is not None
    r, share = near.residual(theta), near.weighted(np.full(len(near), 1 / geometry.rows.weight))
    gradient = model[0] + near.transposed(share * holding.slopes(near)) + 2 * penalty.l2 * theta
    hessian = with_diagonal(model[1], 2 * penalty.l2)

    kinks = Smooth.of(holding.loss, near).kinks
    sizes = np.array([share * kink.size for kink in kinks]).reshape(len(kinks), len(near))
    present = sizes > 0
    owners = np.nonzero(present)[1]
    offsets = np.array([r - kink.at for kink in kinks]).reshape(sizes.shape)[present]
    rows = near if present.shape == (1, len(owners)) else near.take(owners)
    rows = rows.with_matrix(rows.X)

    least = 2 * geometry.rounding(theta)
    typical = float(abs(offsets).mean()) + least if len(offsets) else geometry.unit
    if geometry.filler is not None:
        hessian = hessian + sizes.sum() / typical * geometry.filler
    scale = np.where(geometry.scale > 0, geometry.scale, 1.0)
    reach = 100 * (typical + geometry.unit + roam * geometry.size(theta)) / scale
    charged = least + penalty.value(theta) / (sizes.sum() or 1.0)
    # A bound is a kink so steep that nothing can push past it.
    wall = 4 * (abs(gradient) + penalty.l1 + scale * (sizes.sum() or 1.0))
    for _ in range(8):
        coordinates, corners, steepness, tilt = _corners(penalty, wall)
        problem = interior.Kinks(
            rows,
            coordinates,
            np.concatenate([offsets, corners - theta[coordinates]]),
            np.concatenate([sizes[present], steepness]),
        )
        if not len(problem.size):
            return Step(theta, np.inf, 0.0, np.zeros(len(near)))
        solution = interior.minimum(problem, gradient + tilt, hessian, reach, charged)
        step, duals, imbalance, precision = solution
        balanced = imbalance <= _BALANCED
        target = theta + step
        breach = geometry.size(target - penalty.feasible(target))
        if not penalty.is_bounded or (balanced and breach <= 1e-9 * typical + least):
            break
        wall *= 100

    if not np.isfinite(step.sum()):
        return Step(theta, np.inf, 0.0, np.zeros(len(near)))
    touching = abs(target[coordinates] - corners) * scale[coordinates] <= 1e-11 * typical
    target[coordinates[touching]] = corners[touching]
    target = penalty.feasible(target)
    step = target - theta
    arguments = problem.offset - problem.times(step)
    arguments[len(owners) :] = corners - target[coordinates]
    terms = problem.size * abs(arguments)
    blur = precision + 2 * geometry.rounding(target) * sizes.sum() + 4 * EPSILON * terms.sum()
    gap = max(float(np.sum(terms - duals * arguments) - blur), 0.0)
    decrease = np.dot(problem.size, abs(problem.offset) - abs(arguments))
    decrease -= np.dot(gradient + tilt + hessian @ step / 2, step)
    slopes = np.bincount(owners, duals[: len(owners)], len(near)) / share
    return Step(target, gap if balanced else np.inf, float(decrease), slopes)


def _corners(penalty: Penalty, wall: np.ndarray) -> tuple[np.ndarray, ...]:
    """The penalty's corners as kinks (coordinate, place and size), and the slope to add to them."""
    below, above = np.isfinite(penalty.lower), np.isfinite(penalty.upper)
    present = np.array([penalty.l1 > 0, below, above])
    places = np.array([np.zeros(len(wall)), penalty.lower, penalty.upper])
    sizes = np.array([penalty.l1, wall, wall])
    return np.nonzero(present)[1], places[present], sizes[present], wall * (1.0 * above - below)
