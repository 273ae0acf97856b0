"""Feature formulas: `log(area)`, `category(hour)`, `area * city`, `smooth(age)`, `offset(x)`."""

import ast
import operator
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import reduce
from typing import Any

import numpy as np

from anyloss.columns import Column, Meaning, Names
from anyloss.errors import InputError
from anyloss.formula.functions import CONSTANTS, NUMPY, function_named
from anyloss.formula.syntax import excerpt, is_sum, names_in, parse, quote, terms_of
from anyloss.terms.smooth_options import shape_of, with_directions_as_keywords
from anyloss.terms.smooths import Shape

_OPERATORS: dict[type, Callable[..., Any]] = {
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.Pow: operator.pow,
    ast.UAdd: operator.pos,
    ast.USub: operator.neg,
    ast.Not: np.logical_not,
    ast.And: np.logical_and,
    ast.Or: np.logical_or,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
}


def _whole(days: np.ndarray, unit: str) -> np.ndarray:
    """Whole months or years since 1970."""
    dates = np.floor(np.nan_to_num(days)).astype("datetime64[D]")
    return dates.astype(f"datetime64[{unit}]").astype(float)


_DATE_PARTS: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "year": lambda days: _whole(days, "Y") + 1970,
    "month": lambda days: _whole(days, "M") % 12 + 1,
    "weekday": lambda days: (np.floor(days) + 3) % 7 + 1,  # Monday is 1; 1970 began on a Thursday
    "hour": lambda days: np.round(days * 86_400) // 3600 % 24,
}
_OF_LEVELS = ("category", "pooled")
_CATEGORIES = (*_OF_LEVELS, "month", "weekday", "hour")
# A level is any text, so it is taken out before the rest is parsed.
_BASE = re.compile(r""",\s*base\s*=\s*(?:"([^"]*)"|'([^']*)'|`([^`]*)`|([^()]*))\s*\)""")


@dataclass(frozen=True)
class Factor:
    """A column, or a formula of columns, that a feature multiplies. A category may say which level
    is its `base`, or be pooled. A smooth has `arguments` and a `shape`."""

    label: str
    tree: ast.expr
    inputs: tuple[str, ...]
    is_category: bool
    base: str | None = None
    is_pooled: bool = False
    arguments: tuple["Factor", ...] = ()
    shape: Shape = field(default_factory=Shape)

    @property
    def is_number(self) -> bool:
        return not (self.is_category or self.arguments)

    def values(self, columns: Mapping[str, Column]) -> Column:
        if isinstance(self.tree, ast.Name) and self.inputs:
            return columns[self.tree.id]
        numbers = {name: np.asarray(columns[name], float) for name in self.inputs}
        with np.errstate(all="ignore"):
            result = _evaluate(self.tree, CONSTANTS | numbers)
        # A comparison would turn a missing value into a plain "no".
        gaps = np.any([np.isnan(column) for column in numbers.values()], axis=0)
        return np.where(gaps, np.nan, result)


