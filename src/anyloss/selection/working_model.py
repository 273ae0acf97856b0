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
from anyloss.problem.passes import Curve, RowLoss, undefined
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
_ROUGH = 0.1  # over the number of rows: a gap that is small beside the fit's own noise


class WorkingModel(NamedTuple):
    """The mean loss about `theta`, with its `hessian` in the coordinates of the dependencies.

    The gradient's variance is `dispersion` times the Hessian. `noise` is twice what the loss would
    fall by, if a model followed every row. `eased` is the loss that the gradient is of.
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

    def about(self, theta: np.ndarray, penalty: Penalty) -> WorkingModel:
        rows, found = self.geometry.rows, self.geometry.dependencies
        loss, width = self._tuned(theta)
        eased = self._eased(loss, width, theta, penalty)
        needs_gram = self._gram is None or not loss.is_residual_only

        def terms(block: Block) -> Terms:
            curve, r = applied = loss.at(block, theta)
            slope = block.weighted(applied.slope())
            descent = slope if eased is loss else block.weighted(eased.at(block, theta).slope())
            expected = _expected_curvature(loss, block, theta, r, width)
            sums = [
                block.total(_curvature(curve, r, width)),
                block.census()[1] if expected is None else block.total(expected),
                slope.dot(slope),
                slope.dot(slope) if block.weights is None else block.total(applied.slope() ** 2),
                block.total(1.0 * (block.y % 1 == 0)) if loss.is_logistic else 0.0,
            ]
            shape = block.weights if expected is None else block.weighted(expected)
            gram = found.gram(block.matrix, shape) if needs_gram else 0.0
            return np.array(sums), block.transposed(descent), gram

        sums, descent, gram = rows.mean(terms, tall=needs_gram)
        if not np.isfinite(sums.sum() + descent.sum()):
            raise undefined(rows, loss, theta)
        self._gram = gram if needs_gram else self._gram
        seen, expected, weighted_square, square, flags = sums
        # The rows' own curvature has the right size, unless the loss is flat or concave there.
        level = max(seen, 0.0) or expected or 1.0
        assert self._gram is not None
        return WorkingModel(
            theta,
            -descent,
            self._gram * (level / (expected or 1.0)),
            level,
            weighted_square / rows.weight / level,
            square / level,
            # However well a fit parts them, outcomes of 0 or 1 are as noisy as they ever were.
            flags * self._unit_dispersion() if flags else 0.0,
            eased,
        )

    def refitted(self, model: WorkingModel, penalty: Penalty) -> np.ndarray:
        """The minimum of the eased loss, roughly."""
        geometry = self.geometry
        objective = RowObjective(geometry, geometry.rows, model.eased, penalty)
        estimate = Estimate(Hessian(model.hessian, model.level, theta=model.theta))
        return last(
            newton(objective, State(model.theta, estimate=estimate), _ROUGH / geometry.rows.n)
        ).x

    def _unit_dispersion(self) -> float:
        rows = self.geometry.rows
        return rows.mean(lambda block: (block.total(block.each_weight()),))[0] / rows.weight

    def _tuned(self, theta: np.ndarray) -> tuple[Loss, float]:
        """The loss with any threshold set, and the window's reach, which is 0 if none is needed."""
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
        # It narrows with the rows as any estimate of a density should.
        return loss, min(geometry.rows.n ** (-1 / 5), _MAX_WINDOW) * scale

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
    if not width:
        return curve.curvature(r)
    mean = (curve.value_and_slope(r + width)[1] - curve.value_and_slope(r - width)[1]) / (2 * width)
    # The window may reach past where the loss is defined.
    return (
        mean if np.isfinite(mean.sum()) else np.where(np.isfinite(mean), mean, curve.curvature(r))
    )


def _expected_curvature(
    loss: Loss, block: Block, theta: np.ndarray, r: np.ndarray, width: float
) -> np.ndarray | None:
    """In proportion: what it would be if each y were as predicted. None if all rows are alike."""
    if loss.is_residual_only:
        return None
    if loss.has_own_scale:
        return np.maximum(_curvature(loss.on(block), r, width), 0)
    curve = loss.curve(loss.prediction(block, theta), block.data)
    each = _curvature(curve, np.zeros(len(r)) if loss.is_in_residual else r, width)
    return np.maximum(each if np.isfinite(each.sum()) else np.nan_to_num(each, posinf=0), 0)
