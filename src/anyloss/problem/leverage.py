"""Rows that lie far out in X, and Mallows weights, which keep them from leading a fit."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from anyloss.problem.medians import NORMAL_MEDIAN
from anyloss.problem.penalty import Penalty
from anyloss.rows import Block, Rows

_FAR_OUT = 3.0  # robust deviations from a column's median, past which a row loses weight
_ROWS = 255  # enough to place those medians
_WILD = 1e4  # times the robust deviation; a root mean square past that is a few rows' own


class Bulk(NamedTuple):
    """Where most rows lie: the median and the robust deviation of each column that has one."""

    columns: np.ndarray
    centre: np.ndarray
    scale: np.ndarray

    @classmethod
    def of(cls, block: Block, penalty: Penalty) -> "Bulk":
        """A spline's columns are left out: one may be all but constant for most of the rows."""
        X = block.thinned(_ROWS).matrix.with_ones(False, block.matrix.shift)
        columns = X.full_columns()
        if penalty.is_shrunk is not None:
            columns = columns[~penalty.is_shrunk[columns]]
        values = X.with_columns(columns).to_array()
        centre = np.sort(values, axis=0)[len(values) // 2]
        scale = np.sort(abs(values - centre), axis=0)[len(values) // 2] / NORMAL_MEDIAN
        return cls(columns[scale > 0], centre[scale > 0], scale[scale > 0])

    def is_dwarfed_by(self, scale: np.ndarray) -> bool:
        """`scale` has each column's root mean square."""
        return bool((scale[self.columns] > _WILD * self.scale).any())

    def weighted(self, block: Block) -> Block:
        """With weights that fall fast as a row lies further out in any column."""
        X = block.matrix.with_ones(False, block.matrix.shift).with_columns(self.columns).to_array()
        furthest = (abs(X - self.centre) / self.scale).max(axis=1, initial=0)
        return block.with_weights(block.weighted(np.maximum(furthest / _FAR_OUT, 1.0) ** -6))


def without_leverage(rows: Rows, block: Block, penalty: Penalty) -> Rows:
    """The rows, weighted by how near they lie to the bulk of a `block` of them."""
    if not len((bulk := Bulk.of(block, penalty)).columns):
        return rows
    weighted = rows.view(bulk.weighted)
    return replace(weighted, weight=weighted.sum(Block.census)[1])
