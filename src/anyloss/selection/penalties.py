"""Choosing a penalty: a path from strong to weak, scored on held-out rows by the user's loss."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Protocol

import numpy as np

from anyloss.penalty_path import Path
from anyloss.problem.curvature import Factored
from anyloss.problem.geometry import MAX_HELD, Geometry
from anyloss.problem.losses import Loss
from anyloss.problem.moments import Moments
from anyloss.problem.passes import changes
from anyloss.problem.penalty import Penalty
from anyloss.problem.problem import Problem
from anyloss.problem.survey import survey
from anyloss.problem.typical import Typical
from anyloss.rows import Block, Rows, materialised
from anyloss.selection.folds import Fold
from anyloss.solvers import active_set
from anyloss.solvers.default import solver_for
from anyloss.solvers.loop import last

_STEPS = 50
_PATIENCE = 8  # the path ends this many steps past its best score
_TOL = 1e-7
_TIED = 1e-9  # of the range of the scores
_MAX_MOMENT_COLUMNS = 1000
_ROWS = 256  # enough to tell how curved a loss is


class _Follower(Protocol):
    """`baselines` are the folds' scores under the first model, and `missed` counts the fits that
    did not converge."""

    baselines: np.ndarray
    missed: int
    scale: float  # of an ordinary row's loss

    def __call__(self, penalty: Penalty) -> tuple[np.ndarray, np.ndarray]:
        """The model on all rows, and how far each fold's score is above its baseline."""
        ...


def choose(
    problem: Problem, names: list[str], folds: list[Fold], fixed: Penalty | None = None
) -> tuple[Penalty, Path, list[str]]:
    """The best multiple of the problem's l1, or l2, or both, as `names` says; and any notices.
    Every fit on the way has the `fixed` ridge besides."""
    rows, unit = problem.rows, problem.penalty
    fixed = fixed or Penalty.ridge(np.zeros(len(unit.l2)))
    problem = replace(problem, loss=with_pilot_threshold(rows, problem.loss, problem.intercept))
    start, strongest = _flat_model(problem, fixed)
    sample_block = rows.sample(_ROWS)
    level = Typical.of(problem.loss, sample_block).slope_and_curvature(problem.loss, sample_block)[
        1
    ]
    grids = {
        "l1": strongest * np.geomspace(1, 1e-4 if rows.n > rows.p else 1e-2, _STEPS),
        "l2": level * np.geomspace(1e3, 1e-7, _STEPS),
    }
    name, units = names[0], [unit]
    if len(names) == 2:
        units = [replace(unit, l2=unit.l2 * l2) for l2 in [0, *level * np.geomspace(1e-3, 1, 4)]]
    walks, missed = [], 0
    for each in units:
        first = replace(
            problem, penalty=_times(each, name, grids[name][0]).plus(fixed), start=start
        )
        follower = _follower(first, folds)
        walks.append(_walk(follower, each, fixed, name, grids[name], rows.p))
        missed += follower.missed
    best = int(np.argmin([rise for _, rise in walks]))
    path = walks[best][0]
    notice = (
        f"{missed:,} of the fits that chose {name} did not converge, so it may not be the best."
    )
    return _times(units[best], name, path.values[path.best]), path, [notice] if missed else []


def with_pilot_threshold(rows: Rows, loss: Loss, intercept: bool) -> Loss:
    """Scores can only be compared under one threshold. It is the unpenalised fit's, unless that
    would fit the noise as well."""
    if not loss.tuning:
        return loss
    pilot = rows if rows.n >= 3 * rows.p else rows.with_columns(np.zeros(0, int))
    none = Penalty.ridge(np.zeros(pilot.p + intercept))
    solver = solver_for(Problem(pilot, loss, intercept, none))
    last(solver.steps(none, _TOL, polish=False))
    return solver.loss


def _times(unit: Penalty, name: str, value: float) -> Penalty:
    return replace(unit, **{name: getattr(unit, name) * value})


