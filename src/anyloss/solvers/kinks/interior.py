"""The exact minimum of a quadratic plus kinks, within bounds: the Frisch-Newton interior-point
method, with Mehrotra's predictor and corrector.

The `primal` variables are the positive and negative parts of each term's argument; a bound has only
the first. Each has a dual `slack`: how far the term's slope is from its limit on that side. With
A for the terms' rows, the method keeps both positive while it solves

    A' slopes = gradient + H step             the forces on the step cancel
    offset - A step = positive - negative     the parts make up the arguments
    primal * slack = 0                        a term off its kink has that side's slope
"""

from typing import NamedTuple

import numpy as np

from anyloss.problem.curvature import Factored, Solve
from anyloss.problem.medians import median
from anyloss.rows import Gram
from anyloss.solvers.kinks.terms import KinkTerms

_MAX_STEPS = 100
_PRECISION = 1e-14
_NEAR = 1e3  # times the precision: from this gap on, each point is judged
_PATIENCE = 5  # points that bring no better balance, unless it is as good as exact already
_TO_THE_EDGE = 0.9995  # of the way, so that everything stays positive
_RIDGE = 1e-15  # of the system's diagonal, which is its rounding
# Of a typical argument. No term is stiffer than this allows, or a Hessian would be lost in the
# rounding beside it. Each step makes up what the last gave (the proximal method of multipliers).
_GIVE = 1e-9
_BLOWN_UP = 1e30  # times the first gap, as happens where there is no minimum


class Solution(NamedTuple):
    """`slopes` are the terms' at the minimum, where the forces on the step cancel but for a share
    `imbalance` of them. A duality gap below `precision` is rounding."""

    step: np.ndarray
    slopes: np.ndarray
    imbalance: float
    precision: float


def minimum(
    terms: KinkTerms,
    gradient: np.ndarray,
    hessian: Gram | None,
    forces: np.ndarray,
    reach: np.ndarray,
    least: float,
) -> Solution:
    """Minimise g'z + z'Hz/2 + terms(z).

    `forces` are the size of each kink, and about the most that a bound can have to hold. Where the
    minimum is not unique, z moves by no more than about `reach` at a time. No row is taken to be
    nearer its kink than `least` at the start.
    """
    size, offset = terms.size, terms.offset
    kinks, count, rows = len(size), len(offset), len(terms.rows)
    costs = (forces * (abs(offset) + least))[: rows or count]
    typical = median(costs)  # the mean would let one wild row set the precision
    product = (typical + costs.mean()) / 2
    primal = np.concatenate([np.maximum(offset, 0), np.maximum(-offset[:kinks], 0)])
    primal += product / np.concatenate([forces, size])
    slack = np.concatenate([size, product / primal[kinks:count], size])
    column_sizes = np.sqrt(terms.rows.gram_diagonal(size[:rows]) * size[:rows].sum())
    strength = column_sizes + abs(gradient) + terms.strength(forces[rows:]) + 1e-300

    give = 0.0 if hessian is None else _GIVE * typical / forces / np.median(forces[: rows or count])
    step, first = np.zeros(len(gradient)), primal.dot(slack)
    best, idle = None, 0
    for left in range(_MAX_STEPS, -1, -1):
        gap, slopes = primal.dot(slack), -_net(slack, count)
        slopes[:kinks] /= 2
        curved = 0.0 if hessian is None else hessian.times(step)
        force = terms.transposed(slopes) - gradient - curved
        enough = _PRECISION * (len(costs) * typical + float(column_sizes.dot(abs(step))))
        is_over = not (left and gap < _BLOWN_UP * first)
        if best or is_over or gap < _NEAR * enough:
            imbalance = float(np.max(abs(force) / (strength + abs(curved)), initial=0))
            imbalance = max(imbalance, _PRECISION * gap / enough)
            idle = idle + 1 if best and not imbalance < best.imbalance / 2 else 0
            if not best or imbalance < best.imbalance:
                best = Solution(step, slopes, imbalance, 4 * enough)
            patience = 1 if best.imbalance < _NEAR * _PRECISION else _PATIENCE
            if is_over or imbalance <= 3 * _PRECISION or idle >= patience:
                break
        # This ridge shortens the moves along flat faces, and fades with the products.
        ridge = gap / len(primal) / reach / reach
        system = _System.of(terms, hessian, ridge, primal, slack, give)
        arguments = offset - terms.times(step)
        _, d_primal, d_slack = system.direction(force, arguments)
        primal_length, dual_length = _lengths(primal, d_primal, slack, d_slack, hessian is not None)
        centring = (
            (primal + primal_length * d_primal).dot(slack + dual_length * d_slack) / gap
        ) ** 3
        # A predictor that could go only a short way is no guide to the second order.
        correction = d_primal * d_slack
        correction *= min(10 * primal_length * dual_length, 1.0)
        targets = (max(centring * gap, enough / 10) / len(primal) - correction) / slack
        move, d_primal, d_slack = system.direction(force, arguments - _net(targets, count))
        d_primal += targets
        primal_length, dual_length = _lengths(primal, d_primal, slack, d_slack, hessian is not None)
        step, primal, slack = (
            step + primal_length * move,
            primal + primal_length * d_primal,
            slack + dual_length * d_slack,
        )
    assert best is not None
    return best


class _System(NamedTuple):
    """Newton's equations, with every unknown but the step eliminated."""

    terms: KinkTerms
    primal: np.ndarray
    ratios: np.ndarray
    stiffness: np.ndarray
    solve: Solve

    @classmethod
    def of(
        cls,
        terms: KinkTerms,
        hessian: Gram | None,
        ridge: np.ndarray,
        primal: np.ndarray,
        slack: np.ndarray,
        give: np.ndarray | float,
    ) -> "_System":
        ratios, count = primal / slack, len(terms.offset)
        compliance = ratios[:count] + give
        compliance[: len(terms.size)] += ratios[count:]
        gram = terms.gram(stiffness := 1 / compliance)
        gram = (gram if hessian is None else gram + hessian).plus_diagonal(ridge)
        return cls(terms, primal, ratios, stiffness, Factored(gram).solver(_RIDGE))

    def direction(self, force: np.ndarray, arguments: np.ndarray) -> tuple[np.ndarray, ...]:
        """The changes of the step, the primal and the slack that cancel both of these."""
        terms, change = self.terms, self.stiffness * arguments
        move = self.solve(force + terms.transposed(change))
        change -= self.stiffness * terms.times(move)
        d_slack = np.concatenate([-change, change[: len(terms.size)]])
        return move, -self.primal - self.ratios * d_slack, d_slack


def _net(v: np.ndarray, count: int) -> np.ndarray:
    """For each of `count` terms, that of its positive part less that of its negative part."""
    result = v[:count].copy()
    result[: len(v) - count] -= v[count:]
    return result


def _lengths(
    primal: np.ndarray, d_primal: np.ndarray, slack: np.ndarray, d_slack: np.ndarray, together: bool
) -> tuple[float, float]:
    """How far each side can go and stay positive. With a Hessian they must go together."""
    primal_length = _TO_THE_EDGE / max(-float((d_primal / primal).min()), _TO_THE_EDGE)
    dual_length = _TO_THE_EDGE / max(-float((d_slack / slack).min()), _TO_THE_EDGE)
    return (min(primal_length, dual_length),) * 2 if together else (primal_length, dual_length)
