"""The exact minimum of a line plus a few thousand kinks in few columns, by the simplex method.

The minimum lies on as many kinks as there are columns. From such a vertex, each edge leaves one of
them. Take the steepest edge as far as it falls, through any number of kinks, and pivot there.
"""

import numpy as np

from anyloss.fitting.kinks.terms import Kinks, Solution
from anyloss.fitting.moments import EPSILON
from anyloss.rows.table import scrambled

_LEVEL = 1e-10  # an edge that falls by less than this share of its own kink's size is level
_NUDGES = scrambled(np.arange(1021)) + 0.5


def is_quick(count: int, m: int) -> bool:
    """Whether pivoting costs less than an interior method, by measurement."""
    return 0 < m <= count and m**3 * (count + 100) <= 10**7


def minimum(kinks: Kinks, gradient: np.ndarray, rounding: np.ndarray) -> Solution | None:
    """Minimise g'd + kinks(d), or None if no vertex was reached. `rounding` is each offset's.

    Where the minimum is not unique, d is midway along each level edge.
    """
    # With the sizes multiplied in, every kink's slope lies between -1 and 1.
    columns, offset = kinks.matrix() * kinks.size, kinks.offset * kinks.size
    # Kinks that meet in one point could be pivoted on for ever, so part them by their rounding.
    nudges = _NUDGES.take(np.arange(len(offset)), mode="wrap") * (rounding * kinks.size)
    if (found := _vertex(columns, offset + nudges, gradient)) is None:
        return None
    basis, slopes, targets = found
    vertex = columns[:, basis]
    try:  # the pivots have gathered rounding, so the vertex is solved for afresh
        step = np.linalg.solve(vertex.T, offset[basis] - targets)
        slopes[basis] = np.linalg.solve(vertex, gradient - columns.dot(slopes)).clip(-1, 1)
    except np.linalg.LinAlgError:
        return None
    strength = abs(columns).sum(axis=1)
    imbalance = float((abs(columns.dot(slopes) - gradient) / strength).max())
    precision = 16 * EPSILON * abs(step).dot(abs(columns[:, : len(kinks.rows)])).sum()
    return Solution(step, slopes * kinks.size, imbalance, precision)


def _vertex(
    columns: np.ndarray, offset: np.ndarray, gradient: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray] | None:
    """The kinks of the lowest vertex, the others' slopes, and how far to move off each of them.

    A row of `edges` is how fast each kink's argument falls along one edge. The line g'd is one
    more kink, which is never reached. The first edges are the coordinates, and leave no kink.
    """
    m, count = columns.shape
    edges = np.concatenate([columns, gradient[:, None] / -count], axis=1)
    arguments, sizes = np.concatenate([offset, [np.inf]]), np.ones(count + 1)
    sizes[-1] = count
    basis, resistance, reach = np.full(m, -1), np.zeros(m), np.inf
    for _ in range(10 * m + 20):
        slopes = np.copysign(sizes, arguments)
        pull = edges.dot(slopes)
        fall = abs(pull) - resistance
        lengths = np.sqrt(np.vecdot(edges, edges))
        j = (fall / lengths).argmax()
        if not fall[j] > _LEVEL:
            if resistance.all():  # a vertex, and no edge from it falls
                return basis, slopes[:-1], _midway(edges, arguments, pull, fall)
            j = resistance.argmin()
            nearness = edges[j] / arguments  # a level coordinate may meet kinks on one side only
            pull[j] = nearness.max() + nearness.min()
        edge = edges[j] if pull[j] > 0 else -edges[j]
        nearness = edge / arguments
        # Steps shrink, so the kinks within a few times the last one are usually enough to sort.
        i = _foot(edge, nearness, lengths[j] / (3 * reach), fall[j])
        if i is None and (i := _foot(edge, nearness, 0.0, fall[j])) is None:
            return None
        reach = lengths[j] / nearness[i]
        if resistance[j]:
            arguments[basis[j]], sizes[basis[j]] = 0.0, 1.0
        arguments -= edge / nearness[i]
        arguments[i], sizes[i], basis[j], resistance[j] = np.inf, 0.0, i, 1.0
        row = edge / edge[i]
        edges -= edges[:, i, None] * row
        edges[j] = row
    return None


def _midway(
    edges: np.ndarray, arguments: np.ndarray, pull: np.ndarray, fall: np.ndarray
) -> np.ndarray:
    """The arguments of the vertex's kinks, after going half way along each level edge in turn."""
    targets = np.zeros(len(edges))
    for j in np.flatnonzero(fall > -_LEVEL):
        edge = np.sign(pull[j]) * edges[j] * (abs(edges[j]) > _LEVEL)
        if (nearest := (edge / arguments).max()) > 0:
            arguments -= edge / (2 * nearest)
            targets[j] = -np.sign(pull[j]) / (2 * nearest)
    return targets


def _foot(edge: np.ndarray, nearness: np.ndarray, beyond: float, fall: float) -> int | None:
    """The kink at which an edge stops falling, if its nearness is `beyond` this."""
    ahead = (nearness > beyond).nonzero()[0]
    ahead = ahead[nearness[ahead].argsort()[::-1]]
    passed = abs(edge[ahead]).cumsum().searchsorted((fall - _LEVEL) / 2)
    return ahead[passed] if passed < len(ahead) else None
