"""Coefficients whose best value is infinite (quasi-complete separation).

Under Poisson or logistic loss, a level with no events costs less the further its coefficient
falls. The fit stops once nothing measurable is left to gain, and the predictions are then right.
Such a coefficient is one that the remaining rows say nothing about.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from anyloss.columns import listed
from anyloss.problem.curvature import Factored
from anyloss.problem.dependencies import Dependencies
from anyloss.problem.geometry import Geometry
from anyloss.problem.links import LINKS
from anyloss.problem.losses import Loss
from anyloss.rows import Block, Rows

_SPENT = 0.05  # of the mean slope; even a loose tolerance takes a separated row's below this
_PROBES = np.geomspace(1e-3, 1e3, 7)  # how far to look along a row's loss, against its argument
_AT_EDGE = 1e-6  # of the least positive y: a prediction that moves by less has stopped moving
_LEFT = 1e-7  # a larger share of a column is more than the rounding of a difference
_MOVED = 1e-6  # of the way that the fit has run off; a row that moves less owes that to rounding


def separated(
    geometry: Geometry, loss: Loss, theta: np.ndarray, held: np.ndarray | None = None
) -> np.ndarray:
    """Which coefficients, and then any intercept, have no finite best value.

    `theta` is in the geometry's coordinates. A penalty or a bound keeps those that are `held`.
    """
    sample_block, rows = geometry.sample_block, geometry.rows
    free = np.ones(len(theta), bool) if held is None else ~held
    if loss.is_residual_only or loss.cost.is_polygonal or not free[: rows.p].any():
        return np.zeros_like(free)
    slope = sample_block.total(abs(loss.at(sample_block, theta).slope())) / sample_block.census()[1]
    spent = _Spent(loss, theta, _SPENT * slope)
    if geometry.gram is None:
        return free & _single_columns(rows, spent)
    ridge = _pins(geometry, free)
    if _is_determined_without(geometry, spent.is_flat, ridge):
        return np.zeros_like(free)
    found, before = _left_open(geometry, rows, spent.way, ridge), math.inf
    # A direction in which spent rows pull opposite ways has a minimum. So the rows that the fit's
    # own way along it does not help are no longer counted.
    while 0 < found.idle.sum() < before:
        run, before = theta - geometry.flat, found.idle.sum()
        spent = replace(spent, trials=(*spent.trials, run - found.smallest(run)))
        found = _left_open(geometry, rows, spent.way, ridge)
    return free & found.undetermined(geometry.scaling.intercept, geometry.scaling.shift)


def at_edge(geometry: Geometry, loss: Loss, theta: np.ndarray, held: np.ndarray) -> np.ndarray:
    """The same for a loss of the residual under a link: the coefficients that bear only on rows
    whose predictions have reached the edge of the link's range, as a median of zero makes them."""
    rate, sample_block = LINKS[loss.link].slope, geometry.sample_block
    least = _AT_EDGE * float(sample_block.y.min(where=sample_block.y > 0, initial=math.inf))

    def is_at_edge(block: Block) -> np.ndarray:
        return rate(block.eta(theta)) <= least

    ridge = _pins(geometry, ~held)
    if geometry.gram is None or _is_determined_without(geometry, is_at_edge, ridge):
        return np.zeros_like(held)
    found = _left_open(geometry, geometry.rows, is_at_edge, ridge)
    return ~held & found.undetermined(geometry.scaling.intercept, geometry.scaling.shift)


def _pins(geometry: Geometry, free: np.ndarray) -> np.ndarray:
    """A ridge on what aliasing or a penalty settles, which is no direction to run off in."""
    pinned = ~free | geometry.dependencies.idle
    return pinned * np.where(geometry.scale > 0, geometry.scale**2, 1.0)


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

    A row counts only if each of the `trials`, a change in the model, takes it further that way.
    """

    loss: Loss
    theta: np.ndarray
    slope: float
    trials: tuple[np.ndarray, ...] = ()

    def is_flat(self, block: Block) -> np.ndarray:
        return abs(self.loss.at(block, self.theta).slope()) <= self.slope

    def way(self, block: Block) -> np.ndarray:
        """1 or -1 for the way in which such a row's eta would go, and 0 for any other row."""
        flat, way = np.flatnonzero(self.is_flat(block)), np.zeros(len(block))
        block = block.take(flat)
        curve, r = self.loss.at(block, self.theta)
        for side in -1, 1:
            # Far out the slope may overflow, which shows nothing.
            rises = -side * curve.value_and_slope(r - side * np.outer(_PROBES, 1 + abs(r)))[1]
            falls = (rises[0] <= 0) & ~(rises > 0).any(axis=0) & (curve.curvature(r) > 0)
            for trial in self.trials:
                falls &= side * block.times(trial) > _MOVED * block.matrix.mapped(np.abs).times(
                    abs(trial)
                )
            way[flat[falls]] = side
        return way


def _is_determined_without(
    geometry: Geometry, is_flat: Callable[[Block], np.ndarray], ridge: np.ndarray
) -> bool:
    """A sample can show that every coefficient is finite, but not that one is not."""
    assert geometry.gram is not None
    found = geometry.dependencies
    (flat,) = geometry.sample.mean(
        lambda block: (found.gram(block.matrix, block.weighted(1.0 * is_flat(block))),), tall=True
    )
    others = found.plus_diagonal(geometry.gram + flat * -1.0, ridge)
    is_left = (others.diagonal > _LEFT * geometry.gram.diagonal).all()
    return bool(is_left and Factored(others).inflation < 1 / _LEFT)


def _left_open(
    geometry: Geometry, rows: Rows, spent: Callable[[Block], np.ndarray], ridge: np.ndarray
) -> Dependencies:
    """The null space is where the model can move without moving any row that is not spent."""
    others = rows.view(lambda block: block.with_weights(block.weighted(1.0 * (spent(block) == 0))))
    (gram,) = others.mean(lambda block: (block.gram(block.weights),), tall=True)
    return Dependencies.of(others, gram, ridge, geometry.scaling.shift, geometry.scale)[0]


def _single_columns(rows: Rows, spent: _Spent) -> np.ndarray:
    """For a table too wide to factor: the columns all of whose rows would go the same way."""

    def terms(block: Block) -> tuple[np.ndarray, np.ndarray]:
        squares = block.matrix.gram_diagonal
        return squares(block.weighted(spent.way(block))), squares(block.each_weight())

    agreeing, squares = rows.sum(terms)
    return (abs(agreeing) == squares) & (squares > 0)
