"""A small, narrow block laid out so that each of its products is a single call."""

from dataclasses import dataclass, field

import numpy as np

from anyloss.rows import products
from anyloss.rows.block import Block

_WORTH_THINNING = 2**15  # cells


@dataclass(slots=True)
class Packed(Block):
    """`columns` has a row for each of the model's columns: shifted already, and then any ones.
    `stored` is a view of it. The last residuals are kept, since a step asks for them often."""

    columns: np.ndarray = field(kw_only=True)
    _last: tuple[bytes, np.ndarray] | None = field(default=None, init=False, repr=False)

    @classmethod
    def of(cls, block: Block) -> "Packed":
        n, p = block.stored.shape
        columns = np.empty((p + block.intercept, n))
        columns[:p], columns[p:] = block.stored.T, 1.0
        if block.shift is not None:
            columns[:p] -= block.shift[:, None]
        rows = block.y, block.weights, block.data, block.numbers
        return cls(columns[:p].T, *rows, block.intercept, columns=columns)

    @property
    def design(self) -> np.ndarray:
        return self.columns.T

    def times(self, theta: np.ndarray) -> np.ndarray:
        return self.columns.T.dot(theta)

    def residual(self, theta: np.ndarray) -> np.ndarray:
        key, last = theta.tobytes(), self._last
        if last is None or last[0] != key:
            last = self._last = key, Block.residual(self, theta)
            last[1].setflags(write=False)
        return last[1]

    def transposed(self, v: np.ndarray) -> np.ndarray:
        return self.columns.dot(v)

    def gram(self, v: np.ndarray | None = None) -> np.ndarray:
        columns = self.columns
        if v is not None and columns.size > _WORTH_THINNING and 3 * np.count_nonzero(v) < len(v):
            kept = (v != 0).nonzero()[0]
            columns, v = columns.take(kept, axis=1), v[kept]
        return products.gram(columns.T, v)
