"""A Hessian with too many columns to factor, known only by its products through the rows."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from anyloss.compiling import compiled
from anyloss.problem.curvature import Curvature, Factored, conjugate_gradients
from anyloss.problem.penalty import Penalty
from anyloss.problem.sweeps import sweep
from anyloss.rows import Block, Rows

_MAX_PRODUCTS = 20_000
_MAX_WRITTEN = 2000
_FACE_PRODUCTS = 25  # the active set usually changes on the next step, so a rough solve is enough


@dataclass(frozen=True, eq=False)
class Implicit:
    """X' diag(curvatures) X / weight + diag(ridge). `columns` is X in column order, if at hand.
    `ill_conditioned` names a few columns that are ill-conditioned, with about their part of the
    matrix."""

    rows: Rows
    curvatures: np.ndarray
    ridge: np.ndarray
    intercept: bool
    columns: Any = None
    ill_conditioned: tuple[np.ndarray, Curvature] | None = None
    has_weak_directions = False

    @cached_property
    def _sums(self) -> tuple[np.ndarray, ...]:
        each = self.curvatures
        return self.rows.mean(
            lambda b: (b.matrix.gram_diagonal(b.part_of(each)), b.transposed(b.part_of(each)))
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
    def written_out(self) -> Factored | None:
        """The matrix itself, if it was left implicit only because sweeps are usually quicker."""
        if self.columns is None or self.ill_conditioned or len(self.ridge) > _MAX_WRITTEN:
            return None
        each = self.curvatures
        (gram,) = self.rows.mean(lambda block: (block.gram(block.part_of(each)),), tall=True)
        return Factored(gram.plus_diagonal(self.ridge))

    def times(self, v: np.ndarray) -> np.ndarray:
        each = self.curvatures

        def product(block: Block) -> tuple[np.ndarray]:
            return (block.transposed(block.times(v) * block.part_of(each)),)

        return self.rows.mean(product)[0] + self.ridge * v

    def solve(
        self, v: np.ndarray, free: np.ndarray | None = None, slack: float = 0.0
    ) -> np.ndarray:
        """Conjugate gradients, preconditioned as if the columns were centred and scaled."""
        mean, movable = self._mean.copy(), self._variance > 0
        inverse = np.where(movable if free is None else movable & free, 1 / self._variance, 0)
        if self.ill_conditioned:
            mean[self.ill_conditioned[0]] = 0

        def precondition(residual: np.ndarray) -> np.ndarray:
            step = (residual - mean * residual[-1]) * inverse
            if self.ill_conditioned:
                places, curvature = self.ill_conditioned
                step[places] = curvature.solve(
                    residual[places], None if free is None else free[places]
                )
            step[-1] -= np.dot(mean, step)
            return step

        most = _MAX_PRODUCTS if free is None else _FACE_PRODUCTS
        return conjugate_gradients(self.times, precondition, v, 1e-6, 1e-3 * slack, most)

    def swept(
        self, gradient: np.ndarray, theta: np.ndarray, penalty: Penalty, slack: float
    ) -> tuple[np.ndarray, bool]:
        """A lower point of the quadratic with breakpoints, by coordinate descent or a proximal
        step,
        and whether it is as good as the minimum."""
        if self.columns is None:
            return self._stepped(gradient, theta, penalty), False
        X, mean, target = self.columns, self._mean, theta.copy()
        facts = (gradient - mean * gradient[-1], self._sums[1], mean, self._variance, self.ridge)
        limits = penalty.l1, penalty.lower, penalty.upper
        cells, shares = (X.indptr, X.indices, X.data), self.curvatures / self.rows.weight
        done = compiled(sweep)(*cells, shares, facts + limits, target, float(slack))
        if self.intercept:
            target[-1] -= gradient[-1] / self.diagonal[-1] + np.dot(mean, target - theta)
        return target, done and not self.ill_conditioned

    def _stepped(self, gradient: np.ndarray, theta: np.ndarray, penalty: Penalty) -> np.ndarray:
        rate = np.where(self.diagonal > 0, 1 / self.diagonal, 0)
        while True:
            target = penalty.prox(theta - rate * gradient, rate)
            move = target - theta
            excess = np.dot(move, self.times(move)) / np.sum(move**2 / rate, where=rate > 0)
            if not excess > 1.5:
                return target
            rate /= excess
