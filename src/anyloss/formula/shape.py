"""The shape of a cost, found by measuring it: kinks, convexity, and whether it has a floor."""

from typing import Any, NamedTuple

import numpy as np

from anyloss.errors import InputError
from anyloss.formula.cost import Curve

_SIZES = np.geomspace(1e-12, 1e18, 301)
_GRID = np.concatenate([-_SIZES[::-1], _SIZES])[:, None]


class Kink(NamedTuple):
    """The term `size * abs(r - at)` of a cost. Within `blur` of it, the side cannot be told."""

    at: Any
    size: Any
    blur: Any


def kinks(curve: Curve) -> list[Kink]:
    """Where the slope jumps. Each field is one number, or one for each row."""
    found: list[Kink] = []
    for at, blur in curve.joins():
        jump, slopes = _slope_jump(curve, at, blur)
        if not curve.cost.is_polygonal:
            # Across a kink the jump stays as the two sides close in. Mere curvature fades.
            jump = np.where(abs(jump) > 0.999 * abs(_slope_jump(curve, at, 1e3 * blur)[0]), jump, 0)
            slopes = np.fmax(slopes, _slope_jump(curve, at, 1e12 * blur)[1])
        counted = [abs(at - earlier.at) <= blur for earlier in found]
        real = (abs(jump) > 1e-10 * slopes) & ~np.any(np.broadcast_arrays(False, *counted), axis=0)
        if real.any():
            found.append(Kink(np.where(real, at, np.inf), np.where(real, jump / 2, 0), blur))
    # A row may have no kink, as when a log link can never reach its y of zero.
    return [Kink(*(np.nan_to_num(field, posinf=0) for field in kink)) for kink in found]


def check_joins(curve: Curve, numbers: Any = None) -> None:
    """Refuse what no descent can minimise. `numbers` are the rows', for the message."""

    def refuse(where: Any, at: Any, fault: str) -> None:
        if np.any(where):
            first = int(np.argmax(where))
            place = np.broadcast_to(at, np.shape(where)).flat[first] + 0.0
            row = f" in row {numbers[first]}" if numbers is not None and np.ndim(where) else ""
            where = f"r = {place:.6g}" if curve.cost.is_in_residual else f"p = {0.0 - place:.6g}"
            raise InputError(f"At {where}{row}, the loss {fault}.")

    for at, blur in curve.joins():
        (below, down), (above, up) = (curve.value_and_slope(at + s * blur) for s in (-1, 1))
        steep = abs(up - down) > 1.5 * abs(_slope_jump(curve, at, 1e3 * blur)[0])
        steep &= abs(up - down) > _slope_jump(curve, at, 1e12 * blur)[1]
        refuse(steep, at, "is infinitely steep (a cusp), so every row would trap a descent")
        allowed = 1e-7 * (abs(below) + abs(above)) + 4 * blur * (abs(down) + abs(up)) + 1e-90
        refuse(abs(above - below) > allowed, at, "jumps in value. Make its pieces meet")
    for at, size, _ in kinks(curve):
        advice = "" if curve.cost.uses_y else ". Use tukey or cauchy to cap large errors"
        refuse(size < 0, at, f"has a concave kink: its slope drops{advice}")


def is_convex(curve: Curve) -> bool:
    slope = curve.value_and_slope(_GRID)[1]
    return not np.any(curve.curvature(_GRID) < -1e-9 * abs(slope / _GRID))


def constant_curvature(curve: Curve) -> float | None:
    """None unless the cost is just a multiple of r^2."""
    zero = np.zeros(1)
    if not curve.cost.is_parabolic or np.any(curve.value_and_slope(zero)):
        return None
    return max(float(curve.curvature(zero)[0]), 0.0) or None


def falls_forever(curve: Curve) -> bool:
    """Whether moving every prediction one way, or far enough either way, always lowers the cost."""
    slope = curve.value_and_slope(_GRID)[1]
    slope = slope[~np.isnan(slope)]
    if len(slope) < len(_GRID) * 0.6 or not slope.any():
        return False
    if curve.cost.joins and 0 in (slope[0], slope[-1]):
        return False  # it levels off for good, where a smooth tail would only have underflowed
    signs = np.sign(slope[slope != 0])
    return bool(np.all(np.diff(signs) <= 0))


def is_least_near_target(curve: Curve, y: np.ndarray) -> bool:
    """Whether most of these targets cost less to predict exactly than at half or twice the size."""
    half, exact, twice = curve.value(np.outer([0.5, 0.0, -1.0], y))
    telling = np.isfinite(exact) & ~((half == exact) & (twice == exact))
    return 2 * int(np.sum(telling & ((half < exact) | (twice < exact)))) < max(telling.sum(), 1)


def _slope_jump(curve: Curve, at: Any, distance: Any) -> tuple[Any, Any]:
    down, up = (curve.value_and_slope(at + side * distance)[1] for side in (-1, 1))
    return up - down, abs(up) + abs(down)
