"""The exact minimum of a quadratic plus a few thousand kinks, by a primal-dual interior method."""

from collections.abc import Callable

import numpy as np

from anyloss.fitting.curvature import solver, with_diagonal
from anyloss.fitting.kinks.terms import Kinks, Solution
from anyloss.fitting.medians import median

_MAX_STEPS = 100
_MAX_AUGMENTED = 1500
_PRECISION = 1e-14
_SIGNS = np.array([[1.0], [-1.0]])

# Takes the force on the step and the kinks' wanted movements; gives the changes in step and slopes.
_Solve = Callable[[np.ndarray, np.ndarray], tuple[np.ndarray, np.ndarray]]


def minimum(
    kinks: Kinks, gradient: np.ndarray, hessian: np.ndarray, reach: np.ndarray, least: float
) -> Solution:
    """Minimise g'd + d'Hd/2 + kinks(d).

    Where the minimum is not unique, d stays within about `reach`. No kink is taken to be nearer
    than `least` at the start.
    """
    quick = _follow(kinks, gradient, hessian, reach, least, careful=False)
    if quick.imbalance <= 1e-11 or len(gradient) > _MAX_AUGMENTED:
        return quick
    slow = _follow(kinks, gradient, hessian, reach, least, careful=True)
    return slow if slow.imbalance < quick.imbalance else quick


def _follow(
    kinks: Kinks,
    gradient: np.ndarray,
    hessian: np.ndarray,
    reach: np.ndarray,
    least: float,
    careful: bool,
) -> Solution:
    """Mehrotra's predictor and corrector.

    Each kink's argument is split as parts[0] - parts[1], and its slope w has room[0] = size - w
    and room[1] = size + w. All four stay positive while their products parts * room go to zero.
    A leash on d fades with the products, and so does not move the minimum.
    """
    size, curved, count = kinks.size, bool(hessian.any()), len(kinks.rows) or len(kinks.size)
    distance = size * (abs(kinks.offset) + least)
    typical = median(distance[:count])  # the mean would let one wild row set the precision
    parts = np.maximum(_SIGNS * kinks.offset, 0) + (typical + distance.mean()) / 2 / size
    step, room = np.zeros(len(gradient)), np.array([size, size])
    leverage = np.sqrt(kinks.rows.gram_diagonal(size[: len(kinks.rows)]) * size[:count].sum())
    strength = kinks.with_units(leverage, size) + 1e-300
    best, first = None, np.vdot(parts, room)
    for left in range(_MAX_STEPS, -1, -1):
        gap, slopes = np.vdot(parts, room), (room[1] - room[0]) / 2
        force = kinks.transposed(slopes) - (gradient + hessian @ step if curved else gradient)
        enough = _PRECISION * (count * typical + float(np.dot(leverage, abs(step))))
        if best or not (left and 1e3 * enough < gap < 1e30 * first):
            # Go on while that helps. Far below the rounding, it unbalances the slopes again.
            imbalance = np.max(abs(force) / (strength + abs(hessian) @ abs(step)), initial=0)
            imbalance = max(float(imbalance), _PRECISION * gap / enough)
            if best and not imbalance < best.imbalance / 2:
                break
            best = Solution(step, slopes, imbalance, 4 * enough)
            if imbalance <= 3 * _PRECISION:
                break
        leash, ratios = gap / parts.size / reach**2, parts / room
        system = kinks, 1 / (ratios[0] + ratios[1]), with_diagonal(hessian, leash)
        solve = _augmented(*system, reach) if careful else _normal(*system)
        force -= leash * step
        arguments = kinks.offset - kinks.times(step)

        turn = _SIGNS * -solve(force, arguments)[1]
        growth = -parts - ratios * turn
        primal, dual = _lengths(parts, growth, room, turn, curved)
        centring = (np.vdot(parts + primal * growth, room + dual * turn) / gap) ** 3
        aims = (centring * gap / parts.size - growth * turn) / room

        move, change = solve(force, arguments - aims[0] + aims[1])
        turn = _SIGNS * -change
        growth = aims - parts - ratios * turn
        primal, dual = _lengths(parts, growth, room, turn, curved)
        step = step + primal * move
        parts, room = parts + primal * growth, room + dual * turn
    assert best is not None
    return best


def _normal(kinks: Kinks, stiffness: np.ndarray, hessian: np.ndarray) -> _Solve:
    """Newton's system with every slope eliminated: quick, but its condition is squared."""
    system = kinks.gram(stiffness) + hessian
    scale = np.sqrt(system.diagonal())
    system /= scale * scale[:, None]
    system.flat[:: len(system) + 1] += 1e-15
    factor = solver(system)

    def solve(force: np.ndarray, wanted: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        move = factor((force + kinks.transposed(stiffness * wanted)) / scale) / scale
        return move, stiffness * (wanted - kinks.times(move))

    return solve


def _augmented(
    kinks: Kinks, stiffness: np.ndarray, hessian: np.ndarray, reach: np.ndarray
) -> _Solve:
    """Newton's system with the stiffest kinks' slopes kept as unknowns, which keeps its digits."""
    m, scaled = len(reach), kinks.times(np.diag(reach))
    lengths = np.linalg.norm(scaled, axis=1) + 1e-300
    stiff = np.argsort(-stiffness * lengths**2)[: 2 * m]
    rows, lengths = scaled[stiff] / lengths[stiff, None], lengths[stiff]
    firmness = stiffness[stiff] * lengths**2 + 1e-300
    unit, soft = float(np.median(firmness)), stiffness.copy()
    soft[stiff] = 0
    top = (kinks.gram(soft) + hessian) * reach * reach[:, None] / unit
    system = np.block([[top, -rows.T], [rows, np.diag(unit / firmness)]])

    def solve(force: np.ndarray, wanted: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        pull = (force + kinks.transposed(soft * wanted)) * reach / unit
        try:
            found = np.linalg.solve(system, np.concatenate([pull, wanted[stiff] / lengths]))
        except np.linalg.LinAlgError:
            found = np.full(len(system), np.nan)
        move = found[:m] * reach
        change = soft * (wanted - kinks.times(move))
        change[stiff] = found[m:] * unit / lengths
        return move, change

    return solve


def _lengths(
    parts: np.ndarray, growth: np.ndarray, room: np.ndarray, turn: np.ndarray, together: bool
) -> tuple[float, float]:
    """How far each side can go and stay positive. With a Hessian they must go together."""
    primal = 0.9995 / max(-float((growth / parts).min()), 0.9995)
    dual = 0.9995 / max(-float((turn / room).min()), 0.9995)
    return (min(primal, dual),) * 2 if together else (primal, dual)
