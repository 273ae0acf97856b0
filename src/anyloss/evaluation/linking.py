"""Judging a loss whose predictions have a scale of their own, as exp(p) - y*p has log(y).

There y - p is no residual, and rounds p away if y is large. So sums of the loss go through its
link, as the fit's did, and a row's own best prediction takes the place of its y.
"""

from dataclasses import replace

import numpy as np

from anyloss.fitting.link import Link
from anyloss.losses import Loss
from anyloss.rows import Block, Rows

OWN_SCALE = (
    "This loss is not least where p = y, so its predictions may have a scale of their own. R², "
    "the errors' sizes and the share under-predicted compare p with y as they stand."
)
_REACH = 40.0  # of arcsinh(r), which covers 1e17 either way


def linked(rows: Rows, loss: Loss) -> tuple[Rows, Loss]:
    """The same problem, in a form that keeps the predictions' digits."""
    link = Link.of(rows, loss)
    return (link.applied(rows), link.loss) if link else (rows, loss)


def for_inference(link: Link, rows: Rows) -> Rows:
    """The linked rows. The density at a kink needs true residuals, which take a search to find."""

    def with_true_residuals(block: Block) -> Block:
        best = best_predictions(link, block)
        return replace(link.applied_to(block), y=np.where(np.isfinite(best), best, link.origin))

    return rows.view(with_true_residuals if link.loss.cost.joins else link.applied_to)


def best_predictions(link: Link, block: Block) -> np.ndarray:
    """Infinite for a row whose loss falls without end, as that of a count of zero does."""
    block = link.applied_to(block)
    r = _best_residuals(link.loss, block)
    aside = r + np.outer([-1, 1], 1e-3 * (1 + abs(r)))
    with np.errstate(all="ignore"):
        before, after = link.loss.on(block.y, block.data).value_and_slope(aside)[1]
    falls = np.where(before < 0, -np.inf, np.inf)
    return np.where((before < 0) == (after > 0), link.origin - r, falls)


def _best_residuals(loss: Loss, block: Block) -> np.ndarray:
    """Where each row's loss is least, by bisection on the slope's sign."""
    curve = loss.on(block.y, block.data)
    low, high = np.full((2, len(block)), [[-_REACH], [_REACH]])
    for _ in range(48):
        middle = (low + high) / 2
        with np.errstate(all="ignore"):
            slope = curve.value_and_slope(np.sinh(middle))[1]
        beyond = np.where(abs(slope) > 0, slope, middle) > 0  # if flat or undefined, turn back
        low, high = np.where(beyond, low, middle), np.where(beyond, middle, high)
    return np.sinh((low + high) / 2)
