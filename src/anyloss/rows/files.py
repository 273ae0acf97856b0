"""Rows read from files or a query: parsed once into pieces, which may wait on disk."""

from collections.abc import Sequence
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np

from anyloss.errors import InputError
from anyloss.rows.block import Block
from anyloss.rows.local import Local
from anyloss.rows.matrix import SHORT_CELLS, Matrix
from anyloss.rows.table import Rows, Storage
from anyloss.spill import Spill

# Consecutive rows: X, y, the weights or None, and the loss's columns by name.
Piece = tuple[Matrix, np.ndarray, np.ndarray | None, dict[str, np.ndarray]]


class Extent(NamedTuple):
    """All that must be known of a piece by someone who does not hold it."""

    span: int
    n: int
    weight: float
    size: int
    columns: tuple[str, ...]

    @classmethod
    def of(cls, piece: Piece) -> "Extent":
        X, y, weights, data = piece
        n = len(y) if weights is None else int(np.count_nonzero(weights))
        weight = float(n if weights is None else weights.sum())
        return cls(len(y), n, weight, X.size, tuple(data))


def from_pieces(pieces: Spill[Any] | Sequence[Piece], names: Sequence[str]) -> Rows:
    extents = [Extent.of(piece) for piece in pieces]
    if (span := sum(extent.span for extent in extents)) * len(names) <= SHORT_CELLS:
        # A short table's splines are written out once here, and not in every pass.
        pieces = [(X.in_table_of(span), y, w, data) for X, y, w, data in pieces]
        extents = [Extent.of(piece) for piece in pieces]
    starts = starts_of(extents)
    storage = Local(lambda index: block_of(pieces[index], starts[index]), len(extents))
    return described(storage, extents, names)


def starts_of(extents: Sequence[Extent]) -> list[int]:
    return [0, *accumulate(extent.span for extent in extents[:-1])]


def block_of(piece: Piece, start: int) -> Block:
    X, y, weights, data = piece
    return Block(X, y, weights, data, range(start, start + len(y)))


def described(storage: Storage, extents: Sequence[Extent], names: Sequence[str]) -> Rows:
    span, n, weight, size = map(sum, zip(*(extent[:4] for extent in extents), strict=True))
    if not n:
        raise InputError("Every weight is zero, so there are no rows to fit.")
    rows = Rows(storage, names, n, span, weight, size, extents[0].columns)
    return rows.view(lambda block: block.with_matrix(block.matrix.in_table_of(span)))
