"""What a few rows show of a loss before any fit: its best constant, its scale and its curvature."""

import math
from typing import NamedTuple

import numpy as np

from anyloss.problem.links import LINKS
from anyloss.problem.losses import Loss
from anyloss.problem.medians import median
from anyloss.rows import Block

WILD = 1000  # times the typical distance from the median; no fit is led by a value beyond that
_ROWS = 256
_ROWS_FOR_MEAN = 2**15  # so that rare events are among them
_LEAST_NOISE = 1e-3
_TERM_ROUNDING = 1e-13  # with room for terms some hundreds of times the curvature
_REACH = 40.0  # of arcsinh, which covers 1e17 either way


class Typical(NamedTuple):
    """`constant` is about the best eta for every row, less the usual `offset`, and `unit` the size
    of an ordinary eta.
    Targets outside `low` to `high` are wild. A fit that leaves next to no noise is judged as if
    eta had this much `least_noise`, or a row that is separated would keep it going for ever.
    The loss may be off by `cancellation` times its curvature, as a deviance is: that is a small
    difference of terms about as large as the curvature."""

    constant: float
    unit: float
    low: float = -math.inf
    high: float = math.inf
    least_noise: float = 0.0
    cancellation: float = 0.0
    offset: float = 0.0

    @classmethod
    def of(cls, loss: Loss, block: Block) -> "Typical":
        block = block.thinned(_ROWS_FOR_MEAN if loss.domain else _ROWS)
        if not loss.is_in_residual:
            constant = (_linked_mean if loss.domain else _best_constant)(loss, block)
            offset = median(_offset(block))
            unit = max(abs(constant), abs(offset)) or 1.0
            noise, cancellation = _LEAST_NOISE * min(unit, 1.0), _TERM_ROUNDING * (1 + unit)
            return cls(constant, unit, -math.inf, math.inf, noise, cancellation, offset)
        y = block.target
        middle = median(y)
        reach = WILD * _usual_size(y - middle) or math.inf
        low, high = middle - reach, middle + reach
        return cls(float(y.clip(low, high).sum()) / len(y), _usual_size(y) or 1.0, low, high)

    @property
    def is_in_residual(self) -> bool:
        return not self.least_noise

    def slope_and_curvature(self, loss: Loss, block: Block) -> tuple[float, float]:
        """The size of the loss's slope at the constant, and its `secant_curvature` there."""
        block = block.thinned(_ROWS)
        target = block.target.clip(self.low, self.high) if loss.is_in_residual else -_offset(block)
        r = target - self.constant
        slope = float(np.nan_to_num(abs(loss.on(block).value_and_slope(r)[1]), posinf=0).mean())
        curvature = secant_curvature(loss, block, r)
        return slope or 1.0, curvature if 0 < curvature < math.inf else 1.0


def best_arguments(loss: Loss, block: Block) -> np.ndarray:
    """Infinite for a row whose loss falls without end, as that of a count of zero does."""
    r = _bracket(loss, block).mean(axis=0)
    with np.errstate(all="ignore"):
        before, after = loss.on(block).value_and_slope(r + np.outer([-1, 1], 1e-3 * (1 + abs(r))))[
            1
        ]
    return np.where((before < 0) == (after > 0), r, np.where(before < 0, np.inf, -np.inf))


def _bracket(loss: Loss, block: Block) -> np.ndarray:
    """Arguments just below and above where each row's loss is least, by bisection on its slope."""
    curve = loss.on(block)
    low, high = np.full(len(block), -_REACH), np.full(len(block), _REACH)
    with np.errstate(all="ignore"):
        for _ in range(48):
            middle = (low + high) / 2
            slope = curve.value_and_slope(np.sinh(middle))[1]
            beyond = np.where(abs(slope) > 0, slope, middle) > 0  # if flat or undefined, turn back
            low, high = np.where(beyond, low, middle), np.where(beyond, middle, high)
    return np.sinh([low, high])


def least_loss(loss: Loss, block: Block) -> np.ndarray:
    """Each row's loss at its own best prediction."""
    curve = loss.on(block)
    if loss.is_in_residual:  # most such losses are least at r = 0, which saves the search
        below, at, above = curve.value(np.outer([-1e-6, 0, 1e-6], abs(block.y) + 1e-100))
        if np.all((at <= below) & (at <= above)):
            return at
    return np.fmin.reduce(curve.value(_bracket(loss, block)))


def misses(loss: Loss, block: Block, r: np.ndarray) -> np.ndarray:
    """How far each eta is from its row's best. For a loss in the residual, that is the residual.
    For another it is the distance to the foot of a parabola with the row's slope and excess."""
    if loss.is_in_residual:
        return r
    value, slope = loss.on(block).value_and_slope(r)
    distance = 2 * (value - least_loss(loss, block)) / slope
    return np.where(np.isfinite(distance), distance, 0.0)


def secant_curvature(loss: Loss, block: Block, r: np.ndarray) -> float:
    """Of the parabola whose slopes at these arguments are like the loss's: 2 for squared loss."""
    slope, miss = loss.on(block).value_and_slope(r)[1], misses(loss, block, r)
    moment = block.total(abs(slope * miss))
    if loss.is_in_residual:
        return moment / (block.total(miss**2) or math.inf)
    # Under a link the rows' curvatures differ vastly, and the steep rows are the ones that count.
    return block.total(slope**2) / (moment or math.inf)


def _offset(block: Block) -> np.ndarray:
    return np.zeros(len(block)) if block.offset is None else block.offset


def _usual_size(values: np.ndarray) -> float:
    """The median size of those that are not zero, or zero if all are."""
    sizes = abs(values)
    sizes.sort()
    return float(sizes[-(np.count_nonzero(sizes) + 1) // 2])


def _linked_mean(loss: Loss, block: Block) -> float:
    """The best constant prediction under a deviance is the mean."""
    mean = np.array(block.total(block.y) / block.census()[1])
    return float(LINKS[loss.link].guess(mean, 0.0)) - median(_offset(block))


def _best_constant(loss: Loss, block: Block) -> float:
    """Roughly, or zero if the loss only falls towards one end."""
    curve, reach = loss.on(block), np.arcsinh(1e3 * max(abs(block.y).max(), 1))
    middle = median(offset := _offset(block))
    grid = np.linspace(-reach, reach, 201)
    for refinement in range(3):
        means = curve.value(-np.sinh(grid)[:, None] - (offset - middle)).mean(axis=1)
        means = np.where(np.isfinite(means), means, np.inf)
        best = int(means.argmin())
        if not refinement and means[best] in (means[0], means[-1]):
            return 0.0 - middle
        grid = np.linspace(grid[max(best - 1, 0)], grid[min(best + 1, len(grid) - 1)], 41)
    return float(np.sinh(grid[20])) - middle
