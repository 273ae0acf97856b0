"""What goes beside a matrix on its way from a table's columns to a block or a prediction."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from anyloss.errors import InputError
from anyloss.keys import OFFSET


class WithOffset(NamedTuple):
    """`formula` is what the offset was made by."""

    matrix: Any
    offset: np.ndarray
    formula: str


class WithSources(NamedTuple):
    """`sources` are the columns that the matrix was made from, as data for a block."""

    matrix: Any
    sources: dict[str, np.ndarray]


def bare(X: Any) -> Any:
    return bare(X.matrix) if isinstance(X, WithOffset | WithSources) else X


def data_of(
    X: Any, weights: np.ndarray | None, where: Callable[[int], str]
) -> dict[str, np.ndarray]:
    """Any offset and sources of X, as data for a block. `where` names a row by its position."""
    if isinstance(X, WithSources):
        return X.sources | data_of(X.matrix, weights, where)
    if not isinstance(X, WithOffset):
        return {}
    offset = X.offset if weights is None else np.where(weights > 0, X.offset, 0.0)
    for at in np.flatnonzero(~np.isfinite(offset))[:1]:
        raise InputError(
            f'The offset "{X.formula}" has no finite value in {where(at)}. Leave the row out: one '
            "with no exposure says nothing about a rate."
        )
    return {OFFSET: offset}
