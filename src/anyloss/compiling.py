"""Loops that Numba compiles once for an install."""

from collections.abc import Callable
from functools import cache
from typing import Any


@cache
def compiled(loop: Callable[..., Any], *signature: str) -> Callable[..., Any]:
    """Sums may be reordered, which lets them use vector instructions. NaN keeps its meaning."""
    from numba import njit

    options: dict[str, Any] = {"nogil": True, "fastmath": {"reassoc", "contract"}}
    try:
        return njit(*signature, cache=True, **options)(loop)
    except RuntimeError:  # there is nowhere to keep the compiled code
        return njit(*signature, **options)(loop)
