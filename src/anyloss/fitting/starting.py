"""Where a descent begins."""

import math

import numpy as np

from anyloss.descent import Iterate
from anyloss.fitting.geometry import Geometry
from anyloss.fitting.objective import Objective, Point, mean_loss
from anyloss.fitting.penalty import Penalty
from anyloss.losses import Loss
from anyloss.rows import Rows


def iterate(rows: Rows, loss: Loss, penalty: Penalty, theta: np.ndarray) -> Iterate:
    """A point for the history, where a method has not measured the true objective itself."""
    return Iterate(theta, mean_loss(rows, loss, theta) + penalty.value(theta), math.nan)


def constant(geometry: Geometry) -> np.ndarray:
    if geometry.moments is not None:
        return geometry.moments.centre
    theta = np.zeros(geometry.rows.p + geometry.basis.intercept)
    theta[geometry.rows.p :] = geometry.look.y.mean()
    return theta


def least_squares(geometry: Geometry, penalty: Penalty) -> np.ndarray:
    """The sample's least-squares fit, unless a penalty would take the answer far from it."""
    moments, plain = geometry.moments, geometry.plain
    if moments is None or plain is None or penalty.has_corners or penalty.has_ridge:
        return penalty.feasible(constant(geometry))
    return moments.centre + plain.solve(moments.cross)


def defined(geometry: Geometry, objective: Objective, theta: np.ndarray, insist: bool) -> Point:
    """The lowest of `theta` and some plain models, for a loss that is not defined everywhere or
    wants predictions on a scale of its own. With `insist`, theta will do if it is finite."""
    flat, points = constant(geometry), []
    # Some row outside the sample may need only a little of the constant model.
    for share in (0, 0.01, 0.1, 0.5) if insist else (0,):
        points.append(objective.at(objective.penalty.feasible(theta + share * (flat - theta))))
        if insist and points[-1].is_finite:
            return points[-1]
    even = np.where(geometry.scale > 0, geometry.unit / (len(theta) * geometry.scale), 0)
    others = [objective.penalty.feasible(t) for t in (flat, 0 * flat, 0.5 * (flat != 0), even)]
    if finite := [point for point in [*points, *map(objective.at, others)] if point.is_finite]:
        return min(finite, key=lambda point: point.value)
    raise objective.undefined(others[0])
