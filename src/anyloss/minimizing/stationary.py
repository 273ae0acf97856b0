"""Whether a point is a minimum: by the gradients around it, its curvature, and values nearby."""

import math

import numpy as np

from anyloss.minimizing.function import Function
from anyloss.minimizing.objective import NEGLIGIBLE, FunctionObjective
from anyloss.problem.objective import Point
from anyloss.solvers.loop import Outcome, Stop
from anyloss.solvers.textbook.stepping import ROUNDING

_CANCELLED = 1e-10  # a mix of gradients this much shorter than they are is zero, but for rounding
_STILL_FALLING = 0.3  # the share of its slope that a way down must keep at its far end
_SHARP = 0.03  # of the radius, a step off the kink; of that step, the width of a difference
_LANCZOS_STEPS = 60  # enough to find a saddle whose curvatures differ about a thousandfold
_FEW_WAYS = 8  # of each kind, since every way costs dozens of calls
_DISTANCES = np.geomspace(1e-7, 100, 45)  # in scales, at which a lower point is sought
_REACH = 4  # scales; further off, a function says nothing of a local minimum
_VISIBLE = 1e-6  # of the whole decrease, or of the greatest curvature: well clear of rounding
_ABOVE_UNDERFLOW = 1e-100  # a height at which a tail that has underflowed to zero shows again
_GREATEST_POWER = 8  # a rise that sets in more gently than this power of the distance is a tail


class FallsAway(Stop):
    """The gradient is zero, but the function is lower nearby, and may turn up again at `valley`."""

    def __init__(self, kind: str, valley: np.ndarray | None) -> None:
        super().__init__(
            Outcome.NOT_A_MINIMUM,
            f"Stopped at {kind}, not a minimum: the gradient is zero, but the function is lower "
            "nearby. Start a little to one side.",
        )
        self.valley = valley


