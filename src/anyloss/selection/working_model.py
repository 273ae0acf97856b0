"""Any loss, as least squares near the current fit: what smoothness is chosen on.

Its Hessian is the one to expect, whatever the residuals came to be. At a kink that is the jump in
slope times the residuals' density, which the slope's rise across a window measures.
"""

from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from anyloss.problem.geometry import Geometry
from anyloss.problem.links import LINKS
from anyloss.problem.losses import Loss
from anyloss.problem.medians import robust_scale_of
from anyloss.problem.objective import Hessian
from anyloss.problem.passes import Applied, Curve, RowLoss, mean_curvature, undefined
from anyloss.problem.penalty import Penalty
from anyloss.problem.row_objective import RowObjective
from anyloss.rows import Block, Gram
from anyloss.rows.table import Terms
from anyloss.solvers.kinks.rounding import Rounded
from anyloss.solvers.loop import last
from anyloss.solvers.newton import Estimate, State, newton
from anyloss.solvers.stretch import Stretch

_MAX_WINDOW = 0.5  # robust deviations; more would shift a quantile enough to widen itself
_LEAST_SCALE = 1e3  # times the residuals' rounding
_LEAST_LEFT = 0.1  # of the mean curvature, once the rows that the fit has drawn in are discounted
_ROUGH = 0.1  # over the number of rows: a gap that is small beside the fit's own noise
_FIRST_GAP = 1e-4  # the first penalties come from a flat model, and will change anyway
_WIDENING = 0.6  # of how far rows draw the fit; it predicted best with one to three rows a level


class WorkingModel(NamedTuple):
    """The mean loss about `theta`, with its `hessian` in the coordinates of the dependencies.
    `level` is the mean curvature, and `eased` the loss that the gradient is of.

    The gradient's variance is `dispersion` times the Hessian. `noise` is twice what the loss would
    fall by, if a model followed every row.
    """

    theta: np.ndarray
    gradient: np.ndarray
    hessian: Gram
    level: float
    dispersion: float
    noise: float
    least_dispersion: float
    eased: RowLoss


