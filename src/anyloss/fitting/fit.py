"""A fit from beginning to end."""

import math
from collections.abc import Iterator
from contextlib import nullcontext
from dataclasses import dataclass, replace
from itertools import compress

import numpy as np

from anyloss.descent import Iterate, Outcome, Run, Stop, Watch, descend
from anyloss.errors import FitError
from anyloss.fitting import separation, starting
from anyloss.fitting.folds import folds
from anyloss.fitting.link import linked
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
from anyloss.tables import Encoding

MAX_ITER = 1000
_MAX_POLISHING = 30
_THREADED_FACTOR = 1000  # columns


@dataclass(frozen=True, eq=False)
class Fit(Run):
    """`loss` has its threshold filled in, and `penalty` is per column, as it was applied.

    `x` is the coefficients and then any intercept, as is each row of `history.coefficients`.
    `separated` marks those whose best value is infinite, if there are any.
    """

    has_intercept: bool
    loss: Loss
    penalty: Penalty
    notices: list[str]
    path: Path | None = None
    separated: np.ndarray | None = None

    def explained(self, encoding: Encoding) -> "Fit":
        """With a notice that names the coefficients, and the levels, that are `separated`."""
        if self.separated is None:
            return self
        names = list(compress(encoding.names, self.separated))
        bases = encoding.base_levels(names) if self.has_intercept and self.separated[-1] else []
        return replace(self, notices=[*self.notices, separation.notice(names, bases)])

    @property
    def converged(self) -> bool:
        return self.outcome == Outcome.CONVERGED

    @property
    def coef(self) -> np.ndarray:
        return self.x[: len(self.x) - self.has_intercept].copy()

    @property
    def intercept(self) -> float:
        return float(self.x[-1]) if self.has_intercept else 0.0


@dataclass(frozen=True, eq=False)
class Problem:
    """What is to be minimised, and from where."""

    rows: Rows
    loss: Loss
    intercept: bool
    penalty: Penalty
    start: np.ndarray | None = None

    def result(self, run: Run, loss: Loss, notices: list[str]) -> Fit:
        return Fit(
            **vars(run),
            has_intercept=self.intercept,
            loss=loss,
            penalty=self.penalty,
            notices=notices,
        )


def fit(rows: Rows, settings: Settings, watch: Watch | None = None) -> Fit:
    """Raises FitError if the descent diverges or there is no minimum."""
    loss = resolve(settings.loss)
    loss.require(rows.columns)
    if rows.threads != settings.n_jobs:
        rows = replace(rows, threads=settings.n_jobs)
    intercept, start = bool(settings.fit_intercept), settings.first_model(rows.names)
    penalty, path = settings.penalty(rows.names), None
    hold = _wants_one_blas_thread(rows, loss, penalty)
    with single_threaded_blas() if hold else nullcontext(), np.errstate(all="ignore"):
        if settings.standardizes and not penalty.is_free_of_charge:
            spread = deviations(rows)
            if intercept:  # a constant column is of no use, so any penalty on it will do
                spread = np.append(np.where(spread > 0, spread, 1.0), 0.0)
            penalty = replace(penalty, l1=penalty.l1 * spread, l2=penalty.l2 * spread**2)
        parts = folds(settings.cv, rows, settings.seed) if settings.searched else []
        rows, working = linked(rows, loss)
        if parts:
            penalty, path = choose(rows, working, intercept, penalty, settings.searched, parts)
        problem = Problem(rows, working, intercept, penalty, start)
        if settings.is_textbook:
            from anyloss.fitting.textbook.by_rule import fit_by_rule

            result = fit_by_rule(problem, settings, watch)
        else:
            result = solve(problem, settings.tol, settings.max_iter, watch)
    if path or working is not loss:
        result = replace(result, path=path, loss=result.loss if working is loss else loss)
    if result.outcome.failed:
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
    """The default optimizer, on a problem that is linked already if it needs to be."""
    rows, penalty = problem.rows, problem.penalty
    solver = solver_for(rows, problem.loss, problem.intercept, penalty, problem.start)
    steps = _polished(solver.steps(penalty, tol), tol, problem)
    run = descend(steps, tol=tol, max_iter=max_iter or MAX_ITER, watch=watch)
    if not isinstance(solver, Solver):
        return problem.result(run, solver.loss, [])
    result = problem.result(run, solver.loss, solver.geometry.notices)
    if problem.loss.is_uniform or not result.converged:
        return result
    penalised = (penalty.l1 > 0) | (penalty.l2 > 0) | penalty.at_corner(run.x)
    found = separation.separated(solver.geometry, solver.loss, solver.newton.theta, penalised)
    return replace(result, separated=found if found.any() else None)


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
