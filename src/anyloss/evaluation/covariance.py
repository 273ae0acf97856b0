"""H^-1 B H^-1 with the levels of the largest category eliminated.

H^-1 is then A A' + D, where A has a column for each of the other columns and D is diagonal. No
matrix here is wider than A, until the whole covariance is asked for.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple, Protocol

import numpy as np

from anyloss.problem.curvature import Factored
from anyloss.rows import Gram

_SINGULAR = 1e13  # past this condition number, an inverse has under three digits


class Units(Protocol):
    """The columns of some rows, as a `Matrix`, or of some groups of rows."""

    def times(self, theta: np.ndarray) -> np.ndarray: ...

    def level_cells(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]: ...


class Products(Protocol):
    """A sum of x x' over rows, as a `Gram`, or over groups."""

    @property
    def diagonal(self) -> np.ndarray: ...

    def times(self, v: np.ndarray) -> np.ndarray: ...

    def to_array(self) -> np.ndarray: ...


class Summed(NamedTuple):
    first: Products
    second: Products

    @property
    def diagonal(self) -> np.ndarray:
        return self.first.diagonal + self.second.diagonal

    def times(self, v: np.ndarray) -> np.ndarray:
        return self.first.times(v) + self.second.times(v)

    def to_array(self) -> np.ndarray:
        return self.first.to_array() + self.second.to_array()


@dataclass(frozen=True, eq=False)
class Inverse:
    """The generalised inverse `axes @ axes.T + diag(diagonal)`.

    There is no positive curvature along the `flat` coordinates, nor along the columns of `null`.
    Those have about unit length once each coordinate is multiplied by its `scale`.
    """

    axes: np.ndarray
    diagonal: np.ndarray
    flat: np.ndarray
    null: np.ndarray
    scale: np.ndarray

    @classmethod
    def of(cls, gram: Gram, idle: np.ndarray) -> "Inverse":
        """The `idle` coordinates play no part."""
        curved = ~idle & (gram.diagonal > 0)
        factored = Factored(gram.scaled(1.0 * curved).plus_diagonal(1.0 * ~curved))
        return replace(cls.of_factor(factored, ~curved), flat=~idle & ~curved)

    @classmethod
    def of_factor(cls, factored: Factored, idle: np.ndarray) -> "Inverse":
        """Of a matrix that is the identity in the `idle` coordinates."""
        gram, root = factored.gram, factored.root
        null = np.zeros((len(gram.inner), 0))
        if root is None or factored.inflation > _SINGULAR:
            values, vectors = np.linalg.eigh(factored.complement)
            flat = values < len(values) / _SINGULAR
            root, null = (vectors[:, ~flat] / np.sqrt(values[~flat])).T, vectors[:, flat]
        axes = np.where(idle[:, None], 0.0, factored.extended(root.T))
        diagonal = np.where(idle, 0.0, gram.merged(np.zeros(len(gram.inner)), 1 / gram.levels))
        return cls(axes, diagonal, np.zeros_like(idle), factored.extended(null), factored.scale)

    def times(self, v: np.ndarray) -> np.ndarray:
        return self.axes @ (v @ self.axes) + self.diagonal * v

    def leverage(self, X: Units) -> np.ndarray:
        """x' H^-1 x for each unit."""
        projected, (unit, column, value) = X.times(self.axes), X.level_cells()
        own = np.bincount(unit, self.diagonal[column] * value**2, len(projected))
        return np.vecdot(projected, projected) + own


class Influence(NamedTuple):
    """A score s moves the user's coefficients by `size * (loadings @ (s @ axes) + own * s)`.
    Only a level has an `own` part.

    `size` is the root of the diagonal of H^-1 in the user's units. Its square might overflow.
    """

    size: np.ndarray
    loadings: np.ndarray
    axes: np.ndarray
    own: np.ndarray

    @classmethod
    def of(cls, inverse: Inverse, moves: np.ndarray) -> "Influence":
        """`moves` are the inverse's axes in the user's coordinates."""
        size = np.hypot.reduce(np.column_stack([np.sqrt(inverse.diagonal), moves]), axis=1)
        size[size == 0] = 1
        return cls(size, moves / size[:, None], inverse.axes, inverse.diagonal / size)

    def with_axis(self, axis: np.ndarray, move: np.ndarray) -> "Influence":
        loadings = np.column_stack([self.loadings, move / self.size])
        return self._replace(loadings=loadings, axes=np.column_stack([self.axes, axis]))

    def covariance(
        self, scores: Products, cross: np.ndarray | None = None, square: float = 0.0
    ) -> "Covariance":
        """If the `scores` have this variance. A further score may be added along the last axis:
        `square` is its variance, and `cross` its covariance with the others."""
        along = scores.times(self.axes)
        if cross is not None:
            along[:, -1] += cross
        core = self.axes.T @ along
        if cross is not None:
            core[-1] += cross @ self.axes
            core[-1, -1] += square
        half = self.loadings @ core / 2 + self.own[:, None] * along
        return Covariance(self.size, self.loadings, half, self.own, scores)


class Covariance(NamedTuple):
    """`half @ loadings.T`, plus its transpose, plus `scores` with each row and column multiplied by
    `own`. Each row and column of that sum is multiplied by `size`."""

    size: np.ndarray
    loadings: np.ndarray
    half: np.ndarray
    own: np.ndarray
    scores: Products

    def times(self, factor: float) -> "Covariance":
        return self._replace(size=self.size * np.sqrt(factor))

    @property
    def deviations(self) -> np.ndarray:
        own = self.own * (self.own * self.scores.diagonal)
        return self.size * np.sqrt(np.maximum(2 * np.vecdot(self.half, self.loadings) + own, 0))

    def deviations_of(self, combinations: np.ndarray) -> np.ndarray:
        """Of each row's product with the coefficients."""
        sized = combinations * self.size
        own = (sized * self.own).T
        variances = 2 * np.vecdot(sized @ self.half, sized @ self.loadings)
        return np.sqrt(np.maximum(variances + np.sum(own * self.scores.times(own), axis=0), 0))

    def among(self, columns: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The deviations and the correlations of these coefficients."""
        block, own = self.half[columns] @ self.loadings[columns].T, self.own[columns]
        block = block + block.T
        if own.any():
            picked = np.zeros((len(self.own), len(columns)))
            picked[columns, np.arange(len(columns))] = own
            block += own[:, None] * self.scores.times(picked)[columns]
        roots = np.sqrt(block.diagonal())
        return self.size[columns] * roots, block / roots / roots[:, None]

    def to_array(self) -> np.ndarray:
        array = self.scores.to_array() * (self.own / 2)
        array *= self.own[:, None]
        array += self.half @ self.loadings.T
        array *= self.size
        array *= self.size[:, None]
        return array + array.T
