"""Where a descent begins."""

import numpy as np

from anyloss.fitting.geometry import Geometry
from anyloss.fitting.objective import Objective, Point
from anyloss.fitting.penalty import Penalty


def constant(geometry: Geometry) -> np.ndarray:
    if geometry.moments is not None:
        return geometry.moments.centre
    theta = np.zeros(geometry.rows.p + geometry.basis.intercept)
    theta[geometry.rows.p :] = geometry.look.y.mean()
    return theta


def least_squares(geometry: Geometry, penalty: Penalty) -> np.ndarray:
    """The sample's least-squares fit, unless a penalty would take the answer far from it."""
    moments, plain = geometry.moments, geometry.plain
    if moments is None or plain is None or penalty.has_corners or penalty.l2.any():
        return penalty.feasible(constant(geometry))
    return moments.centre + plain.solve(moments.cross)


def defined(geometry: Geometry, objective: Objective, theta: np.ndarray, insist: bool) -> Point:
    """The lowest of `theta` and some plain models, for a loss that is not defined everywhere or
    wants predictions on a scale of its own. With `insist`, theta will do if it is finite."""
    points = [objective.at(theta)]
    if not (insist and points[0].is_finite):
        flat = constant(geometry)
        even = np.where(geometry.scale > 0, geometry.unit / len(theta) / geometry.scale, 0)
        others = [flat, np.zeros(len(theta)), (flat != 0) * 0.5, even]
        points += [objective.at(objective.penalty.feasible(other)) for other in others]
    if finite := [point for point in points if point.is_finite]:
        return min(finite, key=lambda point: point.value)
    raise objective.undefined(points[1].theta)
