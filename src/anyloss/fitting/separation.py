"""Coefficients whose best value is infinite (quasi-complete separation).

Under Poisson or logistic loss, a level with no events costs less the further its coefficient
falls. The fit stops once nothing measurable is left to gain, and the predictions are then right.
Such a coefficient is one that the remaining rows say nothing about.
"""

from collections.abc import Sequence

import numpy as np

from anyloss.fitting.geometry import Geometry
from anyloss.fitting.geometry.inverse import Inverse
from anyloss.losses import Loss
from anyloss.rows import Block, Rows
from anyloss.tables.columns import listed

_SPENT = 1e-3  # of the mean slope; convergence takes a separated row's far below this
_FAR = 1e3


def separated(
    geometry: Geometry, loss: Loss, theta: np.ndarray, penalised: np.ndarray | None = None
) -> np.ndarray:
    """Which coefficients, and then any intercept, have no finite best value.

    `theta` is in the geometry's working coordinates. A penalty or a bound keeps those that
    `penalised` marks finite.
    """
    look, basis = geometry.look, geometry.basis
    free = np.ones(len(basis.to_user(theta)), bool) if penalised is None else ~penalised
    if loss.is_uniform or loss.cost.is_polygonal or not free[: len(free) - basis.intercept].any():
        return np.zeros_like(free)
    slope = loss.on(look.y, look.data).value_and_slope(look.residual(theta))[1]
    spent = _SPENT * look.total(abs(slope)) / look.census()[1]

    def remaining(block: Block) -> np.ndarray:
        return block.weighted(1.0 - _falling_for_ever(block, loss, theta, spent))

    def undetermined(rows: Rows) -> np.ndarray:
        if not rows.sum(lambda b: (b.total(_falling_for_ever(b, loss, theta, spent)),))[0]:
            return np.zeros_like(free)
        if geometry.plain is None:  # too wide to factor, so each column is taken alone
            (squares,) = rows.sum(lambda block: (block.gram_diagonal(remaining(block)),))
            return free & (squares == 0) & (geometry.scale > 0)
        (gram,) = rows.mean(lambda block: (block.gram(remaining(block)),), tall=True)
        if geometry.filler is not None:
            gram += geometry.filler
        if not free.all():
            gram += np.diag(~free * geometry.plain.diagonal)
        return Inverse.of(gram).undetermined(basis.transform(len(theta))) & free

    found = undetermined(geometry.sample)
    # A sample can show that every coefficient is finite, but not that one is not.
    is_sure = geometry.sample is geometry.rows or not found.any()
    return found if is_sure else undetermined(geometry.rows)


def notice(names: Sequence[str], base_levels: Sequence[str]) -> str:
    """If all of a category's coefficients run off, the cause is its base level."""
    subject = listed(names)
    if base_levels:
        subject = f"{listed(base_levels)}, or for those measured from it ({subject})"
    return (
        f"There is no finite coefficient for {subject}. The loss on some rows falls without end, "
        "as it does when a level has no events. The predictions and the other coefficients stand. "
        "For finite values, merge such a level with another, or add l2."
    )


def _falling_for_ever(block: Block, loss: Loss, theta: np.ndarray, spent: float) -> np.ndarray:
    """The rows that have almost no slope left, on a loss that never turns up again."""
    r = block.residual(theta)
    found = abs(loss.on(block.y, block.data).value_and_slope(r)[1]) <= spent
    if found.any():
        r, curve = r[found], loss.on(block.y[found], {k: v[found] for k, v in block.data.items()})
        reach = _FAR * (1 + abs(r))
        below, above = curve.value_and_slope(np.array([r - reach, r + reach]))[1]
        found[found] = (curve.curvature(r) > 0) & ((below >= 0) | (above <= 0))
    return found
