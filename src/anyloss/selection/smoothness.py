"""Choosing how smooth each curve is, and how far levels are shrunk, with no grid and no folds.

Each round chooses the penalties on a working model of the loss, which takes no pass over the rows,
and then fits the loss itself roughly (Gu's performance iteration). Every sum is over all the rows,
so that their order plays no part.
"""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from anyloss.errors import InputError
from anyloss.problem.dependencies import EPSILON, Dependencies, factor_of
from anyloss.problem.geometry import Geometry
from anyloss.problem.links import IDENTITY
from anyloss.problem.losses import Loss, resolve
from anyloss.problem.penalty import Penalty
from anyloss.problem.problem import Problem
from anyloss.problem.survey import MAX_BORDER, MAX_FACTORED, survey
from anyloss.problem.typical import Typical
from anyloss.rows import Gram
from anyloss.selection.charges import Charges, Uncertainty
from anyloss.selection.working_model import Working, WorkingModel
from anyloss.solvers import active_set
from anyloss.solvers.default import solve
from anyloss.solvers.loop import Stop
from anyloss.terms.smooths import Charge
from anyloss.terms.term import Shrunk

_MAX_ROUNDS, _MAX_UPDATES = 20, 60
_SETTLED = 0.02  # degrees of freedom, by which a charge may still be off
_UNMOVED = 0.01  # squared standard errors for each degree of freedom: a fit that has settled
_FAR = 1.0  # in the same unit
_UNDAMPED = 4  # rounds, which are enough for most fits
_NOMINAL = 1e-3  # of a column's curvature: a penalty that stands in while the columns are surveyed
_LEAST_RIDGE, _PINNED = 1e-12, 1e9  # of a column's curvature
_MOST_EXPLAINED = 0.9  # of the noise in one round, unless the working model is the loss itself
_CHOICE_COST = 1.5  # rows for each strength in play; with 1, small wide tables were overfitted
_ROWS = 256


@dataclass(frozen=True, eq=False)
class Smoothness:
    """`penalty` is the shrunk terms' alone, and `start` is near the minimum."""

    penalty: Penalty
    start: np.ndarray
    _terms: Sequence[Shrunk]
    _dependencies: Dependencies
    _hessian: Gram

    def freedom(self, penalty: Penalty, model: np.ndarray) -> dict[str, float]:
        """Each term's effective degrees of freedom, in a model that was fitted with `penalty`."""
        each = _spent(self._dependencies, self._hessian, penalty, model).freedom
        return {term.name: max(float(each[term.span].sum()), 0.0) for term in self._terms}


def choose(problem: Problem, terms: Sequence[Shrunk], searched: Sequence[str]) -> Smoothness:
    """`searched` names the problem's penalties that cross-validation has yet to choose."""
    given, stand_ins = _meanwhile(problem.penalty, terms, searched)
    charges = Charges.of([*terms, *stand_ins])
    geometry = _surveyed(replace(problem, penalty=given), [*terms, *stand_ins])
    losses = _stages(problem.loss)
    theta = given.feasible(_flat(replace(problem, loss=losses[0]), geometry))
    for loss in losses:
        working = Working(geometry, loss, loss.has_kinks(problem.rows))
        strengths, theta, model = _settled(working, charges, given, theta)
    penalty = Charges.of(terms).added_to(Penalty.ridge(np.zeros(len(theta))), strengths)
    start = geometry.scaling.to_user(theta)
    return Smoothness(penalty, start, terms, geometry.dependencies, model.hessian)


def _stages(loss: Loss) -> list[Loss]:
    """A loss that gives up on far rows would never see a large effect from a flat start."""
    unlinked = loss.with_link(IDENTITY)
    if unlinked.is_residual_only and not unlinked.is_convex():
        return [resolve("huber").with_link(loss.link), loss]
    return [loss]


def _settled(
    working: Working, charges: Charges, given: Penalty, theta: np.ndarray
) -> tuple[np.ndarray, np.ndarray, WorkingModel]:
    """The strengths, the fit that goes with them, and the last working model."""
    model, is_exact = working.about(theta, given), working.loss.constant_curvature
    strengths, spent, moved = charges.halving(model.hessian.diagonal), 0.0, 0.0
    with suppress(Stop):  # if there is no minimum, the fit itself will say so
        for count in range(1, _MAX_ROUNDS + 1):
            if moved > _FAR and count <= _UNDAMPED and not is_exact:
                # So rough a model may have flattened a curve, and that is seldom undone by steps.
                strengths = np.minimum(strengths, charges.halving(model.hessian.diagonal))
            best, theta, moved, latest = _best_for(model, working, charges, given, strengths)
            if moved < _UNMOVED:
                return best, theta, model
            # Spending more lowers the curvature, and so what is spent next. Averaging damps that.
            damping = 0 if is_exact else max(1 - _UNDAMPED / count, 0)
            strengths = best * (strengths / best) ** damping
            spent += (min(latest, _MOST_EXPLAINED) - spent) / count
            penalty = charges.added_to(given, strengths)
            theta = theta if is_exact else working.refitted(model, penalty, count == 1)
            model = working.about(theta, penalty, spent)
    return strengths, model.theta, model


def _meanwhile(
    penalty: Penalty, terms: Sequence[Shrunk], searched: Sequence[str]
) -> tuple[Penalty, list[Shrunk]]:
    """The penalty to choose smoothness beside. A monotone term is given the smoothness that it
    would have if it were free, and one more shrunk term stands in for what is `searched`."""
    lower = penalty.lower.copy()
    for term in terms:
        lower[term.span] = -np.inf
    given = replace(penalty, lower=lower, **{name: np.zeros(len(lower)) for name in searched})
    if not searched:
        return given, []
    weights = penalty.l1**2 if "l1" in searched else penalty.l2
    return given, [Shrunk("", slice(0, len(weights)), [Charge(weights)])]


