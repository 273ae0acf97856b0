"""How a term's columns are made from the sparse ones that its rows store."""

from functools import cached_property
from typing import Any

import numpy as np

from anyloss.rows.coded import Coded
from anyloss.rows.powers import Powers


class Mixing:
    """The columns are the stored ones times `matrix`, an array or a SciPy sparse array."""

    def __init__(self, matrix: Any) -> None:
        self.matrix, self.width = matrix, int(matrix.shape[1])

    def expanded(self, coef: np.ndarray) -> np.ndarray:
        return self.matrix @ coef

    def projected(self, sums: np.ndarray) -> np.ndarray:
        return self.matrix.T @ sums

    def gram(self, stored: Powers | Coded, v: np.ndarray) -> np.ndarray:
        return as_array(self.matrix.T @ (stored.sparse_gram(v) @ self.matrix))

    def gram_diagonal(self, stored: Powers | Coded, v: np.ndarray) -> np.ndarray:
        return (self.matrix * (stored.sparse_gram(v) @ self.matrix)).sum(axis=0)


class TensorMixing(Mixing):
    """A surface's columns: each product of a function `along` one axis with one `across`, but the
    first. Both are given by piece, power and function. Working an axis at a time takes a small part
    of the arithmetic that the whole matrix would."""

    def __init__(self, along: np.ndarray, across: np.ndarray) -> None:
        self._along, self._across = along, across
        self.width = along.shape[2] * across.shape[2] - 1

    @cached_property
    def matrix(self) -> np.ndarray:
        return self.expanded(np.eye(self.width))

    def expanded(self, coef: np.ndarray) -> np.ndarray:
        table = np.insert(coef, 0, 0, axis=0).reshape(self._along.shape[2], -1, *coef.shape[1:])
        both = np.tensordot(self._across, np.tensordot(self._along, table, 1), (2, 2))
        return np.moveaxis(both, 2, 0).reshape(-1, *coef.shape[1:])

    def projected(self, sums: np.ndarray) -> np.ndarray:
        table = sums.reshape(len(self._along), len(self._across), 4, 4, *sums.shape[1:])
        along = np.tensordot(self._along, table, ((0, 1), (0, 3)))
        both = np.tensordot(self._across, along, ((0, 1), (1, 2)))
        return both.swapaxes(0, 1).reshape(-1, *sums.shape[1:])[1:]

    def gram(self, stored: Powers | Coded, v: np.ndarray) -> np.ndarray:
        assert isinstance(stored, Powers)
        moments = stored.moments(v).reshape(len(self._along), len(self._across), 7, 7)
        along, across = self._products
        partly = np.tensordot(along, moments, ((0, 1), (0, 3)))
        both = np.tensordot(partly, across, 2).swapaxes(1, 2)
        return both.reshape(self.width + 1, -1)[1:, 1:]

    def gram_diagonal(self, stored: Powers | Coded, v: np.ndarray) -> np.ndarray:
        return self.gram(stored, v).diagonal()

    @cached_property
    def _products(self) -> list[np.ndarray]:
        """On each axis, the product of each two functions, by piece and power."""
        adds_up = np.add.outer(range(4), range(4))[..., None] == np.arange(7)
        axes = self._along, self._across
        return [np.einsum("paj,pbk,abc->pcjk", f, f, 1.0 * adds_up, optimize=True) for f in axes]


def as_array(matrix: Any) -> np.ndarray:
    return matrix if isinstance(matrix, np.ndarray) else matrix.toarray()
