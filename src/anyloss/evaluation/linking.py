"""Judging a loss whose predictions have a scale of their own, as exp(p) - y*p has log(y).

There y - p is no residual, and rounds p away if y is large. So sums of the loss go through its
link, as the fit's did, and a row's own best prediction takes the place of its y.
"""

from dataclasses import replace

import numpy as np

from anyloss.fitting.link import Link, best_residuals
from anyloss.rows import Block, Rows

OWN_SCALE = (
    "This loss is not least where p = y, so its predictions may have a scale of their own. R², "
    "the errors' sizes and the share under-predicted compare p with y as they stand."
)


def for_inference(link: Link, rows: Rows) -> Rows:
    """The linked rows. The density at a kink needs true residuals, which take a search to find."""

    def with_true_residuals(block: Block) -> Block:
        best = best_predictions(link, block)
        return replace(link.applied_to(block), y=np.where(np.isfinite(best), best, link.origin))

    return rows.view(with_true_residuals if link.loss.cost.joins else link.applied_to)


def best_predictions(link: Link, block: Block) -> np.ndarray:
    """Infinite for a row whose loss falls without end, as that of a count of zero does."""
    block = link.applied_to(block)
    r = best_residuals(link.loss, block).mean(axis=0)
    aside = r + np.outer([-1, 1], 1e-3 * (1 + abs(r)))
    with np.errstate(all="ignore"):
        before, after = link.loss.on(block.y, block.data).value_and_slope(aside)[1]
    falls = np.where(before < 0, -np.inf, np.inf)
    return np.where((before < 0) == (after > 0), link.origin - r, falls)
