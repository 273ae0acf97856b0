"""The functions and constants that a formula may name, as array code."""

import math
from collections.abc import Callable
from functools import reduce
from typing import Any

import numpy as np

from anyloss.errors import InputError, did_you_mean
from anyloss.formula import normal


def logcosh(u: Any) -> Any:
    """log(cosh(u)), accurate near zero and free of overflow: past 20 it is a straight line."""
    size = np.abs(u)
    bent = np.minimum(size, 20.0)
    return np.log1p(2.0 * np.sinh(0.5 * bent) ** 2) + (size - bent)


def softplus(u: Any) -> Any:
    """log(1 + exp(u)), free of overflow."""
    return np.maximum(u, 0.0) + np.log1p(np.exp(-np.abs(u)))


def sigmoid(u: Any) -> Any:
    return 1.0 / (1.0 + np.exp(-u))


def sqrt1pm1(u: Any) -> Any:
    """sqrt(1 + u) - 1, accurate near zero."""
    return u / (np.sqrt(1.0 + u) + 1.0)


def xlogy(a: Any, b: Any) -> Any:
    """a * log(b), which is zero where both are."""
    return a * np.log(b + ((a == 0) & (b == 0)))


NUMPY: dict[str, Callable[..., Any]] = {
    "abs": np.abs,
    "sign": np.sign,
    "max": lambda *values: reduce(np.maximum, values),
    "min": lambda *values: reduce(np.minimum, values),
    "clip": np.clip,
    "where": np.where,
    "pow": np.power,
    "square": np.square,
    "sqrt": np.sqrt,
    "hypot": np.hypot,
    "exp": np.exp,
    "expm1": np.expm1,
    "log": np.log,
    "log1p": np.log1p,
    "log2": np.log2,
    "log10": np.log10,
    "sin": np.sin,
    "cos": np.cos,
    "tan": np.tan,
    "asin": np.arcsin,
    "acos": np.arccos,
    "atan": np.arctan,
    "sinh": np.sinh,
    "cosh": np.cosh,
    "tanh": np.tanh,
    "asinh": np.arcsinh,
    "logcosh": logcosh,
    "softplus": softplus,
    "sigmoid": sigmoid,
    "sqrt1pm1": sqrt1pm1,
    "xlogy": xlogy,
    "normcdf": normal.normcdf,
    "normlogcdf": normal.normlogcdf,
}
ALIASES = {
    "ln": "log",
    "absolute": "abs",
    "fabs": "abs",
    "maximum": "max",
    "minimum": "min",
    "fmax": "max",
    "fmin": "min",
    "power": "pow",
    "ifelse": "where",
    "arcsin": "asin",
    "arccos": "acos",
    "arctan": "atan",
    "arcsinh": "asinh",
    "expit": "sigmoid",
    "ndtr": "normcdf",
    "pnorm": "normcdf",
    "log_ndtr": "normlogcdf",
}
CONSTANTS = {"pi": math.pi, "π": math.pi, "e": math.e}
_ARGUMENTS = {"clip": 3, "where": 3, "pow": 2, "hypot": 2, "xlogy": 2}


def function_named(word: str, arguments: int, others: tuple[str, ...] = ()) -> str:
    """The key in NUMPY that a call means. `others` are further words to suggest for a typo."""
    name = ALIASES.get(word.lower(), word.lower())
    if name not in NUMPY:
        suggestion = did_you_mean(word, [*NUMPY, "ln", *others])
        raise InputError(f'Unknown function "{word}".{suggestion}')
    if name in ("max", "min"):
        if arguments < 2:
            raise InputError(f"{word}() takes two or more arguments, not {arguments}.")
    elif arguments != (wanted := _ARGUMENTS.get(name, 1)):
        raise InputError(
            f"{word}() takes {wanted} argument{'s' if wanted > 1 else ''}, not {arguments}."
        )
    return name
