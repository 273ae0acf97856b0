"""Steps on small batches as a compiled loop, made from the loss's slope and the rule's update."""

import math
from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from anyloss.formula import normal
from anyloss.formula.cost import Cost
from anyloss.formula.printing import ARRAY_FUNCTIONS, as_function, as_source
from anyloss.solvers.textbook.rules import Rule

MAX_UNROLLED = 64  # columns
_AHEAD = 8  # rows: how far before its turn a row is asked of the memory


class Kind(NamedTuple):
    """What a loop is compiled for. Thresholds, rates and penalties are only its arguments.

    `columns` is 0 for a loop that takes any number; knowing a small number doubles its speed.
    """

    cost: Cost
    rule: Rule
    columns: int
    is_nonsmooth: bool


_built: dict[Kind, Callable[..., None]] = {}


def is_compiled(kind: Kind) -> bool:
    return kind in _built


def compiled(kind: Kind) -> Callable[..., None]:
    """Compiling takes about a second, once in a process. Nothing is written to disk."""
    if kind not in _built:
        _built[kind] = _loop(
            _slope(kind.cost), _jit(kind.rule.update), kind.columns, kind.is_nonsmooth
        )
    return _built[kind]


def _jit(function: Callable[..., Any], *signature: Any, **options: Any) -> Any:
    from numba import njit

    # Sums may be reordered, which lets them use vector instructions. NaN keeps its meaning.
    liberties = {"reassoc", "contract", "arcp"} if signature else False
    return njit(*signature, error_model="numpy", nogil=True, fastmath=liberties, **options)(
        function
    )


@cache
def _scalar_functions() -> dict[str, Any]:
    own: dict[str, Any] = {
        name: f for name, f in ARRAY_FUNCTIONS.items() if not isinstance(f, np.ufunc)
    }
    own["where"] = lambda condition, then, otherwise: then if condition else otherwise
    own["clip"] = lambda u, low, high: min(max(u, low), high)
    own |= _scalar_normal()
    return ARRAY_FUNCTIONS | {name: _jit(f) for name, f in own.items()}


def _scalar_normal() -> dict[str, Any]:
    """Numba cannot call SciPy's special functions."""
    cdf, far_gap = _jit(lambda u: math.erfc(-u / math.sqrt(2)) / 2), _jit(normal.far_gap)
    log_density = _jit(lambda u: -(u * u + math.log(2 * math.pi)) / 2)
    far = -normal.FAR
    ratio = _jit(lambda u: far_gap(-u) - u if u < far else math.exp(log_density(u)) / cdf(u))
    return {
        "normcdf": cdf.py_func,
        "invmills": ratio.py_func,
        "normlogcdf": lambda u: (
            log_density(u) - math.log(ratio(u)) if u < 0 else math.log1p(-cdf(-u))
        ),
    }


@cache
def _slope(cost: Cost) -> Any:
    """The slope as a function of the residual, y, and a row of a table of the loss's values."""
    inner = _jit(as_function(as_source(cost.arguments, [cost.slope]), _scalar_functions()))
    others = "".join(f", values[row, {i}]" for i in range(len(cost.arguments) - 2))
    argument = "y - level - eta" if cost.is_in_residual else "-level - eta"
    source = f"def formula(y, level, eta, values, row): return inner({argument}, y{others})[0]"
    return _jit(as_function(source, {"inner": inner}), inline="always")


@cache
def _prefetch() -> Any:
    """Start loading an address into the cache. Shuffled rows otherwise wait on memory in turn."""
    from llvmlite import ir
    from numba import types
    from numba.core.cgutils import get_or_insert_function
    from numba.extending import intrinsic

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        pointer, integer = ir.IntType(8).as_pointer(), ir.IntType(32)
        shape = ir.FunctionType(ir.VoidType(), [pointer, integer, integer, integer])
        function = get_or_insert_function(builder.module, shape, "llvm.prefetch.p0")
        to_read, keep_close, is_data = integer(0), integer(3), integer(1)
        address = builder.inttoptr(arguments[0], pointer)
        builder.call(function, [address, to_read, keep_close, is_data])

    return intrinsic(lambda context, address: (types.void(types.intp), emit))


def _loop(slope: Any, update: Any, columns: int, is_nonsmooth: bool) -> Callable[..., None]:
    from numba import types

    prefetch = _prefetch()

    def steps(
        X: Any, y: Any, offsets: Any, weights: Any, values: Any, order: Any, size: int,
        rates: Any, fixed: Any, state: Any, t: int, unit: float, weight: float, intercept: bool,
    ) -> None:  # fmt: skip
        """Take the rows in `order`, `size` at a time. The rows of `state` are z, m and v, and
        those of `fixed` are the columns' mean and factor, then l1, l2, lower and upper."""
        p = columns if columns else X.shape[1]
        # Local copies cannot overlap, so the compiler is free to work on several entries at once.
        z, m, v, x, g = state[0].copy(), state[1].copy(), state[2].copy(), np.zeros(p), np.zeros(p)
        level, level_m, level_v = z[p], m[p], v[p]
        for step in range(len(rates)):
            first, last = step * size, min((step + 1) * size, len(order))
            share, level_g = 1.0 / ((last - first) * weight * unit), 0.0
            for j in range(p):
                g[j] = 2.0 / unit * fixed[3, j] * z[j]
            for k in range(first, last):
                i, coming = order[k], order[min(k + _AHEAD, len(order) - 1)]
                prefetch(y.ctypes.data + coming * y.strides[0])
                for byte in range(0, 8 * min(p, 64) + 63, 64):
                    prefetch(X.ctypes.data + coming * X.strides[0] + byte)
                eta = offsets[i]
                for j in range(p):
                    x[j] = (X[i, j] - fixed[0, j]) * fixed[1, j]
                    eta += x[j] * z[j]
                row_slope = slope(y[i], level, eta, values, i) * (weights[i] * share)
                level_g -= row_slope if intercept else 0.0
                for j in range(p):
                    g[j] -= row_slope * x[j]
            square = level_g * level_g
            for j in range(p):
                square += g[j] * g[j]
            rate, length, count = rates[step], np.sqrt(square), t + step + 1
            direction, _, level_m, level_v = update(level_g, length, level_m, level_v, count)
            level -= rate * direction
            for j in range(p):
                direction, gain, m[j], v[j] = update(g[j], length, m[j], v[j], count)
                z[j] -= rate * direction
                if is_nonsmooth:
                    reach = rate * gain * fixed[2, j] / unit
                    z[j] = min(max(z[j] - min(max(z[j], -reach), reach), fixed[4, j]), fixed[5, j])
        z[p], m[p], v[p] = level, level_m, level_v
        for j in range(p + 1):
            state[0, j], state[1, j], state[2, j] = z[j], m[j], v[j]

    def read(dimensions: int, layout: str = "A", kind: Any = types.float64) -> Any:
        return types.Array(kind, dimensions, layout, readonly=True)

    rows = read(2, "C"), read(1), read(1), read(1), read(2), read(1, "C", types.intp), types.intp
    numbers = types.intp, types.float64, types.float64, types.boolean
    return _jit(
        steps, types.void(*rows, read(1, "C"), read(2, "C"), types.float64[:, ::1], *numbers)
    )
