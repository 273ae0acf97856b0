"""The textbook update rules, each written once, for arrays and for Numba's scalars alike.

An update takes the gradient `g`, its length, the rule's two running sums `m` and `v`, and the
number of the step, from 1. It returns `(direction, gain, m, v)`, and x moves by
`-rate * direction`. `gain` is the direction per unit of steady gradient, which is the weight that
a penalty's proximal step must have to balance it.
"""

import ast
import inspect
import math
from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from anyloss.errors import InputError, did_you_mean
from anyloss.formula.syntax import excerpt, parse
from anyloss.solvers.textbook.rates import is_auto
from anyloss.spelling import option

Updated = tuple[Any, Any, Any, Any]
Update = Callable[[Any, float, Any, Any, int], Updated]


class Rule(NamedTuple):
    """`edge` is the largest stable rate times the curvature, for rules that are linear in g."""

    update: Update
    edge: float | None = None

    def path(self, slope: Callable[[float], float], x: float, rate: float) -> list[float]:
        """The first three steps in one variable."""
        points, m, v = [], 0.0, 0.0
        for t in (1, 2, 3):
            direction, _, m, v = self.update(slope(x), abs(slope(x)), m, v, t)
            x -= rate * direction
            points.append(round(float(x), 4))
        return points


def gd() -> Rule:
    """x -= rate * g

    >>> gd().path(lambda x: 2 * x, 1.0, rate=0.1)
    [0.8, 0.64, 0.512]
    """

    def update(g: Any, length: float, m: Any, v: Any, t: int) -> Updated:
        return g, 1.0, m, v

    return Rule(update, edge=2.0)


def normalized() -> Rule:
    """x -= rate * g / |g|

    >>> normalized().path(lambda x: 2 * x, 1.0, rate=0.4)
    [0.6, 0.2, -0.2]
    """

    def update(g: Any, length: float, m: Any, v: Any, t: int) -> Updated:
        gain = 1.0 / length if length > 0.0 else 1.0
        return gain * g, gain, m, v

    return Rule(update)


def momentum(beta: float = 0.9) -> Rule:
    """m = beta * m + g;  x -= rate * m

    >>> momentum(0.5).path(lambda x: 2 * x, 1.0, rate=0.1)
    [0.8, 0.54, 0.302]
    """

    def update(g: Any, length: float, m: Any, v: Any, t: int) -> Updated:
        m = beta * m + g
        return m, (1.0 - beta ** float(t)) / (1.0 - beta), m, v

    return Rule(update, edge=2 * (1 + beta))


def nesterov(beta: float = 0.9) -> Rule:
    """m = beta * m + g;  x -= rate * (g + beta * m)

    >>> nesterov(0.5).path(lambda x: 2 * x, 1.0, rate=0.1)
    [0.7, 0.44, 0.248]
    """

    def update(g: Any, length: float, m: Any, v: Any, t: int) -> Updated:
        m = beta * m + g
        return g + beta * m, (1.0 - beta ** (t + 1.0)) / (1.0 - beta), m, v

    return Rule(update, edge=2 * (1 + beta) / (1 + 2 * beta))


def adagrad(eps: float = 1e-10) -> Rule:
    """v += g^2;  x -= rate * g / (sqrt(v) + eps)

    >>> adagrad().path(lambda x: 2 * x, 1.0, rate=0.1)
    [0.9, 0.8331, 0.7805]
    """

    def update(g: Any, length: float, m: Any, v: Any, t: int) -> Updated:
        v = v + g * g
        gain = 1.0 / (np.sqrt(v) + eps)
        return gain * g, gain, m, v

    return Rule(update)


def rmsprop(beta: float = 0.99, eps: float = 1e-8) -> Rule:
    """v = beta * v + (1 - beta) * g^2;  x -= rate * g / (sqrt(v) + eps)

    >>> rmsprop().path(lambda x: 2 * x, 1.0, rate=0.01)
    [0.9, 0.8329, 0.78]
    """

    def update(g: Any, length: float, m: Any, v: Any, t: int) -> Updated:
        v = beta * v + (1.0 - beta) * g * g
        gain = 1.0 / (np.sqrt(v) + eps)
        return gain * g, gain, m, v

    return Rule(update)


def adam(beta1: float = 0.9, beta2: float = 0.999, eps: float = 1e-8) -> Rule:
    """m = beta1 * m + (1 - beta1) * g;  v = beta2 * v + (1 - beta2) * g^2;
    x -= rate * (m / (1 - beta1^t)) / (sqrt(v / (1 - beta2^t)) + eps)

    >>> adam().path(lambda x: 2 * x, 1.0, rate=0.1)
    [0.9, 0.8004, 0.7016]
    """

    def update(g: Any, length: float, m: Any, v: Any, t: int) -> Updated:
        m = beta1 * m + (1.0 - beta1) * g
        v = beta2 * v + (1.0 - beta2) * g * g
        gain = 1.0 / (np.sqrt(v / (1.0 - beta2 ** float(t))) + eps)
        return gain * m / (1.0 - beta1 ** float(t)), gain, m, v

    return Rule(update)


RULES: dict[str, Callable[..., Rule]] = {
    rule.__name__: rule for rule in (gd, normalized, momentum, nesterov, adagrad, rmsprop, adam)
}


def rule_named(text: object) -> Rule:
    """The rule that text such as "adam" or "momentum(0.8)" stands for. "auto" stands for gd."""
    if not isinstance(text, str) or not text.strip():
        raise InputError(f"optimizer must be one of auto, {', '.join(RULES)}, not {text!r}.")
    return _read("gd" if is_auto(text) else text)


@cache
def _read(text: str) -> Rule:
    tree = parse(text)
    call = tree if isinstance(tree, ast.Call) else ast.Call(tree, [], [])
    name = call.func.id.lower() if isinstance(call.func, ast.Name) else text
    if name not in RULES:
        hint = (
            f" For stochastic descent, use gd with a {option('batch_size')}."
            if name == "sgd"
            else ""
        )
        hint = hint or did_you_mean(name, RULES) or f" Use auto, {', '.join(RULES)}."
        raise InputError(f"Unknown optimizer {excerpt(text)}.{hint}")
    signature = inspect.signature(RULES[name])
    try:
        named = {str(keyword.arg): ast.literal_eval(keyword.value) for keyword in call.keywords}
        settings = signature.bind(*map(ast.literal_eval, call.args), **named).arguments
    except (TypeError, ValueError):
        usual = ", ".join(f"{p.name}={p.default}" for p in signature.parameters.values())
        takes = f"numbers, as in {name}({usual})" if usual else "no settings"
        raise InputError(f"Cannot use {excerpt(text)}: {name} takes {takes}.") from None
    for key, value in settings.items():
        if key == "eps" and not 0 < value < math.inf:
            raise InputError(f"{name}'s eps must be above 0, not {value:g}.")
        if key != "eps" and not 0 <= value < 1:
            raise InputError(f"{name}'s {key} must be at least 0 and below 1, not {value:g}.")
    return RULES[name](**settings)
