"""Losses that want predictions on a scale of their own, as exp(p) - y*p wants log(y).

For these y - p means nothing, and p would lose its digits in it. So y becomes one of the loss's
columns, and the rows are given a constant target on the predictions' own scale.
"""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from anyloss.losses import TARGET, Loss
from anyloss.rows import Block, Rows, from_arrays

_LOOK = 128
_REACH = 40.0  # of arcsinh(r), which covers 1e17 either way


class Link(NamedTuple):
    """`loss` is the user's, on rows whose target is `origin`."""

    loss: Loss
    origin: float

    @classmethod
    def of(cls, rows: Rows, loss: Loss) -> "Link | None":
        """None if the loss is least where the prediction is the target, as most are."""
        if not loss.cost.uses_y:
            return None
        look = rows.sample(_LOOK)
        with np.errstate(all="ignore"):
            nudges = np.array([[-1e-3], [0.0], [1e-3]]) * look.y
            below, at, above = loss.on(look.y, look.data).value(nudges)
            misses = (look.y != 0) & ~(np.isfinite(at) & ~(below < at) & ~(above < at))
            if 2 * misses.sum() <= np.count_nonzero(look.y):
                return None
            link = cls(loss.with_target_as_column(), 0.0)
            return link._replace(origin=link._best_constant(link.applied_to(look), look.y))

    @classmethod
    def at(cls, y: float, data: Mapping[str, Any], loss: Loss) -> "Link | None":
        """As judged from a single row."""
        columns = {name: [value] for name, value in data.items()}
        return cls.of(from_arrays(np.zeros((1, 1)), [y], data=columns), loss)

    def applied_to(self, block: Block) -> Block:
        y, data = np.full(len(block), self.origin), {**block.data, TARGET: block.y}
        return replace(block, y=y, data=data)

    def applied(self, rows: Rows) -> Rows:
        return rows.view(self.applied_to)

    def _best_constant(self, look: Block, y: np.ndarray) -> float:
        """Roughly, or zero if the loss only falls towards one end."""
        curve, reach = self.loss.on(look.y, look.data), np.arcsinh(1e3 * max(abs(y).max(), 1))
        grid = np.linspace(-reach, reach, 201)
        for attempt in range(3):
            means = curve.value(-np.sinh(grid)[:, None]).mean(axis=1)
            means = np.where(np.isfinite(means), means, np.inf)
            best = int(means.argmin())
            if not attempt and means[best] in (means[0], means[-1]):
                return 0.0
            grid = np.linspace(grid[max(best - 1, 0)], grid[min(best + 1, len(grid) - 1)], 41)
        return float(np.sinh(grid[20]))


def linked(rows: Rows, loss: Loss) -> tuple[Rows, Loss]:
    """The same problem, in a form that keeps the predictions' digits."""
    link = Link.of(rows, loss)
    return (link.applied(rows), link.loss) if link else (rows, loss)


@np.errstate(all="ignore")
def best_residuals(loss: Loss, block: Block) -> np.ndarray:
    """Residuals just below and above where each row's loss is least, by bisection on its slope."""
    curve = loss.on(block.y, block.data)
    low, high = np.full(len(block), -_REACH), np.full(len(block), _REACH)
    for _ in range(48):
        middle = (low + high) / 2
        slope = curve.value_and_slope(np.sinh(middle))[1]
        beyond = np.where(abs(slope) > 0, slope, middle) > 0  # if flat or undefined, turn back
        low, high = np.where(beyond, low, middle), np.where(beyond, middle, high)
    return np.sinh([low, high])


def least_loss(loss: Loss, block: Block) -> np.ndarray:
    """Each row's loss at its own best prediction."""
    return np.fmin.reduce(loss.on(block.y, block.data).value(best_residuals(loss, block)))
