"""The coordinates that a solver works in, and the way back to the user's."""

from dataclasses import dataclass

import numpy as np

from anyloss.problem.deviations import ColumnSums
from anyloss.problem.penalty import Penalty
from anyloss.rows import Block, Rows


@dataclass(frozen=True, eq=False)
class Scaling:
    """The columns as (x - shift - mean) * factor, and `z` as their coefficients.

    The rows subtract `shift`, which keeps digits; `mean` and `factor` cost no pass. `theta` is
    the model on the rows as they then are. The intercept comes last, with a factor of one.
    """

    intercept: bool
    shift: np.ndarray | None
    mean: np.ndarray
    factor: np.ndarray

    @classmethod
    def shifted(cls, p: int, intercept: bool, shift: np.ndarray | None = None) -> "Scaling":
        """One in which z is theta."""
        return cls(intercept, shift, np.zeros(p + intercept), np.ones(p + intercept))

    @classmethod
    def standard(
        cls, sums: ColumnSums, intercept: bool, ridge: np.ndarray | float = 0.0
    ) -> "Scaling":
        """Columns of unit variance, on which one learning rate suits every coefficient. `ridge` is
        the variance that would curve the objective as much as its l2 penalty does."""
        mean, squares = intercept * sums.mean, sums.mean_square
        variance = squares - mean**2
        variance = np.where(variance > 1e-14 * squares, variance, squares)
        variance = (np.r_[variance, 1.0] if intercept else variance) + ridge
        factor = 1 / np.sqrt(np.where(variance > 0, variance, 1.0))
        return cls(intercept, sums.shift, np.r_[mean, 0.0] if intercept else mean, factor)

    def applied(self, rows: Rows) -> Rows:
        return rows.with_ones(self.intercept, self.shift)

    def applied_to(self, block: Block) -> Block:
        return block.with_ones(self.intercept, self.shift)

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
        if self.shift is not None:
            model[-1] -= np.dot(self.shift, model[:-1])
        return model

    def from_user(self, model: np.ndarray) -> np.ndarray:
        z = model / self.factor
        if self.shift is not None:
            z[-1] += np.dot(self.shift, model[:-1])
        if self.intercept:
            z[-1] += np.dot(self.mean, model)
        return z

    def flat(self, eta: float) -> np.ndarray:
        """The model with nothing but an intercept, which is zero if there is none."""
        z = np.zeros(len(self.factor))
        if self.intercept:
            z[-1] = eta
        return z

    def penalty(self, given: Penalty) -> Penalty:
        factor = self.factor
        return Penalty(
            given.l1 * factor, given.l2 * factor**2, given.lower / factor, given.upper / factor
        )

    def squared_lengths(self, block: Block) -> np.ndarray:
        """Of each row, on the scaled columns."""
        X, weights = block.matrix, self.factor**2
        lengths = X.mapped(np.square).times(weights) - 2 * X.times(self.mean * weights)
        return np.maximum(lengths + np.dot(self.mean**2, weights), self.intercept)
