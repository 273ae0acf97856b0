"""The user's formula or function, with the best derivatives that can be had for it."""

import inspect
import math
import re
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import sympy as sp

from anyloss.errors import InputError
from anyloss.formula.calculus import derivative
from anyloss.formula.operations import Expr, Joined, symbol
from anyloss.formula.printing import as_function, as_source, as_text
from anyloss.formula.reading import read
from anyloss.formula.tracing import Untraceable, trace
from anyloss.solvers.textbook.stepping import ROUNDING
from anyloss.spelling import option

MAX_TRACED = 30  # variables
MAX_FACTORED = 500
MAX_SYMBOLIC_WORK = 20_000  # nodes differentiated, at about 10,000 a second
_MAX_DIFFERENCED = 50  # variables; from values alone a Hessian takes 4 n^2 of them
_WIDTH = 1e-7  # of a difference, in scales: narrow, so that a kink is hardly blurred
_SECOND_WIDTH = 1e-4  # a difference of differences must stand clear of their rounding
_NUDGE = 0.01  # a move of this share of a scale should change the function by no more of itself
_FAINT = 1e-6  # a smaller change over a whole scale leaves a difference only a few digits
_POWERS_OF_TEN = 10.0 ** np.arange(300)
_SAME_VALUE = 1e-9  # a traced formula may round differently from its function
_GRAD_TOLERANCE = 1e-4  # a grad that is computed in single precision still passes
# A wide set and a narrow one. Their ratios are not round, so that rounding cannot make them agree.
_CHECKED_WIDTHS = np.outer([1e-4, 1e-6], [1, -1, 0.137, -0.137, 0.0191, -0.0191])

OfPoint = Callable[[np.ndarray], Any]


@dataclass(frozen=True)
class Function:
    """Call it on a point, or on an array whose last axis holds points. Undefined values are NaN.

    `text` is its formula, if it has one, and `smooth` says that it is known to have no pieces.
    `units` are the variables' scales while they are near zero.
    """

    names: tuple[str, ...]
    text: str | None
    value: OfPoint
    units: np.ndarray
    exact_gradient: OfPoint | None = None
    exact_hessian: OfPoint | None = None
    smooth: bool = False
    slopes: Sequence[Expr] = ()  # the gradient's formulas

    @property
    def has_hessian(self) -> bool:
        """Whether the Hessian is affordable."""
        return len(self.names) <= (MAX_FACTORED if self.exact_gradient else _MAX_DIFFERENCED)

    @property
    def curvature_width(self) -> float:
        return _WIDTH if self.exact_gradient else _SECOND_WIDTH

    def __call__(self, points: Any) -> np.ndarray:
        with np.errstate(all="ignore"):
            return np.apply_along_axis(self.value, -1, np.atleast_1d(points).astype(float))

    def evaluate(self, x: np.ndarray, width: float = _WIDTH) -> tuple[float, np.ndarray]:
        value = self.value(x)
        return value, self.gradient(x, width) if math.isfinite(value) else np.full(len(x), math.nan)

    def gradient(self, x: np.ndarray, width: float = _WIDTH) -> np.ndarray:
        if self.exact_gradient and np.isfinite(exact := self.exact_gradient(x)).all():
            return exact
        return self._differences(self.value, x, width)

    def hessian(self, x: np.ndarray, scale: np.ndarray | float = 1.0) -> np.ndarray:
        """In the variables x / scale, in which it may be finite though it overflows in x."""
        if self.exact_hessian and np.isfinite(exact := self.exact_hessian(x)).all():
            return (exact * scale).T * scale
        rough = self._differences(lambda v: scale * self.gradient(v), x, self.curvature_width)
        rough = rough.T * scale
        return (rough + rough.T) / 2

    def scale(self, x: np.ndarray) -> np.ndarray:
        return np.maximum(abs(x), self.units)

    def rescaled(self, x: np.ndarray) -> "Function":
        """With units of 1, except where the function at x is far more or less sensitive."""
        if self.exact_gradient and not self.has_hessian:
            return self  # a few calls for each variable would outlast the descent
        value, units = self.value(x), np.ones(len(x))

        def change(i: int, distance: float) -> float:
            step = np.where(np.arange(len(x)) == i, distance, 0.0)
            return np.fmax(abs(self.value(x + step) - value), abs(self.value(x - step) - value))

        # Where the value is near zero, the variables' own sizes show what a small change is.
        small = np.nanmax([_NUDGE * abs(value), *(change(i, _NUDGE * x[i]) for i in range(len(x)))])
        if not small:
            return self
        for i, size in enumerate(abs(x)):
            if change(i, max(size, 1.0)) < _FAINT * abs(value):
                larger = max(size, 1.0) * _POWERS_OF_TEN[:30]
                fits = (unit for unit in larger if change(i, unit) >= _FAINT * abs(value))
            else:
                smaller = 1 / _POWERS_OF_TEN
                fits = (u for u in smaller if u <= size or not change(i, _NUDGE * u) > small)
            units[i] = next(fits, 1.0)
        return replace(self, units=units)

    def _differences(self, function: OfPoint, x: np.ndarray, width: float) -> np.ndarray:
        """Central ones along each variable, narrowed to stay where the function is defined."""
        rows, moved = [], x.copy()
        for i, size in enumerate(self.scale(x)):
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


