"""A few thousand rows in memory: their columns, and what else each row has."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from anyloss.keys import OFFSET
from anyloss.rows.gram import Gram
from anyloss.rows.matrix import Matrix


@dataclass(slots=True, eq=False)
class Block:
    """`numbers` are the rows' places in the table, and `data` the other values that each has, by
    name. A model `theta` has an entry for each column of `matrix`, and gives the rows the linear
    predictor eta = offset + matrix @ theta."""

    matrix: Matrix
    y: np.ndarray
    weights: np.ndarray | None
    data: Mapping[str, np.ndarray]
    numbers: range | np.ndarray

    def __len__(self) -> int:
        return len(self.y)

    @property
    def offset(self) -> np.ndarray | None:
        return self.data.get(OFFSET)

    @property
    def places(self) -> np.ndarray:
        numbers = self.numbers
        return np.arange(numbers.start, numbers.stop) if isinstance(numbers, range) else numbers

    def find(self, wanted: np.ndarray) -> np.ndarray:
        """The positions in this block of those of the `wanted` row numbers, a sorted array."""
        numbers = self.numbers
        if not isinstance(numbers, range):
            return np.flatnonzero(among(numbers, wanted))
        first, last = wanted.searchsorted([numbers.start, numbers.stop])
        return wanted[first:last] - numbers.start

    def part_of(self, vector: np.ndarray) -> np.ndarray:
        """These rows' entries in a vector over the whole table."""
        numbers = self.numbers
        return vector[slice(numbers.start, numbers.stop) if isinstance(numbers, range) else numbers]

    def times(self, theta: np.ndarray) -> np.ndarray:
        return self.matrix.times(theta)

    def transposed(self, v: np.ndarray) -> np.ndarray:
        """X'v. The row weights play no part."""
        return self.matrix.transposed(v)

    def gram(self, v: np.ndarray | None = None) -> Gram:
        """X' diag(v) X. The row weights play no part."""
        return self.matrix.gram(v)

    def eta(self, theta: np.ndarray) -> np.ndarray:
        product = self.matrix.times(theta)
        return product if self.offset is None else product + self.offset

    @property
    def target(self) -> np.ndarray:
        """What the offset leaves of y."""
        return self.y if self.offset is None else self.y - self.offset

    def residual(self, theta: np.ndarray) -> np.ndarray:
        """y - eta."""
        return self.matrix.taken_from(self.target, theta)

    def weighted(self, v: np.ndarray) -> np.ndarray:
        """`v` times the weights. A row of weight zero is absent, even if its loss is undefined."""
        if self.weights is None:
            return v
        product = v * self.weights
        return product if np.isfinite(product.sum()) else np.where(self.weights > 0, product, 0.0)

    def each_weight(self) -> np.ndarray:
        return np.ones(len(self)) if self.weights is None else self.weights

    def total(self, v: np.ndarray) -> float:
        return float(np.add.reduce(self.weighted(v)))

    def census(self) -> tuple[int, float]:
        """How many rows have weight, and how much they have in all."""
        if self.weights is None:
            return len(self), float(len(self))
        return int(np.count_nonzero(self.weights)), float(self.weights.sum())

    def take(self, index: slice | np.ndarray) -> "Block":
        """The rows at these positions in the block."""
        numbers = self.numbers
        if isinstance(index, slice):
            numbers = numbers[index]
        else:
            numbers = index + numbers.start if isinstance(numbers, range) else numbers[index]
        weights = None if self.weights is None else self.weights[index]
        data = {name: column[index] for name, column in self.data.items()}
        return Block(self.matrix.take(index), self.y[index], weights, data, numbers)

    def thinned(self, most: int) -> "Block":
        """At most this many rows, evenly spaced."""
        return self if len(self) <= most else self.take(np.arange(most) * len(self) // most)

    def where(self, keep: np.ndarray) -> "Block":
        """The rows that `keep` marks, less those of weight zero."""
        index = (keep if self.weights is None else keep & (self.weights > 0)).nonzero()[0]
        return self if len(index) == len(self) else self.take(index)

    def present(self) -> "Block":
        """The rows that have weight."""
        return self if self.weights is None else self.where(np.ones(len(self), bool))

    def with_matrix(self, matrix: Matrix) -> "Block":
        return Block(matrix, self.y, self.weights, self.data, self.numbers)

    def with_weights(self, weights: np.ndarray | None) -> "Block":
        return Block(self.matrix, self.y, weights, self.data, self.numbers)

    def with_ones(self, ones: bool, shift: np.ndarray | None = None) -> "Block":
        return self.with_matrix(self.matrix.with_ones(ones, shift))

    def split(self, height: int) -> Iterator["Block"]:
        """Even parts of at most `height` rows."""
        count = -(-len(self) // height)
        for i in range(count):
            part = slice(len(self) * i // count, len(self) * (i + 1) // count)
            yield self.take(part) if count > 1 else self


def among(numbers: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    """Which row numbers are in `wanted`, a sorted array."""
    return np.append(wanted, -1)[wanted.searchsorted(numbers)] == numbers


def joined(blocks: Sequence[Block]) -> Block:
    """The rows of several blocks as one."""
    first = blocks[0]
    if len(blocks) == 1:
        return first
    is_weighted = any(block.weights is not None for block in blocks)
    return Block(
        first.matrix.joined([block.matrix for block in blocks]),
        np.concatenate([block.y for block in blocks]),
        np.concatenate([block.each_weight() for block in blocks]) if is_weighted else None,
        {name: np.concatenate([block.data[name] for block in blocks]) for name in first.data},
        np.concatenate([block.places for block in blocks]),
    )
