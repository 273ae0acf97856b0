"""The default method: Newton's, taken up again wherever a kink or a saddle brings it to rest."""

from collections.abc import Generator, Iterator

import numpy as np

from anyloss.minimizing.function import MAX_FACTORED
from anyloss.minimizing.objective import NEGLIGIBLE, FunctionObjective
from anyloss.minimizing.stationary import (
    FallsAway,
    check_minimum,
    check_tail,
    low_point,
    uncertainty,
    way_down,
)
from anyloss.problem.objective import Point
from anyloss.solvers.loop import Iterate, NoMinimum, Outcome, Stop
from anyloss.solvers.memory import Memory
from anyloss.solvers.newton import Estimate, State, newton
from anyloss.solvers.textbook.stepping import ENDLESS, NO_MINIMUM, ROUNDING

_RADII = (1e-6, 1e-4)  # in scales; the wider one is for functions with much rounding
_LONG_MEMORY = 500  # pairs, or 100 a variable; kinks need nearly all of the past
_POLISHING_STEPS = 2  # after the gap is met; they cost little and double the digits
_IDLE_STEPS = 5  # steps that rounding hides can still improve x, but not for ever
_RESCALED = 30  # a scale is known to a power of ten, so only a greater change counts


def automatic(objective: FunctionObjective) -> Iterator[Iterate]:
    """The last point has a gap that passes only if it is a minimum."""
    x = objective.start
    while True:
        rest = yield from _newton_steps(objective, x)
        try:
            onward = _onward(objective, objective.evaluate(rest.x), rest.gap)
        except Stop:
            yield Iterate(rest.x, rest.objective, np.nan)
            raise
        if onward is None:
            yield Iterate(rest.x, rest.objective, rest.gap if rest.gap <= objective.tol else 0.0)
            return
        if not np.array_equal(onward, rest.x):
            yield Iterate(rest.x, rest.objective, np.nan)
        x = onward


def _newton_steps(objective: FunctionObjective, x: np.ndarray) -> Generator[Iterate, None, Iterate]:
    """Yields all but the last point, which is returned to be judged."""
    memory = Memory(rescales=True)
    if len(x) <= MAX_FACTORED:
        memory = memory._replace(size=min(100 * len(x), _LONG_MEMORY))
    # No gap is below -1, so Newton's method goes on for as long as it is asked to.
    states = newton(objective, State(x, estimate=Estimate(memory=memory)), tol=-1.0)
    limit = ENDLESS * max(abs(objective.first_value), abs(objective.start).max(), 1.0)
    last, polished, idle = next(states), 0, 0
    try:
        for state in states:
            is_met = last.gap <= objective.tol
            polished = polished + 1 if is_met else 0
            is_lower = state.objective < last.objective - ROUNDING * abs(last.objective)
            idle = 0 if is_lower else idle + 1
            if polished > _POLISHING_STEPS or idle > _IDLE_STEPS:
                break
            if not np.array_equal(state.x, last.x):
                yield Iterate(last.x, last.objective, np.nan if is_met else last.gap)
            last = state
            if max(-last.objective, abs(last.x).max()) > limit:
                raise NoMinimum
    except NoMinimum:
        yield Iterate(last.x, last.objective, np.nan)
        raise Stop(Outcome.NO_MINIMUM, NO_MINIMUM) from None
    return last


def _onward(objective: FunctionObjective, point: Point, gap: float) -> np.ndarray | None:
    """Where to go on from, or None at a minimum. Any other ending is raised."""
    x, before = point.theta, objective.function
    # Near a zero at zero, as that of x^4, the scales would shrink with x for ever.
    zeroed = np.where(abs(x) <= _RADII[0] * before.units, 0.0, x)
    origin = zeroed if -np.inf < before.value(zeroed) <= point.value else x
    after = before.rescaled(origin)
    if (abs(np.log(after.scale(origin) / before.scale(origin))) > np.log(_RESCALED)).any():
        objective.function = after
        return origin
    if before.value(origin) < point.value - objective.noise(point):
        return origin
    radius = NEGLIGIBLE
    if not (objective.uses_hessian and gap <= objective.tol):
        for radius in _RADII:
            if (way := way_down(before, x, radius)) is None:
                break
            if (lower := low_point(before, x, way, point.value, may_fall_on=True)) is not None:
                return lower
        else:
            check_tail(objective, point, [], uncertainty(objective, point))
            raise Stop(Outcome.STALLED, "")
    try:
        check_minimum(objective, point, radius)
    except FallsAway as saddle:
        # Steps from a start on a line of symmetry keep to it, and may end at a saddle on it.
        if saddle.valley is None or np.array_equal(x, objective.start):
            raise
        return saddle.valley
    return None
