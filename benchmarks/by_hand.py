"""Losses with hand-written derivatives, for the peers and for judging every contender."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np


class Loss(NamedTuple):
    text: str
    value_and_slope: Callable
    curvature: Callable | None = None

    def objective(self, X, y, weights=None, l1=0.0):
        def of(line):
            coef, intercept = line
            values = self.value_and_slope(y - X @ np.asarray(coef, float) - intercept)[0]
            return np.average(values, weights=weights) + l1 * abs(coef).sum()

        return of


def huber(delta):
    def both(r):
        slope = np.clip(r, -delta, delta)
        return slope * (r - slope / 2), slope

    return Loss(f"huber({delta})", both, lambda r: 1.0 * (abs(r) <= delta))


def pseudo_huber(delta):
    def both(r):
        root = np.sqrt(1 + (r / delta) ** 2)
        return delta**2 * (root - 1), r / root

    return Loss(f"pseudo_huber({delta})", both)


def cauchy(c):
    def both(r):
        u = (r / c) ** 2
        return c**2 / 2 * np.log1p(u), r / (1 + u)

    return Loss(f"cauchy({c})", both)


def tukey(c):
    def both(r):
        u = np.maximum(1 - (r / c) ** 2, 0)
        return c**2 / 6 * (1 - u * u * u), r * u * u

    return Loss(f"tukey({c})", both)


def expectile(q):
    def both(r):
        half = np.where(r > 0, q, 1 - q) * r
        return half * r, 2 * half

    return Loss(f"expectile({q})", both)


def quantile(q):
    return Loss(f"quantile({q})", lambda r: (np.maximum(q * r, (q - 1) * r), None))


def _logcosh(r):
    size = abs(r)
    return size + np.log1p(np.exp(-2 * size)) - np.log(2), np.tanh(r)


def _tilted(r):
    root = np.sqrt(4 + r * r)
    return root + 0.3 * r, r / root + 0.3


SQUARED = Loss("squared", lambda r: (r * r, 2 * r))
ABSOLUTE = Loss("absolute", lambda r: (abs(r), None))
LOGCOSH = Loss("logcosh", _logcosh, lambda r: 1 - np.tanh(r) ** 2)
FORMULA = Loss("sqrt(4 + r^2) + 0.3*r", _tilted, lambda r: 4 / (4 + r * r) ** 1.5)
