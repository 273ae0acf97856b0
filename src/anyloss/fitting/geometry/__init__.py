"""The shape of the columns, learned before the descent: the work of feature scaling."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from anyloss.fitting.curvature import Dense
from anyloss.fitting.geometry.basis import Basis
from anyloss.fitting.moments import EPSILON, Moments
from anyloss.fitting.spread import check_range
from anyloss.rows import Block, Rows
from anyloss.rows.arrays import by_column

SMALL = 2**19  # cells; such a table is copied and centred, and its fit is polished to rounding
_MAX_HELD = 2**25


@dataclass(frozen=True, eq=False)
class Geometry:
    """`rows` and `sample` are in the working coordinates of `basis`; a short table is its own
    sample. `moments` are the sample's, and `plain` is their X'X with the `filler` that stands in
    for its null space. Both are None if there are too many columns. `heavy` numbers the rows that
    a sample must not miss, which are the last of `look`: the sample, or a glance at the table."""

    rows: Rows
    sample: Rows
    basis: Basis
    look: Block
    moments: Moments | None = None
    plain: Dense | None = None
    filler: np.ndarray | None = None
    heavy: np.ndarray | None = None
    notices: list[str] = field(default_factory=list)

    @property
    def is_small(self) -> bool:
        return is_small(self.rows)

    @property
    def inflation(self) -> float:
        return np.inf if self.plain is None else self.plain.inflation

    @cached_property
    def weights(self) -> np.ndarray:
        return self.rows.vector(lambda block: block.weighted(np.ones(len(block))))

    @cached_property
    def columns(self) -> Any:
        """A sparse X in column order, unless it is too large to hold."""
        if not self.rows.is_sparse or self.rows.size > _MAX_HELD:
            return None
        block = by_column(self.rows)
        X = block.X
        if isinstance(block.numbers, range):
            return X
        places = block.numbers.astype(X.indices.dtype)[X.indices]
        return type(X)((X.data, places, X.indptr), (self.rows.span, self.rows.p))

    @cached_property
    def scale(self) -> np.ndarray:
        """Each column's root mean square."""
        if self.moments is not None:
            return np.sqrt(self.moments.gram.diagonal())
        (squares,) = self.rows.mean(lambda b: (b.gram_diagonal(b.weighted(np.ones(len(b)))),))
        check_range(self.rows, squares)
        return np.sqrt(squares)

    @cached_property
    def unit(self) -> float:
        """The size of a typical target that is not zero."""
        sizes = abs(self.look.y[:: len(self.look) // 500 + 1])
        sizes.sort()
        return float(sizes[-(np.count_nonzero(sizes) + 1) // 2]) or 1.0

    def size(self, theta: np.ndarray) -> float:
        """How large the terms of a prediction are."""
        return float(self.scale.dot(abs(theta)))

    def rounding(self, theta: np.ndarray) -> float:
        """The least residual that means anything. It does not vanish as the model does."""
        return 8 * EPSILON * max(self.size(theta), self.unit)


def is_small(rows: Rows) -> bool:
    return rows.size + 4 * rows.n <= SMALL