def _best_for(
    model: WorkingModel, working: Working, charges: Charges, given: Penalty, strengths: np.ndarray
) -> tuple[np.ndarray, np.ndarray, float, float]:
    """The strengths, the model's minimum under them, how far that is from where it was made, and
    its degrees of freedom as a share of the rows.

    Fellner and Schall's steps are short where little freedom is left, so those that keep their
    direction are lengthened.
    """
    found, n = working.geometry.dependencies, working.geometry.rows.n
    least_left = EPSILON**0.5 if working.loss.constant_curvature else 1 - _MOST_EXPLAINED
    rounding = model.level * working.geometry.roundoff(model.theta) ** 2
    gains, before = np.ones(len(strengths)), np.zeros(len(strengths))
    for _ in range(_MAX_UPDATES):
        penalty = charges.added_to(given, strengths)
        theta, uncertainty, freedom = _spent(
            found, model.hessian, penalty, model.theta, model.gradient
        )
        move = theta - model.theta
        in_z = found.backward.times(move) * ~found.idle
        curved = float(in_z @ model.hessian.times(in_z))
        left = max(1 + (2 * model.gradient @ move + curved) / (model.noise or 1), least_left)
        # At the top, the charges come to the dispersion for each degree of freedom that they leave.
        # Counted so, it cannot collapse as a fit to few rows comes to pass through them all.
        ledger = charges.ledger(strengths, penalty, theta, uncertainty)
        unspent = n - freedom.sum() + ledger.freedom.sum() - _CHOICE_COST * ledger.active
        dispersion = (n * model.dispersion * left + ledger.charged.sum()) / max(unspent, 1)
        dispersion = max(dispersion, model.least_dispersion, rounding)
        update = ledger.update(dispersion)
        if not update.to_change.max(initial=0) > _SETTLED:
            break
        gains = np.where(update.step * before > 0, np.minimum(2 * gains, update.most), 1.0)
        strengths, before = update.applied(strengths, gains), update.step
    return strengths, theta, curved / dispersion / max(freedom.sum(), 1), freedom.sum() / n


class _Spent(NamedTuple):
    """`freedom` is each coefficient's share of the effective degrees of freedom."""

    theta: np.ndarray
    uncertainty: Uncertainty
    freedom: np.ndarray


def _spent(
    found: Dependencies,
    hessian: Gram,
    penalty: Penalty,
    theta: np.ndarray,
    gradient: np.ndarray | None = None,
) -> _Spent:
    """At `theta` or, given the loss's gradient there, at the minimum of the working model. A
    coefficient that l1 or a bound holds is taken as known."""
    size = np.where(hessian.diagonal > 0, hessian.diagonal, np.median(hessian.diagonal) or 1.0)
    total = found.plus_fusion(hessian.plus_diagonal(_LEAST_RIDGE * size), penalty.fusion)
    curvature = found.curvature(total, 2 * penalty.l2)
    if gradient is not None:
        theta = active_set.minimum(curvature, gradient + penalty.gradient(theta), theta, penalty)
    if (held := penalty.at_breakpoint(theta)).any():
        curvature = found.curvature(total, 2 * penalty.l2 + _PINNED * held * curvature.diagonal)
    factor = factor_of(curvature)
    if factor.root is None:
        raise InputError("Smoothness cannot be chosen, as the loss has no finite curvature.")
    axes = found.forward.times(factor.extended(factor.root.T) * ~found.idle[:, None])
    of_levels = factor.gram.merged(np.zeros(len(factor.root)), 1 / factor.gram.levels)
    own, of_differences = np.vecdot(axes, axes) + of_levels, np.zeros(len(theta))
    freedom = 1.0 * ~(found.idle | held) - 2 * penalty.l2 * own
    if penalty.fusion is not None:
        at = np.flatnonzero(penalty.fusion)
        of_differences[at] = np.sum((axes[at + 1] - axes[at]) ** 2, axis=1)
        freedom -= 2 * penalty.fusion * of_differences
    return _Spent(theta, Uncertainty(own, of_differences), freedom)


def _surveyed(problem: Problem, terms: Sequence[Shrunk]) -> Geometry:
    """Any penalty tells a term's columns apart, so a nominal one serves to find the rank."""
    sample, l2 = problem.rows.sample(_ROWS), problem.penalty.l2.copy()
    level = Typical.of(problem.loss, sample).slope_and_curvature(problem.loss, sample)[1]
    squares = np.nan_to_num(sample.matrix.gram_diagonal() / len(sample), posinf=0)
    for term in terms:
        is_charged = np.any([charge.weights + charge.is_fused for charge in term.charges], axis=0)
        l2[term.span] += _NOMINAL * level * (squares[term.span].max(initial=0) or 1.0) * is_charged
    geometry = survey(replace(problem, penalty=replace(problem.penalty, l2=l2)), must_factor=True)
    if geometry.gram is None:
        raise InputError(
            f"Choosing smoothness and shrinkage takes at most {MAX_FACTORED:,} columns beside the "
            f"levels of the largest category, and {MAX_BORDER:,} of those columns times those "
            f"levels. This fit has {problem.rows.p:,} in all. Leave a term out, or give a smooth "
            "fewer knots."
        )
    return geometry


def _flat(problem: Problem, geometry: Geometry) -> np.ndarray:
    """The best model that uses no column."""
    if not problem.intercept:
        return geometry.flat
    empty = problem.rows.with_columns(np.zeros(0, int))
    best = solve(Problem(empty, problem.loss, True, Penalty.ridge(np.zeros(1))), 1e-10)
    return geometry.scaling.flat(best.intercept) if best.converged else geometry.flat
