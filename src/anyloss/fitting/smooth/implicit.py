"""A Hessian with too many columns to factor, known only by its products through the rows."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from anyloss.fitting.curvature import Dense, with_diagonal
from anyloss.fitting.penalty import Penalty
from anyloss.fitting.smooth import sweeps
from anyloss.rows import Block, Rows

_MAX_PRODUCTS = 20_000
_MAX_WRITTEN = 2000
_FACE_PRODUCTS = 25  # a face is soon left, so it is not worth solving exactly


@dataclass(frozen=True, eq=False)
class Implicit:
    """X' diag(bend) X / weight + diag(ridge). `columns` is X in column order, if at hand."""

    rows: Rows
    bend: np.ndarray
    ridge: np.ndarray
    intercept: bool
    columns: Any = None

    @cached_property
    def _sums(self) -> tuple[np.ndarray, ...]:
        bend = self.bend
        return self.rows.mean(
            lambda b: (b.gram_diagonal(b.part_of(bend)), b.transposed(b.part_of(bend)))
        )

    @cached_property
    def diagonal(self) -> np.ndarray:
        return self._sums[0] + self.ridge

    @cached_property
    def _mean(self) -> np.ndarray:
        totals = self._sums[1]
        return np.append(totals[:-1] / totals[-1], 0) if self.intercept else 0 * totals

    @cached_property
    def _variance(self) -> np.ndarray:
        """The diagonal as it would be for centred columns."""
        variance = self.diagonal - self._mean * self._sums[1]
        return np.where(variance > 1e-14 * self.diagonal, variance, 0)

    @cached_property
    def written_out(self) -> Dense | None:
        """The matrix itself, if it was left implicit only because sweeps are usually quicker."""
        if self.columns is None or len(self.ridge) > _MAX_WRITTEN:
            return None
        bend = self.bend
        (gram,) = self.rows.mean(lambda block: (block.gram(block.part_of(bend)),), tall=True)
        return Dense(with_diagonal(gram, self.ridge))

    def times(self, v: np.ndarray) -> np.ndarray:
        bend = self.bend

        def product(block: Block) -> tuple[np.ndarray]:
            return (block.transposed(block.times(v) * block.part_of(bend)),)

        return self.rows.mean(product)[0] + self.ridge * v

    def solve(
        self, v: np.ndarray, free: np.ndarray | None = None, slack: float = 0.0
    ) -> np.ndarray:
        """Conjugate gradients, preconditioned as if the columns were centred and scaled."""
        mean, movable = self._mean, self._variance > 0
        inverse = np.where(movable if free is None else movable & free, 1 / self._variance, 0)

        def precondition(residual: np.ndarray) -> np.ndarray:
            step = (residual - mean * residual[-1]) * inverse
            step[-1] -= np.dot(mean, step)
            return step

        result, residual = np.zeros(len(v)), v.copy()
        direction = precondition(residual)
        size = np.dot(residual, direction)
        enough = max(1e-6 * size, 1e-3 * slack)
        for _ in range(_MAX_PRODUCTS if free is None else _FACE_PRODUCTS):
            product = self.times(direction)
            if not (bend := np.dot(direction, product)) > 0:
                break
            result += size / bend * direction
            residual -= size / bend * product
            step = precondition(residual)
            size, before = np.dot(residual, step), size
            if size <= enough:
                break
            direction = step + size / before * direction
        return result

    def swept(
        self, gradient: np.ndarray, theta: np.ndarray, penalty: Penalty, slack: float
    ) -> tuple[np.ndarray, bool]:
        """A lower point of the quadratic with corners, by coordinate descent or a proximal step,
        and whether it is as good as the minimum."""
        if self.columns is None:
            return self._stepped(gradient, theta, penalty), False
        X, mean, target = self.columns, self._mean, theta.copy()
        facts = (gradient - mean * gradient[-1], self._sums[1], mean, self._variance, self.ridge)
        limits = penalty.l1, penalty.lower, penalty.upper
        bend = self.bend / self.rows.weight
        cells = X.indptr, X.indices, X.data
        done = sweeps.compiled()(*cells, bend, facts + limits, target, float(slack))
        if self.intercept:
            target[-1] -= gradient[-1] / self.diagonal[-1] + np.dot(mean, target - theta)
        return target, done

    def _stepped(self, gradient: np.ndarray, theta: np.ndarray, penalty: Penalty) -> np.ndarray:
        rate = np.where(self.diagonal > 0, 1 / self.diagonal, 0)
        while True:
            target = penalty.prox(theta - rate * gradient, rate)
            move = target - theta
            excess = np.dot(move, self.times(move)) / np.sum(move**2 / rate, where=rate > 0)
            if not excess > 1.5:
                return target
            rate /= excess
