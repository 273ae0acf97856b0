"""Coordinate descent on sparse columns. It finds the active set faster than linear solves do."""

from typing import Any

import numpy as np

_MAX_SWEEPS = 50
_STRONG = 20  # the slope along a coefficient is strong from its l1 over this
_SLOW = 0.6  # from this ratio of one sweep's gain to the last, conjugate gradients do better


def sweep(
    starts: Any, rows: Any, values: Any, curvatures: Any, columns: Any, theta: Any, slack: float
) -> bool:
    """Minimise along each coefficient in turn, until that gains little or gains slowly. Returns
    whether what is left is little beside `slack`, or beside what was gained.

    The intercept is kept at its best throughout, which is to say that the columns are centred
    without being filled in.
    """
    gradient, total, mean, variance, ridge, l1, lower, upper = columns
    origin = theta.copy()
    row_slopes = np.zeros(len(curvatures))  # curvature times the change in each prediction
    drift = 0.0  # the change in the mean prediction
    gained, gain = 0.0, np.inf
    for count in range(_MAX_SWEEPS):
        before, gain, is_strong = gain, 0.0, False
        for j in range(len(starts) - 1):
            if variance[j] <= 0:
                continue
            slope = gradient[j] + ridge[j] * (theta[j] - origin[j]) - total[j] * drift
            # Unsigned indices spare the test for negative ones.
            first, last = np.uint64(starts[j]), np.uint64(starts[j + 1])
            for k in range(first, last):
                slope += values[k] * row_slopes[np.uint32(rows[k])]
            free, reach = theta[j] - slope / variance[j], l1[j] / variance[j]
            best = min(max(free - min(max(free, -reach), reach), lower[j]), upper[j])
            move = best - theta[j]
            if move != 0:
                theta[j] = best
                drift += move * mean[j]
                gain += variance[j] * move * move / 2
                is_strong |= 0 < l1[j] < _STRONG * variance[j] * abs(move)
                for k in range(first, last):
                    row = np.uint32(rows[k])
                    row_slopes[row] += move * values[k] * curvatures[row]
        gained += gain
        if gained > slack:
            if gain <= max(1e-7 * gained, 0.1 * slack):
                return True
        # So little will count as convergence, which needs more proof. Between columns that nearly
        # repeat, sweeps gain next to nothing while much is left, but the slope stays strong.
        elif gain <= 1e-3 * slack and not is_strong:
            return True
        if count >= 3 and gain > _SLOW * before:
            break
    return False
