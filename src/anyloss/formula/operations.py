"""The symbolic form of each operation that a formula may use.

SymPy's own Abs, Max and Piecewise are slow to build and print as slow array code, and their
derivatives hold delta functions. The classes here differentiate piece by piece; what happens at
the joins is measured separately, from `switches`.
"""

import math
from collections.abc import Callable
from functools import reduce
from typing import Any

import sympy as sp

from anyloss.errors import InputError

MAX_EXPONENT = 1000
UNREAL = (sp.zoo, sp.nan, sp.oo, -sp.oo, sp.I, sp.AccumBounds)

Expr = Any  # SymPy carries no type annotations


class Operation(sp.Function):
    """A real function that prints as its class name in lower case."""

    is_real = True


class Joined(Operation):
    """An operation made of pieces."""

    def switches(self) -> list[Expr]:
        """Expressions that are zero where one piece gives way to another."""
        return [self.args[0] - other for other in self.args[1:]] or [self.args[0]]

    def pieces(self) -> list[Expr]:
        return list(self.args)


class Condition(Joined):
    """One where a comparison holds, and zero elsewhere."""

    sign: str

    @classmethod
    def eval(cls, a: Expr, b: Expr) -> Expr:
        if all(side.is_Number and side.is_finite for side in (a, b)):
            return sp.Integer(bool(sp.Rel(a - b, 0, cls.sign)))
        return None

    def _eval_derivative(self, symbol: Expr) -> Expr:
        return sp.S.Zero

    def pieces(self) -> list[Expr]:
        return [sp.S.Zero, sp.S.One]


class Above(Condition):
    sign = ">"


class AtLeast(Condition):
    sign = ">="


class Equal(Condition):
    sign = "=="


class Where(Joined):
    @classmethod
    def eval(cls, condition: Expr, then: Expr, otherwise: Expr) -> Expr:
        if then == otherwise or condition.is_number:
            return then if condition != 0 else otherwise
        return None

    def _eval_derivative(self, symbol: Expr) -> Expr:
        condition, then, otherwise = self.args
        return Where(condition, then.diff(symbol), otherwise.diff(symbol))

    def switches(self) -> list[Expr]:
        return []

    def pieces(self) -> list[Expr]:
        return list(self.args[1:])


class Sign(Joined):
    def _eval_derivative(self, symbol: Expr) -> Expr:
        return sp.S.Zero

    def pieces(self) -> list[Expr]:
        return [sp.S.NegativeOne, sp.S.One]


class Abs(Joined):
    def fdiff(self, argindex: int = 1) -> Expr:
        return Sign(self.args[0])

    def _eval_power(self, exponent: Expr) -> Expr:
        return self.args[0] ** exponent if exponent.is_even else None

    def pieces(self) -> list[Expr]:
        return [self.args[0], -self.args[0]]


class Max(Joined):
    def _eval_derivative(self, symbol: Expr) -> Expr:
        a, b = self.args
        return Where(Above(a, b), a.diff(symbol), b.diff(symbol))


class Min(Joined):
    def _eval_derivative(self, symbol: Expr) -> Expr:
        a, b = self.args
        return Where(Above(b, a), a.diff(symbol), b.diff(symbol))


class Clip(Joined):
    def fdiff(self, argindex: int = 1) -> Expr:
        u, low, high = self.args
        return [Equal(self, u), Above(low, u), Above(u, high)][argindex - 1]


class LogCosh(Operation):
    def fdiff(self, argindex: int = 1) -> Expr:
        return sp.tanh(self.args[0])


class Softplus(Operation):
    def fdiff(self, argindex: int = 1) -> Expr:
        return Sigmoid(self.args[0])


class Sigmoid(Operation):
    def fdiff(self, argindex: int = 1) -> Expr:
        return self * Sigmoid(-self.args[0])


class Log1p(Operation):
    def fdiff(self, argindex: int = 1) -> Expr:
        return 1 / (1 + self.args[0])


class Expm1(Operation):
    def fdiff(self, argindex: int = 1) -> Expr:
        return sp.exp(self.args[0])


class Sqrt1pm1(Operation):
    def fdiff(self, argindex: int = 1) -> Expr:
        return 1 / (2 * sp.sqrt(1 + self.args[0]))


class XLogY(Operation):
    def _eval_derivative(self, symbol: Expr) -> Expr:
        a, b = self.args
        return a.diff(symbol) * sp.log(b) + a * b.diff(symbol) / b


class NormCdf(Operation):
    def fdiff(self, argindex: int = 1) -> Expr:
        return sp.exp(-(self.args[0] ** 2) / 2) / math.sqrt(2 * math.pi)


class NormLogCdf(Operation):
    def fdiff(self, argindex: int = 1) -> Expr:
        return InvMills(self.args[0])


class InvMills(Operation):
    def fdiff(self, argindex: int = 1) -> Expr:
        return -self * InvMillsGap(self.args[0])


class InvMillsGap(Operation):
    def fdiff(self, argindex: int = 1) -> Expr:
        return 1 - self * InvMills(self.args[0])


def symbol(name: str) -> Expr:
    return sp.Symbol(name, real=True)


