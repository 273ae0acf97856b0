"""The user's formula or function, with the best derivatives that can be had for it."""

import inspect
import math
import re
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
import sympy as sp

from anyloss.errors import InputError
from anyloss.formula.calculus import derivative
from anyloss.formula.operations import Expr, Joined, symbol
from anyloss.formula.printing import as_function, as_source, as_text
from anyloss.formula.reading import read
from anyloss.formula.tracing import Untraceable, trace

MAX_TRACED = 30  # variables
MAX_FACTORED = 500
MAX_SYMBOLIC_WORK = 20_000  # nodes differentiated, at about 10,000 a second
_WIDTH = 1e-7  # of a difference, beside x: narrow, so that a kink is hardly blurred

OfPoint = Callable[[np.ndarray], Any]


@dataclass(frozen=True)
class Function:
    """Call it on a point, or on an array whose last axis holds points. Undefined values are NaN.

    `text` is its formula, if it has one, and `smooth` says that it is known to have no pieces.
    """

    names: tuple[str, ...]
    text: str | None
    value: OfPoint
    exact_gradient: OfPoint | None = None
    exact_hessian: OfPoint | None = None
    smooth: bool = False
    slopes: Sequence[Expr] = ()  # the gradient's formulas

    @property
    def has_hessian(self) -> bool:
        """Whether the Hessian is affordable. From values alone it takes 4 n^2 of them."""
        return len(self.names) <= (MAX_FACTORED if self.exact_gradient else 50)

    def __call__(self, points: Any) -> np.ndarray:
        with np.errstate(all="ignore"):
            return np.apply_along_axis(self.value, -1, np.atleast_1d(points).astype(float))

    def evaluate(self, x: np.ndarray) -> tuple[float, np.ndarray]:
        value = self.value(x)
        return value, self.gradient(x) if math.isfinite(value) else np.full(len(x), math.nan)

    def gradient(self, x: np.ndarray) -> np.ndarray:
        if self.exact_gradient and np.isfinite(exact := self.exact_gradient(x)).all():
            return exact
        return differences(self.value, x)

    def hessian(self, x: np.ndarray) -> np.ndarray:
        if self.exact_hessian:
            return self.exact_hessian(x)
        rough = differences(self.gradient, x, _WIDTH if self.exact_gradient else 1e-4)
        return (rough + rough.T) / 2


def differences(function: OfPoint, x: np.ndarray, width: float = _WIDTH) -> np.ndarray:
    """Central differences along each variable, narrowed to stay where the function is defined."""
    rows, moved = [], x.copy()
    for i, size in enumerate(np.maximum(abs(x), 1.0)):
        for half in (width * size, width * abs(x[i])):
            moved[i] = high = x[i] + half
            above = function(moved)
            moved[i] = low = x[i] - half
            row = (above - function(moved)) / (high - low)
            if np.isfinite(row).all():
                break
        moved[i] = x[i]
        rows.append(row)
    return np.array(rows)


def prepare(f: Any, x0: Any, grad: Callable[..., Any] | None) -> tuple[Function, np.ndarray]:
    """The function and its start, checked against each other."""
    keys = tuple(map(str, x0)) if isinstance(x0, Mapping) else ()
    start = _numbers(list(x0.values()) if keys else x0)
    if isinstance(f, str):
        if grad is not None:
            raise InputError("A formula's gradient is derived from it, so leave grad out.")
        expression = read(f, keys)
        names = _variables(expression, keys, len(start))
        function = _from_expression(expression, names, f.strip())
    elif callable(f):
        function = _from_callable(f, grad, start, keys, np.ndim(x0) == 0)
    else:
        raise InputError(f"f must be a formula or a function, not {type(f).__name__}.")
    value, gradient = function.evaluate(start)
    if not np.isfinite([value, *gradient]).all():
        what = "function's slope" if math.isfinite(value) else "function"
        raise InputError(f"The {what} is undefined or infinite at the start. Start elsewhere.")
    return function, start


def _numbers(x0: Any) -> np.ndarray:
    try:
        start = np.array(x0, ndmin=1).astype(float, casting="same_kind")
    except (TypeError, ValueError):
        start = np.empty(0)
    if start.ndim != 1 or not start.size or not np.isfinite(start).all():
        raise InputError("The start must be a finite number, or a list or dict of them.")
    return start


def _variables(expression: Expr, keys: tuple[str, ...], count: int) -> tuple[str, ...]:
    def alphabetical(name: str) -> list[Any]:  # with x2 before x10
        parts = re.split(r"(\d+)", name.casefold())
        return [[int(part) if at % 2 else part for at, part in enumerate(parts)], name]

    used = sorted((variable.name for variable in expression.free_symbols), key=alphabetical)
    if not used:
        raise InputError("The formula does not depend on any variable.")
    if missing := [name for name in used if keys and name not in keys]:
        raise InputError(f'The start has no value for "{missing[0]}".')
    if spare := [name for name in keys if name not in used]:
        raise InputError(f'The start names "{spare[0]}", on which the formula does not depend.')
    if count != len(used):
        listed = ", ".join(used[:8]) + ", ..." * (len(used) > 8)
        raise InputError(
            f"The start needs one value for each variable ({listed}), but has {count}."
        )
    return keys or tuple(used)


