"""The cost of one row as a function of one argument, compiled with its derivatives."""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import sympy as sp

from anyloss.formula.calculus import breakpoints, derivative, inverses
from anyloss.formula.operations import UNREAL, Above, AtLeast, Expr, symbol, with_stable_logs
from anyloss.formula.printing import as_function, as_source

R, Y, P = map(symbol, "ryp")

Code = Callable[..., tuple[Any, ...]]


class Cost:
    """An expression in r, y and p. Its code takes the argument, y, and then the values of `names`.

    The argument is the residual, unless a `prediction` gives p in terms of it. Either way it is
    written as R.
    """

    def __init__(
        self, expression: Expr, names: Sequence[str], prediction: Expr | None = None
    ) -> None:
        self.written, self.is_in_residual = expression, prediction is None
        self._prediction = prediction
        if prediction is None:
            composed = expression.xreplace({P: Y - R})
        else:
            composed = with_stable_logs(expression.xreplace({P: prediction, R: Y - prediction}))
        self.value = _against_zero(composed)
        self.arguments = [R, Y, *map(symbol, names)]

    @cached_property
    def slope(self) -> Expr:
        return _against_zero(derivative(self.value, R))

    @cached_property
    def curvature(self) -> Expr:
        return derivative(self.slope, R)

    @cached_property
    def uses_y(self) -> bool:
        return bool(self.value.has(Y))

    @cached_property
    def is_polygonal(self) -> bool:
        """Whether it is straight between its breakpoints."""
        return bool(self.curvature == 0)

    @cached_property
    def is_parabolic(self) -> bool:
        return not (self.is_polygonal or self.joins or self.curvature.has(R))

    @cached_property
    def joins(self) -> list[Expr]:
        if self._prediction is None:
            return breakpoints(self.value, R)
        in_p = breakpoints(_against_zero(self.written.xreplace({R: Y - P})), P)
        found = (root for at in in_p for root in inverses(self._prediction, at, R))
        return [root for root in found if not root.has(*UNREAL)]

    @cached_property
    def value_code(self) -> Code:
        return self._compile(self._fenced)

    @cached_property
    def slope_code(self) -> Code:
        return self._compile(self._fenced, self.slope)

    @cached_property
    def curvature_code(self) -> Code:
        return self._compile(self.curvature)

    @cached_property
    def joins_code(self) -> Code:
        """Each breakpoint, followed by the size of the numbers whose rounding blurs it."""
        blur = 1 if not self.is_in_residual else Y**2 if self.uses_y else 0
        sizes = [sum(term**2 for term in sp.Add.make_args(at)) + blur for at in self.joins]
        return self._compile(*(e for pair in zip(self.joins, sizes, strict=True) for e in pair))

    @cached_property
    def _fenced(self) -> Expr:
        """The value, made infinite beyond any pole: r^2/p is meant for p on y's side of zero."""
        powers = (power for power in self.value.atoms(sp.Pow) if power.exp.is_negative)
        poles = [power.base for power in powers if power.base.has(R) and not power.base.is_positive]
        sides = (AtLeast(pole * pole.xreplace({R: sp.S.Zero}), 0) for pole in poles)
        return self.value - sp.Add(*map(sp.log, sides))

    def _compile(self, *results: Expr) -> Code:
        return as_function(as_source(self.arguments, results))


class Curve:
    """A cost on given rows: each method maps their arguments to one number a row."""

    def __init__(self, cost: Cost, y: Any, values: Sequence[Any]) -> None:
        self.cost = cost
        self._given = (y, *values)

    def value(self, r: np.ndarray) -> np.ndarray:
        return _like(r, self.cost.value_code(r, *self._given)[0])

    def value_and_slope(self, r: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        value, slope = self.cost.slope_code(r, *self._given)
        return _like(r, value), _like(r, slope)

    def curvature(self, r: np.ndarray) -> np.ndarray:
        return _like(r, self.cost.curvature_code(r, *self._given)[0])

    def joins(self) -> list[tuple[Any, Any]]:
        """Each breakpoint, with a distance from it that is just clear of rounding."""
        found = self.cost.joins_code(0.0, *self._given) if self.cost.joins else ()
        pairs = zip(found[::2], found[1::2], strict=True)
        return [(np.asarray(at, float), 1e-13 * np.sqrt(size) + 1e-100) for at, size in pairs]


def _like(r: np.ndarray, result: Any) -> np.ndarray:
    shape = getattr(result, "shape", ())
    if shape == r.shape:
        return result
    return np.full(np.broadcast_shapes(shape, r.shape), result)


def _against_zero(expression: Expr) -> Expr:
    """Write a > b as a - b > 0, so that terms on both sides cancel exactly."""
    for kind in (Above, AtLeast):
        expression = expression.replace(
            kind, lambda a, b, kind=kind: kind(a, b) if b.is_number else kind(a - b, 0)
        )
    return expression
