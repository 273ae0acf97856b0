"""The objective over one or two coordinates, around the path of a descent."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from anyloss.errors import InputError
from anyloss.evaluation.case import SAMPLE, Case, Column, position
from anyloss.evaluation.framing import best_in_view, in_view
from anyloss.evaluation.variables import column_of
from anyloss.problem.links import IDENTITY
from anyloss.problem.passes import point_of
from anyloss.rows import Block, Matrix, Rows
from anyloss.rows.table import scrambled

if TYPE_CHECKING:
    from anyloss.minimizing import Minimum

_RESOLUTION = {1: 401, 2: 101}
_CHUNK = 32  # points at a time, so that their residuals stay in the cache
_LINKED_REACH = 0.5  # of eta, which has no unit under a link; further out, exp hides the bowl

Height = Callable[[np.ndarray], np.ndarray]  # a row for each point -> the objective there


@dataclass(frozen=True, eq=False)
class Landscape:
    """`path` has a row for each iteration, of which the first `framed` lie within `low` and `high`.

    `held` says whether there are other coordinates, which keep their values. `walls` are the
    bounds of each coordinate, and `sampled` the rows that stand for a longer table.
    """

    names: list[str]
    label: str
    function: Height
    path: np.ndarray
    framed: int
    low: np.ndarray
    high: np.ndarray
    held: bool
    failed: bool
    walls: Sequence[Sequence[float]] = ()
    sampled: int | None = None

    @property
    def is_cost(self) -> bool:
        """Whether it is a fit's, rather than that of a function given to `minimize`."""
        return self.label == "cost"

    @property
    def subject(self) -> str:
        """The label, as it reads within a title."""
        return "the cost" if self.is_cost else self.label

    def height(self, points: np.ndarray) -> np.ndarray:
        """NaN where the objective is undefined or overflows."""
        with np.errstate(all="ignore"):
            heights = self.function(points)
        return np.where(abs(heights) < 1e300, heights, np.nan)

    def slope(self, points: np.ndarray) -> np.ndarray:
        """Along the first coordinate."""
        half = np.maximum(1e-6 * (self.high - self.low), 1e-12 * abs(points))
        half[:, 1:] = 0
        return (self.height(points + half) - self.height(points - half)) / (2 * half[:, 0])

    def grid(self) -> tuple[np.ndarray, ...]:
        """Each coordinate over the window, as from `meshgrid`, and then the heights."""
        ticks = np.linspace(self.low, self.high, _RESOLUTION[len(self.names)]).T
        mesh = np.meshgrid(*ticks)
        heights = self.height(np.column_stack([axis.ravel() for axis in mesh]))
        return *mesh, heights.reshape(mesh[0].shape)

    def ending(self, steps: int) -> "Landscape":
        """A close view of the last steps."""
        path = self.path[-steps - 1 :]
        low, high = _window(path, 0.25)
        return replace(self, path=path, framed=len(path), low=low, high=high)


def of_function(result: "Minimum", count: int, chosen: Sequence[Column] = ()) -> Landscape:
    """Over `count` variables: those chosen, and then those that moved furthest."""
    failed = result.outcome.failed
    framed, path = in_view(result.history, failed), result.path
    anchor = path[best_in_view(result.history)] if failed else result.x
    moved = np.argsort(-np.ptp(path[:framed], axis=0), kind="stable").tolist()
    axes = _axes(count, chosen, result.names, sorted(moved[:count]) + moved[count:], "variable")

    def function(points: np.ndarray) -> np.ndarray:
        whole = np.tile(anchor, (len(points), 1))
        whole[:, axes] = points
        return result.function(whole)

    low, high = _window(path[:framed, axes], 0.45 if count == 1 else 0.25)
    names = [result.names[j] for j in axes]
    label = f"f({', '.join(result.names)})" if len(anchor) <= 3 else "f"
    return Landscape(
        names, label, function, path[:, axes], framed, low, high, len(anchor) > count, failed
    )


def of_fit(case: Case, count: int, chosen: Sequence[Column] = ()) -> Landscape:
    """Over `count` coefficients: those chosen, and then the leading one and the intercept."""
    theta, p = case.theta, case.table.p
    preferred = [case.leading] if p else []
    intercept = [p] if case.has_intercept else []
    preferred += intercept + case.ranking if p <= 1 else case.ranking + intercept
    axes = _axes(count, chosen, case.names, preferred, "coefficient")
    plane = _Plane(case, axes)
    path = (theta[None] if case.history is None else case.history.coefficients)[:, axes]
    framed = 1 if case.history is None else in_view(case.history, case.failed)
    centre, reach = plane.bowl()
    low, high = _window(np.vstack([path[:framed], centre - reach, centre + reach]), 0.12)
    penalty = case.penalty.take(np.array(axes))
    return Landscape(
        ["intercept" if j == p else f"coefficient of {case.names[j]}" for j in axes],
        "cost",
        plane.height,
        *(path, framed, low, high),
        held=len(theta) > count,
        failed=case.failed,
        walls=np.column_stack([penalty.lower, penalty.upper]).tolist(),
        sampled=len(plane.rows) if len(plane.rows) < case.table.n else None,
    )