@dataclass(frozen=True)
class Feature:
    """One entry of `features`, with its names matched to the table's columns. One that
    `is_tentative` comes from `smooth(.)`, and is a smooth only if its column turns out to suit."""

    text: str
    tree: ast.expr
    inputs: tuple[str, ...]
    is_tentative: bool = False

    @classmethod
    def call(cls, function: str, name: str, options: str = "") -> "Feature":
        return cls.read(f"{function}({quote(name)}{options})", Names([name]))

    @classmethod
    def column(cls, name: str) -> "Feature":
        return cls(name, ast.Name(name), (name,))

    @classmethod
    def read(cls, text: str, names: Names) -> "Feature":
        """Read a column's name or, failing that, a formula."""
        if (name := names.get(text)) is not None:
            return cls.column(name)
        try:
            tree = _parse_with_bases(text)
        except InputError as error:
            raise InputError(f"There is no column {excerpt(text)}. {error}") from None
        with_directions_as_keywords(tree, names)
        inputs = set()
        called = {id(node.func) for node in ast.walk(tree) if isinstance(node, ast.Call)}
        for node in ast.walk(tree):
            if not isinstance(node, ast.Name) or id(node) in called:
                continue
            if node.id not in CONSTANTS or names.get(node.id) == node.id:
                node.id = names.find(node.id)
                inputs.add(node.id)
        if not inputs:
            raise InputError(f"The feature {excerpt(text)} uses no column.")
        if any(map(_overflows, ast.walk(tree))):
            raise InputError(f"A constant in {excerpt(text)} is too large; the limit is 1e308.")
        return cls(text.strip(), tree, tuple(sorted(inputs)))

    @property
    def is_offset(self) -> bool:
        return _called(self.tree) == "offset"

    def computed_from(self) -> set[str]:
        """The columns that enter arithmetic, and so cannot be categories."""
        trees = (_inside_category(tree) for tree in _multiplied(self.tree))
        formulas = (tree for tree in trees if not isinstance(tree, ast.Name))
        return {name for tree in formulas for name in names_in(tree)} & set(self.inputs)

    def as_categories(self) -> set[str]:
        """The columns that stand alone inside `category()` or `pooled()`."""
        calls = (tree for tree in _multiplied(self.tree) if isinstance(tree, ast.Call))
        return {tree.id for tree in map(_inside_category, calls) if isinstance(tree, ast.Name)}

    def factors(self, meanings: Mapping[str, Meaning]) -> tuple[Factor, ...]:
        """The feature as a product. It is taken apart only if it has a category or a smooth."""
        if isinstance(self.tree, ast.Name):
            name = self.tree.id
            return (Factor(name, self.tree, (name,), meanings[name].kind == "category"),)
        _check_calls(self, meanings)
        for name in sorted(self.computed_from()):
            if meanings[name].kind == "category":
                raise InputError(
                    f'The feature {excerpt(self.text)} needs numbers or dates, but "{name}" holds '
                    "text. Text can only stand alone or multiply another feature."
                )
        if isinstance(self.tree, ast.Call) and self.is_offset:
            formula = self.text[self.text.index("(") + 1 : self.text.rindex(")")].strip()
            return (Factor(formula, self.tree.args[0], self.inputs, False),)
        trees = list(_multiplied(self.tree))
        if not any(_is_category(tree, meanings) or _called(tree) == "smooth" for tree in trees):
            return (Factor(self.text, self.tree, self.inputs, False),)
        return tuple(self._factor(tree, _is_category(tree, meanings)) for tree in trees)

    def smoothed_or_pooled(self) -> set[str]:
        trees = (tree for tree in _multiplied(self.tree) if _called(tree) in ("smooth", "pooled"))
        return {name for tree in trees for name in names_in(tree)} & set(self.inputs)

    def _factor(self, tree: ast.expr, is_category: bool = False) -> Factor:
        inner = _inside_category(tree)
        inputs = tuple(name for name in names_in(inner) if name in self.inputs)
        if not (isinstance(tree, ast.Call) and _called(tree) == "smooth"):
            is_category &= bool(inputs)
            is_pooled = is_category and _called(tree) == "pooled"
            return Factor(_label(inner), inner, inputs, is_category, _base(tree), is_pooled)
        arguments = tuple(map(self._factor, tree.args))
        if not all(argument.inputs for argument in arguments):
            raise InputError(
                f"In the feature {excerpt(self.text)}, smooth() is given a constant. Its options "
                "go by name, as in k=20."
            )
        shape, options = shape_of(tree, self.text, _constant)
        label = f"smooth({', '.join([*(argument.label for argument in arguments), *options])})"
        return Factor(label, tree, inputs, False, arguments=arguments, shape=shape)


def displaced(features: Collection[Feature]) -> set[str]:
    """The columns that "." leaves out: those in an offset, a smooth or a pooled term, and those
    that are given a base."""
    names = {name for feature in features if feature.is_offset for name in feature.inputs}
    names.update(name for feature in features for name in feature.smoothed_or_pooled())
    return names | {name for f in features if _base(f.tree) for name in f.as_categories()}


def alone_in_category(features: Iterable[Feature]) -> set[str]:
    calls = (feature for feature in features if isinstance(feature.tree, ast.Call))
    return {name for feature in calls for name in feature.as_categories()}


def _parse_with_bases(text: str) -> ast.expr:
    """Each `base=` has its level as a constant."""
    levels: list[str] = []

    def numbered(found: re.Match[str]) -> str:
        levels.append("".join(found.groups("")).strip())
        return f", base={len(levels) - 1})"

    tree = parse(_BASE.sub(numbered, text))
    for node in ast.walk(tree):
        match node:
            case ast.keyword("base", ast.Constant(float(at))) if at < len(levels):
                node.value = ast.Constant(levels[int(at)])
    return tree


def _base(tree: ast.expr) -> str | None:
    match tree:
        case ast.Call(keywords=[ast.keyword("base", ast.Constant(str(level)))]):
            return level if _called(tree) == "category" else None
    return None


def _overflows(node: ast.AST) -> bool:
    """Whether this is a power of numbers, such as 9^9^9, that floating point cannot hold."""
    if not (isinstance(node, ast.BinOp) and isinstance(node.op, ast.Pow)):
        return False
    if any(isinstance(part, ast.Name | ast.Call) for part in ast.walk(node)):
        return False
    with np.errstate(all="ignore"):
        return bool(np.isinf(_evaluate(node, {})))


