"""The proximal Newton step: the minimum of a quadratic plus l1, within bounds."""

import numpy as np

from anyloss.problem.curvature import Curvature
from anyloss.problem.implicit import Implicit
from anyloss.problem.penalty import Penalty

_MAX_FACES = 2000
_PATIENCE = 3  # rounds of slow sweeps


def minimum(
    curvature: Curvature,
    gradient: np.ndarray,
    theta: np.ndarray,
    penalty: Penalty,
    slack: float = 0.0,
) -> np.ndarray:
    """The t that minimises g'(t - theta) + (t - theta)'H(t - theta)/2 + l1 |t|, within the bounds.

    Between breakpoints the problem is a linear system. Solve it on the coordinates that can move,
    pin
    those that would pass a breakpoint, and repeat. Breakpoints are hit exactly.
    """
    if not penalty.is_nonsmooth:
        return theta - curvature.solve(gradient, None, slack)
    if isinstance(curvature, Implicit):
        return _approached(curvature, gradient, theta, penalty, slack)
    solved, boldness, scale = False, 0.5, np.sqrt(abs(curvature.diagonal))
    # The model's own rounding would hide the slope along a direction that X'X has lost.
    origin = theta if curvature.has_weak_directions else 0.0
    for _ in range(_MAX_FACES):
        steepest, resting = penalty.steepest(theta, gradient), penalty.at_breakpoint(theta)
        noise = 1e-13 * abs(gradient) + 1e-15 * scale * np.dot(scale, abs(theta - origin))
        entering = resting & (abs(steepest) > noise)
        count = int(np.count_nonzero(entering))
        if solved and not count:
            break
        # Correlated columns compete for the same residual, so let the keenest go first.
        room = int(boldness * max(len(theta) - int(np.count_nonzero(resting)), 20)) + 1
        if count > room:
            keenness = entering * abs(steepest) / (scale + 1e-150)
            entering[np.argpartition(-keenness, room)[room:]] = False
        limits, free = penalty.segment(theta, steepest), ~resting | entering
        step = -curvature.solve(steepest, free)
        target = _pinned(curvature, steepest, theta, step, free, *limits)
        change = curvature.times(target - theta)
        if np.dot(steepest + change / 2, target - theta) < 0:
            solved = True
        elif solved and min(room, count) == 1:
            break  # only rounding draws them
        else:
            while (backwards := free & entering & (step * steepest >= 0)).any():
                free &= ~backwards
                step = -curvature.solve(steepest, free)
            target, change, solved = _projected(curvature, steepest, theta, step, *limits)
            boldness /= 3 if count else 1
        theta, gradient = target, gradient + change
    return theta


def _pinned(
    curvature: Curvature,
    steepest: np.ndarray,
    theta: np.ndarray,
    step: np.ndarray,
    free: np.ndarray,
    low: np.ndarray,
    high: np.ndarray,
) -> np.ndarray:
    """The minimum on a face that lies within the limits. It is usually lower, but need not be."""
    target = theta + step
    while (passing := (target < low) | (target > high)).any():
        free = free & ~passing
        target = np.where(free, theta, np.clip(target, low, high))
        target = target - curvature.solve(steepest + curvature.times(target - theta), free)
    return target


def _approached(
    curvature: Implicit, gradient: np.ndarray, theta: np.ndarray, penalty: Penalty, slack: float
) -> np.ndarray:
    """Without a factor, coordinate descent chooses the face and a few products improve on it.
    The rounds end when they add little to the decrease, or hand over to a factor after all."""
    origin, first, gained = theta, gradient, 0.0
    for count in range(_MAX_FACES):
        theta, done = curvature.swept(gradient, theta, penalty, slack)
        if done:
            break
        gradient = first + curvature.times(theta - origin)
        steepest = penalty.steepest(theta, gradient)
        step = -curvature.solve(steepest, ~penalty.at_breakpoint(theta), slack)
        limits = penalty.segment(theta, steepest)
        theta, change, _ = _projected(curvature, steepest, theta, step, *limits)
        gradient = gradient + change
        before = gained
        gained = -np.dot(first + gradient, theta - origin) / 2 - penalty.rise(origin, theta)
        spent = not gained - before > max(1e-3 * gained, 1e-2 * slack)
        if (spent or count >= _PATIENCE) and (dense := curvature.written_out):
            return minimum(dense, gradient, theta, penalty)
        if spent:
            break
    return theta


def _projected(
    curvature: Curvature,
    steepest: np.ndarray,
    theta: np.ndarray,
    step: np.ndarray,
    low: np.ndarray,
    high: np.ndarray,
) -> tuple[np.ndarray, np.ndarray, bool]:
    """A lower point along the step, bent at the breakpoints; the gradient's change; and whether the
    whole step was taken."""
    limit = np.where(step > 0, high, low)
    lengths = np.where(step != 0, (limit - theta) / step, np.inf)
    first = lengths.min(initial=np.inf)
    # A singular face gives an enormous step, so go by the breakpoints and not by halving.
    ahead = np.sort(lengths[lengths < 1])
    length, count = 1.0, len(ahead)
    while True:
        target = np.where(lengths <= length, limit, theta + length * step)
        move = target - theta
        change = curvature.times(move)
        if not length > first or np.dot(steepest + change / 2, move) < 0:
            return target, change, bool(first >= 1)
        count //= 2
        length = ahead[count]
