"""A fit's or a model's parameters, and how free they were to follow the rows."""

from dataclasses import replace
from typing import TypeAlias

import numpy as np

from anyloss.fitting import Fit, Settings
from anyloss.fitting.geometry.rank import of_tall
from anyloss.fitting.geometry.survey import survey
from anyloss.fitting.penalty import Penalty
from anyloss.model import Model
from anyloss.rows import Rows

Linear: TypeAlias = Fit | Model

_NARROW = 50  # columns, up to which X'X costs less than drawing and checking a sample


def has_intercept(model: Linear) -> bool:
    if isinstance(model, Fit):
        return model.has_intercept
    return bool(model.options.get("fit_intercept", True))


def theta_of(model: Linear) -> np.ndarray:
    """The coefficients, and then any intercept."""
    return np.append(model.coef, [model.intercept] * has_intercept(model))


def penalty_of(model: Linear) -> Penalty:
    """The penalties and bounds on the entries of `theta_of(model)`."""
    if isinstance(model, Fit):
        return model.penalty
    settings = Settings(bounds=model.options.get("bounds"), fit_intercept=has_intercept(model))
    free = np.zeros(int(has_intercept(model)))
    limits = settings.penalty(model.encoding.names)
    return replace(limits, l1=np.append(model.l1, free), l2=np.append(model.l2, free))


def held(model: Linear) -> np.ndarray:
    """Which coefficients a bound holds, or l1 keeps at zero."""
    coef, penalty = model.coef, penalty_of(model).take(np.arange(len(model.coef)))
    slack = 1e-12 * abs(coef)
    at_bound = (coef <= penalty.lower + slack) | (coef >= penalty.upper - slack)
    return at_bound | ((coef == 0) & (penalty.l1 > 0))


def parameter_count(rows: Rows, model: Linear) -> int:
    """The rank of the columns whose coefficients are not held, and one for an intercept.

    Columns too many to factor are all counted.
    """
    free, intercept = np.flatnonzero(~held(model)), has_intercept(model)
    if not len(free):
        return int(intercept)
    part = rows if len(free) == rows.p else rows.with_columns(free)
    none = Penalty.ridge(np.zeros(part.p + intercept))
    with np.errstate(all="ignore"):
        found = survey(part, intercept, none, whole=part.p <= _NARROW, factored=False)
        if found.filler is not None and found.moments is not None:
            return len(of_tall(found.sample, found.basis, found.moments).values) + intercept
    return found.rows.p + intercept
