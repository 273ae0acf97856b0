"""The cost against one coefficient, with the steps and their tangents."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes

from anyloss.evaluation.case import Column
from anyloss.evaluation.landscape import Landscape
from anyloss.plots import style, terrain
from anyloss.plots.subjects import landscape_of

_MAX_TANGENTS = 6


def cost(
    model: Any,
    X: Any = None,
    y: Any = None,
    ax: Axes | None = None,
    *,
    column: Column | None = None,
    sample_weight: Any = None,
    loss_data: Any = None,
) -> Axes:
    """The cost against the coefficient of `column`, or "intercept", with the others held."""
    land = landscape_of(model, 1, column, X, y, sample_weight, loss_data)
    ax = style.axes(ax)
    draw_curve(ax, land, "The cost curve")
    draw_steps_on_curve(ax, land)
    return ax


def draw_curve(ax: Axes, land: Landscape, title: str, note: str = "") -> None:
    x, heights = land.grid()
    ax.plot(x, heights, color=style.BLUE, lw=2, zorder=3)
    visited = land.height(terrain.visible_steps(land)[: land.framed])
    style.frame(ax, x, margin=0)
    style.frame(ax, y=terrain.height_range(heights, visited), margin=0.08)
    terrain.draw_walls(ax, land)
    if np.isnan(heights).all():
        style.nothing_to_show(ax, "It is undefined here.")
    style.finish(ax, title, land.names[0], land.label, [note, *terrain.notes(land)])


def draw_steps_on_curve(ax: Axes, land: Landscape, whole: bool = True) -> None:
    steps = terrain.visible_steps(land)
    points = on_curve(ax, land, steps)
    width, height = np.ptp(ax.get_xlim()), np.ptp(ax.get_ylim())
    chosen = _apart(steps[: land.framed, 0], width / 14)
    tangents = []
    for point, slope in zip(points[chosen], land.slope(steps[chosen]), strict=True):
        reach = 0.17 / np.hypot(1 / width, slope / height)  # the same length on the page
        ends = point + np.outer([-reach, reach], [1, slope])
        tangents += ax.plot(*ends.T, color=style.GREEN, lw=1, zorder=4, label="tangent")
    terrain.draw_steps(ax, land, points, whole, tangents[:1])


def on_curve(ax: Axes, land: Landscape, steps: np.ndarray) -> np.ndarray:
    return style.clipped(ax, steps[:, 0], land.height(steps))


def _apart(x: np.ndarray, distance: float) -> list[int]:
    """The first steps that lie clear of each other."""
    chosen: list[int] = []
    for at, value in enumerate(x):
        if len(chosen) < _MAX_TANGENTS and (abs(x[chosen] - value) > distance).all():
            chosen.append(at)
    return chosen
