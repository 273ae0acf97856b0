"""The exact minimum of a quadratic plus a few thousand kinks, by a primal-dual interior method."""

from typing import NamedTuple

import numpy as np

from anyloss.fitting.curvature import solve_definite
from anyloss.rows import Block

_MAX_STEPS = 100
_PRECISION = 1e-14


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
        product = self.rows.transposed(v[: len(self.rows)])
        if len(self.coordinates):
            product += np.bincount(self.coordinates, v[len(self.rows) :], len(product))
        return product

    def gram(self, v: np.ndarray) -> np.ndarray:
        gram = self.rows.gram(v[: len(self.rows)])
        if len(self.coordinates):
            gram.flat[:: len(gram) + 1] += np.bincount(
                self.coordinates, v[len(self.rows) :], len(gram)
            )
        return gram


class Solution(NamedTuple):
    """`duals` are the kinks' slopes at the minimum. If they are not `balanced`, there is none."""

    step: np.ndarray
    duals: np.ndarray
    balanced: bool


def minimum(
    kinks: Kinks, gradient: np.ndarray, hessian: np.ndarray, steadier: np.ndarray, least: float
) -> Solution:
    """Minimise g'd + d'Hd/2 + kinks(d), by Mehrotra's predictor and corrector.

    Each kink's argument is split as parts[0] - parts[1], and its slope w has room[0] = size - w
    and room[1] = size + w. All four stay positive while their products parts * room go to zero.
    `steadier` gives the Newton system some curvature everywhere, and does not move the answer.
    Distances below `least` are rounding.
    """
    offset, size = kinks.offset, kinks.size
    step, curved = np.zeros(len(gradient)), bool(hessian.any())
    if not len(size):
        step = -solve_definite(hessian + steadier, gradient)
        return Solution(
            step, size, bool(np.dot(step, steadier @ step) <= 1e-3 * abs(np.dot(step, gradient)))
        )
    signs = np.array([[1.0], [-1.0]])
    distance = size * (abs(offset) + least)
    parts = np.maximum(signs * offset, 0) + (np.median(distance) + distance.mean()) / 2 / size
    room = np.array([size, size])
    enough = _PRECISION * float(np.vdot(parts, room))
    unbalanced = 1.0
    for _ in range(_MAX_STEPS):
        products = parts * room
        gap = products.sum()
        if not (gap > enough or unbalanced > _PRECISION) or not 1e-6 * enough < gap < 1e30 * enough:
            break
        ratios = parts / room
        stiffness = 1 / (ratios[0] + ratios[1])
        system = kinks.gram(stiffness) + hessian + steadier
        scale = np.sqrt(system.diagonal())
        system /= scale * scale[:, None]
        system.flat[:: len(system) + 1] += 1e-15
        slopes = (room[1] - room[0]) / 2
        arguments = offset - kinks.times(step)
        force = gradient + hessian @ step if curved else gradient

        def direction(aims: np.ndarray | None) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
            """Newton's step towards parts * room = aims * room."""
            wanted = arguments if aims is None else arguments - aims[0] + aims[1]  # noqa: B023
            pull = kinks.transposed(slopes + stiffness * wanted) - force  # noqa: B023
            move = solve_definite(system, pull / scale) / scale  # noqa: B023
            turn = signs * (stiffness * (kinks.times(move) - wanted))  # noqa: B023
            growth = -parts - ratios * turn  # noqa: B023
            return move, growth if aims is None else growth + aims, turn

        _, growth, turn = direction(None)
        primal, dual = _lengths(parts, growth, room, turn, curved)
        centring = (np.vdot(parts + primal * growth, room + dual * turn) / gap) ** 3
        move, growth, turn = direction((centring * gap / products.size - growth * turn) / room)
        primal, dual = _lengths(parts, growth, room, turn, curved)
        if not np.isfinite(move.sum() + primal + dual):
            break
        step = step + primal * move
        parts, room = parts + primal * growth, room + dual * turn
        unbalanced *= 1 - dual
    slopes = (room[1] - room[0]) / 2
    imbalance = abs(gradient + hessian @ step - kinks.transposed(slopes))
    strength = np.sqrt(kinks.gram(size).diagonal() * size.sum()) + abs(hessian) @ abs(step)
    return Solution(
        step, slopes, bool(np.all(imbalance <= 1e-8 * strength + 1e-12 * abs(gradient)))
    )


def _lengths(
    parts: np.ndarray, growth: np.ndarray, room: np.ndarray, turn: np.ndarray, together: bool
) -> tuple[float, float]:
    """How far each side can go and stay positive. With a Hessian they must go together."""
    primal, dual = (
        0.9995 / max(-float((change / value).min()), 0.9995)
        for value, change in ((parts, growth), (room, turn))
    )
    return (min(primal, dual),) * 2 if together else (primal, dual)
