"""The near rows and the penalty's corners as one sum of kinks, and its exact minimum."""

import math
from functools import cached_property
from typing import NamedTuple

import numpy as np

from anyloss.fitting.curvature import with_diagonal
from anyloss.fitting.geometry import Geometry
from anyloss.fitting.kinks import interior, simplex
from anyloss.fitting.kinks.near_rows import Holding
from anyloss.fitting.kinks.rounding import Smooth
from anyloss.fitting.kinks.terms import Kinks, Solution
from anyloss.fitting.moments import EPSILON
from anyloss.fitting.penalty import Penalty
from anyloss.rows import Block

_BALANCED = 1e-9
_EARLY = 3  # attempts that may end on a vertex
_STEEPER = (1.0, 1e2, 1e4, 1e6)


class Step(NamedTuple):
    """The small problem's minimum, and its duality gap there (infinite if it was not found).
    `decrease` is from where it was posed, and `slopes` are those of each near row's kinks."""

    theta: np.ndarray
    gap: float
    decrease: float
    slopes: np.ndarray


class Small:
    """The problem as posed at `theta`. `gradient` is the loss's with every row held, and `hessian`
    that of its smooth part, or None if that is straight."""

    def __init__(
        self,
        geometry: Geometry,
        holding: Holding,
        near: Block,
        theta: np.ndarray,
        gradient: np.ndarray,
        hessian: np.ndarray | None,
        penalty: Penalty,
    ) -> None:
        self.geometry, self.theta, self.penalty = geometry, theta, penalty
        self.shares = near.weighted(np.full(len(near), 1 / geometry.rows.weight))
        if holding.width < math.inf:
            gradient = gradient + near.transposed(self.shares * holding.slopes(near))
        self.owners, self.kinks = _of_rows(Smooth.of(holding.loss, near), near, self.shares, theta)
        offset, self.total = self.kinks.offset, float(self.kinks.size.sum())
        self.least = 2 * geometry.rounding(theta)
        self.typical = (
            abs(offset).sum() / len(offset) + self.least if len(offset) else geometry.unit
        )
        if penalty.has_ridge or geometry.filler is not None:
            gradient = gradient + 2 * penalty.l2 * theta
            hessian = np.zeros((len(theta),) * 2) if hessian is None else hessian
            hessian = with_diagonal(hessian, 2 * penalty.l2)
            if geometry.filler is not None:
                hessian = hessian + self.total / self.typical * geometry.filler
        self.gradient, self.hessian = gradient, hessian

    def solve(self, attempt: int) -> Step:
        """Each later `attempt` at the same minimum goes about it another way."""
        kinks, gradient, penalty = self.kinks, self.gradient, self.penalty
        if not penalty.has_corners:
            return self._step(kinks, gradient, self._minimum(kinks, gradient, attempt))
        # A bound is a kink so steep that nothing can push past it.
        wall = 4 * (abs(gradient) + penalty.l1 + self._scale * (self.total or 1.0))
        for steeper in _STEEPER:
            kinks, gradient = self._with_corners(steeper * wall)
            found = self._minimum(kinks, gradient, attempt)
            target = self.theta + found.step
            breach = self.geometry.size(target - penalty.feasible(target))
            if breach <= 1e-9 * self.typical + 1e3 * self.least:
                break
        # Beside a steep wall any force looks small, so the balance is held to the first wall's.
        return self._step(kinks, gradient, found._replace(imbalance=steeper * found.imbalance))

    @cached_property
    def _scale(self) -> np.ndarray:
        """How far a unit of each coefficient moves the rows. For a column of zeros, how far they
        would have to move to cost as much as its l1."""
        scale, l1 = self.geometry.scale, self.penalty.l1
        return np.where(scale > 0, scale, np.where(l1 > 0, l1 / (self.total or 1.0), 1.0))

    @cached_property
    def _corners(self) -> tuple[np.ndarray, np.ndarray]:
        """Where the penalty has a corner (at zero, below and above), and at what value."""
        penalty = self.penalty
        places = np.array([np.zeros(len(self.theta)), penalty.lower, penalty.upper])
        present = np.isfinite(places)
        present[0] = penalty.l1 > 0
        return present, places[present]

    def _with_corners(self, wall: np.ndarray) -> tuple[Kinks, np.ndarray]:
        rows, (present, corners) = self.kinks, self._corners
        coordinates, sizes = np.nonzero(present)[1], np.array([self.penalty.l1, wall, wall])
        offset = np.concatenate([rows.offset, corners - self.theta[coordinates]])
        kinks = Kinks(rows.rows, coordinates, offset, np.concatenate([rows.size, sizes[present]]))
        return kinks, self.gradient + wall * (1.0 * present[2] - present[1])

    def _minimum(self, kinks: Kinks, gradient: np.ndarray, attempt: int) -> Solution:
        geometry, theta, m = self.geometry, self.theta, len(self.theta)
        if not len(kinks.size):
            return Solution(np.full(m, np.nan), kinks.size, math.inf, 0.0)
        # Wandering far along a flat face costs digits, so only a late attempt may.
        roam = 1.0 if attempt % _EARLY == _EARLY - 1 else 1e-4
        reach = 100 * (self.typical + geometry.unit + roam * geometry.size(theta)) / self._scale
        vertex = None
        if self.hessian is None and attempt < _EARLY and simplex.is_quick(len(kinks.size), m):
            units = np.concatenate([np.ones(len(kinks.rows)), self._scale[kinks.coordinates]])
            vertex = simplex.minimum(kinks, gradient, self.least / units)
            if (
                vertex
                and vertex.imbalance <= _BALANCED / 100
                and (abs(vertex.step) <= 100 * reach).all()
            ):
                return vertex
        charged = self.least + self.penalty.value(theta) / (self.total or 1.0)
        hessian = np.zeros((m, m)) if self.hessian is None else self.hessian
        found = interior.minimum(kinks, gradient, hessian, reach, charged)
        if vertex and vertex.precision <= 1e-9 * self.typical * self.total:  # far, but with digits
            return vertex if vertex.imbalance <= _BALANCED < found.imbalance else found
        return found

    def _step(self, kinks: Kinks, gradient: np.ndarray, found: Solution) -> Step:
        """The solution with its corners hit exactly, and judged by its duality gap."""
        theta, count = self.theta, len(self.owners)
        if not math.isfinite(found.step.sum()):
            return Step(theta, math.inf, 0.0, np.zeros(len(self.shares)))
        target, coordinates, snapped = theta + found.step, kinks.coordinates, 0.0
        if len(coordinates):
            corners = self._corners[1]
            apart = abs(target[coordinates] - corners) * self._scale[coordinates]
            touching = apart <= 1e-11 * self.typical + self.least
            target[coordinates[touching]], snapped = corners[touching], apart[touching].sum()
            target = self.penalty.feasible(target)
        step = target - theta
        arguments = kinks.offset - kinks.times(step)
        if len(coordinates):
            arguments[count:] = corners - target[coordinates]
        sizes = abs(arguments)
        terms = kinks.size * sizes
        blur = (2 * self.geometry.rounding(target) + snapped) * self.total
        blur += 4 * EPSILON * terms.sum()
        gap = max(float((terms - found.duals * arguments).sum() - found.precision - blur), 0.0)
        slope = gradient if self.hessian is None else gradient + self.hessian @ step / 2
        decrease = float(kinks.size.dot(abs(kinks.offset) - sizes) - slope.dot(step))
        slopes = np.bincount(self.owners, found.duals[:count], len(self.shares)) / self.shares
        return Step(target, gap if found.imbalance <= _BALANCED else math.inf, decrease, slopes)


def _of_rows(
    smooth: Smooth, near: Block, shares: np.ndarray, theta: np.ndarray
) -> tuple[np.ndarray, Kinks]:
    """Every kink of every near row, with the position of the row that owns it."""
    r, kinks = near.residual(theta), smooth.kinks
    sizes = np.array([shares * kink.size for kink in kinks]).reshape(len(kinks), len(near))
    offsets = np.array([r - kink.at for kink in kinks]).reshape(sizes.shape)
    present = sizes > 0
    owners = np.nonzero(present)[1]
    rows = near if present.shape == (1, len(owners)) else near.take(owners)
    return owners, Kinks(rows.worked_out(), np.zeros(0, int), offsets[present], sizes[present])
