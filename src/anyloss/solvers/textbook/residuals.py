"""What a few rows' residuals show of the loss."""

import numpy as np

from anyloss.problem.losses import Loss
from anyloss.problem.medians import robust_scale
from anyloss.problem.typical import misses
from anyloss.rows import Block


def scale_of(loss: Loss, glance: Block, theta: np.ndarray, in_eta: bool = False) -> float:
    """Of the residuals, or of the misses. It is never below their rounding, so never zero."""
    r = (
        misses(loss, glance, loss.argument(glance, theta))
        if in_eta
        else loss.residual(glance, theta)
    )
    size = 1.0 if in_eta and not loss.is_in_residual else float(abs(glance.y).mean())
    return max(robust_scale(r, glance.weights), 1e-14 * size, 1e-100)