class _Plane:
    """The objective as a few coefficients move, from a sample of the rows.

    The sample is tilted to agree with the whole table in value and gradient at the model, so that
    the bottom of the bowl is where the fit found it.
    """

    def __init__(self, case: Case, axes: list[int]) -> None:
        self.case, self.origin = case, case.theta[axes]
        # Of any fusion, the part in these coefficients alone counts as l2, and the rest as a tilt.
        own = case.penalty.diagonal[axes]
        self.penalty = replace(case.penalty.take(np.array(axes)), l2=own, fusion=None)
        table, loss = case.table, case.loss
        self.rows = _telling_rows(case, table, axes)
        drawn = self.rows.matrix.to_array()
        self.columns, self.residual = drawn[:, :-1], drawn[:, -1]
        self.share = self.rows.weighted(np.ones(len(self.rows)))
        self.share /= self.share.sum()
        self.curve = loss.on(self.rows)
        self.offset = case.penalty.value(case.theta) - self.penalty.value(self.origin)
        self.tilt = np.zeros(len(axes))
        if len(self.rows) < case.table.n or case.penalty.fusion is not None:
            with np.errstate(all="ignore"):
                whole = point_of(table, loss, case.penalty, case.theta)
                slope = self.curve.value_and_slope(self.residual)[1]
                gradient = 2 * self.penalty.l2 * self.origin - self.share * slope @ self.columns
                offset = whole.value - self.height(self.origin[None])[0]
                self.tilt = np.nan_to_num(whole.gradient[axes] - gradient)
                self.offset += np.nan_to_num(offset)

    def height(self, points: np.ndarray) -> np.ndarray:
        moves = points - self.origin
        loss = [
            self.curve.value(self.residual - part @ self.columns.T) @ self.share
            for part in np.split(moves, range(_CHUNK, len(moves), _CHUNK))
        ]
        charge = abs(points) @ self.penalty.l1 + (self.penalty.l2 * points * points).sum(axis=1)
        return np.concatenate(loss) + charge + moves @ self.tilt + self.offset

    def bowl(self) -> tuple[np.ndarray, np.ndarray]:
        """About where the bottom is, and how far each coefficient goes to matter beside y."""
        case, X, root = self.case, self.columns, np.sqrt(self.share)
        scale = np.linalg.norm(X * root[:, None], axis=0)
        scale[scale == 0] = 1
        inverse = np.linalg.pinv(X * root[:, None] / scale, 1e-12) / scale[:, None]
        centre = self.origin
        if case.loss.is_in_residual and not case.model.converged:
            centre = centre + inverse @ (root * self.residual)
        deviation = np.std(case.targets - case.targets[0]) or abs(case.targets[0]) or 1.0
        if case.model.link != IDENTITY:
            deviation = _LINKED_REACH
        return centre, deviation * np.linalg.norm(inverse, axis=1)


def _telling_rows(case: Case, table: Rows, axes: list[int]) -> Block:
    """A weighted sample of the chosen columns, and then the loss's argument. A row that is far
    out in one of them is likelier to be drawn, or a rare flag would seem to have no effect."""
    theta, loss = case.theta, case.loss

    def narrow(block: Block) -> np.ndarray:
        return np.column_stack([column_of(block, j) for j in axes])

    centre = np.median(narrow(case.sample), axis=0)
    (squares,) = table.sum(lambda block: (((narrow(block) - centre) ** 2).sum(axis=0),))
    unit = np.divide(1, squares, out=np.zeros(len(axes)), where=squares > 0)

    def draw(block: Block) -> Block:
        X = narrow(block)
        chance = SAMPLE / table.n + SAMPLE / 4 * ((X - centre) ** 2 @ unit)
        kept = block.with_matrix(Matrix(np.column_stack([X, loss.argument(block, theta)])))
        kept = kept.with_weights(block.weighted(1 / np.minimum(chance, 1)))
        return kept.where(scrambled(block.places) < chance)

    return table.gather(draw)


def _axes(
    count: int, chosen: Sequence[Column], names: Sequence[str], preferred: list[int], kind: str
) -> list[int]:
    axes = [position(column, names) for column in chosen]
    if len(names) < count:
        raise InputError(f"This picture needs two {kind}s, and there is only one.")
    if len(set(axes)) < len(axes) or len(axes) > count:
        wanted = f"one {kind}" if count == 1 else f"two different {kind}s"
        raise InputError(f"This picture is drawn over {wanted}, not {list(chosen)}.")
    return list(dict.fromkeys(axes + preferred))[:count]


def _window(points: np.ndarray, margin: float) -> tuple[np.ndarray, np.ndarray]:
    """Around the points. A coordinate in which they hardly differ is given some room."""
    low, high = points.min(axis=0), points.max(axis=0)
    size = np.maximum(abs(low), abs(high))
    still = high - low <= 1e-13 * size
    room = np.where(still, np.maximum(size / 2, (high - low).max() / 2), margin * (high - low))
    room[room == 0] = 1
    return low - room, high + room
