"""A SymPy expression -> text that reads back the same, or code that computes it."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import sympy as sp
from sympy.printing.str import StrPrinter

from anyloss.formula import normal
from anyloss.formula.functions import NUMPY
from anyloss.formula.operations import Abs, Clip, Condition, Expr, Log1p, Softplus
from anyloss.formula.syntax import quote


class _TextPrinter(StrPrinter):
    def _print_Symbol(self, symbol: Expr) -> str:
        return quote(symbol.name).replace("**", "\0")

    def _print_Float(self, number: Expr) -> str:
        return repr(float(number))

    def _print_Exp1(self, number: Expr) -> str:
        return "exp(1)"

    def _print_Function(self, call: Expr) -> str:
        if isinstance(call, Condition):
            return "(" + self.stringify(call.args, f" {call.sign} ") + ")"
        return f"{type(call).__name__.lower()}({self.stringify(call.args, ', ')})"


class _CodePrinter(_TextPrinter):
    def _print_Integer(self, number: Expr) -> str:
        return repr(float(number))

    _print_Rational = _print_Integer

    def _print_Pow(self, power: Expr, rational: bool = False) -> str:
        base, exponent = power.args
        if exponent.is_Integer and 2 <= abs(exponent) <= 8:
            # NumPy's general power is many times slower than multiplying.
            code = f"integer_power({self._print(base)}, {abs(exponent)})"
            return code if exponent > 0 else f"(1.0/{code})"
        return str(super()._print_Pow(power))

    def _print_Function(self, call: Expr) -> str:
        code = super()._print_Function(call)
        return f"(1.0*{code})" if isinstance(call, Condition) else code

    def _print_Where(self, call: Expr) -> str:
        condition, *pieces = call.args
        test = _TextPrinter._print_Function(self, condition)
        return f"where({test}, {self.stringify(pieces, ', ')})"


def integer_power(base: Any, exponent: int) -> Any:
    result = base * base
    for _ in range(exponent - 2):
        result = result * base
    return result


ARRAY_FUNCTIONS: dict[str, Any] = {
    **NUMPY,
    "max": np.maximum,
    "min": np.minimum,
    "clip": lambda u, low, high: np.asarray(u).clip(low, high),  # np.clip has slow wrappers
    "integer_power": integer_power,
    "invmills": normal.invmills,
    "invmillsgap": normal.invmillsgap,
}


def as_text(expression: Expr) -> str:
    """The expression as a user would type it."""
    return str(_TextPrinter().doprint(expression)).replace("**", "^").replace("\0", "**")


def as_source(arguments: Sequence[Expr], results: Sequence[Expr]) -> str:
    """Python source of a function `formula` that returns the results as a tuple.

    Every name in it is made here, so no user text reaches the source.
    """
    names = {argument: sp.Symbol(f"a{i}", real=True) for i, argument in enumerate(arguments)}
    renamed = [sp.sympify(result, strict=True).xreplace(names) for result in results]
    renamed = [result.replace(Softplus, _softplus_in_parts) for result in renamed]
    shared, reduced = sp.cse(renamed, sp.numbered_symbols("t"), order="none")
    # A condition is cheap, and `where` needs it as a comparison rather than as 0 and 1.
    conditions: dict[Expr, Expr] = {}
    printer = _CodePrinter({"order": "none"})
    lines = [f"def formula({', '.join(map(str, names.values()))}):"]
    for name, value in shared:
        value = value.xreplace(conditions)
        if isinstance(value, Condition):
            conditions[name] = value
        else:
            lines.append(f"    {name} = {printer.doprint(value)}")
    printed = [printer.doprint(result.xreplace(conditions)) for result in reduced]
    return "\n".join([*lines, f"    return ({''.join(code + ', ' for code in printed)})\n"])


def _softplus_in_parts(u: Expr) -> Expr:
    """So that softplus(u) and softplus(-u), which logistic loss has both of, share their work."""
    size = Abs(-u if u.could_extract_minus_sign() else u)
    return Clip(u, 0, sp.oo) + Log1p(sp.exp(-size))


def as_function(
    source: str, functions: Mapping[str, Callable[..., Any]] = ARRAY_FUNCTIONS
) -> Callable[..., tuple[Any, ...]]:
    """The function that `as_source` printed, calling the given implementations."""
    namespace: dict[str, Any] = {**functions, "pi": np.pi, "inf": np.inf, "oo": np.inf}
    namespace |= dict.fromkeys(["nan", "zoo", "I"], np.nan)  # a derivative may hold these
    exec(source, namespace)
    return namespace["formula"]
