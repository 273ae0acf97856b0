"""A Python function -> a SymPy expression, by calling it with values that record what is done."""

import math
import numbers
import operator
from collections.abc import Callable
from typing import Any

import numpy as np
import sympy as sp
from numpy.lib.mixins import NDArrayOperatorsMixin

from anyloss.formula import operations as op
from anyloss.formula.functions import ALIASES
from anyloss.formula.operations import Expr
from anyloss.formula.reading import call, real

MAX_BRANCHES = 64
MAX_OPERATIONS = 5000
MAX_SIZE = 20_000
_MANY_ROWS = 1024
_COMBINES_ROWS = "it combines rows, and a loss is the cost of one row"

_UFUNCS: dict[str, Callable[..., Expr]] = {
    "add": op.add,
    "subtract": lambda a, b: op.add(a, -b),
    "multiply": operator.mul,
    "divide": operator.truediv,
    "negative": operator.neg,
    "positive": operator.pos,
    "reciprocal": lambda u: 1 / u,
    "float_power": op.power,
    "logaddexp": lambda a, b: a + op.Softplus(b - a),
    **dict.fromkeys(["logical_and", "bitwise_and"], op.both),
    **dict.fromkeys(["logical_or", "bitwise_or"], op.either),
    **dict.fromkeys(["logical_not", "invert"], op.negation),
    **op.COMPARISONS,
}


class Untraceable(TypeError):
    """The function does something that no formula can."""


class Total(op.Operation):
    """A mean over the rows."""


class _Call:
    """One call of the function: the answers given to its `if` statements, and the work done.

    The arguments stand for this many `rows`, and `counts_rows` says whether that came to matter.
    """

    def __init__(self, planned: list[bool], rows: int) -> None:
        self.planned = planned
        self.rows, self.counts_rows = rows, False
        self.answers: dict[Expr, bool] = {}
        self.operations = 0

    def answer(self, condition: Expr) -> bool:
        if condition not in self.answers:
            asked = len(self.answers)
            if asked >= MAX_BRANCHES:
                raise Untraceable("it has too many branches")
            self.answers[condition] = self.planned[asked] if asked < len(self.planned) else True
        return self.answers[condition]


class Traced(NDArrayOperatorsMixin):
    """Stands in for a number, or for one row's value of an array."""

    # As for a number, `a += b` makes a new value.
    __iadd__, __isub__ = NDArrayOperatorsMixin.__add__, NDArrayOperatorsMixin.__sub__
    __imul__, __itruediv__ = NDArrayOperatorsMixin.__mul__, NDArrayOperatorsMixin.__truediv__
    __iand__, __ior__ = NDArrayOperatorsMixin.__and__, NDArrayOperatorsMixin.__or__
    __ipow__ = NDArrayOperatorsMixin.__pow__

    def __init__(self, expression: Expr, during: _Call, nodes: int = 1) -> None:
        self.expression = expression
        self.during = during
        self.nodes = nodes  # a loop that uses its last result twice doubles this at every turn

    def _apply(self, name: str, *operands: Any) -> "Traced":
        self.during.operations += 1
        nodes = 1 + sum(operand.nodes for operand in operands if isinstance(operand, Traced))
        if self.during.operations > MAX_OPERATIONS or nodes > MAX_SIZE:
            raise Untraceable("it does too much work")
        arguments = [_expression(operand) for operand in operands]
        name = ALIASES.get(name, name)
        if name in _UFUNCS:
            return Traced(_UFUNCS[name](*arguments), self.during, nodes)
        if name in op.FUNCTIONS:
            return Traced(call(name, arguments), self.during, nodes)
        raise Untraceable(f"it uses {name}, which formulas do not have")

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        if method != "__call__":
            raise Untraceable(f"it uses {ufunc.__name__}.{method}")
        if np.issubdtype(options.get("dtype") or float, np.floating):
            options.pop("dtype", None)
        # Ignoring `where`, or an `out` that others hold too, would trace some other function.
        arrays = [item for item in options.get("out", ()) if isinstance(item, np.ndarray)]
        if len(options) > len(arrays):
            raise Untraceable(f"it passes named arguments to {ufunc.__name__}")
        if any(np.ndim(item) for item in inputs if not isinstance(item, Traced)):
            each = np.frompyfunc(lambda *items: self._apply(ufunc.__name__, *items), ufunc.nin, 1)
            return each(*(np.asarray(item, dtype=object) for item in inputs), **options)
        return self._apply(ufunc.__name__, *inputs)

    def __array_function__(self, function: Any, types: Any, args: Any, options: Any) -> Any:
        if options:
            raise Untraceable(f"it passes named arguments to {function.__name__}")
        if function in _OF_ALL_ROWS:
            return _OF_ALL_ROWS[function](*args)
        if function is np.clip:
            return Traced(_expression(args[0]), self.during, self.nodes).clip(*args[1:])
        return self._apply(function.__name__, *args)

    def clip(self, low: Any, high: Any = None) -> "Traced":
        if low is None or high is None:
            return self._apply("min", self, high) if low is None else self._apply("max", self, low)
        return self._apply("clip", self, low, high)

    def mean(self) -> "Traced":
        return Traced(Total(self.expression), self.during, self.nodes)

    def sum(self) -> "Traced":
        return self.mean() * len(self)

    def max(self, *axis: Any) -> "Traced":
        raise Untraceable(f"{_COMBINES_ROWS} (within a row, use np.maximum or np.minimum)")

    min = max

    def __len__(self) -> int:
        self.during.counts_rows = True
        return self.during.rows

    size = property(len)
    shape = property(lambda self: (len(self),))

    def __getattr__(self, name: str) -> Callable[..., "Traced"]:
        # NumPy applies np.exp to an array of objects by calling each one's method `exp`.
        if ALIASES.get(name, name) not in op.FUNCTIONS:
            raise AttributeError(name)
        return lambda *others: self._apply(name, self, *others)

    def __bool__(self) -> bool:
        return self.during.answer(op.truth(self.expression))

    def __float__(self) -> float:
        raise Untraceable("it needs a plain number, as `math` functions do (use NumPy's)")


