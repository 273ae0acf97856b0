"""X' diag(v) X, in which the levels of the largest category meet only themselves."""

from dataclasses import dataclass

import numpy as np

_NONE = np.zeros(0)


@dataclass(slots=True, eq=False)
class Gram:
    """A symmetric matrix. The levels are its columns from `start` on, one for each of `levels`,
    which is their diagonal block. `inner` is the block of all the other columns, and `border` has
    a row of products with those for each level."""

    inner: np.ndarray
    border: np.ndarray
    levels: np.ndarray
    start: int = 0

    @classmethod
    def of(cls, matrix: np.ndarray) -> "Gram":
        return cls(matrix, matrix[:0], _NONE)

    def __len__(self) -> int:
        return len(self.inner) + len(self.levels)

    def __add__(self, other: "Gram") -> "Gram":
        parts = self.inner + other.inner, self.border + other.border, self.levels + other.levels
        return Gram(*parts, self.start)

    def __mul__(self, factor: float) -> "Gram":
        return Gram(self.inner * factor, self.border * factor, self.levels * factor, self.start)

    def __truediv__(self, divisor: float) -> "Gram":
        return Gram(self.inner / divisor, self.border / divisor, self.levels / divisor, self.start)

    def split(self, v: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The entries, or rows, for the inner columns and for the levels."""
        if not len(self.levels):
            return v, v[:0]
        stop = self.start + len(self.levels)
        return np.concatenate([v[: self.start], v[stop:]]), v[self.start : stop]

    def merged(self, inner: np.ndarray, levels: np.ndarray) -> np.ndarray:
        """The inverse of `split`."""
        if not len(levels):
            return inner
        return np.concatenate([inner[: self.start], levels, inner[self.start :]])

    @property
    def diagonal(self) -> np.ndarray:
        return self.merged(self.inner.diagonal(), self.levels)

    def times(self, v: np.ndarray) -> np.ndarray:
        """`v` may be a matrix."""
        if not len(self.levels):
            return self.inner.dot(v)
        inner, levels = self.split(v)
        return self.merged(
            self.inner @ inner + self.border.T @ levels,
            self.border @ inner + (self.levels * levels.T).T,
        )

    def plus_diagonal(self, extra: np.ndarray) -> "Gram":
        if not np.count_nonzero(extra):
            return self
        inner, (of_inner, of_levels) = self.inner.copy(), self.split(extra)
        inner.flat[:: len(inner) + 1] += of_inner
        return Gram(inner, self.border, self.levels + of_levels, self.start)

    def plus_differences(self, weights: np.ndarray) -> "Gram":
        """Plus the form sum(weights[j] * (x[j + 1] - x[j])^2), which leaves the levels alone."""
        inner, of_inner = self.inner.copy(), self.split(weights)[0]
        at = np.flatnonzero(of_inner)
        for row, column, sign in (0, 0, 1), (1, 1, 1), (0, 1, -1), (1, 0, -1):
            inner[at + row, at + column] += sign * of_inner[at]
        return Gram(inner, self.border, self.levels, self.start)

    def scaled(self, factors: np.ndarray) -> "Gram":
        """With each row and column multiplied by its factor."""
        of_inner, of_levels = self.split(factors)
        inner = self.inner * of_inner
        inner *= of_inner[:, None]
        if not len(of_levels):
            return Gram.of(inner)
        border = self.border * of_inner
        border *= of_levels[:, None]
        return Gram(inner, border, self.levels * of_levels * of_levels, self.start)

    def with_columns(self, columns: np.ndarray, vectors: np.ndarray) -> "Gram":
        """With these inner columns overwritten by `vectors`, and their rows to match."""
        at = np.where(columns < self.start, columns, columns - len(self.levels))
        inner, border, (of_inner, of_levels) = (
            self.inner.copy(),
            self.border.copy(),
            self.split(vectors),
        )
        inner[:, at], inner[at], border[:, at] = of_inner, of_inner.T, of_levels
        return Gram(inner, border, self.levels, self.start)

    def to_array(self) -> np.ndarray:
        if not len(self.levels):
            return self.inner
        of_inner = self.merged(self.inner, self.border)
        return self.merged(of_inner.T, self.merged(self.border.T, np.diag(self.levels)).T)
