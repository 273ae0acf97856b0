"""A formula's text -> a SymPy expression."""

import ast
from functools import lru_cache, reduce
from itertools import pairwise

import numpy as np
import sympy as sp

from anyloss.errors import InputError
from anyloss.formula import operations as op
from anyloss.formula.functions import CONSTANTS, NUMPY, function_named
from anyloss.formula.operations import Expr
from anyloss.formula.syntax import MAX_DEPTH, excerpt, is_sum, parse, terms_of

MAX_WORK = 50_000

_COMPARISONS = {
    ast.Gt: "greater",
    ast.GtE: "greater_equal",
    ast.Lt: "less",
    ast.LtE: "less_equal",
    ast.Eq: "equal",
    ast.NotEq: "not_equal",
}


def read(text: str, variables: tuple[str, ...] = (), suggestions: tuple[str, ...] = ()) -> Expr:
    """The expression that `text` stands for.

    `variables` are names known to be values, even if spelled like a constant or followed by a
    bracket. `suggestions` are further words to offer when a function's name is mistyped.

    >>> read("3x(x + 1)", ("x",))
    3*x*(x + 1)
    """

    def convert(node: ast.expr) -> Expr:
        expression = build(node)
        try:
            depth, _, work = _bulk(expression)
        except RecursionError:
            depth = work = MAX_WORK
        if depth > 2 * MAX_DEPTH or work > MAX_WORK:
            raise InputError(
                f"The formula {excerpt(text)} is past the limit of what can be differentiated."
            )
        return expression

    def build(node: ast.expr) -> Expr:
        if is_sum(node):
            return op.add(*(sign * convert(term) for sign, term in terms_of(node)))
        match node:
            case ast.Constant(float(value)):
                return op.number(value)
            case ast.Name(name) if name in CONSTANTS and name not in variables:
                return op.number(CONSTANTS[name])
            case ast.Name(name):
                return op.symbol(name)
            case ast.UnaryOp(ast.USub(), operand):
                return -convert(operand)
            case ast.UnaryOp(ast.UAdd(), operand):
                return convert(operand)
            case ast.UnaryOp(ast.Not(), operand):
                return op.negation(convert(operand))
            case ast.BinOp(left, ast.Mult(), right):
                return convert(left) * convert(right)
            case ast.BinOp(left, ast.Div(), ast.Call(ast.Name(name))) if is_variable(name):
                raise InputError(f"Add a * or brackets after /{name} in {excerpt(text)}.")
            case ast.BinOp(left, ast.Div(), right):
                return convert(left) / convert(right)
            case ast.BinOp(ast.Call(ast.Name(name), [base]), ast.Pow(), to) if is_variable(name):
                return convert(ast.Name(name)) * call("pow", [convert(base), convert(to)])
            case ast.BinOp(left, ast.Pow(), right):
                return call("pow", [convert(left), convert(right)])
            case ast.BoolOp(kind, values):
                combine = op.both if isinstance(kind, ast.And) else op.either
                return reduce(combine, map(convert, values))
            case ast.Compare(left, kinds, others):
                pairs = zip(kinds, pairwise(map(convert, [left, *others])), strict=True)
                return reduce(
                    op.both, (op.COMPARISONS[_COMPARISONS[type(k)]](*pair) for k, pair in pairs)
                )
            case ast.IfExp(condition, then, otherwise):
                return call("where", [convert(part) for part in (condition, then, otherwise)])
            case ast.Call(ast.Name(name), [factor], []) if is_variable(name):
                return convert(ast.Name(name)) * convert(factor)
            case ast.Call(ast.Name(name), arguments, keywords):
                function = function_named(name, len(arguments) + len(keywords), suggestions)
                if keywords:
                    raise InputError(f"{name}() takes its arguments without names.")
                return call(function, [convert(argument) for argument in arguments])
        raise InputError(f"The formula {excerpt(text)} must be one arithmetic expression.")

    def is_variable(name: str) -> bool:
        return name in variables or len(name) == 1

    return real(convert(parse(text)), excerpt(text))


@lru_cache(maxsize=4096)
def _bulk(expression: Expr) -> tuple[int, int, int]:
    """Depth, size, and about the size of the second derivative, in which a product of k factors
    appears k^2 times."""
    depths, sizes, works = zip((0, 1, 0), *map(_bulk, expression.args), strict=True)
    factors = sum(not part.is_Atom for part in expression.args) if expression.is_Mul else 1
    return max(depths) + 1, sum(sizes), sum(works) + max(factors, 1) ** 2 * sum(sizes)


def call(name: str, arguments: list[Expr]) -> Expr:
    """Apply a function. Constants are worked out in floating point, which bounds the work."""
    if all(argument.is_Number for argument in arguments):
        with np.errstate(all="ignore"):
            return op.number(float(NUMPY[name](*map(float, arguments))))
    return op.FUNCTIONS[name](*arguments)


def real(expression: Expr, description: str) -> Expr:
    """The expression, unless it holds something that floating point cannot."""
    if expression.has(*op.UNREAL):
        raise InputError(f"The formula {description} divides by zero or is not a real number.")
    for constant in expression.atoms(sp.Number):
        op.number(float(constant))
    return expression
