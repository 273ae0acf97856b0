"""Where each column lies and how widely it varies, without losing digits to a large offset."""

import math
from dataclasses import dataclass

import numpy as np

from anyloss.errors import InputError
from anyloss.rows import Block, Rows

GLANCE = 256  # rows that show a column's offset


@dataclass(frozen=True, eq=False)
class Spread:
    """Weighted sums of the columns and of their squares, both taken from `offset`."""

    weight: float
    sums: np.ndarray
    squares: np.ndarray
    offset: np.ndarray | None

    @classmethod
    def of(cls, rows: Rows, offset: np.ndarray | None) -> "Spread":
        def terms(block: Block) -> tuple[np.ndarray, np.ndarray]:
            weights = block.weighted(np.ones(len(block)))
            if block.weights is None and not block.is_sparse:
                return block.transposed(weights), np.einsum("ij,ij->j", block.X, block.X)
            return block.transposed(weights), block.gram_diagonal(weights)

        sums, squares = rows.with_model(False, offset).sum(terms)
        check_range(rows, squares)
        return cls(rows.weight, sums, squares, offset)

    def plus(self, rows: Rows) -> "Spread":
        new = Spread.of(rows, self.offset)
        return Spread(
            self.weight + new.weight, self.sums + new.sums, self.squares + new.squares, self.offset
        )

    @property
    def mean(self) -> np.ndarray:
        return self.sums / self.weight

    @property
    def mean_square(self) -> np.ndarray:
        return self.squares / self.weight


def deviations(rows: Rows) -> np.ndarray:
    """Each column's standard deviation."""
    spread = Spread.of(rows, offset_of(rows.sample(GLANCE)))
    return np.sqrt(np.maximum(spread.mean_square - spread.mean**2, 0))


def offset_of(look: Block) -> np.ndarray | None:
    """What to subtract from the columns that are mostly offset, or None if none is."""
    look, ones = look.with_model(False), np.ones(len(look))
    far = look.transposed(ones) ** 2 > 0.9999 * len(look) * look.gram_diagonal(ones)
    if not far.any():
        return None
    first = look.X[:1].toarray()[0] if look.is_sparse else look.X[0]
    return np.where(far, first, 0.0)  # unlike the mean, this leaves a constant exactly zero


def check_range(rows: Rows, squares: np.ndarray, y_square: float = 0.0) -> None:
    """Name the cell or the column that makes a sum of squares other than finite."""
    if not math.isfinite(np.add.reduce(squares) + y_square):
        rows.check_finite()
        bad = np.flatnonzero(~np.isfinite(squares))
        name = f'Column "{rows.names[bad[0]]}"' if len(bad) else "y"
        raise InputError(f"{name} has values past the limit of 1e150. Change its unit.")
