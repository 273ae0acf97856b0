"""The near rows and the penalty as one small problem, and its exact minimum."""

import math
from typing import NamedTuple

import numpy as np

from anyloss.problem.curvature import Factored
from anyloss.problem.dependencies import EPSILON
from anyloss.problem.geometry import Geometry
from anyloss.problem.penalty import Penalty
from anyloss.rows import Block, Gram
from anyloss.solvers.kinks import interior
from anyloss.solvers.kinks.near_rows import Sides
from anyloss.solvers.kinks.rounding import Split
from anyloss.solvers.kinks.terms import KinkTerms

_BALANCED = 1e-9  # of the forces on a coefficient, which is rounding
_NEARLY_BALANCED = 1e-6  # with more left over, no minimum was found
_TOUCHING = 1e-11  # of a typical residual; a coefficient that near a breakpoint is on it


class Minimum(NamedTuple):
    """The reduced problem's, and its duality gap there, which is infinite if it was not found.
    `decrease` is from where it was posed, and `slopes` are those of each near row's kinks."""

    theta: np.ndarray
    gap: float
    decrease: float
    slopes: np.ndarray


class ReducedProblem:
    """As posed at `theta`. `gradient` is the loss's with every row held. `hessian` is that of its
    smooth part in the coordinates of the dependencies, or None if that part is straight."""

    def __init__(
        self,
        geometry: Geometry,
        sides: Sides,
        near: Block,
        *,
        theta: np.ndarray,
        gradient: np.ndarray,
        hessian: Gram | None,
        penalty: Penalty,
    ) -> None:
        assert geometry.gram is not None
        self._geometry, self._theta, self._penalty = geometry, theta, penalty
        self._shares, found = near.each_weight() / geometry.rows.weight, geometry.dependencies
        split, r = Split.of(sides.loss, near), sides.loss.argument(near, theta)
        shape = len(split.kinks), len(near)
        sizes = np.array([self._shares * kink.size for kink in split.kinks]).reshape(shape)
        offsets = np.array([r - kink.at for kink in split.kinks]).reshape(shape)[sizes > 0]
        self._owners, sizes = np.nonzero(sizes > 0)[1], sizes[sizes > 0]
        rows = near if shape == (1, len(sizes)) else near.take(self._owners)

        self._total, self._least = float(sizes.sum()) or 1.0, 2 * geometry.roundoff(theta)
        self._typical = abs(offsets).mean() + self._least if len(sizes) else geometry.typical.unit
        # A column of zeros moves no row, so its scale is how far they would go for its l1.
        scale, l1 = geometry.scale, penalty.l1
        self._scale = np.where(scale > 0, scale, np.where(l1 > 0, l1 / self._total, 1.0))

        breakpoints = np.array([np.zeros(len(theta)), penalty.upper, penalty.lower])
        present = np.isfinite(breakpoints)
        present[0] = l1 > 0
        kinds, coordinates = np.nonzero(present)
        # These terms are measured in the rows' units too, so that no unit of a column overflows.
        entries = np.where(kinds == 2, -1.0, 1.0) * self._scale[coordinates]
        self._breakpoints = breakpoints[present]
        self._terms = KinkTerms(
            found.applied(rows.matrix).with_ones_stored().compacted(),
            found,
            coordinates,
            entries,
            np.concatenate([offsets, entries * (self._breakpoints - theta[coordinates])]),
            np.concatenate([sizes, (l1 / self._scale)[present[0]]]),
        )

        gradient = gradient + near.transposed(self._shares * sides.slopes(near))
        self._gradient = found.forward.transposed(gradient) * ~found.idle
        if penalty.has_ridge:
            self._gradient += found.forward.transposed(np.asarray(penalty.gradient(theta)))
        pins = (
            found.idle
            * (0.0 if penalty.is_nonsmooth else self._total / self._typical)
            * self._scale**2
        )
        if penalty.has_ridge or pins.any():
            hessian = geometry.gram * 0.0 if hessian is None else hessian
            hessian = found.plus_fusion(hessian, penalty.fusion)
            hessian = found.plus_diagonal(hessian, 2 * penalty.l2).plus_diagonal(pins)
        self._hessian = hessian

    def solve(self) -> Minimum:
        geometry, terms, theta, penalty = self._geometry, self._terms, self._theta, self._penalty
        assert geometry.gram is not None
        if not len(terms.offset):
            return Minimum(theta, math.inf, 0.0, np.zeros(len(self._shares)))
        forces = np.append(terms.size, np.full(len(terms.offset) - len(terms.size), self._total))
        scale = np.sqrt(geometry.gram.diagonal)
        scale = np.where(scale > 0, scale, self._scale)
        # Wandering far along a flat face costs digits.
        reach = 100 * (self._typical + geometry.typical.unit + 1e-4 * geometry.size(theta)) / scale
        least = self._least + penalty.value(theta) / self._total
        unit = self._typical + least  # in any other, the stiffest terms might overflow
        hessian = None if self._hessian is None else self._hessian * unit
        terms = terms._replace(offset=terms.offset / unit)
        found = interior.minimum(terms, self._gradient, hessian, forces, reach / unit, least / unit)
        found = found._replace(step=found.step * unit, precision=found.precision * unit)
        if not math.isfinite(found.step.sum()):
            return Minimum(theta, math.inf, 0.0, np.zeros(len(self._shares)))
        return self._judged(found)

    def _judged(self, found: interior.Solution) -> Minimum:
        """The solution with its breakpoints hit exactly, and its duality gap."""
        terms, penalty, dependencies = self._terms, self._penalty, self._geometry.dependencies
        step, kinks, count = found.step, len(terms.size), len(self._owners)
        target = self._theta + dependencies.forward.times(step)
        arguments, breach = terms.offset - terms.times(step), 0.0
        if not penalty.is_nonsmooth:
            target = self._theta + dependencies.smallest(target - self._theta)
        else:
            apart = abs(arguments[count:])
            touching, exact = apart <= _TOUCHING * self._typical + self._least, target.copy()
            exact[terms.coordinates[touching]] = self._breakpoints[touching]
            target = penalty.feasible(exact)
            breach = self._geometry.size(target - exact)
        costs = terms.size * abs(arguments[:kinks])
        gap = float(costs.sum() - found.slopes.dot(arguments))
        rounding = 2 * self._geometry.roundoff(target) * self._total + 4 * EPSILON * costs.sum()
        gap = max(gap + breach * self._total - found.precision - rounding, 0.0)
        slope = self._gradient + (0 if self._hessian is None else self._hessian.times(step) / 2)
        before = terms.size.dot(abs(terms.offset[:kinks]))
        decrease = float(before - costs.sum() - slope.dot(step))
        slopes = np.bincount(self._owners, found.slopes[:count], len(self._shares)) / self._shares
        return Minimum(target, gap + self._left_by_imbalance(found), decrease, slopes)

    def _left_by_imbalance(self, found: interior.Solution) -> float:
        """What the forces that fail to cancel add to the duality gap. Curvature bounds it, and a
        term whose slope has room to change resists a small move at least as a parabola would."""
        if found.imbalance <= _BALANCED:
            return 0.0
        if self._hessian is None or not found.imbalance <= _NEARLY_BALANCED:
            return math.inf
        terms, room = self._terms, abs(found.slopes)
        room[: len(terms.size)] = np.maximum(terms.size - room[: len(terms.size)], 0)
        factored = Factored(self._hessian + terms.gram(room / self._typical))
        force = terms.transposed(found.slopes) - self._gradient - self._hessian.times(found.step)
        return math.inf if factored.root is None else float(force @ factored.solve(force)) / 2
