"""The kinks and bounds of a reduced problem, as the interior-point method takes them."""

from typing import NamedTuple

import numpy as np

from anyloss.problem.dependencies import Dependencies
from anyloss.rows import Gram, Matrix


class KinkTerms(NamedTuple):
    """Each term has the argument offset - a'z, in a step z in the coordinates of `dependencies`.

    Its `a` is first one of the `rows`, and then one of the model's `coordinates` times its entry.
    The first terms are kinks, which cost `size` * abs(argument). The rest are bounds, whose
    argument must not be negative.
    """

    rows: Matrix
    dependencies: Dependencies
    coordinates: np.ndarray
    entries: np.ndarray
    offset: np.ndarray
    size: np.ndarray

    def times(self, z: np.ndarray) -> np.ndarray:
        product = self.rows.times(self._moving(z))
        if not len(self.coordinates):
            return product
        step = self.dependencies.forward.times(z)
        return np.concatenate([product, self.entries * step[self.coordinates]])

    def transposed(self, v: np.ndarray) -> np.ndarray:
        product = self._moving(self.rows.transposed(v[: len(self.rows)]))
        if not len(self.coordinates):
            return product
        own = self.by_coordinate(self.entries * v[len(self.rows) :])
        return product + self.dependencies.forward.transposed(own)

    def gram(self, v: np.ndarray) -> Gram:
        gram = self.dependencies.masked(self.rows.gram(v[: len(self.rows)]))
        if not len(self.coordinates):
            return gram
        return self.dependencies.plus_diagonal(
            gram, self.by_coordinate(self.entries**2 * v[len(self.rows) :])
        )

    def by_coordinate(self, v: np.ndarray) -> np.ndarray:
        """The sums of a number for each term that is not a row."""
        return np.bincount(self.coordinates, v, len(self.dependencies.idle))

    def _moving(self, v: np.ndarray) -> np.ndarray:
        return v if self.dependencies.is_full_rank else v * ~self.dependencies.idle

    def strength(self, forces: np.ndarray) -> np.ndarray:
        """The most that these forces, one for each term that is not a row, put on each of z."""
        return self.dependencies.forward.absolute().transposed(
            self.by_coordinate(abs(self.entries) * forces)
        )
