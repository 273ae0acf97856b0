"""Rows on this machine: pieces in memory or on disk, summed on threads."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from anyloss.rows.block import Block
from anyloss.rows.combined import Combined
from anyloss.rows.compressed import Compressed
from anyloss.rows.matrix import Matrix
from anyloss.rows.table import Summand, Terms, add, plus
from anyloss.rows.threads import folded, single_threaded_blas

BLOCK_CELLS = 2**19  # 4 MB: read once from memory, then from the cache
_MIN_RUN = 1024
MAX_HEIGHT = 2**16  # keeps a block's vectors in the cache as well


@dataclass(frozen=True)
class Local:
    """`load(i)` gives the i-th of `count` pieces. Each is a task for a thread."""

    load: Callable[[int], Block]
    count: int

    def sum(self, summand: Summand, threads: int | None, tall: bool) -> Terms:
        if self.count == 1:
            return sum_blocks(self.load(0), summand, tall)
        with single_threaded_blas():
            return folded(
                plus, lambda i: sum_blocks(self.load(i), summand, tall), self.count, threads
            )


@np.errstate(all="ignore")  # each thread has its own error state
def sum_blocks(piece: Block, summand: Summand, tall: bool) -> Terms:
    """The sum over a piece of any size, a cache-sized block at a time."""
    X = piece.matrix
    if X.size + 16 * len(X) > BLOCK_CELLS and len(X) > (rows := block_height(X, tall)):
        return add(map(summand, piece.split(rows)))
    if X.dense.dtype != np.float64:  # a copy, so that the piece keeps no converted cells
        piece = piece.with_ones(X.ones, X.shift)
    return summand(piece)


def block_height(X: Matrix, tall: bool) -> int:
    if any(isinstance(part, Compressed) for part in X.sparse):
        return len(X)  # cutting it would copy it
    rows = height(X.size // len(X))
    if tall:  # making and adding up X'X must cost little beside filling it in
        others = X.width - X.levels
        rows = max(rows, X.width * others if X.sparse else min(3 * others, 6000))
        if any(isinstance(part, Combined) for part in X.sparse):  # and so must mixing it
            rows = max(rows, MAX_HEIGHT)
    # In column order, a short block is a great many tiny reads.
    return max(rows, _MIN_RUN) if X.dense.strides[0] < X.dense.strides[1] else rows


def height(columns: int) -> int:
    return min(BLOCK_CELLS // max(columns, 1) + 1, MAX_HEIGHT)
