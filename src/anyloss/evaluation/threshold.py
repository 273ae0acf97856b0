"""An automatic threshold is an estimate too. Under skewed noise its error moves the intercept.

It is a multiple of m = median(abs(r)), so the fit solves two equations at once:
mean(slope * x) = 0, and mean(side) = 0, where a row's side is 1/2 within m and -1/2 beyond it.
"""

import math
from dataclasses import dataclass

import numpy as np

from anyloss.evaluation.covariance import Inverse
from anyloss.evaluation.design import Design
from anyloss.problem.links import LINKS
from anyloss.problem.losses import NAMED, Loss
from anyloss.problem.medians import NORMAL_MEDIAN, robust_scale_of
from anyloss.rows import Block

_STEP = 1e-4


@dataclass(frozen=True, eq=False)
class Feedback:
    """mean(side) moves with the coefficients along `gradient`. As m follows to bring it back,
    mean(slope * x) moves by `response` for each unit of it."""

    loss: Loss
    theta: np.ndarray
    median: float
    response: np.ndarray
    gradient: np.ndarray

    def side(self, block: Block) -> np.ndarray:
        beyond = abs(self.loss.residual(block, self.theta)) - self.median
        return np.where(abs(beyond) <= 1e-9 * self.median, 0.0, -np.sign(beyond) / 2)

    def axis(self, inverse: Inverse) -> tuple[np.ndarray, np.ndarray]:
        """The side plus `axis @ (slope * x)` moves the threshold, and the coefficients by `move`
        times as much (the Sherman-Morrison formula). `inverse` is the Hessian's."""
        moved = inverse.times(self.response)
        return inverse.times(self.gradient), -moved / (1 + self.gradient @ moved)


def feedback(design: Design, loss: Loss, theta: np.ndarray) -> Feedback:
    """It is nil unless the loss's threshold is the one that these residuals imply."""
    rows, nil = design.rows, Feedback(loss, theta, 0.0, np.zeros(len(theta)), np.zeros(len(theta)))
    tuning, setting = loss.name and NAMED[loss.name].tuning, loss.setting
    if not tuning or not setting:
        return nil
    median = NORMAL_MEDIAN * robust_scale_of(
        rows, lambda b: loss.residual(b, theta), rows.sample(4096)
    )
    if not math.isclose(setting, tuning * median / NORMAL_MEDIAN, rel_tol=1e-4):
        return nil
    lower, higher = (loss.with_setting(setting * (1 + step)) for step in (-_STEP, _STEP))
    reach = median * min(2 * design.effective_n ** (-1 / 3), 0.9)

    def terms(block: Block) -> tuple[np.ndarray, np.ndarray, float]:
        r, rates = loss.residual(block, theta), LINKS[loss.link].slope(block.eta(theta))
        rise = higher.at(block, theta).slope() - lower.at(block, theta).slope()
        density = block.weighted((abs(abs(r) - median) < reach) / (2 * reach))
        response = block.transposed(block.weighted(rise / (2 * _STEP * median)))
        return response, block.transposed(density * np.sign(r) * rates), density.sum()

    response, gradient, density = rows.mean(terms)
    return Feedback(loss, theta, median, response / density, gradient) if density else nil
