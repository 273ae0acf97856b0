"""A few thousand rows in memory, and the products of them that a fit needs."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from anyloss.rows import products


@dataclass(slots=True)
class Block:
    """`numbers` are the rows' places in the table. `stored` is X as it lies in memory: an array of
    any type or a sparse one. The model sees it less `shift`, and then a column of ones if it has
    an `intercept`; `theta` has one entry for each of those columns."""

    stored: Any
    y: np.ndarray
    weights: np.ndarray | None
    data: Mapping[str, np.ndarray]
    numbers: range | np.ndarray
    intercept: bool = False
    shift: np.ndarray | None = None
    _converted: Any = field(default=None, init=False, repr=False)

    def __len__(self) -> int:
        return len(self.y)

    @property
    def is_sparse(self) -> bool:
        return not isinstance(self.stored, np.ndarray)

    @property
    def X(self) -> Any:
        if self.shift is None and self.stored.dtype == np.float64:
            return self.stored
        if self._converted is None:
            if self.shift is None:
                self._converted = self.stored.astype(np.float64)
            elif self.is_sparse:
                sparse = type(self.stored)  # only columns that are full already are ever shifted
                ones = sparse(np.ones((len(self), 1)))
                self._converted = self.stored - ones @ sparse(self.shift[None])
            else:
                self._converted = self.stored - self.shift
        return self._converted

    @property
    def design(self) -> np.ndarray:
        """The model's columns as a dense array, with any ones written out."""
        X = self.X.toarray() if self.is_sparse else self.X
        return np.column_stack([X, np.ones(len(X))]) if self.intercept else X

    @property
    def places(self) -> np.ndarray:
        numbers = self.numbers
        return np.arange(numbers.start, numbers.stop) if isinstance(numbers, range) else numbers

    def find(self, wanted: np.ndarray) -> np.ndarray:
        """The positions in this block of those of the `wanted` row numbers, a sorted array."""
        numbers = self.numbers
        if not isinstance(numbers, range):
            return np.flatnonzero(np.isin(numbers, wanted))
        first, last = wanted.searchsorted([numbers.start, numbers.stop])
        return wanted[first:last] - numbers.start

    def part_of(self, vector: np.ndarray) -> np.ndarray:
        """These rows' entries in a vector over the whole table."""
        numbers = self.numbers
        return vector[slice(numbers.start, numbers.stop) if isinstance(numbers, range) else numbers]

    def times(self, theta: np.ndarray) -> np.ndarray:
        """The predictions. `theta` may have a column for each of several models."""
        if not self.intercept:
            return self._times(theta)
        product = self._times(theta[:-1])
        product += theta[-1]
        return product

    def residual(self, theta: np.ndarray) -> np.ndarray:
        if not self.intercept:
            return self.y - self._times(theta)
        # The intercept goes first: a large offset in y then cancels before anything is rounded.
        residual = self.y - theta[-1]
        residual -= self._times(theta[:-1])
        return residual

    def _times(self, coef: np.ndarray) -> np.ndarray:
        return self.X @ coef if self.is_sparse else products.times(self.X, coef)

    def transposed(self, v: np.ndarray) -> np.ndarray:
        """X'v. The row weights play no part."""
        X = self.X
        product = X.T @ v if self.is_sparse else products.summed(v, X)
        return np.concatenate([product, [v.sum()]]) if self.intercept else product

    def gram(self, v: np.ndarray | None = None) -> np.ndarray:
        """X' diag(v) X. The row weights play no part."""
        if v is not None and np.count_nonzero(v) < len(v) / 2:
            kept = np.flatnonzero(v)
            return self.take(kept).gram(v[kept])
        X = self.X
        if self.is_sparse:
            inner = (X.T @ (X if v is None else X.multiply(v[:, None]))).toarray()
        else:
            inner = products.gram(X, v)
        if not self.intercept:
            return inner
        gram = np.empty((len(inner) + 1,) * 2)
        gram[:-1, :-1] = inner
        gram[-1] = gram[:, -1] = self.transposed(np.ones(len(self)) if v is None else v)
        return gram

    def gram_diagonal(self, v: np.ndarray) -> np.ndarray:
        X = self.X
        inner = X.power(2).T @ v if self.is_sparse else np.einsum("i,ij,ij->j", v, X, X)
        return np.concatenate([inner, [v.sum()]]) if self.intercept else inner

    def weighted(self, v: np.ndarray) -> np.ndarray:
        """`v` times the weights. A row of weight zero is absent, even if its loss is undefined."""
        if self.weights is None:
            return v
        product = v * self.weights
        return product if np.isfinite(product.sum()) else np.where(self.weights > 0, product, 0.0)

    def total(self, v: np.ndarray) -> float:
        return float(np.add.reduce(self.weighted(v)))

    def census(self) -> tuple[int, float]:
        """How many rows have weight, and how much they have in all."""
        if self.weights is None:
            return len(self), float(len(self))
        return int(np.count_nonzero(self.weights)), float(self.weights.sum())

    def take(self, index: slice | np.ndarray) -> "Block":
        """The rows at these positions in the block."""
        stored, numbers = self.stored, self.numbers
        if isinstance(index, slice):
            stored, numbers = stored[index], numbers[index]
        else:
            stored = _rows_of(stored, index)
            numbers = index + numbers.start if isinstance(numbers, range) else numbers[index]
        weights = None if self.weights is None else self.weights[index]
        data = {name: column[index] for name, column in self.data.items()}
        return Block(stored, self.y[index], weights, data, numbers, self.intercept, self.shift)

    def where(self, keep: np.ndarray) -> "Block":
        """The rows that `keep` marks, less those of weight zero."""
        index = (keep if self.weights is None else keep & (self.weights > 0)).nonzero()[0]
        return self if len(index) == len(self) else self.take(index)

    def present(self) -> "Block":
        """The rows that have weight."""
        return self if self.weights is None else self.where(np.ones(len(self), bool))

    def with_matrix(self, X: Any) -> "Block":
        """The same rows with other columns, which are already shifted."""
        return Block(X, self.y, self.weights, self.data, self.numbers, self.intercept)

    def worked_out(self) -> "Block":
        """The same rows, stored as the model sees them."""
        return self if self.X is self.stored else self.with_matrix(self.X)

    def with_columns(self, columns: np.ndarray) -> "Block":
        shift = None if self.shift is None else self.shift[columns]
        return self.with_matrix(self.stored[:, columns]).with_model(self.intercept, shift)

    def with_weights(self, weights: np.ndarray | None) -> "Block":
        return Block(
            self.stored, self.y, weights, self.data, self.numbers, self.intercept, self.shift
        )

    def with_model(self, intercept: bool, shift: np.ndarray | None = None) -> "Block":
        return Block(self.stored, self.y, self.weights, self.data, self.numbers, intercept, shift)

    def split(self, height: int) -> Iterator["Block"]:
        """Even parts of at most `height` rows."""
        count = -(-len(self) // height)
        for i in range(count):
            part = slice(len(self) * i // count, len(self) * (i + 1) // count)
            yield self.take(part) if count > 1 else self.with_weights(self.weights)


def joined(blocks: Sequence[Block]) -> Block:
    """The rows of several blocks as one."""
    first = blocks[0]
    if len(blocks) == 1:
        return first
    if first.is_sparse:
        from scipy.sparse import vstack

        stored = vstack([block.stored for block in blocks], format="csr")
    else:
        stored = np.concatenate([block.stored for block in blocks])
    weights = None
    if any(block.weights is not None for block in blocks):
        weights = np.concatenate([block.weighted(np.ones(len(block))) for block in blocks])
    return Block(
        stored,
        np.concatenate([block.y for block in blocks]),
        weights,
        {name: np.concatenate([block.data[name] for block in blocks]) for name in first.data},
        np.concatenate([block.places for block in blocks]),
        first.intercept,
        first.shift,
    )


def _rows_of(X: Any, index: np.ndarray) -> Any:
    """X[index]. `take` is quicker, but only on contiguous memory."""
    if not isinstance(X, np.ndarray) or not X.flags.forc:
        return X[index]
    return X.take(index, axis=0) if X.flags.c_contiguous else X.T.take(index, axis=1).T
