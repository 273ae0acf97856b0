"""The default optimizer: it chooses the method that a problem's shape calls for, and runs it."""

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from anyloss.problem.links import IDENTITY
from anyloss.problem.passes import mean_loss
from anyloss.problem.problem import Problem
from anyloss.problem.survey import MAX_GRAM_COLUMNS, survey
from anyloss.solvers.kinks.kinked import Kinked
from anyloss.solvers.linearising import Linearising
from anyloss.solvers.loop import Iterate, NoMinimum, Stop, Watch, descend
from anyloss.solvers.result import Fit
from anyloss.solvers.row_space import RowSpace, is_wide
from anyloss.solvers.smooth import Smooth
from anyloss.solvers.solver import Solver
from anyloss.solvers.squared import Squared
from anyloss.solvers.working_set import WorkingSet, is_sparse_answer

MAX_ITER = 1000
_MAX_POLISHING = 30  # steps


def solve(
    problem: Problem, tol: float, max_iter: int | None = None, watch: Watch | None = None
) -> Fit:
    solver = solver_for(problem)
    steps = _last_within_tol(_from_start(problem, solver, tol), tol)
    run = descend(steps, tol=tol, max_iter=max_iter or MAX_ITER, watch=watch)
    fit = Fit.of(problem, run, solver.loss, solver.notices())
    if problem.loss.is_residual_only or not fit.converged:
        return fit
    return replace(fit, separated=solver.separated(problem.penalty))


def solver_for(problem: Problem) -> Solver:
    """RowSpace, Linearising and WorkingSet each make the problem simpler, and hand it on."""
    if is_wide(problem):
        return RowSpace(problem, solver_for)
    if _is_linearised(problem):
        return Linearising(problem, survey(problem), solver_for)
    if is_sparse_answer(problem):
        return WorkingSet(problem, _direct_solver)
    return _direct_solver(problem)


def _is_linearised(problem: Problem) -> bool:
    """Gauss-Newton is used under a link, if the loss has kinks or depends only on the residual.
    A deviance is made for its link, and Newton's method takes the two as one."""
    loss = problem.loss.with_link(IDENTITY)
    return problem.loss.link != IDENTITY and (loss.is_residual_only or loss.has_kinks(problem.rows))


def _direct_solver(problem: Problem) -> Solver:
    if problem.loss.has_kinks(problem.rows):
        return Kinked(problem, survey(problem, must_factor=True))
    is_squared = problem.loss.constant_curvature is not None
    geometry = survey(problem, all_rows=is_squared and problem.rows.p <= MAX_GRAM_COLUMNS)
    if is_squared and not geometry.is_sampled:
        return Squared(problem, geometry)
    return Smooth(problem, geometry)


def _from_start(problem: Problem, solver: Solver, tol: float) -> Iterator[Iterate]:
    """The solver's steps, led by the user's start. There is a point even if none can be taken."""
    penalty, start = problem.penalty, problem.start
    steps = solver.steps(penalty, tol)
    try:
        if problem.intercept and problem.loss.falls_forever():
            raise NoMinimum
        first = next(steps)
    except Stop:
        yield Iterate(np.zeros(len(penalty.l1)) if start is None else start, math.nan, math.nan)
        raise
    if start is not None and not np.allclose(first.x, start, 1e-9, 0):
        value = mean_loss(problem.rows.with_ones(problem.intercept), problem.loss, start)
        yield Iterate(start, value + penalty.value(start), math.nan)
    yield first
    yield from steps


def _last_within_tol(iterates: Iterator[Iterate], tol: float) -> Iterator[Iterate]:
    """With the iterates that are within `tol` folded into the last of them."""
    held: list[Iterate] = []
    for iterate in iterates:
        held = [*held, iterate] if iterate.gap <= tol else []
        if not held:
            yield iterate
        elif len(held) > _MAX_POLISHING:
            break
    yield from held[-1:]
