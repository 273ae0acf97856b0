"""X'X, X'y and y'y: all that squared loss needs of the rows."""

from dataclasses import dataclass

import numpy as np

from anyloss.problem.dependencies import EPSILON
from anyloss.rows import Block, Gram, Rows


@dataclass(frozen=True, eq=False)
class Moments:
    """Weighted means over rows of total `weight`. y is measured from the prediction of `centre`,
    a model with nothing but an intercept."""

    gram: Gram
    cross: np.ndarray
    square: float
    weight: float
    centre: np.ndarray

    @classmethod
    def of(cls, rows: Rows, centre: np.ndarray) -> "Moments":
        level = centre.sum()

        def terms(block: Block) -> tuple[Gram, np.ndarray, float]:
            r = block.target - level
            weighted = block.weighted(r)
            return block.gram(block.weights), block.transposed(weighted), np.dot(weighted, r)

        gram, cross, square = rows.mean(terms, tall=True)
        return cls(gram, cross, square, rows.weight, centre)

    def without(self, part: "Moments") -> "Moments":
        weight = self.weight - part.weight
        whole, less = self.weight / weight, part.weight / weight
        return Moments(
            self.gram * whole + part.gram * -less,
            whole * self.cross - less * part.cross,
            whole * self.square - less * part.square,
            weight,
            self.centre,
        )

    def residual_cross(self, theta: np.ndarray) -> np.ndarray:
        """The mean of x * r."""
        return self.cross - self.gram.times(theta - self.centre)

    def mean_square(self, theta: np.ndarray) -> float:
        """The mean of r^2."""
        explained = np.dot(theta - self.centre, self.cross + self.residual_cross(theta))
        return self.square - float(explained)

    def rounding(self, theta: np.ndarray) -> float:
        """How far off `mean_square` may be. It is a small difference of large numbers."""
        size = np.dot(abs(theta - self.centre), np.sqrt(self.gram.diagonal))
        return EPSILON * float(np.sqrt(self.square) + size) ** 2
