"""Sums over groups of rows, wherever in the table a group's rows lie."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from anyloss.evaluation.design import short
from anyloss.keys import GROUPS
from anyloss.rows import Block, Rows
from anyloss.rows.table import add

PerRow = Callable[[Block], np.ndarray]
# Matrices side by side, dense or sparse, each after a factor for each of its rows.
Columns = list[tuple[np.ndarray, Any]]

_WAITING = 4  # parts are merged once they are this many times as long as the first


@dataclass(frozen=True)
class _Sums:
    """Each part has distinct labels, and a row of sums for each. Merging them now and then keeps
    the memory in proportion to the groups, and the time to the rows."""

    parts: list[tuple[np.ndarray, np.ndarray]]

    @classmethod
    def of(cls, labels: np.ndarray, columns: Columns) -> "_Sums":
        from scipy.sparse import csc_array

        names, codes = np.unique(labels, return_inverse=True)
        places, shape = np.arange(len(codes) + 1), (len(names), len(codes))
        sums = [csc_array((factor, codes, places), shape) @ matrix for factor, matrix in columns]
        return cls([(names, np.hstack(sums))])

    def __add__(self, other: "_Sums") -> "_Sums":
        both = _Sums(self.parts + other.parts)
        first, *later = (len(labels) for labels, _ in both.parts)
        return _Sums([both.merged()]) if sum(later) > _WAITING * first else both

    def merged(self) -> tuple[np.ndarray, np.ndarray]:
        names = np.unique(np.concatenate([labels for labels, _ in self.parts]))
        total = np.zeros((len(names), self.parts[0][1].shape[1]))
        for labels, sums in self.parts:
            total[names.searchsorted(labels)] += sums
        return names, total


def times_x(factor: np.ndarray, block: Block) -> Columns:
    """The model's columns, with any ones."""
    return [(factor, block.matrix.to_array())]


def group_sums(rows: Rows, columns: Callable[[Block], Columns]) -> np.ndarray:
    """A row for each group: its share of the weighted mean of each of the columns."""
    total, width = rows.weight, rows.p

    def terms(block: Block) -> tuple[_Sums]:
        block = block.present()
        weighted = [(block.weighted(factor) / total, each) for factor, each in columns(block)]
        return (_Sums.of(block.data[GROUPS], weighted),)

    (sums,) = rows.sum(lambda block: add(map(terms, short(block, width))))
    return sums.merged()[1]
