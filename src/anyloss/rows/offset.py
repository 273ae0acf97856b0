"""An offset on its way from a table's columns to a block or a prediction."""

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


def apart(X: Any, where: Callable[[int], str]) -> tuple[Any, dict[str, np.ndarray]]:
    """The matrix, and any offset as data for a block. `where` names a row by its position."""
    if not isinstance(X, WithOffset):
        return X, {}
    for at in np.flatnonzero(~np.isfinite(X.offset))[:1]:
        raise InputError(
            f'The offset "{X.formula}" has no finite value in {where(at)}. Leave out such rows, '
            "as those with no exposure are."
        )
    return X.matrix, {OFFSET: X.offset}
