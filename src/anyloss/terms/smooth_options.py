"""Reading the options of `smooth()`: `increasing`, `decreasing`, `period=` and `k=`."""

import ast
import math
from collections.abc import Callable

from anyloss.columns import Names
from anyloss.errors import InputError, did_you_mean
from anyloss.formula.syntax import excerpt
from anyloss.terms.smooths import Shape
from anyloss.terms.splines import MAX_KNOTS

_DIRECTIONS = {"increasing": 1, "decreasing": -1}
_OPTIONS = ("k", "period", *_DIRECTIONS)
_MAX_SURFACE_KNOTS = 50  # along each side, which makes 2,500 columns


def with_directions_as_keywords(tree: ast.expr, names: Names) -> None:
    """Change the tree so that a bare `increasing` is not taken for a column."""
    for node in ast.walk(tree):
        match node:
            case ast.Call(ast.Name(function), [_, *others]) if function.lower() == "smooth":
                for other in others:
                    if isinstance(other, ast.Name) and names.get(other.id) is None:
                        if (word := other.id.lower()) in _DIRECTIONS:
                            node.args.remove(other)
                            node.keywords.insert(0, ast.keyword(word, ast.Constant(None)))
                        elif hint := did_you_mean(word, _DIRECTIONS):
                            raise InputError(f'smooth() has no option "{other.id}".{hint}')


def shape_of(
    call: ast.Call, text: str, constant: Callable[[ast.expr], float]
) -> tuple[Shape, list[str]]:
    """With the options as they are to be shown. `text` is the whole feature."""

    def refuse(rule: str) -> InputError:
        return InputError(f"In the feature {excerpt(text)}, smooth() {rule}")

    given = {str(word.arg).lower(): word.value for word in call.keywords}
    for name in given.keys() - _OPTIONS:
        hint = did_you_mean(name, _OPTIONS) or " It has k=, period=, increasing and decreasing."
        raise refuse(f'has no option "{name}".{hint}')
    if len(call.args) not in (1, 2):
        raise refuse("takes one column, or two for a surface.")
    if len(given) < len(call.keywords) or len(given.keys() - {"k"}) > 2 - len(call.args):
        raise refuse(
            "takes only one of increasing, decreasing and period=, and none for a surface."
        )
    shape, shown = Shape(), []
    for name, value in given.items():
        if name in _DIRECTIONS:
            if ast.unparse(value) != "None":
                raise refuse(f"takes {name} with no value, as in smooth(x, {name}).")
            shape = shape._replace(direction=_DIRECTIONS[name])
            shown.append(name)
            continue
        number, most = constant(value), MAX_KNOTS if len(call.args) == 1 else _MAX_SURFACE_KNOTS
        if name == "k" and not (3 <= number <= most and number.is_integer()):
            raise refuse(f"takes a whole number of knots k, from 3 to {most}.")
        if name == "period" and not 1e-150 < number < math.inf:
            raise refuse("takes a period that is a number above zero.")
        shape = shape._replace(k=int(number)) if name == "k" else shape._replace(period=number)
        shown.append(f"{name}={number:.12g}")
    return shape, shown