def _walk(
    follower: _Follower, unit: Penalty, fixed: Penalty, name: str, values: np.ndarray, p: int
) -> tuple[Path, float]:
    """The path, and how far its best score is above the baseline."""
    models, rises = [], []
    for value in values:
        model, rise = follower(_times(unit, name, value).plus(fixed))
        models.append(model)
        rises.append(rise)
        means = np.mean(rises, axis=1)
        # Under a kink the fit stays put over a range of penalties. Of equals, take the strongest.
        is_best = means <= means.min() + _TIED * max(abs(means.min()), follower.scale)
        best = int(is_best.argmax())
        # The first column to enter may be noise, so a path that has not yet improved goes further.
        if len(means) > max(best + _PATIENCE, len(values) // 2) and not is_best[-1]:
            break
    table, scores = np.array(models), follower.baselines + rises
    path = Path(name, values[: len(table)], table[:, :p], table[:, p:].sum(axis=1), scores, best)
    return path, float(means[best])


def _flat_model(problem: Problem, fixed: Penalty) -> tuple[np.ndarray, float]:
    """The model that an endless penalty leaves, and the least l1 that does so."""
    rows, unit = problem.rows, problem.penalty
    free = np.flatnonzero((unit.l1 == 0) & (unit.l2 == 0))
    penalty, narrow = unit.plus(fixed).take(free), rows.with_columns(free[free < rows.p])
    solver = solver_for(Problem(narrow, problem.loss, problem.intercept, penalty))
    model = np.zeros(len(unit.l1))
    model[free] = last(solver.steps(penalty, _TOL, polish=False)).x
    slopes = solver.slopes()
    (descent,) = rows.mean(lambda block: (block.transposed(block.part_of(slopes)),))
    if not np.isfinite(descent.sum()):
        rows.check_finite()
    l1 = unit.l1[: rows.p]
    return model, (abs(descent)[l1 > 0] / l1[l1 > 0]).max(initial=0) * (1 + 1e-6) or 1.0


def _follower(problem: Problem, folds: list[Fold]) -> _Follower:
    rows = problem.rows
    if problem.loss.constant_curvature and rows.p <= min(rows.n // 2, _MAX_MOMENT_COLUMNS):
        return _FromMoments(problem, survey(problem, all_rows=True, must_factor=True), folds)
    return _BySolvers(problem, folds)


class _BySolvers:
    """Scores are changes from the first model's, which one wild row cannot swamp. A held-out row
    whose prediction has no loss is charged as under that model."""

    def __init__(self, problem: Problem, folds: list[Fold]) -> None:
        rows, loss, start = problem.rows, problem.loss, problem.start
        assert start is not None
        self._loss, self._start, self.missed = loss, start, 0
        parts = [rows, *(fold.training(rows) for fold in folds)]
        self._solvers = [solver_for(replace(problem, rows=part)) for part in parts]
        self._tests = [fold.testing(rows).with_ones(problem.intercept) for fold in folds]
        if rows.size <= 2 * MAX_HELD:
            self._tests = [materialised(test) for test in self._tests]
        self.baselines = np.array(
            [_mean(test, lambda b: loss.at(b, start).value()) for test in self._tests]
        )
        sample_block = rows.with_ones(problem.intercept).sample(_ROWS)
        self.scale = float(np.nan_to_num(np.median(abs(loss.at(sample_block, start).value()))))

    def __call__(self, penalty: Penalty) -> tuple[np.ndarray, np.ndarray]:
        loss, start = self._loss, self._start
        whole, *parts = (
            last(solver.steps(penalty, _TOL, polish=False)) for solver in self._solvers
        )
        self.missed += sum(not reached.gap <= _TOL for reached in parts)
        rises = [
            _mean(test, partial(changes, loss, start=start, end=reached.x))
            for test, reached in zip(self._tests, parts, strict=True)
        ]
        return whole.x, np.array(rises)


def _mean(rows: Rows, each: Callable[[Block], np.ndarray]) -> float:
    """In which an undefined row counts as zero."""
    return rows.mean(lambda block: (block.total(np.nan_to_num(each(block), posinf=0, neginf=0)),))[
        0
    ]


class _FromMoments:
    """Under squared loss, one pass over each fold serves the whole path."""

    def __init__(self, problem: Problem, geometry: Geometry, folds: list[Fold]) -> None:
        rows, whole, level = geometry.rows, geometry.moments, problem.loss.constant_curvature
        assert whole is not None
        assert level is not None
        assert problem.start is not None
        self._scaling, self._level = geometry.scaling, level
        self._tests = [Moments.of(fold.testing(rows), whole.centre) for fold in folds]
        self._trains = [whole] + [
            Moments.of(fold.training(rows), whole.centre) if fold.train else whole.without(test)
            for fold, test in zip(folds, self._tests, strict=True)
        ]
        self._thetas = [self._scaling.from_user(problem.start)] * len(self._trains)
        self._curvatures = [Factored(train.gram * level) for train in self._trains]
        self.baselines, self.missed, self.scale = np.zeros(len(folds)), 0, 0.0

    def __call__(self, penalty: Penalty) -> tuple[np.ndarray, np.ndarray]:
        thetas, level = self._thetas, self._level
        for i, (train, curvature) in enumerate(zip(self._trains, self._curvatures, strict=True)):
            theta = penalty.feasible(thetas[i])
            if penalty.has_ridge:
                gram = curvature.gram.plus_diagonal(2 * penalty.l2)
                fusion = penalty.fusion
                curvature = Factored(gram if fusion is None else gram.plus_differences(2 * fusion))
            gradient = penalty.gradient(theta) - level * train.residual_cross(theta)
            thetas[i] = active_set.minimum(curvature, gradient, theta, penalty)
        scores = [test.mean_square(t) for test, t in zip(self._tests, thetas[1:], strict=True)]
        return self._scaling.to_user(thetas[0]), level / 2 * np.nan_to_num(scores, nan=np.inf)
