"""Sums over groups of rows, wherever in the table a group's rows lie."""

from collections.abc import Callable
from copy import copy
from typing import Any

import numpy as np

from anyloss.evaluation.design import short
from anyloss.keys import GROUPS
from anyloss.rows import Block, Rows
from anyloss.rows.arrays import is_sparse
from anyloss.rows.table import add

PerRow = Callable[[Block], np.ndarray]
# Matrices side by side, dense or sparse, each after a factor for each of its rows.
Columns = list[tuple[np.ndarray, Any]]


class _Sums:
    """Sums by label, in `parts`. A label that recurs is merged once enough have come,
    so that memory follows the number of groups and time the number of rows."""

    def __init__(self, labels: np.ndarray, columns: Columns) -> None:
        from scipy.sparse import csc_array

        names, codes = np.unique(labels, return_inverse=True)
        places, shape = np.arange(len(codes) + 1), (len(names), len(codes))
        sums = [csc_array((factor, codes, places), shape) @ matrix for factor, matrix in columns]
        self.parts = [(names, np.hstack([s.toarray() if is_sparse(s) else s for s in sums]))]

    def __add__(self, other: "_Sums") -> "_Sums":
        both = copy(self)
        both.parts = self.parts + other.parts
        waiting = sum(len(labels) for labels, _ in both.parts[1:])
        return both.merged() if waiting >= len(both.parts[0][0]) else both

    def merged(self) -> "_Sums":
        labels, sums = map(np.concatenate, zip(*self.parts, strict=True))
        return _Sums(labels, [(np.ones(len(labels)), sums)])


def times_x(factor: np.ndarray, block: Block) -> Columns:
    """The model's columns, with any ones."""
    return [(factor, block.X), (factor, np.ones((len(block), int(block.intercept))))]


def group_sums(rows: Rows, columns: Callable[[Block], Columns]) -> np.ndarray:
    """A row for each group: its share of the weighted mean of each of the columns."""
    total, width = rows.weight, rows.p

    def terms(block: Block) -> tuple[_Sums]:
        block = block.where(np.ones(len(block), bool))
        weighted = [(block.weighted(factor) / total, each) for factor, each in columns(block)]
        return (_Sums(block.data[GROUPS], weighted),)

    (sums,) = rows.sum(lambda block: add(map(terms, short(block, width))))
    return sums.merged().parts[0][1]
