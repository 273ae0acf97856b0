"""Exact weighted medians, and the robust scale of residuals that comes from them."""

import math
from collections.abc import Callable
from functools import partial

import numpy as np

from anyloss.rows import Block, Rows

NORMAL_MEDIAN = 0.6745  # of abs(r), for unit standard deviation
_BANDED_FROM = 2**16  # rows

PerRow = Callable[[Block], np.ndarray]


def robust_scale(residuals: np.ndarray, weights: np.ndarray | None = None) -> float:
    """The median absolute residual, as the standard deviation of normal noise."""
    total = len(residuals) if weights is None else weights.sum()
    return quantile(abs(residuals), total / 2, weights) / NORMAL_MEDIAN


def robust_scale_of(rows: Rows, residual: PerRow, sample: Block) -> float:
    """The same over a table, without collecting a long one's residuals: the `sample` places a band
    that should hold their median."""
    margin = 2.5 / math.sqrt(len(sample)) if rows.n >= _BANDED_FROM else 0.5
    while True:
        low, high = 0.0, math.inf
        if margin < 0.5:
            sizes, total = abs(residual(sample)), sample.census()[1]
            low, high = (
                quantile(sizes, (0.5 + m) * total, sample.weights) for m in (-margin, margin)
            )
        below, values, weighted = rows.sum(partial(_band, residual, low, high))
        values, weights = np.concatenate(values), np.concatenate(weighted) if weighted else None
        wanted, within = rows.weight / 2 - below, len(values) if weights is None else weights.sum()
        if 1e-9 * within < wanted < (1 - 1e-9) * within or margin >= 0.5:
            return quantile(values, wanted, weights) / NORMAL_MEDIAN
        margin *= 4


def _band(residual: PerRow, low: float, high: float, block: Block) -> tuple[float, list, list]:
    """The weight below the band, and the values within it with their weights."""
    sizes, weights = abs(residual(block)), block.weights
    if not low and high == math.inf:
        return 0.0, [sizes], [] if weights is None else [weights]
    below = sizes < low
    inside = np.flatnonzero(below ^ (sizes <= high))
    if weights is None:
        return int(np.count_nonzero(below)), [sizes[inside]], []
    return np.dot(weights, below), [sizes[inside]], [weights[inside]]


def median(values: np.ndarray) -> float:
    return quantile(values, len(values) / 2)


def quantile(values: np.ndarray, below: float, weights: np.ndarray | None = None) -> float:
    """The value with this much weight below it: midway between two, if it falls between them."""
    if weights is None:
        lower, upper = max(math.ceil(below) - 1, 0), min(math.floor(below), len(values) - 1)
        values = values.copy()
        values.partition(lower)
        return float(values[lower] + np.minimum.reduce(values[upper:])) / 2
    order = np.argsort(values)
    climb = np.cumsum(weights[order])
    ends = np.searchsorted(climb, [below * (1 - 1e-12), below * (1 + 1e-12)])
    return float(values[order[np.minimum(ends, len(values) - 1)]].mean())
