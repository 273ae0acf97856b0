"""Where a descent begins, if the user has not said."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from anyloss.problem.geometry import Geometry
from anyloss.problem.leverage import without_leverage
from anyloss.problem.links import LINKS
from anyloss.problem.losses import Loss, resolve
from anyloss.problem.passes import undefined
from anyloss.problem.penalty import Penalty
from anyloss.problem.row_objective import RowObjective
from anyloss.rows import Block, Rows, materialised
from anyloss.solvers.continuation import Method, by_newton, continuation
from anyloss.solvers.loop import last
from anyloss.solvers.newton import State
from anyloss.solvers.threshold import Threshold

ROUGH = 1e-4  # the gap that will do for a start
_MANY_ZEROS = 0.1  # of the targets; a zero has no place on a link's scale


def own_start(objective: RowObjective, loss: Loss) -> np.ndarray:
    """Least squares. For a loss that is not convex, a fit that no wild row has led astray."""
    geometry, penalty = objective.geometry, objective.penalty
    theta = least_squares(geometry, loss, penalty)
    if loss.is_in_residual and not objective.is_convex:

        def method(rows: Rows) -> Method:
            return by_newton(RowObjective(geometry, rows, loss, penalty))

        theta = resistant(geometry, penalty, loss.link, theta, method).x
    if loss.is_residual_only:
        return theta
    return _lowest_defined(
        replace(objective, rows=materialised(geometry.rows, geometry.sample_block)), theta
    )


def resistant(
    geometry: Geometry,
    penalty: Penalty,
    link: str,
    theta: np.ndarray,
    method: Callable[[Rows], Method],
) -> State:
    """A rough Huber fit, by this `method`, in which rows that lie far out in X have little say."""
    rows, huber = (
        without_leverage(geometry.sample, geometry.sample_block, penalty),
        resolve("huber"),
    )
    rows = materialised(rows) if geometry.is_small or geometry.is_sampled else rows
    schedule = Threshold(geometry, geometry.sample, huber.with_link(link), ROUGH, theta, None)
    return last(continuation(method(rows), schedule, State(theta)))


def least_squares(geometry: Geometry, loss: Loss, penalty: Penalty) -> np.ndarray:
    """The sample's fit on the link's scale, with wild targets drawn in. It is the flat model if a
    penalty, the loss's own scale or many zeros would take the answer far from that."""
    moments, curvature, typical = geometry.moments, geometry.curvature, geometry.typical
    constant, low, high = typical.constant, typical.low, typical.high
    is_penalised = penalty.is_nonsmooth or penalty.has_ridge
    if (
        moments is None
        or curvature is None
        or loss.has_own_scale
        or (loss.domain and np.mean(geometry.sample_block.y == 0) > _MANY_ZEROS)
        or (is_penalised and loss.is_in_residual)
    ):
        return penalty.feasible(geometry.flat)
    cross, level, guess = moments.cross, moments.centre.sum(), LINKS[loss.link].guess
    y = geometry.sample_block.target
    is_seen = len(y) >= geometry.sample.n
    if not (loss.is_in_residual and is_seen and low <= y.min() and y.max() <= high):

        def drawn_in(block: Block) -> tuple[np.ndarray]:
            if loss.is_in_residual:
                target = block.target.clip(low, high)
            else:
                offset = 0.0 if block.offset is None else block.offset
                target = guess(block.y, constant + offset) - offset
            return (block.transposed(block.weighted(target - level)),)

        (cross,) = geometry.sample.mean(drawn_in)
    return penalty.feasible(moments.centre + curvature.solve(cross))


def _lowest_defined(on_sample: RowObjective, theta: np.ndarray) -> np.ndarray:
    """Of `theta` and some simple models, for a loss that is not defined everywhere.

    Failing the flat model, it tries zero, a prediction of a half (for a loss of shares), small
    positive coefficients (for log(p) with no intercept), and an intercept that clears any offset.
    """
    geometry, flat = on_sample.geometry, on_sample.geometry.flat
    even = np.where(geometry.scale > 0, on_sample.unit / (len(theta) * geometry.scale), 0)
    offset = geometry.sample_block.offset
    raised = flat if offset is None else flat + geometry.scaling.flat(2 * float(np.ptp(offset)))
    models = {m.tobytes(): on_sample.penalty.feasible(m) for m in (theta, flat)}
    for tried in (
        models.values(),
        map(on_sample.penalty.feasible, (0 * flat, 0.5 * (flat != 0), even, raised)),
    ):
        if finite := [point for point in map(on_sample.evaluate, tried) if point.is_finite]:
            return min(finite, key=lambda point: point.value).theta
    raise undefined(on_sample.rows, on_sample.loss, flat)
