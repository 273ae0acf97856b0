"""Columns that came as a SciPy sparse matrix."""

import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np


def is_sparse(X: Any) -> bool:
    return "scipy.sparse" in sys.modules and sys.modules["scipy.sparse"].issparse(X)


@dataclass(slots=True, eq=False)
class Compressed:
    """`cells` is a sparse array of float64, compressed by row or by column."""

    cells: Any

    @classmethod
    def of(cls, X: Any) -> "Compressed":
        """With its indices sorted and no cell stored twice.

        SciPy brings a matrix into that form in place whenever it suits, and the arrays that it
        would rearrange are shared with the caller's matrix. So any other form is copied first.
        """
        from scipy.sparse import csc_array, csr_array

        X = (csc_array if X.format == "csc" else csr_array)(X, dtype=np.float64)
        if not X.has_canonical_format:
            X = X.copy()
            X.sum_duplicates()
        return cls(X)

    @property
    def width(self) -> int:
        return int(self.cells.shape[1])

    @property
    def size(self) -> int:
        return int(self.cells.nnz)

    def add_times(self, coef: np.ndarray, total: np.ndarray) -> None:
        total += self.cells @ coef

    def transposed(self, v: np.ndarray) -> np.ndarray:
        return self.cells.T @ v

    def gram(self, v: np.ndarray) -> np.ndarray:
        return (self.cells.T @ self.scaled(v).cells).toarray()

    def gram_diagonal(self, v: np.ndarray) -> np.ndarray:
        return self.cells.power(2).T @ v

    def take(self, index: slice | np.ndarray) -> "Compressed":
        return Compressed(self.cells[index])

    def with_columns(self, columns: np.ndarray) -> "Compressed":
        return Compressed(self.cells[:, columns])

    def less(self, shift: np.ndarray) -> "Compressed":
        """Only columns that are full already are ever shifted."""
        sparse = type(self.cells)
        ones = sparse(np.ones((self.cells.shape[0], 1)))
        return Compressed(self.cells - ones @ sparse(shift[None]))

    def scaled(self, factors: np.ndarray) -> "Compressed":
        return Compressed(self.cells.multiply(factors[:, None]).asformat(self.cells.format))

    def mapped(self, function: Callable[[np.ndarray], np.ndarray]) -> "Compressed":
        X = self.cells
        return Compressed(type(X)((function(X.data), X.indices, X.indptr), X.shape))

    def to_array(self) -> np.ndarray:
        return self.cells.toarray()

    def to_scipy(self) -> Any:
        return self.cells

    def undefined(self) -> list[tuple[int, int, float]]:
        """The row, column and value of the first cell that is not finite, if there is one."""
        cells = self.cells.tocoo()
        bad = np.flatnonzero(~np.isfinite(cells.data))[:1]
        return [(cells.row[i], cells.col[i], cells.data[i]) for i in bad]

    def joined(self, parts: Sequence[Any]) -> "Compressed":
        from scipy.sparse import vstack

        return Compressed(vstack([part.cells for part in parts], format="csr"))
