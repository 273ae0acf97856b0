"""A learning rate of the user's: a number, a formula in the step count t, or a function of t."""

import math
import numbers
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from anyloss.errors import InputError
from anyloss.spelling import option


@dataclass(frozen=True)
class Schedule:
    """The rates at an array of step counts, which start from 0, and the rate if it is constant."""

    at: Callable[[np.ndarray], Any]
    constant: float | None = None

    def rates(self, first: int, count: int) -> np.ndarray:
        steps = np.arange(first, first + count, dtype=float)
        with np.errstate(all="ignore"):
            rates = np.full(count, self.at(steps), dtype=float)
        usable = (rates >= 0) & (rates < math.inf)
        if not usable.all():
            raise InputError(
                f"{option('learning_rate')} is {rates[~usable][0]:g} at t = "
                f"{steps[~usable][0]:.0f}. It must be finite and not negative from t = 0 on, as "
                '"0.1 / (1 + t)" is.'
            )
        return rates


def is_auto(given: object) -> bool:
    return isinstance(given, str) and given.strip().lower() == "auto"


def schedule(learning_rate: object) -> Schedule | None:
    """The schedule that `learning_rate` describes, or None for "auto".

    >>> schedule("0.6 / (1 + t)").rates(0, 3).round(3)
    array([0.6, 0.3, 0.2])
    """
    if isinstance(learning_rate, str):
        return None if is_auto(learning_rate) else _from_formula(learning_rate)
    if callable(learning_rate):
        return Schedule(lambda steps: [_called(learning_rate, int(t)) for t in steps])
    if not isinstance(learning_rate, numbers.Real) or isinstance(learning_rate, bool):
        raise InputError(
            f'{option("learning_rate")} must be "auto", a number, a formula in t or a function of '
            f"t, not {learning_rate!r}."
        )
    rate = float(learning_rate)
    if not 0 < rate < math.inf:
        raise InputError(f"{option('learning_rate')} must be above 0 and finite, not {rate:g}.")
    return Schedule(lambda steps: rate, rate)


def _from_formula(text: str) -> Schedule | None:
    from anyloss.formula.operations import symbol
    from anyloss.formula.printing import as_function, as_source
    from anyloss.formula.reading import read

    expression = read(text, ("t",))
    if unknown := sorted(map(str, expression.free_symbols - {symbol("t")})):
        raise InputError(
            f'{option("learning_rate")} cannot use "{unknown[0]}". Give "auto", a number, or a '
            'formula in the step count t, such as "0.1 / (1 + t)".'
        )
    if not expression.free_symbols:
        return schedule(float(expression))
    function = as_function(as_source([symbol("t")], [expression]))
    return Schedule(lambda steps: function(steps)[0])


def _called(function: Callable[[int], Any], t: int) -> float:
    try:
        return float(function(t))
    except (ArithmeticError, TypeError, ValueError) as error:
        raise InputError(
            f"{option('learning_rate')} must give a number for each step count t from 0, but at t "
            f"= {t}: {error}."
        ) from error
