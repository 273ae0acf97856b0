"""Steps on small batches as a compiled loop, made from the loss's slope and the rule's update."""

from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np

from anyloss.descent.rules import Rule
from anyloss.formula.cost import Cost
from anyloss.formula.printing import ARRAY_FUNCTIONS, as_function, as_source, integer_power

_built: dict[tuple[Cost, Rule], Callable[..., None]] = {}


def is_compiled(cost: Cost, rule: Rule) -> bool:
    return (cost, rule) in _built


def compiled(cost: Cost, rule: Rule) -> Callable[..., None]:
    """Compiling takes a second or two. Thresholds are arguments, so it happens once for a loss."""
    if not is_compiled(cost, rule):
        _built[cost, rule] = _loop(_slope(cost), _jit(rule.update))
    return _built[cost, rule]


def _jit(function: Callable[..., Any], **options: Any) -> Any:
    from numba import njit

    return njit(function, error_model="numpy", nogil=True, **options)


@cache
def _scalar_functions() -> dict[str, Any]:
    own = {name: f for name, f in ARRAY_FUNCTIONS.items() if not isinstance(f, np.ufunc)}
    own |= {
        "where": lambda condition, then, otherwise: then if condition else otherwise,
        "clip": lambda u, low, high: min(max(u, low), high),
        "integer_power": integer_power,
    }
    return ARRAY_FUNCTIONS | {name: _jit(f) for name, f in own.items()}


@cache
def _slope(cost: Cost) -> Any:
    """The slope as a function of the residual, y, and an array of the loss's other values."""
    formula = _jit(as_function(as_source(cost.arguments, [cost.slope]), _scalar_functions()))
    others = "".join(f", values[{i}]" for i in range(len(cost.arguments) - 2))
    source = f"def formula(r, y, values): return inner(r, y{others})[0]"
    return _jit(as_function(source, {"inner": formula}))


def _loop(slope: Any, update: Any) -> Callable[..., None]:
    def steps(rows: Any, order: Any, size: int, rates: Any, scaling: Any, state: Any) -> None:
        """Take the rows in `order`, `size` at a time, and update z, m and v in place."""
        X, y, weights, values = rows
        mean, factor, unit = scaling
        z, m, v, t, corners, l1, l2, lower, upper = state
        p, width = X.shape[1], len(z)
        x, g = np.ones(width), np.zeros(width)
        for step in range(len(rates)):
            first, last = step * size, min((step + 1) * size, len(order))
            for j in range(width):
                g[j] = 2.0 * l2[j] * z[j] / unit
            for k in range(first, last):
                i = order[k]
                for j in range(p):
                    x[j] = (X[i, j] - mean[j]) * factor[j]
                prediction = 0.0
                for j in range(width):
                    prediction += x[j] * z[j]
                pull = slope(y[i] - prediction, y[i], values[i]) * weights[i]
                pull /= (last - first) * unit
                for j in range(width):
                    g[j] -= pull * x[j]
            square = 0.0
            for j in range(width):
                square += g[j] * g[j]
            rate, length = rates[step], np.sqrt(square)
            for j in range(width):
                direction, gain, m[j], v[j] = update(g[j], length, m[j], v[j], t + step + 1)
                moved = z[j] - rate * direction
                if corners:
                    reach = rate * gain * l1[j] / unit
                    moved = min(max(moved - min(max(moved, -reach), reach), lower[j]), upper[j])
                z[j] = moved

    # Sums may be reordered, which lets them use vector instructions. NaN keeps its meaning.
    return _jit(steps, fastmath={"reassoc", "contract", "arcp"})
