"""The steps of `minimize` on its function."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes

from anyloss.errors import InputError
from anyloss.evaluation.case import Column
from anyloss.evaluation.landscape import Landscape
from anyloss.minimizing import Minimum
from anyloss.plots import style
from anyloss.plots.contours import draw_map, draw_steps_on_map
from anyloss.plots.cost import draw_curve, draw_steps_on_curve
from anyloss.plots.subjects import landscape_of

_ZOOMED_STEPS = 6


def path(
    result: Minimum, ax: Axes | None = None, *, variables: Sequence[Column] | None = None
) -> Axes:
    """The steps on the curve of one variable, with tangents and a zoom; on contours for two.

    Of more `variables`, it shows the two that are named, or that moved furthest.
    """
    if not isinstance(result, Minimum):
        raise InputError("path draws a result of minimize. For a fit, use cost or contours.")
    land = landscape_of(result, min(len(result.names), 2), variables)
    ax = style.axes(ax)
    title = f"Minimising {style.shown(result.function.text or land.label, 60)}"
    note = result.message.split(". ")[0].rstrip(".") + "."
    if len(land.names) == 2:
        draw_map(ax, land, title, note)
        draw_steps_on_map(ax, land)
        return ax
    close = _closing_in(land)
    below = close and style.split(ax, 0.36)
    draw_curve(ax, land, title, note)
    draw_steps_on_curve(ax, land)
    if close and below:
        draw_curve(below, close, "")
        draw_steps_on_curve(below, close, whole=False)
        below.set_facecolor("#F7F8FA")
        below.set_title(
            f"The last {len(close.path) - 1} steps", loc="left", size=9.5, color=style.INK
        )
    return ax


def _closing_in(land: Landscape) -> Landscape | None:
    """The last steps, if they are too short to see in the whole, yet not lost in rounding."""
    if land.failed:
        return None
    for steps in range(min(_ZOOMED_STEPS, len(land.path) - 2), 1, -1):
        close = land.ending(steps)
        heights = close.height(close.path)
        narrow = close.high - close.low < (land.high - land.low) / 8
        if narrow.all() and np.ptp(heights) > 1e-12 * abs(heights).max():
            return close
    return None
