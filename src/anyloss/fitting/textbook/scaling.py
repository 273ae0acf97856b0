"""Standardised columns, on which one learning rate suits every coefficient."""

from dataclasses import dataclass

import numpy as np

from anyloss.fitting.penalty import Penalty
from anyloss.fitting.spread import Spread
from anyloss.rows import Block, Rows


@dataclass(frozen=True, eq=False)
class Scaling:
    """The columns as (x - offset - mean) * factor, and `z` as their coefficients.

    The rows subtract `offset`, which keeps digits; `mean` and `factor` cost no pass. `theta` is
    the model on the rows as they then are. The intercept comes last, with a factor of one.
    """

    intercept: bool
    offset: np.ndarray | None
    mean: np.ndarray
    factor: np.ndarray

    @classmethod
    def none(cls, p: int, intercept: bool) -> "Scaling":
        return cls(intercept, None, np.zeros(p + intercept), np.ones(p + intercept))

    @classmethod
    def standard(
        cls, spread: Spread, intercept: bool, ridge: np.ndarray | float = 0.0
    ) -> "Scaling":
        """`ridge` is the variance that would curve the objective as much as its l2 penalty does."""
        mean, squares = intercept * spread.mean, spread.mean_square
        variance = squares - mean**2
        variance = np.where(variance > 1e-14 * squares, variance, squares)
        variance = np.r_[variance, [1.0] * intercept] + ridge
        factor = 1 / np.sqrt(np.where(variance > 0, variance, 1.0))
        return cls(intercept, spread.offset, np.r_[mean, [0.0] * intercept], factor)

    def applied(self, rows: Rows) -> Rows:
        return rows.with_model(self.intercept, self.offset)

    def theta(self, z: np.ndarray) -> np.ndarray:
        theta = z * self.factor
        if self.intercept:
            theta[-1] -= np.dot(self.mean, theta)
        return theta

    def gradient(self, of_theta: np.ndarray) -> np.ndarray:
        """The gradient in z. Of a matrix, each row is converted."""
        return (of_theta - of_theta[..., -1:] * self.mean) * self.factor

    def to_user(self, z: np.ndarray) -> np.ndarray:
        model = self.theta(z)
        if self.offset is not None:
            model[-1] -= np.dot(self.offset, model[:-1])
        return model

    def from_user(self, model: np.ndarray) -> np.ndarray:
        z = model / self.factor
        if self.offset is not None:
            z[-1] += np.dot(self.offset, model[:-1])
        if self.intercept:
            z[-1] += np.dot(self.mean, model)
        return z

    def start(self, model: np.ndarray | None, level: float) -> np.ndarray:
        """The `model` as z or, without one, the model that predicts `level` for every row."""
        if model is not None:
            return self.from_user(model)
        z = np.zeros(len(self.factor))
        z[-1] = level * self.intercept
        return z

    def penalty(self, given: Penalty) -> Penalty:
        factor = self.factor
        return Penalty(
            given.l1 * factor, given.l2 * factor**2, given.lower / factor, given.upper / factor
        )

    def squared_lengths(self, block: Block) -> np.ndarray:
        """Of each row, on the scaled columns."""
        p = block.X.shape[1]
        X, mean, weights = block.X, self.mean[:p], self.factor[:p] ** 2
        squares = X.power(2) if block.is_sparse else X * X
        lengths = squares @ weights - 2 * (X @ (mean * weights)) + np.dot(mean**2, weights)
        return np.maximum(lengths, 0) + self.intercept
