"""The cost over two coefficients as a map, with the path of the descent."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes

from anyloss.evaluation.case import Column
from anyloss.evaluation.landscape import Landscape
from anyloss.plots import style, terrain
from anyloss.plots.subjects import landscape_of

_SHARES = np.linspace(0, 1, 13) ** 1.6  # of the map, below each level


def contours(
    model: Any,
    X: Any = None,
    y: Any = None,
    ax: Axes | None = None,
    *,
    columns: Sequence[Column] | None = None,
    sample_weight: Any = None,
    loss_data: Any = None,
) -> Axes:
    """Lines of equal cost over two coefficients, with the path.

    `columns` names the two, and may include "intercept". By default they are the slope and the
    intercept, or the two that move the prediction most. `model` may be a result of `minimize`.
    """
    land = landscape_of(model, 2, columns, X, y, sample_weight, loss_data)
    ax = style.axes(ax)
    draw_map(ax, land, f"Contours of {land.subject}")
    draw_steps_on_map(ax, land)
    return ax


def draw_map(ax: Axes, land: Landscape, title: str, note: str = "") -> None:
    x, y, heights = land.grid()
    style.frame(ax, x, y, margin=0)
    finite = heights[np.isfinite(heights)]
    # By quantile, the bands stay in sight however steep the walls are.
    levels = np.unique(np.quantile(finite, _SHARES)) if finite.size else finite
    if len(levels) > 2:
        shades = colormaps["Blues"](np.linspace(0.62, 0.02, len(levels) - 1))
        ax.contourf(x, y, heights, levels, colors=shades, zorder=1)
        edges = ax.contour(x, y, heights, levels[1:-1], colors="white", linewidths=0.6, zorder=2)
        edges.set_linestyle("-")
        digits = style.digits_apart(levels)
        ax.clabel(
            edges,
            levels[3:-1:3],
            fmt=lambda level: style.number(level, digits),
            fontsize=7.5,
            colors=style.INK,
        )
    else:
        style.nothing_to_show(ax, "It is flat or undefined here.")
    terrain.draw_walls(ax, land)
    style.finish(
        ax, title, land.names[0], land.names[1], [note, "Darker is lower.", *terrain.notes(land)]
    )
    ax.grid(False)


def draw_steps_on_map(ax: Axes, land: Landscape) -> None:
    terrain.draw_steps(ax, land, style.clipped(ax, *terrain.visible_steps(land).T))
