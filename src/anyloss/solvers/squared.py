"""Least squares: solved from X'X, and refined on the rows if that lacks digits."""

import math
from collections.abc import Iterator
from dataclasses import replace

from anyloss.problem.dependencies import factor_of
from anyloss.problem.penalty import Penalty
from anyloss.problem.row_objective import SquaredObjective
from anyloss.solvers import active_set
from anyloss.solvers.loop import Iterate
from anyloss.solvers.newton import Estimate, State, newton
from anyloss.solvers.solver import Surveyed

_MAX_ROUNDING = 1e-8  # of the objective
_MAX_INFLATION = 1e6  # the normal equations keep ten digits


class Squared(Surveyed):
    """For a geometry of every row, whose X'X is the Hessian."""

    def descent(self, penalty: Penalty, tol: float, polish_tol: float) -> Iterator[Iterate]:
        geometry, level, moments = (
            self.geometry,
            self.loss.constant_curvature,
            self.geometry.moments,
        )
        assert level is not None
        on_rows = SquaredObjective(geometry, geometry.rows, self.loss, penalty, True, level)
        if moments is None or geometry.curvature is None:  # too many columns to factor
            yield from newton(on_rows, State(self.theta), tol)
            return
        on_moments = replace(on_rows, from_moments=True)
        start = on_moments.evaluate(self.theta)
        yield Iterate(start.theta, start.value, math.nan)
        estimate = Estimate(on_moments.guess(start)).prepared(on_moments)
        assert estimate.ready is not None
        theta = active_set.minimum(estimate.ready[1], start.gradient, start.theta, penalty)
        lacks_digits = (
            geometry.is_small
            or geometry.curvature.has_weak_directions
            or level * moments.rounding(theta) > _MAX_ROUNDING * on_moments.evaluate(theta).value
            or (
                not penalty.is_nonsmooth
                and factor_of(geometry.curvature).inflation > _MAX_INFLATION
            )
        )
        yield from newton(
            on_rows if lacks_digits else on_moments, State(theta, estimate=estimate), tol
        )
