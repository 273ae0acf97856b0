"""The exact minimum of a quadratic plus a few thousand kinks, by a primal-dual interior method."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from anyloss.fitting.curvature import solver, with_diagonal
from anyloss.fitting.medians import median
from anyloss.rows import Block

_MAX_STEPS = 100
_PRECISION = 1e-14
_SIGNS = np.array([[1.0], [-1.0]])


class Kinks(NamedTuple):
    """The terms size * abs(offset - a'd) in a step d. Each `a` is first one of `rows`, and then
    the unit vector of one of `coordinates`."""

    rows: Block
    coordinates: np.ndarray
    offset: np.ndarray
    size: np.ndarray

    def times(self, step: np.ndarray) -> np.ndarray:
        product = self.rows.times(step)
        return (
            np.concatenate([product, step[self.coordinates]]) if len(self.coordinates) else product
        )

    def transposed(self, v: np.ndarray) -> np.ndarray:
        return self._with_units(self.rows.transposed(v[: len(self.rows)]), v)

    def gram_diagonal(self, v: np.ndarray) -> np.ndarray:
        return self._with_units(self.rows.gram_diagonal(v[: len(self.rows)]), v)

    def gram(self, v: np.ndarray) -> np.ndarray:
        gram = self.rows.gram(v[: len(self.rows)])
        if len(self.coordinates):
            np.fill_diagonal(gram, self._with_units(gram.diagonal(), v))
        return gram

    def _with_units(self, sums: np.ndarray, v: np.ndarray) -> np.ndarray:
        if not len(self.coordinates):
            return sums
        return sums + np.bincount(self.coordinates, v[len(self.rows) :], len(sums))


class Solution(NamedTuple):
    """`duals` are the kinks' slopes at the minimum, if they are `balanced`. A duality gap below
    `precision` is rounding."""

    step: np.ndarray
    duals: np.ndarray
    balanced: bool
    precision: float


def minimum(
    kinks: Kinks, gradient: np.ndarray, hessian: np.ndarray, reach: np.ndarray, least: float
) -> Solution:
    """Minimise g'd + d'Hd/2 + kinks(d), by Mehrotra's predictor and corrector.

    Each kink's argument is split as parts[0] - parts[1], and its slope w has room[0] = size - w
    and room[1] = size + w. All four stay positive while their products parts * room go to zero.
    The first parts are no smaller than `least`. A pull towards d = 0 fades with the products; it
    keeps d within about `reach` where the minimum is not unique, and does not move the minimum.
    """
    size, curved = kinks.size, bool(hessian.any())
    distance = size * (abs(kinks.offset) + least)
    typical = median(distance)
    parts = np.maximum(_SIGNS * kinks.offset, 0) + (typical + distance.mean()) / 2 / size
    step, room = np.zeros(len(gradient)), np.array([size, size])
    strength = np.sqrt(kinks.gram_diagonal(size) * size.sum())
    # The mean distance would let one wild row set the precision.
    usual = len(size) * typical

    def is_balanced(within: float) -> bool:
        imbalance = gradient + hessian @ step - kinks.transposed((room[1] - room[0]) / 2)
        return bool(np.all(abs(imbalance) <= within * (strength + abs(hessian) @ abs(step))))

    for _ in range(_MAX_STEPS):
        gap = np.vdot(parts, room)
        enough = _PRECISION * (usual + float(np.dot(strength, abs(step))))
        # Going on far below the rounding would only unbalance the slopes again.
        if not 1e-4 < gap / enough < 1e60 or (gap <= enough and is_balanced(1e-10)):
            break
        leash = gap / parts.size / reach**2
        force = gradient + leash * step + (hessian @ step if curved else 0)
        direction = _newton(kinks, step, parts, room, force, with_diagonal(hessian, leash))
        _, growth, turn = direction(None)
        primal, dual = _lengths(parts, growth, room, turn, curved)
        centring = (np.vdot(parts + primal * growth, room + dual * turn) / gap) ** 3
        move, growth, turn = direction((centring * gap / parts.size - growth * turn) / room)
        primal, dual = _lengths(parts, growth, room, turn, curved)
        if not np.isfinite(move.sum() + primal + dual):
            break
        step = step + primal * move
        parts, room = parts + primal * growth, room + dual * turn
    return Solution(step, (room[1] - room[0]) / 2, is_balanced(1e-9), 2 * enough)


def _newton(
    kinks: Kinks,
    step: np.ndarray,
    parts: np.ndarray,
    room: np.ndarray,
    force: np.ndarray,
    hessian: np.ndarray,
) -> Callable[[np.ndarray | None], tuple[np.ndarray, np.ndarray, np.ndarray]]:
    """Newton's changes to d, the parts and the room, towards parts * room = aims * room."""
    ratios = parts / room
    stiffness = 1 / (ratios[0] + ratios[1])
    system = kinks.gram(stiffness) + hessian
    scale = np.sqrt(system.diagonal())
    system /= scale * scale[:, None]
    system.flat[:: len(system) + 1] += 1e-15
    solve = solver(system)
    slopes, arguments = (room[1] - room[0]) / 2, kinks.offset - kinks.times(step)

    def direction(aims: np.ndarray | None) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        wanted = arguments if aims is None else arguments - aims[0] + aims[1]
        move = solve((kinks.transposed(slopes + stiffness * wanted) - force) / scale) / scale
        turn = _SIGNS * (stiffness * (kinks.times(move) - wanted))
        growth = -parts - ratios * turn
        return move, growth if aims is None else growth + aims, turn

    return direction


def _lengths(
    parts: np.ndarray, growth: np.ndarray, room: np.ndarray, turn: np.ndarray, together: bool
) -> tuple[float, float]:
    """How far each side can go and stay positive. With a Hessian they must go together."""
    primal, dual = (
        0.9995 / max(-float((change / value).min()), 0.9995)
        for value, change in ((parts, growth), (room, turn))
    )
    return (min(primal, dual),) * 2 if together else (primal, dual)
