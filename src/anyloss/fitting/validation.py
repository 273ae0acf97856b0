"""Choosing a penalty: a path from strong to weak, scored on held-out rows by the user's loss."""

from dataclasses import replace
from typing import Protocol

import numpy as np

from anyloss.descent import last
from anyloss.fitting.curvature import Dense, with_diagonal
from anyloss.fitting.folds import Fold
from anyloss.fitting.geometry import Geometry
from anyloss.fitting.geometry.survey import survey
from anyloss.fitting.kinks.rounding import Smooth
from anyloss.fitting.moments import Moments
from anyloss.fitting.objective import mean_loss
from anyloss.fitting.penalty import Penalty
from anyloss.fitting.smooth import corners
from anyloss.fitting.solver import Solver
from anyloss.fitting.working_set import solver_for
from anyloss.losses import Loss
from anyloss.penalty_path import Path
from anyloss.rows import Block, Rows
from anyloss.rows.arrays import settled

_STEPS = 50
_PATIENCE = 8  # the path ends this many steps past its best score
_TOL = 1e-7
_MAX_MOMENT_COLUMNS = 1000
_MAX_KEPT_CELLS = 2**26


class _Follower(Protocol):
    def __call__(self, penalty: Penalty) -> tuple[np.ndarray, np.ndarray]:
        """The model on all rows, and each fold's score."""
        ...


def choose(
    rows: Rows, loss: Loss, intercept: bool, unit: Penalty, names: list[str], folds: list[Fold]
) -> tuple[Penalty, Path]:
    """The best multiple of `unit`'s l1, or l2, or both, as `names` says."""
    loss = with_pilot_threshold(rows, loss, intercept)
    start, strongest, level = _flat_model(rows, loss, intercept, unit)
    ratio = 1e-4 if rows.n > rows.p else 1e-2
    grids = {
        "l1": strongest * np.geomspace(1, ratio, _STEPS),
        "l2": level * np.geomspace(1e3, 1e-7, _STEPS),
    }
    name = names[0]
    units = [unit]
    if len(names) == 2:
        units = [replace(unit, l2=unit.l2 * l2) for l2 in [0, *level * np.geomspace(1e-3, 1, 4)]]
    paths = []
    for each in units:
        follow = _follower(rows, loss, intercept, _times(each, name, grids[name][0]), start, folds)
        paths.append(_walk(follow, each, name, grids[name], rows.p))
    best = int(np.argmin([path.mean_scores[path.best] for path in paths]))
    path = paths[best]
    return _times(units[best], name, path.values[path.best]), path


def _times(unit: Penalty, name: str, value: float) -> Penalty:
    return replace(unit, **{name: getattr(unit, name) * value})


