"""What the pictures of a landscape share: the steps across it, and the notes on it."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from anyloss.evaluation.framing import spaced
from anyloss.evaluation.landscape import Landscape
from anyloss.plots import style

_MAX_STEPS = 2000
_MARK: dict[str, Any] = {"ls": "", "mec": style.INK, "mew": 1.1, "zorder": 6}


def visible_steps(land: Landscape) -> np.ndarray:
    """The path within the frame, and the step that leaves it."""
    path = land.path[: land.framed + 1]
    return path[spaced(len(path), _MAX_STEPS)]


def draw_steps(
    ax: Axes, land: Landscape, points: np.ndarray, whole: bool = True, also: Sequence[Line2D] = ()
) -> None:
    """`points` are the visible steps in the coordinates of `ax`. Only the `whole` of a path has a
    start, and a legend, which `also` joins."""
    options: dict[str, Any] = {"color": style.ORANGE, "lw": 1.2, "ms": 3.5, "zorder": 5}
    marks = []
    if whole and (len(points) > 1 or land.failed):
        marks += ax.plot(*points[:1].T, marker="o", ms=7, mfc="white", label="start", **_MARK)
    if len(points) > 1:
        clear = _clear(visible_steps(land)[: len(points)] / (land.high - land.low))
        marks += ax.plot(*points.T, marker="o", markevery=clear, label="steps", **options)
    if not land.failed:
        marks += ax.plot(*points[-1:].T, marker="*", ms=13, mfc="#F0E442", label="end", **_MARK)
    if whole and marks:
        style.legend(ax, [*marks, *also], [str(mark.get_label()) for mark in [*marks, *also]])


def draw_walls(ax: Axes, land: Landscape) -> None:
    """Hatch what the bounds rule out."""
    options: dict[str, Any] = {"fc": "#FFFFFF99", "ec": style.DOTS, "hatch": "//", "lw": 0.8}
    spans: Any = ax.axvspan, ax.axhspan
    for span, (lower, upper), low, high in zip(
        spans, land.walls, land.low, land.high, strict=False
    ):
        for start, stop in (low, lower), (upper, high):
            if start < stop:
                span(start, stop, zorder=2.5, **options)


def height_range(heights: np.ndarray, visited: np.ndarray) -> np.ndarray:
    """The lowest and highest to show: all that the path visits, but not a pole or a cliff, which
    would flatten everything else."""
    finite = heights[np.isfinite(heights)]
    if finite.size:
        low, high = np.quantile(finite, [0.25, 0.75])
        room = 8 * (high - low) or np.inf
        finite = finite.clip(low - room, high + room)
    shown = np.append(finite, visited[np.isfinite(visited)])
    return np.array([shown.min(), shown.max()] if shown.size else [0.0, 1.0])


def notes(land: Landscape, flat: bool = True) -> list[str]:
    walls = np.reshape(land.walls, (-1, 2))
    hatched = len(walls) and ((walls[:, 0] > land.low) | (walls[:, 1] < land.high)).any()
    others = "coefficients" if land.is_cost else "variables"
    kept = "best" if land.failed else "final"
    return [
        "Hatching is out of bounds." if hatched and flat else "",
        "The run failed, and its steps leave the picture." if land.framed < len(land.path) else "",
        f"Other {others} are held at their {kept} values." if land.held else "",
        f"Estimated from a sample of {land.sampled:,} rows." if land.sampled else "",
    ]


def _clear(points: np.ndarray) -> list[int]:
    """The steps to mark with a dot. Closer ones would run together into a thick line."""
    marked = [0]
    for at, point in enumerate(points):
        if abs(point - points[marked[-1]]).max() > 0.015:
            marked.append(at)
    return marked
