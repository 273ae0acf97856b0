"""The shape of the columns, learned before the descent: the work of feature scaling."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from anyloss.problem.curvature import Curvature, Factored
from anyloss.problem.dependencies import EPSILON, Dependencies, Substituted
from anyloss.problem.deviations import check_range
from anyloss.problem.moments import Moments
from anyloss.problem.scaling import Scaling
from anyloss.problem.typical import Typical
from anyloss.rows import Block, Gram, Rows

SMALL = 2**19  # cells; such a table is copied and centred, and its fit is polished to rounding
MAX_HELD = 2**25  # cells that a solver may copy into memory


@dataclass(frozen=True, eq=False)
class Geometry:
    """`rows` have the `scaling` applied. `sample` stands for them, and is the rows themselves
    unless they are long. `sample_block` is the sample as one block or, if that is long, a part of
    it.

    `moments` are the sample's, `gram` is their X'X in the coordinates of `dependencies`, and
    `curvature` solves with it. All three are None if there are too many columns to factor, and
    then `ill_conditioned` may have a few columns that are ill-conditioned, with their own
    curvature.
    `high_leverage` numbers the rows that a sample must not miss, which are the last of
    `sample_block`.
    """

    rows: Rows
    sample: Rows
    sample_block: Block
    scaling: Scaling
    typical: Typical
    dependencies: Dependencies
    moments: Moments | None = None
    gram: Gram | None = None
    curvature: Factored | Substituted | None = None
    ill_conditioned: tuple[np.ndarray, Curvature] | None = None
    high_leverage: np.ndarray = field(default_factory=lambda: np.zeros(0, int))

    @property
    def is_small(self) -> bool:
        return is_small(self.rows)

    @property
    def is_sampled(self) -> bool:
        return self.sample is not self.rows

    @property
    def flat(self) -> np.ndarray:
        """The model that uses no column."""
        return self.scaling.flat(self.typical.constant)

    @cached_property
    def weights(self) -> np.ndarray:
        return self.rows.vector(Block.each_weight)

    @cached_property
    def columns(self) -> Any:
        """A sparse X in column order, with a row for every row number; None if it is too large."""
        if self.rows.size > MAX_HELD or self.rows.density == 1:
            return None
        block = self.rows.in_memory() or self.rows.sample(self.rows.n)
        X = block.matrix.by_column()
        if X is None or isinstance(block.numbers, range):
            return X
        places = block.numbers.astype(X.indices.dtype)[X.indices]
        return type(X)((X.data, places, X.indptr), (self.rows.span, self.rows.p))

    @cached_property
    def scale(self) -> np.ndarray:
        """Each column's root mean square."""
        if self.moments is not None:
            return np.sqrt(self.moments.gram.diagonal)
        (squares,) = self.rows.mean(lambda block: (block.matrix.gram_diagonal(block.weights),))
        check_range(self.rows, squares)
        return np.sqrt(squares)

    def size(self, theta: np.ndarray) -> float:
        """How large the terms of a prediction are."""
        return float(self.scale.dot(abs(theta)))

    def roundoff(self, theta: np.ndarray) -> float:
        """The least residual that means anything. It does not vanish as the model does."""
        return 8 * EPSILON * max(self.size(theta), self.typical.unit)


def is_small(rows: Rows) -> bool:
    return rows.size + 4 * rows.n <= SMALL
