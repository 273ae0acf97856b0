"""Derivatives of an expression, and the places where its pieces join."""

from itertools import pairwise

import numpy as np
import sympy as sp

from anyloss.errors import InputError
from anyloss.formula.operations import Clip, Equal, Expm1, Expr, Joined, Log1p, Where
from anyloss.formula.printing import as_function, as_source, as_text

MAX_PIECES = 64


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


def has_pieces(expression: Expr) -> bool:
    return bool(expression.has(Joined))


def breakpoints(expression: Expr, variable: Expr) -> list[Expr]:
    """Every value of `variable` at which the expression may change from one piece to another.

    >>> from anyloss.formula.reading import read
    >>> breakpoints(read("max(abs(r) - 2, 0)"), read("r"))
    [-2, 0, 2]
    """
    switches = {s for part in expression.atoms(Joined) for s in part.switches() if s.has(variable)}
    smooth = {piece for switch in switches for piece in _pieces(switch, variable)}
    found = {root for piece in smooth if piece.has(variable) for root in _roots(piece, variable)}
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
    """Where a smooth expression is zero. A root that is not real evaluates to NaN."""
    slope = expression.diff(variable)
    curvature = slope.diff(variable)
    if not curvature.has(variable):
        c, b = (part.xreplace({variable: sp.S.Zero}) for part in (expression, slope))
        if curvature == 0:
            return [-c / b] if b != 0 else []
        spread = sp.sqrt(b**2 - 2 * curvature * c)
        if not spread.has(sp.Abs, sp.sign):
            roots = [(side * spread - b) / curvature for side in (-1, 1)]
            return [root for root in roots if not root.has(sp.I)]
    if expression.free_symbols == {variable}:
        return _scanned_roots(expression, variable)
    plain = expression.replace(Log1p, lambda u: sp.log(1 + u))
    plain = plain.replace(Expm1, lambda u: sp.exp(u) - 1)
    try:
        roots = sp.solve(plain, variable, check=False, simplify=False, rational=False)
    except NotImplementedError:
        roots = []
    if not roots or any(root.has(sp.LambertW, Where) for root in roots):
        raise InputError(
            f"Cannot work out where {as_text(expression)} is zero, so the loss's kinks cannot be "
            "found. Compare r or p with a threshold instead."
        )
    return [root for root in roots if not root.has(sp.I)]


def _scanned_roots(expression: Expr, variable: Expr) -> list[Expr]:
    function = as_function(as_source([variable], [expression]))
    sizes = np.geomspace(1e-15, 1e15, 3001)
    grid = np.concatenate([-sizes[::-1], [0.0], sizes])
    with np.errstate(all="ignore"):
        signs = np.sign(function(grid)[0])
        crossings = signs[:-1] * signs[1:] < 0
        low, high = np.array(list(pairwise(grid)))[crossings].T
        for _ in range(60):
            middle = (low + high) / 2
            same = np.sign(function(middle)[0]) == signs[:-1][crossings]
            low, high = np.where(same, middle, low), np.where(same, high, middle)
    return [sp.Float(root) for root in high] + [sp.S.Zero] * int(signs[len(sizes)] == 0)


def _too_many_pieces() -> InputError:
    return InputError(f"The formula has too many pieces; the limit is {MAX_PIECES}.")
