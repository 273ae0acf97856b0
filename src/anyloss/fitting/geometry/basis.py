"""The coordinates that a fit works in, and the way back to the user's."""

from dataclasses import dataclass

import numpy as np

from anyloss.fitting.penalty import Penalty
from anyloss.rows import Block, Rows
from anyloss.rows.arrays import Positions


@dataclass(frozen=True, eq=False)
class Basis:
    """The working columns are (X - shift) @ axes, where `axes * scale[:, None]` is orthonormal.

    In both coordinates, a model is its coefficients and then any intercept.
    """

    intercept: bool
    shift: np.ndarray | None = None
    axes: np.ndarray | None = None
    scale: np.ndarray | None = None

    def applied_to(self, block: Block) -> Block:
        block = block.with_model(self.intercept, self.shift)
        return block if self.axes is None else block.with_matrix(block.X @ self.axes)

    def applied(self, rows: Rows) -> Rows:
        if self.axes is None:
            return rows.view(self.applied_to)
        return rows.view(self.applied_to, names=Positions(self.axes.shape[1]))

    def to_user(self, theta: np.ndarray) -> np.ndarray:
        coef, rest = self._split(theta)
        model = theta.copy() if self.axes is None else np.concatenate([self.axes @ coef, rest])
        if self.shift is not None:
            model[-1] -= self.shift.dot(model[:-1])
        return model

    def transform(self, count: int) -> np.ndarray:
        """The matrix of `to_user`, from this many working coordinates."""
        return np.column_stack([self.to_user(axis) for axis in np.eye(count)])

    def from_user(self, model: np.ndarray) -> np.ndarray:
        coef, rest = self._split(model)
        rest = rest if self.shift is None else rest + np.dot(self.shift, coef)
        if self.axes is not None and self.scale is not None:
            coef = (coef * self.scale**2) @ self.axes
        return np.concatenate([coef, rest])

    def penalty(self, penalty: Penalty) -> Penalty:
        """Only a ridge in proportion to scale^2 is ever rotated, and it stays a ridge."""
        if self.axes is None or self.scale is None:
            return penalty
        l2 = np.zeros(self.axes.shape[1] + self.intercept)
        l2[: self.axes.shape[1]] = penalty.l2[0] / self.scale[0] ** 2
        return Penalty.ridge(l2)

    def _split(self, theta: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return (theta[:-1], theta[-1:]) if self.intercept else (theta, theta[:0])