def check_gradient(function: Function, x: np.ndarray) -> None:
    """Refuse a `grad` that lies far outside the function's slopes on both sides of x.

    Kinks, curvature and rounding all scatter those slopes, so none of them is blamed on `grad`.
    """
    (value, gradient), scale = function.evaluate(x), function.scale(x)
    ways = (
        np.eye(len(x))
        if function.has_hessian
        else np.random.default_rng(0).normal(size=(8, len(x)))
    )
    for name, way in zip(function.names, ways * scale, strict=False):
        given = gradient @ way
        for widths in _CHECKED_WIDTHS:
            slopes = (function(x + np.outer(widths, way)) - value) / widths
            doubt = 10 * np.ptp(slopes) + _GRAD_TOLERANCE * (abs(gradient) @ abs(way))
            if slopes.all() and abs(given - slopes[0]) > doubt + ROUNDING * abs(value / widths[-1]):
                length = np.linalg.norm(way)
                raise InputError(
                    f"Check {option('grad')}: at {np.array2string(x, threshold=6)} it gives a "
                    f"slope of {given / length:.6g} along "
                    f"{name if function.has_hessian else 'a test direction'}, but the function's "
                    f"own is {slopes[0] / length:.6g}. Correct it, or leave it out."
                )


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
    if math.isfinite(function.value(start)):
        function = function.rescaled(start)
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
        listed = ", ".join([*used[:8], "..."] if len(used) > 8 else used)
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

    return Function(
        names, text, lambda x: float(values(x)[0]), np.ones(size), gradient, hessian, smooth, slopes
    )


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
    by_name = bool(keys) and set(keys) == set(required)
    unpacks = by_name or len(required) > 1 or (scalar and not keys and _takes_number(f, start[0]))
    if keys and unpacks and not by_name:
        raise InputError(f"The start must name the function's arguments: {', '.join(required)}.")
    numbered = ("x",) if size == 1 else tuple(f"x{i + 1}" for i in range(size))
    names = keys or (required if unpacks and required else numbered)

    def call(function: Callable[..., Any], *values: Any) -> Any:
        return function(**dict(zip(keys, values, strict=True))) if by_name else function(*values)

    def numeric(function: Callable[..., Any], count: int, name: str) -> OfPoint:
        def at(x: np.ndarray) -> np.ndarray:
            try:
                result = call(function, *x) if unpacks else function(x.copy())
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
            traced = trace(lambda *v: call(f, *v), *variables) if unpacks else trace(f, variables)
            function = _from_expression(traced, names, as_text(traced))
            if math.isclose(function.value(start), first, rel_tol=_SAME_VALUE):
                return function
    gradient = None if grad is None else numeric(grad, size, "grad")
    return Function(names, None, lambda x: float(values(x)[0]), np.ones(size), gradient)


def _required(f: Callable[..., Any]) -> tuple[str, ...]:
    try:
        parameters = inspect.signature(f).parameters.values()
    except ValueError:  # some built-in functions
        return ()
    named = (p for p in parameters if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD))
    return tuple(p.name for p in named if p.default is p.empty)


def _takes_number(f: Callable[..., Any], x: float) -> bool:
    """Whether f accepts a bare number. One written for SciPy indexes its argument."""
    try:
        f(x)
    except (IndexError, TypeError):
        return False
    return True
