"""A fit from beginning to end: the penalty is chosen if it has to be, and a solver is run."""

from contextlib import nullcontext
from dataclasses import replace

import numpy as np

from anyloss.errors import FitError
from anyloss.problem.deviations import deviations
from anyloss.problem.problem import Problem
from anyloss.problem.settings import Settings
from anyloss.rows import Rows
from anyloss.rows.threads import single_threaded_blas
from anyloss.selection import smoothness
from anyloss.selection.folds import folds
from anyloss.selection.penalties import choose
from anyloss.solvers.default import solve
from anyloss.solvers.loop import Watch
from anyloss.solvers.result import Fit

_THREADED_FACTOR = 1000  # columns, from which BLAS's own threads pay
_TINY_CELLS, _TINY_COLUMNS = 2**15, 64  # a table that never wakes them


def fit(rows: Rows, settings: Settings, watch: Watch | None = None) -> Fit:
    """Raises FitError if the descent diverges or there is no minimum."""
    problem, path, chosen, notices = Problem.of(rows, settings), None, None, list[str]()
    with (
        single_threaded_blas() if _wants_one_blas_thread(problem) else nullcontext(),
        np.errstate(all="ignore"),
    ):
        if settings.standardizes and not problem.penalty.is_free_of_charge:
            problem = _standardized(problem)
        if settings.shrunk:
            settings.check_shrunk(rows.names)
            chosen = smoothness.choose(problem, settings.shrunk, settings.searched)
        if settings.searched:
            parts = folds(settings.cv, problem.rows, settings.seed)
            penalty, path, notices = choose(
                problem, settings.searched, parts, chosen.penalty if chosen else None
            )
            problem = replace(problem, penalty=penalty)
        if chosen:
            problem = replace(problem, penalty=problem.penalty.plus(chosen.penalty))
            if problem.start is None and not settings.is_textbook:
                problem = replace(problem, start=problem.penalty.feasible(chosen.start))
        if settings.is_textbook:
            from anyloss.solvers.textbook.by_rule import fit_by_rule

            result = fit_by_rule(problem, settings, watch)
        else:
            result = solve(problem, settings.tol, settings.max_iter, watch)
        if chosen:
            result = replace(result, freedom=chosen.freedom(result.penalty, result.x))
    if path:
        result = replace(result, path=path, notices=notices + result.notices)
    if result.outcome.failed:
        raise FitError(result.message, result)
    return result


def _standardized(problem: Problem) -> Problem:
    """With the penalty as it would be on columns of unit variance."""
    scale, penalty = deviations(problem.rows), problem.penalty
    if problem.intercept:  # a constant column is of no use, so any penalty on it will do
        scale = np.append(np.where(scale > 0, scale, 1.0), 0.0)
    return replace(
        problem, penalty=replace(penalty, l1=penalty.l1 * scale, l2=penalty.l2 * scale**2)
    )


def _wants_one_blas_thread(problem: Problem) -> bool:
    """Idle BLAS threads spin after each call, and NumPy's and SciPy's then fight each other and the
    passes. They pay only for a few large factorisations."""
    rows = problem.rows
    few_factors = not (problem.penalty.is_nonsmooth or problem.loss.cost.is_polygonal)
    if few_factors and rows.density == 1 and min(rows.n, rows.p) >= _THREADED_FACTOR:
        return False
    return rows.size > _TINY_CELLS or rows.p > _TINY_COLUMNS
