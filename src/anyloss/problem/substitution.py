"""A change of coordinates that touches only a few columns."""

from typing import NamedTuple

import numpy as np

from anyloss.rows import Gram


class Substitution(NamedTuple):
    """The identity matrix T, with `vectors` in place of these `columns`."""

    columns: np.ndarray
    vectors: np.ndarray

    @classmethod
    def identity(cls, size: int) -> "Substitution":
        return cls(np.zeros(0, int), np.zeros((size, 0)))

    def times(self, z: np.ndarray) -> np.ndarray:
        """T @ z, where z may be a matrix."""
        if not len(self.columns):
            return z
        others = z.copy()
        others[self.columns] = 0
        return others + self.vectors @ z[self.columns]

    def transposed(self, v: np.ndarray) -> np.ndarray:
        """T' @ v, where v may be a matrix."""
        if not len(self.columns):
            return v
        result = v.copy()
        result[self.columns] = self.vectors.T @ v
        return result

    def congruent(self, gram: Gram) -> Gram:
        """T' G T."""
        if not len(self.columns):
            return gram
        return gram.with_columns(self.columns, self.transposed(gram.times(self.vectors)))

    def then(self, other: "Substitution") -> "Substitution":
        """The product of the two."""
        columns = np.union1d(self.columns, other.columns)
        units = 1.0 * (np.arange(len(self.vectors))[:, None] == columns)
        return Substitution(columns, self.times(other.times(units)))

    def absolute(self) -> "Substitution":
        return Substitution(self.columns, abs(self.vectors))

    def negated(self) -> "Substitution":
        """The inverse, provided that no column's vector has a part along another of them."""
        vectors = -self.vectors
        vectors[self.columns] = self.vectors[self.columns]
        return Substitution(self.columns, vectors)
