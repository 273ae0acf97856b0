"""Derivatives of an expression, and the places where its pieces join."""

import numpy as np
import sympy as sp

from anyloss.errors import InputError
from anyloss.formula import operations as op
from anyloss.formula.operations import Clip, Equal, Expr, Joined
from anyloss.formula.printing import as_function, as_source, as_text
from anyloss.formula.syntax import excerpt

MAX_PIECES = 64

_INVERSES = {
    sp.exp: sp.log,
    sp.log: sp.exp,
    sp.sinh: sp.asinh,
    sp.asinh: sp.sinh,
    sp.asin: sp.sin,
    sp.acos: sp.cos,
    sp.atan: sp.tan,
    sp.cosh: lambda v: sp.log(v + (v**2 - 1) ** 0.5),
    sp.tanh: lambda v: sp.log((1 + v) / (1 - v)) / 2,
    op.Log1p: op.Expm1,
    op.Expm1: op.Log1p,
    op.Sigmoid: lambda v: sp.log(v / (1 - v)),
    op.Softplus: lambda v: sp.log(op.Expm1(v)),
    op.Sqrt1pm1: lambda v: v * (v + 2),
    op.LogCosh: lambda v: v + op.Log1p((-op.Expm1(-2 * v)) ** 0.5),
}


def derivative(expression: Expr, variable: Expr) -> Expr:
    """The derivative, piece by piece, arranged to be quick to compute."""
    result = expression.diff(variable)
    for clip in result.atoms(Clip):
        # Inside its limits a clip is its argument. For Huber's loss only the clip is left.
        inside = Equal(clip, clip.args[0])
        if result.has(inside):
            outside, within = (result.xreplace({inside: side}) for side in (sp.S.Zero, sp.S.One))
            if sp.expand_mul((within - outside).xreplace({clip: clip.args[0]})) == 0:
                result = outside
    return result


def breakpoints(expression: Expr, variable: Expr) -> list[Expr]:
    """Every value of `variable` at which the expression may change from one piece to another.

    >>> from anyloss.formula.reading import read
    >>> breakpoints(read("max(abs(r) - 2, 0)"), read("r"))
    [-2, 0, 2]
    """
    switches = {s for part in expression.atoms(Joined) for s in part.switches() if s.has(variable)}
    smooth = {piece for switch in switches for piece in _pieces(switch, variable)}
    smooth = {piece for piece in smooth if not piece.has(*op.UNREAL)}
    found = {root for piece in smooth if piece.has(variable) for root in _roots(piece, variable)}
    found = {root for root in found if not root.has(*op.UNREAL)}
    if len(found) > MAX_PIECES:
        raise _too_many_pieces()
    return sorted(found, key=sp.default_sort_key)


def _pieces(expression: Expr, variable: Expr) -> set[Expr]:
    """The smooth expressions that this one equals, somewhere or other."""
    pending, smooth = {expression}, set()
    while pending:
        whole = pending.pop()
        parts = (part for part in sp.preorder_traversal(whole) if isinstance(part, Joined))
        part = next((part for part in parts if part.has(variable)), None)
        if part is None:
            smooth.add(whole)
        else:
            pending |= {whole.xreplace({part: piece}) for piece in part.pieces()}
        if len(pending) + len(smooth) > MAX_PIECES:
            raise _too_many_pieces()
    return smooth


def _roots(expression: Expr, variable: Expr) -> list[Expr]:
    """Where a smooth expression is zero. A root that is not real evaluates to NaN.

    SymPy's solver is not used: on many a short formula it never returns.
    """
    slope = expression.diff(variable)
    curvature = slope.diff(variable)
    if not curvature.has(variable):
        c, b = (part.xreplace({variable: sp.S.Zero}) for part in (expression, slope))
        if curvature == 0:
            return [-c / b] if b != 0 else []
        radical = sp.sqrt(b**2 - 2 * curvature * c)
        if not radical.has(sp.Abs, sp.sign):
            return [(side * radical - b) / curvature for side in (-1, 1)]
    if expression.free_symbols == {variable}:
        return _scanned_roots(expression, variable)
    if expression.count(variable) == 1:
        return inverses(expression, sp.S.Zero, variable)
    factors = [f for f in sp.Mul.make_args(expression.as_numer_denom()[0]) if f.has(variable)]
    if factors != [expression]:
        return [root for factor in factors for root in _roots(factor, variable)]
    radicals = [p for p in expression.atoms(sp.Pow) if p.exp == sp.S.Half and p.has(variable)]
    if len(radicals) == 1:
        root = sp.Dummy(real=True)
        line = expression.xreplace({radicals[0]: root})
        a, b = line.xreplace({root: sp.S.Zero}), line.diff(root)
        if not b.has(root):  # a + b * sqrt(u) is zero only where a^2 = b^2 * u
            return _roots(a**2 - b**2 * radicals[0].base, variable)
    raise _unsolved(expression)


def inverses(expression: Expr, value: Expr, variable: Expr) -> list[Expr]:
    """Where an expression that holds the variable once may equal `value`. A place too many does
    no harm, since kinks are measured."""
    if expression == variable:
        return [value]
    inner = next(argument for argument in expression.args if argument.has(variable))
    if expression.is_Add or expression.is_Mul:
        rest = expression.as_independent(variable, as_Add=expression.is_Add)[0]
        values = [value - rest if expression.is_Add else value / rest]
    elif expression.is_Pow and inner is expression.base:
        size = op.Abs(value) ** (1 / expression.exp) if value != 0 else value
        values = [-size, size]
    elif expression.is_Pow:
        values = [sp.log(value) / sp.log(expression.base)]
    elif type(expression) in _INVERSES:
        values = [_INVERSES[type(expression)](value)]
        values += [-values[0]] * isinstance(expression, sp.cosh | op.LogCosh)
    else:
        raise _unsolved(expression - value)
    return [root for each in values for root in inverses(inner, each, variable)]


def _unsolved(expression: Expr) -> InputError:
    return InputError(
        f"Cannot work out where {excerpt(as_text(expression))} is zero, so the loss's kinks cannot "
        "be found. Compare r or p with a threshold instead."
    )


def _scanned_roots(expression: Expr, variable: Expr) -> list[Expr]:
    function = as_function(as_source([variable], [expression]))
    sizes = np.geomspace(1e-15, 1e15, 3001)
    grid = np.concatenate([-sizes[::-1], [0.0], sizes])
    with np.errstate(all="ignore"):
        signs = np.sign(function(grid)[0])
        crossings = signs[:-1] * signs[1:] < 0
        low, high = grid[:-1][crossings], grid[1:][crossings]
        for _ in range(60):
            middle = (low + high) / 2
            same = np.sign(function(middle)[0]) == signs[:-1][crossings]
            low, high = np.where(same, middle, low), np.where(same, high, middle)
    on_grid = grid[1:-1][
        (signs[1:-1] == 0) & (signs[:-2] != 0) & (signs[2:] != 0) & (grid[1:-1] != 0)
    ]
    zero = [sp.S.Zero] if signs[len(sizes)] == 0 else []
    return [sp.Float(root) for root in (*high, *on_grid)] + zero


def _too_many_pieces() -> InputError:
    return InputError(f"The formula has too many pieces; the limit is {MAX_PIECES}.")
