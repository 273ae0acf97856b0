"""Whether a model, which keeps no rows, was fitted on these ones. Their order does not matter."""

import math

import numpy as np

from anyloss.evaluation.freedom import has_intercept, penalty_of
from anyloss.fitting.fit import Problem, solve
from anyloss.fitting.moments import EPSILON
from anyloss.fitting.penalty import Penalty
from anyloss.losses import resolve
from anyloss.model import Fingerprint, Model
from anyloss.rows import Block, Rows


def same_targets(rows: Rows, model: Model) -> bool:
    seen, fitted = Fingerprint.of(rows), model.rows
    (size,) = rows.sum(lambda block: (block.total(abs(block.y)),))
    return (
        seen.n == fitted.n
        and math.isclose(seen.weight, fitted.weight, rel_tol=1e-11)
        and abs(seen.y_sum - fitted.y_sum) <= 1e-11 * size
    )


def is_minimum(rows: Rows, model: Model) -> bool:
    """Whether no descent on these rows improves on the model. Other columns would let one.

    A model that did not converge, or is penalised, has no errors anyway and is not put to the test.
    """
    limits, intercept, loss = penalty_of(model), has_intercept(model), resolve(model.loss)
    if not (model.converged and limits.is_free_of_charge):
        return True
    extra = np.full(int(intercept), np.inf)
    free = np.zeros(rows.p + intercept)
    penalty = Penalty(free, free, np.r_[limits.lower, -extra], np.r_[limits.upper, extra])
    theta = np.r_[model.coef, [model.intercept] * intercept]
    look = rows.sample(256)
    blur = 16 * EPSILON * float(np.max(abs(look.X) @ abs(model.coef) + abs(look.y)))

    def terms(block: Block) -> tuple[float, float]:
        curve, r = loss.on(block.y, block.data), block.residual(theta)
        value = curve.value(r)
        return block.total(value), block.total(abs(curve.value(r + np.copysign(blur, r)) - value))

    cost, rounding = rows.with_model(intercept).mean(terms)
    if not math.isfinite(cost):
        return False
    with np.errstate(all="ignore"):
        least = solve(Problem(rows, loss, intercept, penalty, theta), 1e-10).objective
    return cost - least <= (1e-9 + 10 * model.gap) * abs(cost) + rounding
