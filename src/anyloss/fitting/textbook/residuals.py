"""What a few rows' residuals show of the loss: its scale, its threshold and its curvature."""

import math

import numpy as np

from anyloss.fitting.link import least_loss
from anyloss.fitting.medians import quantile
from anyloss.fitting.smooth.threshold import NORMAL_MEDIAN
from anyloss.losses import TARGET, Loss
from anyloss.rows import Block


def slopes(loss: Loss, block: Block, r: np.ndarray) -> np.ndarray:
    return loss.on(block.y, block.data).value_and_slope(r)[1]


def misses(loss: Loss, block: Block, r: np.ndarray) -> np.ndarray:
    """How far each prediction is from its row's best. That is the residual, except through a link:
    there it is the distance to the foot of a parabola with the row's slope and excess loss."""
    if TARGET not in loss.columns:
        return r
    value, slope = loss.on(block.y, block.data).value_and_slope(r)
    distance = 2 * (value - least_loss(loss, block)) / slope
    return np.where(np.isfinite(distance), distance, 0.0)


def robust_scale(loss: Loss, look: Block, theta: np.ndarray) -> float:
    """Of the misses. It is never below their rounding, so never zero."""
    sizes = abs(misses(loss, look, look.residual(theta)))
    median = quantile(sizes, look.census()[1] / 2, look.weights)
    return max(median / NORMAL_MEDIAN, 1e-14 * float(abs(look.y).mean()), 1e-100)


def with_threshold(loss: Loss, scale: float) -> Loss:
    """The loss with any automatic threshold set for residuals of this robust scale."""
    return loss.with_setting(loss.tuning * scale) if loss.tuning else loss


def secant_curvature(loss: Loss, look: Block, r: np.ndarray) -> float:
    """Of the parabola whose slopes at these residuals are like the loss's: 2 for squared loss."""
    slope, miss = slopes(loss, look, r), misses(loss, look, r)
    moment = look.total(abs(slope * miss))
    if TARGET in loss.columns:
        # Under a link the rows' curvatures differ vastly, and the steep rows limit the rate.
        return look.total(slope**2) / (moment or math.inf)
    return moment / (look.total(miss**2) or math.inf)
