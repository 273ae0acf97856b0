"""Columns that are fixed combinations of sparse ones, as a spline's are of its pieces' powers."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from anyloss.rows.coded import Coded
from anyloss.rows.compressed import Compressed
from anyloss.rows.mixing import Mixing, as_array
from anyloss.rows.powers import Powers


@dataclass(slots=True, eq=False)
class Combined:
    """Products are found for the `inner` columns and then mixed, so their cost for each row does
    not grow with the width."""

    inner: Powers | Coded
    mixing: Mixing

    @property
    def width(self) -> int:
        return self.mixing.width

    @property
    def size(self) -> int:
        return self.inner.size

    def add_times(self, coef: np.ndarray, total: np.ndarray) -> None:
        self.inner.add_times(self.mixing.expanded(coef), total)

    def transposed(self, v: np.ndarray) -> np.ndarray:
        return self.mixing.projected(self.inner.transposed(v))

    def gram(self, v: np.ndarray) -> np.ndarray:
        return self.mixing.gram(self.inner, v)

    def gram_diagonal(self, v: np.ndarray) -> np.ndarray:
        return self.mixing.gram_diagonal(self.inner, v)

    def take(self, index: slice | np.ndarray) -> "Combined":
        return Combined(self.inner.take(index), self.mixing)

    def with_columns(self, columns: np.ndarray) -> "Combined":
        return Combined(self.inner, Mixing(self.mixing.matrix[:, columns]))

    def scaled(self, factors: np.ndarray) -> "Combined":
        return Combined(self.inner.scaled(factors), self.mixing)

    def mapped(self, function: Callable[[np.ndarray], np.ndarray]) -> Compressed:
        return Compressed(self.to_scipy()).mapped(function)

    def to_array(self) -> np.ndarray:
        return as_array(self.inner.to_scipy() @ self.mixing.matrix)

    def to_scipy(self) -> Any:
        from scipy.sparse import csr_array

        return csr_array(self.inner.to_scipy() @ self.mixing.matrix)

    def undefined(self) -> list[tuple[int, int, float]]:
        return [(row, 0, value) for row, _, value in self.inner.undefined()]

    def joined(self, parts: Sequence[Any]) -> "Combined":
        return Combined(self.inner.joined([part.inner for part in parts]), self.mixing)


def with_loops_compiled(part: Any) -> Any:
    if isinstance(part, Combined):
        return Combined(replace(part.inner, compiled=True), part.mixing)
    return replace(part, compiled=True) if isinstance(part, Coded) else part


def cross(first: Any, second: Any, v: np.ndarray) -> np.ndarray:
    """The products of one part's columns with another's, each row multiplied by v."""
    if isinstance(first, Combined):
        return first.mixing.projected(cross(first.inner, second, v))
    if isinstance(second, Combined):
        return second.mixing.projected(cross(first, second.inner, v).T).T
    return second.cross(first, v).T if isinstance(second, Powers) else first.cross(second, v)
