"""The automatic threshold: a fixed multiple of the robust scale of the fit's own residuals."""

import math
from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np

from anyloss.descent import Iterate
from anyloss.fitting.moments import EPSILON
from anyloss.fitting.newton import Newton
from anyloss.fitting.objective import Objective, curves_of
from anyloss.fitting.penalty import Penalty
from anyloss.rows import Block, Rows

if TYPE_CHECKING:
    from anyloss.losses import Loss

NORMAL_MEDIAN = 0.6745  # of abs(r), for unit standard deviation
_BANDED_FROM = 2**15
_CAREFUL_FROM = 8  # rounds
_MAX_ROUNDS = 200


class Threshold:
    """Finds the threshold that its own fit implies, by the secant method.

    Each fit goes on from the last, and is only as exact as the threshold is so far.
    """

    def __init__(self, loss: "Loss", newton: Newton, guess: float | None = None) -> None:
        self._given, self.newton, self.value = loss, newton, guess

    @property
    def loss(self) -> "Loss":
        return self._given.with_setting(self.value) if self.value else self._given

    def steps(self, rows: Rows, penalty: Penalty, tol: float) -> Iterator[Iterate]:
        newton = self.newton
        tried = self.value or self._implied(rows)
        low, high, change = 0.0, math.inf, 0.1
        before = None
        for count in range(_MAX_ROUNDS):
            careful = count >= _CAREFUL_FROM
            objective = Objective(rows, curves_of(self._given.with_setting(tried)), penalty)
            share = 0.0 if careful else 1e-3 if newton.geometry.is_small else 0.1
            reached = newton.settle(objective, max(share * min(change, 0.1) ** 2, tol / 4))
            self.value = implied = self._implied(rows)
            change = max(abs(implied - tried) - self._rounding(), 0) / tried
            if careful:
                low, high = (tried, high) if implied > tried else (low, tried)
                if high < low * (1 + 1e-12):  # the scale jumps across its fixed point
                    self.value, change = tried, 0.0
            # A change in the threshold moves each slope by no more than itself.
            gap = (math.sqrt(reached.gap) + change) ** 2
            yield reached._replace(gap=gap)
            if gap <= tol or (careful and not change):
                return
            following = _secant(tried, implied, before)
            if careful and not (low < following < high and count % 2) and low and high < math.inf:
                following = math.sqrt(low * high)
            before, tried = (tried, implied), max(following, 16 * self._rounding())

    def _implied(self, rows: Rows) -> float:
        theta, tuning = self.newton.theta, self._given.tuning
        assert tuning is not None
        median = median_residual(rows, theta, self.newton.geometry.look)
        # Where most rows fit exactly the scale is zero, and rounding is the least that means anything.
        return max(tuning * median / NORMAL_MEDIAN, 16 * self._rounding())

    def _rounding(self) -> float:
        return 8 * EPSILON * self.newton.geometry.size(self.newton.theta) + 1e-100


def _secant(tried: float, implied: float, before: tuple[float, float] | None) -> float:
    if before is None or before[0] == tried:
        return implied
    response = min((implied - before[1]) / (tried - before[0]), 0.95)
    return min(max(tried + (implied - tried) / (1 - response), implied / 4), 4 * implied)


def median_residual(rows: Rows, theta: np.ndarray, look: Block) -> float:
    """The weighted median of abs(r). Of a long table, only the values near it are collected."""
    low, high, margin = 0.0, math.inf, 2.5 / math.sqrt(len(look))
    while True:
        if rows.n >= _BANDED_FROM:
            sizes, total = abs(look.residual(theta)), look.total(np.ones(len(look)))
            low = _quantile(sizes, look.weights, (0.5 - margin) * total) if margin < 0.5 else 0.0
            high = (
                _quantile(sizes, look.weights, (0.5 + margin) * total) if margin < 0.5 else math.inf
            )

        def band(block: Block, low: float = low, high: float = high) -> tuple[float, list, list]:
            sizes, weights = abs(block.residual(theta)), block.weights
            if not low and high == math.inf:
                return 0.0, [sizes], [] if weights is None else [weights]
            below = sizes < low
            inside = np.flatnonzero(below ^ (sizes <= high))
            if weights is None:
                return np.count_nonzero(below), [sizes[inside]], []
            return np.dot(weights, below), [sizes[inside]], [weights[inside]]

        below, values, weights = rows.sum(band)
        values, weights = np.concatenate(values), np.concatenate(weights) if weights else None
        wanted = rows.weight / 2 - below
        within = len(values) if weights is None else weights.sum()
        if 1e-9 * within < wanted < (1 - 1e-9) * within or margin >= 0.5:
            return _quantile(values, weights, wanted)
        margin *= 4


def median_of(values: np.ndarray, weights: np.ndarray | None) -> float:
    return _quantile(values, weights, (len(values) if weights is None else weights.sum()) / 2)


def _quantile(values: np.ndarray, weights: np.ndarray | None, wanted: float) -> float:
    """The value with this much weight below it: midway between two, if it falls between them."""
    if weights is None:
        ranks = [max(math.ceil(wanted) - 1, 0), min(math.floor(wanted), len(values) - 1)]
        values = np.partition(values, ranks[0])
        return float(values[ranks[0]] + values[ranks[1] :].min()) / 2
    order = np.argsort(values)
    climb = np.cumsum(weights[order])
    ends = np.searchsorted(climb, [wanted * (1 - 1e-12), wanted * (1 + 1e-12)])
    return float(values[order[np.minimum(ends, len(values) - 1)]].mean())
