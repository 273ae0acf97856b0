"""The cost over two coefficients as a surface, with the path of the descent."""

import textwrap
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap

from anyloss.evaluation.case import Column
from anyloss.plots import style, terrain
from anyloss.plots.subjects import landscape_of

_SHADES = LinearSegmentedColormap.from_list("depth", ["#6BAED6", "#C6DBEF", "#DEEBF7", "#F7FBFF"])


def surface(
    model: Any,
    X: Any = None,
    y: Any = None,
    ax: Axes | None = None,
    *,
    columns: Sequence[Column] | None = None,
    sample_weight: Any = None,
    loss_data: Any = None,
) -> Axes:
    """As `contours`, in three dimensions. Flat axes are replaced by the ones returned."""
    land = landscape_of(model, 2, columns, X, y, sample_weight, loss_data)
    solid = _three_dimensional(style.axes(ax))
    x, y, heights = land.grid()
    steps = terrain.visible_steps(land)[: land.framed]
    visited = land.height(steps)
    heights = heights.clip(*terrain.height_range(heights, visited))
    if np.isfinite(heights).any():
        options = {"cmap": _SHADES, "alpha": 0.85, "lw": 0.3, "edgecolor": "#0072B266"}
        solid.plot_surface(x, y, heights, rcount=26, ccount=26, rasterized=True, **options)
    terrain.draw_steps(solid, land, np.column_stack([steps, visited]))
    title = f"The surface of {land.subject}"
    style.finish(solid, title, notes=terrain.notes(land, flat=False))
    # A label lies along an edge of the box, where one long line would leave the picture.
    across, back = (textwrap.fill(style.shown(name, 36), 24) for name in land.names)
    solid.xaxis.set_label_text(across, size=9)
    solid.yaxis.set_label_text(back, size=9)
    solid.set_zlabel(style.shown(land.label), size=9, color=style.INK, **style.LITERAL)
    for axis in solid.xaxis, solid.yaxis, solid.zaxis:
        axis.set_pane_color("#F7F8FA")
        axis.labelpad = 12 + 8 * axis.get_label_text().count("\n")
    solid.tick_params(labelsize=8)
    solid.locator_params(nbins=4)
    solid.view_init(elev=32, azim=_along_the_valley(heights))
    solid.set_box_aspect((4, 4, 2.6), zoom=0.76 if "\n" in across + back else 0.88)
    return solid


def _three_dimensional(ax: Axes) -> Any:
    solid: Any = ax
    if ax.name != "3d":
        figure, room = ax.figure, ax.get_subplotspec()
        if room is None:
            solid = figure.add_axes(ax.get_position().bounds, projection="3d")
        else:
            solid = figure.add_subplot(room, projection="3d")
        ax.remove()
    solid.computed_zorder = False  # the path stays in front of the surface
    return solid


def _along_the_valley(heights: np.ndarray) -> float:
    """A bearing from which neither wall hides the floor."""
    falls_to_the_right = heights[0, -1] + heights[-1, 0] < heights[0, 0] + heights[-1, -1]
    return -58 if falls_to_the_right else -122