def _multiplied(tree: ast.expr) -> Iterator[ast.expr]:
    if isinstance(tree, ast.BinOp) and isinstance(tree.op, ast.Mult):
        yield from _multiplied(tree.left)
        yield from _multiplied(tree.right)
    else:
        yield tree


def _called(node: ast.AST) -> str | None:
    if isinstance(node, ast.Call) and isinstance(node.func, ast.Name):
        return node.func.id.lower()
    return None


def _inside_category(tree: ast.expr) -> ast.expr:
    if isinstance(tree, ast.Call) and _called(tree) in _OF_LEVELS and len(tree.args) == 1:
        return tree.args[0]
    return tree


def _is_category(tree: ast.expr, meanings: Mapping[str, Meaning]) -> bool:
    if isinstance(tree, ast.Name):
        return tree.id in meanings and meanings[tree.id].kind == "category"
    return _called(tree) in _CATEGORIES


def _label(tree: ast.expr) -> str:
    if isinstance(tree, ast.Name):
        return tree.id
    if sum(1 for _ in ast.walk(tree)) > 400:
        raise InputError(
            "A formula that forms or multiplies a category or a smooth is limited to 100 terms."
        )
    text = re.sub(r"\b(\d+)\.0\b", r"\1", ast.unparse(tree)).replace(" ** ", "^")
    return f"({text})" if is_sum(tree) or isinstance(tree, ast.Compare) else text


def _check_calls(feature: Feature, meanings: Mapping[str, Meaning]) -> None:
    """Find what is wrong with a formula before any row is read."""
    where = f"In the feature {excerpt(feature.text)},"
    outermost = [tree for tree in _multiplied(feature.tree) if tree is not _inside_category(tree)]
    for node in ast.walk(feature.tree):
        if not isinstance(node, ast.Call):
            continue
        name = _called(node)
        if name == "smooth":
            if [tree for tree in _multiplied(feature.tree) if _called(tree) == name] != [node]:
                raise InputError(
                    f"{where} smooth() can only stand alone, or multiply a category or a number. "
                    "For a surface, write smooth(x, y)."
                )
        elif name is None or (node.keywords and _base(node) is None):
            raise InputError(f"{where} a function is called in a way that is not known.")
        elif name in _OF_LEVELS:
            if not any(node is tree for tree in outermost):
                raise InputError(f"{where} {name}() takes one value, and can only multiply.")
        elif name == "offset":
            if node is not feature.tree or len(node.args) != 1:
                raise InputError(f"{where} offset() takes one value, and must stand alone.")
        elif name in _DATE_PARTS:
            used = [meanings[n].kind for arg in node.args for n in names_in(arg) if n in meanings]
            if "date" not in used or len(node.args) > 1:
                raise InputError(f"{where} {name}() takes one column of dates.")
        else:
            function_named(name, len(node.args), (*_OF_LEVELS, "smooth", "offset", *_DATE_PARTS))


def _constant(node: ast.expr) -> float:
    """NaN unless it is plain arithmetic on constants."""
    if any(isinstance(part, ast.Call) for part in ast.walk(node)) or {*names_in(node)} - {
        *CONSTANTS
    }:
        return np.nan
    with np.errstate(all="ignore"):
        return float(_evaluate(node, CONSTANTS))


def _evaluate(node: ast.expr, values: Mapping[str, Any]) -> np.ndarray:
    def at(child: ast.expr) -> np.ndarray:
        return _evaluate(child, values)

    result: Any
    match node:
        case ast.Constant(value=value):
            result = value
        case ast.Name(id=name):
            result = values[name]
        case ast.BinOp() if is_sum(node):
            result = sum(sign * at(term) for sign, term in terms_of(node))
        case ast.BinOp(left=left, op=op, right=right):
            result = _OPERATORS[type(op)](at(left), at(right))
        case ast.UnaryOp(op=unary, operand=operand):
            result = _OPERATORS[type(unary)](at(operand))
        case ast.BoolOp(op=logic, values=operands):
            result = reduce(_OPERATORS[type(logic)], map(at, operands))
        case ast.Compare(left=left, ops=ops, comparators=others):
            sides = [at(left), *map(at, others)]
            tests = (_OPERATORS[type(op)](*sides[i : i + 2]) for i, op in enumerate(ops))
            result = reduce(np.logical_and, tests)
        case ast.IfExp(test=test, body=body, orelse=orelse):
            result = np.where(at(test), at(body), at(orelse))
        case ast.Call(args=args):
            name = str(_called(node))
            function = _DATE_PARTS.get(name) or NUMPY[function_named(name, len(args))]
            result = function(*map(at, args))
    return np.asarray(result, float)
