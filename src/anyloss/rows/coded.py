"""A category's columns, kept as one code a row."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from anyloss.compiling import compiled


@dataclass(slots=True, eq=False)
class Coded:
    """Row i has `values[i]`, or a one, in column `codes[i] - 1`. With code 0 it has no cell.

    A long table's products are `compiled` loops, and any other's are NumPy's.
    """

    codes: np.ndarray
    width: int
    values: np.ndarray | None = None
    compiled: bool = False

    @property
    def size(self) -> int:
        return len(self.codes)

    def add_times(self, coef: np.ndarray, total: np.ndarray) -> None:
        table = np.concatenate([np.zeros_like(coef[:1]), coef])
        if self.compiled and coef.ndim == 1 and self.values is None:
            _loop(_add_gathered)(total, table, self.codes)
        else:
            total += self._scaled(table.take(self.codes, axis=0).T).T

    def transposed(self, v: np.ndarray) -> np.ndarray:
        v = self._scaled(v)
        if not self.compiled:
            return np.bincount(self.codes, v, self.width + 1)[1:].astype(float, copy=False)
        sums = np.zeros(self.width + 1)
        _loop(_add_by_code)(sums, self.codes, np.ascontiguousarray(v))
        return sums[1:]

    def gram(self, v: np.ndarray) -> np.ndarray:
        return np.diag(self.gram_diagonal(v))

    def sparse_gram(self, v: np.ndarray) -> Any:
        from scipy.sparse import diags_array

        return diags_array(self.gram_diagonal(v))

    def gram_diagonal(self, v: np.ndarray) -> np.ndarray:
        return self.transposed(self._scaled(v))

    def cross(self, other: "Coded", v: np.ndarray) -> np.ndarray:
        """These columns' products with the other's, each row multiplied by v."""
        shape, v = (self.width + 1, other.width + 1), other._scaled(self._scaled(v))
        if self.compiled:
            sums = np.zeros(shape)
            _loop(_add_by_pair)(sums, self.codes, other.codes, np.ascontiguousarray(v))
        else:
            pairs = self.codes * np.intp(shape[1]) + other.codes
            return np.bincount(pairs, v, shape[0] * shape[1]).reshape(shape)[1:, 1:]
        return sums[1:, 1:]

    def take(self, index: slice | np.ndarray) -> "Coded":
        values = None if self.values is None else self.values[index]
        return Coded(np.ascontiguousarray(self.codes[index]), self.width, values, self.compiled)

    def with_columns(self, columns: np.ndarray) -> "Coded":
        recoded = np.zeros(self.width + 1, np.int32)
        recoded[columns + 1] = np.arange(1, len(columns) + 1)
        return Coded(recoded.take(self.codes), len(columns), self.values, self.compiled)

    def scaled(self, factors: np.ndarray) -> "Coded":
        return Coded(self.codes, self.width, self._scaled(factors), self.compiled)

    def mapped(self, function: Callable[[np.ndarray], np.ndarray]) -> "Coded":
        values = None if self.values is None else function(self.values)
        return Coded(self.codes, self.width, values, self.compiled)

    def to_array(self) -> np.ndarray:
        marks = self.codes == np.arange(1, self.width + 1, dtype=np.int32)[:, None]
        return np.where(marks, 1.0 if self.values is None else self.values, 0.0).T

    def to_scipy(self) -> Any:
        from scipy.sparse import csr_array

        filled = self.codes > 0
        values = self._scaled(np.ones(len(filled)))[filled]
        starts = np.append(0, np.cumsum(filled))
        return csr_array((values, self.codes[filled] - 1, starts), (len(filled), self.width))

    def undefined(self) -> list[tuple[int, int, float]]:
        """The row, column and value of the first cell that is not finite, if there is one."""
        if self.values is None:
            return []
        rows = np.flatnonzero(~np.isfinite(self.values) & (self.codes > 0))[:1]
        return [(i, self.codes[i] - 1, self.values[i]) for i in rows.tolist()]

    def joined(self, parts: Sequence[Any]) -> "Coded":
        codes = np.concatenate([part.codes for part in parts])
        values = None if self.values is None else np.concatenate([part.values for part in parts])
        return Coded(codes, self.width, values, self.compiled)

    def _scaled(self, v: np.ndarray) -> np.ndarray:
        return v if self.values is None else v * self.values


# In these loops, unsigned indices spare the test for negative ones.
def _add_gathered(total: Any, table: Any, codes: Any) -> None:
    for i in range(len(codes)):
        total[i] += table[np.uint32(codes[i])]


def _add_by_code(sums: Any, codes: Any, v: Any) -> None:
    for i in range(len(codes)):
        sums[np.uint32(codes[i])] += v[i]


def _add_by_pair(sums: Any, first: Any, second: Any, v: Any) -> None:
    for i in range(len(first)):
        sums[np.uint32(first[i]), np.uint32(second[i])] += v[i]


# With one signature each, no kind of input has a loop compiled again.
CODES, VECTOR = "Array(int32, 1, 'C', readonly=True)", "Array(float64, 1, 'C', readonly=True)"
_ARGUMENTS: dict[Callable[..., None], str] = {
    _add_gathered: f"float64[::1], {VECTOR}, {CODES}",
    _add_by_code: f"float64[::1], {CODES}, {VECTOR}",
    _add_by_pair: f"float64[:, ::1], {CODES}, {CODES}, {VECTOR}",
}


def _loop(function: Callable[..., None]) -> Callable[..., None]:
    return compiled(function, f"void({_ARGUMENTS[function]})")
