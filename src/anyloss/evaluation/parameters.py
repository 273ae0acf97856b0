"""A fit's or a model's parameters, and how free they were to follow the rows."""

from dataclasses import replace
from typing import TypeAlias

import numpy as np

from anyloss.model import Model
from anyloss.problem.losses import Loss, resolve
from anyloss.problem.penalty import Penalty
from anyloss.problem.problem import Problem
from anyloss.problem.settings import Settings
from anyloss.problem.survey import survey
from anyloss.rows import Rows
from anyloss.solvers.result import Fit
from anyloss.solvers.row_space import Span, is_wide

Linear: TypeAlias = Fit | Model

_NARROW = 50  # columns, up to which X'X costs less than drawing and checking a sample


def has_intercept(model: Linear) -> bool:
    if isinstance(model, Fit):
        return model.has_intercept
    return bool(model.options.get("fit_intercept", True))


def loss_of(model: Linear) -> Loss:
    """With its link."""
    return model.loss if isinstance(model, Fit) else resolve(model.loss).with_link(model.link)


def theta_of(model: Linear) -> np.ndarray:
    """The coefficients, and then any intercept."""
    return np.append(model.coef, [model.intercept] if has_intercept(model) else [])


def penalty_of(model: Linear) -> Penalty:
    """The penalties and bounds on the entries of `theta_of(model)`."""
    if isinstance(model, Fit):
        return model.penalty
    settings = Settings(bounds=model.options.get("bounds"), fit_intercept=has_intercept(model))
    free = np.zeros(int(has_intercept(model)))
    limits = settings.on(model.encoding).penalty(model.encoding.names)
    fusion = None if model.fusion is None else np.append(model.fusion, free)
    return replace(
        limits, l1=np.append(model.l1, free), l2=np.append(model.l2, free), fusion=fusion
    )


def is_plain(model: Linear) -> np.ndarray:
    """Which coefficients are not those of a term that chose its own penalty."""
    marks = penalty_of(model).is_shrunk if model.freedom else None
    return np.ones(len(model.coef), bool) if marks is None else ~marks[: len(model.coef)]


def is_penalised(model: Linear) -> bool:
    """Whether the user gave a penalty."""
    return not penalty_of(model).take(np.flatnonzero(is_plain(model))).is_free_of_charge


def held(model: Linear) -> np.ndarray:
    """Which plain coefficients a bound holds, or l1 keeps at zero."""
    coef, penalty = model.coef, penalty_of(model).take(np.arange(len(model.coef)))
    slack = 1e-12 * abs(coef)
    at_bound = (coef <= penalty.lower + slack) | (coef >= penalty.upper - slack)
    return is_plain(model) & (at_bound | ((coef == 0) & (penalty.l1 > 0)))


def parameter_count(rows: Rows, model: Linear) -> float:
    """The rank of the plain columns whose coefficients are not held, one for an intercept, and the
    other terms' effective degrees of freedom."""
    free = np.flatnonzero(is_plain(model) & ~held(model))
    return _rank(rows, free, has_intercept(model)) + sum(model.freedom.values())


def _rank(rows: Rows, free: np.ndarray, intercept: bool) -> int:
    """Columns too many to factor are all counted."""
    if not len(free):
        return int(intercept)
    part = rows if len(free) == rows.p else rows.with_columns(free)
    problem = Problem(
        part, resolve("squared"), intercept, Penalty.ridge(np.zeros(part.p + intercept))
    )
    with np.errstate(all="ignore"):
        if is_wide(problem):
            return Span.of(problem)[0].rank + intercept
        return int(np.sum(~survey(problem, all_rows=part.p <= _NARROW).dependencies.idle))
