"""Exact weighted medians, without collecting a long table's residuals."""

import math
from functools import partial

import numpy as np

from anyloss.rows import Block, Rows

_BANDED_FROM = 2**16


def median_residual(rows: Rows, theta: np.ndarray, look: Block) -> float:
    """The weighted median of abs(r). The rows of `look` place a band that should hold it."""
    margin = 2.5 / math.sqrt(len(look)) if rows.n >= _BANDED_FROM else 0.5
    while True:
        low, high = 0.0, math.inf
        if margin < 0.5:
            sizes, total = abs(look.residual(theta)), look.total(np.ones(len(look)))
            low, high = (
                quantile(sizes, (0.5 + m) * total, look.weights) for m in (-margin, margin)
            )
        below, values, weighted = rows.sum(partial(_band, theta, low, high))
        values, weights = np.concatenate(values), np.concatenate(weighted) if weighted else None
        wanted, within = rows.weight / 2 - below, len(values) if weights is None else weights.sum()
        if 1e-9 * within < wanted < (1 - 1e-9) * within or margin >= 0.5:
            return quantile(values, wanted, weights)
        margin *= 4


def _band(theta: np.ndarray, low: float, high: float, block: Block) -> tuple[float, list, list]:
    """The weight below the band, and the values within it with their weights."""
    sizes, weights = abs(block.residual(theta)), block.weights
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
