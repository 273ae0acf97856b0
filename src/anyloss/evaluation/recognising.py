"""Whether a model, which keeps no rows, was fitted on these ones. Their order does not matter."""

import math
from contextlib import suppress
from itertools import islice

import numpy as np

from anyloss.evaluation.parameters import has_intercept, is_penalised, loss_of, penalty_of, theta_of
from anyloss.model import Fingerprint, Model
from anyloss.problem.dependencies import EPSILON
from anyloss.problem.problem import Problem
from anyloss.rows import Block, Rows
from anyloss.solvers.default import MAX_ITER, solver_for
from anyloss.solvers.loop import Stop

_TOL = 1e-10  # a tenth of the least improvement that counts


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
    theta, penalty, intercept = theta_of(model), penalty_of(model), has_intercept(model)
    if not model.converged or is_penalised(model):
        return True
    loss, sample = loss_of(model), rows.sample(256)
    size = abs(sample.y) if loss.is_in_residual else abs(model.intercept)
    blur = 16 * EPSILON * float(np.max(sample.matrix.mapped(np.abs).times(abs(model.coef)) + size))

    def terms(block: Block) -> tuple[float, float]:
        curve, r = loss.at(block, theta)
        value = curve.value(r)
        return block.total(value), block.total(abs(curve.value(r + np.copysign(blur, r)) - value))

    cost, rounding = rows.with_ones(intercept).mean(terms)
    cost += penalty.value(theta)
    if not math.isfinite(least := cost):
        return False
    # Only the objective is wanted, and not a whole fit's notices and search for separation.
    with np.errstate(all="ignore"), suppress(Stop):
        solver = solver_for(Problem(rows, loss, intercept, penalty, theta))
        for reached in islice(solver.steps(penalty, _TOL, polish=False), MAX_ITER):
            least = reached.objective
            if reached.gap <= _TOL:
                break
    return cost - least <= (1e-9 + 10 * model.gap) * abs(cost) + rounding