def number(value: float) -> Expr:
    """Short binary fractions stay exact, so that r^2 and u^0.5 simplify."""
    if not math.isfinite(value):
        raise InputError("A constant in the formula is undefined or past the limit of 1e308.")
    exact = abs(value) <= 2**20 and (value * 64).is_integer()
    return sp.Rational(value) if exact else sp.Float(value)


def power(base: Expr, exponent: Expr) -> Expr:
    if exponent.is_Number and not abs(float(exponent)) <= MAX_EXPONENT:
        raise InputError(f"An exponent in the formula is too large; the limit is {MAX_EXPONENT}.")
    if base == sp.Float(math.e):
        return exp(exponent)
    if base.is_Pow and base.exp.is_even and not exponent.is_integer:
        return power(Abs(base.base), base.exp * exponent)  # SymPy would doubt that the base is real
    result = base**exponent
    # SymPy multiplies out exact factors, and a tower of powers would make them endless.
    factor, rest = result.as_coeff_Mul()
    return (number(float(factor)) * rest).replace(sp.Abs, Abs)


def log(u: Expr) -> Expr:
    """The logarithm, in a form that neither overflows nor cancels."""
    if isinstance(u, sp.cosh):
        return LogCosh(*u.args)
    if isinstance(u, Sigmoid):
        return -Softplus(-u.args[0])
    if isinstance(1 - u, Sigmoid):
        return -Softplus((1 - u).args[0])
    if isinstance(u, NormCdf):
        return NormLogCdf(u.args[0])
    if isinstance(1 - u, NormCdf):
        return NormLogCdf(-(1 - u).args[0])
    terms = sp.Add.make_args(u)
    exponents = [term.exp if isinstance(term, sp.exp) else sp.S.Zero for term in terms]
    if len(terms) == 2 and all(isinstance(term, sp.exp) or term == 1 for term in terms):
        return exponents[0] + Softplus(exponents[1] - exponents[0])
    return Log1p(u - 1) if len(terms) > 1 and sp.S.One in terms else sp.log(u)


def xlogy(a: Expr, b: Expr) -> Expr:
    """A plain product if the logarithm is always finite, as that of an exponential is."""
    return XLogY(a, b) if isinstance(logarithm := log(b), sp.log | Log1p) else a * logarithm


def with_stable_logs(expression: Expr) -> Expr:
    """After a substitution, which may have put something new inside a logarithm."""
    expression = expression.replace(Log1p, lambda u: log(1 + u)).replace(sp.log, log)
    return expression.replace(XLogY, xlogy)


def exp(u: Expr) -> Expr:
    """SymPy turns exp(a * log(b)) into a power, which must be one of ours."""
    result = sp.exp(u)
    return result.replace(sp.Abs, Abs)


def add(*terms: Expr) -> Expr:
    """A sum, with exp(u) - 1 and sqrt(1 + u) - 1 in forms that do not cancel."""
    total = sp.Add(*terms)
    constant, rest = total.as_coeff_add()
    for term in rest if constant == -1 else ():
        if isinstance(term, sp.exp):
            return total + 1 - term + Expm1(term.exp)
        if term.is_Pow and term.exp == sp.S.Half and sp.S.One in sp.Add.make_args(term.base):
            return total + 1 - term + Sqrt1pm1(term.base - 1)
    return total


def truth(u: Expr) -> Expr:
    """An expression as a condition: it holds where it is not zero."""
    return u if isinstance(u, Condition) else Above(abs(u) if u.is_Number else Abs(u), 0)


def both(a: Expr, b: Expr) -> Expr:
    return Above(truth(a) * truth(b), sp.S.Half)


def either(a: Expr, b: Expr) -> Expr:
    return Above(truth(a) + truth(b), sp.S.Half)


def negation(a: Expr) -> Expr:
    return Above(sp.S.Half, truth(a))


FUNCTIONS: dict[str, Callable[..., Expr]] = {
    **{kind.__name__.lower(): kind for kind in (Abs, Sign, Clip, LogCosh, Softplus, Sigmoid)},
    **{kind.__name__.lower(): kind for kind in (Expm1, Sqrt1pm1, NormCdf, NormLogCdf)},
    **{name: getattr(sp, name) for name in ("sin", "cos", "tan", "asin", "acos", "atan")},
    **{name: getattr(sp, name) for name in ("sinh", "cosh", "tanh", "asinh")},
    "max": lambda *values: reduce(Max, values),
    "min": lambda *values: reduce(Min, values),
    "where": lambda condition, then, otherwise: Where(truth(condition), then, otherwise),
    "pow": power,
    "square": lambda u: u**2,
    "sqrt": lambda u: power(u, sp.S.Half),
    "hypot": lambda a, b: power(a**2 + b**2, sp.S.Half),
    "exp": exp,
    "log": log,
    "xlogy": xlogy,
    "log1p": lambda u: log(1 + u) if u.has(Sigmoid, NormCdf) else Log1p(u),
    "log2": lambda u: log(u) / math.log(2),
    "log10": lambda u: log(u) / math.log(10),
}
COMPARISONS: dict[str, Callable[[Expr, Expr], Expr]] = {
    "greater": Above,
    "greater_equal": AtLeast,
    "less": lambda a, b: Above(b, a),
    "less_equal": lambda a, b: AtLeast(b, a),
    "equal": Equal,
    "not_equal": lambda a, b: negation(Equal(a, b)),
}