def _walk(follow: _Follower, unit: Penalty, name: str, values: np.ndarray, p: int) -> Path:
    models, scores, means = [], [], []
    for value in values:
        model, score = follow(_times(unit, name, value))
        models.append(model)
        scores.append(np.where(np.isfinite(score), score, np.inf))
        means.append(scores[-1].mean())
        # Under a kink the fit stays put over a range of penalties. Of equals, take the strongest.
        good = np.array(means) <= min(means) + 1e-9 * abs(min(means))
        best = int(good.argmax())
        # The first column to enter may be noise, so a path that has not yet improved goes further.
        if len(means) > max(best + _PATIENCE, len(values) // 2) and not good[-1]:
            break
    table = np.array(models)
    intercepts = table[:, p:].sum(axis=1)
    return Path(name, values[: len(table)], table[:, :p], intercepts, np.array(scores), best)


def with_pilot_threshold(rows: Rows, loss: Loss, intercept: bool) -> Loss:
    """Scores can only be compared under one threshold. It is the unpenalised fit's, unless that
    would fit the noise as well."""
    if not loss.tuning:
        return loss
    pilot = rows if rows.n >= 3 * rows.p else rows.with_columns(np.zeros(0, int))
    none = Penalty.ridge(np.zeros(pilot.p + intercept))
    solver = Solver(pilot, loss, intercept, none)
    last(solver.steps(none, _TOL, polish=False))
    return solver.loss


def _flat_model(
    rows: Rows, loss: Loss, intercept: bool, unit: Penalty
) -> tuple[np.ndarray, float, float]:
    """The model that an endless penalty leaves, the least l1 that does so, and about how curved
    the loss is there."""
    free = np.flatnonzero((unit.l1 == 0) & (unit.l2 == 0))
    penalty = unit.take(free)
    solver = Solver(rows.with_columns(free[free < rows.p]), loss, intercept, penalty)
    reached = last(solver.steps(penalty, _TOL, polish=False))
    model, slopes = np.zeros(len(unit.l1)), solver.slopes()
    model[free] = reached.x

    def terms(block: Block) -> tuple[np.ndarray, float, float, float]:
        smooth, r, slope = Smooth.of(loss, block), block.residual(model), block.part_of(slopes)
        bend = np.nan_to_num(abs(smooth.curvature(r)), posinf=0)
        distance = abs(r) if loss.is_uniform else np.nan_to_num(smooth.distance(r), posinf=0)
        return block.transposed(slope), block.total(bend), abs(slope).sum(), block.total(distance)

    pull, bend, slope, distance = rows.with_model(intercept).mean(terms)
    if not np.isfinite(pull.sum()):
        rows.check_finite()
    strongest = (abs(pull)[unit.l1 > 0] / unit.l1[unit.l1 > 0]).max(initial=0) * (1 + 1e-6)
    return model, strongest or 1.0, (slope / distance if distance else bend) or 1.0


def _follower(
    rows: Rows, loss: Loss, intercept: bool, first: Penalty, start: np.ndarray, folds: list[Fold]
) -> _Follower:
    if loss.bend and rows.p <= min(rows.n // 2, _MAX_MOMENT_COLUMNS):
        geometry = survey(rows, intercept, first, whole=True, factored=True)
        moments = geometry.moments
        if moments and geometry.sample is geometry.rows:
            return _FromMoments(geometry, moments, loss.bend, start, folds)
    solvers = [
        solver_for(part, loss, intercept, first, start)
        for part in [rows, *(fold.training(rows) for fold in folds)]
    ]
    tests = [fold.testing(rows).with_model(intercept) for fold in folds]
    if rows.size <= _MAX_KEPT_CELLS:
        tests = [settled(test) for test in tests]

    def follow(penalty: Penalty) -> tuple[np.ndarray, np.ndarray]:
        models = [last(solver.steps(penalty, _TOL, polish=False)).x for solver in solvers]
        scores = [
            mean_loss(test, loss, model) for test, model in zip(tests, models[1:], strict=True)
        ]
        return models[0], np.array(scores)

    return follow


class _FromMoments:
    """Under squared loss, one pass over each fold serves the whole path."""

    def __init__(
        self, geometry: Geometry, whole: Moments, bend: float, start: np.ndarray, folds: list[Fold]
    ) -> None:
        rows, self._basis, self._bend = geometry.rows, geometry.basis, bend
        centre = float(whole.centre[-1]) if self._basis.intercept else None
        self._tests = [Moments.of(fold.testing(rows), centre) for fold in folds]
        self._trains = [whole] + [
            Moments.of(fold.training(rows), centre) if fold.train else whole.without(test)
            for fold, test in zip(folds, self._tests, strict=True)
        ]
        self._thetas = [self._basis.from_user(start)] * len(self._trains)
        self._plain = [Dense(train.gram * bend) for train in self._trains]

    def __call__(self, penalty: Penalty) -> tuple[np.ndarray, np.ndarray]:
        thetas, bend, ridge = self._thetas, self._bend, 2 * penalty.l2
        for i, (train, curvature) in enumerate(zip(self._trains, self._plain, strict=True)):
            theta = penalty.feasible(thetas[i])
            if ridge.any():
                curvature = Dense(with_diagonal(curvature.matrix, ridge))
            gradient = ridge * theta - bend * train.pull(theta)
            thetas[i] = corners.minimum(curvature, gradient, theta, penalty)
        scores = [test.mean_square(t) for test, t in zip(self._tests, thetas[1:], strict=True)]
        return self._basis.to_user(thetas[0]), bend / 2 * np.array(scores)