_OF_ALL_ROWS: dict[Any, Callable[..., Any]] = {
    **dict.fromkeys([np.mean, np.average], Traced.mean),
    **dict.fromkeys([np.max, np.amax, np.min, np.amin], Traced.max),
    np.sum: Traced.sum,
    np.size: len,
}


def trace(function: Callable[..., Any], *arguments: Expr | list[Expr]) -> Expr:
    """What `function` computes from symbols, or from lists of symbols passed as arrays.

    The function is called once for each way through its `if` statements.

    >>> trace(lambda r: r**2 if r > 0 else -3 * r, op.symbol("r"))
    Where(Above(r, 0), r**2, -3*r)
    """
    one, counts_rows = _traced(function, arguments, 1)
    # A sum and a mean are alike for one row. Mixed, they weigh differently as the rows grow.
    if counts_rows and not _in_proportion(one, _traced(function, arguments, _MANY_ROWS)[0]):
        raise Untraceable(_COMBINES_ROWS)
    return one


def _traced(
    function: Callable[..., Any], arguments: tuple[Expr | list[Expr], ...], rows: int
) -> tuple[Expr, bool]:
    """The expression for this many rows, and whether their number played a part."""
    calls: list[_Call] = []

    def explore(planned: list[bool]) -> Expr:
        if len(calls) == MAX_BRANCHES:
            raise Untraceable("it has too many branches")
        calls.append(during := _Call(planned, rows))
        result = _expression(function(*(_stand_in(item, during) for item in arguments)))
        answers = list(during.answers.values())
        for asked, condition in reversed(list(enumerate(during.answers))[len(planned) :]):
            result = op.Where(condition, result, explore([*answers[:asked], False]))
        return result

    try:
        expression = _without_total(real(explore([]), "traced from the function"))
    except Untraceable:
        raise
    except Exception as error:
        raise Untraceable(f"it raised {type(error).__name__}: {error}") from error
    return expression, any(each.counts_rows for each in calls)


def _in_proportion(first: Expr, second: Expr) -> bool:
    """Whether one is a positive multiple of the other, give or take a constant."""
    one, other = (sp.expand_mul(each).as_coefficients_dict() for each in (first, second))
    terms = {*one, *other} - {1}
    ratios = [float(other[term] / one[term]) if one[term] else 0.0 for term in terms]
    return all(ratio > 0 and math.isclose(ratio, ratios[0]) for ratio in ratios)


def _stand_in(argument: Expr | list[Expr], during: _Call) -> Any:
    if isinstance(argument, list):
        return np.array([Traced(item, during) for item in argument], dtype=object)
    return Traced(argument, during)


def _expression(value: Any) -> Expr:
    if isinstance(value, np.ndarray) and value.size == 1:
        value = value.item()
    if isinstance(value, Traced):
        return value.expression
    if isinstance(value, numbers.Real | np.bool_):
        return op.number(float(value))
    raise Untraceable(f"it uses a {type(value).__name__} where one number is needed")


def _without_total(expression: Expr) -> Expr:
    """A loss may be written as its mean over the rows, but nothing may be done to that mean."""
    for term in sp.Add.make_args(expression) if expression.has(Total) else ():
        total = term.as_coeff_Mul()[1]
        if total != 1 and (not isinstance(total, Total) or total.args[0].has(Total)):
            raise Untraceable(_COMBINES_ROWS)
    return expression.replace(Total, lambda inner: inner)
