"""A fit from beginning to end."""

import math
from collections.abc import Iterator
from contextlib import nullcontext
from dataclasses import dataclass, field, replace

import numpy as np

from anyloss.descent import History, Iterate, Outcome, Run, Stop, Watch, descend
from anyloss.errors import FitError
from anyloss.fitting import starting
from anyloss.fitting.folds import folds
from anyloss.fitting.link import Link
from anyloss.fitting.penalty import Penalty
from anyloss.fitting.settings import Settings
from anyloss.fitting.solver import Solver
from anyloss.fitting.spread import deviations
from anyloss.fitting.validation import choose
from anyloss.fitting.working_set import solver_for
from anyloss.losses import Loss, resolve
from anyloss.penalty_path import Path
from anyloss.rows import Rows
from anyloss.rows.threads import single_threaded_blas

MAX_ITER = 1000
_MAX_POLISHING = 30
_THREADED_FACTOR = 1000  # columns


@dataclass(frozen=True, eq=False)
class Fit:
    """`loss` has its threshold filled in, and `penalty` is per column, as it was applied.

    A row of `history.coefficients` is the coefficients and then any intercept, as `model` is.
    """

    coef: np.ndarray
    intercept: float
    has_intercept: bool
    loss: Loss
    penalty: Penalty
    objective: float
    gap: float
    n_iter: int
    outcome: Outcome
    message: str
    history: History
    notices: list[str] = field(default_factory=list)
    path: Path | None = None

    @property
    def converged(self) -> bool:
        return self.outcome == Outcome.CONVERGED

    @property
    def model(self) -> np.ndarray:
        return np.append(self.coef, self.intercept) if self.has_intercept else self.coef


@dataclass(frozen=True, eq=False)
class Problem:
    """What is to be minimised, and from where."""

    rows: Rows
    loss: Loss
    intercept: bool
    penalty: Penalty
    start: np.ndarray | None = None

    def result(self, run: Run, loss: Loss, notices: list[str]) -> Fit:
        p = self.rows.p
        return Fit(
            run.x[:p].copy(),
            float(run.x[p:].sum()),
            self.intercept,
            loss,
            self.penalty,
            run.objective,
            run.gap,
            run.n_iter,
            run.outcome,
            run.message,
            run.history,
            notices,
        )


def fit(rows: Rows, settings: Settings, watch: Watch | None = None) -> Fit:
    """Raises FitError if the descent diverges or there is no minimum."""
    loss = resolve(settings.loss)
    loss.require(rows.columns)
    if rows.threads != settings.n_jobs:
        rows = replace(rows, threads=settings.n_jobs)
    intercept, start = bool(settings.fit_intercept), settings.first_model(rows.p)
    penalty, path = settings.penalty(rows.p), None
    hold = _wants_one_blas_thread(rows, loss, penalty)
    with single_threaded_blas() if hold else nullcontext(), np.errstate(all="ignore"):
        if settings.standardizes and not penalty.is_free_of_charge:
            spread = deviations(rows)
            if intercept:  # a constant column is of no use, so any penalty on it will do
                spread = np.append(np.where(spread > 0, spread, 1.0), 0.0)
            penalty = replace(penalty, l1=penalty.l1 * spread, l2=penalty.l2 * spread**2)
        if settings.searched:
            parts = folds(settings.cv, rows, settings.seed)
            penalty, path = choose(rows, loss, intercept, penalty, settings.searched, parts)
        problem = Problem(rows, loss, intercept, penalty, start)
        if settings.is_textbook:
            from anyloss.fitting.textbook.by_rule import fit_by_rule

            result = fit_by_rule(problem, settings, watch)
        else:
            result = solve(problem, settings.tol, settings.max_iter, watch)
    result = replace(result, path=path) if path else result
    if result.outcome in (Outcome.DIVERGED, Outcome.NO_MINIMUM):
        raise FitError(result.message, result)
    return result


def _wants_one_blas_thread(rows: Rows, loss: Loss, penalty: Penalty) -> bool:
    """Idle BLAS threads spin after each call, and NumPy's and SciPy's then fight each other and the
    passes. They pay only for a few large factorisations, and a tiny table never wakes them."""
    few_factors = not (penalty.has_corners or loss.cost.is_polygonal)
    if few_factors and min(rows.n, rows.p) >= _THREADED_FACTOR:
        return False
    return rows.size > 2**15 or rows.p > 64


def solve(
    problem: Problem, tol: float, max_iter: int | None = None, watch: Watch | None = None
) -> Fit:
    """The default optimizer."""
    if link := Link.of(problem.rows, problem.loss):
        linked = replace(problem, rows=link.applied(problem.rows), loss=link.loss)
        return replace(_solve(linked, tol, max_iter, watch), loss=problem.loss)
    return _solve(problem, tol, max_iter, watch)


def _solve(problem: Problem, tol: float, max_iter: int | None, watch: Watch | None) -> Fit:
    rows, penalty = problem.rows, problem.penalty
    solver = solver_for(rows, problem.loss, problem.intercept, penalty, problem.start)
    steps = _polished(solver.steps(penalty, tol), tol, problem)
    run = descend(steps, tol=tol, max_iter=max_iter or MAX_ITER, watch=watch)
    notices = solver.geometry.notices if isinstance(solver, Solver) else []
    return problem.result(run, solver.loss, notices)


def _polished(iterates: Iterator[Iterate], tol: float, problem: Problem) -> Iterator[Iterate]:
    """The iterates from the user's start, with those within `tol` folded into the last of them."""
    rows, loss, penalty, start = problem.rows, problem.loss, problem.penalty, problem.start
    held: list[Iterate] = []
    begun = False
    try:
        for iterate in iterates:
            if not begun and start is not None and not np.allclose(iterate.x, start, 1e-9, 0):
                yield starting.iterate(rows.with_model(problem.intercept), loss, penalty, start)
            begun = True
            held = [*held, iterate] if iterate.gap <= tol else []
            if not held:
                yield iterate
            elif len(held) > _MAX_POLISHING:
                break
    except Stop:
        if not begun:
            yield Iterate(np.zeros(len(penalty.l1)) if start is None else start, math.nan, math.nan)
        raise
    yield from held[-1:]
