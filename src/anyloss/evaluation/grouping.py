"""Sums over groups of rows, wherever in the table a group's rows lie."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np

from anyloss.evaluation.design import Design
from anyloss.keys import GROUPS
from anyloss.rows import Block, Gram

PerRow = Callable[[Block], np.ndarray]

_WAITING = 4  # parts are merged once they are this many times as long as the first


@dataclass(frozen=True, eq=False)
class Groups:
    """The columns with a row for each group, in the `layout` of their X'X.

    The levels are kept as cells, in the order of the groups. Each cell has a `group`, a `level`
    and a `value`, and a `square` that sums the squares as the value sums the values.
    """

    layout: Gram
    inner: np.ndarray
    group: np.ndarray
    level: np.ndarray
    value: np.ndarray
    square: np.ndarray

    def __len__(self) -> int:
        return len(self.inner)

    @cached_property
    def levels(self) -> Any:
        from scipy.sparse import csr_array

        shape = len(self), len(self.layout.levels)
        return csr_array((self.value, (self.group, self.level)), shape)

    def level_cells(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        return self.group, self.layout.start + self.level, self.value

    def times(self, theta: np.ndarray) -> np.ndarray:
        inner, levels = self.layout.split(theta)
        return self.inner @ inner + self.levels @ levels

    def transposed(self, v: np.ndarray) -> np.ndarray:
        return self.layout.merged(self.inner.T @ v, self.levels.T @ v)

    def scaled(self, factors: np.ndarray) -> "Groups":
        each = factors[self.group]
        inner = self.inner * factors[:, None]
        return replace(self, inner=inner, value=self.value * each, square=self.square * each)

    def split(self, size: int) -> Iterator[tuple[slice, "Groups"]]:
        """Runs of groups, of about `size` groups and cells together, each after its place."""
        before = self.group.searchsorted(np.arange(len(self) + 1))
        runs = (before[:-1] + np.arange(len(self))) // size
        for first, last in pairwise([*np.flatnonzero(np.diff(runs, prepend=-1)), len(self)]):
            run, at = slice(first, last), slice(before[first], before[last])
            cells = self.group[at] - first, self.level[at], self.value[at], self.square[at]
            yield run, Groups(self.layout, self.inner[run], *cells)


@dataclass(frozen=True, eq=False)
class GroupProducts:
    """The sum of x x' over groups. Levels meet within a group, so it is not a `Gram`."""

    x: Groups

    @property
    def diagonal(self) -> np.ndarray:
        x = self.x
        levels = np.bincount(x.level, x.value**2, len(x.layout.levels))
        return x.layout.merged(np.vecdot(x.inner.T, x.inner.T), levels)

    def times(self, v: np.ndarray) -> np.ndarray:
        return self.x.transposed(self.x.times(v))

    def to_array(self) -> np.ndarray:
        x, merged = self.x, self.x.layout.merged
        of_levels = merged((x.levels.T @ x.inner).T, (x.levels.T @ x.levels).toarray())
        return merged(x.transposed(x.inner).T, of_levels.T)


@dataclass(frozen=True)
class _Sums:
    """Each part has distinct labels, and a row of sums for each. Merging them now and then keeps
    the memory in proportion to the labels, and the time to the rows."""

    parts: list[tuple[np.ndarray, np.ndarray]]

    @classmethod
    def of(cls, labels: np.ndarray, values: np.ndarray) -> "_Sums":
        from scipy.sparse import csc_array

        names, codes = np.unique(labels, return_inverse=True)
        cells = np.ones(len(codes)), codes, np.arange(len(codes) + 1)
        return cls([(names, csc_array(cells, (len(names), len(codes))) @ values)])

    def __add__(self, other: "_Sums") -> "_Sums":
        both = _Sums(self.parts + other.parts)
        first, *later = (len(labels) for labels, _ in both.parts)
        return _Sums([both.merged()]) if sum(later) > _WAITING * first else both

    def merged(self) -> tuple[np.ndarray, np.ndarray]:
        if len(self.parts) == 1:
            return self.parts[0]
        return _Sums.of(*map(np.concatenate, zip(*self.parts, strict=True))).parts[0]


def group_sums(
    design: Design, factor: PerRow, numbers: Callable[[Block], np.ndarray]
) -> tuple[Groups, np.ndarray]:
    """Each group's share of the weighted mean of factor * x, and of each column of `numbers`."""
    layout, total = design.gram, design.rows.weight
    inner, start = layout.split(np.arange(len(layout)))[0], layout.start

    def terms(block: Block) -> tuple[_Sums, _Sums]:
        X, labels, shares = block.matrix, block.data[GROUPS], block.each_weight() / total
        factors, (row, column, value) = shares * factor(block), X.level_cells()
        dense = X.with_columns(inner[inner < X.width]).to_array() * factors[:, None]
        # Complex numbers sort as pairs do, and far faster than records.
        pairs, cells = labels[row] + 1j * (column - start), factors[row] * value
        return (
            _Sums.of(labels, np.column_stack([dense, numbers(block) * shares[:, None]])),
            _Sums.of(pairs, np.column_stack([cells, cells * value])),
        )

    (labels, sums), (pairs, cells) = (each.merged() for each in design.sum(terms))
    group, level = labels.searchsorted(pairs.real), pairs.imag.astype(int)
    dense, others = (part.copy() for part in np.hsplit(sums, [len(inner)]))
    return Groups(layout, dense, group, level, *cells.T), others
