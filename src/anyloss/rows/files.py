"""Rows read from files: parsed once into pieces, which may wait on disk."""

from collections.abc import Sequence
from itertools import accumulate
from typing import Any

import numpy as np

from anyloss.errors import InputError
from anyloss.rows.block import Block
from anyloss.rows.local import Local
from anyloss.rows.table import Rows
from anyloss.spill import Spill


def from_pieces(pieces: Spill[Any], names: Sequence[str]) -> Rows:
    """Each piece holds X, y, the weights or None, and the loss's columns by name."""
    lengths, n, weight, size = [], 0, 0.0, 0
    for X, y, weights, _ in pieces:
        lengths.append(len(y))
        n += len(y) if weights is None else int(np.count_nonzero(weights))
        weight += len(y) if weights is None else float(weights.sum())
        size += X.size
    if not n:
        raise InputError("Every weight is zero, so there are no rows to fit.")
    starts = [0, *accumulate(lengths)]

    def load(index: int) -> Block:
        X, y, weights, data = pieces[index]
        return Block(X, y, weights, data, range(starts[index], starts[index + 1]))

    first = load(0)
    storage = Local(load, len(lengths))
    return Rows(storage, names, n, starts[-1], weight, size, first.is_sparse, tuple(first.data))