def _from_expression(expression: Expr, names: tuple[str, ...], text: str) -> Function:
    variables = [symbol(name) for name in names]
    size = len(names)

    def compiled(results: Sequence[Expr]) -> OfPoint:
        code = as_function(as_source(variables, results))
        return lambda x: np.array(code(*x), dtype=float)

    values, smooth = compiled([expression]), not expression.has(Joined)
    gradient = hessian = None
    slopes = []
    if _work([expression]) <= MAX_SYMBOLIC_WORK:
        slopes = _gradient(expression, variables)
        gradient = compiled(slopes)
        if size <= MAX_TRACED and _work(slopes) <= MAX_SYMBOLIC_WORK / 4:
            entries = compiled([entry for row in slopes for entry in _gradient(row, variables)])

            def hessian(x: np.ndarray) -> np.ndarray:
                return entries(x).reshape(size, size)

    return Function(names, text, lambda x: float(values(x)[0]), gradient, hessian, smooth, slopes)


def _gradient(expression: Expr, variables: Sequence[Expr]) -> list[Expr]:
    """Term by term, so that a long sum costs its length rather than its length squared."""
    parts: dict[Expr, list[Expr]] = {variable: [] for variable in variables}
    for term in sp.Add.make_args(expression):
        for variable in term.free_symbols:
            parts[variable].append(derivative(term, variable))
    return [sp.Add(*parts[variable]) for variable in variables]


def _work(expressions: Sequence[Expr]) -> int:
    terms = (term for expression in expressions for term in sp.Add.make_args(expression))
    return sum(len(list(sp.preorder_traversal(term))) * len(term.free_symbols) for term in terms)


def _from_callable(
    f: Callable[..., Any],
    grad: Callable[..., Any] | None,
    start: np.ndarray,
    keys: tuple[str, ...],
    scalar: bool,
) -> Function:
    if grad is not None and not callable(grad):
        raise InputError("grad must be a function that takes the same arguments as f.")
    size, required = len(start), _required(f)
    if len(required) > 1 and len(required) != size:
        raise InputError(f"The function takes {len(required)} values, but the start has {size}.")
    # `spread` is whether f takes each variable as an argument of its own, rather than one array.
    by_name = bool(keys) and set(keys) == set(required)
    spread = by_name or len(required) > 1 or (scalar and not keys and _takes_number(f, start[0]))
    if keys and spread and not by_name:
        raise InputError(f"The start must name the function's arguments: {', '.join(required)}.")
    numbered = ("x",) if size == 1 else tuple(f"x{i + 1}" for i in range(size))
    names = keys or (required if spread and required else numbered)

    def call(function: Callable[..., Any], *values: Any) -> Any:
        return function(**dict(zip(keys, values, strict=True))) if by_name else function(*values)

    def numeric(function: Callable[..., Any], count: int, name: str) -> OfPoint:
        def at(x: np.ndarray) -> np.ndarray:
            try:
                result = call(function, *x) if spread else function(x.copy())
            except (ArithmeticError, ValueError):
                if np.array_equal(x, start):
                    raise
                return np.full(count, math.nan)  # as math.log does outside its domain
            result = np.ravel(result)
            if result.size != count or result.dtype.kind not in "fiub":
                wanted = "one real number" if count == 1 else f"{count} real numbers"
                raise InputError(f"{name} must return {wanted}, not {result!r:.60}.")
            return result.astype(float)

        return at

    values = numeric(f, 1, "The function")
    first = values(start)[0]
    if grad is None and size <= MAX_TRACED:
        variables = [symbol(name) for name in names]
        with suppress(Untraceable):
            traced = trace(lambda *v: call(f, *v), *variables) if spread else trace(f, variables)
            function = _from_expression(traced, names, as_text(traced))
            if math.isclose(function.value(start), first, rel_tol=1e-9):
                return function
    gradient = None if grad is None else numeric(grad, size, "grad")
    return Function(names, None, lambda x: float(values(x)[0]), gradient)


def _required(f: Callable[..., Any]) -> tuple[str, ...]:
    try:
        parameters = inspect.signature(f).parameters.values()
    except ValueError:  # some built-in functions
        return ()
    plain = (p for p in parameters if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD))
    return tuple(p.name for p in plain if p.default is p.empty)


def _takes_number(f: Callable[..., Any], x: float) -> bool:
    """Whether f accepts a bare number. One written for SciPy indexes its argument."""
    try:
        f(x)
    except (IndexError, TypeError):
        return False
    return True
