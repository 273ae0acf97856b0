"""Where each column lies and how widely it varies, without losing digits to a large offset."""

import math
from dataclasses import dataclass

import numpy as np

from anyloss.errors import InputError
from anyloss.rows import Block, Rows

OFFSET_ROWS = 256  # enough to show a column's offset


@dataclass(frozen=True, eq=False)
class ColumnSums:
    """Weighted sums of the columns and of their squares, both taken from `shift`."""

    weight: float
    sums: np.ndarray
    squares: np.ndarray
    shift: np.ndarray | None

    @classmethod
    def of(cls, rows: Rows, shift: np.ndarray | None) -> "ColumnSums":
        def terms(block: Block) -> tuple[np.ndarray, np.ndarray]:
            return block.transposed(block.each_weight()), block.matrix.gram_diagonal(block.weights)

        sums, squares = rows.with_ones(False, shift).sum(terms)
        check_range(rows, squares)
        return cls(rows.weight, sums, squares, shift)

    def plus(self, rows: Rows) -> "ColumnSums":
        new = ColumnSums.of(rows, self.shift)
        return ColumnSums(
            self.weight + new.weight, self.sums + new.sums, self.squares + new.squares, self.shift
        )

    @property
    def mean(self) -> np.ndarray:
        return self.sums / self.weight

    @property
    def mean_square(self) -> np.ndarray:
        return self.squares / self.weight


def deviations(rows: Rows) -> np.ndarray:
    """Each column's standard deviation."""
    sums = ColumnSums.of(rows, rows.sample(OFFSET_ROWS).matrix.offsets())
    return np.sqrt(np.maximum(sums.mean_square - sums.mean**2, 0))


def check_range(rows: Rows, squares: np.ndarray, y_square: float = 0.0) -> None:
    """Name the cell or the column that makes a sum of squares other than finite."""
    if not math.isfinite(np.add.reduce(squares) + y_square):
        rows.check_finite()
        bad = np.flatnonzero(~np.isfinite(squares))
        name = f'Column "{rows.names[bad[0]]}"' if len(bad) else "y"
        raise InputError(f"{name} has values past the limit of 1e150. Change its unit.")


def check_underflow(rows: Rows, squares: np.ndarray, sample: Block) -> None:
    """Name a column that is not zero, though its squares are as good as that."""
    if len(faint := np.flatnonzero(squares < 1e-300)):
        sizes = sample.matrix.mapped(np.abs).transposed(sample.each_weight())[faint]
        if len(odd := faint[sizes > 0]):
            name = rows.names[odd[0]]
            raise InputError(
                f'Column "{name}" is outside the limits 1e-150 to 1e150. Change its unit.'
            )
