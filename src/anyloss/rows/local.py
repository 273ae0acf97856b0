"""Rows on this machine: pieces in memory or on disk, summed on threads."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from anyloss.rows.block import Block
from anyloss.rows.packed import Packed
from anyloss.rows.table import Summand, Terms, add, plus
from anyloss.rows.threads import folded, single_threaded_blas

BLOCK_CELLS = 2**19  # 4 MB: read once from memory, then from the cache
_MIN_RUN = 1024
MAX_HEIGHT = 2**16  # keeps a block's vectors in the cache as well

# Until glibc has seen a large array freed, it gives every block's vectors back to the system and
# faults them in again, which can triple a pass.
np.empty(4 * BLOCK_CELLS)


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
    if isinstance(piece, Packed):
        return summand(piece)
    X = piece.stored
    if piece.is_sparse or X.size + 16 * len(X) <= BLOCK_CELLS:
        return summand(piece.with_weights(piece.weights))  # a copy, to keep no converted X
    # In column order, a short block is a great many tiny reads.
    rows = max(height(X.shape[1], tall), _MIN_RUN * (X.strides[0] < X.strides[1]))
    return add(map(summand, piece.split(rows)))


def height(columns: int, tall: bool = False) -> int:
    rows = min(BLOCK_CELLS // max(columns, 1) + 1, MAX_HEIGHT)
    return max(rows, min(3 * columns, 6000)) if tall else rows