def way_down(function: Function, x: np.ndarray, radius: float) -> np.ndarray | None:
    """A direction that is downhill by all the gradients near x, or None if they surround zero.

    That is what stationary means at a kink. The shortest vector in the gradients' convex hull
    is the best direction; where it fails, the gradient that it meets joins the hull.
    """
    from scipy.optimize import nnls

    scale, width = function.scale(x), radius * _SHARP**2
    # A difference across a kink is the gradient of neither side, and could close the hull.
    offset = _SHARP * radius * scale * np.random.default_rng(0).uniform(-1, 1, len(x))
    centres = [x] if function.exact_gradient else [x + offset, x - offset]
    bundle = [function.evaluate(centre, width)[1] for centre in centres]
    if not np.isfinite(bundle).all():
        return np.zeros(len(x))  # on the edge of the domain, nothing shows that x is stationary
    if (abs(function.gradient(x, width)) <= _CANCELLED * np.abs(bundle).max(axis=0)).all():
        return None
    # A hull has up to n + 1 corners, but with many variables each is dear.
    for _ in range(min(30 + 4 * len(x), 400, 10 + 400_000 // len(x))):
        gradients = np.array(bundle)
        units = abs(gradients).max(axis=0)
        units[units == 0] = 1.0
        system = np.vstack([(gradients / units).T, np.ones(len(bundle))])
        shares = nnls(system, np.r_[np.zeros(len(x)), 1.0], maxiter=100 * len(bundle))[0]
        shortest = shares @ gradients / shares.sum()
        if abs(shortest / units).max() <= _CANCELLED:
            break
        way = -shortest / units / (units / units.max())
        way /= abs(way / scale).max()
        met = [function.evaluate(centre + radius * way, width)[1] for centre in centres]
        if not np.max(met @ way) >= _STILL_FALLING * (shortest @ way):
            return way
        bundle += met
    return None


def low_point(
    function: Function, x: np.ndarray, way: np.ndarray, ceiling: float, may_fall_on: bool
) -> np.ndarray | None:
    """The first point along the way that is below `ceiling` and after which the function rises.
    If it `may_fall_on`, the furthest point will do too."""
    points = x + np.outer(_DISTANCES, way)
    values = np.r_[function(points), np.inf if may_fall_on else np.nan]
    turns = np.flatnonzero((values[:-1] < ceiling) & (values[1:] > values[:-1]))
    return points[turns[0]] if len(turns) else None


def uncertainty(objective: FunctionObjective, point: Point) -> float:
    """A change of value that rounding, of it or of the point, could explain."""
    function, x = objective.function, point.theta
    move = ROUNDING * x * np.random.default_rng(0).uniform(-1, 1, len(x))
    return 2 * objective.noise(point) + np.nan_to_num(abs(function.value(x + move) - point.value))


def check_minimum(objective: FunctionObjective, point: Point, radius: float) -> None:
    """Stop if the function falls away from a point that is stationary to within `radius`."""
    function, (x, value) = objective.function, point[:2]
    scale = function.scale(x)
    unclear, is_curved = uncertainty(objective, point), False
    if function.has_hessian:
        spectrum = objective.spectrum(point)
        axes = [*spectrum.axes.T[:-1][:4], spectrum.axes[:, -1]]
        is_curved = bool(spectrum.values.any())
        if function.smooth:  # a fall that Newton's step accounts for is not a saddle's
            unclear += 100 * abs(float(point.gradient @ spectrum.solve(point.gradient)))
    else:
        axes = [_least_curved(function, x, x == objective.start)]
    # Where the curvature is zero, the way down may lie between its axes.
    axes += list(np.random.default_rng(0).normal(size=(_FEW_WAYS, len(x))) * scale)
    ways = [sign * axis / abs(axis / scale).max() for axis in axes for sign in (1, -1)]
    trends = [_trend(function, point, way, unclear, radius / 8) for way in ways]
    falling = [way for way, trend in zip(ways, trends, strict=True) if trend == -1]
    ceiling = value - NEGLIGIBLE * abs(value) - unclear
    lows = (low_point(function, x, way, ceiling, may_fall_on=False) for way in falling)
    valley = next((low for low in lows if low is not None), None)
    if valley is None:
        check_tail(objective, point, ways, unclear)
    if falling:
        kind = "a saddle point" if len(x) > 1 else "a flat point on a slope"
        raise FallsAway(kind if 1 in trends else "a maximum", valley)
    if not (is_curved or any(trends)):
        message = "The function is flat here, so there is no slope to follow. Start elsewhere."
        raise Stop(Outcome.NOT_A_MINIMUM, message)


def check_tail(
    objective: FunctionObjective, point: Point, ways: list[np.ndarray], unclear: float
) -> None:
    """Stop if the function only levels off, along one of the `ways` or the way that it came."""
    function, x, travel = objective.function, point.theta, point.theta - objective.start
    fallen = objective.first_value - point.value
    furthest = np.argsort(-abs(travel) / function.scale(objective.start))[:_FEW_WAYS]
    ways = [*ways, travel, x, *(np.where(np.arange(len(x)) == i, travel, 0.0) for i in furthest)]
    if fallen > 0 and any(_levels_off(function, point, way, unclear, fallen) for way in ways):
        message = "There is no minimum that way: the function only levels off."
        raise Stop(Outcome.NO_MINIMUM, message)


def peak_beside(objective: FunctionObjective, point: Point) -> str | None:
    """What the point is next to, if that is a maximum or a saddle."""
    if not (objective.function.has_hessian and objective.function.smooth):
        return None
    spectrum = objective.spectrum(point)
    is_near = (abs(spectrum.solve(point.gradient)) <= 0.1 * (1 + abs(point.theta))).all()
    falling = spectrum.values < -_VISIBLE * spectrum.greatest
    if not (is_near and falling.any()):
        return None
    return "a maximum" if falling.all() else "a saddle point"


def _least_curved(function: Function, x: np.ndarray, is_unmoved: np.ndarray) -> np.ndarray:
    """The Hessian's lowest axis, by Lanczos's method. Symmetry keeps a variable on a saddle from
    ever moving, so the search sets out mostly along those that have not moved."""
    scale = function.scale(x)
    v = np.random.default_rng(0).normal(size=len(x)) * np.where(is_unmoved, 1.0, _VISIBLE)
    basis, images = np.empty((0, len(x))), list[np.ndarray]()
    while len(basis) < _LANCZOS_STEPS and (
        not images or v @ v > NEGLIGIBLE * images[-1] @ images[-1]
    ):
        basis = np.vstack([basis, v / np.linalg.norm(v)])
        step = function.curvature_width * scale * basis[-1]
        v = np.nan_to_num(scale * (function.gradient(x + step) - function.gradient(x - step)))
        images.append(v)
        for _ in range(2):  # once leaves too much of the basis in a short remainder
            v = v - basis @ v @ basis
    return scale * (np.linalg.eigh(np.array(images) @ basis.T)[1][:, 0] @ basis)


def _trend(
    function: Function, point: Point, way: np.ndarray, unclear: float, distance: float
) -> int:
    """1 if the function first rises that way, -1 if it falls, and 0 if that cannot be told."""
    fall, falls = 0.0, 0
    while distance < _REACH:
        change = function.value(point.theta + distance * way) - point.value
        if change > unclear or math.isnan(change):
            return 1
        # Rounding makes dips too, but they do not deepen with distance.
        falls = falls + 1 if change < min(1.5 * fall, -unclear) else 0
        if falls >= 4 and change < -NEGLIGIBLE * abs(point.value):
            return -1
        fall, distance = change, 4 * distance
    return 0


def _levels_off(
    function: Function, point: Point, way: np.ndarray, unclear: float, fallen: float
) -> bool:
    """Whether the function is level ahead, and behind has a tail, which still falls unseen.

    From a true flat minimum, as that of max(x, 0), it rises as a power of the distance, so each
    rise by the same factor takes much further than the last. On an exponential tail it does not.
    """
    from scipy.optimize import bisect

    def rise(distance: float) -> float:
        change = function.value(point.theta - distance * way) - point.value
        return math.inf if math.isnan(change) else change

    visible = _VISIBLE * fallen + unclear
    ahead = [rise(-distance) for distance in (0.1, 1, _REACH)]
    is_level = all(-visible <= change <= unclear for change in ahead)
    if not is_level or rise(behind := max(1, _REACH, key=rise)) <= visible:
        return False
    if function.smooth or 0 > ahead[0] > ahead[1] > ahead[2]:
        return True
    # Three heights, in one ratio, as near to the level part as rounding allows.
    least = unclear or _ABOVE_UNDERFLOW * visible
    factor = min((rise(behind) / least) ** 0.25, 1e3)
    near, middle, far = (
        bisect(lambda d, k=k: rise(d) - least * factor**k, 0, behind) for k in (1, 2, 3)
    )
    return _VISIBLE < far - middle < factor ** (1 / _GREATEST_POWER) * (middle - near)
