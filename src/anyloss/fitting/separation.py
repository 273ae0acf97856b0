"""Coefficients whose best value is infinite (quasi-complete separation).

Under Poisson or logistic loss, a level with no events costs less the further its coefficient
falls. The fit stops once nothing measurable is left to gain, and the predictions are then right.
Such a coefficient is one that the remaining rows say nothing about.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from anyloss.fitting.geometry import Geometry
from anyloss.fitting.geometry.inverse import Inverse
from anyloss.losses import Loss
from anyloss.rows import Block, Rows
from anyloss.tables.columns import listed

_SPENT = 0.05  # of the mean slope; even a loose tolerance takes a separated row's below this
_PROBES = np.geomspace(1e-3, 1e3, 7)  # how far to look along a row's loss, against its residual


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
    spent = _Spent(loss, theta, _SPENT * look.total(abs(slope)) / look.census()[1])
    if geometry.plain is None:
        return free & _single_columns(geometry.rows, spent)
    # What aliasing or a penalty settles is no direction to run off in.
    settled = np.diag(~free * geometry.plain.diagonal) if not free.all() else 0.0
    settled = settled + (0.0 if geometry.filler is None else geometry.filler)
    # A sample can show that every coefficient is finite, but not that one is not.
    if not _open_directions(geometry.sample, spent.is_flat, settled).null.size:
        return np.zeros_like(free)
    found = _directions(geometry.rows, spent, settled)
    return free & found.undetermined(basis.transform(len(theta)))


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


@dataclass(frozen=True, eq=False)
class _Spent:
    """Finds the rows whose loss has next to nothing left to give, yet never turns up again.

    A row counts only if each of the `trials`, a change in the residuals, takes it further that way.
    """

    loss: Loss
    theta: np.ndarray
    slope: float
    trials: tuple[np.ndarray, ...] = ()

    def is_flat(self, block: Block) -> np.ndarray:
        curve = self.loss.on(block.y, block.data)
        return abs(curve.value_and_slope(block.residual(self.theta))[1]) <= self.slope

    def way(self, block: Block) -> np.ndarray:
        """1 or -1 for the way in which such a row's residual would go, and 0 for any other row."""
        flat, way = np.flatnonzero(self.is_flat(block)), np.zeros(len(block))
        block = block.take(flat)
        curve, r = self.loss.on(block.y, block.data), block.residual(self.theta)
        for side in -1, 1:
            # Far out the slope may overflow, which shows nothing.
            rises = side * curve.value_and_slope(r + side * np.outer(_PROBES, 1 + abs(r)))[1]
            falls = (rises[0] <= 0) & ~(rises > 0).any(axis=0) & (curve.curvature(r) > 0)
            for trial in self.trials:
                falls &= side * block.times(trial) > 0
            way[flat[falls]] = side
        return way


def _open_directions(rows: Rows, spent: Callable[[Block], np.ndarray], settled: Any) -> Inverse:
    """The null space is where the model can move without moving any row that is not spent."""
    (gram,) = rows.mean(lambda b: (b.gram(b.weighted(1.0 * (spent(b) == 0))),), tall=True)
    return Inverse.of(gram + settled)


def _directions(rows: Rows, spent: _Spent, settled: Any) -> Inverse:
    """Open directions along which the loss falls. One in which spent rows pull opposite ways has
    a minimum, so the rows that the fit's own way along it would harm are no longer counted."""

    def terms(spent: _Spent, block: Block) -> tuple[np.ndarray, np.ndarray]:
        weights = block.weighted(abs(spent.way(block)))
        return block.gram(weights), block.transposed(weights * block.residual(spent.theta))

    found, before = _open_directions(rows, spent.way, settled), math.inf
    while 0 < found.null.shape[1] < before:
        axes, before = found.null / found.scale[:, None], found.null.shape[1]
        gram, cross = rows.mean(partial(terms, spent), tall=True)
        trial = axes @ (Inverse.of(axes.T @ gram @ axes).matrix @ (cross @ axes))
        spent = replace(spent, trials=(*spent.trials, trial))
        found = _open_directions(rows, spent.way, settled)
    return found


def _single_columns(rows: Rows, spent: _Spent) -> np.ndarray:
    """For a table too wide to factor: the columns all of whose rows would go the same way."""

    def terms(block: Block) -> tuple[np.ndarray, np.ndarray]:
        ways, ones = block.weighted(spent.way(block)), block.weighted(np.ones(len(block)))
        return block.gram_diagonal(ways), block.gram_diagonal(ones)

    agreeing, squares = rows.sum(terms)
    return (abs(agreeing) == squares) & (squares > 0)