@dataclass
class Working:
    """Makes the working models of one problem, and the rough fits between them."""

    geometry: Geometry
    loss: Loss
    has_kinks: bool
    _gram: Gram | None = None
    _deviation: float = 0.0  # of the last model's noise, on the scale of eta

    def about(self, theta: np.ndarray, penalty: Penalty, spent: float = 0.0) -> WorkingModel:
        """`theta` is a fit that has `spent` this share of the rows' degrees of freedom."""
        rows, found = self.geometry.rows, self.geometry.dependencies
        loss, width = self._tuned(theta, spent / (1 - spent) * self._deviation)
        eased = self._eased(loss, width, theta, penalty)
        needs_gram = self._gram is None or not loss.is_residual_only

        def terms(block: Block) -> Terms:
            curve, r = loss.at(block, theta)
            slope = (Applied(curve, r) if eased is loss else eased.at(block, theta)).slope()
            seen, expected = _curvature(curve, r, width), _expected(loss, block, theta, r, width)
            weighted = block.weighted(slope)
            shape = block.weights if expected is None else block.weighted(expected)
            peaks = seen**2 if expected is None else np.where(expected > 0, seen**2 / expected, 0)
            sums = [
                block.total(seen),
                block.total(peaks),
                len(block) if shape is None else shape.sum(),
                weighted.dot(weighted),
                block.total(slope * slope),
                block.total(block.each_weight() * (block.y % 1 == 0)) if loss.is_logistic else 0.0,
            ]
            gram = found.gram(block.matrix, shape) if needs_gram else 0.0
            return np.array(sums), block.transposed(weighted), gram

        sums, descent, gram = rows.mean(terms, tall=needs_gram)
        if not np.isfinite(sums.sum() + descent.sum()):
            raise undefined(rows, loss, theta)
        self._gram = gram if needs_gram else self._gram
        assert self._gram is not None
        seen, peaks, expected, weighted_square, square, flags = sums
        level = expected = expected or 1.0
        if seen > 0:  # the rows give the size, unless the loss is flat or concave at them
            # For each degree of freedom the fit draws a row to the sharpest bend, as to a kink.
            level = max((seen - spent * peaks / seen * expected) / (1 - spent), _LEAST_LEFT * seen)
        self._deviation = np.sqrt(square) / level
        return WorkingModel(
            theta,
            -descent,
            self._gram * (level / expected),
            level,
            weighted_square / rows.weight / level,
            square / level,
            # However well a fit parts them, outcomes of 0 or 1 are as noisy as they ever were.
            flags / rows.weight,
            eased,
        )

    def refitted(self, model: WorkingModel, penalty: Penalty, is_first: bool) -> np.ndarray:
        """The minimum of the eased loss, roughly."""
        geometry = self.geometry
        objective = RowObjective(geometry, geometry.rows, model.eased, penalty)
        estimate = Estimate(Hessian(model.hessian, model.level, theta=model.theta))
        start = State(model.theta, estimate=estimate)
        tol = max(_ROUGH / geometry.rows.n, _FIRST_GAP if is_first else 0)
        return last(newton(objective, start, tol)).x

    def _tuned(self, theta: np.ndarray, drawn: float) -> tuple[Loss, float]:
        """The loss with any threshold set, and the window's reach, which is 0 if none is needed.
        Each row has `drawn` its own prediction about this far towards it."""
        geometry, loss = self.geometry, self.loss
        if loss.constant_curvature or not (self.has_kinks or _is_of_residuals(loss)):
            return loss, 0.0

        def scale_of(miss: partial[np.ndarray]) -> float:
            scale = robust_scale_of(geometry.rows, miss, geometry.sample_block)
            return max(scale, _LEAST_SCALE * geometry.roundoff(theta))

        scale = 1.0 if loss.has_own_scale else scale_of(partial(_miss, loss, theta))
        if loss.tuning:
            in_y = scale if loss.is_in_residual else scale_of(partial(loss.residual, theta=theta))
            loss = loss.with_scale(in_y)
        # It narrows with the rows as any estimate of a density should, but must hold more of them
        # than the fit has drawn into it.
        width = geometry.rows.n ** (-1 / 5) * scale + _WIDENING * drawn
        return loss, min(width, _MAX_WINDOW * scale)

    def _eased(self, loss: Loss, width: float, theta: np.ndarray, penalty: Penalty) -> RowLoss:
        """One that Newton's method finds easy."""
        if self.has_kinks:
            return Rounded(loss, width)
        if loss.constant_curvature:
            return loss
        return Stretch(self.geometry, self.geometry.rows, loss, penalty, theta).loss


def _is_of_residuals(loss: Loss) -> bool:
    """Such a loss may be all but a kink at the data's scale. A likelihood never is."""
    return not (loss.domain or loss.has_own_scale)


def _miss(loss: Loss, theta: np.ndarray, block: Block) -> np.ndarray:
    """The residual on the scale of eta."""
    if loss.is_in_residual:
        return block.residual(theta)
    return np.nan_to_num(loss.residual(block, theta) / LINKS[loss.link].slope(block.eta(theta)))


def _curvature(curve: Curve, r: np.ndarray, width: float) -> np.ndarray:
    return mean_curvature(curve, r, width) if width else curve.curvature(r)


def _expected(
    loss: Loss, block: Block, theta: np.ndarray, r: np.ndarray, width: float
) -> np.ndarray | None:
    """In proportion, the curvature if each y were as predicted. None if all rows are alike."""
    if loss.is_residual_only:
        return None
    if loss.has_own_scale:
        return np.maximum(_curvature(loss.on(block), r, width), 0)
    curve = loss.curve(loss.prediction(block, theta), block.data)
    each = _curvature(curve, np.zeros(len(r)) if loss.is_in_residual else r, width)
    return np.maximum(each if np.isfinite(each.sum()) else np.nan_to_num(each, posinf=0), 0)
