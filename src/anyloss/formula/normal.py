"""The standard normal distribution, in forms that keep their digits far into the lower tail."""

import math
from typing import Any

import numpy as np

FAR = 30.0  # deviations below the mean, past which a continued fraction is exact to rounding


def normcdf(u: Any) -> Any:
    from scipy.special import ndtr

    return ndtr(u)


def normlogcdf(u: Any) -> Any:
    from scipy.special import log_ndtr

    return log_ndtr(u)


def invmills(u: Any) -> Any:
    """The density over the distribution function: the inverse Mills ratio."""
    from scipy.special import erfcx

    return math.sqrt(2 / math.pi) / erfcx(-math.sqrt(0.5) * u)


def invmillsgap(u: Any) -> Any:
    """u + invmills(u). Far below the mean the two nearly cancel."""
    return np.where(u < -FAR, far_gap(-np.minimum(u, -FAR)), u + invmills(u))


def far_gap(x: Any) -> Any:
    """invmillsgap(-x), by Laplace's continued fraction."""
    return 1 / (x + 2 / (x + 3 / (x + 4 / (x + 5 / (x + 6 / (x + 7 / x))))))
