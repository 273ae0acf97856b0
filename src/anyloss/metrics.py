"""How far predictions are from their targets.

A metric that is undefined for its input is NaN, and a `Notice` gives the reason.
"""

import math
import operator
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np

from anyloss.errors import InputError, Notice
from anyloss.rows.arrays import checked_weights, numeric, vector
from anyloss.rows.dispatch import paired
from anyloss.rows.local import MAX_HEIGHT
from anyloss.rows.threads import folded
from anyloss.rows.vectors import Vector

__all__ = ["adjusted_r2", "mae", "mape", "mse", "r2", "rmse", "uncentred_r2"]

_Term = Callable[[np.ndarray, np.ndarray], np.ndarray]
_TASK = 16 * MAX_HEIGHT


def mse(y: Any, p: Any, sample_weight: Any = None) -> float:
    """The mean of (y - p)^2.

    >>> mse([2, 4], [3, 7])
    5.0
    """
    return _Pairs(y, p, sample_weight).mean(lambda y, p: _square(y - p))


def rmse(y: Any, p: Any, sample_weight: Any = None) -> float:
    """The square root of `mse`, in y's own unit."""
    return math.sqrt(mse(y, p, sample_weight))


def mae(y: Any, p: Any, sample_weight: Any = None) -> float:
    """The mean of abs(y - p)."""
    return _Pairs(y, p, sample_weight).mean(lambda y, p: _size(y - p))


def mape(y: Any, p: Any, sample_weight: Any = None) -> float:
    """The mean of abs((y - p) / y), as a fraction: 0.05 is five percent."""
    result = _Pairs(y, p, sample_weight).mean(lambda y, p: _size((y - p) / y))
    return result if math.isfinite(result) else _undefined("MAPE", "y has a zero")


def r2(y: Any, p: Any, sample_weight: Any = None) -> float:
    """The share of y's variance that the predictions remove. It can be negative."""
    pairs = _Pairs(y, p, sample_weight)
    first = pairs.first_target()  # measured from one of its own values, a constant y is exactly 0
    offset, error = pairs.means(lambda y, p: y - first, lambda y, p: _square(y - p))
    variance = pairs.mean(lambda y, p: _square(y - (first + offset)))
    return 1 - error / variance if variance else _undefined("R²", "y is constant")


def uncentred_r2(y: Any, p: Any, sample_weight: Any = None) -> float:
    """The share of the mean of y^2 removed: what some packages call R² without an intercept."""
    pairs = _Pairs(y, p, sample_weight)
    total, error = pairs.means(lambda y, p: y * y, lambda y, p: _square(y - p))
    return 1 - error / total if total else _undefined("Uncentred R²", "y is all zero")


def adjusted_r2(y: Any, p: Any, n_features: int) -> float:
    """R² with a charge for each feature: 1 - (1 - R²)(n - 1)/(n - n_features - 1)."""
    if not isinstance(n_features, int | np.integer) or n_features < 0:
        raise InputError(f"n_features must be a whole number, zero or more, not {n_features!r}.")
    unadjusted, n = r2(y, p), len(y)
    if n <= n_features + 1:
        return _undefined("Adjusted R²", f"{n} rows leave no degrees of freedom")
    return 1 - (1 - unadjusted) * (n - 1) / (n - int(n_features) - 1)


class _Pairs:
    """Targets and predictions, averaged in cache-sized stretches on threads."""

    def __init__(self, y: Any, p: Any, weights: Any) -> None:
        given = {"y": y, "p": p, "sample_weight": weights}
        vectors = paired(None, {label: Vector(values, label) for label, values in given.items()})
        y, p, weights = (each.values for each in vectors.values())
        self._y = numeric(y, "y")
        if not len(self._y):
            raise InputError("y has no rows.")
        self._p = numeric(p, "p", len(self._y))
        self._weights = checked_weights(weights, len(self._y))

    def first_target(self) -> float:
        return float(self._y[0 if self._weights is None else self._weights.argmax()])

    def mean(self, term: _Term) -> float:
        return self.means(term)[0]

    def means(self, *terms: _Term) -> list[float]:
        y, p, weights = self._y, self._p, self._weights

        def total(term: _Term, rows: slice) -> float:
            values = term(y[rows].astype(float, copy=False), p[rows].astype(float, copy=False))
            if weights is not None:
                values = np.where(weights[rows] > 0, values, 0) * weights[rows]
            return float(values.sum())

        def task(index: int) -> np.ndarray:
            starts = range(index * _TASK, min((index + 1) * _TASK, len(y)), MAX_HEIGHT)
            with np.errstate(all="ignore"):
                found = [[total(term, slice(i, i + MAX_HEIGHT)) for term in terms] for i in starts]
                return np.sum(found, axis=0)

        count = -(-len(y) // _TASK)
        totals = folded(operator.add, task, count, None)
        if not np.isfinite(totals).all():  # only now is it worth looking for a NaN to name
            vector(y, "y"), vector(p, "p")
        return (totals / (len(y) if weights is None else weights.sum())).tolist()


def _square(values: np.ndarray) -> np.ndarray:
    return np.multiply(values, values, out=values)


def _size(values: np.ndarray) -> np.ndarray:
    return np.abs(values, out=values)


def _undefined(metric: str, reason: str) -> float:
    warnings.warn(f"{metric} is undefined: {reason}.", Notice, stacklevel=3)
    return math.nan
