"""X'X, X'y and y'y: all that squared loss needs of the rows, and every other loss's start."""

from dataclasses import dataclass

import numpy as np

from anyloss.rows import Block, Rows

EPSILON = float(np.finfo(float).eps)


@dataclass(frozen=True, eq=False)
class Moments:
    """Weighted means over rows of total `weight`. y is measured from the prediction of `centre`,
    a model with nothing but an intercept."""

    gram: np.ndarray
    cross: np.ndarray
    square: float
    weight: float
    centre: np.ndarray

    @classmethod
    def of(cls, rows: Rows, intercept: float | None) -> "Moments":
        def terms(block: Block) -> tuple[np.ndarray, np.ndarray, float]:
            r = block.y - intercept if intercept else block.y
            weighted = block.weighted(r)
            return block.gram(block.weights), block.transposed(weighted), np.dot(weighted, r)

        gram, cross, square = rows.mean(terms, tall=True)
        centre = np.zeros(len(cross))
        if intercept is not None:
            centre[-1] = intercept
        return cls(gram, cross, square, rows.weight, centre)

    def without(self, part: "Moments") -> "Moments":
        weight = self.weight - part.weight
        whole, less = self.weight / weight, part.weight / weight
        return Moments(
            whole * self.gram - less * part.gram,
            whole * self.cross - less * part.cross,
            whole * self.square - less * part.square,
            weight,
            self.centre,
        )

    def pull(self, theta: np.ndarray) -> np.ndarray:
        """The mean of x * r."""
        return self.cross - self.gram @ (theta - self.centre)

    def mean_square(self, theta: np.ndarray) -> float:
        """The mean of r^2."""
        return self.square - float(np.dot(theta - self.centre, self.cross + self.pull(theta)))

    def rounding(self, theta: np.ndarray) -> float:
        """How far off `mean_square` may be. It is a small difference of large numbers."""
        reach = np.dot(abs(theta - self.centre), np.sqrt(self.gram.diagonal()))
        return EPSILON * float(np.sqrt(self.square) + reach) ** 2
