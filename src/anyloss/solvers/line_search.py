"""How far to go along a direction."""

import math
from collections.abc import Callable
from typing import Generic, NamedTuple, TypeVar

T = TypeVar("T")

MAX_TRIALS = 60
_DECREASE = 1e-4
_DECREASE_IF_OVERSHOT = 0.1  # or, as on abs(r)^1.5, each step would land opposite the last
_FLATTENING = 0.7


class Trial(NamedTuple, Generic[T]):
    """The objective at one step length, its slope along the line, and what the caller keeps."""

    length: float
    value: float
    slope: float
    point: T


def search(
    at: Callable[[float], Trial[T]], start: Trial[T], noise: float = 0.0, longest: float = math.inf
) -> Trial[T]:
    """A step that lowers the value and flattens the slope: the weak Wolfe conditions.

    The full step is tried first. A value that is not finite counts as too far, and values within
    `noise` of the start are judged by their slopes. Failing that, the best step is returned:
    `start` itself if there was none, or one of length `longest` if the slope never flattened.
    """
    near, far = start, None
    length = min(1.0, longest)
    for _ in range(MAX_TRIALS):
        trial = at(length)
        overshoots = trial.slope > -_FLATTENING * start.slope
        share = _DECREASE_IF_OVERSHOT if overshoots else _DECREASE
        lower = trial.value <= start.value + min(share * length * start.slope, -noise)
        level = trial.value <= start.value + noise and not overshoots
        if not (math.isfinite(trial.value + trial.slope) and (lower or level)):
            far = trial
        elif trial.slope < _FLATTENING * start.slope and length < longest:
            near = trial
        else:
            return trial
        length = min(8 * length, longest) if far is None else _between(near, far, noise)
        if far is not None and not near.length < length < far.length:
            break
    return near


def _between(near: Trial[T], far: Trial[T], noise: float) -> float:
    """Where the two ends' tangents cross: the minimum of a kink, and the middle of a parabola."""
    width = far.length - near.length
    if not math.isfinite(far.value + far.slope):
        return near.length + width * (0.5 if near.length else 0.2)
    turn = far.slope - near.slope
    if not turn > 0:
        return near.length + width / 2
    crossing = (far.slope - (far.value - near.value) / width) / turn
    # On a parabola the slopes alone place the minimum, as they must where the values are noise.
    by_slopes = abs(crossing - 0.5) < 0.05 or turn * width < noise
    share = -near.slope / turn if by_slopes else crossing
    least = 0.1 if near.length else 1e-3
    return near.length + width * (min(max(share, least), 0.9) if 0 < share < 1 else 0.3)
