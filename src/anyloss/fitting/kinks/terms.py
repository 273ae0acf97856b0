"""A sum of kinks in a step, as the exact methods take it, and their answer."""

from typing import NamedTuple

import numpy as np

from anyloss.rows import Block


class Kinks(NamedTuple):
    """The terms size * abs(offset - a'd) in a step d. Each `a` is first one of `rows`, and then
    the unit vector of one of `coordinates`."""

    rows: Block
    coordinates: np.ndarray
    offset: np.ndarray
    size: np.ndarray

    def matrix(self) -> np.ndarray:
        """Each `a` as a column."""
        design = self.rows.design.T
        if not len(self.coordinates):
            return design
        return np.concatenate([design, np.eye(len(design))[:, self.coordinates]], axis=1)

    def times(self, step: np.ndarray) -> np.ndarray:
        product = self.rows.times(step)
        if not len(self.coordinates):
            return product
        return np.concatenate([product, step[self.coordinates]])

    def transposed(self, v: np.ndarray) -> np.ndarray:
        return self.with_units(self.rows.transposed(v[: len(self.rows)]), v)

    def gram(self, v: np.ndarray) -> np.ndarray:
        gram = self.rows.gram(v[: len(self.rows)])
        if len(self.coordinates):
            np.fill_diagonal(gram, self.with_units(gram.diagonal(), v))
        return gram

    def with_units(self, sums: np.ndarray, v: np.ndarray) -> np.ndarray:
        """Sums over the rows, plus each coordinate's own entries of `v`."""
        if not len(self.coordinates):
            return sums
        return sums + np.bincount(self.coordinates, v[len(self.rows) :], len(sums))


class Solution(NamedTuple):
    """`duals` are the kinks' slopes at the minimum, where the forces on d cancel but for a share
    `imbalance` of them. A duality gap below `precision` is rounding."""

    step: np.ndarray
    duals: np.ndarray
    imbalance: float
    precision: float
