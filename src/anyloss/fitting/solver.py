"""The default optimizer on one table: it chooses the method that the loss's shape calls for."""

import math
from collections.abc import Iterator

import numpy as np

from anyloss.descent import Iterate, Outcome, Stop, last
from anyloss.errors import InputError
from anyloss.fitting import starting
from anyloss.fitting.geometry.survey import MAX_FACTORED, survey
from anyloss.fitting.kinks.kinked import Kinked
from anyloss.fitting.moments import Moments
from anyloss.fitting.objective import FromMoments, Objective, curves_of
from anyloss.fitting.penalty import Penalty
from anyloss.fitting.smooth.newton import NO_MINIMUM, Newton
from anyloss.fitting.smooth.stretching import Stretch
from anyloss.fitting.smooth.threshold import Threshold
from anyloss.formula.shape import check_joins
from anyloss.losses import Loss, resolve
from anyloss.rows import Block, Rows

_POLISH = 1e-18  # the gap to aim for where steps cost next to nothing
MAX_GRAM_COLUMNS = 200  # past this, a few passes over a long table cost less than its X'X


class Solver:
    """Models are the coefficients and then any intercept, in the columns' own units.

    `steps` may be called again with another penalty of the same form, and goes on from where it
    was. `loss` has its threshold filled in as that is found; `threshold` is a first guess at it.
    """

    def __init__(
        self,
        rows: Rows,
        loss: Loss,
        intercept: bool,
        penalty: Penalty,
        start: np.ndarray | None = None,
        threshold: float | None = None,
    ) -> None:
        self.loss = self._given = loss
        kinked = _has_kinks(rows, loss)
        whole = loss.bend is not None and rows.p <= MAX_GRAM_COLUMNS
        self.geometry = geometry = survey(rows, intercept, penalty, whole, factored=kinked)
        if kinked and geometry.plain is None:
            raise InputError(
                f"A loss with kinks takes at most {MAX_FACTORED:,} columns, and this fit needs "
                f"{rows.p:,}. Add or raise l1, or use a smooth loss such as huber."
            )
        self._has_start = start is not None
        theta = starting.constant(geometry) if start is None else geometry.basis.from_user(start)
        self.newton = Newton(geometry, theta)
        if loss.bend is not None and geometry.sample is geometry.rows:
            self.newton.fix_curvature(loss.bend)
        self._kinked = Kinked(loss, self.newton) if kinked else None
        self._threshold = Threshold(loss, self.newton, threshold) if loss.tuning else None
        self._is_new = True

    def steps(self, penalty: Penalty, tol: float, polish: bool = True) -> Iterator[Iterate]:
        basis = self.geometry.basis
        aim = min(tol, _POLISH) if polish and self.geometry.is_small else tol
        for theta, value, gap in self._steps(basis.penalty(penalty), tol, aim):
            yield Iterate(basis.to_user(theta), value, gap)

    def slopes(self) -> np.ndarray:
        """Each row's weight times the loss's slope, at the minimum."""
        if self._kinked:
            return self._kinked.slopes()
        loss, theta = self.loss, self.newton.theta
        return self.geometry.rows.vector(
            lambda b: b.weighted(loss.on(b.y, b.data).value_and_slope(b.residual(theta))[1])
        )

    def _steps(self, penalty: Penalty, tol: float, aim: float) -> Iterator[Iterate]:
        geometry, newton, loss = self.geometry, self.newton, self._given
        newton.theta = penalty.feasible(newton.theta)
        is_new, self._is_new = self._is_new, False
        if loss.bend is not None and geometry.moments and geometry.sample is geometry.rows:
            yield from self._parabolic(loss.bend, geometry.moments, penalty, tol)
            return
        if loss.falls_forever() and geometry.basis.intercept:
            raise Stop(Outcome.NO_MINIMUM, NO_MINIMUM)
        if is_new:
            self._start(penalty)
        # The sample's fit need only be as near its own minimum as that is to the table's.
        sample, rough = geometry.sample, 0.01 * len(newton.theta) / geometry.sample.n
        rehearse = is_new and sample is not geometry.rows
        if self._kinked:
            yield from self._kinked.steps(penalty, tol)
        elif threshold := self._threshold:
            if rehearse:
                last(threshold.steps(sample, penalty, rough))
                newton.measure(Objective(sample, curves_of(threshold.loss), penalty))
            for iterate in threshold.steps(geometry.rows, penalty, aim):
                self.loss = threshold.loss
                yield iterate
        else:
            stretch = Stretch(loss, newton)
            if rehearse:
                self._rehearse(stretch, penalty, rough)
            # On a small table the last step is Newton's own, and polishes the fit by itself.
            yield from stretch.steps(geometry.rows, penalty, aim if stretch.value > 1 else tol)

    def _start(self, penalty: Penalty) -> None:
        geometry, newton, loss = self.geometry, self.newton, self._given
        if loss.is_uniform:
            convex = loss.is_convex()
        else:
            few = geometry.look.take(slice(0, None, len(geometry.look) // 16 + 1))
            convex = loss.is_convex(few.y, few.data)
        if not self._has_start:
            newton.theta = starting.least_squares(geometry, penalty)
            if not convex:
                last(Threshold(resolve("huber"), newton).steps(geometry.sample, penalty, 1e-4))
                newton.forget()
        if not loss.is_uniform:
            on_sample = Objective(geometry.sample, curves_of(loss), penalty)
            newton.theta = starting.defined(
                geometry, on_sample, newton.theta, self._has_start
            ).theta
        newton.convex = convex or bool(self._kinked)

    def _rehearse(self, stretch: Stretch, penalty: Penalty, tol: float) -> None:
        newton, sample, before = self.newton, self.geometry.sample, self.newton.theta
        try:
            last(stretch.steps(sample, penalty, tol, curved_rows=10 * len(before)))
            newton.measure(Objective(sample, stretch.curves, penalty))
        except Stop:  # the sample may have no minimum though the table has one
            newton.theta = before
            newton.forget()

    def _parabolic(
        self, bend: float, moments: Moments, penalty: Penalty, tol: float
    ) -> Iterator[Iterate]:
        """Squared loss is solved from its moments, and refined on the rows if they lack digits."""
        geometry, newton = self.geometry, self.newton
        assert geometry.plain is not None
        curves = curves_of(self.loss)
        objective: Objective = FromMoments(geometry.rows, curves, penalty, moments, bend)
        start = objective.at(newton.theta)
        yield Iterate(start.theta, start.value, math.nan)
        newton.leap(objective, start)
        if (
            geometry.is_small
            or bend * moments.rounding(newton.theta) > 1e-8 * objective.at(newton.theta).value
            or (not penalty.has_corners and geometry.plain.inflation > 1e6)
        ):
            objective = Objective(geometry.rows, curves, penalty)
        yield from newton.steps(objective, tol)


def _has_kinks(rows: Rows, loss: Loss) -> bool:
    if loss.is_uniform or not loss.cost.joins:
        return loss.is_uniform and bool(loss.kinks())

    def count(block: Block) -> tuple[int]:
        if block.weights is not None:
            block = block.where(block.weights > 0)
        check_joins(loss.on(block.y, block.data), block.numbers)
        return (len(loss.kinks(block.y, block.data)),)

    return bool(rows.sum(count)[0])
